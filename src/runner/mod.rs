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
mod nesting;
mod network;
mod options;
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
mod state;
mod step_launch;
mod steps;
mod store;
mod tails;
mod wait;
mod whereabouts;

pub use ack::{Acknowledged, acknowledge};
pub use continuation::Inheritance;
pub use enclosure::Enclosure;
pub use error::{Error, PreflightError};
pub use id::{InvalidRunId, RunId};
pub use journal::Observer;
pub use network::probing_supervisor;
pub use options::{
    GRACE, KEY_VARIABLE, RECOVERY, RunOptions, SECRET_VARIABLES, store_url, withheld,
};
pub use preflight::Resources;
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
};
use begin::{Begun, begin};
use presence::Presence;
use state::{Break, Run, RunResult};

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
    let (resources, snapshots, tails) = (&resources, None, tails::Tails::default());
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

impl Run<'_> {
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
}
