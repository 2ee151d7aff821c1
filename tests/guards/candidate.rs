use modelgov::model::Digest;
use serde_json::json;

use crate::project::{CANDIDATE, COST, DRIFT, Project, Work, on_both, score};

#[test]
fn the_check_is_told_the_id_of_the_files_that_it_judges() {
    on_both("candidate: { root: out, include: [a.txt] }", |project| {
        project.on("exec", "echo hi >out/a.txt; chmod 644 out/a.txt");
        project.on("check", "echo $id >../told; exit 0");
        let result = project.run("", "0").json();
        let id = "1ed730d13f907fae137b000fdd2178ba3f18d94e20118df6b618e6df56618fc5";
        assert_eq!(project.read("../told").trim(), id);
        let manifest = format!("{}/manifest.json", result["best_candidate"].as_str().unwrap());
        assert_eq!(Digest::of(project.read(manifest)).to_string(), id);
    });
}

#[test]
fn a_red_attempt_is_undone_and_the_halt_points_to_its_files() {
    on_both(CANDIDATE, |project| {
        project.write("draft/files/old", "old");
        project.on("exec", "rm draft/files/old; echo new >draft/files/new; echo free >draft/notes");
        let said = project.modelgov("run --once").expect(12).stdout;
        assert!(project.exists("draft/files/old") && !project.exists("draft/files/new"));
        assert_eq!(project.read("draft/notes"), "free\n");
        let holds_it = |word: &str| project.exists(format!("{word}/files/files/new"));
        assert!(said.split_whitespace().any(holds_it), "{said}");
    });
}

#[test]
fn work_that_fails_midway_is_undone_and_kept() {
    on_both(CANDIDATE, |project| {
        project.on("exec", "echo half >draft/state; exit 3");
        let result = project.modelgov("run --json").expect(40).json();
        assert_eq!(project.state(), "1 red");
        assert_eq!(project.in_snapshot(&result, "replaced_files", "state"), "half");
    });
}

#[test]
fn a_check_that_alters_the_candidate_does_not_count() {
    on_both(CANDIDATE, |project| {
        project.attempts(&["2 red"]);
        project.on("check", "echo 2 pass >draft/state");
        project.run("", "13 candidate_changed_during_verification");
        assert_eq!(project.state(), "1 red");
    });
}

#[test]
fn a_candidate_that_cannot_be_snapshotted_is_named_and_left_as_it_is() {
    on_both(CANDIDATE, |project| {
        project.on("exec", "echo 9 pass >draft/state; ln -s state draft/files");
        project.run("", "13 candidate_snapshot_failed").says(["draft/files", "symlink"]);
        assert_eq!(project.state(), "9 pass");

        project.run("", "13 candidate_initialization_failed").says(["draft/files"]);
        assert_eq!(project.paid().len(), 1);
    });
}

#[test]
fn a_damaged_best_snapshot_is_never_put_in_place() {
    on_both(&(score("direction: maximize, tolerance: 0, patience: 3") + CANDIDATE), |project| {
        project.attempts(&["8 pass"]);
        let damage = "for kept in $HOME/.local/state/modelgov/*/runs/*/snapshots/*/files/state
            do echo 10 pass >$kept; done";
        project.on("exec.2", &format!("{damage}; echo 7 pass >draft/state"));
        project.run("--isolation none", "13 best_snapshot_invalid");
        assert_eq!(project.state(), "7 pass");
    });
}

#[test]
fn snapshots_outlive_git_clean() {
    on_both(CANDIDATE, |project| {
        project.commit();
        project.write("draft/files/untracked", "precious");
        project.on("exec", "git clean -qfdx");
        project.run("--once", "12 max_iterations_reached");
        assert_eq!(project.read("draft/files/untracked"), "precious");
    });
}

#[test]
fn a_resume_brings_back_the_work_of_finished_steps_however_far_its_undoing_got() {
    for (flags, halt) in
        [("", "40 tool_failed"), ("--recovery-timeout 1ns", "40 restoration_failed")]
    {
        let review = "  - { id: review, model: opus, prompt: review }\n";
        let project = Project::new(Work::Steps, &format!("{review}{CANDIDATE}"));
        project.attempts(&["9 pass"]);
        project.on("exec.2", "exit 3");
        project.run(flags, halt);
        project.write("draft/state", "1 red\n");
        project.run("--resume", "0");
        assert_eq!(project.paid(), ["build", "review", "review"]);
    }
}

#[test]
fn a_resume_never_brings_back_the_undone_edits_of_another_model() {
    let project = Project::new(Work::Steps, CANDIDATE);
    project.on("exec.1", &format!("echo stray >draft/files; {DRIFT}"));
    project.on("exec.2", "echo 9 pass >draft/state");
    project.run("", "19 model_usage_mismatch");
    project.modelgov("ack --reason undone").expect(0);
    assert_eq!(project.run("--resume", "0").json()["iteration"], 2);
    assert!(!project.exists("draft/files"));
}

#[test]
fn a_reviewer_that_drifts_does_not_cost_the_builders_work() {
    let review = "  - { id: review, model: opus, prompt: review }\n";
    let project = Project::new(Work::Steps, &format!("{review}{CANDIDATE}"));
    project.attempts(&["9 pass"]);
    project.on("exec.2", DRIFT);
    project.run("", "19 model_usage_mismatch");
    project.modelgov("ack --reason seen").expect(0);
    project.run("--resume", "0");
    assert_eq!(project.paid(), ["build", "review", "review"]);
}

#[test]
fn a_report_and_a_resume_point_to_the_same_snapshots_as_the_run() {
    on_both(&(score("direction: maximize, tolerance: 0, patience: 3") + CANDIDATE), |project| {
        project.attempts(&["8 pass", "7 pass", "9 pass"]);
        project.on("check", "echo checked");
        let ran = project.run("--model-id m --seed 7", "0").json();
        assert_eq!(project.in_snapshot(&ran, "replaced_files", "state"), "7 pass");
        let shown = project.modelgov("report --json").expect(0).json();
        let resumed = project.run("--resume", "0").json();
        for field in ["receipt", "best_candidate", "replaced_files"] {
            assert_eq!([&shown[field], &resumed[field]], [&ran[field]; 2], "{field}");
        }

        let report = &shown["report"];
        assert_eq!(project.in_snapshot(report, "best_candidate", "state"), "9 pass");
        assert_eq!(report["workdir"], project.work.as_str());
        let output = Digest::of("checked\n");
        assert_eq!(report["fingerprint"], json!({ "exit_code": 0, "output_sha256": output }));
        let numeric = json!({
            "best_accepted": 9.0, "patience_anchor": 9.0, "reviewed": 3, "reviews_since_improvement": 0,
        });
        assert_eq!(report["numeric"], numeric);
        assert_eq!(report["budget"]["microusd"], 3 * COST);
        assert_eq!(report["budget"]["entries"].as_object().unwrap().len(), 3);
        assert_eq!(
            [&report["model"], &report["sampling"]],
            [&json!({ "id": "m" }), &json!({ "seed": 7 })]
        );
    });
}

#[test]
fn a_resume_never_brings_back_the_undone_edits_of_a_read_only_step() {
    let review = "  - { id: review, model: opus, prompt: review }\n";
    let project = Project::new(Work::Steps, &format!("{review}{CANDIDATE}"));
    project.attempts(&["9 pass", "", "9 pass"]);
    project.on("exec.2", "echo stray >draft/files");
    project.run("--isolation none", "13 read_only_dirty");
    project.run("--resume", "0");
    assert!(!project.exists("draft/files"));
}
