//! `report` as text, JSON and Markdown.

use std::fs;

use serde_json::json;

use crate::{
    project, samples,
    scribe::{self, Scribe, TEST_KEY_ID, signer},
    support::{Sandbox, snapshot},
};

#[test]
fn a_drifted_run_shows_planned_against_served_and_what_to_do() {
    let sandbox = signer();
    samples::drifted().publish(&sandbox);
    snapshot::check("audit/report", &sandbox.modelgov("report").expect(0).stdout);
    let markdown = sandbox.modelgov("report --format markdown").expect(0).stdout;
    snapshot::check("audit/report.md", &markdown);
}

#[test]
fn the_json_has_the_runs_own_result_and_a_timeline() {
    let sandbox = project::adapter();
    let ran = sandbox.modelgov("run --json").expect(0).json();
    let shown = sandbox.modelgov("report --json").expect(0).json();
    for field in ["run_id", "halt_reason", "accounting", "roles", "model_selection"] {
        assert!(!ran[field].is_null() && ran[field] == shown[field], "{field}");
    }
    let report = &shown["report"];
    assert_eq!([&shown["status"], &report["attestation_status"]], ["ok", "signed"]);
    assert_eq!(report["accounting"]["total_microusd"], 500_000);
    let exits: Vec<_> =
        report["timeline"].as_array().unwrap().iter().map(|it| &it["check_exit"]).collect();
    assert_eq!(exits, [1, 0]);
}

#[test]
fn an_unknown_cost_is_never_shown_as_zero() {
    let sandbox = signer();
    let mut run = Scribe::start(
        "r",
        1,
        modelgov::plan::RunPolicy {
            prices: Vec::new(),
            ..crate::scribe::policy(&[("build", "opus")])
        },
    );
    run.iterate().prompt("build", None, 0, 1000).check(0, 0).judge().halt();
    run.publish(&sandbox);
    let text = sandbox
        .modelgov("report --html r.html")
        .expect(0)
        .says(["unknown", "--allow-unverified"])
        .stdout;
    assert!(!text.contains("$0") && !sandbox.read("r.html").contains("$0"), "{text}");
    assert_eq!(
        sandbox.modelgov("report --json").json()["accounting"]["total_microusd"],
        json!(null)
    );
}

#[test]
fn only_a_verified_receipt_is_called_signed() {
    let status = |sandbox: &Sandbox, expected: &str| {
        let report = &sandbox.modelgov("report --json --html r.html").expect(0).json()["report"];
        assert_eq!(report["attestation_status"], expected);
        let shown =
            ["report", "report --format markdown"].map(|line| sandbox.modelgov(line).stdout);
        for text in shown.iter().chain([&sandbox.read("r.html")]) {
            assert_eq!(text.contains("Signed by"), expected == "signed", "{text}");
        }
    };
    let (own, other) = (signer(), Sandbox::new());
    let run = samples::clean().publish(&own);
    samples::clean().publish(&other);
    status(&own, "signed");
    status(&other, "untrusted");
    other.modelgov("report").says([TEST_KEY_ID, "--trust"]);

    let ledger = own.read(run.join("ledger.jsonl"));
    own.write(run.join("ledger.jsonl"), ledger.replace("9c1185a5", "00000000"));
    status(&own, "invalid");
    assert!(!own.read("r.html").contains("The run succeeded"));
    fs::remove_file(run.join("receipt.json")).unwrap();
    status(&own, "unsigned");
}

#[test]
fn a_run_that_has_not_halted_is_shown_as_far_as_it_got() {
    let sandbox = signer();
    let mut run = Scribe::start("r", 1, scribe::policy(&[("build", "opus")]));
    run.iterate().prompt("build", Some("claude-opus-5"), 25_000, 10).publish(&sandbox);
    sandbox.modelgov("report --html r.html").expect(0).says([
        "has not halted",
        "Not signed",
        "$0.25",
    ]);
    sandbox.modelgov("verify").expect(13).says(["receipt.json"]);
}

#[test]
fn a_ledger_whose_chain_is_broken_is_not_shown() {
    let sandbox = signer();
    let ledger = samples::clean().publish(&sandbox).join("ledger.jsonl");
    sandbox.write(&ledger, sandbox.read(&ledger).replacen("140000", "1", 1));
    assert_eq!(sandbox.modelgov("report").expect(13).says(["ledger.jsonl: line "]).stdout, "");
}

#[test]
fn a_checks_output_is_shown_on_the_terminal_and_in_nothing_that_is_shared() {
    let sandbox = Sandbox::new();
    sandbox
        .modelgov("run --once --exec 'true token-1' --check 'echo token-$((1+1)); false'")
        .expect(12);
    sandbox.modelgov("report --html r.html").expect(0).says(["token-2"]);
    let markdown = sandbox.modelgov("report --format markdown").expect(0).stdout;
    assert!(!markdown.contains("token-") && !sandbox.read("r.html").contains("token-"));
}

#[test]
fn a_page_never_replaces_a_file_of_another_kind() {
    let sandbox = signer();
    samples::clean().publish(&sandbox);
    sandbox.modelgov("report --html .modelgov/runs/clean/receipt.json").expect(30);
    sandbox.modelgov("verify").expect(0);
}

#[test]
fn no_name_reaches_a_terminal_raw_or_starts_a_line() {
    let sandbox = signer();
    samples::hostile().publish_at(&sandbox.work.join("run"));
    for command in
        ["verify", "report", "report --format markdown", "runs", "runs --by step,profile,model"]
    {
        let output = sandbox.modelgov(&format!("{command} run")).says(["alert(1)"]);
        let all = output.stdout + &output.stderr;
        assert!(!all.contains(['\x1b', '\u{202e}']) && !all.contains("\nverified"), "{all}");
    }
}
