//! What an organisation's rules make of a plan.

use modelgov::{
    model::{Cause, Evidence, IsolationLevel, Micros},
    plan::Fact,
};

use crate::{
    ADAPTER, Project, prompt_step,
    support::{Finish, snapshot},
};

const WITNESS: &str = "witness: { anthropic: 'https://api.anthropic.com' }\n";

fn under(rules: &str, workflow: &str) -> Project {
    let mut project = Project::new(workflow).with("rules.yaml", rules);
    project.request.rules.named.push("rules.yaml".into());
    project
}

#[track_caller]
fn breaks(project: &Project, facts: &[&str]) {
    project.refused(facts);
    project.refused(&["rules.yaml:1 "]);
    assert_eq!(project.problems().cause(), Some(Cause::RulesViolated));
}

#[test]
fn no_way_of_naming_a_model_gets_round_the_list() {
    let rules = "models: [sonnet, haiku, claude-opus-5]";
    for (step, more, place, words) in [
        ("model: gpt-5.5", "", "modelgov.yaml:3: steps[0].model", "`gpt-5.5`"),
        ("model: opus", "", "steps[0].model", "`opus`, in any version"),
        ("", "defaults: { model: fable }", "modelgov.yaml:4: defaults.model", "`fable`"),
        ("", "", "steps[0]", "left to the tool"),
        ("model: opusplan", "", "steps[0].model", "left to the tool"),
        ("model: sonnet, helpers: [fable]", "", "steps[0].helpers", "`fable`"),
        ("model: sonnet", "identities: { claude-opus-4: sonnet }", "identities", "claude-opus-4"),
        ("model: sonnet", "identities: { 'arn:aws:x': sonnet }", "identities", "arn:aws:x"),
        ("model: big", "aliases: { big: { claude: fable } }", "steps[0].model", "the alias"),
    ] {
        breaks(&under(rules, &(prompt_step(step) + more)), &[place, words]);
    }
    let command = "steps: [{ id: a, command: x, model: fable }]";
    breaks(&under(rules, command), &["steps[0].model"]);
    breaks(&under(rules, ADAPTER), &["exec", "nothing would show"]);
    for model in ["sonnet", "claude-sonnet-4-5-20250929", "claude-opus-5"] {
        under(rules, &prompt_step(&format!("model: {model}"))).plan();
    }
}

#[test]
fn a_personal_alias_is_held_to_the_list() {
    let workflow = prompt_step("model: big") + "aliases: { big: { claude: sonnet } }";
    let project = under("models: [sonnet, haiku]", &workflow);
    project.plan();
    let personal = "aliases: { big: { claude: opus } }";
    breaks(&project.in_home(".config/modelgov/aliases.yaml", personal), &["`opus`"]);
}

#[test]
fn what_only_the_witness_can_hold_needs_one() {
    for (rules, words) in [
        ("models: [sonnet]", "`haiku`"),
        ("efforts: [low]", "the effort is left to the tool"),
        ("require_evidence: wire", "the evidence is `tool`"),
    ] {
        breaks(&under(rules, &prompt_step("model: sonnet")), &[words, "add `witness`"]);
        under(rules, &(prompt_step("model: sonnet") + WITNESS)).plan();
    }
}

#[test]
fn each_other_key_refuses_what_is_looser() {
    for (rules, step, more, words) in [
        ("efforts: [low]", "model: { name: sonnet, effort: high }", "", "the effort is `high`"),
        ("upstreams: ['https://llm.example.com']", "", WITNESS, "witness: the upstream is"),
        ("limits: { usd: 2 }", "", "limits: { usd: 3 }", "limits.usd: the limit on dollars is $3"),
        ("limits: { usd: 2 }", "", "metering: { mode: unmetered }", "no limit on dollars"),
        ("limits: { timeout: 1h }", "", "limits: { timeout: 61m }", "allows at most 1h"),
        ("isolation: basic", "", "isolation: none", "there is no isolation"),
        (
            "isolation: { level: full, hosts: ['*.example.org'] }",
            "",
            &format!("{WITNESS}isolation: {{ level: full, hosts: [a.example.org], ports: [22] }}"),
            "port 22",
        ),
    ] {
        breaks(&under(rules, &(prompt_step(step) + more)), &[words]);
    }
    for usd in [0, 2_000_001] {
        let project = under("limits: { usd: 2 }", &prompt_step(""));
        breaks(&project.flags(|flags| flags.budget_usd = Some(Micros(usd))), &["--budget-usd"]);
    }
}

#[test]
fn ceilings_fill_in_what_is_unset_and_leave_the_hash_alone() {
    let workflow = prompt_step("model: sonnet") + WITNESS + "check: [x]\nlimits: { timeout: 1m }";
    let rules = "limits: { usd: 20, timeout: 4h, iterations: 3 }\nrequire_evidence: wire";
    let mut project =
        under(rules, &workflow).with("more.yaml", "limits: { usd: 7 }\nisolation: basic");
    project.request.rules.named.push("more.yaml".into());
    let (plan, bare) = (project.plan(), Project::new(&workflow).plan());
    let (policy, limits) = (&plan.policy, plan.policy.limits);
    let expected = (Some(Micros(7_000_000)), Some(60_000), 3);
    assert_eq!((limits.microusd, limits.timeout_ms, limits.iterations), expected);
    assert_eq!(policy.require_evidence, Some(Evidence::Wire));
    assert_eq!(
        (plan.isolation.wanted.level, plan.isolation.required),
        (IsolationLevel::Basic, true)
    );
    assert_eq!((policy.hash(), plan.config_hash), (bare.policy.hash(), bare.config_hash));
    assert_eq!(policy.changes(&bare.policy), [""; 0]);
    assert_eq!(policy.rules.0[0].tightened, ["limits.iterations: 3", "require_evidence: wire"]);
    assert_eq!(policy.rules.0[1].tightened, ["limits.usd: $7.00", "isolation: basic"]);
}

