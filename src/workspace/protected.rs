//! Files that the work must leave alone.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ffi::{OsStr, OsString},
    fmt,
    io::{self, ErrorKind},
    os::unix::ffi::OsStrExt,
    path::Path,
};

use camino::{Utf8Path, Utf8PathBuf};
use rustix::fs::FileType;
use serde::{Deserialize, Serialize};

use super::{
    differences::Difference,
    error::Error,
    globs::{self, Globs},
    kinds::{is_cache, runner_settings},
    repository::Repository,
    stamp::{FileReader, Hashed, Moment, Stamp},
    walk::{Area, PathFilter},
};
use crate::fs::{At, if_present};
use crate::model::{Digest, is_default};

/// A protected file that is not as it was.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProtectedChange {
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

impl fmt::Display for ProtectedChange {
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
    /// Whether the patterns start at the repository's root, and not in the workdir.
    #[serde(default, skip_serializing_if = "is_default")]
    from_root: bool,
    /// Further lists, each with exceptions of its own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    further: Vec<Protected>,
    #[serde(skip)]
    globs: Option<Globs>,
    #[serde(skip)]
    programs: Vec<String>,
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
    /// Globs skip caches and what git ignores now, except that a file named outright is always
    /// protected. One that starts with `!` is an exception to the other globs.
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
        let area = Area::new(repository.filter(|_| !globs.is_empty()), workdir)?;
        Self::of(area, globs, named, false)
    }

    /// Also protects what `globs` match from the repository's root. No other list's exceptions
    /// apply to them.
    pub fn add_from_root(
        &mut self,
        workdir: &Utf8Path,
        repository: Option<&Repository>,
        globs: &[String],
    ) -> Result<(), Error> {
        self.further.push(Self::of(Area::new(repository, workdir)?, globs, Vec::new(), true)?);
        Ok(())
    }

    fn of(
        area: Area,
        globs: &[String],
        mut named: Vec<Utf8PathBuf>,
        from_root: bool,
    ) -> Result<Self, Error> {
        let compiled = Globs::new(base(&area, from_root), globs)?;
        let workdir = area.root.join(base(&area, from_root));
        let names =
            globs.iter().filter(|it| !it.starts_with('!')).map(|it| globs::parts(it).join("/"));
        named.extend(names.filter(|it| !compiled.excepts(it.as_ref())).map(|it| workdir.join(it)));
        let mut protected = Self {
            area,
            patterns: globs.to_vec(),
            named,
            files: BTreeMap::new(),
            from_root,
            further: Vec::new(),
            globs: Some(compiled),
            programs: Vec::new(),
            contents: Contents::default(),
        };
        protected.files = protected.survey()?;
        Ok(protected)
    }

    /// Whether nothing is protected, so that [`Self::changes`] can never find anything.
    pub fn is_empty(&self) -> bool {
        self.named.is_empty() && self.patterns.is_empty() && self.further.is_empty()
    }

    /// Also protects those of `programs`, as commands name them, that git tracks and no exception
    /// covers.
    pub fn add_programs(
        &mut self,
        workdir: &Utf8Path,
        repository: &Repository,
        programs: &[&str],
    ) -> Result<(), Error> {
        // A name with no slash is looked up on PATH.
        for program in programs.iter().map(Utf8Path::new).filter(|it| it.as_str().contains('/')) {
            let path = program.strip_prefix(workdir).unwrap_or(program);
            let name = globs::parts(path.as_str()).join("/");
            let is_settled = path.is_absolute()
                || self.files.contains_key(&name)
                || self.programs.contains(&name)
                || self.globs.as_ref().is_some_and(|globs| globs.excepts(name.as_ref()));
            if !is_settled && repository.tracks(path)? {
                self.named.push(workdir.join(&name));
                self.programs.push(name);
            }
        }
        if !self.programs.is_empty() {
            self.files = self.survey()?;
        }
        Ok(())
    }

    /// What [`Self::add_programs`] added, relative to the workdir. A resume finds it in the ledger.
    pub fn programs(&self) -> &[String] {
        &self.programs
    }

    /// The patterns that matched no file at the start. That is often a slip, unless the pattern is
    /// there to keep a test runner's settings from being added.
    pub fn unmatched(&self) -> Vec<&str> {
        let matches = |name: &String| self.globs.as_ref().map(|it| it.matches(name.as_ref()));
        let matched: HashSet<usize> = self.files.keys().filter_map(matches).flatten().collect();
        let unmatched = self.patterns.iter().enumerate().filter(|(place, pattern)| {
            !matched.contains(place)
                && !pattern.starts_with('!')
                && !runner_settings::all().any(|settings| settings == *pattern)
        });
        unmatched.map(|(_, pattern)| pattern.as_str()).collect()
    }

    /// Each file that differs from the start, by path. It reads only files that were written to.
    pub fn changes(&mut self) -> Result<Vec<ProtectedChange>, Error> {
        let mut now = self.survey()?;
        let mut changes = Vec::new();
        for (path, before) in &self.files {
            let kind = match now.remove(path) {
                Some(after) if after == *before => continue,
                Some(_) => ChangeKind::Edited,
                // An earlier release noted caches too.
                None if is_cache(path.as_bytes()) => continue,
                None => ChangeKind::Removed,
            };
            changes.push(ProtectedChange { path: path.clone(), kind });
        }
        changes
            .extend(now.into_keys().map(|path| ProtectedChange { path, kind: ChangeKind::Added }));
        for further in &mut self.further {
            changes.extend(further.changes()?);
        }
        changes.sort();
        changes.dedup();
        Ok(changes)
    }

    fn survey(&mut self) -> Result<BTreeMap<String, State>, Error> {
        let before = Moment::now();
        let mut found = Vec::new();
        if !self.patterns.is_empty() {
            let globs = match &self.globs {
                Some(globs) => globs,
                None => {
                    self.globs.insert(Globs::new(base(&self.area, self.from_root), &self.patterns)?)
                }
            };
            let files = self.area.walk(globs)?;
            found.extend(files.iter().filter(|(path, _)| !is_cache(path.as_bytes())).cloned());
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

/// Where patterns start, relative to the root of `area`.
fn base(area: &Area, from_root: bool) -> &Utf8Path {
    if from_root { Utf8Path::new("") } else { &area.workdir }
}

/// The names of those of `files` that `globs` match from the repository's root.
pub(crate) fn protected_among(
    globs: &[String],
    files: &[Difference],
) -> Result<Vec<String>, Error> {
    let globs = Globs::new(Utf8Path::new(""), globs)?;
    let is_protected = |file: &&Difference| {
        let path = Path::new(OsStr::from_bytes(&file.path));
        // A link or a submodule in a directory's place stands for all that is below it.
        globs.keeps(path) || globs.follows(path)
    };
    Ok(files.iter().filter(is_protected).map(Difference::name).collect())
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
        let digest = FileReader::new().content(path, &stamp)?;
        self.0.insert(key, Hashed::new(digest, stamp, before));
        Ok(digest)
    }
}
