//! A stand-in git directory that keeps a repository's settings as they were before any child ran.
//!
//! Git runs commands that its configuration names, and skips files that its excludes name. An
//! agent can write to both, so trees are computed from this copy.

use std::{
    env,
    fs::{self, File},
    io,
    os::unix::fs::symlink,
};

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use super::{
    Error,
    git::{Git, items, quoted},
};
use crate::{
    fs::{At, if_present, write_durably},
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

const FIXED: &str = "[core]\nrepositoryformatversion = 1\nbare = false\nsafecrlf = false\n\
    fsmonitor = false\nquotepath = false\nhookspath = /dev/null\n\
    excludesfile = /dev/null\nsplitindex = false\nfsync = index\n";

/// The copy of `core.attributesFile`, in the stand-in.
pub(super) const USER_ATTRIBUTES: &str = "user-attributes";

/// What is known of the repository. It is saved last, so it marks the stand-in as complete.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Frozen {
    pub root: Utf8PathBuf,
    pub git_directory: Utf8PathBuf,
    pub objects: Utf8PathBuf,
    pub excludes: String,
    pub fold_case: bool,
    pub ignores_workdir: bool,
}

impl Frozen {
    pub fn load(directory: &Utf8Path) -> Result<Option<Self>, Error> {
        let path = directory.join("frozen.json");
        let bytes = if_present(fs::read(&path)).at(&path)?;
        Ok(bytes.map(|bytes| serde_json::from_slice(&bytes).at(&path)).transpose()?)
    }

    /// Makes the stand-in at `directory`. `prefix` is the workdir, relative to the root.
    pub fn create(git: &Git, prefix: &Utf8Path, directory: &Utf8Path) -> Result<Self, Error> {
        let facts = "--show-toplevel --absolute-git-dir --git-common-dir --show-object-format";
        let ((), (facts, listing)) = both(
            || ensure_recent(git),
            || {
                let facts = git.local(["rev-parse"]).args(facts.split(' ')).line()?;
                Ok((facts, git.local(["config", "--list", "-z"]).output()?))
            },
        )?;
        let [root, own, common, format] = facts.lines().collect::<Vec<_>>()[..] else {
            return Err(git.error("its path holds a line break"));
        };
        if root != git.root() {
            return Err(git.error(format!("git takes the work tree to be {root}")));
        }
        let (own, common) = (Utf8Path::new(own), git.root().join(common));

        if_present(fs::remove_dir_all(directory)).at(directory)?;
        for part in ["refs", "info", "objects/info"].map(|part| directory.join(part)) {
            fs::create_dir_all(&part).at(part)?;
        }
        // Filters keep their objects and keys in the git directory.
        for part in ["lfs", "git-crypt"].into_iter().filter(|part| common.join(part).is_dir()) {
            symlink(common.join(part), directory.join(part)).at(directory)?;
        }
        // Git is asked to interpret only what is set.
        let setting = |kind, key: &str| {
            let is_set = items(&listing).any(|item| item.starts_with(key.as_bytes()));
            let get = || git.local(["config", "--type", kind, "--get", key]).ask();
            if is_set { get() } else { Ok(None) }
        };
        let user = |key, name| -> Result<_, Error> {
            Ok(setting("path", key)?.map(|path| git.root().join(path)).or(user_file(name)))
        };
        let mut excludes = lines(user("core.excludesfile", "ignore")?)?;
        excludes.extend(lines(Some(common.join("info/exclude")))?);
        let attributes = lines(Some(common.join("info/attributes")))?;
        let user_attributes = lines(user("core.attributesfile", "attributes")?)?;
        let objects = common.join("objects");
        let files = [
            (USER_ATTRIBUTES, user_attributes),
            ("HEAD", b"ref: refs/heads/main\n".into()),
            ("config", configuration(&listing, format)),
            ("info/exclude", excludes.clone()),
            ("info/attributes", attributes),
            ("objects/info/alternates", format!("{objects}\n").into()),
        ];
        save(&files.map(|(name, bytes)| (directory.join(name), bytes)))?;
        copy_index(&own.join("index"), &directory.join("index"))?;
        copy_shared_indexes(own, directory)?;

        let ignored = sealed(git, directory).args(["check-ignore", "--", &format!("./{prefix}")]);
        let frozen = Self {
            root: git.root().into(),
            git_directory: own.into(),
            objects,
            excludes: String::from_utf8_lossy(&excludes).into_owned(),
            fold_case: setting("bool", "core.ignorecase")?.is_some_and(|set| set == "true"),
            ignores_workdir: prefix != "" && ignored.ask()?.is_some(),
        };
        let path = directory.join("frozen.json");
        write_durably(&path, &*serde_json::to_vec(&frozen).at(&path)?)?;
        Ok(frozen)
    }
}

