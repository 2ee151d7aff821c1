//! The one place that judges whether a model fits the plan.

use std::collections::HashMap;

use super::{
    event::Call,
    fault::{Drift, DriftField, Fault},
};
use crate::{
    gate::{Effort, Sighting},
    model::{Cause, Evidence, Identity, Name, Reason, Thread, Verdict},
    plan::{Role, RunPolicy},
};

/// How a name from a tool or the wire stands to a role.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fit<'a> {
    /// The planned model; for a role that claims nothing, any model.
    Planned,
    /// This helper, on a thread that may use it.
    Helper(&'a Name),
    /// One of the two names says nothing about the model behind it.
    Opaque,
    /// Another model.
    Outside,
}

/// Judges names, and remembers which version each open name turned out to mean.
#[derive(Clone, Debug, Default)]
pub(super) struct Judge {
    pins: HashMap<String, Name>,
}

impl Judge {
    pub fn fit<'a>(
        &self,
        policy: &'a RunPolicy,
        role: &'a Role,
        name: &Name,
        thread: Thread,
    ) -> Fit<'a> {
        let Some(planned) = role.model.as_ref().filter(|_| role.claimed) else {
            return Fit::Planned;
        };
        let (planned, seen) = (policy.declared(planned), policy.declared(name));
        let vouched_for = policy.identities.iter().any(|identity| identity.served == name.raw);
        let pin = self.pins.get(&role.name).filter(|_| planned.is_narrowed_by(seen));
        if pin.unwrap_or(planned).covers(seen) && (vouched_for || !seen.is_opaque()) {
            Fit::Planned
        } else if let Some(helper) = helper(policy, role, seen, thread) {
            Fit::Helper(helper)
        } else if planned.is_opaque() || seen.is_opaque() {
            Fit::Opaque
        } else {
            Fit::Outside
        }
    }

    /// Notes that `name` fits as the planned model. A family's first version stays for the run.
    pub fn pin(&mut self, policy: &RunPolicy, role: &Role, name: &Name, thread: Thread) {
        let name = policy.declared(name);
        let planned = role.model.as_ref().filter(|_| role.claimed);
        let narrows = planned.is_some_and(|planned| planned.is_narrowed_by(name));
        let leads = matches!(thread, Thread::Main | Thread::Unattributed);
        if narrows && leads && !self.pins.contains_key(&role.name) {
            self.pins.insert(role.name.clone(), name.any_snapshot());
        }
    }

    /// The role's model as a person should read it: `sonnet (claude-sonnet-5-6 in this run)`.
    pub fn planned(&self, role: &Role) -> Option<String> {
        let model = role.model.as_ref()?;
        let first = match self.pins.get(&role.name) {
            Some(pin) => format!("{model} ({pin} in this run)"),
            None => model.raw.clone(),
        };
        Some(role.further_models.iter().fold(first, |all, next| format!("{all} or {next}")))
    }
}

fn helper<'a>(policy: &RunPolicy, role: &'a Role, name: &Name, thread: Thread) -> Option<&'a Name> {
    let allowed = match thread {
        Thread::Main => false,
        Thread::Subagent => role.helpers.declared,
        Thread::Side | Thread::Unattributed => true,
    };
    role.helpers.models.iter().find(|helper| allowed && policy.declared(helper).covers(name))
}

/// Whether a request for the planned model asks for another level than the role's.
pub(super) fn effort_differs(role: &Role, sent: &Effort, thread: Thread) -> bool {
    match (&role.effort, sent) {
        (Some(planned), Effort::Level(level)) => {
            role.claimed && thread != Thread::Side && !planned.eq_ignore_ascii_case(level)
        }
        _ => false,
    }
}

