//! Runs that earlier releases signed, which every later release must still verify.
//!
//! Never remake a released format's runs. To store a new format's, run
//! `MODELGOV_STORE_RUNS=tests/audit/stored/format-N cargo test --test audit stored`.

use camino::Utf8Path;

use crate::{
    project::{self, RUN},
    support::{PROJECT, Sandbox},
};

const RELEASED_FORMATS: [u32; 2] = [1, 2];

fn assert_verifies(directory: &Utf8Path) {
    let sandbox = Sandbox::new();
    let on = |command: &str, name: &str| {
        let run = shlex::try_quote(directory.join(name).as_str()).unwrap().into_owned();
        sandbox.modelgov(&format!("{command} {run} --trust {run}/signer.pub.pem"))
    };
    let workflow = |name| format!("verify --workflow '{directory}/{name}/modelgov.yaml'");
    let spent = "$0.50, within the cap of $2.00";
    on(&workflow("steps"), "steps").expect(0).says(["served claude-sonnet-5-5", spent]);
    on(&workflow("adapter"), "adapter").expect(19).says([
        "`other`",
        "acknowledged",
        "the run kept to",
        "succeeded in iteration 2",
        spent,
    ]);
    on("report", "adapter").expect(0).says(["Signed by", "The draft was reviewed"]);
}

#[test]
fn the_stored_runs_of_every_format_verify() {
    for format in RELEASED_FORMATS {
        assert_verifies(
            &Utf8Path::new(PROJECT).join(format!("tests/audit/stored/format-{format}")),
        );
    }
}

#[test]
fn fresh_runs_verify_as_the_stored_ones_do() {
    let scratch = Sandbox::new();
    let directory = std::env::var("MODELGOV_STORE_RUNS")
        .map_or(scratch.work.clone(), |path| Utf8Path::new(PROJECT).join(path));
    for (name, run) in [("adapter", project::mended_run()), ("steps", project::steps_run())] {
        let store = |file: &str, text| scratch.write(directory.join(name).join(file), text);
        for file in ["ledger.jsonl", "receipt.json"] {
            store(file, run.read(format!("{RUN}/{file}")));
        }
        store("modelgov.yaml", run.read("modelgov.yaml"));
        store("signer.pub.pem", run.modelgov("key show").expect(0).stdout);
    }
    assert_verifies(&directory);
}
