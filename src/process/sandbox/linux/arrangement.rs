//! A layout as the mounts that bring it about on this machine.

use std::collections::BTreeSet;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{Access, access};

use super::mount_table::MountTable;
use super::mounts;
use super::sockets::Sockets;
use crate::model::IsolationLevel;
use crate::process::sandbox::{Layout, Refusal};
use crate::process::sys;

/// Where programs keep temporary files and sockets. Under `full`, children have their own.
const PRIVATE: [&str; 4] = ["/tmp", "/var/tmp", "/run", "/dev/shm"];

/// Holds a directory of sockets for each user. One entry that is needed must not bring in the rest.
const USERS_RUNTIMES: &str = "/run/user";

/// Through these, root could have the kernel run a program outside.
const KERNEL_SETTINGS: [&str; 2] = ["/proc/sys", "/proc/sysrq-trigger"];

/// The parts of a [`Layout`], with no symlinks and by every path that leads to them.
pub(super) struct Arrangement {
    pub is_full: bool,
    hidden: Vec<PathBuf>,
    /// The device and inode of each hidden file, even of one that only a descriptor leads to.
    pub secrets: Vec<(u64, u64)>,
    read_only: Vec<PathBuf>,
    forbidden: Vec<PathBuf>,
    /// The directories and symlinks on the way to what is hidden or read-only, in any view.
    pinned: BTreeSet<PathBuf>,
    writable: Vec<PathBuf>,
    private: Vec<PathBuf>,
    /// The entries of the private directories that stay in sight.
    kept: BTreeSet<PathBuf>,
    /// Present under `full`.
    pub sockets: Option<Sockets>,
    pub repository: Vec<PathBuf>,
    pub records: Vec<PathBuf>,
    pub git_directories: Vec<PathBuf>,
}

impl Arrangement {
    pub fn of(level: IsolationLevel, layout: &Layout) -> Result<Self, Refusal> {
        let table = MountTable::read()
            .map_err(|error| Refusal::Failed(format!("cannot list the mounts: {error}")))?;
        let every_way =
            |paths| -> Vec<_> { real(paths).flat_map(|it| table.ways_to(&it)).collect() };
        let is_full = level == IsolationLevel::Full;
        let (read_only, repository) = (every_way(&layout.read_only), every_way(&layout.repository));
        // A view may lift what `full` or a read-only step adds, and never this.
        let is_open = |path: &PathBuf| !is_within(path, &read_only);

        let mut writable: Vec<_> = real(&layout.writable).collect();
        let below = table.0.iter().filter(|it| it.is_writable && is_within(&it.point, &writable));
        writable.extend(below.map(|mount| mount.point.clone()).collect::<Vec<_>>());
        let mut private = if is_full { private_directories() } else { Vec::new() };
        private.retain(|it| !is_within(it, &writable));
        let needed = layout.needed.iter().chain(&layout.writable).chain(&layout.read_only);
        let mut kept = if is_full { waypoints(needed) } else { BTreeSet::new() };
        kept.retain(|path| private.iter().any(|it| path.parent() == Some(it)));

        let is_in_repository =
            |it: &PathBuf| is_within(it, &repository) && !repository.contains(it);
        // A step that writes may remove `.git`, as it may any other part of the work tree.
        let is_outermost = |path: &&PathBuf| {
            !path.parent().is_some_and(|above| is_within(above, &layout.repository))
        };
        let outermost = layout.repository.iter().filter(is_outermost);
        let secrets = layout.hidden.iter().flat_map(fs::metadata).filter(fs::Metadata::is_file);
        Ok(Self {
            is_full,
            secrets: secrets.map(|file| (file.dev(), file.ino())).collect(),
            forbidden: layout.forbidden.clone(),
            sockets: is_full.then(|| Sockets::new(&layout.needed, &private)),
            hidden: every_way(&layout.hidden).into_iter().filter(|it| it.is_file()).collect(),
            pinned: waypoints(layout.hidden.iter().chain(&layout.read_only).chain(outermost)),
            records: real(&layout.records).filter(is_open).filter(is_in_repository).collect(),
            git_directories: real(&layout.git_directories).filter(is_open).collect(),
            read_only,
            writable,
            private,
            kept,
            repository,
        })
    }

    /// Sets up the new namespaces that this process is the first of.
    pub fn apply(&self) -> io::Result<()> {
        // A mount that arrived later would be writable.
        mounts::detach_from_the_machine(!self.is_full)?;
        self.hide()?;
        if self.is_full {
            sys::bring_up_loopback()?;
            self.confine()?;
        } else {
            // This shows whether the kernel is recent enough, even with nothing to protect.
            sys::set_read_only(Path::new("/proc"), false)?;
        }
        self.read_only.iter().try_for_each(|path| mounts::make_read_only(path))?;
        mounts::mount_proc()?;
        start_ids_anywhere();
        if self.is_full && rustix::process::geteuid().is_root() {
            KERNEL_SETTINGS.iter().try_for_each(|path| mounts::make_read_only(path.as_ref()))?;
        }
        mounts::pin(self.pinned.iter().rev())
    }

