//! Decides which files go into the private index, and puts them there.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{
    error::Error,
    git::items,
    index::{self, Marks},
    kinds::{OWN_DIRECTORY, has_part, is_cache, is_ignore_file},
    memory::SavedTree,
    rules::{IgnoreFile, IgnoreRules},
    stamp::{LARGEST_HASHED, Stamp},
    stand_in::{GitPath, SET_ENTRIES, StandIn, WRITE_TREE, index_info, is_repository},
    untracked::Untracked,
};
use crate::{model::FileState, parallel::both};

/// Whose the untracked files are that a scan has not met before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum NewFiles {
    /// The user's: the run is starting, or resuming after a halt.
    Users,
    /// The run's.
    Runs,
    /// No run is going, and all of them count. None is stored.
    Everyones,
}

/// What goes with the private index.
#[derive(Debug)]
pub(super) struct Staging {
    pub memory: SavedTree,
    /// The tree that the index holds.
    tree: Option<String>,
    /// What git ignores now.
    pub rules: IgnoreRules,
    /// The nested repositories that the last scan found, each as a tree holds it.
    pub repositories: BTreeMap<GitPath, FileState>,
    /// The directories in which it met a `.modelgov`.
    pub workdirs: BTreeSet<GitPath>,
    /// Whether this is a nested repository whose files are not those of its commit.
    pub is_edited: bool,
    /// Whether no scan has been made in this run.
    is_first: bool,
    ignore_files: BTreeSet<GitPath>,
    /// The submodules in the user's index.
    pub submodules: BTreeMap<GitPath, FileState>,
    /// The nested repositories in ours.
    pub gitlinks: BTreeMap<GitPath, FileState>,
    /// The marks in our index that have not been looked at yet.
    marks: Marks,
    users_index: Option<Stamp>,
    /// The tracked files that an ignore rule matches, if that has been asked since the last change.
    forced: Option<BTreeSet<GitPath>>,
}

/// How the files differ from the index.
#[derive(Default)]
pub(super) struct IndexChanges {
    gone: Vec<GitPath>,
    edited: Vec<GitPath>,
    new: Vec<GitPath>,
    pub new_repositories: Vec<GitPath>,
}

impl Staging {
    /// Reads an index that was just copied from the user's, whose stamp was `users_index`.
    pub fn load(stand_in: &StandIn, users_index: Option<Stamp>) -> Result<Self, Error> {
        let index::NotableEntries { marks, submodules, ignore_files } = index::list(stand_in)?;
        let ignore_files = ignore_files.into_iter().collect();
        let rules = rules(stand_in, &ignore_files);
        let memory = SavedTree::load(&stand_in.directory)?;
        Ok(Self {
            // An index that was kept from before has missed what the user's has gained since.
            users_index: users_index.filter(|_| stand_in.frozen.index_is_disposable),
            is_first: memory.is_none(),
            memory: memory.unwrap_or_else(|| SavedTree::new(marks.clone(), rules.clone())),
            tree: None,
            rules,
            repositories: BTreeMap::new(),
            workdirs: BTreeSet::new(),
            is_edited: false,
            ignore_files,
            gitlinks: submodules.clone(),
            submodules,
            marks,
            forced: None,
        })
    }

    pub fn rules_for_a_walk(&mut self, stand_in: &StandIn) -> Result<IgnoreRules, Error> {
        if self.forced.is_none() {
            self.forced = Some(index::forced(stand_in, false)?);
        }
        let forced = self.forced.iter().flatten();
        let tracked = forced.map(|path| String::from_utf8_lossy(path).into_owned()).collect();
        Ok(IgnoreRules { tracked, ..rules(stand_in, &BTreeSet::new()) })
    }

    /// Has git look at the files that it was told to pass over since the start, or with `all` at
    /// any time. Says whether there were any.
    pub fn unmark(&mut self, stand_in: &StandIn, all: bool) -> Result<bool, Error> {
        let marks = std::mem::take(&mut self.marks);
        // A sparse checkout leaves out files that it has not removed.
        let is_sparse = |(tag, path): &(u8, GitPath)| {
            tag.eq_ignore_ascii_case(&b's') && stand_in.absolute(path).symlink_metadata().is_err()
        };
        let stays = |mark| if all { is_sparse(mark) } else { self.memory.marks.contains(mark) };
        let lifted: Vec<_> = marks.iter().filter(|mark| !stays(mark)).collect();
        index::unmark(stand_in, lifted.iter().copied())?;
        Ok(!lifted.is_empty())
    }

