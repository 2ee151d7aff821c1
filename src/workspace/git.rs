//! Runs git, either on the real repository or on a stand-in whose settings no child can change.

use std::{
    env,
    io::Write,
    os::unix::{ffi::OsStrExt, process::CommandExt},
    path::PathBuf,
    process::{Command, Output, Stdio},
    thread,
};

use camino::{Utf8Path, Utf8PathBuf};

use super::{Error, error::At, frozen::USER_ATTRIBUTES};

/// The git program, and the work tree to run it in.
#[derive(Clone, Debug)]
pub(super) struct Git {
    program: PathBuf,
    pub root: Utf8PathBuf,
    withheld: Vec<String>,
}

impl Git {
    pub fn new(root: &Utf8Path, withheld: &[String]) -> Result<Self, Error> {
        let program = which::which("git").map_err(|_| Error::GitMissing { root: root.into() })?;
        Ok(Self { program, root: root.into(), withheld: withheld.to_vec() })
    }

    /// Git with the user's own configuration. It is only for commands that start no other program.
    pub fn real(&self) -> Command {
        self.command(|name| name.starts_with(b"GIT_CONFIG"))
    }

    /// Git that reads its configuration from `directory` and from nowhere else.
    pub fn sealed(&self, directory: &Utf8Path) -> Command {
        let mut git = self.command(|_| false);
        git.env("GIT_DIR", directory).env("GIT_WORK_TREE", &self.root);
        git.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_CONFIG_GLOBAL", "/dev/null");
        git.arg("-c").arg(format!("core.attributesfile={}", directory.join(USER_ATTRIBUTES)));
        git
    }

    fn command(&self, keeps: impl Fn(&[u8]) -> bool) -> Command {
        let mut git = Command::new(&self.program);
        // Inside a git hook, `GIT_INDEX_FILE` and its kin point at the user's own files.
        for (name, _) in env::vars_os() {
            let steers = name.as_bytes().starts_with(b"GIT_") && !keeps(name.as_bytes());
            if steers || self.withheld.iter().any(|withheld| name == **withheld) {
                git.env_remove(name);
            }
        }
        // Fetching a missing object would run the transport that the configuration names.
        git.env("GIT_NO_LAZY_FETCH", "1").env("GIT_ALLOW_PROTOCOL", "");
        git.env("GIT_NO_REPLACE_OBJECTS", "1");
        // Its own group, so that the Ctrl-C that asks for a receipt does not end git.
        git.current_dir(&self.root).process_group(0);
        git
    }

    /// The stdout of a command that must succeed.
    pub fn run(&self, command: &mut Command, input: &[u8]) -> Result<Vec<u8>, Error> {
        let output = self.output(command, input)?;
        if output.status.success() { Ok(output.stdout) } else { Err(self.failure(&output)) }
    }

    /// The one line that a command prints.
    pub fn line(&self, command: &mut Command) -> Result<String, Error> {
        Ok(line(&self.run(command, b"")?))
    }

    /// Like [`Self::line`], for a command that says "no" by exiting 1.
    pub fn ask(&self, command: &mut Command) -> Result<Option<String>, Error> {
        let output = self.output(command, b"")?;
        match output.status.code() {
            Some(0) => Ok(Some(line(&output.stdout))),
            Some(1) => Ok(None),
            _ => Err(self.failure(&output)),
        }
    }

    pub fn error(&self, said: impl Into<String>) -> Error {
        Error::Git { root: self.root.clone(), said: said.into() }
    }

    fn output(&self, command: &mut Command, input: &[u8]) -> Result<Output, Error> {
        command.stdin(if input.is_empty() { Stdio::null() } else { Stdio::piped() });
        let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = child.at(&self.program)?;
        thread::scope(|scope| {
            if let Some(mut stdin) = child.stdin.take() {
                // If git stops reading, its exit status says why.
                scope.spawn(move || stdin.write_all(input));
            }
            child.wait_with_output().at(&self.program)
        })
    }

    fn failure(&self, output: &Output) -> Error {
        let said = String::from_utf8_lossy(&output.stderr);
        match said.split_whitespace().collect::<Vec<_>>().join(" ") {
            said if said.is_empty() => self.error(format!("git ended with {}", output.status)),
            said => self.error(format!("git says \"{said}\"")),
        }
    }
}

/// Does two things at once. A git command is mostly the wait for a process to start and end.
pub(super) fn both<A: Send, B>(
    one: impl FnOnce() -> Result<A, Error> + Send,
    other: impl FnOnce() -> Result<B, Error>,
) -> Result<(A, B), Error> {
    thread::scope(|scope| {
        let (one, other) = (scope.spawn(one), other());
        Ok((one.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?, other?))
    })
}

fn line(stdout: &[u8]) -> String {
    String::from_utf8_lossy(stdout.strip_suffix(b"\n").unwrap_or(stdout)).into_owned()
}

/// The items of a `-z` listing.
pub(super) fn items(listing: &[u8]) -> impl Iterator<Item = &[u8]> {
    listing.split(|byte| *byte == 0).filter(|item| !item.is_empty())
}

/// `text` in double quotes, as git reads it in a configuration file or a list of paths.
pub(super) fn quoted(text: &[u8]) -> Vec<u8> {
    let mut quoted = vec![b'"'];
    for &byte in text {
        match byte {
            b'"' | b'\\' => quoted.extend([b'\\', byte]),
            b'\n' => quoted.extend(b"\\n"),
            _ => quoted.push(byte),
        }
    }
    quoted.push(b'"');
    quoted
}
