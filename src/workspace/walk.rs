//! Lists the files that count as work, each with its stamp.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, DirEntry},
    io::ErrorKind,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use camino::{Utf8Path, Utf8PathBuf};
use ignore::gitignore::Gitignore;
use serde::{Deserialize, Serialize};

use super::{Error, OWN_DIRECTORY, Repository, error::At, if_present, rules::Rules, stamp::Stamp};

/// A path relative to an [`Area`]'s root, and its stamp.
pub(super) type Found = (OsString, Stamp);

/// Narrows a walk. Paths are relative to the area's root.
pub(super) trait Selection {
    fn enters(&self, directory: &Path) -> bool;
    fn keeps(&self, file: &Path) -> bool;
    /// Whether to walk through this symlink, if it leads to a directory.
    fn follows(&self, link: &Path) -> bool;
}

pub(super) struct Everything;

impl Selection for Everything {
    fn enters(&self, _: &Path) -> bool {
        true
    }

    fn keeps(&self, _: &Path) -> bool {
        true
    }

    fn follows(&self, _: &Path) -> bool {
        false
    }
}

/// A repository's work tree, less what git ignores; or else all of a workdir.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Area {
    pub root: Utf8PathBuf,
    /// The workdir, relative to `root`.
    pub workdir: Utf8PathBuf,
    rules: Option<Rules>,
    /// Only the first walk reads `.gitignore` files.
    walked: bool,
}

impl Area {
    pub fn new(repository: Option<&Repository>, workdir: &Utf8Path) -> Result<Self, Error> {
        Ok(match repository.filter(|repository| !repository.ignores_workdir()) {
            Some(repository) => Self {
                root: repository.root().into(),
                workdir: repository.prefix().into(),
                rules: Some(repository.rules()?),
                walked: false,
            },
            None => Self { root: workdir.into(), workdir: "".into(), rules: None, walked: false },
        })
    }

    pub fn absolute(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root.as_std_path().join(path)
    }

    /// `path` as someone in the workdir would write it. Bytes that are not text are escaped.
    pub fn name(&self, path: impl AsRef<Path>) -> String {
        let mut ways_up = self.workdir.ancestors().enumerate();
        let (up, below) = ways_up
            .find_map(|(up, base)| Some((up, path.as_ref().strip_prefix(base).ok()?)))
            .unwrap_or((0, path.as_ref()));
        let escaped = || below.as_os_str().as_bytes().escape_ascii().to_string();
        "../".repeat(up) + &below.to_str().map_or_else(escaped, String::from)
    }

    /// The selected files, in the directories' own order. A file may be listed twice.
    pub fn walk(&mut self, selection: &impl Selection) -> Result<Vec<Found>, Error> {
        let mut walk = Walk { area: self, selection, layers: Vec::new(), found: Vec::new() };
        walk.directory(Path::new(""))?;
        let mut found = walk.found;
        self.walked = true;
        for path in self.rules.iter().flat_map(|rules| &rules.tracked).map(Path::new) {
            if selection.keeps(path) && !path.iter().any(is_bookkeeping) {
                let absolute = self.absolute(path);
                let file = if_present(absolute.symlink_metadata()).at(absolute)?;
                let file = file.filter(|file| !file.is_dir());
                found.extend(file.map(|file| (path.into(), Stamp::from(&file))));
            }
        }
        Ok(found)
    }
}

fn is_bookkeeping(name: &OsStr) -> bool {
    name == ".git" || name == OWN_DIRECTORY
}

struct Walk<'a, S> {
    area: &'a mut Area,
    selection: &'a S,
    /// The rules in force, outermost first, each with the length of its directory's path.
    layers: Vec<(usize, Gitignore)>,
    found: Vec<Found>,
}

impl<S: Selection> Walk<'_, S> {
    fn directory(&mut self, directory: &Path) -> Result<(), Error> {
        let absolute = self.area.absolute(directory);
        let entries = match if_present(fs::read_dir(&absolute)) {
            Ok(Some(entries)) => entries.map(|entry| entry.map(|entry| (entry.file_name(), entry))),
            Ok(None) => return Ok(()),
            // A database's volume, say. Git passes over it too; here it stands as one entry.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                let stamp = Stamp::from(&absolute.symlink_metadata().at(&absolute)?);
                self.found.push((directory.into(), stamp));
                return Ok(());
            }
            Err(error) => return Err(error).at(absolute),
        };
        let entries: Vec<_> = entries.collect::<Result<_, _>>().at(&absolute)?;

        let mut prefix = directory.as_os_str().to_owned();
        if !prefix.is_empty() {
            prefix.push("/");
        }
        let outer = self.layers.len();
        if let Some(rules) = &mut self.area.rules {
            if !self.area.walked && entries.iter().any(|(name, _)| name == ".gitignore") {
                rules.learn(self.area.root.as_ref(), directory);
            }
            self.layers.extend(rules.of(directory).map(|layer| (prefix.len(), layer)));
        }
        for (name, entry) in entries.iter().filter(|(name, _)| !is_bookkeeping(name)) {
            let mut path = OsString::with_capacity(prefix.len() + name.len());
            path.extend([&*prefix, name]);
            self.entry(path, entry)?;
        }
        self.layers.truncate(outer);
        Ok(())
    }

    fn entry(&mut self, path: OsString, entry: &DirEntry) -> Result<(), Error> {
        let Some(kind) =
            if_present(entry.file_type()).or_else(|error| Err(error).at(entry.path()))?
        else {
            return Ok(());
        };
        let relative = Path::new(&path);
        let enters = kind.is_dir() || kind.is_symlink() && self.selection.follows(relative);
        if enters && self.selection.enters(relative) && !self.ignores(&path, true) {
            self.directory(relative)?;
        }
        if !kind.is_dir() && self.selection.keeps(relative) && !self.ignores(&path, false) {
            let file = if_present(entry.metadata()).or_else(|error| Err(error).at(entry.path()))?;
            self.found.extend(file.map(|file| (path, Stamp::from(&file))));
        }
        Ok(())
    }

    fn ignores(&self, path: &OsStr, is_directory: bool) -> bool {
        let mut verdicts = self.layers.iter().rev().map(|(start, layer)| {
            layer.matched(OsStr::from_bytes(&path.as_bytes()[*start..]), is_directory)
        });
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}
