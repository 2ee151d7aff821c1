//! The rules for a usage report, in the order that they are applied.

use serde_json::{Value, json};

use crate::support::adapter::{
    Adapter, Halt, ROLES, prints, reply, reserved, skipped, unknown, used, with,
};

const INVALID: &str = "cost_anomaly/usage_invalid_or_limit";

fn two_calls() -> Adapter {
    Adapter::observed().reserves(ROLES.map(reserved)).uses(ROLES.map(used))
}

/// Nothing is booked, the totals are unknown and the check does not run.
#[track_caller]
fn not_booked(adapter: Adapter, flags: &str, says: &str) {
    let run = adapter.run(flags).halts(18, INVALID).books([0, 0, 0]).says([says]);
    assert_eq!(run.json()["accounting"]["total_microusd"], Value::Null);
    assert!(adapter.ran().ends_with("work usage"), "{}", adapter.ran());
}

#[test]
fn the_header_must_repeat_the_request_and_calls_must_be_there() {
    for (key, wrong) in [
        ("schema_version", json!(2)),
        ("run_id", json!("other")),
        ("iteration", json!(0)),
        ("phase", json!("usage")),
        ("calls", Value::Null),
    ] {
        let reply = with(reply(ROLES.map(used)), json!({key: wrong}));
        not_booked(two_calls().on("usage", &prints(reply)), "", key);
    }
}

#[test]
fn one_bad_call_keeps_the_whole_batch_from_being_booked() {
    let critic = |patch| with(used("critic"), patch);
    for (bad, says) in [
        (critic(json!({"phase": ""})), "no `phase`"),
        (critic(json!({"id": "critic"})), "starts with `r/000001/exec/`"),
        (used("builder"), "twice"),
        (critic(json!({"status": null})), "no `status`"),
        (critic(json!({"microusd": null})), "`actual` but has no `microusd`"),
        (critic(json!({"microusd": -1})), "negative"),
        (critic(json!({"tokens": -1})), "negative"),
        (critic(json!({"status": "unknown"})), "`unknown` but has `microusd`"),
        (with(skipped("critic"), json!({"microusd": 1})), "`skipped` but has an amount"),
        (with(skipped("critic"), json!({"tokens": 1})), "`skipped` but has an amount"),
        (used("judge"), "was not reserved"),
        (critic(json!({"phase": "judge"})), "reserved in phase `critic`"),
    ] {
        not_booked(two_calls().uses([used("builder"), bad]), "", says);
    }
    not_booked(two_calls().uses([used("builder")]), "", "`r/000001/exec/critic` is left out");
}

#[test]
fn tokens_are_required_only_under_a_cap_on_tokens() {
    let silent = || Adapter::observed().uses([with(used("builder"), json!({"tokens": null}))]);
    not_booked(silent().metering(json!({"max_tokens": 1000})), "", "no `tokens`");
    let accounting = &silent().run("").expect(0).json()["accounting"];
    assert_eq!(accounting["total_tokens"], Value::Null);
    assert_eq!(accounting["total_microusd"], 300_000);
}

#[test]
fn strict_metering_takes_no_unknown_cost() {
    not_booked(Adapter::metered("strict").uses([unknown("builder")]), "--budget-usd 1", "strict");
}

#[test]
fn a_skipped_call_is_not_a_call() {
    for skipped in [skipped("critic"), with(skipped("critic"), json!({"microusd": 0, "tokens": 0}))]
    {
        two_calls().uses([skipped, used("builder")]).run("").expect(0).books([1, 60, 300_000]);
    }
}

#[test]
fn a_call_past_its_own_maximum_is_booked_and_then_halts() {
    let spends = |tokens, microusd| {
        let call = with(used("builder"), json!({"tokens": tokens, "microusd": microusd}));
        Adapter::observed().uses([call]).run("").books([1, tokens, microusd])
    };
    spends(100, 500_000).expect(0);
    spends(101, 500_000).halts(18, INVALID).says(["r/000001/exec/builder", "max_tokens"]);
    spends(100, 500_001).halts(18, INVALID).says(["$0.500001", "max_microusd"]);
}

#[test]
fn an_overrun_comes_before_the_cap_that_it_passes() {
    let adapter = Adapter::observed().uses([with(used("builder"), json!({"microusd": 700_000}))]);
    let run = adapter.run("--budget-usd 0.6").halts(18, INVALID).books([1, 60, 700_000]);
    assert_eq!(run.json()["failures"][1]["halt_reason"], "budget_exceeded");
}

#[test]
fn an_unusable_reply_leaves_the_reservation_pending_until_a_resume_settles_it() {
    let adapter = two_calls().on("usage", "exit 1");
    let run = adapter.run("").halts(18, "cost_anomaly/usage_unavailable");
    assert_eq!(
        run.json()["accounting"],
        json!({
            "total_calls": null, "total_tokens": null, "total_microusd": null,
            "settled_calls": 0, "settled_tokens": 0, "settled_microusd": 0,
            "unresolved_reservations": 2, "dispatch_awaiting_usage": true,
            "reported_executed_unsettled": 0,
            "calls_known": false, "tokens_known": false, "money_known": false,
        })
    );
    adapter.run("--resume").halts(18, "cost_anomaly/usage_unavailable");

    let mended = adapter.uses(ROLES.map(used));
    let run = mended.run("--resume").expect(0).books([4, 240, 1_200_000]);
    assert_eq!(run.json()["iteration"], 2);
    assert_eq!(mended.ran(), "reserve work usage usage usage reserve work usage check");
}

#[test]
fn a_second_reply_cannot_take_back_what_the_first_admitted() {
    let mut adapter = two_calls().uses([used("builder")]);
    let first = adapter.run("--once").halts(18, INVALID);
    assert_eq!(first.json()["accounting"]["reported_executed_unsettled"], 1);

    let builder = |patch| vec![with(used("builder"), patch), used("critic")];
    for calls in [
        vec![used("critic")],
        vec![skipped("builder"), used("critic")],
        vec![unknown("builder"), used("critic")],
        builder(json!({"phase": "critic"})),
        builder(json!({"microusd": 299_999})),
        builder(json!({"tokens": 59})),
        builder(json!({"tokens": null})),
    ] {
        adapter = adapter.uses(calls);
        let run = adapter.run("--once --resume");
        run.halts(18, "cost_anomaly/usage_observation_conflict").books([0, 0, 0]);
    }
    let adapter = adapter.uses(builder(json!({"microusd": 300_001})));
    adapter.run("--once --resume").halts(12, "max_iterations_reached").books([2, 120, 600_001]);
}

#[test]
fn a_mislabelled_call_can_be_put_right_but_not_made_cheaper() {
    for slip in [json!({"phase": "judge"}), json!({"id": "$prefix/judge"}), json!({"id": "a"})] {
        let adapter = Adapter::observed().uses([with(used("builder"), slip)]);
        adapter.run("--once").halts(18, INVALID);
        let cheaper = adapter.uses([skipped("builder")]);
        cheaper.run("--resume").halts(18, "cost_anomaly/usage_observation_conflict");
        cheaper.uses([used("builder")]).run("--resume").expect(12).books([1, 60, 300_000]);
    }
}
