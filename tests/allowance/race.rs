//! 32 processes at a time, and never a slot or a micro-dollar too many.

use std::{
    sync::atomic::{AtomicU64, Ordering::SeqCst},
    thread,
};

use serde_json::{Value, json};

use crate::{
    cluster::Cluster,
    support::{Finish, Sandbox},
};

const RACERS: u64 = 32;

struct Race<'a> {
    sandbox: &'a Sandbox,
    /// The flag that names the store.
    store: &'a str,
    url: &'a str,
    midway: &'a (dyn Fn() + Sync),
}

impl Race<'_> {
    /// Each racer reserves until it is refused. Gives the final status, checked against the grants.
    fn run(&self, scope: &str, max_usd: f64, microusd: impl Fn(u64) -> u64 + Sync) -> Value {
        let policy = json!({
            "schema_version": 1, "scope": scope, "max_calls": 100,
            "phase_limits": {"builder": 100}, "max_usd": max_usd,
        });
        self.sandbox.write("policy.json", policy.to_string());
        let budget = |line: &str| {
            let line = format!("budget {line} --json --policy policy.json {}", self.store);
            self.sandbox.command(&line).env("URL", self.url).finish()
        };
        let (slots, granted) = (AtomicU64::new(0), AtomicU64::new(0));
        let racer = |racer| {
            let cost = microusd(racer);
            for call in 0.. {
                let line =
                    format!("reserve --phase builder --call-id {racer}/{call} --usd 0.{cost:06}");
                let output = budget(&line);
                if output.code != 0 {
                    return assert_eq!(output.expect(18).json()["halt_reason"], "budget_exceeded");
                }
                granted.fetch_add(cost, SeqCst);
                if slots.fetch_add(1, SeqCst) == 20 {
                    (self.midway)();
                }
            }
        };
        thread::scope(|threads| (0..RACERS).for_each(|n| drop(threads.spawn(move || racer(n)))));

        let status = budget("status").expect(0).json()["budget_scope"].take();
        assert_eq!(status["used"], slots.into_inner());
        assert_eq!(status["microusd"]["used"], granted.into_inner());
        status
    }

    fn for_slots_and_then_dollars(&self) {
        assert_eq!(self.run("slots", 1.0, |racer| 1000 + racer)["used"], 100);

        let dollars = self.run("dollars", 0.75, |racer| 10_000 + racer)["microusd"].take();
        let used = dollars["used"].as_u64().unwrap();
        assert!((740_001..=750_000).contains(&used), "{dollars}");
    }
}

#[test]
fn on_a_directory() {
    let sandbox = &Sandbox::new();
    let store = &format!("--store-dir '{}'", sandbox.work);
    Race { sandbox, store, url: "", midway: &|| {} }.for_slots_and_then_dollars();
}

#[test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
fn on_postgresql_from_no_schema_and_through_a_server_crash() {
    let cluster = Cluster::start();
    let (sandbox, url) = (&Sandbox::new(), &cluster.url("connect_timeout=120"));
    let midway = &|| cluster.control("restart");
    Race { sandbox, store: "--store-url-env URL", url, midway }.for_slots_and_then_dollars();
}
