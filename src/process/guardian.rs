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

use std::io::{self, PipeReader};

use rustix::process::{Pid, Signal, WaitOptions, WaitStatus, kill_process, setsid, wait};
use signal_hook::consts::{SIGCHLD, SIGTSTP};
use signal_hook::iterator::Signals;

use super::interrupts::interrupting_signals;
use super::strays::Strays;
use super::{leftovers, sys};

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
    sys::hide_memory()?;
    sys::keep_exit_statuses();
    let (lifeline, held_by_front) = io::pipe()?;
    let strays = Strays::adopt()?;
    if let Some(keeper) = sys::fork()? {
        drop(lifeline);
        let code = outlast(keeper, None);
        strays.kill(keeper);
        return code.map(Role::Finished);
    }

    drop(held_by_front);
    let session = setsid()?;
    let strays = Strays::adopt()?;
    if let Some(worker) = sys::fork()? {
        // Under another name, the keeper survives a `killall -9 modelgov` and clears up after it.
        #[cfg(target_os = "linux")]
        sys::rename(c"run-keeper");
        let code = outlast(worker, Some(lifeline));
        strays.kill(session);
        return code.map(Role::Finished);
    }
    // The keeper leads the session.
    if cfg!(target_os = "linux") {
        leftovers::KEEPER.get_or_init(|| session);
    }
    Ok(Role::Worker)
}

/// Returns the exit code of `child`, which is killed if `lifeline` closes first.
fn outlast(child: Pid, lifeline: Option<PipeReader>) -> io::Result<u8> {
    let ended = relay_signals(child, lifeline);
    if !matches!(ended, Ok(Some(_))) {
        _ = kill_process(child, Signal::KILL);
    }
    let status = ended?;
    let signal = status.and_then(WaitStatus::terminating_signal).unwrap_or(Signal::KILL.as_raw());
    Ok(status.and_then(WaitStatus::exit_status).unwrap_or(128 + signal) as u8)
}

/// Passes interrupts on until `child` ends, or with `None` until `lifeline` closes.
fn relay_signals(child: Pid, lifeline: Option<PipeReader>) -> io::Result<Option<WaitStatus>> {
    // Ctrl-Z is caught and dropped: the shell would say "Stopped" while agents went on spending.
    let mut signals = Signals::new(interrupting_signals().chain([SIGCHLD, SIGTSTP]))?;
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
        let interrupts = signals.wait().filter(|signal| ![SIGCHLD, SIGTSTP].contains(signal));
        for signal in interrupts.filter_map(Signal::from_named_raw) {
            _ = kill_process(child, signal);
        }
    }
    Ok(None)
}
