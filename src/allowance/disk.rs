//! The file operations of a directory store. Each write happens whole or not at all.

use std::{
    fs::{self, File, TryLockError},
    io::{self, ErrorKind, Read, Write},
    thread,
    time::{Duration, Instant},
};

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Serialize, de::DeserializeOwned};

use super::Error;

const LOCK_PATIENCE: Duration = Duration::from_secs(60);
const LARGEST_FILE: u64 = 16 << 20;

/// The right to write to a scope. It ends when this is dropped, or with the process.
pub(super) struct Lock {
    file: File,
    draft: Utf8PathBuf,
}

impl Lock {
    pub fn acquire(directory: &Utf8Path) -> Result<Self, Error> {
        let path = directory.join("lock");
        let file = File::options().create(true).append(true).open(&path).map_err(at(&path))?;
        let started = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self { file, draft: directory.join("draft") }),
                Err(TryLockError::Error(error)) => return Err(at(&path)(error)),
                Err(TryLockError::WouldBlock) if started.elapsed() > LOCK_PATIENCE => {
                    return Err(Error::Unreachable(format!("{path} stayed locked for a minute")));
                }
                Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(5)),
            }
        }
    }

    pub fn replace(&self, path: &Utf8Path, value: &impl Serialize) -> Result<(), Error> {
        self.write_draft(value)?;
        write(path, || fs::rename(&self.draft, path))?;
        sync_parent(path)
    }

    /// Like [`Self::replace`], but gives `false` if `path` exists.
    pub fn create(&self, path: &Utf8Path, value: &impl Serialize) -> Result<bool, Error> {
        self.write_draft(value)?;
        let created = write(path, || unless_it_exists(fs::hard_link(&self.draft, path)))?;
        sync_parent(path)?;
        Ok(created)
    }

    fn write_draft(&self, value: &impl Serialize) -> Result<(), Error> {
        let mut bytes = serde_json::to_vec_pretty(value).expect("records are plain data");
        bytes.push(b'\n');
        // The last draft may be a second name for a slot, so it is never written through.
        write(&self.draft, || if_it_exists(fs::remove_file(&self.draft)))?;
        let mut file = write(&self.draft, || File::create_new(&self.draft))?;
        write(&self.draft, || file.write_all(&bytes).and_then(|()| file.sync_all()))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while another thread's fork still shares the descriptor.
        let _ = self.file.unlock();
    }
}

pub(super) fn read<T: DeserializeOwned>(path: &Utf8Path) -> Result<Option<T>, Error> {
    let Some(metadata) = if_it_exists(path.symlink_metadata()).map_err(at(path))? else {
        return Ok(None);
    };
    if !metadata.is_file() {
        return Err(Error::damaged(path, "it is not a regular file"));
    }
    let mut bytes = Vec::new();
    let file = File::open(path).map_err(at(path))?;
    file.take(LARGEST_FILE).read_to_end(&mut bytes).map_err(at(path))?;
    serde_json::from_slice(&bytes).map(Some).map_err(|error| Error::damaged(path, error))
}

pub(super) fn exists(path: &Utf8Path) -> Result<bool, Error> {
    Ok(if_it_exists(path.symlink_metadata()).map_err(at(path))?.is_some())
}

pub(super) fn count_entries(directory: &Utf8Path) -> Result<u64, Error> {
    Ok(fs::read_dir(directory).map_err(at(directory))?.count() as u64)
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
    Ok(made || fs::read_link(path).map_err(at(path))? == target)
}

pub(super) fn sync(directory: &Utf8Path) -> Result<(), Error> {
    File::open(directory).and_then(|file| file.sync_all()).map_err(at(directory))
}

fn sync_parent(path: &Utf8Path) -> Result<(), Error> {
    path.parent().map_or(Ok(()), sync)
}

/// Every change to the store goes through here, so that tests can step in before any one of them.
fn write<T>(path: &Utf8Path, change: impl FnOnce() -> io::Result<T>) -> Result<T, Error> {
    #[cfg(test)]
    super::tests::before_write().map_err(at(path))?;
    change().map_err(at(path))
}

fn at(path: &Utf8Path) -> impl Fn(io::Error) -> Error {
    move |source| Error::Io { path: path.into(), source }
}

fn if_it_exists<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn unless_it_exists(result: io::Result<()>) -> io::Result<bool> {
    match result {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        result => result.map(|()| true),
    }
}
