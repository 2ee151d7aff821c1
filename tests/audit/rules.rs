//! `verify --rules`, on runs that did not know the rules.

use crate::{
    support::{PROJECT, Sandbox},
    team::{KEYS, branch, governed},
};

/// The `rules` claims about a stored run, each as `RESULT KEY`, with `?` if it is not shown.
fn claims(run: &str, rules: &str) -> Vec<String> {
    let (sandbox, run) = (Sandbox::new(), format!("{PROJECT}/tests/audit/stored/format-1/{run}"));
    sandbox.write("rules.yaml", rules);
    let line = format!("verify --json {run} --trust {run}/signer.pub.pem --rules rules.yaml");
    let result = sandbox.modelgov(&line).json();
    let all = result["runs"][0]["claims"].as_array().unwrap().iter();
    let summary = |claim: &serde_json::Value| {
        let (key, detail) = claim["detail"].as_str().unwrap().split_once(": ").unwrap();
        let mark = if detail.starts_with("not shown") { "?" } else { "" };
        format!("{} {key}{mark}", claim["result"].as_str().unwrap())
    };
    all.filter(|claim| claim["claim"] == "rules").map(summary).collect()
}

#[test]
fn each_key_is_judged_apart_on_a_run_of_format_1() {
    let any = "models: [opus, sonnet, haiku]\nupstreams: ['https://api.anthropic.com']\n\
        require_evidence: wire\nisolation: basic\nprotected: [x]";
    let expected = [
        "proved models",
        "failed upstreams?",
        "failed require_evidence",
        "failed isolation",
        "failed protected?",
    ];
    assert_eq!(claims("steps", any), expected);
    for (run, rules, claim) in [
        ("helper", "models: [opus, sonnet]", "failed models"),
        ("witnessed", "require_evidence: wire", "proved require_evidence"),
        ("witnessed", "upstreams: ['https://api.anthropic.com']", "failed upstreams"),
        ("steps", "efforts: [low, medium, high]", "failed efforts?"),
        ("usage-pending", "models: [opus, sonnet, haiku]", "failed models?"),
        ("continuation", "models: [opus, sonnet, haiku]", "failed models?"),
    ] {
        assert_eq!(claims(run, rules).last().unwrap(), claim, "{run}");
    }
}

#[test]
fn a_range_is_held_to_them_and_its_diff_to_their_patterns() {
    let sandbox = branch();
    governed(&sandbox, "r1", "echo 1 >>a; mkdir ci; echo 1 >ci/job");
    for (rules, what, code, words) in [
        ("models: [opus, sonnet, haiku]\nprotected: [b]", "--range main..work", 0, "no such file"),
        ("models: [gpt-5.5]", "--range main..work", 13, "run r1: models: the model is"),
        ("protected: ['ci/**']", "--range main..work --allow-uncovered", 13, "ci/job changed"),
        ("protected: [ci]", "--base main --commit work", 13, "ci/job changed"),
        ("protected: [b]", "--base main --commit work", 0, "no such file"),
        ("protected: [b]", "--commit work", 13, "not shown"),
    ] {
        sandbox.write("../rules.yaml", rules);
        let line = format!("verify --trust {KEYS} --rules ../rules.yaml {what}");
        sandbox.modelgov(&line).expect(code).says([words]);
    }
}
