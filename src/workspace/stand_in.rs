//! A git directory of our own that stands in for a repository's: git commands on it see the real
//! files and objects, the [frozen](super::frozen) settings and a private index.

use std::{
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use camino::{Utf8Path, Utf8PathBuf};
use rustix::fs::{Access, access};
use tempfile::TempDir;

use super::{
    error::Error,
    frozen::{Frozen, Origin, USER_ATTRIBUTES},
    git::{Git, GitCommand, items, quoted},
};
use crate::{
    fs::{At, if_present},
    model::FileState,
};

/// A path as git spells it: bytes, from the top of a work tree.
pub(super) type GitPath = Vec<u8>;

/// The mode of a tree's entry for a nested repository.
pub(super) const GITLINK: u32 = 0o160_000;

#[derive(Clone, Debug)]
pub(super) struct StandIn {
    pub git: Git,
    pub directory: Utf8PathBuf,
    pub frozen: Frozen,
    /// Whether new objects go to the repository. Otherwise they stay in `directory`.
    pub keeps_objects: bool,
}

impl StandIn {
    /// The stand-in at `directory`, which is made unless an earlier call left it there. `workdir`
    /// is relative to the top of the work tree.
    pub fn open(
        git: Git,
        origin: Origin,
        workdir: &Utf8Path,
        directory: Utf8PathBuf,
    ) -> Result<Self, Error> {
        let (frozen, is_new) = match Frozen::load(&directory)? {
            Some(frozen) if frozen.root == git.root() => (frozen, false),
            Some(frozen) => {
                return Err(git.error(format!("the run began in the one at {}", frozen.root)));
            }
            None => (Frozen::copy(&git, origin, &directory)?, true),
        };
        let keeps_objects = access(frozen.objects.as_str(), Access::WRITE_OK).is_ok();
        // The stand-ins of nested repositories lie in the top one's.
        let git = if origin == Origin::Top { git.writing_to(&directory) } else { git };
        let mut stand_in = Self { git, directory, frozen, keeps_objects };
        if is_new {
            stand_in.frozen.ignores_workdir = workdir != "" && stand_in.ignores(workdir)?;
            stand_in.frozen.save(&stand_in.directory)?;
        }
        Ok(stand_in)
    }

    /// Whether git ignores this directory, and tracks nothing in it.
    fn ignores(&self, directory: &Utf8Path) -> Result<bool, Error> {
        let path = format!("./{directory}");
        let matches = self.command(["check-ignore", "--no-index", "--", &path]).ask()?.is_some();
        let tracked = self.git.local(["-c", "core.fsmonitor=false", "--literal-pathspecs"]);
        Ok(matches && tracked.args(["ls-files", "--", &path]).output()?.is_empty())
    }

    pub fn absolute(&self, path: &[u8]) -> PathBuf {
        self.git.root().as_std_path().join(OsStr::from_bytes(path))
    }

    pub fn command(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> GitCommand<'_> {
        let command = self.private_command(arguments);
        match self.keeps_objects {
            true => command
                .env("GIT_OBJECT_DIRECTORY", &self.frozen.objects)
                .env("GIT_ALTERNATE_OBJECT_DIRECTORIES", alternates([self])),
            false => command,
        }
    }

    /// A command whose new objects stay in the stand-in.
    fn private_command(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> GitCommand<'_> {
        let attributes = format!("core.attributesfile={}", self.directory.join(USER_ATTRIBUTES));
        let command = self.git.unconfigured().env("GIT_DIR", &self.directory);
        command.env("GIT_WORK_TREE", self.git.root()).args(["-c", &attributes]).args(arguments)
    }

    /// A place for an index or objects that one operation needs.
    pub fn scratch(&self) -> Result<TempDir, Error> {
        Ok(tempfile::tempdir_in(&self.directory).at(&self.directory)?)
    }

    /// The id that `revision` names in the real repository.
    pub fn resolve(&self, revision: &str) -> Result<Option<String>, Error> {
        // A revision such as `:path` reads the index, which would start the file monitor.
        let git = self.git.local(["-c", "core.fsmonitor=false", "rev-parse", "--quiet"]);
        let git = git.env("GIT_DIR", &self.frozen.git_directory);
        git.args(["--verify", "--end-of-options", revision]).ask()
    }

    /// The tree of the commit or tree `id`, if the repository has it.
    pub fn tree_of(&self, id: &str) -> Result<Option<String>, Error> {
        let tree = format!("{id}^{{tree}}");
        self.command(["rev-parse", "--quiet", "--verify", "--end-of-options", &tree]).ask()
    }

    /// The commit that is checked out, and its tree.
    pub fn head(&self) -> Result<Option<(String, String)>, Error> {
        let Some(commit) = self.resolve("HEAD")? else { return Ok(None) };
        Ok(self.tree_of(&commit)?.map(|tree| (commit, tree)))
    }

    /// Every file of `tree`.
    pub fn files_of(&self, tree: &str) -> Result<Vec<(GitPath, FileState)>, Error> {
        let listing = self.command(["ls-tree", "-r", "-z", "--end-of-options", tree]).output()?;
        // Each item is `MODE TYPE ID\tPATH`.
        items(&listing).map(|item| entry_in(item, 0, 2)).collect()
    }

    /// What a commit would hold for each of these files that exists. Nothing is stored.
    pub fn hash(&self, paths: &[GitPath]) -> Result<Vec<(GitPath, FileState)>, Error> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        let scratch = self.scratch()?;
        // Git LFS stores whatever it is asked to clean.
        let storage = format!("lfs.storage={}", scratch.path().display());
        let git = || self.command(["-c", &storage]).env("GIT_INDEX_FILE", index_in(&scratch));
        let add = ["update-index", "--add", "--remove", "--info-only", "-z", "--stdin"];
        git().args(add).input(paths.join(&0)).output()?;
        let listing = git().args(["ls-files", "-z", "--stage"]).output()?;
        items(&listing).map(|item| entry_in(item, 0, 1)).collect()
    }

    /// `tree` with these entries set or, where absent, removed.
    pub fn tree_with(&self, tree: &str, entries: &[(GitPath, FileState)]) -> Result<String, Error> {
        if entries.is_empty() {
            return Ok(tree.into());
        }
        let scratch = self.scratch()?;
        let git = || self.command([""; 0]).env("GIT_INDEX_FILE", index_in(&scratch));
        git().args(["read-tree", "--end-of-options", tree]).output()?;
        git().args(SET_ENTRIES).input(index_info(entries, tree.len())).output()?;
        git().args(WRITE_TREE).line()
    }

    /// Keeps a copy of what `tree` has beyond `committed`, so that `git gc` cannot take it away.
    pub fn keep(&self, tree: &str, committed: Option<&str>) -> Result<(), Error> {
        if committed != Some(tree) {
            let revisions = committed.map_or(String::new(), |committed| format!("^{committed}\n"));
            let pack =
                self.private_command(["pack-objects", "-q", "--revs", "--missing=allow-any"]);
            let pack = pack.args([self.directory.join("objects/pack/pack")]);
            pack.input(format!("{tree}\n{revisions}").into()).output()?;
        }
        Ok(())
    }
}

