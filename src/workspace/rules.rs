//! What git ignored at one moment, kept so that a later edit to the rules hides nothing.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    io::Read,
    os::unix::ffi::OsStrExt,
    path::Path,
    sync::{Arc, OnceLock},
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde::{Deserialize, Serialize};

use crate::fs::open_regular;

/// Ignore rules. Paths are relative to the repository's root.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct IgnoreRules {
    /// `core.excludesFile`, then `info/exclude`.
    pub excludes: IgnoreFile,
    /// The `.gitignore` of each directory that has one.
    pub files: BTreeMap<String, IgnoreFile>,
    /// Files that git tracks although a rule matches them.
    pub tracked: Vec<String>,
    pub fold_case: bool,
}

impl IgnoreRules {
    /// Whether they ignore `path`, or a directory above it.
    pub fn ignores(&self, path: &[u8], is_directory: bool) -> bool {
        let mut layers: Vec<_> =
            self.excludes.matcher(self.fold_case).map(|rules| (0, rules)).into_iter().collect();
        let mut start = 0;
        for end in memchr::memchr_iter(b'/', path).chain([path.len()]) {
            let own = self.files.get(&*String::from_utf8_lossy(&path[..start]));
            layers.extend(own.and_then(|own| own.matcher(self.fold_case)).map(|own| (start, own)));
            if ignores(&layers, OsStr::from_bytes(&path[..end]), end < path.len() || is_directory) {
                return true;
            }
            start = end + 1;
        }
        false
    }
}

/// Ignore rules, and the length of the path of the directory that they stand in.
pub(super) type Layer = (usize, Arc<Gitignore>);

/// What the strongest of `layers`, which is the last, has to say of `path` itself.
pub(super) fn ignores(layers: &[Layer], path: &OsStr, is_directory: bool) -> bool {
    let mut verdicts = layers.iter().rev().map(|(start, rules)| {
        rules.matched(OsStr::from_bytes(&path.as_bytes()[*start..]), is_directory)
    });
    verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
}

/// The text of one file of rules.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct IgnoreFile {
    text: String,
    #[serde(skip)]
    compiled: OnceLock<Option<Arc<Gitignore>>>,
}

impl PartialEq for IgnoreFile {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl IgnoreFile {
    pub fn new(text: String) -> Self {
        Self { text, compiled: OnceLock::new() }
    }

    /// Like git, this passes over a file that it cannot read.
    pub fn read(path: &Path) -> Option<Self> {
        let mut bytes = Vec::new();
        open_regular(path).and_then(|mut file| file.read_to_end(&mut bytes)).ok()?;
        Some(Self::new(String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// `None` if it has no rule.
    pub fn matcher(&self, fold_case: bool) -> Option<Arc<Gitignore>> {
        let compile = || {
            let mut builder = GitignoreBuilder::new(".");
            builder.case_insensitive(fold_case).ok()?;
            for line in self.text.trim_start_matches('\u{feff}').lines() {
                // To git, braces are plain characters and a malformed pattern matches nothing.
                let _ = builder.add_line(None, &line.replace('{', "[{]").replace('}', "[}]"));
            }
            builder.build().ok().filter(|rules| !rules.is_empty()).map(Arc::new)
        };
        self.compiled.get_or_init(compile).clone()
    }
}
