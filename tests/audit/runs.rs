//! `runs`: listing and comparing.

use serde_json::json;

use crate::{
    project, samples,
    scribe::{self, Scribe, signer},
    support::{Sandbox, snapshot},
};

const OLD: &str = "claude-sonnet-4-6";
const NEW: &str = "claude-sonnet-5-5";

/// Each run takes one iteration, 10 seconds and $0.25.
fn publish(
    sandbox: &Sandbox,
    day: u8,
    (alias, model): (&str, &str),
    served: Option<&str>,
    exit: i32,
) {
    let mut policy = scribe::policy(&[("build", model)]);
    (policy.limits.iterations, policy.roles[0].alias) = (1, Some(alias.into()));
    policy.prices.retain(|_| served.is_some());
    // The ids sort against the dates.
    let mut run = Scribe::start(&format!("r{}", 9 - day), day, policy);
    run.iterate().prompt("build", served, 25_000, 10_000).check(exit, 0).judge().halt();
    run.publish(sandbox);
}

fn history() -> Sandbox {
    let (sandbox, fast, strong) = (signer(), ("fast", "sonnet"), ("strong", "gpt-5.5"));
    publish(&sandbox, 1, fast, Some(OLD), 1);
    publish(&sandbox, 2, fast, Some("us.anthropic.claude-sonnet-4-6-v1:0"), 0);
    publish(&sandbox, 3, fast, Some("claude-haiku-4-5"), 0);
    publish(&sandbox, 4, fast, Some(NEW), 0);
    publish(&sandbox, 5, strong, Some("gpt-5.5"), 0);
    publish(&sandbox, 6, strong, None, 0);
    sandbox
}

#[test]
fn runs_are_listed_oldest_first_and_compared_on_what_an_accepted_one_costs() {
    let sandbox = history();
    let lines = ["runs", "runs --by profile", "runs --by model", "runs --by profile --format csv"];
    let shown =
        lines.map(|line| format!("$ modelgov {line}\n{}", sandbox.modelgov(line).expect(0).stdout));
    snapshot::check("audit/runs", &shown.join("\n"));
}

#[test]
fn an_unknown_cost_is_null_and_a_share_of_nothing_is_absent() {
    let sandbox = history();
    let groups = &sandbox.modelgov("runs --by profile --json").expect(0).json()["groups"];
    // One of the runs drifted to a model that only its tool priced.
    let parts =
        ["at_least", "estimated"].map(|it| &groups[0][format!("cost_per_accepted_usd_{it}")]);
    assert_eq!(parts, ["0.375", "0.125"]);
    assert_eq!(groups[1].get("cost_per_accepted_usd"), Some(&json!(null)));
    assert_eq!(groups[1]["cost_per_accepted_usd_at_least"], "0.125");
    let red = &sandbox.modelgov("runs r8 --by step --json").expect(0).json()["groups"][0];
    assert_eq!((&red["rate"], red.get("cost_per_accepted_usd")), (&json!(0.0), None));
}

#[test]
fn a_family_moves_when_it_means_another_model_and_not_when_it_is_respelt_or_drifts() {
    let sandbox = history();
    let moves = &sandbox.modelgov("runs --json").expect(0).json()["moves"];
    let at = "2027-01-04T09:30:00Z";
    let moved = json!({"family": "sonnet", "tool": "claude", "from": OLD, "to": NEW, "run_id": "r5", "at": at});
    assert_eq!(*moves, json!([moved]));
    sandbox.modelgov("runs").says(["`sonnet` began to mean claude-sonnet-5-5 with run r5"]);
}

#[test]
fn a_damaged_or_altered_run_is_named_and_not_counted() {
    let sandbox = history();
    sandbox.write(".modelgov/runs/r4/ledger.jsonl", "garbage\n");
    sandbox.write(".modelgov/runs/r8/receipt.json", sandbox.read(".modelgov/runs/r7/receipt.json"));
    sandbox.modelgov("runs").expect(0).says(["invalid", "r4 is left out: line 1"]);
    let output = sandbox.modelgov("runs --by step --json").expect(0).says(["r8 is left out"]);
    assert_eq!(output.json()["groups"][0]["runs"], 4);
}

#[test]
fn a_real_run_is_listed_once_and_grouped_by_its_profile() {
    let sandbox = project::clean_run();
    assert_eq!(sandbox.modelgov("runs --json").json()["runs"].as_array().unwrap().len(), 1);
    let group = &sandbox.modelgov("runs --by profile --json").expect(0).json()["groups"][0];
    assert_eq!([&group["profile"], &group["cost_per_accepted_usd"]], ["cheap", "0.50"]);
}

#[test]
fn no_runs_is_no_error() {
    let sandbox = Sandbox::new();
    sandbox.modelgov("runs").expect(0).says(["no runs"]);
    assert_eq!(sandbox.modelgov("runs --json").expect(0).json()["runs"], json!([]));
}

#[test]
fn a_name_is_one_cell_of_a_spreadsheet_and_never_a_formula() {
    let sandbox = signer();
    samples::hostile().publish_at(&sandbox.work.join("run"));
    for by in ["", "--by step", "--by profile"] {
        let csv = sandbox.modelgov(&format!("runs run --format csv {by}")).expect(0).stdout;
        let rows: Vec<_> = csv::Reader::from_reader(csv.as_bytes()).into_records().collect();
        let [Ok(row)] = &rows[..] else { panic!("{csv}") };
        assert!(
            row[0].starts_with("'=1+1 '\"><script>") && row[0].ends_with(r"\nverified"),
            "{csv}"
        );
    }
}

#[test]
fn copies_of_one_run_count_once() {
    let sandbox = project::clean_run();
    let line = format!("runs r1 r1 {} --by step,step --format csv", project::RUN);
    sandbox.modelgov(&line).expect(0).says(["\nbuilder,1,1,1.0,0,2,0.50,"]);
}

#[test]
fn two_snapshots_are_two_models_and_a_name_without_one_is_no_move() {
    let (sandbox, fast) = (signer(), ("fast", "sonnet"));
    let [june, october] = ["claude-3-5-sonnet-20240620", "claude-3-5-sonnet-20241022"];
    for (day, served) in (1..).zip([june, "claude-3-5-sonnet", june, october]) {
        publish(&sandbox, day, fast, Some(served), 0);
    }
    let result = sandbox.modelgov("runs --by model --json").expect(0).json();
    let runs = |model| {
        let mut groups = result["groups"].as_array().unwrap().iter();
        groups.find(|group| group["model"] == model).unwrap()["runs"].clone()
    };
    assert_eq!([june, october].map(runs), [2, 1]);
    let [moved] = &result["moves"].as_array().unwrap()[..] else { panic!("{result}") };
    assert_eq!([&moved["from"], &moved["to"]], [june, october]);
}

#[test]
fn a_run_whose_launch_was_never_booked_counts_at_an_unknown_cost() {
    let sandbox = project::clean_run();
    let workflow = sandbox.read("modelgov.yaml");
    let usage = workflow.lines().find(|line| line.trim_start().starts_with("usage:")).unwrap();
    sandbox.write("mute.yaml", workflow.replace(usage.trim_start(), "usage: ['false']"));
    sandbox.modelgov("run --workflow mute.yaml").expect(18);
    let group = &sandbox.modelgov("runs --by profile --json").expect(0).json()["groups"][0];
    assert_eq!((&group["rate"], &group["cost_usd"]), (&json!(0.5), &json!(null)));
    assert_eq!(group["cost_usd_at_least"], "0.50");
}
