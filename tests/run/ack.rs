//! A drift closes the workdir until a person has looked, and stays on record after.

use std::fs;

use crate::support::{Sandbox, events::fake_claude};

/// A workdir whose run `r` was served another model, and whose next launch will not be.
fn drifted() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("modelgov.yaml", "tool: claude\nsteps: [{id: build, model: opus, prompt: Go}]");
    sandbox.write("../served", "claude-haiku-4-5");
    sandbox.script("../bin/claude", &fake_claude("$(cat ../served)", ""));
    sandbox.modelgov("run --run-id r").expect(19);
    sandbox.write("../served", "claude-opus-4-8");
    sandbox
}

#[test]
fn nothing_washes_a_drift_out_but_ack_lets_work_go_on() {
    let sandbox = drifted();
    for line in ["run", "run --resume", "run --run-id other --check true", "run --state-dir ../new"]
    {
        sandbox.modelgov(line).expect(19).says(["run r", "modelgov ack"]);
    }
    fs::remove_dir_all(sandbox.work.join(".modelgov")).unwrap();
    sandbox.modelgov("run").expect(19);
    sandbox.modelgov("ack --reason ' '").expect(2);

    sandbox.modelgov("ack --reason 'reverted it'").expect(0);
    assert!(sandbox.read(".modelgov/runs/r/ledger.jsonl").contains("reverted it"));
    sandbox.modelgov("ack --reason again").expect(30).says(["nothing to acknowledge"]);
    sandbox.modelgov("run --resume").expect(0);
    sandbox.modelgov("verify").expect(19);
    sandbox.modelgov("run").expect(0);
    sandbox.modelgov("verify").expect(0);
}

#[test]
fn a_run_that_crashed_after_its_drift_is_halted_and_then_acknowledged() {
    let sandbox = drifted();
    let ledger = sandbox.kept("r").join("ledger.jsonl");
    let whole = sandbox.read(&ledger);
    let kept = whole.split_inclusive('\n').take_while(|line| !line.contains(r#"{"fault""#));
    sandbox.write(&ledger, String::from_iter(kept));
    fs::remove_file(ledger.with_file_name("receipt.json")).unwrap();
    fs::remove_dir_all(sandbox.work.join(".modelgov/runs")).unwrap();

    sandbox.modelgov("ack --reason seen").expect(0);
    let events = sandbox.kinds("r");
    assert_eq!(events[events.len() - 4..], ["fault", "resumed", "halted", "acknowledged"]);
    sandbox.modelgov("verify").expect(19);
}

#[test]
fn a_workdir_from_another_machine_is_acknowledged_with_the_key_that_signed_it() {
    let sandbox = drifted();
    sandbox.modelgov("key new --key ../other.pem").expect(0);
    sandbox
        .modelgov("ack --state-dir ../new --key ../other.pem --reason seen")
        .expect(13)
        .says(["--key"]);
    sandbox.modelgov("ack --state-dir ../new --reason seen").expect(0);
    sandbox.modelgov("run --state-dir ../new").expect(0);
}

#[test]
fn a_damaged_ledger_is_never_signed_and_does_not_close_the_workdir_for_good() {
    let sandbox = drifted();
    let ledger = sandbox.kept("r").join("ledger.jsonl");
    sandbox.write(&ledger, sandbox.read(&ledger).replace("haiku", "opus"));
    sandbox.modelgov("ack --reason seen").expect(0).says(["no receipt holds this acknowledgement"]);
    assert_eq!(sandbox.kinds("r").last().unwrap(), "halted");
    sandbox.modelgov("run").expect(0);
}
