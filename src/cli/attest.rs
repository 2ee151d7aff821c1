//! `modelgov attest`.

use modelgov::{
    model::Reason,
    receipt,
    runner::{self, Store},
};
use serde_json::json;

use super::{
    Console, Failure, Outcome,
    key::{Key, Trust},
    places::Which,
};

/// Check a run's working copy against its receipt, and publish both again
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  modelgov attest\n  modelgov attest --verify --run-id nightly")]
pub struct Args {
    /// Only ask whether the published files are authentic; `modelgov verify` asks much more
    #[arg(long)]
    verify: bool,
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    key: Key,
    #[command(flatten)]
    trust: Trust,
}

pub fn run(args: Args, console: &Console) -> Outcome {
    let store = args.which.store()?;
    let (id, receipt, status) = if args.verify {
        let id = published_id(&args.which, &store)?;
        let trusted = if args.trust.is_local() {
            vec![args.key.load()?.public()]
        } else {
            args.trust.keys()?
        };
        let directory = store.published(&id);
        let authentic = receipt::authenticate(&directory, &trusted, |_, _| ()).map_err(|flaw| {
            Failure::new(Reason::MetricIntegrityViolation, format!("{directory}: {flaw}"))
        })?;
        (id, authentic.receipt, "verified")
    } else if args.trust.is_local() {
        let run = store.find(args.which.id()?.as_ref())?;
        let receipt = runner::attest(&store, &run, &args.key.load()?)?;
        (run.id, receipt, "attested")
    } else {
        return Err(Failure::usage("--trust needs --verify"));
    };
    let (path, key) = (store.published(&id).join(receipt::FILE_NAME), receipt.signer.id());
    if console.json {
        let body = json!({ "run_id": id.as_str(), "verified": true, "receipt": path, "key": key, "signature": receipt.digest });
        console.emit(status, body, &[]);
    } else {
        console.say(format_args!("Run {id} is {status}: {path} is as {key} signed it."));
    }
    Ok(0)
}

/// A run that is only published, as on another machine, has no working copy to be found by.
fn published_id(which: &Which, store: &Store) -> Result<runner::RunId, Failure> {
    match which.id()? {
        Some(id) if store.published(&id).exists() => Ok(id),
        id => Ok(store.find(id.as_ref())?.id),
    }
}
