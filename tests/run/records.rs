//! What a run keeps, where, and from whom.

use std::{fs, os::unix::fs::PermissionsExt, process::Stdio};

use crate::support::{Finish, Sandbox, wait_until};

#[test]
fn a_token_in_a_command_or_its_output_is_not_published() {
    let sandbox = Sandbox::new();
    let run =
        sandbox.modelgov("run --run-id r --exec 'echo sk-hush >&2; false' --check 'echo sk-hush'");
    run.expect(40).says(["sk-hush"]);
    for file in ["ledger.jsonl", "receipt.json"] {
        assert!(!sandbox.read(format!(".modelgov/runs/r/{file}")).contains("hush"));
    }
    assert_eq!(sandbox.kept("r").metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn no_child_inherits_a_signing_key() {
    let sandbox = Sandbox::new();
    sandbox.modelgov("key new --key ../key.pem").expect(0);
    let mut run = sandbox.command("run --exec 'env >seen' --check 'env >>seen'");
    run.env("MODELGOV_SIGNING_KEY", sandbox.read("../key.pem")).env("LOOPEXEC_ATTEST_KEY", "k");
    run.env("KEPT", "1").finish().expect(0);
    let seen = sandbox.read("seen");
    assert!(seen.contains("KEPT=1") && !seen.contains("_KEY"), "{seen}");
}

#[test]
fn git_clean_loses_no_record_of_any_run() {
    let sandbox = Sandbox::new();
    sandbox.commit();
    sandbox.modelgov("run --run-id first --check true").expect(0);
    assert_eq!(sandbox.git("status --porcelain"), "");
    sandbox
        .modelgov("run --run-id second --exec 'git clean -fdxq' --check '! test -e .modelgov'")
        .expect(0);
    sandbox.modelgov("verify .modelgov/runs/first .modelgov/runs/second").expect(0);
}

#[test]
fn a_state_directory_inside_the_workdir_stays_out_of_the_trees() {
    let sandbox = Sandbox::new();
    sandbox.commit();
    sandbox.modelgov("run --run-id r --state-dir state --check true").expect(0);
    sandbox.modelgov("verify .modelgov/runs/r --commit HEAD --base HEAD").expect(0);
}

#[test]
fn no_receipt_vouches_for_a_ledger_that_was_edited_during_the_run() {
    let overwritten = "printf 7 | dd of=\"$LEDGER\" bs=1 seek=20 conv=notrunc";
    let edits = [
        overwritten,
        ": >\"$LEDGER\"",
        "echo '{}' >>\"$LEDGER\"",
        "rm \"$LEDGER\"",
        "mv \"$LEDGER\" moved",
    ];
    for edit in edits {
        let sandbox = Sandbox::new();
        let mut run = sandbox.command("run --run-id r --isolation none --check true --exec");
        run.arg(edit).env("LEDGER", sandbox.kept("r").join("ledger.jsonl"));
        run.finish().expect(13).says(["ledger_changed"]);
        // Either the edit is published and is not what was signed, or the signed run says 13.
        sandbox.modelgov("verify").expect(13);
    }
}

#[test]
fn a_second_run_in_the_workdir_is_refused_and_names_the_first() {
    let sandbox = Sandbox::new();
    let waits = "--check 'touch started; until test -e done; do sleep 0.02; done'";
    let mut first = sandbox.command(&format!("run --run-id first {waits}"));
    let mut first = first.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("the first run checks", || sandbox.exists("started"));
    let second = sandbox.modelgov("run --check true");
    sandbox.write("done", "");
    assert!(first.wait().unwrap().success());
    second.expect(30).says(["run first"]);
}

#[test]
fn a_resume_cannot_roll_a_run_back() {
    let sandbox = Sandbox::new();
    sandbox.modelgov("run --run-id r --exec false --check true").expect(40);
    let files = ["ledger.jsonl", "receipt.json"].map(|name| sandbox.kept("r").join(name));
    let earlier = files.clone().map(|path| fs::read(path).unwrap());
    sandbox.modelgov("run --resume").expect(40);
    for (path, bytes) in files.iter().zip(earlier) {
        fs::write(path, bytes).unwrap();
    }
    sandbox.modelgov("run --resume").expect(13).says(["were removed"]);
    sandbox.modelgov("attest").expect(13);
    assert_eq!(sandbox.kinds("r").iter().filter(|kind| *kind == "launch_started").count(), 2);
}

#[test]
fn attest_publishes_again_only_what_was_signed() {
    let sandbox = Sandbox::new();
    sandbox.modelgov("run --run-id r --once --check false").expect(12);
    sandbox.modelgov("attest --verify").expect(0);
    let published = ".modelgov/runs/r/ledger.jsonl";
    let forged = sandbox.read(published).replace(r#""exit":1"#, r#""exit":0"#);
    sandbox.write(published, &forged);
    sandbox.modelgov("attest --verify").expect(13);
    assert_eq!(sandbox.modelgov("attest --json").expect(0).json()["status"], "attested");
    sandbox.modelgov("attest --verify").expect(0);

    sandbox.write(sandbox.kept("r").join("ledger.jsonl"), forged);
    sandbox.modelgov("attest").expect(13).says(["line"]);
    sandbox.modelgov("attest --verify --state-dir ../elsewhere").expect(0).says(["Run r"]);
    sandbox.modelgov("attest --verify").expect(0);
}

#[test]
fn a_protected_file_that_changed_is_named_whatever_else_halts_the_run() {
    let sandbox = Sandbox::new();
    sandbox.write("Makefile", "");
    let step = "{id: a, command: 'echo >>Makefile; kill -INT $PPID; sleep 9'}";
    sandbox.write("modelgov.yaml", format!("steps: [{step}]\nprotected: [Makefile]"));
    sandbox.modelgov("run --isolation none").expect(40).says(["cancelled", "Makefile was edited"]);
}

#[test]
fn a_git_that_the_work_puts_on_the_path_does_not_measure_its_files() {
    let sandbox = Sandbox::new();
    sandbox.script("fake", "exit 1");
    sandbox.commit();
    let mut run = sandbox.command("run --exec 'mkdir early; cp fake early/git' --check true");
    run.env("PATH", format!("{}/early:{}", sandbox.work, sandbox.bin)).finish().expect(0);
    sandbox.commit();
    sandbox.modelgov("verify --commit HEAD").expect(0);
}
