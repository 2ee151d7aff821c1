//! The agent CLIs and wire formats that modelgov knows. `vendors` has the facts about each.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray, VariantNames};

/// An agent CLI with a built-in driver. Shows as its program's name.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    EnumString,
    VariantArray,
    VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Tool {
    /// Claude Code.
    Claude,
    /// Codex.
    Codex,
    /// OpenCode 1 or 2.
    OpenCode,
    /// Gemini CLI.
    Gemini,
}

/// A family of provider APIs that the witness can read.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    EnumString,
    VariantArray,
    VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum WireFormat {
    /// Anthropic Messages.
    Anthropic,
    /// OpenAI Responses and Chat Completions.
    OpenAi,
    /// Gemini `generateContent`.
    Gemini,
    /// Amazon Bedrock: InvokeModel and Converse, and the makers' own APIs on Mantle.
    Bedrock,
    /// Claude and Gemini on Vertex AI.
    Vertex,
    /// Azure OpenAI and Microsoft Foundry.
    Azure,
    /// What Gemini CLI calls under a Google login.
    #[serde(rename = "code_assist")]
    #[strum(serialize = "code_assist")]
    CodeAssist,
}

impl WireFormat {
    /// Whether it is a cloud's way to the makers' APIs, and not one of those itself.
    pub fn is_cloud(self) -> bool {
        !matches!(self, Self::Anthropic | Self::OpenAi | Self::Gemini)
    }
}
