//! How the tools and SDKs that call a provider are configured, and how they mark their requests.

use crate::model::{Thread, WireFormat};

/// Variables that LiteLLM and LangChain prefer to the SDK's own base URL when they are set.
pub const PREFERRED_BASE_URLS: [(WireFormat, &str); 3] = [
    (WireFormat::Anthropic, "ANTHROPIC_API_BASE"),
    (WireFormat::Anthropic, "ANTHROPIC_API_URL"),
    (WireFormat::OpenAi, "OPENAI_API_BASE"),
];

/// Variables in which Node, Codex, Python's `requests` and curl are told of a company's own CA.
pub const CA_VARIABLES: [&str; 4] =
    ["NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"];

/// Claude Code's variables for its client certificate, the key, and the key's passphrase.
pub const CLIENT_CERTIFICATE_VARIABLES: [&str; 3] =
    ["CLAUDE_CODE_CLIENT_CERT", "CLAUDE_CODE_CLIENT_KEY", "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE"];

/// Headers that say which part of an agent CLI sent a request, each with the values that count,
/// or with none if any does. The first that applies decides.
pub const THREAD_MARKS: [(&str, &[&str], Thread); 6] = [
    ("x-claude-code-request-class", &["auxiliary", "compaction"], Thread::Side),
    ("x-openai-subagent", &["compact", "guardian", "memory_consolidation"], Thread::Side),
    ("x-claude-code-request-class", &["subagent", "workflow"], Thread::Subagent),
    ("x-openai-subagent", &[], Thread::Subagent),
    ("x-claude-code-agent-id", &[], Thread::Subagent),
    ("x-parent-session-id", &[], Thread::Subagent),
];

/// A header, and how its value starts on every request of Gemini CLI.
pub const GEMINI_CLI_MARK: (&str, &str) = ("user-agent", "GeminiCLI");

/// A header, and how its value starts on every request of Codex.
pub const CODEX_MARK: (&str, &str) = ("originator", "codex");
