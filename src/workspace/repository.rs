//! The tree that a commit would hold.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    env,
    ffi::OsStr,
    fs,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use camino::{Utf8Path, Utf8PathBuf};
use rustix::fs::{Access, access};

use super::{
    Error, OWN_DIRECTORY,
    frozen::{Frozen, copy_shared_indexes, sealed},
    git::{Git, GitCommand, items, quoted},
    rules::{IgnoreFile, Rules},
    stamp::Moment,
};
use crate::{
    fs::{At, if_present},
    parallel::both,
    process::{Interrupts, Supervisor},
};

/// The git repository around a workdir.
///
/// It never writes to the user's index, refs or configuration, and runs no hook. It does add the
/// objects of each tree, as `git stash` would, so that `git diff <tree>` works afterwards.
#[derive(Clone, Debug)]
pub struct Repository {
    git: Git,
    frozen: Frozen,
    stand_in: Utf8PathBuf,
    prefix: Utf8PathBuf,
    keeps_objects: bool,
    /// Holding this is also the right to use the stand-in's index.
    last: Arc<Mutex<Option<Taken>>>,
}

#[derive(Clone, Debug)]
struct Taken {
    tree: String,
    began: Moment,
    /// The tracked files that an ignore rule matches.
    forced: Vec<String>,
}

impl Repository {
    /// The repository that holds `workdir`, if one does.
    ///
    /// Its configuration, excludes, attributes and index are frozen in `scratch`, unless an earlier
    /// call left them there. Git and its filters do not see the `withheld` variables.
    pub fn find(
        workdir: &Utf8Path,
        scratch: &Utf8Path,
        withheld: &[String],
    ) -> Result<Option<Self>, Error> {
        let workdir = workdir.canonicalize_utf8().at(workdir)?;
        let Some(root) = enclosing_root(&workdir)? else { return Ok(None) };
        let prefix = workdir.strip_prefix(root).expect("the root is an ancestor").to_owned();
        let git = Git::new(
            root,
            &Supervisor::new(root, std::time::Duration::from_secs(2), withheld, Interrupts::none()),
        )?;
        let stand_in = camino::absolute_utf8(scratch.join("git")).at(scratch)?;
        let frozen = match Frozen::load(&stand_in)? {
            Some(frozen) if frozen.root == root => frozen,
            Some(frozen) => {
                return Err(git.error(format!("the run began in the one at {}", frozen.root)));
            }
            None => Frozen::create(&git, &prefix, &stand_in)?,
        };
        let keeps_objects = access(frozen.objects.as_str(), Access::WRITE_OK).is_ok();
        Ok(Some(Self { git, frozen, stand_in, prefix, keeps_objects, last: Arc::default() }))
    }

    /// Whether [`Self::find`] would find one. This runs and writes nothing.
    pub fn encloses(workdir: &Utf8Path) -> bool {
        !matches!(enclosing_root(workdir), Ok(None))
    }

    /// The [`prefix`](Self::prefix) that `directory` would have. This runs and writes nothing.
    pub fn prefix_of(directory: &Utf8Path) -> Option<Utf8PathBuf> {
        let directory = directory.canonicalize_utf8().ok()?;
        Some(directory.strip_prefix(enclosing_root(&directory).ok()??).ok()?.into())
    }

    /// Puts new objects in the scratch directory, so that the repository is only read.
    #[must_use]
    pub fn read_only(self) -> Self {
        Self { keeps_objects: false, ..self }
    }

    /// The top of the work tree.
    pub fn root(&self) -> &Utf8Path {
        self.git.root()
    }

    /// Whether git ignores the workdir, so that no tree covers the work.
    pub fn ignores_workdir(&self) -> bool {
        self.frozen.ignores_workdir
    }

    /// The id of the tree that `git add -A` and a commit would record now.
    pub fn tree(&self) -> Result<String, Error> {
        let mut last = self.last();
        Ok(last.insert(self.take()?).tree.clone())
    }

    /// Like [`Self::tree`], but it also reads the files that the index tells git to pass over.
    pub fn tree_on_disk(&self) -> Result<String, Error> {
        // Each item is a tag, a space and a path.
        let listing = self.run(&["ls-files", "-z", "-v"], b"")?;
        let marked = items(&listing).filter(|item| !matches!(item[0], b'H' | b'M'));
        let marked: Vec<_> = marked.map(|item| &item[2..]).collect();
        // A sparse checkout leaves out files that it has not removed.
        let root = self.root().as_std_path();
        let is_there = |path: &&[u8]| root.join(OsStr::from_bytes(path)).symlink_metadata().is_ok();
        for (flag, paths) in [
            ("--no-assume-unchanged", marked.clone()),
            ("--no-skip-worktree", marked.into_iter().filter(is_there).collect()),
        ] {
            if !paths.is_empty() {
                self.run(&["update-index", flag, "-z", "--stdin"], &paths.join(&0))?;
            }
        }
        self.tree()
    }

