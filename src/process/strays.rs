//! Finds and kills what is left of a run.

use std::io;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitId, WaitOptions, kill_process, wait, waitid};

use super::sys::{PEEK, session_of};

/// How long to go on with a process that does not die, such as one stuck on a lost disk.
pub(super) const PATIENCE: Duration = Duration::from_secs(5);

/// The descendants that this process gains from now on.
pub(super) struct Strays {
    /// Children from before our `exec`, such as the `tee` of `modelgov run > >(tee log)`.
    inherited: Vec<Pid>,
}

impl Strays {
    /// Has orphaned descendants handed to this process, where the system can.
    pub fn adopt() -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        Ok(Self { inherited: if cfg!(target_os = "linux") { children() } else { Vec::new() } })
    }

    /// Kills them all. `session` is the one in which the run took place.
    ///
    /// On Linux each death hands us the next generation, so looking at our own children is enough,
    /// and their numbers cannot pass to strangers before we reap them.
    pub fn kill(&self, session: Pid) {
        let started = Instant::now();
        while started.elapsed() < PATIENCE {
            let found = if cfg!(target_os = "linux") { children() } else { members(session) };
            let strays = found.into_iter().filter(|pid| !self.inherited.contains(pid));
            if strays.filter(|&pid| kill_process(pid, Signal::KILL).is_ok()).count() == 0 {
                return;
            }
            std::thread::sleep(Duration::from_millis(1));
            while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
        }
    }
}

/// Our children, living or not yet reaped: the processes that we may wait for.
fn children() -> Vec<Pid> {
    let includes_child = |id| waitid(id, PEEK).is_ok();
    let candidates = if includes_child(WaitId::All) { everyone() } else { Vec::new() };
    candidates.into_iter().filter(|&pid| includes_child(WaitId::Pid(pid))).collect()
}

/// The other processes in `session`.
fn members(session: Pid) -> Vec<Pid> {
    let us = rustix::process::getpid();
    let belongs = |&pid: &Pid| pid != us && session_of(pid) == Some(session);
    everyone().into_iter().filter(belongs).collect()
}

#[cfg(target_os = "linux")]
pub(super) fn everyone() -> Vec<Pid> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)).collect()
}

#[cfg(target_os = "macos")]
pub(super) use super::sys::everyone;
