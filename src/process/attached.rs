//! A child that has our own stdin, stdout and stderr, from its start to its end.
//!
//! It stays in our process group, which is the job that the user's shell made. So the terminal's
//! keys, its size, `fg` and a pipeline's other programs all reach it as if modelgov were not there.
//! Only one thing is passed on by hand: when the child is suspended, so is the process that the
//! shell waits for.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::Child;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use signal_hook::consts::{SIGTTIN, SIGTTOU};

use super::running::{Limits, is_past, is_thrown};
use super::terminal::Modes;
use super::{Exit, Stop, interrupts, leftovers};
use crate::model::Cause;

/// The process that the shell waits for. Set in the worker, by [`guard_attached`](super::guard_attached).
pub(super) static FRONT: OnceLock<Pid> = OnceLock::new();

/// How often to look whether the child's descendants have ended.
const LOOK: Duration = Duration::from_millis(5);

/// Runs the child that `start` gives until it and all its descendants are gone.
pub(super) fn run(start: impl FnOnce() -> io::Result<Child>, limits: &Limits) -> io::Result<Exit> {
    let modes = Modes::save();
    let exited = Stop::new()?;
    interrupts::leave_the_keyboard_to_the_child();
    let mut child = start()?;
    let ending = supervise(&mut child, &exited, limits);
    let status = child.wait();
    if leftovers::are_any() {
        leftovers::end_all();
    }

    let (ending, status) = (ending?, status?);
    let signal = status.signal();
    if let Some(modes) = modes {
        // SIGPIPE is how a program ends when its pager has quit.
        let killed = signal.is_some_and(|signal| signal != Signal::PIPE.as_raw());
        modes.restore(killed || ending.stopped || ending.cause.is_some());
    }
    Ok(Exit { code: status.code().unwrap_or(-1), signal, ..ending })
}

/// Returns why the child was ended, if it was. By then it has exited or been sent KILL. It is not
/// reaped, so that its number cannot pass to a stranger.
fn supervise(child: &mut Child, exited: &Stop, limits: &Limits) -> io::Result<Exit> {
    let pid = Pid::from_child(child);
    std::thread::scope(|scope| {
        let follower = std::thread::Builder::new().spawn_scoped(scope, || follow(pid, exited));
        let ending = follower.map(|_| {
            let ending = work(exited, limits);
            wait_out_grace(pid, exited, limits);
            ending
        });
        _ = child.kill();
        ending
    })
}

/// Suspends the front whenever the child is suspended, and throws `exited` at the child's end.
fn follow(child: Pid, exited: &Stop) {
    let tell_front = |signal| FRONT.get().map(|&front| kill_process(front, signal));
    let ask = |change| waitid(WaitId::Pid(child), change | WaitIdOptions::NOHANG).ok().flatten();
    let changes = WaitIdOptions::EXITED | WaitIdOptions::STOPPED | WaitIdOptions::NOWAIT;
    loop {
        match waitid(WaitId::Pid(child), changes) {
            Ok(Some(change)) if change.stopped() => {
                // This takes the report away, and finds none if the child is running again.
                let signal = ask(WaitIdOptions::STOPPED).and_then(|it| it.stopping_signal());
                // The terminal sends these two to the whole group, and they stop the front too.
                if signal.is_some_and(|signal| ![SIGTTIN, SIGTTOU].contains(&signal)) {
                    // The front drops TSTP, which the child may ignore or need time for.
                    tell_front(Signal::STOP);
                    // We may have been suspended ourselves since we asked.
                    if ask(WaitIdOptions::CONTINUED).is_some() {
                        tell_front(Signal::CONT);
                    }
                }
            }
            Err(Errno::INTR) => {}
            _ => break,
        }
    }
    // A child that is ended while it is suspended must not leave the front so.
    tell_front(Signal::CONT);
    exited.stop();
}

/// Waits until the child exits or there is a reason to end it.
fn work(exited: &Stop, limits: &Limits) -> Exit {
    let because = |cause| Exit { cause: Some(cause), ..Exit::default() };
    loop {
        Stop::wait_for_any(&[Some(exited), limits.cancel, limits.stop], limits.deadline);
        if is_thrown(limits.cancel) {
            return because(Cause::Cancelled);
        }
        if exited.is_stopped() || is_thrown(limits.stop) {
            return Exit { stopped: !exited.is_stopped(), ..Exit::default() };
        }
        if is_past(limits.deadline) {
            return because(Cause::DeadlineExceeded);
        }
    }
}

/// Asks the child and its descendants to end, one by one: the group holds others too.
fn wait_out_grace(child: Pid, exited: &Stop, limits: &Limits) {
    if exited.is_stopped() && !leftovers::are_any() {
        return;
    }
    let others = leftovers::descendants(child);
    for pid in [child].into_iter().chain(others) {
        _ = kill_process(pid, Signal::TERM);
        // A suspended process would not see the TERM.
        _ = kill_process(pid, Signal::CONT);
    }
    let until = Instant::now().checked_add(limits.grace);
    while !is_past(until) && !is_thrown(limits.hurry) {
        if !exited.is_stopped() {
            Stop::wait_for_any(&[Some(exited), limits.hurry], until);
        } else if leftovers::are_any() {
            std::thread::sleep(LOOK);
        } else {
            return;
        }
    }
}
