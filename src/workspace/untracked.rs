//! The files that were untracked when a run started or resumed. They may be secret or huge, so
//! none is ever stored, and a tree leaves out those that the run leaves alone.

use std::collections::BTreeMap;

use rustix::fs::{Access, FileType, access};
use serde::{Deserialize, Serialize};

use super::{
    error::Error,
    kinds::is_cache,
    stamp::{LARGEST_HASHED, Moment, Stamp, own_outputs},
    stand_in::{GitPath, StandIn},
};
use crate::model::FileState;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct UntrackedFile {
    /// What it was at the start or the resume.
    pub before: FileState,
    /// What it is while the tree leaves it out. `None` once the run has changed it.
    pub left_out: Option<FileState>,
    /// Its stamp when it was last read. A nested repository has none.
    stamp: Option<Stamp>,
    /// Whether it was hashed so soon after a write that another could keep the stamp.
    unsettled: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Untracked(#[serde(with = "pairs")] pub BTreeMap<GitPath, UntrackedFile>);

impl Untracked {
    pub fn leaves_out(&self, path: &[u8]) -> bool {
        self.0.get(path).is_some_and(|entry| entry.left_out.is_some())
    }

    /// The device and inode of each, by which a renamed one is still known.
    pub fn identities(&self) -> impl Iterator<Item = (u64, u64)> {
        self.0.values().filter_map(|entry| Some(entry.stamp?.identity))
    }

    /// Adds files that were there `before` the run's work, or else caches that it has made.
    pub fn add(
        &mut self,
        stand_in: &StandIn,
        paths: Vec<GitPath>,
        before: bool,
    ) -> Result<(), Error> {
        for (path, mut entry) in read(stand_in, paths)? {
            if !before {
                entry.before = FileState::Absent;
            }
            self.0.insert(path, entry);
        }
        Ok(())
    }

    /// Adds a nested repository.
    pub fn add_repository(&mut self, path: GitPath, state: FileState) {
        let left_out = Some(state.clone());
        self.0
            .insert(path, UntrackedFile { before: state, left_out, stamp: None, unsettled: false });
    }

    /// Finds the files that the run has changed. `repositories` are the nested ones as they are now.
    pub fn refresh(
        &mut self,
        stand_in: &StandIn,
        repositories: &BTreeMap<GitPath, FileState>,
    ) -> Result<(), Error> {
        let (mut written, outputs) = (Vec::new(), own_outputs());
        for (path, entry) in self.0.iter_mut().filter(|(_, entry)| entry.left_out.is_some()) {
            let Some(stamp) = entry.stamp else {
                entry.left_out.take_if(|state| repositories.get(path) != Some(state));
                continue;
            };
            let now = Stamp::of(&stand_in.absolute(path))?;
            let is_log = now.is_some_and(|now| outputs.contains(&now.identity));
            if !is_log && (now != Some(stamp) || entry.unsettled) {
                written.push(path.clone());
            }
        }
        let mut read = read(stand_in, written.clone())?;
        for path in written {
            let entry = self.0.get_mut(&path).expect("it came from this map");
            let is_same =
                |now: &UntrackedFile| now.before.id().is_some() && now.left_out == entry.left_out;
            match read.remove(&path).filter(|now| is_same(now) || is_cache(&path)) {
                Some(now) => *entry = UntrackedFile { before: entry.before.clone(), ..now },
                None => entry.left_out = None,
            }
        }
        self.0.retain(|_, entry| entry.left_out.is_some() || entry.before != FileState::Absent);
        Ok(())
    }
}

/// Each of these files that exists, hashed unless it is too large, unreadable or our own log.
fn read(
    stand_in: &StandIn,
    paths: Vec<GitPath>,
) -> Result<BTreeMap<GitPath, UntrackedFile>, Error> {
    let (mut entries, mut hashable) = (BTreeMap::new(), Vec::new());
    let (began, outputs) = (Moment::now(), own_outputs());
    for path in paths {
        let absolute = stand_in.absolute(&path);
        let Some(stamp) = Stamp::of(&absolute)? else { continue };
        let can_hash = match stamp.kind() {
            FileType::Symlink => true,
            FileType::RegularFile => {
                stamp.size <= LARGEST_HASHED
                    && !outputs.contains(&stamp.identity)
                    && access(&absolute, Access::READ_OK).is_ok()
            }
            _ => continue,
        };
        hashable.extend(can_hash.then(|| path.clone()));
        let (before, left_out) = (FileState::Unknown, Some(FileState::Unknown));
        let unsettled = can_hash && !stamp.settled_by(began);
        entries.insert(path, UntrackedFile { before, left_out, stamp: Some(stamp), unsettled });
    }
    for (path, state) in stand_in.hash(&hashable)? {
        if let Some(entry) = entries.get_mut(&path) {
            (entry.before, entry.left_out) = (state.clone(), Some(state));
        }
    }
    Ok(entries)
}

/// A path need not be text, so it cannot be a key in JSON.
mod pairs {
    use serde::{Deserializer, Serializer};

    use super::{BTreeMap, Deserialize, GitPath, UntrackedFile};

    type Map = BTreeMap<GitPath, UntrackedFile>;

    pub fn serialize<S: Serializer>(map: &Map, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(map)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Map, D::Error> {
        Ok(Vec::deserialize(deserializer)?.into_iter().collect())
    }
}
