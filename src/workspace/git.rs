//! Runs git under the supervisor, like any other child.

use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::Path,
    sync::{Arc, Mutex, PoisonError},
    time::Instant,
};

use camino::{Utf8Path, Utf8PathBuf};

use super::error::Error;
use crate::{
    model::Cause,
    process::{Exit, Flow, Job, Stream, Supervisor},
};

/// The variables that choose a repository or its parts. Inside a git hook they are all set.
const LOCATING: &[&str] = &[
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_WORK_TREE",
];

/// Git in one directory.
#[derive(Clone, Debug)]
pub struct Git {
    supervisor: Arc<Supervisor>,
    /// Found once, so that a child cannot put another earlier on `PATH`.
    program: Arc<Path>,
    root: Utf8PathBuf,
    limit: Arc<Mutex<GitLimit>>,
}

/// What ends a git command early.
#[derive(Clone, Copy, Debug, Default)]
pub struct GitLimit {
    /// When it is stopped.
    pub deadline: Option<Instant>,
    /// Whether it runs on after an interrupt, as a [shielded](Job::shielded) job does.
    pub shielded: bool,
}

impl Git {
    /// Git in `root`, with the environment and the interrupts of `supervisor`.
    pub fn new(root: &Utf8Path, supervisor: &Supervisor) -> Result<Self, Error> {
        let program =
            supervisor.find("git").ok_or_else(|| Error::GitMissing { root: root.into() })?;
        let supervisor = Arc::new(supervisor.clone());
        Ok(Self { supervisor, program: program.into(), root: root.into(), limit: Arc::default() })
    }

    /// Git in another directory, under the same limit.
    #[must_use]
    pub fn in_directory(&self, root: &Utf8Path) -> Self {
        Self { root: root.into(), ..self.clone() }
    }

    /// Git that may store objects and write to `stand_in`, although it is isolated.
    pub(super) fn writing_to(&self, stand_in: &Utf8Path) -> Self {
        Self { supervisor: Arc::new(self.supervisor.for_git(stand_in.as_ref())), ..self.clone() }
    }

    /// The directory that it runs in.
    pub fn root(&self) -> &Utf8Path {
        &self.root
    }

    /// Sets the limit of each later command, of this and of its clones.
    pub fn limit(&self, limit: GitLimit) {
        *self.limit.lock().unwrap_or_else(PoisonError::into_inner) = limit;
    }

    /// A command with the user's configuration, and with no network and no replaced objects.
    pub fn local(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> GitCommand<'_> {
        self.offline(|name| name.as_bytes().starts_with(b"GIT_CONFIG")).args(arguments)
    }

    /// A command that may reach a remote, with the user's configuration and ways of logging in.
    pub fn remote(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> GitCommand<'_> {
        self.command(|name| LOCATING.iter().all(|locating| name != *locating)).args(arguments)
    }

    /// A command that reads no configuration but its git directory's.
    pub(super) fn unconfigured(&self) -> GitCommand<'_> {
        let command = self.offline(|_| false);
        command.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_CONFIG_GLOBAL", "/dev/null")
    }

    fn offline(&self, keeps: impl Fn(&OsStr) -> bool) -> GitCommand<'_> {
        // Fetching a missing object would run the transport that the configuration names.
        let command = self.command(keeps).env("GIT_NO_LAZY_FETCH", "1");
        command.env("GIT_ALLOW_PROTOCOL", "").env("GIT_NO_REPLACE_OBJECTS", "1")
    }

    /// `keeps` chooses among the inherited variables that steer git.
    fn command(&self, keeps: impl Fn(&OsStr) -> bool) -> GitCommand<'_> {
        let inherited = self.supervisor.environment().keys();
        let dropped = inherited.filter(|name| name.as_bytes().starts_with(b"GIT_") && !keeps(name));
        let env = dropped.map(|name| (name.clone(), None)).collect();
        let argv = [self.program.as_os_str(), "-C".as_ref(), self.root.as_os_str()];
        GitCommand { git: self, job: Job { env, ..Job::new(argv) } }
    }

    /// The error for a repository that is not as git should have left it.
    pub fn error(&self, said: impl Into<String>) -> Error {
        Error::Git { root: self.root.clone(), said: said.into() }
    }

    /// The error for a command that ended with `exit`, in git's own words.
    pub fn failure(&self, exit: &Exit) -> Error {
        let said = String::from_utf8_lossy(&exit.stderr);
        match said.split_whitespace().collect::<Vec<_>>().join(" ") {
            said if said.is_empty() => self.error(format!("git exited with {}", exit.code)),
            said => self.error(format!("git says \"{said}\"")),
        }
    }
}

