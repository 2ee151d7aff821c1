//! Stores what a release makes of each case. After a release with a new format, run
//!
//! ```sh
//! MODELGOV_RELEASE=/path/to/modelgov MODELGOV_FORMAT=N cargo test --test stored store::
//! ```

use std::{env, fs};

use camino::Utf8Path;
use serde_json::Value;

use crate::{
    cases::{Case, PUBLISHED, UNFINISHED},
    image, resumes,
    support::{BINARY, Sandbox},
    verdicts,
};

/// Stores the published files of the case's last run in `directory`, and gives their verdicts.
fn publish(case: &Case, binary: &str, directory: &Utf8Path) -> Value {
    let machine = case.play(binary);
    let (run, workflow) = match machine.exists("next.yaml") {
        true => ("r2", "next.yaml"),
        false => ("r1", "modelgov.yaml"),
    };
    let store = |file: &str, text| machine.write(directory.join(file), text);
    for file in ["ledger.jsonl", "receipt.json"] {
        store(file, machine.read(format!(".modelgov/runs/{run}/{file}")));
    }
    if !case.workflow.is_empty() {
        store("modelgov.yaml", machine.read(workflow));
    }
    if machine.exists("rules.yaml") {
        store("rules.yaml", machine.read("rules.yaml"));
    }
    store("signer.pub.pem", machine.modelgov("key show").expect(0).stdout);
    let verdicts = verdicts::of(binary, directory);
    store("verdicts.json", format!("{verdicts:#}\n"));
    verdicts
}

#[test]
fn a_run_that_is_stored_verifies() {
    let scratch = Sandbox::new();
    assert_eq!(publish(&PUBLISHED[0], BINARY, &scratch.work)["verify"], 0);

    let Ok(release) = env::var("MODELGOV_RELEASE") else { return };
    let format = env::var("MODELGOV_FORMAT").unwrap().parse().unwrap();
    for case in PUBLISHED {
        publish(case, &release, &verdicts::directory(format).join(case.name));
    }
    for case in UNFINISHED {
        let path = resumes::image_path(format, case.name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, image::pack(&case.play(&release).root)).unwrap();
    }
}
