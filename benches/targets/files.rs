//! Looking at a large workdir. Where a part of a run has no command, the library is called.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use camino::Utf8Path;
use modelgov::workspace::{Repository, Snapshots, Watch};

use crate::harness::{Bench, MEGABYTE, Row, grouped, time, timed};
use crate::records::hash_pass;
use crate::support::Sandbox;

/// A workdir with `count` distinct files of up to 8 KB under `src`, 50 to a directory.
fn source_tree(count: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    for n in 0..count {
        let text = format!("let value_{n:06} = compute({n:06});\n").repeat(1 + n * 7 % 220);
        sandbox.write(format!("src/{}/{}/file{n}.rs", n / 1000, n / 50 % 20), text);
    }
    // Git and modelgov both read a file again while its timestamp is too fresh to rely on.
    std::thread::sleep(Duration::from_secs(3));
    sandbox
}

fn committed(count: usize) -> Sandbox {
    let sandbox = source_tree(count);
    sandbox.write("modelgov.yaml", "steps:\n  - { id: nothing, command: 'true' }\n");
    sandbox.git("init -q");
    // Git would otherwise start packing in the background.
    sandbox.git("config gc.auto 0");
    sandbox.git("config maintenance.auto false");
    sandbox.commit();
    sandbox
}

pub fn large_repository(bench: &Bench) {
    let count = bench.size(100_000, 100);
    let sandbox = committed(count);
    for (untracked, beside) in [(0, ""), (2 << 30, " and an untracked file of 2 GB")] {
        if untracked > 0 {
            File::create(sandbox.work.join("data.bin")).unwrap().set_len(untracked).unwrap();
        }
        let work = &format!("A run of one trivial step among {} files{beside}", grouped(count));
        bench.compare(
            Row { work, baseline: "one `git status`", at_most: Some(2.5) },
            15,
            || time(&mut sandbox.command("run"), 0),
            || time(sandbox.program("git").args(["status", "--porcelain"]), 0),
        );
        let (state, git) =
            (sandbox.root.join(format!("state-{untracked}")), sandbox.work.join(".git"));
        let before = bytes_in(&git);
        time(sandbox.command("run --state-dir").arg(&state), 0);
        bench.size_of(
            &format!("{work}, state left"),
            bytes_in(&state) + bytes_in(&git) - before,
            Some(MEGABYTE),
        );
    }
}

fn bytes_in(directory: &Utf8Path) -> u64 {
    let entries = walkdir::WalkDir::new(directory).into_iter();
    entries.map(|entry| entry.unwrap().path().symlink_metadata().unwrap().blocks() * 512).sum()
}

pub fn read_only(bench: &Bench) {
    let count = bench.size(50_000, 100);
    let sandbox = committed(count);
    let scratch = sandbox.root.join("scratch");
    std::fs::create_dir(&scratch).unwrap();
    let repository = Repository::find(&sandbox.work, &scratch, &[]).unwrap().unwrap();
    let check = || {
        let watch = Watch::start(Some(&repository), &sandbox.work).unwrap();
        assert!(watch.changed().unwrap().is_empty());
    };
    let work = &format!("The read-only check, before and after, on {} files", grouped(count));
    bench.compare(
        Row { work, baseline: "one `git status`", at_most: Some(2.0) },
        15,
        || timed(check),
        || time(sandbox.program("git").args(["status", "--porcelain"]), 0),
    );
}

pub fn snapshot(bench: &Bench) {
    let count = bench.size(10_000, 100);
    let sandbox = source_tree(count);
    let store = sandbox.root.join("store");
    let mut snapshots = Snapshots::open(&store, &sandbox.work, &["src".into()], &[]).unwrap();
    let first = snapshots.take().unwrap();
    let stored = inodes(&store);
    let work = &format!("A snapshot of {} unchanged files", grouped(count));
    bench.compare(
        Row { work, baseline: "one SHA-256 pass", at_most: Some(1.5) },
        15,
        || timed(|| assert_eq!(snapshots.take().unwrap(), first)),
        || hash_pass(sandbox.work.join("src")),
    );
    assert!(inodes(&store) == stored, "an unchanged candidate was copied");
}

fn inodes(directory: &Utf8Path) -> BTreeSet<u64> {
    let entries = walkdir::WalkDir::new(directory).into_iter();
    entries.map(|entry| entry.unwrap().path().metadata().unwrap().ino()).collect()
}
