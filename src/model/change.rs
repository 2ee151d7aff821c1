//! What a run did to the files of a repository.

use std::{borrow::Cow, fmt, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::{Digest, is_default};

/// The most files in one [`ChangePart`], which keeps its record near 1 MiB.
const FILES_PER_PART: usize = 4096;

/// What stands for a file in a ledger: the SHA-256 of its path from the top of the repository, as
/// git spells it. Inside a submodule, the path starts with the submodule's.
pub fn path_digest(path: impl AsRef<[u8]>) -> Digest {
    Digest::of(path)
}

/// A file at one moment. It is written as `absent`, `unknown` or `MODE ID`, as git prints those.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum FileState {
    /// There was no such file.
    #[default]
    Absent,
    /// It was untracked, and too large to hash or not readable. It matches no content.
    Unknown,
    /// What a commit would hold.
    Known {
        /// `0o100644`, `0o100755`, `0o120000`, or `0o160000` for a submodule that is not checked out.
        mode: u32,
        /// Git's id of the content, as 40 or 64 hex digits.
        id: String,
    },
}

/// Text that is not a [`FileState`].
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected `absent`, `unknown`, or git's mode and id of a file")]
pub struct InvalidFileState;

impl FileState {
    /// From the mode and the id as git prints them. A mode of zeros is a file that is absent.
    pub fn from_git(mode: &str, id: &str) -> Result<Self, InvalidFileState> {
        match u32::from_str_radix(mode, 8) {
            Ok(0) => Ok(Self::Absent),
            Ok(mode) if is_object_id(id) => Ok(Self::Known { mode, id: id.into() }),
            _ => Err(InvalidFileState),
        }
    }

    /// Git's id of the content, if it is known.
    pub fn id(&self) -> Option<&str> {
        match self {
            Self::Known { id, .. } => Some(id),
            Self::Absent | Self::Unknown => None,
        }
    }
}

impl fmt::Display for FileState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Absent => f.write_str("absent"),
            Self::Unknown => f.write_str("unknown"),
            Self::Known { mode, id } => write!(f, "{mode:06o} {id}"),
        }
    }
}

impl FromStr for FileState {
    type Err = InvalidFileState;

    fn from_str(text: &str) -> Result<Self, InvalidFileState> {
        match (text, text.split_once(' ')) {
            ("absent", _) => Ok(Self::Absent),
            ("unknown", _) => Ok(Self::Unknown),
            (_, Some((mode, id))) => Self::from_git(mode, id),
            (_, None) => Err(InvalidFileState),
        }
    }
}

impl TryFrom<String> for FileState {
    type Error = InvalidFileState;

    fn try_from(text: String) -> Result<Self, InvalidFileState> {
        text.parse()
    }
}

impl From<FileState> for String {
    fn from(state: FileState) -> Self {
        state.to_string()
    }
}

impl JsonSchema for FileState {
    fn schema_name() -> Cow<'static, str> {
        "FileState".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let pattern = "^(absent|unknown|[0-7]{6} ([0-9a-f]{40}|[0-9a-f]{64}))$";
        json_schema!({ "type": "string", "pattern": pattern })
    }
}

/// One file that differed between a start or a resume and the next halt.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FileChange {
    /// The SHA-256 of its path from the top of the repository.
    pub path: Digest,
    /// What it was.
    pub before: FileState,
    /// What it became.
    pub after: FileState,
}

/// A file that the check could see and that a tree leaves out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct UntrackedFile {
    /// The SHA-256 of its path from the top of the repository.
    pub path: Digest,
    /// What a commit may hold there.
    pub state: FileState,
}

/// What a commit may hold, or holds in another form, and still be the tree that a run signed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BesideTree {
    /// The untracked files that the run left alone. A commit may hold any that was hashed.
    pub untracked: Vec<UntrackedFile>,
    /// The submodules whose files were not those of their commit. For each, the signed tree holds
    /// the id of the files' own tree where a commit holds the submodule's commit.
    pub edited_submodules: Vec<Digest>,
}

/// Files that a person should look at before trusting a green check, named from the top of the
/// repository. A long list ends with how many more there are.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FileNotes {
    /// Changed files that are the check's script, or hold a test runner's settings.
    #[serde(default, skip_serializing_if = "is_default")]
    pub steering: Vec<String>,
    /// Files and directories that git has come to ignore, or that were put in `.modelgov`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignored: Vec<String>,
    /// Files that changed after the last check had begun.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unchecked: Vec<String>,
}

