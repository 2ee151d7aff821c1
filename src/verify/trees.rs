//! The git trees that an auditor holds a receipt to.

use std::io;

use camino::{Utf8Path, Utf8PathBuf};
use tempfile::TempDir;

use crate::{
    model::{BesideTree, is_object_id},
    report::words::list_some,
    workspace::{self, Difference, Repository},
};

/// How many differing files are named.
const MOST_FILES: usize = 10;

/// A tree of a repository that is only read.
#[derive(Debug)]
pub struct NamedTree {
    pub(super) name: String,
    pub(super) id: String,
    /// Whether it is the files as they are now, and no commit.
    pub(super) on_disk: bool,
    repository: Repository,
    _scratch: TempDir,
}

/// Why there is no such tree.
#[derive(Debug, thiserror::Error)]
pub enum TreeError {
    /// Only git can say which tree some files make.
    #[error("{0} is not in a git repository; check the code out with git, and verify there")]
    OutsideGit(Utf8PathBuf),
    /// No tree holds its files.
    #[error("git ignores {0}, so no receipt covers its files; give the checkout's own directory")]
    Ignored(Utf8PathBuf),
    /// Git failed, or does not know the revision.
    #[error(transparent)]
    Git(#[from] workspace::Error),
    /// There is nowhere to keep git's working files.
    #[error("cannot make a temporary directory: {0}")]
    Scratch(#[from] io::Error),
}

impl NamedTree {
    /// The tree of `revision` in the repository around `directory`, or with none, of its files as
    /// they are now. Git does not see the `withheld` variables.
    pub fn find(
        directory: &Utf8Path,
        revision: Option<&str>,
        withheld: &[String],
    ) -> Result<Self, TreeError> {
        let scratch = tempfile::tempdir()?;
        let path = <&Utf8Path>::try_from(scratch.path()).map_err(io::Error::other)?;
        let repository = Repository::find(directory, path, withheld)?.map(Repository::read_only);
        let repository = repository.ok_or_else(|| TreeError::OutsideGit(directory.into()))?;
        let (name, id) = match revision {
            Some(revision) => (format!("commit {revision}"), repository.tree_of(revision)?),
            None if repository.ignores_workdir() => {
                return Err(TreeError::Ignored(directory.into()));
            }
            None => (format!("the checkout at {}", repository.root()), repository.tree_on_disk()?),
        };
        Ok(Self { name, id, on_disk: revision.is_none(), repository, _scratch: scratch })
    }

    /// The tree that a run with this `beside` signs for its files.
    pub(super) fn as_signed(&self, beside: &BesideTree) -> Result<String, workspace::Error> {
        self.repository.as_signed(&self.id, beside, self.on_disk)
    }

    /// The files in which it differs from `base`.
    pub(super) fn differences_from(
        &self,
        base: &Self,
    ) -> Result<Vec<Difference>, workspace::Error> {
        self.repository.differences(&base.id, &self.id)
    }

    /// The untracked files of a run that it holds.
    pub(super) fn untracked_held(
        &self,
        beside: &BesideTree,
    ) -> Result<Vec<Difference>, workspace::Error> {
        self.repository.differences(&self.as_signed(beside)?, &self.id)
    }

    /// The files in which its form `as_signed` differs from the tree `signed`, if the repository has that tree.
    pub(super) fn files_unlike(&self, as_signed: &str, signed: &str) -> Option<String> {
        let files =
            is_object_id(signed).then(|| self.repository.changed(signed, as_signed))?.ok()?;
        (!files.is_empty()).then(|| list_some(&files, MOST_FILES))
    }
}