    /// Takes back what we put in the index for nested repositories that are none any more, so that
    /// git looks at the files there. Says whether there were any.
    pub fn drop_vanished_repositories(&mut self, stand_in: &StandIn) -> Result<bool, Error> {
        let mut entries = Vec::new();
        for path in self.repositories.keys().filter(|path| self.gitlinks.contains_key(*path)) {
            if !is_repository(&stand_in.absolute(path))? {
                entries
                    .push((path.clone(), self.submodules.get(path).cloned().unwrap_or_default()));
            }
        }
        self.set_gitlinks(stand_in, &entries)?;
        Ok(!entries.is_empty())
    }

    /// Reads git's listings, and follows any change to what it ignores.
    pub fn sort(&mut self, stand_in: &StandIn, listings: Listings) -> Result<IndexChanges, Error> {
        let (differing, others) = listings;
        let mut found = IndexChanges::default();
        for pair in items(&differing).collect::<Vec<_>>().chunks_exact(2) {
            match (pair[0], pair[1]) {
                (b"D", path) => found.gone.push(path.into()),
                (b"M", path) if self.gitlinks.contains_key(path) => {}
                (_, path) => found.edited.push(path.into()),
            }
        }
        for path in found.gone.iter().chain(&found.edited) {
            self.gitlinks.remove(path);
        }
        for path in items(&others) {
            if has_part(path, OWN_DIRECTORY) {
                let parts = path.split(|byte| *byte == b'/');
                let above = parts.take_while(|part| *part != OWN_DIRECTORY.as_bytes());
                self.workdirs.insert(above.collect::<Vec<_>>().join(&b'/'));
            } else if let Some(directory) = path.strip_suffix(b"/") {
                found.new_repositories.push(directory.into());
            } else {
                found.new.push(path.into());
            }
        }
        let ignore_files = || found.new.iter().filter(|path| is_ignore_file(path));
        self.ignore_files.extend(ignore_files().cloned());
        let ignored = index::ignored(stand_in, ignore_files())?;
        found.new.retain(|path| !ignored.contains(path));

        let before = std::mem::replace(&mut self.rules, rules(stand_in, &self.ignore_files));
        if std::mem::take(&mut self.is_first) {
            self.memory.rules = self.rules.clone();
        } else if before.files != self.rules.files {
            // A commit would not hold what we added before it became ignored.
            let present = self.memory.added.iter().filter(|path| {
                let parent = stand_in.absolute(path).parent().map(ToOwned::to_owned);
                parent.is_some_and(|parent| parent.canonicalize().is_ok_and(|real| real == parent))
            });
            let ignored = index::ignored(stand_in, present)?;
            found.edited.retain(|path| !ignored.contains(path));
            self.gitlinks.retain(|path, _| !ignored.contains(path));
            found.gone.extend(ignored);
            (self.users_index, self.forced) = (None, None);
        }
        // Whether a commit holds an ignored file is up to `git add --force` and `git rm --cached`.
        let users_index = index::users_stamp(stand_in);
        if std::mem::replace(&mut self.users_index, users_index) != users_index {
            let (users, ours) =
                both(|| index::forced(stand_in, true), || index::forced(stand_in, false))?;
            let dropped: BTreeSet<_> = ours.difference(&users).cloned().collect();
            found.edited.retain(|path| !dropped.contains(path));
            self.gitlinks.retain(|path, _| !dropped.contains(path));
            found.gone.extend(dropped);
            let gone: HashSet<_> = found.gone.iter().collect();
            found
                .new
                .extend(users.into_iter().filter(|it| !ours.contains(it) || gone.contains(it)));
        }
        Ok(found)
    }

