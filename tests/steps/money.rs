//! What steps cost, and who pays.

use serde_json::json;

use crate::{
    events::{assistant, claude_error, init, print, result},
    fake::{Project, one_step, outcomes},
    support::Finish,
};

const TWO_STEPS: &str = "tool: claude\ndefaults: { model: opus }
steps: [{ id: a, prompt: Hi }, { id: b, prompt: Hi }]\n";

#[test]
fn a_cost_comes_from_prices_else_the_tools_estimate_else_the_list_else_is_unknown() {
    let project = Project::new(
        "prices: { opus: { input: 10, output: 50 } }\nsteps:
  - { id: priced, prompt: Hi, tool: claude, model: opus }
  - { id: estimated, prompt: Hi, tool: claude, model: sonnet }
  - { id: listed, prompt: Hi, tool: codex, model: gpt-4o }
  - { id: unknown, prompt: Hi, tool: codex, model: in-house-1 }",
    );
    let result = project.run(0);
    let cost =
        |at: usize| json!([result["steps"][at]["spend"]["cost"], result["steps"][at]["estimated"]]);
    assert_eq!(cost(0), json!([{ "known": 2000, "ceiling": 2000 }, false]));
    assert_eq!(cost(1), json!([{ "known": 0, "estimated": 250_000, "ceiling": null }, true]));
    assert_eq!(cost(2), json!([{ "known": 0, "estimated": 450, "ceiling": null }, true]));
    assert_eq!(cost(3), json!([{ "known": 0, "ceiling": null }, false]));
    assert_eq!(result["accounting"]["total_microusd"], json!(null));
}

#[test]
fn a_dollar_cap_refuses_a_step_whose_cost_nothing_can_tell() {
    let project = Project::new(&(one_step("codex", "model: in-house-1") + "limits: { usd: 5 }"));
    project.refuses(["prices", "in-house-1"]);
}

#[test]
fn claude_is_handed_what_is_left_of_the_cap() {
    let project = Project::new(&format!("{TWO_STEPS}limits: {{ usd: 1.5 }}"));
    project.run(0);
    let left = |at: usize| {
        let arguments = project.launches().swap_remove(at).arguments;
        arguments
            .into_iter()
            .skip_while(|it| it != "--max-budget-usd")
            .nth(1)
            .unwrap()
            .parse::<f64>()
    };
    assert_eq!((left(0), left(1)), (Ok(1.5), Ok(1.25)));
}

#[test]
fn a_step_is_handed_and_held_to_its_own_cap() {
    let project = Project::new(&one_step("claude", "model: opus, limits: { usd: 0.2 }"));
    project.modelgov("run").expect(18).says(["the step's cap of $0.20 is passed", "about $0.25"]);
    assert!(project.launch().arguments.join(" ").contains("--max-budget-usd 0.2"));
}

#[test]
fn verify_holds_each_launch_to_its_steps_own_cap() {
    // A launch costs $0.002.
    for (cap, code, result) in [("0.003", 0, "proved"), ("0.001", 18, "failed")] {
        let step = one_step("claude", &format!("model: opus, limits: {{ usd: {cap} }}"));
        let rest = "limits: { usd: 5 }\nprices: { opus: { input: 10, output: 50 } }";
        let project = Project::new(&(step + rest));
        project.run(code);
        let output = project.modelgov("verify").expect(code);
        let claim = output.stdout.lines().find(|line| line.contains("dearest launch of ask"));
        assert!(claim.is_some_and(|it| it.trim_start().starts_with(result)), "{output:?}");
    }
}

#[test]
fn a_reply_that_codex_lost_is_estimated_as_one_request() {
    let prices = "prices: { gpt-5.5: { input: 1, output: 1 } }";
    let usage = json!({ "input_tokens": 1_000_000, "output_tokens": 0 });
    for (why, estimate) in
        [("stream disconnected before completion", 15_000..16_000), ("unexpected status 529", 0..1)]
    {
        let project = Project::new(&(one_step("codex", "model: gpt-5.5") + prices));
        let retry = json!({ "type": "error", "message": format!("Reconnecting... 1/5 ({why})") });
        project.replies(1, &[retry, json!({ "type": "turn.completed", "usage": usage })]);
        let tokens = project.run(0)["steps"][0]["spend"]["tokens"].clone();
        assert_eq!(tokens["known"], 1_000_000);
        assert!(estimate.contains(&tokens["estimated"].as_u64().unwrap_or(0)), "{why}: {tokens}");
    }
}

#[test]
fn a_version_that_is_newer_than_the_list_can_be_resumed_under_a_cap() {
    let model = "claude-sonnet-9";
    let step = one_step("claude", &format!("model: {model}"));
    let project = Project::new(&(step + "limits: { usd: 5 }"));
    project.replies(1, &[init(model), assistant("a", model, "half")]);
    project.run(40);
    project.modelgov("run --resume").expect(0);
}

#[test]
fn no_step_starts_once_the_cap_is_reached() {
    let project = Project::new(&format!("{TWO_STEPS}limits: {{ usd: 0.25 }}"));
    project.run(18);
    assert_eq!(project.launches().len(), 1);
}

