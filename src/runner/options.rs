//! What a caller gives a run.

use std::{collections::BTreeMap, time::Duration};

use camino::Utf8PathBuf;

use super::{RunId, Setup, Store};
use crate::{
    plan::{Plan, Store as AllowanceStore},
    process::Supervisor,
    receipt::SigningKey,
};

/// How long a child has between TERM and KILL, unless `--terminate-grace` says otherwise.
pub const GRACE: Duration = Duration::from_millis(250);

/// How long putting a snapshot back may take, unless `--recovery-timeout` says otherwise.
pub const RECOVERY: Duration = Duration::from_secs(120);

/// The variable that may hold the signing key.
pub const KEY_VARIABLE: &str = "MODELGOV_SIGNING_KEY";

/// The variables that no child may inherit.
pub const SECRET_VARIABLES: [&str; 2] = [KEY_VARIABLE, "LOOPEXEC_ATTEST_KEY"];

/// Everything that a run is given.
#[derive(Clone)]
pub struct RunOptions<'a> {
    /// What to run.
    pub plan: &'a Plan,
    /// What the plan was made from.
    pub setup: &'a Setup,
    /// Where the workdir's runs are kept.
    pub store: &'a Store,
    /// The run's id.
    pub id: RunId,
    /// Whether that run exists, and is to go on.
    pub resume: bool,
    /// Signs the receipt.
    pub key: &'a SigningKey,
    /// Runs every child.
    pub supervisor: &'a Supervisor,
    /// The variables that the supervisor keeps from children, as a replay must too.
    pub withheld: &'a [String],
    /// The user's home, where agent CLIs keep their settings.
    pub home: Option<Utf8PathBuf>,
    /// The value of the variable that `call_scope.store_url_env` names.
    pub store_url: Option<String>,
    /// How long putting a snapshot back may take.
    pub recovery_timeout: Duration,
    /// Values for the ledger that bind nothing.
    pub recorded: BTreeMap<String, serde_json::Value>,
}

/// The variables that no child of `plan` inherits.
pub fn withheld(plan: &Plan) -> Vec<String> {
    let secrets = SECRET_VARIABLES.into_iter().chain(url_variable(plan));
    secrets.map(Into::into).chain(plan.unset_env.iter().cloned()).collect()
}

/// The URL of the shared allowance's database, if the plan names a variable for one.
pub fn store_url(plan: &Plan) -> Option<String> {
    std::env::var(url_variable(plan)?).ok()
}

fn url_variable(plan: &Plan) -> Option<&str> {
    match &plan.call_scope.as_ref()?.store {
        AllowanceStore::UrlVariable(name) => Some(name),
        AllowanceStore::Directory(_) => None,
    }
}
