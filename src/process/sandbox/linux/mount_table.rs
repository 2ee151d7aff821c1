//! The machine's mounts, and the other paths by which they lead to a file.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{AtFlags, CWD, StatxFlags, statx};

/// One line of `mountinfo`.
pub(super) struct Mount {
    id: u64,
    device: Vec<u8>,
    /// Which part of its file system it shows.
    root: PathBuf,
    pub point: PathBuf,
    pub is_writable: bool,
}

pub(super) struct MountTable(pub Vec<Mount>);

impl MountTable {
    pub fn read() -> io::Result<Self> {
        let text = fs::read("/proc/self/mountinfo")?;
        Ok(Self(text.split(|byte| *byte == b'\n').filter_map(Mount::parse).collect()))
    }

    /// `path`, which has no symlinks, and wherever else a mount shows it or a part of it.
    pub fn ways_to(&self, path: &Path) -> Vec<PathBuf> {
        let id = mount_of(path);
        let own = self.0.iter().find(|mount| Some(mount.id) == id);
        let place = own.and_then(|own| Some((own, joined(&own.root, path, &own.point)?)));
        let Some((own, inside)) = place else { return vec![path.into()] };
        let others = self.0.iter().filter(|other| other.device == own.device && other.id != own.id);
        let ways = others.filter_map(|other| {
            let part = || other.root.starts_with(&inside).then(|| other.point.clone());
            let way = joined(&other.point, &inside, &other.root).or_else(part)?;
            // Another mount may lie over it.
            (mount_of(&way) == Some(other.id)).then_some(way)
        });
        ways.chain([path.into()]).collect()
    }
}

impl Mount {
    /// A whole file system is a directory. Looking at one that is remote could take long.
    pub fn may_be_a_file(&self) -> bool {
        self.root != Path::new("/")
    }

    fn parse(line: &[u8]) -> Option<Self> {
        let fields: Vec<_> = line.split(|byte| *byte == b' ').collect();
        let [id, _, device, root, point, options, ..] = fields[..] else { return None };
        Some(Self {
            id: str::from_utf8(id).ok()?.parse().ok()?,
            device: device.into(),
            root: unescaped(root),
            point: unescaped(point),
            is_writable: options.starts_with(b"rw"),
        })
    }
}

/// `path`, with `base` in place of its `prefix`.
fn joined(base: &Path, path: &Path, prefix: &Path) -> Option<PathBuf> {
    Some(base.components().chain(path.strip_prefix(prefix).ok()?.components()).collect())
}

fn mount_of(path: &Path) -> Option<u64> {
    Some(statx(CWD, path, AtFlags::NO_AUTOMOUNT, StatxFlags::MNT_ID).ok()?.stx_mnt_id)
}

/// The kernel writes a space, a tab, a line break or a backslash as `\` and three octal digits.
fn unescaped(field: &[u8]) -> PathBuf {
    let mut pieces = field.split(|byte| *byte == b'\\');
    let mut bytes = pieces.next().unwrap_or_default().to_vec();
    for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(3)) {
        bytes.extend(str::from_utf8(digits).ok().and_then(|it| u8::from_str_radix(it, 8).ok()));
        bytes.extend(rest);
    }
    OsString::from_vec(bytes).into()
}
