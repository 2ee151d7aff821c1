//! A program under `modelgov exec`, started from a real interactive shell on a terminal.

use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;

use rustix::process::Signal;

use crate::support::terminal::Terminal;
use crate::support::{BINARY, Sandbox, wait_until};
use crate::{is_alive, pid_in, signal};

/// Leaves its own id in `child`, and answers each line until it reads `quit`.
const PARROT: &str = r#"
echo $$ > child; echo $PPID > worker; echo listening
while read -r line; [ "$line" != quit ]; do [ -z "$line" ] || echo "heard $line"; done; exit 7
"#;

/// Switches on what a full-screen program does, and has no way to switch it off.
const FULL_SCREEN: &str = r#"
stty raw -echo; printf '\033[?25l\033[?1000h'; echo $$ > child; echo $PPID > worker; echo drawn
exec sleep 120
"#;

fn with_program(script: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    symlink(BINARY, sandbox.bin.join("modelgov")).unwrap();
    symlink("/bin/stty", sandbox.bin.join("stty")).unwrap();
    sandbox.script(sandbox.bin.join("program"), script);
    sandbox
}

/// Types `line` into a new shell, which shows each command's status in its prompt.
fn shell(sandbox: &Sandbox, line: &str) -> Terminal {
    let mut bash = sandbox.program("bash");
    bash.args(["--norc", "--noediting", "-i"]).env("PS1", "[status $?] ");
    let mut terminal = Terminal::start(bash);
    terminal.wait_for("[status 0]").type_(line).type_("\n");
    terminal
}

/// With no shell to restore the modes or to resume a job, as under `ssh -t` or `docker run -it`.
fn alone(sandbox: &Sandbox, line: &str) -> Terminal {
    Terminal::start(sandbox.command(line))
}

#[track_caller]
fn is_signed(sandbox: &Sandbox) {
    wait_until("the worker has ended", || !is_alive(pid_in(sandbox, "worker")));
    sandbox.modelgov("attest --verify").expect(0);
}

#[test]
fn the_program_has_the_real_terminal_with_its_keys_colours_and_size() {
    let sandbox = with_program(&format!(
        "[ -t 0 ] && [ -t 1 ] && [ -t 2 ] && printf '\\033[31mred\\033[m\\n' > /dev/tty
        trap 'stty size' WINCH; stty size {PARROT}"
    ));
    let mut terminal = shell(&sandbox, "modelgov exec -- program");
    terminal.wait_for("60 160").wait_for("listening");
    let row = terminal.text().lines().position(|line| line == "red").unwrap();
    assert_eq!(terminal.screen().cell(row as u16, 0).unwrap().fgcolor(), vt100::Color::Idx(1));
    terminal.type_("hellp\x7fo\n").wait_for("heard hello");
    terminal.resize(50, 120).type_("\n").wait_for("50 120");
    terminal.type_("quit\n").wait_for("[status 7]");
}

#[test]
fn ctrl_c_and_ctrl_backslash_are_the_programs_own_and_come_once() {
    let traps =
        "trap 'echo c >> keys; echo caught-c' INT; trap 'echo q >> keys; echo caught-q' QUIT";
    let sandbox = with_program(&format!("{traps} {PARROT}"));
    let mut terminal = shell(&sandbox, "modelgov exec -- program");
    terminal.wait_for("listening").type_("\x03\n").wait_for("caught-c");
    terminal.type_("\x1c\n").wait_for("caught-q").type_("more\n").wait_for("heard more");
    terminal.type_("quit\n").wait_for("[status 7]");
    assert_eq!(sandbox.read("keys"), "c\nq\n");
}

#[test]
fn a_ctrl_c_that_ends_the_program_ends_the_shells_loop_too() {
    let sandbox = with_program(&format!("echo >> rounds {PARROT}"));
    let mut terminal = shell(&sandbox, "for round in 1 2; do modelgov exec -- program; done");
    terminal.wait_for("listening").type_("\x03").wait_for("[status 130]");
    assert_eq!(sandbox.read("rounds"), "\n");
    is_signed(&sandbox);
}

#[test]
fn the_signal_that_ends_the_program_ends_modelgov() {
    for signal in [Signal::TERM, Signal::SEGV, Signal::PIPE, Signal::KILL] {
        let sandbox = with_program(&format!("echo $PPID > worker; kill -{} $$", signal.as_raw()));
        let status = alone(&sandbox, "exec -- program").finish();
        assert_eq!((status.signal(), status.core_dumped()), (Some(signal.as_raw()), false));
        is_signed(&sandbox);
    }
}

#[test]
fn a_suspended_program_gives_the_shell_back_and_fg_resumes_it() {
    let sandbox = with_program(
        r#"echo listening; while read -r line; do eval "$line"; echo "did $line"; done"#,
    );
    let mut terminal = shell(&sandbox, "modelgov exec -- program");
    terminal.wait_for("listening");
    // A program in raw mode reads Ctrl-Z as a key, and suspends itself or its group.
    let ways = ["\x1a", "kill -TSTP 0\n", "kill -TSTP $$\n", "kill -STOP $$\n", "kill -STOP 0\n"];
    for (round, keys) in ways.into_iter().enumerate() {
        let stops = |terminal: &mut Terminal| terminal.text().matches("Stopped").count() > round;
        terminal.type_(keys).wait_until("the job is stopped", stops);
        terminal.type_(&format!("fg\n: {round}\n")).wait_for(&format!("did : {round}"));
    }
    terminal.type_("exit 7\n").wait_for("[status 7]");
    assert_eq!(terminal.text().matches("Stopped").count(), ways.len());
}

