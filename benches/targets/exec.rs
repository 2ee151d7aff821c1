//! What `exec` adds to a program's start and exit, and its memory over a long session.

use std::{thread, time::Duration};

use crate::harness::{Bench, MEGABYTE, Row, grouped, peak, time};
use crate::support::{Sandbox, wait_until};
use crate::traffic::{self, Client};

const CONNECTIONS: usize = 8;

/// With the default upstreams, as in a shell alias. The program sends nothing to them.
pub fn start_and_exit(bench: &Bench) {
    let sandbox = Sandbox::new();
    sandbox.modelgov("key new").expect(0);
    let mut bare = sandbox.program(sandbox.bin.join("true").as_str());
    let mut wrapped = sandbox.command("exec -- true");
    let mut pair = || {
        let added = time(&mut wrapped, 0).saturating_sub(time(&mut bare, 0));
        (added, Duration::from_millis(10))
    };
    bench.settle();
    let pairs: Vec<_> = (0..=bench.size(101, 1)).map(|_| pair()).collect();
    let row = Row {
        work: "Time that `exec` adds to a program's start and exit, outside git",
        baseline: "a fixed allowance",
        at_most: Some(1.0),
    };
    bench.ratio(row, &pairs[1..]);
}

pub fn memory(bench: &Bench) {
    let upstream = traffic::upstream();
    let (few, many) = (bench.size(10_000, CONNECTIONS), bench.size(100_000, 2 * CONNECTIONS));
    let flat = session(&upstream, few) + MEGABYTE;
    let work = format!("An `exec` of {} requests, against a tenth of them and 1 MB", grouped(many));
    bench.memory(&work, session(&upstream, many), Some(flat));
}

/// The peak of an `exec` whose program waits while `requests` go through its witness.
fn session(upstream: &str, requests: usize) -> u64 {
    /// Ends the program, even if a request fails.
    struct Ending<'a>(&'a Sandbox);

    impl Drop for Ending<'_> {
        fn drop(&mut self) {
            _ = std::fs::remove_file(self.0.work.join("url"));
        }
    }

    let sandbox = Sandbox::new();
    let flags =
        format!("--model sonnet --budget-usd 1000000 --upstream anthropic=http://{upstream}");
    let mut exec = sandbox.command(&format!("exec {flags} -- sh -c"));
    exec.arg("echo $ANTHROPIC_BASE_URL >draft; mv draft url; while [ -e url ]; do sleep 0.2; done");
    thread::scope(|scope| {
        let (running, ending) = (scope.spawn(|| peak(&exec, 0)), Ending(&sandbox));
        wait_until("the program starts", || sandbox.exists("url"));
        Client::connect(sandbox.read("url").trim(), CONNECTIONS).time(requests / CONNECTIONS);
        drop(ending);
        running.join().unwrap()
    })
}
