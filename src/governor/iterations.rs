//! When an iteration may start, and how one ends.

use super::{Attempt, Fault, Governor, InconsistencyError, Iteration, ensure};
use crate::{
    model::{Cause, Reason},
    plan::{RunPolicy, WorkKind},
};

const NO_ITERATION: InconsistencyError = InconsistencyError("it belongs to no iteration");

impl Governor {
    /// Why iteration [`next_iteration`](Self::next_iteration) must not start, if there is a reason.
    pub fn obstacle_to_iteration(&self) -> Option<Fault> {
        let RunPolicy { limits, guards, .. } = self.policy();
        if let Some(every) = guards.comprehension_every.filter(|&every| self.unreviewed >= every) {
            let detail = format!("a person must look at the work after every {every} iterations");
            return Some(Fault::new(Reason::ComprehensionDebtExceeded, None, detail));
        }
        if let Some(step) = self
            .previous
            .as_ref()
            .and_then(Iteration::failed_step)
            .filter(|_| !self.policy().checked)
        {
            let fault =
                Fault::new(Reason::StepFailed, step.failure, format!("step {} failed", step.step));
            return Some(fault);
        }
        let last = self.used_iterations;
        (last >= limits.iterations).then(|| {
            let judged = self.previous.as_ref().is_some_and(|previous| previous.number == last);
            let end = if judged { "it did not pass" } else { "it ended in an earlier halt" };
            let detail = format!("iteration {last} was the last one allowed, and {end}");
            Fault::new(Reason::MaxIterationsReached, None, detail)
        })
    }

    /// The judgement of the open iteration, to be recorded as [`Event::IterationEnded`].
    pub fn attempt(&self) -> Option<Attempt> {
        Some(self.quality.judge(self.policy(), self.open.as_ref()?))
    }

    /// Steps go on where they were, unless that would bring back forbidden edits, which the
    /// person who resumes has seen undone. An adapter's iteration ends with its halt.
    pub(super) fn resumes_in_place(&self) -> bool {
        let goes_on =
            |open: &Iteration| open.number > 0 && !(open.tainted && open.set_aside.is_some());
        self.policy().work == WorkKind::Steps && self.open.as_ref().is_some_and(goes_on)
    }

    /// Whether a resume would find no iteration left, and nothing to settle or put back.
    pub fn is_used_up(&self) -> bool {
        let untidy = self.launch.is_some() || self.has_fault(Cause::RestorationFailed);
        let unfinished = untidy || self.succeeded || self.resumes_in_place();
        !unfinished && self.next_iteration() > self.policy().limits.iterations
    }

    pub(super) fn on_iteration_started(&mut self, number: u64) -> Result<(), InconsistencyError> {
        ensure(self.open.is_none() && self.launch.is_none(), "an iteration starts inside another")?;
        ensure(
            !self.is_halting() && !self.succeeded,
            "an iteration starts although the run must halt",
        )?;
        if number > 0 {
            ensure(number == self.next_iteration(), "an iteration is out of order")?;
            ensure(
                self.obstacle_to_iteration().is_none(),
                "an iteration starts past the run's limits",
            )?;
            (self.iteration, self.used_iterations) = (number, number);
        }
        self.open = Some(Iteration { number, ..Iteration::default() });
        Ok(())
    }

    pub(super) fn on_iteration_ended(
        &mut self,
        attempt: Attempt,
    ) -> Result<(), InconsistencyError> {
        ensure(
            !self.is_halting() && self.launch.is_none(),
            "an iteration is judged although the run must halt",
        )?;
        ensure(
            self.attempt() == Some(attempt),
            "its judgement does not follow from the iteration",
        )?;
        let iteration = self.open.take().ok_or(NO_ITERATION)?;
        let stuck = self.quality.learn(&self.start.policy, &iteration, attempt);
        let fault = self.overtime(self.ms).or(stuck);
        self.succeeded = attempt.green && fault.is_none();
        self.unreviewed += u64::from(iteration.number > 0);
        self.previous = Some(iteration);
        self.raise(fault);
        Ok(())
    }

    pub(super) fn open_iteration(&mut self) -> Result<&mut Iteration, InconsistencyError> {
        self.open.as_mut().ok_or(NO_ITERATION)
    }
}
