use std::{os::unix::fs::MetadataExt, time::Duration};

use camino::Utf8PathBuf;
use modelgov::{
    model::Digest,
    workspace::{Error, Snapshots},
};

use crate::{edit_in_disguise, settle, shell, support::Sandbox};

const AMPLE: Duration = Duration::from_secs(600);

fn open(sandbox: &Sandbox, include: &[&str], exclude: &[&str]) -> Snapshots {
    let paths = |paths: &[&str]| paths.iter().map(Utf8PathBuf::from).collect::<Vec<_>>();
    let store = sandbox.root.join("store");
    Snapshots::open(&store, &sandbox.work, &paths(include), &paths(exclude)).unwrap()
}

fn stored(sandbox: &Sandbox, snapshots: &Snapshots, id: Digest, path: &str) -> String {
    sandbox.read(snapshots.path(id).join(path))
}

#[test]
fn the_id_is_loopexecs() {
    let sandbox = Sandbox::new();
    let mut snapshots = open(&sandbox, &["a.txt"], &[]);
    let empty = "602e35a92eec4bc0a2ec6ae113f07bfc6933322fb69fe8dee416e5a67217e2a2";
    assert_eq!(snapshots.take().unwrap().to_string(), empty);
    shell(&sandbox, "echo hi > a.txt; chmod 644 a.txt");
    let one = "1ed730d13f907fae137b000fdd2178ba3f18d94e20118df6b618e6df56618fc5";
    assert_eq!(snapshots.take().unwrap().to_string(), one);
}

