//! Finds what one step changed.

use std::{
    collections::{BTreeSet, HashMap},
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
};

use camino::Utf8Path;
use rustix::fs::FileType;
use serde::{Deserialize, Serialize};

use super::{
    error::Error,
    repository::Repository,
    stamp::{FileReader, Hashed, LARGEST_HASHED, Moment, Stamp, own_outputs},
    walk::{Area, WalkedFiles},
};
use crate::model::Digest;

/// The files as they were when a step began.
///
/// It covers the workdir, less what git ignored at that moment. Writing a file's own bytes back to it is no change.
#[derive(Debug)]
pub struct Watch {
    area: Area,
    files: WalkedFiles,
    /// The files that this process's output goes to.
    logs: Vec<OsString>,
    /// The contents of the files that are newer than the baseline's tree.
    fresh: HashMap<OsString, Hashed>,
    baseline: Option<Baseline>,
}

#[derive(Debug)]
struct Baseline {
    repository: Repository,
    head: Option<String>,
    tree: String,
    taken: Moment,
}

impl Watch {
    /// What [`Self::changed`] lists when `HEAD` has moved in a way that bears on the workdir.
    pub const HEAD: &str = "git's HEAD";

    /// Notes the files as they are now.
    pub fn start(repository: Option<&Repository>, workdir: &Utf8Path) -> Result<Self, Error> {
        let baseline = repository.filter(|repository| !repository.ignores_workdir());
        let baseline = baseline.map(Baseline::of).transpose()?;
        let (mut area, before) = (Area::new(repository, workdir)?, Moment::now());
        let (files, logs) = survey(&mut area)?;

        let mut reader = FileReader::new();
        let in_tree = |stamp: &Stamp| baseline.as_ref().is_some_and(|base| base.holds(stamp));
        let fresh = files
            .iter()
            .filter(|(_, stamp)| !in_tree(stamp) && stamp.size <= LARGEST_HASHED)
            .filter_map(|(path, stamp)| {
                // A file that cannot be read is still watched, by its stamp.
                let digest = reader.content(&area.absolute(path), stamp).ok()?;
                Some((path.clone(), Hashed::new(digest, *stamp, before)))
            })
            .collect();
        Ok(Self { area, files, logs, fresh, baseline })
    }

    /// What is left of this watch after a crash, if the caller saves it.
    pub fn mark(&self) -> Mark {
        Mark {
            area: self.area.clone(),
            logs: self.logs.clone(),
            newest: self.files.iter().map(|(_, stamp)| stamp.changed()).max().unwrap_or(0),
            listing: Some(checksum(&self.files)),
        }
    }

    /// The paths edited, added or removed since, sorted and relative to the workdir.
    pub fn changed(&self) -> Result<Vec<String>, Error> {
        let is_same = self.area.still_has(&self.files);
        let now = if is_same { None } else { Some(survey(&mut self.area.clone())?.0) };
        let now = now.as_ref().unwrap_or(&self.files);
        let (mut changed, pairs) = pair(&self.files, now, |(path, before, after)| {
            before != after || self.fresh.get(*path).is_some_and(|hashed| !hashed.holds_for(after))
        });
        let (mut reader, mut rewritten) = (FileReader::new(), Vec::new());
        for (path, before, after) in pairs {
            if before.size != after.size || before.git_mode() != after.git_mode() {
                changed.push(path);
            } else if let Some(hashed) = self.fresh.get(path) {
                if reader.content(&self.area.absolute(path), after).ok() != Some(hashed.digest) {
                    changed.push(path);
                }
            } else if after.kind() == FileType::RegularFile
                && self.baseline.as_ref().is_some_and(|baseline| baseline.holds(before))
            {
                rewritten.push(path);
            } else {
                changed.push(path);
            }
        }
        let mut moved = None;
        if let Some(Baseline { repository, head, tree, .. }) = &self.baseline {
            changed.extend(repository.differing(tree, rewritten)?);
            moved = (repository.head_of_workdir()? != *head).then(|| Self::HEAD.to_owned());
        }
        let names: BTreeSet<_> = changed.into_iter().map(|path| self.area.name(path)).collect();
        Ok(names.into_iter().chain(moved).collect())
    }
}

