//! What a resume must know of a work tree.

use std::{collections::BTreeSet, fs};

use camino::Utf8Path;
use serde::{Deserialize, Serialize};

use super::{
    error::Error, index::Marks, rules::IgnoreRules, stamp::Moment, stand_in::GitPath,
    untracked::Untracked,
};
use crate::fs::{At, if_present, write_durably};

const FILE_NAME: &str = "memory.json.zst";

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct SavedTree {
    /// When the run started.
    pub started: Moment,
    /// The files that git was told to pass over then. A later mark hides nothing.
    pub marks: Marks,
    /// What git ignored then.
    pub rules: IgnoreRules,
    /// The tree at the start, or at the last resume after a halt.
    pub since: Option<String>,
    pub untracked: Untracked,
    /// The files that are in the tree because the run made or changed them, and not the user's index.
    pub added: BTreeSet<GitPath>,
    /// Those of them that were the user's untracked files, and so are never stored.
    pub unstored: BTreeSet<GitPath>,
}

impl SavedTree {
    pub fn new(marks: Marks, rules: IgnoreRules) -> Self {
        let (started, untracked) = (Moment::now(), Untracked::default());
        let (added, unstored) = Default::default();
        Self { started, marks, rules, since: None, untracked, added, unstored }
    }

    pub fn is_saved(directory: &Utf8Path) -> bool {
        directory.join(FILE_NAME).exists()
    }

    pub fn load(directory: &Utf8Path) -> Result<Option<Self>, Error> {
        let path = directory.join(FILE_NAME);
        let Some(bytes) = if_present(fs::read(&path)).at(&path)? else { return Ok(None) };
        Ok(Some(serde_json::from_slice(&zstd::decode_all(&*bytes).at(&path)?).at(&path)?))
    }

    /// It is compressed because a sparse checkout marks most of a large repository.
    pub fn save(&self, directory: &Utf8Path) -> Result<(), Error> {
        let path = directory.join(FILE_NAME);
        let bytes = zstd::bulk::compress(&serde_json::to_vec(self).at(&path)?, 1).at(&path)?;
        Ok(write_durably(&path, &*bytes)?)
    }
}
