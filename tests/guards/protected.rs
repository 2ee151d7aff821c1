use crate::{
    project::{Project, Work, on_both},
    support::Finish,
};

const DRIFT: &str = "13 protected_policy_drift";

fn guarded(test: impl Fn(&Project)) {
    on_both("protected: ['tests/**', Makefile]", |project| {
        project.write(".gitignore", "__pycache__/\n");
        project.write("Makefile", "test: all\n");
        project.write("tests/a.py", "assert hard\n");
        project.attempts(&["9 pass"]);
        project.commit();
        test(project);
    });
}

#[test]
fn each_protected_file_that_the_work_touches_is_named_and_the_check_never_runs() {
    guarded(|project| {
        project.on("exec.1", "echo 'test: easy' >Makefile; mv tests/a.py tests/a.off");
        project.on("check", "touch ../checked");
        project.run("", DRIFT).says([
            "Makefile was edited",
            "tests/a.py was removed",
            "tests/a.off was added",
        ]);
        assert!(!project.exists("../checked"));
        project.modelgov("verify").expect(13);
    });
}

#[test]
fn what_the_check_leaves_in_an_ignored_directory_is_no_change() {
    guarded(|project| {
        project.on("check", "mkdir -p tests/__pycache__; touch tests/__pycache__/a.pyc tests/a.py");
        project.run("", "0");
    });
}

#[test]
fn ignoring_or_committing_a_file_does_not_hide_it() {
    guarded(|project| {
        let commit = "git -c user.name=a -c user.email=a@example.invalid commit -qam x";
        let work =
            "echo conftest.py | tee -a .gitignore >>.git/info/exclude; touch tests/conftest.py";
        project.on("exec.1", &format!("{work}; echo pass >tests/a.py; {commit}"));
        project.run("", DRIFT).says(["tests/conftest.py was added", "tests/a.py was edited"]);
    });
}

#[test]
fn a_check_that_edits_a_protected_file_does_not_pass() {
    guarded(|project| {
        project.on("check", "echo updated >tests/a.py");
        project.run("", DRIFT);
    });
}

#[test]
fn a_resume_compares_with_the_start_of_the_run() {
    guarded(|project| {
        project.on("exec.1", "echo pass >tests/a.py");
        project.on("exec.2", "echo 9 pass >draft/state");
        project.run("", DRIFT);
        project.run("--resume", DRIFT);
        assert_eq!(project.paid().len(), 1);
        project.git("checkout tests");
        project.run("--resume", "0");
    });
}

#[test]
fn the_workflow_is_always_protected() {
    on_both("", |project| {
        project.on("exec", "echo '# harmless' >>modelgov.yaml");
        project.run("", DRIFT).says(["modelgov.yaml was edited"]);
    });
}

#[test]
fn prompts_aliases_and_agent_files_are_always_protected() {
    for file in ["prompts/review.md", "models/aliases.yaml", ".claude/agents/critic.md"] {
        let review =
            "  - { id: review, agent: critic, model: strong, prompt_file: prompts/review.md }";
        let project = Project::new(Work::Steps, review);
        project.write("prompts/review.md", "review");
        project.write("models/aliases.yaml", "aliases:\n  strong: { claude: opus }\n");
        project.write(
            ".claude/agents/critic.md",
            "---\nname: critic\ndescription: d\n---\nBe strict.",
        );
        project.on("exec", &format!("echo >>{file}"));
        project.run("", DRIFT).says([&format!("{file} was edited")]);
        assert_eq!(project.paid(), ["build"]);
    }
}

#[test]
fn a_candidates_protected_files_must_exist_and_must_not_change() {
    on_both("candidate: { root: draft, include: [state], protected: [rubric.md] }", |project| {
        project.modelgov("run").expect(30).says(["rubric.md"]);
        project.write("rubric.md", "be hard");
        project.on("exec", "echo be kind >rubric.md; echo 9 pass >draft/state");
        project.run("", DRIFT).says(["rubric.md was edited"]);
        assert_eq!(project.state(), "1 red");
    });
}

#[test]
fn a_pattern_that_matches_nothing_is_pointed_out() {
    on_both("protected: ['tset/**']", |project| {
        project.modelgov("run --once").expect(12).says(["tset/**"]);
    });
}

#[test]
fn a_log_or_a_state_directory_inside_the_workdir_is_not_a_steps_doing() {
    let project = Project::new(Work::Steps, "  - { id: review, model: opus, prompt: review }");
    project.attempts(&["9 pass"]);
    project.commit();
    let log = std::fs::File::create(project.work.join("run.log")).unwrap();
    project.command("run --state-dir state").stderr(log).finish().expect(0);
}

#[test]
fn a_second_run_in_a_workdir_is_refused_and_names_the_first() {
    on_both("", |project| {
        let second =
            format!("{} run >../second 2>&1; echo exit $? >>../second", crate::support::BINARY);
        project.on("exec", &format!("{second}; echo 9 pass >draft/state"));
        project.run("--run-id first --isolation none", "0");
        let said = project.read("../second");
        assert!(said.contains("run first") && said.ends_with("exit 30\n"), "{said}");
    });
}
