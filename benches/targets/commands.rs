//! Starting up, and every command that has no row elsewhere.

use std::process::Command;
use std::time::Duration;

use crate::adapter;
use crate::harness::{Bench, Row, grouped, time};
use crate::support::{Finish, Sandbox};

const EMPTY: &str = "an empty Rust program";

/// An empty program, built as the release binary is.
fn empty_program(sandbox: &Sandbox) -> Command {
    let source = sandbox.write(sandbox.root.join("empty.rs"), "fn main() {}\n");
    let program = sandbox.root.join("empty");
    let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
    rustc.args(["-O", "-Clto", "-Cpanic=abort", "-Cstrip=symbols", "-o"]).args([&program, &source]);
    rustc.finish().expect(0);
    sandbox.program(program.as_str())
}

/// A workdir whose workflow builds, tests and reviews, `rounds` times over.
fn steps(rounds: usize) -> Sandbox {
    let mut workflow = "\
tool: claude
aliases:
  strong: { claude: { model: opus, effort: high } }
  fast: { claude: haiku }
defaults: { model: fast }
check: [test, -e, done]
protected: ['tests/**', Cargo.toml]
limits: { iterations: 5, usd: 10, timeout: 2h, command_timeout: 30m }
steps:
"
    .to_owned();
    for n in 0..rounds {
        workflow += &format!(
            "  - id: build{n}
    workspace: write
    prompt: 'Make the tests of part {n} pass. Last time: {{{{ feedback }}}}'
  - id: test{n}
    command: test -e part{n}
  - id: review{n}
    model: strong
    gate: true
    prompt: 'Review this change: {{{{ diff }}}}'
"
        );
    }
    let sandbox = Sandbox::new();
    sandbox.write("modelgov.yaml", workflow);
    sandbox.script(sandbox.bin.join("claude"), "echo 2.1.0");
    sandbox.commit();
    sandbox
}

/// A workdir whose dollar cap rests on the list prices of four models.
fn listed() -> Sandbox {
    let sandbox = Sandbox::new();
    let workflow = "\
steps:
  - { id: build, tool: codex, model: gpt-5.5, workspace: write, prompt: Make the tests pass }
  - { id: test, command: test -e done }
  - { id: review, tool: gemini, model: pro, gate: true, prompt: 'Review this change: {{ diff }}' }
limits: { usd: 10 }
";
    sandbox.write("modelgov.yaml", workflow);
    sandbox
}

/// A workdir with 1,000 steps, each of which needs the `needs` before it.
fn needy(needs: usize) -> Sandbox {
    let steps = (0..1000_usize).map(|n| {
        let needs = (n.saturating_sub(needs)..n).map(|need| format!("s{need}"));
        format!("- {{ id: s{n}, command: a, needs: [{}] }}\n", Vec::from_iter(needs).join(","))
    });
    let sandbox = Sandbox::new();
    sandbox.write("modelgov.yaml", format!("steps:\n{}", String::from_iter(steps)));
    sandbox
}

pub fn plan(bench: &Bench) {
    let policy = adapter::workdir();
    let mut empty = empty_program(&policy);
    for (sandbox, what, at_most) in [
        (&policy, "a two-role policy", Some(1.8)),
        (&steps(1), "3 steps", Some(1.8)),
        (&listed(), "3 steps on list prices", Some(2.5)),
        (&steps(10), "30 steps", None),
        (&steps(80), "240 steps", None),
    ] {
        let mut plan = sandbox.command("models plan");
        let row = Row { work: &format!("`models plan` of {what}"), baseline: EMPTY, at_most };
        bench.compare(row, 301, || time(&mut plan, 0), || time(&mut empty, 0));
    }
    let sandboxes = [needy(90), needy(9)];
    let [mut many, mut few] = sandboxes.each_ref().map(|sandbox| sandbox.command("models plan"));
    let work = "`models plan` of 1,000 steps with 90 `needs` each";
    let row = Row { work, baseline: "with 9 each", at_most: Some(10.0) };
    bench.compare(row, 21, || time(&mut many, 0), || time(&mut few, 0));
}

/// Commands whose work has no size.
pub fn fixed(bench: &Bench) {
    let sandbox = steps(1);
    let mut empty = empty_program(&sandbox);
    let mut measure = |line: &str, pairs, made: Option<&str>| {
        let work = || {
            // It may not be there the first time.
            made.inspect(|path| _ = std::fs::remove_file(sandbox.work.join(path)));
            time(&mut sandbox.command(line), 0)
        };
        let row = Row { work: &format!("`{line}`"), baseline: EMPTY, at_most: None };
        bench.compare(row, pairs, work, || time(&mut empty, 0));
    };
    measure("key new", 51, Some("../home/.config/modelgov/key.pem"));
    for line in ["key show", "--help", "schema workflow", "completions bash"] {
        measure(line, 51, None);
    }
    measure("init", 51, Some("modelgov.yaml"));
    measure("demo", 5, None);
}

/// Ten times the input may take ten times as long, and no more.
pub fn tenfold(
    bench: &Bench,
    (line, unit, usual): (&str, &str, usize),
    pairs: usize,
    measure: impl Fn(bool) -> Duration,
) {
    let work = &format!("`{line}`, {} {unit}", grouped(usual * 10));
    let row = Row { work, baseline: &format!("{} {unit}", grouped(usual)), at_most: Some(10.0) };
    bench.compare(row, pairs, || measure(true), || measure(false));
}

/// Commands at a usual size and at ten times that.
pub fn sized(bench: &Bench) {
    let on = |both: &[Sandbox; 2], line, unit, usual| {
        let measure = |large| time(&mut both[usize::from(large)].command(line), 0);
        tenfold(bench, (line, unit, usual), 11, measure);
    };
    on(&[steps(1), steps(10)], "doctor", "steps", 3);

    let usual = bench.size(10, 1);
    let finished = [usual, usual * 10].map(|iterations| {
        let sandbox = adapter::workdir();
        time(&mut adapter::run(&sandbox, iterations), 0);
        sandbox
    });
    for line in ["verify", "report", "attest", "attest --verify", "replay", "run --resume"] {
        on(&finished, line, "iterations", usual);
    }
    tenfold(bench, ("ack", "iterations", usual), 3, |large| {
        let sandbox = adapter::workdir();
        let iterations = if large { usual * 10 } else { usual };
        time(adapter::run(&sandbox, iterations).env("SERVED", "another"), 19);
        time(&mut sandbox.command("ack --reason seen"), 0)
    });

    let calls = bench.size(1000, 4);
    let long = [calls, calls * 10].map(|calls| {
        let sandbox = adapter::workdir();
        let enough = |iterations, _| iterations * 2 >= calls as u64;
        let (directory, _) = adapter::long_run(&sandbox, enough);
        (sandbox, directory)
    });
    for line in ["report --json", "report --format markdown", "report --html page.html"] {
        let measure = |large| {
            let (sandbox, directory) = &long[usize::from(large)];
            time(sandbox.command(line).arg(directory), 0)
        };
        tenfold(bench, (line, "calls", calls), 11, measure);
    }
}
