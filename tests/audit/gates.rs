//! The gates that users copy: the GitHub Action's own shell steps, and the manual's job for GitLab.

use std::{collections::BTreeMap, fs, process::Command};

use crate::{
    support::{BINARY, Finish, Output, PROJECT, Sandbox, markdown},
    team::{KEYS, NONE, Team, by_hand, governed, run_with, uncovered},
};

/// One step of `action.yml`, which is written so that its lines can be told apart by their indent.
#[derive(Default)]
struct Step {
    id: String,
    env: Vec<(String, String)>,
    script: String,
}

/// The defaults of the Action's inputs, and its steps.
fn action() -> (BTreeMap<String, String>, Vec<Step>) {
    let text = fs::read_to_string(format!("{PROJECT}/action.yml")).unwrap();
    let (head, body) = text.split_once("\nruns:\n").unwrap();
    let (mut defaults, mut input) = (BTreeMap::new(), "");
    for line in head.lines() {
        match line.trim().split_once(':') {
            Some(("default", value)) => {
                defaults.insert(format!("inputs.{input}"), value.trim().trim_matches('"').into());
            }
            Some((name, "")) => input = name,
            _ => {}
        }
    }
    let step = |text: &str| {
        let (keys, script) = text.split_once("      run: |\n").unwrap();
        let mut step = Step { script: script.into(), ..Step::default() };
        for (name, value) in keys.lines().filter_map(|line| line.trim().split_once(": ")) {
            match name {
                "id" => step.id = value.into(),
                "shell" => assert_eq!(value, "bash"),
                _ => step.env.push((name.into(), value.into())),
            }
        }
        assert!(!script.contains("${{"), "an input must reach a script only as a variable");
        step
    };
    (defaults, body.split("\n    - name: ").skip(1).map(step).collect())
}

/// A machine with modelgov installed, and a shallow checkout of `branch`.
fn runner(team: &Team, branch: &str) -> Sandbox {
    let runner = team.reviewer(&format!("--depth 1 --branch {branch}"));
    std::os::unix::fs::symlink(BINARY, runner.bin.join("modelgov")).unwrap();
    std::os::unix::fs::symlink(which::which("mktemp").unwrap(), runner.bin.join("mktemp")).unwrap();
    runner
}

/// Runs the steps as GitHub does, for a pull request of `head` into `main`. Gives the last step's
/// output and the job's summary.
fn run_action(runner: &Sandbox, head: &str, inputs: &[(&str, &str)]) -> (Output, String) {
    let (mut context, steps) = action();
    let event = [("github.base_ref", "main"), ("github.event.pull_request.head.sha", head)];
    context.extend(event.map(|(name, value)| (name.into(), value.into())));
    for (name, value) in inputs {
        context.insert(format!("inputs.{name}"), value.to_string()).expect("it is an input");
    }
    let (summary, mut last) = (runner.write("../summary", ""), None);
    for Step { id, env, script } in steps {
        let mut bash = runner.program("bash");
        for (name, mut value) in env {
            while let Some(key) = value.strip_prefix("${{ ").and_then(|it| it.strip_suffix(" }}")) {
                value = context[key].clone();
            }
            bash.env(name, value);
        }
        let outputs = runner.write("../outputs", "");
        bash.env("GITHUB_OUTPUT", &outputs)
            .env("GITHUB_STEP_SUMMARY", &summary)
            .env("RUNNER_TEMP", &runner.root);
        let output =
            bash.args(["--noprofile", "--norc", "-eo", "pipefail", "-c", &script]).finish();
        for (name, value) in runner.read(outputs).lines().filter_map(|line| line.split_once('=')) {
            context.insert(format!("steps.{id}.outputs.{name}"), value.into());
        }
        if last.insert(output).code != 0 {
            break;
        }
    }
    (last.unwrap(), runner.read(summary))
}

/// A team, and an author whose branch `work` holds one governed change. The base has moved since.
fn pull_request() -> (Team, Sandbox) {
    let team = Team::new();
    let (author, other) = (team.author(), team.reviewer(""));
    author.git("checkout -qb work");
    governed(&author, "r1", "echo 1 >>a");
    by_hand(&other, "echo base >>b");
    other.git("push -q");
    (team, author)
}

