//! Puts the secrets beyond the worker's own paths.
//!
//! The worker copies files that a child chooses, such as a nested repository's excludes, to where
//! children can read them. So no symlink must lead it to the key, or to its own environment.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use rustix::thread::UnshareFlags;

use super::arrangement::Arrangement;
use super::mounts;
use crate::process::sys;

/// The process must have one thread, and the right to mount.
pub(super) fn put_away(arrangement: &Arrangement) -> io::Result<()> {
    replace_descriptors(arrangement)?;
    clear_shown_environment()?;
    sys::unshare(UnshareFlags::NEWNS)?;
    mounts::detach_from_the_machine(true)?;
    arrangement.hide()
}

/// Gives up each descriptor that we inherited and that would lead us or a child around the mounts.
fn replace_descriptors(arrangement: &Arrangement) -> io::Result<()> {
    let null = File::open("/dev/null")?;
    for entry in fs::read_dir("/proc/self/fd")?.flatten() {
        let number = entry.file_name().to_str().and_then(|name| name.parse().ok());
        let Some((number, file)) = number.zip(fs::metadata(entry.path()).ok()) else { continue };
        let is_a_way_out = file.is_dir() || arrangement.is_full && file.file_type().is_socket();
        // A key may have come on stdin.
        if is_a_way_out && number > 2 || arrangement.secrets.contains(&(file.dev(), file.ino())) {
            sys::replace_inherited(number, &null);
        }
    }
    Ok(())
}

/// Empties `/proc/self/environ`. The variables stay set.
fn clear_shown_environment() -> io::Result<()> {
    /// Where the environment's first and last addresses are, among the fields after the name.
    const FIELDS: [usize; 2] = [47, 48];
    let stat = fs::read("/proc/self/stat")?;
    let fields = stat.rsplit(|byte| *byte == b')').next().map(String::from_utf8_lossy);
    let field = |at| fields.as_ref()?.split_whitespace().nth(at)?.parse().ok();
    let [Some(start), Some(end)] = FIELDS.map(field) else {
        return Err(io::Error::other("/proc does not say where the environment is"));
    };
    sys::move_environment(start..end);
    Ok(())
}
