//! A repository's settings as they were before any child ran.
//!
//! Git runs commands that its configuration names, and skips files that its excludes name. An
//! agent can write to both, so trees are computed from a copy in a git directory of our own.

use std::{
    env,
    fs::{self, File},
    io,
    os::unix::fs::symlink,
};

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use super::{
    error::Error,
    git::{Git, items, quoted},
};
use crate::{
    fs::{At, NotRegular, if_present, open_regular, read_up_to, write_durably},
    parallel::both,
};

/// The first git that can be told to pass over the user's configuration.
const OLDEST_GIT: [u32; 2] = [2, 32];

/// The settings, besides filters, that bear on what a commit would hold.
const KEPT: &[&str] = &[
    "core.autocrlf",
    "core.eol",
    "core.filemode",
    "core.ignorecase",
    "core.precomposeunicode",
    "core.sharedrepository",
    "core.symlinks",
];

/// The sections that a filter does not get to read: they steer git itself, or hold logins.
const GITS_OWN_SECTIONS: &str = "attr branch commitgraph core credential diff extensions feature \
    fsmonitor gc hook http include includeif index maintenance pack promisor protocol remote safe \
    sendemail sparse splitindex status submodule trace2 url";

/// The directories that git itself keeps in a git directory. Any other may be a filter's.
const GITS_OWN_DIRECTORIES: &str = "branches hooks info logs modules objects rebase-apply \
    rebase-merge refs reftable remotes rr-cache sequencer worktrees";

const FIXED: &str = "[core]\nrepositoryformatversion = 1\nbare = false\nsafecrlf = false\n\
    fsmonitor = false\nquotepath = false\nhookspath = /dev/null\n\
    excludesfile = /dev/null\nsplitindex = false\n";

/// The copy of `core.attributesFile`.
pub(super) const USER_ATTRIBUTES: &str = "user-attributes";

/// Whose a repository is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    /// It holds the workdir.
    Top,
    /// A submodule that was there before any child ran.
    Submodule,
    /// Any other nested repository. An agent or a stranger may have set its filters.
    Unknown,
}

/// What is known of the repository. It is saved last, so it marks the copy as complete.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Frozen {
    pub root: Utf8PathBuf,
    pub git_directory: Utf8PathBuf,
    pub objects: Utf8PathBuf,
    pub excludes: String,
    pub fold_case: bool,
    /// Whether the index is copied afresh by each process. An earlier release kept one for good.
    #[serde(default)]
    pub index_is_disposable: bool,
    #[serde(default)]
    pub ignores_workdir: bool,
}

impl Frozen {
    pub fn load(directory: &Utf8Path) -> Result<Option<Self>, Error> {
        let path = directory.join("frozen.json");
        let bytes = if_present(fs::read(&path)).at(&path)?;
        Ok(bytes.map(|bytes| serde_json::from_slice(&bytes).at(&path)).transpose()?)
    }

    pub fn save(&self, directory: &Utf8Path) -> Result<(), Error> {
        let path = directory.join("frozen.json");
        Ok(write_durably(&path, &*serde_json::to_vec(self).at(&path)?)?)
    }

    /// Copies the settings to a new git directory at `directory`. [`Self::save`] completes it.
    pub fn copy(git: &Git, origin: Origin, directory: &Utf8Path) -> Result<Self, Error> {
        let ask = |arguments: &[&str]| match origin {
            Origin::Top => git.local(arguments),
            // Named outright, a repository is read whoever owns it.
            _ => git.local(arguments).env("GIT_DIR", ".git").env("GIT_WORK_TREE", "."),
        };
        let facts = "--show-toplevel --absolute-git-dir --git-common-dir --show-object-format";
        let ((), (facts, listing)) = both(
            || if origin == Origin::Top { ensure_recent(git) } else { Ok(()) },
            || {
                let facts = ask(&["rev-parse"]).args(facts.split(' ')).line()?;
                Ok((facts, ask(&["config", "--list", "-z"]).output()?))
            },
        )?;
        let [root, own, common, format] = facts.lines().collect::<Vec<_>>()[..] else {
            return Err(git.error("its path holds a line break"));
        };
        if root != git.root() {
            return Err(git.error(format!("git takes the work tree to be {root}")));
        }
        let common = git.root().join(common);

        if_present(fs::remove_dir_all(directory)).at(directory)?;
        for part in ["refs", "info", "objects/info", "objects/pack"] {
            fs::create_dir_all(directory.join(part)).at(directory)?;
        }
        let has_filters =
            origin != Origin::Unknown && items(&listing).any(|item| item.starts_with(b"filter."));
        if has_filters {
            link_filters_directories(&common, directory).at(directory)?;
        }
        // Git is asked to interpret only what is set.
        let setting = |kind, key: &str| {
            let is_set = items(&listing).any(|item| item.starts_with(key.as_bytes()));
            if is_set { ask(&["config", "--type", kind, "--get", key]).ask() } else { Ok(None) }
        };
        let user = |key, name| -> Result<_, Error> {
            Ok(setting("path", key)?.map(|path| git.root().join(path)).or(user_file(name)))
        };
        let mut excludes = lines(user("core.excludesfile", "ignore")?)?;
        excludes.extend(lines(Some(common.join("info/exclude")))?);
        let objects = common.join("objects");
        let files = [
            (USER_ATTRIBUTES, lines(user("core.attributesfile", "attributes")?)?),
            ("HEAD", b"ref: refs/heads/main\n".into()),
            ("config", configuration(&listing, format, has_filters)),
            ("info/exclude", excludes.clone()),
            ("info/attributes", lines(Some(common.join("info/attributes")))?),
            ("objects/info/alternates", format!("{objects}\n").into()),
        ];
        write_all(&files.map(|(name, bytes)| (directory.join(name), bytes)))?;
        Ok(Self {
            root: git.root().into(),
            git_directory: own.into(),
            objects,
            excludes: String::from_utf8_lossy(&excludes).into_owned(),
            fold_case: setting("bool", "core.ignorecase")?.is_some_and(|set| set == "true"),
            index_is_disposable: true,
            ignores_workdir: false,
        })
    }
}

