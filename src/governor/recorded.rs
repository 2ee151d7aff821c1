//! Reads records that were written under other rules for booking.
//!
//! Their bookings, drifts and halts stand as recorded. What they claim for the plan must still
//! follow from their facts: a match, and the absence of another model.

use std::collections::{HashMap, VecDeque};

use super::{
    error::{InconsistencyError, ensure},
    event::{Call, Event, Halt, LaunchId},
    fault::Fault,
    launch::OpenRequest,
};
use crate::{
    gate::RequestId,
    model::{Evidence, Verdict},
};

/// What reading such records needs to remember.
#[derive(Clone, Debug, Default)]
pub(super) struct Recorded {
    /// Whether the ledger has any such records.
    pub was_needed: bool,
    /// A request that was admitted unless the next record is a fault.
    pub undecided: Option<Box<(LaunchId, RequestId, OpenRequest)>>,
    /// The best evidence that matches each call of the last launch, by the call's id.
    pub shown: HashMap<String, Evidence>,
}

impl Recorded {
    /// Takes this release's own account of `call` out of what is `owed`.
    pub fn take_call(
        &mut self,
        owed: &mut VecDeque<Event>,
        call: &Call,
    ) -> Result<Box<Call>, InconsistencyError> {
        let at = owed.iter().position(|it| matches!(it, Event::CallEnded(it) if it.id == call.id));
        let Some(Event::CallEnded(derived)) = at.and_then(|at| owed.remove(at)) else {
            return Err(InconsistencyError("no earlier record leads to this call"));
        };
        let shown = self.shown.remove(&call.id);
        let matches = call.verdict == Some(Verdict::Match);
        let effort_holds = call.effort_verdict != Some(Verdict::Match)
            || derived.effort_verdict.is_none_or(|verdict| verdict == Verdict::Match);
        let holds = call.evidence.is_some() && call.evidence <= shown && effort_holds;
        let hides_a_verdict = call.verdict.is_none() && derived.verdict > Some(Verdict::Match);
        ensure(
            call.role == derived.role && !hides_a_verdict && (!matches || holds),
            "the records before it lead to another verdict",
        )?;
        Ok(derived)
    }
}

/// Takes a fault of the same kind as `fault` out of what is `owed`, if there is one.
pub(super) fn take_fault(owed: &mut VecDeque<Event>, fault: &Fault) {
    if let Some(at) = owed.iter().position(|it| matches!(it, Event::Fault(it) if it.is_like(fault)))
    {
        owed.remove(at);
    }
}

/// Drops the conclusions that only this release's rules lead to.
pub(super) fn waive(owed: &mut VecDeque<Event>) -> Result<(), InconsistencyError> {
    owed.drain(..).try_for_each(|event| match event {
        Event::CallEnded(_) => {
            Err(InconsistencyError("the records before it lead to a call that is not recorded"))
        }
        Event::Fault(fault) => ensure(
            fault.drift.is_none(),
            "the records before it lead to a fault that is not recorded",
        ),
        _ => Ok(()),
    })
}

/// Whether a `recorded` halt is the `derived` one, but for its account of a launch that is open.
pub(super) fn is_same_halt(recorded: &Halt, derived: &Halt) -> bool {
    let mut derived = derived.clone();
    if derived.totals.pending {
        derived.totals.spend = recorded.totals.spend;
    }
    *recorded == derived
}