#[test]
fn an_upstream_is_its_scheme_host_port_and_path() {
    let rules =
        "upstreams: ['https://A.example:443/', 'https://b.example/v1', 'https://c.example/team']";
    let rules = under(rules, &prompt_step("")).plan().policy.published().rules;
    assert!(!format!("{rules:?}").contains("team"));
    for (fact, is_allowed) in [
        (Fact::Upstream("https://a.example/any/path"), true),
        (Fact::Upstream("https://b.example/v1/"), true),
        (Fact::Upstream("https://c.example/team"), true),
        (Fact::Upstream("http://a.example"), false),
        (Fact::Upstream("https://a.example:8443"), false),
        (Fact::Upstream("https://a.example.net"), false),
        (Fact::Upstream("https://b.example/v1/../v2"), false),
        (Fact::Upstream("https://c.example/other"), false),
        (Fact::Host("b.example"), true),
        (Fact::Host("c.example"), false),
    ] {
        assert_eq!(rules.judge(fact).is_none(), is_allowed, "{fact}");
    }
}

#[test]
fn a_mistake_in_the_file_is_placed_and_explained() {
    for (rules, words) in [
        ("modles: [sonnet]", "rules.yaml:1: modles: unknown key; did you mean `models`?"),
        ("models: sonnet", "write it as [first, second]"),
        ("models:", "has no value"),
        ("models: []", "would allow nothing"),
        ("models: ['claude-*']", "wildcard"),
        ("models: [auto]", "leaves the choice"),
        ("upstreams: [api.anthropic.com]", "not an http or https URL"),
        ("limits: { usd: 0 }", "must be above 0"),
        ("isolation: { level: full, write: [x] }", "only a workflow"),
        ("protected: [../x]", "leaves the repository"),
        ("labels: [team=pay]", "a label's key"),
        ("witness: {}", "`upstreams`"),
        ("", "the file is empty"),
        (&"# padding\n".repeat(4000), "32 KiB"),
    ] {
        under(rules, &prompt_step("")).refused(&[words]);
    }
}

#[test]
fn the_repositorys_file_the_variable_and_the_flag_apply_together() {
    let sandbox = Project::named("sub/modelgov.yaml", prompt_step("model: sonnet")).sandbox;
    sandbox.write("modelgov.rules.yaml", "models: [sonnet, haiku, opus]\nlimits: { usd: 9 }");
    sandbox.write("org.yaml", "limits: { usd: 4 }");
    sandbox.write("sub/strict.yaml", "models: [opus, haiku]");
    sandbox.commit();
    let plan = |variable: &str, flags: &str| {
        let mut command = sandbox.command(&format!("models plan --workdir sub {flags}"));
        command.env("MODELGOV_RULES", variable).finish()
    };
    let said = ["work/modelgov.rules.yaml\n", "org.yaml\n", "sets limits.usd: $4.00", "$4.00 (obs"];
    plan("org.yaml", "").expect(0).says(said);
    let refused = plan("", "--rules strict.yaml --json").expect(30).says(["strict.yaml:1"]);
    assert_eq!(refused.json()["failure_cause"], "rules_violated");
    plan("orgs.yaml", "").expect(30).says(["no such rules file", "org.yaml`?"]);
    plan("", "--rules .").expect(30).says(["not a regular file"]);
    sandbox.git("mv modelgov.rules.yaml modelgov.rules.yml");
    plan("", "").expect(30).says(["rename it to modelgov.rules.yaml"]);
}

#[test]
fn a_person_sees_what_the_manuals_rules_set_and_what_they_refuse() {
    let sandbox = Project::new(prompt_step("model: gpt-5.5, tool: codex")).sandbox;
    let manual = include_str!("../../docs/rules.md").split("```yaml rules\n").nth(1).unwrap();
    sandbox.write("modelgov.rules.yaml", manual.split("```").next().unwrap());
    let refused = sandbox.transcript("models plan --budget-usd 50");
    sandbox.write("modelgov.yaml", prompt_step("model: sonnet") + WITNESS);
    let planned = sandbox.transcript("models plan");
    let shown = planned.lines().skip_while(|line| !line.starts_with("rules"));
    let shown: Vec<_> = shown.take_while(|line| !line.starts_with("plan hash")).collect();
    snapshot::check("plan/rules", &format!("{refused}\n{}\n", shown.join("\n")));
}

#[test]
fn a_ceiling_on_dollars_takes_no_price_below_the_lists() {
    let with = |model: &str, prices: &str| {
        let workflow = prompt_step(&format!("model: {model}")) + &format!("prices: {{ {prices} }}");
        under("limits: { usd: 2 }", &workflow)
    };
    let late = "long_context: { above: 900000, input: 6, output: 30 }";
    for (model, prices) in [
        ("sonnet", "sonnet: { input: 0, output: 0 }"),
        ("sonnet", "claude-haiku-4-5: { input: 1, output: 4.99 }"),
        ("claude-opus-4-1", "opus: { input: 5, output: 25 }"),
        ("claude-opus-99", "claude-opus-99: { input: 0, output: 0 }"),
        ("claude-opus-5", "opus: { input: 5, output: 25, fast: { input: 5, output: 25 } }"),
        ("claude-sonnet-4-5", &format!("sonnet: {{ input: 3, output: 15, {late} }}")),
    ] {
        breaks(&with(model, prices), &["prices", "below the list's"]);
    }
    with("claude-sonnet-4-5", "sonnet: { input: 3, output: 15 }").plan();
    with("home-made", "home-made: { input: 0, output: 0 }").plan();
}
