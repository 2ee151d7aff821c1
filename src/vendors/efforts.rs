//! Which efforts each tool sends as they are.

use crate::model::{Name, Tool};

/// Every effort level that Claude Code and Codex know, lowest first.
pub const EFFORTS: [&str; 5] = ["low", "medium", "high", "xhigh", "max"];

impl Tool {
    /// If it would drop or change `effort` for `model` on any machine, the levels that it takes.
    pub fn efforts_instead_of(
        self,
        effort: &str,
        model: Option<&Name>,
    ) -> Option<&'static [&'static str]> {
        let levels: &[&str] = match self {
            Self::Claude => claude_efforts(model),
            // These two are modes of its own, in which it sends another effort.
            Self::Codex if matches!(effort, "ultra" | "persistent") => &EFFORTS,
            Self::Codex | Self::OpenCode => return None,
            Self::Gemini => &[],
        };
        (!levels.contains(&effort)).then_some(levels)
    }

    /// The character after which it reads the rest of a model's name as an effort.
    /// Such a tool takes no effort without a model.
    pub fn effort_separator(self) -> Option<char> {
        (self == Self::OpenCode).then_some('#')
    }
}

fn claude_efforts(model: Option<&Name>) -> &'static [&'static str] {
    let base = model.map_or("", Name::base);
    let version = base.strip_prefix("claude-").and_then(|rest| rest.split_once('-'));
    match version.unwrap_or_default() {
        (_, "3" | "3-5" | "3-7" | "4" | "4-1") | ("haiku" | "sonnet", "4-5") => &[],
        ("opus", "4-5") => &["low", "medium", "high"],
        (_, "4-6") => &["low", "medium", "high", "max"],
        _ => &EFFORTS,
    }
}
