//! What `full` isolation adds to a request. The client must run inside, so it is this program again.

use std::{env, process::ExitCode, time::Duration};

use crate::harness::{Bench, Row};
use crate::support::{Finish, Sandbox};
use crate::traffic::{self, Client};

/// The argument that makes this program the client.
pub const CLIENT: &str = "--client";

pub fn request(bench: &Bench) {
    let (sandbox, upstream) = (Sandbox::new(), traffic::upstream());
    let (program, requests) = (env::current_exe().unwrap(), bench.size(1000, 5).to_string());
    let median = |level: &str| {
        let flags = format!("--isolation {level} --upstream anthropic=http://{upstream}");
        let mut exec = sandbox.command(&format!("exec {flags} --"));
        // Under `full`, a path in a variable stays in sight even if it is a temporary one.
        exec.arg(&program).arg(CLIENT).env("BENCHMARK", &program).env("REQUESTS", &requests);
        let output = exec.env("ANTHROPIC_API_KEY", "dummy-key").finish().expect(0);
        Duration::from_nanos(output.stdout.trim().parse().unwrap())
    };
    let round = |_| (median("full").saturating_sub(median("none")), Duration::from_micros(200));
    bench.settle();
    let rounds: Vec<_> = (0..=bench.size(11, 1)).map(round).collect();
    let row = Row {
        work: "Median latency that `full` isolation adds to a 52 KB request through the witness",
        baseline: "a fixed allowance",
        at_most: Some(1.0),
    };
    bench.ratio(row, &rounds[1..]);
}

/// Prints the median time of a request, in nanoseconds.
pub fn client() -> ExitCode {
    let [url, key, requests] =
        ["ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "REQUESTS"].map(|name| env::var(name).unwrap());
    let mut client = Client::connect(&url, 1).with_key(&key);
    let mut timings: Vec<_> = (0..requests.parse().unwrap()).map(|_: u32| client.time(1)).collect();
    timings.sort_unstable();
    println!("{}", timings[timings.len() / 2].as_nanos());
    ExitCode::SUCCESS
}
