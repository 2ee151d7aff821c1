//! Keeps each candidate, and puts an earlier one back.

use std::{
    collections::BTreeSet,
    fs::{self, File, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    time::{Duration, Instant},
};

use camino::{Utf8Path, Utf8PathBuf};

use super::{
    directories::Directories,
    error::Error,
    manifest::{Extent, Inventory, Manifest, ManifestEntry},
    stamp::{FileReader, Hashed, Moment},
};
use crate::fs::{At, if_present, sync_directory};
use crate::model::Digest;

/// Where a file waits, beside its place, until it is whole. A repeated restore clears it.
const RESTORING: &str = ".modelgov-restoring";

/// The snapshots of one candidate, each named by its `candidate_id`.
///
/// Only files that were written to are read again, and only files that differ from the last
/// snapshot are copied: the others are hard links to that snapshot's.
#[derive(Debug)]
pub struct Snapshots {
    store: Utf8PathBuf,
    extent: Extent,
    /// The files as they were last seen, with their id and a digest for each.
    seen: Manifest,
    id: Digest,
    hashes: Vec<Hashed>,
    directories: Directories,
    /// The snapshot to link to.
    last_stored: Option<(Digest, Manifest)>,
}

impl Snapshots {
    /// Snapshots of the files under `root` that `include` names and `exclude` does not.
    /// `root` is made if it is absent.
    pub fn open(
        store: &Utf8Path,
        root: &Utf8Path,
        include: &[Utf8PathBuf],
        exclude: &[Utf8PathBuf],
    ) -> Result<Self, Error> {
        if root.is_symlink() {
            return Err(Error::Unfit { path: root.into(), problem: "is a symlink" });
        }
        fs::create_dir_all(root).at(root)?;
        fs::create_dir_all(store).at(store)?;
        let root = root.canonicalize_utf8().at(root)?;
        let seen = Manifest::default();
        Ok(Self {
            store: store.into(),
            extent: Extent { root, include: include.to_vec(), exclude: exclude.to_vec() },
            id: Digest::of(seen.encode()),
            seen,
            hashes: Vec::new(),
            directories: Directories::default(),
            last_stored: None,
        })
    }

    /// The directory that holds a snapshot's `manifest.json` and `files/`.
    pub fn path(&self, id: Digest) -> Utf8PathBuf {
        Self::path_in(&self.store, id)
    }

    /// The same, for a store that is not open.
    pub fn path_in(store: &Utf8Path, id: Digest) -> Utf8PathBuf {
        store.join(id.to_string())
    }

    /// The id of the files as they are now. Nothing is stored.
    pub fn current(&mut self) -> Result<Digest, Error> {
        let before = Moment::now();
        let Inventory { files: listed, directories } = self.extent.list()?;
        let (mut files, mut hashes) = (Vec::with_capacity(listed.len()), Vec::new());
        let mut known = self.seen.files.iter().zip(&self.hashes).peekable();
        let mut reader = FileReader::new();
        for (path, stamp) in listed {
            while known.next_if(|(entry, _)| entry.path < path).is_some() {}
            let hashed = match known.next_if(|(entry, _)| entry.path == path) {
                Some((_, hashed)) if hashed.holds_for(&stamp) => *hashed,
                _ => {
                    let file = self.extent.root.join(&path);
                    Hashed::new(reader.hash(file.as_ref()).at(&file)?, stamp, before)
                }
            };
            let (sha256, size, mode) = (hashed.digest, stamp.size, stamp.permissions());
            files.push(ManifestEntry { path, sha256, size, mode });
            hashes.push(hashed);
        }
        if files != self.seen.files {
            self.seen = Manifest { files };
            self.id = Digest::of(self.seen.encode());
        }
        (self.hashes, self.directories) = (hashes, directories);
        Ok(self.id)
    }

    /// Stores the files as they are now, durably, and gives their id.
    pub fn take(&mut self) -> Result<Digest, Error> {
        let id = self.current()?;
        if !self.path(id).exists() {
            self.store_seen()?;
        }
        if self.last_stored.as_ref().is_none_or(|(last, _)| *last != id) {
            self.last_stored = Some((id, self.seen.clone()));
        }
        Ok(id)
    }

    /// Reads a stored snapshot through, and fails unless it is what its id says.
    pub fn check(&self, id: Digest) -> Result<(), Error> {
        self.intact(id).map(drop)
    }

    /// Makes the files those of snapshot `id`. What was there is stored first, and its id is
    /// given, unless nothing differed. After a failure or a crash it can simply be repeated.
    pub fn restore(&mut self, id: Digest, within: Duration) -> Result<Option<Digest>, Error> {
        let started = Instant::now();
        let directories = Directories::of(&self.path(id))?;
        if self.current()? == id {
            directories.restore(&self.extent.root)?;
            return Ok(None);
        }
        let wanted = self.intact(id)?;
        let replaced = self.take()?;
        if self.check(replaced).is_err() {
            // It is about to become the only copy, so it must share nothing with a damaged one.
            self.last_stored = None;
            self.store_seen()?;
        }
        let (root, snapshot) = (&self.extent.root, self.path(id));
        let in_time = || match started.elapsed() > within {
            true => Err(Error::RestoreTimedOut { snapshot: snapshot.clone(), within }),
            false => Ok(()),
        };
        let mut written = Written::default();
        for entry in self.seen.files.iter().filter(|entry| wanted.get(&entry.path).is_none()) {
            in_time()?;
            let path = root.join(&entry.path);
            fs::remove_file(&path).at(&path)?;
            let emptied = |above: &&Utf8Path| {
                let path = above.strip_prefix(root).unwrap_or(above);
                // Above what is included, a directory is not the candidate's to remove.
                self.directories.contains(path)
                    && !directories.contains(path)
                    && fs::remove_dir(above).is_ok()
            };
            written
                .directories
                .extend(path.ancestors().skip(1).find(|a| !emptied(a)).map(Into::into));
        }
        let mut reader = FileReader::new();
        for entry in wanted.files.iter().filter(|entry| !self.seen.holds(entry)) {
            in_time()?;
            let path = root.join(&entry.path);
            let draft = path.with_file_name(RESTORING);
            written.make_parent(root, &path)?;
            if_present(fs::remove_file(&draft)).at(&draft)?;
            copy(&mut reader, &snapshot.join("files").join(&entry.path), &draft, entry)?;
            if path.is_dir() {
                remove_empty(&path).at(&path)?;
            }
            fs::rename(&draft, &path).at(&path)?;
            written.files.push(path);
        }
        written.sync(root)?;
        directories.restore(root)?;
        if self.current()? != id {
            return Err(Error::Unsteady { path: self.extent.root.clone() });
        }
        self.last_stored = Some((id, wanted));
        Ok(Some(replaced))
    }

    fn intact(&self, id: Digest) -> Result<Manifest, Error> {
        let path = self.path(id).join("manifest.json");
        let bytes = if_present(fs::read(&path)).at(&path)?.filter(|bytes| Digest::of(bytes) == id);
        let manifest = bytes.and_then(|bytes| serde_json::from_slice::<Manifest>(&bytes).ok());
        let manifest = manifest.ok_or(Error::Damaged { path })?;
        let (files, mut reader) = (self.path(id).join("files"), FileReader::new());
        for entry in &manifest.files {
            let path = files.join(&entry.path);
            if if_present(reader.hash(path.as_ref())).at(&path)? != Some(entry.sha256) {
                return Err(Error::Damaged { path });
            }
        }
        Ok(manifest)
    }

    /// Builds the snapshot under another name, so that one that exists is complete.
    fn store_seen(&self) -> Result<(), Error> {
        let (draft, place) = (self.store.join("draft"), self.path(self.id));
        if_present(fs::remove_dir_all(&draft)).at(&draft)?;
        let files = draft.join("files");
        fs::create_dir_all(&files).at(&files)?;
        let (mut written, mut reader) = (Written::default(), FileReader::new());
        for entry in &self.seen.files {
            let target = files.join(&entry.path);
            written.make_parent(&draft, &target)?;
            if !self.link(entry, &target) {
                copy(&mut reader, &self.extent.root.join(&entry.path), &target, entry)?;
                written.files.push(target);
            }
        }
        let manifest = draft.join("manifest.json");
        fs::write(&manifest, self.seen.encode()).at(&manifest)?;
        written.files.extend([manifest, self.directories.save(&draft)?]);
        written.sync(&draft)?;
        if_present(fs::remove_dir_all(&place)).at(&place)?;
        fs::rename(&draft, &place).at(&place)?;
        Ok(sync_directory(&self.store)?)
    }

    /// Shares the last snapshot's copy of `entry`, if it has one and the file system can.
    fn link(&self, entry: &ManifestEntry, target: &Utf8Path) -> bool {
        let last = self.last_stored.as_ref().filter(|(_, manifest)| manifest.holds(entry));
        last.is_some_and(|(id, _)| {
            fs::hard_link(self.path(*id).join("files").join(&entry.path), target).is_ok()
        })
    }
}

/// Copies a file that must be as `entry` says.
fn copy(
    reader: &mut FileReader,
    from: &Utf8Path,
    to: &Utf8Path,
    entry: &ManifestEntry,
) -> Result<(), Error> {
    let mut file = File::create_new(to).at(to)?;
    file.set_permissions(Permissions::from_mode(entry.mode)).at(to)?;
    let digest = reader.copy(from.as_ref(), &mut file).at(to)?;
    if digest == entry.sha256 { Ok(()) } else { Err(Error::Unsteady { path: from.into() }) }
}

/// Removes a directory that holds nothing but directories.
fn remove_empty(directory: &Utf8Path) -> io::Result<()> {
    for entry in directory.read_dir_utf8()? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_empty(entry.path())?;
        }
    }
    fs::remove_dir(directory)
}

/// What has yet to reach the disk.
#[derive(Default)]
struct Written {
    files: Vec<Utf8PathBuf>,
    directories: BTreeSet<Utf8PathBuf>,
}

impl Written {
    fn make_parent(&mut self, top: &Utf8Path, file: &Utf8Path) -> Result<(), Error> {
        let parent = file.parent().unwrap_or(top);
        if !self.directories.contains(parent) || !parent.exists() {
            fs::create_dir_all(parent).at(parent)?;
            let below_top = parent.ancestors().take_while(|above| above.starts_with(top));
            self.directories.extend(below_top.map(Into::into));
        }
        Ok(())
    }

    fn sync(&self, top: &Utf8Path) -> Result<(), Error> {
        // One call for the whole file system beats a wait on the disk for each of many files.
        #[cfg(target_os = "linux")]
        if self.files.len() + self.directories.len() > 200 {
            return Ok(rustix::fs::syncfs(File::open(top).at(top)?).at(top)?);
        }
        for path in self.files.iter().chain(&self.directories) {
            if let Some(file) = if_present(File::open(path)).at(path)? {
                rustix::fs::fsync(file).at(path)?;
            }
        }
        // On macOS only this call also empties the drive's own cache.
        Ok(sync_directory(top)?)
    }
}
