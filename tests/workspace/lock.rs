use modelgov::workspace::{Lock, own_directory};

use crate::{committed, shell, support::Sandbox};

#[test]
fn a_second_run_is_refused_and_told_who_holds_the_workdir() {
    let sandbox = Sandbox::new();
    let note = sandbox.root.join("state/holder");
    let first = Lock::take(&sandbox.work, "run first", &note).unwrap();
    let refusal = Lock::take(&sandbox.work, "run second", &note).unwrap_err().to_string();
    assert!(refusal.starts_with("run first is already at work in"), "{refusal}");
    drop(first);
    Lock::take(&sandbox.work, "run second", &note).unwrap();
}

#[test]
fn the_own_directory_ignores_itself() {
    let sandbox = committed(&[("a", "a")]);
    let made = own_directory(&sandbox.work, "runs/one").unwrap();
    assert_eq!(made, sandbox.work.join(".modelgov/runs/one"));
    sandbox.write(made.join("receipt.json"), "{}");
    assert_eq!(sandbox.git("status --porcelain"), "");
}

#[test]
fn the_own_directory_is_never_made_through_a_symlink() {
    for link in ["ln -s ../home .modelgov", "mkdir .modelgov; ln -s ../../home .modelgov/runs"] {
        let sandbox = Sandbox::new();
        shell(&sandbox, link);
        let error = own_directory(&sandbox.work, "runs/one").unwrap_err().to_string();
        assert!(error.contains("is a symlink"), "{error}");
        assert_eq!(sandbox.home.read_dir().unwrap().count(), 0);
    }
}
