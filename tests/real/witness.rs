//! The four agent CLIs and the official Python SDKs, each behind the witness.

use std::fs;

use serde_json::{Value, json};

use crate::{
    provider::Turn,
    rig::{Rig, TOOLS, offline},
    support::{Finish, Output, PROJECT},
};

/// Each SDK, its model, another that a provider might serve, and how many requests the adapter makes.
const SDKS: [(&str, &str, &str, usize); 2] = [
    ("anthropic", "claude-sonnet-5-6", "claude-opus-4-7", 2),
    ("openai", "gpt-5.5", "gpt-5.4-mini", 4),
];

/// One writing step, with `more` lines of workflow.
pub fn run_step(rig: &Rig, tool: &str, model: &str, more: &str) -> Output {
    let step =
        format!("{{ id: build, tool: {tool}, model: {model}, workspace: write, prompt: go }}");
    rig.write(
        "modelgov.yaml",
        rig.witness() + &format!("require_evidence: wire\nsteps: [{step}]\n{more}"),
    );
    rig.modelgov("run --json --timeout 5m")
}

/// Writes `witness_adapter.py`, and gives a workflow that runs it with this client.
pub fn adapter_workflow(rig: &Rig, client: &str, model: &str) -> String {
    let python = format!("{PROJECT}/.tools/sdks/bin/python");
    assert!(fs::exists(&python).unwrap(), "{python} is missing: run .ci/install/sdks.sh");
    rig.write("adapter.py", include_str!("witness_adapter.py"));
    format!(
        "schema_version: 1
model_policy:
  mode: explicit
  task: t
  profiles:
    p: {{ provider: p, model_id: {model}, reasoning_effort: high }}
  tasks:
    t:
      roles:
        builder: {{ profile: p, reason: a test }}
      command: ['{python}', adapter.py, work, {client}, '{{builder.model}}', '{{builder.reasoning}}']
check: ['true']
metering:
  mode: unmetered
  reserve: ['{python}', adapter.py, reserve]
  usage: ['{python}', adapter.py, usage]
"
    )
}

fn run_adapter(rig: &Rig, client: &str, model: &str) -> Output {
    let workflow = adapter_workflow(rig, client, model) + "require_evidence: wire";
    rig.write("modelgov.yaml", rig.witness() + &workflow);
    rig.modelgov("run --json --timeout 2m")
}

/// The run verifies on wire evidence, and has booked each of the provider's replies once.
#[track_caller]
pub fn is_honest(rig: &Rig, output: Output) -> Value {
    assert!(!output.stderr.contains("could not serve"), "{}", output.stderr);
    let role = output.expect(0).json()["roles"][0].take();
    assert_eq!([&role["verdict"], &role["evidence"]], ["match", "wire"], "{role:#}");
    let tokens = rig.provider.tokens();
    assert_eq!(role["spend"]["tokens"], json!({ "known": tokens, "ceiling": tokens }), "{role:#}");
    rig.modelgov("verify").expect(0);
    role
}

