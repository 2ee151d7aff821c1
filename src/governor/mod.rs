//! Decides what a run may do next, with no I/O and no clock.
//!
//! Most events are facts: a hook replied, a model was named. Applying a fact can make the governor
//! *owe* conclusions: a call's verdict, a fault. A live run writes those down
//! ([`Governor::decide`]); a reader of a ledger demands them ([`Governor::apply`]). Both go through
//! the same code, so a ledger whose verdicts or totals do not follow from its facts cannot be read.

mod account;
mod admission;
mod budget;
mod calls;
mod event;
mod fault;
mod identity;
mod iterations;
mod launch;
mod quality;
mod replies;
mod spending;
mod state;
#[cfg(test)]
mod tests;
mod verdicts;

use std::collections::VecDeque;

use jiff::Timestamp;

pub use event::*;
pub use fault::{Drift, Fault};
pub use quality::{Iteration, Scores};
pub use verdicts::{RoleVerdict, RunVerdict};

use crate::{
    model::{Amount, Cause, Digest, Reason, ReservedCall, Spend},
    plan::Mode,
};

/// An event that does not follow from the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InconsistencyError(pub &'static str);

const NO_LAUNCH: InconsistencyError = InconsistencyError("it belongs to no launch");

fn ensure(holds: bool, otherwise: &'static str) -> Result<(), InconsistencyError> {
    if holds { Ok(()) } else { Err(InconsistencyError(otherwise)) }
}

/// The state of one run: the fold of its events. The default has seen none.
#[derive(Clone, Debug, Default)]
pub struct Governor {
    start: Box<Start>,
    started: bool,
    ms: u64,
    owed: VecDeque<Event>,

    iteration: u64,
    used_iterations: u64,
    open: Option<Iteration>,
    previous: Option<Iteration>,
    last_check: Option<(u64, Check)>,
    prepared: Option<Prepared>,
    quality: quality::Quality,
    replaced: Option<Digest>,
    succeeded: bool,
    unreviewed: u64,

    launches: u64,
    requests: u64,
    reserved: Option<Vec<ReservedCall>>,
    launch: Option<launch::OpenLaunch>,
    judge: identity::Judge,
    settled: Totals,
    last_booked: Spend,
    spikes: budget::Spikes,
    role_verdicts: Vec<RoleVerdict>,

    faults: Vec<Fault>,
    drifted: bool,
    unacknowledged: bool,
    trusted: Vec<Span>,
    halt: Option<Box<Halt>>,
}

/// What the guards compare with.
#[derive(Clone, Copy, Debug)]
pub struct Prepared {
    /// The snapshot of the starting files.
    pub candidate: Option<Digest>,
    /// The digest of the ids that must not vanish.
    pub integrity: Option<Digest>,
}

/// A launch that is not yet booked.
#[derive(Clone, Copy, Debug)]
pub struct Pending<'a> {
    /// Whether its child is known to be gone.
    pub ended: bool,
    /// The calls that it reserved.
    pub reserved: &'a [ReservedCall],
    /// The calls that a usage reply said had run, though the reply could not be booked.
    pub reported: usize,
}

