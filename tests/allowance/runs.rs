//! `call_scope`: runs that draw on an allowance.

use std::{fs, process::Command, thread};

use camino::Utf8Path;
use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, PASSWORD},
    support::adapter::{Adapter, Halt, ROLES, reserved, skipped, unknown, used, with},
    support::{Finish, Output, Sandbox},
};

const EXHAUSTED: &str = "budget_exceeded/shared_call_allowance_exhausted";
const INVALID: &str = "cost_anomaly/shared_call_allowance_invalid";

/// An allowance of four calls and $2, in a directory unless there is a `url`.
struct Shared {
    place: Sandbox,
    url: Option<String>,
    limits: Value,
}

impl Shared {
    fn new(patch: Value) -> Self {
        let phases = json!({"builder": 4, "critic": 1});
        let limits = json!({"scope": "s1", "max_calls": 4, "phase_limits": phases, "max_usd": 2});
        Self { place: Sandbox::new(), url: None, limits: with(limits, patch) }
    }

    fn on(cluster: &Cluster) -> Self {
        Self { url: Some(cluster.url("connect_timeout=3")), ..Self::new(json!({})) }
    }

    fn store(&self) -> (&str, &str) {
        match self.url {
            Some(_) => ("store_url_env", "ALLOWANCE"),
            None => ("store_dir", self.place.work.as_str()),
        }
    }

    fn join(&self, adapter: Adapter) -> Adapter {
        let (key, store) = self.store();
        adapter.metering(json!({"call_scope": with(self.limits.clone(), json!({key: store}))}))
    }

    fn with_url(&self, mut command: Command) -> Output {
        command.envs(self.url.iter().map(|url| ("ALLOWANCE", url))).finish()
    }

    fn run(&self, adapter: &Adapter, flags: &str) -> Output {
        self.with_url(adapter.planning(&format!("run --json --run-id r {flags}")))
    }

    /// Slots and micro-dollars.
    fn used(&self) -> [Value; 2] {
        let policy = with(self.limits.clone(), json!({"schema_version": 1}));
        self.place.write("policy.json", policy.to_string());
        let (key, store) = self.store();
        let flag = key.replace('_', "-");
        let line = format!("budget status --json --policy policy.json --{flag} '{store}'");
        let status = &self.with_url(self.place.command(&line)).expect(0).json()["budget_scope"];
        [status["used"].clone(), status["microusd"]["used"].clone()]
    }
}

fn two_roles() -> Adapter {
    Adapter::observed().reserves(ROLES.map(reserved)).uses([used("builder"), skipped("critic")])
}

#[test]
fn workdirs_that_share_a_run_id_each_take_slots_and_give_back_unused_dollars() {
    let shared = Shared::new(json!({}));
    shared.run(&shared.join(two_roles()), "").expect(0);
    assert_eq!(shared.used(), [2, 300_000]);

    let denied = shared.join(two_roles());
    shared.run(&denied, "").halts(18, EXHAUSTED).says(["s1", "`critic` calls"]);
    assert_eq!(denied.ran(), "reserve");
    assert_eq!(shared.used(), [2, 300_000], "a denied attempt burns no slot");

    let looping = shared.join(Adapter::observed().on("check", "false"));
    shared.run(&looping, "").halts(18, EXHAUSTED).books([2, 120, 600_000]);
    assert_eq!(shared.used(), [4, 900_000]);
    assert!(!looping.read(looping.request_path("000001-exec")).contains("s1"));
    looping.modelgov("verify").expect(18);
}

#[test]
fn machines_with_the_same_path_and_run_id_do_not_share_a_claim() {
    let shared = Shared::new(json!({}));
    let adapter = shared.join(Adapter::observed().on("usage", "exit 1"));
    for machine in ["one", "two"] {
        shared.run(&adapter, &format!("--state-dir ../{machine}")).expect(18);
        fs::remove_dir_all(adapter.work.join(".modelgov")).unwrap();
    }
    assert_eq!(shared.used(), [2, 1_000_000]);
}

#[test]
fn runs_that_start_at_once_never_pass_the_dollar_cap() {
    let shared =
        &Shared::new(json!({"max_calls": 99, "phase_limits": {"builder": 99}, "max_usd": 5}));
    let greedy = with(used("builder"), json!({"microusd": 500_000}));
    let adapter = |_| shared.join(Adapter::observed().uses([greedy.clone()]).on("check", "false"));
    let adapters = Vec::from_iter((0..8).map(adapter));
    thread::scope(|threads| {
        for adapter in &adapters {
            threads.spawn(|| shared.run(adapter, "--max-iterations 11").halts(18, EXHAUSTED));
        }
    });
    let worked = adapters.iter().map(|adapter| adapter.ran().matches("work").count());
    assert_eq!(worked.sum::<usize>(), 10);
    assert_eq!(shared.used(), [10, 5_000_000]);
}

