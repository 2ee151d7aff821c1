//! The change so far as a patch for a person or a model to read: `{{ diff }}`.
//!
//! No attribute or ignore rule keeps a file out of it, and whatever it leaves out it names.

use std::{
    collections::{BinaryHeap, HashMap},
    fs,
};

use rustix::fs::{Access, FileType, access};
use tempfile::TempDir;

use super::{
    differences::Difference,
    error::Error,
    git::{GitCommand, quoted},
    hidden::Hidden,
    kinds::name_of,
    stamp::{LARGEST_HASHED, Stamp},
    stand_in::{GITLINK, GitPath, SET_ENTRIES, StandIn, WRITE_TREE, alternates, index_info},
    work_tree::WorkTree,
};
use crate::{
    fs::At,
    model::{FileState, text::printable},
    process::Flow,
};

/// The most bytes of patches. Past it the largest go first, so that padding hides no small edit.
const LONGEST: usize = 1 << 20;

/// A newly ignored directory with more files than this is a build or a download, and is only named.
const MOST_HIDDEN_TOGETHER: usize = 50;

/// The most lines that name what is left out or ignored.
const MOST_NOTES: usize = 500;

const TOO_LARGE: &str = "left out, since the diff may have at most 1 MiB";

/// The patch for `differences` and for the `hidden` files, after a line for each thing that it
/// cannot show. `removed` are untracked files, which no tree held.
pub(super) fn patch(
    top: &WorkTree,
    mut differences: Vec<Difference>,
    hidden: &[Hidden],
    removed: &[GitPath],
) -> Result<String, Error> {
    let mut view = View::new(top)?;
    for path in removed {
        view.note(path, "was untracked, and has been removed or ignored");
    }
    for Hidden { path, files } in hidden {
        if files.len() > MOST_HIDDEN_TOGETHER {
            view.note(path, &format!("git now ignores it; its {} files are left out", files.len()));
            continue;
        }
        view.note(path, "git now ignores it, so no commit will hold it");
        let (before, after) = (FileState::Absent, FileState::Unknown);
        let new = Difference { path: Vec::new(), before, after };
        differences
            .extend(files.iter().map(|path| Difference { path: path.clone(), ..new.clone() }));
    }
    let shown = view.gather(differences)?;
    let patches = view.patches(&shown)?;

    let more = view.notes.len().saturating_sub(MOST_NOTES);
    view.notes.truncate(MOST_NOTES);
    view.notes.extend((more > 0).then(|| format!("# and {more} more such files\n")));
    Ok(view.notes.concat() + &patches)
}

/// Objects and indexes that only this patch needs, beside those of every repository.
struct View<'a> {
    stand_in: &'a StandIn,
    scratch: TempDir,
    alternates: String,
    notes: Vec<String>,
}

impl<'a> View<'a> {
    fn new(top: &'a WorkTree) -> Result<Self, Error> {
        let scratch = top.stand_in.scratch()?;
        fs::create_dir(scratch.path().join("objects")).at(scratch.path())?;
        let all = top.opened().into_iter().map(|work_tree| &work_tree.stand_in);
        let alternates = alternates(all.filter(|stand_in| stand_in.frozen.objects.is_dir()));
        Ok(Self { stand_in: &top.stand_in, scratch, alternates, notes: Vec::new() })
    }

