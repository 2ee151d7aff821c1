//! Turns SIGINT, SIGTERM and SIGHUP into something that a job can wait on.

use std::ffi::c_int;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::{Stop, sys};

/// Signals this close together are one interrupt. `timeout`, `npm` and service managers each deliver
/// one request by two routes, and the echo must not count as impatience.
const ECHO: Duration = Duration::from_millis(200);

/// The first interrupt ends the work, the second ends the grace period and the third any winding up.
const HEEDED: usize = 3;

/// Whether this process shares its group, and so the terminal's signals, with an attached child.
static ATTACHED: AtomicBool = AtomicBool::new(false);

/// Whether a typed Ctrl-C is that child's own affair.
static CHILD_HAS_KEYBOARD: AtomicBool = AtomicBool::new(false);

/// Caught signals, each with its origin.
pub(super) type Signals = SignalsInfo<WithRawSiginfo>;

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
            for signal in &mut signals {
                if is_ctrl_c(&signal) && CHILD_HAS_KEYBOARD.load(Ordering::SeqCst) {
                    continue;
                }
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
    // To catch a signal that is being ignored would take that away from an attached child.
    let may_be_ignored = |signal| signal == SIGHUP || ATTACHED.load(Ordering::SeqCst);
    let is_heeded = move |&signal: &c_int| !(may_be_ignored(signal) && sys::is_ignored(signal));
    [SIGINT, SIGTERM, SIGHUP].into_iter().filter(is_heeded)
}

pub(super) fn is_ctrl_c(signal: &libc::siginfo_t) -> bool {
    signal.si_signo == SIGINT && sys::is_from_terminal(signal)
}

/// Says that an attached child is to come.
pub(super) fn expect_an_attached_child() {
    ATTACHED.store(true, Ordering::SeqCst);
}

/// For good: the Ctrl-C that ends the child, or one too many, must not also cancel the run.
pub(super) fn leave_the_keyboard_to_the_child() {
    CHILD_HAS_KEYBOARD.store(true, Ordering::SeqCst);
}