#[test]
fn the_worst_case_is_held_until_the_usage_is_settled() {
    let shared = Shared::new(json!({}));
    let adapter = shared.join(Adapter::observed().on("usage", "exit 1"));
    shared.run(&adapter, "--once").expect(18);
    assert_eq!(shared.used(), [1, 500_000]);
    let mended = adapter.uses([used("builder")]);
    for _ in 0..2 {
        shared.run(&mended, "--once --resume").expect(12);
        assert_eq!(shared.used(), [1, 300_000]);
    }
}

#[test]
fn drifted_and_overrunning_work_is_booked_in_full() {
    let shared = Shared::new(json!({}));
    let dearer = json!({"microusd": 2_500_000, "model": {"provider": "acme", "model_id": "huge"}});
    let adapter = Adapter::explicit().uses([with(used("builder"), dearer), skipped("critic")]);
    shared.run(&shared.join(adapter), "").expect(19);
    assert_eq!(shared.used(), [2, 2_500_000]);
    shared.run(&shared.join(Adapter::observed()), "").halts(18, EXHAUSTED);
}

#[test]
fn an_unknown_cost_is_never_free() {
    let shared = Shared::new(json!({}));
    let declaring = |most: Value| {
        let call = with(reserved("builder"), json!({"max_microusd": most}));
        shared.join(Adapter::observed().reserves([call]).uses([unknown("builder")]))
    };
    shared.run(&declaring(json!(500_000)), "").expect(0);
    assert_eq!(shared.used(), [1, 500_000]);
    shared.run(&declaring(Value::Null), "").halts(18, INVALID).says(["max_microusd"]);
    shared.run(&declaring(json!(0)), "").expect(18);
}

#[test]
fn a_claim_that_the_allowance_cannot_take_starts_no_work() {
    let shared = Shared::new(json!({}));
    shared.run(&shared.join(Adapter::observed()), "").expect(0);
    let rescoped = |patch| shared.join(Adapter::observed()).metering(json!({"call_scope": patch}));
    for (adapter, says) in [
        (shared.join(Adapter::observed().reserves([reserved("judge")])), "judge"),
        (rescoped(json!({"max_calls": 5})), "max_calls 4, not 5"),
        (rescoped(json!({"max_usd": null})), "max_usd 2"),
        (rescoped(json!({"store_dir": shared.place.work.join("unmounted")})), "unmounted"),
    ] {
        shared.run(&adapter, "").halts(18, INVALID).says([says]);
        assert!(!adapter.ran().contains("work"));
    }
    assert_eq!(shared.used(), [1, 300_000]);
}

#[test]
fn a_store_that_goes_away_stops_the_spend_and_is_settled_on_resume() {
    let shared = Shared::new(json!({}));
    let store = &shared.place.work;
    let unmount = format!("test $n != 1 || mv '{store}' '{store}.away'");
    let adapter = shared.join(Adapter::observed().on("work", &unmount).on("check", "test $n = 2"));
    shared.run(&adapter, "").halts(18, INVALID).books([1, 60, 300_000]);
    assert!(!store.exists());

    fs::rename(format!("{store}.away"), store).unwrap();
    assert_eq!(shared.used(), [1, 500_000]);
    shared.run(&adapter, "--resume").expect(0).books([2, 120, 600_000]);
    assert_eq!(shared.used(), [2, 600_000]);
}

#[test]
fn a_continuation_cannot_leave_the_allowance() {
    let shared = Shared::new(json!({}));
    let parent = shared.join(Adapter::observed().on("work", "test $n = 2"));
    shared.run(&parent, "").expect(40);
    let link = parent.link_to("r");
    let child = parent.set(json!({"continuation": link})).metering(json!({"call_scope": null}));
    child.planning("run --run-id child").finish().expect(30).says(["allowance `s1`"]);
    shared.join(child).planning("run --run-id child").finish().expect(0);
    assert_eq!(shared.used(), [2, 600_000]);
}

