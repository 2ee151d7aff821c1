//! A run that halted or crashed under an earlier release goes on under this one.

use camino::{Utf8Path, Utf8PathBuf};
use serde_json::{Value, json};

use crate::{FORMATS, image, machine::Machine, support::PROJECT};

/// What a reply costs, and what the adapter says that a call costs, in micro-dollars.
pub const REPLY: u64 = 7_500;
const CALL: u64 = 250_000;

pub fn image_path(format: u32, name: &str) -> Utf8PathBuf {
    Utf8Path::new(PROJECT).join(format!("tests/stored/format-{format}/{name}.jsonl"))
}

/// A machine as an earlier release left it, and the ledger that was there.
pub struct Upgraded {
    pub machine: Machine,
    ledger: String,
}

impl Upgraded {
    /// The case `name`, as the release of each format left it.
    fn each(name: &str) -> impl Iterator<Item = Self> {
        FORMATS.into_iter().map(|format| Self::from(format, name))
    }

    pub fn from(format: u32, name: &str) -> Self {
        let machine = Machine::new(name);
        image::unpack(&std::fs::read_to_string(image_path(format, name)).unwrap(), &machine.root);
        Self { ledger: machine.read(machine.kept("r1").join("ledger.jsonl")), machine }
    }

    /// Resumes the run to its success, and gives its `accounting`.
    #[track_caller]
    pub fn finish(&self, does: &str) -> Value {
        let result = self.machine.with_agent(does, "run --resume --json").expect(0).json();
        let published = self.machine.read(".modelgov/runs/r1/ledger.jsonl");
        assert!(published.starts_with(&self.ledger), "its records were rewritten:\n{published}");
        self.machine.modelgov("report").expect(0).says(["r1"]);
        result["accounting"].clone()
    }

    /// Verifies the latest run against the files as they are, by the machine's own key.
    #[track_caller]
    pub fn verifies(&self, flags: &str, code: i32) {
        self.machine.commit();
        let line = format!("verify --json --base HEAD~ --commit HEAD {flags}");
        let verdict = self.machine.modelgov(&line).expect(code).json();
        let claims = verdict["runs"][0]["claims"].as_array().unwrap();
        for name in ["signature", "ledger", "base", "result"] {
            let is_proved = |it: &Value| it["claim"] == name && it["result"] == "proved";
            assert!(claims.iter().any(is_proved), "{name} is not proved: {verdict:#}");
        }
    }
}

#[test]
fn a_drift_still_waits_for_ack_and_stays_on_the_record() {
    for run in Upgraded::each("drifted") {
        for line in ["run", "run --resume"] {
            run.machine.with_agent("ask edit", line).expect(19).says(["ack"]);
        }
        run.machine.modelgov("ack --reason 'Nothing was kept'").expect(0);
        run.machine.modelgov("verify").expect(19).says(["acknowledged"]);
        assert_eq!(run.finish("ask edit edit")["total_calls"], 2);
        run.verifies("--workflow modelgov.yaml", 19);
    }
}

#[test]
fn a_launch_whose_usage_hook_failed_is_settled() {
    for run in Upgraded::each("usage-pending") {
        assert_eq!(run.finish("edit")["total_microusd"], 2 * CALL);
        run.verifies("--workflow modelgov.yaml", 0);
    }
}

#[test]
fn a_step_that_was_killed_is_booked_and_run_again() {
    for run in Upgraded::each("killed-step") {
        let accounting = run.finish("ask edit");
        assert_eq!([&accounting["total_calls"], &accounting["settled_microusd"]], [2, 2 * REPLY]);
        run.machine.modelgov("verify").expect(13).says(["--allow-recovered"]);
        run.verifies("--workflow modelgov.yaml --allow-recovered", 0);
    }
}

#[test]
fn a_claim_that_a_crash_left_open_is_settled() {
    for run in Upgraded::each("killed-adapter") {
        let policy = json!({
            "schema_version": 1, "scope": "nightly", "max_calls": 9, "phase_limits": { "builder": 9 },
            "max_usd": 5,
        });
        run.machine.write("../policy.json", policy.to_string());
        let status = || {
            let store = run.machine.root.join("allowance");
            let line = format!("budget status --json --policy ../policy.json --store-dir {store}");
            let scope = &run.machine.modelgov(&line).expect(0).json()["budget_scope"];
            [&scope["used"], &scope["microusd"]["remaining"]].map(|it| it.as_u64().unwrap())
        };
        assert_eq!(status(), [1, 5_000_000 - 500_000], "the worst case is held");
        assert_eq!(run.finish("edit")["total_microusd"], 2 * CALL);
        assert_eq!(status(), [2, 5_000_000 - 2 * CALL]);
        run.verifies("--workflow modelgov.yaml --allow-recovered", 0);
    }
}

#[test]
fn a_launch_that_ended_just_before_a_crash_is_not_paid_for_again() {
    for run in Upgraded::each("unconcluded") {
        let accounting = run.finish("ask edit");
        assert_eq!([&accounting["total_calls"], &accounting["total_microusd"]], [1, REPLY]);
        run.verifies("--workflow modelgov.yaml --allow-recovered", 0);
    }
}

#[test]
fn a_protected_file_is_still_protected() {
    for run in Upgraded::each("killed-step") {
        run.machine.write("README", "One line will do.\n");
        run.machine.with_agent("ask edit", "run --resume").expect(13).says(["README"]);
    }
}

#[test]
fn a_run_with_no_iteration_left_gives_its_continuation_none() {
    for run in Upgraded::each("out-of-iterations") {
        run.machine.with_agent("ask edit", "run --resume").expect(12);
        run.machine.continue_from("r1");
        let result =
            run.machine.with_agent("ask edit", "run --workflow next.yaml --json").expect(12);
        assert_eq!(result.json()["accounting"]["total_microusd"], REPLY);
        assert_eq!(run.machine.read("draft/lines"), "a line\n");
        run.machine.modelgov("verify --workflow next.yaml").expect(12);
    }
}

#[test]
fn a_continuation_inherits_the_spend_and_uses_its_parent_up() {
    for run in Upgraded::each("iterations-left") {
        run.machine.continue_from("r1");
        let line = "run --workflow next.yaml --run-id r2 --json";
        let result = run.machine.with_agent("edit edit edit", line).expect(0).json();
        assert_eq!([&result["iteration"], &result["accounting"]["total_microusd"]], [3, 3 * CALL]);
        run.machine.modelgov("verify --workflow next.yaml").expect(0);
        run.machine.modelgov("run --resume --run-id r1").expect(30).says(["r2"]);
    }
}

#[test]
fn a_scored_run_goes_on_from_its_best_candidate() {
    for run in Upgraded::each("iterations-left") {
        assert_eq!(run.finish("edit edit")["total_microusd"], 3 * CALL);
        assert_eq!(run.machine.read("draft/lines").lines().count(), 3);
        run.verifies("--workflow modelgov.yaml", 0);
    }
}
