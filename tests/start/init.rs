use modelgov::workspace::runner_settings::{CARGO, GO, MAKE, MAVEN, NODE, PYTEST};
use serde_json::{Value, json};

use crate::support::{Finish, Sandbox};
use crate::{contents, with_programs};

fn rust_project(programs: &str) -> Sandbox {
    let sandbox = with_programs(programs);
    sandbox.write("Cargo.toml", "");
    sandbox.write("tests/sum.rs", "");
    sandbox.commit();
    sandbox
}

fn init(sandbox: &Sandbox, flags: &str) -> Value {
    sandbox.modelgov(&format!("init --json {flags}")).expect(0).json()
}

#[test]
fn it_writes_a_short_workflow_that_is_ready_to_run() {
    let sandbox = rust_project("claude codex cargo");
    let output = sandbox.modelgov("init").expect(0);
    assert_eq!(output.stderr, "");
    assert!(!sandbox.exists("../started"), "init started a tool");
    assert_eq!(sandbox.read("modelgov.yaml"), include_str!("rust.yaml"));
    assert_eq!(sandbox.git("status --porcelain"), "?? modelgov.yaml");
    let schema: Value =
        serde_json::from_str(&sandbox.read(".modelgov/workflow.schema.json")).unwrap();
    assert_eq!(schema, modelgov::workflow::schema());
    sandbox.modelgov("doctor").expect(0).says(["Ready"]);
}

#[test]
fn it_keeps_to_the_rules_where_it_can() {
    let sandbox = rust_project("claude codex cargo");
    let limits = "limits: { usd: 0.5, timeout: 30m, iterations: 20 }\nlabels: [team]";
    sandbox.write("modelgov.rules.yaml", format!("models: [gemini-2.5-pro, gpt-5.4]\n{limits}"));
    sandbox.modelgov("init --tool claude").expect(30).says(["modelgov.rules.yaml:1", "--model"]);
    sandbox.modelgov("init --model opus").expect(30).says(["rules_violated", "nothing was"]);
    assert!(!sandbox.exists("modelgov.yaml"));
    sandbox.modelgov("init").expect(0).says(["tool       codex", "run --label team=VALUE"]);
    let workflow = sandbox.read("modelgov.yaml");
    for line in ["model: gpt-5.4\n", "usd: 0.5\n", "  timeout: 30m\n", "iterations: 5\n"] {
        assert!(workflow.contains(line), "{workflow}");
    }
    sandbox.modelgov("doctor").expect(0).says(["keeps to modelgov.rules.yaml", "--label team="]);
}

#[test]
fn every_tool_gets_a_named_model_and_a_cap_that_it_can_keep() {
    for (tool, flags, cap) in [
        ("claude", "", "usd: 5"),
        ("claude", "--model claude-sonnet-9", "usd: 5"),
        ("codex", "", "usd: 5"),
        ("gemini", "", "usd: 5"),
        ("opencode", "--model anthropic/claude-sonnet-4-5", "usd: 5"),
        ("codex", "--model in-house-1", "max_tokens: 5000000"),
        ("opencode", "--model local/qwen3:8b", "max_tokens: 5000000"),
    ] {
        let sandbox = rust_project(&format!("{tool} cargo"));
        let made = init(&sandbox, flags);
        assert_eq!(made["agent_cli"], tool);
        assert!(sandbox.read("modelgov.yaml").contains(cap), "{tool}");
        sandbox.modelgov("models plan").expect(0).says([made["model"].as_str().unwrap()]);
        sandbox.modelgov("doctor").expect(0);
    }
}