/// Two prompt steps and a command, on a stand-in for Claude Code that costs $0.25 a launch.
fn steps() -> Adapter {
    let model = "claude-sonnet-4-6";
    let usage = json!({model: {"inputTokens": 40, "outputTokens": 20, "costUSD": 0.25}});
    let stream = [
        json!({"type": "assistant", "message": {"id": "m", "model": model, "content": []}}),
        json!({"type": "result", "subtype": "success", "result": "done", "modelUsage": usage}),
    ];
    let steps = json!([
        {"id": "builder", "prompt": "Build"},
        {"id": "lint", "command": "env >>environment"},
        {"id": "critic", "prompt": "Review"},
    ]);
    let adapter = Adapter::observed()
        .set(json!({"exec": null, "tool": "claude", "defaults": {"model": model}, "steps": steps}))
        .set(json!({"check": ["true"], "metering": {"reserve": null, "usage": null}}));
    let script = format!(
        "[ \"$1\" = --version ] && exec echo '2.1.358 (Claude Code)'\n\
         cat >/dev/null; env >>../environment; echo agent >>../launches; echo '{}'; echo '{}'",
        stream[0], stream[1]
    );
    adapter.script(adapter.bin.join("claude"), &script);
    adapter
}

#[test]
fn each_prompt_step_takes_a_slot_and_holds_what_the_runs_cap_leaves() {
    let shared = Shared::new(json!({}));
    shared.run(&shared.join(steps()), "--budget-usd 1").expect(0).books([2, 120, 500_000]);
    assert_eq!(shared.used(), [2, 500_000]);

    let too_roomy = shared.join(steps());
    shared.run(&too_roomy, "--budget-usd 1.6").halts(18, EXHAUSTED).says(["$1.50 of $2.00"]);
    assert!(!too_roomy.exists("../launches"));

    let second = shared.join(steps());
    shared.run(&second, "--budget-usd 1").halts(18, EXHAUSTED).says(["`critic` calls"]);
    assert_eq!(second.read("../launches"), "agent\n");
    assert_eq!(shared.used(), [3, 750_000]);
}

#[test]
fn a_workflow_that_could_never_claim_is_refused_before_it_runs() {
    let shared = Shared::new(json!({}));
    let no_critic = json!({"call_scope": {"phase_limits": {"critic": null}}});
    for (adapter, flags, says) in [
        (shared.join(steps()), "", "limits.usd"),
        (shared.join(steps()).metering(no_critic), "--budget-usd 1", "critic"),
        (shared.join(Adapter::metered("unmetered")), "", "max_usd"),
    ] {
        shared.run(&adapter, flags).halts(30, "workspace_invalid").says([says]);
    }
}

/// No file under `directory` holds any part of the store's URL.
fn assert_no_url_in(directory: &Utf8Path, cluster: &Cluster) {
    let address = format!("localhost:{}", cluster.port);
    let entries = walkdir::WalkDir::new(directory).into_iter().map(Result::unwrap);
    for file in entries.filter(|entry| entry.file_type().is_file()) {
        let text = String::from_utf8_lossy(&fs::read(file.path()).unwrap()).into_owned();
        assert!(!text.contains(PASSWORD) && !text.contains(&address), "{file:?}");
    }
}

#[test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
fn the_url_reaches_no_record_and_no_child() {
    let cluster = Cluster::start();
    let shared = Shared::on(&cluster);
    let adapter = Adapter::observed();
    for hook in ["reserve.sh", "work.sh", "usage.sh", "check.sh"] {
        adapter.write(hook, format!("env >>environment\n{}", adapter.read(hook)));
    }
    let flags = "--budget-usd 1 --integrity-cmd 'env >>environment'";
    for workdir in [shared.join(adapter), shared.join(steps())] {
        workdir.write(".gitignore", "environment");
        workdir.commit();
        let outputs = [
            shared.with_url(workdir.planning("models plan --budget-usd 1")),
            shared.run(&workdir, flags),
            shared.with_url(workdir.command("replay")),
            shared.with_url(workdir.command("report --json")),
        ];
        workdir.write("outputs", format!("{:?}", outputs.map(|output| output.expect(0))));
        assert!(workdir.read("environment").contains("HOME="));
        assert_no_url_in(&workdir.root, &cluster);
    }
    assert_eq!(shared.used(), [3, 800_000]);
}

#[test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
fn a_server_that_is_down_stops_the_spend() {
    let cluster = Cluster::start();
    let shared = Shared::on(&cluster);
    let adapter = shared.join(Adapter::observed());
    adapter.run("").expect(30).says(["ALLOWANCE"]);

    cluster.control("stop");
    let run = shared.run(&adapter, "").halts(18, INVALID).says(["cannot reach"]);
    assert!(!adapter.ran().contains("work"));
    adapter.write("outputs", format!("{run:?}"));
    assert_no_url_in(&adapter.root, &cluster);
}
