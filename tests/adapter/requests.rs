//! How a hook is started, and the exact bytes of the file that it is given.

use std::{collections::BTreeSet, fs, os::unix::fs::PermissionsExt};

use serde_json::json;

use crate::{
    support::Finish,
    support::adapter::{Adapter, Halt, prints, reply, reserved, used, with},
};

/// Workflows as Go encodes them, each with the hash of those bytes.
const PLAIN: (&str, &str) = (
    r#"{"schema_version":1,"exec":null,"check":["./a","check"],"metering":{"mode":"unmetered","usage":["./a","usage"]}}"#,
    "93cca8509cae0ba5983f65769e2e47e37a6c75c6edbe7f22dea6608b82153271",
);
const EXPLICIT: (&str, &str) = (
    r#"{"model_policy":{"mode":"explicit","task":"t","profiles":{"a":{"provider":"p","model_id":"m1","reasoning_effort":"high","capabilities":["vision"]},"z":{"provider":"p","model_id":"m2"}},"tasks":{"t":{"roles":{"critic":{"profile":"a","reason":"a\u003cb \u0026 é","requires":["vision"]}},"command":["x","{critic.model}","{critic.reasoning}"]}}},"schema_version":1,"exec":[],"check":["c"],"metering":{"mode":"unmetered","reserve":["r"],"usage":["u"],"max_calls":2}}"#,
    "8eccb479cf0cd70ab2117a64fb058c07f11fff570effb406923acaf1500f9d5d",
);

const SELECTION: &str = r#"
  "model_selection": {
    "mode": "explicit",
    "task": "t",
    "assurance": "adapter_report_required",
    "roles": [
      {
        "provider": "p",
        "model_id": "m1",
        "reasoning_effort": "high",
        "role": "critic",
        "profile": "a",
        "reason": "a<b & é",
        "capabilities": [
          "vision"
        ],
        "requires": [
          "vision"
        ]
      }
    ]
  },"#;

const RESERVATIONS: &str = r#",
  "reservations": [
    {
      "id": "r/000001/exec/zoom",
      "phase": "zoom",
      "max_microusd": 500000,
      "max_tokens": 100
    },
    {
      "model": {
        "provider": "p",
        "model_id": "m1",
        "reasoning_effort": "high"
      },
      "id": "r/000001/exec/critic",
      "phase": "critic",
      "max_microusd": 0,
      "max_tokens": 0
    }
  ]"#;

const CANDIDATE: &str = ",\n  \"candidate_id\": \"r/000001\"";

fn request(selection: &str, phase: &str, hash: &str, rest: &str) -> String {
    format!(
        "{{{selection}\n  \"schema_version\": 1,\n  \"run_id\": \"r\",\n  \"iteration\": 1,\n  \
         \"phase\": \"{phase}\",\n  \"config_hash\": \"{hash}\"{rest}\n}}"
    )
}

#[test]
fn each_request_has_exactly_these_bytes_and_is_private() {
    let model = json!({"model": {"provider": "p", "model_id": "m1", "reasoning_effort": "high"}});
    let unbounded = with(reserved("critic"), json!({"max_microusd": null, "max_tokens": null}));
    let adapter = Adapter::observed()
        .reserves([reserved("zoom"), with(unbounded, model.clone())])
        .uses([used("zoom"), with(used("critic"), model)]);
    for (name, hook) in [("r", "reserve"), ("x", "work"), ("u", "usage"), ("c", "check")] {
        adapter.script(adapter.bin.join(name), &format!("exec ./hook {hook} \"$@\""));
    }
    adapter.write("vector.json", EXPLICIT.0);
    adapter.modelgov("run --workflow vector.json --run-id r").expect(0);

    assert_eq!(adapter.ran(), "reserve work usage check");
    for (label, phase, rest) in [
        ("reserve.exec", "exec", ""),
        ("exec", "exec", RESERVATIONS),
        ("usage.exec", "exec", RESERVATIONS),
        ("check", "check", CANDIDATE),
    ] {
        let path = adapter.request_path(&format!("000001-{label}"));
        assert_eq!(adapter.read(&path).trim_end(), request(SELECTION, phase, EXPLICIT.1, rest));
        assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o777, 0o600);
    }
    assert_eq!(fs::read_dir(adapter.work.join(".modelgov/requests/r")).unwrap().count(), 4);
}

