//! Why a run was refused, or could not keep its records.

use camino::{Utf8Path, Utf8PathBuf};

use super::RunId;
use crate::{
    fs,
    governor::InconsistencyError,
    model::{Cause, Reason},
    plan::Diagnostics,
    receipt::AuthenticityError,
    workspace,
};

/// Why a command on a run could not do its job. Its text can quote files, so escape it.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant and fields are")]
pub enum Error {
    #[error("{}", .0.iter().map(|obstacle| &*obstacle.message).collect::<Vec<_>>().join("\n"))]
    Preflight(Vec<PreflightError>),
    #[error("{0}")]
    Inputs(Diagnostics),
    #[error("{0}")]
    Rules(String),
    #[error("run {0} halted with 19, and nothing runs in this workdir until a person has looked")]
    Unacknowledged(RunId),
    #[error("run {0} has nothing to acknowledge")]
    NothingToAcknowledge(RunId),
    #[error("there is no run{} in {workdir}", id.as_ref().map_or(String::new(), |id| format!(" {id}")))]
    NoRun { id: Option<RunId>, workdir: Utf8PathBuf },
    #[error("run {0} already exists")]
    Exists(RunId),
    #[error("run {id} cannot be resumed with other settings: {}", differences.join("; "))]
    Differs { id: RunId, differences: Vec<String> },
    #[error("run {id} has been continued by {by}, which took over what was left of its budget")]
    Continued { id: RunId, by: String },
    #[error("run {id} cannot be continued: {why}")]
    Uncontinuable { id: String, why: String },
    #[error("run {0} was pruned, so only its ledger and receipt are left; start a new run")]
    Pruned(RunId),
    #[error("run {0} is an `exec`, which nothing resumes; start its program again")]
    Unresumable(RunId),
    #[error(
        "run {0} is an `exec` that has not ended; if it crashed, the next `modelgov exec` here settles it"
    )]
    AtWork(RunId),
    #[error("run {0} has no check to replay")]
    NothingToReplay(RunId),
    #[error("the files are not the ones that the run checked: {0}")]
    Altered(String),
    #[error("the check did not finish: {0}")]
    Unreplayed(String),
    #[error("the run in {directory} cannot be vouched for: {flaw}")]
    Unauthentic { directory: Utf8PathBuf, flaw: Box<AuthenticityError> },
    #[error("{0} is missing or is not what the ledger recorded")]
    NoteChanged(Utf8PathBuf),
    #[error(transparent)]
    Workspace(#[from] workspace::Error),
    #[error("the candidate cannot be snapshotted: {0}")]
    Candidate(workspace::Error),
    #[error(transparent)]
    Io(#[from] fs::Error),
    #[error("modelgov was about to record what cannot be true, which is a bug: {0}")]
    Inconsistent(#[from] InconsistencyError),
}

impl Error {
    /// The kind of halt, which gives the exit code, and its cause.
    pub fn halt(&self) -> (Reason, Option<Cause>) {
        match self {
            Self::Preflight(obstacles) => (obstacles[0].reason, Some(obstacles[0].cause)),
            Self::Inputs(_) => (Reason::WorkspaceInvalid, Some(Cause::InvalidInputs)),
            Self::Rules(_) => (Reason::WorkspaceInvalid, Some(Cause::RulesViolated)),
            Self::Unacknowledged(_) => {
                (Reason::ModelDriftDetected, Some(Cause::DriftUnacknowledged))
            }
            Self::Unauthentic { .. } | Self::NoteChanged(_) => {
                (Reason::MetricIntegrityViolation, Some(Cause::LedgerChanged))
            }
            Self::Candidate(_) => {
                (Reason::ObjectiveUnverified, Some(Cause::CandidateInitializationFailed))
            }
            Self::Altered(_) | Self::Unreplayed(_) => (Reason::ObjectiveUnverified, None),
            Self::Io(_) => (Reason::InternalError, Some(Cause::StateWriteFailed)),
            Self::Workspace(workspace::Error::GitStopped { cause, .. }) => {
                (Reason::ExecutionFailure, Some(*cause))
            }
            Self::Inconsistent(_) => (Reason::InternalError, None),
            Self::NothingToAcknowledge(_)
            | Self::NoRun { .. }
            | Self::Exists(_)
            | Self::Differs { .. }
            | Self::Continued { .. }
            | Self::Uncontinuable { .. }
            | Self::Pruned(_)
            | Self::Unresumable(_)
            | Self::AtWork(_)
            | Self::NothingToReplay(_)
            | Self::Workspace(_) => (Reason::WorkspaceInvalid, None),
        }
    }

    pub(super) fn unauthentic(directory: &Utf8Path, flaw: impl Into<AuthenticityError>) -> Self {
        Self::Unauthentic { directory: directory.into(), flaw: Box::new(flaw.into()) }
    }
}

/// Something that would stop a run.
#[derive(Clone, Debug)]
pub struct PreflightError {
    /// The kind of halt.
    pub reason: Reason,
    /// What exactly.
    pub cause: Cause,
    /// What is wrong, and what to do.
    pub message: String,
}

impl PreflightError {
    pub(super) fn missing(cause: Cause, message: impl ToString) -> Self {
        Self { reason: Reason::WorkspaceInvalid, cause, message: message.to_string() }
    }
}
