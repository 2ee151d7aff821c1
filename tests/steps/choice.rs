//! Which model, effort and agent each step's tool is given.

use serde_json::json;

use crate::{
    events::claude,
    fake::{Project, one_step},
};

const ALIASES: &str = "\
aliases:
  strong: { claude: { model: sonnet, effort: low }, codex: { model: big-1, effort: high } }
  fast: { claude: haiku, codex: small-1 }
";

fn with_aliases(workflow: &str) -> Project {
    Project::new(&format!("{ALIASES}{workflow}"))
}

fn claude_agent(project: &Project, name: &str, fields: &str) {
    let file = format!("---\nname: {name}\ndescription: Reviews\n{fields}---\nBe strict.\n");
    project.write(format!(".claude/agents/{name}.md"), file);
}

#[test]
fn an_alias_gives_each_tool_its_own_model_and_effort() {
    let project = with_aliases(
        "steps:
  - { id: a, prompt: Hi, tool: claude, model: strong }
  - { id: b, prompt: Hi, tool: claude, model: fast }
  - { id: c, prompt: Hi, tool: codex, model: strong }
  - { id: d, prompt: Hi, tool: codex, model: fast }",
    );
    project.run(0);
    let codex = "--model big-1 -c model_reasoning_effort=high";
    assert_eq!(
        project.choices(),
        ["--model sonnet --effort low", "--model haiku", codex, "--model small-1"]
    );
}

#[test]
fn a_name_that_is_no_alias_is_passed_as_it_is() {
    for tool in ["claude", "codex", "opencode", "gemini"] {
        let project = with_aliases(&one_step(tool, "model: acme/Odd.Name-7"));
        project.run(0);
        assert_eq!(project.choices(), ["--model acme/Odd.Name-7"], "{tool}");
    }
}

#[test]
fn a_steps_model_replaces_the_agents_model_and_effort_and_nothing_else() {
    let project = with_aliases(
        "tool: claude\nsteps:
  - { id: a, prompt: Hi, agent: reviewer, model: strong }
  - { id: b, prompt: Hi, agent: reviewer, model: opus }",
    );
    claude_agent(&project, "reviewer", "model: haiku\neffort: max\ntools: Read\n");
    let before = project.read(".claude/agents/reviewer.md");
    project.run(0);
    assert_eq!(
        project.choices(),
        ["--agent reviewer --model sonnet --effort low", "--agent reviewer --model opus"]
    );
    assert_eq!(project.read(".claude/agents/reviewer.md"), before);
}

#[test]
fn with_no_model_the_tool_chooses_and_nothing_is_claimed() {
    for tool in ["claude", "codex", "opencode", "gemini"] {
        let project = Project::new(&one_step(tool, ""));
        let step = &project.run(0)["steps"][0];
        assert_eq!(project.choices(), [""], "{tool}");
        assert_eq!(
            (&step["source"], step.get("verdict")),
            (&json!("tool_default"), None),
            "{tool}"
        );
    }
}

#[test]
fn an_agents_own_effort_is_passed_since_the_tools_would_drop_it() {
    let project = Project::new(
        "steps:
  - { id: a, prompt: Hi, agent: reviewer, tool: claude }
  - { id: b, prompt: Hi, agent: reviewer, tool: codex }",
    );
    claude_agent(&project, "reviewer", "model: opus\neffort: max\n");
    project.write(
        ".codex/agents/reviewer.toml",
        "name = 'reviewer'\ndescription = 'Reviews'\ndeveloper_instructions = 'Be strict.'\n\
         model = 'big-1'\nmodel_reasoning_effort = 'high'\nweb_search = 'disabled'\n",
    );
    let result = project.run_aloud(0).says(["agent `reviewer` loses `web_search` on codex"]).json();
    assert_eq!(
        project.choices(),
        ["--agent reviewer --effort max", "--model big-1 -c model_reasoning_effort=high"]
    );
    assert_eq!(project.launches()[1].prompt, "Be strict.\n\nHi");
    assert_eq!(result["steps"][1]["agent"]["definition"]["applied"], "prompt");
}

#[test]
fn defaults_reach_only_steps_that_have_no_model_of_their_own_or_their_agents() {
    let project = with_aliases(
        "tool: claude\ndefaults: { model: fast }\nsteps:
  - { id: bare, prompt: Hi }
  - { id: modelless, prompt: Hi, agent: plain }
  - { id: agents, prompt: Hi, agent: picky }
  - { id: own, prompt: Hi, model: opus }
  - { id: inherits, prompt: Hi, agent: heir }",
    );
    claude_agent(&project, "plain", "");
    claude_agent(&project, "picky", "model: sonnet\n");
    claude_agent(&project, "heir", "model: inherit\n");
    let result = project.run(0);
    assert_eq!(
        project.choices(),
        [
            "--model haiku",
            "--agent plain --model haiku",
            "--agent picky",
            "--model opus",
            "--agent heir"
        ]
    );
    let steps = result["steps"].as_array().unwrap();
    let sources: Vec<_> = steps.iter().map(|step| &step["source"]).collect();
    assert_eq!(sources, ["defaults", "defaults", "agent", "step", "agent"]);
    assert_eq!(steps[2]["agent"]["model"], json!({ "requested": "sonnet", "reported": "sonnet" }));
}

