//! When an iteration may start, and how one ends.

use super::{
    error::{InconsistencyError, ensure},
    event::{Attempt, Check},
    fault::Fault,
    quality::{Iteration, Quality},
};
use crate::{
    model::{Digest, Reason},
    plan::{RunPolicy, WorkKind},
};

const NO_ITERATION: InconsistencyError = InconsistencyError("it belongs to no iteration");

/// What the guards compare with.
#[derive(Clone, Copy, Debug)]
pub struct Prepared {
    /// The snapshot of the starting files.
    pub candidate: Option<Digest>,
    /// The digest of the ids that must not vanish.
    pub integrity: Option<Digest>,
}

/// How far a run's loop has come.
#[derive(Clone, Debug, Default)]
pub(super) struct Iterations {
    /// The last one that began.
    pub latest: u64,
    /// How many count against the limit.
    used: u64,
    pub open: Option<Iteration>,
    pub previous: Option<Iteration>,
    pub last_check: Option<(u64, Check)>,
    pub prepared: Option<Prepared>,
    pub quality: Quality,
    /// The snapshot of the files that the last restore replaced.
    pub replaced: Option<Digest>,
    pub succeeded: bool,
    /// How many have ended since a person last looked.
    pub unreviewed: u64,
}

impl Iterations {
    /// The loop of a run whose parent has used `count` iterations.
    pub fn after(count: u64) -> Self {
        Self { latest: count, used: count, ..Self::default() }
    }

    /// The next number. An iteration whose work never started is tried again under its own.
    pub fn next_number(&self) -> u64 {
        let unspent = self.open.as_ref().is_some_and(|open| open.number > 0 && !open.launched);
        self.used.saturating_add(u64::from(!unspent))
    }

    /// Why the next iteration must not start, if there is a reason.
    pub fn obstacle(&self, policy: &RunPolicy) -> Option<Fault> {
        let RunPolicy { limits, guards, .. } = policy;
        if let Some(every) = guards.comprehension_every.filter(|&every| self.unreviewed >= every) {
            let detail = format!("a person must look at the work after every {every} iterations");
            return Some(Fault::new(Reason::ComprehensionDebtExceeded, None, detail));
        }
        let failed = self.previous.as_ref().and_then(Iteration::failed_step);
        if let Some(step) = failed.filter(|_| !policy.checked) {
            let detail = format!("step {} failed", step.step);
            return Some(Fault::new(Reason::StepFailed, step.failure, detail));
        }
        let last = self.used;
        (last >= limits.iterations).then(|| {
            let judged = self.previous.as_ref().is_some_and(|previous| previous.number == last);
            let end = if judged { "it did not pass" } else { "it ended in an earlier halt" };
            let detail = format!("iteration {last} was the last one allowed, and {end}");
            Fault::new(Reason::MaxIterationsReached, None, detail)
        })
    }

    /// The judgement of the open iteration.
    pub fn attempt(&self, policy: &RunPolicy) -> Option<Attempt> {
        Some(self.quality.judge(policy, self.open.as_ref()?))
    }

    /// Steps go on where they were, unless that would bring back forbidden edits, which the
    /// person who resumes has seen undone. An adapter's iteration ends with its halt.
    pub fn resumes_in_place(&self, policy: &RunPolicy) -> bool {
        let goes_on =
            |open: &Iteration| open.number > 0 && !(open.tainted && open.set_aside.is_some());
        policy.work == WorkKind::Steps && self.open.as_ref().is_some_and(goes_on)
    }

    pub fn resume(&mut self, policy: &RunPolicy) {
        if !self.resumes_in_place(policy)
            && let Some(iteration) = self.open.take()
        {
            self.used -= u64::from(iteration.number > 0 && !iteration.launched);
        }
    }

    pub fn start(&mut self, policy: &RunPolicy, number: u64) -> Result<(), InconsistencyError> {
        ensure(self.open.is_none(), "an iteration starts inside another")?;
        ensure(!self.succeeded, "an iteration starts although the run must halt")?;
        if number > 0 {
            ensure(number == self.next_number(), "an iteration is out of order")?;
            ensure(self.obstacle(policy).is_none(), "an iteration starts past the run's limits")?;
            (self.latest, self.used) = (number, number);
        }
        self.open = Some(Iteration { number, ..Iteration::default() });
        Ok(())
    }

    /// Ends the open iteration. Gives `overtime`, or else a fault if the run is getting nowhere.
    pub fn end(
        &mut self,
        policy: &RunPolicy,
        attempt: Attempt,
        overtime: Option<Fault>,
    ) -> Result<Option<Fault>, InconsistencyError> {
        let follows = self.attempt(policy) == Some(attempt);
        ensure(follows, "its judgement does not follow from the iteration")?;
        let iteration = self.open.take().ok_or(NO_ITERATION)?;
        let stuck = self.quality.learn(policy, &iteration, attempt);
        let fault = overtime.or(stuck);
        self.succeeded = attempt.green && fault.is_none();
        self.unreviewed += u64::from(iteration.number > 0);
        self.previous = Some(iteration);
        Ok(fault)
    }

    pub fn restored(&mut self, to: Digest, replaced: Option<Digest>) {
        self.replaced = replaced.or(self.replaced);
        if let Some(open) = &mut self.open {
            let is_back = open.set_aside == Some(to);
            open.set_aside = open.set_aside.or(replaced).filter(|_| !is_back);
        }
    }

    pub fn open_mut(&mut self) -> Result<&mut Iteration, InconsistencyError> {
        self.open.as_mut().ok_or(NO_ITERATION)
    }
}
