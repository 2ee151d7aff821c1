//! A candidate's directories and their modes, which its manifest and its id leave out.

use std::{
    collections::BTreeMap,
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
};

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use super::error::Error;
use crate::fs::{At, if_present};

/// Beside `manifest.json` in a snapshot.
const FILE_NAME: &str = "directories.json";

/// The mode of each directory, by its path from the candidate's root.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Directories(BTreeMap<Utf8PathBuf, u32>);

impl Directories {
    /// Those of the snapshot in `snapshot`. One from an earlier release knows of none.
    pub fn of(snapshot: &Utf8Path) -> Result<Self, Error> {
        let path = snapshot.join(FILE_NAME);
        let Some(bytes) = if_present(fs::read(&path)).at(&path)? else {
            return Ok(Self::default());
        };
        let is_plain = |it: &Utf8PathBuf| it.is_relative() && !it.iter().any(|part| part == "..");
        let read = serde_json::from_slice::<Self>(&bytes).ok();
        read.filter(|read| read.0.keys().all(is_plain)).ok_or(Error::Damaged { path })
    }

    /// Writes them into `snapshot`, and gives the file's path.
    pub fn save(&self, snapshot: &Utf8Path) -> Result<Utf8PathBuf, Error> {
        let path = snapshot.join(FILE_NAME);
        fs::write(&path, serde_json::to_vec(self).at(&path)?).at(&path)?;
        Ok(path)
    }

    pub fn add(&mut self, path: &Utf8Path, directory: &fs::Metadata) {
        self.0.insert(path.into(), directory.permissions().mode() & 0o7777);
    }

    pub fn contains(&self, path: &Utf8Path) -> bool {
        self.0.contains_key(path)
    }

    /// Makes each that is missing under `root`, and sets each mode that differs.
    pub fn restore(&self, root: &Utf8Path) -> Result<(), Error> {
        self.0
            .keys()
            .map(|path| root.join(path))
            .try_for_each(|it| fs::create_dir_all(&it).at(it))?;
        // The deepest first, since a mode may shut us out.
        for (path, mode) in self.0.iter().rev() {
            let path = root.join(path);
            if path.metadata().at(&path)?.permissions().mode() & 0o7777 != *mode {
                fs::set_permissions(&path, Permissions::from_mode(*mode)).at(&path)?;
            }
        }
        Ok(())
    }
}
