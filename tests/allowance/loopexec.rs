//! Sharing a directory with LoopExec, and what happens when it is damaged.

use std::fs;

use modelgov::{
    allowance::{Allowance, Call, Claim, Location},
    model::{Digest, Spend},
};
use serde_json::{Value, json};

use crate::{
    command::{POLICY, budget, with_policy},
    rules::{claim, policy},
    support::Sandbox,
};

/// `POLICY` is written exactly as Go encodes it, so its digest is the `policy_hash`.
fn slot(policy: &str, id: &str, phase: &str) -> Value {
    json!({"schema_version": 1, "scope": "s1", "policy_hash": Digest::of(policy), "call_id": id, "phase": phase})
}

fn slot_file(number: u32) -> String {
    format!("s1/calls/call-{number:06}.json")
}

fn roomy() -> String {
    POLICY.replace(":2", ":9").replace(r#"builder":1"#, r#"builder":9"#)
}

/// A store in which LoopExec has taken `slots` slots.
fn used_by_loopexec(slots: u32) -> Sandbox {
    let sandbox = with_policy(roomy());
    sandbox.write("s1/policy.json", roomy());
    for n in 1..=slots {
        sandbox.write(slot_file(n), slot(&roomy(), &format!("old/{n}"), "builder").to_string());
    }
    sandbox
}

fn read_json(sandbox: &Sandbox, path: &str) -> Value {
    serde_json::from_str(&sandbox.read(path)).unwrap()
}

#[test]
fn our_files_are_loopexecs_files() {
    let sandbox = with_policy(POLICY.replace("}}", r#"},"max_usd":1}"#));
    budget(&sandbox, "reserve --phase critic --call-id a/1 --usd 0.5").expect(0);
    assert_eq!(
        read_json(&sandbox, "s1/policy.json"),
        serde_json::from_str::<Value>(POLICY).unwrap()
    );
    assert_eq!(read_json(&sandbox, &slot_file(1)), slot(POLICY, "a/1", "critic"));
    assert_eq!(fs::read_dir(sandbox.work.join("s1/calls")).unwrap().count(), 1);
}

#[test]
fn any_id_that_a_run_claims_becomes_one_that_loopexec_can_read() {
    let sandbox = Sandbox::new();
    let allowance =
        Allowance::open(&Location::Directory(sandbox.work.clone()), policy("s1")).unwrap();
    let ids = ["é a".into(), "è a".into(), "x".repeat(300), "x".repeat(301)];
    let calls = ids.map(|id| Call { id, phase: "builder".into() }).into();
    allowance.claim(&Claim { calls, ..claim("1", &[], 1, 1) }).unwrap();
    // The audit holds every slot to LoopExec's pattern.
    assert_eq!(allowance.status().unwrap().used, 4);
}

#[test]
fn an_existing_store_carries_on_and_later_slots_are_noticed() {
    let sandbox = used_by_loopexec(2);
    budget(&sandbox, "reserve --phase builder --call-id old/2").expect(18).says(["already has"]);
    budget(&sandbox, "reserve --phase builder --call-id new/1").expect(0).says(["6 of 9"]);
    sandbox.write(slot_file(4), slot(&roomy(), "old/4", "critic").to_string());
    budget(&sandbox, "reserve --phase critic --call-id new/2").expect(18).says(["exhausted"]);
    budget(&sandbox, "reserve --phase builder --call-id old/4").expect(18).says(["already has"]);
}

#[test]
fn a_cap_can_be_added_to_a_loopexec_store_and_says_what_it_leaves_out() {
    let sandbox = used_by_loopexec(2);
    budget(&sandbox, "status").expect(0);
    sandbox.write("policy.json", roomy().replace("}}", r#"},"max_usd":1}"#));
    let status = budget(&sandbox, "reserve --json --phase builder --call-id a --usd 1").expect(0);
    assert_eq!(status.json()["budget_scope"]["unmetered_calls"], 2);
}

#[test]
fn a_claim_reads_no_old_slot_and_status_reads_them_all() {
    let sandbox = used_by_loopexec(3);
    budget(&sandbox, "status").expect(0);
    sandbox.write(slot_file(1), "{");
    budget(&sandbox, "reserve --phase builder --call-id a").expect(0).says(["5 of 9"]);
    budget(&sandbox, "status").expect(18).says(["damaged", "call-000001.json"]);
}

#[test]
fn a_damaged_loopexec_store_is_refused_with_the_place() {
    for (number, contents, says) in [
        (2, String::new(), "call-000002.json"),
        (2, "null".into(), "call-000002.json"),
        (2, slot(POLICY, "x", "builder").to_string(), "not a slot of this policy"),
        (2, slot(&roomy(), "old/1", "builder").to_string(), "an earlier slot has the call id"),
        (5, slot(&roomy(), "x", "builder").to_string(), "slots end at number 3"),
    ] {
        let sandbox = used_by_loopexec(3);
        sandbox.write(slot_file(number), contents);
        budget(&sandbox, "reserve --phase builder --call-id a").expect(18).says(["damaged", says]);
        assert!(!sandbox.exists(slot_file(4)));
    }
}

#[test]
fn deleting_a_record_gives_nothing_back() {
    for file in [slot_file(1).as_str(), "s1/policy.json", "s1/modelgov/tally.json"] {
        let sandbox = with_policy(POLICY);
        budget(&sandbox, "reserve --phase builder --call-id a").expect(0);
        fs::remove_file(sandbox.work.join(file)).unwrap();
        budget(&sandbox, "reserve --phase critic --call-id b").expect(18).says([file, "missing"]);
    }
}

#[test]
fn a_store_that_is_emptied_under_a_run_does_not_become_a_fresh_allowance() {
    let sandbox = Sandbox::new();
    let allowance =
        Allowance::open(&Location::Directory(sandbox.work.clone()), policy("s1")).unwrap();
    allowance.claim(&claim("1", &["builder"], 1, 1)).unwrap();
    fs::remove_dir_all(sandbox.work.join("s1")).unwrap();
    let settled = allowance.settle("here", "1", Spend::default());
    for outcome in [settled, allowance.claim(&claim("2", &["builder"], 1, 1)).map(drop)] {
        assert!(outcome.unwrap_err().to_string().contains("fell from 1 to 0"));
    }
    assert!(!sandbox.exists("s1"));
}
