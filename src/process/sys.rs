//! The few system calls for which no safe wrapper serves.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::io;

use rustix::process::{Pid, WaitIdOptions};

/// Makes `waitid` ask about an exit without waiting for it or reaping it.
pub(super) const PEEK: WaitIdOptions =
    WaitIdOptions::EXITED.union(WaitIdOptions::NOHANG).union(WaitIdOptions::NOWAIT);

/// Returns the child's id in the parent, and `None` in the child. The process must have one thread.
pub(super) fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: `guard` runs before any thread starts, so the child inherits no lock that is held.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        pid => Ok(Pid::from_raw(pid)),
    }
}

/// Undoes an inherited "ignore SIGCHLD", under which the system throws exit statuses away.
pub(super) fn keep_exit_statuses() {
    // SAFETY: restoring a signal's default action installs no code.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
}

/// Closes this process's memory and environment to other processes of the same user. A fork stays
/// closed, and a program that it starts does not.
pub(super) fn hide_memory() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
    Ok(())
}

/// Sets the name that `ps` and `killall` see.
#[cfg(target_os = "linux")]
pub(super) fn rename(name: &std::ffi::CStr) {
    // SAFETY: the call only reads the string, up to its NUL.
    unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
}

/// Whether `signal` is being ignored.
pub(super) fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Whether a signal came from the terminal, and not from a process.
pub(super) fn is_from_terminal(signal: &libc::siginfo_t) -> bool {
    #[cfg(target_os = "linux")]
    return signal.si_code == libc::SI_KERNEL;
    #[cfg(not(target_os = "linux"))]
    return signal.si_pid == 0;
}

/// Lets `signal` do to this process what it does to one that neither catches nor ignores it.
pub(super) fn raise_uncaught(signal: c_int) {
    // SAFETY: restoring a signal's default action installs no code.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

/// The session of `pid`. Some system processes are in session 0, which `rustix` takes to be impossible.
pub(super) fn session_of(pid: Pid) -> Option<Pid> {
    // SAFETY: the call takes no pointer and changes nothing.
    Pid::from_raw(unsafe { libc::getsid(pid.as_raw_pid()) }.max(0))
}

/// Every process on the machine.
#[cfg(target_os = "macos")]
pub(super) fn everyone() -> Vec<Pid> {
    // macOS gives out no id above 99,999.
    let mut ids: Vec<libc::pid_t> = vec![0; 100_000];
    let bytes = size_of_val(ids.as_slice()) as c_int;
    // SAFETY: the call writes at most `bytes` bytes, which is the size of `ids`.
    unsafe { libc::proc_listallpids(ids.as_mut_ptr().cast(), bytes) };
    ids.into_iter().filter_map(Pid::from_raw).collect()
}
