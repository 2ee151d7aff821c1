//! Lists the files that count as work, each with its stamp.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, DirEntry},
    io::{self, ErrorKind},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use camino::{Utf8Path, Utf8PathBuf};
use rustix::fs::{AtFlags, Mode, OFlags, open, statat};
use serde::{Deserialize, Serialize};

use super::{
    error::Error,
    kinds::{OWN_DIRECTORY, name_of},
    repository::Repository,
    rules::{IgnoreFile, IgnoreRules, Layer, ignores},
    stamp::{Moment, Stamp},
};
use crate::{
    fs::{At, if_present},
    parallel,
};

/// A thread costs about as much to start as a few small directories do to list.
const DIRECTORIES_PER_THREAD: usize = 8;

/// A path relative to an [`Area`]'s root, and its stamp.
pub(super) type StampedPath = (OsString, Stamp);

/// Narrows a walk. Paths are relative to the area's root.
pub(super) trait PathFilter: Sync {
    fn enters(&self, directory: &Path) -> bool;
    fn keeps(&self, file: &Path) -> bool;
    /// Whether to walk through this symlink, if it leads to a directory.
    fn follows(&self, link: &Path) -> bool;
}

/// Everything in one directory, which is relative to the area's root.
pub(super) struct Within(pub PathBuf);

impl PathFilter for Within {
    fn enters(&self, directory: &Path) -> bool {
        self.keeps(directory) || self.0.starts_with(directory)
    }

    fn keeps(&self, file: &Path) -> bool {
        self.0.as_os_str().is_empty() || file.starts_with(&self.0)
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
    rules: Option<IgnoreRules>,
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

    pub fn whole_workdir(&self) -> Within {
        Within(self.workdir.clone().into())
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
        "../".repeat(up) + &name_of(below.as_os_str().as_bytes())
    }

    /// The selected files, in an order that holds while no directory changes. A file may be
    /// listed twice.
    pub fn walk(&mut self, selection: &impl PathFilter) -> Result<WalkedFiles, Error> {
        let excludes = self.rules.as_ref().and_then(|it| it.excludes.matcher(it.fold_case));
        let layers = excludes.into_iter().map(|excludes| (0, excludes)).collect();
        let mut level = vec![Directory { prefix: OsString::new(), layers }];
        let (mut parts, began) = (Vec::new(), Moment::now());
        while !level.is_empty() {
            let listings = parallel::map(&level, DIRECTORIES_PER_THREAD, |directory| {
                self.list(directory, selection).at(self.absolute(&directory.prefix))
            });
            let mut next = Vec::new();
            for (directory, listing) in level.iter().zip(listings) {
                let listing = listing?;
                if let (Some(rules), Some(learnt)) = (&mut self.rules, listing.learnt) {
                    rules.files.insert(directory.prefix.to_string_lossy().into_owned(), learnt);
                }
                let stamp = listing.stamp.filter(|stamp| stamp.settled_by(began));
                parts.push(Part { prefix: directory.prefix.clone(), stamp, files: listing.files });
                next.extend(listing.directories);
            }
            level = next;
        }
        self.walked = true;
        Ok(WalkedFiles { parts, tracked: self.tracked(selection)? })
    }

    /// Whether a walk of the whole workdir is sure to find `files` again. This is quicker than the walk,
    /// since a directory that keeps its stamp need not be read.
    pub fn still_has(&self, files: &WalkedFiles) -> bool {
        let same = AtomicBool::new(true);
        parallel::map(&files.parts, DIRECTORIES_PER_THREAD, |part| {
            if same.load(Relaxed) && !part.is_unchanged(&self.absolute(&part.prefix)) {
                same.store(false, Relaxed);
            }
        });
        same.into_inner()
            && self.tracked(&self.whole_workdir()).is_ok_and(|now| now == files.tracked)
    }

    fn tracked(&self, selection: &impl PathFilter) -> Result<Vec<StampedPath>, Error> {
        let mut files = Vec::new();
        for path in self.rules.iter().flat_map(|rules| &rules.tracked).map(Path::new) {
            if selection.keeps(path) && !path.iter().any(is_bookkeeping) {
                let absolute = self.absolute(path);
                let file = if_present(absolute.symlink_metadata()).at(absolute)?;
                let file = file.filter(|file| !file.is_dir());
                files.extend(file.map(|file| (path.into(), Stamp::from(&file))));
            }
        }
        Ok(files)
    }

    fn list(&self, directory: &Directory, selection: &impl PathFilter) -> io::Result<Listing> {
        let (prefix, absolute) = (&directory.prefix, self.absolute(&directory.prefix));
        let stamp = absolute.metadata().ok().map(|directory| Stamp::from(&directory));
        let mut listing = Listing { stamp, ..Listing::default() };
        let entries = match if_present(fs::read_dir(&absolute)) {
            Ok(Some(entries)) => entries.map(|entry| entry.map(|entry| (entry.file_name(), entry))),
            Ok(None) => return Ok(listing),
            // A database's volume, say. Git passes over it too; here it stands as one entry.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                listing.files.extend(stamp.map(|stamp| (prefix.clone(), stamp)));
                return Ok(listing);
            }
            Err(error) => return Err(error),
        };
        let entries: Vec<(OsString, DirEntry)> = entries.collect::<Result<_, _>>()?;

        let mut layers = directory.layers.clone();
        if let Some(rules) = &self.rules {
            if !self.walked && entries.iter().any(|(name, _)| name == ".gitignore") {
                listing.learnt = IgnoreFile::read(&absolute.join(".gitignore"));
            }
            let own = listing.learnt.as_ref().or(rules.files.get(&*prefix.to_string_lossy()));
            let own = own.and_then(|own| own.matcher(rules.fold_case));
            layers.extend(own.map(|own| (prefix.len(), own)));
        }
        listing.files.reserve_exact(entries.len());
        for (name, entry) in entries.iter().filter(|(name, _)| !is_bookkeeping(name)) {
            let Some(kind) = if_present(entry.file_type())? else { continue };
            let mut text = OsString::with_capacity(prefix.len() + name.len());
            text.extend([prefix, name].map(OsString::as_os_str));
            let path = Path::new(&text);
            let leads_on = kind.is_dir() || kind.is_symlink() && selection.follows(path);
            if leads_on && selection.enters(path) && !ignores(&layers, &text, true) {
                let prefix = path.join("").into();
                listing.directories.push(Directory { prefix, layers: layers.clone() });
            }
            if !kind.is_dir() && selection.keeps(path) && !ignores(&layers, &text, false) {
                let file = if_present(entry.metadata())?;
                listing.files.extend(file.map(|file| (text, Stamp::from(&file))));
            }
        }
        Ok(listing)
    }
}

