//! Work and checks that go wrong: the spend is still booked, and the right halt decides.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::{
    support::adapter::{Adapter, Halt},
    support::{Finish, Output, wait_until},
};

const ONE_CALL: [u64; 3] = [1, 60, 300_000];

#[test]
fn a_red_check_asks_for_another_iteration() {
    let adapter = Adapter::observed().on("check", "echo failed >&2; exit 7");
    let result = adapter.run("--max-iterations 2").halts(12, "max_iterations_reached").json();
    assert_eq!([&result["iteration"], &result["check_exit"]], [2, 7]);
    assert_eq!([&result["status"], &result["errors"]], [&json!("halted"), &json!([])]);
}

#[test]
fn usage_is_booked_however_the_work_ends() {
    for (work, flags, cause) in [
        ("exit 3", "", "work_command_failed"),
        ("kill -9 $$", "", "work_command_failed"),
        ("sleep 60", "--command-timeout 2s", "deadline_exceeded"),
        ("sleep 60", "--timeout 3s", "deadline_exceeded"),
    ] {
        let adapter = Adapter::observed().on("work", work);
        let run = adapter.run(flags).halts(40, &format!("execution_failure/{cause}"));
        let result = run.books(ONE_CALL).json();
        assert_eq!(result["status"], "error");
        assert_eq!(result["errors"], json!([format!("execution_failure: {cause}")]));
        assert_eq!(adapter.ran(), "reserve work usage");
    }
}

#[test]
fn usage_is_booked_when_the_work_cannot_start() {
    let adapter = Adapter::observed().set(json!({"exec": ["./doomed"]}));
    adapter.script("doomed", "");
    adapter.write("reserve.sh", adapter.read("reserve.sh") + "rm doomed");
    adapter.run("").halts(40, "execution_failure/start_failed").books(ONE_CALL);
}

#[test]
fn usage_is_booked_after_an_interrupt() {
    let adapter = Adapter::observed().on("work", "touch working; sleep 60");
    let run = adapter.planning("run --json").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let run = run.unwrap();
    wait_until("the work starts", || adapter.exists("working"));
    kill_process(Pid::from_child(&run), Signal::INT).unwrap();
    let output = Output::from(run.wait_with_output().unwrap());
    output.halts(40, "execution_failure/cancelled").books(ONE_CALL);
    adapter.modelgov("attest --verify").expect(0);
}

#[test]
fn a_run_out_of_time_can_still_settle_on_resume() {
    let adapter = Adapter::observed();
    let usage = adapter.read("usage.sh");
    let adapter = adapter.on("work", "sleep 60").on("usage", "exit 1");
    adapter.run("--timeout 3s").expect(40).books([0, 0, 0]);
    let mended = adapter.on("usage", &usage);
    let run = mended.run("--timeout 3s --resume");
    run.halts(40, "execution_failure/deadline_exceeded").books(ONE_CALL);
    assert_eq!(mended.ran(), "reserve work usage usage");
}

#[test]
fn when_work_and_usage_both_fail_the_work_decides_and_both_are_listed() {
    let run = Adapter::observed().on("work", "exit 1").on("usage", "exit 1").run("");
    assert_eq!(run.causes(), ["work_command_failed", "usage_unavailable"]);
    run.halts(40, "execution_failure/work_command_failed");
}

#[test]
fn a_check_that_cannot_finish_is_not_a_red_one() {
    for (check, flags, cause) in [
        ("sleep 60", "--command-timeout 2s", "check_deadline_exceeded"),
        ("no-such-program", "", "check_start_failed"),
        ("./log", "", "check_start_failed"),
    ] {
        let run = Adapter::observed().on("check", check).run(flags);
        run.halts(40, &format!("execution_failure/{cause}")).books(ONE_CALL);
    }
}

#[test]
fn a_hook_that_is_not_there_is_found_before_anything_is_spent() {
    for patch in [
        json!({"check": ["carg", "test"]}),
        json!({"exec": ["carg"]}),
        json!({"metering": {"usage": ["./carg"]}}),
        json!({"metering": {"reserve": ["./carg"]}}),
    ] {
        let adapter = Adapter::observed().set(patch);
        adapter.run("").expect(30).says(["carg"]);
        assert_eq!(adapter.ran(), "");
    }
}

#[test]
fn the_work_and_the_check_may_print_any_amount() {
    let flood = "yes | head -c 3000000; yes | head -c 3000000 >&2";
    Adapter::observed().on("work", flood).on("check", flood).run("").expect(0).books(ONE_CALL);
}

#[test]
fn a_flag_that_would_be_ignored_is_refused() {
    let refused = |adapter: Adapter, flag: &str| {
        adapter.run(&format!("{flag} true")).expect(30).says([flag]);
        assert_eq!(adapter.ran(), "");
    };
    refused(Adapter::observed(), "--exec");
    refused(Adapter::observed(), "--check");
    refused(Adapter::explicit(), "--exec");
    refused(Adapter::explicit(), "--model-id");
}

#[test]
fn a_mistyped_flag_is_2_and_still_answers_in_json() {
    let result = Adapter::observed().run("--max-iteration 1").expect(2).json();
    assert!(result["errors"][0].as_str().unwrap().contains("--max-iteration"), "{result}");
}

#[test]
fn plan_refuses_what_run_refuses() {
    let critic = |role| json!({"model_policy": {"tasks": {"draw": {"roles": {"critic": role}}}}});
    for (patch, says) in [
        (json!({"check": null}), "check"),
        (json!({"metering": {"mode": "stict"}}), "strict"),
        (json!({"metering": {"max_calls": -1}}), "max_calls"),
        (json!({"metering": {"Mode": "unmetered"}}), "twice"),
        (critic(json!({"profile": "lrage"})), "tasks.draw.roles.critic.profile"),
        (critic(json!({"reason": "a\u{202e}b"})), "tasks.draw.roles.critic.reason"),
    ] {
        let adapter = Adapter::explicit().set(patch);
        adapter.planning("models plan").finish().expect(30).says([says]);
        adapter.run("").expect(30).says([says]);
    }
}

#[test]
fn another_run_cannot_overwrite_the_records_of_one_with_its_id() {
    let adapter = Adapter::observed();
    adapter.run("").expect(0);
    let receipt = adapter.read(".modelgov/runs/r/receipt.json");
    adapter.modelgov("run --run-id r --check true").expect(30);
    assert_eq!(adapter.read(".modelgov/runs/r/receipt.json"), receipt);
}

#[test]
fn work_whose_request_cannot_be_written_does_not_start() {
    let adapter = Adapter::observed();
    let blocking = "rm -r .modelgov/requests; touch .modelgov/requests";
    adapter.write("reserve.sh", adapter.read("reserve.sh") + blocking);
    adapter.run("").halts(40, "execution_failure/request_write_failed").books([0, 0, 0]);
    assert_eq!(adapter.ran(), "reserve");
}

#[test]
fn replaying_a_copy_runs_nothing_in_the_original() {
    let adapter = Adapter::observed();
    adapter.run("").expect(0);
    adapter.program("cp").args(["-R", ".", "../copy"]).finish().expect(0);
    adapter.modelgov("replay --workdir ../copy --run-id r").expect(30);
    adapter.modelgov("replay").expect(0);
    assert_eq!(adapter.ran(), "reserve work usage check check");
}
