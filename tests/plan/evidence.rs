//! The witness's upstreams, required evidence, and costs that a dollar cap must be able to tell.

use modelgov::model::WireFormat;

use crate::{ADAPTER, Project, prompt_step};

const WITNESS: &str =
    "witness: { anthropic: 'https://a.example', openai: 'https://o.example/v1' }\n";

fn step(keys: &str, top: &str) -> Project {
    Project::new(prompt_step(keys) + top)
}

fn upstream(value: &str) -> Project {
    step("", &format!("witness: {{ anthropic: {value} }}"))
}

#[test]
fn an_upstream_is_https_loopback_or_marked() {
    for (value, url) in [
        ("'https://a.example/base/'", "https://a.example/base"),
        ("'http://127.0.0.1:8080'", "http://127.0.0.1:8080"),
        ("'http://[::1]:1'", "http://[::1]:1"),
        ("'http://localhost'", "http://localhost"),
        ("{ url: 'http://a.example', allow_http: true }", "http://a.example"),
    ] {
        assert_eq!(upstream(value).plan().policy.witness[&WireFormat::Anthropic], url);
    }
    for value in ["'http://a.example'", "'http://localhost.example'", "{ url: 'http://a.example' }"]
    {
        upstream(value).refused(&["witness.anthropic", "allow_http"]);
    }
    for value in ["a.example", "'ftp://a.example'", "'https://a.example:port'"] {
        upstream(value).refused(&["not an http or https URL"]);
    }
}

#[test]
fn a_secret_in_an_upstream_is_refused_and_not_repeated() {
    for url in
        ["https://me:SECRET@a.example", "https://a.example?key=SECRET", "https://a.example#SECRET"]
    {
        let shown = upstream(&format!("'{url}'")).problems().to_string();
        assert!(shown.contains("witness.anthropic") && !shown.contains("SECRET"), "{shown}");
    }
}

#[test]
fn the_witness_needs_an_upstream_for_each_tool() {
    step("tool: gemini", WITNESS).refused(&["gemini", "witness.gemini", "witness_unavailable"]);
    step("", "witness: {}").refused(&["names no upstream"]);
}

#[test]
fn evidence_that_the_plan_cannot_get_is_refused() {
    let requiring =
        |level: &str, keys, top: &str| step(keys, &format!("{top}require_evidence: {level}"));
    requiring("wire", "model: opus", "")
        .refused(&["step `a` can get only `tool`", "add `witness`"]);
    for level in ["tool", "requested"] {
        requiring(level, "model: m1, tool: codex", "").refused(&["only `requested`"]);
    }
    requiring("wire", "", WITNESS).refused(&["leaves the model to its tool"]);
    requiring("wire", "model: 'arn:aws:x'", WITNESS).refused(&["`identities`"]);
    Project::new(format!("{ADAPTER}require_evidence: adapter")).refused(&["names no model"]);

    let vouched = format!("{WITNESS}identities: {{ 'arn:aws:x': claude-opus-4 }}\n");
    for project in [
        requiring("tool", "model: opus", ""),
        requiring("tool", "model: m1, tool: codex", WITNESS),
        requiring("wire", "model: 'arn:aws:x'", &vouched),
    ] {
        assert!(project.plan().policy.require_evidence.is_some());
    }
}

#[test]
fn a_dollar_cap_refuses_a_step_whose_cost_nothing_can_tell() {
    let capped = |keys, top: &str| step(keys, &format!("limits: {{ usd: 1 }}\n{top}"));
    let priced = "prices: { gpt-5.5: { input: 5, output: 30 } }";
    capped("tool: codex, model: gpt-5.5", "").refused(&["step `a`", "prices: { \"gpt-5.5\""]);
    capped("tool: gemini", priced).refused(&["name its model"]);
    capped("tool: codex, model: gpt-5.5, helpers: [mini-1]", priced).refused(&["\"mini-1\""]);
    assert_eq!(capped("tool: codex, model: openai/gpt-5.5", priced).plan().policy.prices.len(), 1);
    assert!(capped("model: opus", "").plan().policy.prices.is_empty(), "Claude estimates its cost");
}

#[test]
fn strict_steps_need_the_witness_and_a_price() {
    let strict = |top: &str| {
        step("model: opus", &format!("limits: {{ usd: 1 }}\nmetering: {{ mode: strict }}\n{top}"))
    };
    strict("prices: { opus: { input: 5, output: 25 } }").refused(&["add `witness`"]);
    strict(WITNESS).refused(&["worst case", "\"opus\""]);
}
