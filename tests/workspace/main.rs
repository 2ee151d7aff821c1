//! The `workspace` module, on real files and real repositories.

#[path = "../support/mod.rs"]
mod support;

mod change;
mod diff;
mod lock;
mod protected;
mod repository;
mod snapshots;
mod watch;

use std::{fs::File, thread, time::Duration};

use modelgov::workspace::Repository;
use support::Sandbox;

/// A repository with one commit that holds `files`.
fn committed(files: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new();
    for (path, text) in files {
        sandbox.write(path, text);
    }
    sandbox.commit();
    sandbox
}

fn find(sandbox: &Sandbox, workdir: &str) -> Repository {
    Repository::find(&sandbox.work.join(workdir), &sandbox.root.join("scratch"), &[])
        .unwrap()
        .unwrap()
}

/// The repository of a run that has just begun in `workdir`, and its first tree.
fn begin(sandbox: &Sandbox, workdir: &str) -> (Repository, String) {
    let repository = find(sandbox, workdir);
    let tree = repository.begin().unwrap().tree;
    (repository, tree)
}

/// A repository with the submodule `lib`, which holds `code`.
fn with_submodule() -> Sandbox {
    let sandbox = committed(&[("top", "top")]);
    shell(&sandbox, "git init -q ../upstream; echo broken > ../upstream/code");
    for line in ["add code", "commit -qm code"] {
        sandbox.git(&format!("-C ../upstream {line}"));
    }
    sandbox.git("-c protocol.file.allow=always submodule add -q ../upstream lib");
    sandbox.commit();
    sandbox
}

/// Waits until the files' stamps are old enough to be trusted in place of their contents.
fn settle() {
    thread::sleep(Duration::from_millis(50));
}

/// Changes a file's bytes and leaves its size, inode and modification time as they were.
fn edit_in_disguise(sandbox: &Sandbox, path: &str) {
    let modified = sandbox.work.join(path).metadata().unwrap().modified().unwrap();
    let path = sandbox.write(path, sandbox.read(path).to_uppercase());
    File::options().write(true).open(path).unwrap().set_modified(modified).unwrap();
}

fn shell(sandbox: &Sandbox, script: &str) {
    use support::Finish;
    sandbox.program("sh").args(["-ec", script]).finish().expect(0);
}
