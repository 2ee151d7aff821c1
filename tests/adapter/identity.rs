//! Holding each role to its model, at reserve and at usage.

use serde_json::{Value, json};

use crate::{
    support::Output,
    support::adapter::{
        Adapter, Halt, as_planned, model, prints, reply, reserved, skipped, used, with,
    },
};

const AT_RESERVE: &str = "model_drift_detected/model_reservation_mismatch";
const AT_USAGE: &str = "model_drift_detected/model_usage_mismatch";

/// The builder's and the critic's calls, with `patch` laid over that of `role`.
fn calls(call: fn(&str) -> Value, role: &str, patch: &Value) -> [Value; 2] {
    ["builder", "critic"].map(|each| match as_planned(call(each)) {
        call if each == role => with(call, patch.clone()),
        call => call,
    })
}

fn swapped() -> Value {
    json!({"model": {"model_id": "other"}})
}

fn drift(run: &Output) -> [Value; 4] {
    let result = run.json();
    ["role", "field", "planned", "reported"].map(|key| result["failures"][0]["drift"][key].clone())
}

#[test]
fn any_difference_from_the_profile_is_drift_and_is_named() {
    for (role, field, reported) in [
        ("critic", "provider", json!("other")),
        ("critic", "model_id", json!("Large-1")),
        ("critic", "model_id", json!("large-1-20260101")),
        ("critic", "model_id", json!("acme/large-1")),
        ("critic", "reasoning_effort", json!("low")),
        ("critic", "reasoning_effort", Value::Null),
        ("builder", "reasoning_effort", json!("high")),
        ("critic", "version", json!("v3")),
        ("critic", "version", Value::Null),
    ] {
        let patch = json!({"model": {field: reported}});
        let expected = [json!(role), json!(field), model(role)[field].clone(), reported];

        let early = Adapter::explicit().reserves(calls(reserved, role, &patch));
        assert_eq!(drift(&early.run("").halts(19, AT_RESERVE).books([0, 0, 0])), expected);
        assert_eq!(early.ran(), "reserve");

        let late = Adapter::explicit().uses(calls(used, role, &patch));
        assert_eq!(drift(&late.run("").halts(19, AT_USAGE).books([2, 120, 600_000])), expected);
        assert_eq!(late.ran(), "reserve work usage");
    }
}

#[test]
fn a_role_must_name_its_model_unless_it_was_skipped() {
    let nameless = &json!({"model": null});
    Adapter::explicit().reserves(calls(reserved, "critic", nameless)).run("").halts(19, AT_RESERVE);
    Adapter::explicit().uses(calls(used, "critic", nameless)).run("").halts(19, AT_USAGE);

    let skipping = |critic| Adapter::explicit().uses([as_planned(used("builder")), critic]).run("");
    skipping(skipped("critic")).expect(0).books([1, 60, 300_000]);
    skipping(with(as_planned(skipped("critic")), swapped())).halts(19, AT_USAGE);
}

#[test]
fn a_role_with_no_call_is_drift_at_reserve_and_invalid_at_usage() {
    let only_builder = |call: fn(&str) -> Value| [as_planned(call("builder"))];
    let run = Adapter::explicit().reserves(only_builder(reserved)).run("");
    run.halts(19, AT_RESERVE).says(["critic"]);
    let run = Adapter::explicit().uses(only_builder(used)).run("");
    run.halts(18, "cost_anomaly/usage_invalid_or_limit").says(["critic"]);
}

/// Runs with a third call, whose id names the critic whatever its phase is.
fn third_call(at_reserve: Value, at_usage: Value) -> Output {
    let three = |call: fn(&str) -> Value, patch| {
        let [builder, critic] = calls(call, "", &Value::Null);
        [builder, critic, with(call("critic/2"), patch)]
    };
    Adapter::explicit().reserves(three(reserved, at_reserve)).uses(three(used, at_usage)).run("")
}

#[test]
fn calls_belong_to_roles_by_phase_and_a_role_may_make_several() {
    let second = json!({"phase": "builder", "model": model("builder")});
    third_call(second.clone(), second).expect(0).books([3, 180, 900_000]);
}

#[test]
fn a_call_outside_the_roles_may_be_a_tool_but_not_a_model() {
    let tool = json!({"phase": "render"});
    let smuggled = json!({"phase": "render", "model": model("critic")});
    third_call(tool.clone(), tool.clone()).expect(0).books([3, 180, 900_000]);
    third_call(smuggled.clone(), tool.clone()).halts(19, AT_RESERVE).says(["render"]);
    third_call(tool, smuggled).halts(19, AT_USAGE).says(["render"]);
}

#[test]
fn advisory_mode_records_the_model_and_claims_nothing() {
    let adapter = Adapter::explicit()
        .set(json!({"exec": ["./hook", "work"], "model_policy": {"mode": "advisory"}}))
        .reserves(["builder", "critic"].map(reserved))
        .uses(calls(used, "critic", &swapped()));
    let critic = &adapter.run("").expect(0).json()["roles"][1];
    assert!(critic["served"].to_string().contains("other"), "{critic}");
    assert_eq!(critic["verdict"], Value::Null);
    assert_eq!(adapter.request("000001-check")["model_selection"]["assurance"], "guidance_only");
}

#[test]
fn drift_is_not_hidden_by_a_fault_in_the_accounts_or_the_work() {
    let reports = |patch| Adapter::explicit().uses(calls(used, "critic", &with(swapped(), patch)));
    for (adapter, other_cause) in [
        (reports(json!({"microusd": 9_000_000})), "usage_invalid_or_limit"),
        (reports(json!({"microusd": -1})), "usage_invalid_or_limit"),
        (reports(json!({})).on("work", "exit 1"), "work_command_failed"),
    ] {
        let run = adapter.run("--budget-usd 2").halts(19, AT_USAGE);
        assert!(run.causes().contains(&other_cause.into()), "{run:?}");
        adapter.modelgov("verify").expect(19);
    }
}

#[test]
fn a_resume_does_not_pass_a_drift() {
    let adapter = Adapter::explicit().uses(calls(used, "critic", &swapped()));
    adapter.run("").halts(19, AT_USAGE);
    let mended = adapter.uses(calls(used, "", &Value::Null));
    mended.run("--resume").expect(19).says(["ack"]);
    assert_eq!(mended.ran(), "reserve work usage");

    mended.modelgov("ack --reason 'The edits were reviewed'").expect(0);
    mended.run("--resume").expect(0).books([4, 240, 1_200_000]);
    mended.modelgov("verify").expect(19);
}

#[test]
fn a_version_that_is_not_pinned_may_change_and_is_remarked_on() {
    let usage = reply(calls(used, "builder", &json!({"model": {"version": "build-$n"}})));
    let adapter = Adapter::explicit().on("usage", &prints(usage)).on("check", "test $n = 2");
    adapter.run_for_a_person("").expect(0).says(["build-1", "build-2"]);
}

#[test]
fn a_person_is_told_what_differs_in_text_that_cannot_steer_a_terminal() {
    let patch = json!({"model": {"model_id": "evil\u{1b}[2J\u{202e}\nforged"}});
    let adapter = Adapter::explicit().uses(calls(used, "critic", &patch));
    let run = adapter.run_for_a_person("").expect(19);
    let run = run.says(["critic", "model_id", "large-1", "evil", "modelgov ack"]);
    for output in [run, adapter.modelgov("report"), adapter.modelgov("verify")] {
        let text = output.stdout + &output.stderr;
        assert!(!text.contains(['\u{1b}', '\u{202e}']) && !text.contains("\nforged"), "{text:?}");
    }
}
