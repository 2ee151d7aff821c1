//! The list of a candidate's files, whose digest is its `candidate_id`.

use std::fs::Metadata;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use super::{directories::Directories, error::Error, stamp::Stamp};
use crate::fs::{At, if_present};
use crate::model::{Digest, text::go_json};

const MOST_FILES: usize = 10_000;
const LARGEST_FILE: u64 = 1 << 30;

/// The fields are in LoopExec's order, since adapters work the id out for themselves.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct ManifestEntry {
    pub path: String,
    pub sha256: Digest,
    pub size: u64,
    pub mode: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Manifest {
    /// Sorted by path, byte by byte.
    pub files: Vec<ManifestEntry>,
}

impl Manifest {
    /// The bytes that Go's `encoding/json` would write.
    pub fn encode(&self) -> String {
        go_json(self)
    }

    pub fn get(&self, path: &str) -> Option<&ManifestEntry> {
        let index = self.files.binary_search_by(|entry| entry.path.as_str().cmp(path));
        index.ok().map(|index| &self.files[index])
    }

    pub fn holds(&self, entry: &ManifestEntry) -> bool {
        self.get(&entry.path) == Some(entry)
    }
}

/// Which files make up a candidate.
#[derive(Debug)]
pub(super) struct Extent {
    /// Absolute, with no symlink in it.
    pub root: Utf8PathBuf,
    pub include: Vec<Utf8PathBuf>,
    pub exclude: Vec<Utf8PathBuf>,
}

/// What an [`Extent`] holds at one moment.
#[derive(Default)]
pub(super) struct Inventory {
    /// In the manifest's order.
    pub files: Vec<(String, Stamp)>,
    pub directories: Directories,
}

impl Extent {
    /// What is there now.
    pub fn list(&self) -> Result<Inventory, Error> {
        let mut listing = Inventory::default();
        for include in self.include.iter().filter(|include| !self.excludes(include)) {
            let path = self.root.join(include);
            // A restore would write through a symlink anywhere above the file.
            if let Some(link) = path.ancestors().find(|above| above.is_symlink()) {
                return Err(Error::Unfit { path: link.into(), problem: "is a symlink" });
            }
            if let Some(found) = if_present(path.symlink_metadata()).at(&path)? {
                self.add(include.to_string(), &found, &mut listing)?;
            }
        }
        listing.files.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
        Ok(listing)
    }

    fn excludes(&self, path: &Utf8Path) -> bool {
        self.exclude.iter().any(|exclude| path.starts_with(exclude))
    }

    fn add(&self, path: String, found: &Metadata, listing: &mut Inventory) -> Result<(), Error> {
        let problem = if found.is_dir() {
            listing.directories.add(path.as_ref(), found);
            return self.add_directory(&path, listing);
        } else if found.is_symlink() {
            "is a symlink"
        } else if !found.is_file() {
            "is not a regular file"
        } else if found.len() > LARGEST_FILE {
            "is larger than 1 GiB"
        } else if listing.files.len() == MOST_FILES {
            return Err(Error::TooManyFiles { root: self.root.clone(), limit: MOST_FILES });
        } else {
            listing.files.push((path, found.into()));
            return Ok(());
        };
        Err(Error::Unfit { path: self.root.join(path).into(), problem })
    }

    fn add_directory(&self, path: &str, listing: &mut Inventory) -> Result<(), Error> {
        let directory = self.root.join(path);
        for entry in directory.read_dir().at(&directory)? {
            let entry = entry.at(&directory)?;
            let Ok(name) = entry.file_name().into_string() else {
                let problem = "has a name that is not UTF-8";
                return Err(Error::Unfit { path: entry.path(), problem });
            };
            let below = [path, "/", &name].concat();
            if !self.excludes(below.as_ref()) {
                let found = entry.metadata().or_else(|error| Err(error).at(entry.path()))?;
                self.add(below, &found, listing)?;
            }
        }
        Ok(())
    }
}
