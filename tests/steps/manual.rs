//! The manual's shell blocks, typed in order into a project whose agent CLIs are stand-ins.

use std::os::unix::fs::symlink;

use crate::{
    events::{claude, print},
    fake::Project,
    support::{
        BINARY, Finish, PROJECT,
        markdown::{Page, blocks, pages},
    },
};

/// A word of each block that needs more than a stand-in, and what runs that block.
const ELSEWHERE: [(&str, &str); 6] = [
    ("cargo run", "scripts/check-install.sh"),
    ("postgresql://", "tests/allowance"),
    ("jq ", "tests/audit"),
    ("cosign ", "tests/audit"),
    ("sudo ", "tests/audit"),
    ("--store-url-env", "tests/adapter"),
];

/// A failing test that the agent mends, under the first workflow that a newcomer meets.
fn project(page: &Page) -> Project {
    let first =
        if page.path.ends_with("README.md") { "README.md" } else { "docs/getting-started.md" };
    let project = Project::new(&blocks(first, "yaml workflow")[0]);
    project.write("tests/sum.rs", "");
    project.commit();
    symlink(BINARY, project.bin.join("modelgov")).unwrap();
    project
        .script(project.bin.join("cargo"), "echo 'sum: test'; test -e mended -o \"$3\" = --list");
    let mends = format!("touch mended\n{}", print(&claude("done", "claude-sonnet-5-6")));
    (1..=2).for_each(|launch| project.on_launch(launch, &mends));
    project
}

/// What has happened before a page's first command.
fn set_the_scene(name: &str, project: &Project) -> &'static str {
    match name {
        "README.md" | "exec.md" | "rules.md" => {
            if name == "rules.md" {
                project.write("modelgov.rules.yaml", "models: [sonnet]\nlabels: [team]");
                project.write("Cargo.toml", "");
                project.git("rm -q modelgov.yaml");
                project.commit();
                project.git("update-ref refs/remotes/origin/fix HEAD");
            }
            // Under `exec` the programs are idle ones, and their upstreams are on loopback.
            for name in ["claude", "aider"] {
                project.script(format!("../idle/{name}"), "true");
            }
            r#"modelgov() (
                 if [ "$1" = exec ]; then
                   url=http://127.0.0.1:9 PATH=../idle:$PATH
                   export ANTHROPIC_BASE_URL=$url OPENAI_BASE_URL=$url GOOGLE_GEMINI_BASE_URL=$url
                 fi
                 command modelgov "$@"
               )"#
        }
        "halts.md" => {
            project.replies(1, &claude("done", "claude-haiku-4-5"));
            "modelgov run || test $? = 19"
        }
        "getting-started.md" => "modelgov key new >../builder.pem",
        "migrating.md" => {
            let steps = "inputs: {issue: number}\nsteps: [{id: a, workspace: write, prompt: 'See {{ inputs.issue }}'}]";
            project.write("workflows/triage.yaml", steps);
            let adapter = format!("{PROJECT}/examples/model-assignment/workflow.json");
            project.write("workflow.json", project.read(adapter));
            ""
        }
        "reports.md" => "modelgov run --run-id ci-42",
        "verifying.md" => {
            "git init -q --bare ../origin; git remote add origin ../origin; git push -q origin HEAD:main
             git checkout -qb fix; git push -qu origin fix
             modelgov run --run-id ci-42; git add -A; git commit -qm change"
        }
        "workflow.md" => {
            project.write("modelgov.yaml", "steps: [{id: build, prompt: Go, workspace: write}, {id: reviewer, prompt: Look}]\ntool: claude");
            project.on_launch(2, &print(&crate::events::codex("done")));
            ""
        }
        _ => "",
    }
}

#[test]
fn every_shell_block_of_the_manual_runs() {
    let mut ran = 0;
    for page in pages().iter().filter(|page| !page.path.as_str().contains("/examples/")) {
        let here = |text: &str| !ELSEWHERE.iter().any(|(word, _)| text.contains(word));
        let blocks = page.blocks.iter().filter(|block| block.info == "sh" && here(&block.text));
        let typed: String = blocks.inspect(|_| ran += 1).map(|block| &*block.text).collect();
        if typed.is_empty() {
            continue;
        }
        let project = project(page);
        let before = set_the_scene(page.path.file_name().unwrap(), &project);
        let typed = typed.replace("RUN_DIR --trust ", ".modelgov/runs/* --trust ../");
        // A stand-in sends nothing over the wire.
        let typed = typed.replace("--require-evidence wire", "--require-evidence tool");
        project.git("config user.name test");
        project.git("config user.email test@example.invalid");
        let output = project.program("sh").arg("-exc").arg(format!("{before}\n{typed}")).finish();
        assert_eq!(output.code, 0, "{}\n{}\n{}", page.path, output.stdout, output.stderr);
    }
    assert!(ran > 10, "only {ran} blocks were found");
}
