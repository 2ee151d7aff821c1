//! Where prices come from, and which steps can be held to a dollar cap.

use modelgov::{
    model::{Micros, Name},
    plan::Purpose,
};
use serde_json::json;

use crate::{Project, prompt_step};

const MAKERS: &str =
    "witness: { anthropic: 'https://api.anthropic.com', openai: 'https://api.openai.com/v1' }\n";
const GATEWAY: &str = "witness: { anthropic: 'https://a.example', openai: 'https://a.example' }\n";

fn capped(keys: &str, top: &str) -> Project {
    Project::new(prompt_step(keys) + "limits: { usd: 10 }\n" + top)
}

fn strict(keys: &str, top: &str) -> Project {
    capped(keys, &format!("metering: {{ mode: strict }}\n{top}"))
}

/// Asserts the refusal, and that the `prices` which it asks for make a valid plan.
#[track_caller]
fn refused_until_priced(project: impl Fn(&str) -> Project, facts: &[&str]) {
    project("").refused(facts);
    let message = project("").problems().to_string();
    let remedy = message.split("declare `").nth(1).unwrap().split('`').next().unwrap();
    project(&remedy.replace("USD", "1").replace("TOKENS", "200000")).plan();
}

#[test]
fn a_dollar_cap_needs_no_prices_for_a_listed_model_or_a_tool_with_its_own_figure() {
    for keys in [
        "tool: codex, model: gpt-5.5, helpers: [gpt-5.4-mini]",
        "tool: gemini, model: pro",
        "model: in-house-1",
        "",
    ] {
        assert_eq!(capped(keys, "").plan().policy.prices, [], "{keys}");
    }
}

#[test]
fn a_dollar_cap_refuses_a_step_whose_cost_nothing_can_tell() {
    let codex = "tool: codex, model: in-house-1, helpers: [gpt-5.5, mini-1]";
    refused_until_priced(|prices| capped(codex, prices), &["step `a`", "lacks `in-house-1`"]);
    let own_cap = format!("{codex}, limits: {{ usd: 1 }}");
    refused_until_priced(|prices| Project::new(prompt_step(&own_cap) + prices), &["cost_unknown"]);
    capped("tool: gemini", "").refused(&["name its model"]);
    let vouched = "identities: { in-house-1: gpt-5.5 }";
    assert_eq!(capped("tool: codex, model: in-house-1", vouched).plan().warnings, [""; 0]);
}

#[test]
fn a_strict_step_needs_a_firm_price_and_a_bound_for_each_model_that_its_tool_can_call() {
    for (keys, top, why) in [
        ("model: claude-opus-5", MAKERS, "the price of `haiku` depends on its version"),
        ("model: opus", MAKERS, "`opus` depends on its version, and the price of `haiku`"),
        ("model: claude-opus-5, helpers: []", GATEWAY, "holds only at api.anthropic.com"),
        ("tool: codex, model: in-house-1", MAKERS, "the price list lacks `in-house-1`"),
        ("tool: codex, model: gpt-5.5-cyber", MAKERS, "has no context window"),
        ("tool: codex, model: claude-opus-5", MAKERS, "holds only at"),
        ("tool: opencode, model: openrouter/anthropic/claude-opus-5", MAKERS, "holds only at"),
    ] {
        let project = |prices: &str| {
            let mut project = strict(keys, &format!("{top}{prices}"));
            project.request.purpose = Purpose::Preview;
            project
        };
        refused_until_priced(project, &["worst case", why]);
    }
    for keys in [
        "model: claude-opus-5, helpers: []",
        "model: claude-opus-5, helpers: [claude-haiku-4-5]",
        "tool: codex, model: gpt-5.5",
        "tool: opencode, model: anthropic/claude-opus-5",
    ] {
        assert_eq!(strict(keys, MAKERS).plan().policy.prices, [], "{keys}");
    }
    let priced = "prices: { opus: { input: 5, output: 25 } }";
    strict("model: opus, helpers: []", priced).refused(&["add `witness`"]);
}

#[test]
fn a_strict_cap_that_not_even_one_request_would_fit_is_refused() {
    let project = strict("tool: codex, model: gpt-5.5, limits: { usd: 3 }", MAKERS);
    project.refused(&["128000 tokens from `gpt-5.5` would cost $3.84", "raise the cap"]);
}

#[test]
fn a_strict_run_that_has_begun_can_be_resumed_and_verified_without_new_prices() {
    let priced = format!("{GATEWAY}prices: {{ opus: {{ input: 5, output: 25 }} }}");
    let mut project = strict("model: opus", &priced);
    project.refused(&["`haiku`"]);
    project.request.purpose = Purpose::Compare;
    assert_eq!(project.plan().policy.prices.len(), 1);
}

