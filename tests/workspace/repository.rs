use std::fs;

use modelgov::workspace::{Error, Repository, own_directory};

use crate::{begin, committed, find, shell, support::Sandbox};

#[track_caller]
fn assert_a_commit_holds_the_tree(sandbox: &Sandbox, repository: &Repository) {
    let tree = repository.tree().unwrap();
    sandbox.commit();
    assert_eq!(tree, sandbox.git("rev-parse HEAD^{tree}"));
    assert_eq!(repository.tree_of("HEAD").unwrap(), tree);
}

#[test]
fn the_tree_is_the_one_that_a_commit_would_hold() {
    let sandbox = committed(&[("a", "a"), ("b", "b"), ("c/d", "d"), ("kept.log", "1")]);
    sandbox.write(".gitignore", "*.log\n");
    sandbox.commit();
    let (repository, _) = begin(&sandbox, "");
    for work in [
        "echo more >> a; echo 2 > kept.log; echo 3 > ignored.log; echo new > 'odd \"näme\"\n'",
        "chmod +x a; ln -s a link",
        "rm b; mkdir b; echo inner > b/inner; rm -r c; echo file > c",
        "mv b elsewhere; ln -s elsewhere b",
        "git add --force ignored.log",
        "rm ignored.log",
        "echo later > later; git add --intent-to-add later",
    ] {
        shell(&sandbox, work);
        assert_a_commit_holds_the_tree(&sandbox, &repository);
    }
}

#[test]
fn the_users_index_is_left_alone() {
    let sandbox = committed(&[("a", "a")]);
    shell(&sandbox, "echo staged > a; git add a; echo unstaged > a; echo new > new");
    let index = fs::read(sandbox.work.join(".git/index")).unwrap();
    find(&sandbox, "").tree().unwrap();
    assert_eq!(fs::read(sandbox.work.join(".git/index")).unwrap(), index);
}

#[test]
fn the_settings_at_the_start_apply() {
    let sandbox = committed(&[(".gitattributes", "*.up filter=Up.per\n")]);
    sandbox.git("config filter.Up.per.clean 'tr \"a-z\" A-Z # \\ ;'");
    sandbox.git("config core.autocrlf input");
    sandbox.git("config core.excludesFile ../home/excludes");
    sandbox.git("config core.attributesFile ../home/attributes");
    sandbox.write("../home/excludes", "\u{feff}*.swp\r\n*.bak");
    sandbox.write("../home/attributes", "*.up -filter\n*.raw -text\n");
    sandbox.write(".git/info/exclude", "!wanted.bak\n");
    for name in ["a.up", "a.txt", "a.raw", "a.swp", "a.bak", "wanted.bak"] {
        sandbox.write(name, "text\r\n");
    }
    assert_a_commit_holds_the_tree(&sandbox, &find(&sandbox, ""));
    assert_eq!(sandbox.git("show HEAD:a.up"), "TEXT");
}

#[test]
fn later_settings_run_nothing_and_hide_nothing_even_after_a_resume() {
    let sandbox = committed(&[("a", "a"), ("b", "b")]);
    shell(&sandbox, "git init -q inner; echo x > inner/x; git -C inner add x");
    sandbox.git("-C inner commit -qm inner");
    let (_, start) = begin(&sandbox, "");

    let trap = sandbox.script("../trap", &format!("touch {}/ran; cat", sandbox.root));
    shell(&sandbox, "git update-index --assume-unchanged a; git update-index --skip-worktree b");
    for directory in [".", "inner"] {
        for key in ["core.fsmonitor", "filter.x.clean", "diff.external", "diff.x.textconv"] {
            sandbox.git(&format!("-C {directory} config {key} {trap}"));
        }
        sandbox.write(format!("{directory}/.gitattributes"), "* filter=x diff=x\n");
    }
    shell(&sandbox, "mkdir -p .git/hooks; cp ../trap .git/hooks/post-index-change");
    sandbox.write(".git/info/exclude", "hidden\n");
    shell(&sandbox, "echo 1 > a; echo 2 > b; echo 3 > hidden; echo y > inner/x");

    let resumed = find(&sandbox, "");
    let changed = resumed.changed(&start, &resumed.tree().unwrap()).unwrap();
    assert_eq!(changed, [".gitattributes", "a", "b", "hidden", "inner/.gitattributes", "inner/x"]);
    assert!(resumed.diff(&start).unwrap().contains("+++ b/hidden\n@@ -0,0 +1 @@\n+3\n"));
    assert_eq!(resumed.head().unwrap().unwrap(), sandbox.git("rev-parse HEAD"));
    assert!(!sandbox.exists("../ran"));
}

