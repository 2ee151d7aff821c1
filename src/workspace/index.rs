//! The private index: a copy of the user's, which spares git from reading unchanged files.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io,
};

use camino::Utf8Path;

use super::{
    error::Error,
    git::items,
    kinds::is_ignore_file,
    stamp::Stamp,
    stand_in::{GitPath, StandIn, entry_in},
};
use crate::{
    fs::{At, Draft, if_present, open_regular},
    model::FileState,
};

/// The files that the index tells git to pass over, each with its tag from `git ls-files -v`.
pub(super) type Marks = BTreeSet<(u8, GitPath)>;

/// The entries of an index that need more than git gives them.
#[derive(Debug, Default)]
pub(super) struct NotableEntries {
    pub marks: Marks,
    pub submodules: BTreeMap<GitPath, FileState>,
    pub ignore_files: Vec<GitPath>,
}

/// Copies the user's index.
pub(super) fn copy(stand_in: &StandIn) -> Result<(), Error> {
    let StandIn { directory, frozen, .. } = stand_in;
    if frozen.index_is_disposable {
        discard(stand_in)?;
        copy_file(&frozen.git_directory.join("index"), &directory.join("index"))?;
    }
    copy_shared_parts(stand_in)
}

/// Frees the copy, which is as large as the user's own.
pub(super) fn discard(stand_in: &StandIn) -> Result<(), Error> {
    let directory = &stand_in.directory;
    for entry in directory.read_dir_utf8().at(directory)? {
        let entry = entry.at(directory)?;
        let is_index = entry.file_name() == "index" || is_shared_part(entry.file_name());
        if is_index && stand_in.frozen.index_is_disposable {
            fs::remove_file(entry.path()).at(entry.path())?;
        }
    }
    Ok(())
}

/// The stamp of the user's index, which git replaces whenever it changes.
pub(super) fn users_stamp(stand_in: &StandIn) -> Option<Stamp> {
    stand_in.frozen.git_directory.join("index").metadata().ok().map(|file| Stamp::from(&file))
}

pub(super) fn list(stand_in: &StandIn) -> Result<NotableEntries, Error> {
    let mut listing = NotableEntries::default();
    // Each item is `TAG MODE ID STAGE\tPATH`.
    for item in items(&stand_in.command(["ls-files", "-z", "-v", "--stage"]).output()?) {
        let path = &item[memchr::memchr(b'\t', item).map_or(0, |tab| tab + 1)..];
        if !matches!(item[0], b'H' | b'M') {
            listing.marks.insert((item[0], path.into()));
        }
        if item[1..].starts_with(b" 160000") {
            listing.submodules.extend([entry_in(item, 1, 2)?]);
        } else if is_ignore_file(path) {
            listing.ignore_files.push(path.into());
        }
    }
    Ok(listing)
}

/// Has git look at these files again.
pub(super) fn unmark<'a>(
    stand_in: &StandIn,
    marks: impl Iterator<Item = &'a (u8, GitPath)>,
) -> Result<(), Error> {
    let paths: Vec<_> = marks.map(|(_, path)| &path[..]).collect();
    ["--no-assume-unchanged", "--no-skip-worktree"]
        .iter()
        .try_for_each(|flag| update(stand_in, &[flag], &paths))
}

/// `git update-index` with `flags` on `paths`, if there are any.
pub(super) fn update(stand_in: &StandIn, flags: &[&str], paths: &[&[u8]]) -> Result<(), Error> {
    if !paths.is_empty() {
        let command = stand_in.command(["update-index"]).args(flags).args(["-z", "--stdin"]);
        command.input(paths.join(&0)).output()?;
    }
    Ok(())
}

/// The files that are tracked although an ignore rule matches them, in our index or the user's.
pub(super) fn forced(stand_in: &StandIn, users: bool) -> Result<BTreeSet<GitPath>, Error> {
    let mut list = stand_in.command(["ls-files", "-z", "--cached", "-i", "--exclude-standard"]);
    if users {
        copy_shared_parts(stand_in)?;
        list = list.env("GIT_INDEX_FILE", stand_in.frozen.git_directory.join("index"));
    }
    Ok(items(&list.output()?).map(Into::into).collect())
}

/// Those of `paths` that an ignore rule matches, whether or not they are tracked.
pub(super) fn ignored<'a>(
    stand_in: &StandIn,
    paths: impl Iterator<Item = &'a GitPath>,
) -> Result<BTreeSet<GitPath>, Error> {
    // With `./` before it, no name is taken for a pathspec's magic.
    let input: Vec<u8> = paths.flat_map(|path| [b"./", &path[..], b"\0"].concat()).collect();
    if input.is_empty() {
        return Ok(BTreeSet::new());
    }
    let check = stand_in.command(["check-ignore", "--no-index", "-z", "--stdin"]);
    let listing = check.input(input).answer()?.unwrap_or_default();
    Ok(items(&listing).map(|path| path.strip_prefix(b"./").unwrap_or(path).into()).collect())
}

fn is_shared_part(name: &str) -> bool {
    name.starts_with("sharedindex.")
}

/// Copies the parts of a split index that the stand-in lacks. Git looks for them in its own directory.
fn copy_shared_parts(stand_in: &StandIn) -> Result<(), Error> {
    let (from, to) = (&stand_in.frozen.git_directory, &stand_in.directory);
    for entry in from.read_dir().at(from)? {
        let name = entry.at(from)?.file_name().into_string().unwrap_or_default();
        if is_shared_part(&name) && !to.join(&name).exists() {
            copy_file(&from.join(&name), &to.join(&name))?;
        }
    }
    Ok(())
}

/// Keeps the file's time, since git trusts only entries that are older than their index.
fn copy_file(from: &Utf8Path, to: &Utf8Path) -> Result<(), Error> {
    let Some(source) = if_present(open_regular(from)).at(from)? else { return Ok(()) };
    Draft::beside(to, &source)?.replace(to)?;
    let keep_time = || -> io::Result<()> {
        File::options().write(true).open(to)?.set_modified(source.metadata()?.modified()?)
    };
    Ok(keep_time().at(to)?)
}
