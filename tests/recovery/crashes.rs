//! What a resume keeps after a crash at a chosen moment.

use crate::{
    cut, events,
    project::{CANDIDATE, COST, CRASH, DRIFT, Project, Work, on_both, score},
};

/// [`CRASH`], the first time only.
fn crash_once() -> String {
    format!("if [ ! -e ../crashed ]; then touch ../crashed; {CRASH}; fi")
}

#[test]
fn an_adapters_interrupted_work_is_booked_and_its_iteration_is_spent() {
    let project = Project::new(Work::Adapter, "");
    project.on("exec.1", CRASH);
    project.on("exec.2", "echo 9 pass >draft/state");
    project.run_until_crash("");
    let result = project.run("--resume", "0").json();
    assert_eq!(project.paid(), ["1", "2"]);
    assert_eq!(result["accounting"]["total_microusd"], 2 * COST);
}

#[test]
fn a_finished_step_is_kept_and_an_interrupted_one_is_a_new_call_at_an_estimate() {
    let project = Project::new(Work::Steps, "  - { id: review, model: opus, prompt: review }");
    project.attempts(&["9 pass"]);
    project.on("exec.2", CRASH);
    project.run_until_crash("");
    let result = project.run("--resume", "0").json();
    assert_eq!(project.paid(), ["build", "review", "review"]);
    let accounting = &result["accounting"];
    assert_eq!([&result["iteration"], &accounting["total_calls"]], [1, 3]);
    assert_eq!(accounting["money_known"], false);
    assert!(accounting["settled_microusd"].as_u64().unwrap() >= 2 * COST);
}

#[test]
fn crashing_again_and_again_does_not_get_round_a_dollar_cap() {
    on_both("", |project| {
        project.on("exec", CRASH);
        // A step is estimated at $0.01 if its words were heard before the crash, and else at $0.07.
        let cap = if project.kind == Work::Steps { 0.06 } else { 0.5 };
        project.run_until_crash(&format!("--budget-usd {cap}"));
        let mut codes = (0..9).map(|_| project.modelgov("run --resume").code);
        assert!(codes.any(|code| code == 18));
        assert!(project.paid().len() <= 5, "{:?}", project.paid());
    });
}

#[test]
fn a_receipt_says_which_records_were_read_back_on_trust() {
    on_both("", |project| {
        project.attempts(&["9 pass", "9 pass"]);
        project.on("check", &crash_once());
        project.run_until_crash("");
        project.run("--resume", "0");
        project.modelgov("verify").expect(13).says(["--allow-recovered"]);
        project.modelgov("verify --allow-recovered").expect(0);
    });
}

#[test]
fn the_history_of_failures_outlives_a_crash() {
    on_both("", |project| {
        project.attempts(&["a", "b"]);
        project.on("exec.3", CRASH);
        project.on("exec.4", "echo a >draft/state");
        project.run_until_crash("--failures-cmd 'cat draft/state'");
        project.run("--resume", "17 oscillation_detected");
    });
}

#[test]
fn the_best_candidate_and_the_patience_used_outlive_a_crash() {
    on_both(&(score("direction: maximize, tolerance: 0, patience: 2") + CANDIDATE), |project| {
        project.attempts(&["8 pass", "7 pass", "", "6 pass"]);
        project.on("exec.3", &format!("echo half >draft/state; {CRASH}"));
        project.run_until_crash("");
        project.run("--resume", "17 no_progress_detected");
        assert_eq!((project.state(), project.paid().len()), ("8 pass".into(), 4));
    });
}

#[test]
fn a_protected_file_edited_just_before_a_crash_is_still_caught() {
    on_both("protected: [Makefile]", |project| {
        project.write("Makefile", "all");
        project.on("exec", &format!("echo easy >Makefile; {CRASH}"));
        project.run_until_crash("");
        let result = project.run("--resume", "13 protected_policy_drift").json();
        assert_eq!(result["accounting"]["total_calls"], 1);
    });
}

