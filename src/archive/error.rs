//! Why runs cannot be stored, sent, fetched or read.

use std::io;

use crate::workspace;

/// A failure, with its cause and what to do about it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant and fields are")]
pub enum ArchiveError {
    #[error(transparent)]
    Git(#[from] workspace::Error),

    #[error("cannot use a temporary file: {0}; make room in TMPDIR")]
    Scratch(#[from] io::Error),

    #[error("cannot read the stored file {file}: {source}")]
    Unreadable { file: String, source: io::Error },

    #[error("more than one receipt is stored for {id}; give one of {names}")]
    Ambiguous { id: String, names: String },

    #[error(
        "{reference} lists more than the {megabytes} MiB of names that are read; see who wrote it with `git log {reference}`, and delete it or drop old runs from it"
    )]
    TooManyEntries { reference: String, megabytes: usize },

    #[error(
        "cannot read the runs of {remote}: git says \"{said}\"; see that `git ls-remote {remote}` works, or name another remote"
    )]
    Unreachable { remote: String, said: String },

    #[error(
        "{remote} did not take the runs: git says \"{said}\"; they are stored in this clone, so push again once you may write refs/modelgov/runs there"
    )]
    Refused { remote: String, said: String },
}