/// Pushes the branch and its runs, and gives its commit.
fn offer(author: &Sandbox) -> String {
    author.git("push -qf origin work");
    author.modelgov("push").expect(0);
    author.git("rev-parse work")
}

#[test]
fn the_action_passes_a_governed_change_and_names_a_file_that_rode_along() {
    let (team, author) = pull_request();
    let head = offer(&author);
    let runner = runner(&team, "main");
    let (output, summary) = run_action(&runner, &head, &[("require-evidence", "tool")]);
    output.expect(0);
    assert!(
        summary.starts_with("### ✅ verified") && summary.contains("kept to modelgov.yaml"),
        "{summary}"
    );
    run_action(&runner, &head, &[("arguments", "--allow-recovered\n--require-evidence wire")])
        .0
        .expect(13);
    let (output, summary) = run_action(&runner, &head, &[("require-isolation", "full")]);
    output.expect(13);
    assert!(summary.contains("full is required"), "{summary}");

    by_hand(&author, "echo 'by hand' >>c");
    let head = offer(&author);
    let (output, summary) = run_action(&runner, &head, &[]);
    output.expect(13);
    assert!(
        summary.starts_with("### ❌") && summary.contains("c: no run made this change"),
        "{summary}"
    );
    run_action(&runner, &head, &[("allow-uncovered", "true")]).0.expect(0);
    assert_eq!(runner.git("worktree list").lines().count(), 1);
}

#[test]
fn a_files_name_is_no_command_to_the_runner() {
    let (team, author) = pull_request();
    by_hand(&author, "touch '##[warning]x'");
    let head = offer(&author);
    let log = run_action(&runner(&team, "main"), &head, &[]).0.expect(13).stdout;
    let token = log.lines().next().unwrap().strip_prefix("::stop-commands::").unwrap();
    assert!(log.contains("##[warning]x") && log.ends_with(&format!("\n::{token}::\n")), "{log}");
}

#[test]
fn an_edit_to_a_protected_file_does_not_pass_once_the_run_has_resumed_without_it() {
    let sandbox = crate::team::repository();
    let workflow = sandbox.read("modelgov.yaml").replace("iterations: 1", "iterations: 2");
    sandbox.write("modelgov.yaml", workflow + "protected: [c]\n");
    sandbox.commit();
    sandbox.git("checkout -qb work");
    run_with(&sandbox, "--run-id r1", "echo 1 >>a; echo skip >>c", &[]).expect(13);
    sandbox.git("checkout -q c");
    run_with(&sandbox, "--resume", "echo 1 >>b", &[]).expect(0);
    sandbox.commit();
    assert_eq!(uncovered(&sandbox, "main..work"), NONE);
    by_hand(&sandbox, "echo skip >>c");
    assert_eq!(uncovered(&sandbox, "main..work"), ["c: no run made this change"]);
}

#[test]
fn a_pull_request_cannot_bring_its_own_key_or_workflow() {
    let (team, author) = pull_request();
    let own_key = author.modelgov("key new --key ../own.pem").expect(0).stdout;
    run_with(
        &author,
        "--run-id r2 --key ../own.pem",
        &format!("printf %s '{own_key}' >>{KEYS}"),
        &[],
    )
    .expect(0);
    author.commit();
    let head = offer(&author);
    let (output, summary) = run_action(&runner(&team, "work"), &head, &[]);
    output.expect(13);
    assert!(summary.contains("no trusted key signed it"), "{summary}");

    author.git("reset -q --hard HEAD~");
    author.write("modelgov.yaml", author.read("modelgov.yaml").replace("the change", "anything"));
    governed(&author, "r3", "echo 3 >>c");
    let head = offer(&author);
    let (output, summary) = run_action(&runner(&team, "work"), &head, &[]);
    output.expect(13);
    assert!(summary.contains("c: run r3 fails"), "{summary}");
}

#[test]
fn the_action_says_what_it_lacks() {
    let (team, author) = pull_request();
    let head = offer(&author);
    let runner = runner(&team, "main");
    run_action(&runner, "", &[]).0.expect(30).says(["give the inputs base and head"]);
    run_action(&runner, &head, &[("base", "none")]).0.expect(30).says(["Cannot fetch the history"]);
    run_action(&runner, &head, &[("allow-uncovered", "yes")]).0.expect(30);
    let (output, summary) = run_action(&runner, &head, &[("trust", "none.pem")]);
    output.expect(30).says(["none.pem"]);
    assert!(summary.contains("Nothing was judged"), "{summary}");
}

