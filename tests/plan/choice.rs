//! Which tool, model and effort a prompt step gets.

use modelgov::model::{Cause, Tool};
use serde_json::json;

use crate::{Project, assert_says, prompt_step};

const TEAM: &str = "models/aliases.yaml";
const MEMBER: &str = ".config/modelgov/aliases.yaml";
const ALIASES: &str = "\
aliases:
  strong:
    claude: { model: sonnet, effort: low }
    codex: [{ model: big-1, effort: high }, b2]
    opencode: anthropic/claude-sonnet-4-5
    cursor: anything
  fast: { claude: haiku }
";

fn step(keys: &str) -> Project {
    Project::new(prompt_step(keys)).with(TEAM, ALIASES)
}

fn defaulting(model: &str, keys: &str) -> Project {
    Project::new(prompt_step(keys) + &format!("defaults: {{ model: {model} }}")).with(TEAM, ALIASES)
}

fn markdown(fields: &str) -> String {
    format!("---\ndescription: Reviews\n{fields}\n---\nBe strict.\n")
}

fn portable(fields: &str) -> String {
    format!("name: r\ndescription: Reviews\ninstructions: Be strict.\n{fields}")
}

#[test]
fn a_workflow_step_takes_no_model() {
    Project::new(
        "steps:\n  - { id: a, model: opus, workflow: { steps: [{ id: b, command: ls }] } }",
    )
    .refused(&["modelgov.yaml:2: steps[0].model: only prompt and command steps"]);
}

#[test]
fn a_model_is_one_fixed_word() {
    for value in ["'${{ inputs.m }}'", "'{{ inputs.m }}'", "a b", "''", "5", "--yolo"] {
        step(&format!("model: {value}")).refused(&["steps[0].model"]);
        defaulting(value, "").refused(&["defaults.model"]);
    }
}

#[test]
fn an_alias_gives_each_tool_its_own_model_and_effort() {
    assert_eq!(step("model: strong").choice("a"), "sonnet low step");
    assert_eq!(step("model: strong, tool: codex").choice("a"), "big-1 high step");
    assert_eq!(step("model: strong, tool: tcodex").choice("a"), "big-1 high step");
    assert_eq!(
        step("model: strong, tool: opencode").choice("a"),
        "anthropic/claude-sonnet-4-5 - step"
    );
    assert_says(&step("model: strong, tool: codex").plan().warnings[0], &["never falls back"]);
}

#[test]
fn any_other_name_is_passed_as_it_is() {
    assert_eq!(step("model: Some/Model.5").choice("a"), "Some/Model.5 - step");
    assert_eq!(step("model: { name: strong, effort: max }").choice("a"), "strong max step");
}

#[test]
fn a_slip_in_an_alias_or_a_family_is_caught() {
    step("model: Strong").refused(&["`strong`?"]);
    step("model: sonet").refused(&["`sonnet`?"]);
    let aliased = Project::new(prompt_step("model: fast"));
    aliased.with(TEAM, "aliases: { fast: { claude: hiaku } }").refused(&[TEAM, "slip for `haiku`"]);
}

#[test]
fn an_alias_without_an_entry_for_the_tool_is_refused() {
    let project = step("model: fast, tool: codex");
    project.refused(&["step `a`", "`fast`", "codex", TEAM, "add an entry", "remove `model`"]);
    assert_eq!(project.problems().cause(), Some(Cause::ModelUnavailable));
    Project::new(prompt_step("model: strong")).refused(&["no entry for claude", TEAM]);
}

#[test]
fn the_step_beats_the_agent_which_beats_the_default_which_beats_the_tool() {
    let agents = |project: Project| {
        project
            .with(".claude/agents/plain.md", markdown(""))
            .with(".claude/agents/own.md", markdown("model: opus\neffort: max\ntools: [Read]"))
    };
    assert_eq!(step("").choice("a"), "- - tool_default");
    assert_eq!(defaulting("fast", "").choice("a"), "haiku - defaults");
    assert_eq!(agents(defaulting("fast", "agent: plain")).choice("a"), "haiku - defaults");
    let own = agents(defaulting("fast", "agent: own"));
    assert_eq!(
        (own.choice("a").as_str(), own.invocation("a").role.alias),
        ("opus max agent", None)
    );
    let replaced = agents(defaulting("strong", "agent: own, model: fast"));
    assert_eq!(replaced.choice("a"), "haiku - step");
    assert_eq!(replaced.invocation("a").agent.unwrap().settings["tools"], json!(["Read"]));
}

#[test]
fn an_unmapped_default_harms_only_a_step_that_falls_to_it() {
    defaulting("fast", "tool: codex").refused(&["defaults.model", "set `model` on the step"]);
    let toml = "description = 'd'\ndeveloper_instructions = 'i'\nmodel = 'm1'\nmodel_reasoning_effort = 'low'";
    let project = defaulting("fast", "tool: codex, agent: r").with(".codex/agents/r.toml", toml);
    assert_eq!(project.choice("a"), "m1 low agent");
}

