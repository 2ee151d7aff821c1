//! The variables, settings and files by which each agent CLI is steered.

/// Claude Code.
pub mod claude {
    pub const BASE_URL: &str = "ANTHROPIC_BASE_URL";
    pub const SOCKET: &str = "ANTHROPIC_UNIX_SOCKET";
    /// Names a script that it runs before each shell command.
    pub const SHELL_HOOK: &str = "CLAUDE_ENV_FILE";
    pub const MODEL: &str = "ANTHROPIC_MODEL";
    pub const EFFORT: &str = "CLAUDE_CODE_EFFORT_LEVEL";
    pub const SIDE_MODEL: &str = "ANTHROPIC_SMALL_FAST_MODEL";
    pub const EXTRA_BODY: &str = "CLAUDE_CODE_EXTRA_BODY";
    pub const EFFORT_CAP: &str = "maxEffortLevel";
    pub const SUBAGENT_EFFORT: &str = "CLAUDE_CODE_SUBAGENT_EFFORT";
    pub const SUBAGENT_MODELS: [&str; 2] =
        ["CLAUDE_CODE_SUBAGENT_MODEL", "CLAUDE_CODE_WORKFLOW_SUBAGENT_MODEL"];

    /// Variables that say which model a family's name stands for.
    pub const FAMILIES: [(&str, &str); 6] = [
        ("ANTHROPIC_DEFAULT_FABLE_MODEL", "fable"),
        ("ANTHROPIC_DEFAULT_OPUS_MODEL", "opus"),
        ("ANTHROPIC_DEFAULT_SONNET_MODEL", "sonnet"),
        ("ANTHROPIC_DEFAULT_HAIKU_MODEL", "haiku"),
        (SIDE_MODEL, "haiku"),
        ("CLAUDE_CODE_WEB_SEARCH_MODEL", "haiku"),
    ];

    /// Names a command that prints its AWS credentials.
    pub const AWS_EXPORT: &str = "awsCredentialExport";
    pub const AUTHORITIES: &str = "NODE_EXTRA_CA_CERTS";
    pub const NETWORK: [&str; 12] = [
        "HTTPS_PROXY",
        "https_proxy",
        "HTTP_PROXY",
        "http_proxy",
        "ALL_PROXY",
        "all_proxy",
        "NO_PROXY",
        "no_proxy",
        "CLAUDE_CODE_CLIENT_CERT",
        "CLAUDE_CODE_CLIENT_KEY",
        "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE",
        AUTHORITIES,
    ];

    /// Each switches off one way in which it changes models by itself.
    pub const NO_SUBSTITUTES: [&str; 4] = [
        "CLAUDE_CODE_NO_MODEL_FALLBACK",
        "CLAUDE_CODE_DISABLE_MODEL_ACCESS_FALLBACK",
        "CLAUDE_CODE_DISABLE_REFUSAL_FALLBACK",
        "CLAUDE_CODE_DISABLE_LEGACY_MODEL_REMAP",
    ];

    pub const MANAGED_SETTINGS: &str = if cfg!(target_os = "macos") {
        "/Library/Application Support/ClaudeCode/managed-settings.json"
    } else {
        "/etc/claude-code/managed-settings.json"
    };
}

/// Codex.
pub mod codex {
    pub const BUILT_IN: &str = "openai";
    pub const BASE_URL: &str = "OPENAI_BASE_URL";
    pub const KEY: &str = "CODEX_API_KEY";
    /// Its built-in providers for Bedrock's two hosts.
    pub const ON_MANTLE: &str = "amazon-bedrock";
    pub const ON_BEDROCK: &str = "amazon-bedrock-runtime";
}

/// Gemini CLI.
pub mod gemini {
    pub const BASE_URL: &str = "GOOGLE_GEMINI_BASE_URL";
    /// Names a script that bash reads when it starts.
    pub const SHELL_HOOK: &str = "BASH_ENV";
    /// It sets this for the commands that it runs.
    pub const IN_SHELL: &str = "GEMINI_CLI";
    pub const API_KEY_LOGIN: &str = "gemini-api-key";
    pub const LOGIN: [&str; 3] = ["security", "auth", "selectedType"];
    pub const SYSTEM_SETTINGS: &str = if cfg!(target_os = "macos") {
        "/Library/Application Support/GeminiCli/settings.json"
    } else {
        "/etc/gemini-cli/settings.json"
    };
}

/// OpenCode.
pub mod opencode {
    pub const CONTENT: &str = "OPENCODE_CONFIG_CONTENT";
    pub const PERMISSION: &str = "OPENCODE_PERMISSION";
    pub const NO_PROJECT: &str = "OPENCODE_DISABLE_PROJECT_CONFIG";
    pub const BUILT_IN_AGENTS: [&str; 7] =
        ["build", "plan", "general", "explore", "compaction", "title", "summary"];

    /// The providers that it knows without being told, and their keys.
    pub const VENDORS: [(&str, &str); 3] = [
        ("anthropic", "ANTHROPIC_API_KEY"),
        ("openai", "OPENAI_API_KEY"),
        ("google", "GOOGLE_GENERATIVE_AI_API_KEY"),
    ];

    /// Parts of the names of the providers that take only requests signed for their own host.
    pub const CLOUDS: [&str; 4] = ["bedrock", "vertex", "azure", "copilot"];
}
