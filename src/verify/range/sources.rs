//! Picks out, from any number of runs, the few that are worth authenticating.

use std::{
    collections::{HashMap, HashSet},
    io::{self, BufRead, BufReader, Read},
};

use memchr::memmem::Finder;
use serde::Deserialize;

pub use crate::archive::RunSource;

use super::commits::{CommitRange, RangeError};
use crate::model::is_object_id;
use crate::{
    archive::{Part, read_each},
    ledger,
    model::{Digest, FileChange, FileState, path_digest},
    receipt::{AuthenticityError, PublicKey},
    report::{Detail, RecordedRun},
    workspace::Git,
};

/// What a run did to one file of the range.
#[derive(Clone, Debug)]
pub(super) struct Edit {
    /// The file's place among the range's.
    pub file: usize,
    pub before: FileState,
    pub after: FileState,
}

/// The place of each of the range's files, by the digest of its path.
pub(super) struct FileIndex(HashMap<[u8; 64], usize>);

impl FileIndex {
    pub fn of(range: &CommitRange) -> Self {
        let digests = range.files.iter().map(|file| path_digest(&file.path).hex());
        Self(digests.zip(0..).collect())
    }

    /// `None` for a file that the range does not change.
    pub fn edit(&self, path: Digest, before: &FileState, after: &FileState) -> Option<Edit> {
        Some(Edit { file: *self.0.get(&path.hex())?, before: before.clone(), after: after.clone() })
    }
}

/// What a ledger seems to say. Nobody vouches for it, so it only decides what is read in full.
#[derive(Debug, Default)]
pub(super) struct Preview {
    pub edits: Vec<Edit>,
    /// The trees that it names, if it is in format 1, which records no change.
    pub trees: Vec<String>,
    /// Whether it has more edits or trees than are kept here, so that it must be read in full.
    pub is_partial: bool,
    /// Whether it names the head's tree, so that its check may have passed on that.
    pub names_head: bool,
    /// Why it could not be read to its end.
    pub error: Option<io::Error>,
}

/// How many edits, and how many trees, are kept on a stranger's word.
const MOST_KEPT: usize = 16;

/// Searches ledgers as bytes, which is many times quicker than parsing them.
struct Previewer<'a> {
    index: &'a FileIndex,
    file: Finder<'static>,
    tree: Finder<'static>,
    format_1: Finder<'static>,
    head_tree: Finder<'a>,
}

impl Previewer<'_> {
    fn preview(&self, ledger: io::Result<impl Read>) -> Preview {
        let mut preview = Preview::default();
        preview.error = ledger.and_then(|ledger| self.search(ledger, &mut preview)).err();
        preview
    }

    fn search(&self, ledger: impl Read, preview: &mut Preview) -> io::Result<()> {
        let (mut ledger, mut line, mut format_1) = (BufReader::new(ledger), Vec::new(), None);
        let longest = ledger::LONGEST_RECORD as u64 + 1;
        while !preview.is_partial && ledger.by_ref().take(longest).read_until(b'\n', &mut line)? > 0
        {
            let edits = self.file.find_iter(&line).filter_map(|at| self.edit(&line[at..]));
            preview.edits.extend(edits.take(MOST_KEPT - preview.edits.len()));
            if *format_1.get_or_insert_with(|| self.format_1.find(&line).is_some()) {
                let trees = self.tree.find_iter(&line).filter_map(|at| self.tree(&line[at..]));
                preview.trees.extend(trees.take(MOST_KEPT - preview.trees.len()));
            }
            preview.names_head |= self.head_tree.find(&line).is_some();
            preview.is_partial = preview.edits.len().max(preview.trees.len()) == MOST_KEPT;
            line.clear();
        }
        preview.trees.dedup();
        if preview.trees.len() < 2 {
            preview.trees = Vec::new();
        }
        Ok(())
    }

    /// The id of the tree that `text` begins with.
    fn tree(&self, text: &[u8]) -> Option<String> {
        let id = text[self.tree.needle().len()..].split(|byte| *byte == b'"').next()?;
        str::from_utf8(id).ok().filter(|id| is_object_id(id)).map(String::from)
    }

    /// The edit that `text` begins with, if it is to a file of the range.
    fn edit(&self, text: &[u8]) -> Option<Edit> {
        let file = *self.index.0.get(text[self.file.needle().len()..].first_chunk()?)?;
        let FileChange { before, after, .. } =
            FileChange::deserialize(&mut serde_json::Deserializer::from_slice(text)).ok()?;
        Some(Edit { file, before, after })
    }
}

/// A preview of each of `sources`, in order.
pub(super) fn previews(
    range: &CommitRange,
    sources: &[RunSource],
    index: &FileIndex,
) -> Result<Vec<Preview>, RangeError> {
    let previewer = Previewer {
        index,
        file: Finder::new(br#"{"path":""#),
        tree: Finder::new(br#""tree":""#),
        format_1: Finder::new(br#"{"format":1,"#),
        head_tree: Finder::new(&range.head_tree),
    };
    let sources: Vec<_> = sources.iter().collect();
    let preview = |_, [ledger]: [_; 1]| previewer.preview(ledger);
    Ok(read_each(Some(&range.git), &sources, [Part::Ledger], preview)?)
}

/// What `judge` makes of each of `sources`, in order, once it has been read in full.
pub(super) fn authenticate<T: Send>(
    git: &Git,
    sources: &[&RunSource],
    trusted: &[PublicKey],
    judge: impl Fn(Result<RecordedRun, AuthenticityError>) -> T + Sync,
) -> Result<Vec<T>, RangeError> {
    Ok(read_each(Some(git), sources, [Part::Receipt, Part::Ledger], |_, [receipt, ledger]| {
        judge(RecordedRun::authentic_from(receipt, ledger, trusted, Detail::Totals))
    })?)
}

/// Those of the trees that `previews` name which the repository has.
pub(super) fn trees_at_hand(
    git: &Git,
    previews: &[Preview],
) -> Result<HashSet<String>, RangeError> {
    let named: HashSet<_> = previews.iter().flat_map(|preview| &preview.trees).collect();
    if named.is_empty() {
        return Ok(HashSet::new());
    }
    let input: String = named.into_iter().flat_map(|id| [id, "\n"]).collect();
    let check = git.local(["cat-file", "--buffer", "--batch-check=%(objectname) %(objecttype)"]);
    let kinds = check.input(input.into()).line()?;
    Ok(kinds.lines().filter_map(|line| line.strip_suffix(" tree")).map(String::from).collect())
}
