//! Finds the tree that one repository's files make, and those of the repositories nested in it.
//!
//! It does what `git add -A` does. That command itself would store the user's untracked files, and
//! run `git status` in each nested repository under that repository's own configuration.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use super::{
    differences::{Difference, Pairs, Sides, Trees, differences},
    error::Error,
    frozen::Origin,
    git::GitCommand,
    index,
    memory::SavedTree,
    rules::IgnoreRules,
    staging::{IndexChanges, NewFiles, Staging, list_differences},
    stand_in::{GITLINK, GitPath, StandIn, is_repository},
};
use crate::{
    fs::{At, if_present},
    model::{Digest, FileState},
    parallel::{self, both},
};

#[derive(Debug)]
pub(super) struct WorkTree {
    pub stand_in: StandIn,
    origin: Origin,
    /// Its path from the top repository's root, with a final slash unless it is that one.
    pub prefix: GitPath,
    /// Each nested repository that has been opened. It may be gone since.
    pub nested: BTreeMap<GitPath, WorkTree>,
    /// `None` until the index is needed.
    pub staging: Option<Staging>,
}

impl WorkTree {
    pub fn new(stand_in: StandIn) -> Self {
        let (prefix, nested) = Default::default();
        Self { stand_in, origin: Origin::Top, prefix, nested, staging: None }
    }

    /// The repository that is nested at `path`, if there is one or was one earlier in the run.
    pub fn nested_at(&mut self, path: &[u8], origin: Origin) -> Result<Option<&mut Self>, Error> {
        let absolute = self.stand_in.absolute(path);
        if !self.nested.contains_key(path) && is_repository(&absolute)? {
            let root =
                camino::Utf8PathBuf::try_from(absolute.clone()).map_err(|it| it.into_io_error());
            let git = self.stand_in.git.in_directory(&root.at(absolute)?);
            let directory =
                self.stand_in.directory.join(format!("nested-{:.16}", Digest::of(path)));
            let origin = if self.origin == Origin::Unknown { Origin::Unknown } else { origin };
            let mut stand_in = StandIn::open(git, origin, "".into(), directory)?;
            stand_in.keeps_objects &= self.stand_in.keeps_objects;
            let prefix = [&self.prefix, path, b"/"].concat();
            self.nested.insert(path.into(), Self { origin, prefix, ..Self::new(stand_in) });
        }
        Ok(self.nested.get_mut(path))
    }

    /// This and each repository in it that the last scan found.
    pub fn scanned(&self) -> Vec<(&Self, &Staging)> {
        let Some(staging) = &self.staging else { return Vec::new() };
        let present = staging.repositories.keys().filter_map(|path| self.nested.get(path));
        [(self, staging)].into_iter().chain(present.flat_map(Self::scanned)).collect()
    }

    /// This and each repository in it that has been opened.
    pub fn opened(&self) -> Vec<&Self> {
        [self].into_iter().chain(self.nested.values().flat_map(Self::opened)).collect()
    }

    /// The frozen excludes and the tracked files that they or a `.gitignore` match.
    pub fn rules_for_a_walk(&mut self) -> Result<IgnoreRules, Error> {
        if self.staging.is_none() {
            let users_index = index::users_stamp(&self.stand_in);
            index::copy(&self.stand_in)?;
            self.staging = Some(Staging::load(&self.stand_in, users_index)?);
        }
        self.staging.as_mut().expect("it was just loaded").rules_for_a_walk(&self.stand_in)
    }

    /// Brings the index up to the files, and gives its tree.
    pub fn scan(&mut self, new_files: NewFiles) -> Result<String, Error> {
        // A scan that fails half way leaves an index that the next must not build on.
        let (mut staging, found) = self.look(new_files)?;
        staging.repositories = self.scan_nested(&staging, &found, new_files)?;
        let tree = staging.update(&self.stand_in, found, new_files)?;
        if new_files == NewFiles::Users {
            let head = self.stand_in.head()?;
            self.stand_in.keep(&tree, head.as_ref().map(|(_, tree)| &**tree))?;
            staging.memory.since = Some(tree.clone());
            staging.memory.save(&self.stand_in.directory)?;
        }
        self.staging = Some(staging);
        Ok(tree)
    }