impl Governor {
    /// Applies a fact at running time `ms`, and gives it back with all that follows from it.
    pub fn decide(
        &mut self,
        ms: u64,
        fact: Event,
    ) -> Result<impl Iterator<Item = Event> + use<'_>, InconsistencyError> {
        self.apply(ms, &fact)?;
        Ok(std::iter::once(fact).chain(self.owed.drain(..)))
    }

    /// Takes the conclusions that a crash kept from being written after their fact.
    pub fn take_owed(&mut self) -> Vec<Event> {
        self.owed.drain(..).collect()
    }

    /// Applies the next event of a ledger, recorded at running time `ms`.
    pub fn apply(&mut self, ms: u64, event: &Event) -> Result<(), InconsistencyError> {
        ensure(ms >= self.ms, "its running time is less than the record's before it")?;
        self.ms = ms;
        if let Some(owed) = self.owed.pop_front() {
            return expect(&owed, event);
        }
        ensure(
            self.started != matches!(event, Event::RunStarted(_)),
            "a run must start with its first record, and only once",
        )?;
        let reopens = matches!(event, Event::Resumed(_) | Event::Acknowledged(_));
        ensure(reopens || self.halt.is_none(), "it comes after the run has halted")?;
        match event {
            Event::RunStarted(start) => self.on_started(start)?,
            Event::Resumed(resumption) => self.on_resumed(resumption),
            Event::Acknowledged(_) => {
                ensure(self.halt.is_some(), "a run that has not halted is acknowledged")?;
                (self.unacknowledged, self.unreviewed) = (false, 0);
            }
            &Event::Prepared { candidate, integrity } => {
                ensure(
                    self.prepared.replace(Prepared { candidate, integrity }).is_none(),
                    "the guards are prepared twice",
                )?;
            }
            Event::IterationStarted { iteration, model_selection } => {
                ensure(
                    model_selection.as_deref() == self.policy().model_selection.as_ref(),
                    "its model selection is not the plan's",
                )?;
                self.on_iteration_started(*iteration)?;
            }
            Event::Reserved { calls, enforced, malformed } => {
                self.on_reserved(calls, *enforced, malformed.as_deref())
            }
            Event::LaunchStarted(launch) => self.on_launch_started(launch)?,
            Event::Requested { request, intent } => self.on_requested(*request, intent)?,
            Event::Observed(sighting) => {
                let launch = self.launch.as_mut().ok_or(NO_LAUNCH)?;
                let expected = sighting.request.is_none_or(|id| launch.in_flight.contains_key(&id));
                ensure(expected, "it answers a request that is not in flight")?;
                let drift = launch.observe(&self.start.policy, &mut self.judge, sighting);
                self.raise(drift);
            }
            Event::Settled { request, settlement } => {
                let launch = self.launch.as_mut().ok_or(NO_LAUNCH)?;
                ensure(
                    launch.settle(*request, *settlement),
                    "it settles a request that is not in flight",
                )?;
            }
            Event::Tallied(tally) => self.on_tallied(tally)?,
            Event::LaunchEnded { exit, cause, step, .. } => {
                self.on_launch_ended(*exit, *cause)?;
                if let Some(step) = step.as_ref().filter(|_| !self.unacknowledged) {
                    self.open_iteration()?.steps.push((**step).clone());
                    self.owed.push_back(Event::StepEnded(step.clone()));
                }
            }
            Event::UsageReported { calls, malformed } => {
                self.on_usage(calls, malformed.as_deref())?
            }
            Event::CallEnded(_) => {
                return Err(InconsistencyError("no earlier record leads to this call"));
            }
            Event::StepEnded(step) => self.open_iteration()?.steps.push((**step).clone()),
            Event::Checked(check) => {
                self.open_iteration()?.check = Some(*check);
                self.last_check = Some((self.iteration, *check));
            }
            Event::FailuresListed(ids) => {
                self.open_iteration()?.failures = Some(ids.iter().copied().collect())
            }
            Event::Scored(score) => {
                let rule = self
                    .policy()
                    .guards
                    .score
                    .ok_or(InconsistencyError("the plan has no score"))?;
                let iteration = self.open_iteration()?;
                iteration.score = Some(*score);
                let invalid = quality::invalid_score(&rule, score, iteration);
                self.raise(invalid);
            }
            Event::IterationEnded(attempt) => self.on_iteration_ended(*attempt)?,
            Event::CandidateRestored { to, replaced } => {
                self.replaced = replaced.or(self.replaced);
                if let Some(iteration) = &mut self.open {
                    iteration.set_aside = if iteration.set_aside == Some(*to) {
                        None
                    } else {
                        iteration.set_aside.or(*replaced)
                    };
                }
            }
            Event::Fault(fault) => {
                ensure(
                    fault.reason != Reason::SuccessConditionMet,
                    "success is recorded as a fault",
                )?;
                self.note(fault);
            }
            Event::Halted(halt) => {
                ensure(
                    self.conclusion(halt.at, halt.tree.clone()).as_ref() == Some(halt),
                    "its reason or totals do not follow from the run",
                )?;
                self.halt = Some(halt.clone());
            }
        }
        Ok(())
    }

    /// A fault if running time `ms` is past the run's timeout.
    pub fn overtime(&self, ms: u64) -> Option<Fault> {
        let timeout = self.policy().limits.timeout_ms.filter(|&timeout| ms >= timeout)?;
        let detail = format!(
            "the run has used all of its {:#}",
            jiff::SignedDuration::from_millis(timeout.try_into().unwrap_or(i64::MAX))
        );
        Some(Fault::new(Reason::ExecutionFailure, Cause::DeadlineExceeded, detail))
    }

    /// How the run ends if it stops now, to be recorded as [`Event::Halted`]. `None` while it has
    /// neither succeeded nor met a fault.
    pub fn conclusion(&self, at: Timestamp, tree: Option<Tree>) -> Option<Halt> {
        let (reason, cause) = match Fault::deciding(&self.faults) {
            Some(fault) => (fault.reason, fault.cause),
            None if self.succeeded => (Reason::SuccessConditionMet, None),
            None => return None,
        };
        Some(Halt { at, reason, cause, iteration: self.iteration, totals: self.totals(), tree })
    }

    fn on_started(&mut self, start: &Start) -> Result<(), InconsistencyError> {
        ensure(
            start.format == FORMAT,
            "it is in a format that this release does not know; upgrade modelgov",
        )?;
        (*self.start, self.started) = (start.clone(), true);
        self.role_verdicts = vec![RoleVerdict::default(); start.policy.roles.len()];
        if let Some(parent) = &start.parent {
            (self.iteration, self.used_iterations, self.settled) =
                (parent.iterations, parent.iterations, parent.totals);
        }
        if start.policy.mode() == Some(Mode::Unmetered) {
            self.settled.spend.cost = self.settled.spend.cost + Amount::UNKNOWN;
        }
        Ok(())
    }

    fn on_resumed(&mut self, resumption: &Resumption) {
        self.trusted.extend(resumption.trusted);
        (self.halt, self.reserved) = (None, None);
        let unacknowledged = self.unacknowledged;
        // Nobody has seen a halt that a crash cut short, so a resume does not overrule it.
        let unseen = resumption.trusted.is_some();
        self.faults.retain(|fault| match fault.reason {
            _ if fault.needs_acknowledgement() => unacknowledged,
            Reason::ExecutionFailure | Reason::InternalError => false,
            _ => unseen,
        });
        if !self.resumes_in_place()
            && let Some(iteration) = self.open.take()
        {
            self.used_iterations -= u64::from(iteration.number > 0 && !iteration.launched);
        }
    }

    /// Faults that follow from a fact take effect at once, and are owed to the ledger.
    fn raise(&mut self, faults: impl IntoIterator<Item = Fault>) {
        for fault in faults {
            self.note(&fault);
            self.owed.push_back(Event::Fault(fault.into()));
        }
    }

    fn note(&mut self, fault: &Fault) {
        self.drifted |= fault.is_drift();
        if let Some(open) = &mut self.open {
            open.tainted |=
                open.writing && fault.is_drift() || fault.cause == Some(Cause::ReadOnlyDirty);
        }
        if let Some(drift) = &fault.drift
            && let Some(index) = self.policy().roles.iter().position(|role| role.name == drift.role)
        {
            self.role_verdicts[index].drifted(drift);
        }
        self.unacknowledged |= fault.needs_acknowledgement();
        self.faults.push(fault.clone());
    }
}

/// Wording may change between releases, so faults are compared by kind.
fn expect(owed: &Event, found: &Event) -> Result<(), InconsistencyError> {
    match (owed, found) {
        (Event::Fault(owed), Event::Fault(found))
            if (owed.reason, owed.cause) == (found.reason, found.cause) =>
        {
            Ok(())
        }
        (Event::Fault(_), _) => {
            Err(InconsistencyError("the records before it lead to a fault that is not recorded"))
        }
        _ => ensure(owed == found, "the records before it lead to another verdict or spend"),
    }
}
