//! Draws on the shared allowance for each launch, and gives back what it did not use.

use super::{Error, Run, RunResult};
use crate::{
    allowance::{self, Call, Claim, WorstCase},
    governor::{Fault, LaunchId},
    model::{Cause, Reason, Spend},
};

impl Run<'_> {
    /// Claims a slot for each of the next launch's calls, and its worst case.
    pub(super) fn claim_share(&mut self, launch: LaunchId, step: Option<&str>) -> RunResult {
        let Some(allowance) = &self.resources.allowance else { return Ok(()) };
        let governor = self.governor();
        let Spend { tokens, cost } = governor.next_worst_case(step);
        let own =
            step.map(|step| Call { id: governor.step_call_id(step, launch), phase: step.into() });
        let reserved = governor.reserved().iter();
        let reserved = reserved.map(|call| Call { id: call.id.clone(), phase: call.phase.clone() });
        let claim = Claim {
            owner: self.owner(),
            key: claim_key(launch),
            calls: reserved.chain(own).collect(),
            worst_case: WorstCase { microusd: cost.ceiling, tokens: tokens.ceiling },
        };
        // A repeat after a crash must find the launches before this one in the ledger.
        self.journal.sync()?;
        if let Err(error) = allowance.claim(&claim) {
            self.refused_by_allowance(&error)?;
        }
        self.check_not_halted()
    }

    /// Settles the last launch's claim, if that launch is booked. Safe to repeat.
    pub(super) fn settle_share(&mut self) -> Result<(), Error> {
        let Some(allowance) = &self.resources.allowance else { return Ok(()) };
        let governor = self.governor();
        if governor.launches() == 0 || governor.pending().is_some() {
            return Ok(());
        }
        let (key, spend) = (claim_key(governor.launches()), governor.last_booked());
        self.journal.sync()?;
        if let Err(error) = allowance.settle(&self.owner(), &key, spend) {
            return self.refused_by_allowance(&error);
        }
        let unbounded = self.options.plan.call_scope.as_ref().is_some_and(|scope| {
            scope.max_usd.is_some() && spend.cost.ceiling.is_none()
                || scope.max_tokens.is_some() && spend.tokens.ceiling.is_none()
        });
        if unbounded && !self.governor().is_halting() {
            let detail = "the last launch used an amount that nothing can estimate, so the shared allowance's cap cannot be kept";
            self.journal.fault(Fault::new(Reason::CostAnomaly, Cause::CostUnknown, detail))?;
        }
        Ok(())
    }

    /// The setup's digest covers a nonce, so no other run on any machine has it.
    fn owner(&self) -> String {
        self.governor().start().setup.to_string()
    }

    /// Any other error can name a path or a host, which a published ledger must not.
    fn refused_by_allowance(&mut self, error: &allowance::Error) -> Result<(), Error> {
        let (detail, note) = match error.is_exhausted() {
            true => (error.to_string(), String::new()),
            false => ("the shared allowance cannot be used".into(), error.to_string()),
        };
        self.journal.fault_with(Fault::new(error.reason(), error.cause(), detail), &note)
    }
}

fn claim_key(launch: u64) -> String {
    format!("launch-{launch}")
}
