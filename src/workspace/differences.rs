//! Compares two trees file by file, with a submodule standing for its files.

use std::collections::BTreeMap;

use camino::Utf8Path;

use super::{
    error::Error,
    git::{Git, GitCommand, items},
    kinds::name_of,
    stand_in::{GITLINK, GitPath, state_in},
};
use crate::model::{FileChange, FileState, path_digest};

/// A commit can name itself as its own submodule.
const DEEPEST_SUBMODULE: usize = 8;

/// A listing of differences that no setting can shorten.
pub(crate) const RAW_DIFF: [&str; 6] =
    ["diff-tree", "-r", "-z", "--raw", "--no-renames", "--ignore-submodules=none"];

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

    /// Whether it is a submodule whose files could not be compared.
    pub fn is_submodule(&self) -> bool {
        gitlink(&self.before).or(gitlink(&self.after)).is_some()
    }

    /// It as a ledger holds it.
    pub fn recorded(&self) -> FileChange {
        let (before, after) = (self.before.clone(), self.after.clone());
        FileChange { path: path_digest(&self.path), before, after }
    }
}

/// Each file's state in the first tree and in the second.
pub(super) type Pairs = BTreeMap<GitPath, [FileState; 2]>;

/// Two commits or trees, where `None` is the empty tree.
pub(super) type Sides<'a> = [Option<&'a str>; 2];

/// A repository whose trees can be read.
pub(super) trait Trees {
    fn git(&self) -> GitCommand<'_>;

    /// Adds what the trees themselves do not tell.
    fn amend(&self, _: &mut Pairs) {}

    /// The [`differences`] in the repository at `path`, if there is one.
    fn inside(&mut self, path: &[u8], sides: Sides) -> Result<Option<Vec<Difference>>, Error>;
}

pub(super) fn differences(trees: &mut impl Trees, sides: Sides) -> Result<Vec<Difference>, Error> {
    let mut pairs = if sides[0] == sides[1] { Pairs::new() } else { pairs(trees, sides)? };
    trees.amend(&mut pairs);
    let mut all = Vec::new();
    for (path, mut states) in pairs {
        let inside = match states.each_ref().map(gitlink) {
            [None, None] => None,
            commits => match trees.inside(&path, commits) {
                // It lacks one of the commits.
                Err(Error::Git { .. }) => None,
                inside => inside?,
            },
        };
        if let Some(inside) = inside {
            let from_here = |inner: &Difference| [&path[..], b"/", &inner.path].concat();
            all.extend(inside.into_iter().map(|it| Difference { path: from_here(&it), ..it }));
            // What is left is a plain file that the submodule replaced, or was replaced by.
            for state in states.iter_mut().filter(|state| gitlink(state).is_some()) {
                *state = FileState::Absent;
            }
        }
        let [before, after] = states;
        all.extend((before != after).then_some(Difference { path, before, after }));
    }
    Ok(all)
}

fn pairs(trees: &impl Trees, sides: Sides) -> Result<Pairs, Error> {
    let empty = || trees.git().args(["hash-object", "-t", "tree", "--stdin"]).line();
    let [from, to] = sides.map(|side| side.map_or_else(empty, |id| Ok(id.into())));
    let listing =
        trees.git().args(RAW_DIFF).args(["--end-of-options", &from?, &to?, "--"]).output()?;
    // Each pair of items is `:MODE MODE ID ID STATUS` and the path.
    let pair = |pair: &[&[u8]]| {
        let state = |mode, id| state_in(&pair[0][1..], mode, id);
        Ok((pair[1].to_vec(), [state(0, 2)?, state(1, 3)?]))
    };
    items(&listing).collect::<Vec<_>>().chunks_exact(2).map(pair).collect()
}

/// The id, if this is a nested repository.
pub(super) fn gitlink(state: &FileState) -> Option<&str> {
    state.id().filter(|_| matches!(state, FileState::Known { mode: GITLINK, .. }))
}

impl Git {
    /// The files that differ between two commits or trees. A submodule stands for its files, if its
    /// repository is here and has the commits. This reads only objects, and runs no filter.
    pub fn differences(&self, from: &str, to: &str) -> Result<Vec<Difference>, Error> {
        differences(&mut Committed { git: self.clone(), depth: 0 }, [Some(from), Some(to)])
    }
}

struct Committed {
    git: Git,
    depth: usize,
}

impl Trees for Committed {
    fn git(&self) -> GitCommand<'_> {
        self.git.local(["-c", "core.fsmonitor=false"])
    }

    fn inside(&mut self, path: &[u8], sides: Sides) -> Result<Option<Vec<Difference>>, Error> {
        let path = str::from_utf8(path).ok().filter(|_| self.depth < DEEPEST_SUBMODULE);
        let (root, Some(path)) = (self.git.root(), path.map(Utf8Path::new)) else {
            return Ok(None);
        };
        // Git keeps a submodule's repository even when it is deleted, or this work tree has none.
        let common = root.join(self.git().args(["rev-parse", "--git-common-dir"]).line()?);
        let places = [(root.join(path), ".git"), (common.join("modules").join(path), "HEAD")];
        let mut repositories = places.iter().filter(|(place, marker)| place.join(marker).exists());
        Ok(repositories.find_map(|(place, _)| {
            let git = self.git.in_directory(place);
            differences(&mut Self { git, depth: self.depth + 1 }, sides).ok()
        }))
    }
}
