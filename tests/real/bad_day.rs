//! Each agent CLI, on the workflow that `init` writes, fixes a failing test while its provider fails.
//! Wherever the bare tool finishes, the governed one does, and what is booked is what was used.

use std::{os::unix::fs::symlink, process::Stdio, sync::Mutex, thread, time::Duration};

use modelgov::model::{ListPrice, Rates};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::{
    provider::{Charge, Trouble, Turn},
    rig::{Rig, offline},
    support::{Finish, Output},
};

const TROUBLES: [Trouble; 6] = [
    Trouble::Stalled(Duration::from_secs(5)),
    Trouble::Status(429),
    Trouble::Status(500),
    Trouble::Status(529),
    Trouble::ErrorInStream,
    Trouble::Dropped,
];

struct Tool {
    /// The flags of `init`.
    init: &'static str,
    /// The same work without modelgov.
    bare: &'static str,
}

const CLAUDE: Tool =
    Tool { init: "--tool claude", bare: "claude --model sonnet --permission-mode acceptEdits -p" };
const CODEX: Tool =
    Tool { init: "--tool codex", bare: "codex exec --sandbox workspace-write --model gpt-5.5" };
const OPENCODE: Tool = Tool {
    init: "--tool opencode --model anthropic/claude-sonnet-4-6",
    bare: "opencode run --title t --model anthropic/claude-sonnet-4-6",
};
const GEMINI: Tool = Tool {
    init: "--tool gemini",
    bare: "gemini --skip-trust --approval-mode auto_edit --model pro -p",
};

/// A project whose `make test` fails. The model takes a note, and then meets these troubles.
fn project(troubles: &[Trouble]) -> Rig {
    let rig = Rig::new();
    symlink(which::which("make").expect("make is installed"), rig.bin.join("make")).unwrap();
    rig.write("Makefile", "test:\n\tsh tests/sum.sh\n");
    rig.write("tests/sum.sh", "test \"$(sh sum.sh 2 2)\" = 4\n");
    rig.write("sum.sh", "echo $(($1 - $2))\n");
    rig.commit();
    if troubles.contains(&TROUBLES[0]) {
        // So that one tool gives a stall up by itself. The others wait for minutes.
        let settings = rig.home.join(".codex/config.toml");
        rig.write(&settings, rig.read(&settings) + "stream_idle_timeout_ms = 3000\n");
    }
    rig.provider.script([Turn::write(rig.work.join("NOTES"), "The sum is wrong.\n")]);
    rig.provider.script(troubles.iter().copied().map(Turn::Trouble));
    rig
}

fn governed_project(tool: &Tool, troubles: &[Trouble]) -> Rig {
    let rig = project(troubles);
    rig.modelgov(&format!("init {}", tool.init)).expect(0).says(["make test"]);
    let workflow = rig.read("modelgov.yaml");
    assert!(workflow.contains("\nwitness:") && workflow.contains("\n  usd: "), "{workflow}");
    rig.commit();
    rig
}

fn script_the_fix(rig: &Rig) {
    rig.provider.script([Turn::write(rig.work.join("sum.sh"), "echo $(($1 + $2))\n")]);
}

fn is_fixed(rig: &Rig) -> bool {
    rig.program("make").arg("test").finish().code == 0
}

fn finishes_bare(tool: &Tool, trouble: Trouble) -> bool {
    let rig = project(&[trouble]);
    script_the_fix(&rig);
    let words: Vec<_> = tool.bare.split(' ').collect();
    let output = rig.connect(rig.program(words[0])).args(&words[1..]).arg("Fix it").finish();
    assert!(rig.exists("NOTES") && rig.provider.turns_left() <= 1, "{output:#?}");
    output.code == 0 && is_fixed(&rig)
}

/// Runs until the script's end, where a reply hangs, and then sends SIGTERM.
fn terminate(rig: &Rig) {
    rig.provider.script([Turn::Trouble(Trouble::Stalled(Duration::from_secs(600)))]);
    let mut line = "run --run-id r";
    loop {
        let mut run = rig.command(line);
        let mut run = run.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        while rig.provider.turns_left() > 0 && run.try_wait().unwrap().is_none() {
            thread::sleep(Duration::from_millis(20));
        }
        let is_hanging = rig.provider.turns_left() == 0;
        if is_hanging {
            thread::sleep(Duration::from_millis(500));
            kill_process(Pid::from_child(&run), Signal::TERM).unwrap();
        }
        let output = Output::from(run.wait_with_output().unwrap()).expect(40);
        if is_hanging {
            return;
        }
        // The tool gave up at its trouble.
        assert!(!line.contains("--resume"), "{output:#?}");
        line = "run --resume";
    }
}

