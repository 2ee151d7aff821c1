//! Whole jobs, as the examples and the docs tell a user to do them.

use std::fs;

use camino::Utf8Path;

use crate::{
    provider::{Trouble, Turn},
    rig::{Rig, offline},
    support::{Finish, PROJECT},
};

/// A Rust project whose tests pass once `src/lib.rs` adds. Its `cargo` only looks for the sign.
fn failing_project() -> Rig {
    let rig = Rig::new();
    rig.write("Cargo.toml", "[package]\nname = 'sum'\n");
    rig.write("src/lib.rs", "a - b\n");
    rig.write("tests/sum.rs", "assert_eq!(sum(2, 2), 4);\n");
    let cargo = r#"grep -q 'a + b' src/lib.rs || { echo 'test sum ... FAILED'; exit 101; }"#;
    rig.script(rig.bin.join("cargo"), cargo);
    rig.commit();
    rig
}

fn edit(rig: &Rig, contents: &str) -> [Turn; 3] {
    let path = rig.work.join("src/lib.rs");
    let read = Turn::Call("Read".into(), serde_json::json!({ "file_path": path }));
    [read, Turn::write(path, contents), Turn::say("Edited")]
}

fn read_project(path: &str) -> String {
    fs::read_to_string(Utf8Path::new(PROJECT).join(path)).unwrap()
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn the_builder_and_the_critic_reach_a_green_check() {
    offline(|| {
        let rig = failing_project();
        let example = read_project("examples/builder-and-critic/modelgov.yaml");
        let (unwitnessed, _) = example.split_once("\nwitness:").unwrap();
        rig.provider.script(edit(&rig, "a * b\n"));
        rig.provider.script(edit(&rig, "a + b // todo\n"));
        rig.provider
            .script([Turn::say(r#"{"failure": {"code": "untidy", "message": "Drop the todo"}}"#)]);
        rig.provider.script(edit(&rig, "a + b\n"));
        rig.provider.script([Turn::say(r#"{"output": "Good"}"#)]);
        let result = rig.govern(unwitnessed).expect(0).json();

        assert_eq!((result["iteration"].as_u64(), &*rig.read("src/lib.rs")), (Some(3), "a + b\n"));
        let requests = rig.provider.requests();
        let reviews = Vec::from_iter(requests.iter().filter(|it| it.model() == "gpt-5.5"));
        assert_eq!(reviews.len(), 2, "no review is paid for while the tests fail");
        assert!(reviews[0].mentions("+a + b // todo"));
        assert!(requests[3].mentions("sum ... FAILED") && requests[7].mentions("Drop the todo"));
        assert_eq!(result["accounting"]["total_tokens"], rig.provider.tokens());
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn the_first_workflow_of_the_docs_runs_and_verifies() {
    offline(|| {
        let rig = failing_project();
        let page = read_project("docs/getting-started.md");
        let workflow =
            page.split("```yaml workflow\n").nth(1).unwrap().split("```").next().unwrap();
        assert!(workflow.lines().count() <= 10);
        rig.provider.script(edit(&rig, "a + b\n"));
        rig.govern(workflow).expect(0);
        rig.modelgov("verify").expect(0);
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn a_new_user_gets_from_init_to_a_commit_that_someone_else_verifies() {
    offline(|| {
        let rig = failing_project();
        rig.modelgov("init").expect(0).says(["modelgov.yaml"]);
        rig.modelgov("models plan").expect(0).says(["claude", "cargo test"]);
        assert!(rig.provider.requests().is_empty());
        rig.commit();

        rig.provider.script(edit(&rig, "a + b\n"));
        rig.provider.script([Turn::say(r#"{"output": "Good"}"#)]);
        rig.modelgov("run").expect(0);
        rig.modelgov("report --html .modelgov/report.html").expect(0);
        assert!(rig.read(".modelgov/report.html").contains(rig.provider.requests()[0].model()));
        rig.commit();

        let key = rig.write("../builder.pem", rig.modelgov("key show").expect(0).stdout);
        let run =
            fs::read_dir(rig.work.join(".modelgov/runs")).unwrap().next().unwrap().unwrap().path();
        rig.git("clone -q . ../clone");
        let audit = |claims: &str| {
            let mut verify = rig
                .sandbox
                .command(&format!("verify --trust {key} --workflow modelgov.yaml {claims}"));
            verify
                .arg(&run)
                .current_dir(rig.root.join("clone"))
                .env("HOME", rig.root.join("auditor"))
                .finish()
        };
        audit("--base HEAD~ --commit HEAD --require-evidence wire").expect(0);
        audit("--commit HEAD~").expect(13);
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn under_rules_exec_needs_no_flag_whatever_the_tools_default() {
    offline(|| {
        for (command, model) in [
            ("claude -p", "claude-sonnet-4-6"),
            ("codex exec", "gpt-5.4-mini"),
            ("gemini --skip-trust -p", "gemini-2.5-pro"),
        ] {
            let rig = Rig::new();
            let rules = "models: [claude-sonnet-4-6, gpt-5.4-mini, gemini-2.5-pro]";
            rig.write("modelgov.rules.yaml", rules);
            rig.commit();
            rig.provider.script([Turn::say("Vermilion")]);
            let output = rig.modelgov(&format!("exec -- {command} 'Name a colour'")).expect(0);
            output.says([&format!("starts on `{model}`"), "Vermilion"]);
            rig.modelgov("verify --rules modelgov.rules.yaml").expect(0).says([model]);
        }
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn a_team_writes_rules_works_under_them_and_someone_else_verifies_the_range() {
    offline(|| {
        let rig = failing_project();
        let rules = format!(
            "models: [sonnet, haiku]\nupstreams: ['{}']\nlimits: {{ usd: 3, timeout: 30m }}\n\
             require_evidence: wire\nisolation: full\nprotected: ['.github/**']\nlabels: [team]\n",
            rig.provider.url
        );
        rig.write("modelgov.rules.yaml", &rules);
        rig.write(".github/modelgov.pub.pem", rig.modelgov("key new").expect(0).stdout);
        rig.modelgov("init").expect(0).says(["modelgov.rules.yaml", "run --label team="]);
        rig.modelgov("doctor").expect(0);
        rig.commit();
        rig.git("clone -q --bare . ../remote.git");
        rig.git("remote add origin ../remote.git");
        rig.git("checkout -qb fix");

        rig.write("modelgov.yaml", rig.read("modelgov.yaml").replace("sonnet", "opus"));
        let places = ["modelgov.yaml:6", "modelgov.rules.yaml:1", "rules_violated"];
        rig.modelgov("run --label team=pay").expect(30).says(places);
        rig.git("checkout modelgov.yaml");
        rig.modelgov("run").expect(30).says(["--label team="]);
        assert!(rig.provider.requests().is_empty());

        let troubles = [Trouble::Status(529), Trouble::ErrorInStream, Trouble::Dropped];
        rig.provider.script(troubles.map(Turn::Trouble));
        rig.provider.script(edit(&rig, "a + b\n"));
        rig.modelgov("run --label team=pay").expect(0);
        rig.commit();

        let claude = "exec --label team=pay -- claude --permission-mode acceptEdits -p Explain";
        let sent = rig.provider.requests().len();
        rig.modelgov(&format!("{claude} --model opus")).expect(30).says(["modelgov.rules.yaml:1"]);
        assert_eq!(rig.provider.requests().len(), sent);
        rig.provider.script(edit(&rig, "a + b // the sum\n"));
        rig.modelgov(claude).expect(0);
        assert_eq!(rig.read("src/lib.rs"), "a + b // the sum\n");
        rig.commit();
        rig.git("push -q origin fix");
        rig.modelgov("push").expect(0);

        let auditor = crate::support::Sandbox::new();
        auditor.git(&format!("clone -q {} .", rig.root.join("remote.git")));
        auditor.modelgov("fetch").expect(0);
        let verify =
            "verify --range main..origin/fix --trust .github/modelgov.pub.pem --allow-exec";
        let audit = auditor.modelgov(&format!("{verify} --rules modelgov.rules.yaml --json"));
        let audit = audit.expect(0).json();
        assert_eq!(audit["range"]["files"][0]["runs"].as_array().unwrap().len(), 2, "{audit:#}");
        for run in audit["runs"].as_array().unwrap() {
            let proved = |name: &str| {
                let claims = run["claims"].as_array().unwrap().iter();
                claims.filter(|it| it["claim"] == name && it["result"] == "proved").count()
            };
            assert_eq!((proved("rules"), proved("complete")), (6, 1), "{run:#}");
        }
        auditor.write("../stricter.yaml", rules.replace("sonnet, ", ""));
        let refused = auditor.modelgov(&format!("{verify} --rules ../stricter.yaml"));
        refused.expect(13).says(["allows only the models haiku"]);
    });
}
