//! What a tool is given besides its model: the prompt, permissions and settings.

use std::process::Stdio;

use serde_json::json;

use crate::{
    fake::{Project, one_step},
    support::{Finish, Output},
};

const TOOLS: [&str; 4] = ["claude", "codex", "opencode", "gemini"];

#[test]
fn every_tool_sees_the_end_of_its_input_even_if_ours_never_ends() {
    let steps =
        TOOLS.map(|tool| format!("{{ id: {tool}, tool: {tool}, prompt: Hi, timeout: 1m }}"));
    let project = Project::new(&format!("steps: [{}]", steps.join(", ")));
    let mut run = project.command("run");
    let mut run =
        run.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let _open = run.stdin.take();
    Output::from(run.wait_with_output().unwrap()).expect(0);
    assert_eq!(project.launches().len(), 4);
}

#[test]
fn a_prompt_of_any_length_reaches_the_tool_unchanged() {
    let prompt = format!(
        "--help ${{{{ inputs.issue }}}} $(date) 'é' {{{{ other }}}}\n{}",
        "x".repeat(300_000)
    );
    for tool in TOOLS {
        let project =
            Project::new(&format!("tool: {tool}\nsteps: [{{ id: a, prompt_file: prompts/a.md }}]"));
        project.write("prompts/a.md", &prompt);
        project.run(0);
        assert!(project.launch().prompt == prompt, "{tool}");
    }
}

#[test]
fn further_flags_are_passed_unless_they_choose_a_model() {
    let project = Project::new(&one_step("claude", "args: [--max-turns, '3']"));
    project.run(0);
    assert!(project.launch().has("--max-turns 3"));

    for (tool, flags) in [
        ("claude", "--model=opus"),
        ("claude", "--fallback-model, haiku"),
        ("claude", "--settings, '{}'"),
        ("codex", "-c, model_reasoning_effort=high"),
        ("opencode", "--variant, high"),
        ("gemini", "-m, flash"),
    ] {
        Project::new(&one_step(tool, &format!("args: [{flags}]"))).refuses(["args"]);
    }
}

#[test]
fn a_writing_step_may_run_the_check_and_its_listed_commands() {
    let step = one_step("claude", "workspace: write, allow_commands: ['make a && make b']");
    let project = Project::new(&format!("{step}check: [test, -d, .]"));
    project.run(0);
    let rules = ["test -d .", "make a", "make b"]
        .map(|it| [format!("Bash({it})"), format!("Bash({it} *)")]);
    assert_eq!(project.launch().settings["permissions"], json!({ "allow": rules.concat() }));
}

#[test]
fn what_would_override_the_plan_is_named_and_neutralised() {
    let project = Project::new(&one_step("claude", "model: { name: sonnet, effort: low }"));
    let settings = json!({ "env": { "ANTHROPIC_DEFAULT_SONNET_MODEL": "claude-haiku-5-5" } });
    project.write(".claude/settings.json", format!("\u{feff}{settings}\r\n"));
    let mut run = project.command("run");
    run.env("CLAUDE_CODE_EFFORT_LEVEL", "max")
        .env("ANTHROPIC_DEFAULT_OPUS_MODEL", "claude-opus-4-7");
    run.finish().expect(0).says([
        "CLAUDE_CODE_EFFORT_LEVEL is max in the environment",
        "ANTHROPIC_DEFAULT_SONNET_MODEL is claude-haiku-5-5 in",
    ]);
    let launch = project.launch();
    assert_eq!(launch.settings["env"]["CLAUDE_CODE_EFFORT_LEVEL"], "low");
    assert_eq!(launch.settings["env"]["ANTHROPIC_DEFAULT_SONNET_MODEL"], "");
    // Choosing which Opus `opus` means overrides nothing.
    assert_eq!(launch.settings["env"].get("ANTHROPIC_DEFAULT_OPUS_MODEL"), None);
    assert_eq!(launch.environment["ANTHROPIC_DEFAULT_OPUS_MODEL"], "claude-opus-4-7");
}

#[test]
fn a_fork_is_launched_like_its_base() {
    let project = Project::new(&one_step("tclaude", "model: opus"));
    project.install("bin/tclaude", "false");
    assert_eq!(project.run(0)["steps"][0]["verdict"], "match");
    assert!(project.launch().program.ends_with("/tclaude"));
}

#[test]
fn with_no_helpers_claudes_side_calls_go_to_the_steps_model() {
    let project = Project::new(&one_step("claude", "model: claude-opus-5, helpers: []"));
    project.run(0);
    assert_eq!(project.launch().settings["env"]["ANTHROPIC_SMALL_FAST_MODEL"], "claude-opus-5");
}
