//! Ends, while the run goes on, the processes that have left their job's group.
//!
//! Once its parent is gone, such a process is a child of the [keeper](super::guardian).

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, getpid, kill_process};

use super::strays::{PATIENCE, everyone};

/// Set in the worker, on a system where the keeper adopts orphans.
pub(super) static KEEPER: OnceLock<Pid> = OnceLock::new();

/// A job that was this short, and after which so few ids were given out, is checked id by id.
const BRIEF: Duration = Duration::from_secs(1);
const FEW: i32 = 32;

/// What `/proc/PID/stat` says.
#[derive(Clone, Copy, Debug)]
pub(super) struct Process {
    id: i32,
    parent: i32,
    group: i32,
    session: i32,
    /// In clock ticks since the machine started.
    started: u64,
}

impl Process {
    /// `None` if it is gone, or if there is no keeper to look for its orphans under.
    pub fn read(id: i32) -> Option<Self> {
        KEEPER.get()?;
        let stat = std::fs::read(format!("/proc/{id}/stat")).ok()?;
        // The name before them may hold any byte.
        let fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
        let field = |index| fields.split_whitespace().nth(index);
        Some(Self {
            id,
            parent: field(1)?.parse().ok()?,
            group: field(2)?.parse().ok()?,
            session: field(3)?.parse().ok()?,
            started: field(19)?.parse().ok()?,
        })
    }

    /// Within one tick, ids tell the order.
    fn is_older_than(&self, other: &Self) -> bool {
        (self.started, self.id) < (other.started, other.id)
    }
}

/// Kills what the job that `leader` led has left, and waits until it is gone. What earlier jobs
/// left goes on, and so does what that has started.
pub(super) fn end_those_of(leader: &Process, ran_for: Duration) {
    if ran_for < BRIEF && nothing_came_after(leader) {
        return;
    }
    end(|orphan, all| {
        let is_kin = |other: &Process| {
            other.group == orphan.group
                || other.session == orphan.session && other.session != leader.session
        };
        !orphan.is_older_than(leader)
            && !all.iter().any(|other| other.is_older_than(leader) && is_kin(other))
    });
}

/// Kills what any job has left, and waits until it is gone.
pub(super) fn end_all() {
    end(|_, _| true);
}

/// Whether the keeper has a child besides the worker.
pub(super) fn are_any() -> bool {
    let Some(keeper) = KEEPER.get().map(|keeper| keeper.as_raw_pid()) else { return false };
    // This list spares a look at every process, but not every kernel has it.
    match std::fs::read_to_string(format!("/proc/{keeper}/task/{keeper}/children")) {
        Ok(children) => children.split_whitespace().count() > 1,
        Err(_) => all_processes().iter().filter(|it| it.parent == keeper).count() > 1,
    }
}

/// What any job has left, and the descendants of those and of `child`.
pub(super) fn descendants(child: Pid) -> Vec<Pid> {
    let Some(&keeper) = KEEPER.get() else { return Vec::new() };
    let (mut rest, worker) = (all_processes(), getpid().as_raw_pid());
    let (mut parents, mut found) = (vec![keeper, child], Vec::new());
    while let Some(parent) = parents.pop() {
        let born = rest.extract_if(.., |it| it.parent == parent.as_raw_pid() && it.id != worker);
        for id in born.filter_map(|it| Pid::from_raw(it.id)) {
            parents.push(id);
            found.push(id);
        }
    }
    found
}

fn all_processes() -> Vec<Process> {
    everyone().into_iter().filter_map(|id| Process::read(id.as_raw_pid())).collect()
}

/// Whether no process that began after `leader` is alive. This spares a look at every process.
fn nothing_came_after(leader: &Process) -> bool {
    let last_id = || {
        let text = std::fs::read_to_string("/proc/sys/kernel/ns_last_pid").ok()?;
        text.trim().parse::<i32>().ok()
    };
    let is_gone = |id| Pid::from_raw(id).is_none_or(|id| super::sys::session_of(id).is_none());
    last_id().is_some_and(|last| {
        (0..FEW).contains(&(last - leader.id))
            && (leader.id + 1..=last).all(is_gone)
            && last_id() == Some(last)
    })
}

/// Each death hands the keeper the next generation, so this goes on until it has none that is `doomed`.
fn end(doomed: impl Fn(&Process, &[Process]) -> bool) {
    let Some(keeper) = KEEPER.get().map(|keeper| keeper.as_raw_pid()) else { return };
    let (worker, started) = (getpid().as_raw_pid(), Instant::now());
    while started.elapsed() < PATIENCE {
        let all = all_processes();
        let orphans = all.iter().filter(|it| it.parent == keeper && it.id != worker);
        let doomed = orphans.filter(|it| doomed(it, &all)).filter_map(|it| Pid::from_raw(it.id));
        if doomed.filter(|id| kill_process(*id, Signal::KILL).is_ok()).count() == 0 {
            return;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}
