//! The sequence of steps, and what their templates may read.

use std::time::Duration;

use modelgov::{
    model::Cause,
    plan::{Action, Command, Mode},
};
use serde_json::json;

use crate::{Project, assert_says, prompt_step};

fn order(text: &str) -> Vec<String> {
    let plan = Project::new(text).plan();
    plan.steps().iter().map(|step| format!("{}<{}", step.path, step.needs.join("+"))).collect()
}

/// A prompt that comes after `typed`, `free` and `nested`, and before `later`.
fn reading(path: &str) -> Project {
    Project::new(format!(
        "tool: claude
check: [make]
inputs: {{ issue: string }}
steps:
  - {{ id: typed, prompt: Go, output: {{ files: [string] }} }}
  - {{ id: free, command: ls }}
  - id: nested
    workflow: {{ steps: [{{ id: x, command: ls }}], outputs: {{ found: steps.x.text }} }}
  - {{ id: reader, prompt: '{{{{ {path} }}}}', with: {{ tone: dry }} }}
  - {{ id: later, command: ls }}"
    ))
}

#[test]
fn a_step_needs_the_one_before_unless_it_says_otherwise() {
    let text = "steps:\n- { id: a, command: ls, needs: [c] }\n- { id: b, command: ls }\n\
                - { id: c, command: ls, needs: [] }";
    assert_eq!(order(text), ["c<", "a<c", "b<a"]);
}

#[test]
fn a_sequence_that_cannot_run_is_refused() {
    for (steps, fact) in [
        ("", "steps: is empty"),
        ("{ id: a }", "has no action"),
        ("{ id: a, command: ls, prompt: Go }", "is a second action"),
        ("{ id: a, command: ls }, { id: a, command: ls }", "already called `a`"),
        ("{ id: a, command: ls, needs: [b] }, { id: b, command: ls }", "a needs b needs a"),
        ("{ id: a, command: ls, needs: [a] }", "a needs a"),
        ("{ id: a.b, command: ls }", "not a valid name"),
        ("{ id: a, command: ls, with: { x: 1 } }", "`env`"),
        ("{ id: a, prompt: ' ' }", "the prompt is blank"),
        ("{ id: a, prompt: Go, allow_commands: [ls] }", "`workspace: write`"),
    ] {
        Project::new(format!("tool: claude\nsteps: [{steps}]")).refused(&[fact]);
    }
    Project::new(prompt_step("") + "exec: [x]").refused(&["exec: the steps do the work"]);
}

#[test]
fn the_check_runs_as_written_and_a_writing_step_may_run_it() {
    let keys = "workspace: write, allow_commands: [cargo fmt]";
    let project = Project::new(prompt_step(keys) + "check: [sh, -c, 'make test']");
    let plan = project.plan();
    assert!(matches!(plan.hooks.check, Some(Command::Exact(_))));
    let metering = plan.policy.metering.unwrap();
    assert_eq!((metering.mode, metering.sigma), (Mode::Observed, None));
    assert_eq!(project.invocation("a").allow_commands, ["sh -c 'make test'", "cargo fmt"]);
}

#[test]
fn without_a_check_the_steps_run_once() {
    assert_eq!(Project::new(prompt_step("")).plan().policy.limits.iterations, 1);
    Project::new(prompt_step("") + "limits: { iterations: 3 }").refused(&["add `check`"]);
}

#[test]
fn a_step_has_an_hour_and_never_more_than_command_timeout() {
    let timeout = |keys, top| Project::new(prompt_step(keys) + top).plan().steps()[0].timeout;
    assert_eq!(timeout("", ""), Duration::from_secs(3600));
    assert_eq!(timeout("timeout: 2h", ""), Duration::from_secs(7200));
    assert_eq!(timeout("timeout: 2h", "limits: { command_timeout: 1m }"), Duration::from_secs(60));
}

#[test]
fn a_template_reads_what_is_declared_and_has_run() {
    let paths = "inputs.issue with.tone diff feedback steps.typed.outcome steps.typed.text \
                 steps.typed.outputs.files[0] steps.free.outputs.any.thing steps.nested.outputs.found";
    for path in paths.split_whitespace() {
        assert_eq!(reading(path).plan().warnings, [""; 0], "{path}");
    }
    for (path, fact) in [
        ("inputs.isue", "`issue`?"),
        ("inputs.issue.title", "`string` has no `.title`"),
        ("with.tune", "`tone`?"),
        ("steps.tpyed.text", "`typed`?"),
        ("steps.typed.output", "`outputs`?"),
        ("steps.typed.outputs.file", "`files`?"),
        ("steps.nested.outputs.fund", "`found`?"),
        ("steps.nested.text", "gives no such thing"),
        ("steps.later.text", "may not have run"),
        ("steps.reader.text", "may not have run"),
        ("length(steps.typed.outputs.files)", "not a plain path"),
    ] {
        reading(path).refused(&["steps[3].prompt", fact]);
    }
}

