//! What can go wrong with the files of a workdir.

use std::{path::PathBuf, time::Duration};

use camino::Utf8PathBuf;

use crate::model::Cause;

/// A failure, with its place, its cause and what to do about it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant and fields are")]
pub enum Error {
    #[error(transparent)]
    Io(#[from] crate::fs::Error),

    #[error("{holder} is already at work in {workdir}; wait for it to end, or use another workdir")]
    Locked { workdir: Utf8PathBuf, holder: String },

    #[error("{root} is a git repository, but git is not on PATH; install git")]
    GitMissing { root: Utf8PathBuf },

    #[error("{version} is too old; install git 2.32 or later")]
    GitTooOld { version: String },

    #[error(
        "cannot read the git repository at {root}: {said}; see that `git add --all --dry-run` works there"
    )]
    Git { root: Utf8PathBuf, said: String },

    #[error(
        "git {} in {root}; if `git add --all --dry-run` is slow there too, a filter or a large file is the cause",
        if *cause == Cause::Cancelled { "was interrupted" } else { "ran out of time" }
    )]
    GitStopped { root: Utf8PathBuf, cause: Cause },

    #[error(
        "`{revision}` names no commit or tree in {root}; check the name, or fetch it if the clone is shallow"
    )]
    UnknownRevision { root: Utf8PathBuf, revision: String },

    #[error(
        "the submodule {path} is not checked out with its commit {commit:.12}; run `git submodule update --init --recursive` on that revision"
    )]
    SubmoduleMissing { path: String, commit: String },

    #[error("git listed a file as \"{0}\", which modelgov cannot read; please report this")]
    GitListing(String),

    #[error("the protected pattern `{glob}` is invalid: {problem}")]
    Glob { glob: String, problem: String },

    #[error(
        "the protected file {path} is missing or is not a file; create it, or drop it from `candidate.protected`"
    )]
    ProtectedMissing { path: Utf8PathBuf },

    #[error(
        "a candidate cannot hold {}, which {problem}; remove it, or list it in `candidate.exclude`",
        path.display()
    )]
    Unfit { path: PathBuf, problem: &'static str },

    #[error(
        "the candidate in {root} has more than {limit} files; narrow `candidate.include`, or add to `candidate.exclude`"
    )]
    TooManyFiles { root: Utf8PathBuf, limit: usize },

    #[error("{path} changed while it was being copied; stop whatever is still writing to it")]
    Unsteady { path: Utf8PathBuf },

    #[error("the snapshot file {path} is missing or was altered; put it back, or start a new run")]
    Damaged { path: Utf8PathBuf },

    #[error(
        "restoring {snapshot} took longer than {within:?}; no file is lost, and `--resume` goes on with it"
    )]
    RestoreTimedOut { snapshot: Utf8PathBuf, within: Duration },
}
