//! `modelgov prune`.

use serde_json::json;

use crate::project::{CANDIDATE, DRIFT, Project, Work};

#[test]
fn it_frees_working_state_and_keeps_what_is_published_or_still_needed() {
    let project = Project::new(Work::Steps, CANDIDATE);
    project.modelgov("prune").expect(0).says(["no working state"]);
    project.commit();
    project.attempts(&["2 red", "9 pass"]);
    project.on("exec.3", DRIFT);
    project.run("--run-id red --once", "12 max_iterations_reached");
    project.run("--run-id green", "0");
    project.modelgov("run --run-id drifted").expect(19);

    let prune = |flags: &str| project.modelgov(&format!("prune --json {flags}")).expect(0).json();
    assert_eq!(prune("--older-than 1d")["freed"], json!([]));
    let pruned = prune("");
    assert_eq!(pruned["freed"], json!(["green", "red"]));
    assert_eq!(pruned["kept"], json!([{ "run_id": "drifted", "reason": "waits_for_ack" }]));
    assert!(pruned["freed_bytes"].as_u64() > Some(0));
    assert!(!project.kept("green").join("snapshots").exists());
    assert!(project.kept("drifted").join("snapshots").exists());
    assert_eq!(prune("")["freed"], json!([]));

    project.modelgov("ack --reason seen").expect(0);
    project.modelgov("verify --run-id green").expect(0);
    project.modelgov("report --run-id red").expect(0);
    for command in ["run --resume --run-id red", "replay --run-id green"] {
        project.modelgov(command).expect(30).says(["was pruned"]);
    }
    for age in ["soon", "1h2d", "d"] {
        project
            .modelgov(&format!("prune --older-than {age}"))
            .expect(2)
            .says(["such as 12h or 30d"]);
    }
}

#[test]
fn a_crashed_run_that_holds_an_allowance_is_kept() {
    let project = Project::new(Work::Steps, "");
    let scope = format!(
        "{{ store_dir: {}, scope: team, max_calls: 5, phase_limits: {{ build: 5 }} }}",
        project.home
    );
    project
        .write("modelgov.yaml", project.workflow(&format!("metering: {{ call_scope: {scope} }}")));
    project.on("exec", crate::project::CRASH);
    project.run_until_crash("");
    project
        .modelgov("prune")
        .expect(0)
        .says(["Kept run crashed: it holds part of a shared allowance"]);
}

#[test]
fn the_snapshots_of_a_candidate_that_was_not_put_back_are_kept() {
    let project = Project::new(Work::Steps, CANDIDATE);
    project.on("exec", crate::project::CRASH);
    project.run_until_crash("");
    project.modelgov("prune").expect(0).says(["Kept run crashed: its candidate was not put back"]);
    assert!(project.kept("crashed").join("snapshots").exists());
}