pub(super) fn sealed<'a>(git: &'a Git, directory: &Utf8Path) -> super::GitCommand<'a> {
    let attributes = format!("core.attributesfile={}", directory.join(USER_ATTRIBUTES));
    git.unconfigured()
        .env("GIT_DIR", directory)
        .env("GIT_WORK_TREE", git.root())
        .args(["-c", &attributes])
}

fn ensure_recent(git: &Git) -> Result<(), Error> {
    let version = git.local(["version"]).line()?;
    let numbers = version.split([' ', '.']).filter_map(|part| part.parse::<u32>().ok());
    if numbers.lt(OLDEST_GIT) { Err(Error::GitTooOld { version }) } else { Ok(()) }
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
    let bytes = match fs::read(&path) {
        // Git goes on without such a file, as in a container whose home is another user's.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Vec::new(),
        result => if_present(result).at(&path)?.unwrap_or_default(),
    };
    Ok([bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes), b"\n"].concat())
}

/// A configuration file with the kept settings of `git config --list -z`.
fn configuration(listing: &[u8], object_format: &str) -> Vec<u8> {
    let mut file = format!("{FIXED}[extensions]\nobjectformat = {object_format}\n").into_bytes();
    for item in items(listing) {
        let mut halves = item.splitn(2, |byte| *byte == b'\n');
        let key = String::from_utf8_lossy(halves.next().unwrap_or_default());
        let Some((section, name)) = key.rsplit_once('.') else { continue };
        if let Some(driver) = section.strip_prefix("filter.") {
            file.extend([b"[filter ", &*quoted(driver.as_bytes()), b"]\n"].concat());
        } else if KEPT.contains(&&*key) {
            file.extend(b"[core]\n");
        } else {
            continue;
        }
        let value = quoted(halves.next().unwrap_or(b"true"));
        file.extend([name.as_bytes(), b" = ", &value, b"\n"].concat());
    }
    file
}

/// Copies the parts of a split index that `to` lacks. Git looks for them in its own directory.
pub(super) fn copy_shared_indexes(from: &Utf8Path, to: &Utf8Path) -> Result<(), Error> {
    for entry in from.read_dir().at(from)? {
        let name = entry.at(from)?.file_name().into_string().unwrap_or_default();
        if name.starts_with("sharedindex.") && !to.join(&name).exists() {
            copy_index(&from.join(&name), &to.join(&name))?;
        }
    }
    Ok(())
}

/// Keeps the file's time, since git trusts only entries that are older than their index.
fn copy_index(from: &Utf8Path, to: &Utf8Path) -> Result<(), Error> {
    let Some(mut source) = if_present(File::open(from)).at(from)? else { return Ok(()) };
    let draft = to.with_file_name("index.draft");
    let copy = File::create(&draft).and_then(|mut copy| {
        io::copy(&mut source, &mut copy)?;
        copy.set_modified(source.metadata()?.modified()?)?;
        copy.sync_all()?;
        fs::rename(&draft, to)
    });
    Ok(copy.at(to)?)
}

/// Writes every file before it syncs any, so that one commit of the journal can cover them all.
fn save(files: &[(Utf8PathBuf, Vec<u8>)]) -> Result<(), Error> {
    files.iter().try_for_each(|(path, bytes)| fs::write(path, bytes).at(path))?;
    let sync = |path| File::open(path).and_then(|file| Ok(rustix::fs::fsync(&file)?));
    Ok(files.iter().try_for_each(|(path, _)| sync(path).at(path))?)
}
