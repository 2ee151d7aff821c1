//! The one place that judges whether a model fits the plan.

use std::collections::HashMap;

use super::{Drift, Fault};
use crate::{
    gate::Effort,
    model::{Cause, Evidence, Identity, Name, Thread},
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

/// Judges names, and remembers which version each bare family turned out to mean.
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
        let pin = self.pins.get(&role.name).filter(|_| !seen.is_bare_family());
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
        let open = role.claimed && role.model.as_ref().is_some_and(Name::is_bare_family);
        let leads = matches!(thread, Thread::Main | Thread::Unattributed);
        if open && leads && !name.is_bare_family() && !self.pins.contains_key(&role.name) {
            self.pins.insert(role.name.clone(), name.any_snapshot());
        }
    }

    /// The role's model as a person should read it: `sonnet (claude-sonnet-5-6 in this run)`.
    pub fn planned(&self, role: &Role) -> Option<String> {
        let model = role.model.as_ref()?;
        Some(match self.pins.get(&role.name) {
            Some(pin) => format!("{model} ({pin} in this run)"),
            None => model.raw.clone(),
        })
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
    let differs = |field: &str, planned: Option<&str>, reported: Option<&str>| {
        let (planned, reported) =
            (planned.filter(|text| !text.is_empty()), reported.filter(|text| !text.is_empty()));
        (planned != reported).then(|| {
            let drift = Drift {
                role: phase.into(),
                field: field.into(),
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
            differs("provider", Some(&planned.provider), Some(&reported.provider)),
            differs("model_id", Some(&planned.model_id), Some(&reported.model_id)),
            differs(
                "reasoning_effort",
                planned.reasoning_effort.as_deref(),
                reported.reasoning_effort.as_deref(),
            ),
            planned
                .version
                .as_deref()
                .and_then(|pinned| differs("version", Some(pinned), reported.version.as_deref())),
        ]
        .into_iter()
        .flatten()
        .collect(),
        (Some(planned), None) if executed => {
            Vec::from_iter(differs("model", Some(&planned.model_id), None))
        }
        (None, Some(reported)) => Vec::from_iter(differs(
            "model",
            None,
            Some(&format!("{}/{}", reported.provider, reported.model_id)),
        )),
        (_, None) => Vec::new(),
    }
}
