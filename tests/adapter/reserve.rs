//! The rules for a reservation, in the order that they are applied.

use serde_json::{Value, json};

use crate::support::adapter::{
    Adapter, Halt, ROLES, as_planned, prints, reply, reserved, used, with,
};

const INVALID: &str = "cost_anomaly/reservation_denied";
const UNAFFORDABLE: &str = "budget_exceeded/reservation_denied";

#[track_caller]
fn denied(adapter: Adapter, flags: &str, why: &str, says: &str) {
    adapter.run(flags).halts(18, why).books([0, 0, 0]).says([says]);
    assert_eq!(adapter.ran(), "reserve");
}

#[test]
fn the_header_must_repeat_the_request_and_calls_must_be_there() {
    for (key, wrong) in [
        ("schema_version", json!(2)),
        ("run_id", json!("other")),
        ("iteration", json!(2)),
        ("phase", json!("reserve")),
        ("calls", Value::Null),
    ] {
        let mut differing = reply([reserved("builder")]);
        let missing = with(differing.clone(), json!({key: null}));
        differing[key] = wrong;
        for reply in [differing, missing] {
            denied(Adapter::observed().on("reserve", &prints(reply)), "", INVALID, key);
        }
    }
}

#[test]
fn each_call_needs_a_phase_an_id_of_its_own_and_no_negative_maximum() {
    for (patch, says) in [
        (json!({"phase": ""}), "no `phase`"),
        (json!({"id": "r/000002/exec/a"}), "starts with `r/000001/exec/`"),
        (json!({"id": "r/1/exec/a"}), "starts with `r/000001/exec/`"),
        (json!({"id": "$prefix/builder"}), "twice"),
        (json!({"max_microusd": -1}), "negative"),
        (json!({"max_tokens": -1}), "negative"),
    ] {
        let calls = [reserved("builder"), with(reserved("critic"), patch)];
        denied(Adapter::observed().reserves(calls), "", INVALID, says);
    }
}

#[test]
fn a_settled_id_cannot_be_reserved_again() {
    let fixed = with(reserved("builder"), json!({"id": "r/000001/exec/builder"}));
    let adapter = Adapter::observed().reserves([fixed]).on("check", "false");
    adapter.run("").halts(18, INVALID).books([1, 60, 300_000]);
    assert_eq!(adapter.ran(), "reserve work usage check reserve");
}

#[test]
fn only_strict_metering_needs_the_bounds_enforced() {
    let unenforced = prints(reply([reserved("builder")]));
    let strict = Adapter::metered("strict").on("reserve", &unenforced);
    denied(strict, "--budget-usd 1", INVALID, "enforced");
    Adapter::observed().on("reserve", &unenforced).run("--budget-usd 1").expect(0);
}

#[test]
fn an_exact_fit_passes_and_one_unit_less_does_not() {
    let two = || Adapter::observed().reserves(ROLES.map(reserved)).uses(ROLES.map(used));
    two().metering(json!({"max_calls": 2, "max_tokens": 200})).run("--budget-usd 1").expect(0);
    denied(two(), "--budget-usd 0.999999", UNAFFORDABLE, "$0.999999");
    denied(two().metering(json!({"max_calls": 1})), "", UNAFFORDABLE, "calls");
    denied(two().metering(json!({"max_tokens": 199})), "", UNAFFORDABLE, "199 tokens");
}

#[test]
fn what_was_used_and_not_what_was_reserved_counts_against_the_next_reservation() {
    for (metering, flags) in [
        (json!({}), "--budget-usd 0.8"),
        (json!({"max_calls": 2}), ""),
        (json!({"max_tokens": 160}), ""),
    ] {
        let adapter = Adapter::observed().metering(metering).on("check", "false");
        let run = adapter.run(flags).halts(18, UNAFFORDABLE).books([2, 120, 600_000]);
        assert_eq!(run.json()["iteration"], 3);
    }
}

#[test]
fn a_spent_cap_denies_even_a_call_that_names_no_maximum() {
    let unbounded = with(reserved("builder"), json!({"max_microusd": null}));
    let adapter = Adapter::observed().reserves([unbounded]).on("check", "false");
    adapter.run("--budget-usd 0.3").halts(18, UNAFFORDABLE).books([1, 60, 300_000]);
}

#[test]
fn maxima_cannot_overflow_their_way_under_a_cap() {
    let huge = |phase| with(reserved(phase), json!({"max_microusd": i64::MAX}));
    let calls = [huge("a"), huge("b"), with(reserved("c"), json!({"max_microusd": 3}))];
    denied(Adapter::observed().reserves(calls), "--budget-usd 1", UNAFFORDABLE, "$1.00");
}

#[test]
fn drift_comes_before_an_invalid_reply_and_that_before_a_cap() {
    let [builder, critic] = ROLES.map(|role| as_planned(reserved(role)));
    let invalid = with(builder, json!({"id": "elsewhere"}));
    let swapped = with(critic.clone(), json!({"model": {"model_id": "other"}}));
    let capped = || Adapter::explicit().metering(json!({"max_calls": 1}));

    let run = capped().reserves([invalid.clone(), swapped]).run("");
    assert_eq!(run.causes(), ["model_reservation_mismatch", "reservation_denied"]);
    run.halts(19, "model_drift_detected/model_reservation_mismatch");
    denied(capped().reserves([invalid, critic]), "", INVALID, "elsewhere");
}

#[test]
fn a_denied_reservation_does_not_use_up_an_iteration() {
    let adapter = Adapter::observed().reserves([with(reserved("builder"), json!({"phase": ""}))]);
    adapter.run("--once").halts(18, INVALID);
    let mended = adapter.reserves([reserved("builder")]);
    mended.run("--once --resume").expect(0).books([1, 60, 300_000]);
}
