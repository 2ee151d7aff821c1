//! The key `isolation`, and `--isolation`.

use modelgov::model::IsolationLevel::{self, Basic, Full};

use crate::{ADAPTER, Project, assert_says, prompt_step};

fn with(isolation: &str) -> Project {
    Project::new(format!("{ADAPTER}isolation: {isolation}\n"))
}

#[test]
fn a_level_is_required_once_it_is_named_and_the_flag_only_raises_it() {
    let level = |project: Project, flag| {
        let planned = project.flags(|flags| flags.isolation = flag).plan().isolation;
        (planned.wanted.level, planned.required)
    };
    let none = IsolationLevel::None;
    assert_eq!(level(Project::new(ADAPTER), None), (Basic, false));
    assert_eq!(level(Project::new(ADAPTER), Some(none)), (none, true));
    assert_eq!(level(with("none"), None), (none, true));
    assert_eq!(level(with("{ level: basic }"), Some(Full)), (Full, true));
    with("full").flags(|it| it.isolation = Some(Basic)).refused(&["--isolation", "only raise"]);
}

#[test]
fn the_policy_covers_what_is_written_and_not_the_flag() {
    let flagged = Project::new(ADAPTER).flags(|flags| flags.isolation = Some(Full));
    assert_eq!(flagged.plan().policy.hash(), Project::new(ADAPTER).plan().policy.hash());
    let written = with("full").plan().policy;
    assert_eq!(written, with("{ level: full }").plan().policy);
    for other in ["basic", "{ level: full, ports: [80] }", "{ level: full, write: [out] }"] {
        let differences = with(other).plan().policy.differences(&written);
        assert_eq!(differences, ["isolation: differs from the workflow"], "{other}");
    }
}

#[test]
fn the_lists_take_effect_only_under_full() {
    let lists = "hosts: [Example.COM, '*.example.org'], ports: [5432], write: ['~/.cache', out]";
    let project = with(&format!("{{ level: basic, {lists} }}"));
    assert_eq!(project.plan().isolation.wanted, Basic.into());
    assert_says(&project.plan().warnings.concat(), &["only `full`"]);

    let project = project.flags(|flags| flags.isolation = Some(Full));
    let (plan, sandbox) = (project.plan(), &project.sandbox);
    let shown = "full, open to *.example.org, example.com, port 5432";
    assert_eq!((plan.isolation.wanted.to_string(), plan.warnings), (shown.into(), vec![]));
    assert_eq!(plan.isolation.write, [sandbox.home.join(".cache"), sandbox.work.join("out")]);
}

#[test]
fn a_slip_is_named_with_its_remedy() {
    let many = (1..=257).map(|port| port.to_string()).collect::<Vec<_>>().join(", ");
    for (isolation, facts) in [
        ("ful", ["modelgov.yaml:5: isolation", "did you mean `full`"]),
        ("{ hosts: [a.test] }", ["isolation.level", "is missing"]),
        ("{ level: full, hosts: ['https://me:pw@a.test/x'] }", ["`a.test/x`", "only the host"]),
        ("{ level: full, hosts: ['*'] }", ["isolation.hosts[0]", "*.example.org"]),
        ("{ level: full, hosts: [localhost] }", ["own loopback", "`ports`"]),
        ("{ level: full, ports: [65536] }", ["isolation.ports[0]", "1 to 65535"]),
        (&format!("{{ level: full, ports: [{many}] }}"), ["257", "the limit is 256"]),
        ("{ level: full, write: ['~ada/x'] }", ["isolation.write[0]", "your own home"]),
    ] {
        with(isolation).refused(&facts);
    }
}

#[test]
fn no_host_or_port_may_lead_to_a_model() {
    let witness =
        "witness: { openai: 'https://llm.example.com/v1', gemini: 'http://localhost:4000' }";
    for (open, fact) in [
        ("hosts: [api.anthropic.com]", "serves models"),
        ("hosts: ['*.googleapis.com']", "covers generativelanguage.googleapis.com"),
        ("hosts: [LLM.example.com.]", "the upstream for openai"),
        ("hosts: ['*.example.com']", "the upstream for openai"),
        ("ports: [4000]", "the upstream for gemini"),
    ] {
        with(&format!("{{ level: full, {open} }}\n{witness}")).refused(&[fact]);
    }
    with(&format!("{{ level: full, hosts: [example.com], ports: [443] }}\n{witness}")).plan();
}

#[test]
fn full_needs_the_witness_for_an_agent_but_not_for_a_command() {
    let agent = prompt_step("model: sonnet") + "isolation: full\n";
    let remedy = "witness: { anthropic: https://api.anthropic.com }";
    Project::new(&agent).refused(&["step `a` could reach no model", remedy]);
    Project::new(agent + remedy).plan();
    let commands = "steps: [{ id: a, command: make }, { id: b, command: ask, model: sonnet }]";
    Project::new(format!("{commands}\nisolation: full")).plan();
}