#[test]
fn a_members_entry_wins_whole_or_turns_the_alias_off() {
    let member = |entry: &str| {
        step("model: strong")
            .in_home(MEMBER, &format!("aliases: {{ strong: {{ claude: {entry} }} }}"))
    };
    for off in ["~", "default"] {
        member(off).refused(&[MEMBER, "turns the alias off", "delete"]);
    }
    assert_eq!(member("opus").choice("a"), "opus - step");
    let unshared = step("model: mine").in_home(MEMBER, "aliases: { mine: { claude: opus } }");
    assert_eq!(unshared.choice("a"), "mine - step");
}

#[test]
fn a_broken_team_file_blocks_every_name_and_a_members_only_aliases() {
    let broken = step("model: opus").with(TEAM, "aliases: { strong: { claude: { effort: low } } }");
    assert_says(
        &broken.problems().to_string(),
        &["aliases.strong.claude.model: is missing", "step `a`"],
    );
    assert_eq!(step("model: opus").in_home(MEMBER, "[").choice("a"), "opus - step");
    assert_says(&step("model: fast").in_home(MEMBER, "[").problems().to_string(), &[MEMBER]);
}

#[test]
fn an_alias_is_defined_once_and_is_never_a_familys_name() {
    let inline =
        |aliases: &str| Project::new(prompt_step("model: opus") + aliases).with(TEAM, ALIASES);
    assert_says(
        &inline("aliases: { fast: { claude: x } }").problems().to_string(),
        &["also defines `fast`"],
    );
    let reserved = inline("aliases: { opus: { claude: haiku } }");
    assert_eq!(reserved.choice("a"), "opus - step");
    assert_says(&reserved.plan().warnings[0], &["dropped"]);
}

#[test]
fn a_sub_workflow_inherits_the_default_unless_it_has_its_own() {
    let text = "tool: claude\ndefaults: { model: x1 }\nsteps:
  - { id: inline, workflow: { steps: [{ id: a, prompt: Go }] } }
  - { id: plain, workflow: plain }
  - { id: own, workflow: own }";
    let project =
        Project::new(text).with("workflows/plain.yaml", "steps: [{ id: a, prompt: Go }]").with(
            "workflows/own.yaml",
            "defaults: { model: y1 }\nsteps: [{ id: deep, workflow: plain }]",
        );
    let choices = ["inline.a", "plain.a", "own.deep.a"].map(|path| project.choice(path));
    assert_eq!(choices, ["x1 - defaults", "x1 - defaults", "y1 - defaults"]);
    project
        .with("modelgov.yaml", text.replace("{ steps:", "{ defaults: { model: z }, steps:"))
        .refused(&["steps[0].workflow.defaults"]);
}

#[test]
fn a_word_that_leaves_the_choice_to_the_tool_claims_nothing() {
    for word in ["default", "auto", "opusplan", "'opusplan[1m]'"] {
        assert!(!step(&format!("model: {word}")).invocation("a").role.claimed, "{word}");
    }
    assert!(step("model: opus").invocation("a").role.claimed);
    let inherits =
        defaulting("fast", "agent: r").with(".claude/agents/r.md", markdown("model: inherit"));
    assert_eq!(inherits.choice("a"), "- - agent");
    assert_says(&inherits.invocation("a").reason, &["keeps defaults.model out"]);
}

#[test]
fn an_agent_is_found_in_the_workdir_then_the_home_then_agents() {
    let project = step("agent: r");
    project.refused(&["no agent `r` for claude", ".claude/agents/r.md", "agents/r.yaml"]);
    assert_eq!(project.problems().cause(), Some(Cause::AgentUnavailable));
    let project = project.with("agents/r.yaml", portable("model: strong"));
    assert_eq!(project.choice("a"), "sonnet low agent");
    assert!(!project.invocation("a").agent.unwrap().native);
    let project = project.in_home(".claude/agents/r.md", &markdown("model: m2"));
    assert_eq!(project.choice("a"), "m2 - agent");
    assert_eq!(
        project.with(".claude/agents/r.md", markdown("model: m3")).choice("a"),
        "m3 - agent"
    );
}

#[test]
fn a_portable_agents_extras_beat_its_alias() {
    let agent = |fields| step("agent: r").with("agents/r.yaml", portable(fields)).choice("a");
    assert_eq!(
        agent("model: strong\ntool_extras: { claude: { effort: max } }"),
        "sonnet max agent"
    );
    assert_eq!(agent("model: strong\ntool_extras: { claude: { model: fast } }"), "fast - agent");
}

#[test]
fn an_agent_whose_alias_gives_nothing_falls_to_the_default_and_says_so() {
    let project =
        defaulting("m1", "agent: r, tool: codex").with("agents/r.yaml", portable("model: fast"));
    assert_eq!(project.choice("a"), "m1 - defaults");
    assert_says(&project.plan().warnings[0], &["agents/r.yaml", "`fast` gives no model for codex"]);
}

