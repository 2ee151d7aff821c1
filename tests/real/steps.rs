//! How the real tools end a step, and what they hand to the commands that they run.

use serde_json::json;

use crate::{
    provider::Turn,
    rig::{Rig, TOOLS, offline},
    support::Finish,
};

const OPENCODE: &str = "tool: opencode\nsteps: [{ id: a, model: anthropic/claude-sonnet-4-6, prompt: Go, timeout: 5m }]\n";

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn an_agents_shell_has_the_users_own_provider_variables() {
    offline(|| {
        for (tool, model, _) in TOOLS {
            let rig = Rig::new();
            let names =
                "^(ANTHROPIC|OPENAI|GOOGLE|OPENCODE_CONFIG|CLAUDE_CODE_SUBAGENT|npm_config_f)";
            rig.script("keep", &format!("env | grep -E '{names}' | sort >\"$1\""));
            rig.provider.script([Turn::shell("./keep agent")]);
            let step = format!("id: a, model: {model}, workspace: write, allow_commands: [./keep]");
            rig.write(
                "modelgov.yaml",
                format!(
                    "tool: {tool}\n{}steps:\n- {{ {step}, prompt: Go }}\n\
                     - {{ id: b, command: ./keep command }}\ncheck: [./keep, check]",
                    rig.witness()
                ),
            );
            rig.commit();
            rig.command("run").env("ANTHROPIC_MODEL", "it's mine").finish().expect(0);
            let mut own = rig.connect(rig.program("./keep"));
            own.arg("own").env("ANTHROPIC_MODEL", "it's mine").finish().expect(0);
            assert!(rig.read("own").contains(&rig.provider.url));
            for shell in ["agent", "command", "check"] {
                assert_eq!(rig.read(shell), rig.read("own"), "{tool}: {shell}");
            }
        }
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn a_fix_that_is_made_on_the_last_turn_passes_the_check() {
    offline(|| {
        for (tool, model, args) in [
            ("claude", "claude-sonnet-5-6", "[--max-turns, '1']"),
            ("gemini", "gemini-2.5-pro", "[]"),
        ] {
            let rig = Rig::new();
            rig.write(".gemini/settings.json", r#"{ "model": { "maxSessionTurns": 1 } }"#);
            rig.provider
                .script([Turn::write(rig.work.join("fixed"), "yes\n"), Turn::say("unsaid")]);
            let step =
                format!("{{ id: a, model: {model}, workspace: write, args: {args}, prompt: Go }}");
            rig.govern(&format!("tool: {tool}\nsteps: [{step}]\ncheck: [test, -e, fixed]"))
                .expect(0);
            assert_eq!(rig.provider.turns_left(), 1, "{tool}");
        }
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn opencode_is_denied_a_file_outside_the_workdir_and_goes_on() {
    offline(|| {
        let rig = Rig::new();
        let outside = rig.write(rig.home.join("private.txt"), "not for the model");
        rig.provider.script([Turn::Call("read".into(), json!({ "filePath": outside }))]);
        rig.govern(OPENCODE).expect(0).says(["was denied: read", "private.txt"]);
        assert!(!rig.provider.requests().iter().any(|it| it.mentions("not for the model")));
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn a_retry_after_three_days_is_a_usage_limit() {
    offline(|| {
        let error =
            json!({ "type": "error", "error": { "type": "rate_limit_error", "message": "Slow" } });
        let limited = |workflow: &str| {
            let rig = Rig::new();
            rig.provider.script([Turn::Fail(429, "retry-after: 259200\r\n", error.clone())]);
            rig.govern(workflow).expect(18).says(["usage_limited", "Slow"])
        };
        limited("tool: claude\nsteps: [{ id: a, model: claude-sonnet-5-6, prompt: Go }]");
        let said = limited(OPENCODE).stderr;
        let time = said.split_once("resume after ").unwrap().1.split_whitespace().next().unwrap();
        let wait = time.parse::<jiff::Timestamp>().unwrap().duration_since(jiff::Timestamp::now());
        assert_eq!(wait.as_hours(), 71, "{said}");
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn a_tool_runs_an_agent_that_is_filed_under_another_name_with_loose_front_matter() {
    offline(|| {
        for (tool, model, _) in [TOOLS[0], TOOLS[2]] {
            let rig = Rig::new();
            let file = format!(
                "---\nname: critic\ndescription: Use it: often\nmodel: {model}\n------\nBe thorough."
            );
            rig.write(format!(".{tool}/agents/team/other.md"), file);
            let step = "{ id: a, agent: critic, workspace: write, prompt: Go }";
            rig.govern(&format!("tool: {tool}\n{}steps: [{step}]", rig.witness())).expect(0);
            assert!(rig.provider.requests()[0].mentions("Be thorough."), "{tool}");
        }
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn a_reply_of_only_thinking_that_is_cut_off_fails_opencodes_step() {
    offline(|| {
        let rig = Rig::new();
        let events = json!([
            { "type": "message_start", "message": { "id": "m", "usage": { "input_tokens": 9 } } },
            { "type": "content_block_start", "index": 0, "content_block": { "type": "thinking", "thinking": "" } },
            { "type": "content_block_delta", "index": 0, "delta": { "type": "thinking_delta", "thinking": "Hm" } },
            { "type": "content_block_stop", "index": 0 },
            { "type": "message_delta", "delta": { "stop_reason": "max_tokens" }, "usage": { "output_tokens": 9 } },
            { "type": "message_stop" },
        ]);
        rig.provider.script([Turn::Events(events.as_array().unwrap().clone())]);
        let result = rig.govern(OPENCODE).says(["output limit"]).json();
        assert_eq!(result["steps"][0]["outcome"], "failed");
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn opencode_waits_out_a_usage_limit_behind_the_witness() {
    offline(|| {
        let rig = Rig::new();
        let error = json!({ "type": "error", "error": { "message": "Usage limit reached" } });
        rig.provider.script([Turn::Fail(400, "", error)]);
        let workflow = format!("{OPENCODE}{}limits: {{ wait: 1s, usd: 5 }}", rig.witness());
        rig.govern(&workflow).expect(0).says(["waiting for the usage limit"]);
        rig.modelgov("verify").expect(0);
    });
}