    /// The commit that is checked out; `None` on a branch that has none yet.
    pub fn head(&self) -> Result<Option<String>, Error> {
        self.resolve("HEAD")
    }

    /// [`Self::tree`] and [`Self::head`].
    pub fn tree_and_head(&self) -> Result<(String, Option<String>), Error> {
        both(|| self.tree(), || self.head())
    }

    /// [`Self::tree`], and the commit that is checked out if it holds exactly that.
    pub fn tree_and_commit(&self) -> Result<(String, Option<String>), Error> {
        let head_and_its_tree = || {
            let Some(head) = self.head()? else { return Ok(None) };
            Ok(self.resolve(&format!("{head}^{{tree}}"))?.map(|tree| (head, tree)))
        };
        let (tree, head) = both(|| self.tree(), head_and_its_tree)?;
        let commit = head.filter(|(_, held)| *held == tree).map(|(commit, _)| commit);
        Ok((tree, commit))
    }

    /// The tree of a commit, tag or tree.
    pub fn tree_of(&self, revision: &str) -> Result<String, Error> {
        let object = self.resolve(revision)?;
        let tree = object.map(|object| self.resolve(&format!("{object}^{{tree}}"))).transpose()?;
        tree.flatten().ok_or_else(|| Error::UnknownRevision {
            root: self.root().into(),
            revision: revision.into(),
        })
    }

    /// The change from `from_tree` to the files as they are now, as a patch.
    pub fn diff(&self, from_tree: &str) -> Result<String, Error> {
        let patch = self.compare(&["--patch", "--find-renames"], from_tree, &self.tree()?)?;
        Ok(String::from_utf8_lossy(&patch).into_owned())
    }

    /// The paths that differ between two trees, relative to the root.
    pub fn changed(&self, from_tree: &str, to_tree: &str) -> Result<Vec<String>, Error> {
        let listing = self.compare(&["-z", "--name-only"], from_tree, to_tree)?;
        Ok(items(&listing).map(|path| String::from_utf8_lossy(path).into_owned()).collect())
    }

    /// The workdir, relative to the root.
    pub fn prefix(&self) -> &Utf8Path {
        &self.prefix
    }

    /// The frozen excludes, to which a walk adds the `.gitignore` files that it meets.
    pub(super) fn rules(&self) -> Result<Rules, Error> {
        Ok(Rules {
            excludes: IgnoreFile::new(self.frozen.excludes.clone()),
            files: BTreeMap::new(),
            tracked: self.last_taken()?.forced,
            fold_case: self.frozen.fold_case,
        })
    }

    /// The latest tree, and a moment before it was taken.
    pub(super) fn last_tree(&self) -> Result<(String, Moment), Error> {
        self.last_taken().map(|taken| (taken.tree, taken.began))
    }

