//! Ends, while the run goes on, the processes that have left their job's group.
//!
//! Once its parent is gone, such a process is a child of the reaper: the [keeper](super::guardian),
//! or the first process of the [sandbox](super::sandbox).

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, getpid, kill_process};

use super::strays::{PATIENCE, everyone};

/// Set in the worker, on a system where some process adopts orphans.
static REAPER: AtomicI32 = AtomicI32::new(0);

/// A job that was this short, and after which so few ids were given out, is checked id by id.
const BRIEF: Duration = Duration::from_secs(1);
const FEW: i32 = 32;

/// More clock ticks of work than a process needs to get as far as `setsid`.
const TICKS_TO_DETACH: u64 = 5;

/// Says who adopts the orphans of the jobs to come.
pub(super) fn are_adopted_by(reaper: Pid) {
    REAPER.store(reaper.as_raw_pid(), Ordering::SeqCst);
}

fn reaper() -> Option<Pid> {
    Pid::from_raw(REAPER.load(Ordering::SeqCst))
}

/// A moment, on the clock by which `/proc` says when a process began.
#[derive(Clone, Copy)]
pub(super) struct Tick(u64);

impl Tick {
    #[cfg(target_os = "linux")]
    pub fn now() -> Self {
        let now = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
        let per_second = rustix::param::clock_ticks_per_second();
        Self(now.tv_sec as u64 * per_second + now.tv_nsec as u64 * per_second / 1_000_000_000)
    }

    #[cfg(not(target_os = "linux"))]
    pub fn now() -> Self {
        Self(0)
    }
}

/// What `/proc/PID/stat` says.
#[derive(Clone, Copy, Debug)]
struct Process {
    id: i32,
    parent: i32,
    group: i32,
    session: i32,
    /// In clock ticks since the machine started.
    started: u64,
    /// Whether it is at work or waits only for the processor or the disk, and has done little yet.
    is_starting: bool,
}

impl Process {
    /// `None` if it is gone.
    fn read(id: i32) -> Option<Self> {
        let stat = std::fs::read(format!("/proc/{id}/stat")).ok()?;
        // The name before them may hold any byte.
        let fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
        let field = |index| fields.split_whitespace().nth(index);
        let ticks = |index| field(index)?.parse::<u64>().ok();
        Some(Self {
            id,
            parent: field(1)?.parse().ok()?,
            group: field(2)?.parse().ok()?,
            session: field(3)?.parse().ok()?,
            started: ticks(19)?,
            is_starting: matches!(field(0)?, "R" | "D")
                && ticks(11)? + ticks(12)? < TICKS_TO_DETACH,
        })
    }

    /// Our child `id`, which led its own group. Asking the kernel would slow every launch.
    fn leader(id: i32, Tick(started): Tick) -> Self {
        let session = super::sys::session_of(getpid()).map_or(0, Pid::as_raw_pid);
        Self { id, parent: getpid().as_raw_pid(), group: id, session, started, is_starting: false }
    }

    /// Within one tick, ids tell the order.
    fn is_older_than(&self, other: &Self) -> bool {
        (self.started, self.id) < (other.started, other.id)
    }
}

/// Kills what the job that `leader` led has left, and waits until it is gone. What earlier jobs
/// left goes on, and so does what that has started.
pub(super) fn end_those_of(leader: i32, began: Tick, ran_for: Duration) {
    if reaper().is_none() || ran_for < BRIEF && nothing_came_after(leader) {
        return;
    }
    let leader = &Process::leader(leader, began);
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

/// Whether the reaper has a child besides the worker.
pub(super) fn are_any() -> bool {
    let Some(reaper) = reaper().map(Pid::as_raw_pid) else { return false };
    let worker = getpid().as_raw_pid();
    match listed_orphans() {
        Some(orphans) => !orphans.is_empty(),
        None => all_processes().iter().any(|it| it.parent == reaper && it.id != worker),
    }
}

/// Waits for what is still starting in the group of a `leader` that has exited. A shell that ends
/// with `setsid server &` is often gone before the server has left the group.
pub(super) fn let_detach(leader: i32) {
    let started = Instant::now();
    let may_detach = |id| Process::read(id).is_some_and(|it| it.group == leader && it.is_starting);
    while listed_orphans().into_iter().flatten().any(may_detach) && started.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// The reaper's children besides the worker. This list spares a look at every process, but not
/// every kernel has it.
fn listed_orphans() -> Option<Vec<i32>> {
    let (reaper, worker) = (reaper()?.as_raw_pid(), getpid().as_raw_pid());
    let listed = std::fs::read_to_string(format!("/proc/{reaper}/task/{reaper}/children")).ok()?;
    Some(listed.split_whitespace().flat_map(str::parse).filter(|id| *id != worker).collect())
}

/// What any job has left, and the descendants of those and of `child`.
pub(super) fn descendants(child: Pid) -> Vec<Pid> {
    let Some(reaper) = reaper() else { return Vec::new() };
    let (mut rest, worker) = (all_processes(), getpid().as_raw_pid());
    let (mut parents, mut found) = (vec![reaper, child], Vec::new());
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
fn nothing_came_after(leader: i32) -> bool {
    let is_gone = |id| Pid::from_raw(id).is_none_or(|id| super::sys::session_of(id).is_none());
    last_id().is_some_and(|last| {
        (0..FEW).contains(&(last - leader))
            && (leader + 1..=last).all(is_gone)
            && (last == leader || last_id() == Some(last))
    })
}

/// The id that was given out last.
fn last_id() -> Option<i32> {
    static FILE: LazyLock<Option<File>> =
        LazyLock::new(|| File::open("/proc/sys/kernel/ns_last_pid").ok());
    let mut text = [0; 16];
    let length = FILE.as_ref()?.read_at(&mut text, 0).ok()?;
    str::from_utf8(&text[..length]).ok()?.trim().parse().ok()
}

/// Each death hands the reaper the next generation, so this goes on until it has none that is `doomed`.
fn end(doomed: impl Fn(&Process, &[Process]) -> bool) {
    let Some(reaper) = reaper().map(Pid::as_raw_pid) else { return };
    let (worker, started) = (getpid().as_raw_pid(), Instant::now());
    while started.elapsed() < PATIENCE {
        let all = all_processes();
        let orphans = all.iter().filter(|it| it.parent == reaper && it.id != worker);
        let doomed = orphans.filter(|it| doomed(it, &all)).filter_map(|it| Pid::from_raw(it.id));
        // One that has gone since the look may have handed over children that the look missed.
        if doomed.filter(|id| kill_process(*id, Signal::KILL) != Err(Errno::PERM)).count() == 0 {
            return;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}
