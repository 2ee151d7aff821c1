//! Sends stored runs to a remote, and gets everyone's from it.

use std::{collections::BTreeSet, thread, time::Duration};

use super::{
    error::ArchiveError,
    listing::{RUNS, StoredRun, runs_in},
    write::{QUIETLY, commit, tip_of},
};
use crate::{
    model::{Digest, text::without_secrets},
    process::Exit,
    workspace::Git,
};

/// How often a push may be turned down while the remote's ref stays put. Another writer may hold
/// its lock.
const MOST_REFUSALS: u32 = 5;

/// A remote of a repository, by name or URL.
#[derive(Debug)]
pub struct Remote<'a> {
    git: &'a Git,
    name: &'a str,
    /// The ref here that follows the remote's.
    tracking: String,
}

/// What a push did.
#[derive(Clone, Copy, Debug)]
pub struct Pushed {
    /// The runs that the remote lacked.
    pub sent: usize,
    /// The runs that it now holds.
    pub total: usize,
}

/// What a fetch did.
#[derive(Clone, Copy, Debug)]
pub struct Fetched {
    /// The runs that the remote has gained since it was last asked.
    pub new: usize,
    /// The runs that it holds.
    pub total: usize,
}

impl<'a> Remote<'a> {
    /// The remote `name` of the repository that `git` runs in.
    pub fn new(git: &'a Git, name: &'a str) -> Self {
        let is_word =
            name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        let part =
            if is_word { name.into() } else { Digest::of(name).to_string()[..16].to_owned() };
        Self { git, name, tracking: format!("refs/modelgov/remotes/{part}") }
    }

    /// Its name, fit to show.
    pub fn name(&self) -> String {
        if self.name.contains("://") { without_secrets(self.name) } else { self.name.into() }
    }

    /// Gets its runs.
    pub fn fetch(&self) -> Result<Fetched, ArchiveError> {
        // Whatever was wrong with the last fetch must not stand in the way of this one.
        let before = self.runs_at(tip_of(self.git, &self.tracking)?.as_deref()).unwrap_or_default();
        let now = self.runs_at(self.follow(self.name)?.as_deref())?;
        Ok(Fetched { new: now.difference(&before).count(), total: now.len() })
    }

    /// Adds `runs` to those that it holds. A push never forces, so of two writers one is turned
    /// down, and builds on what the other sent.
    pub fn push(&self, runs: &BTreeSet<StoredRun>) -> Result<Pushed, ArchiveError> {
        let source = self.push_source();
        let (mut tip, mut refusals, mut attempts) = (self.follow(&source)?, 0, 0);
        loop {
            let held = self.runs_at(tip.as_deref())?;
            let sent = runs.difference(&held).count();
            let all: BTreeSet<_> = held.iter().chain(runs).map(|run| &run.directory).collect();
            let pushed = Pushed { sent, total: all.len() };
            if sent == 0 {
                return Ok(pushed);
            }
            let commit = commit(self.git, tip.as_deref(), &held, runs)?;
            let options = ["push", "--porcelain", "--no-follow-tags", "--recurse-submodules=no"];
            let refspec = format!("{commit}:{RUNS}");
            let (report, exit) = self.run(&options, self.name, &refspec)?;
            if exit.code == 0 {
                return self.track(Some(&commit)).map(|()| pushed);
            }
            // `!` marks a ref that was turned down. Without one, git never got that far.
            let rejection = report.lines().find_map(|line| line.strip_prefix("!\t"));
            let refused = || {
                let why = rejection.and_then(|line| line.rsplit('\t').next()).unwrap_or_default();
                let said = format!("{why} {}", said(&exit)).trim().into();
                ArchiveError::Refused { remote: self.name(), said }
            };
            rejection.ok_or_else(refused)?;
            attempts += 1;
            thread::sleep(pause(attempts));
            let now = self.follow(&source)?;
            refusals = if std::mem::replace(&mut tip, now) == tip { refusals + 1 } else { 0 };
            if refusals == MOST_REFUSALS {
                return Err(refused());
            }
        }
    }

    /// Where to read what a push builds on. A remote can be fetched from one place and pushed to another.
    fn push_source(&self) -> String {
        let url = |kind| self.git.local(["remote", "get-url", kind, "--", self.name]).line().ok();
        let pushed_to =
            url("--push").filter(|url_of_push| url("--no-push").as_ref() != Some(url_of_push));
        pushed_to.unwrap_or_else(|| self.name.into())
    }

    /// Brings the tracking ref up to date from `source`, and gives its commit.
    fn follow(&self, source: &str) -> Result<Option<String>, ArchiveError> {
        let ask = |options: &[&str]| match self.run(options, source, RUNS)? {
            (stdout, exit) if exit.code == 0 => Ok(stdout),
            (_, exit) => Err(ArchiveError::Unreachable { remote: self.name(), said: said(&exit) }),
        };
        let refs = ask(&["ls-remote", "--refs"])?;
        let tip = refs.lines().find_map(|line| line.strip_suffix(RUNS)?.strip_suffix('\t'));
        if tip != tip_of(self.git, &self.tracking)?.as_deref() {
            if tip.is_some() {
                // A partial clone's filter would leave out the files themselves.
                ask(&[
                    "fetch",
                    "--quiet",
                    "--no-filter",
                    "--no-tags",
                    "--no-prune",
                    "--refmap=",
                    "--no-write-fetch-head",
                    "--no-recurse-submodules",
                    "--no-auto-gc",
                ])?;
            }
            self.track(tip)?;
        }
        Ok(tip.map(String::from))
    }

    fn track(&self, commit: Option<&str>) -> Result<(), ArchiveError> {
        let change = commit.map_or(["-d", &self.tracking], |commit| [&self.tracking, commit]);
        self.git.local(QUIETLY).args(["update-ref"]).args(change).output()?;
        Ok(())
    }

    fn runs_at(&self, commit: Option<&str>) -> Result<BTreeSet<StoredRun>, ArchiveError> {
        runs_in(self.git, commit, &self.tracking)
    }

    fn run(
        &self,
        options: &[&str],
        remote: &str,
        refspec: &str,
    ) -> Result<(String, Exit), ArchiveError> {
        let command = self.git.remote(QUIETLY).args(options).args(["--", remote, refspec]);
        let exit = command.finish_in_foreground()?;
        Ok((String::from_utf8_lossy(&exit.stdout).into(), exit))
    }
}

/// What git said on stderr, on one line and without its hints, which are about branches.
fn said(exit: &Exit) -> String {
    let text = String::from_utf8_lossy(&exit.stderr);
    let lines = text.lines().filter(|line| !line.starts_with("hint:"));
    lines.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}

/// A random wait that grows with each attempt, so that writers who collided do not again.
fn pause(attempt: u32) -> Duration {
    let longest_ms = 50 << attempt.min(6);
    Duration::from_millis(getrandom::u64().unwrap_or(u64::MAX) % longest_ms)
}