/// The run succeeded, and the commit of its work verifies on the witness's evidence.
#[track_caller]
fn assert_succeeded(rig: &Rig, output: Output) -> Value {
    let result = output.expect(0).json();
    assert!(is_fixed(rig));
    rig.commit();
    let claims = "--workflow modelgov.yaml --base HEAD~ --commit HEAD --require-evidence wire";
    rig.modelgov(&format!("verify {claims}")).expect(0);
    result
}

/// The list price that the run recorded for the first of these names that has one.
fn listed_rates(rig: &Rig, names: [&str; 2]) -> Rates {
    let ledger = rig.read(".modelgov/runs/r/ledger.jsonl");
    let records = ledger.lines().map(|it| serde_json::from_str::<Value>(it).unwrap());
    let prices = records.map(|mut it| it["event"]["price_listed"].take());
    let listed =
        |name| prices.clone().find(|it| it["model"] == name).map(|it| it["listed"].clone());
    let listed = names.into_iter().find_map(listed);
    serde_json::from_value::<ListPrice>(listed.expect(&ledger)).unwrap().price.rates
}

/// In micro-dollars.
fn cost(Charge { usage, .. }: &Charge, rates: &Rates) -> u64 {
    let priced = [
        (usage.input, Some(rates.input)),
        (usage.cached, rates.cached_input),
        (usage.written, rates.cache_write),
        (usage.written_for_an_hour, rates.cache_write_1h),
        (usage.output, Some(rates.output)),
    ];
    let used = priced.into_iter().filter(|(tokens, _)| *tokens > 0);
    used.map(|(tokens, rate)| tokens * rate.expect("the list has the rate").0).sum::<u64>()
        / 1_000_000
}

/// Holds the run's spend to the provider's own account. Gives what was booked for the replies that
/// broke off, over what they cost.
#[track_caller]
fn audit(rig: &Rig, result: &Value) -> Option<f64> {
    let (charges, role) = (rig.provider.charges(), &result["roles"][0]);
    let rates = listed_rates(rig, [&charges[0].model, role["planned"].as_str().unwrap()]);
    let spend = &role["spend"];
    let compare = |unit: &str, amount: &dyn Fn(&Charge) -> u64| {
        let sum =
            |finished| charges.iter().filter(|it| it.is_finished == finished).map(amount).sum();
        let [finished, cut]: [u64; 2] = [true, false].map(sum);
        let [known, estimated] =
            ["known", "estimated"].map(|key| spend[unit][key].as_u64().unwrap_or(0));
        // Each reply's cost is rounded up.
        let rounding = if unit == "cost" { charges.len() as u64 } else { 0 };
        let account = format!("{unit}: {finished} finished and {cut} cut; booked {spend}");
        assert!(known + estimated >= finished, "{account}");
        assert!(known <= finished + cut + rounding, "an estimate passes for a count. {account}");
        assert!(spend[unit]["ceiling"].as_u64().is_none_or(|it| it >= finished + cut), "{account}");
        assert!(cut > 0 || known + estimated <= finished + rounding, "{account}");
        (cut > 0).then(|| (known + estimated - finished) as f64 / cut as f64)
    };
    compare("tokens", &|charge| charge.usage.total());
    compare("cost", &|charge| cost(charge, &rates))
}

fn survives(tool: &Tool, trouble: Trouble) {
    let bare_finishes = finishes_bare(tool, trouble);

    let rig = governed_project(tool, &[trouble]);
    script_the_fix(&rig);
    let mut output = rig.modelgov("run --run-id r --json");
    let first_code = output.code;
    if !bare_finishes && output.code == 40 {
        output = rig.modelgov("run --resume --json");
    }
    let estimate = audit(&rig, &assert_succeeded(&rig, output));
    assert_eq!(estimate.is_none(), matches!(trouble, Trouble::Status(_)));
    assert!(estimate.is_none_or(|ratio| (0.5..=2.0).contains(&ratio)), "{estimate:?}");

    let rig = governed_project(tool, &[trouble]);
    terminate(&rig);
    script_the_fix(&rig);
    let resumed = audit(&rig, &assert_succeeded(&rig, rig.modelgov("run --resume --json")));
    println!(
        "{}, {trouble:?}: finishes bare: {bare_finishes}; governed: exit {first_code}; estimate over \
         cost: {estimate:.2?}, and {resumed:.2?} with SIGTERM",
        tool.init
    );
}

