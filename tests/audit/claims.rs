//! What `verify` finds in an authentic run, and the code that it exits with.

use modelgov::{
    governor::{Event, Resumption, Span},
    model::Micros,
};
use serde_json::json;

use crate::{
    samples,
    scribe::{self, Scribe, TEST_KEY_ID, signer},
    support::{Sandbox, snapshot},
};

const OPUS: &str = "claude-opus-5";

fn red(id: &str, served: Option<&str>) -> Scribe {
    let mut policy = scribe::policy(&[("build", OPUS)]);
    policy.limits.iterations = 1;
    let mut run = Scribe::start(id, 1, policy);
    run.iterate().prompt("build", served, 100, 5).check(1, 5).judge().halt();
    run
}

#[test]
fn a_clean_run_gives_one_line_for_each_claim_and_says_what_it_cannot_prove() {
    let sandbox = signer();
    samples::clean().publish(&sandbox);
    let output = sandbox.modelgov("verify .modelgov/runs/clean").expect(0);
    assert_eq!(output.stderr, "No --trust was given, so only this machine's own key is trusted.\n");
    snapshot::check("audit/verify", &output.stdout);
}

#[test]
fn the_json_result_has_the_same_claims() {
    let sandbox = signer();
    Scribe::short("r", OPUS, None).publish(&sandbox);
    let result = sandbox.modelgov("verify --json").expect(13).json();
    assert_eq!([&result["status"], &result["verified"]], [&json!("failed"), &json!(false)]);
    let run = &result["runs"][0];
    assert_eq!([&run["run_id"], &run["signer"]], ["r", TEST_KEY_ID]);
    assert_eq!([&run["claims"][2]["claim"], &run["claims"][2]["result"]], ["model", "failed"]);
    assert_eq!(result["errors"].as_array().unwrap().len(), 1);
}

#[test]
fn drift_comes_before_an_unmet_requirement_and_names_both_models() {
    let sandbox = signer();
    Scribe::short("r", OPUS, Some("claude-opus-4")).publish(&sandbox);
    sandbox.modelgov("verify --require-evidence wire").expect(19).says([OPUS, "claude-opus-4"]);
}

#[test]
fn an_unverified_call_fails_before_the_runs_own_code_unless_it_is_allowed() {
    let sandbox = signer();
    red("r", None).publish(&sandbox);
    sandbox.modelgov("verify").expect(13).says(["not every call shows", "--allow-unverified"]);
    sandbox.modelgov("verify --allow-unverified").expect(12).says(["max_iterations_reached"]);
    sandbox.modelgov("verify --allow-unverified --require-evidence adapter").expect(13);
}

#[test]
fn evidence_must_be_at_least_as_strong_as_required() {
    let sandbox = signer();
    Scribe::short("r", OPUS, Some(OPUS)).publish(&sandbox);
    sandbox.modelgov("verify --require-evidence tool").expect(0);
    sandbox.modelgov("verify --require-evidence wire").expect(13).says(["not every call of build"]);
    sandbox.modelgov("verify --require-evidence requested").expect(2);
}

#[test]
fn a_step_whose_model_is_only_recorded_meets_no_level_of_evidence() {
    let sandbox = signer();
    let mut policy = scribe::policy(&[("build", OPUS)]);
    policy.roles[0].claimed = false;
    let mut run = Scribe::start("r", 1, policy);
    run.iterate().prompt("build", Some(OPUS), 1, 1).check(0, 1).judge().halt().publish(&sandbox);
    sandbox.modelgov("verify").expect(0).says(["binds none"]);
    sandbox.modelgov("verify --require-evidence tool").expect(13);
}

#[test]
fn records_read_back_after_a_crash_fail_unless_they_are_allowed() {
    let sandbox = signer();
    let mut run = Scribe::start("r", 1, scribe::policy(&[("build", OPUS)]));
    let trusted = Some(Span { first: 0, last: 1 });
    run.iterate().tell(Event::Resumed(Resumption { trusted, ..Resumption::default() }.into()));
    run.prompt("build", Some(OPUS), 1, 1).check(0, 1).judge().halt().publish(&sandbox);
    sandbox.modelgov("verify").expect(13).says(["lines 1-2", "--allow-recovered"]);
    sandbox.modelgov("verify --allow-recovered").expect(0).says(["lines 1-2"]);
}

#[test]
fn a_run_over_its_cap_exits_with_its_own_code() {
    let sandbox = signer();
    let mut policy = scribe::policy(&[("build", OPUS)]);
    policy.limits.microusd = Some(Micros(100_000));
    let mut run = Scribe::start("r", 1, policy);
    run.iterate().prompt("build", Some(OPUS), 25_000, 1).halt().publish(&sandbox);
    sandbox.modelgov("verify").expect(18).says(["$0.25, over the cap of $0.10"]);
}

#[test]
fn many_runs_give_a_line_each_in_order_and_the_worst_code() {
    let sandbox = signer();
    Scribe::short("clean", OPUS, Some(OPUS)).publish(&sandbox);
    Scribe::short("drifted", OPUS, Some("claude-opus-4")).publish(&sandbox);
    Scribe::short("silent", OPUS, None).publish(&sandbox);
    red("red", Some(OPUS)).publish(&sandbox);
    sandbox.modelgov("verify clean red").expect(12).says(["1 of 2 runs verified"]);
    sandbox.modelgov("verify red drifted clean").expect(19);
    let output = sandbox.modelgov("verify drifted red silent clean").expect(13);
    let titles = output.stdout.lines().filter_map(|line| line.rsplit_once(".modelgov/runs/"));
    assert_eq!(
        titles.filter_map(|(_, rest)| rest.split(' ').next()).collect::<Vec<_>>(),
        ["drifted", "red", "silent", "clean"]
    );
}

#[test]
fn a_run_is_found_by_its_directory_its_id_or_its_receipt() {
    let sandbox = signer();
    sandbox.modelgov("verify").expect(30).says(["there is no run in"]);
    Scribe::short("r", OPUS, Some(OPUS)).publish(&sandbox);
    for run in ["", "r", "--run-id r", ".modelgov/runs/r/", ".modelgov/runs/r/receipt.json"] {
        sandbox.modelgov(&format!("verify {run}")).expect(0);
    }
    sandbox.modelgov("verify other").expect(30).says(["other"]);
    sandbox.modelgov("verify some/where").expect(30).says(["some/where"]);
}

#[test]
fn with_no_key_at_all_nothing_is_trusted_and_no_key_is_made() {
    let sandbox = Sandbox::new();
    Scribe::short("r", OPUS, Some(OPUS)).publish(&sandbox);
    sandbox.modelgov("verify").expect(30).says(["--trust"]);
    assert_eq!(sandbox.home.read_dir().unwrap().count(), 0);
}
