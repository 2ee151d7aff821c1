//! Where a repository keeps its own files, found without running git.

use std::fs;

use camino::{Utf8Path, Utf8PathBuf};

use super::repository::Repository;

/// In a git directory, what can name a program for git to run.
const SETTINGS: [&str; 4] = ["hooks", "config", WORKTREE_CONFIG, COMMON];

/// Git reads it only if the shared configuration says so.
const WORKTREE_CONFIG: &str = "config.worktree";

/// It names the directory from which git takes the hooks and the configuration instead.
const COMMON: &str = "commondir";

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
        let common = named(&own, COMMON, "").unwrap_or_else(|| own.clone());
        Some(Self { root, directories: [own, common] })
    }

    /// Makes, empty, the settings that are missing and that git would heed if a child made them.
    pub fn complete_settings(&self) {
        let [own, common] = &self.directories;
        // Where these cannot be made, a child cannot make them either.
        _ = fs::create_dir(common.join("hooks"));
        if setting(common, "worktreeConfig").is_some() {
            _ = fs::File::create_new(own.join(WORKTREE_CONFIG));
        }
    }

    /// The missing files that would send git elsewhere for its settings. It accepts no empty one,
    /// and never adds one to a git directory that is already there.
    pub fn missing_redirections(&self) -> Vec<Utf8PathBuf> {
        let is_one = |it: &Utf8PathBuf| it.ends_with(COMMON) && it.symlink_metadata().is_err();
        self.settings().into_iter().filter(is_one).collect()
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
    let path = Utf8PathBuf::from(setting(directory, "hooksPath")?);
    // An empty path or `.` would be the whole work tree, and `/dev/null` switches hooks off.
    (path.is_relative() && path.file_name().is_some()).then(|| path.into())
}

/// The last value of `name`, in any section, in the configuration in a git `directory`.
fn setting(directory: &Utf8Path, name: &str) -> Option<String> {
    let config = fs::read_to_string(directory.join("config")).ok()?;
    let mut settings = config.lines().filter_map(|line| line.split_once('='));
    let (_, value) = settings.rfind(|(own, _)| own.trim().eq_ignore_ascii_case(name))?;
    Some(value.trim().trim_matches('"').into())
}
