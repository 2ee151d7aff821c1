//! Frees the working state of runs that no longer need it.

use std::{fs, os::unix::fs::MetadataExt, time::Duration};

use camino::Utf8Path;
use serde::Serialize;
use walkdir::WalkDir;

use super::{Error, RunDir, RunId, Store};
use crate::{
    fs::{At, if_present, open_regular, write_durably},
    ledger,
    model::Cause,
};

/// What only a resume, a replay or `show` needs. The ledger and the receipt stay.
const WORKING_STATE: [&str; 4] = ["git", "notes", "snapshots", "tails"];

/// What [`prune`] did.
#[derive(Debug, Default)]
pub struct Pruned {
    /// The runs whose working state is gone.
    pub freed: Vec<RunId>,
    /// The bytes of disk that this gave back.
    pub bytes: u64,
    /// The runs that were old enough, and still need theirs.
    pub kept: Vec<(RunId, KeptBecause)>,
}

/// Why a run's working state was kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum KeptBecause {
    /// It halted with 19, or would on a resume.
    #[strum(to_string = "it waits for `modelgov ack`")]
    WaitsForAck,
    /// Only a resume can give back what it has claimed.
    #[strum(
        to_string = "it holds part of a shared allowance, which `modelgov run --resume` settles"
    )]
    HoldsAllowance,
    /// The files that its candidate should go back to may be only in a snapshot.
    #[strum(to_string = "its candidate was not put back, which `modelgov run --resume` does")]
    NotPutBack,
    /// It holds no lock on the workdir, so it may still be running.
    #[strum(to_string = "it is an `exec` that has not ended")]
    AtWork,
    /// Nothing says that it needs none.
    #[strum(to_string = "its ledger cannot be read")]
    Unreadable,
}

/// Frees the working state of each run of `store` whose last record is at least `age` old.
pub fn prune(store: &Store, age: Duration) -> Result<Pruned, Error> {
    let mut pruned = Pruned::default();
    if !store.root().exists() {
        return Ok(pruned);
    }
    let _lock = store.lock("modelgov prune")?;
    let waiting = store.unacknowledged()?;
    for run in store.runs()? {
        let written = run.ledger().metadata().and_then(|ledger| ledger.modified());
        let is_young = written.is_ok_and(|written| written.elapsed().unwrap_or_default() < age);
        if is_young || !WORKING_STATE.iter().any(|name| run.path.join(name).exists()) {
            continue;
        }
        let waits = (waiting.as_ref() == Some(&run.id)).then_some(KeptBecause::WaitsForAck);
        if let Some(why) = waits.or_else(|| needs_its_state(&run)) {
            pruned.kept.push((run.id, why));
            continue;
        }
        write_durably(run.pruned_mark(), &b""[..])?;
        for name in WORKING_STATE {
            pruned.bytes += remove(&run.path.join(name))?;
        }
        pruned.bytes += remove(&store.in_workdir("requests")?.join(&run.id))?;
        pruned.freed.push(run.id);
    }
    Ok(pruned)
}

fn needs_its_state(run: &RunDir) -> Option<KeptBecause> {
    let file = match if_present(open_regular(run.ledger())) {
        // It never reached its first record.
        Ok(None) => return None,
        opened => opened.ok().flatten(),
    };
    let Some(folded) = file.and_then(|file| ledger::fold(file, |_, _| ()).ok()) else {
        return Some(KeptBecause::Unreadable);
    };
    let governor = folded.governor;
    let may_be_unsettled = governor.halt().is_none()
        || governor.pending().is_some()
        || governor.has_fault(Cause::SharedCallAllowanceInvalid);
    let has_snapshot = governor.prepared().is_some_and(|prepared| prepared.candidate.is_some());
    let is_unrestored = governor.halt().is_none() || governor.has_fault(Cause::RestorationFailed);
    if governor.policy().is_exec() {
        governor.halt().is_none().then_some(KeptBecause::AtWork)
    } else if governor.needs_acknowledgement() {
        Some(KeptBecause::WaitsForAck)
    } else if has_snapshot && is_unrestored {
        Some(KeptBecause::NotPutBack)
    } else {
        (may_be_unsettled && governor.policy().call_scope.is_some())
            .then_some(KeptBecause::HoldsAllowance)
    }
}

/// Removes a directory, and gives the bytes that it took up.
fn remove(directory: &Utf8Path) -> Result<u64, Error> {
    let entries = WalkDir::new(directory).follow_root_links(false).into_iter().flatten();
    let files = entries.filter_map(|entry| entry.path().symlink_metadata().ok());
    // Snapshots share their files as hard links.
    let bytes =
        files.map(|it| it.blocks() * 512 / if it.is_dir() { 1 } else { it.nlink().max(1) }).sum();
    if_present(fs::remove_dir_all(directory)).at(directory)?;
    Ok(bytes)
}
