//! Where the makers of models serve them.

use crate::model::WireFormat;

/// The only base URL that takes a ChatGPT login.
pub const CHATGPT_UPSTREAM: &str = "https://chatgpt.com/backend-api/codex";

impl WireFormat {
    /// The base URL of the provider whose API it is. A cloud has many, and this is an example.
    pub fn default_upstream(self) -> &'static str {
        match self {
            Self::Anthropic => "https://api.anthropic.com",
            Self::OpenAi => "https://api.openai.com/v1",
            Self::Gemini => "https://generativelanguage.googleapis.com",
            Self::Bedrock => "https://bedrock-runtime.us-east-1.amazonaws.com",
            Self::Vertex => "https://aiplatform.googleapis.com",
            Self::Azure => "https://example.openai.azure.com",
            Self::CodeAssist => "https://cloudcode-pa.googleapis.com",
        }
    }

    /// The variable that points the provider's SDKs at another host.
    pub const fn base_url_variable(self) -> &'static str {
        match self {
            Self::Anthropic => "ANTHROPIC_BASE_URL",
            Self::OpenAi => "OPENAI_BASE_URL",
            Self::Gemini => "GOOGLE_GEMINI_BASE_URL",
            Self::Bedrock => "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
            Self::Vertex => "GOOGLE_VERTEX_BASE_URL",
            Self::Azure => "AZURE_OPENAI_ENDPOINT",
            Self::CodeAssist => "CODE_ASSIST_ENDPOINT",
        }
    }
}

/// The hosts that bill each maker's list prices. Its regional hosts and its plans charge otherwise.
const MAKERS_HOSTS: [(&str, &str); 11] = [
    ("anthropic", "api.anthropic.com"),
    ("cohere", "api.cohere.com"),
    ("cohere", "api.cohere.ai"),
    ("deepseek", "api.deepseek.com"),
    ("google", "generativelanguage.googleapis.com"),
    ("minimax", "api.minimax.io"),
    ("mistral", "api.mistral.ai"),
    ("moonshotai", "api.moonshot.ai"),
    ("openai", "api.openai.com"),
    ("x-ai", "api.x.ai"),
    ("zai", "api.z.ai"),
];

pub(super) fn own_hosts(maker: &str) -> impl Iterator<Item = &'static str> {
    MAKERS_HOSTS.into_iter().filter(move |(own, _)| *own == maker).map(|(_, host)| host)
}

/// Whether `host` belongs to a maker of models, and is no gateway.
pub fn is_makers_host(host: &str) -> bool {
    makers_hosts().any(|own| own.eq_ignore_ascii_case(host))
}

pub(super) fn makers_hosts() -> impl Iterator<Item = &'static str> {
    // Codex calls this one under a ChatGPT login.
    MAKERS_HOSTS.into_iter().map(|(_, own)| own).chain(["chatgpt.com"])
}

/// The words of providers' and gateways' documented base URLs.
const PATH_WORDS: &str = "ai anthropic api backend-api beta chat coding codex compat compatibility \
    compatible-mode gemini genai go google google-ai-studio inference litellm models openai \
    openrouter paas serving-endpoints zen";

/// Whether a segment of a base URL's path is the same for everyone, and so cannot be a secret.
pub fn is_well_known_segment(segment: &str) -> bool {
    let is_version = |word: &str| matches!(word.as_bytes(), [b'v', b'0'..=b'9']);
    let version = segment.strip_suffix("beta").or(segment.strip_suffix("alpha"));
    is_version(version.unwrap_or(segment)) || PATH_WORDS.split(' ').any(|word| word == segment)
}
