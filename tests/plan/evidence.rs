//! The witness's upstreams, and required evidence.

use modelgov::{
    model::{Digest, Evidence, WireFormat},
    plan::published_url,
};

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
fn gateway_evidence_can_be_required_with_the_witness() {
    let requiring = |top: &str| step("model: opus", &format!("{top}require_evidence: gateway"));
    requiring("").refused(&["can get only `tool`", "add `witness`"]);
    assert_eq!(requiring(WITNESS).plan().policy.require_evidence, Some(Evidence::Gateway));
}

#[test]
fn only_the_host_and_a_well_known_path_of_an_upstream_are_published() {
    for url in [
        "https://api.anthropic.com",
        "https://chatgpt.com/backend-api/codex",
        "https://openrouter.ai/api/v1",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "http://127.0.0.1:4000/anthropic",
    ] {
        assert_eq!(published_url(url), url);
    }
    for (url, shown) in [
        ("https://gateway.example/v1/SECRET/team/anthropic", "https://gateway.example/v1"),
        ("https://gateway.example:8443/SECRET", "https://gateway.example:8443"),
        ("https://gateway.example/v1SECRET", "https://gateway.example"),
        ("https://gateway.example/sha256:SECRET", "https://gateway.example"),
    ] {
        let project = upstream(&format!("'{url}'"));
        let policy = project.plan().policy;
        assert_eq!(policy.witness[&WireFormat::Anthropic], url);
        let published = policy.published();
        let expected = format!("{shown}/sha256:{}", Digest::of(url));
        assert_eq!(published.witness[&WireFormat::Anthropic], expected);
        // An older ledger has the whole URL, and a newer one the digest.
        for recorded in [&policy, &published] {
            assert_eq!(recorded.changes(&policy), [""; 0]);
            let other = upstream(&format!("'{url}2'")).plan().policy;
            let differences = recorded.differences(&other).join("\n");
            assert!(differences.contains("witness.anthropic") && !differences.contains("SECRET"));
        }
        for command in ["models plan", "models plan --json"] {
            let output = project.sandbox.modelgov(command).expect(0).says([&*expected]);
            assert!(!output.stdout.contains("SECRET"));
        }
    }
}