#[test]
fn a_command_is_never_rendered() {
    for script in ["echo {{ inputs.x }}", "echo ${{ inputs.x }}"] {
        Project::new(format!("inputs: {{ x: string }}\nsteps: [{{ id: a, command: '{script}' }}]"))
            .refused(&["steps[0].command", "never rendered", "`env`"]);
    }
    assert_eq!(order("steps: [{ id: a, command: 'docker ps --format {{.Names}}' }]"), ["a<"]);
}

#[test]
fn braces_after_a_dollar_reach_the_tool_unchanged_with_a_warning() {
    let text = "tool: claude\ninputs: { issue: string }\nsteps: [{ id: a, prompt: 'Fix ${{ inputs.issue }}' }]";
    let plan = Project::new(text).plan();
    let Action::Prompt(prompt) = &plan.steps()[0].action else { panic!("a prompt step") };
    assert_eq!(
        prompt.template.render(&json!({ "inputs": { "issue": "x" } })),
        "Fix ${{ inputs.issue }}"
    );
    assert_says(&plan.warnings[0], &["drop the `$`"]);
}

#[test]
fn a_prompt_file_lies_under_prompts() {
    let file = |path: &str| {
        Project::new(format!("tool: claude\nsteps: [{{ id: a, prompt_file: {path} }}]"))
            .with("prompts/review.md", "Fine.\n{{ diff | trim }}")
    };
    for outside in ["review.md", "prompts/../modelgov.yaml", "/etc/hosts"] {
        file(outside).refused(&["must lie under prompts/"]);
    }
    file("prompts/reveiw.md").refused(&["`prompts/review.md`?"]);
    file("prompts/review.md").refused(&["prompts/review.md:2", "not a plain path"]);
}

#[test]
fn a_named_workflow_gets_exactly_its_inputs_and_sees_nothing_else() {
    let calling = |with: &str, child: &str| {
        Project::new(format!(
            "steps:\n- {{ id: a, command: ls }}\n- {{ id: b, workflow: child, with: {{ {with} }} }}"
        ))
        .with("workflows/child.yaml", format!("inputs: {{ count: number }}\n{child}"))
    };
    let body = "steps: [{ id: c, command: ls, env: { N: '{{ inputs.count }}' } }]";
    assert_eq!(calling("count: '{{ steps.a.outputs }}'", body).plan().steps()[2].path, "b.c");
    calling("", body).refused(&["does not give the input `count`"]);
    calling("cuont: 1", body).refused(&["`count`?"]);
    calling("count: many", body).refused(&["must be `number`"]);
    calling("count: 1", &body.replace("inputs.count", "steps.a.text")).refused(&["no such step"]);
    calling("count: 1", &format!("{body}\nlimits: {{ usd: 1 }}"))
        .refused(&["child.yaml:3: limits"]);
    calling("count: 1", &format!("{body}\nname: other")).refused(&["must be `child`"]);
}

#[test]
fn an_inline_workflow_sees_what_its_step_sees() {
    let text = "inputs: { x: string }\nsteps:\n- { id: a, command: ls }\n- id: b\n  workflow:\n    \
                steps: [{ id: c, command: ls, env: { A: '{{ steps.a.text }}{{ inputs.x }}' } }]";
    assert_eq!(order(text), ["a<", "b<a", "b.c<"]);
}

#[test]
fn inputs_are_read_by_their_declared_types() {
    let plan = Project::new(prompt_step("") + "inputs: { title: string, sizes: [number] }").plan();
    let read = |pairs: &[(&str, &str)]| {
        plan.read_inputs(
            &pairs.iter().map(|&(name, text)| (name.into(), text.into())).collect::<Vec<_>>(),
        )
    };
    assert_eq!(
        json!(read(&[("title", "7"), ("sizes", "[1]")]).unwrap()),
        json!({ "title": "7", "sizes": [1] })
    );
    let problems = read(&[("titel", "x"), ("sizes", "[true]")]).unwrap_err();
    assert_eq!(problems.cause(), Some(Cause::InvalidInputs));
    assert_says(
        &problems.to_string(),
        &["`title`?", "`[0]` must be `number`", "title: is missing"],
    );
}

