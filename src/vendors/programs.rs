//! Where programs with no driver look for a base URL, and which of them look nowhere.

use crate::model::{Tool, WireFormat};

/// The wire formats whose SDKs every program is taken to use.
pub const PROGRAM_FORMATS: [WireFormat; 3] =
    [WireFormat::Anthropic, WireFormat::OpenAi, WireFormat::Gemini];

/// LiteLLM's variable for Gemini, and what it expects at the end of the URL.
pub const LITELLM_GEMINI_URL: (&str, &str) = ("GEMINI_API_BASE", "/v1beta");

/// Copilot CLI's variable for a provider of the user's own, and the one that names its API.
pub const COPILOT_PROVIDER: (&str, &str) = ("COPILOT_PROVIDER_BASE_URL", "COPILOT_PROVIDER_TYPE");

/// Whether the program called `name` calls a host that no variable moves.
pub fn ignores_base_urls(name: &str, is_set: impl Fn(&str) -> bool) -> bool {
    name == "pi" || name == "copilot" && !is_set(COPILOT_PROVIDER.0)
}

impl Tool {
    /// Whether these arguments ask only for its version, its help or its own upkeep.
    pub fn needs_no_model(self, arguments: &[String]) -> bool {
        let upkeep: &[&str] = match self {
            Self::Claude => &["auth", "doctor", "install", "mcp", "update", "upgrade"],
            Self::Codex => &["completion", "help", "login", "logout", "mcp", "update"],
            Self::Gemini => &["extensions", "mcp"],
            Self::OpenCode => &["auth", "completion", "mcp", "models", "stats", "upgrade"],
        };
        match arguments {
            [only] if ["--version", "-v", "-V", "--help", "-h"].contains(&&**only) => true,
            // `mcp serve` offers the tool's own agents to others.
            [first, rest @ ..] => upkeep.contains(&&**first) && rest.iter().all(|it| it != "serve"),
            [] => false,
        }
    }

    /// Whether its requests tell a side call from the work itself.
    pub fn marks_side_calls(self) -> bool {
        self != Self::OpenCode
    }
}