#[test]
fn paths_are_sorted_by_byte_and_escaped_as_go_does() {
    let sandbox = Sandbox::new();
    for path in ["d/a/b", "d/a.b", "d/<é&\u{2028}>", "d/skip/x", "d/skipper", "other"] {
        sandbox.write(path, "");
    }
    let mut snapshots = open(&sandbox, &["d"], &["d/skip"]);
    let id = snapshots.take().unwrap();
    let manifest = stored(&sandbox, &snapshots, id, "manifest.json");
    let paths = manifest.split(r#""path":""#).skip(1).map(|rest| rest.split('"').next().unwrap());
    let sorted = [r"d/\u003cé\u0026\u2028\u003e", "d/a.b", "d/a/b", "d/skipper"];
    assert_eq!(paths.collect::<Vec<_>>(), sorted);
    assert_eq!(Digest::of(manifest), id);
}

#[test]
fn only_what_changed_is_copied_and_no_edit_is_missed() {
    let sandbox = Sandbox::new();
    shell(&sandbox, "echo a > a; echo b > b");
    settle();
    let mut snapshots = open(&sandbox, &["a", "b"], &[]);
    let first = snapshots.take().unwrap();
    edit_in_disguise(&sandbox, "b");
    let second = snapshots.take().unwrap();
    assert_eq!(snapshots.take().unwrap(), second);
    let inode = |id| snapshots.path(id).join("files/a").metadata().unwrap().ino();
    assert_eq!(inode(first), inode(second));
    assert_eq!(
        [first, second].map(|id| stored(&sandbox, &snapshots, id, "files/b")),
        ["b\n", "B\n"]
    );
}

#[test]
fn a_restore_keeps_what_it_replaces_and_touches_nothing_else() {
    let sandbox = Sandbox::new();
    shell(
        &sandbox,
        "mkdir -p d/dir; echo 1 > d/a; echo 1 > d/file; echo 1 > d/dir/x; chmod 755 d/a",
    );
    let mut snapshots = open(&sandbox, &["d"], &["d/cache"]);
    let best = snapshots.take().unwrap();
    shell(
        &sandbox,
        "echo 2 > d/a; chmod 400 d/a; rm -r d/file d/dir; mkdir -p d/file/empty d/new
        echo 2 > d/file/y; echo 2 > d/dir; echo 2 > d/new/z; echo 2 > d/cache; echo 2 > outside",
    );
    let attempt = snapshots.current().unwrap();
    assert_eq!(snapshots.restore(best, AMPLE).unwrap(), Some(attempt));
    assert_eq!(open(&sandbox, &["d"], &["d/cache"]).current().unwrap(), best);
    assert!(sandbox.exists("d/cache") && sandbox.exists("outside") && !sandbox.exists("d/new"));
    assert_eq!(snapshots.restore(best, AMPLE).unwrap(), None);
    assert_eq!(snapshots.restore(attempt, AMPLE).unwrap(), Some(best));
    assert_eq!(sandbox.read("d/new/z"), "2\n");
}

#[test]
fn a_restore_that_was_cut_short_can_be_repeated() {
    let sandbox = Sandbox::new();
    shell(&sandbox, "mkdir d; echo 1 > d/a; echo 1 > d/b");
    let mut snapshots = open(&sandbox, &["d"], &[]);
    let best = snapshots.take().unwrap();
    shell(&sandbox, "echo 2 > d/a; echo 2 > d/b");
    let attempt = snapshots.current().unwrap();
    let late = snapshots.restore(best, Duration::ZERO);
    assert!(matches!(late, Err(Error::RestoreTimedOut { .. })));
    shell(&sandbox, "echo 1 > d/a; touch d/.modelgov-restoring; mkdir -p ../store/draft/files/d");

    let mut resumed = open(&sandbox, &["d"], &[]);
    resumed.restore(best, AMPLE).unwrap();
    assert_eq!(resumed.current().unwrap(), best);
    assert_eq!(stored(&sandbox, &resumed, attempt, "files/d/a"), "2\n");
}

#[test]
fn a_damaged_snapshot_is_neither_restored_nor_relied_on() {
    let sandbox = Sandbox::new();
    let mut snapshots = open(&sandbox, &["a"], &[]);
    let [first, second] = ["1", "2"].map(|text| {
        sandbox.write("a", text);
        snapshots.take().unwrap()
    });
    let damaged = sandbox.write(snapshots.path(second).join("files/a"), "3");
    assert!(snapshots.check(second).unwrap_err().to_string().contains(damaged.as_str()));
    snapshots.restore(first, AMPLE).unwrap();
    assert_eq!(sandbox.read(&damaged), "2");

    sandbox.write(damaged, "3");
    assert!(matches!(snapshots.restore(second, AMPLE), Err(Error::Damaged { .. })));
    assert_eq!(sandbox.read("a"), "1");
}

#[test]
fn what_a_manifest_cannot_hold_is_refused_by_name() {
    for (make, said) in [
        ("mkdir -p d/e; ln -s .. d/e/link", "d/e/link, which is a symlink"),
        ("ln -s ../home d", "d, which is a symlink"),
        ("mkdir -p d/e; dd if=/dev/null of=d/e/big bs=1 seek=1073741825", "larger than 1 GiB"),
    ] {
        let sandbox = Sandbox::new();
        shell(&sandbox, make);
        let error = open(&sandbox, &["d/e"], &[]).take().unwrap_err().to_string();
        assert!(error.contains(said), "{error}");
    }
}

#[test]
fn ten_thousand_files_fit_and_one_more_does_not() {
    let sandbox = Sandbox::new();
    // Empty, since a disk that discards freed blocks takes a minute to delete as many full ones.
    for number in 0..10_000 {
        sandbox.write(format!("d/{}/{number}.txt", number % 100), "");
    }
    sandbox.write("d/7/7.txt", "7");
    let mut snapshots = open(&sandbox, &["d"], &[]);
    let best = snapshots.take().unwrap();
    sandbox.write("d/7/7.txt", "edited");
    open(&sandbox, &["d"], &[]).check(best).unwrap();
    snapshots.restore(best, AMPLE).unwrap();
    assert_eq!(sandbox.read("d/7/7.txt"), "7");
    sandbox.write("d/more", "");
    assert!(matches!(snapshots.take(), Err(Error::TooManyFiles { .. })));
}

#[test]
fn a_restore_keeps_empty_directories_and_their_modes() {
    use std::os::unix::fs::PermissionsExt;

    for attempt in
        ["rm -r src", "echo x > src/empty/x; mv src/private/a src/private/b", "rm -r src/empty"]
    {
        let sandbox = crate::support::Sandbox::new();
        crate::shell(
            &sandbox,
            "mkdir -p src/empty src/private; echo a > src/private/a; chmod 700 src/private",
        );
        let store = sandbox.root.join("store");
        let mut snapshots = Snapshots::open(&store, &sandbox.work, &["src".into()], &[]).unwrap();
        let best = snapshots.take().unwrap();
        crate::shell(&sandbox, attempt);
        snapshots.restore(best, std::time::Duration::MAX).unwrap();
        assert_eq!(sandbox.work.join("src/empty").read_dir().unwrap().count(), 0, "{attempt}");
        let mode = sandbox.work.join("src/private").metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o700, "{attempt}");
    }
}
