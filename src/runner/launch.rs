//! The one life cycle of a launch: watch, admit, record, supervise, classify, book.

use std::{fs, time::Duration};

use super::{
    Break, Error, Run, RunResult, channel::LaunchChannel, guards::some_of, steps::Finished,
};
use crate::{
    fs::{At, if_present, write_durably},
    governor::{Event, Fault, Launch, LaunchId, Pending},
    model::{Cause, IsolationLevel, Micros, Reason},
    plan::Step,
    process::Exit,
    workspace::{self, Mark, Watch},
};

/// The file, in a run's directory, that holds the last watched launch's [`Mark`].
const MARK: &str = "read-only.json";

/// What a child is given once its launch is on disk.
pub(super) struct Granted<'a> {
    /// Absent for an adapter with no witness, which has nothing to report while it works.
    pub channel: Option<&'a LaunchChannel>,
    pub timeout: Option<Duration>,
    pub dollars_left: Option<Micros>,
}

/// How a child ended. Whatever was wrong with that has been recorded as a fault.
pub(super) struct Ended {
    pub exit: Exit,
    pub tool_version: Option<String>,
    /// What its step gives. An adapter has none.
    pub finished: Option<Finished>,
}

impl Run<'_> {
    /// Starts a child with `work`, has `classify` say how it ended, and books it.
    pub(super) fn launch<T: Send>(
        &mut self,
        kind: Launch,
        step: Option<&Step>,
        work: impl FnOnce(Granted) -> T + Send,
        classify: impl FnOnce(&mut Self, T) -> Result<Ended, Error>,
    ) -> RunResult {
        let launch = self.governor().launches() + 1;
        let path = step.map(|step| step.path.as_str());
        let policy = &self.options.plan.policy;
        let spends = !matches!(kind, Launch::Command { .. });
        let witnessed = matches!(kind, Launch::Program(_)) || spends && !policy.witness.is_empty();
        // `exec` starts at once, in a directory of any size, and its receipt comes next.
        let is_paid_step = spends && step.is_some() && !policy.is_exec();
        let is_watched = is_paid_step || witnessed && step.is_none();
        let cannot_write = path.is_some_and(|step| self.is_kept_from_writing(step));
        if cannot_write {
            self.keep_mark(launch, path, None)?;
        }
        let watch = if is_watched && !cannot_write { self.watch(launch, path)? } else { None };
        let channel = (step.is_some() || witnessed).then(|| self.open_channel(witnessed));
        let channel = channel.transpose()?;

        self.ensure_may_go_on()?;
        self.halt_if(self.governor().obstacle_to_launch(&kind))?;
        let dollars_left = self.governor().dollars_left(path);
        if spends {
            self.claim_share(launch, path)?;
        }
        self.journal.record(Event::LaunchStarted { launch, kind })?;
        self.journal.sync()?;

        let timeout = self.time_allowed().into_iter().chain(step.map(|step| step.timeout)).min();
        let tool = path.and_then(|step| policy.role(step)?.tool);
        self.network.inspect(|network| network.set_tool(tool));
        let outcome = match channel {
            None => work(Granted { channel: None, timeout, dollars_left }),
            Some(open) => self.journal.supervise_launch(launch, open, |channel| {
                work(Granted { channel: Some(channel), timeout, dollars_left })
            })?,
        };
        self.network.inspect(|network| network.set_tool(None));
        let Ended { exit, tool_version, finished } = classify(self, outcome)?;
        self.keep_output(&path.map_or("exec".into(), |path| format!("step.{path}")), &exit);

        // Of an adapter, only a failure raises the question.
        let watch = watch.filter(|_| is_paid_step || self.governor().is_halting());
        let changed = watch.map(|watch| self.despite_an_interrupt(|_| watch.changed()));
        let unchanged = changed.map(|changed| self.is_unchanged(path, changed)).transpose()?;
        let finished = finished.map(|it| Finished { changed: unchanged == Some(false), ..it });
        // A step that a halt cut short gets no end, so it runs again on resume.
        let end = step.zip(finished).filter(|_| !self.governor().is_halting());
        let step = end.map(|(step, finished)| self.end(step, &finished)).transpose()?;
        let (exit, cause, unchanged) = (exit.code, exit.cause, unchanged.unwrap_or(cannot_write));
        self.journal.record(Event::LaunchEnded {
            launch,
            exit,
            cause,
            unchanged,
            tool_version,
            step,
        })?;
        if spends {
            self.book_launch()?;
        }
        if is_paid_step {
            // A paid step that has finished must outlive a loss of power during the check.
            self.journal.sync()?;
        }
        self.check_not_halted()
    }

    /// Ends and books a launch that a crash or a broken usage hook left open.
    pub(super) fn settle_leftovers(&mut self) -> RunResult {
        while let Some(Pending { launch, ended: false, .. }) = self.governor().pending() {
            let unchanged = self.is_unchanged_since_crash(launch)?;
            self.journal.record(Event::launch_lost(launch, unchanged))?;
        }
        self.book_launch()?;
        self.check_not_halted()
    }

    fn book_launch(&mut self) -> RunResult {
        self.settle_usage()?;
        Ok(self.settle_share()?)
    }

    /// Whether `step` is read-only and has no way to write, so that any change is someone else's.
    /// A process that an earlier child left running could write for it.
    fn is_kept_from_writing(&self, step: &str) -> bool {
        let supervisor = self.options.supervisor;
        supervisor.isolation() > IsolationLevel::None
            && self.governor().policy().role(step).is_some_and(|role| !role.writes)
            && !supervisor.has_leftovers()
    }

    /// Starts watching the files, for a `step` with a model or an adapter behind the witness. Keeps what
    /// the comparison needs, should this process not live to make it.
    fn watch(&mut self, launch: LaunchId, step: Option<&str>) -> RunResult<Option<Watch>> {
        let watch = match (Watch::start(self.repository(), self.host.workdir), step) {
            // An adapter may write what it likes, so files that cannot be listed count as changed.
            (Err(_), None) => return Ok(None),
            (watch, _) => {
                self.measured(watch, Cause::WorkspaceUnreadable, "the files cannot be listed")?
            }
        };
        self.keep_mark(launch, step, Some(watch.mark()))?;
        Ok(Some(watch))
    }

    /// A launch that cannot write has no `mark`.
    fn keep_mark(
        &self,
        launch: LaunchId,
        step: Option<&str>,
        mark: Option<Mark>,
    ) -> Result<(), Error> {
        let saved = (launch, step.unwrap_or_default(), mark);
        let saved = serde_json::to_vec(&saved).expect("a mark is plain data");
        Ok(write_durably(self.journal.directory.path.join(MARK), &*saved)?)
    }

    fn is_unchanged_since_crash(&mut self, launch: LaunchId) -> Result<bool, Error> {
        let path = self.journal.directory.path.join(MARK);
        let Some(saved) = if_present(fs::read(&path)).at(&path)? else { return Ok(false) };
        let (marked, step, mark): (LaunchId, String, Option<Mark>) =
            serde_json::from_slice(&saved).map_err(|_| Error::NoteChanged(path))?;
        let step = Some(step.as_str()).filter(|step| !step.is_empty());
        Ok(marked == launch
            && self.is_unchanged(step, mark.map_or(Ok(Vec::new()), Mark::changed))?)
    }

    /// Whether a launch changed no file. If its `step` is read-only, a change halts the run.
    fn is_unchanged(
        &mut self,
        step: Option<&str>,
        changed: Result<Vec<String>, workspace::Error>,
    ) -> Result<bool, Error> {
        let state = self.options.store.root();
        let is_work = |path: &String| !self.host.workdir.join(path).starts_with(state);
        let changed = changed.map(|paths| Vec::from_iter(paths.into_iter().filter(is_work)));
        let Some(step) = step else { return Ok(changed.is_ok_and(|paths| paths.is_empty())) };
        let changed = match self.measured(
            changed,
            Cause::WorkspaceUnreadable,
            "the files cannot be listed",
        ) {
            Ok(changed) => changed,
            Err(Break::Halting) => return Ok(false),
            Err(Break::Failed(error)) => return Err(error),
        };
        let may_write = self.governor().policy().role(step).is_some_and(|role| role.writes);
        if !may_write && !changed.is_empty() {
            let detail = format!("step {step} is read-only, and changed {}", some_of(&changed));
            self.journal.fault(Fault::new(
                Reason::MetricIntegrityViolation,
                Cause::ReadOnlyDirty,
                detail,
            ))?;
        }
        Ok(changed.is_empty())
    }
}
