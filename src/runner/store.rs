//! Where one workdir's runs are kept: in the state directory, out of an agent's way.

use std::{
    fs::{self, File},
    io::{self, Read},
    str::FromStr,
};

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Serialize, de::DeserializeOwned};

use super::{Error, RunId};
use crate::{
    fs::{At, Draft, if_present, make_private_directory, write_durably},
    ledger,
    model::Digest,
    receipt,
    workspace::{self, Lock, OWN_DIRECTORY},
};

/// The runs of one workdir.
#[derive(Clone, Debug)]
pub struct Store {
    workdir: Utf8PathBuf,
    root: Utf8PathBuf,
}

/// One run's files in the state directory. They need not exist.
#[derive(Clone, Debug)]
pub struct RunDir {
    /// The run's id.
    pub id: RunId,
    /// Its directory.
    pub path: Utf8PathBuf,
}

/// A small file that names one run.
#[derive(Clone, Copy)]
pub(super) enum Marker<'a> {
    /// The run that started or resumed last.
    Latest,
    /// The `exec` that started last, unless a run has started or resumed since.
    LatestExec,
    /// The run that halted with 19 and waits for `ack`.
    Unacknowledged,
    /// The run that continues this one.
    Continuing(&'a RunId),
}

impl Store {
    /// The runs of `workdir`, an absolute path without symlinks, under the state directory `state`.
    pub fn new(state: &Utf8Path, workdir: &Utf8Path) -> Self {
        let name = workdir.file_name().unwrap_or("root");
        let root = state.join(format!("{name:.40}-{:.16}", Digest::of(workdir.as_str())));
        Self { workdir: workdir.into(), root }
    }

    /// The runs of another workdir, in the same state directory.
    pub(super) fn beside(&self, workdir: &Utf8Path) -> Self {
        Self::new(self.root.parent().expect("the root is in the state directory"), workdir)
    }

    /// The workdir.
    pub fn workdir(&self) -> &Utf8Path {
        &self.workdir
    }

    /// The workdir's own part of the state directory.
    pub fn root(&self) -> &Utf8Path {
        &self.root
    }

    /// The run called `id`.
    pub fn run(&self, id: &RunId) -> RunDir {
        RunDir { id: id.clone(), path: self.root.join("runs").join(id) }
    }

    /// Where the run called `id` is published.
    pub fn published(&self, id: &RunId) -> Utf8PathBuf {
        self.published_root().join(id)
    }

    /// Where all of its runs are published.
    pub fn published_root(&self) -> Utf8PathBuf {
        Self::published_in(&self.workdir)
    }

    /// Where the runs of `workdir` are published, whatever the state directory.
    pub fn published_in(workdir: &Utf8Path) -> Utf8PathBuf {
        workdir.join(OWN_DIRECTORY).join("runs")
    }

    /// Every run, in the order of their ids.
    pub fn runs(&self) -> Result<Vec<RunDir>, Error> {
        let directory = self.root.join("runs");
        let Some(entries) = if_present(directory.read_dir_utf8()).at(&directory)? else {
            return Ok(Vec::new());
        };
        let mut ids = Vec::new();
        for entry in entries {
            ids.extend(entry.at(&directory)?.file_name().parse::<RunId>().ok());
        }
        ids.sort();
        Ok(ids.iter().map(|id| self.run(id)).collect())
    }

    /// The run that started or resumed last, leaving out every `exec`.
    pub fn latest(&self) -> Result<Option<RunId>, Error> {
        self.marked(Marker::Latest)
    }

    /// The run or the `exec` that started or resumed last.
    pub fn latest_or_exec(&self) -> Result<Option<RunId>, Error> {
        // A loss of power may have left that marker empty.
        self.marked(Marker::LatestExec)
            .unwrap_or_default()
            .map_or_else(|| self.latest(), |id| Ok(Some(id)))
    }

    pub(super) fn mark_latest(&self, id: &RunId, is_exec: bool) -> Result<(), Error> {
        if !is_exec {
            self.unmark(Marker::LatestExec)?;
            return self.mark(Marker::Latest, id.as_str());
        }
        // Nothing resumes by it, so it is not worth a sync.
        let path = &self.marker_paths(Marker::LatestExec)[0];
        Ok(Draft::beside(path, id.as_str().as_bytes())?.replace(path)?)
    }

    /// The run that halted with 19 and waits for `ack`.
    pub fn unacknowledged(&self) -> Result<Option<RunId>, Error> {
        self.marked(Marker::Unacknowledged)
    }

    /// The run called `id`, or else the latest, or else the latest `exec`. It must exist, and no
    /// `exec` may be writing it.
    pub fn find(&self, id: Option<&RunId>) -> Result<RunDir, Error> {
        let id = id.cloned().map_or_else(|| self.latest(), |id| Ok(Some(id)))?;
        let id = id.map_or_else(|| self.latest_or_exec(), |id| Ok(Some(id)))?;
        if let Some(id) = id.as_ref().filter(|id| self.at_work().join(id).exists()) {
            return Err(Error::AtWork(id.clone()));
        }
        let run = id.as_ref().map(|id| self.run(id)).filter(|run| run.path.exists());
        run.ok_or_else(|| Error::NoRun { id, workdir: self.workdir.clone() })
    }

    /// Holds a file for each `exec` that has not signed yet.
    pub(super) fn at_work(&self) -> Utf8PathBuf {
        self.root.join("at-work")
    }

