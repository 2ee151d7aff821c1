//! What every part of a run in progress shares, and how any of them stops the work.

use super::{Error, Resources, RunOptions, journal::Journal, network::Network, tails::Tails};
use crate::{
    agents::Host,
    governor::{Fault, Governor},
    process::Supervisor,
    workspace::{Protected, Repository, Snapshots},
};

/// A run in progress.
pub(super) struct Run<'a> {
    pub options: &'a RunOptions<'a>,
    pub host: &'a Host<'a>,
    /// Runs read-only steps.
    pub reader: &'a Supervisor,
    pub resources: &'a Resources,
    /// Present under `full` isolation.
    pub network: Option<&'a Network>,
    pub journal: Journal<'a>,
    pub inputs: serde_json::Map<String, serde_json::Value>,
    pub repository: Option<Repository>,
    pub protected: Option<Protected>,
    pub snapshots: Option<Snapshots>,
    /// The tree that the last check began with, if that check may be the one that ends the run.
    pub checked_tree: Option<String>,
    /// Whether a crash or a failed restore may have left an attempt's files in place.
    pub untidy: bool,
    pub tails: Tails,
}

/// Why the work does not go on.
pub(super) enum Break {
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

pub(super) type RunResult<T = ()> = Result<T, Break>;

impl Run<'_> {
    pub fn governor(&self) -> &Governor {
        &self.journal.governor
    }

    /// Goes on unless the governor has a fault.
    pub fn check_not_halted(&self) -> RunResult {
        if self.governor().is_halting() { Err(Break::Halting) } else { Ok(()) }
    }

    /// Records `fault`, with `note` kept out of the ledger, and stops the work.
    pub fn fail<T>(&mut self, fault: Fault, note: &str) -> RunResult<T> {
        self.journal.fault_with(fault, note)?;
        Err(Break::Halting)
    }

    /// Stops the work if there is an obstacle.
    pub fn halt_if(&mut self, obstacle: Option<Fault>) -> RunResult {
        obstacle.map_or(Ok(()), |fault| self.fail(fault, ""))
    }
}
