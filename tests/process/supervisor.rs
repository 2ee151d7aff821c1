//! The supervisor, as a library.

use std::io::ErrorKind;
use std::time::Duration;

use modelgov::model::Cause;
use modelgov::process::{Exit, Flow, Interrupts, Job, Stop, Stream, Supervisor, TAIL_BYTES};

use crate::support::{Sandbox, wait_until};
use crate::{is_alive, pid_in};

const SHORT: Duration = Duration::from_millis(200);
/// Longer than a test may take, so that waiting for it shows.
const LONG: Duration = Duration::from_secs(120);

fn supervisor(sandbox: &Sandbox, grace: Duration) -> Supervisor {
    Supervisor::new(&sandbox.work, grace, &["CARGO_PKG_NAME".into()], Interrupts::none())
}

fn run(sandbox: &Sandbox, job: &Job) -> Exit {
    supervisor(sandbox, LONG).run(job, |_, _| Flow::Continue)
}

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap()
}

#[test]
fn the_code_and_both_streams_come_back() {
    let mut seen = [Vec::new(), Vec::new()];
    let job = Job::shell("echo out; echo err >&2; exit 3");
    let exit = supervisor(&Sandbox::new(), LONG).run(&job, |stream, bytes| {
        seen[usize::from(stream == Stream::Stderr)].extend_from_slice(bytes);
        Flow::Continue
    });
    assert_eq!((exit.code, exit.cause, exit.stopped), (3, None, false));
    assert_eq!([text(&exit.stdout), text(&exit.stderr)], ["out\n", "err\n"]);
    assert_eq!(seen, [exit.stdout, exit.stderr]);
}

#[test]
fn death_by_signal_is_minus_one() {
    let exit = run(&Sandbox::new(), &Job::shell("kill -9 $$"));
    assert_eq!((exit.code, exit.cause), (-1, None));
}

