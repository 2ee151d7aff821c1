use modelgov::workspace::{Mark, Repository, Watch};

use crate::{committed, edit_in_disguise, find, settle, shell, support::Sandbox};

fn around(sandbox: &Sandbox, repository: Option<&Repository>, step: &str) -> Vec<String> {
    let watch = Watch::start(repository, &sandbox.work).unwrap();
    shell(sandbox, step);
    watch.changed().unwrap()
}

#[test]
fn every_kind_of_change_is_named_in_git_and_outside_it() {
    for in_git in [true, false] {
        let sandbox = committed(&[("a", "a"), ("b", "b"), ("c", "c"), ("d/e", "e")]);
        settle();
        let repository = in_git.then(|| find(&sandbox, ""));
        let around = |step| around(&sandbox, repository.as_ref(), step);
        assert_eq!(around("printf x > a; rm b; chmod +x c; ln -s a d/f"), ["a", "b", "c", "d/f"]);
        assert_eq!(around("printf y > a; ln -sf e d/f"), ["a", "d/f"]);
        assert_eq!(around("mv d g"), ["d/e", "d/f", "g/e", "g/f"]);
    }
}

#[test]
fn the_same_bytes_and_the_own_directory_are_no_change() {
    for in_git in [true, false] {
        let sandbox = committed(&[("a \"b\"\n", "a"), ("b", "b")]);
        sandbox.write("untracked", "u");
        settle();
        let repository = in_git.then(|| crate::begin(&sandbox, "").0);
        let step =
            "touch a* untracked; printf b > c; mv c b; mkdir .modelgov empty; echo x > .modelgov/x";
        assert_eq!(around(&sandbox, repository.as_ref(), step), [""; 0]);
    }
}

#[test]
fn an_edit_that_keeps_size_and_time_is_seen_in_clean_and_dirty_files() {
    let sandbox = committed(&[("clean", "clean"), ("dirty", "old")]);
    settle();
    let repository = find(&sandbox, "");
    repository.tree().unwrap();
    sandbox.write("dirty", "dirty");
    let watch = Watch::start(Some(&repository), &sandbox.work).unwrap();
    edit_in_disguise(&sandbox, "clean");
    edit_in_disguise(&sandbox, "dirty");
    assert_eq!(watch.changed().unwrap(), ["clean", "dirty"]);
}

#[test]
fn undoing_an_earlier_steps_edit_is_a_change() {
    let sandbox = committed(&[("a", "old")]);
    let repository = find(&sandbox, "");
    assert_eq!(around(&sandbox, Some(&repository), "printf new > a"), ["a"]);
    settle();
    assert_eq!(around(&sandbox, Some(&repository), "git checkout -q a"), ["a"]);
}

#[test]
fn a_commit_hides_nothing_and_is_itself_a_change() {
    let sandbox = committed(&[("a", "a")]);
    let watch = Watch::start(Some(&find(&sandbox, "")), &sandbox.work).unwrap();
    sandbox.write("a", "edited");
    sandbox.commit();
    assert_eq!(watch.changed().unwrap(), ["a", Watch::HEAD]);
}

#[test]
fn only_what_git_ignored_when_the_step_began_is_skipped() {
    let sandbox = committed(&[("kept.log", "1"), ("sub/.gitignore", "/local\n!wanted.log\n")]);
    sandbox.write(".gitignore", "*.log\nbuild/\n{a,b}\n");
    let repository = find(&sandbox, "");
    let step = "mkdir build hide; touch x.log build/x sub/local '{a,b}' local a sub/wanted.log
        echo 2 > kept.log; echo '*' > hide/.gitignore; echo y > .git/info/exclude; touch y";
    assert_eq!(
        around(&sandbox, Some(&repository), step),
        ["a", "hide/.gitignore", "kept.log", "local", "sub/wanted.log", "y"]
    );
}

#[test]
fn only_the_workdir_is_watched_even_if_it_is_ignored() {
    for workdir in ["sub", "build"] {
        let sandbox = committed(&[(".gitignore", "build\n"), ("sub/a", "a"), ("build/a", "a")]);
        let watch = Watch::start(Some(&find(&sandbox, workdir)), &sandbox.work.join(workdir));
        sandbox.write("top", "another's work");
        sandbox.commit();
        sandbox.write(format!("{workdir}/new"), "");
        assert_eq!(watch.unwrap().changed().unwrap(), ["new"]);
    }
}

#[test]
fn an_edit_inside_a_nested_repository_is_seen() {
    let sandbox = committed(&[("a", "a")]);
    shell(&sandbox, "git init -q inner; echo x > inner/x; git -C inner add x");
    sandbox.git("-C inner commit -qm inner");
    settle();
    assert_eq!(around(&sandbox, Some(&find(&sandbox, "")), "echo y > inner/x"), ["inner/x"]);
}

#[test]
fn a_saved_mark_tells_of_changes_after_the_watch_is_lost() {
    for (step, named) in [
        ("touch x.log; cat a", &[][..]),
        ("printf b > a; touch new", &["a", "new"]),
        ("rm a", &["which files there are"]),
    ] {
        let sandbox = committed(&[("a", "a"), (".gitignore", "*.log")]);
        settle();
        let watch = Watch::start(Some(&find(&sandbox, "")), &sandbox.work).unwrap();
        let saved = serde_json::to_string(&watch.mark()).unwrap();
        shell(&sandbox, step);
        assert_eq!(serde_json::from_str::<Mark>(&saved).unwrap().changed().unwrap(), named);
    }
}

#[test]
fn a_lone_change_deep_in_a_tree_that_is_at_rest_is_seen() {
    for (step, named) in [
        ("true", &[][..]),
        ("printf b > d/7/a", &["d/7/a"]),
        ("touch d/7/new", &["d/7/new"]),
        ("rm d/7/a", &["d/7/a"]),
        ("touch d/empty/new", &["d/empty/new"]),
    ] {
        let sandbox = Sandbox::new();
        shell(
            &sandbox,
            "mkdir -p d/empty; cd d; mkdir $(seq 40); for n in $(seq 40); do : > $n/a; done",
        );
        settle();
        assert_eq!(around(&sandbox, None, step), named);
    }
}

#[test]
fn the_sum_in_a_mark_of_the_first_release_is_not_trusted() {
    let sandbox = committed(&[("a", "a")]);
    settle();
    let mut mark = serde_json::json!(Watch::start(None, &sandbox.work).unwrap().mark());
    // The same in every build.
    assert_eq!(mark.as_object_mut().unwrap().remove("listing").unwrap(), 8835715413853470353_u64);
    mark["checksum"] = 1.into();
    let changed = || serde_json::from_value::<Mark>(mark.clone()).unwrap().changed().unwrap();
    assert_eq!(changed(), [""; 0]);
    sandbox.write("a", "b");
    assert_eq!(changed(), ["a"]);
}