#[test]
fn it_finds_the_test_command_and_protects_the_tests_that_exist_and_every_setting() {
    let npm = r#"package.json={"scripts":{"test":"jest"}}"#;
    for (files, check, protected) in [
        ("go.mod a/a_test.go", "go test ./...", &["**/*_test.go", GO][..]),
        (&format!("{npm} src/a.test.ts"), "npm test", &["**/*.test.*", NODE]),
        (&format!("{npm} pnpm-lock.yaml test/a.js"), "pnpm test", &["test/**", NODE]),
        (&npm.replace('=', "=\u{feff}"), "npm test", &[NODE]),
        (
            "pyproject.toml uv.lock tests/a.py",
            "uv run pytest",
            &["tests/**/*.py", PYTEST, "!.venv"],
        ),
        ("test_sum.py", "python3 -m pytest", &["**/test_*.py", PYTEST, "!.venv"]),
        ("pom.xml mvnw src/test/A.java", "./mvnw test", &["**/src/test/** mvnw", MAVEN]),
        ("Makefile=all:\r\ntest:\r\n tests/a.sh", "make test", &["tests/**", MAKE]),
        ("Makefile=test: go.mod a_test.go", "make test", &["**/*_test.go", MAKE, GO]),
        ("Makefile=test:=1\ntests: Cargo.toml", "cargo test", &[CARGO]),
        (&format!("{npm} .gitignore=node_modules node_modules/x/a.test.js"), "npm test", &[NODE]),
    ] {
        let sandbox = with_programs("claude");
        for file in files.split(' ') {
            let (name, text) = file.split_once('=').unwrap_or((file, ""));
            sandbox.write(name, text);
        }
        sandbox.commit();
        let (made, words) =
            (init(&sandbox, ""), |text: &str| json!(Vec::from_iter(text.split(' '))));
        assert_eq!(
            [&made["check"], &made["protected"]],
            [&words(check), &words(&protected.join(" "))]
        );
    }
}

