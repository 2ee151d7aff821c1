//! Where a repository keeps its own files, found without running git.

use std::{collections::BTreeSet, env, fs};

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
        let hooks = Named::by(self.configurations(), &self.root).hooks;
        let is_below =
            |it: &&Utf8PathBuf| it.starts_with(&self.root) && !it.iter().any(|it| it == "..");
        hooks.iter().filter(is_below).for_each(|hooks| _ = fs::create_dir_all(hooks));
        if !values(&common.join("config"), "extensions", "worktreeConfig").is_empty() {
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
        let mut named = vec![Named::by(self.configurations(), &self.root)];
        let mut ahead = self.directories.to_vec();
        ahead.dedup();
        while let Some(directory) = ahead.pop() {
            // A submodule's name may have slashes, so its directory may lie deeper.
            let below = if directory.join("HEAD").exists() {
                let config = directory.join("config");
                if let Some(submodule) = values(&config, "core", "worktree").pop() {
                    named.push(Named::by(vec![config], &directory.join(submodule)));
                }
                found.extend(SETTINGS.map(|name| directory.join(name)));
                vec![directory.join("modules"), directory.join("worktrees")]
            } else {
                vec![directory]
            };
            let entries = below.iter().flat_map(|it| it.read_dir_utf8()).flatten().flatten();
            let directories = entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir()));
            ahead.extend(directories.map(camino::Utf8DirEntry::into_path));
        }
        // Hooks at the very top would be the whole work tree, and `/dev/null` switches them off.
        let is_below = |path: &Utf8PathBuf| {
            path.canonicalize_utf8().is_ok_and(|it| it.starts_with(&self.root) && it != self.root)
        };
        let named = named.into_iter().flat_map(|it| it.hooks.into_iter().chain(it.files));
        found.extend(named.filter(is_below));
        found
    }

    /// The files in which git looks for this repository's configuration.
    fn configurations(&self) -> Vec<Utf8PathBuf> {
        let [own, common] = &self.directories;
        let variable = |name| env::var(name).ok().filter(|it| !it.is_empty());
        let shared = [
            variable("GIT_CONFIG_SYSTEM").unwrap_or("/etc/gitconfig".into()),
            variable("XDG_CONFIG_HOME").unwrap_or("~/.config".into()) + "/git/config",
            variable("GIT_CONFIG_GLOBAL").unwrap_or("~/.gitconfig".into()),
        ];
        let shared = shared.iter().map(|path| resolve(&self.root, path));
        shared.chain([common.join("config"), own.join(WORKTREE_CONFIG)]).collect()
    }
}

/// What a configuration leads git to, whichever of its conditions hold.
#[derive(Default)]
struct Named {
    /// Its files, with those that they include.
    files: BTreeSet<Utf8PathBuf>,
    /// Where it moves the hooks to, as Husky does.
    hooks: Vec<Utf8PathBuf>,
}

impl Named {
    /// Git is not asked, since the one on `PATH` would run outside the sandbox.
    fn by(mut files: Vec<Utf8PathBuf>, work_tree: &Utf8Path) -> Self {
        let mut named = Self::default();
        while let Some(file) = files.pop() {
            if file.canonicalize_utf8().is_ok_and(|real| named.files.insert(real)) {
                let beside = file.parent().unwrap_or(work_tree);
                files.extend(values(&file, "include", "path").iter().map(|it| resolve(beside, it)));
                let hooks = values(&file, "core", "hooksPath");
                named.hooks.extend(hooks.iter().map(|it| resolve(work_tree, it)));
            }
        }
        named
    }
}

/// A `path` from a configuration, where it may begin with the home.
fn resolve(base: &Utf8Path, path: &str) -> Utf8PathBuf {
    match path.strip_prefix("~/").zip(env::var("HOME").ok()) {
        Some((rest, home)) => base.join(home).join(rest),
        None => base.join(path),
    }
}

/// Each value of `name` in a configuration `file`, in the sections whose names begin with `section`.
fn values(file: &Utf8Path, section: &str, name: &str) -> Vec<String> {
    let text = if file.is_file() { fs::read(file).unwrap_or_default() } else { Vec::new() };
    let (mut is_inside, mut found) = (false, Vec::new());
    for mut line in String::from_utf8_lossy(&text).lines().map(str::trim) {
        if let Some((header, rest)) = line.strip_prefix('[').and_then(|it| it.split_once(']')) {
            (is_inside, line) = (header.to_ascii_lowercase().starts_with(section), rest);
        }
        let Some((own, value)) = line.split_once('=') else { continue };
        if is_inside && own.trim().eq_ignore_ascii_case(name) {
            let value = match value.trim().strip_prefix('"') {
                Some(quoted) => quoted.split('"').next(),
                None => value.split(['#', ';']).next().map(str::trim),
            };
            found.extend(value.map(String::from));
        }
    }
    found
}