    /// Those of the regular files at `paths` whose content is not what `tree` holds.
    pub(super) fn differing<'a>(
        &self,
        tree: &str,
        paths: Vec<&'a OsStr>,
    ) -> Result<Vec<&'a OsStr>, Error> {
        if paths.is_empty() {
            return Ok(paths);
        }
        let listing = self.run(&["ls-tree", "-r", "-z", tree], b"")?;
        // Each item is `<mode> <type> <id>\t<path>`.
        let held: HashMap<_, _> = items(&listing)
            .filter_map(|item| {
                let (entry, path) = item.split_at(memchr::memchr(b'\t', item)?);
                Some((&path[1..], entry.rsplit(|byte| *byte == b' ').next()?))
            })
            .collect();
        let lines: Vec<_> = paths.iter().map(|path| quoted(path.as_bytes())).collect();
        let ids = self.run(&["hash-object", "--stdin-paths"], &lines.join(&b'\n'))?;
        let mut ids = ids.split(|byte| *byte == b'\n');
        let differs = |path: &&OsStr| held.get(path.as_bytes()).copied() != ids.next();
        Ok(paths.into_iter().filter(differs).collect())
    }

    /// Does what `git add -A` does. That command itself runs `git status` in each nested
    /// repository, under that repository's own configuration.
    fn take(&self) -> Result<Taken, Error> {
        let began = Moment::now();
        // Only a killed git leaves this behind.
        let lock = self.stand_in.join("index.lock");
        if_present(fs::remove_file(&lock)).at(lock)?;

        let list_forced = ["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"];
        // The live index can add a file, through `git add --force`, but never hide one.
        copy_shared_indexes(&self.frozen.git_directory, &self.stand_in)?;
        let live = self.sealed().env("GIT_INDEX_FILE", self.frozen.git_directory.join("index"));
        let differing = ["diff-files", "-z", "--name-status", "--ignore-submodules=dirty"];
        let (forced_since, differing) =
            both(|| live.args(list_forced).output(), || self.run(&differing, b""))?;
        let differing: Vec<_> = items(&differing).collect();
        let (gone, edited): (Vec<_>, Vec<_>) =
            differing.chunks_exact(2).partition(|pair| pair[0] == b"D");
        self.update("--force-remove", gone.iter().map(|pair| pair[1]))?;
        self.update("--remove", edited.iter().map(|pair| pair[1]))?;

        let own = format!("--exclude={OWN_DIRECTORY}");
        let list_new = ["ls-files", "-z", "--others", "--exclude-standard", &own];
        let (mut forced, new) = both(|| self.run(&list_forced, b""), || self.run(&list_new, b""))?;
        let known: BTreeSet<_> = items(&forced).collect();
        let newly_forced = items(&forced_since).filter(|path| !known.contains(path));
        self.update("--remove", items(&new).chain(newly_forced))?;

        forced.extend(forced_since);
        let forced: BTreeSet<_> = items(&forced).map(String::from_utf8_lossy).collect();
        Ok(Taken {
            // A partial clone lacks the objects of files that it never checked out.
            tree: self.sealed().args(["write-tree", "--missing-ok"]).line()?,
            began,
            forced: forced.into_iter().map(String::from).collect(),
        })
    }

    fn update<'a>(
        &self,
        removal: &str,
        paths: impl Iterator<Item = &'a [u8]>,
    ) -> Result<(), Error> {
        // A nested repository is listed with a slash, and added without one.
        let paths = paths.flat_map(|path| [path.strip_suffix(b"/").unwrap_or(path), b"\0"]);
        let input: Vec<u8> = paths.flatten().copied().collect();
        if !input.is_empty() {
            self.run(&["update-index", "--add", removal, "--replace", "-z", "--stdin"], &input)?;
        }
        Ok(())
    }

    fn last(&self) -> MutexGuard<'_, Option<Taken>> {
        self.last.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn last_taken(&self) -> Result<Taken, Error> {
        let mut last = self.last();
        match &*last {
            Some(taken) => Ok(taken.clone()),
            None => Ok(last.insert(self.take()?).clone()),
        }
    }

    fn resolve(&self, revision: &str) -> Result<Option<String>, Error> {
        // A revision such as `:path` reads the index, which would start the file monitor.
        let git =
            self.git.local(["-c", "core.fsmonitor=false", "rev-parse", "--quiet", "--verify"]);
        git.env("GIT_DIR", &self.frozen.git_directory).args(["--end-of-options", revision]).ask()
    }

    fn compare(&self, options: &[&str], from: &str, to: &str) -> Result<Vec<u8>, Error> {
        self.run(
            &[&["diff-tree", "-r"], options, &["--end-of-options", from, to, "--"]].concat(),
            b"",
        )
    }

    fn run(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>, Error> {
        self.sealed().args(arguments).input(input.into()).output()
    }

    fn sealed(&self) -> GitCommand<'_> {
        let git = sealed(&self.git, &self.stand_in);
        if self.keeps_objects { git.env("GIT_OBJECT_DIRECTORY", &self.frozen.objects) } else { git }
    }
}

/// The nearest directory with a `.git`. Like git, the search stops at a mount point or a ceiling.
fn enclosing_root(workdir: &Utf8Path) -> Result<Option<&Utf8Path>, Error> {
    let ceilings = env::var_os("GIT_CEILING_DIRECTORIES").unwrap_or_default();
    let ceilings: Vec<_> = env::split_paths(&ceilings).flat_map(fs::canonicalize).collect();
    let device = workdir.metadata().at(workdir)?.dev();
    for directory in workdir.ancestors() {
        let is_ceiling = directory != workdir && ceilings.iter().any(|path| path == directory);
        if is_ceiling || directory.metadata().at(directory)?.dev() != device {
            break;
        }
        if marks_a_repository(&directory.join(".git"))? {
            return Ok(Some(directory));
        }
    }
    Ok(None)
}

/// Sandboxes such as Codex's put an empty `.git` in each writable directory, to mount over.
fn marks_a_repository(marker: &Utf8Path) -> Result<bool, Error> {
    Ok(match if_present(marker.symlink_metadata()).at(marker)? {
        Some(found) if found.is_dir() => {
            if_present(marker.read_dir()).at(marker)?.is_some_and(|mut it| it.next().is_some())
        }
        found => found.is_some_and(|found| found.len() > 0),
    })
}