#[test]
fn every_rate_can_be_declared() {
    let prices = "prices:
  m1:
    { input: 1, cached_input: 2, cache_write: 3, cache_write_1h: 4, output: 5, search: 6,
      long_context: { above: 7, input: 8, output: 9 }, fast: { input: 10, output: 11 },
      priority: { input: 12, cached_input: 13, output: 14 }, context_window: 15 }";
    let policy = capped("model: m1", prices).plan().policy;
    let m = 1_000_000;
    let expected = json!({
        "input": m, "cached_input": 2 * m, "cache_write": 3 * m, "cache_write_1h": 4 * m,
        "output": 5 * m, "search": 6 * m, "context_window": 15,
        "long_context": { "above": 7, "input": 8 * m, "output": 9 * m },
        "fast": { "input": 10 * m, "output": 11 * m },
        "priority": { "input": 12 * m, "cached_input": 13 * m, "output": 14 * m },
    });
    assert_eq!(json!(policy.price(&Name::new("m1"))), expected);
    capped("model: m1", "prices: { m1: { input: 1, output: 2, fast: { input: 3 } } }")
        .refused(&["fast.output"]);
}

#[test]
fn the_plan_shows_where_each_price_comes_from() {
    let project = Project::new(format!(
        "steps:
  - {{ id: a, prompt: Go, tool: claude, model: sonnet, helpers: [in-house-1] }}
  - {{ id: b, prompt: Go, tool: codex, model: gpt-5.5, helpers: [mini-1, in-house-1] }}
prices: {{ mini-1: {{ input: 1, output: 2 }} }}
{MAKERS}"
    ));
    let expected = "
prices      sonnet: claude's own figure, else $2.00 in and $10.00 out per million tokens \
(an estimate, from claude-sonnet-5-5 in genai-prices of 2026-10-26)
            in-house-1: claude's own figure
            gpt-5.5: $5.00 in and $30.00 out per million tokens \
(gpt-5.5 in genai-prices of 2026-10-26)
            mini-1: $1.00 in and $2.00 out per million tokens (the workflow's `prices`)
            in-house-1: unknown; `prices` can declare it
";
    project.sandbox.modelgov("models plan").expect(0).says([expected]);
    let plan = project.sandbox.modelgov("models plan --json").expect(0).json();
    let sources = plan["prices"].as_array().unwrap().iter().map(|price| &price["source"]);
    assert_eq!(
        json!(Vec::from_iter(sources)),
        json!(["tool", "tool", "list", "workflow", "unknown"])
    );
    let list = json!({ "name": "genai-prices", "date": "2026-10-26", "model": "gpt-5.5", "estimate": false });
    assert_eq!(plan["prices"][2]["list"], list);
}

#[test]
fn a_prompt_step_may_have_a_cap_of_its_own() {
    let step = |keys: &str, top: &str| Project::new(prompt_step(keys) + top);
    let own = step("limits: { usd: 0.5 }", "");
    assert_eq!(own.invocation("a").role.usd, Some(Micros(500_000)));
    own.sandbox.modelgov("models plan").expect(0).says(["at most $0.50"]);
    let raised = step("limits: { usd: 2 }", "").plan().policy;
    let expected = ["step a: limits.usd: $2.00 in the run, $0.50 in the workflow"];
    assert_eq!(raised.differences(&own.plan().policy), expected);

    step("limits: { usd: 0 }", "").refused(&["steps[0].limits.usd"]);
    step("limits: { usd: 1, timeout: 1m }", "").refused(&["`timeout` on the step itself"]);
    step("limits: { usd: 1 }", "metering: { mode: unmetered }").refused(&["cannot keep this cap"]);
    step("limits: { usd: 1 }, args: [--max-budget-usd=9]", "").refused(&["would replace"]);
    Project::new("steps: [{ id: a, command: 'true', limits: { usd: 1 } }]")
        .refused(&["a command step takes it only with `model`"]);
}

#[test]
fn a_steps_own_cap_is_what_must_fit_a_shared_allowance() {
    let shared = "metering: { call_scope:
  { store_dir: /store, scope: s, max_calls: 1, phase_limits: { a: 1 }, max_usd: 2 } }";
    let step = |keys: &str| Project::new(prompt_step(keys) + shared);
    assert!(step("limits: { usd: 2 }").plan().call_scope.is_some());
    for keys in ["", "limits: { usd: 2.01 }"] {
        step(keys).refused(&["max_usd", "give step `a` its own limits.usd"]);
    }
}
