//! Real runs, held to a workflow, a base, a commit and a checkout.

use crate::{
    project::{self, RUN},
    support::{Finish, Sandbox},
};

#[test]
fn an_auditor_with_another_home_ties_a_commit_to_its_policy_and_base() {
    let sandbox = project::clean_run();
    project::export_key(&sandbox);
    let page = sandbox.modelgov("report --html .modelgov/report.html").expect(0);
    assert_eq!(page.stderr, "Wrote .modelgov/report.html.\n");
    sandbox.commit();
    let line = "verify --trust ../signer.pem --workflow modelgov.yaml --base HEAD~ --commit HEAD \
        --tree . --require-evidence adapter";
    let output = sandbox.command(line).env("HOME", sandbox.root.join("auditor")).finish().expect(0);
    let unchecked: Vec<_> = output.stdout.lines().filter(|it| it.contains("not checked")).collect();
    assert!(matches!(unchecked[..], [only] if only.contains("complete")), "{unchecked:?}");
    assert_eq!(sandbox.git("status --porcelain"), "");
}

#[test]
fn the_two_published_files_are_enough_on_another_machine() {
    let (signer, auditor) = (project::steps_run(), Sandbox::new());
    auditor.write("signer.pub", signer.modelgov("key show --ssh").expect(0).stdout);
    for name in ["receipt.json", "ledger.jsonl"] {
        auditor.write(name, signer.read(format!("{RUN}/{name}")));
    }
    let output = auditor.command("verify . --trust signer.pub").env_clear().finish();
    output.expect(0).says(["(run r1)", "served claude-sonnet-5-5", "$0.50, within"]);
}

#[test]
fn code_that_changed_after_signing_fails() {
    let sandbox = project::clean_run();
    sandbox.modelgov("verify --tree .").expect(0);
    sandbox.modelgov("verify --commit HEAD").expect(13).says(["commit HEAD is tree"]);
    sandbox.write("backdoor.sh", "");
    sandbox.modelgov("verify --tree .").expect(13).says(["they differ in backdoor.sh"]);
}

#[test]
fn a_page_that_would_spoil_the_commit_gets_a_warning() {
    let sandbox = project::clean_run();
    sandbox.modelgov("report --html report.html").expect(0).says(["will fail `verify --commit`"]);
    sandbox.commit();
    sandbox.modelgov("verify --commit HEAD").expect(13).says(["they differ in report.html"]);
}

#[test]
fn a_change_that_rode_along_from_before_the_run_fails_the_base() {
    let sandbox = project::adapter();
    sandbox.write("stowaway.txt", "not the agent's");
    sandbox.modelgov("run").expect(0);
    sandbox.commit();
    sandbox.modelgov("verify --commit HEAD").expect(0);
    sandbox
        .modelgov("verify --commit HEAD --base HEAD~")
        .expect(13)
        .says(["started from", "stowaway.txt"]);
}

#[test]
fn an_edit_between_a_halt_and_its_resume_fails_the_base() {
    for edited in [false, true] {
        let sandbox = project::adapter();
        sandbox.modelgov("run --comprehension-every 1").expect(19);
        sandbox.modelgov("ack --reason read").expect(0);
        if edited {
            sandbox.write("stowaway.txt", "not the agent's");
        }
        let summary = sandbox.modelgov("run --resume").expect(0).stdout;
        assert_eq!(summary.contains("changed while the run was halted"), edited);
        sandbox.modelgov("verify --tree .").expect(0);
        sandbox.modelgov("verify --base HEAD").expect(if edited { 13 } else { 0 });
    }
}

#[test]
fn a_workflow_that_differs_is_named_by_role_limit_and_step() {
    let sandbox = project::clean_run();
    let edited =
        sandbox.read("modelgov.yaml").replace("small", "large").replace("usd: 2", "usd: 1");
    sandbox.write("stricter.yaml", edited);
    let output = sandbox.modelgov("verify --workflow stricter.yaml");
    output.expect(13).says(["role builder", "large", "limits.usd"]);

    let sandbox = project::steps_run();
    sandbox.modelgov("verify --workflow modelgov.yaml").expect(0);
    sandbox.write("modelgov.yaml", sandbox.read("modelgov.yaml").replace("Add a", "Drop a"));
    sandbox.modelgov("verify --workflow modelgov.yaml").expect(13).says(["step build"]);
}

#[test]
fn a_limit_that_a_flag_tightened_still_keeps_to_the_workflow() {
    let sandbox = project::adapter();
    sandbox.modelgov("run --budget-usd 1 --max-iterations 3").expect(0);
    sandbox.modelgov("verify --workflow modelgov.yaml").expect(0);
}