#[test]
fn the_sources_are_all_files_that_were_or_could_have_been_read() {
    let project = Project::new("tool: claude\nsteps: [{ id: a, workflow: child }]")
        .with("workflows/child.yaml", "steps: [{ id: b, prompt_file: ./prompts/b.md, agent: r }]")
        .with("prompts/b.md", "Go")
        .with("agents/r.yaml", "{ name: r, description: d, instructions: i }");
    let sources = project.plan().sources;
    let sources = sources.iter().map(|path| path.strip_prefix(&project.sandbox.root).unwrap());
    assert_eq!(
        sources.collect::<Vec<_>>(),
        [
            "home/.claude/agents/r.md",
            "home/.config/modelgov/aliases.yaml",
            "work/.claude/agents/r.md",
            "work/agents/r.yaml",
            "work/modelgov.yaml",
            "work/models/aliases.yaml",
            "work/prompts/b.md",
            "work/workflows/child.yaml",
        ]
    );
}

#[test]
fn a_slip_in_a_references_first_word_gets_a_warning() {
    let warnings = |prompt: &str| {
        let plan = Project::new(format!("tool: claude\nsteps: [{{ id: a, prompt: '{prompt}' }}]"));
        Vec::from_iter(plan.plan().warnings.iter().map(ToString::to_string)).join("\n")
    };
    assert_says(&warnings("Fix {{ feedbak }}"), &["{{ feedbak }}", "`feedback`"]);
    assert_says(&warnings("Fix {{ input.issue }}"), &["{{ input.issue }}", "`inputs`"]);
    assert_eq!(warnings("{{ width }} {{ step }} {{.Names}} \\{{ diff }}"), "");
}

#[test]
fn a_variable_that_no_environment_can_hold_is_refused() {
    let value = "x".repeat(128 << 10);
    Project::new(format!("steps: [{{ id: a, command: env, env: {{ BIG: {value} }} }}]"))
        .refused(&["env.BIG", "128 KiB"]);
}

#[test]
fn flags_that_would_blind_the_run_or_falsify_its_spend_are_refused() {
    for (keys, fact) in [
        ("args: [--output-format, text]", "stream"),
        ("tool: opencode, args: [--format=default]", "stream"),
        ("args: [--continue]", "cost again"),
        ("tool: codex, args: [resume, --last]", "cost again"),
    ] {
        Project::new(crate::prompt_step(keys)).refused(&["args[0]", fact]);
    }
    let own_cap = crate::prompt_step("args: [--max-budget-usd, '100']");
    Project::new(format!("{own_cap}limits: {{ usd: 1 }}")).refused(&["dollar cap"]);
    assert_eq!(Project::new(own_cap).invocation("a").args, ["--max-budget-usd", "100"]);
}

#[test]
fn the_values_that_only_teamai_gives_are_refused_by_name() {
    let step = |keys: &str| Project::new(format!("tool: claude\nsteps: [{{ id: a, {keys} }}]"));
    for (keys, name) in [
        ("command: 'cp a $TEAMAI_RUN_DIR/a'", "`$TEAMAI_RUN_DIR`"),
        ("command: 'echo > \"${TEAMAI_WORKFLOW_RESULT}\"'", "`$TEAMAI_WORKFLOW_RESULT`"),
        ("prompt: 'Write it to $TEAMAI_RUN_DIR'", "`$TEAMAI_RUN_DIR`"),
        ("prompt: 'This is {{ run.id }}'", "`{{ run.id }}`"),
        ("prompt: Go, with: { run: '{{run.id}}' }", "`{{ run.id }}`"),
        ("command: 'true', env: { RUN: '{{ run.id }}' }", "`{{ run.id }}`"),
        ("command: 'mkdir {{ run.id }}'", "`{{ run.id }}`"),
    ] {
        step(keys).refused(&["steps[0]", name]);
    }
    for keys in [
        "command: 'ls $TEAMAI_RUN_DIR', env: { TEAMAI_RUN_DIR: out }",
        "command: 'ls ${TEAMAI_RUN_DIR:-out} $TEAMAI_RUN_DIRS'",
        "prompt: 'Explain \\{{ run.id }}, ${{ run.id }} and {{ run.identity }}'",
    ] {
        assert_eq!(step(keys).plan().steps().len(), 1, "{keys}");
    }
}

#[test]
fn a_step_sees_what_it_needs_through_any_number_of_others() {
    // Two chains, of the even and of the odd steps, written last step first.
    let chains = |read: usize| {
        let steps = (2..200).rev().map(|n| {
            let env = if n == 199 { format!("{{{{ steps.s{read}.text }}}}") } else { "x".into() };
            format!("  - {{ id: s{n}, needs: [s{}], command: a, env: {{ A: '{env}' }} }}\n", n - 2)
        });
        let first = "  - { id: s1, needs: [], command: a }\n  - { id: s0, needs: [], command: a }";
        Project::new(format!("steps:\n{}{first}", String::from_iter(steps)))
    };
    let plan = chains(1).plan();
    let order = (1..200).step_by(2).chain((0..200).step_by(2)).map(|n| format!("s{n}"));
    assert!(plan.steps().iter().map(|step| step.id.clone()).eq(order));
    chains(130).refused(&["may not have run yet"]);
}
