//! What an auditor asks of a run.

use camino::{Utf8Path, Utf8PathBuf};

use super::NamedTree;
use crate::{
    model::{Evidence, IsolationLevel},
    plan::{Diagnostics, Plan, Purpose, Request, Rules, RunPolicy},
    workspace::Repository,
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

impl RequiredWorkflow {
    /// Reads `file`, which is relative to the absolute `workdir`.
    pub fn load(workdir: &Utf8Path, file: &Utf8Path) -> Result<Self, Diagnostics> {
        let Plan { policy, .. } = Plan::load(&Request {
            workdir: workdir.into(),
            workflow: Some(file.into()),
            purpose: Purpose::Compare,
            ..Request::default()
        })?;
        let path = workdir.join(file);
        let meant_for = [Some(workdir), path.parent()].into_iter().flatten();
        let workdirs = meant_for.filter_map(Repository::prefix_of).collect();
        Ok(Self { name: file.to_string(), policy, workdirs })
    }
}