/// A summary of the files when a [`Watch`] began, small enough to save before each step.
#[derive(Debug, Serialize, Deserialize)]
pub struct Mark {
    area: Area,
    logs: Vec<OsString>,
    newest: i64,
    /// Absent from a mark that an earlier release stored, whose sum another build cannot repeat.
    listing: Option<u64>,
}

impl Mark {
    /// The paths written to since, even with their own bytes. A file that is gone has no name here.
    pub fn changed(mut self) -> Result<Vec<String>, Error> {
        let (mut files, _) = survey(&mut self.area)?;
        files.retain(|(path, _)| !self.logs.contains(path));
        let written = files.iter().filter(|(_, stamp)| stamp.changed() > self.newest);
        let names: BTreeSet<_> = written.map(|(path, _)| self.area.name(path)).collect();
        let unnamed = names.is_empty() && self.listing.is_some_and(|sum| sum != checksum(&files));
        Ok(names.into_iter().chain(unnamed.then(|| "which files there are".into())).collect())
    }
}

impl Baseline {
    fn of(repository: &Repository) -> Result<Self, Error> {
        let (tree, taken) = repository.last_tree()?;
        Ok(Self {
            repository: repository.clone(),
            head: repository.head_of_workdir()?,
            tree,
            taken,
        })
    }

    /// Whether a file with this stamp has not been written since the tree was taken.
    fn holds(&self, stamp: &Stamp) -> bool {
        stamp.settled_by(self.taken)
    }
}

/// The area's files, and apart from them any that this process's own output is redirected to.
fn survey(area: &mut Area) -> Result<(WalkedFiles, Vec<OsString>), Error> {
    let (mut files, mut logs) = (area.walk(&area.whole_workdir())?, Vec::new());
    let own = own_outputs();
    files.retain(|(path, stamp)| {
        let is_log = own.contains(&stamp.identity);
        logs.extend(is_log.then(|| path.clone()));
        !is_log && matches!(stamp.kind(), FileType::RegularFile | FileType::Symlink)
    });
    Ok((files, logs))
}

/// A sum over the paths, whatever their order.
fn checksum(files: &WalkedFiles) -> u64 {
    let hashes = files.iter().map(|(path, stamp)| {
        let digest = Digest::of([path.as_bytes(), &stamp.size.to_le_bytes()].concat());
        u64::from_le_bytes(*digest.as_bytes().first_chunk().expect("a digest has 32 bytes"))
    });
    hashes.fold(0, u64::wrapping_add)
}

type Pair<'a> = (&'a OsStr, &'a Stamp, &'a Stamp);

/// The paths that only one list has, and the two stamps of each other path that `differs`.
fn pair<'a>(
    before: &'a WalkedFiles,
    after: &'a WalkedFiles,
    differs: impl Fn(&Pair) -> bool,
) -> (Vec<&'a OsStr>, Vec<Pair<'a>>) {
    let entries =
        |files: &'a WalkedFiles| files.iter().map(|(path, stamp)| (&**path, stamp)).peekable();
    let (mut before, mut after) = (entries(before), entries(after));
    let (mut lone, mut pairs) = (Vec::new(), Vec::new());
    // An unchanged directory lists its files in the same order, so most need no look-up.
    while let Some(&(path, old)) = before.peek()
        && let Some((_, new)) = after.next_if(|(next, _)| *next == path)
    {
        pairs.extend(Some((path, old, new)).filter(&differs));
        before.next();
    }
    let mut removed: HashMap<_, _> = before.collect();
    for (path, new) in after.collect::<HashMap<_, _>>() {
        match removed.remove(path) {
            Some(old) => pairs.extend(Some((path, old, new)).filter(&differs)),
            None => lone.push(path),
        }
    }
    lone.extend(removed.into_keys());
    (lone, pairs)
}
