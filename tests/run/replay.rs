//! `replay` runs the saved check and nothing else.

use std::fs;

use crate::support::Sandbox;

#[test]
fn it_goes_by_the_verdict_and_only_mentions_other_output() {
    let sandbox = Sandbox::new();
    sandbox
        .modelgov("run --exec 'echo x >>work' --check 'echo took $$ ms; test -e work'")
        .expect(0);
    sandbox.modelgov("replay").expect(0).says(["output differs"]);
    assert_eq!(sandbox.read("work"), "x\n");
    fs::remove_file(sandbox.work.join("work")).unwrap();
    assert_eq!(sandbox.modelgov("replay --json").expect(13).json()["verified"], false);
}

#[test]
fn a_red_check_that_is_red_again_replays() {
    let sandbox = Sandbox::new();
    sandbox.modelgov("run --once --check false").expect(12);
    let result = sandbox.modelgov("replay --json").expect(0).json();
    assert_eq!((&result["status"], &result["check_exit"]), (&"verified".into(), &1.into()));
}

#[test]
fn an_edited_command_is_refused_and_nothing_runs() {
    let sandbox = Sandbox::new();
    sandbox.modelgov("run --run-id r --check 'true original'").expect(0);
    for note in sandbox.kept("r").join("notes").read_dir_utf8().unwrap() {
        let path = note.unwrap().into_path();
        sandbox.write(&path, sandbox.read(&path).replace("true original", "touch ran"));
    }
    sandbox.modelgov("replay").expect(13).says(["not what the ledger recorded"]);
    sandbox.modelgov("run --resume").expect(13);

    sandbox.write("modelgov.yaml", "steps: [{id: a, command: 'true'}]\ncheck: [env, 'true']");
    sandbox.modelgov("run").expect(0);
    sandbox.write("modelgov.yaml", "steps: [{id: a, command: 'true'}]\ncheck: [touch, ran]");
    sandbox.modelgov("replay").expect(13).says(["modelgov.yaml"]);
    assert!(!sandbox.exists("ran"));
}

#[test]
fn a_run_whose_check_never_ended_has_nothing_to_replay() {
    let sandbox = Sandbox::new();
    sandbox.modelgov("replay").expect(30).says(["there is no run"]);
    sandbox.modelgov("run --exec false --check true").expect(40);
    sandbox.modelgov("replay").expect(30).says(["no check to replay"]);
}
