//! The tree that a commit would hold, and what a run has done to it.

use std::{
    collections::{HashMap, HashSet},
    env,
    ffi::OsStr,
    fs,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use camino::{Utf8Path, Utf8PathBuf};

use super::{
    beside::{AsSigned, beside},
    differences::Difference,
    error::Error,
    frozen::Origin,
    git::{Git, GitLimit},
    hidden::hidden,
    kinds::{as_path, name_of, steers_tests},
    patch::patch,
    rules::IgnoreRules,
    staging::NewFiles,
    stamp::Moment,
    stand_in::{StandIn, is_repository},
    work_tree::WorkTree,
};
use crate::{
    fs::At,
    model::{BesideTree, FileChange, FileState},
    parallel::both,
    process::{Interrupts, Supervisor},
};

/// The git repository around a workdir.
///
/// It never writes to the user's index, refs or configuration, and runs no hook. It does add the
/// objects of each tree, as `git stash` would, so that `git diff <tree>` works afterwards.
#[derive(Clone, Debug)]
pub struct Repository {
    stand_in: StandIn,
    prefix: Utf8PathBuf,
    /// Holding this is also the right to use the stand-in's index.
    state: Arc<Mutex<State>>,
}

#[derive(Debug)]
struct State {
    top: WorkTree,
    /// The latest tree, and a moment before it was taken.
    last: Option<(String, Moment)>,
    /// The names, from the root, of the files that [`Repository::change`] leaves out.
    forbidden: HashSet<Utf8PathBuf>,
}

/// The files at the start of a run, at a resume or at a halt.
#[derive(Clone, Debug)]
pub struct Survey {
    /// The id of the tree that a commit of them would hold, less the user's untracked files.
    pub tree: String,
    /// The commit that is checked out, and whether it holds exactly that tree.
    pub head: Option<(String, bool)>,
    /// What the tree leaves out, or holds in another form than a commit.
    pub beside: BesideTree,
}

impl Repository {
    /// The repository that holds `workdir`, if one does.
    ///
    /// Its configuration, excludes and attributes are frozen in `scratch`, unless an earlier call
    /// left them there. Git runs under `supervisor`, and within `limit` until [`Self::limit`].
    pub fn open(
        workdir: &Utf8Path,
        scratch: &Utf8Path,
        supervisor: &Supervisor,
        limit: GitLimit,
    ) -> Result<Option<Self>, Error> {
        let workdir = workdir.canonicalize_utf8().at(workdir)?;
        let Some(root) = enclosing_root(&workdir)? else { return Ok(None) };
        let prefix = workdir.strip_prefix(root).expect("the root is an ancestor").to_owned();
        let git = Git::new(root, supervisor)?;
        git.limit(limit);
        let directory = camino::absolute_utf8(scratch.join("git")).at(scratch)?;
        Ok(Some(Self::of(StandIn::open(git, Origin::Top, &prefix, directory)?, prefix)))
    }

    /// [`Self::open`] for a command that is no run: git has no time limit, and does not see the
    /// `withheld` variables.
    pub fn find(
        workdir: &Utf8Path,
        scratch: &Utf8Path,
        withheld: &[String],
    ) -> Result<Option<Self>, Error> {
        let absolute = camino::absolute_utf8(workdir).at(workdir)?;
        let grace = Duration::from_secs(2);
        let supervisor = Supervisor::new(&absolute, grace, withheld, Interrupts::none());
        Self::open(workdir, scratch, &supervisor, GitLimit::default())
    }

    fn of(stand_in: StandIn, prefix: Utf8PathBuf) -> Self {
        let state =
            State { top: WorkTree::new(stand_in.clone()), last: None, forbidden: HashSet::new() };
        Self { stand_in, prefix, state: Arc::new(Mutex::new(state)) }
    }

    /// Whether [`Self::open`] would find one. This runs and writes nothing.
    pub fn encloses(workdir: &Utf8Path) -> bool {
        !matches!(enclosing_root(workdir), Ok(None))
    }

    /// The top of the work tree around the absolute path `directory`. This runs and writes nothing.
    pub fn root_of(directory: &Utf8Path) -> Result<Option<&Utf8Path>, Error> {
        enclosing_root(directory)
    }

    /// The [`prefix`](Self::prefix) that `directory` would have. This runs and writes nothing.
    pub fn prefix_of(directory: &Utf8Path) -> Option<Utf8PathBuf> {
        let directory = directory.canonicalize_utf8().ok()?;
        Some(directory.strip_prefix(enclosing_root(&directory).ok()??).ok()?.into())
    }

    /// Puts new objects in the scratch directory, so that the repository is only read.
    #[must_use]
    pub fn read_only(self) -> Self {
        Self::of(StandIn { keeps_objects: false, ..self.stand_in }, self.prefix)
    }

    /// Sets what ends each later git command early.
    pub fn limit(&self, limit: GitLimit) {
        self.stand_in.git.limit(limit);
    }

    /// The top of the work tree.
    pub fn root(&self) -> &Utf8Path {
        self.stand_in.git.root()
    }

    /// The workdir, relative to the root.
    pub fn prefix(&self) -> &Utf8Path {
        &self.prefix
    }

    /// Whether git ignores the workdir, so that no tree covers the work.
    pub fn ignores_workdir(&self) -> bool {
        self.stand_in.frozen.ignores_workdir
    }

    /// Starts a run's work, or its work after a halt. The files that are untracked now are the
    /// user's, except those that the run itself has added.
    pub fn begin(&self) -> Result<Survey, Error> {
        self.survey_as(NewFiles::Users)
    }

    /// The files as they are now.
    pub fn survey(&self) -> Result<Survey, Error> {
        self.survey_as(NewFiles::Runs)
    }

    /// Only the tree of [`Self::survey`].
    pub fn tree(&self) -> Result<String, Error> {
        self.scan(NewFiles::Runs)
    }

    /// The tree of all the files, with those that the index tells git to pass over. None is stored.
    pub fn tree_on_disk(&self) -> Result<String, Error> {
        self.scan(NewFiles::Everyones)
    }

    /// What became of the files under the workdir, from [`Self::begin`] to the latest tree.
    pub fn change(&self) -> Result<Vec<FileChange>, Error> {
        let (tree, _) = self.last_tree()?;
        let State { top, forbidden, .. } = &mut *self.state();
        let since = top.staging.as_ref().and_then(|staging| staging.memory.since.clone());
        let Some(since) = since else { return Ok(Vec::new()) };
        let all = top.differences([Some(&since), Some(&tree)], true)?;
        let counts = |file: &&Difference| {
            self.is_in_workdir(file) && !forbidden.contains(Utf8Path::new(&file.name()))
        };
        Ok(all.iter().filter(counts).map(Difference::recorded).collect())
    }

    /// Keeps files that the run must not change out of [`Self::change`]. Their `names` are relative
    /// to the workdir.
    pub fn leave_out_of_change<'a>(&self, names: impl IntoIterator<Item = &'a str>) {
        self.state().forbidden.extend(names.into_iter().map(|name| self.prefix.join(name)));
    }

    /// Saves what a resume needs, and frees the rest of the working files.
    pub fn put_away(&self) -> Result<(), Error> {
        let mut state = self.state();
        state.last = None;
        state.top.put_away()
    }

    /// The commit that is checked out; `None` on a branch that has none yet.
    pub fn head(&self) -> Result<Option<String>, Error> {
        self.stand_in.resolve("HEAD")
    }

    /// The tree of a commit, tag or tree.
    pub fn tree_of(&self, revision: &str) -> Result<String, Error> {
        let object = self.stand_in.resolve(revision)?;
        let tree = object.map(|object| self.stand_in.tree_of(&object)).transpose()?;
        tree.flatten().ok_or_else(|| Error::UnknownRevision {
            root: self.root().into(),
            revision: revision.into(),
        })
    }

    /// The tree that a run with this `beside` signs for the files of `tree`, which is a commit's or,
    /// with `on_disk`, what [`Self::tree_on_disk`] gave.
    pub fn as_signed(
        &self,
        tree: &str,
        beside: &BesideTree,
        on_disk: bool,
    ) -> Result<String, Error> {
        AsSigned::new(beside, on_disk).tree(&mut self.state().top, tree)
    }

    /// The files that differ between two trees. A submodule stands for its files, unless it is not
    /// checked out or lacks one of the two commits.
    pub fn differences(&self, from_tree: &str, to_tree: &str) -> Result<Vec<Difference>, Error> {
        self.state().top.differences([Some(from_tree), Some(to_tree)], false)
    }

    /// The names of the [`Self::differences`], relative to the root.
    pub fn changed(&self, from_tree: &str, to_tree: &str) -> Result<Vec<String>, Error> {
        Ok(self.differences(from_tree, to_tree)?.iter().map(Difference::name).collect())
    }

    /// Whether a file is under the workdir.
    pub fn is_in_workdir(&self, difference: &Difference) -> bool {
        as_path(&difference.path).starts_with(&self.prefix)
    }

    /// The change from `from_tree` to the files as they are now, as a patch of bounded length.
    pub fn diff(&self, from_tree: &str) -> Result<String, Error> {
        let differences = self.differences(from_tree, &self.tree()?)?;
        let top = &self.state().top;
        let hidden = hidden(top, self.prefix.as_str().as_bytes())?;
        patch(top, differences, &hidden, &removed_untracked(top))
    }

    /// What has become ignored since the start, or been put in `.modelgov`, as of the latest tree.
    /// A directory stands for the files in it.
    pub fn newly_ignored(&self) -> Result<Vec<String>, Error> {
        let hidden = hidden(&self.state().top, self.prefix.as_str().as_bytes())?;
        Ok(hidden.iter().map(|it| name_of(&it.path)).collect())
    }

    /// The files that differ between `from_tree` and the latest tree, and that a test runner takes
    /// its settings from or that are among the `named`, which are relative to the workdir.
    pub fn steering(&self, from_tree: &str, named: &[&str]) -> Result<Vec<String>, Error> {
        // An earlier release kept no copy of its first tree, so after `git gc` only `HEAD` is left.
        let from_tree = match self.stand_in.tree_of(from_tree)? {
            Some(tree) => Some(tree),
            None => self.stand_in.head()?.map(|(_, tree)| tree),
        };
        let (tree, _) = self.last_tree()?;
        let differences =
            self.state().top.differences([from_tree.as_deref(), Some(&tree)], false)?;
        let paths = differences.into_iter().map(|it| it.path);
        let paths: Vec<_> = paths.chain(removed_untracked(&self.state().top)).collect();
        let named: Vec<_> = named.iter().map(|name| self.prefix.join(name)).collect();
        let is_named = |path: &[u8]| {
            let parts =
                |it: &'_ Utf8PathBuf| it.iter().filter(|part| *part != ".").eq(as_path(path));
            named.iter().any(parts)
        };
        // Runners also look in the directories above the workdir, but not in those beside it.
        let is_near = |path: &Path| {
            path.starts_with(&self.prefix)
                || path.parent().is_some_and(|above| self.prefix.starts_with(above))
        };
        let steers =
            |path: &&Vec<u8>| is_named(path) || steers_tests(path) && is_near(as_path(path));
        Ok(paths.iter().filter(steers).map(|path| name_of(path)).collect())
    }

    /// Whether the user's index has this file, whose path is relative to the workdir.
    pub fn tracks(&self, path: &Utf8Path) -> Result<bool, Error> {
        let git = self.stand_in.git.local(["-c", "core.fsmonitor=false", "--literal-pathspecs"]);
        let path = Utf8Path::new(".").join(&self.prefix).join(path);
        // Git refuses a path that leads out of the work tree.
        let (listing, _) = git.args(["ls-files", "--", path.as_str()]).finish()?;
        Ok(!listing.is_empty())
    }

    /// The frozen excludes, to which a walk adds the `.gitignore` files that it meets.
    pub(super) fn rules(&self) -> Result<IgnoreRules, Error> {
        self.state().top.rules_for_a_walk()
    }

    /// The latest tree, and a moment before it was taken.
    pub(super) fn last_tree(&self) -> Result<(String, Moment), Error> {
        if self.state().last.is_none() {
            self.tree()?;
        }
        Ok(self.state().last.clone().expect("a scan sets it"))
    }

    /// What `HEAD` holds of the workdir: the commit itself, or the tree of that subdirectory.
    pub(super) fn head_of_workdir(&self) -> Result<Option<String>, Error> {
        match self.prefix.as_str() {
            "" => self.head(),
            prefix => self.stand_in.resolve(&format!("HEAD:{prefix}")),
        }
    }

    /// Those of the regular files at `paths` whose content is not what it was when `tree` was taken.
    pub(super) fn differing<'a>(
        &self,
        tree: &str,
        paths: Vec<&'a OsStr>,
    ) -> Result<Vec<&'a OsStr>, Error> {
        if paths.is_empty() {
            return Ok(paths);
        }
        let mut held: HashMap<_, _> = self.stand_in.files_of(tree)?.into_iter().collect();
        if let Some(staging) = &self.state().top.staging {
            let untracked = staging.memory.untracked.0.iter();
            held.extend(
                untracked.filter_map(|(path, it)| Some((path.clone(), it.left_out.clone()?))),
            );
        }
        let known = paths.iter().map(|path| path.as_bytes().to_vec());
        let known: Vec<_> =
            known.filter(|path| held.get(path).and_then(FileState::id).is_some()).collect();
        let now: HashMap<_, _> = self.stand_in.hash(&known)?.into_iter().collect();
        let differs = |path: &&OsStr| {
            let [held, now] = [&held, &now].map(|it| it.get(path.as_bytes()).map(FileState::id));
            now.is_none() || now != held
        };
        Ok(paths.into_iter().filter(differs).collect())
    }

    fn survey_as(&self, new_files: NewFiles) -> Result<Survey, Error> {
        let (tree, head) = both(|| self.scan(new_files), || self.stand_in.head())?;
        let head = head.map(|(commit, committed)| (commit, committed == tree));
        Ok(Survey { tree, head, beside: beside(&self.state().top) })
    }

    fn scan(&self, new_files: NewFiles) -> Result<String, Error> {
        let (mut state, began) = (self.state(), Moment::now());
        state.last = None;
        let tree = state.top.scan(new_files)?;
        state.last = Some((tree.clone(), began));
        Ok(tree)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The user's untracked files that the run has changed and that the latest tree does not hold.
fn removed_untracked(top: &WorkTree) -> Vec<Vec<u8>> {
    let each = top.scanned().into_iter().flat_map(|(work_tree, staging)| {
        let memory = &staging.memory;
        let changed = memory.untracked.0.iter().filter(|(_, entry)| entry.left_out.is_none());
        let removed = changed.filter(|(path, _)| !memory.added.contains(*path));
        removed.map(|(path, _)| [&*work_tree.prefix, path].concat())
    });
    each.collect()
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
        if is_repository(directory.as_ref())? {
            return Ok(Some(directory));
        }
    }
    Ok(None)
}