/// The command that reads what [`index_info`] writes.
pub(super) const SET_ENTRIES: [&str; 3] = ["update-index", "-z", "--index-info"];

/// A tree may name objects that were never stored, as it may in a partial clone.
pub(super) const WRITE_TREE: [&str; 2] = ["write-tree", "--missing-ok"];

/// Entries for an index whose ids have `digits` digits. One that is not known is removed.
pub(super) fn index_info(entries: &[(GitPath, FileState)], digits: usize) -> Vec<u8> {
    let line = |(path, state): &(GitPath, FileState)| {
        let state = match state {
            FileState::Known { .. } => state.to_string(),
            _ => format!("0 {}", "0".repeat(digits)),
        };
        [state.as_bytes(), b"\t", path, b"\0"].concat()
    };
    entries.iter().flat_map(line).collect()
}

/// The value of `GIT_ALTERNATE_OBJECT_DIRECTORIES` that gives all that these stand-ins can read.
pub(super) fn alternates<'a>(all: impl IntoIterator<Item = &'a StandIn>) -> String {
    let directory = |it: &StandIn| quoted(it.directory.join("objects").as_str().as_bytes());
    String::from_utf8_lossy(&all.into_iter().map(directory).collect::<Vec<_>>().join(&b':')).into()
}

fn index_in(scratch: &TempDir) -> PathBuf {
    scratch.path().join("index")
}

/// Whether `directory` is the top of a work tree. Sandboxes such as Codex's put an empty `.git` in
/// each writable directory, to mount over.
pub(super) fn is_repository(directory: &Path) -> Result<bool, Error> {
    let marker = directory.join(".git");
    Ok(match if_present(marker.symlink_metadata()).at(&marker)? {
        Some(found) if found.is_dir() => {
            if_present(fs::read_dir(&marker)).at(&marker)?.is_some_and(|mut it| it.next().is_some())
        }
        found => found.is_some_and(|found| found.len() > 0),
    })
}

/// Reads a mode and an id out of the fields that git printed for a file.
pub(super) fn state_in(fields: &[u8], mode: usize, id: usize) -> Result<FileState, Error> {
    let fields = String::from_utf8_lossy(fields);
    let field = |index| fields.split(' ').nth(index).unwrap_or_default();
    FileState::from_git(field(mode), field(id)).map_err(|_| Error::GitListing(fields.to_string()))
}

/// Reads `FIELDS\tPATH`, where these of the fields are the mode and the id.
pub(super) fn entry_in(item: &[u8], mode: usize, id: usize) -> Result<(GitPath, FileState), Error> {
    let tab = memchr::memchr(b'\t', item).unwrap_or(0);
    Ok((item.get(tab + 1..).unwrap_or_default().into(), state_in(&item[..tab], mode, id)?))
}
