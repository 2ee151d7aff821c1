//! Reads any number of runs on all cores, whether they are in directories or stored in git.

use std::{
    fmt,
    io::{self, Read, Seek},
};

use camino::Utf8PathBuf;

use super::{ArchiveError, StoredRun, read_blobs};
use crate::{fs::open_regular, ledger, parallel, receipt, workspace::Git};

/// Where a run's two files are.
#[derive(Clone, Debug)]
pub enum RunSource {
    /// In a directory.
    Directory(Utf8PathBuf),
    /// Under `refs/modelgov/`.
    Stored(StoredRun),
}

impl fmt::Display for RunSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Directory(path) => write!(f, "{path}"),
            Self::Stored(run) => write!(f, "stored run {}", run.directory),
        }
    }
}

/// A file or a blob.
pub(crate) trait Contents: Read + Seek + Send {}

impl<T: Read + Seek + Send> Contents for T {}

/// One of a run's files, or why it cannot be read.
pub(crate) type RunFile = io::Result<Box<dyn Contents>>;

/// Which of a run's two files to read.
#[derive(Clone, Copy)]
pub(crate) enum Part {
    Receipt,
    Ledger,
}

/// Enough to be worth a git process.
const SMALLEST_BATCH: usize = 64;

/// What `read` makes of these `parts` of each of `sources`, in order. It is also given the
/// source's index. Only stored runs need `git`.
pub(crate) fn read_each<T: Send, const N: usize>(
    git: Option<&Git>,
    sources: &[&RunSource],
    parts: [Part; N],
    read: impl Fn(usize, [RunFile; N]) -> T + Sync,
) -> Result<Vec<T>, ArchiveError> {
    let is_stored = |source: &RunSource| matches!(source, RunSource::Stored(_));
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let size = sources.len().div_ceil(cores).max(SMALLEST_BATCH);
    let (mut batches, mut first) = (Vec::new(), 0);
    for alike in sources.chunk_by(|a, b| is_stored(a) == is_stored(b)) {
        let size = if is_stored(alike[0]) { size } else { alike.len().div_ceil(256) };
        for batch in alike.chunks(size) {
            batches.push((first, batch));
            first += batch.len();
        }
    }
    let batches = parallel::map(batches, 1, |(first, batch)| {
        let (mut done, mut ids) = (Vec::with_capacity(batch.len()), Vec::new());
        for source in batch {
            match source {
                RunSource::Stored(run) => ids.extend(parts.map(|part| match part {
                    Part::Receipt => &*run.receipt,
                    Part::Ledger => &*run.ledger,
                })),
                RunSource::Directory(path) => {
                    let files = parts.map(|part| match part {
                        Part::Receipt => boxed(open_regular(path.join(receipt::FILE_NAME))),
                        Part::Ledger => boxed(open_regular(path.join(ledger::FILE_NAME))),
                    });
                    done.push(read(first + done.len(), files));
                }
            }
        }
        if !ids.is_empty() {
            let mut files = Vec::new();
            read_blobs(git.expect("git listed the stored runs"), &ids, |_, blob| {
                files.push(boxed(blob));
                match std::mem::take(&mut files).try_into() {
                    Ok(whole) => done.push(read(first + done.len(), whole)),
                    Err(so_far) => files = so_far,
                }
            })?;
        }
        Ok::<_, ArchiveError>(done)
    });
    let mut all = Vec::with_capacity(sources.len());
    for batch in batches {
        all.append(&mut batch?);
    }
    Ok(all)
}

fn boxed(file: io::Result<impl Contents + 'static>) -> RunFile {
    Ok(Box::new(file?))
}
