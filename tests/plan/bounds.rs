//! Input past a stated limit. Each is refused under a cap on memory and on processor time.

use std::fs::File;

use crate::{
    Project,
    support::{BINARY, Finish},
};

/// macOS cannot cap an address space, so there only the time is capped.
const CAPPED: &str = "ulimit -v 262144 2>/dev/null; ulimit -t 10; exec \"$0\" models plan";

#[track_caller]
fn refused_within_caps(project: &Project, cause: &str) {
    project.sandbox.program("sh").args(["-c", CAPPED, BINARY]).finish().expect(30).says([cause]);
}

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|at| line(at) + "\n").collect()
}

#[test]
fn an_alias_bomb() {
    let levels = lines(40, |at| format!("a{}: &a{0} [*a{at}, *a{at}, *a{at}]", at + 1));
    refused_within_caps(&Project::new(format!("a0: &a0 x\n{levels}")), "100,000 values");
}

#[test]
fn a_long_text_that_aliases_repeat() {
    let text = format!("a: &a {}\ncheck: [{}]", "x".repeat(500_000), "*a, ".repeat(1000));
    refused_within_caps(&Project::new(text), "8 MiB");
}

#[test]
fn a_line_of_ten_gigabytes() {
    let project = Project::new("");
    File::create(project.sandbox.work.join("modelgov.yaml")).unwrap().set_len(10 << 30).unwrap();
    refused_within_caps(&project, "larger than 1 MiB");
}

#[test]
fn a_file_that_never_ends() {
    let project = Project::new("tool: claude\nsteps: [{ id: a, prompt_file: prompts/a }]")
        .with("prompts/b", "");
    std::os::unix::fs::symlink("/dev/zero", project.sandbox.work.join("prompts/a")).unwrap();
    refused_within_caps(&project, "not a regular file");
}

#[test]
fn deep_nesting() {
    refused_within_caps(&Project::new("[".repeat(500_000)), "more than 64 deep");
    Project::named("w.json", "[".repeat(500_000)).refused(&["more than 64 deep"]);
}

#[test]
fn a_cycle_of_sub_workflows() {
    let project = Project::new("steps: [{ id: s, workflow: a }]")
        .with("workflows/a.yaml", "steps: [{ id: s, workflow: b }]")
        .with("workflows/b.yaml", "steps: [{ id: s, workflow: a }]");
    refused_within_caps(&project, "a calls b calls a");
}

fn chain(length: usize, calls: usize) -> Project {
    let body = |next: usize| {
        format!("steps:\n{}", lines(calls, |at| format!("- {{ id: s{at}, workflow: w{next} }}")))
    };
    let project = Project::new(body(1))
        .with(&format!("workflows/w{length}.yaml"), "steps: [{ id: s, command: ls }]");
    (1..length)
        .fold(project, |project, at| project.with(&format!("workflows/w{at}.yaml"), body(at + 1)))
}

#[test]
fn sub_workflows_that_nest_too_deep_or_multiply() {
    assert_eq!(chain(16, 1).plan().steps().len(), 17);
    refused_within_caps(&chain(17, 1), "more than 16 deep");
    refused_within_caps(&chain(12, 9), "more than 1,000 steps");
}

#[test]
fn one_step_too_many() {
    let steps = |count| {
        Project::new(format!(
            "steps:\n{}",
            lines(count, |at| format!("- {{ id: s{at}, command: ls }}"))
        ))
    };
    assert_eq!(steps(1000).plan().steps().len(), 1000);
    refused_within_caps(&steps(1001), "more than 1,000 steps");
}

#[test]
fn a_file_that_is_all_mistakes() {
    refused_within_caps(
        &Project::new(lines(40_000, |at| format!("key{at}: 1"))),
        "after 100 problems",
    );
}
