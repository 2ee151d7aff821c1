//! What the scripted model does, put into the terms of whichever tool is asking.

use serde_json::{Value, json};

use super::{Request, Trouble, formats::Content, trouble::last_words};

#[derive(Clone, Debug)]
pub enum Turn {
    /// Ends with this message.
    Say(String),
    /// Writes a file: its absolute path and its contents.
    Write(String, String),
    /// Runs a shell command.
    Shell(String),
    /// Starts a subagent: the named one, or the tool's own.
    Subagent(Option<String>),
    /// Calls a tool by name, with these arguments.
    Call(String, Value),
    /// An error: its status, its header lines and its body.
    Fail(u16, &'static str, Value),
    /// A stream of exactly these events, which is not charged for.
    Events(Vec<Value>),
    /// A reply that goes wrong.
    Trouble(Trouble),
}

impl Turn {
    pub fn say(text: &str) -> Self {
        Self::Say(text.into())
    }

    pub fn write(path: impl ToString, contents: &str) -> Self {
        Self::Write(path.to_string(), contents.into())
    }

    pub fn shell(command: &str) -> Self {
        Self::Shell(command.into())
    }

    pub(super) fn content(self, request: &Request) -> Content {
        let client =
            request.headers.get("user-agent").map(|it| it.to_lowercase()).unwrap_or_default();
        let tool = ["opencode", "codex", "gemini"].into_iter().find(|tool| client.contains(tool));
        let (name, arguments) = match self {
            Self::Say(text) => return Content::Text(text),
            Self::Call(name, arguments) => return Content::Call(name, arguments),
            Self::Fail(..) | Self::Events(_) => unreachable!("it is sent as it is"),
            Self::Trouble(_) => return Content::Text(last_words()),
            Self::Write(path, contents) => write(tool, &path, &contents),
            Self::Shell(command) => shell(tool, &command),
            Self::Subagent(name) => subagent(tool, name.as_deref()),
        };
        Content::Call(name.into(), arguments)
    }
}

fn write(tool: Option<&str>, path: &str, contents: &str) -> (&'static str, Value) {
    match tool {
        Some("opencode") => ("write", json!({ "filePath": path, "content": contents })),
        Some("codex") => {
            let lines: String = contents.lines().map(|line| format!("+{line}\n")).collect();
            let patch = format!("*** Begin Patch\n*** Add File: {path}\n{lines}*** End Patch\n");
            ("apply_patch", patch.into())
        }
        Some(_) => ("write_file", json!({ "file_path": path, "content": contents })),
        None => ("Write", json!({ "file_path": path, "content": contents })),
    }
}

fn shell(tool: Option<&str>, command: &str) -> (&'static str, Value) {
    match tool {
        Some("opencode") => ("bash", json!({ "command": command, "description": "run" })),
        Some("codex") => ("exec_command", json!({ "cmd": command })),
        Some(_) => ("run_shell_command", json!({ "command": command })),
        None => ("Bash", json!({ "command": command })),
    }
}

fn subagent(tool: Option<&str>, name: Option<&str>) -> (&'static str, Value) {
    let task = |own| json!({ "description": "look", "prompt": "Look.", "subagent_type": name.unwrap_or(own) });
    match tool {
        Some("opencode") => ("task", task("general")),
        Some("codex") => ("multi_agent_v1.spawn_agent", json!({ "message": "Look." })),
        Some(_) => {
            let name = name.unwrap_or("codebase_investigator");
            ("invoke_agent", json!({ "agent_name": name, "prompt": "Look." }))
        }
        None => ("Agent", task("general-purpose")),
    }
}
