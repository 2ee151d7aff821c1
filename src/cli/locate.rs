//! Finds the runs that a command reads.

use std::{sync::Arc, time::Duration};

use camino::{Utf8Path, Utf8PathBuf};
use modelgov::{
    archive::Extracted,
    ledger,
    process::{Interrupts, Supervisor},
    receipt,
    runner::{self, FoundRun, RunDir, RunId, SECRET_VARIABLES, Store},
    workspace::{Git, Repository, repository_name},
};

use super::{
    Failure,
    places::{self, StateDir, Workdir},
};

const RUN_FILES: [&str; 2] = [receipt::FILE_NAME, ledger::FILE_NAME];

/// Where to look for a run that is not given as a directory.
#[derive(clap::Args)]
pub struct RunPlaces {
    #[command(flatten)]
    pub workdir: Workdir,
    #[command(flatten)]
    state_dir: StateDir,
}

/// The flags that name one run.
#[derive(clap::Args)]
pub struct Which {
    /// The run [default: the latest]
    #[arg(long, value_name = "ID")]
    run_id: Option<String>,
    #[command(flatten)]
    places: RunPlaces,
}

impl Which {
    /// Where the workdir's runs are kept.
    pub fn store(&self) -> Result<Store, Failure> {
        let RunPlaces { workdir, state_dir } = &self.places;
        Ok(Store::new(&state_dir.resolve()?, &workdir.resolve()?))
    }

    /// The id, if one is given.
    pub fn id(&self) -> Result<Option<RunId>, Failure> {
        self.run_id.as_deref().map(places::run_id).transpose()
    }

    /// The run, even if it is only published.
    pub fn locate(&self) -> Result<Located, Failure> {
        self.places.flagged(self.run_id.as_deref())
    }
}

/// A run's files.
pub enum Located {
    /// In a directory that was named.
    At(Utf8PathBuf),
    /// Published in the workdir, under its id, by another user or machine.
    Published(Utf8PathBuf),
    /// Among this user's own runs in the workdir.
    Own { working: RunDir, published: Utf8PathBuf },
    /// Stored in git, and copied out for as long as this lasts.
    Stored(Extracted),
}

impl Located {
    /// The id that it was found by. A directory that was named can be called anything.
    pub fn id(&self) -> Option<&str> {
        match self {
            Self::At(_) => None,
            Self::Stored(run) => Some(&run.id),
            Self::Published(published) | Self::Own { published, .. } => published.file_name(),
        }
    }

    /// What to call its published copy.
    pub fn name(&self) -> &Utf8Path {
        if let Self::Stored(run) = self { &run.name } else { self.published() }
    }

    /// The working copy, if the run is this user's own.
    pub fn working(&self) -> Option<&RunDir> {
        if let Self::Own { working, .. } = self { Some(working) } else { None }
    }

    /// The copy that is handed over.
    pub fn published(&self) -> &Utf8Path {
        match self {
            Self::At(published) | Self::Published(published) | Self::Own { published, .. } => {
                published
            }
            Self::Stored(run) => &run.path,
        }
    }

    /// The copy that is most up to date.
    pub fn freshest(&self) -> &Utf8Path {
        self.working().map_or(self.published(), |working| &working.path)
    }
}

impl RunPlaces {
    /// The run that `name` is the directory or the id of.
    pub fn named(&self, name: &Utf8Path) -> Result<Located, Failure> {
        if name.is_dir() {
            return self.directory(name);
        }
        let is_run_file = name.file_name().is_some_and(|file| RUN_FILES.contains(&file));
        match (name.parent().filter(|_| is_run_file && name.exists()), name.as_str().parse()) {
            (Some(parent), _) if parent == "" => Ok(Located::At(".".into())),
            (Some(parent), _) => Ok(Located::At(parent.into())),
            (None, Ok(id)) if !name.exists() => self.by_id(&id),
            _ => Err(Failure::invalid(format!("`{name}` is not a run's directory"))
                .hint("give the directory that holds receipt.json and ledger.jsonl")),
        }
    }

    /// The run in `directory`. One with no run's files may be a slip for something else.
    fn directory(&self, directory: &Utf8Path) -> Result<Located, Failure> {
        let holds_a_run = |it: &Utf8Path| RUN_FILES.iter().any(|file| it.join(file).exists());
        if !holds_a_run(directory) {
            if let Some(run) = directory.as_str().parse().ok().and_then(|id| self.by_id(&id).ok()) {
                return Ok(run);
            }
            let mut below = directory.read_dir_utf8().into_iter().flatten().flatten();
            if below.any(|entry| holds_a_run(entry.path())) {
                return Err(Failure::invalid(format!("{directory} is not a run, but holds some"))
                    .hint(format!("name them, as with {}", directory.join("*"))));
            }
        }
        Ok(Located::At(directory.into()))
    }

