//! The changes that are made to a mount namespace.

use std::ffi::CStr;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, StatVfsMountFlags, StatxAttributes, StatxFlags, statvfs, statx};
use rustix::mount::{
    MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, mount, mount_change,
    move_mount, open_tree,
};

use crate::process::sys;

/// How the error begins if no new `/proc` could be mounted.
pub(super) const MOUNTING_PROC: &str = "a new /proc";

#[derive(Debug, thiserror::Error)]
#[error("{place}: {source}")]
struct MountError {
    place: String,
    source: io::Error,
}

/// Does `change`, and names `place` in its error.
fn at<T>(place: impl AsRef<Path>, change: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    change().map_err(|source| {
        io::Error::new(
            source.kind(),
            MountError { place: place.as_ref().display().to_string(), source },
        )
    })
}

/// Keeps our mounts from the machine. If `follow`, its later ones still arrive here.
pub(super) fn detach_from_the_machine(follow: bool) -> io::Result<()> {
    let kind =
        if follow { MountPropagationFlags::DOWNSTREAM } else { MountPropagationFlags::PRIVATE };
    at("/", || Ok(mount_change("/", kind | MountPropagationFlags::REC)?))
}

/// Does nothing if `path` is not there.
pub(super) fn make_read_only(path: &Path) -> io::Result<()> {
    if path.exists() { at(path, || set_read_only(path, true)) } else { Ok(()) }
}

/// Leaves the mounts below `path` as they are, and so what the machine itself has read-only.
pub(super) fn make_writable(path: &Path) -> io::Result<()> {
    if !statvfs(path).is_ok_and(|it| it.f_flag.contains(StatVfsMountFlags::RDONLY)) {
        return Ok(());
    }
    at(path, || match set_read_only(path, false) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(()),
        done => done,
    })
}

fn set_read_only(path: &Path, read_only: bool) -> io::Result<()> {
    if !is_mount_point(path) {
        attach(&copy_of(path)?, path)?;
    }
    sys::set_read_only(path, read_only)
}

pub(super) fn is_mount_point(path: &Path) -> bool {
    let found = statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty());
    found.is_ok_and(|it| it.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

/// Shows the file `with` in place of the file at `path`, and lets nobody write to it.
pub(super) fn cover(path: &Path, with: &Path) -> io::Result<()> {
    at(path, || attach(&copy_of(with)?, path).and_then(|()| sys::set_read_only(path, true)))
}

/// Puts an empty directory in place of `directory`, with only its `kept` entries in it.
pub(super) fn make_private(directory: &Path, kept: &[&PathBuf]) -> io::Result<()> {
    enum Entry {
        Link(PathBuf),
        Tree(OwnedFd, bool),
    }
    at(directory, || {
        let read = |path: &&PathBuf| match fs::read_link(path) {
            Ok(target) => Ok(Entry::Link(target)),
            Err(_) => copy_of(path).map(|tree| Entry::Tree(tree, path.is_dir())),
        };
        let entries: Vec<_> = kept.iter().map(read).collect::<io::Result<_>>()?;
        empty(directory, c"mode=1777")?;
        kept.iter().zip(entries).try_for_each(|(path, entry)| match entry {
            Entry::Link(target) => std::os::unix::fs::symlink(target, path),
            Entry::Tree(tree, true) => fs::create_dir(path).and_then(|()| attach(&tree, path)),
            Entry::Tree(tree, false) => fs::write(path, "").and_then(|()| attach(&tree, path)),
        })
    })
}

/// Gives the namespace a `/proc` that shows only its own processes.
pub(super) fn mount_proc() -> io::Result<()> {
    let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    at(MOUNTING_PROC, || Ok(mount("proc", "/proc", "proc", flags, None)?))
}

/// Makes `pinned` immovable for whoever enters the namespace. Deeper paths come first, and no other
/// change may follow.
///
/// What is a mount point anywhere in a namespace cannot be renamed or removed in it. But a mount on
/// a path that is in use would also fail each rename or link that crosses it, as from `/tmp` to the
/// workdir. So a copy of the tree, from before these mounts, is laid over the root.
pub(super) fn pin<'a>(pinned: impl Iterator<Item = &'a PathBuf>) -> io::Result<()> {
    let root = Path::new("/");
    let tree = at(root, || copy_of(root))?;
    for path in pinned {
        at(path, || match path.symlink_metadata() {
            Ok(_) if is_mount_point(path) => Ok(()),
            Ok(found) if found.is_dir() => empty(path, c"mode=0"),
            Ok(_) => attach(&copy_of(path)?, path),
            // It lies in a private directory, out of sight.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            Err(error) => Err(error),
        })?;
    }
    at(root, || attach(&tree, root))
}

fn empty(directory: &Path, options: &CStr) -> io::Result<()> {
    Ok(mount("tmpfs", directory, "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, options)?)
}

/// The file, the symlink or the tree at `path`, with the mounts below it, ready to attach elsewhere.
fn copy_of(path: &Path) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    Ok(open_tree(
        CWD,
        path,
        flags | OpenTreeFlags::AT_RECURSIVE | OpenTreeFlags::AT_SYMLINK_NOFOLLOW,
    )?)
}

/// If `path` is a symlink, this covers the link itself.
fn attach(tree: &OwnedFd, path: &Path) -> io::Result<()> {
    Ok(move_mount(tree, "", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}
