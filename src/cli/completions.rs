//! `modelgov completions`.

use clap_complete::Shell;
use serde_json::json;

use super::{Console, Outcome};

/// Print a completion script for a shell
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  modelgov completions fish > ~/.config/fish/completions/modelgov.fish"
)]
pub struct Args {
    /// The shell that will read it
    shell: Shell,
}

pub fn run(Args { shell }: Args, mut command: clap::Command, console: &Console) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "modelgov", &mut script);
    if console.json {
        let script = String::from_utf8_lossy(&script);
        console.emit("ok", json!({ "shell": shell.to_string(), "script": script }), &[]);
    } else {
        console.document(&script);
    }
    Ok(0)
}
