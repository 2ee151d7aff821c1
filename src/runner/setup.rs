//! What a run was started with. The state directory keeps it, and the ledger only its digest.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
};

use camino::Utf8PathBuf;
use serde::{Deserialize, Serialize};

use super::{Error, RunDir};
use crate::{
    fs::{At, if_present},
    governor::Event,
    ledger::{self, LONGEST_RECORD},
    model::Labels,
    plan::{Candidate, Command, Flags, Plan},
};

/// The command line that a plan was made from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Setup {
    /// The workflow, as it was named.
    pub workflow: Option<Utf8PathBuf>,
    /// The flags that shape the plan.
    pub flags: Flags,
    /// The rules files that `--rules` and the environment named.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<Utf8PathBuf>,
    /// Each `--input`.
    pub inputs: Vec<(String, String)>,
    /// Each `--label`.
    #[serde(default)]
    pub labels: Labels,
}

/// All that `--resume` and `replay` need and a published ledger must not hold.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Saved {
    /// Makes the digest unguessable, and this run's alone.
    nonce: String,
    pub setup: Setup,
    pub check: Option<Command>,
    pub candidate: Option<Candidate>,
    pub withheld: Vec<String>,
    /// What `isolation.write` names.
    #[serde(default)]
    pub write: Vec<Utf8PathBuf>,
}

impl Saved {
    pub fn new(setup: &Setup, plan: &Plan, withheld: &[String]) -> std::io::Result<Self> {
        let mut nonce = [0; 16];
        getrandom::fill(&mut nonce).map_err(std::io::Error::other)?;
        Ok(Self {
            nonce: hex::encode(nonce),
            setup: setup.clone(),
            check: plan.hooks.check.clone(),
            candidate: plan.candidate.clone(),
            withheld: withheld.into(),
            write: plan.isolation.write.clone(),
        })
    }
}

impl Setup {
    /// What `run` was started with. `None` if it crashed before its first record.
    pub fn of(run: &RunDir) -> Result<Option<Self>, Error> {
        let Some(line) = first_line(run)? else { return Ok(None) };
        let mut began = None;
        let folded = ledger::fold(&*line, |record, _| {
            if let Event::RunStarted(start) = &record.event {
                began = Some((start.setup, start.labels.clone()));
            }
        });
        let folded = folded.map_err(|error| Error::unauthentic(&run.path, error))?;
        if folded.governor.policy().is_exec() {
            return Err(Error::Unresumable(run.id.clone()));
        }
        let Some((digest, labels)) = began else { return Ok(None) };
        // The ledger's labels include those of a parent.
        Ok(Some(Self { labels, ..run.note::<Saved>(digest)?.setup }))
    }

    /// This setup, with whatever `given` names in its place.
    pub fn overlaid(self, given: Self) -> Self {
        let (old, new) = (self.flags, given.flags);
        Self {
            workflow: given.workflow.or(self.workflow),
            rules: [self.rules, given.rules].concat(),
            inputs: if given.inputs.is_empty() { self.inputs } else { given.inputs },
            labels: self.labels.into_iter().chain(given.labels).collect(),
            flags: Flags {
                exec: new.exec.or(old.exec),
                check: new.check.or(old.check),
                failures_cmd: new.failures_cmd.or(old.failures_cmd),
                integrity_cmd: new.integrity_cmd.or(old.integrity_cmd),
                max_iterations: new.max_iterations.or(old.max_iterations),
                budget_usd: new.budget_usd.or(old.budget_usd),
                timeout: new.timeout.or(old.timeout),
                command_timeout: new.command_timeout.or(old.command_timeout),
                no_progress_k: new.no_progress_k.or(old.no_progress_k),
                comprehension_every: new.comprehension_every.or(old.comprehension_every),
                isolation: new.isolation.or(old.isolation),
                tools: old.tools.into_iter().chain(new.tools).collect(),
            },
        }
    }
}

/// The working ledger's first line, if it has a whole one.
pub(super) fn first_line(run: &RunDir) -> Result<Option<Vec<u8>>, Error> {
    let path = run.ledger();
    let Some(file) = if_present(File::open(&path)).at(&path)? else { return Ok(None) };
    let mut line = Vec::new();
    BufReader::new(file.take(LONGEST_RECORD as u64 + 1)).read_until(b'\n', &mut line).at(&path)?;
    Ok((line.ends_with(b"\n") || line.len() > LONGEST_RECORD).then_some(line))
}