/// A git command that is yet to run.
#[must_use]
#[derive(Debug)]
pub struct GitCommand<'a> {
    git: &'a Git,
    job: Job,
}

impl GitCommand<'_> {
    /// Adds arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.job.argv.extend(arguments.into_iter().map(|argument| argument.as_ref().into()));
        self
    }

    /// Sets a variable.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.job.env.push((name.into(), Some(OsString::from(&value))));
        self
    }

    /// Gives it these bytes on stdin.
    pub fn input(mut self, bytes: Vec<u8>) -> Self {
        self.job.stdin = Some(bytes);
        self
    }

    /// Runs it, and hands `sink` its stdout in pieces of any size. Once `sink` has said
    /// [`Flow::Stop`] it gets no more. Any exit code is `Ok`.
    ///
    /// # Errors
    /// If git could not start, ran out of time or was interrupted.
    pub fn stream(mut self, mut sink: impl FnMut(&[u8]) -> Flow) -> Result<Exit, Error> {
        let git = self.git;
        let limit = *git.limit.lock().unwrap_or_else(PoisonError::into_inner);
        self.job.timeout = limit.deadline.map(|end| end.saturating_duration_since(Instant::now()));
        self.job.shielded = limit.shielded;
        let mut flow = Flow::Continue;
        let exit = git.supervisor.run(&self.job, |stream, piece| {
            if stream == Stream::Stdout && flow != Flow::Stop {
                flow = sink(piece);
            }
            flow
        });
        match (exit.cause, &exit.start_error) {
            (_, Some(error)) => Err(git.error(format!("git could not start: {error}"))),
            (Some(cause @ (Cause::DeadlineExceeded | Cause::Cancelled)), _) => {
                Err(Error::GitStopped { root: git.root.clone(), cause })
            }
            // A filter's or ssh's daemon may hold a pipe open after git has said all.
            _ => Ok(exit),
        }
    }

    /// All of its stdout, and how it ended. Any exit code is `Ok`.
    pub fn finish(self) -> Result<(Vec<u8>, Exit), Error> {
        let mut stdout = Vec::new();
        let exit = self.stream(|piece| {
            stdout.extend_from_slice(piece);
            Flow::Continue
        })?;
        Ok((stdout, exit))
    }

    /// Runs it [in the foreground](Supervisor::run_in_foreground). Any exit code is `Ok`.
    pub fn finish_in_foreground(self) -> Result<Exit, Error> {
        let exit = self.git.supervisor.run_in_foreground(&self.job);
        exit.map_err(|error| self.git.error(format!("git could not start: {error}")))
    }

    /// The stdout of a command that must succeed.
    pub fn output(self) -> Result<Vec<u8>, Error> {
        let git = self.git;
        let (stdout, exit) = self.finish()?;
        if exit.code == 0 { Ok(stdout) } else { Err(git.failure(&exit)) }
    }

    /// The one line that it prints.
    pub fn line(self) -> Result<String, Error> {
        Ok(line(&self.output()?))
    }

    /// Like [`Self::output`], for a command that says "no" by exiting with 1.
    pub fn answer(self) -> Result<Option<Vec<u8>>, Error> {
        let git = self.git;
        let (stdout, exit) = self.finish()?;
        match exit.code {
            0 => Ok(Some(stdout)),
            1 => Ok(None),
            _ => Err(git.failure(&exit)),
        }
    }

    /// The one line of its [`Self::answer`].
    pub fn ask(self) -> Result<Option<String>, Error> {
        Ok(self.answer()?.map(|stdout| line(&stdout)))
    }
}

fn line(stdout: &[u8]) -> String {
    String::from_utf8_lossy(stdout.strip_suffix(b"\n").unwrap_or(stdout)).into_owned()
}

/// The items of a `-z` listing.
pub(crate) fn items(listing: &[u8]) -> impl Iterator<Item = &[u8]> {
    listing.split(|byte| *byte == 0).filter(|item| !item.is_empty())
}

/// `text` in double quotes, as git reads it in a configuration file or a list of paths.
pub(super) fn quoted(text: &[u8]) -> Vec<u8> {
    let mut quoted = vec![b'"'];
    for &byte in text {
        match byte {
            b'"' | b'\\' => quoted.extend([b'\\', byte]),
            b'\n' => quoted.extend(b"\\n"),
            _ => quoted.push(byte),
        }
    }
    quoted.push(b'"');
    quoted
}
