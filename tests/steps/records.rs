//! What a run keeps and shows of each step.

use serde_json::{Value, json};

use crate::{
    events::claude,
    fake::{Project, one_step},
};

fn reviewing() -> Project {
    let aliases = "aliases: { strong: { claude: { model: sonnet, effort: low } } }\n";
    let project =
        Project::new(&format!("{aliases}{}", one_step("claude", "agent: reviewer, model: strong")));
    instruct(&project, "Be strict.");
    for launch in 1..=3 {
        project.replies(launch, &claude("A private answer", "claude-sonnet-5-6"));
    }
    project
}

fn instruct(project: &Project, instructions: &str) {
    let file =
        format!("---\nname: reviewer\ndescription: Reviews\nmodel: haiku\n---\n{instructions}");
    project.write(".claude/agents/reviewer.md", file);
}

#[test]
fn run_and_report_give_the_same_record_of_a_step() {
    let project = reviewing();
    let steps = project.run(0)["steps"].take();
    for (field, value) in [
        ("/step", json!("ask")),
        ("/pass", json!(1)),
        ("/outcome", json!("success")),
        ("/tool", json!("claude")),
        ("/model", json!("claude-sonnet-5-6")),
        ("/tokens", json!({ "input": 100, "output": 20, "cachedInput": 0, "cacheWrite": 0 })),
        ("/source", json!("step")),
        ("/verdict", json!("match")),
        ("/evidence", json!("tool")),
        ("/agent/v", json!(2)),
        ("/agent/tool", json!({ "name": "claude", "version": "2.1.358" })),
        ("/agent/definition", json!({ "name": "reviewer", "applied": "main" })),
        (
            "/agent/model",
            json!({ "requested": "sonnet", "alias": "strong", "reported": "claude-sonnet-5-6" }),
        ),
        ("/agent/effort", json!({ "requested": "low" })),
        ("/agent/project/commit", json!(project.git("rev-parse HEAD"))),
    ] {
        assert_eq!(steps[0].pointer(field), Some(&value), "{field}");
    }
    assert_eq!(project.modelgov("report --json").expect(0).json()["steps"], steps);
}

#[test]
fn the_fingerprint_changes_with_the_agents_definition_and_not_with_the_run() {
    let project = reviewing();
    let fingerprint = || -> Value { project.run(0)["steps"][0]["agent"]["fingerprint"].take() };
    let first = fingerprint();
    assert_eq!(fingerprint(), first);
    instruct(&project, "Be kind.");
    assert_ne!(fingerprint(), first);
}

#[test]
fn published_files_hold_no_prompt_answer_or_local_path() {
    let project = reviewing();
    let run = project.run(0)["run_id"].take();
    let ledger = project.read(format!(".modelgov/runs/{}/ledger.jsonl", run.as_str().unwrap()));
    assert!(ledger.contains("claude-sonnet-5-6"));
    for private in ["Hello", "Be strict", "A private answer", project.root.as_str()] {
        assert!(!ledger.contains(private), "{private}");
    }
}

#[test]
fn progress_off_a_terminal_is_plain_lines_with_the_step_and_its_model() {
    let stderr = reviewing().modelgov("run").expect(0).stderr;
    assert!(stderr.lines().any(|line| line.contains("ask") && line.contains("sonnet")), "{stderr}");
    assert!(!stderr.contains(['\x1b', '\r']), "{stderr:?}");
}
