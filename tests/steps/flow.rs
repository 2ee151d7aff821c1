//! The order of steps, what passes between them, and the loop around them.

use serde_json::json;

use crate::{
    events::{claude, print},
    fake::{Project, outcomes},
};

fn on_claude(workflow: &str) -> Project {
    Project::new(&format!("tool: claude\ndefaults: {{ model: opus }}\n{workflow}"))
}

fn says(project: &Project, launch: usize, text: &str) {
    project.replies(launch, &claude(text, "opus"));
}

#[test]
fn a_failed_step_skips_what_needs_it_and_other_branches_go_on() {
    let project = on_claude(
        "steps:
  - { id: late, needs: [root], command: 'true' }
  - { id: broken, needs: [], command: 'echo the reason >&2; exit 3' }
  - { id: paid, prompt: Hi }
  - { id: after, command: 'true' }
  - { id: root, needs: [], command: 'true' }",
    );
    project.modelgov("run").expect(12).says(["the reason"]);
    let result = project.run(12);
    assert_eq!(
        outcomes(&result),
        ["broken:failed", "paid:skipped", "after:skipped", "root:success", "late:success"]
    );
    assert_eq!(result["steps"][0]["failure"]["code"], "command_failed");
    assert_eq!(project.launches().len(), 0);
}

