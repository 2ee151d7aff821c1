//! Copies one stored run out of git, for the commands that read a directory.

use std::{fs::File, io};

use camino::{Utf8Path, Utf8PathBuf};
use tempfile::TempDir;

use super::{
    blobs::read_blobs,
    error::ArchiveError,
    listing::{StoredRun, stored_runs},
};
use crate::{ledger, receipt, report::words::list_some, workspace::Git};

/// A stored run in a temporary directory.
#[derive(Debug)]
pub struct Extracted {
    /// The id that it is stored under, for which nobody vouches.
    pub id: String,
    /// Where it is stored.
    pub name: Utf8PathBuf,
    /// Where its files are.
    pub path: Utf8PathBuf,
    _directory: TempDir,
}

impl Extracted {
    /// The stored run called `name`: its id, or its id with the digest that tells it from others.
    pub fn find(git: &Git, name: &str) -> Result<Option<Self>, ArchiveError> {
        let mut runs = stored_runs(git)?;
        runs.retain(|run| run.name() == name || run.id() == name);
        let run = match &runs[..] {
            [] => return Ok(None),
            [run] => run,
            many => {
                let names = many.iter().map(StoredRun::name).collect::<Vec<_>>();
                let names = list_some(&names, 10);
                return Err(ArchiveError::Ambiguous { id: name.into(), names });
            }
        };
        let directory = tempfile::tempdir()?;
        let path = <&Utf8Path>::try_from(directory.path()).map_err(io::Error::other)?.to_owned();
        let (files, mut copied) = ([receipt::FILE_NAME, ledger::FILE_NAME], Vec::new());
        read_blobs(git, &[&run.receipt, &run.ledger], |at, blob| {
            copied.push(blob.and_then(|mut blob| {
                io::copy(&mut blob, &mut File::create(path.join(files[at]))?)
            }));
        })?;
        for (file, copied) in files.into_iter().zip(copied) {
            let file = format!("{}/{file}", run.directory);
            copied.map_err(|source| ArchiveError::Unreadable { file, source })?;
        }
        let name = format!("stored run {}", run.directory).into();
        Ok(Some(Self { id: run.id().into(), name, path, _directory: directory }))
    }
}
