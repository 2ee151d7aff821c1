//! A layout as the mounts that bring it about on this machine.

use std::collections::BTreeSet;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{Access, access};

use super::mount_table::MountTable;
use super::mounts;
use crate::model::IsolationLevel;
use crate::process::sandbox::{Layout, Refusal};
use crate::process::sys;

/// Where programs keep temporary files and sockets. Under `full`, children have their own.
const PRIVATE: [&str; 4] = ["/tmp", "/var/tmp", "/run", "/dev/shm"];

/// Through these, root could have the kernel run a program outside.
const KERNEL_SETTINGS: [&str; 2] = ["/proc/sys", "/proc/sysrq-trigger"];

/// The parts of a [`Layout`], with no symlinks and by every path that leads to them.
pub(super) struct Arrangement {
    pub is_full: bool,
    pub hidden: Vec<PathBuf>,
    read_only: Vec<PathBuf>,
    /// The directories and symlinks on the way to those.
    pinned: BTreeSet<PathBuf>,
    writable: Vec<PathBuf>,
    private: Vec<PathBuf>,
    /// The entries of the private directories that stay in sight.
    kept: BTreeSet<PathBuf>,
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
        let private: BTreeSet<_> = real(&PRIVATE.map(PathBuf::from)).collect();
        let private: Vec<_> = private.into_iter().filter(|it| !is_within(it, &writable)).collect();
        let needed = layout.needed.iter().chain(&layout.writable).chain(&layout.read_only);
        let mut kept = if is_full { waypoints(needed) } else { BTreeSet::new() };
        kept.retain(|path| private.iter().any(|it| path.parent() == Some(it)));

        let is_in_repository =
            |it: &PathBuf| is_within(it, &repository) && !repository.contains(it);
        Ok(Self {
            is_full,
            hidden: every_way(&layout.hidden).into_iter().filter(|it| it.is_file()).collect(),
            pinned: waypoints(layout.hidden.iter().chain(&layout.read_only)),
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
        for directory in &self.private {
            let kept: Vec<_> = self.kept.iter().filter(|it| it.starts_with(directory)).collect();
            mounts::make_private(directory, &kept)?;
        }
        self.writable.iter().try_for_each(|path| mounts::make_writable(path))
    }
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
