//! What a run's events add up to, for those who act on it or show it.

use super::{
    Check, Fault, Governor, Halt, Iteration, Pending, Prepared, RoleVerdict, Scores, Span, Start,
};
use crate::{
    gate::RequestId,
    model::{Cause, Digest, ReservedCall, Spend},
    plan::{Role, RunPolicy},
};

impl Governor {
    /// How the run began.
    pub fn start(&self) -> &Start {
        &self.start
    }

    /// The rules.
    pub fn policy(&self) -> &RunPolicy {
        &self.start.policy
    }

    /// The running time of the last event, in milliseconds.
    pub fn ms(&self) -> u64 {
        self.ms
    }

    /// How the run stopped, if it has and has not been resumed since.
    pub fn halt(&self) -> Option<&Halt> {
        self.halt.as_deref()
    }

    /// The faults since the run was started or last resumed.
    pub fn faults(&self) -> &[Fault] {
        &self.faults
    }

    /// Whether one of them has this cause.
    pub fn has_fault(&self, cause: Cause) -> bool {
        self.faults.iter().any(|fault| fault.cause == Some(cause))
    }

    /// The fault that decides the exit code.
    pub fn deciding_fault(&self) -> Option<&Fault> {
        Fault::deciding(&self.faults)
    }

    /// Whether no more work may start.
    pub fn is_halting(&self) -> bool {
        !self.faults.is_empty()
    }

    /// Whether an iteration has met the goal.
    pub fn succeeded(&self) -> bool {
        self.succeeded
    }

    /// Whether the run has ever drifted. An acknowledgement does not change that.
    pub fn ever_drifted(&self) -> bool {
        self.drifted
    }

    /// Each role of the plan, and the worst that its calls have shown.
    pub fn role_verdicts(&self) -> impl Iterator<Item = (&Role, RoleVerdict)> {
        self.policy().roles.iter().zip(self.role_verdicts.iter().copied())
    }

    /// Whether work must wait for `ack`.
    pub fn needs_acknowledgement(&self) -> bool {
        self.unacknowledged
    }

    /// The records that were read back on trust after a crash.
    pub fn trusted(&self) -> &[Span] {
        &self.trusted
    }

    /// The last iteration that began.
    pub fn iteration(&self) -> u64 {
        self.iteration
    }

    /// The next iteration. One whose work never started is tried again under its own number.
    pub fn next_iteration(&self) -> u64 {
        let unspent = self.open.as_ref().is_some_and(|open| open.number > 0 && !open.launched);
        self.used_iterations.saturating_add(u64::from(!unspent))
    }

    /// The iteration that has begun and is not yet judged.
    pub fn current(&self) -> Option<&Iteration> {
        self.open.as_ref()
    }

    /// The last iteration that was judged.
    pub fn previous(&self) -> Option<&Iteration> {
        self.previous.as_ref()
    }

    /// The last check that ended, and its iteration.
    pub fn last_check(&self) -> Option<(u64, Check)> {
        self.last_check
    }

    /// The best candidate's check, or else the last one, and its iteration.
    pub fn kept_check(&self) -> Option<(u64, Check)> {
        self.quality.best.or(self.last_check)
    }

    /// The best candidate's snapshot.
    pub fn best_candidate(&self) -> Option<Digest> {
        self.quality.best?.1.candidate
    }

    /// The snapshot of the files that the last restore replaced.
    pub fn replaced_candidate(&self) -> Option<Digest> {
        self.replaced
    }

    /// What the scores have shown.
    pub fn scores(&self) -> Scores {
        self.quality.scores
    }

    /// What the guards compare with, once it has been taken.
    pub fn prepared(&self) -> Option<Prepared> {
        self.prepared
    }

    /// How many launches have started.
    pub fn launches(&self) -> u64 {
        self.launches
    }

    /// The calls that are granted for the next launch.
    pub fn reserved(&self) -> &[ReservedCall] {
        self.reserved.as_deref().unwrap_or_default()
    }

    /// The launch that is not yet booked.
    pub fn pending(&self) -> Option<Pending<'_>> {
        self.launch.as_ref().map(|launch| Pending {
            ended: launch.ended.is_some(),
            reserved: launch.reserved.as_deref().unwrap_or_default(),
            reported: launch.unsettled.iter().filter(|call| call.executed()).count(),
        })
    }

    /// What the last launch that could spend was booked at.
    pub fn last_booked(&self) -> Spend {
        self.last_booked
    }

    /// The number for the next request.
    pub fn next_request(&self) -> RequestId {
        self.requests + 1
    }
}
