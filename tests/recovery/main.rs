//! Runs that crash, lose the end of their ledger or fill their disk, and are then resumed.

#[path = "../support/mod.rs"]
mod support;

mod crashes;
mod damage;
mod matrix;

use support::{project, records::events};

use project::Project;

/// Leaves the run `crashed` as a crash would have, `length` bytes into its ledger.
fn cut(project: &Project, length: usize) {
    let kept = project.kept("crashed");
    project.write(kept.join("ledger.jsonl"), &project.read(kept.join("ledger.jsonl"))[..length]);
    std::fs::remove_file(kept.join("receipt.json")).unwrap();
    std::fs::remove_dir_all(project.work.join(".modelgov/runs/crashed")).unwrap();
}
