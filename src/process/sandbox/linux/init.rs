//! The first process in the namespaces. It sets them up, reaps orphans, and waits for the worker's end.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::{fs::MetadataExt, net::UnixStream};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{
    DumpableBehavior, Pid, Signal, WaitOptions, getegid, geteuid, kill_process,
    set_dumpable_behavior, setsid, waitpid,
};
use rustix::thread::{
    CapabilitySet, CapabilitySets, UnshareFlags, capabilities, move_into_link_name_space,
    set_capabilities,
};

use super::arrangement::Arrangement;
use super::{mounts::MOUNTING_PROC, secrets};
use crate::process::sandbox::Refusal;
use crate::process::{strays::PATIENCE, sys};

/// What init says when all is set up. Anything else is what went wrong.
const READY: &str = "ready";

/// Dropping it ends every process in its namespaces.
pub(super) struct Init {
    pub id: Pid,
    /// All of its namespaces but the users'.
    pub namespaces: Vec<File>,
    users: Option<File>,
    /// It ends when this closes, as it does even if we get SIGKILL.
    lifeline: UnixStream,
}

impl Init {
    /// A process of its own tries everything first, so that a refusal leaves this one as it was.
    pub fn start(arrangement: &Arrangement) -> Result<Self, Refusal> {
        let is_alone = || fs::metadata("/proc/self/task").is_ok_and(|tasks| tasks.nlink() == 3);
        // A thread that has been joined takes a moment to go.
        if !soon(is_alone) {
            return Err(Refusal::Failed("the process has more than one thread".into()));
        }
        let mut kinds = vec![("mnt", UnshareFlags::NEWNS), ("pid", UnshareFlags::NEWPID)];
        if arrangement.is_full {
            kinds.extend([("net", UnshareFlags::NEWNET), ("ipc", UnshareFlags::NEWIPC)]);
        }
        let flags = kinds.iter().fold(UnshareFlags::NEWUSER, |all, (_, flag)| all | *flag);
        let (lifeline, its_end) = UnixStream::pair().map_err(refusal)?;
        let Some(id) = sys::fork_into(flags).map_err(refusal)? else {
            drop(lifeline);
            sys::exit_after(|| _ = live(its_end, arrangement));
        };
        drop(its_end);

        let mut init = Self { id, namespaces: Vec::new(), users: None, lifeline };
        let said = init.greet(kinds.iter().map(|(name, _)| *name)).map_err(refusal)?;
        match said.split_once(' ') {
            None if said == READY => Ok(init),
            None => Err(Refusal::Failed("its first process was killed".into())),
            Some((code, what)) => Err(match code.parse().map(Errno::from_raw_os_error) {
                Ok(Errno::PERM) if what.starts_with(MOUNTING_PROC) => Refusal::MaskedProc,
                Ok(Errno::NOSYS) => Refusal::OldKernel,
                Ok(Errno::PERM | Errno::ACCESS) if what.starts_with("/:") => denial(),
                _ => Refusal::Failed(format!("cannot set up {what}")),
            }),
        }
    }

    /// Gives it its users, opens its namespaces, and hears how setting up went.
    fn greet<'a>(&mut self, kinds: impl Iterator<Item = &'a str>) -> io::Result<String> {
        let id = self.id.as_raw_pid();
        self.lifeline.read_exact(&mut [0])?;
        map_users(id)?;
        let open = |kind| File::open(format!("/proc/{id}/ns/{kind}"));
        self.users = Some(open("user")?);
        self.namespaces = kinds.map(open).collect::<Result<_, _>>()?;
        self.lifeline.write_all(&[0])?;
        io::read_to_string(&self.lifeline)
    }

    /// Moves this process into the user namespace, so that its threads may enter the others.
    pub fn join(&self, arrangement: &Arrangement) -> Result<(), Refusal> {
        let join = || {
            let effective = capabilities(None)?.effective;
            let users = self.users.as_ref().expect("a started init has them");
            move_into_link_name_space(users.as_fd(), None)?;
            sys::hide_memory()?;
            secrets::put_away(arrangement)?;
            // Joining gives every capability, and this process should pass no check that it failed.
            Ok(set_capabilities(None, CapabilitySets { effective, ..capabilities(None)? })?)
        };
        join().map_err(refusal)
    }
}

