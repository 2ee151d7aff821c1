use modelgov::workspace::{Error, Protected};

use crate::{committed, edit_in_disguise, find, settle, shell, support::Sandbox};

fn take(sandbox: &Sandbox, workdir: &str, globs: &[&str]) -> Result<Protected, Error> {
    let globs: Vec<_> = globs.iter().map(ToString::to_string).collect();
    Protected::take(&sandbox.work.join(workdir), Some(&find(sandbox, workdir)), &globs, &[], &[])
}

fn changes(protected: &mut Protected) -> Vec<String> {
    protected.changes().unwrap().iter().map(ToString::to_string).collect()
}

#[test]
fn each_file_that_was_edited_added_or_removed_is_named() {
    let sandbox = committed(&[("tests/a", "a"), ("tests/b", "b"), ("tests/c", "c"), ("src/a", "")]);
    let mut protected = take(&sandbox, "", &["tests/**"]).unwrap();
    shell(&sandbox, "touch tests/*; echo free > src/a");
    assert_eq!(changes(&mut protected), [""; 0]);
    shell(
        &sandbox,
        "echo x > tests/a; rm tests/b; chmod +x tests/c; mkdir tests/d; touch tests/d/e",
    );
    assert_eq!(
        changes(&mut protected),
        ["tests/a was edited", "tests/b was removed", "tests/c was edited", "tests/d/e was added"]
    );
}

#[test]
fn an_edit_that_keeps_size_and_time_does_not_slip_by() {
    let sandbox = committed(&[("old", "old")]);
    settle();
    sandbox.write("new", "new");
    let mut protected = take(&sandbox, "", &["*"]).unwrap();
    edit_in_disguise(&sandbox, "new");
    edit_in_disguise(&sandbox, "old");
    assert_eq!(changes(&mut protected), ["new was edited", "old was edited"]);
}

#[test]
fn patterns_match_from_the_workdir_and_cover_directories() {
    let files = ["a.rs", "t/a.rs", "t/u/a.rs", "v/b.txt"];
    for (pattern, matched) in [
        ("*.rs", &files[..1]),
        ("**/*.rs", &files[..3]),
        ("t", &files[1..3]),
        ("./t/", &files[1..3]),
        ("*/a.rs", &files[1..2]),
        ("{t/u,v}/*", &files[2..]),
        ("*/**", &files[1..]),
        ("**/u/**", &files[2..3]),
        ("**", &files[..]),
        ("*", &files[..]),
        ("t/*/*.rs", &files[2..3]),
    ] {
        let sandbox = committed(&[]);
        shell(&sandbox, "mkdir sub");
        let mut protected = take(&sandbox, "sub", &[pattern]).unwrap();
        assert_eq!(protected.unmatched(), [pattern]);
        for file in files {
            sandbox.write(format!("sub/{file}"), "");
            sandbox.write(file, "outside the workdir");
        }
        let named: Vec<_> = protected.changes().unwrap().into_iter().map(|c| c.path).collect();
        assert_eq!(named, matched, "{pattern}");
    }
}

#[test]
fn globs_skip_what_git_ignored_at_the_start_and_nothing_else_even_after_a_resume() {
    let sandbox = committed(&[(".gitignore", "__pycache__/\n.env\n"), ("tests/a.py", "a")]);
    sandbox.write(".env", "A=1");
    let saved = serde_json::to_string(&take(&sandbox, "", &["tests/**", ".env"]).unwrap()).unwrap();
    shell(
        &sandbox,
        "mkdir tests/__pycache__; touch tests/__pycache__/a.pyc tests/conftest.py
        echo conftest.py > .gitignore; echo A=2 > .env",
    );
    let mut resumed = serde_json::from_str(&saved).unwrap();
    assert_eq!(changes(&mut resumed), [".env was edited", "tests/conftest.py was added"]);
}

#[test]
fn a_symlink_protects_what_it_leads_to() {
    let sandbox = committed(&[("real/a", "a"), ("rules", "rules")]);
    shell(&sandbox, "ln -s real tests; ln -s rules Makefile");
    let mut protected = take(&sandbox, "", &["tests/**", "Makefile"]).unwrap();
    shell(&sandbox, "echo x > real/a; echo y > rules");
    assert_eq!(changes(&mut protected), ["Makefile was edited", "tests/a was edited"]);
}

#[test]
fn sources_are_protected_wherever_they_are_and_an_absent_one_must_stay_so() {
    let sandbox = Sandbox::new();
    let sources = [sandbox.write(sandbox.home.join("a.yaml"), "a"), sandbox.work.join("b.yaml")];
    let mut protected = Protected::take(&sandbox.work, None, &[], &sources, &[]).unwrap();
    shell(&sandbox, "echo x > ../home/a.yaml; touch b.yaml");
    let edited = format!("{} was edited", sources[0]);
    assert_eq!(changes(&mut protected), [&edited, "b.yaml was added"]);
}

#[test]
fn a_missing_required_file_and_a_bad_pattern_are_refused() {
    let sandbox = committed(&[]);
    let missing = Protected::take(&sandbox.work, None, &[], &[], &["rubric.md".into()]);
    assert!(missing.unwrap_err().to_string().contains("rubric.md is missing"));
    for pattern in ["tests/[a", "../tests", "/etc"] {
        assert!(matches!(take(&sandbox, "", &[pattern]), Err(Error::Glob { .. })), "{pattern}");
    }
}

#[test]
fn an_exception_and_a_cache_are_free_to_change() {
    let sandbox = committed(&[("tests/a.py", "a"), ("tests/golden/x", "x"), ("tests/b.snap", "")]);
    let globs = ["!tests/golden", "tests/**", "tests/b.snap", "!**/*.snap"];
    let mut protected = take(&sandbox, "", &globs).unwrap();
    shell(
        &sandbox,
        "cd tests; echo y > golden/x; echo y > b.snap; mkdir __pycache__
        touch golden/new __pycache__/a.cpython-313.pyc __pycache__/conftest.py",
    );
    assert_eq!(changes(&mut protected), ["tests/__pycache__/conftest.py was added"]);
}

#[test]
fn each_of_thousands_of_patterns_is_matched_on_its_own() {
    let sandbox = committed(&[("p7/a.rs", ""), ("q9/deep/b", ""), ("x/name5", "")]);
    let shapes = |n| [format!("p{n}/*.rs"), format!("q{n}/**"), format!("**/name{n}")];
    let globs: Vec<_> = (0..700).flat_map(shapes).collect();
    let protected = take(&sandbox, "", &globs.iter().map(String::as_str).collect::<Vec<_>>());
    let protected = protected.unwrap();
    let unmatched = protected.unmatched();
    let matched: Vec<_> = globs.iter().filter(|it| !unmatched.contains(&it.as_str())).collect();
    assert_eq!(matched, ["**/name5", "p7/*.rs", "q9/**"]);
}