#[test]
fn a_run_whose_files_no_tree_covers_proves_no_commit() {
    let outside = Sandbox::new();
    outside.modelgov("run --exec true --check true").expect(0);
    outside.modelgov("verify --tree .").expect(30).says(["not in a git repository"]);
    outside.commit();
    outside.modelgov("verify --commit HEAD").expect(13).says(["binds no files"]);
    outside.modelgov("verify --require-evidence adapter").expect(13);

    let ignored = Sandbox::new();
    ignored.write(".gitignore", "scratch/\n");
    ignored.write("scratch/file", "");
    ignored.commit();
    ignored.modelgov("run --workdir scratch --exec true --check true").expect(0);
    ignored.modelgov("verify --workdir scratch --commit HEAD").expect(13).says(["git ignored"]);
}

#[test]
fn a_requirement_that_cannot_be_read_is_an_error_and_not_a_pass() {
    let sandbox = project::clean_run();
    for flag in
        ["--commit nowhere", "--base=--all", "--commit ''", "--tree nowhere", "--workflow no.yaml"]
    {
        sandbox.modelgov(&format!("verify {flag}")).expect(30);
    }
}

#[test]
fn after_git_clean_the_report_survives_and_attest_brings_the_receipt_back() {
    let sandbox = project::clean_run();
    sandbox.git("clean -qfdx");
    sandbox.modelgov("report").expect(0).says(["Signed by"]);
    sandbox.modelgov("verify").expect(30).says(["modelgov attest --run-id r1"]);
    sandbox.modelgov("attest --run-id r1").expect(0);
    sandbox.modelgov("verify").expect(0);
}

#[test]
fn a_checkout_is_read_from_the_disk_whatever_its_index_passes_over() {
    let sandbox = project::clean_run();
    sandbox.commit();
    let draft = sandbox.read("draft.txt");
    for mark in ["assume-unchanged", "skip-worktree"] {
        sandbox.git(&format!("update-index --{mark} draft.txt"));
        sandbox.modelgov("verify --tree .").expect(0);
        sandbox.write("draft.txt", "another text");
        sandbox.modelgov("verify --tree .").expect(13).says(["they differ in draft.txt"]);
        sandbox.write("draft.txt", &draft);
        sandbox.git(&format!("update-index --no-{mark} draft.txt"));
    }
    sandbox.write(".modelgov/unpacked/backdoor.sh", "");
    sandbox.modelgov("verify --tree .modelgov/unpacked").expect(30).says(["git ignores"]);
}

#[test]
fn a_workflow_is_kept_only_in_the_directory_that_it_is_meant_for() {
    let sandbox = project::adapter();
    for name in ["modelgov.yaml", "adapter.sh"] {
        sandbox.write(format!("sub/{name}"), sandbox.read(name));
    }
    sandbox.commit();
    sandbox.modelgov("run --workdir sub --run-id r1").expect(0);
    sandbox.commit();
    let verify =
        |flags| sandbox.modelgov(&format!("verify sub/{RUN} --base HEAD~ --commit HEAD {flags}"));
    verify("--workflow modelgov.yaml").expect(13).says(["workdir was ./sub"]);
    verify("--workflow sub/modelgov.yaml").expect(0);
    verify("--workflow ../modelgov.yaml --workdir sub").expect(0);
}

#[test]
fn a_command_that_a_flag_added_is_named_beside_the_policy() {
    let sandbox = project::adapter();
    sandbox.modelgov("run --integrity-cmd 'echo a'").expect(0);
    let output = sandbox.modelgov("verify --workflow modelgov.yaml");
    output.expect(0).says(["--integrity-cmd ran a command"]);
}

#[test]
fn the_files_of_another_run_do_not_verify_under_an_id() {
    let sandbox = project::clean_run();
    sandbox.command("run --run-id r2").env("SERVED", "other").finish().expect(19);
    for name in ["receipt.json", "ledger.jsonl"] {
        sandbox.write(format!(".modelgov/runs/r2/{name}"), sandbox.read(format!("{RUN}/{name}")));
    }
    for line in ["verify", "verify r2", "verify --run-id r2", "verify r2 --state-dir ../none"] {
        sandbox.modelgov(line).expect(13).says(["of run r1, not r2"]);
    }
}

#[test]
fn a_directory_that_is_no_run_is_taken_for_what_was_meant() {
    let sandbox = project::clean_run();
    sandbox.write("r1/source.rs", "");
    sandbox.modelgov("verify r1").expect(0);
    for command in ["verify", "report", "runs"] {
        sandbox.modelgov(&format!("{command} .modelgov/runs")).expect(30).says(["runs/*"]);
    }
}
