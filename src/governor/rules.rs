//! Holds to the organisation's rules what only shows during a run.

use super::{
    event::Launch,
    fault::{Drift, DriftField, Fault},
    launch::OpenRequest,
    used,
};
use crate::{
    gate::Sighting,
    model::{Cause, Reason},
    plan::{Fact, RunPolicy},
};

/// Why a request must not be sent to `upstream`, if the rules give a reason.
pub(super) fn refusal(
    policy: &RunPolicy,
    OpenRequest { intent, tariff, .. }: &OpenRequest,
    upstream: Option<&str>,
) -> Option<Fault> {
    // Claude Code probes old and dear versions, which a family's price was never meant for.
    let price = tariff.underpriced(&intent.model).filter(|_| !intent.is_probe());
    let mut facts = used::request_facts(intent, upstream).chain(price);
    let breach = facts.find_map(|fact| policy.rules.judge(fact))?;
    let detail = format!("the witness refused a request: {breach}");
    Some(Fault::new(Reason::WorkspaceInvalid, Cause::RulesViolated, detail))
}

/// Why a tool must not start with no witness. An earlier step may have changed its settings.
pub(super) fn obstacle(policy: &RunPolicy, launch: &Launch) -> Option<Fault> {
    let Launch::Prompt(prompt) = launch else { return None };
    let host =
        Some(Fact::of_host(prompt.upstream.as_deref())).filter(|_| policy.witness.is_empty());
    let detail = format!("{}: {}", prompt.step, policy.rules.judge(host?)?);
    Some(Fault::new(Reason::WorkspaceInvalid, Cause::RulesViolated, detail))
}

/// Drift, if a model outside the rules is seen at work for `role`.
pub(super) fn sighted(policy: &RunPolicy, role: &str, sighting: &Sighting) -> Option<Fault> {
    let breach = policy.rules.judge(used::sighting_fact(sighting)?)?;
    let Sighting { model, evidence, thread, .. } = sighting;
    let drift = Drift {
        role: role.into(),
        field: DriftField::Model,
        planned: policy.role(role).and_then(|role| Some(role.model.as_ref()?.raw.clone())),
        reported: Some(model.raw.clone()),
        evidence: *evidence,
        thread: *thread,
    };
    let detail = format!("{role}: by `{evidence}` evidence, {breach}");
    let fault = Fault::new(Reason::ModelDriftDetected, Cause::RulesViolated, detail);
    Some(Fault { drift: Some(drift), ..fault })
}