    /// Makes read-only again what has been replaced since [`Self::apply`].
    pub fn protect(&self) -> io::Result<()> {
        let mut bare = self.read_only.iter().filter(|path| !mounts::is_mount_point(path));
        bare.try_for_each(|path| mounts::make_read_only(path))
    }

    /// Removes what is forbidden. This thread must see the machine's own files.
    pub fn sweep(&self) -> io::Result<()> {
        self.forbidden.iter().try_for_each(|path| {
            let Ok(found) = path.symlink_metadata() else { return Ok(()) };
            let removed =
                if found.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
            match removed {
                Err(error) if error.kind() != io::ErrorKind::NotFound => Err(io::Error::other(
                    format!("a child made {}, which cannot be removed: {error}", path.display()),
                )),
                _ => Ok(()),
            }
        })
    }

    /// Covers the hidden files in this thread's mount namespace.
    pub fn hide(&self) -> io::Result<()> {
        if !self.hidden.is_empty() {
            // A device in its place would make `git add` fail, where it lies in the workdir.
            let blank = tempfile::NamedTempFile::new_in("/dev/shm")
                .or_else(|_| tempfile::NamedTempFile::new());
            let with = blank.as_ref().map_or(Path::new("/dev/null"), |blank| blank.path());
            self.hidden.iter().try_for_each(|path| mounts::cover(path, with))?;
        }
        // A disk holds every file, and root owns the disks.
        let devices = fs::read_dir("/dev").into_iter().flatten().flatten();
        let disks = devices.filter(|it| it.file_type().is_ok_and(|kind| kind.is_block_device()));
        let mut open = disks.map(|it| it.path()).filter(|it| access(it, Access::READ_OK).is_ok());
        open.try_for_each(|disk| mounts::cover(&disk, Path::new("/dev/null")))
    }

    fn confine(&self) -> io::Result<()> {
        mounts::make_read_only(Path::new("/"))?;
        // Or the new one would have to be read-only too.
        mounts::make_writable(Path::new("/proc"))?;
        // One that lies in another is there only if that has kept it.
        for directory in self.private.iter().filter(|it| it.exists()) {
            let is_in_it = |it: &&PathBuf| it.parent() == Some(directory);
            let kept: Vec<_> = self.kept.iter().filter(is_in_it).collect();
            mounts::make_private(directory, &kept)?;
        }
        self.writable.iter().try_for_each(|path| mounts::make_writable(path))
    }
}

impl Drop for Arrangement {
    fn drop(&mut self) {
        _ = self.sweep();
    }
}

/// Each comes before those that lie in it.
fn private_directories() -> Vec<PathBuf> {
    let users = fs::read_dir(USERS_RUNTIMES).into_iter().flatten().flatten().map(|it| it.path());
    let all: Vec<_> = PRIVATE.map(PathBuf::from).into_iter().chain(users).collect();
    BTreeSet::from_iter(real(&all).filter(|it| it.is_dir())).into_iter().collect()
}

/// Programs name files by their process id, so two runs should not give out the same ones.
fn start_ids_anywhere() {
    let setting = |name| format!("/proc/sys/kernel/{name}");
    let most =
        fs::read_to_string(setting("pid_max")).ok().and_then(|it| it.trim().parse::<u32>().ok());
    if let Some((most, random)) = most.zip(getrandom::u32().ok()) {
        // Not every kernel has this setting.
        _ = fs::write(setting("ns_last_pid"), (1 + random % (most / 2).max(1)).to_string());
    }
}

fn real(paths: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    paths.iter().filter_map(|path| path.canonicalize().ok())
}

fn is_within(path: &Path, directories: &[PathBuf]) -> bool {
    directories.iter().any(|directory| path.starts_with(directory))
}

/// Each directory, symlink and file that is passed on the way to `paths`, by where it really is.
fn waypoints<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> BTreeSet<PathBuf> {
    let (mut ahead, mut found) = (Vec::from_iter(paths.cloned()), BTreeSet::new());
    while let Some(path) = ahead.pop() {
        for (above, name) in path.ancestors().filter_map(|it| it.parent().zip(it.file_name())) {
            let Ok(above) = above.canonicalize() else { continue };
            let entry = above.join(name);
            if entry.symlink_metadata().is_ok() && found.insert(entry.clone()) {
                ahead.extend(fs::read_link(entry).map(|target| above.join(target)));
            }
        }
    }
    found
}
