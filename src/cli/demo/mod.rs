//! `modelgov demo`: the real commands, run by this binary on models that it makes up.

mod adapter;
mod provider;

use std::{
    fs, io,
    process::{Command, Stdio},
};

use camino::{Utf8Path, Utf8PathBuf};
use modelgov::model::Reason;
use serde_json::json;

use super::{
    Console, Failure, Outcome,
    console::{BOLD, DIM, GOOD, PLAIN},
};
use adapter::Behaviour;

/// Watch a run converge, a swapped model halt and a forged ledger fail; needs no key or network
#[derive(clap::Args)]
#[command(after_help = "Example:\n  modelgov demo")]
pub struct Args {
    #[command(subcommand)]
    hook: Option<Hidden>,
}

#[derive(clap::Subcommand)]
enum Hidden {
    /// The demo's adapter, which its workflows name
    #[command(hide = true)]
    Hook(adapter::Args),
}

pub fn run(args: Args, console: &Console) -> Outcome {
    let played = match args.hook {
        Some(Hidden::Hook(hook)) => adapter::run(hook, console),
        None => play(console).map(|()| 0),
    };
    played.map_err(|error| Failure::new(Reason::InternalError, format!("the demo failed: {error}")))
}

fn play(console: &Console) -> io::Result<()> {
    let directory = tempfile::Builder::new().prefix("modelgov-demo-").tempdir()?;
    let utf8 = |path| Utf8PathBuf::try_from(path).map_err(io::Error::other);
    let (root, binary) = (utf8(directory.path().canonicalize()?)?, utf8(std::env::current_exe()?)?);
    let mut stage = Stage { console, root, binary, played: Vec::new() };

    stage.announce("A builder and a critic work under a policy until the check passes.");
    let honest = stage.workdir("honest", Behaviour::Honest, None)?;
    stage.modelgov(&honest, "models plan", 0)?;
    stage.modelgov(&honest, "run --run-id honest", 0)?;

    stage.announce("The same policy, but the critic's model is swapped in the second iteration.");
    let swapped = stage.workdir("swapped", Behaviour::Swapped, None)?;
    stage.modelgov(&swapped, "run --run-id swapped", 19)?;

    stage.announce(
        "An adapter asks for a cheaper model and reports the planned one. The witness is on.",
    );
    let provider = provider::Provider::start()?;
    let lying = stage.workdir("lying", Behaviour::Lying, Some(&provider.url))?;
    stage.modelgov(&lying, "run --run-id lying", 19)?;
    stage.tell(format!("The provider was asked for: {}.", provider.asked().join(", ")));

    stage.announce("An auditor checks the first run, with its two files and the public key.");
    let public = stage.command(&honest, "key show").output()?.stdout;
    fs::write(honest.join("team.pub.pem"), public)?;
    let verify = "verify .modelgov/runs/honest --trust team.pub.pem";
    stage.modelgov(&honest, verify, 0)?;

    stage.announce("Someone lowers a cost in that run's ledger.");
    let ledger = honest.join(".modelgov/runs/honest/ledger.jsonl");
    fs::write(&ledger, fs::read_to_string(&ledger)?.replacen(":120000,", ":20000,", 1))?;
    stage.modelgov(&honest, verify, 13)?;

    if console.json {
        console.emit("ok", json!({ "commands": stage.played }), &[]);
    } else {
        console.say("");
        console.say_styled(&[
            (GOOD, "That is modelgov."),
            (PLAIN, " In your own project, start with `modelgov init`."),
        ]);
    }
    Ok(())
}

struct Stage<'a> {
    console: &'a Console,
    root: Utf8PathBuf,
    binary: Utf8PathBuf,
    played: Vec<serde_json::Value>,
}

impl Stage<'_> {
    fn announce(&self, scene: &str) {
        if !self.console.json {
            self.console.say_styled(&[(BOLD, &format!("\n== {scene}"))]);
        }
    }

    fn tell(&self, text: String) {
        if !self.console.json {
            self.console.say_styled(&[(DIM, &text)]);
        }
    }

    /// Makes a workdir whose adapter has this `behaviour`.
    fn workdir(
        &self,
        name: &str,
        behaviour: Behaviour,
        upstream: Option<&str>,
    ) -> io::Result<Utf8PathBuf> {
        let hook = |phase: &str| {
            vec![
                self.binary.to_string(),
                "demo".into(),
                "hook".into(),
                behaviour.to_string(),
                phase.into(),
            ]
        };
        let mut work = hook("work");
        work.extend(
            ["--builder", "{builder.model}", "--critic", "{critic.model}"].map(String::from),
        );
        let mut workflow = json!({
            "schema_version": 1,
            "model_policy": {
                "mode": "explicit",
                "task": "essay",
                "profiles": {
                    "quick": { "provider": "demo", "model_id": "wren-2" },
                    "careful": { "provider": "demo", "model_id": "heron-4" },
                },
                "tasks": { "essay": { "command": work, "roles": {
                    "builder": { "profile": "quick", "reason": "Drafts are many, so they must be cheap." },
                    "critic": { "profile": "careful", "reason": "A missed fault costs more than a review." },
                } } },
            },
            "metering": { "mode": "observed", "reserve": hook("reserve"), "usage": hook("usage") },
            "check": hook("check"),
            "limits": { "iterations": 3, "usd": 1 },
        });
        upstream.iter().for_each(|url| workflow["witness"] = json!({ "openai": url }));
        let workdir = self.root.join(name);
        fs::create_dir(&workdir)?;
        fs::write(workdir.join("modelgov.yaml"), workflow.to_string())?;
        Ok(workdir)
    }

    /// This binary, with none of the user's keys, settings or state.
    fn command(&self, workdir: &Utf8Path, line: &str) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(line.split(' ')).current_dir(workdir).stdin(Stdio::null()).env_clear();
        let kept = ["PATH", "TERM", "NO_COLOR", "CLICOLOR", "CLICOLOR_FORCE"];
        command.envs(std::env::vars_os().filter(|(name, _)| kept.iter().any(|kept| name == kept)));
        command.env("HOME", self.root.join("home"));
        command
    }

    /// Runs a command in view, and fails unless it exits with `expected`.
    fn modelgov(&mut self, workdir: &Utf8Path, line: &str, expected: i32) -> io::Result<()> {
        self.tell(format!("\n$ modelgov {line}"));
        let mut command = self.command(workdir, line);
        // Both streams go to one place, so that they stay in order. A closed pipe is no failure.
        if self.console.json {
            command.stdout(io::stderr())
        } else {
            command.stderr(io::stdout())
        };
        let exit = command.status()?.code().unwrap_or(-1);
        self.tell(format!("(exit {exit})"));
        self.played.push(json!({ "command": format!("modelgov {line}"), "exit": exit }));
        if exit == expected {
            Ok(())
        } else {
            Err(io::Error::other(format!("`modelgov {line}` exited with {exit}, not {expected}")))
        }
    }
}
