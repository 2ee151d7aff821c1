//! Every speed and memory target, as a ratio to a baseline. `docs/performance.md` has the method.
//!
//! ```text
//! cargo bench                    every group
//! cargo bench -- plan verify     the groups whose names hold one of these words
//! cargo test --bench targets     tiny sizes on the debug binary, to see that each row works
//! ```

#[path = "../../tests/real/provider/mod.rs"]
mod provider;
#[path = "../../tests/real/rig.rs"]
mod rig;
#[path = "../../tests/support/mod.rs"]
mod support;

mod harness;

mod adapter;
mod agents;
mod allowance;
mod children;
mod commands;
mod exec;
mod files;
mod isolation;
mod ranges;
mod records;
mod terminal;
mod traffic;
mod witness;

use std::ffi::OsString;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Instant;

use harness::Bench;

type Group = (&'static str, fn(&Bench));

const GROUPS: &[Group] = &[
    ("plan", commands::plan),
    ("iterations", children::iterations),
    ("output", children::output),
    ("claude", agents::claude),
    ("streams", agents::streams),
    ("commands", commands::fixed),
    ("sized-commands", commands::sized),
    ("verify", records::verify),
    ("runs", records::many_runs),
    ("spend", records::spend),
    ("range", ranges::range),
    ("snapshot", files::snapshot),
    ("read-only", files::read_only),
    ("large-repository", files::large_repository),
    ("claims", allowance::claims),
    ("nginx", witness::nginx),
    ("first-token", witness::first_token),
    ("full-request", isolation::request),
    ("large-requests", witness::large_requests),
    ("exec-start", exec::start_and_exit),
    ("exec-memory", exec::memory),
    ("exec-keystroke", terminal::keystroke),
    ("flat", children::flat),
];

fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    if arguments.first().is_some_and(|first| first == harness::METER) {
        return harness::meter(&arguments[1..]);
    }
    if arguments.first().is_some_and(|first| first == isolation::CLIENT) {
        return isolation::client();
    }
    let (flags, words): (Vec<_>, Vec<_>) =
        arguments.iter().filter_map(|word| word.to_str()).partition(|word| word.starts_with('-'));
    let is_wanted = |name: &str| words.is_empty() || words.iter().any(|word| name.contains(word));
    let groups: Vec<_> = GROUPS.iter().filter(|(name, _)| is_wanted(name)).collect();
    if groups.is_empty() {
        let names: Vec<_> = GROUPS.iter().map(|(name, _)| *name).collect();
        eprintln!("no group matches; they are: {}", names.join(", "));
        return ExitCode::FAILURE;
    }

    // `cargo bench` passes `--bench`, and `cargo test` does not.
    let bench = Bench::new(!flags.contains(&"--bench"));
    // A group may start this program again, inside a network namespace.
    let outermost = !flags.contains(&"--no-heading");
    if outermost && !bench.small {
        build_as_shipped();
    }
    if outermost {
        harness::print_heading();
    }
    for (name, group) in groups {
        let started = Instant::now();
        // One broken group should not cost the minutes that the others take.
        if catch_unwind(AssertUnwindSafe(|| group(&bench))).is_err() {
            bench.fail();
        }
        if outermost {
            eprintln!("({name} took {:.0?})", started.elapsed());
        }
    }
    bench.exit_code()
}

/// Puts the binary that users get in place of the one that `cargo bench` built. That one also has
/// the features of the dev-dependencies, such as regex's Unicode tables, which slow its start.
fn build_as_shipped() {
    let target = Path::new(support::BINARY).ancestors().nth(2).expect("it is in target/release");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--release", "--locked", "--target-dir"]).arg(target);
    // Build scripts watch what cargo sets for a running benchmark, and would build everything again.
    for (name, _) in std::env::vars_os() {
        let set_by_cargo = ["CARGO_PKG_", "CARGO_MANIFEST_"];
        if set_by_cargo.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    assert!(cargo.current_dir(support::PROJECT).status().expect("cargo starts").success());
    // `cargo install` copies the file. As the linker leaves it in the page cache, it loads more slowly.
    let copy = Path::new(support::BINARY).with_extension("installed");
    std::fs::copy(support::BINARY, &copy).expect("the binary is copied");
    std::fs::rename(copy, support::BINARY).expect("the copy takes its place");
}
