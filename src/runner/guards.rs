//! Keeps the work from changing what judges it, and keeps the best attempt's files.

use std::collections::BTreeSet;

use super::{
    Run, RunResult,
    children::{self, Hook},
    prepare::open_snapshots,
};
use crate::{
    adapter::{self, protocol::Phase},
    governor::{Event, Fault},
    model::{Cause, Digest, Reason},
    plan::Command,
    workspace::{self, Snapshots},
};

/// The most that a collector may list.
const MOST_IDS: usize = 100_000;
const LONGEST_LIST: usize = 16 << 20;

/// Names the first few of some things, for a halt's message.
pub(super) fn some_of(all: &[impl ToString]) -> String {
    first_of(all).join(", ")
}

/// The first few of some things, and how many more there are.
pub(super) fn first_of(all: &[impl ToString]) -> Vec<String> {
    const SHOWN: usize = 20;
    let mut names: Vec<_> = all.iter().take(SHOWN).map(ToString::to_string).collect();
    names.extend((all.len() > SHOWN).then(|| format!("and {} more", all.len() - SHOWN)));
    names
}

/// How to lift the protection that these programs have by default, if there are any.
fn exception_for<'a>(programs: impl Iterator<Item = &'a String>) -> Option<String> {
    let patterns: Vec<_> = programs.map(|path| format!("!{}", globset::escape(path))).collect();
    (!patterns.is_empty()).then(|| {
        format!(
            ". A program that the workflow runs is protected by default. If the work is meant to \
             change it, start a new run with this in the workflow: protected: {}",
            serde_json::Value::from(patterns)
        )
    })
}

