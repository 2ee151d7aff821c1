//! Where things are on this machine: the workdir, the user's configuration and the state.

use std::fmt::Display;

use camino::{Utf8Path, Utf8PathBuf};

use modelgov::runner::RunId;

use super::Failure;

#[derive(clap::Args)]
pub struct Workdir {
    /// The directory that the work is done in
    #[arg(long, value_name = "DIR", default_value = ".")]
    workdir: Utf8PathBuf,
}

impl Workdir {
    /// Its absolute path, with symlinks resolved.
    pub fn resolve(&self) -> Result<Utf8PathBuf, Failure> {
        let refuse = |why: &dyn std::fmt::Display| {
            Failure::invalid(format!("cannot use {} as the workdir: {why}", self.workdir))
                .hint("give --workdir an existing directory")
        };
        let path = self.workdir.canonicalize_utf8().map_err(|error| refuse(&error))?;
        if path.is_dir() { Ok(path) } else { Err(refuse(&"it is not a directory")) }
    }
}

#[derive(clap::Args)]
pub struct StateDir {
    /// Where working ledgers and snapshots are kept [default: $XDG_STATE_HOME/modelgov]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<Utf8PathBuf>,
}

impl StateDir {
    /// Its absolute path. It need not exist yet.
    pub fn resolve(&self) -> Result<Utf8PathBuf, Failure> {
        match &self.state_dir {
            Some(path) => camino::absolute_utf8(path).map_err(|error| {
                Failure::invalid(format!("cannot use --state-dir {path}: {error}"))
            }),
            None => base_directory("XDG_STATE_HOME", ".local/state")
                .map(|base| base.join("modelgov"))
                .ok_or_else(|| {
                    Failure::invalid("there is no place for modelgov's state")
                        .hint("set HOME or XDG_STATE_HOME, or give --state-dir")
                }),
        }
    }
}

/// Reads the value of `--run-id`.
pub fn run_id(text: &str) -> Result<RunId, Failure> {
    text.parse().map_err(|error| Failure::invalid(format!("--run-id {text:.80}: {error}")))
}

/// The user's home, if there is one.
pub fn home() -> Option<Utf8PathBuf> {
    absolute_variable("HOME")
}

/// `$XDG_CONFIG_HOME`, or its default.
pub fn config_home() -> Option<Utf8PathBuf> {
    base_directory("XDG_CONFIG_HOME", ".config")
}

fn base_directory(variable: &str, under_home: impl AsRef<Utf8Path>) -> Option<Utf8PathBuf> {
    absolute_variable(variable).or_else(|| Some(home()?.join(under_home)))
}

/// The XDG specification says to ignore a relative path.
fn absolute_variable(name: &str) -> Option<Utf8PathBuf> {
    std::env::var(name).ok().map(Utf8PathBuf::from).filter(|path| path.is_absolute())
}

/// A directory for a command that must leave nothing behind.
pub struct Scratch {
    pub path: Utf8PathBuf,
    _removed_on_drop: tempfile::TempDir,
}

impl Scratch {
    pub fn new() -> Result<Self, Failure> {
        let refuse = |error: &dyn Display| {
            Failure::invalid(format!("cannot make a temporary directory: {error}"))
                .hint("set TMPDIR to a directory that you can write to")
        };
        let directory = tempfile::tempdir().map_err(|error| refuse(&error))?;
        let path = directory.path().to_owned().try_into().map_err(|error| refuse(&error))?;
        Ok(Self { path, _removed_on_drop: directory })
    }
}
