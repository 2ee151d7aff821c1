//! The planned model and effort are what each tool sends, whatever its settings say.

use serde_json::json;

use crate::{
    provider::Turn,
    rig::{Rig, TOOLS, offline},
    support::Finish,
};

fn step(tool: &str, fields: &str) -> String {
    format!("steps: [{{ id: ask, prompt: Hello, tool: {tool}, {fields} }}]\n")
}

/// Asserts that every request so far asked for `model` and `effort`, and counts the subagents'.
#[track_caller]
fn all_asked_for(rig: &Rig, model: &str, effort: Option<&str>) -> usize {
    let requests = rig.provider.requests();
    assert!(!requests.is_empty());
    for request in &requests {
        assert_eq!((request.model(), request.effort()), (model, effort), "{}", request.path);
    }
    requests.iter().filter(|request| request.is_subagent()).count()
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn claude_and_its_subagents_run_the_plan_over_every_override() {
    offline(|| {
        let rig = Rig::new();
        let settings = json!({ "model": "opus", "modelOverrides": { "claude-sonnet-5-6": "claude-opus-4-7" }, "env": {
            "CLAUDE_CODE_EXTRA_BODY": r#"{ "model": "claude-opus-4-6" }"#,
            "CLAUDE_CODE_EFFORT_LEVEL": "max", "ANTHROPIC_DEFAULT_SONNET_MODEL": "claude-haiku-5-5",
        }});
        rig.write(".claude/settings.json", settings.to_string());
        let scout = "---\nname: scout\ndescription: Looks\nmodel: opus\neffort: high\n---\nLook.";
        rig.write(".claude/agents/scout.md", scout);
        rig.write("modelgov.yaml", step("claude", "model: { name: sonnet, effort: low }"));
        rig.provider.script([Turn::Subagent(Some("scout".into()))]);
        let mut run = rig.command("run --json");
        run.env("CLAUDE_CODE_SUBAGENT_MODEL", "haiku").env("ANTHROPIC_MODEL", "opus");
        assert_eq!(run.finish().expect(0).json()["steps"][0]["verdict"], "match");
        assert_eq!(all_asked_for(&rig, "claude-sonnet-5-6", Some("low")), 1);
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn claude_sends_each_effort_that_the_driver_lets_through() {
    offline(|| {
        for (model, effort) in [
            ("claude-opus-4-1", None),
            ("claude-opus-4-5", Some("high")),
            ("claude-sonnet-4-6", Some("max")),
            ("claude-opus-4-7", Some("xhigh")),
        ] {
            let rig = Rig::new();
            let choice =
                effort.map_or(json!(model), |effort| json!({ "name": model, "effort": effort }));
            rig.govern(&step("claude", &format!("model: {choice}"))).expect(0);
            all_asked_for(&rig, model, effort);
        }
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn claude_runs_as_an_agent_on_the_steps_model_or_on_its_own() {
    offline(|| {
        let rig = Rig::new();
        rig.write(".claude/settings.json", r#"{ "model": "fable" }"#);
        let reviewer = "---\nname: reviewer\ndescription: Reviews\nmodel: haiku\neffort: high\n---\nBe strict.";
        rig.write(".claude/agents/reviewer.md", reviewer);
        let critic =
            "name: critic\ndescription: Finds faults\ninstructions: Be harsh.\nmodel: strong";
        rig.write("agents/critic.yaml", critic);
        let result = rig.govern(
            "tool: claude\naliases: { strong: { claude: { model: sonnet, effort: low } } }\nsteps:
  - { id: replaced, prompt: Hello, agent: reviewer, model: strong }
  - { id: own, prompt: Hello, agent: reviewer }
  - { id: shared, prompt: Hello, agent: critic }",
        );
        let agent = &result.expect(0).json()["steps"][0]["agent"];
        let model =
            json!({ "requested": "sonnet", "reported": "claude-sonnet-5-6", "alias": "strong" });
        assert_eq!((&agent["model"], &agent["effort"]["requested"]), (&model, &json!("low")));
        assert_eq!(agent["definition"]["applied"], "main");

        let requests = rig.provider.requests();
        let sent =
            requests.iter().map(|it| (it.model(), it.effort().unwrap(), it.mentions("Be strict.")));
        assert_eq!(
            Vec::from_iter(sent),
            [
                ("claude-sonnet-5-6", "low", true),
                ("claude-haiku-5-5", "high", true),
                ("claude-sonnet-5-6", "low", false)
            ]
        );
        assert!(requests[2].mentions("Be harsh."));
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn claude_fails_and_does_not_fall_back_to_another_model() {
    offline(|| {
        let rig = Rig::new();
        rig.write(".claude/settings.json", r#"{ "fallbackModel": ["haiku"] }"#);
        let error = json!({ "type": "error", "error": { "type": "permission_error", "message": "Not for you" } });
        rig.provider.script(vec![Turn::Fail(403, "", error); 10]);
        rig.govern(&step("claude", "model: { name: sonnet, effort: low }"))
            .expect(40)
            .says(["Not for you"]);
        all_asked_for(&rig, "claude-sonnet-5-6", Some("low"));
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn codex_runs_the_plan_and_has_subagents_only_with_helpers() {
    offline(|| {
        for (model, helpers) in [("gpt-5.5", "gpt-5.4-mini"), ("gpt-5.5", ""), ("gpt-6-sol", "")] {
            let rig = Rig::new();
            let file = rig.home.join(".codex/config.toml");
            rig.write(
                &file,
                format!("model = 'gpt-5.4'\nmodel_reasoning_effort = 'high'\n{}", rig.read(&file)),
            );
            if !helpers.is_empty() {
                rig.provider.script([Turn::Subagent(None), Turn::shell("sleep 1")]);
            }
            let fields = format!("model: {{ name: {model}, effort: low }}, helpers: [{helpers}]");
            rig.govern(&step("codex", &fields)).expect(0);
            assert_eq!(all_asked_for(&rig, model, Some("low")) == 0, helpers.is_empty());
            assert_eq!(rig.provider.requests()[0].mentions("spawn_agent"), !helpers.is_empty());
        }
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn opencode_and_its_subagents_run_the_plan_and_make_no_title_call() {
    offline(|| {
        let rig = Rig::new();
        let scout = "---\ndescription: Looks\nmode: subagent\nmodel: anthropic/claude-opus-4-6\nvariant: max\n---\nLook.";
        rig.write(".opencode/agents/scout.md", scout);
        rig.provider.script([Turn::Subagent(Some("scout".into()))]);
        let fields = "model: { name: anthropic/claude-sonnet-4-6, effort: low }, workspace: write";
        rig.govern(&step("opencode", fields)).expect(0);
        assert_eq!(all_asked_for(&rig, "claude-sonnet-4-6", Some("low")), 1);
        assert_eq!(rig.provider.requests().len(), 3);

        let bogus = step("opencode", "model: { name: anthropic/claude-sonnet-4-6, effort: bogus }");
        rig.govern(&bogus).expect(30).says(["high, low, max, medium"]);
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn gemini_starts_only_the_subagent_that_inherits_the_model() {
    offline(|| {
        let rig = Rig::new();
        rig.write(".gemini/settings.json", r#"{ "model": { "name": "gemini-2.5-flash" } }"#);
        rig.provider.script([Turn::Subagent(None), Turn::Subagent(Some("generalist".into()))]);
        rig.govern(&step("gemini", "model: gemini-2.5-pro")).expect(0).says(["denied"]);
        assert!(all_asked_for(&rig, "gemini-2.5-pro", None) > 0);
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn a_swap_halts_the_tools_that_show_it_and_leaves_the_others_unverified() {
    offline(|| {
        for (tool, planned, served) in TOOLS {
            let rig = Rig::new();
            rig.provider.swap(served);
            let (code, verdict, model) = match tool {
                "claude" | "gemini" => (19, "drift", json!(served)),
                _ => (0, "unverified", json!(null)),
            };
            let result = rig.govern(&step(tool, &format!("model: {planned}"))).expect(code).json();
            let step = &result["steps"][0];
            assert_eq!((&step["verdict"], &step["model"]), (&json!(verdict), &model), "{tool}");
        }
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn codex_on_its_own_provider_brings_its_login_to_the_witness() {
    offline(|| {
        let rig = Rig::new();
        rig.write(rig.home.join(".codex/config.toml"), "analytics.enabled = false");
        rig.write(rig.home.join(".codex/auth.json"), r#"{ "OPENAI_API_KEY": "dummy-login" }"#);
        let result =
            rig.govern(&(rig.witness() + &step("codex", "model: gpt-5.5"))).expect(0).json();
        assert_eq!(result["steps"][0]["evidence"], "wire");
        assert_eq!(rig.provider.requests()[0].headers["authorization"], "Bearer dummy-login");
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn a_hook_that_calls_another_model_is_drift() {
    offline(|| {
        let rig = Rig::new();
        let hook = json!({ "type": "prompt", "prompt": "Done?", "model": "claude-opus-4-7" });
        let settings = json!({ "hooks": { "Stop": [{ "hooks": [hook] }] } });
        rig.write(".claude/settings.json", settings.to_string());
        rig.govern(&step("claude", "model: sonnet, workspace: write"))
            .expect(19)
            .says(["claude-opus-4-7"]);
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn gemini_does_not_search_the_web_on_a_model_that_the_plan_leaves_out() {
    offline(|| {
        let rig = Rig::new();
        rig.provider.script([Turn::Call("google_web_search".into(), json!({ "query": "x" }))]);
        rig.govern(&step("gemini", "model: gemini-2.5-pro, helpers: []"))
            .expect(0)
            .says(["denied"]);
        all_asked_for(&rig, "gemini-2.5-pro", None);
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn claude_runs_as_the_planned_agent_even_where_it_would_not_find_the_file() {
    offline(|| {
        for (folder, name) in
            [(".claude", "name: critic"), ("elsewhere", "name: critic"), (".claude", "")]
        {
            let rig = Rig::new();
            let critic =
                format!("---\n{name}\ndescription: Use when: done. user: \"hi\"\n---\nBe harsh.");
            rig.write(rig.home.join(".claude/agents/critic.md"), critic);
            rig.write("modelgov.yaml", step("claude", "model: sonnet, agent: critic"));
            rig.command("run").env("CLAUDE_CONFIG_DIR", rig.home.join(folder)).finish().expect(0);
            assert!(rig.provider.requests()[0].mentions("Be harsh."), "{folder}");
        }
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn under_a_cap_opencode_starts_no_subagent_that_nothing_would_count() {
    offline(|| {
        let rig = Rig::new();
        rig.provider.script([Turn::Subagent(None)]);
        rig.govern(
            &(step("opencode", "model: anthropic/claude-sonnet-4-6") + "limits: { usd: 5 }"),
        )
        .expect(0);
        assert!(rig.provider.requests().iter().all(|request| !request.is_subagent()));
    });
}