#[test]
fn ctrl_z_suspends_nothing_where_it_would_not_without_modelgov() {
    let deaf = with_program(&format!("trap '' TSTP {PARROT}"));
    let mut terminal = shell(&deaf, "modelgov exec -- program");
    terminal.wait_for("listening").type_("\x1aon\n").wait_for("heard on");
    terminal.type_("quit\n").wait_for("[status 7]");

    let sandbox = with_program(PARROT);
    let mut terminal = alone(&sandbox, "exec -- program");
    terminal.wait_for("listening").type_("\x1aon\n").wait_for("heard on");
    assert_eq!(terminal.type_("quit\n").finish().code(), Some(7));
}

#[test]
fn a_job_in_the_background_waits_for_fg_to_read() {
    let sandbox = with_program(PARROT);
    let mut terminal = shell(&sandbox, "set -b; modelgov exec -- program &");
    terminal.wait_for("Stopped").type_("fg\nnow\n").wait_for("heard now");
    terminal.type_("quit\n").wait_for("[status 7]");
}

#[test]
fn redirections_and_a_pipelines_other_programs_work_beside_the_terminal() {
    let sandbox = with_program(
        r#"read -r piped; echo asking >&2; read -r typed < /dev/tty; echo "$piped $typed""#,
    );
    let mut terminal = shell(&sandbox, "echo one | modelgov exec -- program > out; echo over$?");
    terminal.wait_for("asking").type_("two\n").wait_for("over0");
    assert_eq!(sandbox.read("out"), "one two\n");

    // The pager sets its modes while the program runs, and still has them afterwards.
    let sandbox = with_program("echo line; until [ -e raw ]; do sleep 0.01; done");
    let pager =
        "read -r _; stty -echo <&2; touch raw; cat; echo paging; read -r key <&2; echo got $key";
    sandbox.script("pager", pager);
    let mut terminal = shell(&sandbox, "modelgov exec -- program | ./pager");
    assert!(!terminal.wait_for("paging").has_plain_modes());
    terminal.type_("q\n").wait_for("got q");
}

#[test]
fn the_terminal_is_put_back_whatever_is_killed() {
    for victim in ["child", "worker"] {
        let sandbox = with_program(FULL_SCREEN);
        let mut sh = sandbox.program("sh");
        sh.args(["-c", "modelgov exec -- program; echo over; read -r _"]);
        let mut terminal = Terminal::start(sh);
        assert!(!terminal.wait_for("drawn").has_plain_modes() && terminal.screen().hide_cursor());
        signal(pid_in(&sandbox, victim), Signal::KILL);
        assert!(terminal.wait_for("over").has_plain_modes(), "{victim}");
        assert!(!terminal.screen().hide_cursor(), "{victim}");
        assert_eq!(terminal.screen().mouse_protocol_mode(), vt100::MouseProtocolMode::None);
        assert!(!is_alive(pid_in(&sandbox, "child")));
    }
}

#[test]
fn a_closed_terminal_ends_the_program_and_the_run_is_signed() {
    for through_a_shell in [true, false] {
        let sandbox = with_program("trap '' HUP; echo $$ > child; echo $PPID > worker; sleep 120");
        let mut terminal = match through_a_shell {
            true => shell(&sandbox, "modelgov exec -- program"),
            false => alone(&sandbox, "exec -- program"),
        };
        let child = pid_in(&sandbox, "child");
        terminal.close();
        is_signed(&sandbox);
        assert!(!is_alive(child));
    }
}

#[test]
fn the_deadline_lets_the_programs_children_finish_and_spares_the_rest_of_the_pipeline() {
    let sandbox = with_program("./inner; exit");
    sandbox.script("inner", "trap 'sleep 0.2; echo saved; exit' TERM; sleep 120 & wait");
    let line = "modelgov exec --timeout 3s -- program < /dev/null | (cat; echo spared$?)";
    shell(&sandbox, line).wait_for("spared0").wait_for("saved");
}

#[test]
#[cfg(target_os = "linux")]
fn nothing_outlives_the_program_or_a_killed_job() {
    let daemon = "(setsid sh -c 'trap \"\" TERM; echo $$ > daemon; exec sleep 120' &)";
    for keys in ["quit\n", "\x1a"] {
        let sandbox = with_program(&format!("{daemon} {PARROT}"));
        let mut terminal = shell(&sandbox, "modelgov exec -- program");
        let daemon = pid_in(&sandbox, "daemon");
        terminal.wait_for("listening").type_(keys);
        if keys == "quit\n" {
            terminal.wait_for("[status 7]");
            assert!(!is_alive(daemon));
        } else {
            terminal.wait_for("Stopped").type_("kill -9 %1\n");
            wait_until("the daemon is gone", || !is_alive(daemon));
        }
    }
}

#[test]
fn signals_that_the_caller_ignores_stay_ignored() {
    let sandbox = with_program("kill -INT $$; kill -QUIT $$; kill -HUP $$; echo survived");
    shell(&sandbox, "(trap '' INT QUIT HUP; modelgov exec -- program)").wait_for("survived");
}
