//! What a signed tree leaves out, and how a commit's tree is held to it.

use std::collections::HashMap;

use super::{
    differences::gitlink, error::Error, frozen::Origin, kinds::name_of, stand_in::GITLINK,
    work_tree::WorkTree,
};
use crate::model::{BesideTree, Digest, FileState, UntrackedFile, path_digest};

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
        let is_edited = self.on_disk && nested.is_some_and(|nested| nested.is_edited);
        if !was_edited && !is_edited {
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
