//! A bare remote and its clones, in which a fake agent makes whatever edit a test asks for.

use camino::Utf8PathBuf;

use crate::{
    project::file,
    scribe::{key, signer},
    support::{Finish, Output, Sandbox, events::fake_claude},
};

pub const KEYS: &str = ".github/modelgov.pub.pem";

pub struct Team {
    _host: Sandbox,
    pub remote: Utf8PathBuf,
}

/// A repository with a workflow, the signer's public key, and the files `a`, `b` and `c`.
pub fn repository() -> Sandbox {
    let sandbox = with_agent(signer());
    sandbox.write("modelgov.yaml", file("team/modelgov.yaml"));
    sandbox.write(KEYS, key().public().to_pem());
    for name in ["a", "b", "c"] {
        sandbox.write(name, format!("{name}\n"));
    }
    sandbox.commit();
    sandbox
}

/// The same, on a new branch called `work`.
pub fn branch() -> Sandbox {
    let sandbox = repository();
    sandbox.git("checkout -qb work");
    sandbox
}

fn with_agent(sandbox: Sandbox) -> Sandbox {
    // It runs `$EDIT`, as the model `$SERVED`. With `$RED`, the check stays red.
    let work = r#"sh -ec "$EDIT"; [ -n "$RED" ] || touch "$HOME/done""#;
    // The edit comes first, since a wrong model is stopped as soon as it is named.
    let answer = fake_claude("${SERVED-claude-sonnet-5-5}", "");
    sandbox.script("../bin/claude", &format!("[ $1 = --version ] || {{ {work}; }}\n{answer}"));
    sandbox
}

impl Team {
    pub fn new() -> Self {
        let host = repository();
        host.git("clone -q --bare . ../remote.git");
        Self { remote: host.root.join("remote.git"), _host: host }
    }

    /// The clone of someone who has the signing key and the agent.
    pub fn author(&self) -> Sandbox {
        self.clone_into(with_agent(signer()), "")
    }

    /// The clone of someone who has neither.
    pub fn reviewer(&self, options: &str) -> Sandbox {
        self.clone_into(Sandbox::new(), options)
    }

    fn clone_into(&self, sandbox: Sandbox, options: &str) -> Sandbox {
        sandbox.git(&format!("clone -q {options} 'file://{}' .", self.remote));
        sandbox
    }
}

/// Runs the workflow, in which the agent runs the script `edit`. Nothing is committed.
pub fn run_with(sandbox: &Sandbox, flags: &str, edit: &str, env: &[(&str, &str)]) -> Output {
    _ = std::fs::remove_file(sandbox.home.join("done"));
    // What `verify` says must not depend on what this machine allows.
    let level = if flags.contains("--isolation") { "" } else { "--isolation none" };
    sandbox
        .command(&format!("run {level} {flags}"))
        .env("EDIT", edit)
        .envs(env.iter().copied())
        .finish()
}

/// A run that succeeds, and a commit of what it did.
pub fn governed(sandbox: &Sandbox, id: &str, edit: &str) {
    run_with(sandbox, &format!("--run-id {id}"), edit, &[]).expect(0);
    sandbox.commit();
}

/// A run that runs out of iterations, and a commit of what it did.
pub fn unfinished(sandbox: &Sandbox, id: &str, edit: &str) {
    run_with(sandbox, &format!("--run-id {id}"), edit, &[("RED", "1")]).expect(12);
    sandbox.commit();
}

pub fn by_hand(sandbox: &Sandbox, edit: &str) {
    sandbox.program("sh").args(["-ec", edit]).finish().expect(0);
    sandbox.commit();
}

/// Each file that `verify --range` finds no chain for, as `PATH: why`. It must exit accordingly.
#[track_caller]
pub fn uncovered(sandbox: &Sandbox, arguments: &str) -> Vec<String> {
    let output = sandbox.modelgov(&format!("verify --json --trust {KEYS} --range {arguments}"));
    let result = output.json();
    let files = result["range"]["files"].as_array().unwrap_or_else(|| panic!("{output:#?}"));
    let line = |file: &serde_json::Value| {
        Some(format!("{}: {}", file["path"].as_str()?, file["uncovered"].as_str()?))
    };
    let uncovered: Vec<_> = files.iter().filter_map(line).collect();
    output.expect(if uncovered.is_empty() { 0 } else { 13 });
    uncovered
}

/// Asserts that exactly one file is not covered, for a reason that begins with `start`.
#[track_caller]
pub fn only_uncovered(sandbox: &Sandbox, arguments: &str, start: &str) {
    let found = uncovered(sandbox, arguments);
    assert!(matches!(&found[..], [only] if only.starts_with(start)), "{found:?}");
}

pub const NONE: [&str; 0] = [];
