//! The variables that send a tool or an SDK to a cloud's own host.

use crate::model::WireFormat::{self, Anthropic, Gemini};

/// A variable that, when it is on, makes clients ignore their base URL and call a cloud.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CloudSwitch {
    /// Its name.
    pub variable: &'static str,
    /// The cloud, as a person calls it.
    pub cloud: &'static str,
    /// The wire format of the clients that read it.
    pub format: WireFormat,
}

/// Every such variable.
pub const CLOUD_SWITCHES: [CloudSwitch; 8] = [
    switch("CLAUDE_CODE_USE_BEDROCK", "Amazon Bedrock", Anthropic),
    switch("CLAUDE_CODE_USE_MANTLE", "Amazon Bedrock", Anthropic),
    switch("CLAUDE_CODE_USE_ANTHROPIC_AWS", "AWS", Anthropic),
    switch("CLAUDE_CODE_USE_VERTEX", "Vertex AI", Anthropic),
    switch("CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD", "Google Cloud", Anthropic),
    switch("CLAUDE_CODE_USE_FOUNDRY", "Microsoft Foundry", Anthropic),
    switch("GOOGLE_GENAI_USE_GCA", "Google Code Assist", Gemini),
    switch("GOOGLE_GENAI_USE_VERTEXAI", "Vertex AI", Gemini),
];

const fn switch(variable: &'static str, cloud: &'static str, format: WireFormat) -> CloudSwitch {
    CloudSwitch { variable, cloud, format }
}
