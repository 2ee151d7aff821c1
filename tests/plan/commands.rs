//! `models plan`, `schema` and `completions` as a user sees them.

use std::fs;

use serde_json::json;

use crate::{
    Project,
    support::{PROJECT, Sandbox},
};

const WORKFLOW: &str = "\
tool: claude
aliases:
  strong: { claude: { model: opus, effort: high }, codex: gpt-5.5 }
defaults: { model: strong }
steps:
  - { id: build, workspace: write, prompt: 'Fix it: {{ feedback }}' }
  - { id: test, command: cargo test }
  - { id: review, tool: codex, model: strong, gate: true, prompt: 'Review: {{ diff }}' }
check: [cargo, test]
protected: ['tests/**']
limits: { iterations: 5, usd: 10, command_timeout: 30m }
prices: { gpt-5.5: { input: 5, output: 30 } }
";

#[test]
fn the_plan_shows_each_steps_model_and_why() {
    let project = Project::new(WORKFLOW);
    let hash = project.plan().policy.hash();
    let expected = format!(
        "\
step build: prompt on claude, writes, at most 30m
  model     opus
  effort    high
  source    defaults.model names the alias `strong`, as modelgov.yaml defines it
  helpers   haiku, for side calls only
  evidence  tool: the agent CLI names the served model
  may run   `cargo test`

step test: command, at most 30m, after build
  runs      cargo test

step review: prompt on codex, read-only, may reject, at most 30m, after test
  model     gpt-5.5
  effort    the tool's default
  source    the step names the alias `strong`, as modelgov.yaml defines it
  evidence  requested: nothing names the served model, so calls stay unverified

check       cargo test
protected   tests/**
limits      5 iterations, $10.00 (observed), 30m for each command
prices      opus: claude's own figure, else $4.00 in and $20.00 out per million tokens (an estimate, from claude-opus-5-5 in genai-prices of 2026-10-26)
            haiku: claude's own figure, else $0.10 in and $0.50 out per million tokens (an estimate, from claude-haiku-5-5 in genai-prices of 2026-10-26)
            gpt-5.5: $5.00 in and $30.00 out per million tokens (the workflow's `prices`)
evidence    requested: nothing names the served model, so calls stay unverified (the weakest, in review)
isolation   basic, if this machine allows it
plan hash   {hash}

Nothing ran. Neither capabilities nor identity are verified yet.
"
    );
    let output = project.sandbox.modelgov("models plan").expect(0);
    assert_eq!((output.stdout, output.stderr), (expected, String::new()));
}

#[test]
fn the_json_has_the_same_facts_and_nothing_is_written() {
    let sandbox = Project::new(WORKFLOW).sandbox;
    let plan = sandbox.modelgov("models plan --json --budget-usd 2").expect(0).json();
    assert_eq!(
        [&plan["status"], &plan["errors"], &plan["best_evidence"]],
        [&json!("planned"), &json!([]), &json!("requested")]
    );
    assert_eq!(plan["limits"]["microusd"], 2_000_000);
    let build =
        ["step", "tool", "model", "effort", "source", "alias"].map(|key| &plan["steps"][0][key]);
    assert_eq!(build, ["build", "claude", "opus", "high", "defaults", "strong"]);
    let entries = [&sandbox.work, &sandbox.home].map(|path| fs::read_dir(path).unwrap().count());
    assert_eq!(entries, [1, 0]);
}

#[test]
fn an_adapters_plan_shows_the_selection_and_the_expanded_command() {
    let workflow = json!({
        "schema_version": 1,
        "check": ["./check"],
        "metering": { "mode": "unmetered", "reserve": ["r"], "usage": ["u"] },
        "model_policy": {
            "mode": "explicit",
            "task": "fix",
            "profiles": { "small": { "provider": "acme", "model_id": "m1" } },
            "tasks": { "fix": {
                "roles": { "builder": { "profile": "small", "reason": "Routine edits" } },
                "command": ["./my adapter", "{builder.model}"],
            } },
        },
    });
    let sandbox = Project::named("w.json", workflow.to_string()).sandbox;
    sandbox.modelgov("models plan --workflow w.json").expect(0).says([
        "model task: fix (explicit; adapter_report_required)\n  builder: profile=small model=acme/m1\n    reason: Routine edits\n",
        "exec        './my adapter' m1 <request>\n",
        "evidence    adapter",
    ]);
    let plan = sandbox.modelgov("models plan --workflow w.json --json").expect(0).json();
    assert_eq!(plan["model_selection"]["roles"][0]["role"], "builder");
    assert_eq!(plan["commands"]["exec"], json!({ "hook": ["./my adapter", "m1"] }));
}

#[test]
fn a_refusal_in_json_is_one_object_with_every_problem() {
    let sandbox = Project::new("tool: cladue\nsteps: [{ id: a, promt: Go }]").sandbox;
    let refusal = sandbox.modelgov("models plan --json").expect(30).json();
    assert_eq!([&refusal["status"], &refusal["halt_reason"]], ["error", "workspace_invalid"]);
    assert_eq!(refusal["errors"].as_array().unwrap().len(), 2);
}

#[test]
fn a_command_cannot_write_to_the_terminal_through_the_plan() {
    let sandbox =
        Project::new(r#"{ steps: [{ id: a, command: "ls \e[2J" }], check: ["a\nevidence"] }"#)
            .sandbox;
    sandbox.modelgov("models plan").expect(0).says([r"ls \u{1b}[2J", r"'a\nevidence'"]);
}

#[test]
fn the_published_schemas_are_current() {
    let kinds = "workflow rules hook-request reserve-reply usage-reply score-reply ledger-record receipt-predicate";
    let sandbox = Sandbox::new();
    for kind in kinds.split(' ') {
        let path = format!("{PROJECT}/schemas/{kind}.json");
        let generated = sandbox.modelgov(&format!("schema {kind}")).expect(0).stdout;
        if std::env::var_os("UPDATE_SCHEMAS").is_some() {
            fs::write(&path, &generated).unwrap();
        }
        let remedy = "UPDATE_SCHEMAS=1 cargo test --test plan schemas";
        assert!(fs::read_to_string(&path).unwrap() == generated, "{path} is stale; run `{remedy}`");
    }
}

#[test]
fn bash_accepts_the_completion_script() {
    let sandbox = Sandbox::new();
    let script = sandbox.modelgov("completions bash").expect(0).says(["--budget-usd"]).stdout;
    let checked = sandbox.program("bash").arg("-n").arg(sandbox.write("script", script)).status();
    assert!(checked.unwrap().success());
}
