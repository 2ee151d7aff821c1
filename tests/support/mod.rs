//! A sealed place to run the binary in: its own workdir, home and PATH, and an empty environment.

#![allow(dead_code, reason = "each test binary uses its own part")]

pub mod adapter;
pub mod events;
pub mod http;
pub mod markdown;
pub mod project;
pub mod records;
pub mod snapshot;
pub mod terminal;

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use camino::{Utf8Path, Utf8PathBuf};
use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_modelgov");
pub const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

/// The only programs on a sandbox's PATH, so that no test can start an agent CLI by accident.
const PROGRAMS: &str = "sh bash git cat chmod cp cut date dd dirname basename echo env false grep head \
    kill ln ls mkdir mv printf rm sed seq setsid sleep sort tail tee test touch tr true wc yes";

pub struct Sandbox {
    _guard: tempfile::TempDir,
    pub root: Utf8PathBuf,
    pub work: Utf8PathBuf,
    pub home: Utf8PathBuf,
    pub bin: Utf8PathBuf,
}

impl Sandbox {
    pub fn new() -> Self {
        let guard = tempfile::tempdir().unwrap();
        let root = Utf8Path::from_path(guard.path()).unwrap().canonicalize_utf8().unwrap();
        let [work, home, bin] = ["work", "home", "bin"].map(|name| root.join(name));
        for directory in [&work, &home, &bin] {
            fs::create_dir(directory).unwrap();
        }
        for name in PROGRAMS.split_whitespace() {
            if let Ok(path) = which::which_in(name, Some("/usr/bin:/bin"), "/") {
                symlink(path, bin.join(name)).unwrap();
            }
        }
        Self { _guard: guard, root, work, home, bin }
    }

    /// Writes a file, relative to the workdir, making its directory.
    pub fn write(&self, path: impl AsRef<Utf8Path>, contents: impl AsRef<[u8]>) -> Utf8PathBuf {
        let path = self.work.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// Writes an executable `sh` script, relative to the workdir.
    pub fn script(&self, path: impl AsRef<Utf8Path>, body: &str) -> Utf8PathBuf {
        let path = self.work.join(path);
        let draft = self.write(self.root.join("script.draft"), format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(&draft, fs::Permissions::from_mode(0o755)).unwrap();
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        // A file that this process wrote could still be open in another test's fork: ETXTBSY.
        self.program("cp").args([&draft, &path]).finish().expect(0);
        path
    }

    pub fn read(&self, path: impl AsRef<Utf8Path>) -> String {
        let path = self.work.join(path);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    pub fn exists(&self, path: impl AsRef<Utf8Path>) -> bool {
        self.work.join(path).exists()
    }

    /// Any program, in the workdir and the sealed environment.
    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.work).stdin(Stdio::null()).env_clear();
        command.env("HOME", &self.home).env("PATH", &self.bin).env("GIT_CONFIG_NOSYSTEM", "1");
        command
    }

    /// The binary, with `line` split as a shell would split it.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(BINARY);
        command.args(shlex::split(line).expect("the quotes balance"));
        command
    }

    pub fn modelgov(&self, line: &str) -> Output {
        self.command(line).finish()
    }

    /// Runs git, which must succeed, and gives its trimmed stdout.
    pub fn git(&self, line: &str) -> String {
        let mut git = self.program("git");
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.invalid"]);
        git.args(shlex::split(line).expect("the quotes balance"))
            .finish()
            .expect(0)
            .stdout
            .trim()
            .into()
    }

    /// Commits everything in the workdir, making it a repository first.
    pub fn commit(&self) {
        self.git("init -q -b main");
        self.git("add -A");
        self.git("commit -q --allow-empty -m work");
    }
}

pub trait Finish {
    /// Runs to the end and captures the output.
    fn finish(&mut self) -> Output;
}

impl Finish for Command {
    fn finish(&mut self) -> Output {
        self.output().expect("the program starts").into()
    }
}

#[derive(Debug)]
pub struct Output {
    /// -1 for death by signal.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<std::process::Output> for Output {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl Output {
    #[track_caller]
    pub fn expect(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\n-- stdout\n{}\n-- stderr\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that each fact is somewhere in stdout or stderr.
    #[track_caller]
    pub fn says<const N: usize>(self, facts: [&str; N]) -> Self {
        let all = format!("{}\n{}", self.stdout, self.stderr);
        for fact in facts {
            assert!(all.contains(fact), "`{fact}` is not in:\n{all}");
        }
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

/// Waits until `condition` holds, and fails the test if it never does.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
