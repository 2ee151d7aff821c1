//! Makes sure that nothing outlives a run, however the run ends.
//!
//! ```text
//! front            the process that was started; it stays with the terminal
//!  `- keeper       leads a new session, and adopts and reaps orphans
//!      `- worker   does the run
//!          `- children
//! ```
//!
//! Front and keeper only relay interrupts and wait. Each kills everything below it when its child
//! ends, and the keeper also does so when the pipe from the front closes. So whichever of the three
//! is killed, one is left to clear up, and a spawn pays nothing for it.
//!
//! The keeper is a process of its own so that it can reap any orphan without taking an exit status
//! that the worker waits for, and can kill the worker before that starts another child. Its session
//! puts it out of reach of a signal to the front's group, and gives Ctrl-C one route to the worker.
//!
//! For an [attached](super::attached) child, the keeper leaves only after it has forked. The worker
//! and that child then stay in the front's group, and have its terminal.

use std::io::{self, PipeReader};
use std::sync::Arc;

use rustix::process::{Pid, Signal, WaitOptions, WaitStatus, getpid, kill_process, setsid, wait};
use signal_hook::consts::{SIGCHLD, SIGKILL, SIGQUIT, SIGTSTP};

use super::interrupts::{self, Signals, interrupting_signals};
use super::strays::Strays;
use super::terminal::Modes;
use super::{attached, leftovers, sys};

/// Which process [`guard`] has returned in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Role {
    /// Go on and do the work.
    Worker,
    /// The worker and all that it started are gone. Print nothing, and exit with this code: the
    /// worker's own, or 128 plus the signal that ended it.
    Finished(u8),
}

/// Splits this process so that no descendant survives it, even after SIGKILL. On macOS, which has no
/// subreapers, a descendant that calls `setsid` does survive. On Linux, descendants also cannot
/// read a signing key out of these processes.
///
/// Call it once, before any thread starts and with no output waiting in a buffer.
pub fn guard() -> io::Result<Role> {
    split(false)
}

/// As [`guard`], for a worker that will run an [attached](super::Job::attached) job. If a signal
/// ends the worker, the same one ends this process. On macOS no descendant is found or ended but
/// the attached child itself, by a living worker.
pub fn guard_attached() -> io::Result<Role> {
    interrupts::expect_an_attached_child();
    split(true)
}

/// Ends this process by `signal`, so that a shell sees what it would have seen of the child. Where
/// that cannot be, as in a container's first process, it returns the exit code that stands for it.
pub fn die_by(signal: i32) -> u8 {
    sys::raise_uncaught(signal);
    (128 + signal) as u8
}

fn split(attached: bool) -> io::Result<Role> {
    sys::hide_memory()?;
    sys::keep_exit_statuses();
    let front = getpid();
    let modes = attached.then(Modes::save).flatten();
    let (lifeline, held_by_front) = io::pipe()?;
    let strays = Strays::adopt()?;
    if let Some(keeper) = sys::fork()? {
        drop(lifeline);
        let status = outlast(keeper, None, attached);
        strays.kill(keeper);
        let status = status?;
        if let Some(modes) = modes.filter(|_| fatal_signal(status) == Some(SIGKILL)) {
            modes.restore(true);
        }
        return Ok(finished(status, attached));
    }

    drop((held_by_front, modes));
    let keeper = getpid();
    if !attached {
        setsid()?;
    }
    let strays = Strays::adopt()?;
    if let Some(worker) = sys::fork()? {
        if attached {
            setsid()?;
        }
        // Under another name, the keeper survives a `killall -9 modelgov` and clears up after it.
        #[cfg(target_os = "linux")]
        sys::rename(c"run-keeper");
        let status = outlast(worker, Some(lifeline), attached);
        strays.kill(keeper);
        return Ok(finished(status?, attached));
    }

    if cfg!(target_os = "linux") {
        leftovers::are_adopted_by(keeper);
    }
    if attached {
        attached::FRONT.get_or_init(|| front);
        // Caught and dropped. If they were ignored instead, the child would ignore them too.
        for signal in [SIGTSTP, SIGQUIT].into_iter().filter(|&signal| !sys::is_ignored(signal)) {
            signal_hook::flag::register(signal, Arc::default())?;
        }
    }
    Ok(Role::Worker)
}

fn fatal_signal(status: Option<WaitStatus>) -> Option<i32> {
    status.map_or(Some(SIGKILL), WaitStatus::terminating_signal)
}

fn finished(status: Option<WaitStatus>, attached: bool) -> Role {
    Role::Finished(match fatal_signal(status) {
        Some(signal) if attached => die_by(signal),
        Some(signal) => (128 + signal) as u8,
        None => status.and_then(WaitStatus::exit_status).unwrap_or(-1) as u8,
    })
}

/// Returns how `child` ended, or `None` if `lifeline` closed first and it was killed.
fn outlast(
    child: Pid,
    lifeline: Option<PipeReader>,
    attached: bool,
) -> io::Result<Option<WaitStatus>> {
    let ended = relay_signals(child, lifeline, attached);
    if !matches!(ended, Ok(Some(_))) {
        _ = kill_process(child, Signal::KILL);
    }
    ended
}

/// Passes interrupts on until `child` ends, or with `None` until `lifeline` closes.
fn relay_signals(
    child: Pid,
    lifeline: Option<PipeReader>,
    attached: bool,
) -> io::Result<Option<WaitStatus>> {
    // Ctrl-Z is caught and dropped: the shell would say "Stopped" while agents went on spending.
    // If an attached child heeds it, the worker stops the front.
    let dropped: &[_] = if attached { &[SIGCHLD, SIGTSTP, SIGQUIT] } else { &[SIGCHLD, SIGTSTP] };
    let mut signals = Signals::new(interrupting_signals().chain(dropped.iter().copied()))?;
    if let Some(mut lifeline) = lifeline {
        let handle = signals.handle();
        std::thread::Builder::new().spawn(move || {
            _ = io::copy(&mut lifeline, &mut io::sink());
            handle.close();
        })?;
    }
    while !signals.is_closed() {
        while let Some((pid, status)) = wait(WaitOptions::NOHANG)? {
            if pid == child {
                return Ok(Some(status));
            }
        }
        let mut arrived: Vec<_> = signals.wait().collect();
        // The terminal has given an attached child and its worker their own Ctrl-C.
        arrived.retain(|it| {
            !(dropped.contains(&it.si_signo) || attached && interrupts::is_ctrl_c(it))
        });
        for signal in arrived.iter().filter_map(|it| Signal::from_named_raw(it.si_signo)) {
            _ = kill_process(child, signal);
        }
    }
    Ok(None)
}
