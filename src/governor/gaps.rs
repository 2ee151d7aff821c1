//! What a run's records leave unshown of its use, for the rules to count against it.

use super::{
    event::{Call, Launch},
    used::{Used, effort_fact},
};
use crate::{
    model::{Amount, Evidence, Name, Verdict},
    plan::{Fact, RuleKey, RunPolicy},
};

impl Used {
    /// Notes what no later record of `launch` can show.
    pub(super) fn launch(&mut self, policy: &RunPolicy, launch: &Launch) {
        let witnessed = !policy.witness.is_empty();
        match launch {
            Launch::Adapter if policy.metering.is_none() => {
                self.lacks(&RuleKey::OF_CALLS, "nothing reported what the work command called");
            }
            Launch::Adapter => {
                if !witnessed {
                    self.lacks(&[RuleKey::Upstreams], "the work command ran with no witness");
                }
                if !policy.roles.iter().any(|role| role.claimed) {
                    self.lacks(&[RuleKey::RequireEvidence], "the plan binds no model");
                }
            }
            Launch::Prompt(prompt) if !witnessed => {
                let why = format!("step `{}` ran with no witness", prompt.step);
                self.lacks(&[RuleKey::Efforts], &why);
                prompt.effort.iter().for_each(|effort| self.add(Fact::Effort(effort)));
                self.add(Fact::of_host(prompt.upstream.as_deref()));
            }
            Launch::Program(program) if program.ignores_base_urls => {
                self.lacks(
                    &RuleKey::OF_CALLS,
                    "the program may call a provider around the witness",
                );
            }
            Launch::Command { .. } | Launch::Prompt(_) | Launch::Program(_) => {}
        }
    }

    /// Notes what an adapter reports of `call`, and whether anything names its model.
    pub(super) fn call(&mut self, policy: &RunPolicy, call: &Call) {
        if let (Some(served), Some(Evidence::Adapter)) = (&call.served, call.evidence) {
            // Reducing a name costs more than all else that a call takes to read.
            if !self.has_model(&served.raw) {
                self.add(Fact::Model(&Name::new(&served.raw)));
            }
            effort_fact(&call.effort).into_iter().for_each(|effort| self.add(effort));
        }
        if call.requests == 0 && call.spend.tokens != Amount::exactly(0) {
            let planned = || policy.role(&call.role)?.model.as_ref();
            call.served.as_ref().or_else(planned).inspect(|model| self.price(policy, model));
        }
        let is_named = match call.verdict {
            Some(verdict) => verdict != Verdict::Unverified,
            // Where the plan binds, a call with no verdict is a tool's, or reached no model.
            None if policy.role(&call.role).map_or_else(
                || policy.roles.iter().any(|role| role.claimed),
                |role| role.claimed,
            ) =>
            {
                return;
            }
            None => call.served.is_some() || call.spend.tokens == Amount::exactly(0),
        };
        if !is_named {
            let why = format!("a call of `{:.80}` does not show which model answered", call.role);
            self.lacks(&[RuleKey::Models], &why);
        }
        let is_witnessed =
            !policy.witness.is_empty() || policy.role(&call.role).is_some_and(|role| role.program);
        let was_seen = match call.evidence {
            Some(Evidence::Gateway | Evidence::Wire) => true,
            Some(Evidence::Adapter | Evidence::Tool) => false,
            Some(Evidence::Requested) | None => call.requests > 0,
        };
        let spent = call.spend.tokens != Amount::exactly(0);
        if is_witnessed && spent && !was_seen {
            let why = format!("the witness did not see all of a call of `{:.80}`", call.role);
            self.lacks(&[RuleKey::Efforts, RuleKey::Upstreams], &why);
        } else if !is_witnessed && !is_named {
            self.lacks(&[RuleKey::Efforts], "a call does not show its effort");
        }
    }
}
