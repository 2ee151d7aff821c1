//! How an `exec` stands to the other runs of its workdir.

use std::process::{Child, Stdio};

use crate::{
    desk::{COST, Desk, HAIKU, SONNET},
    support::{Finish, wait_until},
};

/// An `exec` that has had one answer, and waits for the file `go`.
fn at_work(desk: &Desk, id: &str) -> Child {
    let script = format!("ask {SONNET}; touch {id}.ready; until [ -e go ]; do sleep 0.02; done");
    let mut command = desk.exec_command(&format!("--run-id {id}"), &script);
    let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("it has its answer", || desk.sandbox.exists(format!("{id}.ready")));
    child
}

#[test]
fn many_share_a_workdir_with_each_other_and_with_a_run() {
    let desk = Desk::new();
    let children = ["a", "b", "c"].map(|id| at_work(&desk, id));
    desk.exec("--run-id a", "true").expect(30).says(["already exists"]);
    desk.sandbox.modelgov("run --check true").expect(0);
    desk.sandbox.write("go", "");
    for (mut child, id) in children.into_iter().zip(["a", "b", "c"]) {
        assert!(child.wait().unwrap().success());
        desk.sandbox.modelgov(&format!("verify {id}")).expect(0);
    }
    assert_eq!(desk.sandbox.modelgov("runs").expect(0).stdout.matches("match").count(), 3);
}

#[test]
fn nothing_waits_for_an_ack_either_way() {
    let desk = Desk::new();
    desk.exec("", &format!("ask {SONNET} {HAIKU}")).expect(19);
    desk.sandbox.modelgov("run --check false --comprehension-every 1").expect(19);
    desk.exec("", &format!("ask {SONNET}")).expect(0);
    desk.sandbox.modelgov("run --check true").expect(19);
}

#[test]
fn it_is_the_latest_for_a_report_and_never_for_a_resume() {
    let desk = Desk::new();
    desk.sandbox.modelgov("run --run-id run --check true --exec 'test -e go'").expect(40);
    desk.exec("--run-id exec", "touch go").expect(0);
    assert_eq!(desk.report()["run_id"], "exec");
    desk.sandbox.modelgov("run --resume --run-id exec").expect(30).says(["nothing resumes"]);
    desk.sandbox.modelgov("run --resume").expect(0);
    assert_eq!(desk.report()["run_id"], "run");
}

#[test]
fn the_next_one_settles_a_crash() {
    let desk = Desk::new();
    let mut child = at_work(&desk, "r");
    child.kill().and_then(|()| child.wait()).unwrap();
    wait_until("it is settled", || {
        desk.exec("", "true").expect(0).stderr.contains("r had crashed")
    });
    let halt = &desk.records("r", "halted")[0];
    assert_eq!(halt["cause"], "interrupted");
    let cost = &halt["totals"]["spend"]["cost"];
    assert_eq!(cost["known"].as_u64().unwrap_or(0) + cost["estimated"].as_u64().unwrap_or(0), COST);
    desk.sandbox.modelgov("attest --verify --run-id r").expect(0);
    assert!(!desk.exec("", "true").stderr.contains("crashed"));
}

#[test]
fn in_git_the_receipt_binds_the_files_and_holds_no_command() {
    let desk = Desk::new();
    desk.sandbox.commit();
    desk.exec("--run-id r", &format!("ask {SONNET}; echo private-words >file")).expect(0);
    desk.sandbox.commit();
    desk.sandbox.modelgov("verify --commit HEAD").expect(0);
    assert!(!desk.sandbox.read(".modelgov/runs/r/ledger.jsonl").contains("private-words"));
}

#[test]
fn a_workdir_that_takes_no_receipt_does_not_stop_the_program() {
    let desk = Desk::new();
    desk.sandbox.write(".modelgov", "a file is in the way");
    desk.exec("", &format!("ask {SONNET}")).expect(0).says(["the receipt is only in"]);
    assert!(!desk.exec_command("", "true").finish().stderr.contains("crashed"));
}

#[test]
fn it_is_a_link_of_a_range_only_where_that_is_allowed() {
    let desk = Desk::new();
    desk.sandbox.commit();
    desk.sandbox.git("checkout -qb work");
    desk.exec("--run-id any", &format!("ask {SONNET} >one")).expect(0);
    desk.exec("--run-id named --model sonnet", &format!("ask {SONNET} >two")).expect(0);
    desk.sandbox.commit();
    let verify = |flags| desk.sandbox.modelgov(&format!("verify --range main..work {flags}"));
    verify("").expect(13).says(["one: run any is an `exec`", "two: run named is an `exec`"]);
    verify("--allow-exec").expect(0).says(["no receipt shows that a check saw"]);

    // A gate that asks for a workflow holds an `exec` to the rules in its place.
    desk.sandbox.write("../flow.yaml", "steps: [{ id: a, command: 'true' }]");
    desk.sandbox.write("../sonnet.yaml", "models: [sonnet]");
    desk.sandbox.write("../haiku.yaml", "models: [haiku]");
    verify("--allow-exec --workflow ../flow.yaml").expect(13).says(["--allow-exec with --rules"]);
    verify("--allow-exec --workflow ../flow.yaml --rules ../sonnet.yaml").expect(0);
    verify("--allow-exec --workflow ../flow.yaml --rules ../haiku.yaml").expect(13);
    desk.sandbox.modelgov("verify --workflow ../flow.yaml --rules ../sonnet.yaml").expect(13);

    desk.exec("--run-id silent", "echo 'by hand' >three").expect(0);
    desk.sandbox.commit();
    verify("--allow-exec").expect(13).says(["three: no call of run silent"]);
}
