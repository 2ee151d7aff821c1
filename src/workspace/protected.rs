//! Files that the work must leave alone.

use std::{
    collections::{BTreeMap, HashMap},
    ffi::OsString,
    fmt,
    io::{self, ErrorKind},
    path::Path,
};

use camino::{Utf8Path, Utf8PathBuf};
use rustix::fs::FileType;
use serde::{Deserialize, Serialize};

use super::{
    Error, Repository,
    globs::{self, Globs},
    stamp::{Hashed, Moment, Reader, Stamp},
    walk::{Area, Selection},
};
use crate::fs::{At, if_present};
use crate::model::Digest;

/// A protected file that is not as it was.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Change {
    /// Relative to the workdir, or absolute if it lies elsewhere.
    pub path: String,
    /// What happened to it.
    pub kind: ChangeKind,
}

/// What happened to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum ChangeKind {
    /// Its bytes, its kind, its executable bit or a symlink's target changed.
    Edited,
    /// It was not there at the start.
    Added,
    /// It is gone.
    Removed,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} was {}", self.path, self.kind)
    }
}

/// The protected files as they were at the start of a run. Serialize it to keep it for a resume.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Protected {
    area: Area,
    patterns: Vec<String>,
    /// Absolute paths that are protected whatever git says of them.
    named: Vec<Utf8PathBuf>,
    files: BTreeMap<String, State>,
    #[serde(skip)]
    globs: Option<Globs>,
    #[serde(skip)]
    contents: Contents,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct State {
    mode: u32,
    content: Digest,
    /// For a symlink to a file, that file's content.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    through: Option<Digest>,
}

impl Protected {
    /// Notes the files that match `globs`, the `sources` (absolute; one that is absent must stay
    /// so) and the `required` files (relative to the workdir).
    ///
    /// Globs skip what git ignores now, except that a file named outright is always protected.
    pub fn take(
        workdir: &Utf8Path,
        repository: Option<&Repository>,
        globs: &[String],
        sources: &[Utf8PathBuf],
        required: &[Utf8PathBuf],
    ) -> Result<Self, Error> {
        let mut named: Vec<_> = required.iter().map(|path| workdir.join(path)).collect();
        if let Some(path) = named.iter().find(|path| !path.is_file()) {
            return Err(Error::ProtectedMissing { path: path.clone() });
        }
        named.extend_from_slice(sources);
        named.extend(globs.iter().map(|glob| workdir.join(globs::parts(glob).join("/"))));
        let mut protected = Self {
            area: Area::new(repository.filter(|_| !globs.is_empty()), workdir)?,
            patterns: globs.to_vec(),
            named,
            files: BTreeMap::new(),
            globs: None,
            contents: Contents::default(),
        };
        protected.files = protected.survey()?;
        Ok(protected)
    }

    /// Whether nothing is protected, so that [`Self::changes`] can never find anything.
    pub fn is_empty(&self) -> bool {
        self.named.is_empty()
    }

    /// The patterns that matched no file at the start: often a slip, so worth a warning.
    pub fn unmatched(&self) -> Vec<&str> {
        let matches = |pattern: &String| {
            Globs::new("".into(), std::slice::from_ref(pattern))
                .is_ok_and(|glob| self.files.keys().any(|name| glob.keeps(name.as_ref())))
        };
        self.patterns.iter().filter(|pattern| !matches(pattern)).map(String::as_str).collect()
    }

    /// Each file that differs from the start, by path. It reads only files that were written to.
    pub fn changes(&mut self) -> Result<Vec<Change>, Error> {
        let mut now = self.survey()?;
        let mut changes = Vec::new();
        for (path, before) in &self.files {
            let kind = match now.remove(path) {
                Some(after) if after == *before => continue,
                Some(_) => ChangeKind::Edited,
                None => ChangeKind::Removed,
            };
            changes.push(Change { path: path.clone(), kind });
        }
        changes.extend(now.into_keys().map(|path| Change { path, kind: ChangeKind::Added }));
        changes.sort();
        Ok(changes)
    }

    fn survey(&mut self) -> Result<BTreeMap<String, State>, Error> {
        let before = Moment::now();
        let mut found = Vec::new();
        if !self.patterns.is_empty() {
            let globs = match &self.globs {
                Some(globs) => globs,
                None => self.globs.insert(Globs::new(&self.area.workdir, &self.patterns)?),
            };
            found.extend(self.area.walk(globs)?.iter().cloned());
        }
        for path in &self.named {
            let file = match path.symlink_metadata() {
                // A pattern is tried as a name too, and may be too long for one.
                Err(error) if error.kind() == ErrorKind::InvalidFilename => None,
                result => if_present(result).at(path)?.filter(|file| !file.is_dir()),
            };
            let path = path.strip_prefix(&self.area.root).unwrap_or(path);
            found.extend(file.map(|file| (path.into(), Stamp::from(&file))));
        }
        let mut files = BTreeMap::new();
        for (path, stamp) in found {
            let absolute = self.area.absolute(&path);
            let state = if_present(self.contents.state(&absolute, stamp, before)).at(absolute)?;
            files.extend(state.map(|state| (self.area.name(path), state)));
        }
        Ok(files)
    }
}

/// Digests that need not be worked out again.
#[derive(Clone, Debug, Default)]
struct Contents(HashMap<(OsString, bool), Hashed>);

impl Contents {
    fn state(&mut self, path: &Path, stamp: Stamp, before: Moment) -> io::Result<State> {
        let target = (stamp.kind() == FileType::Symlink).then(|| path.metadata().ok()).flatten();
        let target = target.filter(|file| file.is_file()).map(|file| Stamp::from(&file));
        Ok(State {
            mode: stamp.git_mode(),
            content: self.digest(path, stamp, before)?,
            through: target.map(|target| self.digest(path, target, before)).transpose()?,
        })
    }

    fn digest(&mut self, path: &Path, stamp: Stamp, before: Moment) -> io::Result<Digest> {
        let key = (path.into(), stamp.kind() == FileType::Symlink);
        if let Some(known) = self.0.get(&key).filter(|known| known.holds_for(&stamp)) {
            return Ok(known.digest);
        }
        let digest = Reader::new().content(path, &stamp)?;
        self.0.insert(key, Hashed::new(digest, stamp, before));
        Ok(digest)
    }
}
