//! What git ignored at one moment, kept so that a later edit to the rules hides nothing.

use std::{
    collections::{BTreeMap, HashMap},
    io::Read,
    path::{Path, PathBuf},
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde::{Deserialize, Serialize};

use super::stamp::open_regular;

/// Ignore rules. Paths are relative to the repository's root.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Rules {
    /// `core.excludesFile`, then `info/exclude`.
    excludes: String,
    /// The `.gitignore` of each directory that has one.
    files: BTreeMap<String, String>,
    /// Files that git tracks although a rule matches them.
    pub tracked: Vec<String>,
    fold_case: bool,
    #[serde(skip)]
    compiled: HashMap<PathBuf, Option<Gitignore>>,
}

impl Rules {
    pub fn new(excludes: String, tracked: Vec<String>, fold_case: bool) -> Self {
        Self { excludes, tracked, fold_case, ..Self::default() }
    }

    /// Reads the `.gitignore` of `directory`. Like git, it passes over one that it cannot read.
    pub fn learn(&mut self, root: &Path, directory: &Path) {
        let mut bytes = Vec::new();
        let file = open_regular(&root.join(directory).join(".gitignore"));
        if file.and_then(|mut file| file.read_to_end(&mut bytes)).is_ok() {
            let text = String::from_utf8_lossy(&bytes).into_owned();
            self.files.insert(directory.to_string_lossy().into_owned(), text);
        }
    }

    /// The rules that `directory` adds for what lies below it.
    pub fn of(&mut self, directory: &Path) -> Option<Gitignore> {
        let own = self.files.get(&*directory.to_string_lossy());
        let excludes = directory.as_os_str().is_empty().then_some(&self.excludes);
        own.or(excludes)?;
        let compile = || compile(excludes.into_iter().chain(own), self.fold_case);
        self.compiled.entry(directory.into()).or_insert_with(compile).clone()
    }
}

fn compile<'a>(texts: impl Iterator<Item = &'a String>, fold_case: bool) -> Option<Gitignore> {
    let mut builder = GitignoreBuilder::new(".");
    builder.case_insensitive(fold_case).ok()?;
    for line in texts.flat_map(|text| text.trim_start_matches('\u{feff}').lines()) {
        // Braces are plain characters to git, and a pattern that it cannot parse matches nothing.
        let _ = builder.add_line(None, &line.replace('{', "[{]").replace('}', "[}]"));
    }
    builder.build().ok().filter(|rules| !rules.is_empty())
}
