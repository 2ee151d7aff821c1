//! The patterns of `protected`.
//!
//! Each is filed under what it spells out before its first wildcard, so that a path is tried only
//! against the few patterns that lie above it, however many there are.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use camino::Utf8Path;
use globset::{Glob, GlobBuilder, GlobSet};

use super::{error::Error, walk::PathFilter};

/// Patterns relative to a workdir. One that matches a directory covers all that is below it, and
/// one that starts with `!` is an exception to all the others.
#[derive(Clone, Debug)]
pub(super) struct Globs {
    /// The workdir, relative to the walk's root.
    base: PathBuf,
    included: Patterns,
    excepted: Patterns,
}

#[derive(Clone, Debug, Default)]
struct Patterns {
    /// For each stem, what follows it in its patterns, and the place of each in the whole list.
    by_stem: HashMap<PathBuf, (Arc<Endings>, Vec<usize>)>,
    /// The stems, and the directories above them.
    spelt_out: HashSet<PathBuf>,
}

/// The parts of some patterns from their first wildcard on.
#[derive(Debug)]
struct Endings {
    /// Each without any final `/**`, and whether it had one.
    globs: GlobSet,
    only_below: Vec<bool>,
    /// Whether nothing else is left of it.
    is_bare: Vec<bool>,
    /// The directories that can hold a match, so that a walk enters no others.
    directories: GlobSet,
}

impl Globs {
    pub fn new(base: &Utf8Path, patterns: &[String]) -> Result<Self, Error> {
        let all = patterns.iter().map(String::as_str).enumerate();
        let excepted = all.clone().filter_map(|(place, it)| Some((place, it.strip_prefix('!')?)));
        Ok(Self {
            base: base.into(),
            included: Patterns::new(all.filter(|(_, pattern)| !pattern.starts_with('!')))?,
            excepted: Patterns::new(excepted)?,
        })
    }

    /// The places in the list of the patterns that cover `file`, which is relative to the workdir.
    pub fn matches(&self, file: &Path) -> Vec<usize> {
        self.included.matches(file, false)
    }

    /// Whether an exception covers `file`, which is relative to the workdir.
    pub fn excepts(&self, file: &Path) -> bool {
        !self.excepted.matches(file, false).is_empty()
    }
}

impl Patterns {
    fn new<'a>(patterns: impl Iterator<Item = (usize, &'a str)>) -> Result<Self, Error> {
        let mut groups = HashMap::<PathBuf, (Vec<Vec<&str>>, Vec<usize>)>::new();
        for (place, pattern) in patterns {
            let invalid = |problem: String| Error::Glob { glob: pattern.into(), problem };
            let mut stem = parts(pattern);
            if pattern.starts_with('/') || stem.contains(&"..") {
                return Err(invalid("write it relative to the workdir, without `..`".into()));
            }
            let ending = stem.split_off(stem.iter().take_while(|part| is_literal(part)).count());
            glob(&ending).map_err(|error| invalid(error.kind().to_string()))?;
            let (endings, places) = groups.entry(stem.iter().collect()).or_default();
            endings.push(ending);
            places.push(place);
        }
        // Many stems have the same endings, and compiling is most of the cost.
        let (mut all, mut compiled) = (Self::default(), HashMap::new());
        for (stem, (endings, places)) in groups {
            if !compiled.contains_key(&endings) {
                let new = Endings::new(&endings).map_err(|error| Error::Glob {
                    glob: stem.join(endings[0].join("/")).display().to_string(),
                    problem: error.kind().to_string(),
                })?;
                compiled.insert(endings.clone(), Arc::new(new));
            }
            all.spelt_out.extend(stem.ancestors().map(Into::into));
            all.by_stem.insert(stem, (Arc::clone(&compiled[&endings]), places));
        }
        Ok(all)
    }

    /// Each group whose stem is `path` or lies above it, with the rest of the path.
    fn above<'a>(
        &'a self,
        path: &'a Path,
    ) -> impl Iterator<Item = (&'a Endings, &'a [usize], &'a Path)> {
        path.ancestors().filter_map(move |stem| {
            let (endings, places) = self.by_stem.get(stem)?;
            Some((&**endings, &**places, path.strip_prefix(stem).ok()?))
        })
    }

    fn matches(&self, path: &Path, is_directory: bool) -> Vec<usize> {
        let mut found = Vec::new();
        for (endings, places, rest) in self.above(path) {
            for (height, covered) in rest.ancestors().enumerate() {
                let matched = endings.globs.matches(covered).into_iter();
                // Only a pattern with no wildcard means the stem itself, though `*` matches nothing too.
                let counts = |index: &usize| {
                    (height > 0 || is_directory || !endings.only_below[*index])
                        && (covered != Path::new("") || endings.is_bare[*index])
                };
                found.extend(matched.filter(counts).map(|index| places[index]));
            }
        }
        found
    }

    fn may_match_in(&self, directory: &Path) -> bool {
        self.spelt_out.contains(directory)
            || self.above(directory).any(|(endings, _, rest)| endings.directories.is_match(rest))
            || !self.matches(directory, true).is_empty()
    }
}

impl Endings {
    fn new(endings: &[Vec<&str>]) -> Result<Self, globset::Error> {
        let (mut globs, mut only_below, mut is_bare) = (Vec::new(), Vec::new(), Vec::new());
        let mut directories = BTreeSet::new();
        for ending in endings {
            let whole = ending.strip_suffix(&["**"]).unwrap_or(ending);
            only_below.push(whole.len() < ending.len());
            is_bare.push(whole.is_empty());
            globs.push(glob(whole)?);
            for end in 1..whole.len() {
                // A slash inside braces or brackets leaves half a pattern, which does not parse.
                if whole[end - 1] == "**" || glob(&whole[..end]).is_err() {
                    directories.insert([&whole[..end - 1], &["**"]].concat());
                    break;
                }
                directories.insert(whole[..end].to_vec());
            }
        }
        let directories: Result<Vec<_>, _> = directories.iter().map(|parts| glob(parts)).collect();
        let (globs, directories) = (GlobSet::new(globs)?, GlobSet::new(directories?)?);
        Ok(Self { globs, only_below, is_bare, directories })
    }
}

fn glob(parts: &[&str]) -> Result<Glob, globset::Error> {
    GlobBuilder::new(&parts.join("/")).literal_separator(true).build()
}

pub(super) fn parts(pattern: &str) -> Vec<&str> {
    pattern.split('/').filter(|part| !matches!(*part, "" | ".")).collect()
}

fn is_literal(part: &str) -> bool {
    !part.contains(['*', '?', '[', '{', '\\'])
}

impl PathFilter for Globs {
    fn enters(&self, directory: &Path) -> bool {
        self.base.starts_with(directory)
            || directory.strip_prefix(&self.base).is_ok_and(|path| {
                self.included.may_match_in(path) && self.excepted.matches(path, true).is_empty()
            })
    }

    fn keeps(&self, file: &Path) -> bool {
        let covered = |path| !self.matches(path).is_empty() && !self.excepts(path);
        file.strip_prefix(&self.base).is_ok_and(covered)
    }

    fn follows(&self, link: &Path) -> bool {
        link.strip_prefix(&self.base).is_ok_and(|path| self.included.spelt_out.contains(path))
    }
}
