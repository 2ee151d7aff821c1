//! Why a run stops, and the exit code that says so.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};

/// The kind of halt: `halt_reason` in JSON output.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display, VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    /// Every step and the check passed.
    SuccessConditionMet,
    /// The last allowed iteration was red.
    MaxIterationsReached,
    /// A step failed, and there is no check to loop on.
    StepFailed,
    /// Something changed that must not.
    MetricIntegrityViolation,
    /// The result could not be measured.
    ObjectiveUnverified,
    /// Iterations no longer improve anything.
    NoProgressDetected,
    /// An earlier set of failures came back.
    OscillationDetected,
    /// Something that was fixed broke again.
    SameTestRegressed,
    /// A cap is reached.
    BudgetExceeded,
    /// The spend cannot be accounted for.
    CostAnomaly,
    /// Another model did the work, or nothing shows that the planned one did.
    ModelDriftDetected,
    /// A person is due to review the work.
    ComprehensionDebtExceeded,
    /// A limit makes no sense.
    InvariantFailed,
    /// The workflow, the flags or this machine do not allow the run.
    WorkspaceInvalid,
    /// A child could not do its job.
    ExecutionFailure,
    /// modelgov could not keep its own records.
    InternalError,
}

impl Reason {
    /// The exit code. Success is 0.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::SuccessConditionMet => 0,
            Self::MaxIterationsReached | Self::StepFailed => 12,
            Self::MetricIntegrityViolation | Self::ObjectiveUnverified => 13,
            Self::NoProgressDetected | Self::OscillationDetected | Self::SameTestRegressed => 17,
            Self::BudgetExceeded | Self::CostAnomaly => 18,
            Self::ModelDriftDetected | Self::ComprehensionDebtExceeded => 19,
            Self::InvariantFailed => 20,
            Self::WorkspaceInvalid => 30,
            Self::ExecutionFailure => 40,
            Self::InternalError => 50,
        }
    }
}

/// What exactly went wrong: `failure_cause` in JSON output, and a failed step's code.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display, VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[expect(missing_docs, reason = "docs/halts.md explains each one, and a test keeps it complete")]
pub enum Cause {
    // Identity.
    ModelReservationMismatch,
    ModelUsageMismatch,
    ModelRequestMismatch,
    WitnessBypassed,
    EvidenceMissing,
    DriftUnacknowledged,
    // Spend.
    ReservationUnavailable,
    ReservationDenied,
    ObservedAllowanceExhausted,
    SharedCallAllowanceExhausted,
    SharedCallAllowanceInvalid,
    UsageUnavailable,
    UsageObservationConflict,
    UsageInvalidOrLimit,
    UsageLimited,
    CostUnknown,
    // Integrity.
    ProtectedPolicyDrift,
    ReadOnlyDirty,
    LedgerChanged,
    IntegrityCollectorFailed,
    IntegrityMembersRemoved,
    IntegrityBaselineDrift,
    // Measuring the result.
    ScoreEvidenceInvalid,
    FailuresCollectorFailed,
    BaselineInvalid,
    CandidateInitializationFailed,
    CandidateSnapshotFailed,
    CandidateChangedDuringVerification,
    CheckNoLongerPasses,
    BestSnapshotInvalid,
    RestorationFailed,
    WorkspaceUnreadable,
    // Refusals before a launch.
    ToolUnconfigured,
    ToolUnsupported,
    ToolUnavailable,
    AgentUnavailable,
    ModelUnavailable,
    WitnessUnavailable,
    IsolationUnavailable,
    RulesViolated,
    InvalidInputs,
    // Children.
    WorkCommandFailed,
    StartFailed,
    DeadlineExceeded,
    Cancelled,
    PipeTimeout,
    RequestWriteFailed,
    CheckStartFailed,
    CheckDeadlineExceeded,
    CheckCancelled,
    CheckPipeTimeout,
    // Steps.
    ToolFailed,
    Timeout,
    CommandFailed,
    InvalidOutput,
    Rejected,
    Interrupted,
    // Our own records.
    StateWriteFailed,
}
