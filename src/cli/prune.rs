//! `modelgov prune`.

use std::time::Duration;

use modelgov::{
    report::words::plural,
    runner::{self, Pruned, Store},
    workflow::parse_duration,
};
use serde_json::json;

use super::{
    Console, Outcome,
    places::{StateDir, Workdir},
};

/// Free the snapshots and other working state of this workdir's runs; ledgers and receipts stay
#[derive(clap::Args)]
#[command(
    after_help = "A pruned run can be reported and verified, but not resumed or replayed.\n\n\
    Example:\n  modelgov prune --older-than 30d"
)]
pub struct Args {
    /// Only runs whose last record is at least this old, such as 12h or 30d
    #[arg(long, value_name = "TIME", value_parser = age)]
    older_than: Option<Duration>,
    #[command(flatten)]
    workdir: Workdir,
    #[command(flatten)]
    state_dir: StateDir,
}

/// A duration, or a number of days.
pub fn age(text: &str) -> Result<Duration, &'static str> {
    let parsed = match text.strip_suffix('d') {
        Some(days) => parse_duration(&format!("{days}h")).ok().and_then(|it| it.checked_mul(24)),
        None => parse_duration(text).ok(),
    };
    // `1h2d` would otherwise be read as three days.
    let is_mixed = text.ends_with('d') && text.contains(['h', 'm', 's']);
    parsed
        .filter(|_| !is_mixed)
        .ok_or("expected a number with a unit (s, m, h or d), such as 12h or 30d")
}

pub fn run(args: Args, console: &Console) -> Outcome {
    let store = Store::new(&args.state_dir.resolve()?, &args.workdir.resolve()?);
    let Pruned { freed, bytes, kept } = runner::prune(&store, args.older_than.unwrap_or_default())?;
    if console.json {
        let freed: Vec<_> = freed.iter().map(|id| id.as_str()).collect();
        let kept: Vec<_> =
            kept.iter().map(|(id, why)| json!({ "run_id": id.as_str(), "reason": why })).collect();
        console.emit("pruned", json!({ "freed": freed, "freed_bytes": bytes, "kept": kept }), &[]);
        return Ok(0);
    }
    if freed.is_empty() {
        console.say("There is no working state to free.");
    } else {
        let (megabytes, runs) = (bytes as f64 / 1e6, plural(freed.len() as u64, "run"));
        console.say(format_args!(
            "Freed {megabytes:.1} MB from {runs}. Ledgers and receipts are kept."
        ));
    }
    for (id, why) in kept {
        console.say(format_args!("Kept run {id}: {why}."));
    }
    Ok(0)
}
