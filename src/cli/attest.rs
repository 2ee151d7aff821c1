//! `modelgov attest`.

use camino::Utf8PathBuf;
use modelgov::{
    model::Reason,
    receipt::{self, Receipt},
    runner,
};
use serde_json::json;

use super::{
    Console, Failure, Outcome,
    key::{Key, Trust},
    locate::Which,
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

/// A run's id, the directory that it is published in, and its receipt.
type Attested = (String, Utf8PathBuf, Receipt);

pub fn run(args: Args, console: &Console) -> Outcome {
    let (status, (id, directory, receipt)) = match args.verify {
        true => ("verified", verify(&args)?),
        false => ("attested", publish(&args)?),
    };
    let (path, key) = (directory.join(receipt::FILE_NAME), receipt.signer.id());
    if console.json {
        let body = json!({ "run_id": id, "verified": true, "receipt": path, "key": key, "signature": receipt.digest });
        console.emit(status, body, &[]);
    } else {
        console.say(format_args!("Run {id} is {status}: {path} is as {key} signed it."));
    }
    Ok(0)
}

fn verify(args: &Args) -> Result<Attested, Failure> {
    let directory = args.which.locate()?.published().to_owned();
    let trusted =
        if args.trust.is_local() { vec![args.key.load()?.public()] } else { args.trust.keys()? };
    let authentic = receipt::authenticate(&directory, &trusted, |_, _| ()).map_err(|flaw| {
        Failure::new(Reason::MetricIntegrityViolation, format!("{directory}: {flaw}"))
    })?;
    Ok((authentic.governor.start().run_id.clone(), directory, authentic.receipt))
}

fn publish(args: &Args) -> Result<Attested, Failure> {
    if !args.trust.is_local() {
        return Err(Failure::usage("--trust needs --verify"));
    }
    let store = args.which.store()?;
    let id = args.which.id()?.map_or_else(|| store.latest_or_exec(), |id| Ok(Some(id)))?;
    let run = store.find(id.as_ref())?;
    let receipt = runner::attest(&store, &run, &args.key.load()?)?;
    Ok((run.id.to_string(), store.published(&run.id), receipt))
}
