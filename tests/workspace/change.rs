//! What a run's tree leaves out, and the change that it records.

use std::{fs::File, time::Duration};

use modelgov::{
    model::{FileState, path_digest},
    process::{Interrupts, Supervisor},
    workspace::{Difference, Git, Repository, Survey},
};

use crate::{
    begin, committed, find, shell,
    support::{Finish, Sandbox},
    with_submodule,
};

/// Asserts the whole change. A state is a file's text, or `absent` or `unknown`.
#[track_caller]
fn assert_change(sandbox: &Sandbox, repository: &Repository, expected: &[[&str; 3]]) {
    let state = |text: &str| {
        text.parse()
            .unwrap_or_else(|_| FileState::Known { mode: 0o100_644, id: id_of(sandbox, text) })
    };
    repository.tree().unwrap();
    let change = repository.change().unwrap().into_iter();
    let change: Vec<_> = change.map(|it| (it.path, it.before, it.after)).collect();
    let expected =
        expected.iter().map(|[path, old, new]| (path_digest(path), state(old), state(new)));
    assert_eq!(change, expected.collect::<Vec<_>>());
}

fn id_of(sandbox: &Sandbox, line: &str) -> String {
    sandbox.git(&format!("hash-object {}", sandbox.write("../content", format!("{line}\n"))))
}

fn is_stored(sandbox: &Sandbox, line: &str) -> bool {
    sandbox.program("git").args(["cat-file", "-e", &id_of(sandbox, line)]).finish().code == 0
}

/// Whether `revision`, or else the checkout, holds the files that were surveyed.
fn matches(sandbox: &Sandbox, signed: &Survey, revision: Option<&str>) -> bool {
    let scratch = tempfile::tempdir().unwrap();
    let found = Repository::find(&sandbox.work, scratch.path().try_into().unwrap(), &[]);
    let reader = found.unwrap().unwrap().read_only();
    let tree = revision.map_or_else(|| reader.tree_on_disk(), |it| reader.tree_of(it)).unwrap();
    reader.as_signed(&tree, &signed.beside, revision.is_none()).unwrap() == signed.tree
}

#[test]
fn an_untracked_file_is_never_stored_whatever_the_run_does_to_it() {
    let sandbox = committed(&[("a", "a\n"), (".gitignore", "ignored\n")]);
    shell(
        &sandbox,
        "for name in alone edited moved removed touched ignored; do echo $name > $name; done",
    );
    crate::settle();
    let (repository, _) = begin(&sandbox, "");
    shell(
        &sandbox,
        "echo new > new; echo secret > edited; mv moved there; rm removed; touch touched; : > .gitignore",
    );
    repository.tree().unwrap();
    shell(&sandbox, "echo again > edited; echo ignored > .gitignore");
    assert_change(
        &sandbox,
        &repository,
        &[
            ["edited", "edited", "again"],
            ["moved", "moved", "absent"],
            ["new", "absent", "new"],
            ["removed", "removed", "absent"],
            ["there", "absent", "moved"],
        ],
    );
    assert!(is_stored(&sandbox, "new"));
    // The text of `ignored` is also that of `.gitignore`.
    for text in ["alone", "edited", "secret", "again", "moved", "removed", "touched"] {
        assert!(!is_stored(&sandbox, text), "{text}");
    }
    for upkeep in ["fsck --no-dangling", "gc -q", "fsck --no-dangling"] {
        assert_eq!(sandbox.git(upkeep), "");
    }
}

#[test]
fn a_commit_matches_with_or_without_an_untracked_file_that_was_left_alone() {
    let sandbox = committed(&[("a", "a\n")]);
    shell(&sandbox, "echo notes > notes; ln -s notes link");
    File::create(sandbox.work.join("large")).unwrap().set_len(17 << 20).unwrap();
    let (repository, _) = begin(&sandbox, "");
    shell(&sandbox, "echo fixed > a; mkdir __pycache__; echo cache > __pycache__/a.pyc");
    let signed = repository.survey().unwrap();
    assert_eq!(signed.beside.untracked.len(), 4);
    assert!(!matches(&sandbox, &signed, Some("HEAD")));
    assert!(matches(&sandbox, &signed, None));
    for (add, expected) in [("a", true), ("notes link __pycache__", true), ("large", false)] {
        sandbox.git(&format!("add {add}"));
        sandbox.git("commit -qm more");
        assert_eq!(matches(&sandbox, &signed, Some("HEAD")), expected, "{add}");
    }
    shell(&sandbox, "git rm -q large; echo other > notes");
    sandbox.commit();
    assert!(!matches(&sandbox, &signed, Some("HEAD")));
}

