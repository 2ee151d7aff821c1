//! `init` and `doctor`, with stand-ins for the agent CLIs.

#[path = "../support/mod.rs"]
mod support;

mod doctor;
mod init;
mod screens;

use support::Sandbox;

/// A sandbox with these programs on its PATH. Each notes its arguments in `../started`.
fn with_programs(names: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    for name in names.split_whitespace() {
        let script = format!("echo {name} \"$@\" >> '{}/started'\necho 9.8.7", sandbox.root);
        sandbox.script(sandbox.bin.join(name), &script);
    }
    sandbox
}

/// Every path in the workdir and the home, with each file's bytes.
fn contents(sandbox: &Sandbox) -> Vec<(std::path::PathBuf, Option<Vec<u8>>)> {
    let entries = [&sandbox.work, &sandbox.home].map(walkdir::WalkDir::new).into_iter().flatten();
    let paths = entries.map(|entry| entry.unwrap().into_path());
    let mut all: Vec<_> = paths.map(|path| (path.clone(), std::fs::read(path).ok())).collect();
    all.sort();
    all
}
