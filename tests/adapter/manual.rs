//! What the manual shows an operator works as it is written.

use std::os::unix::fs::symlink;

use crate::{
    support::adapter::Halt,
    support::{BINARY, Finish, Output, PROJECT, Sandbox, markdown::blocks},
};

fn shell(sandbox: &Sandbox, script: &str) -> Output {
    let _ = symlink(BINARY, sandbox.bin.join("modelgov"));
    sandbox.program("sh").args(["-ec", script]).finish()
}

#[test]
fn the_replies_on_the_adapter_page_satisfy_its_workflow() {
    let (sandbox, page) = (Sandbox::new(), "docs/adapters.md");
    let score = "score: {command: [./adapter, score], direction: maximize, min: 0, max: 10, \
        target: 8.5, min_improvement: 0.1, patience: 1}";
    sandbox.write("modelgov.yaml", blocks(page, "yaml workflow").remove(0) + score);
    for (hook, reply) in ["reserve", "usage", "score"].into_iter().zip(blocks(page, "json")) {
        sandbox.write(hook, reply);
    }
    sandbox.script("adapter", "test ! -e $1 || cat $1");
    sandbox.modelgov("run --json --run-id nightly").expect(0).books([1, 5120, 251_300]);
}

#[test]
fn the_policy_on_the_allowance_page_fits_its_command() {
    let (sandbox, page) = (Sandbox::new(), "docs/allowances.md");
    sandbox.write("nightly.json", blocks(page, "json").remove(0));
    sandbox.script("call-the-model", "echo called");
    let commands = blocks(page, "sh").remove(0).replace("/srv/allowances", "$PWD");
    let commands = commands.replace("--store-url-env ALLOWANCE_URL", "--store-dir $PWD");
    shell(&sandbox, &commands).expect(0).says(["called", r#""remaining":199"#]);
}

#[test]
#[ignore = "needs Python; .ci/run runs it"]
fn the_examples_run_as_their_pages_say() {
    let sandbox = Sandbox::new();
    let mut python = std::process::Command::new("python3");
    let python = python.args(["-c", "import sys; print(sys.executable)"]).finish().expect(0).stdout;
    symlink(python.trim(), sandbox.bin.join("python3")).unwrap();
    symlink(format!("{PROJECT}/examples"), sandbox.work.join("examples")).unwrap();
    for (example, exits) in [("model-assignment", &[0, 19][..]), ("creative-workflow", &[0])] {
        let scripts = blocks(&format!("examples/{example}/README.md"), "sh");
        assert_eq!(scripts.len(), exits.len());
        for (script, &exit) in scripts.iter().zip(exits) {
            shell(&sandbox, &script.replace("/tmp/", "../")).expect(exit);
        }
    }
}
