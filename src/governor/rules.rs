//! Holds to the organisation's rules what only shows during a run.

use super::{
    event::{Call, Launch},
    fault::{Drift, DriftField, Fault},
    used,
};
use crate::{
    gate::{Intent, Sighting},
    model::{Cause, Evidence, Reason, Thread},
    plan::{Fact, RunPolicy},
};

/// Why a request must not be sent to `upstream`, if the rules give a reason.
pub(super) fn refusal(
    policy: &RunPolicy,
    intent: &Intent,
    upstream: Option<&str>,
) -> Option<Fault> {
    let breach = used::request_facts(intent, upstream).find_map(|fact| policy.rules.judge(fact))?;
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
    let fact = used::sighting_fact(sighting)?;
    outside(policy, role, fact, sighting.evidence, sighting.thread)
}

/// Drift, if an adapter reports a model or an effort outside the rules.
pub(super) fn reported(policy: &RunPolicy, call: &Call) -> Option<Fault> {
    let model = used::adapters_model(call)?;
    let mut facts = [Fact::Model(&model)].into_iter().chain(used::effort_fact(&call.effort));
    facts.find_map(|fact| outside(policy, &call.role, fact, Evidence::Adapter, Thread::Main))
}

fn outside(
    policy: &RunPolicy,
    role: &str,
    fact: Fact<'_>,
    evidence: Evidence,
    thread: Thread,
) -> Option<Fault> {
    let detail = format!("{role}: by `{evidence}` evidence, {}", policy.rules.judge(fact)?);
    let planned = policy.role(role);
    let (field, planned, reported) = match fact {
        Fact::Model(name) => {
            (DriftField::Model, planned.and_then(|it| Some(&it.model.as_ref()?.raw)), &*name.raw)
        }
        Fact::Effort(effort) => {
            (DriftField::Effort, planned.and_then(|it| it.effort.as_ref()), effort)
        }
        _ => return None,
    };
    let (planned, reported) = (planned.cloned(), Some(reported.into()));
    let drift = Some(Drift { role: role.into(), field, planned, reported, evidence, thread });
    Some(Fault { drift, ..Fault::new(Reason::ModelDriftDetected, Cause::RulesViolated, detail) })
}
