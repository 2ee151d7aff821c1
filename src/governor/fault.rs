//! Reasons to stop, and which of several decides the exit code.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    model::{Cause, Digest, Evidence, Name, Reason, Thread, is_default},
    plan::{Declared, RunPolicy},
};

/// A reason to stop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fault {
    /// The kind of halt.
    pub reason: Reason,
    /// What exactly went wrong.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cause: Option<Cause>,
    /// What happened, for a person. Holds no command, prompt or output.
    pub detail: String,
    /// What differs from the plan.
    #[serde(default, skip_serializing_if = "is_default")]
    pub drift: Option<Drift>,
    /// The entry of `identities` that would have vouched for the name at fault.
    #[serde(default, skip_serializing_if = "is_default")]
    pub identity: Option<Box<Declared>>,
    /// The digest of further text that stays in the state directory, such as a tool's error.
    #[serde(default, skip_serializing_if = "is_default")]
    pub note: Option<Digest>,
    /// Whether it is a failure to measure or to reach something, which a resume tries again, and
    /// no finding about the work.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retried: bool,
}

/// One difference between the plan and what was reported.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Drift {
    /// The role, or the step's path.
    pub role: String,
    /// What differs.
    pub field: DriftField,
    /// The plan's value.
    pub planned: Option<String>,
    /// The reported value.
    pub reported: Option<String>,
    /// Who reported it.
    pub evidence: Evidence,
    /// The part of the agent that it is laid to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub thread: Thread,
}

/// What differs from the plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum DriftField {
    /// The model.
    Model,
    /// The effort on a request.
    Effort,
    /// The `provider` of an adapter's identity.
    Provider,
    /// Its `model_id`.
    ModelId,
    /// Its `reasoning_effort`.
    ReasoningEffort,
    /// Its `version`.
    Version,
}

impl Fault {
    /// A fault with no drift and no note.
    pub fn new(reason: Reason, cause: impl Into<Option<Cause>>, detail: impl Into<String>) -> Self {
        use Cause::*;
        let cause = cause.into();
        let retried = matches!(
            cause,
            Some(
                WorkspaceUnreadable
                    | CandidateInitializationFailed
                    | CandidateSnapshotFailed
                    | IntegrityCollectorFailed
                    | FailuresCollectorFailed
                    | ReservationUnavailable
                    | UsageUnavailable
                    | UsageLimited
                    | SharedCallAllowanceInvalid
            )
        );
        Self {
            reason,
            cause,
            detail: detail.into(),
            drift: None,
            identity: None,
            note: None,
            retried,
        }
    }

    /// Drift; `how` says where the reported value came from, as in "the provider served".
    pub(super) fn drift(cause: Cause, how: &str, drift: Drift) -> Self {
        let shown = |value: &Option<String>| {
            value.as_ref().map_or("none".into(), |value| format!("`{value}`"))
        };
        let Drift { role, field, planned, reported, thread, .. } = &drift;
        let place = match thread {
            Thread::Main | Thread::Unattributed => String::new(),
            thread => format!(", in a {thread}"),
        };
        let detail = format!(
            "{role}{place}: the planned {field} is {}, but {how} {}",
            shown(planned),
            shown(reported)
        );
        Self { drift: Some(drift), ..Self::new(Reason::ModelDriftDetected, cause, detail) }
    }

    /// This fault, which would not be one if `seen` were known to be `planned`.
    pub(super) fn about_name(
        self,
        policy: &RunPolicy,
        seen: &Name,
        planned: Option<&Name>,
    ) -> Self {
        // No entry can speak for a reply without a name.
        let identity = planned.filter(|_| !seen.raw.trim().is_empty()).map(|planned| {
            Declared { served: seen.raw.clone(), planned: policy.declared(planned).clone() }.into()
        });
        Self { identity, ..self }
    }

    /// Whether the work left the plan, or could not show that it kept to it.
    pub fn is_drift(&self) -> bool {
        self.reason == Reason::ModelDriftDetected
    }

    /// Whether work must wait for `ack`.
    pub fn needs_acknowledgement(&self) -> bool {
        matches!(self.reason, Reason::ModelDriftDetected | Reason::ComprehensionDebtExceeded)
    }

    /// Wording may change between releases, so faults are compared by kind.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        (self.reason, self.cause) == (other.reason, other.cause)
    }
}

/// The faults that stand since a run was started or last resumed.
#[derive(Clone, Debug, Default)]
pub(super) struct Faults {
    pub standing: Vec<Fault>,
    pub ever_drifted: bool,
    pub ever_made_a_forbidden_edit: bool,
    pub unacknowledged: bool,
}

impl Faults {
    pub fn add(&mut self, fault: &Fault) {
        self.ever_drifted |= fault.is_drift();
        self.ever_made_a_forbidden_edit |=
            matches!(fault.cause, Some(Cause::IntegrityMembersRemoved | Cause::ReadOnlyDirty));
        self.unacknowledged |= fault.needs_acknowledgement();
        self.standing.push(fault.clone());
    }

    /// Keeps those that a resume does not overrule. Nobody has seen a halt that a crash cut short,
    /// so if it is `unseen`, what it found about the work stands.
    pub fn resume(&mut self, unseen: bool) {
        self.standing.retain(|fault| match fault.reason {
            _ if fault.needs_acknowledgement() => self.unacknowledged,
            Reason::ExecutionFailure | Reason::InternalError => false,
            _ => unseen && !fault.retried,
        });
    }

    /// The fault that decides the exit code: drift, then harm to files or records, then the first.
    pub fn deciding(&self) -> Option<&Fault> {
        use Cause::{BestSnapshotInvalid, LedgerChanged, ReadOnlyDirty, RestorationFailed};
        self.standing.iter().min_by_key(|fault| match (fault.reason, fault.cause) {
            (Reason::ModelDriftDetected, _) => 0,
            (_, Some(LedgerChanged | ReadOnlyDirty | BestSnapshotInvalid | RestorationFailed)) => 1,
            _ => 2,
        })
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.detail)
    }
}
