//! How each tool keeps and reads the files that define its agents.

use crate::model::Tool;

/// One tool's rules for agent files.
#[derive(Clone, Copy, Debug)]
pub struct AgentFileRules {
    /// `md`, with front matter, or `toml`.
    pub extension: &'static str,
    /// The folders of its settings directory that hold them, the usual one first.
    pub folders: &'static [&'static str],
    /// Whether it looks in subfolders, and above the workdir as far as the repository's root.
    pub searches_widely: bool,
    /// How the name of a file that it passes over starts.
    pub skipped_prefix: Option<&'static str>,
    /// Whether the user's own are under `$XDG_CONFIG_HOME`, and not in a dot folder of the home.
    pub uses_config_home: bool,
    /// Whether a file needs no fields at all. Its path then names the agent.
    pub fields_optional: bool,
    /// Whether it passes over a file that does not name its agent.
    pub needs_name: bool,
    /// Whether it can run as an agent, which then needs no instructions of its own.
    pub runs_as_agent: bool,
    /// Whether front matter ends at three dashes even in the middle of a line.
    pub ends_at_any_dashes: bool,
    /// The key of the system prompt.
    pub instructions_key: &'static str,
    /// The key of the effort.
    pub effort_key: &'static str,
    /// Whether it reads a portable agent's `tools`.
    pub reads_tools: bool,
    /// The `mode` of a portable agent.
    pub portable_mode: Option<&'static str>,
}

impl Tool {
    /// Its rules for agent files.
    pub fn agent_files(self) -> AgentFileRules {
        let usual = AgentFileRules {
            extension: "md",
            folders: &["agents"],
            searches_widely: true,
            skipped_prefix: None,
            uses_config_home: false,
            fields_optional: false,
            needs_name: false,
            runs_as_agent: false,
            ends_at_any_dashes: false,
            instructions_key: "instructions",
            effort_key: "effort",
            reads_tools: false,
            portable_mode: None,
        };
        match self {
            Self::Claude => AgentFileRules {
                needs_name: true,
                runs_as_agent: true,
                ends_at_any_dashes: true,
                reads_tools: true,
                ..usual
            },
            Self::Codex => AgentFileRules {
                extension: "toml",
                instructions_key: "developer_instructions",
                effort_key: "model_reasoning_effort",
                ..usual
            },
            Self::OpenCode => AgentFileRules {
                folders: &["agents", "agent"],
                uses_config_home: true,
                fields_optional: true,
                runs_as_agent: true,
                effort_key: "variant",
                portable_mode: Some("subagent"),
                ..usual
            },
            Self::Gemini => {
                AgentFileRules { searches_widely: false, skipped_prefix: Some("_"), ..usual }
            }
        }
    }
}
