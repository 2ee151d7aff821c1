//! Runs a finished run's check again, and nothing else.

use std::time::Duration;

use super::{
    Error, RunDir, Site, Store,
    children::{self, ending, judging_request},
    guards::some_of,
    iteration::run_check,
    prepare::open_snapshots,
    publish::vouched,
    setup::Saved,
    tails::last_output,
};
use crate::{
    adapter::protocol::Phase,
    agents::Host,
    governor::{Check, Governor},
    model::IsolationLevel,
    plan::{Plan, PlannedIsolation},
    process::Job,
    receipt::SigningKey,
    workspace::{Lock, Protected},
};

/// A check that is ready to run again: its command and the files that judge are as they were.
pub struct Replay {
    _lock: Lock,
    job: Job,
    iteration: u64,
    recorded: Check,
    withheld: Vec<String>,
    plan: Plan,
}

/// What the check says now, beside what it said in the run.
#[derive(Debug)]
pub struct Replayed {
    /// The iteration whose check it is.
    pub iteration: u64,
    /// Its exit code in the run.
    pub recorded_exit: i32,
    /// Its exit code now.
    pub exit: i32,
    /// Whether it printed the same on stdout.
    pub same_output: bool,
    /// The end of what it printed now.
    pub output: String,
}

impl Replayed {
    /// Whether it passed both times, or failed both times.
    pub fn agrees(&self) -> bool {
        (self.exit == 0) == (self.recorded_exit == 0)
    }
}

impl Replay {
    /// Takes the best candidate's check, or else the last one.
    pub fn prepare(store: &Store, run: &RunDir, key: &SigningKey) -> Result<Self, Error> {
        let _lock = store.lock("modelgov replay")?;
        let governor = vouched(run, key)?.governor;
        let saved: Saved = run.note(governor.start().setup)?;
        let Some((command, (iteration, recorded))) =
            saved.check.as_ref().zip(governor.kept_check())
        else {
            return Err(Error::NothingToReplay(run.id.clone()));
        };
        ensure_same_files(store, run, &governor, &saved, recorded)?;
        let request = || judging_request(&governor, iteration, Phase::Check, recorded.candidate);
        let limits = governor.policy().limits;
        let timeout = limits.command_timeout_ms.or(limits.timeout_ms).map(Duration::from_millis);
        let job = Job { timeout, ..children::job(store, command, "replay.check", request)? };
        let (wanted, write) = (governor.isolation().clone(), saved.write);
        let required = wanted.level == IsolationLevel::Full;
        let isolation = PlannedIsolation { wanted, required, write };
        let plan = Plan { policy: governor.policy().clone(), isolation, ..Plan::default() };
        Ok(Self { _lock, job, iteration, recorded, withheld: saved.withheld, plan })
    }

    /// As much of the run's plan as isolation needs. The check runs what an agent wrote.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// The variables that the run kept from its children.
    pub fn withheld(&self) -> &[String] {
        &self.withheld
    }

    /// Runs the check.
    pub fn run(self, store: &Store, host: &Host) -> Result<Replayed, Error> {
        let network = Site { plan: &self.plan, store, host, store_url: None }.open_network()?;
        let supervisor = network.as_ref().map_or(host.supervisor, |network| &network.supervisor);
        let (exit, output) = run_check(supervisor, &self.job);
        if exit.cause.is_some() {
            return Err(Error::Unreplayed(format!("it {}", ending(&exit))));
        }
        Ok(Replayed {
            iteration: self.iteration,
            recorded_exit: self.recorded.exit,
            exit: exit.code,
            same_output: output == self.recorded.output,
            output: last_output(&exit),
        })
    }
}

fn ensure_same_files(
    store: &Store,
    run: &RunDir,
    governor: &Governor,
    saved: &Saved,
    check: Check,
) -> Result<(), Error> {
    let altered = |error: crate::workspace::Error| Error::Altered(error.to_string());
    if let Some(digest) = governor.start().protected {
        let changes = run.note::<Protected>(digest)?.changes().map_err(altered)?;
        if !changes.is_empty() {
            return Err(Error::Altered(some_of(&changes)));
        }
    }
    if let Some((candidate, judged)) = saved.candidate.as_ref().zip(check.candidate) {
        let mut snapshots =
            open_snapshots(&run.snapshots(), store.workdir(), candidate).map_err(altered)?;
        snapshots.check(judged).map_err(altered)?;
        if snapshots.current().map_err(altered)? != judged {
            let snapshot = snapshots.path(judged);
            return Err(Error::Altered(match governor.best_candidate() {
                Some(_) => format!("the candidate differs from {snapshot}"),
                None => format!("the run accepted no attempt, and its last is now in {snapshot}"),
            }));
        }
    }
    Ok(())
}
