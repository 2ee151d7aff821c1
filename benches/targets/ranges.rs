//! A pull request's range, among the stored runs of a busy repository.

use std::fs;

use modelgov::governor::Event;
use modelgov::model::{FileChange, FileState, path_digest};

use crate::adapter;
use crate::harness::{Bench, Row, grouped, peak, time};
use crate::records::{Pattern, hash_pass};

const FILES_PER_RUN: usize = 10;

fn name(file: usize) -> String {
    format!("src/{}/{file}.txt", file % 50)
}

fn state(id: &str) -> FileState {
    FileState::from_git("100644", id).unwrap()
}

pub fn range(bench: &Bench) {
    let (files, runs) = (bench.size(1000, 20), bench.size(10_000, 5));
    let author = adapter::workdir();
    let write_all =
        |text| (0..files).for_each(|file| _ = author.write(name(file), format!("{text} {file}\n")));
    write_all("old");
    author.write("adapter", author.read("adapter") + "[ \"$1\" != work ] || echo done >draft\n");
    author.commit();
    author.git("checkout -qb work");
    time(adapter::run(&author, 1).args(["--run-id", "pattern"]), 0);
    fs::remove_file(author.work.join("draft")).unwrap();
    write_all("new");
    author.commit();

    let diff = author.git("diff --raw --no-abbrev main work");
    let made: Vec<_> = diff
        .lines()
        .map(|line| {
            let fields: Vec<_> = line.split_whitespace().collect();
            FileChange {
                path: path_digest(fields[5]),
                before: state(fields[2]),
                after: state(fields[3]),
            }
        })
        .collect();
    // Each of the other runs made some earlier change, and one in ten of those is to a file of the range.
    let earlier = |number: usize| FileChange {
        path: path_digest(name(number % (10 * files))),
        before: state(&format!("{number:040x}")),
        after: state(&format!("{:040x}", number + 10 * files)),
    };
    let earlier: Vec<_> = (0..runs * FILES_PER_RUN - files).map(earlier).collect();
    let pattern = Pattern::take(&author);
    for (number, change) in
        made.chunks(FILES_PER_RUN).chain(earlier.chunks(FILES_PER_RUN)).enumerate()
    {
        pattern.copy(&adapter::runs_directory(&author), number, |event| {
            if let Event::FilesRecorded(part) = event {
                part.changed = change.into();
            }
        });
    }

    author.git("clone -q --bare . ../remote.git");
    author.modelgov("push ../remote.git").expect(0);
    author.git("clone -q --no-local ../remote.git ../clone");
    author.modelgov("fetch --workdir ../clone").expect(0);

    let mut verify = author.command("verify --workdir ../clone --range origin/main..origin/work");
    let mut git_diff = author.program("git");
    git_diff.args(["-C", "../clone", "diff", "origin/main", "origin/work"]);
    let work = &format!(
        "`verify --range` of {} files among {} stored runs",
        grouped(files),
        grouped(runs)
    );
    let baseline = "one SHA-256 pass over the runs' files, and `git diff`";
    bench.compare(
        Row { work, baseline, at_most: Some(4.0) },
        7,
        || time(&mut verify, 0),
        || hash_pass(adapter::runs_directory(&author)) + time(&mut git_diff, 0),
    );
    bench.memory(work, peak(&verify, 0), None);
}
