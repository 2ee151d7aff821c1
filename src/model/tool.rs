//! The agent CLIs and wire formats that modelgov knows.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray, VariantNames};

use super::Evidence;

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

impl Tool {
    /// The best evidence that its own output gives.
    pub fn evidence(self) -> Evidence {
        match self {
            Self::Claude | Self::Gemini => Evidence::Tool,
            Self::Codex | Self::OpenCode => Evidence::Requested,
        }
    }

    /// Whether its output estimates a cost.
    pub fn estimates_cost(self) -> bool {
        matches!(self, Self::Claude | Self::OpenCode)
    }

    /// The models that its side calls may use when a workflow lists no `helpers`.
    pub fn default_helpers(self) -> &'static [&'static str] {
        match self {
            Self::Claude => &["haiku"],
            Self::Gemini => &["flash", "flash-lite"],
            Self::Codex | Self::OpenCode => &[],
        }
    }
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
}

impl WireFormat {
    /// The variable that points the provider's SDKs at another host.
    pub fn base_url_variable(self) -> &'static str {
        match self {
            Self::Anthropic => "ANTHROPIC_BASE_URL",
            Self::OpenAi => "OPENAI_BASE_URL",
            Self::Gemini => "GOOGLE_GEMINI_BASE_URL",
        }
    }
}