    fn look(&mut self, new_files: NewFiles) -> Result<(Staging, IndexChanges), Error> {
        let stand_in = &self.stand_in;
        // Only a killed git leaves this behind.
        let lock = stand_in.directory.join("index.lock");
        if_present(fs::remove_file(&lock)).at(lock)?;
        let (mut staging, mut listings) = match self.staging.take() {
            Some(staging) => (staging, None),
            None => {
                let users_index = index::users_stamp(stand_in);
                index::copy(stand_in)?;
                let (staging, listings) =
                    both(|| Staging::load(stand_in, users_index), || list_differences(stand_in))?;
                (staging, Some(listings))
            }
        };
        let is_strange = self.origin == Origin::Unknown
            && new_files == NewFiles::Runs
            && staging.memory.since.is_none();
        if staging.unmark(stand_in, new_files == NewFiles::Everyones || is_strange)?
            | staging.drop_vanished_repositories(stand_in)?
        {
            listings = None;
        }
        let listings = listings.map_or_else(|| list_differences(stand_in), Ok)?;
        let found = staging.sort(stand_in, listings)?;
        Ok((staging, found))
    }

    /// Each nested repository as a tree holds it: by its commit, or by its own tree if it is edited.
    fn scan_nested(
        &mut self,
        staging: &Staging,
        found: &IndexChanges,
        new_files: NewFiles,
    ) -> Result<BTreeMap<GitPath, FileState>, Error> {
        let mut present = BTreeSet::new();
        for path in staging.gitlinks.keys().chain(&found.new_repositories) {
            let is_users = staging.submodules.contains_key(path)
                && staging.memory.since.is_none()
                && new_files != NewFiles::Runs;
            let origin = if is_users { Origin::Submodule } else { Origin::Unknown };
            if is_repository(&self.stand_in.absolute(path))? {
                present.extend(self.nested_at(path, origin)?.map(|_| path));
            }
        }
        let nested: Vec<_> =
            self.nested.iter_mut().filter(|(path, _)| present.contains(path)).collect();
        let scanned = parallel::map(nested, 1, |(path, nested)| {
            let was_the_runs = staging.memory.added.contains(path) && !nested.remembers();
            let tree = nested.scan(if was_the_runs { NewFiles::Runs } else { new_files })?;
            let commit = nested.stand_in.head()?.filter(|(_, committed)| *committed == tree);
            nested.staging.as_mut().expect("it was just scanned").is_edited = commit.is_none();
            let id = commit.map_or(tree, |(commit, _)| commit);
            Ok((path.clone(), FileState::Known { mode: GITLINK, id }))
        });
        scanned.into_iter().collect()
    }

    fn remembers(&self) -> bool {
        SavedTree::is_saved(&self.stand_in.directory)
    }

    /// The files that differ between two trees. With `untracked`, one that the first tree left out
    /// starts as what it was, and the second tree must be the last scan's.
    pub fn differences(&mut self, sides: Sides, untracked: bool) -> Result<Vec<Difference>, Error> {
        differences(&mut Compared { work_tree: self, untracked }, sides)
    }

    /// Saves what a resume needs, and frees the index.
    pub fn put_away(&mut self) -> Result<(), Error> {
        self.nested.values_mut().try_for_each(Self::put_away)?;
        if let Some(staging) = self.staging.take() {
            staging.memory.save(&self.stand_in.directory)?;
        }
        index::discard(&self.stand_in)
    }
}

struct Compared<'a> {
    work_tree: &'a mut WorkTree,
    untracked: bool,
}

impl Trees for Compared<'_> {
    fn git(&self) -> GitCommand<'_> {
        self.work_tree.stand_in.command([""; 0])
    }

    fn amend(&self, pairs: &mut Pairs) {
        let Some(staging) = self.work_tree.staging.as_ref().filter(|_| self.untracked) else {
            return;
        };
        for (path, entry) in &staging.memory.untracked.0 {
            let after = pairs.remove(path).map(|[_, after]| after).or(entry.left_out.clone());
            pairs.insert(path.clone(), [entry.before.clone(), after.unwrap_or_default()]);
        }
        // An untracked file in a nested repository is in neither of its trees.
        for (path, state) in &staging.repositories {
            pairs.entry(path.clone()).or_insert_with(|| [state.clone(), state.clone()]);
        }
    }

    fn inside(&mut self, path: &[u8], sides: Sides) -> Result<Option<Vec<Difference>>, Error> {
        let nested = self.work_tree.nested_at(path, Origin::Unknown)?;
        nested.map(|nested| nested.differences(sides, self.untracked)).transpose()
    }
}
