//! What can go wrong with the files of a workdir.

use std::{io, path::Path, path::PathBuf, time::Duration};

use camino::Utf8PathBuf;

/// A failure, with its place, its cause and what to do about it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant and fields are")]
pub enum Error {
    #[error("cannot use {}: {source}{}", path.display(), remedy(source))]
    Io { path: PathBuf, source: io::Error },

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
        "`{revision}` names no commit or tree in {root}; check the name, or fetch it if the clone is shallow"
    )]
    UnknownRevision { root: Utf8PathBuf, revision: String },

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

fn remedy(error: &io::Error) -> &'static str {
    use io::ErrorKind::*;
    match error.kind() {
        PermissionDenied | ReadOnlyFilesystem => "; check its owner and permissions",
        StorageFull | QuotaExceeded | FileTooLarge => "; make room on that disk",
        DirectoryNotEmpty | AlreadyExists | NotADirectory | IsADirectory => "; move it away",
        _ => "",
    }
}

/// Adds the path to an I/O error.
pub(super) trait At<T> {
    fn at(self, path: impl AsRef<Path>) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> At<T> for Result<T, E> {
    fn at(self, path: impl AsRef<Path>) -> Result<T, Error> {
        self.map_err(|source| Error::Io { path: path.as_ref().into(), source: source.into() })
    }
}