#[test]
fn inputs_outputs_and_text_pass_between_steps() {
    let project = on_claude(
        r#"inputs: { issue: string, depth: number }
steps:
  - { id: list, command: 'echo ''{"files": ["a", "b"]}''', output: { files: [string] } }
  - id: ask
    with: { n: "{{ inputs.depth }}" }
    prompt: "{{ inputs.issue }}|{{ with.n }}|{{ steps.list.outputs.files }}|{{ steps.list.outputs.files[1] }}|{{ steps.list.outcome }}"
  - { id: keep, env: { SAID: "{{ steps.ask.text }}" }, command: 'printf %s "$SAID" >said' }"#,
    );
    let hostile = "$(touch run); `touch run` {{ inputs.issue }}";
    says(&project, 1, hostile);
    project.modelgov("run --input 'issue=a=b {{ diff }}' --input depth=2").expect(0);
    assert_eq!(project.launch().prompt, r#"a=b {{ diff }}|2|["a","b"]|b|success"#);
    assert_eq!(project.read("said"), hostile);
    assert!(!project.exists("run"));
}

#[test]
fn a_missing_extra_or_mistyped_input_starts_nothing() {
    let project =
        on_claude("inputs: { depth: number }\nsteps: [{ id: a, prompt: '{{ inputs.depth }}' }]");
    for (flags, field) in
        [("", "depth"), ("--input depth=deep", "depth"), ("--input depth=1 --input more=1", "more")]
    {
        project.modelgov(&format!("run --json {flags}")).expect(30).says(["invalid_inputs", field]);
    }
    assert_eq!(project.launches().len(), 0);
}

#[test]
fn a_named_workflow_takes_inputs_and_gives_outputs() {
    let project = on_claude(
        r#"steps:
  - { id: count, command: echo 7 }
  - { id: check, workflow: triage, with: { n: "{{ steps.count.outputs }}" } }
  - id: inner
    workflow:
      steps: [{ id: tell, prompt: "{{ steps.check.outputs.kind }} of {{ steps.count.outputs }}" }]"#,
    );
    project.write(
        "workflows/triage.yaml",
        "inputs: { n: number }\noutputs: { kind: steps.classify.outputs.kind }
steps: [{ id: classify, prompt: 'Sort {{ inputs.n }}', output: { kind: bug | feature } }]",
    );
    says(&project, 1, r#"{"output": {"kind": "bug", "extra": 1}}"#);
    let result = project.run(0);
    let [classify, tell] = project.launches().try_into().unwrap();
    assert!(classify.prompt.starts_with("Sort 7\n\n") && classify.prompt.contains("feature"));
    assert_eq!(tell.prompt, "bug of 7");
    assert_eq!(
        outcomes(&result),
        ["count", "check.classify", "check", "inner.tell", "inner"]
            .map(|it| format!("{it}:success"))
    );
}

#[test]
fn a_sub_workflow_can_give_the_diff_as_an_output() {
    let project = on_claude(
        r#"steps:
  - { id: make, workflow: edit }
  - { id: review, prompt: "{{ steps.make.outputs.patch }}" }"#,
    );
    let edit = "outputs: { patch: diff }\nsteps: [{ id: add, command: echo new >made.txt }]";
    project.write("workflows/edit.yaml", edit);
    project.run(0);
    assert!(project.launch().prompt.contains("+new"), "{}", project.launch().prompt);
}

#[test]
fn a_sub_workflow_fails_with_its_step_or_with_a_mistyped_input() {
    for (value, code) in [("7", "command_failed"), ("true", "invalid_inputs")] {
        let project = on_claude(&format!(
            "steps:
  - {{ id: value, command: echo {value} }}
  - {{ id: child, workflow: child, with: {{ n: '{{{{ steps.value.outputs }}}}' }} }}
  - {{ id: paid, prompt: Hi }}"
        ));
        project.write(
            "workflows/child.yaml",
            "inputs: { n: number }\nsteps: [{ id: a, command: 'false' }]",
        );
        let result = project.run(12);
        let child = result["steps"].as_array().unwrap().iter().find(|it| it["step"] == "child");
        assert_eq!(child.unwrap()["failure"]["code"], code);
        assert_eq!(project.launches().len(), 0);
    }
}

#[test]
fn a_result_that_is_a_failure_unreadable_or_mistyped_fails_the_step() {
    for (field, said, code) in [
        ("gate: true", r#"{"failure": {"code": "made_up", "message": "no"}}"#, "rejected"),
        ("gate: true", "Looks good to me!", "invalid_output"),
        ("output: number", r#"{"output": "seven"}"#, "invalid_output"),
    ] {
        let project = on_claude(&format!("steps: [{{ id: a, prompt: Hi, {field} }}]"));
        says(&project, 1, said);
        assert_eq!(project.run(12)["steps"][0]["failure"], json!({ "code": code }), "{said}");
    }
}

#[test]
fn the_loop_feeds_back_the_check_and_then_the_gate_until_both_pass() {
    let project = on_claude(
        "steps:
  - { id: build, workspace: write, prompt: 'Fix: {{ feedback }}' }
  - { id: review, gate: true, prompt: 'Review: {{ diff }}' }
check: [sh, -c, 'test -e new.txt || { echo new.txt is missing; false; }']
limits: { iterations: 5 }",
    );
    let done = print(&claude("done", "opus"));
    project.on_launch(1, &format!("echo draft >new.txt\n{done}"));
    says(&project, 2, r#"{"failure": {"code": "style", "message": "Say final"}}"#);
    project.on_launch(3, &format!("echo final >new.txt\n{done}"));
    says(&project, 4, r#"{"output": "fine"}"#);
    let result = project.run(0);
    assert_eq!(
        outcomes(&result),
        ["build:success", "review:failed", "build:success", "review:success"]
    );
    for (launch, read) in
        project.launches().iter().zip(["new.txt is missing", "+draft", "Say final", "+final"])
    {
        assert!(launch.prompt.contains(read), "`{read}` is not in {}", launch.prompt);
    }
    assert_eq!(result["steps"][3]["pass"], 2);
}

#[test]
fn no_gate_can_approve_a_red_check_and_the_check_gets_no_argument() {
    let project = on_claude(
        "steps: [{ id: review, gate: true, prompt: Hi }]\ncheck: [./cargo, test]\nlimits: { iterations: 1 }",
    );
    // With one more argument, `cargo test` would filter out the failing test.
    project.script("cargo", r#"test -s "$MODELGOV_REQUEST" && echo "$*" >../asked; [ $# -gt 1 ]"#);
    says(&project, 1, r#"{"output": "ship it"}"#);
    assert_eq!(project.run(12)["halt_reason"], "max_iterations_reached");
    assert_eq!(project.read("../asked"), "test\n");
}

#[test]
fn a_resumed_run_does_not_pay_again_for_a_finished_step() {
    let project =
        on_claude("steps: [{ id: a, prompt: Hi }, { id: b, prompt: 'After {{ steps.a.text }}' }]");
    says(&project, 1, "the first answer");
    project.on_launch(2, "exit 1");
    project.run(40);
    project.modelgov("run --resume").expect(0);
    let prompts: Vec<_> = project.launches().into_iter().map(|launch| launch.prompt).collect();
    assert_eq!(prompts, ["Hi", "After the first answer", "After the first answer"]);
}
