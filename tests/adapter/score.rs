//! The score hook's request and reply.

use serde_json::{Value, json};

use crate::support::adapter::{Adapter, Halt, prints, with};

fn scored(patch: Value) -> Adapter {
    let reply = json!({
        "schema_version": 1, "run_id": "r", "iteration": "#n", "candidate_id": "r/00000$n",
        "reviewed": true, "technical": true, "value": 9,
    });
    let rule = json!({
        "command": ["./hook", "score"], "direction": "maximize", "min": 0, "max": 10,
        "target": 9, "min_improvement": 0.1, "tolerance": 0, "patience": 5,
    });
    Adapter::observed().set(json!({"score": rule})).on("score", &prints(with(reply, patch)))
}

fn broken() -> Value {
    json!({"technical": false, "reviewed": false, "value": null})
}

#[test]
fn the_score_runs_last_and_is_asked_about_what_was_checked() {
    let adapter = scored(json!({"veto": false}));
    adapter.run("").expect(0);
    assert_eq!(adapter.ran(), "reserve work usage check score");
    let check = adapter.request("000001-check");
    assert_eq!(adapter.request("000001-score"), with(check, json!({"phase": "score"})));
}

#[test]
fn success_needs_both_the_check_and_the_score() {
    for (patch, check) in [
        (json!({}), "false"),
        (broken(), "false"),
        (json!({"veto": true}), "true"),
        (json!({"value": 8.9}), "true"),
    ] {
        let adapter = scored(patch).on("check", check);
        adapter.run("--once").halts(12, "max_iterations_reached");
        assert!(adapter.ran().ends_with("check score"));
    }
}

#[test]
fn a_reply_that_is_incomplete_or_contradicts_itself_is_no_evidence() {
    let required =
        ["schema_version", "run_id", "iteration", "candidate_id", "reviewed", "technical"];
    let missing = required.map(|key| (json!({key: null}), "true"));
    let unsound = [
        (json!({"candidate_id": "r/000002"}), "true"),
        (json!({"iteration": 2}), "true"),
        (json!({"phase": "score"}), "true"),
        (json!({"value": null}), "true"),
        (json!({"value": 10.5}), "true"),
        (json!({"value": -0.5}), "true"),
        (json!({"reviewed": false}), "true"),
        (broken(), "true"),
        (json!({"technical": false, "value": null}), "false"),
        (json!({"technical": false, "reviewed": false}), "false"),
    ];
    for (patch, check) in missing.into_iter().chain(unsound) {
        let run = scored(patch).on("check", check).run("");
        run.halts(13, "objective_unverified/score_evidence_invalid").books([1, 60, 300_000]);
    }
}
