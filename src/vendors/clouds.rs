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
    /// The variable that gives another base URL in the cloud's place.
    pub url_variable: &'static str,
    /// The cloud's own host, in which `{NAME}` stands for the value of that variable.
    host: &'static str,
}

impl CloudSwitch {
    /// Where requests go, if the variables that `lookup` gives are enough to tell.
    pub fn base_url(self, lookup: impl Fn(&str) -> Option<String>) -> Option<String> {
        lookup(self.url_variable).or_else(|| {
            let Some((before, rest)) = self.host.split_once('{') else {
                return Some(format!("https://{}", self.host));
            };
            let (name, after) = rest.split_once('}')?;
            let host = format!("{before}{}{after}", lookup(name)?);
            // Vertex AI's global endpoint has no region in its name.
            Some(format!("https://{}", host.trim_start_matches("global-")))
        })
    }
}

/// Gemini CLI with a Google login.
pub const CODE_ASSIST: CloudSwitch = CloudSwitch {
    variable: "GOOGLE_GENAI_USE_GCA",
    cloud: "Google Code Assist",
    format: Gemini,
    url_variable: "CODE_ASSIST_ENDPOINT",
    host: "cloudcode-pa.googleapis.com",
};

/// Google's clients on Vertex AI.
pub const GEMINI_ON_VERTEX: CloudSwitch = CloudSwitch {
    variable: "GOOGLE_GENAI_USE_VERTEXAI",
    cloud: "Vertex AI",
    format: Gemini,
    url_variable: "GOOGLE_VERTEX_BASE_URL",
    host: "{GOOGLE_CLOUD_LOCATION}-aiplatform.googleapis.com",
};

/// Every such variable.
pub const CLOUD_SWITCHES: [CloudSwitch; 8] = [
    CloudSwitch {
        variable: "CLAUDE_CODE_USE_BEDROCK",
        cloud: "Amazon Bedrock",
        format: Anthropic,
        url_variable: "ANTHROPIC_BEDROCK_BASE_URL",
        host: "bedrock-runtime.{AWS_REGION}.amazonaws.com",
    },
    CloudSwitch {
        variable: "CLAUDE_CODE_USE_MANTLE",
        cloud: "Amazon Bedrock",
        format: Anthropic,
        url_variable: "ANTHROPIC_BEDROCK_MANTLE_BASE_URL",
        host: "bedrock-mantle.{AWS_REGION}.api.aws",
    },
    CloudSwitch {
        variable: "CLAUDE_CODE_USE_ANTHROPIC_AWS",
        cloud: "AWS",
        format: Anthropic,
        url_variable: "ANTHROPIC_AWS_BASE_URL",
        host: "aws-external-anthropic.{AWS_REGION}.api.aws",
    },
    CloudSwitch {
        variable: "CLAUDE_CODE_USE_VERTEX",
        cloud: "Vertex AI",
        format: Anthropic,
        url_variable: "ANTHROPIC_VERTEX_BASE_URL",
        host: "{CLOUD_ML_REGION}-aiplatform.googleapis.com",
    },
    CloudSwitch {
        variable: "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD",
        cloud: "Google Cloud",
        format: Anthropic,
        url_variable: "ANTHROPIC_GOOGLE_CLOUD_BASE_URL",
        host: "claude.googleapis.com",
    },
    CloudSwitch {
        variable: "CLAUDE_CODE_USE_FOUNDRY",
        cloud: "Microsoft Foundry",
        format: Anthropic,
        url_variable: "ANTHROPIC_FOUNDRY_BASE_URL",
        host: "{ANTHROPIC_FOUNDRY_RESOURCE}.services.ai.azure.com",
    },
    CODE_ASSIST,
    GEMINI_ON_VERTEX,
];
