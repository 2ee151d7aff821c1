//! The work cannot loosen an organisation's rules, and neither can a resume or a continuation.

use crate::{
    project::{Project, Work, on_both},
    support::Finish,
};

const RULES: &str = "modelgov.rules.yaml";
/// A halt after one iteration, from which a run can go on.
const PAUSE: (&str, &str) =
    ("--failures-cmd 'test -e ../go && wc -l <../paid'", "13 failures_collector_failed");

#[test]
fn a_rules_file_that_is_changed_removed_or_made_halts_the_run() {
    for (before, edit, words) in [
        (true, "echo 'labels: []' >modelgov.rules.yaml", "was edited"),
        (true, "rm modelgov.rules.yaml", "was removed"),
        (false, "echo 'labels: []' >modelgov.rules.yaml", "was added"),
    ] {
        on_both("protected: ['!modelgov.rules.yaml']", |project| {
            if before {
                project.write(RULES, "limits: { usd: 5 }");
            }
            project.on("exec", edit);
            project.run("", "13 protected_policy_drift").says([RULES, words]);
        });
    }
}

#[test]
fn their_patterns_start_at_the_root_and_no_workflow_lifts_them() {
    let project = Project::new(Work::Steps, "protected: ['!**']");
    project.write(
        "../modelgov.rules.yaml",
        "protected: ['.github/**', 'work/ci/**', '!work/ci/free']",
    );
    project.git("init -q ..");
    project.write("../.gitignore", "/home\n/bin\n/on\n/paid\n");
    project.on("exec", "mkdir -p ci; echo 9 pass | tee ci/free >draft/state");
    project.run("", "0");
    for file in ["ci/job", "../.github/job"] {
        project.on("exec", &format!("mkdir -p ../.github; touch {file}"));
        project.run("", "13 protected_policy_drift").says([&format!("{file} was added")]);
    }
}

#[test]
fn a_resume_keeps_the_rules_and_their_caps() {
    on_both("", |project| {
        project.attempts(&["2", "3", "4"]);
        let named = project.write("../org.yaml", "limits: { usd: 0.5 }");
        let mut first = project.command(&format!("run {}", PAUSE.0));
        first.env("MODELGOV_RULES", &named).finish().expect(13);
        project.write("../go", "");

        project.write(&named, "limits: { usd: 50 }");
        project.run("--resume", "30 rules_violated").says(["org.yaml has changed"]);
        std::fs::remove_file(&named).unwrap();
        project.modelgov("run --resume").expect(30).says(["no such rules file"]);
        project.write(&named, "limits: { usd: 0.5 }");
        project.write("../new.yaml", "limits: { timeout: 1h }");
        project.run("--resume --rules ../new.yaml", "30 rules_violated").says(["did not apply"]);

        project.modelgov("run --resume").expect(18);
        assert!(project.paid().len() <= 2);
        let audit = project.modelgov("verify --workflow modelgov.yaml");
        audit.says(["the run kept to modelgov.yaml", "the run was under org.yaml"]);
    });
}

#[test]
fn a_continuation_answers_for_its_parent() {
    let project = Project::new(Work::Steps, "");
    project.attempts(&["1", "9 pass"]);
    project.write("../first.yaml", "limits: { usd: 5 }");
    project.write("../other.yaml", "models: [sonnet, haiku]");
    project.write("../same.yaml", "models: [opus, haiku]");
    project.run(&format!("--run-id parent --rules ../first.yaml {}", PAUSE.0), PAUSE.1);
    project.continue_from("parent");
    let next = "--workflow next.yaml --rules ../first.yaml";
    project.run("--workflow next.yaml --budget-usd 5", "30 rules_violated").says(["first.yaml"]);

    let workflow = project.read("next.yaml");
    project.write("next.yaml", workflow.replace("model: opus", "model: sonnet"));
    let refused = project.run(&format!("{next} --rules ../other.yaml"), "30 rules_violated");
    refused.says(["cannot be continued", "claude-opus-5"]);

    // The heir itself calls no model.
    let step = "{ id: build, model: opus, workspace: write, prompt: build }";
    let command = "{ id: build, command: 'echo 9 pass >draft/state' }";
    project.write("next.yaml", workflow.replace(step, command));
    project.run(next, "0");
    project.modelgov("verify --rules ../same.yaml").expect(0);
    project.modelgov("verify --rules ../other.yaml").expect(13).says(["claude-opus-5"]);
}

#[test]
fn with_no_witness_the_tools_host_is_judged_before_it_starts() {
    let project = Project::new(Work::Steps, "");
    project.attempts(&["9 pass"]);
    project.write(RULES, "upstreams: ['https://api.anthropic.com']");
    let mut elsewhere = project.command("run");
    elsewhere.env("ANTHROPIC_BASE_URL", "https://llm.example.com");
    elsewhere.finish().expect(30).says(["the tool calls llm.example.com", "rules.yaml:1"]);
    assert!(project.paid().is_empty());
    project.run("", "0");
    project.modelgov(&format!("verify --rules {RULES}")).expect(0);

    let settings = r#"{"env":{"ANTHROPIC_BASE_URL":"https://llm.example.com"}}"#;
    let repoint = format!("mkdir ~/.claude; echo '{settings}' >~/.claude/settings.json");
    project.on("exec.2", &format!("{repoint}; echo 1 red >draft/state"));
    project.run("", "30 rules_violated").says(["build: the tool calls llm.example.com"]);
    assert_eq!(project.paid().len(), 2);
}

#[test]
fn a_cap_that_a_run_set_is_judged_and_otherwise_what_it_spent() {
    let project = Project::new(Work::Adapter, "");
    project.on("exec", "echo 9 pass >draft/state");
    for (flags, usd, code, words) in [
        ("", "0.25", 0, "limits.usd $0.25"),
        ("", "0.24", 13, "may have used $0.25"),
        ("--budget-usd 2", "2", 0, "limits.usd $2.00"),
        ("--budget-usd 2", "1", 13, "the limit on dollars is $2.00"),
    ] {
        project.run(flags, "0");
        project.write("../later.yaml", format!("limits: {{ usd: {usd} }}"));
        project.modelgov("verify --rules ../later.yaml").expect(code).says([words]);
    }
}
