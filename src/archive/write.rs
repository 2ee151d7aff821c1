//! Stores runs in this clone.

use std::{collections::BTreeSet, fmt::Write as _, io::Read};

use camino::{Utf8Path, Utf8PathBuf};

use super::{
    blobs::LARGEST_BLOB,
    error::ArchiveError,
    listing::{RUNS, StoredRun, is_run_directory, runs_in},
};
use crate::{
    fs::open_regular,
    ledger,
    model::Digest,
    receipt::{self, PublicKey},
    report::{Detail, ReceiptStatus, RecordedRun},
    workspace::Git,
};

/// Settings that keep hooks, monitors and the user's kind of index out of our own writes, and let
/// a write wait for another's lock.
pub(super) const QUIETLY: [&str; 10] = [
    "-c",
    "core.hooksPath=/dev/null",
    "-c",
    "core.fsmonitor=false",
    "-c",
    "core.splitIndex=false",
    "-c",
    "core.sparseCheckout=false",
    "-c",
    "core.filesRefLockTimeout=10000",
];

/// A directory that holds a halted run's ledger and a receipt.
#[derive(Debug)]
pub struct PublishedRun {
    path: Utf8PathBuf,
    stored_as: String,
}

impl PublishedRun {
    /// The run in `path`, or why it must not be sent. Its signer need not be `trusted`.
    pub fn read(path: &Utf8Path, trusted: &[PublicKey]) -> Result<Self, String> {
        for name in [receipt::FILE_NAME, ledger::FILE_NAME] {
            // A symlink could lead to any file of this machine.
            match path.join(name).symlink_metadata() {
                Err(error) => return Err(format!("{name}: {error}")),
                Ok(file) if !file.is_file() => return Err(format!("{name} is not a regular file")),
                Ok(file) if file.len() > LARGEST_BLOB => {
                    return Err(format!(
                        "{name} is larger than the 256 MiB that are read from git"
                    ));
                }
                Ok(_) => {}
            }
        }
        let run = RecordedRun::read(path, trusted, Detail::Totals)
            .map_err(|error| format!("{}: {error}", ledger::FILE_NAME))?;
        if let (Err(error), ReceiptStatus::Invalid | ReceiptStatus::Unsigned) =
            (&run.receipt, run.signature())
        {
            return Err(error.to_string());
        }
        let open = |name| open_regular(path.join(name)).map_err(|error| format!("{name}: {error}"));
        let both = open(receipt::FILE_NAME)?.chain(open(ledger::FILE_NAME)?);
        let digest = Digest::of_reader(both).map_err(|error| error.to_string())?.to_string();
        let start = run.governor().start();
        // The digest tells apart two runs of one name, and two halts of one run. It covers the
        // ledger too: without the signer's key, nothing has shown that this is the signed one.
        let stored_as = format!("{}/{}-{digest:.16}", start.at.strftime("%Y-%m-%d"), start.run_id);
        if !is_run_directory(&stored_as) {
            return Err("its ledger gives an id that no run can have".into());
        }
        Ok(Self { path: path.into(), stored_as })
    }
}

/// Adds `runs` to this clone's ref, and gives all that it then holds.
pub fn store(git: &Git, runs: &[PublishedRun]) -> Result<BTreeSet<StoredRun>, ArchiveError> {
    let runs = write_blobs(git, runs)?;
    let mut tip = tip_of(git, RUNS)?;
    loop {
        let held = runs_in(git, tip.as_deref(), RUNS)?;
        if runs.is_subset(&held) {
            return Ok(held);
        }
        let commit = commit(git, tip.as_deref(), &held, &runs)?;
        let update = ["update-ref", RUNS, &commit, tip.as_deref().unwrap_or("")];
        let (_, exit) = git.local(QUIETLY).args(update).finish()?;
        // If another writer came first, its commit is the one to build on.
        let now = tip_of(git, RUNS)?;
        if std::mem::replace(&mut tip, now) == tip {
            return Err(git.failure(&exit).into());
        }
    }
}

pub(super) fn tip_of(git: &Git, reference: &str) -> Result<Option<String>, ArchiveError> {
    Ok(git.local(["rev-parse", "--quiet", "--verify", reference]).ask()?)
}

fn write_blobs(git: &Git, runs: &[PublishedRun]) -> Result<BTreeSet<StoredRun>, ArchiveError> {
    /// Few enough for any command line.
    const RUNS_AT_ONCE: usize = 100;
    let mut stored = BTreeSet::new();
    for runs in runs.chunks(RUNS_AT_ONCE) {
        let names = [receipt::FILE_NAME, ledger::FILE_NAME];
        let files = runs.iter().flat_map(|run| names.map(|name| run.path.join(name)));
        // A ledger is signed as bytes, so no filter or conversion of line ends may touch it.
        let ids = git.local(["hash-object", "-w", "--no-filters", "--"]).args(files).line()?;
        let ids: Vec<_> = ids.lines().collect();
        stored.extend(runs.iter().zip(ids.chunks_exact(2)).map(|(run, ids)| StoredRun {
            directory: run.stored_as.clone(),
            receipt: ids[0].into(),
            ledger: ids[1].into(),
        }));
    }
    Ok(stored)
}

/// A commit on `parent` that holds the runs `held` and `added`, and nothing else.
pub(super) fn commit(
    git: &Git,
    parent: Option<&str>,
    held: &BTreeSet<StoredRun>,
    added: &BTreeSet<StoredRun>,
) -> Result<String, ArchiveError> {
    let mut entries = String::new();
    // Of two entries for one path git keeps the later, which mends a copy that someone spoilt.
    for StoredRun { directory, receipt, ledger } in held.iter().chain(added) {
        for (name, id) in [(ledger::FILE_NAME, ledger), (receipt::FILE_NAME, receipt)] {
            _ = writeln!(entries, "100644 {id}\t{directory}/{name}");
        }
    }
    let scratch = tempfile::tempdir()?;
    let indexed = || git.local(QUIETLY).env("GIT_INDEX_FILE", scratch.path().join("index"));
    indexed().args(["update-index", "--add", "--index-info"]).input(entries.into()).output()?;
    let tree = indexed().args(["write-tree"]).line()?;
    // A CI job often has no name of its own, and the receipts say who signed them.
    let has_name = git.local(["var", "GIT_COMMITTER_IDENT"]).finish()?.1.code == 0;
    let stand_in = ["-c", "user.name=modelgov", "-c", "user.email=modelgov@example.invalid"];
    let command = git.local(stand_in.into_iter().filter(|_| !has_name));
    let command = command.args(["commit-tree", "-m", "Store runs", &tree]);
    Ok(command.args(parent.into_iter().flat_map(|parent| ["-p", parent])).line()?)
}
