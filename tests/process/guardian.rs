//! Children of the real binary, when they misbehave and when it is signalled or killed.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::Value;

use crate::support::{BINARY, Finish, Output, Sandbox, wait_until};
use crate::{exists, is_alive, pid_in, signal};

/// Leaves the shell's own id in `child`, and those of two descendants that ignore TERM. On Linux
/// `daemon` has a session of its own and no parent.
const FAMILY: &str = r#"
trap '' TERM HUP INT
sleep 120 >/dev/null 2>&1 & echo $! > grandchild
detach=; [ -d /proc/self ] && detach=setsid
($detach sh -c 'echo $$ > daemon; exec sleep 120' >/dev/null 2>&1 &)
until [ -s daemon ]; do sleep 0.01; done
echo $PPID > worker; echo $$ > child
"#;

/// Counts its TERMs in `terms`, and goes on until the file `release` appears.
const PATIENT: &str = r#"
trap 'echo >> terms' TERM
echo $PPID > worker; echo $$ > child
until [ -e release ]; do sleep 0.02; done; touch finished
"#;

/// With no isolation, so that the ids which children note are the machine's.
fn run(sandbox: &Sandbox, work: &str) -> Command {
    let mut command = sandbox.command("run --json --once --isolation none --check true --exec");
    command.arg(work);
    command
}

/// Starts `command` as a shell starts a job, and waits until its work has begun.
fn start(sandbox: &Sandbox, command: &mut Command) -> (Child, Pid) {
    let front = command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped());
    let front = front.spawn().unwrap();
    pid_in(sandbox, "child");
    let pid = Pid::from_child(&front);
    (front, pid)
}

fn finish(front: Child) -> Output {
    front.wait_with_output().unwrap().into()
}

fn family(sandbox: &Sandbox) -> [Pid; 4] {
    ["worker", "child", "grandchild", "daemon"].map(|name| pid_in(sandbox, name))
}

fn was_cancelled(output: Output) {
    let result = output.expect(40).json();
    assert_eq!(result["failure_cause"], "cancelled");
    assert_ne!(result["receipt"], Value::Null);
}

#[test]
fn nothing_survives_sigkill_to_any_of_its_processes_or_groups() {
    for victim in ["front", "front's group", "keeper", "keeper's group", "worker"] {
        let sandbox = Sandbox::new();
        let (front, pid) = start(&sandbox, &mut run(&sandbox, &format!("{FAMILY} sleep 120")));
        let family = family(&sandbox);
        let keeper = rustix::process::getsid(Some(family[0])).unwrap();
        assert!(family.iter().all(|&pid| is_alive(pid)));
        match victim {
            "front" => signal(pid, Signal::KILL),
            "front's group" => kill_process_group(pid, Signal::KILL).unwrap(),
            "keeper" => signal(keeper, Signal::KILL),
            "keeper's group" => kill_process_group(keeper, Signal::KILL).unwrap(),
            _ => signal(family[0], Signal::KILL),
        }
        // Its output closes only when the last of its own processes is gone.
        let output = finish(front).expect(if victim.starts_with("front") { -1 } else { 137 });
        assert_eq!(family.map(is_alive), [false; 4], "{victim}");
        assert_eq!(output.stdout, "", "the run went on after the {victim} was killed");
    }
}

#[test]
fn a_daemon_of_a_finished_child_does_not_outlive_the_run() {
    let sandbox = Sandbox::new();
    run(&sandbox, FAMILY).finish().expect(0);
    assert_eq!(family(&sandbox).map(is_alive), [false; 4]);
}

#[test]
fn orphans_are_reaped_while_the_run_goes_on() {
    let sandbox = Sandbox::new();
    let work = format!("(sleep 0.1 & echo $! > orphan); {PATIENT}");
    let (front, _) = start(&sandbox, &mut run(&sandbox, &work));
    wait_until("the orphan is reaped", || !exists(pid_in(&sandbox, "orphan")));
    sandbox.write("release", "");
    finish(front).expect(0);
}

#[test]
fn children_of_the_shell_that_it_replaced_are_left_alone() {
    let sandbox = Sandbox::new();
    let script = r#"sleep 120 >/dev/null 2>&1 & echo $! > other; exec "$0" run --check true"#;
    sandbox.program("sh").args(["-c", script, BINARY]).finish().expect(0);
    assert!(is_alive(pid_in(&sandbox, "other")));
    signal(pid_in(&sandbox, "other"), Signal::KILL);
}

#[test]
fn each_interrupt_ends_a_stubborn_family_and_leaves_a_receipt() {
    // If the tests run under `nohup`, a child would inherit its deafness. A handler is not inherited.
    signal_hook::flag::register(libc::SIGHUP, std::sync::Arc::default()).unwrap();
    for interrupt in [Signal::INT, Signal::TERM, Signal::HUP] {
        let sandbox = Sandbox::new();
        let (front, pid) = start(&sandbox, &mut run(&sandbox, &format!("{FAMILY} sleep 120")));
        signal(pid, interrupt);
        was_cancelled(finish(front));
        assert_eq!(family(&sandbox).map(is_alive), [false; 4]);
    }
}

