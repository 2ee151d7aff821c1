//! What makes a reply usable at all, for the reserve and the usage hook alike.

use serde_json::json;

use crate::support::adapter::{Adapter, Halt, prints, reply};

const SOUND: &str = r#"{"schema_version":1,"run_id":"r","iteration":1,"phase":"exec","calls":[]}"#;

fn idle() -> Adapter {
    Adapter::observed().reserves(json!([])).uses(json!([]))
}

/// Both hooks must be refused for `script`, with a message that holds `says`.
#[track_caller]
fn unusable(script: &str, flags: &str, says: &str) {
    for (hook, cause, ran) in [
        ("reserve", "cost_anomaly/reservation_unavailable", "reserve"),
        ("usage", "cost_anomaly/usage_unavailable", "reserve work usage"),
    ] {
        let adapter = idle().on(hook, script);
        adapter.run(flags).halts(18, cause).says([hook, says]);
        assert_eq!(adapter.ran(), ran, "{script}");
    }
}

fn echo(text: &str) -> String {
    format!("printf %s '{text}'")
}

#[test]
fn a_reply_is_one_strict_json_object() {
    let nested = format!("{}{}", "[".repeat(10_000), "]".repeat(10_000));
    for (text, says) in [
        (String::new(), "nothing"),
        (format!("loading...\n{SOUND}"), "nothing before it"),
        (format!("{SOUND}\n{SOUND}"), "line 2"),
        (SOUND.replace("calls", "cals"), "cals"),
        (SOUND.replace("[]", r#"[{},{"id":3.0}]"#), "calls[1].id: invalid type"),
        (SOUND.replace("[]", r#"[],"calls":[]"#), "duplicate"),
        (SOUND.replace("[]", r#"[],"Calls":[]"#), "alls"),
        (SOUND.replace("[]", r#"[{"id":"a","cost":1}]"#), "cost"),
        (SOUND.replace("[]", r#"[{"id":"a","id":"b"}]"#), "duplicate"),
        (SOUND.replace("[]", r#"[{"model":{"model_id":"a","name":"b"}}]"#), "name"),
        (SOUND.replace(r#"tion":1"#, r#"tion":1.0"#), "1.0"),
        (SOUND.replace(r#"tion":1"#, r#"tion":9223372036854775808"#), "9223372036854775808"),
        (SOUND.replace("[]", &nested), "line 1"),
        (r#"[1,"r",1,"exec",[]]"#.into(), "one JSON object"),
    ] {
        unusable(&echo(&text), "", says);
    }
}

#[test]
fn a_sound_reply_does_not_count_if_its_hook_fails() {
    let sound = echo(SOUND);
    unusable(&format!("{sound}; exit 3"), "", "3");
    unusable(&format!("{sound}; kill -9 $$"), "", "signal");
    unusable(&format!("{sound}; sleep 60"), "--command-timeout 2s", "time");
}

#[test]
fn a_reply_may_fill_one_mebibyte_and_no_more() {
    let padded = |size: usize| format!("{}; yes '' | head -c {}", echo(SOUND), size - SOUND.len());
    idle().on("reserve", &padded(1 << 20)).on("usage", &padded(1 << 20)).run("").expect(0);
    unusable(&padded((1 << 20) + 1), "", "1 MiB");
    unusable("yes", "", "1 MiB");
}

#[test]
fn warnings_on_stderr_do_not_void_a_reply() {
    let noisy =
        format!("yes DeprecationWarning | head -c 2000000 >&2\n{}", prints(reply(json!([]))));
    idle().on("reserve", &noisy).on("usage", &noisy).run("").expect(0);
}

#[test]
fn a_failing_hooks_words_are_shown_and_not_published() {
    let adapter = idle().on("reserve", "echo 'key sk-12345 was refused' >&2; exit 1");
    adapter.run_for_a_person("").expect(18).says(["sk-12345 was refused"]);
    assert!(!adapter.read(".modelgov/runs/r/ledger.jsonl").contains("sk-12345"));
}

#[test]
fn replies_that_loopexec_accepts_are_accepted() {
    let call = r#"[{"id":"r/000001/exec/a","phase":"a","model":null,"max_tokens":null}]"#;
    let reserve = SOUND.replace("[]", &format!(r#"{call},"enforced":null"#));
    let usage = SOUND.replace("[]", &call.replace("max_tokens", r#"status":"skipped","microusd"#));
    let untagged = |text: &str| text.replace("calls", "Calls").replace(r#""id""#, r#""ID""#);
    for (reserve, usage) in [(untagged(&reserve), untagged(&usage)), (reserve, usage + "\r\n")] {
        idle().on("reserve", &echo(&reserve)).on("usage", &echo(&usage)).run("").expect(0);
    }
}
