//! Where each agent CLI keeps its sessions, logs and login, and so has to write.

use crate::model::Tool;

/// A file or a directory of a tool's own.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RecordPlace {
    /// The variable that names the directory which holds it.
    pub variable: &'static str,
    /// That directory without the variable, from the home.
    pub usual: &'static str,
    /// Its name there. Empty for that directory itself.
    pub name: &'static str,
    pub is_file: bool,
}

impl Tool {
    pub(crate) fn record_places(self) -> Vec<RecordPlace> {
        let directory =
            |variable, usual, name| RecordPlace { variable, usual, name, is_file: false };
        match self {
            Self::Claude => vec![
                directory("CLAUDE_CONFIG_DIR", ".claude", ""),
                RecordPlace { is_file: true, ..directory("CLAUDE_CONFIG_DIR", "", ".claude.json") },
                directory("XDG_CACHE_HOME", ".cache", "claude-cli-nodejs"),
            ],
            Self::Codex => vec![directory("CODEX_HOME", ".codex", "")],
            Self::Gemini => vec![directory("GEMINI_CLI_HOME", "", ".gemini")],
            Self::OpenCode => vec![
                directory("XDG_DATA_HOME", ".local/share", "opencode"),
                directory("XDG_STATE_HOME", ".local/state", "opencode"),
                directory("XDG_CACHE_HOME", ".cache", "opencode"),
                directory("XDG_CONFIG_HOME", ".config", "opencode"),
            ],
        }
    }
}