    /// Refuses while a run waits for `ack`.
    pub fn ensure_acknowledged(&self) -> Result<(), Error> {
        self.unacknowledged()?.map(Error::Unacknowledged).map_or(Ok(()), Err)
    }

    pub(super) fn marked<T>(&self, marker: Marker<'_>) -> Result<Option<T>, Error>
    where
        T: FromStr<Err: std::error::Error + Send + Sync + 'static>,
    {
        for path in self.marker_paths(marker) {
            if let Some(file) = if_present(File::open(&path)).at(&path)? {
                let text = io::read_to_string(file.take(8192)).at(&path)?;
                return Ok(text.trim().parse().map(Some).map_err(io::Error::other).at(&path)?);
            }
        }
        Ok(None)
    }

    pub(super) fn mark(&self, marker: Marker<'_>, run: &str) -> Result<(), Error> {
        for path in self.marker_paths(marker) {
            if !path.starts_with(&self.root) {
                self.in_workdir("")?;
            }
            write_durably(&path, run.as_bytes())?;
        }
        Ok(())
    }

    /// Makes `.modelgov/<below>` in the workdir, where an agent may have removed it.
    pub(super) fn in_workdir(&self, below: &str) -> Result<Utf8PathBuf, Error> {
        let path = self.workdir.join(OWN_DIRECTORY).join(below);
        Ok(workspace::own_directory(&self.workdir, below).at(path)?)
    }

    pub(super) fn make_root(&self) -> Result<(), Error> {
        make_private_directory(&self.root)?;
        if self.root.starts_with(&self.workdir) {
            // The records must not become part of the trees that they bind.
            let path = self.root.join(".gitignore");
            fs::write(&path, "*\n").at(&path)?;
        }
        Ok(())
    }

    /// Takes the workdir for one command.
    pub(super) fn lock(&self, holder: &str) -> Result<Lock, Error> {
        self.make_root()?;
        Ok(Lock::take(&self.workdir, holder, &self.root.join("holder"))?)
    }

    pub(super) fn unmark(&self, marker: Marker<'_>) -> Result<(), Error> {
        self.marker_paths(marker)
            .iter()
            .try_for_each(|path| Ok(if_present(fs::remove_file(path)).map(drop).at(path)?))
    }

    /// A marker that forbids something is also kept in the workdir, so that neither `git clean`
    /// nor another state directory lifts it.
    fn marker_paths(&self, marker: Marker<'_>) -> Vec<Utf8PathBuf> {
        let name = match marker {
            Marker::Latest => return vec![self.root.join("latest")],
            Marker::LatestExec => return vec![self.root.join("latest-exec")],
            Marker::Unacknowledged => "unacknowledged".into(),
            Marker::Continuing(parent) => format!("continued-{parent}"),
        };
        vec![self.root.join(&name), self.workdir.join(OWN_DIRECTORY).join(name)]
    }
}

impl RunDir {
    /// Its working ledger.
    pub fn ledger(&self) -> Utf8PathBuf {
        self.path.join(ledger::FILE_NAME)
    }

    /// Its last receipt.
    pub fn receipt(&self) -> Utf8PathBuf {
        self.path.join(receipt::FILE_NAME)
    }

    /// Whether its ledger was written to after its last receipt. Ask only under the workdir's lock.
    pub(super) fn has_crashed(&self) -> bool {
        let [ledger, receipt] = [self.ledger(), self.receipt()]
            .map(|path| path.metadata().and_then(|it| it.modified()).ok());
        ledger > receipt
    }

    /// Where the last output of its children is kept.
    pub fn tails(&self) -> Utf8PathBuf {
        self.path.join("tails")
    }

    /// Where its snapshots are kept.
    pub fn snapshots(&self) -> Utf8PathBuf {
        self.path.join("snapshots")
    }

    /// The file that says that its working state was freed on purpose.
    pub(super) fn pruned_mark(&self) -> Utf8PathBuf {
        self.path.join("pruned")
    }

    /// The value that a ledger holds only as `digest`, checked against it.
    pub fn note<T: DeserializeOwned>(&self, digest: Digest) -> Result<T, Error> {
        let path = self.note_path(digest);
        let bytes = if_present(fs::read(&path)).at(&path)?;
        if bytes.is_none() && self.pruned_mark().exists() {
            return Err(Error::Pruned(self.id.clone()));
        }
        let intact = bytes.filter(|bytes| Digest::of(bytes) == digest);
        intact.and_then(|bytes| serde_json::from_slice(&bytes).ok()).ok_or(Error::NoteChanged(path))
    }

    /// What the note of a fault, a step or a check says, if it is intact.
    pub fn note_text(&self, digest: Digest) -> Option<String> {
        let note: serde_json::Value = self.note(digest).ok()?;
        note.get("message").unwrap_or(&note).as_str().map(Into::into)
    }

    /// Keeps a value for which a ledger is to hold only the digest.
    pub(super) fn keep(&self, value: &impl Serialize) -> Result<Digest, Error> {
        let bytes = serde_json::to_vec(value).expect("notes are plain data");
        let digest = Digest::of(&bytes);
        let path = self.note_path(digest);
        if !path.exists() {
            write_durably(&path, &*bytes)?;
        }
        Ok(digest)
    }

    fn note_path(&self, digest: Digest) -> Utf8PathBuf {
        self.path.join(format!("notes/{digest}.json"))
    }
}
