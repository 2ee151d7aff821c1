//! Turns SIGINT, SIGTERM and SIGHUP into something that a job can wait on.

use std::ffi::c_int;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::{Stop, sys};

/// Signals this close together are one interrupt. `timeout`, `npm` and service managers each deliver
/// one request by two routes, and the echo must not count as impatience.
const ECHO: Duration = Duration::from_millis(200);

/// The first interrupt ends the work, the second ends the grace period and the third any winding up.
const HEEDED: usize = 3;

/// The user's requests to stop.
#[derive(Clone, Debug)]
pub struct Interrupts(Arc<[Stop]>);

impl Interrupts {
    /// Catches the signals for the rest of this process's life. Call it after [`super::guard`].
    pub fn watch() -> io::Result<Self> {
        let switches: Arc<[Stop]> = (0..HEEDED).map(|_| Stop::new()).collect::<Result<_, _>>()?;
        let mut signals = Signals::new(interrupting_signals())?;
        let interrupts = Self(Arc::clone(&switches));
        std::thread::Builder::new().name("interrupts".into()).spawn(move || {
            let mut unthrown = switches.iter();
            let mut last: Option<Instant> = None;
            for _ in &mut signals {
                if last.is_none_or(|last| last.elapsed() > ECHO) {
                    last = Some(Instant::now());
                    unthrown.next().inspect(|switch| switch.stop());
                }
            }
        })?;
        Ok(interrupts)
    }

    /// Leaves signals alone, and never reports one.
    pub fn none() -> Self {
        Self(Arc::new([]))
    }

    /// Whether any has come.
    pub fn happened(&self) -> bool {
        self.0.first().is_some_and(Stop::is_stopped)
    }

    /// The interrupt that cancels a job that starts now, and the one that cuts its grace period short.
    pub(super) fn for_job(&self, shielded: bool) -> (Option<&Stop>, Option<&Stop>) {
        let so_far = self.0.iter().take_while(|switch| switch.is_stopped()).count();
        let endured = if shielded { so_far.clamp(1, HEEDED - 1) } else { 0 };
        (self.0.get(endured), self.0.get(endured + 1))
    }
}

/// The signals that ask a run to stop. Under `nohup`, a hangup is not one of them.
pub(super) fn interrupting_signals() -> impl Iterator<Item = c_int> {
    [SIGINT, SIGTERM].into_iter().chain((!sys::is_ignored(SIGHUP)).then_some(SIGHUP))
}