/// A piece of what a run records about its files, small enough for one record. The pieces come
/// just before the halt that they belong to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ChangePart {
    /// Whether it goes with the tree at the start instead, and follows the first record.
    #[serde(default, skip_serializing_if = "is_default")]
    pub at_start: bool,
    /// Files under the workdir that changed since the start, or since the resume after a halt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub changed: Vec<FileChange>,
    /// Untracked files that the tree leaves out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub untracked: Vec<UntrackedFile>,
    /// The paths, as digests, of the submodules whose files were not those of their commit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub edited_submodules: Vec<Digest>,
    /// What a person should look at.
    #[serde(default, skip_serializing_if = "is_default")]
    pub notes: FileNotes,
    /// Whether the run succeeded with another tree than the one that its last check began on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub moved_since_check: bool,
}

impl ChangePart {
    /// The pieces that record `changed` and `beside`. There are none if both are empty.
    pub fn split(at_start: bool, changed: &[FileChange], beside: &BesideTree) -> Vec<Self> {
        fn piece<T: Clone>(all: &[T], index: usize) -> Vec<T> {
            all.chunks(FILES_PER_PART).nth(index).unwrap_or_default().to_vec()
        }
        let BesideTree { untracked, edited_submodules } = beside;
        let longest = changed.len().max(untracked.len()).max(edited_submodules.len());
        let part = |index| Self {
            at_start,
            changed: piece(changed, index),
            untracked: piece(untracked, index),
            edited_submodules: piece(edited_submodules, index),
            ..Self::default()
        };
        (0..longest.div_ceil(FILES_PER_PART)).map(part).collect()
    }
}

/// A run's change, put together from its [`ChangePart`]s.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Change {
    /// Oldest first. A run that was resumed can list a file once for each halt, and where someone
    /// edited it in between, one entry's `after` is not the next one's `before`.
    pub files: Vec<FileChange>,
    /// What goes with the tree at the start.
    pub base: BesideTree,
    /// What goes with the tree of the last halt.
    pub result: BesideTree,
    /// What the last halt found worth a look.
    pub notes: FileNotes,
    /// Whether the tree of the last halt is not the one that the passing check began on.
    pub moved_since_check: bool,
    /// The pieces for a halt that is yet to be recorded.
    pending: Vec<ChangePart>,
}

impl Change {
    /// Takes in one piece.
    pub fn add(&mut self, part: &ChangePart) {
        if part.at_start {
            self.base.extend(part);
        } else {
            self.pending.push(part.clone());
        }
    }

    /// The run has halted, so the pieces before that halt are complete.
    pub fn halt(&mut self) {
        (self.result, self.notes, self.moved_since_check) = Default::default();
        for part in std::mem::take(&mut self.pending) {
            self.result.extend(&part);
            self.files.extend(part.changed);
            self.moved_since_check |= part.moved_since_check;
            if !is_default(&part.notes) {
                self.notes = part.notes;
            }
        }
    }

    /// The run has resumed. Pieces that a crash parted from their halt will be recorded again.
    pub fn resume(&mut self) {
        self.pending.clear();
    }
}

impl BesideTree {
    fn extend(&mut self, part: &ChangePart) {
        self.untracked.extend_from_slice(&part.untracked);
        self.edited_submodules.extend_from_slice(&part.edited_submodules);
    }
}

/// Whether `text` is an id as git prints one. Only such text may go from a ledger to git.
pub fn is_object_id(text: &str) -> bool {
    let is_digit = |byte: u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    matches!(text.len(), 40 | 64) && text.bytes().all(is_digit)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edits(count: usize) -> Vec<FileChange> {
        let known = |digit: &str| FileState::from_git("100644", &digit.repeat(64)).unwrap();
        let edit = |n: usize| FileChange {
            path: path_digest(n.to_string()),
            before: known("a"),
            after: known("b"),
        };
        (0..count).map(edit).collect()
    }

    #[test]
    fn a_large_change_fits_its_records_and_comes_back_whole() {
        let (edits, mut change) = (edits(70_000), Change::default());
        for part in ChangePart::split(false, &edits, &BesideTree::default()) {
            let line = serde_json::to_string(&part).unwrap();
            assert!(line.len() < 2 << 20);
            change.add(&serde_json::from_str(&line).unwrap());
        }
        change.halt();
        assert!(change.files == edits);
    }

    #[test]
    fn pieces_without_their_halt_do_not_count() {
        let (part, mut change) =
            (ChangePart { changed: edits(1), ..ChangePart::default() }, Change::default());
        change.add(&part);
        change.resume();
        change.add(&part);
        assert_eq!(change.files, []);
        change.halt();
        assert_eq!(change.files, edits(1));
    }

    #[test]
    fn only_an_id_can_follow_a_mode() {
        for text in ["", "100644", "100644 --all", &format!("rw {}", "a".repeat(40))] {
            assert_eq!(text.parse::<FileState>(), Err(InvalidFileState));
        }
    }
}
