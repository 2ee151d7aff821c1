//! A shared allowance on a directory.

use std::cell::Cell;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};

use crate::commands::tenfold;
use crate::harness::{Bench, Row, grouped, time};
use crate::support::Sandbox;

struct Store {
    sandbox: Sandbox,
    claims: Cell<usize>,
}

impl Store {
    /// Copies a real slot, as LoopExec would write them; the next claim takes them in.
    fn with_slots(used: usize) -> Self {
        let store = Self { sandbox: Sandbox::new(), claims: Cell::new(0) };
        let policy = json!({
            "schema_version": 1, "scope": "bench", "max_calls": 1_000_000,
            "phase_limits": { "builder": 1_000_000 },
        });
        store.sandbox.write("policy.json", policy.to_string());
        store.claim();
        let path = |number: usize| format!("bench/calls/call-{number:06}.json");
        let mut slot: Value = serde_json::from_str(&store.sandbox.read(path(1))).unwrap();
        for number in 2..used {
            slot["call_id"] = format!("earlier/{number}").into();
            store.sandbox.write(path(number), slot.to_string());
        }
        store.claim();
        store
    }

    fn command(&self, action: &str) -> Command {
        let store = &self.sandbox.work;
        self.sandbox.command(&format!("budget {action} --store-dir '{store}' --policy policy.json"))
    }

    fn claim(&self) -> Duration {
        let number = self.claims.replace(self.claims.get() + 1);
        time(&mut self.command(&format!("reserve --phase builder --call-id call/{number}")), 0)
    }
}

pub fn claims(bench: &Bench) {
    let used = bench.size(100_000, 50);
    let (full, fresh) = (Store::with_slots(used), Store::with_slots(10));
    let work = &format!("`budget reserve` with {} slots used", grouped(used));
    let row = Row { work, baseline: "from 10 used", at_most: Some(1.25) };
    bench.compare(row, 41, || full.claim(), || fresh.claim());

    let usual = bench.size(100, 3);
    let stores = [usual, usual * 10].map(Store::with_slots);
    let status = |large| time(&mut stores[usize::from(large)].command("status"), 0);
    tenfold(bench, ("budget status", "slots", usual), 21, status);
}
