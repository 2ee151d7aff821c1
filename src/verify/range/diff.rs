//! The files that differ between two commits or trees, with a submodule standing for its files.

use camino::Utf8Path;

use crate::{
    model::FileState,
    workspace::{Error, Git},
};

/// Git's mode for a submodule's commit.
const SUBMODULE: u32 = 0o160000;

/// A commit can name itself as its own submodule.
const DEEPEST_SUBMODULE: usize = 8;

/// One file that differs.
#[derive(Clone, Debug)]
pub(super) struct ChangedFile {
    /// From the top of the repository, as git spells it.
    pub path: Vec<u8>,
    pub before: FileState,
    pub after: FileState,
}

impl ChangedFile {
    /// Whether it is a submodule whose files could not be compared.
    pub fn is_submodule(&self) -> bool {
        commit_of(&self.before).or(commit_of(&self.after)).is_some()
    }
}

fn commit_of(state: &FileState) -> Option<&str> {
    state.id().filter(|_| matches!(state, FileState::Known { mode: SUBMODULE, .. }))
}

/// It reads only objects, so it needs no checkout and runs no filter.
pub(super) fn changed_files(git: &Git, from: &str, to: &str) -> Result<Vec<ChangedFile>, Error> {
    compare(git, from, to, 0)
}

fn compare(git: &Git, from: &str, to: &str, depth: usize) -> Result<Vec<ChangedFile>, Error> {
    let listing = git.local(DIFF_TREE).args(["--end-of-options", from, to, "--"]).output()?;
    let mut files = Vec::new();
    // Each pair of items is `:MODE MODE ID ID STATUS` and the path.
    for pair in listing.split(|byte| *byte == 0).collect::<Vec<_>>().chunks_exact(2) {
        let fields = String::from_utf8_lossy(&pair[0][1..]);
        let fields: Vec<_> = fields.split(' ').collect();
        let state = |side: usize| {
            let state = fields.get(side + 2).map(|id| FileState::from_git(fields[side], id));
            state
                .and_then(Result::ok)
                .ok_or_else(|| git.error("git printed a diff of another shape"))
        };
        let mut file = ChangedFile { path: pair[1].into(), before: state(0)?, after: state(1)? };
        if file.is_submodule()
            && depth < DEEPEST_SUBMODULE
            && let Some(inside) = inside(git, &file, depth)?
        {
            let path_of = |inner: &ChangedFile| [&file.path[..], b"/", &inner.path].concat();
            files.extend(inside.into_iter().map(|it| ChangedFile { path: path_of(&it), ..it }));
            // What is left is a plain file that the submodule replaced, or was replaced by.
            for state in
                [&mut file.before, &mut file.after].into_iter().filter(|it| commit_of(it).is_some())
            {
                *state = FileState::Absent;
            }
        }
        files.extend(Some(file).filter(|file| file.before != file.after));
    }
    Ok(files)
}

/// A raw listing that no setting can shorten.
pub(super) const DIFF_TREE: [&str; 8] = [
    "-c",
    "core.fsmonitor=false",
    "diff-tree",
    "-r",
    "-z",
    "--raw",
    "--no-renames",
    "--ignore-submodules=none",
];

/// The files that differ inside a submodule, if its repository is here and has the commits.
fn inside(git: &Git, file: &ChangedFile, depth: usize) -> Result<Option<Vec<ChangedFile>>, Error> {
    let Ok(path) = str::from_utf8(&file.path).map(Utf8Path::new) else { return Ok(None) };
    // Git keeps a submodule's repository even when it is deleted, or this work tree has none.
    let common = git.root().join(git.local(["rev-parse", "--git-common-dir"]).line()?);
    let places = [(git.root().join(path), ".git"), (common.join("modules").join(path), "HEAD")];
    let mut repositories = places.iter().filter(|(place, marker)| place.join(marker).exists());
    Ok(repositories.find_map(|(place, _)| {
        let nested = git.in_directory(place);
        let empty = nested.local(["hash-object", "-t", "tree", "--stdin"]).line().ok()?;
        let [from, to] =
            [&file.before, &file.after].map(|state| commit_of(state).unwrap_or(&empty));
        compare(&nested, from, to, depth + 1).ok()
    }))
}
