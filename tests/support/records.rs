//! What a run leaves behind.

use camino::Utf8PathBuf;
use modelgov::model::Digest;
use serde_json::{Value, json};

use super::Sandbox;

/// The whole records of a ledger, each as its event's name and body.
pub fn events(ledger: &str) -> Vec<(String, Value)> {
    let event = |line: &str| {
        let record: Value = serde_json::from_str(line).unwrap();
        record["event"].as_object().unwrap().clone().into_iter().next().unwrap()
    };
    ledger.split_inclusive('\n').filter(|line| line.ends_with('\n')).map(event).collect()
}

impl Sandbox {
    fn published(&self, run: &str, file: &str) -> String {
        self.read(format!(".modelgov/runs/{run}/{file}"))
    }

    /// The kind of each record in the published ledger of `run`.
    pub fn kinds(&self, run: &str) -> Vec<String> {
        events(&self.published(run, "ledger.jsonl")).into_iter().map(|(kind, _)| kind).collect()
    }

    /// The body of each record of this `kind` in it.
    pub fn records(&self, run: &str, kind: &str) -> Vec<Value> {
        let all = events(&self.published(run, "ledger.jsonl")).into_iter();
        all.filter_map(|(found, body)| (found == kind).then_some(body)).collect()
    }

    /// The directory of `run` among the state files.
    pub fn kept(&self, run: &str) -> Utf8PathBuf {
        let state = self.home.join(".local/state/modelgov");
        modelgov::runner::Store::new(&state, &self.work).run(&run.parse().unwrap()).path
    }

    /// A workflow's `continuation` of `run`, as that is now published.
    pub fn link_to(&self, run: &str) -> Value {
        let digest = |file| Digest::of(self.published(run, file));
        json!({
            "workdir": ".", "run_id": run,
            "state_sha256": digest("ledger.jsonl"), "receipt_sha256": digest("receipt.json"),
        })
    }

    /// Writes `next.yaml`: the workflow, as a continuation of `run`.
    pub fn continue_from(&self, run: &str) {
        let (workflow, link) = (self.read("modelgov.yaml"), self.link_to(run));
        self.write("next.yaml", format!("{workflow}\ncontinuation: {link}\n"));
    }
}
