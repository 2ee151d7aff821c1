//! Where a repository keeps its own files, found without running git.

use std::fs;

use camino::{Utf8Path, Utf8PathBuf};

use super::repository::Repository;

/// In a git directory, what can name a program for git to run.
const SETTINGS: [&str; 4] = ["hooks", "config", "config.worktree", "commondir"];

/// The places of the repository around a workdir.
#[derive(Clone, Debug)]
pub(crate) struct GitFiles {
    /// The top of the work tree.
    pub root: Utf8PathBuf,
    /// Its own git directory and the one that its work trees share, which may be the same.
    pub directories: [Utf8PathBuf; 2],
}

impl GitFiles {
    /// `workdir` has no symlinks.
    pub fn around(workdir: &Utf8Path) -> Option<Self> {
        let depth = Repository::prefix_of(workdir)?.components().count();
        let root = workdir.ancestors().nth(depth)?.to_owned();
        let named = |base: &Utf8Path, file, prefix| {
            let text = fs::read_to_string(base.join(file)).ok()?;
            base.join(text.strip_prefix(prefix)?.trim_end()).canonicalize_utf8().ok()
        };
        let own = named(&root, ".git", "gitdir: ").unwrap_or_else(|| root.join(".git"));
        let common = named(&own, "commondir", "").unwrap_or_else(|| own.clone());
        Some(Self { root, directories: [own, common] })
    }

    /// The hooks and the configuration, with those of submodules. Not all of them exist.
    pub fn settings(&self) -> Vec<Utf8PathBuf> {
        let mut found = Vec::from_iter(Some(self.root.join(".git")).filter(|it| it.is_file()));
        let mut ahead = self.directories.to_vec();
        ahead.dedup();
        while let Some(directory) = ahead.pop() {
            // A submodule's name may have slashes, so its directory may lie deeper.
            let below = if directory.join("HEAD").exists() {
                found.extend(hooks_path(&directory).map(|path| self.root.join(path)));
                found.extend(SETTINGS.map(|name| directory.join(name)));
                vec![directory.join("modules"), directory.join("worktrees")]
            } else {
                vec![directory]
            };
            let entries = below.iter().flat_map(|it| it.read_dir_utf8()).flatten().flatten();
            let directories = entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir()));
            ahead.extend(directories.map(camino::Utf8DirEntry::into_path));
        }
        found
    }
}

/// Where the configuration in a git `directory` has moved the hooks to, as Husky does.
fn hooks_path(directory: &Utf8Path) -> Option<String> {
    let config = fs::read_to_string(directory.join("config")).ok()?;
    let mut settings = config.lines().filter_map(|line| line.split_once('='));
    let (_, path) = settings.rfind(|(name, _)| name.trim().eq_ignore_ascii_case("hooksPath"))?;
    // An empty path or `.` would be the whole work tree, and `/dev/null` switches hooks off.
    let path = Utf8Path::new(path.trim().trim_matches('"'));
    (path.is_relative() && path.file_name().is_some()).then(|| path.as_str().into())
}
