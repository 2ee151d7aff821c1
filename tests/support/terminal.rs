//! A terminal with a person at it: it runs a program, takes keys and keeps a screen.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, Winsize};

const PATIENCE: Duration = Duration::from_secs(90);

pub struct Terminal {
    /// `None` once the window has been closed.
    window: Option<File>,
    screen: vt100::Parser,
    program: Child,
}

impl Terminal {
    /// Starts `command` as the first program of a new window of 60 rows and 160 columns.
    #[allow(unsafe_code, reason = "only a hook can give a child a controlling terminal")]
    pub fn start(mut command: Command) -> Self {
        let window = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        fcntl_setfd(&window, FdFlags::CLOEXEC).unwrap();
        pty::grantpt(&window).and_then(|()| pty::unlockpt(&window)).unwrap();
        let name = pty::ptsname(&window, []).unwrap().into_string().unwrap();
        let open = || {
            rustix::fs::open(&name, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())
                .unwrap()
        };
        command.env("TERM", "xterm-256color").stdin(open()).stdout(open()).stderr(open());
        termios::tcsetwinsize(&window, size(60, 160)).unwrap();
        // SAFETY: the hook makes only calls that are safe after a fork.
        unsafe {
            command.pre_exec(|| {
                // A test runner in the background ignores these.
                libc::signal(libc::SIGINT, libc::SIG_DFL);
                libc::signal(libc::SIGQUIT, libc::SIG_DFL);
                libc::signal(libc::SIGHUP, libc::SIG_DFL);
                rustix::process::setsid()?;
                Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
            })
        };
        let program = command.spawn().unwrap();
        let screen = vt100::Parser::new(60.try_into().unwrap(), 160.try_into().unwrap(), 0);
        Self { window: Some(window.into()), screen, program }
    }

    pub fn type_(&mut self, keys: &str) -> &mut Self {
        self.window().write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn resize(&mut self, rows: u16, columns: u16) -> &mut Self {
        self.screen.screen_mut().set_size(rows.try_into().unwrap(), columns.try_into().unwrap());
        termios::tcsetwinsize(self.window(), size(rows, columns)).unwrap();
        self
    }

    pub fn close(&mut self) {
        self.window = None;
    }

    pub fn screen(&self) -> &vt100::Screen {
        self.screen.screen()
    }

    pub fn text(&self) -> String {
        self.screen().contents()
    }

    /// Whether it echoes keys and edits lines, as it did at first.
    pub fn has_plain_modes(&self) -> bool {
        let modes = termios::tcgetattr(self.window()).unwrap().local_modes;
        modes.contains(termios::LocalModes::ECHO | termios::LocalModes::ICANON)
    }

    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> &mut Self {
        self.wait_until(&format!("`{text}` is shown"), |terminal| terminal.text().contains(text))
    }

    #[track_caller]
    pub fn wait_until(
        &mut self,
        what: &str,
        mut holds: impl FnMut(&mut Self) -> bool,
    ) -> &mut Self {
        let started = Instant::now();
        while !holds(self) {
            assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}:\n{}", self.text());
            if !self.read() {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        self
    }

    /// Waits for the program's end and the last of its output.
    #[track_caller]
    pub fn finish(&mut self) -> ExitStatus {
        self.wait_until("the program ends", |it| it.program.try_wait().unwrap().is_some());
        while self.read() {}
        self.program.wait().unwrap()
    }

    /// Draws what comes within a moment, and says whether anything did.
    pub fn read(&mut self) -> bool {
        let Some(mut window) = self.window.as_ref() else { return false };
        let moment = Timespec { tv_sec: 0, tv_nsec: 10_000_000 };
        if poll(&mut [PollFd::new(window, PollFlags::IN)], Some(&moment)) != Ok(1) {
            return false;
        }
        let mut buffer = [0; 16 * 1024];
        // Linux ends a terminal with an error, and macOS with end of file.
        let length = window.read(&mut buffer).unwrap_or(0);
        let output = &buffer[..length];
        self.screen.process(output);
        // Full-screen programs wait to hear where the cursor is, and what kind of terminal this is.
        let (row, column) = self.screen().cursor_position();
        let cursor = format!("\x1b[{};{}R", row + 1, column + 1);
        for (question, answer) in [("\x1b[6n", cursor.as_str()), ("\x1b[c", "\x1b[?62c")] {
            if memchr::memmem::find(output, question.as_bytes()).is_some() {
                _ = window.write_all(answer.as_bytes());
            }
        }
        length > 0
    }

    fn window(&self) -> &File {
        self.window.as_ref().expect("the window is open")
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.close();
        _ = self.program.kill();
        _ = self.program.wait();
    }
}

fn size(rows: u16, columns: u16) -> Winsize {
    Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }
}
