//! Runs for the commands that read them: an adapter with two metered calls in each iteration.

use std::fs::File;

use camino::Utf8PathBuf;
use modelgov::governor::{Event, Governor};
use modelgov::ledger::{self, Ledger};
use modelgov::receipt::{self, SigningKey};
use serde_json::json;

use crate::support::Sandbox;

/// Passes in iteration `$LAST`; the critic is served by `$SERVED` in that iteration.
const SCRIPT: &str = r#"
eval "request=\${$#}"
eval "$(sed -nE 's/^  "(run_id|iteration)": (.*),$/\1=\2/p' "$request")"
call() {
  printf '{"id":"%s/%06d/exec/%s","phase":"%s",%s,"model":{"provider":"offline","model_id":"%s"}}' \
    "$run_id" "$iteration" "$1" "$1" "$3" "$2"
}
reply() {
  printf '{"schema_version":1,"run_id":"%s","iteration":%d,"phase":"exec","calls":[' "$run_id" "$iteration"
  call builder small "$1"; printf ,; call critic "$2" "$1"; echo ']}'
}
[ "$iteration" = "${LAST-$iteration}" ] && last=true || { last=false; unset SERVED; }
case $1 in
  reserve) reply '"max_microusd":90000,"max_tokens":9000' large ;;
  usage) reply '"status":"actual","microusd":41250,"tokens":5120' "${SERVED-large}" ;;
  check) $last ;;
esac
"#;

/// A workdir whose `modelgov.yaml` drives the adapter.
pub fn workdir() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.script("adapter", SCRIPT);
    let role = |profile| json!({ "profile": profile, "reason": "It is the one that we measured" });
    let profile = |model| json!({ "provider": "offline", "model_id": model });
    let workflow = json!({
        "schema_version": 1,
        "model_policy": {
            "mode": "explicit",
            "task": "draft",
            "profiles": { "cheap": profile("small"), "strong": profile("large") },
            "tasks": { "draft": {
                "roles": { "builder": role("cheap"), "critic": role("strong") },
                "command": ["./adapter", "work", "{builder.model}", "{critic.model}"],
            }},
        },
        "check": ["./adapter", "check"],
        "metering": {
            "mode": "observed", "reserve": ["./adapter", "reserve"], "usage": ["./adapter", "usage"],
        },
    });
    sandbox.write("modelgov.yaml", format!("{workflow:#}"));
    sandbox
}

/// A run that passes in its last iteration.
pub fn run(sandbox: &Sandbox, iterations: usize) -> std::process::Command {
    let mut command = sandbox.command(&format!("run --max-iterations {iterations}"));
    command.env("LAST", iterations.to_string());
    command
}

pub fn runs_directory(sandbox: &Sandbox) -> Utf8PathBuf {
    sandbox.work.join(".modelgov/runs")
}

pub fn key(sandbox: &Sandbox) -> SigningKey {
    SigningKey::read(&sandbox.home.join(".config/modelgov/key.pem")).unwrap()
}

/// A signed run that is too long to wait for, and its number of records.
///
/// The facts of one real iteration go through the governor again and again, until `enough` says so
/// of the counts of iterations and records.
pub fn long_run(sandbox: &Sandbox, enough: impl Fn(u64, u64) -> bool) -> (Utf8PathBuf, u64) {
    run(sandbox, 1).args(["--run-id", "long"]).output().unwrap();
    let directory = runs_directory(sandbox).join("long");
    let path = directory.join(ledger::FILE_NAME);
    let mut real = Vec::new();
    ledger::fold(File::open(&path).unwrap(), |record, _| real.push(record.event.clone())).unwrap();
    let begins = real.iter().position(|event| matches!(event, Event::IterationStarted { .. }));
    let (opening, iteration) = real.split_at_mut(begins.unwrap());
    let Event::RunStarted(start) = &mut opening[0] else { unreachable!() };
    start.policy.limits.iterations = u32::MAX.into();
    start.plan_hash = start.policy.hash();
    let at = start.at;

    std::fs::remove_file(&path).unwrap();
    let ledger = Ledger::create(File::create(&path).unwrap()).unwrap();
    let mut run = Recorder { governor: Governor::default(), ledger };
    opening.iter().for_each(|fact| run.record(fact.clone()));
    for number in 1.. {
        let last = enough(number, run.ledger.seal().records);
        iteration
            .iter()
            .filter_map(|event| fact(event, number, last))
            .for_each(|it| run.record(it));
        run.record(Event::IterationEnded(run.governor.attempt().unwrap()));
        run.ledger.flush().unwrap();
        if last {
            break;
        }
    }
    run.record(Event::Halted(Box::new(run.governor.conclusion(at, None).unwrap())));
    run.ledger.sync().unwrap();
    let seal = run.ledger.seal();
    let signed = receipt::issue(&run.governor, &seal, &key(sandbox));
    std::fs::write(directory.join(receipt::FILE_NAME), signed).unwrap();
    (directory, seal.records)
}

struct Recorder {
    governor: Governor,
    ledger: Ledger,
}

impl Recorder {
    fn record(&mut self, fact: Event) {
        let ms = self.ledger.next_link().0 * 700;
        self.governor.decide(ms, fact).unwrap().for_each(|event| self.ledger.append(ms, &event));
    }
}

/// An event of iteration 1 as iteration `number` would have it, unless the governor concludes it.
fn fact(event: &Event, number: u64, passes: bool) -> Option<Event> {
    let renumber = |id: &mut String| *id = id.replace("/000001/", &format!("/{number:06}/"));
    let mut event = event.clone();
    match &mut event {
        Event::CallEnded(_) | Event::IterationEnded(_) | Event::Halted(_) => return None,
        Event::IterationStarted { iteration, .. } => *iteration = number,
        Event::Reserved { calls, .. } => calls.iter_mut().for_each(|it| renumber(&mut it.id)),
        Event::LaunchStarted { launch, .. } | Event::LaunchEnded { launch, .. } => *launch = number,
        Event::UsageReported { launch, calls, .. } => {
            *launch = number;
            calls.iter_mut().for_each(|it| renumber(&mut it.id));
        }
        Event::Checked(check) => check.exit = (!passes).into(),
        _ => {}
    }
    Some(event)
}
