//! `--failures-cmd`, `--integrity-cmd` and `--comprehension-every`.

use crate::project::{Project, on_both};

const FAILURES: &str = "--failures-cmd 'cat draft/failing'";

/// Has each launch leave one of these sets of failures.
fn failing(sets: &[&str], test: impl Fn(&Project)) {
    on_both("", |project| {
        for (number, set) in (1..).zip(sets) {
            let work = format!("echo $n >draft/state; printf '%s\\n' {set} >draft/failing");
            project.on(&format!("exec.{number}"), &work);
        }
        test(project);
        assert_eq!(project.paid().len(), sets.len());
    });
}

#[test]
fn a_set_of_failures_that_comes_back_is_oscillation_in_any_order_or_format() {
    failing(&["a b", "c", r#"'{"ids":["b","a","a"]}'"#], |project| {
        project.run(FAILURES, "17 oscillation_detected");
    });
}

#[test]
fn a_fixed_failure_that_returns_is_a_regression() {
    failing(&["a b c", "b c", "a"], |project| {
        project.run(FAILURES, "17 same_test_regressed");
    });
}

#[test]
fn failures_that_never_become_fewer_are_no_progress() {
    failing(&["a", "b", "c"], |project| {
        project.run(&format!("{FAILURES} --no-progress-k 2"), "17 no_progress_detected");
    });
}

#[test]
fn fewer_failures_go_on_and_their_names_stay_out_of_the_ledger() {
    failing(&["secret_a b c", "secret_a b", "secret_a"], |project| {
        let flags = format!("{FAILURES} --no-progress-k 1 --max-iterations 3 --run-id r");
        project.run(&flags, "12 max_iterations_reached");
        assert!(!project.read(".modelgov/runs/r/ledger.jsonl").contains("secret_a"));
    });
}

#[test]
fn a_collector_that_fails_is_not_an_empty_list() {
    failing(&["a"], |project| {
        project
            .run("--failures-cmd 'cat nowhere'", "13 failures_collector_failed")
            .says(["nowhere"]);
    });
    failing(&[], |project| {
        project
            .run("--integrity-cmd 'cat nowhere'", "13 integrity_collector_failed")
            .says(["nowhere"]);
    });
}

#[test]
fn tests_may_be_added_but_deleting_one_cannot_turn_the_check_green() {
    on_both("", |project| {
        project.write("tests/hard_test", "");
        project.on("exec.1", "touch tests/new_test");
        project.on("exec.2", "rm tests/hard_test; echo 9 pass >draft/state");
        project
            .run("--integrity-cmd 'ls tests'", "13 integrity_members_removed")
            .says(["hard_test"]);
        project.run("--resume", "13 integrity_baseline_drift");
        assert_eq!(project.paid().len(), 2);
    });
}

#[test]
fn a_review_falls_due_and_only_an_acknowledgement_clears_it() {
    on_both("", |project| {
        project.attempts(&["1", "2", "3", "4 pass"]);
        project.run("--comprehension-every 2", "19 comprehension_debt_exceeded");
        project.modelgov("run --resume").expect(19).says(["modelgov ack"]);
        project.modelgov("run").expect(19);
        assert_eq!(project.paid().len(), 2);
        project.modelgov("ack --reason 'read the diff'").expect(0);
        project.run("--resume", "0");
        project.modelgov("verify").expect(0);
    });
}