#[test]
fn a_read_only_step_cannot_hide_an_edit_behind_a_crash() {
    let project = Project::new(Work::Steps, "  - { id: review, model: opus, prompt: review }");
    project.commit();
    project.on("exec.2", &format!("echo 9 pass >draft/state; {CRASH}"));
    project.run_until_crash("");
    project.run("--resume", "13 read_only_dirty").says(["draft/state"]);
}

#[test]
fn a_crash_does_not_waive_a_halt_that_was_under_way() {
    on_both("", |project| {
        project.attempts(&["a", "b", "a", "9 pass"]);
        project.run("--run-id crashed --failures-cmd 'cat draft/state'", "17 oscillation_detected");
        let ledger = project.read(".modelgov/runs/crashed/ledger.jsonl");
        let fault = events(&ledger).iter().position(|(name, _)| name == "fault").unwrap();
        for records in [fault + 1, fault] {
            cut(project, ledger.split_inclusive('\n').take(records).map(str::len).sum());
            project.run("--resume", "17 oscillation_detected");
        }
        assert_eq!(project.paid().len(), 3);
    });
}

#[test]
fn a_crash_does_not_wash_out_a_drift() {
    let project = Project::new(Work::Steps, "");
    project.on("exec.1", &format!("trap '{CRASH}' TERM; {DRIFT}; sleep 30 & wait"));
    project.on("exec.2", "echo 9 pass >draft/state");
    project.run_until_crash("--terminate-grace 20s");
    project.modelgov("run").expect(19);
    project.modelgov("run --resume").expect(19);
    project.modelgov("ack --reason reverted").expect(0);
    project.run("--resume", "0");
    project.modelgov("verify --allow-recovered").expect(19);
}

#[test]
fn a_run_stopped_by_its_deadline_still_settles_its_usage() {
    let project = Project::new(Work::Adapter, "");
    project.on("exec", "sleep 60");
    project.on("usage", "[ -e ../mended ] || exit 1");
    let pending = project.run("--timeout 2s", "40 deadline_exceeded").json();
    assert_eq!(pending["accounting"]["money_known"], false);

    project.write("../mended", "");
    for flags in ["--resume", "--timeout 2s"] {
        let result = project.run(flags, "40 deadline_exceeded").json();
        assert_eq!(result["accounting"]["total_microusd"], COST);
    }
    assert_eq!(project.paid(), ["1", "1"]);
}

#[test]
fn a_success_that_was_never_signed_is_checked_again_on_the_files_as_they_are() {
    on_both("", |project| {
        project.attempts(&["9 pass"]);
        project.run("--run-id crashed", "0");
        cut(project, project.read(".modelgov/runs/crashed/ledger.jsonl").len() - 1);
        project.write("draft/state", "1 red");
        project.run("--resume", "13 check_no_longer_passes").says(["exited with 1 just now"]);
        project.write("draft/state", "9 pass");
        project.run("--resume", "0");
        assert_eq!(project.paid().len(), 1);
    });
}

#[test]
fn a_halt_does_not_advise_a_resume_that_has_no_iteration_left() {
    let project = Project::new(Work::Adapter, "");
    project.on("exec", "exit 3");
    project.run("--max-iterations 2", "40 work_command_failed").says(["run --resume"]);
    project.run("--resume", "40 work_command_failed").says(["start a new run"]);
    project.modelgov("run --resume").expect(12).says(["it ended in an earlier halt"]);
    project.modelgov("run --resume --max-iterations 3").expect(30).says(["was 2, and would be 3"]);
}

#[test]
fn a_new_run_names_the_crashed_one_whose_spend_is_not_settled() {
    let project = Project::new(Work::Adapter, "");
    project.on("exec", &format!("echo 9 pass >draft/state; {}", crash_once()));
    project.run_until_crash("");
    project.run("", "0").says(["modelgov run --resume --run-id crashed"]);
    assert!(!project.run("", "0").stderr.contains("crashed"));
}
