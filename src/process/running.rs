//! One child, from its start to its end.
//!
//! ```text
//! working --- it exits ------------------------------.
//!    `------- deadline, stop or interrupt: TERM ------+--> grace period --> KILL to the group
//! ```
//!
//! The grace period is over as soon as the child has exited and its pipes are closed.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::process::Child;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, WaitId, kill_process_group, waitid};

use super::pipes::{Input, Output};
use super::sys::PEEK;
use super::{Exit, Flow, Stop, Stream, leftovers};
use crate::model::Cause;

const READ_BYTES: usize = 64 * 1024;

/// Enough reads to empty the largest pipe that an ordinary process can make, and to see it closed.
const READS_TO_DRAIN: usize = (1 << 20) / READ_BYTES + 1;

/// With no descriptor to announce an exit, we look this soon after any event, then ever more rarely.
const FIRST_LOOK: Duration = Duration::from_micros(50);
const RAREST_LOOK: Duration = Duration::from_millis(50);

type Sink<'a> = dyn FnMut(Stream, &[u8]) -> Flow + 'a;

/// Everything that can end a child early.
pub(super) struct Limits<'a> {
    pub deadline: Option<Instant>,
    pub grace: Duration,
    pub stop: Option<&'a Stop>,
    /// The interrupt that ends the work.
    pub cancel: Option<&'a Stop>,
    /// The interrupt that ends the grace period.
    pub hurry: Option<&'a Stop>,
}

pub(super) struct Running<'a> {
    group: Group,
    limits: Limits<'a>,
    stdin: Input<'a>,
    stdout: Output,
    stderr: Output,
    buffer: Vec<u8>,
    /// When the sink wants the child gone.
    finish_by: Option<Instant>,
    stopped: bool,
    next_look: Duration,
}

impl<'a> Running<'a> {
    pub fn new(mut child: Child, input: &'a [u8], limits: Limits<'a>) -> io::Result<Self> {
        let (stdout, stderr) = (Output::new(child.stdout.take()), Output::new(child.stderr.take()));
        let mut group = Group::new(child);
        Ok(Self {
            stdin: Input::new(&mut group.leader, input)?,
            group,
            limits,
            stdout,
            stderr,
            buffer: vec![0; READ_BYTES],
            finish_by: None,
            stopped: false,
            next_look: FIRST_LOOK,
        })
    }

    pub fn finish(mut self, sink: &mut Sink) -> Exit {
        let mut cause = self.work(sink);
        let ended_by_itself = self.group.exited;
        if !ended_by_itself {
            self.group.signal(Signal::TERM);
            // A suspended process would not see the TERM.
            self.group.signal(Signal::CONT);
        }
        self.wait_out_grace(sink);
        if ended_by_itself && self.has_open_output() {
            cause = Some(Cause::PipeTimeout);
        } else if ended_by_itself {
            leftovers::let_detach(self.group.leader.id() as i32);
        }
        let code = self.group.end();
        self.drain(sink);
        Exit {
            code,
            cause,
            stopped: self.stopped,
            stdout: self.stdout.tail,
            stderr: self.stderr.tail,
            ..Exit::default()
        }
    }

    /// Serves the child until it exits or there is a reason to end it.
    fn work(&mut self, sink: &mut Sink) -> Option<Cause> {
        let Limits { deadline, stop, cancel, .. } = self.limits;
        loop {
            self.serve(deadline.into_iter().chain(self.finish_by).min(), [stop, cancel], sink);
            if self.group.exited {
                return None;
            }
            if is_thrown(cancel) {
                return Some(Cause::Cancelled);
            }
            self.stopped |= is_thrown(stop) || is_past(self.finish_by);
            if self.stopped {
                return None;
            }
            if is_past(deadline) {
                return Some(Cause::DeadlineExceeded);
            }
        }
    }

    fn wait_out_grace(&mut self, sink: &mut Sink) {
        let hurry = self.limits.hurry;
        let until = Instant::now().checked_add(self.limits.grace);
        while !self.group.exited || self.has_open_output() {
            if is_past(until) || is_thrown(hurry) {
                // Output that we were too slow to read is not a pipe held open.
                return self.drain(sink);
            }
            self.serve(until, [hurry, None], sink);
        }
    }

    /// Reads what has been written already.
    fn drain(&mut self, sink: &mut Sink) {
        for _ in 0..READS_TO_DRAIN {
            if self.has_open_output() {
                self.serve(Some(Instant::now()), [None, None], sink);
            }
        }
    }

    fn has_open_output(&self) -> bool {
        self.stdout.fd().is_some() || self.stderr.fd().is_some()
    }

