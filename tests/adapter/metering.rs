//! The three modes, the caps and the cost-spike rule.

use serde_json::{Value, json};

use crate::support::adapter::{Adapter, Halt, prints, reply, reserved, unknown, used, with};

fn unreserved() -> Adapter {
    Adapter::observed().metering(json!({"reserve": null})).on("check", "false")
}

fn unbounded() -> Value {
    with(reserved("builder"), json!({"max_microusd": null, "max_tokens": null}))
}

#[test]
fn a_mode_that_cannot_keep_its_promise_is_refused_before_any_hook() {
    for (adapter, flags, says) in [
        (Adapter::metered("strict"), "", "usd"),
        (Adapter::metered("unmetered"), "--budget-usd 1", "unmetered"),
        (unreserved().metering(json!({"mode": "strict"})), "--budget-usd 1", "reserve"),
        (unreserved().metering(json!({"max_calls": 1})), "", "reserve"),
        (unreserved().metering(json!({"max_tokens": 1})), "", "reserve"),
        (Adapter::explicit().metering(json!({"reserve": null})), "", "reserve"),
        (Adapter::metered("unmetered").metering(json!({"usage": null})), "", "usage"),
        (Adapter::observed().metering(json!({"mode": null})), "", "mode"),
    ] {
        adapter.run(flags).halts(30, "workspace_invalid").says([says]);
        assert_eq!(adapter.ran(), "");
    }
}

#[test]
fn strict_metering_stops_while_the_worst_case_could_pass_the_cap() {
    let adapter = Adapter::metered("strict").on("check", "false");
    let run = adapter.run("--budget-usd 1");
    run.halts(18, "budget_exceeded/reservation_denied").books([2, 120, 600_000]);
}

#[test]
fn without_a_reserve_hook_the_cap_is_seen_afterwards() {
    let reached = unreserved();
    let run = reached.run("--budget-usd 0.6");
    run.halts(18, "budget_exceeded/observed_allowance_exhausted").books([2, 120, 600_000]);
    assert_eq!(reached.ran(), "work usage check work usage check");

    let passed = unreserved();
    let run = passed.run("--budget-usd 0.599999");
    run.halts(18, "budget_exceeded/usage_invalid_or_limit").books([2, 120, 600_000]);
    assert_eq!(passed.ran(), "work usage check work usage");
}

#[test]
fn unmetered_money_is_unknown_and_tokens_still_bind() {
    for call in [unknown("builder"), used("builder")] {
        let adapter = Adapter::metered("unmetered").uses([call]).on("check", "false");
        let run = adapter.metering(json!({"max_tokens": 159})).run("");
        let accounting = &run.halts(18, "budget_exceeded/reservation_denied").json()["accounting"];
        assert_eq!(accounting["total_tokens"], 60);
        assert_eq!(accounting["total_microusd"], Value::Null);
        assert_eq!(accounting["money_known"], false);
    }
}

#[test]
fn an_unknown_cost_counts_at_its_maximum_against_a_cap() {
    let adapter = Adapter::observed().uses([unknown("builder")]).on("check", "false");
    let run = adapter.run("--budget-usd 1.4").halts(18, "budget_exceeded/reservation_denied");
    assert_eq!(run.books([2, 120, 0]).json()["accounting"]["total_microusd"], Value::Null);
}

#[test]
fn an_unknown_cost_with_no_maximum_halts_only_under_a_cap() {
    for reservation in [unbounded(), with(unbounded(), json!({"max_microusd": 0}))] {
        let adapter =
            || Adapter::observed().reserves([reservation.clone()]).uses([unknown("builder")]);
        adapter().run("").expect(0);
        adapter().run("--budget-usd 100").halts(18, "cost_anomaly/cost_unknown").books([1, 60, 0]);
    }
}

#[test]
fn an_omitted_maximum_is_no_bound_except_on_strict_dollars() {
    Adapter::observed().reserves([unbounded()]).run("").expect(0).books([1, 60, 300_000]);
    let capped = Adapter::observed().reserves([unbounded()]).metering(json!({"max_tokens": 59}));
    capped.run("").halts(18, "budget_exceeded/usage_invalid_or_limit").books([1, 60, 300_000]);

    let strict = Adapter::metered("strict").reserves([unbounded()]).run("--budget-usd 1");
    strict.halts(18, "cost_anomaly/usage_invalid_or_limit").says(["max_microusd"]);
}

/// An adapter whose iterations cost these micro-dollars, and whose check passes on the last.
fn costing(costs: &str) -> Adapter {
    let usage = prints(reply([with(used("builder"), json!({"microusd": "#1"}))]));
    unreserved()
        .on("usage", &format!("set -- {costs}; shift $((n - 1))\n{usage}"))
        .on("check", &format!("set -- {costs}; test $n = $#"))
}

#[test]
fn ordinary_variation_is_no_spike() {
    costing("300000 310000 300000 320000").run("").expect(0).books([4, 240, 1_230_000]);
    costing("100000 100000 100000 100001").run("").expect(0).books([4, 240, 400_001]);
    costing("300000 300000 30000000").run("").expect(0).books([3, 180, 30_600_000]);
}

#[test]
fn a_spike_is_booked_and_halts_once() {
    let adapter = costing("300000 300000 300000 30000000 300000");
    let run = adapter.run("").halts(18, "cost_anomaly/usage_invalid_or_limit");
    run.books([4, 240, 30_900_000]).says(["$30.00", "$0.30"]);
    adapter.run("--resume").expect(0).books([5, 300, 31_200_000]);
}

#[test]
fn sigma_sets_how_far_out_a_spike_must_be() {
    let uneven = || costing("100000 100000 1000000 2000000");
    uneven().run("").halts(18, "cost_anomaly/usage_invalid_or_limit");
    uneven().metering(json!({"sigma": 4})).run("").expect(0);
}