impl Run<'_> {
    /// Takes what the guards compare with or, on a resume, checks that it still holds.
    pub(super) fn prepare_guards(&mut self) -> RunResult {
        self.guard_protected()?;
        self.open_snapshots()?;
        if self.governor().prepared().is_some() {
            match self.governor().current().map(|open| open.set_aside) {
                Some(Some(unjudged)) => self.restore(unjudged)?,
                None if self.untidy => self.restore_best()?,
                _ => {}
            }
            self.untidy = false;
            return self.guard_integrity(Cause::IntegrityBaselineDrift);
        }
        let candidate = self.take_snapshot(Cause::CandidateInitializationFailed)?;
        let ids = self.integrity_ids()?;
        let integrity = ids.map(|ids| self.journal.directory.keep(&ids)).transpose()?;
        Ok(self.journal.record(Event::Prepared { candidate, integrity })?)
    }

    fn open_snapshots(&mut self) -> RunResult {
        if let Some(candidate) = &self.options.plan.candidate {
            let opened =
                open_snapshots(&self.journal.directory.snapshots(), self.host.workdir, candidate);
            let cause = Cause::CandidateInitializationFailed;
            self.snapshots =
                Some(self.measured(opened, cause, "the candidate cannot be snapshotted")?);
        }
        Ok(())
    }

    /// Takes the result of looking at the files. The error names paths, so it stays in a note.
    pub(super) fn measured<T>(
        &mut self,
        result: Result<T, workspace::Error>,
        cause: Cause,
        otherwise: &str,
    ) -> RunResult<T> {
        result.or_else(|error| {
            if matches!(error, workspace::Error::GitStopped { .. }) {
                self.ensure_may_go_on()?;
            }
            self.fail(Fault::new(Reason::ObjectiveUnverified, cause, otherwise), &error.to_string())
        })
    }

    pub(super) fn guard_protected(&mut self) -> RunResult {
        let (reason, cause) = (Reason::MetricIntegrityViolation, Cause::ProtectedPolicyDrift);
        let known = self.governor().has_fault(cause);
        let Some(protected) = self.protected.as_mut() else { return Ok(()) };
        let changes = protected.changes();
        if let (Ok(changes), Some(repository)) = (&changes, &self.repository) {
            // Once they are put back the run can resume and succeed, and must not vouch for them.
            repository.leave_out_of_change(changes.iter().map(|change| &*change.path));
        }
        match changes {
            _ if known => Ok(()),
            Ok(changes) if changes.is_empty() => Ok(()),
            Ok(changes) => {
                let mut detail = format!("protected files changed: {}", some_of(&changes));
                let programs = self.governor().start().protected_programs.iter();
                let changed =
                    programs.filter(|it| changes.iter().any(|change| change.path == **it));
                detail.extend(exception_for(changed));
                self.fail(Fault::new(reason, cause, detail), "")
            }
            Err(error) => self.fail(
                Fault::new(reason, cause, "a protected file cannot be read"),
                &error.to_string(),
            ),
        }
    }

    /// Halts with `cause` if an id that `--integrity-cmd` listed at the start has vanished.
    pub(super) fn guard_integrity(&mut self, cause: Cause) -> RunResult {
        let baseline = self.governor().prepared().and_then(|prepared| prepared.integrity);
        let Some((baseline, now)) = baseline.zip(self.integrity_ids()?) else { return Ok(()) };
        let fault = |cause, detail| Fault::new(Reason::MetricIntegrityViolation, cause, detail);
        let before: BTreeSet<String> = match self.journal.directory.note(baseline) {
            Ok(before) => before,
            Err(error) => {
                let detail = "what --integrity-cmd listed at the start has been altered".into();
                return self.fail(fault(Cause::IntegrityBaselineDrift, detail), &error.to_string());
            }
        };
        let gone: Vec<_> = before.difference(&now).collect();
        if gone.is_empty() {
            return Ok(());
        }
        let detail =
            format!("--integrity-cmd no longer lists {} of its {} ids", gone.len(), before.len());
        self.fail(fault(cause, detail), &some_of(&gone))
    }

    fn integrity_ids(&mut self) -> RunResult<Option<BTreeSet<String>>> {
        let hook = Hook {
            name: "--integrity-cmd",
            label: "integrity",
            longest: LONGEST_LIST,
            reason: Reason::MetricIntegrityViolation,
            cause: Cause::IntegrityCollectorFailed,
        };
        let command = self.options.plan.hooks.integrity.as_ref();
        command.map(|command| self.collect(hook, command)).transpose()
    }

    pub(super) fn list_failures(&mut self) -> RunResult {
        let Some(command) = &self.options.plan.hooks.failures else { return Ok(()) };
        let hook = Hook {
            name: "--failures-cmd",
            label: "failures",
            longest: LONGEST_LIST,
            reason: Reason::ObjectiveUnverified,
            cause: Cause::FailuresCollectorFailed,
        };
        let ids = self.collect(hook, command)?;
        Ok(self.journal.record(Event::FailuresListed(ids.iter().map(Digest::of).collect()))?)
    }

    fn collect(&mut self, hook: Hook, command: &Command) -> RunResult<BTreeSet<String>> {
        let job = self.hook_job(command, hook.label, |governor| {
            children::request(governor, governor.iteration(), Phase::Check)
        })?;
        self.run_hook(hook, &job, |stdout| match adapter::ids(stdout)? {
            ids if ids.len() > MOST_IDS => Err(format!("it lists more than {MOST_IDS} ids")),
            ids => Ok(ids),
        })
    }

    pub(super) fn take_snapshot(&mut self, cause: Cause) -> RunResult<Option<Digest>> {
        let taken = self.snapshots.as_mut().map(Snapshots::take).transpose();
        self.measured(taken, cause, "the candidate cannot be snapshotted")
    }

    /// Halts unless the candidate is still the one that was judged.
    pub(super) fn guard_candidate(&mut self, judged: Option<Digest>) -> RunResult {
        let cause = Cause::CandidateChangedDuringVerification;
        let detail = "the candidate changed while it was being judged";
        let now = self.snapshots.as_mut().map(Snapshots::current).transpose();
        let changed = self.measured(now, cause, detail)? != judged;
        self.halt_if(changed.then(|| Fault::new(Reason::ObjectiveUnverified, cause, detail)))
    }

    /// At a halt: undoes an attempt that was never judged, and checks the snapshot that is kept.
    pub(super) fn tidy_up(&mut self) -> RunResult {
        let governor = self.governor();
        // Files that no snapshot can hold would be lost by a restore.
        if governor.has_fault(Cause::RestorationFailed)
            || governor.has_fault(Cause::CandidateSnapshotFailed)
        {
            return Ok(());
        }
        if self.snapshots.is_none() && governor.prepared().is_some() {
            self.open_snapshots()?;
        }
        if self.untidy || self.governor().current().is_some() {
            return self.restore_best();
        }
        self.governor().best_candidate().map_or(Ok(()), |best| self.check_snapshot(best))
    }

    /// Puts back the best attempt's files, or else the starting ones.
    pub(super) fn restore_best(&mut self) -> RunResult {
        let initial = self.governor().prepared().and_then(|prepared| prepared.candidate);
        self.governor().best_candidate().or(initial).map_or(Ok(()), |best| self.restore(best))
    }

    fn restore(&mut self, to: Digest) -> RunResult {
        self.check_snapshot(to)?;
        self.checked_tree = None;
        // A resume goes back to unjudged work, so the ledger must name it before it is disturbed.
        let ahead = self.governor().current().is_some_and(|open| open.set_aside.is_none());
        if ahead && let Some(unjudged) = self.restoring(Snapshots::take)? {
            let replaced = Some(unjudged).filter(|unjudged| *unjudged != to);
            self.journal.record(Event::CandidateRestored { to, replaced })?;
            self.journal.sync()?;
        }
        let within = self.options.recovery_timeout;
        let restored = self.restoring(|snapshots| snapshots.restore(to, within))?;
        if let Some(replaced) = restored.filter(|_| !ahead) {
            self.journal.record(Event::CandidateRestored { to, replaced })?;
        }
        Ok(())
    }

    /// Does a part of a restore, if the run has a candidate.
    fn restoring<T>(
        &mut self,
        part: impl FnOnce(&mut Snapshots) -> Result<T, workspace::Error>,
    ) -> RunResult<Option<T>> {
        self.snapshots.as_mut().map(part).transpose().or_else(|error| {
            let detail = "the candidate's files could not be put back";
            let fault = Fault::new(Reason::ExecutionFailure, Cause::RestorationFailed, detail);
            self.fail(fault, &error.to_string())
        })
    }

    fn check_snapshot(&mut self, id: Digest) -> RunResult {
        let cause = Cause::BestSnapshotInvalid;
        if self.governor().has_fault(cause) {
            return self.check_not_halted();
        }
        let checked = self.snapshots.as_ref().map_or(Ok(()), |snapshots| snapshots.check(id));
        self.measured(checked, cause, "the snapshot to go back to is damaged")
    }
}
