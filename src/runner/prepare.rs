//! The one preparation for a run, which `doctor` rehearses: all that is looked at before the first
//! child does any work.

use std::time::{Duration, Instant};

use camino::Utf8Path;

use super::{
    Error, Resources, RunId, Store,
    continuation::{self, Inheritance},
    preflight::preflight,
};
use crate::{
    agents::Host,
    plan::{Candidate, Command, Plan, RuleKey, Work},
    workspace::{self, GitLimit, Protected, Repository, Snapshots},
};

/// A plan, and the place where it is to run.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    /// What to run.
    pub plan: &'a Plan,
    /// Where the workdir's runs are kept.
    pub store: &'a Store,
    /// The machine.
    pub host: &'a Host<'a>,
    /// The value of the variable that `call_scope.store_url_env` names.
    pub store_url: Option<&'a str>,
}

/// What a new run would start from. Every part is looked at, whatever is wrong with the others.
pub struct Preparation {
    /// The programs, the witness and the allowance.
    pub resources: Result<Resources, Error>,
    /// The repository, if there is one, and the protected files.
    pub files: Result<(Option<Repository>, Protected), Error>,
    /// What is left by the run that the plan continues.
    pub parent: Result<Option<Inheritance>, Error>,
}

impl Site<'_> {
    /// Prepares a new run, and changes nothing outside `scratch`.
    pub fn prepare(&self, id: &RunId, scratch: &Utf8Path) -> Preparation {
        let link = self.plan.continuation.as_ref();
        Preparation {
            resources: self.resources(),
            files: self.files(scratch),
            parent: link.map(|it| continuation::inherit(self.plan, self.store, id, it)).transpose(),
        }
    }

    /// Reads the candidate as a run's first snapshot would, and keeps nothing of it.
    pub fn read_candidate(&self, scratch: &Utf8Path) -> Result<(), Error> {
        let workdir = self.store.workdir();
        let candidate = self.plan.candidate.as_ref();
        // A run makes a root that is missing.
        let present = candidate.filter(|it| workdir.join(&it.root).symlink_metadata().is_ok());
        let read =
            present.map(|it| open_snapshots(&scratch.join("snapshots"), workdir, it)?.current());
        read.transpose().map(drop).map_err(Error::Candidate)
    }

    pub(super) fn resources(&self) -> Result<Resources, Error> {
        preflight(self.plan, self.host, self.store_url).map_err(Error::Preflight)
    }

    pub(super) fn repository(&self, scratch: &Utf8Path) -> Result<Option<Repository>, Error> {
        let timeout = self.plan.policy.limits.timeout_ms.map(Duration::from_millis);
        let (workdir, limit) = (self.store.workdir(), git_limit(timeout, false));
        Ok(Repository::open(workdir, &scratch.join("git"), self.host.supervisor, limit)?)
    }

    fn files(&self, scratch: &Utf8Path) -> Result<(Option<Repository>, Protected), Error> {
        let (Plan { protected, sources, candidate, .. }, workdir) =
            (self.plan, self.store.workdir());
        let repository = self.repository(scratch)?;
        let required = candidate.as_ref().map_or(&[][..], |candidate| &candidate.protected);
        let mut protected =
            Protected::take(workdir, repository.as_ref(), protected, sources, required)?;
        for file in self.plan.policy.rules.giving(RuleKey::Protected) {
            protected.add_from_root(workdir, repository.as_ref(), &file.protected)?;
        }
        if let Some(repository) = &repository {
            protected.add_programs(workdir, repository, &programs(self.plan))?;
        }
        Ok((repository, protected))
    }
}

/// The first word of the check and of each hook that the workflow gives as a list.
fn programs(Plan { hooks, work, .. }: &Plan) -> Vec<&str> {
    let work = if let Work::Adapter(command) = work { Some(command) } else { None };
    let commands = [&hooks.check, &hooks.score, &hooks.reserve, &hooks.usage].into_iter().flatten();
    let lists = commands.chain(work).filter_map(|command| match command {
        Command::Hook(argv) | Command::Exact(argv) => argv.first(),
        Command::Shell(_) => None,
    });
    lists.map(String::as_str).collect()
}

/// How long git still gets after an interrupt or the run's deadline, so that a receipt binds the files.
const WINDING_UP: Duration = Duration::from_secs(5);

/// What ends git early, in a run that has `time_left`.
pub(super) fn git_limit(time_left: Option<Duration>, interrupted: bool) -> GitLimit {
    let time = if interrupted { Some(Duration::ZERO) } else { time_left };
    let deadline = time.and_then(|time| Instant::now().checked_add(time.max(WINDING_UP)));
    GitLimit { deadline, shielded: interrupted }
}

pub(super) fn open_snapshots(
    store: &Utf8Path,
    workdir: &Utf8Path,
    candidate: &Candidate,
) -> Result<Snapshots, workspace::Error> {
    let Candidate { root, include, exclude, .. } = candidate;
    Snapshots::open(store, &workdir.join(root), include, exclude)
}