#[test]
fn without_work_only_the_check_runs() {
    let adapter = Adapter::observed();
    adapter.script("a", "exec ./hook \"$@\"");
    adapter.write("vector.json", PLAIN.0);
    adapter.modelgov("run --workflow vector.json --run-id r").expect(0);
    assert_eq!(adapter.ran(), "check");
    let written = adapter.read(adapter.request_path("000001-check"));
    assert_eq!(written.trim_end(), request("", "check", PLAIN.1, CANDIDATE));
}

#[test]
fn an_empty_reservation_is_left_out_and_earlier_requests_are_kept() {
    let adapter =
        Adapter::observed().reserves(json!([])).uses(json!([])).on("check", "test $n = 2");
    adapter.run("").expect(0).books([0, 0, 0]);
    assert_eq!(adapter.ran(), "reserve work usage check reserve work usage check");
    for (name, iteration) in [("000001-exec", 1), ("000002-usage.exec", 2)] {
        let request = adapter.request(name);
        assert_eq!((&request["iteration"], request.get("reservations")), (&json!(iteration), None));
    }
}

#[test]
fn arguments_arrive_whole_with_no_shell_and_the_request_last() {
    let hostile = "$(touch shell-ran); a  b *";
    let command = ["./hook", "work", hostile, "{builder.model}", "{builder.provider}"];
    let critic = ["{critic.model}", "{critic.reasoning}", "{critic.version}", "{critic.model}"];
    let command = [&command[..], &critic].concat();
    let adapter = Adapter::explicit()
        .set(json!({"model_policy": {"tasks": {"draw": {"command": command}}}}))
        .on("work", r#"printf '%s\n' "$@" >arguments"#);
    adapter.run("").expect(0);
    let request = adapter.request_path("000001-exec");
    assert_eq!(
        Vec::from_iter(adapter.read("arguments").lines()),
        ["work", hostile, "small-1", "acme", "large-1", "high", "v2", "large-1", &request]
    );
    assert!(!adapter.exists("shell-ran"));
}

#[test]
fn a_hook_runs_in_the_real_workdir_with_our_environment_and_no_input() {
    let adapter = Adapter::observed().on("work", "pwd -P >cwd; env >environment; cat >input");
    std::os::unix::fs::symlink(&adapter.work, adapter.root.join("link")).unwrap();
    let (never_closed, _writer) = std::io::pipe().unwrap();
    let mut run = adapter.planning("run --workdir link --run-id r");
    run.current_dir(&adapter.root).stdin(never_closed).env("PROVIDER_KEY", "inherited");
    run.env("LOOPEXEC_ATTEST_KEY", "withheld").finish().expect(0);

    assert_eq!(adapter.read("cwd").trim(), adapter.work);
    assert_eq!(adapter.read("input"), "");
    let environment = adapter.read("environment");
    let mut found = BTreeSet::from_iter(environment.lines().map(String::from));
    found.retain(|line| !line.starts_with("_=") && !line.starts_with("SHLVL="));
    let expected = [
        "GIT_CONFIG_NOSYSTEM=1".into(),
        format!("HOME={}", adapter.home),
        format!("PATH={}", adapter.bin),
        "PROVIDER_KEY=inherited".into(),
        format!("PWD={}", adapter.work),
    ];
    assert_eq!(found, expected.into());
}

#[test]
fn the_exec_flag_is_metered_and_gets_no_request() {
    let adapter = Adapter::observed().set(json!({"exec": null}));
    adapter.run("--exec 'echo \"$# arguments\" >>log'").expect(0).books([1, 60, 300_000]);
    assert_eq!(adapter.ran(), "reserve 0 arguments usage check");
}

#[test]
fn the_usage_hook_gets_its_request_although_the_work_cleaned_the_tree() {
    let usage = format!(
        "grep -q reservations \"$request\" || exit 1\n{}",
        prints(reply([used("builder")]))
    );
    let adapter = Adapter::observed().on("work", "rm -r .modelgov").on("usage", &usage);
    adapter.run("").expect(0).books([1, 60, 300_000]);
    adapter.modelgov("verify").expect(0);
}
