//! Runs that crash, lose the end of their ledger or fill their disk, and are then resumed.

#[path = "../guards/project.rs"]
mod project;
#[path = "../support/mod.rs"]
mod support;

mod crashes;
mod damage;
mod matrix;

use project::Project;
use serde_json::Value;

/// The whole records of a ledger, each as its event's name and body.
fn events(ledger: &str) -> Vec<(String, Value)> {
    let event = |line: &str| {
        let record: Value = serde_json::from_str(line).unwrap();
        record["event"].as_object().unwrap().clone().into_iter().next().unwrap()
    };
    ledger.split_inclusive('\n').filter(|line| line.ends_with('\n')).map(event).collect()
}

/// Leaves the run `crashed` as a crash would have, `length` bytes into its ledger.
fn cut(project: &Project, length: usize) {
    let kept = project.kept("crashed");
    project.write(kept.join("ledger.jsonl"), &project.read(kept.join("ledger.jsonl"))[..length]);
    std::fs::remove_file(kept.join("receipt.json")).unwrap();
    std::fs::remove_dir_all(project.work.join(".modelgov/runs/crashed")).unwrap();
}
