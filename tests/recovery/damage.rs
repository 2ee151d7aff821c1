//! Ledgers that are torn, altered or cannot be written.

use std::fs;

use modelgov::model::Digest;

use crate::{
    events,
    project::{COST, CRASH, Project, Work, on_both},
    support::{BINARY, Finish},
};

/// A run that crashed in its second iteration, and would pass in its third.
fn crashed() -> (Project, camino::Utf8PathBuf) {
    let project = Project::new(Work::Adapter, "");
    project.attempts(&["1", "", "9 pass"]);
    project.on("exec.2", CRASH);
    project.run_until_crash("");
    let ledger = project.kept("crashed").join("ledger.jsonl");
    (project, ledger)
}

#[test]
fn a_torn_last_line_is_set_aside_and_recorded() {
    for torn in [r#"{"seq":99,"pre"#, "\0\0\0\0"] {
        let (project, ledger) = crashed();
        project.write(&ledger, project.read(&ledger) + torn);
        let said = project.run("--resume", "0").stderr;
        let aside = said.split_whitespace().find(|word| word.contains("/torn-")).expect(&said);
        assert_eq!(project.read(aside), torn);
        let (_, resumed) =
            events(&project.read(&ledger)).into_iter().find(|it| it.0 == "resumed").unwrap();
        assert_eq!(resumed["torn"]["sha256"], Digest::of(torn).to_string());
    }
}

#[test]
fn any_other_damage_is_refused_with_its_place_and_nothing_is_changed() {
    let (project, path) = crashed();
    let ledger = project.read(&path);
    let lines: Vec<_> = ledger.split_inclusive('\n').collect();
    let with = |at: usize, line: &str| [&lines[..at], &[line], &lines[at + 1..]].concat().concat();
    let usage = events(&ledger).iter().position(|(name, _)| name == "usage_reported").unwrap();
    for (damaged, line) in [
        (with(3, ""), 4),
        (with(3, "\0\0\0\n"), 4),
        (with(3, &lines[3].repeat(2)), 5),
        (with(usage, &lines[usage].replace("250000", "1")), usage + 2),
        (ledger.clone() + "{}\n", lines.len() + 1),
    ] {
        project.write(&path, &damaged);
        project.modelgov("run --resume").expect(13).says([&format!("line {line}")]);
        assert_eq!(project.read(&path), damaged);
    }
    assert_eq!(project.paid().len(), 2);
}

#[test]
fn a_ledger_that_is_rolled_back_or_removed_does_not_give_the_budget_back() {
    let project = Project::new(Work::Adapter, "");
    project.run("--run-id r --max-iterations 2", "12 max_iterations_reached");
    let kept = project.kept("r");
    let ledger = project.read(kept.join("ledger.jsonl"));
    fs::remove_file(kept.join("receipt.json")).unwrap();
    for records in [2, 0] {
        let start: String = ledger.split_inclusive('\n').take(records).collect();
        project.write(kept.join("ledger.jsonl"), start);
        project.modelgov("run --resume --max-iterations 2").expect(13);
    }
    fs::remove_file(kept.join("ledger.jsonl")).unwrap();
    project.modelgov("run --resume --max-iterations 2").expect(13);
    assert_eq!(project.paid().len(), 2);
}

#[test]
fn a_full_disk_stops_the_run_before_the_next_spend() {
    for blocks in 4..16 {
        on_both("", |project| {
            project.on("exec", "echo $n >draft/state; [ $n -lt 6 ] || echo pass >draft/state");
            // With the signal ignored, a write past the limit fails as it does on a full disk.
            let limited =
                format!("trap '' XFSZ; ulimit -f {blocks}; exec {BINARY} run --run-id full");
            project.program("sh").args(["-c", &limited]).finish().expect(50).says(["ledger.jsonl"]);
            let events = events(&project.read(project.kept("full").join("ledger.jsonl")));
            let recorded = events.iter().filter(|(name, _)| name == "launch_started").count();
            assert!(project.paid().len() <= recorded);

            let accounting = &project.run("--resume", "0").json()["accounting"];
            let booked = accounting["total_microusd"].as_u64();
            assert!(booked.is_none_or(|booked| booked == COST * project.paid().len() as u64));
        });
    }
}
