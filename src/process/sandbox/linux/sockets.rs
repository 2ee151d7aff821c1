//! Keeps children from the machine's Unix sockets.
//!
//! One that has a path connects through a network namespace and a read-only mount alike. Most lie in
//! the directories that are made private. The others are covered before each child starts.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::mount_table::MountTable;
use super::mounts;

/// A socket's path, and its device and inode.
pub(super) struct Socket(PathBuf, (u64, u64));

/// Those that are bound now, and those that are mounted in from elsewhere, as Docker's may be.
pub(super) fn of_the_machine() -> io::Result<Vec<Socket>> {
    let (listing, table) = (std::fs::read("/proc/self/net/unix")?, MountTable::read()?);
    let bound: BTreeSet<_> = listing.split(|byte| *byte == b'\n').filter_map(path_in).collect();
    let bound = bound.into_iter().filter_map(|path| path.canonicalize().ok());
    let mounted = table.0.iter().filter(|mount| mount.may_be_a_file()).map(|it| it.point.clone());
    let sockets = bound.chain(mounted).filter_map(|path| Some((identity(&path)?, path)));
    let ways = sockets.flat_map(|(identity, path)| {
        table.ways_to(&path).into_iter().map(move |way| Socket(way, identity))
    });
    Ok(ways.collect())
}

/// Covers those that this thread sees. A child's own socket at the same path is another file.
pub(super) fn cover(sockets: &[Socket]) -> io::Result<()> {
    let in_sight = sockets.iter().filter(|Socket(path, theirs)| identity(path) == Some(*theirs));
    for Socket(path, _) in in_sight {
        match mounts::cover(path, Path::new("/dev/null")) {
            // Its owner has just removed it.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            covered => covered?,
        }
    }
    Ok(())
}

/// A line ends with the path, if there is one. The fields before it are numbers.
fn path_in(line: &[u8]) -> Option<&Path> {
    let start = line.iter().position(|byte| b"/@".contains(byte))?;
    Some(Path::new(OsStr::from_bytes(&line[start..]))).filter(|_| line[..=start].ends_with(b" /"))
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    let found = path.symlink_metadata().ok().filter(|it| it.file_type().is_socket())?;
    Some((found.dev(), found.ino()))
}
