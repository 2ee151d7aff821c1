//! The variables in which clients look for a provider's key, and how they send it.

use crate::model::WireFormat::{self, Anthropic, Gemini, OpenAi};

/// The makers' own variables, each with the wire format of its maker.
pub const MAKERS_KEY_VARIABLES: [(&str, WireFormat); 7] = [
    ("ANTHROPIC_API_KEY", Anthropic),
    (GATEWAY_TOKEN, Anthropic),
    ("CLAUDE_CODE_OAUTH_TOKEN", Anthropic),
    ("OPENAI_API_KEY", OpenAi),
    ("CODEX_API_KEY", OpenAi),
    ("GEMINI_API_KEY", Gemini),
    ("GOOGLE_GENERATIVE_AI_API_KEY", Gemini),
];

/// Claude Code sends this one to a gateway in front of a cloud too.
pub const GATEWAY_TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";

/// Those of clouds, gateways and other providers, which may speak any wire format.
pub const OTHER_KEY_VARIABLES: &str = "AWS_BEARER_TOKEN_BEDROCK ANTHROPIC_AWS_API_KEY \
    ANTHROPIC_FOUNDRY_API_KEY AZURE_OPENAI_API_KEY AZURE_API_KEY GOOGLE_API_KEY \
    ANTHROPIC_FOUNDRY_AUTH_TOKEN AZURE_OPENAI_AD_TOKEN COPILOT_PROVIDER_API_KEY \
    AI_GATEWAY_API_KEY LITELLM_API_KEY LITELLM_PROXY_API_KEY OPENCODE_API_KEY OPENROUTER_API_KEY \
    CEREBRAS_API_KEY COHERE_API_KEY DASHSCOPE_API_KEY DEEPSEEK_API_KEY FIREWORKS_API_KEY \
    GROQ_API_KEY MINIMAX_API_KEY MISTRAL_API_KEY MOONSHOT_API_KEY TOGETHER_API_KEY XAI_API_KEY \
    ZAI_API_KEY";

/// The headers that carry a key, alone or after `Bearer`.
pub const KEY_HEADERS: [&str; 4] = ["authorization", "x-api-key", "api-key", GOOGLE_KEY.1];

/// The query parameter in which Google's APIs take a key, and the header that does the same.
pub const GOOGLE_KEY: (&str, &str) = ("key", "x-goog-api-key");

/// How a Claude subscription's token starts. Some clients choose the header by it.
pub const OAUTH_PREFIX: &str = "sk-ant-oat01-";