impl Drop for Init {
    fn drop(&mut self) {
        _ = kill_process(self.id, Signal::KILL);
        // It can be reaped only when all the others are gone.
        soon(|| !matches!(waitpid(Some(self.id), WaitOptions::NOHANG), Ok(None)));
    }
}

/// The life of init.
fn live(mut lifeline: UnixStream, arrangement: &Arrangement) -> io::Result<()> {
    // While its memory is hidden, an ordinary user may not write its maps. It has no child yet.
    set_dumpable_behavior(DumpableBehavior::Dumpable)?;
    lifeline.write_all(&[0])?;
    lifeline.read_exact(&mut [0])?;
    sys::hide_memory()?;
    setsid()?;
    sys::rename(c"run-init");
    sys::discard_exit_statuses();
    match arrangement.apply() {
        Ok(()) => write!(lifeline, "{READY}")?,
        Err(error) => {
            let cause = error.get_ref().and_then(|it| it.source()?.downcast_ref::<io::Error>());
            let code = cause.and_then(io::Error::raw_os_error).unwrap_or(libc::EIO);
            write!(lifeline, "{code} {error}")?;
        }
    }
    lifeline.shutdown(Shutdown::Write)?;
    io::copy(&mut lifeline, &mut io::sink()).map(drop)
}

/// Everyone keeps their id. Root maps all users, or it could not write another's checkout. An
/// ordinary user may map only themselves.
fn map_users(id: i32) -> io::Result<()> {
    let needed = CapabilitySet::SETUID | CapabilitySet::SETGID;
    let maps_all = capabilities(None)?.effective.contains(needed);
    if !maps_all {
        fs::write(format!("/proc/{id}/setgroups"), "deny")?;
    }
    for (file, own) in [("uid_map", geteuid().as_raw()), ("gid_map", getegid().as_raw())] {
        let unchanged = |line: &str| {
            let [first, _, count] = line.split_whitespace().collect::<Vec<_>>()[..] else {
                return None;
            };
            Some(format!("{first} {first} {count}\n"))
        };
        let map = if maps_all {
            fs::read_to_string(format!("/proc/self/{file}"))?
                .lines()
                .filter_map(unchanged)
                .collect()
        } else {
            format!("{own} {own} 1\n")
        };
        fs::write(format!("/proc/{id}/{file}"), map)?;
    }
    Ok(())
}

fn refusal(error: io::Error) -> Refusal {
    match Errno::from_io_error(&error) {
        Some(Errno::NOSPC | Errno::USERS) => Refusal::Exhausted,
        // A kernel that was built without them finds the flags invalid.
        Some(Errno::PERM | Errno::ACCESS | Errno::INVAL | Errno::NOSYS) => denial(),
        _ => Refusal::Failed(format!("cannot make namespaces: {error}")),
    }
}

fn denial() -> Refusal {
    let setting = fs::read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns");
    // A container shows its host's setting, but its seccomp filter refuses first.
    let is_filtered = rustix::thread::secure_computing_mode()
        .is_ok_and(|mode| mode != rustix::thread::SecureComputingMode::Disabled);
    if setting.is_ok_and(|it| it.starts_with(b"1")) && !is_filtered {
        Refusal::AppArmor
    } else {
        Refusal::Denied
    }
}

/// Whether `condition` comes to hold before our patience ends.
fn soon(mut condition: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    while !condition() {
        if started.elapsed() > PATIENCE {
            return false;
        }
        std::thread::sleep(Duration::from_micros(100));
    }
    true
}
