//! A published run keeps the exit codes, claims and totals that its own release gave it.

use camino::{Utf8Path, Utf8PathBuf};
use serde_json::{Map, Value, json};

use crate::{
    FORMATS,
    support::{BINARY, Finish, PROJECT, Sandbox},
};

/// Their release proved a budget that nothing bounds: $0.00 for 5,000,000 tokens and for a launch
/// that was not booked, and a tool's own estimate.
pub const FALSELY_PROVED: [&str; 3] = ["unbounded-budget", "usage-pending", "continuation"];

pub fn directory(format: u32) -> Utf8PathBuf {
    Utf8Path::new(PROJECT).join(format!("tests/audit/stored/format-{format}"))
}

/// What `binary` says of the run in `directory`.
pub fn of(binary: &str, directory: &Utf8Path) -> Value {
    let sandbox = Sandbox::new();
    let workflow = directory.join("modelgov.yaml");
    let ask = |words: &[&str]| {
        let mut command = sandbox.program(binary);
        command.args(words).arg(directory).args(["--json", "--trust"]);
        command.arg(directory.join("signer.pub.pem")).finish()
    };
    let files = [("--workflow", workflow), ("--rules", directory.join("rules.yaml"))];
    let files = files.iter().filter(|(_, file)| file.exists());
    let words = files.flat_map(|(flag, file)| [*flag, file.as_str()]);
    let lenient = ask(&Vec::from_iter(["verify", "--allow-recovered"].into_iter().chain(words)));
    let claim = |it: &Value| (it["claim"].as_str().unwrap().into(), it["result"].clone());
    let claims: Map<_, _> =
        lenient.json()["runs"][0]["claims"].as_array().unwrap().iter().map(claim).collect();
    let report = ask(&["report"]).expect(0).json();
    let role = |it: &Value| {
        let facts = ["calls", "verdict", "evidence", "served", "spend"];
        let facts: Map<_, _> = facts.iter().map(|&key| (key.into(), it[key].clone())).collect();
        (it["role"].as_str().unwrap().into(), facts.into())
    };
    let roles: Map<_, _> = report["roles"].as_array().into_iter().flatten().map(role).collect();
    json!({
        "verify": ask(&["verify"]).code, "verify --allow-recovered": lenient.code, "claims": claims,
        "halt_reason": report["halt_reason"], "failure_cause": report["failure_cause"],
        "iteration": report["iteration"], "accounting": report["accounting"], "roles": roles,
    })
}

/// Where `now` departs from `then`. It may have further keys.
fn departures(place: &str, then: &Value, now: &Value) -> Vec<String> {
    match then {
        Value::Object(keys) => keys
            .iter()
            .flat_map(|(key, then)| departures(&format!("{place}/{key}"), then, &now[key]))
            .collect(),
        _ if then == now => Vec::new(),
        _ => vec![format!("{place} was {then}, and is {now}")],
    }
}

#[test]
fn each_stored_run_keeps_its_verdicts_and_totals() {
    let (mut found, mut runs) = (Vec::new(), 0);
    for format in FORMATS {
        for run in directory(format).read_dir_utf8().unwrap().map(Result::unwrap) {
            let Ok(then) = std::fs::read(run.path().join("verdicts.json")) else { continue };
            let mut then: Value = serde_json::from_slice(&then).unwrap();
            if format == 1 && FALSELY_PROVED.contains(&run.file_name()) {
                then["claims"].as_object_mut().unwrap().remove("budget");
            }
            found.extend(departures(run.path().as_str(), &then, &of(BINARY, run.path())));
            runs += 1;
        }
    }
    assert!(found.is_empty(), "{found:#?}");
    assert_eq!(runs, 12 + 18);
}
