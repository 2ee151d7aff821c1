use crate::project::{COST, DRIFT, Project, Work, on_both};

const LIMITS: &str = "--max-iterations 3 --budget-usd 5";

/// A parent that halted after its first iteration, with two left.
fn after_parent(test: impl Fn(&Project)) {
    on_both("", |project| {
        project.attempts(&["1", "2", "3"]);
        project.run(
            &format!(
                "--run-id parent {LIMITS} --label team=pay --label ticket=1 --failures-cmd false"
            ),
            "13 failures_collector_failed",
        );
        project.continue_from("parent");
        test(project);
    });
}

#[test]
fn a_continuation_inherits_the_iterations_and_the_spend() {
    after_parent(|project| {
        let result = project
            .run(&format!("--workflow next.yaml {LIMITS}"), "12 max_iterations_reached")
            .json();
        assert_eq!(result["accounting"]["total_microusd"], 3 * COST);
        assert_eq!(project.paid().len(), 3);
        project.modelgov("attest --verify").expect(0);
    });
}

#[test]
fn a_continuation_keeps_the_labels_that_it_does_not_give_again() {
    after_parent(|project| {
        let line = format!("--workflow next.yaml {LIMITS} --label ticket=2");
        project.run(&line, "12 max_iterations_reached");
        let report = project.modelgov("report --json").json();
        assert_eq!(report["report"]["labels"], serde_json::json!({"team": "pay", "ticket": "2"}));
    });
}

#[test]
fn a_parent_is_continued_once_and_then_not_resumed() {
    after_parent(|project| {
        let next = format!("run --workflow next.yaml {LIMITS}");
        project.modelgov(&format!("{next} --run-id heir")).expect(12);
        for again in
            [&next, &format!("{next} --state-dir ../other"), "run --resume --run-id parent"]
        {
            let refusal = project.modelgov(again).expect(30);
            assert!(again.contains("other") || refusal.stderr.contains("heir"), "{refusal:?}");
        }
        assert_eq!(project.paid().len(), 3);
    });
}

#[test]
fn no_cap_may_rise_or_be_dropped_and_a_refusal_does_not_use_the_parent_up() {
    after_parent(|project| {
        let next = |limits| project.modelgov(&format!("run --workflow next.yaml {limits}"));
        next("--max-iterations 4 --budget-usd 5").expect(30).says(["iterations"]);
        next("--max-iterations 3 --budget-usd 5.01").expect(30).says(["dollars"]);
        next("--max-iterations 3").expect(30).says(["dollars"]);
        next("--max-iterations 2 --budget-usd 4").expect(12);
    });
}

#[test]
fn a_link_to_an_earlier_state_of_the_parent_is_refused() {
    after_parent(|project| {
        project.modelgov("run --resume").expect(13);
        let next = format!("run --workflow next.yaml {LIMITS}");
        project.modelgov(&next).expect(30).says(["state_sha256"]);
    });
}

#[test]
fn a_drifted_parent_is_continued_only_after_an_acknowledgement() {
    let project = Project::new(Work::Steps, "");
    project.on("exec.1", DRIFT);
    project.on("exec.2", "echo 9 pass >draft/state");
    project.modelgov("run --run-id parent").expect(19);
    project.continue_from("parent");
    project.modelgov("run --workflow next.yaml").expect(19);
    project.modelgov("run --workflow next.yaml --state-dir ../other").expect(19);
    assert_eq!(project.paid().len(), 1);
    project.modelgov("ack --reason reverted").expect(0);
    project.continue_from("parent");
    project.run("--workflow next.yaml", "0");
}