#[test]
fn a_large_untracked_file_has_no_known_before() {
    let sandbox = committed(&[]);
    File::create(sandbox.work.join("large")).unwrap().set_len(17 << 20).unwrap();
    let (repository, _) = begin(&sandbox, "");
    shell(&sandbox, "echo small > large");
    assert_change(&sandbox, &repository, &[["large", "unknown", "small"]]);
}

#[test]
fn a_fix_inside_a_submodule_matches_the_commit_that_has_it() {
    let sandbox = with_submodule();
    sandbox.write("lib/notes", "the user's");
    let (repository, base) = begin(&sandbox, "");
    assert_eq!(base, sandbox.git("rev-parse HEAD^{tree}"));
    sandbox.write("lib/code", "fixed\n");
    assert_change(&sandbox, &repository, &[["lib/code", "broken", "fixed"]]);
    let signed = repository.survey().unwrap();
    assert!(!matches(&sandbox, &signed, Some("HEAD")));
    assert!(matches(&sandbox, &signed, None));

    sandbox.git("-C lib commit -qam fix");
    sandbox.git("commit -qam fix");
    assert!(matches(&sandbox, &signed, Some("HEAD")));
    assert!(matches(&sandbox, &signed, None));
    assert!(!matches(&sandbox, &signed, Some("HEAD^")));
    let supervisor = Supervisor::new(&sandbox.work, Duration::ZERO, &[], Interrupts::none());
    let committed = Git::new(&sandbox.work, &supervisor).unwrap().differences("HEAD^", "HEAD");
    let committed: Vec<_> = committed.unwrap().iter().map(Difference::recorded).collect();
    assert_eq!(committed, repository.change().unwrap());
    assert_eq!(
        repository.changed(&base, &repository.tree_of("HEAD").unwrap()).unwrap(),
        ["lib/code"]
    );
}

#[test]
fn a_nested_repository_needs_no_commit() {
    let sandbox = committed(&[("a", "a\n")]);
    shell(&sandbox, "git init -q old; echo x > old/x; echo y > old/y");
    let (repository, base) = begin(&sandbox, "");
    assert_eq!(repository.tree().unwrap(), base);
    shell(&sandbox, "echo edited > old/x; git init -q new; echo z > new/z");
    let expected = [["new/z", "absent", "z"], ["old/x", "x", "edited"]];
    assert_change(&sandbox, &repository, &expected);
    shell(&sandbox, "rm -rf new/.git");
    assert_change(&sandbox, &repository, &expected);
}

#[test]
fn only_files_under_the_workdir_are_its_change() {
    let sandbox = committed(&[("a/x", "x\n"), ("ab/x", "x\n")]);
    let (repository, _) = begin(&sandbox, "a");
    shell(&sandbox, "echo y > a/x; echo y > ab/x");
    assert_change(&sandbox, &repository, &[["a/x", "x", "y"]]);
}

#[test]
fn edits_between_a_halt_and_a_resume_are_no_part_of_it_and_git_gc_loses_nothing() {
    let sandbox = committed(&[("a", "one\n"), ("b", "b\n")]);
    sandbox.write("a", "dirty\n");
    let (repository, base) = begin(&sandbox, "");
    shell(&sandbox, "echo two > a; echo made > made");
    assert_change(&sandbox, &repository, &[["a", "dirty", "two"], ["made", "absent", "made"]]);
    repository.put_away().unwrap();
    assert!(!sandbox.exists("../scratch/git/index"));

    shell(
        &sandbox,
        "echo by hand > a; echo by hand > b; echo secret > secret; git gc -q --prune=now",
    );
    let (resumed, _) = begin(&sandbox, "");
    shell(&sandbox, "echo three > a");
    assert_change(&sandbox, &resumed, &[["a", "by hand", "three"]]);
    let diff = resumed.diff(&base).unwrap();
    assert!(diff.contains("-dirty\n+three\n") && diff.contains("+made\n"), "{diff}");
    assert!(!diff.contains("secret") && !is_stored(&sandbox, "secret"));
}

#[test]
fn after_a_crash_the_change_still_starts_where_the_run_did() {
    let sandbox = committed(&[("a", "one\n")]);
    sandbox.write("notes", "notes\n");
    begin(&sandbox, "");
    shell(&sandbox, "echo two > a; echo made > made");
    assert_change(
        &sandbox,
        &find(&sandbox, ""),
        &[["a", "one", "two"], ["made", "absent", "made"]],
    );
}
