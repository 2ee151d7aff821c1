//! The patterns of `protected`.

use std::path::{Path, PathBuf};

use camino::Utf8Path;
use globset::{Glob, GlobBuilder, GlobSet};

use super::{Error, walk::Selection};

/// Patterns relative to a workdir. One that matches a directory covers all that is below it.
#[derive(Clone, Debug)]
pub(super) struct Globs {
    /// The workdir, relative to the walk's root.
    base: PathBuf,
    files: GlobSet,
    /// The directories that can hold a match, so that a walk enters no others.
    directories: GlobSet,
    /// What each pattern spells out before its first wildcard.
    stems: Vec<PathBuf>,
}

impl Globs {
    pub fn new(base: &Utf8Path, patterns: &[String]) -> Result<Self, Error> {
        let (mut files, mut directories, mut stems) = (Vec::new(), Vec::new(), Vec::new());
        for pattern in patterns {
            let invalid = |problem: String| Error::Glob { glob: pattern.clone(), problem };
            let parts = parts(pattern);
            if pattern.starts_with('/') || parts.contains(&"..") {
                return Err(invalid("write it relative to the workdir, without `..`".into()));
            }
            let glob = |parts: &[&str], below: bool| {
                let text = [parts, if below { &["**"] } else { &[] }].concat().join("/");
                let glob = GlobBuilder::new(&text).literal_separator(true).build();
                glob.map_err(|error| invalid(error.kind().to_string()))
            };
            files.extend([glob(&parts, false)?, glob(&parts, true)?]);
            directories.push(glob(&parts, true)?);
            for end in 1..=parts.len() {
                // A slash inside braces or brackets leaves half a pattern, which does not parse.
                match glob(&parts[..end], false) {
                    Ok(directory) => directories.push(directory),
                    Err(_) => {
                        directories.push(glob(&parts[..end - 1], true)?);
                        break;
                    }
                }
            }
            stems.push(parts.iter().take_while(|part| is_literal(part)).collect());
        }
        let set = |globs: Vec<Glob>| {
            GlobSet::new(globs).map_err(|error| Error::Glob {
                glob: patterns.join(", "),
                problem: error.kind().to_string(),
            })
        };
        Ok(Self { base: base.into(), files: set(files)?, directories: set(directories)?, stems })
    }
}

pub(super) fn parts(pattern: &str) -> Vec<&str> {
    pattern.split('/').filter(|part| !matches!(*part, "" | ".")).collect()
}

fn is_literal(part: &str) -> bool {
    !part.contains(['*', '?', '[', '{', '\\'])
}

impl Selection for Globs {
    fn enters(&self, directory: &Path) -> bool {
        self.base.starts_with(directory)
            || directory.strip_prefix(&self.base).is_ok_and(|path| self.directories.is_match(path))
    }

    fn keeps(&self, file: &Path) -> bool {
        file.strip_prefix(&self.base).is_ok_and(|path| self.files.is_match(path))
    }

    fn follows(&self, link: &Path) -> bool {
        let spelt_out = |path| self.stems.iter().any(|stem| stem.starts_with(path));
        link.strip_prefix(&self.base).is_ok_and(spelt_out)
    }
}
