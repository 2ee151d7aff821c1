//! What git says about a range: its files, and when the base last changed each.

use std::collections::{BTreeSet, HashMap};

use camino::Utf8PathBuf;
use jiff::Timestamp;

use crate::{
    archive::ArchiveError,
    fs::{At, if_present},
    workspace::{self, Difference, Git, RAW_DIFF},
};

/// Why a range cannot be judged.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant and fields are")]
pub enum RangeError {
    #[error("`{0}` is not a range; write BASE..HEAD, such as origin/main..HEAD")]
    Malformed(String),

    #[error(
        "`{0}` names no commit here; check the name, or fetch it: `git fetch origin BRANCH:refs/remotes/origin/BRANCH`"
    )]
    UnknownRevision(String),

    #[error(
        "the two ends of {0} have no commit in common; give the branch that this one began from"
    )]
    Unrelated(String),

    #[error("this clone is too shallow to show {0}; run `git fetch --unshallow`")]
    Shallow(&'static str),

    #[error(
        "this partial clone lacks the trees of the range; run `git fetch --refetch --filter=blob:none`"
    )]
    Treeless,

    #[error(transparent)]
    Git(workspace::Error),

    #[error(transparent)]
    Archive(#[from] ArchiveError),
}

impl From<workspace::Error> for RangeError {
    fn from(error: workspace::Error) -> Self {
        match error {
            workspace::Error::Git { said, .. } if said.contains("from promisor remote") => {
                Self::Treeless
            }
            error => Self::Git(error),
        }
    }
}

/// Two commits, and the files that the second has changed since it left the first.
#[derive(Debug)]
pub struct CommitRange {
    pub(super) git: Git,
    /// As the user wrote it.
    pub(super) name: String,
    pub(super) base: String,
    pub(super) head: String,
    pub(super) head_tree: String,
    pub(super) merge_base: String,
    pub(super) files: Vec<Difference>,
}

/// A commit of the base that changed a file.
#[derive(Clone, Debug)]
pub(super) struct BaseChange {
    /// The committer's time, in seconds since 1970.
    pub second: i64,
    pub commit: String,
}

impl CommitRange {
    /// Reads `BASE..HEAD` in the repository whose top `git` runs in. An end that is left out is `HEAD`.
    pub fn find(git: Git, name: &str) -> Result<Self, RangeError> {
        let ends = name.split_once("...").or_else(|| name.split_once(".."));
        let ends = ends.filter(|ends| *ends != ("", ""));
        let (base, head) = ends.ok_or_else(|| RangeError::Malformed(name.into()))?;
        let resolve = |revision: &str, kind: &str| {
            let revision = if revision.is_empty() { "HEAD" } else { revision };
            let options =
                ["-c", "core.fsmonitor=false", "rev-parse", "-q", "--verify", "--end-of-options"];
            let found = git.local(options).args([format!("{revision}^{{{kind}}}")]).ask()?;
            found.ok_or_else(|| RangeError::UnknownRevision(revision.into()))
        };
        let (base, head) = (resolve(base, "commit")?, resolve(head, "commit")?);
        let Some(merge_base) = git.local(["merge-base", &base, &head]).ask()? else {
            return Err(match shallow_commits(&git)?.is_empty() {
                true => RangeError::Unrelated(name.into()),
                false => RangeError::Shallow("where the two ends of the range meet"),
            });
        };
        let (head_tree, files) = (resolve(&head, "tree")?, git.differences(&merge_base, &head)?);
        Ok(Self { git, name: name.into(), base, head, head_tree, merge_base, files })
    }

    /// The directories that a run which changed one of the files can have had as its workdir.
    pub fn possible_workdirs(&self) -> BTreeSet<Utf8PathBuf> {
        let above = self.files.iter().flat_map(|file| directories_above(&file.path));
        let above: BTreeSet<_> = above.filter_map(|path| str::from_utf8(path).ok()).collect();
        let root = self.git.root();
        above.into_iter().map(|directory| root.join(directory)).chain([root.into()]).collect()
    }

    /// For each file, the base's changes to it from `since` on, newest first.
    pub(super) fn base_changes(
        &self,
        since: Timestamp,
    ) -> Result<Vec<Vec<BaseChange>>, RangeError> {
        // `--since` would stop at the first commit with an older date, and miss any behind it.
        let history = self.git.local(["rev-list", "--timestamp", &self.base, "--"]).line()?;
        let commits = history.lines().filter_map(|line| {
            let (second, id) = line.split_once(' ')?;
            Some((id, second.parse().ok().filter(|second| *second >= since.as_second())?))
        });
        let commits: HashMap<&str, i64> = commits.collect();
        if shallow_commits(&self.git)?.lines().any(|id| commits.contains_key(id)) {
            return Err(RangeError::Shallow("what the base has changed since the runs began"));
        }
        let input: String = commits.keys().flat_map(|id| [id, "\n"]).collect();
        let command = self
            .git
            .local(["-c", "core.fsmonitor=false"])
            .args(RAW_DIFF)
            .args(["--stdin", "-c", "--root"]);
        let listing = command.input(input.into()).output()?;

        // A commit's id is followed by two items for each file: one that starts with `:`, and the path.
        let (mut items, mut commit) = (listing.split(|byte| *byte == 0), None);
        let mut by_path = HashMap::<&[u8], Vec<BaseChange>>::new();
        while let Some(item) = items.next() {
            if !item.starts_with(b":") {
                commit = commits.get_key_value(&*String::from_utf8_lossy(item));
            } else if let (Some(path), Some((&id, &second))) = (items.next(), commit) {
                by_path.entry(path).or_default().push(BaseChange { second, commit: id.into() });
            }
        }
        // For a file inside a submodule, the base's history names only the submodule.
        let changes_to = |file: &Difference| {
            let paths = directories_above(&file.path).chain([&file.path[..]]);
            let mut changes: Vec<_> =
                paths.filter_map(|path| by_path.get(path)).flatten().cloned().collect();
            changes.sort_by_key(|change| std::cmp::Reverse(change.second));
            changes
        };
        Ok(self.files.iter().map(changes_to).collect())
    }

    /// Whether `commit` is `descendant` or behind it, if this repository can tell.
    pub(super) fn is_behind(&self, commit: &str, descendant: &str) -> Option<bool> {
        let options = ["merge-base", "--is-ancestor", "--end-of-options", commit, descendant];
        self.git.local(options).answer().ok().map(|answer| answer.is_some())
    }
}

fn directories_above(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    memchr::memchr_iter(b'/', path).map(|end| &path[..end])
}

/// The commits whose parents a shallow clone lacks, one on each line.
fn shallow_commits(git: &Git) -> Result<String, RangeError> {
    let path = git.root().join(git.local(["rev-parse", "--git-path", "shallow"]).line()?);
    let text = if_present(std::fs::read_to_string(&path)).at(&path);
    Ok(text.map_err(workspace::Error::from)?.unwrap_or_default())
}
