//! Children: how they start, how they end, and that none is left behind.

#[path = "../support/mod.rs"]
mod support;

mod attached;
mod guardian;
mod supervisor;

use rustix::process::{Pid, Signal};
use support::{Sandbox, wait_until};

/// The process whose id a script writes, with a newline, to the file `name`.
fn pid_in(sandbox: &Sandbox, name: &str) -> Pid {
    wait_until(name, || sandbox.exists(name) && sandbox.read(name).ends_with('\n'));
    Pid::from_raw(sandbox.read(name).trim().parse().unwrap()).unwrap()
}

/// Whether `pid` exists, if only as a zombie.
fn exists(pid: Pid) -> bool {
    rustix::process::test_kill_process(pid).is_ok()
}

/// Whether `pid` can still do anything. In a container, nobody may ever reap an orphan.
fn is_alive(pid: Pid) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_pid()));
    exists(pid) && !stat.is_ok_and(|stat| stat.contains(") Z "))
}

fn signal(pid: Pid, signal: Signal) {
    rustix::process::kill_process(pid, signal).unwrap();
}
