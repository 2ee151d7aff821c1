//! Drift that must be caught, and false alarms that must not fire.

use serde_json::{Value, json};

use crate::{
    events::{assistant, claude, codex, gemini, init, print, result},
    fake::{Project, one_step},
};

const OPUS: &str = "claude-opus-5";
const SONNET: &str = "claude-sonnet-5-6";
const HAIKU: &str = "claude-haiku-5-5";

fn planning(tool: &str, model: &str) -> Project {
    Project::new(&one_step(tool, &format!("model: '{model}'")))
}

/// Runs a tool that prints `events` and would then work on, and gives the drift that stopped it.
#[track_caller]
fn stopped_at(project: &Project, events: &[Value]) -> Value {
    project.on_launch(1, &format!("{}sleep 60; touch worked-on", print(events)));
    let result = project.run(19);
    assert!(!project.exists("worked-on"));
    assert_eq!(result["steps"][0]["verdict"], "drift");
    result
}

fn subagent(model: &str, text: &str) -> Value {
    let mut event = assistant("sub", model, text);
    event["parent_tool_use_id"] = "toolu_1".into();
    event
}

#[test]
fn the_agent_is_stopped_at_the_first_event_from_another_model() {
    let replies =
        [("a", OPUS), ("b", OPUS), ("c", SONNET)].map(|(id, model)| assistant(id, model, ""));
    let result = stopped_at(&planning("claude", OPUS), &[&[init(OPUS)], &replies[..]].concat());
    let drift = &result["failures"][0]["drift"];
    assert_eq!((&drift["planned"], &drift["reported"]), (&json!(OPUS), &json!(SONNET)));
    assert_eq!(
        result["steps"][0]["spend"]["tokens"],
        json!({ "known": 303, "estimated": 600, "ceiling": null })
    );
}

#[test]
fn a_fallback_event_halts_at_once_with_the_tools_reason() {
    for subtype in ["model_fallback", "model_refusal_fallback"] {
        let project = planning("claude", OPUS);
        let event = json!({
            "type": "system", "subtype": subtype, "fallback_model": SONNET, "content": "Opus is busy",
        });
        project.on_launch(1, &format!("{}sleep 60", print(&[init(OPUS), event])));
        project.run_aloud(19).says(["Opus is busy", SONNET]);
    }
}

#[test]
fn a_family_means_one_version_for_the_whole_run() {
    let events = [init(SONNET), assistant("a", "claude-sonnet-5-5", "")];
    stopped_at(&planning("claude", "sonnet"), &events);

    let step = one_step("claude", "model: sonnet, workspace: write");
    let project = Project::new(&format!("{step}check: ['false']\nlimits: {{ iterations: 3 }}"));
    project.replies(1, &claude("done", SONNET));
    project.replies(2, &claude("done", "claude-sonnet-5-5"));
    assert_eq!(project.run(19)["iteration"], 2);
}

#[test]
fn gemini_drifts_when_only_a_helper_answered() {
    let (pro, flash) = ("gemini-2.5-pro", "gemini-2.5-flash");
    for (served, code) in [(&[flash][..], 19), (&[pro, flash], 0)] {
        let project = planning("gemini", pro);
        project.replies(1, &gemini("done", pro, served));
        project.run_aloud(code).says(["flash"]);
    }
}

#[test]
fn gemini_is_unverified_when_a_helper_answered_too() {
    let (pro, flash) = ("gemini-2.5-pro", "gemini-2.5-flash");
    for (served, verdict, verified) in
        [(&[pro][..], "match", true), (&[pro, flash], "unverified", false)]
    {
        let project = planning("gemini", pro);
        project.replies(1, &gemini("done", pro, served));
        assert_eq!(project.run(0)["steps"][0]["verdict"], verdict);
        assert_eq!(project.modelgov("verify").code == 0, verified);
        let report = project.modelgov("report").expect(0).stdout;
        assert_eq!(report.contains("A `witness` would show that."), !verified, "{report}");
    }
}