#[test]
fn an_unmapped_alias_is_refused_before_an_earlier_step_spends() {
    let project = with_aliases(
        "steps:
  - { id: first, prompt: Hi, tool: claude, model: strong }
  - { id: second, prompt: Hi, tool: gemini, model: strong }",
    );
    project.refuses(["model_unavailable", "second", "strong", "gemini", "modelgov.yaml"]);
}

#[test]
fn an_unmapped_default_harms_only_a_step_that_falls_to_it() {
    let workflow = |fields| format!("defaults: {{ model: fast }}\n{}", one_step("claude", fields));
    Project::new(&workflow("")).refuses(["model_unavailable", "defaults", "fast"]);

    let project = Project::new(&workflow("agent: picky"));
    claude_agent(&project, "picky", "model: sonnet\n");
    project.run(0);
    assert_eq!(project.choices(), ["--agent picky"]);
}

#[test]
fn a_members_entry_wins_whole_or_turns_the_alias_off() {
    let project = with_aliases(&one_step("claude", "model: strong"));
    let file = project.home.join(".config/modelgov/aliases.yaml");
    let enter =
        |entry| project.write(&file, format!("aliases:\n  strong: {{ claude: {entry} }}\n"));
    for off in ["~", "default"] {
        enter(off);
        project.refuses(["model_unavailable", file.as_str()]);
    }
    enter("opus");
    project.run(0);
    assert_eq!(project.choices(), ["--model opus"]);
}

#[test]
fn a_sub_workflow_inherits_the_default_unless_it_has_its_own() {
    let project = Project::new(
        "tool: claude\ndefaults: { model: opus }\nsteps:
  - { id: inline, workflow: { steps: [{ id: ask, prompt: Hi }] } }
  - { id: heir, workflow: heir }
  - { id: own, workflow: own }",
    );
    project.write("workflows/heir.yaml", "steps: [{ id: ask, prompt: Hi }]");
    project.write(
        "workflows/own.yaml",
        "defaults: { model: haiku }\nsteps: [{ id: ask, prompt: Hi }]",
    );
    project.run(0);
    assert_eq!(project.choices(), ["--model opus", "--model opus", "--model haiku"]);
}

#[test]
fn a_shared_agent_is_handed_over_without_writing_to_the_project() {
    let project = with_aliases(&one_step("claude", "agent: critic"));
    project.write(
        "agents/critic.yaml",
        "name: critic\ndescription: Finds faults\ninstructions: Be strict.\nmodel: strong\ntools: [Read]\n",
    );
    project.commit();
    project.replies(1, &claude("done", "claude-sonnet-5-6"));
    project.run(0);
    let launch = project.launch();
    assert_eq!(launch.choice(), "--agent critic --effort low");
    let definition = json!({
        "description": "Finds faults", "prompt": "Be strict.", "model": "sonnet", "tools": ["Read"],
    });
    assert_eq!(launch.agents, json!({ "critic": definition }));
    assert_eq!(project.git("status --porcelain"), "");
}

#[test]
fn the_tools_flag_chooses_a_tool_for_each_agent_and_for_the_rest() {
    let project = with_aliases(
        "defaults: { model: fast }\nsteps: [{ id: a, prompt: Hi }, { id: b, prompt: Hi, agent: reviewer }]",
    );
    project
        .write("agents/reviewer.yaml", "name: reviewer\ndescription: Reviews\ninstructions: Look.");
    project.refuses(["tool_unconfigured"]);
    project.modelgov("run --tools default=claude,reviewer=codex").expect(0);
    assert_eq!(project.choices(), ["--model haiku", "--model small-1"]);
    assert!(project.launches()[1].program.ends_with("/codex"));
}

#[test]
fn an_explicit_policy_gives_each_step_its_roles_profile() {
    let project = Project::new(
        "model_policy:
  mode: explicit
  task: fix
  profiles:
    deep: { provider: anthropic, model_id: claude-opus-5, reasoning_effort: high }
    other: { provider: acme, model_id: big }
  tasks:
    fix:
      roles:
        build: { profile: deep, reason: Hard }
        review: { profile: other, reason: Independent }
steps:
  - { id: build, prompt: Hi, tool: claude }
  - { id: review, prompt: Hi, tool: opencode }",
    );
    let result = project.run(0);
    assert_eq!(project.choices(), ["--model claude-opus-5 --effort high", "--model acme/big"]);
    assert_eq!(result["model_selection"]["assurance"], "tool_report_required");
}

#[test]
fn an_effort_that_the_tool_would_ignore_is_refused() {
    for (tool, model, effort, remedy) in [
        ("claude", "opus", "bogus", "low, medium, high, xhigh, max"),
        ("opencode", "acme/big", "bogus", "high, low"),
        ("opencode", "acme/small", "high", "remove the effort"),
        ("opencode", "acme/unheard-of", "high", "does not list it"),
    ] {
        let project =
            Project::new(&one_step(tool, &format!("model: {{ name: {model}, effort: {effort} }}")));
        project.refuses(["model_unavailable", effort, remedy]);
    }
}

#[test]
fn an_effort_above_claudes_own_cap_is_refused() {
    let project = Project::new(&one_step("claude", "model: { name: opus, effort: high }"));
    project.write(".claude/settings.json", r#"{ "maxEffortLevel": "medium" }"#);
    project.refuses(["model_unavailable", "maxEffortLevel", ".claude/settings.json"]);
    project.write(".claude/settings.json", r#"{ "maxEffortLevel": "high" }"#);
    project.run(0);
}
