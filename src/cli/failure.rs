//! Why a command could not do its job, and the one place that turns that into text and a code.

use std::fmt::Display;

use modelgov::{
    model::{Cause, Reason},
    receipt::AuthenticityError,
    runner,
};
use serde::Serialize;

use super::console::{BAD, BOLD, Console, PLAIN};

/// A command's exit code, or why it could not do its job.
pub type Outcome = Result<u8, Failure>;

/// A refusal: what is wrong, and what to do about it.
#[derive(Debug, Serialize)]
pub struct Failure {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<String>,
    /// Absent for a mistake on the command line.
    #[serde(rename = "halt_reason", skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    #[serde(rename = "failure_cause", skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    #[serde(skip)]
    pub messages: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

impl Failure {
    pub fn new(reason: Reason, message: impl Display) -> Self {
        Self::many(reason, [message])
    }

    pub fn many(reason: Reason, messages: impl IntoIterator<Item = impl Display>) -> Self {
        let messages = messages.into_iter().map(|message| message.to_string()).collect();
        Self { run_id: None, reason: Some(reason), cause: None, messages, hint: None }
    }

    /// A file, a flag's value or this machine does not allow it: exit 30.
    pub fn invalid(message: impl Display) -> Self {
        Self::new(Reason::WorkspaceInvalid, message)
    }

    /// A mistake on the command line: exit 2.
    pub fn usage(message: impl Display) -> Self {
        Self { reason: None, ..Self::invalid(message) }
    }

    pub fn cause(self, cause: impl Into<Option<Cause>>) -> Self {
        Self { cause: cause.into(), ..self }
    }

    pub fn hint(self, hint: impl Display) -> Self {
        Self { hint: Some(hint.to_string()), ..self }
    }

    /// Prints it and gives the exit code.
    pub fn show(&self, console: &Console) -> u8 {
        if console.json {
            console.emit("error", self, &self.messages);
        } else {
            for message in &self.messages {
                console.note_styled(&[(BAD, "error: "), (PLAIN, message)]);
            }
            if let Some(hint) = &self.hint {
                console.note_styled(&[(BOLD, "help: "), (PLAIN, hint)]);
            }
        }
        self.reason.map_or(2, Reason::exit_code)
    }
}

impl From<runner::Error> for Failure {
    fn from(error: runner::Error) -> Self {
        use runner::Error::*;
        let hint = match &error {
            Unacknowledged(_) => {
                "read `modelgov report`, review or revert the run's edits, then run `modelgov ack --reason TEXT`"
            }
            NoRun { .. } => {
                "`modelgov runs` lists the runs; this command needs the --state-dir that the run had, and its workdir at the same path"
            }
            Exists(_) => {
                "give another --run-id; or --resume, which needs the state directory that the run had"
            }
            Differs { .. } => {
                "put the workflow back and leave out the flags, which the run remembers; or start a new run"
            }
            Continued { .. } => "resume or continue that run",
            Unauthentic { flaw, .. } if matches!(**flaw, AuthenticityError::Receipt(_)) => {
                "give the --key that signed the run"
            }
            Unauthentic { .. } | NoteChanged(_) => {
                "nothing was changed; put the file back, or start a new run"
            }
            Altered(_) => "put them back; nothing was run",
            Io { .. } => "make it writable, with free space; `modelgov run --resume` then goes on",
            _ => "",
        };
        let (reason, cause) = error.halt();
        let failure = match error {
            Inputs(diagnostics) => diagnostics.into(),
            Preflight(obstacles) => {
                Self::many(reason, obstacles.iter().map(|found| &found.message))
            }
            error => Self::new(reason, error),
        };
        Self { cause, hint: (!hint.is_empty()).then(|| hint.into()), ..failure }
    }
}
