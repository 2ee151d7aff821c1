//! One run at a time in a workdir.

use std::{
    fs::{self, File, TryLockError},
    thread,
    time::{Duration, Instant},
};

use camino::Utf8Path;

use super::error::Error;
use crate::fs::At;

/// A killed run holds its lock until it has ended its children, which takes less than this.
const PATIENCE: Duration = Duration::from_secs(1);

/// The right to work in a directory. It ends when this is dropped, or with the process.
///
/// The lock is on the directory itself, so there is no lock file for an agent to delete.
#[derive(Debug)]
pub struct Lock(File);

impl Lock {
    /// Locks `workdir`, and writes `holder` to the file `note` for whoever is refused.
    pub fn take(workdir: &Utf8Path, holder: &str, note: &Utf8Path) -> Result<Self, Error> {
        let directory = File::open(workdir).at(workdir)?;
        let started = Instant::now();
        while let Err(refusal) = directory.try_lock() {
            if let TryLockError::Error(error) = refusal {
                return Err(error).at(workdir)?;
            }
            if started.elapsed() > PATIENCE {
                // A holder with another state directory left its note elsewhere.
                let holder = fs::read_to_string(note).ok().filter(|holder| !holder.is_empty());
                let holder = holder.unwrap_or_else(|| "another run".into());
                return Err(Error::Locked { workdir: workdir.into(), holder });
            }
            thread::sleep(Duration::from_millis(10));
        }
        let lock = Self(directory);
        if let Some(parent) = note.parent() {
            fs::create_dir_all(parent).at(parent)?;
        }
        fs::write(note, holder).at(note)?;
        Ok(lock)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while another thread's fork still shares the descriptor.
        let _ = self.0.unlock();
    }
}
