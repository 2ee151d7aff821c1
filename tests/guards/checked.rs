//! What was checked is what is signed.

use crate::{
    project::{Project, Work, on_both},
    support::{Finish, wait_until},
};

/// A committed project whose work passes.
fn passing(kind: Work, guards: &str, work: &str) -> Project {
    let project = Project::new(kind, guards);
    project.on("exec", &format!("echo 9 pass >draft/state; {work}"));
    project.commit();
    project
}

/// Starts a process in a session of its own, and leaves its id in `../NAME`.
fn daemon(name: &str) -> String {
    format!(
        "(setsid sh -c 'echo $$ >../{name}; exec sleep 120' >/dev/null 2>&1 &)
        until [ -s ../{name} ]; do sleep 0.01; done"
    )
}

const VERIFY: &str = "verify --allow-unverified";

#[test]
#[cfg(target_os = "linux")]
fn what_the_work_leaves_running_is_gone_before_the_check() {
    on_both("limits: { iterations: 1 }", |project| {
        project.on("exec", &format!("echo 9 pass >draft/state; {}", daemon("stray")));
        project.on("check", "kill -0 $(cat ../stray) && exit 1");
        project.run("--isolation none", "0");
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_server_that_a_command_step_starts_outlives_the_agent_and_not_the_run() {
    let project = Project::new(Work::Steps, "");
    project.script("../serve", &daemon("server"));
    project.write(
        "modelgov.yaml",
        "tool: claude\ncheck: [../hooks, check]\nlimits: { iterations: 1 }\nsteps:
  - { id: serve, command: ../serve }
  - { id: build, model: opus, workspace: write, prompt: build, needs: [serve] }\n",
    );
    project.on("exec", &format!("echo 9 pass >draft/state; {}", daemon("stray")));
    project.on("check", "kill -0 $(cat ../server) && ! kill -0 $(cat ../stray) || exit 1");
    project.run("--isolation none", "0");
    assert!(!project.exists(format!("/proc/{}", project.read("../server").trim())));
}

#[test]
fn a_check_during_which_a_file_changed_runs_once_more() {
    // The first passes on what it read, and then the file is no longer that.
    let project = passing(Work::Steps, "limits: { iterations: 1 }", "");
    project.on("check", "grep -q pass draft/state && echo 1 red >draft/state && exit 0");
    project.run("", "12 max_iterations_reached");

    let project = passing(Work::Steps, "", "");
    project.on("check", "echo >>../checks; echo 9 pass, formatted >draft/state; echo new >output");
    let output = project.run("", "0");
    assert_eq!((project.read("../checks").len(), output.json().get("files")), (2, None));

    let project = passing(Work::Steps, "", "");
    project.on("check", "echo >>../checks; echo new >output");
    project.run("", "0");
    assert_eq!(project.read("../checks").len(), 1);
}

#[test]
fn a_file_that_changes_in_both_checks_is_named() {
    let project = passing(Work::Adapter, "", "");
    project.on("check", "echo >>../checks; echo again >>draft/state");
    assert_eq!(project.run("", "0").json()["files"]["unchecked"][0], "draft/state");
    assert_eq!(project.read("../checks").len(), 2);
    for command in ["report", VERIFY] {
        project.modelgov(command).expect(0).says(["did not see them as they ended: draft/state"]);
    }
}

#[test]
fn the_checks_own_program_is_protected_until_the_printed_line_is_added() {
    let project = Project::new(Work::Steps, "");
    project.script("ci/[check].sh", "exit 1");
    let workflow = project.workflow("").replace("[../hooks, check]", "['./ci/[check].sh']");
    project.write("modelgov.yaml", &workflow);
    project.on("exec", "printf '#!/bin/sh\\n' >'ci/[check].sh'");
    project.commit();
    let halted = project.run("", "13 protected_policy_drift").json();
    let message = halted["failures"][0]["detail"].as_str().unwrap();
    let line = &message[message.find("protected: [").unwrap()..];

    project.git("checkout -q ci");
    project.write("modelgov.yaml", workflow + line);
    project.run("", "0");
    for command in ["report", VERIFY] {
        project.modelgov(command).expect(0).says(["steer the check were changed: ci/[check].sh"]);
    }
}

#[test]
fn a_program_that_git_does_not_track_may_be_the_work() {
    let project = Project::new(Work::Steps, "");
    project.write("modelgov.yaml", project.workflow("").replace("[../hooks, check]", "[./built]"));
    project.commit();
    project.script("built", "exit 1");
    project.on("exec", "printf '#!/bin/sh\\n' >built");
    project.run("", "0");
}

#[test]
fn what_steers_the_check_and_what_became_ignored_are_named() {
    let work = "touch draft/conftest.py helper .modelgov/code.py; echo helper >.gitignore";
    let project = passing(Work::Adapter, "", work);
    project.run("", "0");
    for command in ["report", VERIFY] {
        project.modelgov(command).expect(0).says([
            "steer the check were changed: draft/conftest.py",
            "no commit holds them: helper, .modelgov/code.py",
        ]);
    }
}

#[test]
fn a_commit_verifies_with_or_without_the_users_untracked_file_but_not_from_a_base_without_it() {
    let project = passing(Work::Steps, "", "");
    project.write("notes", "private\n");
    project.run("", "0");
    let blob = project.git("hash-object notes");
    assert_ne!(project.program("git").args(["cat-file", "-e", &blob]).finish().code, 0);

    project.modelgov(&format!("{VERIFY} --tree .")).expect(0);
    project.git("commit -qam work");
    let both = format!("{VERIFY} --base main@{{1}} --commit HEAD");
    project.modelgov(&both).expect(0).says(["the check could also see 1 untracked file"]);
    project.commit();
    project.modelgov(&format!("{VERIFY} --commit HEAD")).expect(0);
    project.modelgov(&both.replace('1', "2")).expect(13).says(["notes"]);
}

#[test]
fn a_fix_in_a_submodule_verifies_once_it_is_committed_there() {
    let project = Project::new(Work::Steps, "");
    project.git("init -q ../upstream");
    project.write("../upstream/code", "broken\n");
    project.git("-C ../upstream add code");
    project.git("-C ../upstream commit -qm code");
    project.on("exec", "echo fixed >lib/code");
    project.write("draft/state", "9 pass\n");
    project.commit();
    project.git("-c protocol.file.allow=always submodule add -q ../upstream lib");
    project.commit();
    project.run("", "0");
    project.modelgov(&format!("{VERIFY} --commit HEAD")).expect(13).says(["lib/code"]);
    project.git("-C lib commit -qam fix");
    project.commit();
    project.modelgov(&format!("{VERIFY} --base HEAD^ --commit HEAD")).expect(0);
    project.modelgov("verify --range HEAD^..HEAD").expect(0);
    project.git("submodule deinit -q lib");
    project
        .modelgov(&format!("{VERIFY} --commit HEAD"))
        .expect(13)
        .says(["submodule update --init"]);
    project.git("submodule update -q --init --recursive");
    project.modelgov(&format!("{VERIFY} --commit HEAD")).expect(0);
}

/// A project whose work makes a file that git takes two minutes to read.
fn with_a_slow_filter() -> Project {
    let project = passing(Work::Adapter, "", "echo x >file.slow");
    project.write(".git/info/attributes", "*.slow filter=slow\n");
    project.git("config filter.slow.clean 'touch ../filtering; sleep 120'");
    project
}

#[test]
fn a_slow_filter_is_stopped_at_the_deadline_and_a_receipt_is_signed() {
    let project = with_a_slow_filter();
    let output = project.modelgov("run --timeout 3s --run-id slow").expect(40);
    output.says(["deadline_exceeded", "the receipt binds no files"]);
    assert!(project.exists(".modelgov/runs/slow/receipt.json"));
}

#[test]
fn a_slow_filter_is_stopped_by_an_interrupt_and_a_receipt_is_signed() {
    let project = with_a_slow_filter();
    let mut run = project.command("run --run-id slow");
    let mut run = run
        .stdout(std::process::Stdio::null())
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    wait_until("the filter runs", || project.exists("../filtering"));
    project.program("sh").args(["-c", &format!("kill {}", run.id())]).finish().expect(0);
    assert_eq!(run.wait().unwrap().code(), Some(40));
    project.modelgov("report").expect(0).says(["cancelled"]);
    assert!(project.exists(".modelgov/runs/slow/receipt.json"));
}

#[test]
fn a_run_that_kept_no_copy_of_its_first_tree_resumes_after_git_gc() {
    let project = passing(Work::Steps, "", "");
    project.write("draft/state", "2 uncommitted\n");
    project.on("exec.1", "echo 3 red >draft/state; exit 1");
    project.modelgov("run --run-id old").expect(40);
    // As an earlier release left it.
    let packs = project.kept("old").join("git/git/objects/pack");
    std::fs::remove_dir_all(&packs).and_then(|()| std::fs::create_dir(&packs)).unwrap();
    project.git("gc -q --prune=now");
    project.run("--resume", "0");
}

#[test]
fn git_gc_before_a_resume_loses_nothing() {
    let review = "  - { id: review, command: 'echo \"$D\" >../diff', needs: [build], env: { D: '{{ diff }}' } }\n";
    let project = passing(Work::Steps, review, "");
    project.write("draft/state", "2 uncommitted\n");
    project.on("exec.1", "echo 3 red >draft/state; exit 1");
    project.modelgov("run").expect(40);
    project.git("gc -q --prune=now");
    project.run("--resume", "0");
    assert!(project.read("../diff").contains("-2 uncommitted\n+9 pass\n"));
}
