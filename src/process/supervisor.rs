//! Starts children, all in the same way.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use camino::Utf8Path;
use rustix::fs::Access;

use super::running::{Limits, Running};
use super::{Exit, Flow, Interrupts, Job, Sandbox, Stop, Stream, attached, leftovers};
use crate::model::{Cause, IsolationLevel};

/// Runs children in one directory and one environment, any number at a time.
#[derive(Clone)]
pub struct Supervisor {
    workdir: PathBuf,
    grace: Duration,
    environment: BTreeMap<OsString, OsString>,
    /// How `environment` differs from our own. Mostly it does not, and a spawn then copies nothing.
    changes: Vec<(OsString, Option<OsString>)>,
    interrupts: Interrupts,
    sandbox: Option<Sandbox>,
}

/// The environment holds keys, so it is left out.
impl std::fmt::Debug for Supervisor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Supervisor").field("workdir", &self.workdir).finish_non_exhaustive()
    }
}

impl Supervisor {
    /// `workdir` is absolute. `grace` is the time from TERM to KILL, and the time that a pipe may stay
    /// open after the child has exited. No child inherits the variables named in `withheld`.
    pub fn new(
        workdir: &Utf8Path,
        grace: Duration,
        withheld: &[String],
        interrupts: Interrupts,
    ) -> Self {
        let mut environment: BTreeMap<_, _> = std::env::vars_os().collect();
        let present = withheld.iter().filter_map(|name| environment.remove_entry(OsStr::new(name)));
        let mut changes: Vec<_> = present.map(|(name, _)| (name, None)).collect();
        if environment.insert("PWD".into(), workdir.into()).as_deref() != Some(workdir.as_ref()) {
            changes.push(("PWD".into(), Some(workdir.into())));
        }
        Self { workdir: workdir.into(), grace, environment, changes, interrupts, sandbox: None }
    }

    /// This supervisor, with every child in `sandbox`.
    #[must_use]
    pub fn inside(mut self, sandbox: Sandbox) -> Self {
        if sandbox.level() == IsolationLevel::Full
            && self.environment.insert("TMPDIR".into(), "/tmp".into()).is_none_or(|it| it != "/tmp")
        {
            self.changes.push(("TMPDIR".into(), Some("/tmp".into())));
        }
        Self { sandbox: Some(sandbox), ..self }
    }

    /// This supervisor, with `changes` laid over every child's environment. A job's own come after
    /// them, and [`Self::environment`] stays as it is.
    #[must_use]
    pub fn with_variables(mut self, changes: Vec<(OsString, Option<OsString>)>) -> Self {
        self.changes.extend(changes);
        self
    }

    /// Where its children run, if they are isolated.
    pub fn sandbox(&self) -> Option<&Sandbox> {
        self.sandbox.as_ref()
    }

    /// What is enforced on its children.
    pub fn isolation(&self) -> IsolationLevel {
        self.sandbox.as_ref().map_or(IsolationLevel::None, Sandbox::level)
    }

    /// The supervisor for read-only steps. In a sandbox, they cannot write the repository.
    pub(crate) fn for_reading(&self) -> Self {
        Self { sandbox: self.sandbox.as_ref().map(Sandbox::for_reading), ..self.clone() }
    }

    /// The supervisor for git commands that write to `stand_in`, and store objects.
    pub(crate) fn for_git(&self, stand_in: &Path) -> Self {
        Self { sandbox: self.sandbox.as_ref().map(|it| it.for_git(stand_in)), ..self.clone() }
    }

    /// What children inherit: our environment less what is withheld, with `PWD` set.
    pub fn environment(&self) -> &BTreeMap<OsString, OsString> {
        &self.environment
    }

    /// The executable file that a job would run for `program`.
    pub fn find(&self, program: &str) -> Option<PathBuf> {
        self.locate(program.as_ref(), &[]).filter(|path| is_executable(path))
    }

    /// Whether the user has asked to stop.
    pub fn interrupted(&self) -> bool {
        self.interrupts.happened()
    }

