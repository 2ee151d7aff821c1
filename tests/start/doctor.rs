use crate::support::{Finish, Sandbox};
use crate::{contents, with_programs};

const WORKFLOW: &str = "\
tool: claude
aliases: { strong: { claude: { model: opus, effort: high } } }
steps: [{ id: build, model: strong, workspace: write, prompt: go }]
check: [judge]
";

fn project(programs: &str, more: &str) -> Sandbox {
    let sandbox = with_programs(programs);
    sandbox.write("modelgov.yaml", format!("{WORKFLOW}{more}"));
    sandbox.commit();
    sandbox
}

#[test]
fn it_spends_nothing_and_changes_nothing() {
    let sandbox = project("claude judge", "");
    let before = contents(&sandbox);
    sandbox.modelgov("doctor").expect(0);
    assert_eq!(sandbox.read("../started"), "claude --version\n");
    assert_eq!(contents(&sandbox), before);
}

#[test]
fn it_reports_every_problem_at_once() {
    let sandbox = project("", "");
    sandbox.write("key.pem", "hunter2");
    let output = sandbox.modelgov("doctor --json --key key.pem --state-dir key.pem/state");
    let facts = ["`claude` is not on PATH", "`judge`", "signing key", "is not a directory"];
    let output = output.expect(30).says(facts);
    assert_eq!(output.json()["errors"].as_array().unwrap().len(), 4);
    assert!(!output.stdout.contains("hunter2"));
}

#[test]
fn it_refuses_with_the_words_and_code_of_run() {
    let store = "metering: { call_scope: { store_url_env: UNSET, scope: a, max_calls: 1, \
                 phase_limits: { build: 1 } } }";
    for (programs, more) in [
        ("claude", ""),
        ("judge", ""),
        ("claude judge", "limts: {}"),
        ("claude judge", store),
        ("claude judge", "candidate: { root: out, include: [a], protected: [missing] }"),
    ] {
        let sandbox = project(programs, more);
        let (doctor, run) = (sandbox.modelgov("doctor --json"), sandbox.modelgov("run --json"));
        let first = |output: &crate::support::Output| output.json()["errors"][0].take();
        let (found, refusal) = (first(&doctor), first(&run));
        assert!(
            found.as_str().unwrap().starts_with(refusal.as_str().unwrap()),
            "{found} {refusal}"
        );
        doctor.expect(run.code);
    }
}

#[test]
fn it_lists_what_would_override_the_plan_and_names_no_secret() {
    let sandbox = project("claude judge", "");
    sandbox.write(".claude/settings.json", r#"{"env":{"CLAUDE_CODE_SUBAGENT_MODEL":"haiku"}}"#);
    let mut doctor = sandbox.command("doctor");
    doctor.env("CLAUDE_CODE_EFFORT_LEVEL", "low").env("ANTHROPIC_API_KEY", "hunter2");
    doctor.env("ANTHROPIC_BASE_URL", "http://me:hunter2@127.0.0.1:9/");
    let output = doctor.finish().expect(0).says([
        "CLAUDE_CODE_EFFORT_LEVEL is low in the environment; claude will run the plan instead",
        "CLAUDE_CODE_SUBAGENT_MODEL is haiku in",
        "ANTHROPIC_BASE_URL is http://",
        "pays with ANTHROPIC_API_KEY",
    ]);
    assert_eq!(output.stdout.matches("CLAUDE_CODE_EFFORT_LEVEL").count(), 1);
    assert!(!format!("{output:?}").contains("hunter2"));
}

#[test]
fn a_withheld_variable_overrides_nothing() {
    let sandbox = project("claude judge", "unset_env: [ANTHROPIC_API_KEY]");
    let output = sandbox.command("doctor").env("ANTHROPIC_API_KEY", "dummy").finish();
    output.expect(0).says(["pays with its own login"]);
}

#[test]
fn it_finds_a_drift_that_waits_for_ack() {
    let sandbox = project("judge", "");
    let event = r#"{"type":"assistant","message":{"model":"claude-sonnet-5-6"}}"#;
    sandbox.script(sandbox.bin.join("claude"), &format!("echo '{event}'"));
    sandbox.modelgov("run").expect(19);
    sandbox.modelgov("doctor").expect(19).says(["modelgov ack"]);
    sandbox.modelgov("ack --reason seen").expect(0);
    sandbox.modelgov("doctor").expect(0);
}

#[test]
fn it_finds_a_workdir_that_is_in_use() {
    let sandbox = project("claude judge", "");
    let note = sandbox.root.join("note");
    let _lock = modelgov::workspace::Lock::take(&sandbox.work, "a test", &note).unwrap();
    sandbox.modelgov("doctor").expect(30).says(["another run"]);
}

#[test]
fn it_warns_of_what_a_run_would_not_protect_or_bind() {
    let sandbox = with_programs("claude judge");
    sandbox.write("modelgov.yaml", format!("{WORKFLOW}protected: ['tset/**']"));
    sandbox.modelgov("doctor").expect(0).says(["not a git repository", "`tset/**` matches no"]);
}

#[test]
fn with_no_workflow_it_points_to_init_and_starts_no_tool() {
    let sandbox = with_programs("codex gemini");
    sandbox.modelgov("doctor").expect(30).says(["modelgov init", "on PATH: codex, gemini"]);
    assert!(!sandbox.exists("../started"));
}

#[test]
fn it_says_what_run_would_of_a_parent_a_candidate_and_a_test_runner() {
    let zeros = "0".repeat(64);
    let link = format!(
        "continuation: {{ workdir: ., run_id: gone, state_sha256: '{zeros}', receipt_sha256: '{zeros}' }}"
    );
    for (more, code, says) in [
        (format!("check: [judge]\n{link}"), 30, "run gone cannot be continued"),
        ("check: [judge]\ncandidate: { root: draft, include: [link] }".into(), 13, "draft/link"),
        ("check: [python3, -m, pytest]".into(), 30, "has no module `pytest`"),
    ] {
        let sandbox = with_programs("judge");
        sandbox.script(sandbox.bin.join("python3"), r#"[ "$1" = -c ] && exit 3; exit 1"#);
        sandbox.write("draft/file", "");
        std::os::unix::fs::symlink("file", sandbox.work.join("draft/link")).unwrap();
        sandbox.write("modelgov.yaml", format!("steps: [{{ id: a, command: 'true' }}]\n{more}"));
        let before = contents(&sandbox);
        sandbox.modelgov("doctor").expect(code).says([says]);
        assert_eq!(contents(&sandbox), before);
        sandbox.modelgov("run").expect(code).says([says]);
    }
}
