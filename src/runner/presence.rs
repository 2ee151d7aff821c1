//! Lets many `exec`s share a workdir, and has the next one settle any that crashed.
//!
//! Each holds a lock on a file of its own until it has signed. A file that nobody holds is a crash.

use std::{
    fs::{self, File},
    io::ErrorKind,
};

use camino::{Utf8Path, Utf8PathBuf};
use tempfile::NamedTempFile;

use super::{
    Error, Observer, RunDir, RunId, Store,
    journal::{Journal, Recalled},
    setup,
};
use crate::{
    fs::{At, if_present},
    governor::{Event, Fault, Pending},
    model::{Cause, Reason},
    receipt::SigningKey,
};

/// The sign that an `exec` is at work.
pub(super) struct Presence {
    path: Utf8PathBuf,
    _locked: File,
}

impl Presence {
    /// Settles the `exec`s that crashed, and announces the one called `id`.
    pub fn announce(
        store: &Store,
        id: &RunId,
        key: &SigningKey,
        observer: &mut dyn Observer,
    ) -> Result<Self, Error> {
        store.make_root()?;
        let directory = store.at_work();
        fs::create_dir_all(&directory).at(&directory)?;
        for entry in directory.read_dir_utf8().at(&directory)? {
            let entry = entry.at(&directory)?;
            let Some(abandoned) = Self::abandoned(entry.path()) else { continue };
            let Ok(id) = entry.file_name().parse() else { continue };
            match settle(store, &store.run(&id), key) {
                Ok(false) => {}
                Ok(true) => observer.notice(&format!(
                    "exec {id} had crashed, and is now booked and signed; `modelgov report {id}` shows it"
                )),
                Err(error) => {
                    observer.notice(&format!("exec {id} crashed, and cannot be settled: {error}"));
                }
            }
            abandoned.leave();
        }
        // It is locked before it has its name, so that nobody takes it for a crash.
        let draft = NamedTempFile::new_in(store.root()).at(store.root())?;
        let path = directory.join(id);
        draft.as_file().lock().at(&path)?;
        match draft.persist_noclobber(&path) {
            Err(refused) if refused.error.kind() == ErrorKind::AlreadyExists => {
                Err(Error::Exists(id.clone()))
            }
            placed => Ok(Self { _locked: placed.at(&path)?, path }),
        }
    }

    fn abandoned(path: &Utf8Path) -> Option<Self> {
        let file = File::open(path).ok().filter(|file| file.try_lock().is_ok())?;
        // Its holder may have finished, and removed it, since it was opened.
        path.exists().then(|| Self { path: path.into(), _locked: file })
    }

    /// Says that nothing is left to settle.
    pub fn leave(self) {
        _ = if_present(fs::remove_file(&self.path));
    }
}

/// Books and signs what a crash left of `run`, and says whether there was anything.
fn settle(store: &Store, run: &RunDir, key: &SigningKey) -> Result<bool, Error> {
    if setup::first_line(run)?.is_none() {
        return Ok(false);
    }
    _ = fs::remove_dir_all(run.path.join("launch"));
    let (recalled, unobserved) = (Recalled::read(store, run, key, &mut ())?, &mut ());
    if !recalled.folded.governor.policy().is_exec() {
        return Ok(false);
    }
    let is_sealed = recalled.is_sealed();
    if is_sealed && store.published(&run.id).join(crate::receipt::FILE_NAME).exists() {
        return Ok(false);
    }
    let (mut journal, resumption) = Journal::reopen(store, run.clone(), recalled, unobserved)?;
    if !is_sealed {
        let tree = journal.governor.halt().and_then(|halt| halt.tree.clone());
        journal.record(Event::Resumed(resumption.into()))?;
        while let Some(Pending { launch, ended: false, .. }) = journal.governor.pending() {
            journal.record(Event::launch_ended(launch, -1, Some(Cause::Interrupted)))?;
        }
        let detail = "modelgov was killed before it had signed";
        journal.fault(Fault::new(Reason::ExecutionFailure, Cause::Interrupted, detail))?;
        journal.halt(tree)?;
    }
    journal.sign_and_publish(key).map(|_| true)
}
