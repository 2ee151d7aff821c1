//! What to run, and what came of it.

use std::ffi::OsString;
use std::io;
use std::time::Duration;

use super::Stop;
use crate::model::Cause;

/// How much of the end of each stream an [`Exit`] keeps.
pub const TAIL_BYTES: usize = 16 * 1024;

/// One child to run.
#[derive(Clone, Debug, Default)]
pub struct Job {
    /// The program and its arguments. A program with a `/` resolves against the workdir.
    pub argv: Vec<OsString>,
    /// Changes to the supervisor's environment, applied in order. `None` removes a variable.
    pub env: Vec<(OsString, Option<OsString>)>,
    /// What the child reads before end of file.
    pub stdin: Option<Vec<u8>>,
    /// How long the child may run.
    pub timeout: Option<Duration>,
    /// Lets another thread end the child.
    pub stop: Option<Stop>,
    /// For winding up: the job starts and runs on after an interrupt, and only a further one ends it.
    pub shielded: bool,
    /// Whether descendants that left its process group end with it too. Otherwise they last until
    /// the run ends. It needs [`guard`](super::guard) and Linux, and no other job starting meanwhile.
    pub leaves_nothing: bool,
    /// Whether it has our own stdin, stdout, stderr and terminal, so that no output is captured and
    /// `stdin` is not used. Whatever any job has left running ends with it. It needs
    /// [`guard_attached`](super::guard_attached), and no other job running meanwhile.
    pub attached: bool,
}

impl Job {
    /// Runs `argv` with no shell.
    pub fn new(argv: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self { argv: argv.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Runs `script` with `/bin/sh -c`.
    pub fn shell(script: impl Into<OsString>) -> Self {
        Self::new(["/bin/sh".into(), "-c".into(), script.into()])
    }
}

/// One of a child's two outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
}

/// What the reader of a child's output wants to happen next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// Let the child run, lifting any earlier [`Flow::FinishWithin`].
    Continue,
    /// End the child. Its output keeps coming until it is gone.
    Stop,
    /// End the child unless it exits in this time. Saying so again never puts the moment off.
    FinishWithin(Duration),
}

/// How a child ended.
#[derive(Debug, Default)]
pub struct Exit {
    /// Its exit code, or -1 if a signal ended it or it never started.
    pub code: i32,
    /// The signal that ended it, if it was [attached](Job::attached).
    pub signal: Option<i32>,
    /// `StartFailed`, `DeadlineExceeded`, `Cancelled` or `PipeTimeout`, if one of them applies.
    pub cause: Option<Cause>,
    /// Why it could not start.
    pub start_error: Option<io::Error>,
    /// Whether a [`Flow`] or a [`Stop`] called for its end.
    pub stopped: bool,
    /// The time from start to end.
    pub duration: Duration,
    /// The last [`TAIL_BYTES`] of its standard output.
    pub stdout: Vec<u8>,
    /// The last [`TAIL_BYTES`] of its standard error.
    pub stderr: Vec<u8>,
}

impl Exit {
    /// Whether the child exited with 0 and nothing went wrong around it.
    pub fn succeeded(&self) -> bool {
        self.code == 0 && self.cause.is_none()
    }
}