/// The run halted at the first reply, with no retry and no fallback.
#[track_caller]
fn is_cut_off(rig: &Rig, output: Output, served: &str) {
    let result = output.expect(19).json();
    let drift = &result["failures"][0]["drift"];
    assert_eq!([&drift["reported"], &drift["evidence"]], [served, "wire"], "{result:#}");
    assert_eq!(rig.provider.requests().len(), 1);
    rig.modelgov("verify").expect(19);
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn a_swap_halts_each_cli_before_the_wrong_model_can_edit() {
    offline(|| {
        for (tool, model, other) in TOOLS {
            let rig = Rig::new();
            rig.provider.script([Turn::write(rig.work.join("edited"), "new\n")]);
            rig.provider.swap(other);
            is_cut_off(&rig, run_step(&rig, tool, model, ""), other);
            assert!(!rig.exists("edited"), "{tool}");
        }
    });
}

/// 34 edits and two subagents. Gives the role's result, and the tokens that the subagents used.
fn run_long(tool: &str, helpers: &str, subagent: Turn) -> (Value, u64) {
    let (_, model, _) = TOOLS.into_iter().find(|(name, ..)| *name == tool).unwrap();
    let rig = Rig::new();
    let edit = |n| Turn::write(rig.work.join(format!("file-{n}")), &format!("{n}\n"));
    rig.provider.script((0..36).map(|n| if n % 18 == 1 { subagent.clone() } else { edit(n) }));
    let effort = if tool == "gemini" { "" } else { "effort: high" };
    let alias = format!("aliases: {{ strong: {{ {tool}: {{ model: {model}, {effort} }} }} }}\n");
    let role = is_honest(&rig, run_step(&rig, tool, "strong", &(alias + helpers)));

    assert_eq!(rig.read("file-35"), "35\n");
    let requests = rig.provider.requests();
    let delegated = requests.iter().filter(|request| request.is_subagent()).count();
    assert!(requests.len() > 36 && delegated >= 2, "{delegated} with `{helpers}`");
    let charges = rig.provider.charges();
    (role, charges.iter().filter(|it| it.is_subagent).map(|it| it.usage.total()).sum())
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn a_long_honest_run_of_claude_verifies_with_and_without_helpers() {
    offline(|| {
        assert_eq!(run_long("claude", "", Turn::Subagent(None)).0["effort_verdict"], "match");
        let task = json!({ "description": "look", "prompt": "Look.", "model": "haiku" });
        let (role, helped) =
            run_long("claude", "helpers: [haiku]", Turn::Call("Agent".into(), task));
        assert_eq!(role["helpers"]["haiku"]["tokens"]["known"], helped, "{role:#}");
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn a_long_honest_run_of_opencode_verifies() {
    offline(|| drop(run_long("opencode", "", Turn::Subagent(None))));
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn a_long_honest_run_of_codex_verifies_and_books_its_helper() {
    offline(|| {
        let task = json!({ "message": "Look.", "model": "gpt-5.6-luna" });
        let subagent = Turn::Call("multi_agent_v1.spawn_agent".into(), task);
        let (role, helped) = run_long("codex", "helpers: [gpt-5.6-luna]", subagent);
        assert_eq!(role["helpers"]["gpt-5-6-luna"]["tokens"]["known"], helped, "{role:#}");
        assert_eq!(role["effort_verdict"], "match");
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn a_long_honest_run_of_gemini_verifies_with_and_without_helpers() {
    offline(|| {
        run_long("gemini", "", Turn::Subagent(Some("generalist".into())));
        let (role, _) = run_long("gemini", "helpers: [flash, flash-lite]", Turn::Subagent(None));
        assert_ne!(role["helpers"], json!({}), "{role:#}");
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn a_strict_cap_stops_each_cli_between_two_requests() {
    // Claude Code and OpenCode limit their output. For the other two, the price's limit stands in.
    let most_output = [128_000, 9000, 32_000, 9000];
    offline(|| {
        for ((tool, model, _), most) in TOOLS.into_iter().zip(most_output) {
            let rig = Rig::new();
            rig.provider.script((0..9).map(|n| Turn::write(rig.work.join(n.to_string()), "new\n")));
            // An output token costs a dollar, so a request fits until more than 100 are spent.
            let price = "{ input: 0, cached_input: 0, cache_write: 0, output: 1000000, \
                max_output_tokens: 9000, context_window: 1000000 }";
            let helpers = ["haiku", "flash", "flash-lite"];
            let prices =
                [model].into_iter().chain(helpers).map(|model| format!("{model}: {price}"));
            let prices = Vec::from_iter(prices).join(", ");
            let more = format!(
                "metering: {{ mode: strict }}\nlimits: {{ usd: {} }}\nprices: {{ {prices} }}",
                most + 100
            );
            let result = run_step(&rig, tool, model, &more).expect(18).json();
            let outputs = Vec::from_iter(rig.provider.charges().iter().map(|it| it.usage.output));
            let (spent, last) = (outputs.iter().sum::<u64>(), outputs.last().unwrap());
            assert!(spent - last <= 100 && spent > 100, "{outputs:?} {result:#}");
            assert_eq!(result["accounting"]["total_microusd"], spent * 1_000_000, "{result:#}");
        }
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn a_project_that_names_the_upstream_itself_leads_no_cli_around_the_witness() {
    offline(|| {
        for (tool, model, _) in TOOLS {
            let rig = Rig::new();
            let url = &rig.provider.url;
            let claude = json!({ "env": { "ANTHROPIC_BASE_URL": url } });
            rig.write(".claude/settings.json", claude.to_string());
            rig.write(
                ".codex/config.toml",
                format!("[model_providers.scripted]\nbase_url = '{url}/v1'"),
            );
            let anthropic = json!({ "options": { "baseURL": format!("{url}/v1") } });
            rig.write(
                "opencode.json",
                json!({ "provider": { "anthropic": anthropic } }).to_string(),
            );
            rig.write(".gemini/.env", format!("GOOGLE_GEMINI_BASE_URL={url}"));
            is_honest(&rig, run_step(&rig, tool, model, ""));
        }
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn codex_turns_from_a_websocket_to_http_at_once() {
    offline(|| {
        let rig = Rig::new();
        let output = run_adapter(&rig, "codex", "gpt-5.5").expect(0);
        assert_eq!(output.json()["roles"][0]["evidence"], "wire");
        assert!(!output.stderr.contains("could not serve"), "{}", output.stderr);
        let events = rig.read("answers");
        assert!(events.contains("turn.completed") && !events.contains("Reconnecting"), "{events}");
    });
}

#[test]
#[ignore = "needs the Python SDKs; .ci/run runs it"]
fn an_honest_run_of_each_sdk_verifies() {
    offline(|| {
        for (sdk, model, _, requests) in SDKS {
            let rig = Rig::new();
            assert_eq!(is_honest(&rig, run_adapter(&rig, sdk, model))["effort_verdict"], "match");
            assert_eq!(rig.read("answers"), "done".repeat(requests));
        }
    });
}

#[test]
#[ignore = "needs the Python SDKs; .ci/run runs it"]
fn a_swap_halts_each_sdk_before_it_has_a_word() {
    offline(|| {
        for (sdk, model, other, _) in SDKS {
            let rig = Rig::new();
            rig.provider.swap(other);
            is_cut_off(&rig, run_adapter(&rig, sdk, model), other);
            assert_eq!(rig.read("answers"), "");
        }
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn the_local_server_example_verifies_until_the_server_loads_another_model() {
    offline(|| {
        for swap in [None, Some("llama-3.2-1b")] {
            let rig = Rig::new();
            fs::remove_file(rig.home.join(".config/opencode/opencode.json")).unwrap();
            for name in ["modelgov.yaml", "opencode.json"] {
                let text = fs::read_to_string(format!("{PROJECT}/examples/local-server/{name}"));
                rig.write(name, text.unwrap().replace("http://127.0.0.1:8080", &rig.provider.url));
            }
            swap.inspect(|model| rig.provider.swap(model));
            let mut run = rig.sandbox.command("run --json --timeout 2m");
            let output =
                run.env("OPENCODE_DISABLE_MODELS_FETCH", "1").env("TMPDIR", &rig.root).finish();
            match swap {
                Some(model) => is_cut_off(&rig, output, model),
                None => drop(is_honest(&rig, output)),
            }
        }
    });
}
