//! A one-way switch that wakes a `poll`.

use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// Ends, from any thread, every job that holds a clone of it.
#[derive(Clone, Debug)]
pub struct Stop(Arc<Switch>);

#[derive(Debug)]
struct Switch {
    thrown: AtomicBool,
    /// Never drained, so that it wakes any number of threads.
    reader: PipeReader,
    writer: PipeWriter,
}

impl Stop {
    /// A switch that has not been thrown.
    pub fn new() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        Ok(Self(Arc::new(Switch { thrown: AtomicBool::new(false), reader, writer })))
    }

    /// Ends the jobs that are running, and keeps later ones from starting.
    pub fn stop(&self) {
        if !self.0.thrown.swap(true, Ordering::SeqCst) {
            (&self.0.writer).write_all(&[0]).expect("an empty pipe with a reader takes a byte");
        }
    }

    /// Whether [`Stop::stop`] has been called.
    pub fn is_stopped(&self) -> bool {
        self.0.thrown.load(Ordering::SeqCst)
    }

    /// Returns when one of `switches` is thrown, at `until`, or sooner after a signal.
    pub(super) fn wait_for_any(switches: &[Option<&Self>], until: Option<Instant>) {
        let bells = switches.iter().flatten().map(|switch| switch.bell());
        let mut bells: Vec<_> =
            bells.map(|bell| PollFd::from_borrowed_fd(bell, PollFlags::IN)).collect();
        let left = until.map(|until| until.saturating_duration_since(Instant::now()));
        _ = poll(&mut bells, left.and_then(|left| Timespec::try_from(left).ok()).as_ref());
    }

    /// Readable once stopped.
    pub(super) fn bell(&self) -> BorrowedFd<'_> {
        self.0.reader.as_fd()
    }
}