#[test]
fn ctrl_c_counts_once_so_the_child_keeps_its_grace_period() {
    let sandbox = Sandbox::new();
    let (front, pid) = start(&sandbox, run(&sandbox, PATIENT).arg("--terminate-grace=2m"));
    kill_process_group(pid, Signal::INT).unwrap();
    wait_until("the child gets TERM", || sandbox.exists("terms"));
    std::thread::sleep(Duration::from_millis(300));
    sandbox.write("release", "");
    was_cancelled(finish(front));
    assert_eq!((sandbox.read("terms").as_str(), sandbox.exists("finished")), ("\n", true));
}

#[test]
fn a_second_ctrl_c_cuts_the_grace_period_short() {
    let sandbox = Sandbox::new();
    let (front, pid) = start(&sandbox, run(&sandbox, PATIENT).arg("--terminate-grace=1h"));
    signal(pid, Signal::INT);
    wait_until("the child gets TERM", || sandbox.exists("terms"));
    std::thread::sleep(Duration::from_millis(400));
    signal(pid, Signal::INT);
    wait_until("the child dies", || !is_alive(pid_in(&sandbox, "child")));
    was_cancelled(finish(front));
}

#[test]
fn neither_ctrl_z_nor_a_hangup_under_nohup_disturbs_a_run() {
    let sandbox = Sandbox::new();
    let script = r#"trap '' HUP; exec "$0" run --check true --exec "$1""#;
    let (front, pid) = start(&sandbox, sandbox.program("sh").args(["-c", script, BINARY, PATIENT]));
    signal(pid, Signal::HUP);
    signal(pid, Signal::TSTP);
    std::thread::sleep(Duration::from_millis(300));
    sandbox.write("release", "");
    finish(front).expect(0);
}

#[test]
fn exit_codes_are_seen_even_if_the_caller_ignores_sigchld() {
    let script = r#"trap '' CHLD; exec "$0" run --once --check 'exit 7' --json"#;
    let output = Sandbox::new().program("bash").args(["-c", script, BINARY]).finish();
    assert_eq!(output.expect(12).json()["check_exit"], 7);
}

#[test]
fn a_child_sees_end_of_file_though_our_stdin_never_closes() {
    let sandbox = Sandbox::new();
    let (reader, _never_closed) = std::io::pipe().unwrap();
    run(&sandbox, "cat").args(["--timeout", "60s"]).stdin(reader).finish().expect(0);
}

#[test]
fn a_child_that_holds_stdout_open_is_named_and_ended() {
    let sandbox = Sandbox::new();
    let output = run(&sandbox, "sleep 120 & echo $! > holder").finish();
    assert_eq!(output.expect(40).json()["failure_cause"], "pipe_timeout");
    assert!(!is_alive(pid_in(&sandbox, "holder")));
}

#[test]
#[cfg(target_os = "linux")]
fn a_child_that_prints_500_mb_costs_no_memory_and_its_tail_is_kept() {
    let sandbox = Sandbox::new();
    let work = "head -c 500000000 /dev/zero; echo last words; grep VmHWM /proc/$PPID/status > peak";
    run(&sandbox, work).finish().expect(0);
    let peak = sandbox.read("peak");
    assert!(peak.split_whitespace().nth(1).unwrap().parse::<u32>().unwrap() < 64_000, "{peak}");

    let entries = walkdir::WalkDir::new(sandbox.home.join(".local/state")).into_iter();
    let mut files = entries.filter_map(|entry| std::fs::read(entry.unwrap().path()).ok());
    let tail = files.find(|bytes| bytes.ends_with(b"\0last words")).unwrap();
    assert!((16_000..=modelgov::process::TAIL_BYTES).contains(&tail.len()));
}

#[test]
#[cfg(target_os = "linux")]
fn a_server_that_detaches_just_after_its_step_has_exited_lasts() {
    // The count makes sure that the step's shell is gone first.
    const WORKFLOW: &str = r#"steps:
  - id: serve
    command: |
      (i=0; while [ $i -lt 500 ]; do i=$((i + 1)); done
       exec setsid sh -c 'echo >up; exec sleep 120') >/dev/null 2>&1 &
  - { id: use, timeout: 30s, command: "until [ -e up ]; do sleep 0.01; done" }"#;
    for flags in ["", "--isolation none"] {
        let sandbox = Sandbox::new();
        sandbox.write("modelgov.yaml", WORKFLOW);
        sandbox.modelgov(&format!("run {flags}")).expect(0);
    }
}