    /// Runs `job` to its end and hands `sink` the output as it comes, in pieces of any size.
    ///
    /// On return, everything in the child's process group has exited or been sent KILL. Time limits
    /// are not enforced while `sink` runs.
    pub fn run(&self, job: &Job, mut sink: impl FnMut(Stream, &[u8]) -> Flow) -> Exit {
        let unstarted = Exit { code: -1, ..Exit::default() };
        let (cancel, hurry) = self.interrupts.for_job(job.shielded);
        if cancel.is_some_and(Stop::is_stopped) {
            return Exit { cause: Some(Cause::Cancelled), ..unstarted };
        }
        if job.stop.as_ref().is_some_and(Stop::is_stopped) {
            return Exit { stopped: true, ..unstarted };
        }
        if job.timeout == Some(Duration::ZERO) {
            return Exit { cause: Some(Cause::DeadlineExceeded), ..unstarted };
        }

        let started = Instant::now();
        let limits = Limits {
            deadline: job.timeout.and_then(|timeout| started.checked_add(timeout)),
            grace: self.grace,
            stop: job.stop.as_ref(),
            cancel,
            hurry,
        };
        let failed =
            |error| Exit { cause: Some(Cause::StartFailed), start_error: Some(error), ..unstarted };
        if job.attached {
            let exit = attached::run(|| self.start(self.command(job)?), &limits);
            return Exit { duration: started.elapsed(), ..exit.unwrap_or_else(failed) };
        }
        let input = job.stdin.as_deref().unwrap_or_default();
        let (began, child) = (leftovers::Tick::now(), self.spawn(job));
        let leader = child.as_ref().ok().filter(|_| job.leaves_nothing).map(Child::id);
        let exit = match child.and_then(|child| Running::new(child, input, limits)) {
            Ok(running) => running.finish(&mut sink),
            Err(error) => failed(error),
        };
        if let Some(leader) = leader {
            leftovers::end_those_of(leader as i32, began, started.elapsed());
        }
        Exit { duration: started.elapsed(), ..exit }
    }

    /// Whether finished jobs have left anything running.
    pub(crate) fn has_leftovers(&self) -> bool {
        leftovers::are_any()
    }

    /// Ends what finished jobs have left running, such as a server that a command started.
    pub fn end_leftovers(&self) {
        leftovers::end_all();
    }

    /// Runs `job` in our own process group and with no limit, so that it can ask for a password on
    /// the terminal and gets the user's Ctrl-C. The [`Exit`] holds all of its output.
    pub fn run_in_foreground(&self, job: &Job) -> io::Result<Exit> {
        // A daemon that it starts, such as ssh's, could keep a pipe open.
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        let mut command = self.command(job)?;
        command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        let code = self.start(command)?.wait()?.code().unwrap_or(-1);
        let read = |mut file: File| {
            let mut bytes = Vec::new();
            file.rewind().and_then(|()| file.read_to_end(&mut bytes)).map(|_| bytes)
        };
        Ok(Exit { code, stdout: read(stdout)?, stderr: read(stderr)?, ..Exit::default() })
    }

    fn spawn(&self, job: &Job) -> io::Result<Child> {
        let stdin = if job.stdin.is_some() { Stdio::piped() } else { Stdio::null() };
        let mut command = self.command(job)?;
        command.process_group(0).stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped());
        self.start(command)
    }

    fn start(&self, mut command: Command) -> io::Result<Child> {
        match &self.sandbox {
            Some(sandbox) => sandbox.spawn(command),
            None => command.spawn(),
        }
    }

    /// A `pre_exec` hook, or a bare program name, would make the standard library give up
    /// `posix_spawn` for the much slower `fork`.
    fn command(&self, job: &Job) -> io::Result<Command> {
        let (program, arguments) = job
            .argv
            .split_first()
            .ok_or_else(|| io::Error::new(io::ErrorKind::InvalidInput, "the command is empty"))?;
        let path = self
            .locate(program, &job.env)
            .ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "no such program on PATH"))?;

        let mut command = Command::new(path);
        command.arg0(program).args(arguments).current_dir(&self.workdir);
        for (name, value) in self.changes.iter().chain(&job.env) {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        Ok(command)
    }

    /// Resolves `program` as a shell in the workdir would, under the `PATH` that the child gets.
    fn locate(&self, program: &OsStr, changes: &[(OsString, Option<OsString>)]) -> Option<PathBuf> {
        if program.as_encoded_bytes().contains(&b'/') {
            return Some(self.workdir.join(program));
        }
        let search = match changes.iter().rfind(|(name, _)| name == "PATH") {
            Some((_, changed)) => changed.as_ref(),
            None => self.environment.get(OsStr::new("PATH")),
        };
        std::env::split_paths(search?)
            .map(|directory| self.workdir.join(directory).join(program))
            .find(|path| is_executable(path))
    }
}

fn is_executable(path: &Path) -> bool {
    rustix::fs::access(path, Access::EXEC_OK).is_ok() && path.is_file()
}
