//! What `exec` adds to a keystroke.

use std::time::Duration;

use crate::harness::{Bench, Row, timed};
use crate::support::terminal::Terminal;
use crate::support::{BINARY, Sandbox};

/// Reads each key as it comes and writes it back, as a full-screen program does.
const ECHO: &str = "/bin/stty raw -echo; echo ready; exec cat";

pub fn keystroke(bench: &Bench) {
    let sandbox = Sandbox::new();
    let start = |before: &[&str]| {
        let mut command = sandbox.program("env");
        command.args(before).args(["sh", "-c", ECHO]);
        let mut terminal = Terminal::start(command);
        terminal.wait_for("ready");
        terminal
    };
    let (mut governed, mut bare) = (start(&[BINARY, "exec", "--"]), start(&[]));
    let echo = |terminal: &mut Terminal| {
        let before = terminal.screen().cursor_position();
        let moved = |terminal: &mut Terminal| terminal.screen().cursor_position() != before;
        timed(|| _ = terminal.type_("x").wait_until("the key is echoed", moved))
    };
    let allowance = Duration::from_millis(1);
    let key = |_| (echo(&mut governed).saturating_sub(echo(&mut bare)), allowance);
    bench.settle();
    let keys: Vec<_> = (0..bench.size(2001, 5)).map(key).collect();
    let row = Row {
        work: "Median time that `exec` adds to a keystroke's echo",
        baseline: "a fixed allowance",
        at_most: Some(1.0),
    };
    bench.ratio(row, &keys);
}
