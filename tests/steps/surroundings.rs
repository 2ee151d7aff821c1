//! What a launch learns from, and leaves of, the user's own variables and settings.

use serde_json::{Value, json};

use crate::{
    fake::{Project, one_step},
    support::Finish,
};

/// The `upstream` that the last run recorded for its launch.
fn recorded_upstream(project: &Project, result: &Value) -> Option<String> {
    let id = result["run_id"].as_str().unwrap();
    let ledger = project.read(format!(".modelgov/runs/{id}/ledger.jsonl"));
    let (_, rest) = ledger.split_once(r#""upstream":""#)?;
    Some(rest.split('"').next()?.into())
}

#[test]
fn the_host_that_a_tool_calls_with_no_witness_is_recorded() {
    let gateway = "https://me:hunter2@LLM.example:8443/hunter2";
    let bedrock = ("CLAUDE_CODE_USE_BEDROCK", "1");
    let vertex = [("GOOGLE_GENAI_USE_VERTEXAI", "true"), ("GOOGLE_CLOUD_LOCATION", "global")];
    let cases: [(_, _, &[_], _); 11] = [
        ("claude", "opus", &[], Some("api.anthropic.com")),
        ("claude", "opus", &[("ANTHROPIC_BASE_URL", gateway)], Some("llm.example:8443")),
        ("claude", "opus", &[bedrock], None),
        (
            "claude",
            "opus",
            &[bedrock, ("AWS_REGION", "eu-west-1")],
            Some("bedrock-runtime.eu-west-1.amazonaws.com"),
        ),
        ("codex", "gpt-5.5", &[], None),
        ("codex", "gpt-5.5", &[("CODEX_API_KEY", "dummy")], Some("api.openai.com")),
        ("gemini", "gemini-2.5-pro", &[], Some("generativelanguage.googleapis.com")),
        ("gemini", "gemini-2.5-pro", &vertex, Some("aiplatform.googleapis.com")),
        ("opencode", "openai/gpt-5.5", &[], Some("api.openai.com")),
        ("opencode", "openai/gpt-5.5", &[("OPENAI_BASE_URL", gateway)], Some("llm.example:8443")),
        ("opencode", "acme/big", &[("OPENAI_BASE_URL", gateway)], None),
    ];
    for (tool, model, variables, host) in cases {
        let project = Project::new(&one_step(tool, &format!("model: {model}")));
        let run = project.command("run --json").envs(variables.iter().copied()).finish();
        let recorded = recorded_upstream(&project, &run.expect(0).json());
        assert_eq!(recorded.as_deref(), host, "{tool} {variables:?}");
    }
    let project = Project::new(&one_step("codex", ""));
    project.write(project.home.join("login"), "Logged in using ChatGPT");
    assert_eq!(recorded_upstream(&project, &project.run(0)).as_deref(), Some("chatgpt.com"));
}

#[test]
fn a_host_that_an_earlier_step_sets_is_the_one_recorded() {
    let project = Project::new(
        "tool: claude\nsteps: [{ id: a, command: mkdir .claude; cp new .claude/settings.json }, { id: b, prompt: Hi }]",
    );
    project.write("new", r#"{ "env": { "ANTHROPIC_BASE_URL": "https://llm.example" } }"#);
    assert_eq!(recorded_upstream(&project, &project.run(0)).as_deref(), Some("llm.example"));
}

#[test]
fn strict_metering_takes_away_what_has_no_worst_case() {
    let strict = |tool, model: &str, more_rates: &str| {
        let price = format!(
            "{{ input: 1, output: 1, max_output_tokens: 9, context_window: 99{more_rates} }}"
        );
        let project = Project::new(&format!(
            "{}limits: {{ usd: 5 }}\nmetering: {{ mode: strict }}\nprices: {{ {model}: {price} }}\n\
             witness: {{ anthropic: 'https://a.invalid', openai: 'https://o.invalid', gemini: 'https://g.invalid' }}",
            one_step(tool, &format!("model: {model}, helpers: [], workspace: write"))
        ));
        // The fake tool sends no request.
        project.run_aloud(19).says([&format!("{tool} runs without web search")]);
        project.launch()
    };
    let claude = strict("claude", "acme-1", "").settings;
    assert_eq!(claude["permissions"]["deny"], json!(["WebSearch"]));
    assert_eq!(claude["env"]["FORCE_PROMPT_CACHING_5M"], "1");
    for (model, rates) in [("acme-1", ", cache_write_1h: 2"), ("claude-opus-4-7", "")] {
        assert_eq!(
            strict("claude", model, rates).settings["env"].get("FORCE_PROMPT_CACHING_5M"),
            None
        );
    }
    assert!(strict("codex", "acme-1", "").has("-c web_search=disabled"));
    strict("gemini", "acme-1", "");
}

#[test]
fn a_list_of_unproxied_hosts_in_claudes_settings_gains_the_witness() {
    let witness = "witness: { anthropic: 'https://a.invalid' }";
    let project = Project::new(&(one_step("claude", "model: opus") + witness));
    project.write(".claude/settings.json", r#"{ "env": { "NO_PROXY": "corp.example" } }"#);
    project.run(19);
    assert_eq!(project.launch().settings["env"]["NO_PROXY"], "corp.example,127.0.0.1");
}