#[test]
fn a_path_resolves_against_the_workdir_and_a_name_against_the_childs_path() {
    let sandbox = Sandbox::new();
    let script = sandbox.script("tools/hook", r#"echo "$1 in $PWD""#);
    let expected = format!("a b in {}\n", sandbox.work);
    assert_eq!(text(&run(&sandbox, &Job::new(["tools/hook", "a b"])).stdout), expected);

    let by_name =
        Job { env: vec![("PATH".into(), Some("tools".into()))], ..Job::new(["hook", "a b"]) };
    assert_eq!(text(&run(&sandbox, &by_name).stdout), expected);

    sandbox.write("plain", "");
    let found = ["./tools/hook", "hook", "./tools", "./plain", ""]
        .map(|program| supervisor(&sandbox, LONG).find(program));
    assert_eq!(found, [Some(script.into()), None, None, None, None]);
}

#[test]
fn a_program_that_cannot_start_says_why() {
    let sandbox = Sandbox::new();
    sandbox.write("plain", "");
    for (argv, kind) in [
        (&["no-such-program"][..], ErrorKind::NotFound),
        (&["./missing"], ErrorKind::NotFound),
        (&["./plain"], ErrorKind::PermissionDenied),
        (&["/bin/sh", "a\0b"], ErrorKind::InvalidInput),
        (&[], ErrorKind::InvalidInput),
    ] {
        let exit = run(&sandbox, &Job::new(argv));
        assert_eq!((exit.code, exit.cause), (-1, Some(Cause::StartFailed)), "{argv:?}");
        assert_eq!(exit.start_error.unwrap().kind(), kind, "{argv:?}");
    }
}

#[test]
fn the_environment_is_inherited_less_what_is_withheld_or_removed() {
    let script = "echo ${CARGO_PKG_NAME-no} ${CARGO_MANIFEST_DIR-no} $CARGO_PKG_VERSION $ADDED";
    let env = vec![("ADDED".into(), Some("yes".into())), ("CARGO_MANIFEST_DIR".into(), None)];
    let exit = run(&Sandbox::new(), &Job { env, ..Job::shell(script) });
    assert_eq!(text(&exit.stdout), format!("no no {} yes\n", modelgov::VERSION));
}

#[test]
fn a_large_input_is_fed_while_the_output_is_read() {
    let input: Vec<u8> = (0..3_000_000_u32).map(|n| (n % 251) as u8).collect();
    let job = Job { stdin: Some(input.clone()), ..Job::new(["cat"]) };
    let mut echoed = Vec::new();
    let exit = supervisor(&Sandbox::new(), LONG).run(&job, |_, bytes| {
        echoed.extend_from_slice(bytes);
        Flow::Continue
    });
    assert!(exit.succeeded() && echoed == input);
    assert!(exit.stdout == input[input.len() - TAIL_BYTES..]);
}

#[test]
fn input_may_be_empty_or_go_unread() {
    for (script, length) in [("cat", 0), ("exec <&-; sleep 0.1", 1 << 20), ("true", 1 << 20)] {
        let job = Job { stdin: Some(vec![0; length]), ..Job::shell(script) };
        assert!(run(&Sandbox::new(), &job).succeeded(), "{script}");
    }
}

#[test]
fn a_deadline_ends_a_child_that_is_silent_flooding_deaf_or_suspended() {
    for script in ["sleep 120", "yes", "exec >&- 2>&-; sleep 120", "kill -STOP $$"] {
        let job = Job { timeout: Some(SHORT), ..Job::shell(script) };
        let exit = supervisor(&Sandbox::new(), SHORT).run(&job, |_, _| Flow::Continue);
        assert_eq!((exit.code, exit.cause), (-1, Some(Cause::DeadlineExceeded)), "{script}");
        assert!((SHORT..LONG).contains(&exit.duration));
    }
}

#[test]
fn a_stopped_child_has_the_grace_period_for_its_last_words() {
    let job = Job::shell("trap 'echo last; exit 5' TERM; echo first; while :; do sleep 0.05; done");
    let exit = supervisor(&Sandbox::new(), LONG).run(&job, |_, _| Flow::Stop);
    assert_eq!((exit.code, exit.cause, exit.stopped), (5, None, true));
    assert_eq!(text(&exit.stdout), "first\nlast\n");
}

#[test]
fn a_group_that_ignores_term_is_killed_after_the_grace_period() {
    let sandbox = Sandbox::new();
    let job = Job::shell("trap '' TERM; sleep 120 & echo $! > pid; echo ready; wait");
    let exit = supervisor(&sandbox, SHORT).run(&job, |_, _| Flow::Stop);
    assert_eq!((exit.code, exit.stopped), (-1, true));
    assert!((SHORT..LONG).contains(&exit.duration));
    wait_until("the grandchild dies", || !is_alive(pid_in(&sandbox, "pid")));
}

#[test]
fn survivors_of_a_normal_exit_are_killed() {
    let sandbox = Sandbox::new();
    let exit = run(&sandbox, &Job::shell("sleep 120 >/dev/null 2>&1 & echo $! > pid"));
    assert!(exit.succeeded() && exit.duration < LONG);
    wait_until("the survivor dies", || !is_alive(pid_in(&sandbox, "pid")));
}

#[test]
fn a_pipe_held_past_the_grace_period_is_a_pipe_timeout() {
    let sandbox = Sandbox::new();
    let job = Job::shell("sleep 120 & echo $! > pid; echo done");
    let exit = supervisor(&sandbox, SHORT).run(&job, |_, _| Flow::Continue);
    assert_eq!((exit.code, exit.cause), (0, Some(Cause::PipeTimeout)));
    assert_eq!(text(&exit.stdout), "done\n");
    wait_until("the holder dies", || !is_alive(pid_in(&sandbox, "pid")));
}

#[test]
#[cfg(target_os = "linux")]
fn a_flood_from_outside_the_group_cannot_hold_the_supervisor() {
    let sandbox = Sandbox::new();
    let job = Job::shell(
        "setsid sh -c 'echo $$ > pid; yes; exec sleep 120' & until [ -s pid ]; do :; done",
    );
    let exit = supervisor(&sandbox, SHORT).run(&job, |_, _| Flow::Continue);
    crate::signal(pid_in(&sandbox, "pid"), rustix::process::Signal::KILL);
    assert_eq!((exit.code, exit.cause), (0, Some(Cause::PipeTimeout)));
}

#[test]
fn output_that_arrives_within_the_grace_period_is_kept() {
    let exit = run(&Sandbox::new(), &Job::shell("(sleep 0.2; echo late) &"));
    assert_eq!((exit.cause, text(&exit.stdout)), (None, "late\n"));
}

#[test]
fn a_slow_reader_is_not_mistaken_for_a_held_pipe() {
    let job = Job::shell("echo one; sleep 0.05; echo two");
    let exit = supervisor(&Sandbox::new(), Duration::ZERO).run(&job, |_, _| {
        std::thread::sleep(SHORT * 2);
        Flow::Continue
    });
    assert_eq!((exit.cause, text(&exit.stdout)), (None, "one\ntwo\n"));
}

#[test]
fn a_child_that_chatters_on_after_its_result_is_ended() {
    let job = Job::shell("echo result; while :; do echo ping >&2; sleep 0.02; done");
    let exit = supervisor(&Sandbox::new(), LONG).run(&job, |_, _| Flow::FinishWithin(SHORT));
    assert_eq!((exit.cause, exit.stopped, text(&exit.stdout)), (None, true, "result\n"));
}

#[test]
fn continue_lifts_an_earlier_finish_within() {
    // The second line is written before the first is answered, so no timing is involved.
    let sandbox = Sandbox::new();
    let job = Job::shell("echo result; echo more >&2; touch written; sleep 2.5; exit 4");
    let exit = supervisor(&sandbox, LONG).run(&job, |stream, _| {
        wait_until("both lines are written", || sandbox.exists("written"));
        match stream {
            Stream::Stdout => Flow::FinishWithin(Duration::from_secs(2)),
            Stream::Stderr => Flow::Continue,
        }
    });
    assert_eq!((exit.code, exit.stopped), (4, false));
}

#[test]
fn one_stop_ends_the_jobs_of_many_threads_and_starts_no_more() {
    let sandbox = Sandbox::new();
    let supervisor = supervisor(&sandbox, LONG);
    let stop = Stop::new().unwrap();
    let run = |name: &str| {
        let script = format!("echo $$ > {name}; exec sleep 120");
        supervisor
            .run(&Job { stop: Some(stop.clone()), ..Job::shell(script) }, |_, _| Flow::Continue)
    };
    std::thread::scope(|scope| {
        let jobs = ["a", "b", "c"].map(|name| (name, scope.spawn(move || run(name))));
        for (name, _) in &jobs {
            pid_in(&sandbox, name);
        }
        stop.stop();
        for (_, job) in jobs {
            let exit = job.join().unwrap();
            assert!(exit.stopped && exit.code == -1 && exit.duration < LONG);
        }
    });
    assert!(run("late").stopped && !sandbox.exists("late"));
}