#[test]
fn a_tool_is_stopped_when_its_running_cost_passes_the_cap() {
    let limits = "limits: { usd: 0.0015 }\nprices: { opus: { input: 10, output: 50 } }";
    let project = Project::new(&format!("{TWO_STEPS}{limits}"));
    let events = [init("opus"), assistant("a", "opus", ""), assistant("b", "opus", "")];
    project.on_launch(1, &format!("{}sleep 60; touch worked-on", print(&events)));
    project.run(18);
    assert!(!project.exists("worked-on"));
}

#[test]
fn a_tool_that_stops_itself_at_the_cap_is_a_budget_halt() {
    let project = Project::new(&format!(
        "{TWO_STEPS}limits: {{ usd: 5 }}\nprices: {{ opus: {{ input: 1, output: 1 }} }}"
    ));
    let mut end = result("", &[("opus", 5.1)]);
    end["subtype"] = "error_max_budget_usd".into();
    project.on_launch(
        1,
        &format!("{}exit 1", print(&[init("opus"), assistant("a", "opus", ""), end])),
    );
    assert_eq!(project.run(18)["halt_reason"], "budget_exceeded");
}

#[test]
fn events_of_one_message_are_booked_once() {
    let project = Project::new(&one_step("claude", "model: opus"));
    let reply = assistant("same", "opus", "");
    project.replies(
        1,
        &[init("opus"), reply.clone(), reply.clone(), reply, result("", &[("opus", 0.1)])],
    );
    assert_eq!(project.run(0)["accounting"]["total_tokens"], 120);
}

#[test]
fn the_run_names_the_credential_that_pays_and_unset_env_withholds_it() {
    let key = "sk-test-not-a-real-key";
    let run = |header: &str| {
        let project = Project::new(&format!("{header}{}", one_step("claude", "model: opus")));
        let output = project.command("run").env("ANTHROPIC_API_KEY", key).finish().expect(0);
        assert!(!format!("{output:?}").contains(key));
        (output, project.launch().environment.remove("ANTHROPIC_API_KEY"))
    };
    let (output, inherited) = run("");
    output.says(["claude pays with ANTHROPIC_API_KEY", "unset_env"]);
    assert_eq!(inherited.as_deref(), Some(key));

    let (output, inherited) = run("unset_env: [ANTHROPIC_API_KEY]\n");
    output.says(["claude pays with its own login"]);
    assert_eq!(inherited, None);
}

#[test]
fn a_usage_limit_halts_says_when_to_resume_and_resumes_on_the_same_model() {
    let notice = "You've hit your usage limit, resets 3pm";
    let failed = json!({ "type": "turn.failed", "error": { "message": notice } });
    for (tool, script) in [
        ("claude", print(&claude_error(notice))),
        ("claude", print(&[result(notice, &[])])),
        ("claude", format!("echo \"{notice}\"")),
        ("codex", print(&[failed]) + "exit 1"),
        ("gemini", format!("echo \"{notice}\" >&2; exit 1")),
    ] {
        let project = Project::new(&one_step(tool, "model: claude-opus-5"));
        project.on_launch(1, &script);
        let result = project.run_aloud(18).says(["resets 3pm"]).json();
        assert_eq!(result["failure_cause"], "usage_limited", "{script}");
        assert_eq!(outcomes(&result), ["ask:failed"]);
        project.modelgov("run --resume").expect(0);
        assert_eq!(project.choices(), ["--model claude-opus-5"; 2]);
    }
}

#[test]
fn a_usage_limit_before_any_answer_is_free_and_after_one_is_estimated_so_a_capped_run_can_resume() {
    let error = json!({ "message": "You've hit your usage limit" });
    let failed = json!({ "type": "turn.failed", "error": error });
    let worked = json!({ "type": "item.completed", "item": { "type": "reasoning" } });
    for (tool, events, cost) in [
        ("codex", vec![failed.clone()], "$0.00"),
        ("opencode", vec![json!({ "type": "error", "error": error })], "$0.00"),
        ("codex", vec![worked, failed], "about $0.015502"),
    ] {
        let cap = "limits: { usd: 5 }\nprices: { acme/big: { input: 1, output: 1 } }\n";
        let project = Project::new(&(one_step(tool, "model: acme/big") + cap));
        project.replies(1, &events);
        project.modelgov("run").expect(18).says([
            "usage_limited",
            "then `modelgov run --resume`",
            cost,
        ]);
        project.modelgov("run --resume").expect(0);
    }
}

#[test]
fn an_answer_that_is_counted_as_no_tokens_is_estimated_from_its_prompt() {
    let step_finish = json!({ "reason": "stop", "cost": 0, "tokens": { "input": 0, "output": 0 } });
    for (tool, end) in [
        ("claude", json!({ "type": "result", "usage": {}, "total_cost_usd": 0 })),
        ("codex", json!({ "type": "turn.completed", "usage": { "input_tokens": 0 } })),
        ("opencode", json!({ "type": "step_finish", "part": step_finish })),
        ("gemini", json!({ "type": "result", "stats": { "models": {} } })),
    ] {
        let cap = "limits: { usd: 5 }\nprices: { acme/big: { input: 1, output: 1 } }\n";
        let project = Project::new(&(one_step(tool, "model: acme/big") + cap));
        project.replies(1, &[end]);
        let cost = json!({ "known": 0, "estimated": 15_502, "ceiling": null });
        assert_eq!(project.run(0)["steps"][0]["spend"]["cost"], cost, "{tool}");
    }
}
