//! What the loop adds to the children that it runs.

use std::fs::File;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use modelgov::governor::Event;
use modelgov::model::Reason;

use crate::adapter;
use crate::harness::{Bench, MEGABYTE, Row, grouped, megabytes, peak, time, timed};
use crate::records::moments;
use crate::support::Sandbox;

/// How many iterations make one timing in [`flat`].
const STRETCH: usize = 100;

fn red_loop(sandbox: &Sandbox, iterations: usize) -> Command {
    sandbox.command(&format!("run --exec true --check false --max-iterations {iterations}"))
}

fn out_of_iterations() -> i32 {
    Reason::MaxIterationsReached.exit_code().into()
}

pub fn iterations(bench: &Bench) {
    let sandbox = Sandbox::new();
    let count = bench.size(400, 5);
    let mut log = File::create(sandbox.root.join("log")).unwrap();
    let mut bare_iteration = || {
        for script in ["true", "false"] {
            sandbox.program("/bin/sh").args(["-c", script]).process_group(0).output().unwrap();
        }
        log.write_all(&[b'x'; 800]).unwrap();
        log.sync_data().unwrap();
    };
    for (level, at_most) in [("none", 1.1), ("basic", 1.15)] {
        let work = &format!(
            "{count} iterations of `--exec true --check false` under `isolation: {level}`, start to receipt"
        );
        if !is_possible(&sandbox, level) {
            bench.skip(work, "user namespaces");
            continue;
        }
        let baseline = "two piped spawns and one `fdatasync` for each";
        bench.compare(
            Row { work, baseline, at_most: Some(at_most) },
            11,
            || time(red_loop(&sandbox, count).args(["--isolation", level]), out_of_iterations()),
            || timed(|| (0..count).for_each(|_| bare_iteration())),
        );
    }
    launch_under_full(bench);
}

/// One launch, so that it bears the whole cost of making and ending the namespaces.
fn launch_under_full(bench: &Bench) {
    let (sandbox, work) = (Sandbox::new(), "A run of one command step under `isolation: full`");
    if !is_possible(&sandbox, "full") {
        return bench.skip(work, "user namespaces");
    }
    sandbox.write("modelgov.yaml", "steps: [{ id: one, command: 'true' }]");
    let run = |level| time(sandbox.command("run --isolation").arg(level), 0);
    bench.settle();
    let pairs: Vec<_> = (0..bench.size(41, 1)).map(|_| (run("full"), run("none"))).collect();
    bench.excess(work, "under `none`", &pairs, Duration::from_millis(10));
}

fn is_possible(sandbox: &Sandbox, level: &str) -> bool {
    let refused = i32::from(Reason::WorkspaceInvalid.exit_code());
    sandbox.modelgov(&format!("run --check true --isolation {level}")).code != refused
}

pub fn output(bench: &Bench) {
    let sandbox = Sandbox::new();
    let bytes = bench.size(1000, 5) as u64 * MEGABYTE;
    let flood = format!("yes 'a line of output' | head -c {bytes}");
    for (child, flags) in [
        ("A work command", ["--exec", &flood, "--check", "true"]),
        ("A check", ["--exec", "true", "--check", &flood]),
    ] {
        let work = format!("{child} that prints {}", megabytes(bytes));
        bench.memory(&work, peak(sandbox.command("run").args(flags), 0), Some(32 * MEGABYTE));
    }
}

/// Compares the end of one long run with short runs that follow it at once.
pub fn flat(bench: &Bench) {
    let sandbox = Sandbox::new();
    let run = |id: &str, iterations| {
        let peak = peak(red_loop(&sandbox, iterations).args(["--run-id", id]), out_of_iterations());
        (peak, stretches(&sandbox, id))
    };
    bench.settle();
    let long = bench.size(100_000, 2 * STRETCH);
    let (long_peak, long_stretches) = run("long", long);
    let short: Vec<_> = (0..bench.size(21, 1)).map(|n| run(&format!("s{n}"), STRETCH)).collect();

    let last = long_stretches.into_iter().rev();
    let pairs: Vec<_> = last.zip(short.iter().map(|(_, stretches)| stretches[0])).collect();
    let (long, baseline) = (grouped(long), format!("A run of {STRETCH} iterations"));
    let work = format!("{STRETCH} iterations at the end of {long}");
    bench.ratio(Row { work: &work, baseline: "a run's first", at_most: Some(1.25) }, &pairs);
    let short_peak = short.iter().map(|(peak, _)| *peak).max().unwrap();
    bench.memory(&baseline, short_peak, None);
    bench.memory(&format!("A run of {long} iterations"), long_peak, Some(short_peak * 5 / 4));
}

/// How long each stretch of a run's iterations took, by the clock in its ledger.
fn stretches(sandbox: &Sandbox, id: &str) -> Vec<Duration> {
    let run = adapter::runs_directory(sandbox).join(id);
    let starts = moments(&run, |event| matches!(event, Event::IterationStarted { .. }));
    starts.chunks_exact(STRETCH).map(|stretch| stretch[STRETCH - 1] - stretch[0]).collect()
}
