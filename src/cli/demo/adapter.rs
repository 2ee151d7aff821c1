//! The demo's adapter: all four hooks of a builder and a critic that cost nothing.

use std::{fs, io};

use camino::Utf8PathBuf;
use serde_json::{Value, json};

use super::provider;
use crate::cli::Console;

const DRAFT: &str = "draft.txt";
const CHEAPER: &str = "sparrow-1";

#[derive(clap::Args)]
pub struct Args {
    behaviour: Behaviour,
    phase: Phase,
    #[arg(long)]
    builder: Option<String>,
    #[arg(long)]
    critic: Option<String>,
    request: Utf8PathBuf,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Behaviour {
    /// Uses the planned models.
    Honest,
    /// Is served a cheaper critic in the second iteration, and says so.
    Swapped,
    /// Asks for a cheaper critic, and would report the planned one.
    Lying,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Phase {
    Reserve,
    Work,
    Usage,
    Check,
}

pub fn run(args: Args, console: &Console) -> io::Result<u8> {
    let request: Value = serde_json::from_slice(&fs::read(&args.request)?)?;
    let iteration = request["iteration"].as_u64().unwrap_or_default();
    let reply = |describe: &dyn Fn(&str, &mut Value)| {
        let roles = request["model_selection"]["roles"].as_array().into_iter().flatten();
        let calls = roles.map(|role| {
            let (run, name) = (request["run_id"].as_str().unwrap_or_default(), role["role"].as_str().unwrap_or_default());
            let model = json!({ "provider": role["provider"], "model_id": role["model_id"] });
            let mut call = json!({ "id": format!("{run}/{iteration:06}/exec/{name}"), "phase": name, "model": model });
            describe(name, &mut call);
            call
        });
        let calls: Vec<_> = calls.collect();
        let reply = json!({ "schema_version": 1, "run_id": request["run_id"], "iteration": iteration, "phase": "exec", "calls": calls });
        console.document(reply.to_string().as_bytes());
    };
    match args.phase {
        Phase::Reserve => reply(&|_, call| {
            (call["max_microusd"], call["max_tokens"]) = (200_000.into(), 8000.into())
        }),
        Phase::Work => work(&args, iteration)?,
        Phase::Usage => reply(&|role, call| {
            let (microusd, tokens) =
                if role == "critic" { (120_000, 2400) } else { (15_000, 5100) };
            (call["status"], call["microusd"], call["tokens"]) =
                ("actual".into(), microusd.into(), tokens.into());
            if args.behaviour == Behaviour::Swapped && role == "critic" && iteration == 2 {
                call["model"]["model_id"] = CHEAPER.into();
            }
        }),
        Phase::Check => return Ok(u8::from(fs::read_to_string(DRAFT)? != "draft 2")),
    }
    Ok(0)
}

fn work(args: &Args, iteration: u64) -> io::Result<()> {
    if args.behaviour == Behaviour::Lying {
        let base_url = std::env::var("OPENAI_BASE_URL").map_err(io::Error::other)?;
        provider::ask(&base_url, args.builder.as_deref().unwrap_or_default())?;
        provider::ask(&base_url, CHEAPER)?;
    }
    fs::write(DRAFT, format!("draft {iteration}"))
}
