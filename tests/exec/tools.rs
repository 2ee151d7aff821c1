//! The agent CLIs that have drivers, played by scripts that show what they were given.

use serde_json::{Value, json};

use crate::{
    desk::{Desk, HAIKU, SONNET, provider},
    support::Finish,
};

#[test]
fn claude_keeps_its_settings_and_their_upstream() {
    let (desk, gateway) = (Desk::new(), provider());
    desk.sandbox
        .script("../bin/claude", &format!("cp \"$2\" given; shift 2; echo \"$@\"; ask {SONNET}"));
    let own = json!({ "permissions": { "deny": ["Bash"] }, "env": { "ANTHROPIC_BASE_URL": gateway.url() } });
    desk.sandbox.write("own.json", own.to_string());
    let output = desk.command("exec --model sonnet -- claude --settings own.json -p hi").finish();
    assert!(output.expect(0).stdout.starts_with("-p hi\n"));
    let given: Value = serde_json::from_str(&desk.sandbox.read("given")).unwrap();
    assert_eq!(given["permissions"], own["permissions"]);
    assert_eq!(given["env"]["ANTHROPIC_MODEL"], "sonnet");
    assert_eq!((gateway.requests().len(), desk.requests_sent()), (1, 0));
}

#[test]
fn claudes_helper_takes_only_its_side_calls() {
    for (script, code) in [
        (format!("CLASS=auxiliary ask {HAIKU}"), 0),
        (format!("ask {SONNET}; CLASS=auxiliary ask {HAIKU}"), 0),
        (format!("ask {SONNET}; ask {HAIKU}"), 19),
    ] {
        let desk = Desk::new();
        desk.sandbox.script("../bin/claude", &script);
        desk.command("exec --model sonnet -- claude").finish().expect(code);
    }
}

#[test]
fn claudes_probe_pins_no_version_and_is_no_answer() {
    let desk = Desk::new();
    for (then, verdict) in [(format!("ask {SONNET}"), "match"), ("true".into(), "unverified")] {
        desk.sandbox.script("../bin/claude", &format!("MAX=1 ask claude-sonnet-4-0 && {then}"));
        desk.command("exec --model sonnet -- claude").finish().expect(0);
        assert_eq!(desk.report()["steps"][0]["verdict"], verdict);
    }
}

#[test]
fn codex_is_pointed_after_the_users_own_settings() {
    let desk = Desk::new();
    desk.sandbox.script("../bin/codex", "printf '%s\\n' \"$@\"");
    let url = format!("{}/own", desk.provider.url());
    let own = format!("-c model_provider=own -c model_providers.own.base_url={url}");
    let line = format!("exec --run-id r --model gpt-5.5 -- codex exec {own} hi");
    let output = desk.command(&line).finish().expect(0);
    let arguments: Vec<_> = output.stdout.lines().collect();
    let last_url = arguments.iter().rfind(|it| it.starts_with("model_providers.own.base_url"));
    assert!(last_url.unwrap().ends_with("/openai\""), "{arguments:?}");
    assert!(arguments.contains(&"model=\"gpt-5.5\"") && !output.stdout.contains("sandbox"));
    assert_eq!((arguments[0], arguments[arguments.len() - 1]), ("exec", "hi"));
    let upstream = &desk.records("r", "run_started")[0]["policy"]["witness"]["openai"];
    assert!(upstream.as_str().unwrap().starts_with(&format!("{}/sha256:", desk.provider.url())));
}

#[test]
fn opencode_keeps_only_the_providers_behind_the_witness() {
    let desk = Desk::new();
    desk.sandbox.script("../bin/opencode", "echo \"$OPENCODE_CONFIG_CONTENT\"");
    let at = |path| json!({ "options": { "baseURL": format!("{}/{path}", desk.provider.url()) } });
    let providers = json!({ "anthropic": at("v1"), "first": at("a"), "second": at("b") });
    let settings =
        json!({ "provider": providers, "enabled_providers": ["anthropic", "first", "second"] });
    desk.sandbox.write("opencode.json", settings.to_string());
    let given = desk.command("exec -- opencode -m second/model").finish().expect(0).json();
    assert_eq!(given["enabled_providers"], json!(["second", "anthropic"]));
    let url = given["provider"]["anthropic"]["options"]["baseURL"].as_str().unwrap();
    assert!(url.ends_with("/anthropic/v1") && given["permission"].is_null(), "{given}");
}

#[test]
fn opencode_starts_on_the_planned_model_and_titles_with_it_however_that_is_named() {
    let desk = Desk::new();
    desk.sandbox.script("../bin/opencode", "echo \"$OPENCODE_CONFIG_CONTENT\"");
    let at = json!({ "options": { "baseURL": format!("{}/v1", desk.provider.url()) } });
    let providers = json!({ "anthropic": at, "openai": at });
    let settings = json!({ "provider": providers, "enabled_providers": ["anthropic", "openai"] });
    desk.write("opencode.json", settings.to_string());
    let whole = format!("anthropic/{SONNET}");
    for (line, expected) in [
        (format!("{whole} -- opencode"), json!(whole)),
        (format!("{SONNET} -- opencode"), json!(whole)),
        (format!("sonnet -- opencode -m {whole}"), json!(whole)),
        ("sonnet -- opencode".into(), json!(null)),
        (format!("{SONNET} -- opencode -m openai/gpt-5.5"), json!(null)),
    ] {
        let given = desk.command(&format!("exec --model {line}")).finish().expect(0).json();
        assert_eq!([&given["model"], &given["small_model"]], [&expected; 2], "{line}");
    }
    let line = "exec --effort high -- opencode -m openai/gpt-5.5";
    let agents = desk.command(line).finish().expect(0).json()["agent"].take();
    assert_eq!(
        [&agents["title"]["disable"], &agents["build"]["variant"]],
        [&json!(true), &json!("high")]
    );
}

#[test]
fn a_tool_that_was_asked_for_no_work_costs_nothing_and_is_no_match() {
    let desk = Desk::new();
    desk.sandbox.script("../bin/claude", "true");
    desk.sandbox.script("../bin/other", "true");
    for (command, is_free) in [
        ("claude --version", true),
        ("claude mcp list", true),
        ("claude mcp serve", false),
        ("claude", false),
        ("claude -p --version", false),
        ("other --version", false),
    ] {
        desk.command(&format!("exec --budget-usd 1 -- {command}")).finish().expect(0);
        let runs = desk.modelgov("runs --json").json()["runs"].take();
        let run = runs.as_array().unwrap().last().unwrap();
        let cost = if is_free { json!("0.00") } else { Value::Null };
        assert_eq!([&run["cost_usd"], &run["verdict"]], [&cost, &json!("unverified")], "{command}");
    }
}