    /// Applies what was found, and gives the index's tree.
    pub fn update(
        &mut self,
        stand_in: &StandIn,
        mut found: IndexChanges,
        new_files: NewFiles,
    ) -> Result<String, Error> {
        self.set_aside(stand_in, &mut found, new_files)?;
        let SavedTree { untracked, added, unstored, since, .. } = &mut self.memory;
        let identities: HashSet<_> = untracked.identities().collect();
        let (mut stored, mut hashed) = (Vec::new(), Vec::new());
        for path in &found.gone {
            added.remove(path);
        }
        added.extend(found.new.iter().cloned());
        for path in found.edited.iter().chain(&found.new) {
            let stamp = Stamp::of(&stand_in.absolute(path))?;
            let was_renamed = stamp.is_some_and(|stamp| identities.contains(&stamp.identity));
            if untracked.0.contains_key(path) || was_renamed {
                unstored.insert(path.clone());
            }
            let is_large = stamp.is_some_and(|stamp| stamp.size > LARGEST_HASHED);
            match is_large || unstored.contains(path) || new_files == NewFiles::Everyones {
                true => hashed.push(&path[..]),
                false => stored.push(&path[..]),
            }
        }
        let gone: Vec<_> = found.gone.iter().map(|path| &path[..]).collect();
        index::update(stand_in, &["--force-remove"], &gone)?;
        index::update(stand_in, &["--add", "--remove", "--replace"], &stored)?;
        index::update(stand_in, &["--add", "--remove", "--replace", "--info-only"], &hashed)?;

        let moved = self.repositories.iter().filter(|(path, state)| {
            self.gitlinks.get(*path) != Some(state) && !untracked.leaves_out(path)
        });
        let moved: Vec<_> = moved.map(|(path, state)| (path.clone(), state.clone())).collect();
        let unregistered = moved.iter().filter(|(path, _)| !self.submodules.contains_key(path));
        added.extend(unregistered.map(|(path, _)| path.clone()));
        // Any other tree than the one that is kept may have lost its objects to `git gc`.
        if self.tree != *since || gone.len() + stored.len() + hashed.len() > 0 {
            (self.tree, self.forced) = (None, None);
        }
        self.set_gitlinks(stand_in, &moved)?;
        let tree = self.tree.take().map_or_else(|| stand_in.command(WRITE_TREE).line(), Ok)?;
        Ok(self.tree.insert(tree).clone())
    }

    /// Takes the user's untracked files and the caches out of what was found.
    fn set_aside(
        &mut self,
        stand_in: &StandIn,
        found: &mut IndexChanges,
        new_files: NewFiles,
    ) -> Result<(), Error> {
        let SavedTree { untracked, added, unstored, rules, started, .. } = &mut self.memory;
        match new_files {
            NewFiles::Everyones => return Ok(()),
            NewFiles::Runs => untracked.refresh(stand_in, &self.repositories)?,
            NewFiles::Users => {
                *untracked = Untracked::default();
                for path in found.new_repositories.iter().filter(|path| !added.contains(*path)) {
                    let state = self.repositories.get(path).cloned();
                    untracked.add_repository(path.clone(), state.unwrap_or(FileState::Unknown));
                }
            }
        }
        let (mut users, mut caches) = (Vec::new(), Vec::new());
        let is_unmet = |path: &&GitPath| !untracked.0.contains_key(*path) && !added.contains(*path);
        for path in found.new.iter().filter(is_unmet) {
            if new_files == NewFiles::Users {
                users.push(path.clone());
            } else if rules.ignores(path, false) {
                // It was ignored at the start, so it may have been there all along.
                match Stamp::of(&stand_in.absolute(path))?.is_some_and(|it| it.settled_by(*started))
                {
                    true => users.push(path.clone()),
                    false => _ = unstored.insert(path.clone()),
                }
            } else if is_cache(path) {
                caches.push(path.clone());
            }
        }
        untracked.add(stand_in, users, true)?;
        untracked.add(stand_in, caches, false)?;
        found.new.retain(|path| !untracked.leaves_out(path));
        Ok(())
    }

    fn set_gitlinks(
        &mut self,
        stand_in: &StandIn,
        entries: &[(GitPath, FileState)],
    ) -> Result<(), Error> {
        let Some(id) = self.repositories.values().find_map(FileState::id) else { return Ok(()) };
        if !entries.is_empty() {
            stand_in.command(SET_ENTRIES).input(index_info(entries, id.len())).output()?;
            self.gitlinks.extend(entries.iter().cloned());
            self.gitlinks.retain(|_, state| *state != FileState::Absent);
            self.tree = None;
        }
        Ok(())
    }
}

/// What `git diff-files` and `git ls-files --others` print.
type Listings = (Vec<u8>, Vec<u8>);

pub(super) fn list_differences(stand_in: &StandIn) -> Result<Listings, Error> {
    let differing = ["diff-files", "-z", "--name-status", "--ignore-submodules=dirty"];
    // The exception finds a `.gitignore` that ignores itself.
    let others = ["ls-files", "-z", "--others", "--exclude-standard", "--exclude=!.gitignore"];
    both(|| stand_in.command(differing).output(), || stand_in.command(others).output())
}

/// The frozen excludes, and these `.gitignore` files as they are now.
fn rules(stand_in: &StandIn, ignore_files: &BTreeSet<GitPath>) -> IgnoreRules {
    let read = |path: &GitPath| {
        let directory = String::from_utf8_lossy(path.strip_suffix(b".gitignore")?).into_owned();
        Some((directory, IgnoreFile::read(&stand_in.absolute(path))?))
    };
    IgnoreRules {
        excludes: IgnoreFile::new(stand_in.frozen.excludes.clone()),
        files: ignore_files.iter().filter_map(read).collect(),
        tracked: Vec::new(),
        fold_case: stand_in.frozen.fold_case,
    }
}
