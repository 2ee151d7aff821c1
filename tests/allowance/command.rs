//! `modelgov budget`: its output and exit codes.

use serde_json::json;

use crate::support::{Output, Sandbox};

pub const POLICY: &str =
    r#"{"schema_version":1,"scope":"s1","max_calls":2,"phase_limits":{"builder":1,"critic":1}}"#;

pub fn with_policy(policy: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("policy.json", policy);
    sandbox
}

/// Runs `modelgov budget`, with the workdir as the store.
pub fn budget(sandbox: &Sandbox, line: &str) -> Output {
    sandbox.modelgov(&format!("budget {line} --store-dir '{}' --policy policy.json", sandbox.work))
}

#[test]
fn slots_are_taken_until_none_is_left() {
    let sandbox = with_policy(POLICY);
    assert_eq!(budget(&sandbox, "status --json").expect(0).json()["budget_scope"]["remaining"], 2);
    assert!(!sandbox.exists("s1"), "looking pins nothing");

    let first = budget(&sandbox, "reserve --json --phase builder --call-id a/1").expect(0).json();
    assert_eq!(first["status"], "reserved");
    assert_eq!(
        first["budget_scope"],
        json!({
            "scope": "s1", "max_calls": 2, "used": 1, "remaining": 1,
            "phase_remaining": {"builder": 0, "critic": 1},
            "reservation": sandbox.work.join("s1/calls/call-000001.json"),
        })
    );
    for (id, reason) in [("a/1", "cost_anomaly"), ("b/1", "budget_exceeded")] {
        let denied = budget(&sandbox, &format!("reserve --json --phase builder --call-id {id}"));
        assert_eq!(denied.expect(18).json()["halt_reason"], reason);
    }
    budget(&sandbox, "reserve --phase critic --call-id b/1").expect(0).says(["0 of 2 calls left"]);
    budget(&sandbox, "status --json").expect(0).says([r#""used":2"#, r#""remaining":0"#]);
}

#[test]
fn an_adapter_can_claim_dollars_and_tokens() {
    let sandbox = with_policy(POLICY.replace("}}", r#"},"max_usd":0.3,"max_tokens":50}"#));
    let reserve = |more| budget(&sandbox, &format!("reserve --call-id {more}"));
    reserve("a --phase builder --tokens 1").expect(30).says(["max_usd", "--usd"]);
    reserve("a --phase builder --usd 0.1").expect(30).says(["max_tokens", "--tokens"]);
    reserve("a --phase builder --usd 0.1 --tokens 20")
        .expect(0)
        .says(["$0.20 of $0.30", "30 of 50"]);
    reserve("b --phase critic --usd 0.200001 --tokens 1").expect(18).says(["$0.20 of $0.30 left"]);
    let last = reserve("b --phase critic --usd 0.2 --tokens 30 --json").expect(0).json();
    assert_eq!(
        last["budget_scope"]["microusd"],
        json!({"max": 300_000, "used": 300_000, "remaining": 0})
    );
}

#[test]
fn a_bad_policy_is_20_and_says_why() {
    for (from, to, says) in [
        (r#"version":1"#, r#"version":2"#, "schema_version: must be 1"),
        ("s1", "../s1", "not a valid name"),
        (r#"calls":2"#, r#"calls":1000001"#, "at most 1000000"),
        (r#"calls":2"#, r#"calls":-1"#, "policy.json:1: max_calls"),
        (r#"builder":1"#, r#"builder":3"#, "phase_limits.builder"),
        (r#""builder":1,"critic":1"#, "", "at least one phase"),
        ("critic", "builder", "phase_limits.builder"),
        ("max_calls", "max_call", "did you mean `max_calls`"),
        ("}}", r#"},"max_usd":0.0000001}"#, "six decimals"),
        ("}}", r#"},"max_usd":"n/a"}"#, "policy.json:1: max_usd"),
        ("}}", "},}", "trailing comma"),
    ] {
        let sandbox = with_policy(POLICY.replace(from, to));
        budget(&sandbox, "status").expect(20).says(["policy.json", says]);
    }
}

#[test]
fn a_policy_reads_the_same_however_it_was_saved() {
    let text = format!("\u{feff}{}\r\n", POLICY.replace(',', ",\r\n"));
    let sandbox = with_policy(&text);
    budget(&sandbox, "reserve --phase builder --call-id a").expect(0);
    sandbox.write("policy.json", Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)));
    budget(&sandbox, "status").expect(0).says(["1 of 2 calls left"]);
}

#[test]
fn a_bad_store_id_or_phase_is_30_and_takes_nothing() {
    let sandbox = with_policy(POLICY);
    budget(&sandbox, "reserve --phase judge --call-id a").expect(30).says(["builder, critic"]);
    budget(&sandbox, "reserve --phase builder --call-id 'a b'").expect(30).says(["not a call id"]);
    for store in [".".into(), sandbox.work.join("absent")] {
        let line = format!("budget status --policy policy.json --store-dir '{store}'");
        sandbox.modelgov(&line).expect(30).says(["absolute path of an existing directory"]);
    }
    sandbox.modelgov("budget status --policy policy.json --store-url-env UNSET").expect(30);
    sandbox.modelgov("budget status --policy policy.json").expect(2).says(["--store-dir"]);
    assert!(!sandbox.exists("s1") && !sandbox.exists("absent"));
}
