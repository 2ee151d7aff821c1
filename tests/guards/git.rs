//! What a run needs of git, and what it keeps from it.

use std::fs;

use crate::{
    project::{Project, Work},
    support::Finish,
};

fn passing() -> Project {
    let project = Project::new(Work::Adapter, "");
    project.attempts(&["9 pass"]);
    project
}

#[test]
fn git_is_needed_only_in_a_repository_and_must_be_recent() {
    let project = passing();
    fs::remove_file(project.bin.join("git")).unwrap();
    project.run("", "0");
    project.write(".git/HEAD", "ref: refs/heads/main\n");
    project.modelgov("run").expect(30).says(["git is not on PATH"]);
    project.script("../bin/git", "echo git version 2.30.2");
    project.modelgov("run").expect(30).says(["2.30.2 is too old"]);
    assert_eq!(project.paid().len(), 1);
}

#[test]
fn what_the_work_writes_to_the_users_git_settings_runs_nothing_and_hides_nothing() {
    let project = passing();
    project.commit();
    let settings = "git config --global filter.x.clean 'touch ../ran; cat'; mkdir -p ~/.config/git
        echo '* filter=x' >.gitattributes; echo hidden >~/.config/git/ignore";
    project.on("check", &format!("{settings}; echo unseen >hidden"));
    project.run("", "0");
    assert!(!project.exists("../ran"));
    for settings in [".gitconfig", ".config/git/ignore"] {
        fs::remove_file(project.home.join(settings)).unwrap();
    }
    project.commit();
    project.modelgov("verify --commit HEAD").expect(0);
}

#[test]
fn a_run_from_a_git_hook_leaves_that_hooks_index_alone() {
    let project = passing();
    project.commit();
    let index = project.work.join(".git/index");
    let before = fs::read(&index).unwrap();
    project.command("run").env("GIT_INDEX_FILE", &index).env("GIT_DIR", ".git").finish().expect(0);
    assert_eq!(fs::read(index).unwrap(), before);
}

#[test]
fn a_repository_that_the_work_destroys_is_no_success() {
    let project = passing();
    project.commit();
    project.on("check", "rm -rf .git");
    project.run("", "13 workspace_unreadable");
}
