//! Amounts that format 1's release could not bound, and halted on or took for nothing.

use crate::{
    resumes::{REPLY, Upgraded},
    support::BINARY,
    verdicts,
};

/// Resumes a run whose cost was unknown. What was counted stays so, and the cap is not proved.
fn finishes_on_an_estimate(run: &Upgraded, at_least: u64) {
    let accounting = run.finish("ask edit edit");
    assert_eq!(accounting["money_known"], false);
    assert!(accounting["settled_microusd"].as_u64().unwrap() >= at_least, "{accounting:#}");
    budget_is_not_checked(run);
}

fn budget_is_not_checked(run: &Upgraded) {
    let verdict = run.machine.modelgov("verify --json").json();
    let claims = verdict["runs"][0]["claims"].as_array().unwrap();
    let budget = claims.iter().find(|it| it["claim"] == "budget").unwrap();
    assert_eq!(budget["result"], "not_checked", "{budget:#}");
}

#[test]
fn a_run_that_halted_on_a_broken_stream_finishes() {
    let run = Upgraded::from(1, "broken-stream");
    finishes_on_an_estimate(&run, REPLY);
    run.verifies("--workflow modelgov.yaml", 0);
}

#[test]
fn a_run_that_halted_on_a_terminated_step_finishes() {
    let run = Upgraded::from(1, "terminated");
    finishes_on_an_estimate(&run, REPLY);
    run.verifies("--workflow modelgov.yaml", 0);
}

#[test]
fn a_drifted_run_under_a_cap_finishes_after_ack() {
    let run = Upgraded::from(1, "drifted-under-a-cap");
    run.machine.modelgov("ack --reason 'Nothing was kept'").expect(0);
    finishes_on_an_estimate(&run, REPLY);
    run.verifies("--workflow modelgov.yaml", 19);
}

#[test]
fn a_budget_that_its_facts_do_not_bound_is_no_longer_proved() {
    for name in verdicts::FALSELY_PROVED {
        let now = verdicts::of(BINARY, &verdicts::directory(1).join(name));
        assert_eq!(now["claims"]["budget"], "not_checked", "{name}");
    }
}

#[test]
fn a_continuation_proves_no_budget_that_its_parent_does_not() {
    let run = Upgraded::from(1, "out-of-iterations");
    budget_is_not_checked(&run);
    run.machine.continue_from("r1");
    run.machine.with_agent("ask edit", "run --workflow next.yaml").expect(12);
    budget_is_not_checked(&run);
}
