//! Agent files are found and read as their tool finds and reads them.

use crate::fake::{Project, one_step};

/// A project whose step runs `agent`, with one file in the tool's settings folder.
fn with_file(tool: &str, agent: &str, path: &str, text: &str) -> Project {
    let project = Project::new(&one_step(tool, &format!("agent: '{agent}'")));
    project.write(format!(".{tool}/{path}"), text);
    project
}

#[track_caller]
fn assert_plans(project: &Project, model: &str) {
    project.modelgov("models plan").expect(0).says([model]);
}

#[test]
fn an_agent_is_found_by_the_name_that_its_tool_uses() {
    let named = |name| format!("---\nname: {name}\ndescription: d\nmodel: acme/big\n---\nLook.");
    let toml =
        "name = 'critic'\ndescription = 'd'\ndeveloper_instructions = 'i'\nmodel = 'acme/big'";
    for (tool, agent, path, text) in [
        ("claude", "critic", "agents/team/deep/other.md", named("critic")),
        ("claude", "Code Critic", "agents/c.md", named("\"Code Critic\"")),
        ("claude", "审查", "agents/c.md", named("审查")),
        ("gemini", "critic", "agents/other.md", named("critic")),
        ("codex", "critic", "agents/team/other.toml", toml.into()),
        ("opencode", "critic", "agent/other.md", named("critic")),
        ("opencode", "team/critic", "agent/team/critic.md", "---\nmodel: acme/big\n---\n".into()),
    ] {
        assert_plans(&with_file(tool, agent, path, &text), "acme/big");
    }
    for (tool, path) in [("gemini", "agents/team/critic.md"), ("gemini", "agents/_draft.md")] {
        with_file(tool, "critic", path, &named("critic")).refuses(["no agent `critic`"]);
    }
    with_file("claude", "file", "agents/file.md", &named("critic"))
        .refuses(["no agent `file`", "`critic`"]);
    with_file("claude", "../critic", "critic.md", &named("critic"))
        .refuses(["not an agent's name"]);
}

#[test]
fn an_agent_above_the_workdir_is_found_and_handed_over() {
    let project = Project::new("");
    project.write(".claude/agents/c.md", "---\nname: critic\ndescription: d\n---\nLook.");
    project.write("part/modelgov.yaml", one_step("claude", "agent: critic"));
    project.modelgov("run --workdir part").expect(0);
    assert_eq!(project.launch().agents["critic"]["prompt"], "Look.");
}

#[test]
fn two_files_that_define_one_name_are_refused_naming_both() {
    let text = "---\nname: critic\ndescription: d\n---\nLook.";
    let project = with_file("claude", "critic", "agents/a.md", text);
    project.write(".claude/agents/old/b.md", text);
    project.refuses(["agents/a.md", "agents/old/b.md", "rename one"]);
}

#[test]
fn front_matter_that_the_tools_mend_is_read() {
    for rest in [
        "description: d\nmodel: acme/big\n-------\nLook.",
        "description: d\nuser: \"a\"\\nassistant: \"b\"\\n<end>\nmodel: acme/big\n---\nLook.",
        "description: d\nuser: a\nuser: b\nmodel: acme/old\nmodel: acme/big\n---\nLook.",
        "description: [draft] Fixes issue #1\nmodel: acme/big\n---\nLook.",
        "description: Use it: often\n  and: here\nmodel: acme/big\n---\nLook.",
        "description: d\ntools:\n\t- Read\nmodel: acme/big\n---\n",
    ] {
        for tool in ["claude", "opencode"] {
            let text = format!("---\nname: critic\n{rest}");
            assert_plans(&with_file(tool, "critic", "agents/c.md", &text), "acme/big");
        }
    }
    let broken = "---\nname: critic\ndescription: d\ntools:\n  - Read\n bad: [\n---\nLook.";
    with_file("claude", "critic", "agents/c.md", broken).refuses(["agents/c.md:6", "YAML"]);
}

#[test]
fn a_field_that_the_tool_would_miss_is_not_planned_and_is_named() {
    for (fields, warning) in [
        ("description: a --- b\nmodel: acme/big", "middle of a line"),
        ("description: d\nModel: acme/big", "lower case"),
    ] {
        let text = format!("---\nname: critic\n{fields}\n---\nLook.");
        let project = with_file("claude", "critic", "agents/critic.md", &text);
        let plan = project.modelgov("models plan").expect(0).says([warning]);
        assert!(!plan.stdout.contains("acme/big"), "{plan:?}");
    }
}