    /// The run called `id`.
    fn by_id(&self, id: &RunId) -> Result<Located, Failure> {
        let published = Store::published_in(&self.workdir.resolve()?).join(id);
        match self.store()?.map(|store| store.run(id)).filter(|run| run.path.exists()) {
            Some(working) => Ok(Located::Own { working, published }),
            None if published.exists() => Ok(Located::Published(published)),
            None => self.stored(id)?.ok_or_else(|| {
                Failure::invalid(format!("there is no run or directory called {id}"))
                    .hint("`modelgov runs` lists the runs of a workdir, and `modelgov fetch` gets others'")
            }),
        }
    }

    fn stored(&self, id: &RunId) -> Result<Option<Located>, Failure> {
        if !Repository::encloses(&self.workdir.resolve()?) {
            return Ok(None);
        }
        let run = Extracted::find(&self.git()?, id.as_str()).map_err(Failure::invalid)?;
        Ok(run.map(Located::Stored))
    }

    /// Git, at the top of the repository that holds the workdir.
    pub fn git(&self) -> Result<Git, Failure> {
        git_around(&self.workdir.resolve()?)
    }

    /// The run that `--run-id` names, or without it the latest.
    pub fn flagged(&self, id: Option<&str>) -> Result<Located, Failure> {
        id.map_or_else(|| self.latest(), |id| self.by_id(&places::run_id(id)?))
    }

    /// This user's latest run in the workdir, or else the one that was published there last.
    fn latest(&self) -> Result<Located, Failure> {
        let own = self
            .store()?
            .map(|store| store.latest_or_exec())
            .transpose()
            .map_err(Failure::invalid)?;
        if let Some(id) = own.flatten() {
            return self.by_id(&id);
        }
        let signed_at = |run: &Utf8PathBuf| run.join(receipt::FILE_NAME).metadata()?.modified();
        let last = published_in(&self.workdir.resolve()?)?
            .into_iter()
            .max_by_key(|run| signed_at(run).ok());
        let none = format!("there is no run in {}", self.workdir.resolve()?);
        last.map(Located::Published).ok_or_else(|| {
            Failure::invalid(none).hint("give a run's directory, or start one with `modelgov run`")
        })
    }

    /// The freshest copy of every run in the workdir, or with `everywhere` on the machine.
    pub fn all(&self, everywhere: bool) -> Result<Vec<FoundRun>, Failure> {
        let workdir = self.workdir.resolve()?;
        let found = match self.state_dir.resolve() {
            Ok(state) if everywhere => runner::machine_runs(&state, &workdir),
            Ok(state) => runner::workdir_runs(&state, &workdir),
            Err(failure) if everywhere => return Err(failure),
            Err(_) => {
                let name = Arc::from(repository_name(&workdir));
                let named = |run| (run, Arc::clone(&name));
                return Ok(published_in(&workdir)?.into_iter().map(named).collect());
            }
        };
        found.map_err(Failure::invalid)
    }

    /// `None` for a user with no state directory, who can still read what is published.
    fn store(&self) -> Result<Option<Store>, Failure> {
        let workdir = self.workdir.resolve()?;
        Ok(self.state_dir.resolve().ok().map(|state| Store::new(&state, &workdir)))
    }
}

/// The directory of each run that is published in `workdir`.
pub fn published_in(workdir: &Utf8Path) -> Result<Vec<Utf8PathBuf>, Failure> {
    runner::run_directories(&Store::published_in(workdir)).map_err(Failure::invalid)
}

/// Git, at the top of the repository that holds `workdir`.
pub fn git_around(workdir: &Utf8Path) -> Result<Git, Failure> {
    let prefix = Repository::prefix_of(workdir).ok_or_else(|| {
        Failure::invalid(format!("{workdir} is not in a git repository"))
            .hint("run this in a clone, or give --workdir one")
    })?;
    let root = workdir.ancestors().nth(prefix.components().count()).unwrap_or(workdir);
    let withheld = SECRET_VARIABLES.map(String::from);
    let supervisor = Supervisor::new(root, Duration::from_secs(2), &withheld, Interrupts::none());
    Git::new(root, &supervisor).map_err(Failure::invalid)
}
