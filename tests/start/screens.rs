//! The whole of what a person reads from each command, from `--help` to the common halts.

use regex_lite::Regex;

use crate::{
    support::{Finish, Sandbox, events::fake_claude, project::DRIFT, snapshot},
    with_programs,
};

#[test]
fn the_help_of_every_command() {
    let sandbox = Sandbox::new();
    let (mut waiting, mut pages) = (vec![String::new()], Vec::new());
    while let Some(command) = waiting.pop() {
        let page = sandbox.transcript(&format!("{command}--help"));
        let listed = page.lines().skip_while(|line| *line != "Commands:").skip(1);
        let names = listed.map_while(|line| line.split_whitespace().next());
        let below: Vec<_> =
            names.filter(|name| *name != "help").map(|name| format!("{command}{name} ")).collect();
        waiting.extend(below.into_iter().rev());
        pages.push(page);
    }
    assert!(pages.len() > 20);
    snapshot::check("help", &pages.join("\n"));
}

/// Compares what was `seen`, less the line in which `doctor` says what this machine allows.
#[track_caller]
fn check(name: &str, seen: &[String]) {
    let of_the_machine = Regex::new(r"(?m)^ *\w+ +isolation .*\n(?: {8,}.*\n)*").unwrap();
    snapshot::check(name, &snapshot::steady(&of_the_machine.replace_all(&seen.join("\n"), "")));
}

#[test]
fn setting_up() {
    let sandbox = with_programs("claude codex cargo");
    sandbox.write("Cargo.toml", "");
    sandbox.write("tests/sum.rs", "");
    sandbox.commit();
    let mut seen =
        ["run", "init", "init", "models plan"].map(|line| sandbox.transcript(line)).to_vec();
    let workflow = sandbox.read("modelgov.yaml") + "isolation: none\n";
    sandbox.write("modelgov.yaml", &workflow);
    seen.push(sandbox.transcript("doctor"));
    std::fs::remove_file(sandbox.bin.join("claude")).unwrap();
    seen.push(sandbox.transcript("doctor"));
    sandbox.write("modelgov.yaml", workflow.replace("limits:", "limts:"));
    seen.push(sandbox.transcript("models plan"));
    check("setting-up", &seen);
}

const WORKFLOW: &str = "\
tool: claude
steps:
  - { id: build, model: sonnet, workspace: write, prompt: 'Fix it: {{ feedback }}' }
check: [sh, tests/check]
protected: ['tests/**']
limits: { iterations: 3, usd: 2 }
isolation: none
";

/// A repository whose agent adds a line and does `$ALSO`. Its check wants two lines.
fn repository() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("modelgov.yaml", WORKFLOW);
    sandbox.write(
        "tests/check",
        "[ \"$(grep -c line draft)\" = 2 ] || { echo 'draft is not two lines'; false; }",
    );
    sandbox.write("draft", "");
    let work = "echo line >>draft; eval \"$ALSO\"";
    sandbox.script("../bin/claude", &fake_claude("claude-sonnet-5-5", work));
    sandbox.commit();
    sandbox
}

#[test]
fn a_run_that_succeeds_and_what_follows_it() {
    let sandbox = repository();
    let mut seen = ["report", "run --label team=pay", "report", "show", "runs", "replay"]
        .map(|line| sandbox.transcript(line))
        .to_vec();
    sandbox.commit();
    let lines = [
        "verify",
        "verify --workflow modelgov.yaml --base HEAD~ --commit HEAD",
        "verify --commit HEAD~ --require-evidence wire",
    ];
    seen.extend(lines.map(|line| sandbox.transcript(line)));
    check("success", &seen);
}

#[test]
fn the_common_halts() {
    let limited = r#"echo '{"type":"result","is_error":true,"result":"Claude AI usage limit reached|4102444800"}'; exit 1"#;
    // It goes no further, so that it makes no difference how soon it is stopped.
    let drift = format!("{DRIFT}; sleep 60");
    let mut seen = Vec::new();
    for (what, also, lines) in [
        ("Another model answers", &*drift, &["run", "run", "ack --reason reverted"][..]),
        ("The iterations run out", "", &["run --max-iterations 1"]),
        ("The cap is reached", "", &["run --budget-usd 0.2"]),
        ("The agent changes nothing", ": >draft", &["run"]),
        ("The agent edits the check", "echo true >tests/check", &["run"]),
        ("The tool fails", "echo 'Invalid API key' >&2; exit 1", &["run"]),
        ("The subscription is used up", limited, &["run"]),
    ] {
        let sandbox = repository();
        sandbox.modelgov("key new").expect(0);
        seen.push(format!("# {what}\n"));
        let shown =
            |line: &&str| sandbox.shown(line, &sandbox.command(line).env("ALSO", also).finish());
        seen.extend(lines.iter().map(shown));
    }
    check("halts", &seen);
}
