//! LoopExec's flags for facts that a run records and does not enforce.

use std::{collections::BTreeMap, fs, io};

use camino::{Utf8Path, Utf8PathBuf};
use modelgov::{model::Digest, plan::Plan};
use serde_json::{Value, json};

use crate::cli::Failure;

#[derive(clap::Args)]
#[command(next_help_heading = "Recorded only (these bind nothing)")]
pub struct Pins {
    /// Who serves the model
    #[arg(long, value_name = "NAME")]
    model_provider: Option<String>,
    /// The model
    #[arg(long, value_name = "NAME")]
    model_id: Option<String>,
    /// Its version
    #[arg(long, value_name = "NAME")]
    model_version: Option<String>,
    /// Its temperature; needs --model-id
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = finite)]
    temperature: Option<f64>,
    /// Its seed; needs --model-id
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    seed: Option<i64>,
    /// Its limit on output; needs --model-id
    #[arg(long, value_name = "N")]
    max_tokens: Option<u64>,
    /// What the run is thought to cost
    #[arg(long, value_name = "USD", value_parser = finite)]
    cost_usd: Option<f64>,
    /// A file whose path and SHA-256 to record; repeatable
    #[arg(long, value_name = "FILE")]
    context_file: Vec<Utf8PathBuf>,
}

fn finite(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number: &f64| number.is_finite()).ok_or("expected a finite number")
}

impl Pins {
    /// The flags that were given, as the ledger holds them.
    pub fn recorded(
        &self,
        plan: &Plan,
        workdir: &Utf8Path,
    ) -> Result<BTreeMap<String, Value>, Failure> {
        let names = [&self.model_provider, &self.model_id, &self.model_version];
        if plan.policy.model_selection.is_some() && names.iter().any(|name| name.is_some()) {
            let message = "--model-provider, --model-id and --model-version conflict with the workflow's `model_policy`";
            return Err(
                Failure::invalid(message).hint("leave them out: the policy names the models")
            );
        }
        let tuned = self.temperature.is_some() || self.seed.is_some() || self.max_tokens.is_some();
        if tuned && self.model_id.is_none() {
            let message =
                "--temperature, --seed and --max-tokens are recorded only with --model-id";
            return Err(Failure::invalid(message)
                .hint("give --model-id; to cap tokens, set `metering.max_tokens`"));
        }
        let files = self.context_file.iter().map(|path| context_file(workdir, path));
        let files = Some(files.collect::<Result<Vec<_>, _>>()?).filter(|files| !files.is_empty());
        let all = [
            ("model_provider", json!(self.model_provider)),
            ("model_id", json!(self.model_id)),
            ("model_version", json!(self.model_version)),
            ("temperature", json!(self.temperature)),
            ("seed", json!(self.seed)),
            ("max_tokens", json!(self.max_tokens)),
            ("cost_usd", json!(self.cost_usd)),
            ("context_files", json!(files)),
        ];
        let given = all.into_iter().filter(|(_, value)| !value.is_null());
        Ok(given.map(|(name, value)| (name.into(), value)).collect())
    }
}

fn context_file(workdir: &Utf8Path, path: &Utf8Path) -> Result<Value, Failure> {
    let sha256 = match fs::File::open(workdir.join(path)).and_then(Digest::of_reader) {
        Ok(digest) => digest.to_string(),
        Err(error) if error.kind() == io::ErrorKind::NotFound => "missing".into(),
        Err(error) => return Err(Failure::invalid(format!("--context-file {path}: {error}"))),
    };
    Ok(json!({ "path": path, "sha256": sha256 }))
}
