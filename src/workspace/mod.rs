//! Watches and snapshots the files that agents work on.
//!
//! | Type | Answers |
//! |---|---|
//! | [`Repository`] | Which tree would a commit hold now, and what has the run changed? |
//! | [`Git`] | How is git run, so that it can be stopped? |
//! | [`Watch`] | What did this step change? |
//! | [`Protected`] | Has a file that must not change changed? |
//! | [`Snapshots`] | Which candidate is this, and how do we go back to a better one? |
//! | [`Lock`] | Is another run at work here? |

mod beside;
mod differences;
mod directories;
mod error;
mod frozen;
mod git;
mod git_files;
mod globs;
mod hidden;
mod index;
mod kinds;
mod lock;
mod manifest;
mod memory;
mod origin;
mod patch;
mod protected;
mod repository;
mod rules;
mod snapshots;
mod staging;
mod stamp;
mod stand_in;
mod untracked;
mod walk;
mod watch;
mod work_tree;

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
};

use camino::{Utf8Path, Utf8PathBuf};

use crate::fs::if_present;

pub use differences::Difference;
pub(crate) use differences::RAW_DIFF;
pub use error::Error;
pub use git::{Git, GitCommand, GitLimit};
pub(crate) use git_files::GitFiles;
pub use kinds::{OWN_DIRECTORY, runner_settings};
pub use lock::Lock;
pub use origin::repository_name;
pub(crate) use protected::protected_among;
pub use protected::{ChangeKind, Protected, ProtectedChange};
pub use repository::{Repository, Survey};
pub use snapshots::Snapshots;
pub use watch::{Mark, Watch};

/// Makes `.modelgov/<below>` in `workdir`, with `.modelgov` ignoring itself in git.
///
/// # Errors
/// If a part of that path is anything but a directory: a symlink could lead writes elsewhere.
pub fn own_directory(workdir: &Utf8Path, below: &str) -> io::Result<Utf8PathBuf> {
    let mut path = workdir.join(OWN_DIRECTORY);
    real_directory(&path)?;
    let ignore = path.join(".gitignore");
    match if_present(ignore.symlink_metadata())? {
        None => File::create_new(ignore)?.write_all(b"*\n")?,
        // A crash can come between making the file and filling it.
        Some(found) if found.is_file() && found.len() == 0 => fs::write(ignore, "*\n")?,
        Some(_) => {}
    }
    for part in Utf8Path::new(below) {
        path.push(part);
        real_directory(&path)?;
    }
    Ok(path)
}

fn real_directory(path: &Utf8Path) -> io::Result<()> {
    match if_present(path.symlink_metadata())? {
        None => fs::create_dir(path),
        Some(found) if found.is_dir() => Ok(()),
        Some(_) => Err(io::Error::new(
            ErrorKind::NotADirectory,
            format!("{path} is a symlink or a file, where a directory belongs; move it away"),
        )),
    }
}
