//! The file operations of a directory store. Each write happens whole or not at all.

use std::{
    fs::{self, File, TryLockError},
    io::{self, ErrorKind},
    thread,
    time::{Duration, Instant},
};

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Serialize, de::DeserializeOwned};

use super::Error;
use crate::fs::{At, Draft, if_present, open_regular, read_up_to, sync_directory};

const LOCK_PATIENCE: Duration = Duration::from_secs(60);
const LARGEST_FILE: usize = 16 << 20;

/// The right to write to a scope. It ends when this is dropped, or with the process.
pub(super) struct ScopeLock {
    file: File,
    draft: Utf8PathBuf,
}

impl ScopeLock {
    pub fn acquire(directory: &Utf8Path) -> Result<Self, Error> {
        let path = directory.join("lock");
        let file = File::options().create(true).append(true).open(&path).at(&path)?;
        let started = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self { file, draft: directory.join("draft") }),
                Err(TryLockError::Error(error)) => return Err(error).at(&path)?,
                Err(TryLockError::WouldBlock) if started.elapsed() > LOCK_PATIENCE => {
                    return Err(Error::Unreachable(format!("{path} stayed locked for a minute")));
                }
                Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(5)),
            }
        }
    }

    pub fn replace(&self, path: &Utf8Path, value: &impl Serialize) -> Result<(), Error> {
        let draft = self.draft(value)?;
        write(path, || Ok(draft.replace_durably(path)?))
    }

    /// Like [`Self::replace`], but gives `false` if `path` exists.
    pub fn create(&self, path: &Utf8Path, value: &impl Serialize) -> Result<bool, Error> {
        let draft = self.draft(value)?;
        write(path, || unless_it_exists(draft.create_durably(path).map_err(Into::into)))
    }

    fn draft(&self, value: &impl Serialize) -> Result<Draft, Error> {
        let mut bytes = serde_json::to_vec_pretty(value).expect("records are plain data");
        bytes.push(b'\n');
        write(&self.draft, || Ok(Draft::named(&self.draft, &*bytes)?))
    }
}

impl Drop for ScopeLock {
    fn drop(&mut self) {
        // Closing is not enough while another thread's fork still shares the descriptor.
        let _ = self.file.unlock();
    }
}

pub(super) fn read<T: DeserializeOwned>(path: &Utf8Path) -> Result<Option<T>, Error> {
    let Some(metadata) = if_present(path.symlink_metadata()).at(path)? else {
        return Ok(None);
    };
    if !metadata.is_file() {
        return Err(Error::damaged(path, "it is not a regular file"));
    }
    let bytes = open_regular(path).and_then(|file| read_up_to(file, LARGEST_FILE)).at(path)?;
    serde_json::from_slice(&bytes).map(Some).map_err(|error| Error::damaged(path, error))
}

pub(super) fn exists(path: &Utf8Path) -> Result<bool, Error> {
    Ok(if_present(path.symlink_metadata()).at(path)?.is_some())
}

pub(super) fn count_entries(directory: &Utf8Path) -> Result<u64, Error> {
    Ok(fs::read_dir(directory).at(directory)?.count() as u64)
}

pub(super) fn make_directory(path: &Utf8Path) -> Result<(), Error> {
    if !exists(path)? {
        write(path, || unless_it_exists(fs::create_dir(path)))?;
        sync_parent(path)?;
    }
    Ok(())
}

/// Makes a symlink, and says whether `path` now points at `target`. Durable after [`sync`].
pub(super) fn point(path: &Utf8Path, target: &Utf8Path) -> Result<bool, Error> {
    let made = write(path, || unless_it_exists(std::os::unix::fs::symlink(target, path)))?;
    Ok(made || fs::read_link(path).at(path)? == target)
}

pub(super) fn sync(directory: &Utf8Path) -> Result<(), Error> {
    Ok(sync_directory(directory)?)
}

fn sync_parent(path: &Utf8Path) -> Result<(), Error> {
    path.parent().map_or(Ok(()), sync)
}

/// Every change to the store goes through here, so that tests can step in before any one of them.
fn write<T>(path: &Utf8Path, change: impl FnOnce() -> io::Result<T>) -> Result<T, Error> {
    #[cfg(test)]
    super::tests::before_write().at(path)?;
    Ok(change().at(path)?)
}

fn unless_it_exists(result: io::Result<()>) -> io::Result<bool> {
    match result {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        result => result.map(|()| true),
    }
}
