use crate::project::{CANDIDATE, Project, on_both, score};

const USUAL: &str = "direction: maximize, tolerance: 0, patience: 2";

fn scored(rule: &str, states: &[&str], test: impl Fn(&Project)) {
    on_both(&(score(rule) + CANDIDATE), |project| {
        project.attempts(states);
        test(project);
        assert_eq!(project.paid().len(), states.len());
    });
}

#[test]
fn a_passing_check_below_the_target_is_not_yet_success() {
    scored(USUAL, &["7.8 pass", "8.1 pass", "8.5 pass"], |project| {
        let result = project.run("", "0").json();
        assert_eq!(project.in_snapshot(&result, "best_candidate", "state"), "8.5 pass");
    });
}

#[test]
fn no_score_passes_a_red_check() {
    scored(USUAL, &["9 red", "10 red"], |project| {
        project.run("--max-iterations 2", "12 max_iterations_reached");
    });
}

#[test]
fn a_run_never_succeeds_with_a_red_candidate_in_place() {
    scored("direction: maximize, tolerance: 0.5, patience: 3", &["9 red", "8.8 pass"], |project| {
        project.run("", "0");
        assert_eq!(project.state(), "8.8 pass");
    });
}

#[test]
fn a_worse_attempt_is_undone_before_the_next_begins() {
    scored(USUAL, &["8.1 pass", "7.8 pass", ""], |project| {
        project.on("exec.3", "cp draft/state ../found; echo 8.6 pass >draft/state");
        project.run("", "0");
        assert_eq!(project.read("../found"), "8.1 pass\n");
    });
}

#[test]
fn gains_too_small_to_count_use_up_patience_and_the_best_is_kept() {
    scored(USUAL, &["7 pass", "7.1 pass", "7.05 pass"], |project| {
        project.run("", "17 no_progress_detected");
        assert_eq!(project.state(), "7.1 pass");
    });
}

#[test]
fn small_gains_add_up() {
    scored(USUAL, &["8.1 pass", "8.2 pass", "8.3 pass", "8.4 pass", "8.5 pass"], |project| {
        project.run("", "0");
    });
}

#[test]
fn a_score_within_the_tolerance_meets_the_target() {
    scored(
        "direction: maximize, tolerance: 0.1, patience: 2",
        &["8.39 pass", "8.4 pass"],
        |project| {
            project.run("", "0");
        },
    );
}

#[test]
fn a_score_can_be_minimized() {
    let rule = "direction: minimize, tolerance: 0, patience: 2";
    scored(rule, &["9.5 pass", "10 pass", "8.5 pass"], |project| {
        project.run("", "0");
    });
}

#[test]
fn a_veto_rejects_the_best_of_scores() {
    scored(USUAL, &["7 pass", "10 pass veto", "9.9 pass veto"], |project| {
        project.run("", "17 no_progress_detected");
        assert_eq!(project.state(), "7 pass");
    });
}

#[test]
fn an_attempt_that_cannot_be_scored_uses_no_patience() {
    scored(USUAL, &["7 pass", "broken", "broken", "broken", "9 pass"], |project| {
        project.run("", "0");
    });
}

#[test]
fn without_a_candidate_a_worse_attempt_halts_the_run() {
    on_both(&score(USUAL), |project| {
        project.attempts(&["8 pass", "7 pass"]);
        project.run("", "17 same_test_regressed");
    });
}

#[test]
fn a_reply_that_cannot_be_believed_halts_the_run_and_undoes_the_attempt() {
    for (hook, said) in [
        ("id=another", "another attempt"),
        ("echo no json; exit", "cannot be read"),
        ("echo out of credit >&2; exit 3", "out of credit"),
        ("", "11 is outside 0 to 10"),
    ] {
        scored(USUAL, &["11 pass"], |project| {
            project.on("score", hook);
            let result = project.run("", "13 score_evidence_invalid").says([said]).json();
            assert_eq!(project.state(), "1 red");
            assert_eq!(project.in_snapshot(&result, "replaced_files", "state"), "11 pass");
        });
    }
}

fn with_baseline(test: impl Fn(&Project)) {
    on_both(&(score(USUAL) + "candidate: { root: draft, include: [state], baseline: true }"), test);
}

#[test]
fn a_baseline_can_be_the_best_but_cannot_end_the_run() {
    with_baseline(|project| {
        project.write("draft/state", "9 pass\n");
        project.attempts(&["8.7 pass"]);
        let result = project.run("--once", "12 max_iterations_reached").json();
        assert_eq!(project.in_snapshot(&result, "best_candidate", "state"), "9 pass");
        assert_eq!((project.state(), project.paid().len()), ("9 pass".into(), 1));
    });
}

#[test]
fn a_baseline_that_cannot_be_scored_costs_nothing() {
    with_baseline(|project| {
        project.on("score.0", "exit 1");
        project.run("", "13 baseline_invalid");
        assert!(project.paid().is_empty());
    });
}
