//! The runs that are stored, and how each comes about in the newest format.

use std::fs;

use crate::machine::Machine;

pub struct Case {
    pub name: &'static str,
    /// The parts of its workflow.
    pub workflow: &'static [&'static str],
    pub story: fn(&Machine),
}

const STEPS: &str = "tool: claude
check: [adapter, check]
protected: [README]
steps:
  - id: build
    model: sonnet
    workspace: write
    prompt: 'Add a line. {{ feedback }}'
";
/// Goes on from the step of [`STEPS`].
const HELPER: &str = "    helpers: [haiku]\n";
const PROGRAM: &str = "check: [adapter, check]
steps: [{ id: build, command: client, model: sonnet }]
";
const RULES: &str = "models: [sonnet, haiku]
limits: { usd: 2 }
require_evidence: wire
labels: [team]
";
/// Lets the agent signal modelgov.
const UNISOLATED: &str = "run --run-id r1 --isolation none";
const ADAPTER: &str = "schema_version: 1
model_policy:
  mode: explicit
  task: write
  profiles:
    usual: { provider: anthropic, model_id: claude-sonnet-4-5 }
  tasks:
    write:
      roles:
        builder: { profile: usual, reason: It is enough for a draft }
      command: [adapter, work, '{builder.model}']
check: [adapter, check]
metering:
  mode: observed
  reserve: [adapter, reserve]
  usage: [adapter, usage]
";
/// Goes on from [`ADAPTER`]'s `metering`.
const ALLOWANCE: &str = "  call_scope:
    store_dir: ROOT/allowance
    scope: nightly
    max_calls: 9
    phase_limits: { builder: 9 }
    max_usd: 5
";
const WITNESS: &str =
    "witness:\n  anthropic: { url: 'http://provider.invalid', allow_http: true }\n";
const PRICES: &str =
    "prices:\n  sonnet: { input: 3, output: 15 }\n  haiku: { input: 1, output: 5 }\n";
const CAP: &str = "limits: { iterations: 4, usd: 1 }\n";
const TIGHT_CAP: &str = "limits: { iterations: 4, usd: 0.02 }\n";
const STRICT: &str = "metering: { mode: strict }\n";
const SCORE: &str = "candidate: { root: draft, include: [lines] }
score:
  { command: [adapter, score], direction: maximize, min: 0, max: 9, target: 3, min_improvement: 1,
    tolerance: 0, patience: 2 }
";

/// Runs of which the published files are stored.
pub const PUBLISHED: &[Case] = &[
    Case {
        name: "witnessed",
        workflow: &[STEPS, WITNESS, PRICES, CAP],
        story: |it| run(it, "429 broken ask edit", 0),
    },
    Case {
        name: "refused-at-the-cap",
        workflow: &[STEPS, WITNESS, PRICES, TIGHT_CAP],
        story: |it| run(it, "ask 429 broken ask ask", 18),
    },
    Case {
        name: "strict",
        workflow: &[STEPS, WITNESS, PRICES, CAP, STRICT],
        story: |it| run(it, "broken ask edit", 0),
    },
    Case {
        name: "helper",
        workflow: &[STEPS, HELPER, WITNESS, PRICES, CAP],
        story: |it| run(it, "ask helper edit edit", 0),
    },
    Case {
        name: "acknowledged",
        workflow: &[STEPS, PRICES],
        story: |it| {
            run(it, "ask drift", 19);
            it.modelgov("ack --reason 'Nothing was kept'").expect(0);
            it.with_agent("ask edit edit", "run --resume").expect(0);
        },
    },
    Case {
        name: "broken-stream",
        workflow: &[STEPS, WITNESS, CAP],
        story: |it| run(it, "broken ask edit", 0),
    },
    Case {
        name: "terminated",
        workflow: &[STEPS, CAP],
        story: |it| {
            it.with_agent("ask edit TERM", UNISOLATED).expect(40);
            it.with_agent("ask edit", "run --resume").expect(0);
        },
    },
    Case {
        name: "recovered",
        workflow: &[STEPS, WITNESS, PRICES, CAP],
        story: |it| {
            crash(it);
            it.with_agent("ask edit", "run --resume").expect(0);
        },
    },
    Case { name: "scored", workflow: &[ADAPTER, SCORE], story: |it| run(it, "edit", 0) },
    Case {
        name: "continuation",
        workflow: &[STEPS, CAP],
        story: |it| {
            it.with_agent("ask", "run --run-id r1 --failures-cmd false").expect(13);
            it.continue_from("r1");
            it.with_agent("ask edit", "run --run-id r2 --workflow next.yaml").expect(0);
        },
    },
    USAGE_PENDING,
    Case {
        name: "bypassed",
        workflow: &[ADAPTER, WITNESS, PRICES, CAP],
        story: |it| run(it, "429 huge edit edit", 19),
    },
    Case {
        name: "command-step",
        workflow: &[PROGRAM, WITNESS, PRICES, CAP],
        story: |it| run(it, "ask edit edit", 0),
    },
    Case {
        name: "full-isolation",
        workflow: &[STEPS, WITNESS, PRICES, CAP, "isolation: full\n"],
        story: |it| run(it, "ask edit edit", 0),
    },
    Case {
        name: "under-rules",
        workflow: &[STEPS, WITNESS, PRICES],
        story: |it| {
            it.write("rules.yaml", RULES);
            let line = "run --run-id r1 --rules rules.yaml --label team=docs";
            it.with_agent("ask edit edit", line).expect(0);
        },
    },
    Case { name: "exec", workflow: &[], story: |it| exec(it, "anthropic", "ask edit", 0) },
    Case { name: "exec-swapped", workflow: &[], story: |it| exec(it, "anthropic", "ask swap", 19) },
    Case { name: "exec-bedrock", workflow: &[], story: |it| exec(it, "bedrock", "converse", 0) },
];