fn ensure_recent(git: &Git) -> Result<(), Error> {
    let version = git.local(["version"]).line()?;
    let numbers = version.split([' ', '.']).filter_map(|part| part.parse::<u32>().ok());
    if numbers.lt(OLDEST_GIT) { Err(Error::GitTooOld { version }) } else { Ok(()) }
}

/// Filters keep their objects, keys and scripts in the git directory.
fn link_filters_directories(common: &Utf8Path, directory: &Utf8Path) -> io::Result<()> {
    for entry in common.read_dir()? {
        let entry = entry?;
        let is_gits = GITS_OWN_DIRECTORIES.split_whitespace().any(|name| entry.file_name() == name);
        if !is_gits && entry.path().is_dir() {
            symlink(entry.path(), directory.as_std_path().join(entry.file_name()))?;
        }
    }
    Ok(())
}

/// Where git looks for the user's excludes or attributes when no setting says.
fn user_file(name: &str) -> Option<Utf8PathBuf> {
    let variable = |name| env::var(name).ok().filter(|path| !path.is_empty());
    let home = variable("XDG_CONFIG_HOME").or_else(|| Some(variable("HOME")? + "/.config"))?;
    Some(Utf8Path::new(&home).join("git").join(name))
}

/// A file's lines, if there is such a file, ready to have more put after them.
fn lines(path: Option<Utf8PathBuf>) -> Result<Vec<u8>, Error> {
    let Some(path) = path else { return Ok(Vec::new()) };
    let bytes = match open_regular(&path).and_then(|file| read_up_to(file, isize::MAX as usize)) {
        // Git goes on without such a file, as in a container whose home is another user's.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Vec::new(),
        // Such as `/dev/null`.
        Err(error) if NotRegular::caused(&error) => Vec::new(),
        result => if_present(result).at(&path)?.unwrap_or_default(),
    };
    Ok([bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes), b"\n"].concat())
}

/// A configuration file with the kept settings of `git config --list -z`. With filters, those
/// include the keys that a filter may ask `git config` for.
fn configuration(listing: &[u8], object_format: &str, with_filters: bool) -> Vec<u8> {
    let mut file = format!("{FIXED}[extensions]\nobjectformat = {object_format}\n").into_bytes();
    for item in items(listing) {
        let mut halves = item.splitn(2, |byte| *byte == b'\n');
        let key = String::from_utf8_lossy(halves.next().unwrap_or_default());
        let Some((sections, name)) = key.rsplit_once('.') else { continue };
        let (section, subsection) = match sections.split_once('.') {
            Some((section, subsection)) => {
                (section, [b" ", &*quoted(subsection.as_bytes())].concat())
            }
            None => (sections, Vec::new()),
        };
        let is_gits = GITS_OWN_SECTIONS.split_whitespace().any(|own| own == section);
        if KEPT.contains(&&*key) || with_filters && !is_gits {
            let value = quoted(halves.next().unwrap_or(b"true"));
            file.extend([b"[", section.as_bytes(), &subsection, b"]\n"].concat());
            file.extend([name.as_bytes(), b" = ", &value, b"\n"].concat());
        }
    }
    file
}

/// Writes every file before it syncs any, so that one commit of the journal can cover them all.
fn write_all(files: &[(Utf8PathBuf, Vec<u8>)]) -> Result<(), crate::fs::Error> {
    files.iter().try_for_each(|(path, bytes)| fs::write(path, bytes).at(path))?;
    let sync = |path| File::open(path).and_then(|file| Ok(rustix::fs::fsync(&file)?));
    files.iter().try_for_each(|(path, _)| sync(path).at(path))
}