#[test]
fn an_unborn_branch_has_a_tree_and_no_head() {
    let sandbox = Sandbox::new();
    sandbox.git("init -q");
    let repository = find(&sandbox, "");
    own_directory(&sandbox.work, "runs").unwrap();
    assert_eq!(repository.head().unwrap(), None);
    assert_eq!(repository.tree().unwrap(), "4b825dc642cb6eb9a060e54bf8d69288fbee4904");
}

#[test]
fn a_subdirectory_of_a_linked_worktree_gives_the_whole_tree() {
    let mut sandbox = committed(&[("top", "top"), ("sub/a", "a")]);
    sandbox.git("worktree add -q ../linked");
    sandbox.write(".git/info/exclude", "*.log\n");
    sandbox.work = sandbox.root.join("linked");
    shell(&sandbox, "echo edited > top; echo log > sub/x.log");
    let repository = find(&sandbox, "sub");
    assert!(!repository.ignores_workdir());
    assert_a_commit_holds_the_tree(&sandbox, &repository);
}

#[test]
fn other_layouts_of_a_repository_give_the_same_tree_as_git() {
    for (init, layout) in [
        ("--object-format=sha256", "status"),
        ("", "update-index --split-index"),
        ("", "update-index --index-version 4"),
        ("", "sparse-checkout set --sparse-index in"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.git(&format!("init -q {init}"));
        shell(&sandbox, "mkdir in out; echo a > in/a; echo b > out/b");
        sandbox.commit();
        sandbox.git(layout);
        let repository = find(&sandbox, "");
        shell(&sandbox, "echo c > in/c; git add in/c");
        sandbox.git(layout);
        assert_a_commit_holds_the_tree(&sandbox, &repository);
    }
}

#[test]
fn an_ignored_workdir_is_known_to_be() {
    let sandbox = committed(&[(".gitignore", "build/\n"), ("build/deep/a", "a")]);
    assert!(find(&sandbox, "build/deep").ignores_workdir());
}

#[test]
fn a_reader_adds_no_objects() {
    let sandbox = committed(&[("a", "a")]);
    sandbox.write("new", "new");
    let (objects, repository) = (sandbox.git("count-objects"), find(&sandbox, "").read_only());
    let (head, tree) = (repository.tree_of("HEAD").unwrap(), repository.tree().unwrap());
    assert_eq!(repository.changed(&head, &tree).unwrap(), ["new"]);
    assert_eq!(sandbox.git("count-objects"), objects);
}

#[test]
fn no_repository_is_none_and_a_broken_one_is_an_error() {
    let sandbox = Sandbox::new();
    let find = || Repository::find(&sandbox.work, &sandbox.root.join("scratch"), &[]);
    shell(&sandbox, "mkdir .git; touch ../.git");
    assert!(find().unwrap().is_none());
    shell(&sandbox, "rm ../.git");
    assert!(!sandbox.exists("../scratch"));
    sandbox.commit();
    sandbox.write(".git/HEAD", "nonsense");
    assert!(matches!(find(), Err(Error::Git { .. })));
}

#[test]
fn a_revision_is_never_an_option() {
    let sandbox = committed(&[("a", "a")]);
    let repository = find(&sandbox, "");
    for revision in ["--all", "nowhere", ""] {
        let error = repository.tree_of(revision).unwrap_err();
        assert!(matches!(error, Error::UnknownRevision { .. }), "{error}");
    }
}

#[test]
fn a_filter_reads_its_own_settings_and_files() {
    let sandbox = committed(&[(".gitattributes", "*.txt filter=tag\n")]);
    sandbox.write(".git/tagger/suffix", "!");
    sandbox.git("config tagger.word hello");
    let clean = "git config tagger.word && cat - $(git rev-parse --git-common-dir)/tagger/suffix";
    sandbox.git(&format!("config filter.tag.clean '{clean}'"));
    sandbox.git("config filter.tag.required true");
    let (repository, _) = begin(&sandbox, "");
    sandbox.write("a.txt", "a");
    assert_a_commit_holds_the_tree(&sandbox, &repository);
    assert_eq!(sandbox.git("show HEAD:a.txt"), "hello\na!");
}

#[test]
fn a_file_that_the_run_adds_and_then_ignores_leaves_the_tree() {
    let sandbox = committed(&[("a", "a")]);
    let (repository, _) = begin(&sandbox, "");
    shell(&sandbox, "mkdir out; echo x > out/x; echo y > out/forced; echo z > :z");
    repository.tree().unwrap();
    shell(&sandbox, "echo out > .gitignore; git add --force out/forced");
    assert_a_commit_holds_the_tree(&sandbox, &repository);
}
