//! Finds what a run has put where git does not look.

use std::{os::unix::ffi::OsStrExt, path::Path};

use walkdir::{DirEntry, WalkDir};

use super::{
    error::Error,
    git::items,
    kinds::{OWN_DIRECTORY, has_part, is_cache},
    staging::Staging,
    stamp::Stamp,
    stand_in::GitPath,
    work_tree::WorkTree,
};

/// A file or a directory that git did not ignore at the start and does now, or a stranger in
/// `.modelgov`. Paths are from the top repository's root.
#[derive(Debug)]
pub(super) struct Hidden {
    /// With a final slash, if it is a directory.
    pub path: GitPath,
    /// The files there, less the user's own untracked ones that the run left alone.
    pub files: Vec<GitPath>,
}

/// What is hidden as of the last scan. `workdir` is relative to the root.
pub(super) fn hidden(top: &WorkTree, workdir: &[u8]) -> Result<Vec<Hidden>, Error> {
    let mut all = Vec::new();
    for (work_tree, staging) in top.scanned() {
        let mut found = newly_ignored(work_tree, staging)?;
        let mut workdirs = staging.workdirs.clone();
        workdirs.extend(work_tree.prefix.is_empty().then(|| workdir.into()));
        for file in workdirs.iter().flat_map(|workdir| strangers(work_tree, staging, workdir)) {
            found.push(Hidden { files: vec![file.clone()], path: file });
        }
        let from_top = |path: &GitPath| [&*work_tree.prefix, path].concat();
        all.extend(found.iter().map(|Hidden { path, files }| Hidden {
            path: from_top(path),
            files: files.iter().map(from_top).collect(),
        }));
    }
    Ok(all)
}

fn newly_ignored(work_tree: &WorkTree, staging: &Staging) -> Result<Vec<Hidden>, Error> {
    let (stand_in, memory) = (&work_tree.stand_in, &staging.memory);
    let mut found: Vec<Hidden> = Vec::new();
    if staging.rules.files == memory.rules.files {
        return Ok(found);
    }
    let list = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
    let counts = |entry: &DirEntry| {
        let path = relative(work_tree, entry.path());
        !has_part(path, OWN_DIRECTORY)
            && !has_part(path, ".git")
            && !is_cache(path)
            && !memory.rules.ignores(path, entry.file_type().is_dir())
    };
    for path in items(&stand_in.command(list).output()?) {
        let is_listed =
            |above: &Hidden| above.path.ends_with(b"/") && path.starts_with(&above.path);
        if !found.last().is_some_and(is_listed) {
            let start = stand_in.absolute(path.strip_suffix(b"/").unwrap_or(path));
            let mut files = files_in(work_tree, &start, counts);
            if !files.is_empty() {
                files.retain(|file| !memory.untracked.leaves_out(file));
                found.push(Hidden { path: path.into(), files });
            }
        }
    }
    Ok(found)
}

/// The files in a workdir's `.modelgov` that are newer than the run, and that modelgov did not write.
fn strangers(work_tree: &WorkTree, staging: &Staging, workdir: &[u8]) -> Vec<GitPath> {
    let directory = work_tree.stand_in.absolute(workdir).join(OWN_DIRECTORY);
    let is_new = |entry: &DirEntry| {
        Stamp::of(entry.path())
            .is_ok_and(|it| it.is_some_and(|it| !it.settled_by(staging.memory.started)))
    };
    files_in(work_tree, &directory, |entry| {
        let below = entry.path().strip_prefix(&directory).unwrap_or(entry.path());
        let parts: Vec<_> = below.iter().map(|part| part.to_str().unwrap_or_default()).collect();
        match parts[..] {
            [] => true,
            // The state directory may have been put here.
            _ if work_tree.stand_in.directory.starts_with(entry.path()) => false,
            // There may be thousands of earlier runs.
            ["runs" | "requests", _] => is_new(entry),
            _ => entry.file_type().is_dir() || !is_ours(&parts) && is_new(entry),
        }
    })
}

fn is_ours(path: &[&str]) -> bool {
    match path {
        [".gitignore" | "unacknowledged" | "workflow.schema.json"] => true,
        ["runs", _, "ledger.jsonl" | "receipt.json"] => true,
        ["requests", _, name] => name.starts_with("request-") && name.ends_with(".json"),
        [name] => name.starts_with("continued-") || name.ends_with(".html"),
        _ => false,
    }
}

/// The files at or below `start` that `counts`, in directories that do. Like git, it passes over
/// what it cannot read.
fn files_in(
    work_tree: &WorkTree,
    start: &Path,
    counts: impl Fn(&DirEntry) -> bool,
) -> Vec<GitPath> {
    let walk = WalkDir::new(start).follow_root_links(false).sort_by_file_name();
    let files = walk.into_iter().filter_entry(counts).flatten();
    let files = files.filter(|entry| entry.file_type().is_file() || entry.file_type().is_symlink());
    files.map(|entry| relative(work_tree, entry.path()).into()).collect()
}

fn relative<'a>(work_tree: &WorkTree, path: &'a Path) -> &'a [u8] {
    path.strip_prefix(work_tree.stand_in.git.root()).unwrap_or(path).as_os_str().as_bytes()
}