/// Compares an adapter's word on one call with an explicit policy, byte for byte.
pub(super) fn adapter_drift(
    policy: &RunPolicy,
    cause: Cause,
    phase: &str,
    reported: Option<&Identity>,
    executed: bool,
) -> Vec<Fault> {
    if !policy.roles.iter().any(|role| role.claimed) {
        return Vec::new();
    }
    let how = match cause {
        Cause::ModelReservationMismatch => "the adapter reserved",
        _ => "the adapter reported",
    };
    let differs = |field: DriftField, planned: Option<&str>, reported: Option<&str>| {
        let (planned, reported) =
            (planned.filter(|text| !text.is_empty()), reported.filter(|text| !text.is_empty()));
        (planned != reported).then(|| {
            let drift = Drift {
                role: phase.into(),
                field,
                planned: planned.map(Into::into),
                reported: reported.map(Into::into),
                evidence: Evidence::Adapter,
                thread: Thread::Main,
            };
            Fault::drift(cause, how, drift)
        })
    };
    match (policy.role(phase).and_then(|role| role.identity.as_ref()), reported) {
        (Some(planned), Some(reported)) => [
            differs(DriftField::Provider, Some(&planned.provider), Some(&reported.provider)),
            differs(DriftField::ModelId, Some(&planned.model_id), Some(&reported.model_id)),
            differs(
                DriftField::ReasoningEffort,
                planned.reasoning_effort.as_deref(),
                reported.reasoning_effort.as_deref(),
            ),
            planned.version.as_deref().and_then(|pinned| {
                differs(DriftField::Version, Some(pinned), reported.version.as_deref())
            }),
        ]
        .into_iter()
        .flatten()
        .collect(),
        (Some(planned), None) if executed => {
            Vec::from_iter(differs(DriftField::Model, Some(&planned.model_id), None))
        }
        (None, Some(reported)) => Vec::from_iter(differs(
            DriftField::Model,
            None,
            Some(&format!("{}/{}", reported.provider, reported.model_id)),
        )),
        (_, None) => Vec::new(),
    }
}

/// A helper must be served by the model that it asked for.
pub(super) fn served_as_asked<'a>(policy: &RunPolicy, asked: &'a Name, served: &Name) -> Fit<'a> {
    let served = policy.declared(served);
    if served.is_opaque() {
        Fit::Opaque
    } else if policy.declared(asked).any_snapshot().covers(served) {
        Fit::Helper(asked)
    } else {
        Fit::Outside
    }
}

pub(super) fn served_drift(role: &Role, planned: Option<String>, sighting: &Sighting) -> Fault {
    let how = match sighting.evidence {
        Evidence::Gateway | Evidence::Wire if sighting.rerouted => "the gateway fell back to",
        _ if sighting.rerouted => "the tool switched to",
        Evidence::Requested if sighting.thread == Thread::Unattributed => "the tool also called",
        Evidence::Requested => "the tool started",
        Evidence::Adapter | Evidence::Tool => "the tool reported",
        Evidence::Gateway => "the gateway sent the request to",
        Evidence::Wire => "the provider served",
    };
    let drift = Drift {
        role: role.name.clone(),
        field: DriftField::Model,
        planned,
        reported: Some(sighting.model.raw.clone()),
        evidence: sighting.evidence,
        thread: sighting.thread,
    };
    let mut fault = Fault::drift(Cause::ModelUsageMismatch, how, drift);
    if role.takes_any_model() {
        fault.detail = fault.detail.replacen("the planned model is", "the request asked for", 1);
    }
    fault
}

/// A fault if the witness has only a gateway's word, and the plan requires more. No later reply
/// could mend that, so the launch need not spend on to its end.
pub(super) fn too_weak_a_witness(policy: &RunPolicy, role: &Role, seen: Evidence) -> Option<Fault> {
    let applies = role.claimed && seen == Evidence::Gateway;
    missing_evidence(policy, &role.name, applies.then_some(Verdict::Match), Some(seen))
}

/// A fault if `call` lacks the evidence that the plan requires.
pub(super) fn call_without_evidence(policy: &RunPolicy, call: &Call) -> Option<Fault> {
    let fault = missing_evidence(policy, &call.role, call.verdict, call.evidence)?;
    let planned = policy.role(&call.role).and_then(|role| role.model.as_ref());
    Some(match call.served.as_ref().filter(|name| policy.declared(name).is_opaque()) {
        Some(address) => fault.about_name(policy, address, planned),
        None => fault,
    })
}

/// A fault if a call with this verdict lacks the evidence that the plan requires.
fn missing_evidence(
    policy: &RunPolicy,
    role: &str,
    verdict: Option<Verdict>,
    evidence: Option<Evidence>,
) -> Option<Fault> {
    let required = policy.require_evidence?;
    let shown = match (verdict?, evidence) {
        (Verdict::Drift, _) => return None,
        (Verdict::Match, Some(evidence)) if evidence >= required => return None,
        (Verdict::Match, Some(Evidence::Gateway)) => {
            "the upstream is a gateway that does not pass on the model's own name; to take its \
             word, write `require_evidence: gateway`"
                .into()
        }
        (Verdict::Match, Some(evidence)) => format!("only `{evidence}` evidence names the model"),
        _ => "nothing shows which model answered".into(),
    };
    let detail = format!("{role}: `{required}` evidence is required, but {shown}");
    Some(Fault::new(Reason::ModelDriftDetected, Cause::EvidenceMissing, detail))
}
