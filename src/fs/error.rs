//! An I/O error with its path.

use std::{
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

/// What the system said about one path, and what to do about it.
#[derive(Debug, thiserror::Error)]
#[error("cannot use {}: {source}{}", path.display(), remedy(source))]
pub struct Error {
    /// The file or directory.
    pub path: PathBuf,
    /// The system's error.
    pub source: io::Error,
}

/// For a caller that names the path in its own words.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        error.source
    }
}

fn remedy(error: &io::Error) -> &'static str {
    use ErrorKind::*;
    match error.kind() {
        // An error that the system did not make brings its own advice.
        _ if error.get_ref().is_some() => "",
        PermissionDenied | ReadOnlyFilesystem => "; check its owner and permissions",
        StorageFull | QuotaExceeded | FileTooLarge => "; make room on that disk",
        DirectoryNotEmpty | AlreadyExists | NotADirectory | IsADirectory => "; move it away",
        _ => "",
    }
}

/// Adds the path to an I/O error.
pub trait At<T> {
    /// Says that the error, if there is one, is about `path`.
    fn at(self, path: impl AsRef<Path>) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> At<T> for Result<T, E> {
    fn at(self, path: impl AsRef<Path>) -> Result<T, Error> {
        self.map_err(|source| Error { path: path.as_ref().into(), source: source.into() })
    }
}

/// Turns "there is no such file" into `None`.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        result => result.map(Some),
    }
}