    fn git(&self, arguments: &[&str]) -> GitCommand<'a> {
        let command = self.stand_in.command(arguments);
        command
            .env("GIT_OBJECT_DIRECTORY", self.scratch.path().join("objects"))
            .env("GIT_ALTERNATE_OBJECT_DIRECTORIES", &self.alternates)
    }

    fn note(&mut self, path: &[u8], what: &str) {
        self.notes.push(format!("# {}: {what}\n", printable(&name_of(path))));
    }

    /// The differences that can be shown, with their contents at hand.
    fn gather(&mut self, differences: Vec<Difference>) -> Result<Vec<Difference>, Error> {
        let sizes = self.sizes(&differences)?;
        let stored_size = |state: &FileState| match state {
            FileState::Absent | FileState::Known { mode: GITLINK, .. } => Some(0),
            state => sizes.get(state.id()?).copied(),
        };
        // A new attribute can have git store something else than what the check reads.
        let distrusts_stored = differences.iter().any(|it| it.path.ends_with(b".gitattributes"));
        let (mut shown, mut from_disk) = (Vec::new(), Vec::new());
        for mut difference in differences {
            let absolute = self.stand_in.absolute(&difference.path);
            let is_gone = difference.after == FileState::Absent;
            let file = Stamp::of(&absolute)?.filter(|file| {
                file.kind() == FileType::RegularFile && access(&absolute, Access::READ_OK).is_ok()
            });
            let stored = stored_size(&difference.after);
            let file = file.filter(|_| !is_gone && (distrusts_stored || stored.is_none()));
            let sizes = stored_size(&difference.before).zip(file.map(|it| it.size).or(stored));
            match sizes {
                None => self.note(&difference.path, "left out, since git cannot read its content"),
                Some((before, after))
                    if before.max(after) > LARGEST_HASHED
                        || before.abs_diff(after) > LONGEST as u64 =>
                {
                    self.note(&difference.path, TOO_LARGE);
                }
                Some(_) => {
                    if let Some(file) = file {
                        from_disk.push(shown.len());
                        let mode =
                            if file.permissions() & 0o100 == 0 { 0o100_644 } else { 0o100_755 };
                        difference.after = FileState::Known { mode, id: String::new() };
                    }
                    shown.push(difference);
                }
            }
        }
        if !from_disk.is_empty() {
            let paths: Vec<_> = from_disk.iter().map(|index| quoted(&shown[*index].path)).collect();
            let store = self.git(&["hash-object", "-w", "--no-filters", "--stdin-paths"]);
            let ids = store.input(paths.join(&b'\n')).line()?;
            for (index, stored) in from_disk.into_iter().zip(ids.lines()) {
                if let FileState::Known { id, .. } = &mut shown[index].after {
                    *id = stored.into();
                }
            }
        }
        Ok(shown)
    }

    /// The size of each content that is stored.
    fn sizes(&self, differences: &[Difference]) -> Result<HashMap<String, u64>, Error> {
        let ids = differences.iter().flat_map(|it| [it.before.id(), it.after.id()]).flatten();
        let ids: String = ids.flat_map(|id| [id, "\n"]).collect();
        if ids.is_empty() {
            return Ok(HashMap::new());
        }
        let check =
            self.git(&["cat-file", "--buffer", "--batch-check=%(objectname) %(objectsize)"]);
        let listing = check.input(ids.into()).line()?;
        let size = |line: &str| {
            line.split_once(' ').and_then(|(id, n)| Some((id.into(), n.parse().ok()?)))
        };
        Ok(listing.lines().filter_map(size).collect())
    }

    fn patches(&mut self, shown: &[Difference]) -> Result<String, Error> {
        if shown.is_empty() {
            return Ok(String::new());
        }
        let tree = |name: &str, side: fn(&Difference) -> &FileState| {
            let known = shown.iter().filter(|it| side(it).id().is_some());
            let entries: Vec<_> = known.map(|it| (it.path.clone(), side(it).clone())).collect();
            let index = self.scratch.path().join(name);
            let git = |arguments| self.git(arguments).env("GIT_INDEX_FILE", &index);
            git(&SET_ENTRIES).input(index_info(&entries, 0)).output()?;
            git(&WRITE_TREE).line()
        };
        let (from, to) = (tree("before", |it| &it.before)?, tree("after", |it| &it.after)?);
        let diff = ["diff-tree", "-r", "--patch", "--text", "--find-renames"];
        let diff = self.git(&diff).args(["--ignore-submodules=none", &from, &to]);
        let mut patches = Patches::default();
        let exit = diff.stream(|piece| {
            piece.split_inclusive(|byte| *byte == b'\n').for_each(|part| patches.push(part));
            Flow::Continue
        })?;
        if exit.code != 0 {
            return Err(self.stand_in.git.failure(&exit));
        }
        patches.end_file();
        for (name, why) in &patches.left_out {
            self.note(name.as_bytes(), why);
        }
        let mut kept = patches.kept.into_vec();
        kept.sort_by_key(|(_, place, _)| *place);
        Ok(kept.into_iter().map(|(_, _, text)| text).collect())
    }
}

/// Git's output, parted by file and kept within the bound.
#[derive(Default)]
struct Patches {
    /// Each file's length, place and text, with the longest on top.
    kept: BinaryHeap<(usize, usize, String)>,
    length: usize,
    left_out: Vec<(String, &'static str)>,
    /// The patch that is coming in, and where its last line starts.
    open: Vec<u8>,
    line: usize,
}

impl Patches {
    /// Takes a line or a part of one.
    fn push(&mut self, part: &[u8]) {
        self.open.extend_from_slice(part);
        if part.ends_with(b"\n") {
            // A line of a file's content has a sign or a space before it.
            if self.open[self.line..].starts_with(b"diff --git ") {
                let header = self.open.split_off(self.line);
                self.end_file();
                self.open = header;
            }
            self.line = self.open.len();
        }
    }

    fn end_file(&mut self) {
        let text = String::from_utf8_lossy(&std::mem::take(&mut self.open)).into_owned();
        // One NUL in a comment makes git call a source file binary, so the whole is judged.
        let is_odd = |c: &char| *c == '\0' || *c == char::REPLACEMENT_CHARACTER;
        let content = text.split_once("\n@@").map_or("", |(_, content)| content);
        if content.contains('\0') && content.chars().filter(is_odd).count() * 10 > content.len() {
            return self.left_out.push((file_name(&text), "changed, and is binary"));
        }
        let text = text.replace('\0', "\u{2400}");
        self.length += text.len();
        self.kept.push((text.len(), self.kept.len() + self.left_out.len(), text));
        while self.length > LONGEST
            && let Some((length, _, text)) = self.kept.pop()
        {
            self.length -= length;
            self.left_out.push((file_name(&text), TOO_LARGE));
        }
    }
}

/// The file that a patch is about, from its first line: `diff --git a/NAME b/NAME`.
fn file_name(patch: &str) -> String {
    let names = patch.lines().next().unwrap_or_default().trim_start_matches("diff --git ");
    let halves = names.split_at_checked(names.len() / 2);
    let same = halves.and_then(|(old, new)| new.strip_prefix(" b/").filter(|it| old.ends_with(it)));
    same.unwrap_or(names).into()
}
