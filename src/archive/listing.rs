//! Which runs a ref holds.

use std::collections::{BTreeMap, BTreeSet};

use super::error::ArchiveError;
use crate::{ledger, process::Flow, receipt, workspace::Git};

/// The ref that holds the runs, here and on a remote.
pub(super) const RUNS: &str = "refs/modelgov/runs";

/// Room for about 200,000 runs. A small tree can repeat itself without end.
const LONGEST_LISTING: usize = 64 << 20;

/// The two files of one run, as git's ids. Nothing has looked inside them.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct StoredRun {
    /// Its directory in the ref's tree: `DATE/ID-DIGEST`, with the start of its two files' digest.
    pub directory: String,
    /// The blob of its receipt.
    pub receipt: String,
    /// The blob of its ledger.
    pub ledger: String,
}

impl StoredRun {
    /// `ID-DIGEST`.
    pub(super) fn name(&self) -> &str {
        self.directory.split_once('/').map_or("", |(_, name)| name)
    }

    pub(super) fn id(&self) -> &str {
        self.name().rsplit_once('-').map_or("", |(id, _)| id)
    }
}

/// Every run under `refs/modelgov/`, once each.
pub fn stored_runs(git: &Git) -> Result<Vec<StoredRun>, ArchiveError> {
    let refs =
        git.local(["for-each-ref", "--format=%(tree) %(refname)", "refs/modelgov/"]).line()?;
    // Only a commit has a tree, and two refs often have the same.
    let trees: BTreeMap<_, _> = refs.lines().filter_map(|line| line.split_once(' ')).collect();
    let mut runs = BTreeSet::new();
    for (tree, reference) in trees.into_iter().filter(|(tree, _)| !tree.is_empty()) {
        runs.append(&mut runs_in(git, Some(tree), reference)?);
    }
    Ok(runs.into_iter().collect())
}

/// The runs in a commit or tree of `reference`. Whatever else it holds is passed over.
pub(super) fn runs_in(
    git: &Git,
    tree: Option<&str>,
    reference: &str,
) -> Result<BTreeSet<StoredRun>, ArchiveError> {
    let Some(tree) = tree else { return Ok(BTreeSet::new()) };
    let mut listing = Vec::new();
    // With `-t`, even a tree of nothing but trees fills the listing.
    let exit = git.local(["ls-tree", "-r", "-t", "-z", "--full-tree", tree]).stream(|piece| {
        listing.extend_from_slice(piece);
        if listing.len() > LONGEST_LISTING { Flow::Stop } else { Flow::Continue }
    })?;
    if listing.len() > LONGEST_LISTING {
        let megabytes = LONGEST_LISTING >> 20;
        return Err(ArchiveError::TooManyEntries { reference: reference.into(), megabytes });
    } else if exit.code != 0 {
        return Err(git.failure(&exit).into());
    }
    let files: Vec<_> = listing.split(|byte| *byte == 0).filter_map(run_file).collect();
    // Git lists a directory's files together, and the ledger's name sorts first.
    let run = |pair: &[(&str, &str, &str)]| match *pair {
        [(directory, ledger::FILE_NAME, ledger), (same, receipt::FILE_NAME, receipt)]
            if directory == same =>
        {
            let [directory, receipt, ledger] = [directory, receipt, ledger].map(String::from);
            Some(StoredRun { directory, receipt, ledger })
        }
        _ => None,
    };
    Ok(files.windows(2).filter_map(run).collect())
}

/// The directory, name and id in an item of a listing, if it is one of a run's two files.
fn run_file(item: &[u8]) -> Option<(&str, &str, &str)> {
    let (id, path) = str::from_utf8(item.strip_prefix(b"100644 blob ")?).ok()?.split_once('\t')?;
    let (directory, name) = path.rsplit_once('/')?;
    let is_run_file = [ledger::FILE_NAME, receipt::FILE_NAME].contains(&name);
    (is_run_file && is_run_directory(directory)).then_some((directory, name, id))
}

/// Whether it has the shape of `DATE/ID-DIGEST`, which no file system reads as anything special.
pub(super) fn is_run_directory(directory: &str) -> bool {
    let is_plain = |part: &str| {
        part.len() <= 100
            && part.contains('-')
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
    };
    directory.split_once('/').is_some_and(|(day, run)| is_plain(day) && is_plain(run))
}
