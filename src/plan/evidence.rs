//! Refuses a plan that could not get the evidence, or keep the dollar cap, that it asks for.

use super::{Diagnostic, Mode, Role, load::Planner};
use crate::{
    model::{Cause, Evidence, Tool, WireFormat},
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
        let (tool, format) = match role.tool {
            Some(tool @ Tool::Claude) => (tool, WireFormat::Anthropic),
            Some(tool @ Tool::Codex) => (tool, WireFormat::OpenAi),
            Some(tool @ Tool::Gemini) => (tool, WireFormat::Gemini),
            // OpenCode speaks each of them, as its own settings say.
            Some(Tool::OpenCode) | None => return,
        };
        let upstreams = &self.plan.policy.witness;
        if !upstreams.is_empty() && !upstreams.contains_key(&format) {
            let problem =
                place.problem(format_args!("{tool} speaks a wire format that has no upstream"));
            let problem = problem.remedy(format_args!("set witness.{format} to its base URL"));
            self.reader.report(problem.cause(Cause::WitnessUnavailable));
        }
    }

    /// Checks that, under a dollar cap, something can tell what the step costs.
    pub(super) fn check_priced(&mut self, file: &Workflow, role: &Role, place: &Place) {
        let policy = &self.plan.policy;
        let shared = file.metering.get().and_then(|metering| metering.call_scope.get());
        let capped =
            policy.limits.microusd.is_some() || shared.is_some_and(|it| it.max_usd.is_given());
        let why = match (policy.mode(), role.tool) {
            _ if !capped => return,
            (Some(Mode::Strict), _) => "a strict cap reserves each request's worst case".into(),
            (Some(Mode::Observed), Some(tool)) if !tool.estimates_cost() => {
                format!("{tool} reports no cost")
            }
            _ => return,
        };
        let problem = |remedy: &dyn std::fmt::Display| -> Diagnostic {
            let message = format!("{} cannot be held to the dollar cap: {why}", role.title());
            place.problem(message).remedy(remedy).cause(Cause::CostUnknown)
        };
        let Some(model) = role.model.as_ref().filter(|_| role.claimed) else {
            return self
                .reader
                .report(problem(&"name its model, and declare that model in `prices`"));
        };
        let helpers = role.helpers.models.iter().filter(|_| role.helpers.declared);
        let mut models = std::iter::once(model).chain(helpers);
        // An entry that is there but wrong is reported as such.
        let is_priced =
            |name| policy.price(policy.declared(name)).is_some() || !file.prices.lacks(&name.raw);
        if let Some(name) = models.find(|name| !is_priced(name)) {
            let remedy =
                format_args!("declare `prices: {{ \"{name}\": {{ input: USD, output: USD }} }}`");
            self.reader.report(problem(&remedy));
        }
    }
}

impl Role {
    fn title(&self) -> String {
        format!("{} `{}`", if self.tool.is_some() { "step" } else { "role" }, self.name)
    }
}