/// Runs of which the whole machine is stored.
pub const UNFINISHED: &[Case] = &[
    Case { name: "drifted", workflow: &[STEPS, PRICES], story: |it| run(it, "ask drift", 19) },
    USAGE_PENDING,
    Case { name: "killed-step", workflow: &[STEPS, WITNESS, PRICES, CAP], story: crash },
    Case {
        name: "killed-adapter",
        workflow: &[ADAPTER, ALLOWANCE, CAP],
        story: |it| {
            fs::create_dir(it.root.join("allowance")).unwrap();
            crash(it);
        },
    },
    Case {
        name: "unconcluded",
        workflow: &[STEPS, WITNESS, PRICES, CAP],
        story: |it| {
            run(it, "ask edit edit", 0);
            cut_after(it, "launch_ended");
        },
    },
    Case {
        name: "out-of-iterations",
        workflow: &[STEPS, "limits: { iterations: 1, usd: 1 }\n"],
        story: |it| run(it, "ask edit", 12),
    },
    Case {
        name: "iterations-left",
        workflow: &[ADAPTER, SCORE, CAP],
        story: |it| run(it, "edit fail", 40),
    },
];

const USAGE_PENDING: Case = Case {
    name: "usage-pending",
    workflow: &[ADAPTER, CAP],
    story: |it| {
        let result = it.with_agent("edit mute", "run --run-id r1 --json").json();
        assert_eq!(result["accounting"]["dispatch_awaiting_usage"], true, "{result:#}");
    },
};

impl Case {
    /// Lives the story on a new machine that has `binary`.
    pub fn play(&self, binary: &str) -> Machine {
        let mut machine = Machine::new(self.name);
        machine.binary = binary.into();
        machine
            .write("modelgov.yaml", self.workflow.concat().replace("ROOT", machine.root.as_str()));
        machine.write("README", "Two lines will do.\n");
        machine.write("draft/lines", "");
        machine.git("init -q -b main --template=");
        machine.git("config core.logAllRefUpdates false");
        machine.git("add -A");
        machine.git("commit -q -m work");
        (self.story)(&machine);
        machine
    }
}

#[track_caller]
fn run(machine: &Machine, does: &str, code: i32) {
    machine.with_agent(does, "run --run-id r1").expect(code);
}

#[track_caller]
fn exec(machine: &Machine, format: &str, does: &str, code: i32) {
    let flags =
        format!("--model sonnet --budget-usd 1 --upstream {format}=http://{}", machine.proxy);
    machine.with_agent(does, &format!("exec --run-id r1 {flags} -- client")).expect(code);
}

fn crash(machine: &Machine) {
    machine.with_agent("ask edit KILL", UNISOLATED);
    assert!(!machine.kept("r1").join("receipt.json").exists());
}

/// Leaves a finished run as a crash just after its first `event` would have.
fn cut_after(machine: &Machine, event: &str) {
    let kept = machine.kept("r1");
    let ledger = machine.read(kept.join("ledger.jsonl"));
    let at = ledger.find(&format!(r#""event":{{"{event}""#)).unwrap();
    machine.write(kept.join("ledger.jsonl"), &ledger[..=at + ledger[at..].find('\n').unwrap()]);
    fs::remove_file(kept.join("receipt.json")).unwrap();
    fs::remove_dir_all(machine.work.join(".modelgov/runs/r1")).unwrap();
}
