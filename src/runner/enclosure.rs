//! What a run's children may have of the machine's files.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use camino::{Utf8Path, Utf8PathBuf};

use super::{Error, Store};
use crate::{
    fs::make_private_directory, model::IsolationLevel, plan::Plan, process::Layout,
    vendors::RecordPlace, workspace::GitFiles,
};

/// The variables whose paths lead to what `full` keeps from children.
const PRIVATE_PLACES: [&str; 3] = ["TMPDIR", "XDG_RUNTIME_DIR", "SSH_AUTH_SOCK"];

/// The places that a [`Sandbox`](crate::process::Sandbox) for a run is laid out around.
pub struct Enclosure<'a> {
    /// What is to run.
    pub plan: &'a Plan,
    /// Where the workdir's runs are kept.
    pub store: &'a Store,
    /// Each file that may hold a signing key.
    pub keys: &'a [Utf8PathBuf],
    /// The user's home.
    pub home: Option<&'a Utf8Path>,
}

impl Enclosure<'_> {
    /// The layout for `level`. Only what exists can be mounted, so this makes the directories that
    /// it names.
    pub fn layout(&self, level: IsolationLevel) -> Result<Layout, Error> {
        self.store.make_root()?;
        let workdir = self.store.workdir();
        let git = GitFiles::around(workdir);
        let git_directories: Vec<_> = git.iter().flat_map(|it| &it.directories).collect();
        let root = git.as_ref().map_or(workdir, |git| &git.root);
        let is_full = level == IsolationLevel::Full;
        let records = self.records(|path| is_full || path.starts_with(root));
        let mut layout = Layout {
            hidden: self.keys.iter().flat_map(std::path::absolute).collect(),
            read_only: [self.state().into()].into_iter().chain(env::current_exe()).collect(),
            repository: git_directories.iter().map(Into::into).chain([root.into()]).collect(),
            records: records.iter().map(Into::into).chain([env::temp_dir()]).collect(),
            ..Layout::default()
        };
        if is_full {
            let write = self.plan.isolation.write.iter();
            for path in write.clone().filter(|path| !path.exists()) {
                make_private_directory(path)?;
            }
            git.iter().for_each(GitFiles::complete_settings);
            layout.forbidden =
                git.iter().flat_map(GitFiles::missing_redirections).map(Into::into).collect();
            layout.read_only.extend(git.iter().flat_map(GitFiles::settings).map(PathBuf::from));
            layout.writable =
                write.chain(&records).map(Into::into).chain([workdir.into()]).collect();
            layout.needed = [named_by_the_environment(), layout.repository.clone()].concat();
            layout.git_directories = git_directories.into_iter().map(Into::into).collect();
        }
        Ok(layout)
    }

    /// The state directory. Of one that children must write in, such as the home, it is only the
    /// workdir's own part.
    fn state(&self) -> &Utf8Path {
        let own = self.store.root();
        let whole = own.parent().expect("the root is in the state directory");
        let (real, temporary) = (fs::canonicalize(whole).unwrap_or_default(), env::temp_dir());
        let used = self.home.into_iter().chain([self.store.workdir()]).map(Utf8Path::as_std_path);
        let mut used = used.chain([&*temporary]).flat_map(fs::canonicalize);
        if used.any(|path| path.starts_with(&real)) { own } else { whole }
    }

    /// Those of the places that the plan's tools write in which are `wanted`.
    fn records(&self, wanted: impl Fn(&Utf8Path) -> bool) -> Vec<Utf8PathBuf> {
        let tools = self.plan.policy.roles.iter().filter_map(|it| it.tool);
        let locate = |place: RecordPlace| {
            let named = env::var(place.variable).ok().filter(|path| !path.is_empty());
            let named = named.map(|path| self.store.workdir().join(path));
            let path = named.or_else(|| Some(self.home?.join(place.usual)))?.join(place.name);
            if wanted(&path) && !place.is_file {
                // The tool will say so if it needs what cannot be made.
                _ = make_private_directory(&path);
            }
            wanted(&path).then_some(path)
        };
        tools.flat_map(|tool| tool.record_places()).filter_map(locate).collect()
    }
}

/// Each path in a variable, such as the home or a file of certificates, and the programs that
/// `PATH` links to from a temporary directory.
fn named_by_the_environment() -> Vec<PathBuf> {
    let variables = env::vars_os().filter(|(name, _)| PRIVATE_PLACES.iter().all(|it| name != it));
    let paths = variables.flat_map(|(_, value)| Vec::from_iter(env::split_paths(&value)));
    let search = env::var_os("PATH").unwrap_or_default();
    let temporary = env::split_paths(&search).filter(|it| it.starts_with(Path::new("/tmp")));
    let programs = temporary.flat_map(fs::read_dir).flatten().flatten().map(|it| it.path());
    paths.chain(programs).filter(|path| path.is_absolute()).collect()
}
