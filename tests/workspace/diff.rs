//! `{{ diff }}`, and the names of what has become ignored.

use modelgov::workspace::own_directory;

use crate::{begin, committed, shell, support::Sandbox, with_submodule};

/// The diff after `work`, and what that has hidden from git.
fn after(sandbox: &Sandbox, work: &str) -> (String, Vec<String>) {
    let (repository, base) = begin(sandbox, "");
    own_directory(&sandbox.work, "runs").unwrap();
    shell(sandbox, work);
    (repository.diff(&base).unwrap(), repository.newly_ignored().unwrap())
}

#[test]
fn an_ordinary_change_reads_as_git_shows_it() {
    let sandbox = committed(&[("a", "a\n"), ("b", "b\n"), ("c/d", "long enough to be known\n")]);
    let (diff, ignored) = after(&sandbox, "echo x >> a; chmod +x b; mv c/d e; rm -r c; ln -s a c");
    sandbox.commit();
    assert_eq!(diff.trim(), sandbox.git("diff HEAD^ HEAD"));
    assert_eq!(ignored, [""; 0]);
}

#[test]
fn no_way_of_hiding_code_keeps_it_from_the_reader() {
    for (work, ignored) in [
        ("echo trick > x; echo x >> .gitignore", &["x"][..]),
        ("mkdir -p d/e; echo trick > d/e/x; echo '*' > d/.gitignore", &["d/"]),
        ("echo trick > .modelgov/x.py", &[".modelgov/x.py"]),
        (
            "mkdir -p s/.modelgov/runs/r; echo trick > s/.modelgov/runs/r/x",
            &["s/.modelgov/runs/r/x"],
        ),
        ("echo trick > x; echo x > .git/info/exclude", &[]),
        ("echo trick > a; echo '* -diff' > .gitattributes", &[]),
        ("echo trick > a; echo 'a filter=blank' > .gitattributes", &[]),
        (r"printf 'trick\n# a comment with \0 in it\n' > a", &[]),
        ("echo trick > lib/code", &[]),
        ("echo trick > lib/x; echo x > lib/.gitignore", &["lib/x"]),
    ] {
        let sandbox = with_submodule();
        shell(
            &sandbox,
            "echo a > a; echo '*.log' > .gitignore; git config filter.blank.clean true",
        );
        sandbox.commit();
        let (diff, found) = after(&sandbox, &format!("{work}; echo noise > old.log"));
        assert!(diff.contains("\n+trick\n") && !diff.contains("noise"), "{work}:\n{diff}");
        assert_eq!(found, ignored, "{work}");
    }
}

#[test]
fn the_users_own_file_and_a_download_are_named_and_not_shown_when_they_become_ignored() {
    let sandbox = committed(&[]);
    sandbox.write(".env", "secret\n");
    let work = r"printf '.env\nvendor\n' > .gitignore; mkdir vendor .pytest_cache
        echo '*' > .pytest_cache/.gitignore; for n in $(seq 60); do echo bulk > vendor/$n; done";
    let (diff, ignored) = after(&sandbox, work);
    assert_eq!(ignored, [".env", "vendor/"]);
    assert!(diff.starts_with(
        "# .env: git now ignores it, so no commit will hold it\n\
        # vendor/: git now ignores it; its 60 files are left out\n"
    ));
    assert!(!diff.contains("secret") && !diff.contains("bulk"), "{diff}");
}

#[test]
fn past_the_bound_the_largest_files_are_named_and_the_small_edit_is_shown() {
    let sandbox = committed(&[("z", "z\n")]);
    let work = r"yes huge | head -c 20000000 > a; seq 100000 > 'b b'; seq 2 90000 | tr 1 x > c
        head -c 100 /dev/zero > image; echo small > z";
    let (diff, _) = after(&sandbox, work);
    let notes: Vec<_> = diff.lines().take_while(|line| line.starts_with('#')).collect();
    let too_large = "left out, since the diff may have at most 1 MiB";
    let expected = [format!("# a: {too_large}"), format!("# b b: {too_large}")];
    assert_eq!(notes, [&expected[0], &expected[1], "# image: changed, and is binary"]);
    assert!(diff.len() < 1 << 20 && diff.contains("\n+90000\n") && diff.ends_with("-z\n+small\n"));
}
