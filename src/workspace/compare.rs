//! Compares trees file by file, inside nested repositories too.

use std::collections::{BTreeMap, HashMap};

use super::{
    error::Error,
    frozen::Origin,
    git::items,
    kinds::name_of,
    stand_in::{GITLINK, GitPath},
    work_tree::WorkTree,
};
use crate::model::{BesideTree, Digest, FileChange, FileState, UntrackedFile, path_digest};

/// One file that is not the same in two trees.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    /// From the top of the repository, as git spells it.
    pub path: Vec<u8>,
    /// What the first tree holds.
    pub before: FileState,
    /// What the second holds.
    pub after: FileState,
}

impl Difference {
    /// Its path as text. Bytes that are not text are escaped.
    pub fn name(&self) -> String {
        name_of(&self.path)
    }

    /// It as a ledger holds it.
    pub fn recorded(&self) -> FileChange {
        let (before, after) = (self.before.clone(), self.after.clone());
        FileChange { path: path_digest(&self.path), before, after }
    }
}

type Pairs = BTreeMap<GitPath, (FileState, FileState)>;

/// The files that differ between two trees, where `None` is the empty one. With `untracked`, a file
/// that the first tree left out starts as what it was.
pub(super) fn differences(
    work_tree: &mut WorkTree,
    trees: [Option<&str>; 2],
    untracked: bool,
) -> Result<Vec<Difference>, Error> {
    let mut pairs = pairs(work_tree, trees)?;
    if let Some(staging) = work_tree.staging.as_ref().filter(|_| untracked) {
        for (path, entry) in &staging.memory.untracked.0 {
            let after = pairs.remove(path).map(|(_, after)| after).or(entry.left_out.clone());
            let (after, changed) = (after.unwrap_or_default(), entry.left_out.is_none());
            if after != entry.before || changed && after == FileState::Unknown {
                pairs.insert(path.clone(), (entry.before.clone(), after));
            }
        }
        // An untracked file in a nested repository is in neither of its trees.
        for (path, state) in &staging.repositories {
            pairs.entry(path.clone()).or_insert_with(|| (state.clone(), state.clone()));
        }
    }
    let mut all = Vec::new();
    for (path, (mut before, mut after)) in pairs {
        if let Some(inside) = inside(work_tree, &path, [&before, &after], untracked)? {
            all.extend(inside);
            for state in [&mut before, &mut after].into_iter().filter(|it| gitlink(it).is_some()) {
                *state = FileState::Absent;
            }
        }
        if before != after {
            all.push(Difference { path: [&*work_tree.prefix, &path].concat(), before, after });
        }
    }
    Ok(all)
}

fn pairs(work_tree: &WorkTree, trees: [Option<&str>; 2]) -> Result<Pairs, Error> {
    let stand_in = &work_tree.stand_in;
    match trees {
        [Some(from), Some(to)] if from != to => {
            let diff = ["diff-tree", "-r", "-z", "--ignore-submodules=none", "--end-of-options"];
            let listing = stand_in.command(diff).args([from, to, "--"]).output()?;
            // Each pair of items is `:MODE MODE ID ID STATUS` and the path.
            let pair = |pair: &[&[u8]]| {
                let state = |mode, id| stand_in.state(&pair[0][1..], mode, id);
                Ok((pair[1].to_vec(), (state(0, 2)?, state(1, 3)?)))
            };
            items(&listing).collect::<Vec<_>>().chunks_exact(2).map(pair).collect()
        }
        [Some(from), None] => {
            let files = stand_in.files_of(from)?.into_iter();
            Ok(files.map(|(path, state)| (path, (state, FileState::Absent))).collect())
        }
        [None, Some(to)] => {
            let files = stand_in.files_of(to)?.into_iter();
            Ok(files.map(|(path, state)| (path, (FileState::Absent, state))).collect())
        }
        _ => Ok(Pairs::new()),
    }
}