/// Three at a time, since a tool mostly waits before it tries again.
fn survives_each_trouble(tool: &Tool) {
    let troubles = Mutex::new(TROUBLES.into_iter());
    let next = || troubles.lock().unwrap().next();
    let work = || {
        while let Some(trouble) = next() {
            let named = thread::Builder::new().name(format!("{trouble:?}"));
            thread::scope(|scope| _ = named.spawn_scoped(scope, || survives(tool, trouble)));
        }
    };
    offline(|| thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(work))));
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn claude_survives_a_bad_day() {
    survives_each_trouble(&CLAUDE);
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn codex_survives_a_bad_day() {
    survives_each_trouble(&CODEX);
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn opencode_survives_a_bad_day() {
    survives_each_trouble(&OPENCODE);
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn gemini_survives_a_bad_day() {
    survives_each_trouble(&GEMINI);
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn each_tool_is_resumed_after_sigterm_with_no_witness_too() {
    offline(|| {
        for tool in [CLAUDE, CODEX, OPENCODE, GEMINI] {
            let rig = governed_project(&tool, &[]);
            let workflow = rig.read("modelgov.yaml");
            rig.write("modelgov.yaml", workflow.split_once("\nwitness:").unwrap().0);
            terminate(&rig);
            script_the_fix(&rig);
            let result = rig.modelgov("run --resume --json").expect(0).json();
            let cost = &result["roles"][0]["spend"]["cost"];
            assert!(is_fixed(&rig) && cost["estimated"].as_u64() > Some(0), "{result:#}");
            rig.modelgov("verify --allow-unverified").expect(0);
        }
    });
}

/// Makes `init`'s workflow strict, with a cap of $300 and these `prices`.
fn make_strict(rig: &Rig, prices: &str) {
    let workflow = rig.read("modelgov.yaml").replace("usd: 5", "usd: 300");
    let strict = format!("{workflow}metering: {{ mode: strict }}\nprices: {{ {prices} }}\n");
    rig.write("modelgov.yaml", strict);
    rig.commit();
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn a_strict_run_is_refused_at_once_or_finishes_whatever_its_tool_asks_for() {
    let search = Turn::Call("WebSearch".into(), json!({ "query": "sums" }));
    let claude = (CLAUDE, vec![search, Turn::Subagent(Some("Explore".into()))], CLAUDE_MODELS);
    offline(|| {
        for (tool, turns, models) in [claude, (CODEX, vec![], CODEX_MODELS)] {
            let rig = governed_project(&tool, &[Trouble::Status(529), Trouble::Dropped]);
            rig.provider.script(turns);
            script_the_fix(&rig);
            let workflow = rig.read("modelgov.yaml");
            make_strict(&rig, "");
            let mut output = rig.modelgov("run");
            if output.code == 30 {
                output.says(["declare `prices"]);
                assert!(rig.provider.requests().is_empty());
                rig.write("modelgov.yaml", workflow);
                make_strict(&rig, &priced(models, "{ input: 3, output: 15 }"));
                output = rig.modelgov("run");
            }
            output.expect(0);
            assert!(is_fixed(&rig));
            rig.modelgov("verify").expect(0).says(["within the cap"]);
        }
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn a_strict_cap_is_not_passed_on_a_bad_day() {
    // Each token of a prompt costs $0.001, whatever the cache does.
    let price = "{ input: 1000, cached_input: 1000, cache_write: 1000, cache_write_1h: 1000, \
                 output: 0 }";
    offline(|| {
        for (tool, models) in [(CLAUDE, CLAUDE_MODELS), (CODEX, CODEX_MODELS)] {
            let rig = governed_project(&tool, &[Trouble::Status(500), Trouble::ErrorInStream]);
            make_strict(&rig, &priced(models, price));
            rig.provider
                .script((0..60).map(|n| Turn::write(rig.work.join(n.to_string()), "new\n")));
            rig.modelgov("run").expect(18);
            let charges = rig.provider.charges();
            let tokens: u64 = charges.iter().map(|charge| charge.usage.prompt()).sum();
            assert!(charges.len() > 2 && tokens <= 300_000, "{charges:#?}");
        }
    });
}

const CLAUDE_MODELS: &[&str] = &["sonnet", "haiku"];
const CODEX_MODELS: &[&str] = &["gpt-5.5"];

fn priced(models: &[&str], price: &str) -> String {
    models.iter().map(|model| format!("{model}: {price}, ")).collect()
}
