//! The terminal's modes, kept so that a program which dies cannot leave them changed.

use std::fs::File;
use std::io::Write;

use rustix::fs::{FileType, fstat};
use rustix::process::getpgrp;
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetpgrp, tcsetattr};

/// Undoes what a full-screen program switches on: its own screen, coded keys, reports of the mouse
/// and the focus, bracketed paste, a hidden cursor and colours.
const PLAIN_SCREEN: &str = "\x1b[<u\x1b[?1047l\x1b[>4m\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\
    \x1b[?1004l\x1b[?2004l\x1b[?25h\x1b[m";

/// The modes of our controlling terminal at one moment.
pub(super) struct Modes {
    terminal: File,
    saved: Termios,
}

impl Modes {
    /// `None` without a terminal, and in the background, where the modes are another program's.
    pub fn save() -> Option<Self> {
        let terminal = File::options().write(true).open("/dev/tty").ok().filter(is_ours)?;
        Some(Self { saved: tcgetattr(&terminal).ok()?, terminal })
    }

    /// Puts them back. `killed` says that the program may have had no time to tidy up.
    pub fn restore(mut self, killed: bool) {
        // A pager further down the pipeline may have set the modes, and may still need them.
        if !is_ours(&self.terminal) || (!killed && in_a_pipeline()) {
            return;
        }
        // These calls fail only on a terminal that has been closed.
        let Ok(left) = tcgetattr(&self.terminal) else { return };
        _ = tcsetattr(&self.terminal, OptionalActions::Now, &self.saved);
        if killed && left.local_modes != self.saved.local_modes {
            _ = self.terminal.write_all(PLAIN_SCREEN.as_bytes());
        }
    }
}

/// Whether we are in its foreground.
fn is_ours(terminal: &File) -> bool {
    tcgetpgrp(terminal) == Ok(getpgrp())
}

fn in_a_pipeline() -> bool {
    let kinds = [stdin(), stdout(), stderr()].map(|fd| fstat(fd).map(|stat| stat.st_mode));
    kinds.into_iter().flatten().any(|mode| FileType::from_raw_mode(mode).is_fifo())
}
