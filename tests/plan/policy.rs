//! `model_policy`: profiles, roles and placeholders, for adapters and for steps.

use modelgov::plan::{Assurance, Command, Plan, Work};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use crate::Project;

const POLICY: &str = "\
model_policy:
  mode: explicit
  task: fix
  profiles:
    small: { provider: acme, model_id: small-1 }
    large: { provider: acme, model_id: large-1, reasoning_effort: high, capabilities: [vision] }
  tasks:
    fix:
      roles:
        critic: { profile: large, reason: Reads screenshots, requires: [vision] }
        builder: { profile: small, reason: Routine edits }
";
const COMMAND: &str = r#"[./a, "{builder.model}", "{critic.model}", "{critic.reasoning}"]"#;

fn with_command(command: &str) -> String {
    format!(
        "{POLICY}      command: {command}\nschema_version: 1\ncheck: [c]\n\
         metering: {{ mode: unmetered, reserve: [r], usage: [u] }}\n"
    )
}

fn edited(from: &str, to: &str) -> Project {
    Project::new(with_command(COMMAND).replace(from, to))
}

fn with_steps(from: &str, to: &str) -> Project {
    let steps =
        "tool: claude\nsteps:\n  - { id: builder, prompt: Go }\n  - { id: critic, prompt: Look }\n";
    Project::new(format!("{POLICY}{steps}").replace(from, to))
}

fn argv(plan: Plan) -> Vec<String> {
    match plan.work {
        Work::Adapter(Command::Hook(argv)) => argv,
        other => panic!("{other:?}"),
    }
}

#[test]
fn the_selection_is_what_loopexec_hooks_expect() {
    let plan = Project::new(with_command(COMMAND)).plan();
    let expected = concat!(
        r#"{"mode":"explicit","task":"fix","assurance":"adapter_report_required","roles":["#,
        r#"{"provider":"acme","model_id":"small-1","role":"builder","profile":"small","reason":"Routine edits"},"#,
        r#"{"provider":"acme","model_id":"large-1","reasoning_effort":"high","role":"critic","profile":"large","#,
        r#""reason":"Reads screenshots","capabilities":["vision"],"requires":["vision"]}]}"#,
    );
    assert_eq!(serde_json::to_string(&plan.policy.model_selection).unwrap(), expected);
    assert!(plan.policy.roles.iter().all(|role| role.claimed));
    assert_eq!(argv(plan), ["./a", "small-1", "large-1", "high"]);
}

#[test]
fn an_advisory_policy_claims_nothing_and_its_command_never_runs() {
    let plan =
        Project::new(with_command("['{nonsense']").replace("explicit", "advisory") + "exec: [e]")
            .plan();
    assert!(plan.policy.roles.iter().all(|role| !role.claimed));
    assert_eq!(plan.policy.model_selection.as_ref().unwrap().assurance, Assurance::GuidanceOnly);
    assert_eq!(argv(plan), ["e"]);
}

#[test]
fn each_fault_of_a_policy_names_its_field() {
    edited("task: fix", "task: fx").refused(&["model_policy.task", "`fix`?"]);
    edited("profile: small", "profile: smal").refused(&["roles.builder.profile", "`small`?"]);
    edited("requires: [vision]", "requires: [audio]").refused(&[
        "requires[0]",
        "`large`",
        "`audio`",
    ]);
    edited("capabilities: [vision]", "capabilities: [vision, vision]").refused(&["listed twice"]);
    edited("Routine edits", "' '").refused(&["builder.reason: is blank"]);
    edited("Routine edits", &"é".repeat(251)).refused(&["builder.reason: has 502 bytes"]);
    edited("Routine edits", r#""a\u202eb""#).refused(&["builder.reason", "bidirectional"]);
    edited("small-1", "-x").refused(&["profiles.small.model_id"]);
    edited("check:", "exec: [e]\ncheck:").refused(&["exec: in explicit mode"]);
    edited("reserve: [r],", "").refused(&["metering.reserve: is missing"]);
}

#[test]
fn a_task_that_is_not_chosen_is_checked_too() {
    let spare = "  tasks:\n    spare: { roles: { r: { profile: small, reason: x } } }\n";
    edited("  tasks:\n", spare).refused(&["tasks.spare.command"]);
}

#[test]
fn each_fault_of_a_placeholder_names_its_argument() {
    edited("{builder.model}", "--model={builder.model}").refused(&["command[1]", "one whole"]);
    edited("{builder.model}", "{biulder.model}").refused(&["command[1]", "`builder`?"]);
    edited("{builder.model}", "{builder.modle}").refused(&["command[1]", "`model`?"]);
    edited("{builder.model}", "{builder.version}").refused(&["`small` sets no version"]);
    edited("{builder.model}", "").refused(&["command[1]", "1 to 8192 bytes"]);
    edited("./a, ", "").refused(&["command[0]: the program cannot be a placeholder"]);
    edited("{critic.reasoning}", "x").refused(&["add the argument \"{critic.reasoning}\""]);
    edited("\"{builder.model}\"", "{builder.model}").refused(&["write \"{builder.model}\""]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_argument_is_ever_partly_substituted(
        argument in r"(\{critic\.(model|provider|reasoning)\}|\{builder\.model\}|[{}.=é -]|critic|model){1,3}",
    ) {
        let expected = match argument.as_str() {
            "{critic.model}" => Some("large-1"),
            "{critic.provider}" => Some("acme"),
            "{critic.reasoning}" => Some("high"),
            "{builder.model}" => Some("small-1"),
            other => Some(other).filter(|other| !other.contains(['{', '}'])),
        };
        let project = Project::new(with_command(&COMMAND.replace(']', &format!(", {}]", json!(argument)))));
        let last = Plan::load(&project.request).ok().and_then(|plan| argv(plan).pop());
        prop_assert_eq!(last.as_deref(), expected);
    }
}

#[test]
fn a_profile_replaces_the_model_and_effort_of_its_steps_agent() {
    let agent = "---\ndescription: d\nmodel: opus\neffort: max\n---\nBuild.";
    let project =
        with_steps("prompt: Go", "prompt: Go, agent: b").with(".claude/agents/b.md", agent);
    assert_eq!(
        [project.choice("builder"), project.choice("critic")],
        ["small-1 - profile", "large-1 high profile"]
    );
    assert_eq!(
        project.plan().policy.model_selection.unwrap().assurance,
        Assurance::ToolReportRequired
    );
    assert_eq!(with_steps("claude", "opencode").choice("builder"), "acme/small-1 - profile");
}

#[test]
fn under_an_explicit_policy_nothing_else_chooses_a_steps_model() {
    with_steps("prompt: Go", "prompt: Go, model: opus").refused(&["steps[0].model"]);
    with_steps("tool:", "defaults: { model: opus }\ntool:").refused(&["defaults.model"]);
    with_steps("small-1", "small-1, version: v2").refused(&["profiles.small.version"]);
    with_steps("small-1", "auto").refused(&["profiles.small.model_id"]);
    with_steps("      roles:", "      command: [x]\n      roles:").refused(&["tasks.fix.command"]);
    with_steps("prompt: Go", "command: ls").refused(&["roles.builder: no prompt step"]);
    with_steps("steps:", "steps:\n  - { id: extra, prompt: Go }").refused(&["no role `extra`"]);
    let nested = "steps:\n  - { id: w, workflow: { steps: [{ id: critic, prompt: Go }] } }";
    with_steps("steps:", nested).refused(&["steps[0].workflow.steps[0]: a nested prompt step"]);
}