#[test]
fn an_agents_effort_without_a_model_is_kept_except_on_opencode() {
    let claude = step("agent: r").with(".claude/agents/r.md", markdown("effort: low"));
    assert_eq!(claude.choice("a"), "- low tool_default");
    let opencode =
        step("agent: r, tool: opencode").with(".opencode/agents/r.md", markdown("variant: low"));
    assert_eq!(opencode.choice("a"), "- - tool_default");
}

#[test]
fn an_agent_without_its_essentials_is_unavailable() {
    let agent = |text: &str| step("agent: r").with(".claude/agents/r.md", text);
    agent("Just prose.").refused(&[".claude/agents/r.md", "no front matter", "agent_unavailable"]);
    agent("---\nmodel: opus\n---\nBe strict.").refused(&["description: is missing"]);
    agent("---\ndescription: d\n---\n").refused(&["instructions: is blank"]);
    agent(&markdown("model: --yolo")).refused(&["model", "as a flag"]);
}

#[test]
fn the_tools_flag_chooses_by_step_then_agent_then_default() {
    let project = |tools: &[(&str, &str)]| {
        Project::new(
            "tool: gemini\nsteps:\n- { id: a, prompt: Go }\n- { id: b, prompt: Go, agent: r }\n\
             - { id: c, prompt: Go, agent: r }\n- { id: d, prompt: Go, tool: gemini }",
        )
        .with("agents/r.yaml", portable(""))
        .flags(|flags| {
            flags.tools = tools.iter().map(|&(name, tool)| (name.into(), tool.into())).collect()
        })
    };
    let chosen = project(&[("default", "claude"), ("r", "codex"), ("c", "opencode")]);
    let tools = ["a", "b", "c", "d"].map(|path| chosen.invocation(path).tool);
    assert_eq!(tools, [Tool::Claude, Tool::Codex, Tool::OpenCode, Tool::Gemini]);
    project(&[("defualt", "claude")]).refused(&["names no prompt step", "`default`?"]);
    project(&[("d", "claude")]).refused(&["changes no step"]);
    project(&[("a", "cladue")]).refused(&["tool_unsupported", "`claude`?"]);
    Project::new("steps: [{ id: a, prompt: Go }]").refused(&["tool_unconfigured"]);
}

#[test]
fn listed_helpers_replace_the_tools_and_an_empty_list_allows_none() {
    let helpers = |keys| {
        let helpers = step(keys).invocation("a").role.helpers;
        (
            helpers.models.into_iter().map(|name| name.raw).collect::<Vec<_>>().join(" "),
            helpers.declared,
        )
    };
    assert_eq!(helpers(""), ("haiku".into(), false));
    assert_eq!(helpers("helpers: [strong, opus]"), ("sonnet opus".into(), true));
    assert_eq!(helpers("helpers: []"), (String::new(), false));
}

#[test]
fn args_cannot_choose_a_model_or_an_effort() {
    for args in ["--model, x", "--effort=max", "--fallback-model, x", "--settings, f", "'--'"] {
        step(&format!("args: [{args}]")).refused(&["steps[0].args[0]"]);
    }
    for args in
        ["-mx", "-c, model=x", "-cmodel_provider=x", "--config=model_reasoning_effort=x", "-p, x"]
    {
        step(&format!("tool: codex, args: [{args}]")).refused(&["steps[0].args["]);
    }
    assert_eq!(step("args: [--max-turns, 5]").invocation("a").args, ["--max-turns", "5"]);
    assert_eq!(step("tool: codex, args: [-c, model_verbosity=low]").invocation("a").args.len(), 2);
}

#[test]
fn what_a_tool_would_ignore_on_any_machine_is_refused_by_the_plan() {
    for (keys, fact) in [
        ("model: { name: opus, effort: bogus }", "low, medium, high, xhigh, max"),
        ("model: { name: claude-sonnet-4-6, effort: xhigh }", "low, medium, high, max"),
        ("model: { name: claude-haiku-4-5-20251001, effort: high }", "remove the effort"),
        ("tool: codex, model: { name: gpt-6-sol, effort: ultra }", "xhigh"),
        ("tool: gemini, model: { name: pro, effort: high }", "remove the effort"),
        ("tool: opencode, model: 'acme/big#high'", "the effort high"),
        ("tool: opencode, agent: off", "enable it in"),
    ] {
        Project::new(prompt_step(keys))
            .with(".opencode/agents/off.md", "---\ndescription: Off\ndisable: true\n---\nRest.")
            .refused(&["modelgov.yaml:3", "step `a`", fact]);
    }
}

#[test]
fn an_opencode_model_without_a_provider_gets_a_warning() {
    let plan = Project::new(prompt_step("tool: opencode, model: sonnet")).plan();
    assert!(plan.warnings[0].to_string().contains("PROVIDER/MODEL"));
}
