//! `modelgov budget`.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use modelgov::{
    allowance::{Allowance, Call, Dimension, Error, Location, Policy, Status, WorstCase},
    model::{Micros, Reason},
    workflow::read_allowance,
};

use super::{Console, Failure, Outcome};

/// Draw on an allowance that many runs share, or see what is left of it
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  modelgov budget status --store-dir /srv/allowances --policy nightly.json"
)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Args)]
struct Source {
    /// The existing directory that holds the allowance, as an absolute path
    #[arg(long, global = true, value_name = "DIR")]
    store_dir: Option<Utf8PathBuf>,
    /// The variable that holds the URL of a PostgreSQL store
    #[arg(long, global = true, value_name = "NAME")]
    store_url_env: Option<String>,
    /// A JSON file of schema_version, scope, max_calls, phase_limits, and optionally max_usd and max_tokens
    #[arg(long, global = true, value_name = "FILE")]
    policy: Option<Utf8PathBuf>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Take one slot before a model call; exit 18 means that the call must not be made
    #[command(
        after_help = "Example:\n  modelgov budget reserve --store-dir /srv/allowances --policy nightly.json --phase builder --call-id job-7/1 --usd 0.50"
    )]
    Reserve {
        /// The key of phase_limits that the call counts against
        #[arg(long)]
        phase: String,
        /// An id that this allowance has never seen
        #[arg(long, value_name = "ID")]
        call_id: String,
        /// The most that the call can cost; required under max_usd, and never given back
        #[arg(long, value_name = "DOLLARS")]
        usd: Option<Micros>,
        /// The most tokens that it can use; required under max_tokens, and never given back
        #[arg(long, value_name = "COUNT")]
        tokens: Option<u64>,
    },
    /// Show what is left, after checking every slot
    #[command(
        after_help = "Example:\n  modelgov budget status --store-url-env ALLOWANCE_URL --policy nightly.json"
    )]
    Status,
}

pub fn run(args: Args, console: &Console) -> Outcome {
    let (location, policy) = args.source.resolve()?;
    let allowance = Allowance::open(&location, policy)?;
    let (word, status) = match args.action {
        Action::Status => ("ok", allowance.status()?),
        Action::Reserve { phase, call_id, usd, tokens } => {
            let worst_case = WorstCase { microusd: usd.map(|usd| usd.0), tokens };
            ("reserved", allowance.reserve(&Call { id: call_id, phase }, worst_case)?)
        }
    };
    if console.json {
        console.emit(word, BTreeMap::from([("budget_scope", status)]), &[]);
    } else {
        show(word, &status, console);
    }
    Ok(0)
}

fn show(word: &str, status: &Status, console: &Console) {
    let Status { scope, remaining, max_calls, .. } = status;
    console.say(format_args!("{word}: {scope} has {remaining} of {max_calls} calls left"));
    for (phase, left) in &status.phase_remaining {
        console.say(format_args!("  {phase} calls: {} left", left.min(remaining)));
    }
    if let Some(cost) = status.microusd {
        console.say(format_args!(
            "  cost: {} of {} left",
            Micros(cost.remaining),
            Micros(cost.max)
        ));
    }
    if let Some(tokens) = status.tokens {
        console.say(format_args!("  tokens: {} of {} left", tokens.remaining, tokens.max));
    }
    if status.unmetered_calls > 0 {
        let calls = status.unmetered_calls;
        console.say(format_args!("  calls by LoopExec, of unknown cost and tokens: {calls}"));
    }
}

impl Source {
    fn resolve(self) -> Result<(Location, Policy), Failure> {
        let policy = self.policy.ok_or_else(|| Failure::usage("--policy is required"))?;
        let location = match (self.store_dir, self.store_url_env) {
            (Some(directory), None) => Location::Directory(directory),
            (None, Some(variable)) => Location::Url(url_in(&variable)?),
            _ => return Err(Failure::usage("give either --store-dir or --store-url-env")),
        };
        Ok((location, read_policy(&policy)?))
    }
}

fn url_in(variable: &str) -> Result<String, Failure> {
    // The value is not shown: a likely slip is to give the URL itself.
    std::env::var(variable).map_err(|_| {
        Failure::invalid("the variable that --store-url-env names is not set")
            .hint("export the PostgreSQL URL, and give the variable's name")
    })
}

fn read_policy(path: &Utf8Path) -> Result<Policy, Failure> {
    read_allowance(path).map_err(|found| Failure::many(Reason::InvariantFailed, found.problems()))
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::InvalidPolicy(_) => Self::new(Reason::InvariantFailed, error),
            Error::Unbounded { scope, dimension } => {
                let (cap, flag) = match dimension {
                    Dimension::Dollars => ("max_usd", "--usd"),
                    Dimension::Tokens => ("max_tokens", "--tokens"),
                };
                Self::invalid(format!("the shared allowance `{scope}` sets {cap}"))
                    .hint(format!("give the most that the call can use with {flag}"))
            }
            Error::InvalidStore(_)
            | Error::Unreachable(_)
            | Error::Io { .. }
            | Error::InvalidCallId(_)
            | Error::UnknownPhase { .. } => Self::invalid(error),
            Error::Exhausted { .. }
            | Error::Repeated(_)
            | Error::PolicyChanged { .. }
            | Error::Damaged { .. } => Self::new(error.reason(), &error).cause(error.cause()),
        }
    }
}
