//! A continuation answers for the calls of the run that it continues.

use crate::{
    project,
    support::{Finish, Sandbox},
};

/// Halts `r1` with 19 after one iteration on `served`, and continues it to success as `r2`.
fn continued(served: Option<&str>) -> Sandbox {
    let sandbox = project::adapter();
    let mut parent = sandbox.command("run --run-id r1 --comprehension-every 1");
    parent.envs(served.map(|model| ("SERVED", model))).finish().expect(19);
    sandbox.modelgov("ack --reason read").expect(0);
    sandbox.continue_from("r1");
    sandbox.modelgov("run --run-id r2 --workflow next.yaml").expect(0);
    sandbox
}

#[test]
fn continuing_a_run_does_not_clear_its_drift() {
    let sandbox = continued(Some("other"));
    let output = sandbox.modelgov("verify r2 --require-evidence adapter").expect(19);
    output.says(["it continues run r1", "not every call of the parent run"]);
    sandbox.modelgov("report r2").says(["it drifted from the plan"]);
    assert_eq!(sandbox.modelgov("runs --by step --json").json()["groups"][0]["accepted"], 0);
}

#[test]
fn a_clean_continuation_verifies_and_is_listed_with_only_its_own_spend() {
    let sandbox = continued(None);
    sandbox.modelgov("verify r2 --require-evidence adapter").expect(0).says(["$0.50, within"]);
    for run in sandbox.modelgov("runs --json").json()["runs"].as_array().unwrap() {
        assert_eq!((&run["cost_usd"], &run["iterations"]), (&"0.25".into(), &1.into()));
    }
}
