//! Accounts that have no usage left.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::{
    events::{claude_error, opencode, print, result},
    fake::{Project, one_step, outcomes},
    support::wait_until,
};

#[test]
fn credits_that_have_run_out_are_a_usage_limit() {
    let credits = "You're out of usage credits. Switch to another model";
    let mut rejected = claude_error("API Error: Request rejected (429) · slow down");
    rejected[2]["api_error_status"] = json!(429);
    let codex = |message| vec![json!({ "type": "turn.failed", "error": { "message": message } })];
    for (tool, events) in [
        ("claude", claude_error(credits)),
        ("claude", vec![result(credits, &[])]),
        ("claude", claude_error("Credit balance is too low")),
        ("claude", rejected),
        ("codex", codex("Your workspace is out of credits. Add credits to continue.")),
        ("codex", codex("exceeded retry limit, last status: 429 Too Many Requests")),
    ] {
        let project = Project::new(&one_step(tool, "model: claude-opus-5"));
        project.replies(1, &events);
        assert_eq!(project.run(18)["failure_cause"], "usage_limited", "{events:?}");
    }
}

#[test]
fn a_retry_is_waited_for_unless_the_step_would_time_out_first() {
    let retry =
        |ms: u64| print(&[json!({ "type": "modelgov_retry", "message": "slow", "delay_ms": ms })]);
    let project = Project::new(&one_step("opencode", "model: acme/big, timeout: 1h"));
    project.on_launch(1, &(retry(2 * 3_600_000) + "sleep 600"));
    project.run_aloud(18).says(["usage_limited", "slow", "resume after 20"]);
    project.on_launch(2, &(retry(600_000) + "sleep 0.3\n" + &print(&opencode("done"))));
    project.modelgov("run --resume").expect(0);
}

/// A launch of Claude Code that meets a limit which resets in `seconds`.
fn limited_for(seconds: u64) -> String {
    let event =
        r#"{"type":"rate_limit_event","rate_limit_info":{"status":"rejected","resetsAt":%s}}"#;
    let notice = print(&claude_error("You've hit your 5-hour limit"));
    format!("printf '{event}\\n' $(($(date +%s) + {seconds}))\n{notice}")
}

fn waiting_up_to(wait: &str) -> Project {
    let step = one_step("claude", "model: claude-opus-5");
    Project::new(&format!("{step}limits: {{ wait: {wait}, usd: 5 }}"))
}

#[test]
fn a_usage_limit_is_waited_out_on_the_same_model_and_is_not_running_time() {
    let project = waiting_up_to("1h");
    project.on_launch(1, &limited_for(4));
    let started = std::time::Instant::now();
    let result = project.run_aloud(0).says(["5-hour limit", "waiting for the usage limit"]).json();
    let elapsed = started.elapsed().as_millis() as u64;
    assert_eq!(project.choices(), ["--model claude-opus-5"; 2]);
    assert_eq!(outcomes(&result), ["ask:failed", "ask:success"]);
    assert_eq!(result["steps"][0]["failure"]["code"], "usage_limited");
    let ledger =
        project.read(format!(".modelgov/runs/{}/ledger.jsonl", result["run_id"].as_str().unwrap()));
    let halt: serde_json::Value = serde_json::from_str(ledger.lines().last().unwrap()).unwrap();
    assert!(halt["ms"].as_u64().unwrap() + 900 < elapsed, "{halt} in {elapsed}");
    project.modelgov("verify").expect(0);
    project.modelgov("report").expect(0).says(["Waits for usage limits"]);
}

#[test]
fn a_limit_that_outlasts_the_wait_halts_the_run_at_once() {
    let project = waiting_up_to("1h");
    project.on_launch(1, &limited_for(7200));
    project.run_aloud(18).says(["usage_limited", "`limits.wait`", "resume after"]);
}

#[test]
fn the_time_that_was_waited_stays_used_after_a_resume() {
    let project = waiting_up_to("300ms");
    (1..=3).for_each(|launch| project.replies(launch, &claude_error("Usage limit reached")));
    project.run(18);
    assert_eq!(project.launches().len(), 2);
    project.modelgov("run --resume").expect(18);
    assert_eq!(project.launches().len(), 3);
}

#[test]
fn a_wait_that_is_interrupted_goes_on_after_a_resume() {
    let project = waiting_up_to("2h");
    project.on_launch(1, &limited_for(3600));
    for line in ["run", "run --resume"] {
        let log = project.root.join("log");
        let mut run = project.command(line);
        run.stdout(Stdio::null()).stderr(std::fs::File::create(&log).unwrap());
        let mut run = run.spawn().unwrap();
        wait_until("it waits", || project.read(&log).contains("waiting for the usage limit"));
        project.modelgov("report").expect(0).says(["ask waits for a usage limit until"]);
        kill_process(Pid::from_child(&run), Signal::TERM).unwrap();
        assert_eq!(run.wait().unwrap().code(), Some(40));
    }
    assert_eq!(project.launches().len(), 1);
}

#[test]
fn only_steps_can_wait() {
    Project::new("exec: ['true']\ncheck: ['true']\nlimits: { wait: 1h }")
        .refuses(["limits.wait", "only a prompt step"]);
}
