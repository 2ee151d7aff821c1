//! Where each run was made, kept beside its ledger so that it outlasts the checkout.

use std::{collections::HashSet, fs, sync::Arc};

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use super::{Error, RunDir, RunId, Store};
use crate::{
    fs::{At, if_present},
    workspace::repository_name,
};

const FILE_NAME: &str = "whereabouts.json";

/// No receipt covers this, since a published run names no path of the machine.
#[derive(Serialize, Deserialize)]
struct Whereabouts {
    workdir: Utf8PathBuf,
    repository: String,
}

impl Whereabouts {
    fn now(workdir: &Utf8Path) -> Self {
        Self { workdir: workdir.into(), repository: repository_name(workdir) }
    }

    fn of(run: &Utf8Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(run.join(FILE_NAME)).ok()?).ok()
    }
}

/// Notes that `run` begins in `workdir`. A lost note only costs a name, so it is not synced.
pub(super) fn note(run: &RunDir, workdir: &Utf8Path) -> Result<(), Error> {
    let path = run.path.join(FILE_NAME);
    let text = serde_json::to_vec(&Whereabouts::now(workdir)).expect("notes are plain data");
    Ok(fs::write(&path, text).at(&path)?)
}

/// The directory of a run, and the name of its repository.
pub type FoundRun = (Utf8PathBuf, Arc<str>);

/// Every run in the state directory, and those that are only published in one of its workdirs or
/// in `here`.
pub fn machine_runs(state: &Utf8Path, here: &Utf8Path) -> Result<Vec<FoundRun>, Error> {
    let own = Store::new(state, here);
    let mut found = runs_under(own.root(), Some(here))?;
    let entries = if_present(fs::read_dir(state)).at(state)?;
    for entry in entries.into_iter().flatten() {
        let root = Utf8PathBuf::try_from(entry.at(state)?.path()).ok();
        if let Some(root) = root.filter(|root| root != own.root() && root.join("runs").is_dir()) {
            found.append(&mut runs_under(&root, None)?);
        }
    }
    Ok(found)
}

/// The runs of one workdir: the working copy of each of the user's own, and then the others.
pub fn workdir_runs(state: &Utf8Path, workdir: &Utf8Path) -> Result<Vec<FoundRun>, Error> {
    runs_under(Store::new(state, workdir).root(), Some(workdir))
}

fn runs_under(root: &Utf8Path, workdir: Option<&Utf8Path>) -> Result<Vec<FoundRun>, Error> {
    let mut runs = run_directories(&root.join("runs"))?;
    let noted = || runs.iter().rev().find_map(|run| Whereabouts::of(run));
    let place = workdir.map(Whereabouts::now).or_else(noted);
    if let Some(place) = &place {
        let published = run_directories(&Store::published_in(&place.workdir));
        // Another workdir may be on a disk that is gone.
        let mut published =
            if workdir.is_some() { published? } else { published.unwrap_or_default() };
        published.retain(|run| {
            runs.binary_search_by(|own| own.file_name().cmp(&run.file_name())).is_err()
        });
        runs.append(&mut published);
    }
    // An earlier release noted nothing, and the store's name has only the end of the path.
    let unnoted = || format!("({})", root.file_name().unwrap_or_default());
    let usual = place.map_or_else(unnoted, |place| place.repository);
    let mut names = HashSet::<Arc<str>>::new();
    let named = runs.into_iter().map(|run| {
        let noted = run.starts_with(root).then(|| Whereabouts::of(&run)).flatten();
        let name = noted.as_ref().map_or(&*usual, |noted| &noted.repository);
        let name = names.get(name).cloned().unwrap_or_else(|| name.into());
        names.insert(name.clone());
        (run, name)
    });
    Ok(named.collect())
}

/// The directory of each run in `parent`, in the order of their ids.
pub fn run_directories(parent: &Utf8Path) -> Result<Vec<Utf8PathBuf>, Error> {
    let entries = if_present(parent.read_dir_utf8()).at(parent)?;
    let runs = entries.into_iter().flatten().flatten().filter(|entry| {
        entry.file_name().parse::<RunId>().is_ok()
            && entry.file_type().is_ok_and(|kind| kind.is_dir())
    });
    let mut runs: Vec<_> = runs.map(|entry| entry.path().to_owned()).collect();
    runs.sort_by(|a, b| a.as_str().cmp(b.as_str()));
    Ok(runs)
}
