//! What an auditor asks of a run.

use camino::Utf8PathBuf;

use super::NamedTree;
use crate::{
    model::{Evidence, IsolationLevel},
    plan::{Rules, RunPolicy},
};

/// What an auditor asks of a run, beyond a trusted signature and success on the planned models.
#[derive(Debug, Default)]
pub struct Requirements {
    /// The policy that it must have run under.
    pub policy: Option<RequiredWorkflow>,
    /// The organisation's rules that it must have kept to.
    pub rules: Rules,
    /// The files that it must have started from.
    pub base: Option<NamedTree>,
    /// The files that it must have ended with.
    pub results: Vec<NamedTree>,
    /// The evidence that every call must match on.
    pub evidence: Option<Evidence>,
    /// The isolation that every child must have had.
    pub isolation: Option<IsolationLevel>,
    /// Whether to let pass a call that does not show which model answered.
    pub allow_unverified: bool,
    /// Whether to let pass records that were read back on trust after a crash.
    pub allow_recovered: bool,
    /// Whether to let pass a file of a range that no chain of runs covers.
    pub allow_uncovered: bool,
    /// Whether an `exec` may be a link of a chain.
    pub allow_exec: bool,
}

/// A workflow, resolved with no flags and nothing personal.
#[derive(Clone, Debug)]
pub struct RequiredWorkflow {
    /// What to call it.
    pub name: String,
    /// Its rules.
    pub policy: RunPolicy,
    /// The directories of its repository that it is meant for. Empty if it is in none.
    pub workdirs: Vec<Utf8PathBuf>,
}
