//! Real runs of the two small projects in `projects/`.

use std::fs;

use crate::support::{Finish, PROJECT, Sandbox, events::fake_claude};

/// Where the run that these functions make is published.
pub const RUN: &str = ".modelgov/runs/r1";

pub fn file(name: &str) -> String {
    fs::read_to_string(format!("{PROJECT}/tests/audit/projects/{name}")).unwrap()
}

/// A repository whose adapter succeeds in its second iteration, for $0.50.
pub fn adapter() -> Sandbox {
    let sandbox = Sandbox::new();
    for name in ["modelgov.yaml", "adapter.sh"] {
        sandbox.write(name, file(&format!("adapter/{name}")));
    }
    sandbox.commit();
    sandbox
}

pub fn clean_run() -> Sandbox {
    let sandbox = adapter();
    sandbox.modelgov("run --run-id r1").expect(0);
    sandbox
}

/// A run that drifts, is acknowledged, and then succeeds.
pub fn mended_run() -> Sandbox {
    let sandbox = adapter();
    sandbox.command("run --run-id r1").env("SERVED", "other").finish().expect(19);
    sandbox.modelgov("ack --reason 'The draft was reviewed'").expect(0);
    sandbox.modelgov("run --resume").expect(0);
    sandbox
}

/// A run of steps that succeeds in its second iteration, for $0.50.
pub fn steps_run() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("modelgov.yaml", file("steps/modelgov.yaml"));
    sandbox.script(
        sandbox.bin.join("claude"),
        &fake_claude("claude-sonnet-5-5", "echo 'a line' >>draft.txt"),
    );
    sandbox.commit();
    sandbox.modelgov("run --run-id r1").expect(0);
    sandbox
}

/// Saves the signer's public key outside the workdir, as `../signer.pem`.
pub fn export_key(sandbox: &Sandbox) {
    sandbox.write("../signer.pem", sandbox.modelgov("key show").expect(0).stdout);
}
