//! LoopExec's keys: metering, shared allowances, scores, candidates and continuations.

use modelgov::plan::{Command, Store};

use crate::{ADAPTER, Project, prompt_step};

const SCORE: &str = "score: { command: [s], direction: maximize, max: 10, target: 8, min_improvement: 0.5, patience: 2 }";
const SCOPE: &str =
    "call_scope: { store_dir: /srv/calls, scope: s, max_calls: 3, phase_limits: { a: 2 } }";

fn metered(keys: &str) -> Project {
    Project::new(ADAPTER.replace("mode: observed", &format!("mode: observed, {keys}")))
}

#[test]
fn hooks_get_the_request_and_the_spike_rule_is_always_on() {
    let plan = Project::new(ADAPTER).plan();
    assert_eq!(plan.hooks.check, Some(Command::Hook(vec!["./check".into()])));
    assert_eq!(plan.policy.metering.unwrap().sigma, Some(3.0));
    assert_eq!(metered("sigma: 0").plan().policy.metering.unwrap().sigma, Some(3.0));
}

#[test]
fn each_required_key_is_asked_for() {
    for (from, to, field) in [
        ("schema_version: 1", "", "schema_version: is missing"),
        ("schema_version: 1", "schema_version: 2", "schema_version: must be 1"),
        ("[./check]", "[]", "check: is empty"),
        ("[./check]", "['']", "check[0]"),
        ("mode: observed,", "", "metering.mode: is missing"),
        (", usage: [./usage]", "", "metering.usage: is missing"),
        ("exec: [./adapter]", "tool: claude", "tool: applies only to a workflow with `steps`"),
    ] {
        Project::new(ADAPTER.replace(from, to)).refused(&[field]);
    }
}

#[test]
fn a_cap_on_calls_or_tokens_needs_the_reserve_hook() {
    for keys in ["max_calls: 1", "max_tokens: 1", SCOPE] {
        metered(keys).refused(&["metering.reserve: is missing"]);
        assert!(metered(&format!("{keys}, reserve: [r]")).plan().policy.metering.unwrap().reserves);
    }
}

#[test]
fn a_shared_allowance_is_checked() {
    let scope = |from, to| metered(&format!("reserve: [r], {}", SCOPE.replace(from, to)));
    scope("/srv/calls", "calls").refused(&["store_dir: must be an absolute path"]);
    scope("store_dir: /srv/calls,", "").refused(&["exactly one of store_dir and store_url_env"]);
    scope("a: 2", "a: 4").refused(&["phase_limits.a: 4 is more than max_calls"]);
    scope("a: 2", "A: 2").refused(&["phase_limits.A", "not a valid name"]);
    scope("a: 2", "").refused(&["phase_limits: is empty"]);
    let plan = scope("store_dir: /srv/calls", "store_url_env: STORE").plan();
    assert!(matches!(plan.call_scope.unwrap().store, Store::UrlVariable(name) if name == "STORE"));
    assert_eq!(plan.unset_env, ["STORE"]);
}

#[test]
fn a_shared_allowance_must_list_each_prompt_step() {
    let text = prompt_step("") + &format!("metering: {{ {} }}", SCOPE.replace("a: 2", "b: 2"));
    Project::new(text).refused(&["phase_limits: allows `a` no call"]);
}

#[test]
fn the_caps_of_a_run_of_steps_must_fit_in_its_allowance() {
    let sharing = |cap: &str, limits: &str| {
        let scope = SCOPE.replace("max_calls", &format!("{cap}, max_calls"));
        Project::new(prompt_step("") + &format!("metering: {{ {scope} }}\n{limits}"))
    };
    sharing("max_usd: 2", "").refused(&["call_scope.max_usd", "limits.usd"]);
    sharing("max_usd: 2", "limits: { usd: 3 }").refused(&["call_scope.max_usd"]);
    sharing("max_tokens: 2", "").refused(&["call_scope.max_tokens", "metering.max_tokens"]);
    let shown = sharing("max_usd: 2", "limits: { usd: 2 }").sandbox.modelgov("models plan");
    shown.expect(0).says(["allowance   s at /srv/calls: 3 calls, $2.00\n"]);
}

#[test]
fn each_rule_of_a_score_is_checked() {
    let score = |from, to| Project::new(format!("{ADAPTER}{}", SCORE.replace(from, to)));
    assert_eq!(score("max: 10", "max: 9").plan().policy.guards.score.unwrap().max, 9.0);
    score("max: 10", "max: 0").refused(&["score.max: must be above min"]);
    score("max: 10", "max: ten").refused(&["score.max: expected a number"]);
    score("target: 8", "target: 11").refused(&["score.target"]);
    score("0.5", "0").refused(&["score.min_improvement"]);
    score("patience: 2", "patience: 0").refused(&["score.patience"]);
    score("patience: 2", "patience: 2, tolerance: -1").refused(&["score.tolerance"]);
    score("[s]", "[]").refused(&["score.command: is empty"]);
}

#[test]
fn a_candidates_paths_are_plain_and_apart() {
    let candidate = |keys: &str| Project::new(format!("{ADAPTER}candidate: {{ {keys} }}"));
    for path in ["''", ".", "./a", "a/", "a//b", "../a", "/a"] {
        candidate(&format!("root: r, include: [{path}]")).refused(&["include[0]: is not a plain"]);
    }
    candidate("root: a/.git, include: [x]").refused(&["candidate.root", ".git"]);
    candidate("root: r, include: [a/b, a]").refused(&["include[0]: `a` already includes this"]);
    candidate("root: r, include: [a, a]").refused(&["include[1]"]);
    candidate("root: r, include: [a], protected: [r/b]").refused(&["protected[0]: lies in root"]);
    let plan = candidate("root: r, include: [a, ab], protected: [rb], baseline: true").plan();
    assert!(plan.policy.guards.candidate && plan.policy.guards.baseline);
}

#[test]
fn a_protected_glob_that_could_match_nothing_is_refused() {
    for glob in ["/etc/x", "../x", "a[", "!", "!../x"] {
        Project::new(format!("{ADAPTER}protected: ['{glob}']")).refused(&["protected[0]"]);
    }
}

#[test]
fn a_continuation_links_by_a_relative_path_and_two_digests() {
    let digest = "ab".repeat(32);
    let link = |workdir: &str| {
        let digests = format!("state_sha256: {digest}, receipt_sha256: {digest}");
        Project::new(format!(
            "{ADAPTER}continuation: {{ workdir: {workdir}, run_id: r, {digests} }}"
        ))
    };
    assert_eq!(link("../old").plan().continuation.unwrap().state_sha256.to_string(), digest);
    link("/old").refused(&["continuation.workdir"]);
}
