//! Reasons to stop, and which of several decides the exit code.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Cause, Digest, Evidence, Reason, Thread, is_default};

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
    /// The digest of further text that stays in the state directory, such as a tool's error.
    #[serde(default, skip_serializing_if = "is_default")]
    pub note: Option<Digest>,
}

/// One difference between the plan and what was reported.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Drift {
    /// The role, or the step's path.
    pub role: String,
    /// What differs: `model`, `effort`, or a field of an adapter's identity.
    pub field: String,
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

impl Fault {
    /// A fault with no drift and no note.
    pub fn new(reason: Reason, cause: impl Into<Option<Cause>>, detail: impl Into<String>) -> Self {
        Self { reason, cause: cause.into(), detail: detail.into(), drift: None, note: None }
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

    /// Whether the work left the plan, or could not show that it kept to it.
    pub fn is_drift(&self) -> bool {
        self.reason == Reason::ModelDriftDetected
    }

    /// Whether work must wait for `ack`.
    pub fn needs_acknowledgement(&self) -> bool {
        matches!(self.reason, Reason::ModelDriftDetected | Reason::ComprehensionDebtExceeded)
    }

    /// The fault that decides the exit code: drift, then harm to files or records, then the first.
    pub(super) fn deciding(faults: &[Self]) -> Option<&Self> {
        use Cause::{BestSnapshotInvalid, LedgerChanged, ReadOnlyDirty, RestorationFailed};
        faults.iter().min_by_key(|fault| match (fault.reason, fault.cause) {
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