/// What a walk found. It stays in its parts, since joining them would cost a tenth of the walk.
#[derive(Debug)]
pub(super) struct WalkedFiles {
    parts: Vec<Part>,
    tracked: Vec<StampedPath>,
}

impl WalkedFiles {
    pub fn iter(&self) -> impl Iterator<Item = &StampedPath> {
        self.parts.iter().flat_map(|part| &part.files).chain(&self.tracked)
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&StampedPath) -> bool) {
        self.parts.iter_mut().for_each(|part| part.files.retain(&mut keep));
        self.tracked.retain(keep);
    }
}

/// The files of one directory.
#[derive(Debug)]
struct Part {
    prefix: OsString,
    /// The directory's own stamp, if any new or removed name is sure to change it.
    stamp: Option<Stamp>,
    files: Vec<StampedPath>,
}

impl Part {
    fn is_unchanged(&self, absolute: &Path) -> bool {
        let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
        let Ok(directory) = open(absolute, flags, Mode::empty()) else { return false };
        let has = |name: &[u8], stamp: &Stamp| {
            statat(&directory, name, AtFlags::SYMLINK_NOFOLLOW)
                .is_ok_and(|now| Stamp::from(now) == *stamp)
        };
        self.stamp.is_some_and(|stamp| has(b".", &stamp))
            && self
                .files
                .iter()
                .all(|(path, stamp)| has(&path.as_bytes()[self.prefix.len()..], stamp))
    }
}

struct Directory {
    /// Its path, with a final slash unless it is the root.
    prefix: OsString,
    /// The rules of the directories above it, weakest first.
    layers: Vec<Layer>,
}

#[derive(Default)]
struct Listing {
    stamp: Option<Stamp>,
    files: Vec<StampedPath>,
    directories: Vec<Directory>,
    learnt: Option<IgnoreFile>,
}

fn is_bookkeeping(name: &OsStr) -> bool {
    name == ".git" || name == OWN_DIRECTORY
}