#[test]
fn a_tools_reason_for_a_fallback_is_in_the_report_and_not_in_the_ledger() {
    let error = |message| json!({ "type": "item.completed", "item": { "type": "error", "message": message } });
    let warning =
        error("Your account was flagged and this request was routed to gpt-5.2 as a fallback.");
    let rerouted = error("model rerouted: gpt-5.5 -> gpt-5.2 (HighRiskCyberActivity)");
    let fallback = json!({
        "type": "system", "subtype": "model_fallback", "fallback_model": SONNET,
        "content": "Your account was flagged, so Opus is unavailable",
    });
    for (tool, model, events, code) in [
        ("claude", OPUS, vec![init(OPUS), fallback], 19),
        ("codex", "gpt-5.5", vec![rerouted, warning.clone()], 19),
        ("codex", "gpt-5.5", [vec![warning], codex("done")].concat(), 0),
    ] {
        let project = planning(tool, model);
        project.replies(1, &events);
        project.modelgov("run --run-id r").expect(code).says(["Your account was flagged"]);
        project.modelgov("report").expect(0).says(["Your account was flagged"]);
        assert!(!project.read(".modelgov/runs/r/ledger.jsonl").contains("flagged"));
    }
}

#[test]
fn codex_drifts_when_it_says_that_it_was_rerouted() {
    let message = "model rerouted: gpt-5.5 -> gpt-5.2 (HighRiskCyberActivity)";
    let event =
        json!({ "type": "item.completed", "item": { "type": "error", "message": message } });
    assert_eq!(stopped_at(&planning("codex", "gpt-5.5"), &[event])["steps"][0]["model"], "gpt-5.2");
}

#[test]
fn a_subagents_model_counts_and_its_prose_does_not() {
    let events = [init(OPUS), assistant("a", OPUS, ""), subagent(HAIKU, "I am claude-opus-5")];
    let result = stopped_at(&planning("claude", OPUS), &events);
    assert_eq!(result["failures"][0]["drift"]["thread"], "subagent");
}

#[test]
fn a_listed_helper_may_serve_a_subagent_but_not_the_main_thread() {
    let step = one_step("claude", &format!("model: {OPUS}, helpers: [haiku]"));
    let project = Project::new(&step);
    let end = result("done", &[(OPUS, 0.25), (HAIKU, 0.01)]);
    project.replies(1, &[init(OPUS), assistant("a", OPUS, ""), subagent(HAIKU, ""), end]);
    assert_eq!(project.run(0)["steps"][0]["verdict"], "match");
    assert_eq!(project.launch().settings["env"]["CLAUDE_CODE_SUBAGENT_MODEL_FORCE"], "");

    stopped_at(&Project::new(&step), &[init(OPUS), assistant("a", HAIKU, "")]);
}

#[test]
fn names_are_compared_by_what_identifies_the_model() {
    for (planned, served, code) in [
        ("claude-opus-4", "claude-opus-4-1", 19),
        ("gpt-5.3-codex", "gpt-5.2-2025-12-11", 19),
        ("claude-opus-4.8", "us.anthropic.claude-opus-4-8-v1:0", 0),
        ("anthropic/claude-sonnet-4-6", "anthropic/claude-4.6-sonnet-20260217", 0),
        ("gpt-5.2", "gpt-5.2-2025-12-11", 0),
        ("claude-opus-5[1m]", "claude-opus-5", 0),
    ] {
        let prices = format!("prices: {{ '{planned}': {{ input: 10, output: 50 }} }}\n");
        let project = Project::new(&(prices + &one_step("claude", &format!("model: '{planned}'"))));
        project
            .replies(1, &[init(planned), assistant("a", served, ""), result("", &[(served, 9.0)])]);
        let step = &project.run(code)["steps"][0];
        if code == 0 {
            assert_eq!(step["verdict"], "match", "{planned}");
            assert_eq!(step["spend"]["cost"]["known"], 2000, "{planned}");
        }
    }
}

#[test]
fn a_stream_that_names_no_model_is_unverified() {
    for tool in ["codex", "opencode"] {
        let project = planning(tool, "acme/big");
        let step = &project.run(0)["steps"][0];
        assert_eq!((&step["verdict"], step.get("model")), (&json!("unverified"), None), "{tool}");
        project.modelgov("verify").expect(13).says(["unverified"]);
    }
}

#[test]
fn an_address_is_unverified_until_the_workflow_says_what_it_is() {
    let arn = "arn:aws:bedrock:us-east-1:1:application-inference-profile/x";
    let declared = format!("identities: {{ '{arn}': {OPUS} }}\n");
    for (header, verdict, code) in [
        ("", "unverified", 0),
        (&declared, "match", 0),
        ("require_evidence: tool\n", "unverified", 19),
    ] {
        let project =
            Project::new(&format!("{header}{}", one_step("claude", &format!("model: {OPUS}"))));
        project.replies(1, &[init(OPUS), assistant("a", arn, ""), result("", &[(OPUS, 0.1)])]);
        assert_eq!(project.run(code)["steps"][0]["verdict"], verdict);
    }
}

