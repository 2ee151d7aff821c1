//! `run` and the commands that go back to a run, through the binary.

#[path = "../support/mod.rs"]
mod support;

mod ack;
mod design;
mod flags;
mod records;
mod replay;
mod terminal;

use camino::Utf8PathBuf;
use support::Sandbox;

/// The state directory of the run called `id`.
fn working(sandbox: &Sandbox, id: &str) -> Utf8PathBuf {
    let state = sandbox.home.join(".local/state/modelgov");
    modelgov::runner::Store::new(&state, &sandbox.work).run(&id.parse().unwrap()).path
}

/// The kind of each record in the published ledger of the run called `id`.
fn events(sandbox: &Sandbox, id: &str) -> Vec<String> {
    let kind = |line: &str| {
        let record: serde_json::Value = serde_json::from_str(line).unwrap();
        record["event"].as_object().unwrap().keys().next().unwrap().clone()
    };
    sandbox.read(format!(".modelgov/runs/{id}/ledger.jsonl")).lines().map(kind).collect()
}