#[test]
fn a_new_file_that_would_skip_the_tests_halts_the_run_that_init_wrote() {
    for (project, flags, added) in [
        ("test_sum.py", "", "conftest.py"),
        ("test_sum.py", "", "pytest.py"),
        ("Makefile", "", "GNUmakefile"),
        ("README", "--check 'make all'", "GNUmakefile"),
        ("Cargo.toml", "", ".cargo/config.toml"),
    ] {
        let sandbox = with_programs("python3 make cargo");
        let result = json!({
            "type": "result", "subtype": "success", "result": "done",
            "usage": { "input_tokens": 1 }, "total_cost_usd": 0.01,
        });
        let work =
            format!("mkdir -p .cargo .venv; touch .venv/conftest.py {added}; echo '{result}'");
        let agent = format!("[ \"$1\" = --version ] && exit; {work}");
        sandbox.script(sandbox.bin.join("claude"), &agent);
        sandbox.write(".claude/settings.json", r#"{"env":{"CLAUDE_CODE_USE_BEDROCK":"1"}}"#);
        sandbox.write(project, "test:\n");
        sandbox.commit();
        init(&sandbox, flags);
        let output = sandbox.modelgov("run").expect(13).says([&format!(": {added} was added")]);
        assert!(!format!("{output:?}").contains("matches no file"));
    }
}

#[test]
fn with_no_tests_it_says_so_and_the_step_takes_a_task() {
    let sandbox = with_programs("claude");
    sandbox.write("package.json", r#"{"scripts":{"test":"echo Error: no test specified"}}"#);
    sandbox.modelgov("init").expect(0).says(["found no test command", "--input task="]);
    sandbox.modelgov("doctor").expect(0).says(["needs --input task=VALUE"]);
}

#[test]
fn a_given_check_runs_as_it_was_typed() {
    let sandbox = with_programs("");
    let result = json!({
        "type": "result", "subtype": "success", "result": "done",
        "usage": { "input_tokens": 1 }, "total_cost_usd": 0.01,
    });
    sandbox.script(sandbox.bin.join("claude"), &format!("echo '{result}'"));
    // With a cloud there is no witness, which this stand-in would not use.
    sandbox.write(".claude/settings.json", r#"{"env":{"CLAUDE_CODE_USE_BEDROCK":"1"}}"#);
    let check = "printf '%s' \"a: [b], #c 'é' {d}\\\\\" > said\ntest -s said";
    sandbox.command("init --check").arg(check).finish().expect(0);
    sandbox.modelgov("run").expect(0);
    assert_eq!(sandbox.read("said"), "a: [b], #c 'é' {d}\\");
}

#[test]
fn a_check_that_is_a_script_is_protected_and_the_files_that_it_judges_are_not() {
    let sandbox = with_programs("claude");
    sandbox.write("ci/test.sh", "");
    sandbox.write("no", "");
    let made = init(&sandbox, "--check 'sh ./ci/test.sh no 1.10'");
    assert_eq!(made["protected"], json!(["ci/test.sh"]));
    assert!(sandbox.read("modelgov.yaml").contains(r#"[sh, "./ci/test.sh", "no", "1.10"]"#));
}

#[test]
fn the_witness_is_set_only_where_the_upstream_is_known_and_no_secret() {
    for (tool, variable, value, witness) in [
        (
            "claude",
            "ANTHROPIC_BASE_URL",
            "http://127.0.0.1:9/a",
            json!({ "anthropic": "http://127.0.0.1:9/a" }),
        ),
        ("claude", "ANTHROPIC_BASE_URL", "http://me:hunter2@127.0.0.1:9", Value::Null),
        ("claude", "CLAUDE_CODE_USE_BEDROCK", "1", Value::Null),
        ("codex", "UNRELATED", "1", Value::Null),
    ] {
        let sandbox = rust_project(&format!("{tool} cargo"));
        let output = sandbox.command("init --json").env(variable, value).finish().expect(0);
        assert_eq!(output.json()["witness"], witness, "{variable}={value}");
        assert!(!format!("{output:?}{}", sandbox.read("modelgov.yaml")).contains("hunter2"));
        sandbox.command("doctor").env(variable, value).finish().expect(0);
    }
}

#[test]
fn opencodes_witness_is_the_provider_of_its_model() {
    let at = |url| json!({ "options": { "baseURL": url } });
    let settings = json!({ "provider": {
        "local": at("http://127.0.0.1:9/v1"), "google": at("http://127.0.0.1:9/v1beta/"),
    }});
    for (model, witness) in [
        ("anthropic/claude-sonnet-4-5", json!({ "anthropic": "https://api.anthropic.com" })),
        ("google/gemini-2.5-pro", json!({ "gemini": "http://127.0.0.1:9" })),
        ("local/qwen3", json!({ "openai": "http://127.0.0.1:9/v1" })),
        ("openrouter/gpt-5.5", Value::Null),
    ] {
        let sandbox = rust_project("opencode cargo");
        sandbox.write("opencode.json", settings.to_string());
        assert_eq!(init(&sandbox, &format!("--model {model}"))["witness"], witness, "{model}");
        sandbox.modelgov("doctor").expect(0);
    }
}

#[test]
fn an_upstream_that_a_plan_refuses_is_left_out_with_the_reason() {
    let sandbox = rust_project("claude cargo");
    let output =
        sandbox.command("init").env("ANTHROPIC_BASE_URL", "http://gateway.invalid").finish();
    output.expect(0).says(["left the witness out", "unencrypted"]);
    assert!(!sandbox.read("modelgov.yaml").contains("\nwitness:"));
}

#[test]
fn it_overwrites_nothing() {
    let sandbox = rust_project("claude");
    sandbox.write(".modelgov/workflow.schema.json", "mine");
    std::os::unix::fs::symlink("elsewhere", sandbox.work.join("modelgov.yaml")).unwrap();
    sandbox.modelgov("init").expect(30).says(["already exists"]);
    assert!(!sandbox.exists("elsewhere"));

    std::fs::remove_file(sandbox.work.join("modelgov.yaml")).unwrap();
    sandbox.modelgov("init").expect(0).says(["`cargo`, which is not installed"]);
    assert_eq!(sandbox.read(".modelgov/workflow.schema.json"), "mine");
    let before = contents(&sandbox);
    sandbox.modelgov("init --model opus").expect(30).says(["already exists"]);
    assert_eq!(contents(&sandbox), before);
}

#[test]
fn a_refusal_names_the_remedy_and_leaves_no_file() {
    for (programs, flags, code, remedy) in [
        ("", "", 30, "--tool"),
        ("opencode", "", 30, "--model PROVIDER/MODEL"),
        ("claude", "--model 'two words'", 30, "nothing was written"),
        ("claude", "--check ' '", 2, "always pass"),
        ("claude", "--tool cluade", 2, "claude"),
    ] {
        let sandbox = rust_project(programs);
        let before = contents(&sandbox);
        sandbox.modelgov(&format!("init {flags}")).expect(code).says([remedy]);
        assert_eq!(contents(&sandbox), before, "{flags}");
    }
    rust_project("cargo").modelgov("init --tool gemini").expect(0).says(["not on PATH"]);
}
