//! Telling that a file is unchanged without reading it.

use std::{
    fs::{self, File, Metadata},
    io::{self, ErrorKind, Read},
    os::fd::AsFd,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::Path,
    time::{SystemTime, UNIX_EPOCH},
};

use rustix::fs::{FileType, Stat};
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::{
    fs::{At, Error, if_present, open_regular},
    model::Digest,
};

/// A larger file that git does not hold is not read: it counts as changed if it was written to.
pub(super) const LARGEST_HASHED: u64 = 16 << 20;

const SECOND: i64 = 1_000_000_000;

/// A time, in nanoseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Moment(i64);

impl Moment {
    pub fn now() -> Self {
        let since = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self(since.as_nanos() as i64)
    }
}

/// A file's metadata. It holds the status-change time, which every write moves and which, unlike
/// the modification time, no program can set back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp {
    /// The device and the inode.
    pub identity: (u64, u64),
    pub size: u64,
    mode: u32,
    modified: i64,
    changed: i64,
}

impl From<&Metadata> for Stamp {
    fn from(file: &Metadata) -> Self {
        Self {
            identity: (file.dev(), file.ino()),
            size: file.size(),
            mode: file.mode(),
            modified: time(file.mtime(), file.mtime_nsec()),
            changed: time(file.ctime(), file.ctime_nsec()),
        }
    }
}

impl From<Stat> for Stamp {
    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
    fn from(file: Stat) -> Self {
        Self {
            identity: (file.st_dev as u64, file.st_ino as u64),
            size: file.st_size as u64,
            mode: file.st_mode as u32,
            modified: time(file.st_mtime as i64, file.st_mtime_nsec as i64),
            changed: time(file.st_ctime as i64, file.st_ctime_nsec as i64),
        }
    }
}

fn time(seconds: i64, nanos: i64) -> i64 {
    seconds.wrapping_mul(SECOND).wrapping_add(nanos)
}

impl Stamp {
    /// The stamp of whatever is at `path`, a symlink included.
    pub fn of(path: &Path) -> Result<Option<Self>, Error> {
        Ok(if_present(path.symlink_metadata()).at(path)?.map(|file| Self::from(&file)))
    }

    /// Whether any write after `moment` must give another stamp. File times move in ticks, so a
    /// write in the same tick as the one before may not.
    pub fn settled_by(&self, moment: Moment) -> bool {
        let tick = if self.changed % SECOND == 0 { 2 * SECOND } else { SECOND / 50 };
        self.changed.saturating_add(tick) < moment.0
    }

    /// When the file last changed, in nanoseconds since 1970.
    pub fn changed(&self) -> i64 {
        self.changed
    }

    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.mode as _)
    }

    pub fn permissions(&self) -> u32 {
        self.mode & 0o777
    }

    /// The part of the mode that git records: the kind, and whether the owner may execute.
    pub fn git_mode(&self) -> u32 {
        self.mode & !0o7677
    }
}

/// The [identities](Stamp::identity) of what this process's own output goes to.
pub(super) fn own_outputs() -> Vec<(u64, u64)> {
    let identities = [io::stdout().as_fd(), io::stderr().as_fd()].map(|stream| {
        let file = File::from(stream.try_clone_to_owned().ok()?);
        Some(Stamp::from(&file.metadata().ok()?).identity)
    });
    identities.into_iter().flatten().collect()
}

/// A digest, and the stamp for which it is sure to hold.
#[derive(Clone, Copy, Debug)]
pub(super) struct Hashed {
    pub digest: Digest,
    trusted: Option<Stamp>,
}

impl Hashed {
    /// `before` is a moment before `stamp` was read.
    pub fn new(digest: Digest, stamp: Stamp, before: Moment) -> Self {
        Self { digest, trusted: stamp.settled_by(before).then_some(stamp) }
    }

    pub fn holds_for(&self, stamp: &Stamp) -> bool {
        self.trusted.as_ref() == Some(stamp)
    }
}

/// Reads files through one buffer.
pub(super) struct FileReader(Vec<u8>);

impl FileReader {
    pub fn new() -> Self {
        Self(vec![0; 64 << 10])
    }

    /// The digest of a regular file, each part of which also goes to `sink`.
    pub fn copy(&mut self, path: &Path, sink: &mut impl io::Write) -> io::Result<Digest> {
        let (mut file, mut hasher) = (open_regular(path)?, Sha256::new());
        loop {
            match file.read(&mut self.0) {
                Ok(0) => return Ok(hasher.into()),
                Ok(count) => {
                    hasher.update(&self.0[..count]);
                    sink.write_all(&self.0[..count])?;
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }

    pub fn hash(&mut self, path: &Path) -> io::Result<Digest> {
        self.copy(path, &mut io::sink())
    }

    /// The digest of a file's bytes or of a symlink's target. Other kinds have no content.
    pub fn content(&mut self, path: &Path, stamp: &Stamp) -> io::Result<Digest> {
        match stamp.kind() {
            FileType::RegularFile => self.hash(path),
            FileType::Symlink => Ok(Digest::of(fs::read_link(path)?.as_os_str().as_bytes())),
            _ => Ok(Digest::default()),
        }
    }
}
