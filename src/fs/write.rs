//! Writes that happen whole or not at all.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    io::{self, Read},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::Path,
};

use tempfile::{Builder, NamedTempFile};

use super::error::{At, Error, if_present};

/// A file's contents under a temporary name. Dropping it removes the file.
#[derive(Debug)]
pub struct Draft(NamedTempFile);

impl Draft {
    /// `contents` in the directory of `path`, for their owner alone.
    pub fn beside(path: impl AsRef<Path>, contents: impl Read) -> Result<Self, Error> {
        let directory = directory_of(path.as_ref());
        Self(NamedTempFile::new_in(directory).at(directory)?).filled(contents).at(path)
    }

    /// `contents` at exactly `path`, for whoever the umask allows. It is for a writer that holds a
    /// lock: what a crash left under that name is removed, and never written through.
    pub fn named(path: impl AsRef<Path>, contents: impl Read) -> Result<Self, Error> {
        let path = path.as_ref();
        if_present(fs::remove_file(path)).at(path)?;
        let file = Builder::new()
            .prefix(path.file_name().unwrap_or_default())
            .rand_bytes(0)
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(directory_of(path));
        file.and_then(|file| Self(file).filled(contents)).at(path)
    }

    fn filled(mut self, mut contents: impl Read) -> io::Result<Self> {
        io::copy(&mut contents, self.0.as_file_mut())?;
        Ok(self)
    }

    /// Takes the place of `path`. A loss of power may undo this, or leave the file empty.
    pub fn replace(self, path: impl AsRef<Path>) -> Result<(), Error> {
        self.0.persist(&path).map(drop).at(path)
    }

    /// Takes the place of `path`, so that the old or the new bytes outlive a loss of power.
    pub fn replace_durably(self, path: impl AsRef<Path>) -> Result<(), Error> {
        self.0.as_file().sync_all().at(&path)?;
        self.replace(&path)?;
        sync_directory(directory_of(path.as_ref()))
    }

    /// Like [`Self::replace_durably`], but a file that is there is kept, and the error is
    /// [`io::ErrorKind::AlreadyExists`].
    pub fn create_durably(self, path: impl AsRef<Path>) -> Result<(), Error> {
        self.0.as_file().sync_all().at(&path)?;
        self.0.persist_noclobber(&path).at(&path)?;
        sync_directory(directory_of(path.as_ref()))
    }
}

/// Replaces a private file whole and durably, making its directory if need be.
pub fn write_durably(path: impl AsRef<Path>, contents: impl Read) -> Result<(), Error> {
    make_private_directory(directory_of(path.as_ref()))?;
    Draft::beside(&path, contents)?.replace_durably(path)
}

/// Makes a directory and its parents for their owner alone, so that they outlive a loss of power.
pub fn make_private_directory(path: impl AsRef<Path>) -> Result<(), Error> {
    let path = path.as_ref();
    if path.is_dir() {
        return Ok(());
    }
    let parent = directory_of(path);
    if parent != path {
        make_private_directory(parent)?;
    }
    // Another process may be making it too.
    DirBuilder::new().mode(0o700).recursive(true).create(path).at(path)?;
    sync_directory(parent)
}

/// Makes the names in a directory outlive a loss of power.
pub fn sync_directory(path: impl AsRef<Path>) -> Result<(), Error> {
    File::open(&path).and_then(|directory| directory.sync_all()).at(path)
}

fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Broken;

    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::ErrorKind::StorageFull.into())
        }
    }

    #[test]
    fn a_write_that_fails_leaves_the_old_bytes_and_no_draft() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("deep/file");
        write_durably(&path, &b"old"[..]).unwrap();

        let error = write_durably(&path, b"new".chain(Broken)).unwrap_err().to_string();
        assert!(error.contains("deep/file") && error.ends_with("make room on that disk"));
        let refused = Draft::beside(&path, &b"new"[..]).unwrap().create_durably(&path);
        assert_eq!(refused.unwrap_err().source.kind(), io::ErrorKind::AlreadyExists);

        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(directory.path().join("deep")).unwrap().count(), 1);
    }

    #[test]
    fn a_named_draft_is_never_written_through_a_link() {
        let directory = tempfile::tempdir().unwrap();
        let [kept, draft, new] = ["kept", "draft", "new"].map(|name| directory.path().join(name));
        fs::write(&kept, "kept").unwrap();
        fs::hard_link(&kept, &draft).unwrap();
        Draft::named(&draft, &b"new"[..]).unwrap().replace(&new).unwrap();
        assert_eq!([kept, new].map(|path| fs::read_to_string(path).unwrap()), ["kept", "new"]);
    }
}
