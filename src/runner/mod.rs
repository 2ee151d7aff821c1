//! Carries out a plan: asks the governor, records the answer, and only then acts.
//!
//! One thread owns the governor and the ledger. Work that reports while it runs does so through a
//! [`Gate`](crate::gate::Gate), from other threads.

mod ack;
mod adapter_work;
mod begin;
mod channel;
mod children;
mod continuation;
mod enclosure;
mod error;
mod files;
mod guards;
mod id;
mod iteration;
mod journal;
mod launch;
mod network;
mod preflight;
mod prepare;
mod presence;
mod program;
mod prune;
mod publish;
mod replay;
mod result;
mod rules;
mod setup;
mod share;
mod step_launch;
mod steps;
mod store;
mod wait;
mod whereabouts;

use std::{collections::BTreeMap, time::Duration};

use camino::Utf8PathBuf;

pub use ack::{Acknowledged, acknowledge};
pub use continuation::Inheritance;
pub use enclosure::Enclosure;
pub use error::Error;
pub use id::{InvalidRunId, RunId};
pub use journal::Observer;
pub use network::probing_supervisor;
pub use preflight::{PreflightError, Resources};
pub use prepare::{Preparation, Site};
pub use prune::{KeptBecause, Pruned, prune};
pub use publish::attest;
pub use replay::{Replay, Replayed};
pub use setup::Setup;
pub use store::{RunDir, Store};
pub use whereabouts::{FoundRun, machine_runs, run_directories, workdir_runs};

use crate::{
    agents::Host,
    fs::make_private_directory,
    governor::{Fault, Governor},
    model::{Cause, Reason},
    plan::Plan,
    process::Supervisor,
    receipt::SigningKey,
    workspace::{Protected, Repository, Snapshots},
};
use begin::{Begun, begin};
use journal::Journal;
use network::Network;
use presence::Presence;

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

/// Runs until there is a reason to halt, signs and publishes the receipt, and gives the final state.
///
/// An error means that the run was refused, or that its records could not be kept.
pub fn run(options: &RunOptions<'_>, observer: &mut dyn Observer) -> Result<Governor, Error> {
    let RunOptions { plan, store, id, key, .. } = options;
    if !plan.policy.is_exec() {
        let _lock = store.lock(&format!("run {id}"))?;
        store.ensure_acknowledged()?;
        return carry_out(options, observer);
    }
    let presence = Presence::announce(store, id, key, observer)?;
    let outcome = carry_out(options, observer);
    // A ledger that could not be signed is left for the next `exec` to settle.
    if !matches!(outcome, Err(Error::Io(_))) {
        presence.leave();
    }
    outcome
}

fn carry_out(options: &RunOptions<'_>, observer: &mut dyn Observer) -> Result<Governor, Error> {
    let RunOptions { plan, store, supervisor, .. } = options;
    let inputs = plan.read_inputs(&options.setup.inputs).map_err(Error::Inputs)?;
    let scratch = store.root().join("scratch");
    make_private_directory(&scratch)?;
    let (workdir, home) = (store.workdir(), options.home.as_deref());
    let host = &Host { supervisor, workdir, home, scratch: &scratch };
    let site = Site { plan, store, host, store_url: options.store_url.as_deref() };
    let network = site.open_network()?;
    let supervisor = network.as_ref().map_or(*supervisor, |network| &network.supervisor);
    let (options, host) =
        (&RunOptions { supervisor, ..options.clone() }, &Host { supervisor, ..*host });
    let site = Site { host: &Host { supervisor: &probing_supervisor(host), ..*host }, ..site };
    let Begun { journal, resources, repository, protected, untidy } =
        begin(options, site, observer)?;
    if !plan.policy.is_exec() {
        // If this is gone at the halt, so are the other runs that were published in it.
        store.in_workdir("runs")?;
    }
    let (resources, snapshots, tails) = (&resources, None, children::Tails::default());
    let mut run = Run {
        options,
        host,
        reader: &supervisor.for_reading(),
        resources,
        network: network.as_ref(),
        journal,
        inputs,
        repository,
        protected,
        snapshots,
        checked_tree: None,
        untidy,
        tails,
    };
    if run.journal.governor.halt().is_none() {
        run.work_until_halt()?;
    }
    run.finish()
}

/// A run in progress.
struct Run<'a> {
    options: &'a RunOptions<'a>,
    host: &'a Host<'a>,
    /// Runs read-only steps.
    reader: &'a Supervisor,
    resources: &'a Resources,
    /// Present under `full` isolation.
    network: Option<&'a Network>,
    journal: Journal<'a>,
    inputs: serde_json::Map<String, serde_json::Value>,
    repository: Option<Repository>,
    protected: Option<Protected>,
    snapshots: Option<Snapshots>,
    /// The tree that the last check began with, if that check may be the one that ends the run.
    checked_tree: Option<String>,
    /// Whether a crash or a failed restore may have left an attempt's files in place.
    untidy: bool,
    tails: children::Tails,
}

/// Why the work does not go on.
enum Break {
    /// The governor has a fault.
    Halting,
    /// A record could not be kept.
    Failed(Error),
}

impl From<Error> for Break {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

type RunResult<T = ()> = Result<T, Break>;

impl Run<'_> {
    fn governor(&self) -> &Governor {
        &self.journal.governor
    }

    fn work_until_halt(&mut self) -> Result<(), Error> {
        for phase in [Self::iterate, Self::guard_protected, Self::tidy_up] {
            if let Err(Break::Failed(error)) = phase(self) {
                // The ledger may still work. If it does not, nothing is signed.
                let detail = "a record could not be kept in the state directory";
                let fault = Fault::new(Reason::InternalError, Cause::StateWriteFailed, detail);
                if self.journal.fault(fault).and_then(|()| self.journal.sync()).is_err() {
                    return Err(error);
                }
                self.journal.notice(&error.to_string());
            }
        }
        Ok(())
    }

    /// Goes on unless the governor has a fault.
    fn check_not_halted(&self) -> RunResult {
        if self.governor().is_halting() { Err(Break::Halting) } else { Ok(()) }
    }

    /// Records `fault`, with `note` kept out of the ledger, and stops the work.
    fn fail<T>(&mut self, fault: Fault, note: &str) -> RunResult<T> {
        self.journal.fault_with(fault, note)?;
        Err(Break::Halting)
    }

    /// Stops the work if there is an obstacle.
    fn halt_if(&mut self, obstacle: Option<Fault>) -> RunResult {
        obstacle.map_or(Ok(()), |fault| self.fail(fault, ""))
    }
}
