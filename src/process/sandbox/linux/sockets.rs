//! Keeps children from the machine's Unix sockets.
//!
//! One that has a path connects through a network namespace and a read-only mount alike. Most lie in
//! the directories that are made private. The others are covered before each child starts.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::mount_table::MountTable;
use super::mounts;

/// A socket's path, and its device and inode.
pub(super) struct Socket(PathBuf, (u64, u64));

/// What helps to find them, besides the kernel's lists.
pub(super) struct Sockets {
    /// Those that a variable names. One that a container or a rootless daemon bound is in no list.
    named: Vec<PathBuf>,
    /// The directories that are out of children's sight, and so not worth a search.
    private: Vec<PathBuf>,
}

impl Sockets {
    pub fn new(named: &[PathBuf], private: &[PathBuf]) -> Self {
        let named =
            named.iter().filter(|path| path.metadata().is_ok_and(|it| it.file_type().is_socket()));
        Self { named: named.cloned().collect(), private: private.into() }
    }

    /// Those that are bound now, those that are named, and those that are mounted in from
    /// elsewhere, as Docker's may be.
    pub fn list(&self) -> io::Result<Vec<Socket>> {
        let (listing, table) = (fs::read("/proc/self/net/unix")?, MountTable::read()?);
        let bound = listing.split(|byte| *byte == b'\n').filter_map(path_in);
        let mut paths = BTreeSet::new();
        let mut to_search = BTreeSet::new();
        for path in BTreeSet::from_iter(bound.chain(self.named.iter().map(PathBuf::as_path))) {
            match path.canonicalize() {
                Ok(path) => _ = paths.insert(path),
                // The list has its first name. ssh, for one, gives it another once it is bound.
                Err(_) => to_search.extend(path.parent().and_then(|it| it.canonicalize().ok())),
            }
        }
        let to_search = to_search.into_iter().filter(|it| !self.private.contains(it));
        let beside = to_search.flat_map(fs::read_dir).flatten().flatten();
        let beside = beside.filter(|it| it.file_type().is_ok_and(|kind| kind.is_socket()));
        paths.extend(beside.map(|it| it.path()));
        paths.extend(table.0.iter().filter(|it| it.may_be_a_file()).map(|it| it.point.clone()));

        let sockets = paths.into_iter().filter_map(|path| Some((identity(&path)?, path)));
        let ways = sockets.flat_map(|(identity, path)| {
            table.ways_to(&path).into_iter().map(move |way| Socket(way, identity))
        });
        Ok(ways.collect())
    }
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
