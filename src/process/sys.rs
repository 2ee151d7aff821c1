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

#[cfg(target_os = "linux")]
pub(super) use linux::*;

#[cfg(target_os = "linux")]
mod linux {
    use std::ffi::{CStr, CString, c_long};
    use std::os::{fd::AsRawFd, unix::ffi::OsStrExt};
    use std::{fs::File, io, ops::Range, panic, path::Path};

    use rustix::{process::Pid, thread::UnshareFlags};

    fn checked(result: impl Into<c_long>) -> io::Result<c_long> {
        Some(result.into()).filter(|result| *result != -1).ok_or_else(io::Error::last_os_error)
    }

    /// Sets the name that `ps` and `killall` see.
    pub fn rename(name: &CStr) {
        // SAFETY: the call only reads the string, up to its NUL.
        unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
    }

    /// As [`fork`](super::fork), with the child in new `namespaces`.
    pub fn fork_into(namespaces: UnshareFlags) -> io::Result<Option<Pid>> {
        let (flags, none) =
            (namespaces.bits() as c_long | c_long::from(libc::SIGCHLD), 0 as c_long);
        let (first, second) =
            if cfg!(target_arch = "s390x") { (none, flags) } else { (flags, none) };
        // SAFETY: with no stack given, the child runs on a copy of ours. The caller has seen that
        // there is one thread, so the child inherits no lock that is held.
        let id = unsafe { libc::syscall(libc::SYS_clone, first, second, none, none, none) };
        Ok(Pid::from_raw(checked(id)? as i32))
    }

    /// Ends a forked process after `work`, without running what its parent has yet to run.
    pub fn exit_after(work: impl FnOnce()) -> ! {
        _ = panic::catch_unwind(panic::AssertUnwindSafe(work));
        // SAFETY: the call takes no pointer and does not return.
        unsafe { libc::_exit(0) }
    }

    /// Has the system reap this process's children.
    pub fn discard_exit_statuses() {
        // SAFETY: ignoring a signal installs no code.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
    }

    /// Puts `harmless` in place of the descriptor with this `number`, if we inherited that.
    pub fn replace_inherited(number: i32, harmless: &File) {
        // SAFETY: the calls take no pointer. All that Rust opens is closed on `exec`, so a
        // descriptor that is not has no owner here.
        unsafe {
            if libc::fcntl(number, libc::F_GETFD) == 0 {
                libc::dup2(harmless.as_raw_fd(), number);
            }
        }
    }

    /// Moves our variables out of the `addresses` that `/proc` shows. The process must have one thread.
    pub fn move_environment(addresses: Range<usize>) {
        unsafe extern "C" {
            static mut environ: *mut *mut libc::c_char;
        }
        // SAFETY: `environ` is a list of strings that ends in null, and no other thread reads it.
        // Those that the kernel put at `addresses` are writable, and each is replaced by a copy.
        unsafe {
            let mut slot = environ;
            while !slot.is_null() && !(*slot).is_null() {
                let old = *slot;
                if addresses.contains(&old.addr()) {
                    *slot = CStr::from_ptr(old).to_owned().into_raw();
                    old.write_bytes(0, libc::strlen(old));
                }
                slot = slot.add(1);
            }
        }
    }

    /// Gives this thread its own copy of `what`.
    pub fn unshare(what: UnshareFlags) -> io::Result<()> {
        // SAFETY: only a table of descriptors that other threads do not share is unsound.
        Ok(unsafe { rustix::thread::unshare_unsafe(what - UnshareFlags::FILES) }?)
    }

    /// Makes the mount at `path` and all below it read-only, or that one mount writable.
    pub fn set_read_only(path: &Path, read_only: bool) -> io::Result<()> {
        let path = CString::new(path.as_os_str().as_bytes())?;
        let flag = libc::MOUNT_ATTR_RDONLY;
        let (attr_set, attr_clr, depth) =
            if read_only { (flag, 0, libc::AT_RECURSIVE) } else { (0, flag, 0) };
        let change = libc::mount_attr { attr_set, attr_clr, propagation: 0, userns_fd: 0 };
        let (call, size) = (libc::SYS_mount_setattr, size_of_val(&change));
        // SAFETY: the call only reads the string, and `size` bytes of `change`.
        checked(unsafe { libc::syscall(call, libc::AT_FDCWD, path.as_ptr(), depth, &change, size) })
            .map(drop)
    }

    /// Has `program` judge each system call of this thread, and of all that it starts.
    pub fn filter_calls(program: &[libc::sock_filter]) -> io::Result<()> {
        let len = u16::try_from(program.len()).map_err(io::Error::other)?;
        let program = libc::sock_fprog { len, filter: program.as_ptr().cast_mut() };
        // Without this flag, an older kernel slows whatever has a filter.
        let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW);
        // SAFETY: the call only reads `program`, and the `len` instructions that it points to.
        checked(unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &program) }).map(drop)
    }

    /// A new network namespace has its loopback down.
    pub fn bring_up_loopback() -> io::Result<()> {
        let socket = std::os::unix::net::UnixDatagram::unbound()?;
        // SAFETY: all zeroes is a valid `ifreq`, and the call only reads it.
        unsafe {
            let mut request: libc::ifreq = std::mem::zeroed();
            request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
            request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
            checked(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)).map(drop)
        }
    }
}
