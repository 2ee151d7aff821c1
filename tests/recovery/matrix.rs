//! A crash at any instant: after each record, inside records, and SIGKILL at seeded moments.

use std::{
    collections::BTreeSet,
    process::Stdio,
    thread,
    time::{Duration, Instant},
};

use modelgov::model::Digest;

use crate::{
    cut, events,
    project::{CANDIDATE, COST, Project, Work, score},
    support::Finish,
};

const RUN: &str = "run --json --run-id crashed";

/// A run whose first attempt falls short, and whose later ones succeed.
fn project(kind: Work) -> Project {
    let steps = "  - { id: note, command: 'echo >>../noted' }\n  - { id: review, model: opus, prompt: review }\n";
    let steps = if kind == Work::Steps { steps } else { "" };
    let score = score("direction: maximize, tolerance: 0, patience: 9");
    let project = Project::new(kind, &format!("{steps}{score}{CANDIDATE}protected: [tests]"));
    project.write("tests/a", "");
    project.write("../noted", "");
    project.attempts(&["7 pass"]);
    project.on("exec", r#"[ "$prompt" = review ] || echo 9.$n pass >draft/state"#);
    project
}

/// A number below `bound` that depends only on `seed`.
fn seeded(seed: usize, bound: usize) -> usize {
    let bytes = *Digest::of(seed.to_string()).as_bytes().first_chunk().unwrap();
    u32::from_le_bytes(bytes) as usize % bound
}

/// Resumes the run, and checks that nothing was paid twice, forgotten or left unsigned.
fn resume(project: &Project) {
    let mut output = project.modelgov(&format!("{RUN} --resume"));
    if output.stdout.contains("there is no run") {
        assert!(project.paid().is_empty());
        output = project.modelgov(RUN);
    }
    let accounting = &output.expect(0).json()["accounting"];
    let paid = project.paid();
    let events = events(&project.read(".modelgov/runs/crashed/ledger.jsonl"));

    let booked = accounting["total_microusd"].as_u64();
    let spent = COST * paid.len() as u64;
    assert!(accounting["total_calls"].as_u64().unwrap() >= paid.len() as u64, "{accounting}");
    if project.kind == Work::Adapter {
        assert_eq!(booked, Some(spent));
        assert_eq!(
            BTreeSet::from_iter(&paid).len(),
            paid.len(),
            "an iteration ran twice: {paid:?}"
        );
    } else {
        // What an interrupted agent spent is unknown, and must be booked as that.
        assert!(booked.is_none_or(|booked| booked >= spent), "{accounting}");
        assert!(accounting["settled_microusd"].as_u64().unwrap() + COST >= spent, "{accounting}");
    }

    let (mut finished, mut commands) = (BTreeSet::new(), 0);
    for (name, body) in &events {
        match &**name {
            "iteration_started" => finished.clear(),
            "step_ended" => assert!(finished.insert(body["step"].as_str())),
            "launch_started" if project.kind == Work::Steps => {
                let kind = &body["kind"];
                let step = kind.get("prompt").unwrap_or(&kind["command"])["step"].as_str();
                assert!(step.is_some() && !finished.contains(&step), "{step:?} ran twice");
                commands += usize::from(step == Some("note"));
            }
            _ => {}
        }
    }
    assert!(project.read("../noted").len() <= commands);
    assert!(project.state().starts_with('9'));
    project.modelgov("verify --allow-recovered --allow-unverified").expect(0);
}

/// Cuts a finished run's ledger, and takes back the launches that the cut comes before.
fn cut_and_resume(kind: Work, place: impl Fn(&str) -> Option<usize>) -> bool {
    let project = project(kind);
    project.modelgov(RUN).expect(0);
    let ledger = project.read(".modelgov/runs/crashed/ledger.jsonl");
    let Some(length) = place(&ledger) else { return false };
    println!("cut at byte {length}, after: {}", ledger[..length].lines().last().unwrap_or(""));
    cut(&project, length);

    let events = events(&ledger[..length]);
    let launches = events.iter().filter(|(name, _)| name == "launch_started");
    let (commands, paid): (Vec<_>, Vec<_>) =
        launches.partition(|(_, it)| it["kind"].get("command").is_some());
    let paid: String = project.read("../paid").split_inclusive('\n').take(paid.len()).collect();
    let states = ["1 red", "7 pass"];
    if let Some(state) = states.get(paid.lines().filter(|it| *it != "review").count()) {
        project.write("draft/state", format!("{state}\n"));
    }
    project.write("../paid", paid);
    project.write("../noted", "\n".repeat(commands.len()));
    resume(&project);
    true
}

fn cut_everywhere(kind: Work) {
    let after = |record| move |ledger: &str| Some(ledger.match_indices('\n').nth(record)?.0 + 1);
    let records = (0..).take_while(|&record| cut_and_resume(kind, after(record))).count();
    assert!(records > 15, "only {records} records");
    for seed in 0..15 {
        cut_and_resume(kind, |ledger| Some(seeded(seed, ledger.len())));
    }
}

#[test]
fn an_adapters_ledger_may_be_cut_after_any_record_or_inside_one() {
    cut_everywhere(Work::Adapter);
}

#[test]
fn a_ledger_of_steps_may_be_cut_after_any_record_or_inside_one() {
    cut_everywhere(Work::Steps);
}

/// Kills 100 runs, each at a seeded share of the time that a whole run takes.
fn kill_anywhere(kind: Work) {
    let (mut whole, mut cut_short) = (Duration::MAX, 0);
    for seed in 0..100 {
        if seed % 20 == 0 {
            let (timed, started) = (project(kind), Instant::now());
            timed.command(RUN).finish().expect(0);
            whole = started.elapsed();
        }
        let project = project(kind);
        let mut run = project.command(RUN);
        let mut run = run.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        thread::sleep(whole * seeded(seed, 1000) as u32 / 1000);
        run.kill().unwrap();
        let said = run.wait_with_output().unwrap();
        println!("seed {seed}:\n{}", String::from_utf8_lossy(&said.stderr));
        cut_short += usize::from(said.stdout.is_empty() && !project.paid().is_empty());
        resume(&project);
    }
    assert!(cut_short >= 10, "only {cut_short} runs were killed in the middle of their work");
}

#[test]
fn an_adapters_run_may_be_killed_at_any_moment() {
    kill_anywhere(Work::Adapter);
}

#[test]
fn a_run_of_steps_may_be_killed_at_any_moment() {
    kill_anywhere(Work::Steps);
}