    /// Waits for something to happen, and does one round of reading and writing.
    fn serve(&mut self, until: Option<Instant>, switches: [Option<&Stop>; 2], sink: &mut Sink) {
        let [stdin, stdout, stderr, exit, ..] = self.wait(until, switches);
        if stdin {
            self.stdin.feed();
        }
        if stdout {
            self.pass_on(Stream::Stdout, sink);
        }
        if stderr {
            self.pass_on(Stream::Stderr, sink);
        }
        self.group.exited |= exit || (self.group.must_be_asked() && self.group.has_exited());
        self.next_look =
            if stdout || stderr { FIRST_LOOK } else { RAREST_LOOK.min(self.next_look * 2) };
    }

    /// Which of stdin, stdout, stderr, the exit and the two switches are ready.
    fn wait(&self, until: Option<Instant>, switches: [Option<&Stop>; 2]) -> [bool; 6] {
        let exit = self.group.exit_bell.as_ref().filter(|_| !self.group.exited);
        let sources = [
            (self.stdin.fd(), PollFlags::OUT),
            (self.stdout.fd(), PollFlags::IN),
            (self.stderr.fd(), PollFlags::IN),
            (exit.map(AsFd::as_fd), PollFlags::IN),
            (switches[0].map(Stop::bell), PollFlags::IN),
            (switches[1].map(Stop::bell), PollFlags::IN),
        ];
        let mut polled: Vec<_> = sources
            .iter()
            .filter_map(|&(fd, flags)| Some(PollFd::from_borrowed_fd(fd?, flags)))
            .collect();

        let left = until.map(|until| until.saturating_duration_since(Instant::now()));
        let look = self.group.must_be_asked().then_some(self.next_look);
        let timeout = left.into_iter().chain(look).min().and_then(|t| Timespec::try_from(t).ok());
        // A failed call, as after a signal, finds nothing ready, and the caller comes round again.
        _ = poll(&mut polled, timeout.as_ref());

        let mut answers = polled.iter().map(|fd| !fd.revents().is_empty());
        sources.map(|(fd, _)| fd.is_some() && answers.next() == Some(true))
    }

    fn pass_on(&mut self, stream: Stream, sink: &mut Sink) {
        let output = match stream {
            Stream::Stdout => &mut self.stdout,
            Stream::Stderr => &mut self.stderr,
        };
        match output.read(&mut self.buffer).map(|bytes| sink(stream, bytes)) {
            None => {}
            Some(Flow::Continue) => self.finish_by = None,
            Some(Flow::Stop) => self.stopped = true,
            Some(Flow::FinishWithin(time)) => {
                let asked = Instant::now().checked_add(time);
                self.finish_by = self.finish_by.into_iter().chain(asked).min();
            }
        }
    }
}

pub(super) fn is_thrown(switch: Option<&Stop>) -> bool {
    switch.is_some_and(Stop::is_stopped)
}

pub(super) fn is_past(moment: Option<Instant>) -> bool {
    moment.is_some_and(|moment| moment <= Instant::now())
}

/// A child's process group. The leader is reaped only after the last signal, so that the group's
/// number cannot pass to a stranger in between.
struct Group {
    leader: Child,
    /// Readable once the leader has exited. Only Linux has one, from 5.3 on.
    exit_bell: Option<OwnedFd>,
    exited: bool,
    reaped: bool,
}

impl Group {
    fn new(leader: Child) -> Self {
        #[cfg(target_os = "linux")]
        let exit_bell = {
            use rustix::process::{PidfdFlags, pidfd_open};
            pidfd_open(Pid::from_child(&leader), PidfdFlags::empty()).ok()
        };
        #[cfg(not(target_os = "linux"))]
        let exit_bell = None;
        Self { leader, exit_bell, exited: false, reaped: false }
    }

    fn must_be_asked(&self) -> bool {
        self.exit_bell.is_none() && !self.exited
    }

    fn has_exited(&self) -> bool {
        !matches!(waitid(WaitId::Pid(Pid::from_child(&self.leader)), PEEK), Ok(None))
    }

    fn signal(&self, signal: Signal) {
        // It fails only if nobody is left whom we may signal.
        _ = kill_process_group(Pid::from_child(&self.leader), signal);
    }

    /// Kills whoever is left, and returns the leader's exit code.
    fn end(&mut self) -> i32 {
        self.signal(Signal::KILL);
        if !self.exited {
            // The leader may have moved to another group.
            _ = self.leader.kill();
        }
        (self.exited, self.reaped) = (true, true);
        self.leader.wait().ok().and_then(|status| status.code()).unwrap_or(-1)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if !self.reaped {
            self.end();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::CommandExt;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn an_exit_is_noticed_where_no_descriptor_announces_it() {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", "echo early; exec >&-; sleep 0.2; exit 7"]).stdout(Stdio::piped());
        let limits =
            Limits { deadline: None, grace: Duration::MAX, stop: None, cancel: None, hurry: None };
        let mut running = Running::new(command.process_group(0).spawn().unwrap(), &[], limits);
        running.as_mut().unwrap().group.exit_bell = None;

        let exit = running.unwrap().finish(&mut |_, _| Flow::Continue);
        assert_eq!((exit.code, exit.cause, exit.stdout), (7, None, b"early\n".to_vec()));
    }
}