#[test]
fn a_side_call_in_the_totals_is_booked_and_is_not_the_reported_model() {
    let project = planning("claude", OPUS);
    let end = result("done", &[(HAIKU, 0.75), (OPUS, 0.25)]);
    project.replies(1, &[init("claude-opus-5[1m]"), assistant("a", OPUS, ""), end]);
    let result = project.run(0);
    let step = &result["steps"][0];
    assert_eq!((&step["verdict"], &step["model"]), (&json!("match"), &json!(OPUS)));
    assert!(step["helpers"].to_string().contains("haiku"), "{step}");
    assert_eq!(result["accounting"]["total_microusd"], 1_000_000);
}

#[test]
fn drift_holds_up_the_next_run_until_it_is_acknowledged() {
    let project = planning("claude", OPUS);
    project.replies(1, &claude("done", SONNET));
    project.run(19);
    assert_eq!(project.run(19)["failure_cause"], "drift_unacknowledged");
    assert_eq!(project.launches().len(), 1);
    project.modelgov("ack --reason reverted").expect(0);
    project.run(0);
}

#[test]
fn drift_decides_the_code_when_the_step_also_overspends_and_edits() {
    let project = Project::new(
        &(one_step("codex", "model: gpt-5.5")
            + "isolation: none\nlimits: { usd: 0.001 }\nprices: { gpt-5.5: { input: 50, output: 50 } }"),
    );
    let reroute = json!({ "type": "error", "message": "model rerouted: gpt-5.5 -> gpt-6 (busy)" });
    project
        .on_launch(1, &format!("touch stray\n{}", print(&[codex("done"), vec![reroute]].concat())));
    let failures = project.run(19)["failures"].to_string();
    for fault in ["model_drift_detected", "budget_exceeded", "read_only_dirty"] {
        assert!(failures.contains(fault), "{fault} is not in {failures}");
    }
}

#[test]
fn a_model_that_only_the_totals_name_is_drift_unless_it_is_a_helper() {
    let (planned, other) = ("claude-sonnet-5-6", "claude-opus-5");
    let totals = result("done", &[(planned, 0.1), (other, 0.5)]);
    for (helpers, code) in [("haiku", 19), ("opus", 0)] {
        let project =
            Project::new(&one_step("claude", &format!("model: sonnet, helpers: [{helpers}]")));
        project.replies(1, &[init(planned), assistant("m1", planned, "done"), totals.clone()]);
        let output = project.run_aloud(code);
        assert_eq!(output.stdout.contains("also called `claude-opus-5`"), code == 19);
    }
}

#[test]
fn a_halt_on_a_name_prints_the_line_that_vouches_for_it() {
    let arn = "arn:aws:bedrock:us-east-1:1:application-inference-profile/x";
    for (header, planned, served) in [
        ("", OPUS, "team-opus"),
        ("", "opus", r#"a "b": {c}"#),
        ("require_evidence: tool\n", OPUS, arn),
    ] {
        let run = |identities: &str, code| {
            let step = one_step("claude", &format!("model: {planned}"));
            let project = Project::new(&format!("{identities}\n{header}{step}"));
            let events = [init(OPUS), assistant("a", served, ""), result("", &[(served, 0.1)])];
            project.replies(1, &events);
            project.run(code)
        };
        let halted = run("", 19);
        let line = halted["hint"].as_str().unwrap().rsplit('`').nth(1).unwrap();
        assert_eq!(line, format!("identities: {{ {}: {} }}", json!(served), json!(planned)));
        assert_eq!(run(line, 0)["steps"][0]["verdict"], "match");
    }
}

#[test]
fn latest_means_one_version_for_the_whole_run() {
    let latest = "claude-sonnet-latest";
    for planned in [latest, "sonnet"] {
        let answers = [init(latest), assistant("a", SONNET, "")];
        let project = planning("claude", planned);
        project.replies(1, &[&answers[..], &[result("", &[(latest, 0.1)])]].concat());
        assert_eq!(project.run(0)["steps"][0]["verdict"], "match", "{planned}");

        let older = [&answers[..], &[assistant("b", "claude-sonnet-5-5", "")]].concat();
        stopped_at(&planning("claude", planned), &older);
    }
}