/// The differences inside the repository at `path`, if either state is of one that can be read.
fn inside(
    work_tree: &mut WorkTree,
    path: &[u8],
    states: [&FileState; 2],
    untracked: bool,
) -> Result<Option<Vec<Difference>>, Error> {
    let ids = states.map(gitlink);
    if ids == [None, None] {
        return Ok(None);
    }
    let Some(nested) = work_tree.nested_at(path, Origin::Unknown)? else { return Ok(None) };
    if !nested.stand_in.git.root().is_dir() || !nested.stand_in.frozen.objects.is_dir() {
        return Ok(None);
    }
    let mut trees = [None, None];
    for (tree, id) in trees.iter_mut().zip(ids) {
        *tree = id.map(|id| nested.stand_in.tree_of(id)).transpose()?.flatten();
        if tree.is_none() && id.is_some() {
            return Ok(None);
        }
    }
    differences(nested, [trees[0].as_deref(), trees[1].as_deref()], untracked).map(Some)
}

fn gitlink(state: &FileState) -> Option<&str> {
    state.id().filter(|_| matches!(state, FileState::Known { mode: GITLINK, .. }))
}

/// What goes with the tree of the last scan.
pub(super) fn beside(top: &WorkTree) -> BesideTree {
    let mut beside = BesideTree::default();
    for (work_tree, staging) in top.scanned() {
        let prefix = &work_tree.prefix[..];
        beside.untracked.extend(staging.memory.untracked.0.iter().filter_map(|(path, entry)| {
            let state = entry.left_out.clone()?;
            Some(UntrackedFile { path: path_digest([prefix, path].concat()), state })
        }));
        let path = prefix.strip_suffix(b"/").filter(|_| staging.is_edited);
        beside.edited_submodules.extend(path.map(path_digest));
    }
    beside
}

/// Turns a tree into the one that a run with this [`BesideTree`] signs for the same files.
pub(super) struct AsSigned<'a> {
    untracked: HashMap<Digest, &'a FileState>,
    edited_submodules: &'a [Digest],
    /// Whether the tree is that of the last scan, and not of a commit.
    on_disk: bool,
}

impl<'a> AsSigned<'a> {
    pub fn new(beside: &'a BesideTree, on_disk: bool) -> Self {
        let untracked = beside.untracked.iter().map(|file| (file.path, &file.state)).collect();
        Self { untracked, edited_submodules: &beside.edited_submodules, on_disk }
    }

    pub fn tree(&self, work_tree: &mut WorkTree, tree: &str) -> Result<String, Error> {
        if self.untracked.is_empty() && self.edited_submodules.is_empty() {
            return Ok(tree.into());
        }
        let mut edits = Vec::new();
        for (path, held) in work_tree.stand_in.files_of(tree)? {
            let digest = path_digest([&*work_tree.prefix, &path].concat());
            let mut state = match gitlink(&held) {
                Some(id) => self.submodule(work_tree, &path, digest, id)?,
                None => held.clone(),
            };
            let is_untracked = self.on_disk
                && work_tree.staging.as_ref().is_some_and(|it| it.memory.added.contains(&path));
            let is_left_out = self.untracked.get(&digest).is_some_and(|left_out| {
                **left_out == state || is_untracked && **left_out == FileState::Unknown
            });
            if is_left_out {
                state = FileState::Absent;
            }
            if state != held {
                edits.push((path, state));
            }
        }
        work_tree.stand_in.tree_with(tree, &edits)
    }

    fn submodule(
        &self,
        work_tree: &mut WorkTree,
        path: &[u8],
        digest: Digest,
        id: &str,
    ) -> Result<FileState, Error> {
        let link = |id: &str| Ok(FileState::Known { mode: GITLINK, id: id.into() });
        let was_edited = self.edited_submodules.contains(&digest);
        let nested = work_tree.nested.get(path).and_then(|nested| nested.staging.as_ref());
        if !was_edited && !(self.on_disk && nested.is_some_and(|nested| nested.is_edited)) {
            return link(id);
        }
        let name = name_of(&[&work_tree.prefix, path].concat());
        let missing = || Error::SubmoduleMissing { path: name.clone(), commit: id.into() };
        let nested = work_tree.nested_at(path, Origin::Unknown)?.ok_or_else(missing)?;
        let tree = nested.stand_in.tree_of(id)?.ok_or_else(missing)?;
        let tree = self.tree(nested, &tree)?;
        match nested.stand_in.head()? {
            Some((commit, committed)) if !was_edited && committed == tree => link(&commit),
            _ => link(&tree),
        }
    }
}
