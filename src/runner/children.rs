//! Runs the operator's commands within the run's limits, and says why one failed.

use std::{io, time::Duration};

use super::{Break, Error, Run, RunResult, Store, tails::last_output};
use crate::{
    adapter::{
        self, Capture,
        protocol::{Phase, Request},
    },
    fs::At,
    governor::{Fault, Governor},
    model::{Cause, Digest, Reason},
    plan::Command,
    process::{Exit, Flow, Job, symptom},
};

/// The request that a hook of `iteration` gets, before what is particular to its phase.
pub(super) fn request(governor: &Governor, iteration: u64, phase: Phase) -> Request<'_> {
    let start = governor.start();
    Request {
        model_selection: start.policy.model_selection.as_ref(),
        schema_version: adapter::protocol::SCHEMA_VERSION,
        run_id: &start.run_id,
        iteration,
        phase,
        config_hash: start.config_hash.unwrap_or_default(),
        candidate_id: None,
        reservations: Vec::new(),
    }
}

/// The request for the check or the score of `candidate`.
pub(super) fn judging_request(
    governor: &Governor,
    iteration: u64,
    phase: Phase,
    candidate: Option<Digest>,
) -> Request<'_> {
    let unsnapshotted = || format!("{}/{iteration:06}", governor.start().run_id);
    let candidate_id = Some(candidate.map_or_else(unsnapshotted, |id| id.to_string()));
    Request { candidate_id, ..request(governor, iteration, phase) }
}

/// The job for `command`, with its request written if it takes one.
pub(super) fn job<'a>(
    store: &Store,
    command: &Command,
    label: &str,
    request: impl FnOnce() -> Request<'a>,
) -> Result<Job, Error> {
    adapter::job(command, || {
        let request = request();
        let directory = store.in_workdir(&format!("requests/{}", request.run_id))?;
        Ok(request.write(&directory, label).at(&directory)?)
    })
}

/// How a child ended, to follow its name in a sentence.
pub(super) fn ending(exit: &Exit) -> String {
    match (exit.cause, exit.code) {
        (Some(Cause::StartFailed), _) => {
            let why = exit.start_error.as_ref().map(io::Error::to_string);
            format!("could not start: {}", why.unwrap_or_default())
        }
        (Some(Cause::DeadlineExceeded), _) => {
            format!("ran out of time after {:.1} s", exit.duration.as_secs_f64())
        }
        (Some(Cause::PipeTimeout), _) => "left a process that held its output open".into(),
        (Some(_), _) => "was interrupted".into(),
        (None, -1) => "was killed by a signal".into(),
        (None, code) => format!("exited with {code}"),
    }
}

/// Whether the shell could not find or execute what it was told to run.
pub(super) fn never_ran(exit: &Exit) -> bool {
    matches!(exit.code, 126 | 127)
}

/// A hook whose stdout is its reply, and the halt that it brings if there is none.
#[derive(Clone, Copy)]
pub(super) struct Hook {
    pub name: &'static str,
    pub label: &'static str,
    pub longest: usize,
    pub reason: Reason,
    pub cause: Cause,
}

impl Run<'_> {
    /// Stops the work if the run is interrupted or out of time, or its ledger was touched.
    pub(super) fn ensure_may_go_on(&mut self) -> RunResult {
        self.check_not_halted()?;
        if self.journal.ledger.was_disturbed() {
            return self.fail(super::publish::ledger_changed(), "");
        }
        if self.options.supervisor.interrupted() {
            let fault =
                Fault::new(Reason::ExecutionFailure, Cause::Cancelled, "the run was interrupted");
            return self.fail(fault, "");
        }
        self.halt_if(self.governor().overtime(self.journal.ms()))
    }

    /// The [`job`] for a hook of this run, within the time that is allowed.
    pub(super) fn hook_job(
        &mut self,
        command: &Command,
        label: &str,
        request: impl FnOnce(&Governor) -> Request<'_>,
    ) -> RunResult<Job> {
        match job(self.options.store, command, label, || request(self.governor())) {
            Ok(job) => Ok(Job { timeout: self.time_allowed(), ..job }),
            Err(error) => {
                let detail = "a request file could not be written";
                self.fail(
                    Fault::new(Reason::ExecutionFailure, Cause::RequestWriteFailed, detail),
                    &error.to_string(),
                )
            }
        }
    }

    /// How long the next child may run.
    pub(super) fn time_allowed(&self) -> Option<Duration> {
        self.command_timeout().into_iter().chain(self.journal.time_left()).min()
    }

    pub(super) fn command_timeout(&self) -> Option<Duration> {
        self.governor().policy().limits.command_timeout_ms.map(Duration::from_millis)
    }

    /// Keeps a child's last output, and says so once if isolation is the likely cause of its failure.
    pub(super) fn keep_output(&mut self, label: &str, exit: &Exit) {
        let level = self.options.supervisor.isolation();
        let earlier = symptom(level, self.tails.of(label));
        self.tails.keep(label, exit);
        let shown = symptom(level, self.tails.of(label)).filter(|_| !exit.succeeded());
        if let Some(symptom) = shown.filter(|_| earlier.is_none()) {
            self.journal.notice(&symptom);
        }
    }

    /// Runs a hook and reads its reply. A warning on stderr does not void it.
    pub(super) fn run_hook<T>(
        &mut self,
        hook: Hook,
        job: &Job,
        read: impl FnOnce(&[u8]) -> Result<T, String>,
    ) -> RunResult<T> {
        let mut capture = Capture::up_to(hook.longest);
        self.journal.flush()?;
        let exit = self.options.supervisor.run(job, |stream, piece| {
            capture.push(stream, piece);
            if capture.whole().is_some() { Flow::Continue } else { Flow::Stop }
        });
        self.keep_output(hook.label, &exit);
        let (problem, why) = match capture.whole() {
            None => {
                let limit = hook.longest >> 20;
                (format!("printed more than the {limit} MiB that a reply may have"), None)
            }
            Some(_) if !exit.succeeded() => (ending(&exit), None),
            Some(stdout) => match read(stdout) {
                Ok(reply) => return Ok(reply),
                Err(why) => ("gave a reply that cannot be read".into(), Some(why)),
            },
        };
        let mut note = last_output(&exit);
        note.extend(why.map(|why| format!("\n{why}")));
        // A hook that the run's own end cut short is not what went wrong first.
        if !job.shielded
            && let Err(Break::Failed(error)) = self.ensure_may_go_on()
        {
            return Err(error.into());
        }
        self.fail(Fault::new(hook.reason, hook.cause, format!("{} {problem}", hook.name)), &note)
    }
}