/// Runs the manual's job for a merge request of `head`, which is on the branch `work`.
fn run_gitlab_job(team: &Team, head: &str) -> Output {
    let job = markdown::blocks("docs/verifying.md", "yaml");
    let job = job.iter().find(|block| block.contains("CI_MERGE_REQUEST")).unwrap();
    let lines = job.split_once("script:\n").unwrap().1.lines();
    let script: Vec<_> = lines.map(|line| line.trim().trim_start_matches("- ")).collect();
    // GIT_DEPTH: 0
    let runner = runner(team, "work");
    runner.git("fetch -q --unshallow");
    let mut shell = runner.program("sh");
    shell.env("CI_MERGE_REQUEST_TARGET_BRANCH_NAME", "main").env("CI_COMMIT_SHA", head);
    shell.args(["-ec", &script.join("\n")]).finish()
}

#[test]
fn the_manuals_gitlab_job_gates_a_merge_request() {
    let (team, author) = pull_request();
    for code in [0, 13] {
        run_gitlab_job(&team, &offer(&author)).expect(code);
        by_hand(&author, "echo 'by hand' >>c");
    }
}

#[test]
fn both_gates_take_the_rules_of_the_base_and_never_the_pull_requests() {
    let (team, author) = pull_request();
    author.write("modelgov.rules.yaml", "labels: [never-given]\n");
    author.commit();
    let (head, lenient) = (offer(&author), [("allow-uncovered", "true")]);
    let (output, summary) = run_action(&runner(&team, "work"), &head, &lenient);
    assert!(!summary.contains("never-given") && summary.contains("r1"), "{summary}");
    output.expect(0);

    author.git("reset -q --hard HEAD~");
    let (head, security) = (offer(&author), team.reviewer(""));
    by_hand(&security, "echo 'models: [gpt-5.5]' >modelgov.rules.yaml");
    security.git("push -q");
    let words = ["allows only the models gpt-5.5"];
    run_action(&runner(&team, "work"), &head, &[]).0.expect(13).says(words);
    run_gitlab_job(&team, &head).expect(13).says(words);
    let named = [("rules", "none.yaml")];
    run_action(&runner(&team, "work"), &head, &named).0.expect(30).says(["no such rules file"]);
}

#[test]
#[ignore = "needs actionlint and shellcheck; .ci/run runs it"]
fn the_example_jobs_and_the_actions_steps_pass_their_linters() {
    // As a local action, its inputs are checked against the example's too.
    let sandbox = Sandbox::new();
    let read = |path: &str| fs::read_to_string(format!("{PROJECT}/{path}")).unwrap();
    sandbox.write("gate/action.yml", read("action.yml"));
    for name in ["gate.yml", "governed-change.yml"] {
        let job = read(&format!("examples/github-actions/{name}"));
        sandbox.write(
            format!(".github/workflows/{name}"),
            job.replace("OWNER/modelgov@COMMIT", "./gate"),
        );
    }
    sandbox.commit();
    Command::new("actionlint").current_dir(&sandbox.work).finish().expect(0);
    for step in action().1 {
        let script = sandbox.write("step.sh", format!("set -e\n{}", step.script));
        Command::new("shellcheck").args(["--shell=bash", script.as_str()]).finish().expect(0);
    }
}

#[test]
fn a_run_that_was_resumed_past_a_forbidden_edit_is_no_link() {
    let sandbox = crate::team::repository();
    let workflow = sandbox.read("modelgov.yaml").replace("iterations: 1", "iterations: 2");
    sandbox.write("modelgov.yaml", workflow);
    sandbox.write("t", "a-test\n");
    sandbox.commit();
    sandbox.git("checkout -qb work");
    run_with(&sandbox, "--run-id r1 --integrity-cmd 'cat t'", "echo other >t", &[]).expect(13);
    sandbox.git("checkout -q t");
    run_with(&sandbox, "--resume", "echo 1 >>b", &[]).expect(0);
    by_hand(&sandbox, "echo other >t");
    let found = uncovered(&sandbox, "main..work");
    assert!(found.iter().any(|it| it.starts_with("t: ") && it.contains("forbidden")), "{found:?}");
}
