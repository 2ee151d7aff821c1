//! `modelgov ack`.

use modelgov::runner::{self, Acknowledged};
use serde_json::json;

use super::{Console, Failure, Outcome, key::Key, locate::Which};

const LONGEST_REASON: usize = 4096;

/// Record that a person has looked at a halt with 19, so that work may go on
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  modelgov ack --reason 'reverted the edits of the fallback model'"
)]
pub struct Args {
    /// What was looked at and decided; it is published in the ledger
    #[arg(long, value_name = "TEXT")]
    reason: String,
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    key: Key,
}

pub fn run(args: Args, console: &Console) -> Outcome {
    let reason = args.reason.trim();
    if reason.is_empty() || reason.len() > LONGEST_REASON {
        return Err(Failure::usage(format!("--reason takes 1 to {LONGEST_REASON} bytes of text")));
    }
    let (store, id) = (args.which.store()?, args.which.id()?);
    let waited = store.unacknowledged()?;
    let (id, recorded) = runner::acknowledge(&store, id.as_ref(), reason, &args.key.load()?)?;
    let (field, path) = match recorded {
        Acknowledged::Signed(directory) => {
            ("receipt", directory.join(modelgov::receipt::FILE_NAME))
        }
        Acknowledged::Beside(path, why) => {
            console.warn(format_args!("no receipt holds this acknowledgement, because {why}"));
            ("acknowledgement", path)
        }
    };
    if console.json {
        console.emit("acknowledged", json!({ "run_id": id.as_str(), field: path }), &[]);
    } else {
        console.say(format_args!("Run {id} is acknowledged, and its halt stays on record: {path}"));
        // Nothing waits for an `exec`, and nothing resumes one.
        if waited.is_some() || store.latest()?.is_some_and(|latest| latest == id) {
            console.say("Go on with `modelgov run --resume`, or start a new run.");
        }
    }
    Ok(0)
}
