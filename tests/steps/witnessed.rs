//! Pointing tools at the witness, and refusing the set-ups that it cannot serve.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::{
    fake::{Project, one_step},
    support::Finish,
};

/// No fake tool sends a request, so nothing ever connects to these.
const WITNESS: &str = "witness:
  anthropic: https://a.invalid
  openai: https://o.invalid/v1
  gemini: https://g.invalid\n";

fn witnessed(tool: &str, model: &str) -> Project {
    Project::new(&format!("{WITNESS}{}", one_step(tool, &format!("model: {model}"))))
}

#[test]
fn a_tool_that_works_without_passing_the_witness_halts_the_run() {
    for tool in ["claude", "codex", "opencode", "gemini"] {
        let project = witnessed(tool, "anthropic/claude-opus-5");
        assert_eq!(project.run(19)["failure_cause"], "witness_bypassed", "{tool}");
        let launch = project.launch();
        assert!(format!("{launch:?}").contains("http://127.0.0.1:"), "{launch:?}");
        assert_eq!(launch.environment["NO_PROXY"], "127.0.0.1");
    }
}

#[test]
fn another_base_url_in_the_environment_is_refused_showing_both_and_no_secret() {
    for (tool, variable, declared) in [
        ("claude", "ANTHROPIC_BASE_URL", "https://a.invalid"),
        ("codex", "OPENAI_BASE_URL", "https://o.invalid/v1"),
        ("opencode", "ANTHROPIC_BASE_URL", "https://a.invalid"),
        ("gemini", "GOOGLE_GEMINI_BASE_URL", "https://g.invalid"),
    ] {
        let project = witnessed(tool, "anthropic/claude-opus-5");
        let mut run = project.command("run");
        let output = run.env(variable, "https://me:hunter2@other.invalid/?key=hunter2").finish();
        let output = output.expect(30).says([variable, "other.invalid", declared, "unset_env"]);
        assert!(!format!("{output:?}").contains("hunter2"));
    }
}

#[test]
fn a_base_url_that_lacks_the_tools_suffix_is_refused_with_the_one_that_works() {
    let project = witnessed("opencode", "anthropic/claude-opus-5");
    let run = |url| project.command("run").env("ANTHROPIC_BASE_URL", url).finish();
    run("https://a.invalid").expect(30).says(["for opencode is written https://a.invalid/v1;"]);
    run("https://a.invalid/v1").expect(19).says(["witness_bypassed"]);
}

#[test]
fn another_base_url_in_the_tools_settings_is_refused_naming_the_file() {
    let other = "https://other.invalid";
    let opencode = json!({ "provider": { "anthropic": { "options": { "baseURL": other } } } });
    for (tool, file, contents) in [
        (
            "claude",
            ".claude/settings.local.json",
            json!({ "env": { "ANTHROPIC_BASE_URL": other } }).to_string(),
        ),
        (
            "codex",
            "../home/.codex/config.toml",
            format!("model_provider='p'\nmodel_providers.p.base_url='{other}'"),
        ),
        ("opencode", "opencode.jsonc", format!("// Ours\n{opencode}")),
        ("gemini", ".env", format!("export GOOGLE_GEMINI_BASE_URL=\"{other}\" # ours\r\n")),
    ] {
        let project = witnessed(tool, "anthropic/claude-opus-5");
        project.write(file, contents);
        project.refuses(["witness_unavailable", other, file.trim_start_matches("../")]);
    }
}

#[test]
fn a_login_that_only_another_host_takes_is_refused_by_name() {
    for (tool, model, file, contents, host) in [
        (
            "claude",
            "opus",
            ".claude/settings.json",
            r#"{"env":{"CLAUDE_CODE_USE_BEDROCK":1}}"#,
            "Bedrock",
        ),
        ("codex", "gpt-5.5", "login", "Logged in using ChatGPT", "ChatGPT"),
        (
            "gemini",
            "pro",
            ".gemini/settings.json",
            r#"{"security":{"auth":{"selectedType":"vertex-ai"}}}"#,
            "Vertex AI",
        ),
        (
            "opencode",
            "openai/gpt-5.5",
            ".local/share/opencode/auth.json",
            r#"{"openai":{"type":"oauth"}}"#,
            "subscription",
        ),
        ("opencode", "amazon-bedrock/claude-opus-5", "unused", "", "amazon-bedrock"),
        ("opencode", "openrouter/gpt-5.5", "unused", "", "provider.openrouter.options.baseURL"),
    ] {
        let project = witnessed(tool, model);
        project.write(project.home.join(file), contents);
        project.refuses(["witness_unavailable", host]);
    }
}

#[test]
fn a_wire_format_that_the_witness_lacks_is_refused_by_name() {
    for (tool, model) in [("claude", "opus"), ("opencode", "anthropic/claude-opus-5")] {
        let step = one_step(tool, &format!("model: {model}"));
        Project::new(&format!("witness: {{ openai: 'https://o.invalid/v1' }}\n{step}"))
            .refuses(["anthropic", "witness"]);
    }
}

#[test]
fn a_token_in_an_upstreams_path_is_not_published_and_the_run_still_resumes() {
    let witness = "witness: { anthropic: 'https://a.invalid/v1/hunter2/anthropic' }\n";
    let project = Project::new(&format!("{witness}steps: [{{ id: a, command: 'true' }}]"));
    let id = project.run(0)["run_id"].as_str().unwrap().to_owned();
    let verified = project.modelgov("verify --workflow modelgov.yaml --allow-unverified");
    verified.expect(0).says(["https://a.invalid/v1/sha256:"]);
    project.modelgov("run --resume").expect(0);
    let [ledger, receipt] = ["ledger.jsonl", "receipt.json"]
        .map(|name| project.read(format!(".modelgov/runs/{id}/{name}")));
    let receipt: Value = serde_json::from_str(&receipt).unwrap();
    let statement = BASE64_STANDARD.decode(receipt["payload"].as_str().unwrap()).unwrap();
    for published in [ledger, String::from_utf8(statement).unwrap()] {
        assert!(published.contains("a.invalid") && !published.contains("hunter2"), "{published}");
    }
}
