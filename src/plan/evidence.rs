//! Refuses a plan that could not get the evidence that it asks for.

use super::{Role, load::Planner};
use crate::{
    model::{Cause, Evidence},
    workflow::{Place, file::Workflow},
};

impl Planner<'_> {
    pub(super) fn required_evidence(&mut self, file: &Workflow) {
        let Some((&required, place)) = file.require_evidence.located() else { return };
        let policy = &mut self.plan.policy;
        policy.require_evidence = Some(required);
        if policy.roles.is_empty() && !self.reader.has_problems() {
            let problem = place.problem("the plan names no model for evidence to match");
            self.reader.report(problem.remedy("add a prompt step, or an explicit `model_policy`"));
        }
        for role in &policy.roles {
            let best = policy.best_evidence(role);
            // What was only requested is never a match.
            if best >= Some(required.max(Evidence::Adapter)) {
                continue;
            }
            let opaque = role.model.as_ref().is_some_and(|name| policy.declared(name).is_opaque());
            let (fault, remedy) = match (best, role.tool) {
                (None, None) => ("is only advisory".into(), "make the model policy explicit"),
                (None, Some(_)) => ("leaves the model to its tool".into(), "name its model"),
                _ if opaque => {
                    ("names an address and no model".into(), "declare it in `identities`")
                }
                (Some(best), _) => (format!("can get only `{best}` evidence"), "add `witness`"),
            };
            let problem = place.problem(format_args!("{} {fault}", role.title())).remedy(remedy);
            self.reader.report(problem.cause(Cause::EvidenceMissing));
        }
    }

    /// Checks that the witness, if there is one, has an upstream for the step's tool.
    pub(super) fn check_witnessed(&mut self, role: &Role, place: &Place) {
        let Some((tool, format)) = role.tool.and_then(|tool| Some((tool, tool.wire_format()?)))
        else {
            return;
        };
        let upstreams = &self.plan.policy.witness;
        // Only its settings tell which of these it calls, and the run checks those before it starts.
        let mut formats = tool.cloud_formats().iter().chain([&format]);
        if !upstreams.is_empty() && !formats.any(|format| upstreams.contains_key(format)) {
            let problem =
                place.problem(format_args!("{tool} speaks a wire format that has no upstream"));
            let problem = problem.remedy(format_args!("set witness.{format} to its base URL"));
            self.reader.report(problem.cause(Cause::WitnessUnavailable));
        }
    }
}

impl Role {
    pub(super) fn title(&self) -> String {
        format!("{} `{}`", if self.is_step() { "step" } else { "role" }, self.name)
    }
}
