//! Reading a file that someone else may have put there.

use std::{
    fs::File,
    io::{self, Read},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

/// The cause of the error that [`open_regular`] gives for a directory, a pipe or a device.
#[derive(Debug, thiserror::Error)]
#[error("it is not a regular file")]
pub struct NotRegular;

impl NotRegular {
    /// Whether this is what `error` says.
    pub fn caused(error: &io::Error) -> bool {
        error.get_ref().is_some_and(|cause| cause.is::<Self>())
    }
}

/// Opens a regular file, through any symlinks. A pipe in its place does not make this wait.
pub fn open_regular(path: impl AsRef<Path>) -> io::Result<File> {
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other(NotRegular)) }
}

/// Reads at most one byte more than `limit`, which is enough to tell that there is too much.
pub fn read_up_to(source: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(4096);
    source.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
