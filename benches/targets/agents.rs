//! Prompt steps: the real Claude Code against a scripted provider, and very large streams.

use std::time::Duration;

use camino::Utf8Path;
use modelgov::governor::Event;
use serde_json::{Value, json};

use crate::adapter;
use crate::harness::{Bench, MEGABYTE, Row, megabytes, peak, time};
use crate::records::moments;
use crate::rig::{self, Rig};
use crate::support::{PROJECT, Sandbox};

const MODEL: &str = "claude-sonnet-5-6";

fn one_step(sandbox: &Sandbox) {
    let workflow = format!("tool: claude\nsteps:\n  - {{ id: ask, model: {MODEL}, prompt: go }}\n");
    sandbox.write("modelgov.yaml", workflow);
    sandbox.commit();
}

pub fn claude(bench: &Bench) {
    let work = "A governed Claude Code step";
    if !cfg!(target_os = "linux") || !Utf8Path::new(PROJECT).join(".tools/agents/pinned").exists() {
        return bench.skip(work, "Linux and `.ci/install/agents.sh`");
    }
    if let Some(mut again) = rig::again_offline() {
        again.args(["claude", "--no-heading"]).args((!bench.small).then_some("--bench"));
        return if again.status().unwrap().success() {
        } else {
            bench.fail()
        };
    }
    let rig = Rig::new();
    one_step(&rig);
    let mut bare = rig.connect(rig.program("claude"));
    bare.args(["-p", "go", "--output-format", "stream-json", "--verbose", "--model", MODEL]);
    let baseline = "the bare CLI";
    let step = || {
        time(&mut rig.command("run"), 0);
        latest_iteration(&rig)
    };
    bench.compare(Row { work, baseline, at_most: Some(1.05) }, 21, step, || time(&mut bare, 0));
    let row = Row { work: "A run of that one step, start to receipt", baseline, at_most: None };
    bench.compare(row, 11, || time(&mut rig.command("run"), 0), || time(&mut bare, 0));
}

/// The latest run's one iteration, by its ledger: the launch, its records and the guards around it.
fn latest_iteration(sandbox: &Sandbox) -> Duration {
    let runs = adapter::runs_directory(sandbox).read_dir_utf8().unwrap();
    let latest = runs.map(|entry| entry.unwrap().into_path()).max().unwrap();
    let is_edge =
        |event: &Event| matches!(event, Event::IterationStarted { .. } | Event::IterationEnded(_));
    let [start, end] = moments(&latest, is_edge)[..] else { panic!("it has other iterations") };
    end - start
}

/// A workdir whose `claude` prints about `bytes`, in tool results of `event` bytes each.
fn talkative(bytes: u64, event: u64) -> Sandbox {
    let said = |kind, block: Value| {
        let usage = json!({ "input_tokens": 100, "output_tokens": 20 });
        let message = json!({ "id": "m", "model": MODEL, "content": [block], "usage": usage });
        format!("{}\n", json!({ "type": kind, "message": message }))
    };
    let content = "a \"line\" of a file\n".repeat(event as usize / 22);
    let turn = said("assistant", json!({ "type": "tool_use", "name": "Read" }))
        + &said("user", json!({ "type": "tool_result", "content": content }));
    let batch = bytes.min(MEGABYTE).max(event);
    let result = json!({ "type": "result", "subtype": "success", "result": "done" });

    let sandbox = Sandbox::new();
    let turns = sandbox.write(sandbox.root.join("turns"), turn.repeat((batch / event) as usize));
    let batches = format!("'{turns}' ").repeat((bytes / batch) as usize);
    sandbox.script(sandbox.bin.join("claude"), &format!("cat {batches}\necho '{result}'"));
    one_step(&sandbox);
    sandbox
}

pub fn streams(bench: &Bench) {
    let run = |sandbox: &Sandbox| time(&mut sandbox.command("run"), 0);
    let bytes = bench.size(1000, 10) as u64 * MEGABYTE;
    let [long, tenth] = [bytes, bytes / 10].map(|bytes| talkative(bytes, 4000));
    let work = &format!("A stream of {}", megabytes(bytes));
    let row = Row { work, baseline: "ten times a tenth of it", at_most: Some(1.25) };
    bench.compare(row, 3, || run(&long), || run(&tenth) * 10);
    bench.memory(work, peak(&long.command("run"), 0), Some(32 * MEGABYTE));

    let bytes = bench.size(50, 1) as u64 * MEGABYTE;
    let [one, ten] = [bytes, bytes / 10].map(|event| talkative(bytes, event));
    let work = &format!("One event of {}", megabytes(bytes));
    let row = Row { work, baseline: "the same bytes in ten events", at_most: Some(1.25) };
    bench.compare(row, 11, || run(&one), || run(&ten));
    bench.memory(work, peak(&one.command("run"), 0), None);
}
