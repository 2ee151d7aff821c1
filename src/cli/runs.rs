//! `modelgov runs`.

use std::sync::Arc;

use camino::Utf8PathBuf;
use jiff::Timestamp;
use modelgov::{
    archive::{self, RunSource},
    report::{Dimension, Doubt, History, Move, Sheet, Tone},
    workspace::{Repository, repository_name},
};
use serde::Serialize;
use serde_json::json;

use super::{
    Console, Failure, Outcome,
    key::Trust,
    locate::{Located, RunPlaces},
    prune::age,
    report::{print, write_page},
};

/// List runs, sum what they cost, or compare the profiles, models or steps that they used
#[derive(clap::Args)]
#[command(after_help = "\
A run is accepted if it succeeded and never drifted. The accepted runs bear the cost of the others.

Examples:
  modelgov runs --by step,profile
  modelgov runs --all --since 30d --by label:team
  modelgov runs --all --html spend.html")]
pub struct Args {
    /// The directory or id of each run [default: every run in the workdir]
    #[arg(value_name = "RUN")]
    runs: Vec<Utf8PathBuf>,
    /// Every run that you have made on this machine, and those fetched into this repository
    #[arg(long, conflicts_with = "runs")]
    all: bool,
    /// Only runs that started on this day (UTC) or later, such as 2027-01-31, or within 12h or 30d
    #[arg(long, value_name = "WHEN", value_parser = moment, allow_hyphen_values = true)]
    since: Option<Timestamp>,
    /// Group by repo, day, label:KEY, profile, model or step; join several with commas
    #[arg(long, value_name = "WHAT", value_delimiter = ',')]
    by: Vec<Dimension>,
    /// How to print the table
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Write one page of spend, drift and cost per accepted result
    #[arg(long, value_name = "FILE")]
    html: Option<Utf8PathBuf>,
    #[command(flatten)]
    trust: Trust,
    #[command(flatten)]
    places: RunPlaces,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Csv,
}

fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let ago = || Timestamp::now().checked_sub(age(text).ok()?).ok();
    let day = || format!("{text}T00:00Z").parse().ok();
    (text.parse().ok().or_else(day).or_else(ago))
        .ok_or("expected a day, a moment or an age, such as 2027-01-31, 2027-01-31T09:00Z or 30d")
}

#[derive(Serialize)]
struct Listing<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    runs: Option<&'a Sheet<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    groups: Option<&'a Sheet<'a>>,
    #[serde(skip_serializing_if = "serde_json::Value::is_null")]
    total: serde_json::Value,
    moves: &'a [Move],
    unauthenticated: Vec<Doubt>,
    warnings: Vec<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    html: Option<Utf8PathBuf>,
}

pub fn run(args: Args, console: &Console) -> Outcome {
    if console.json && args.format != Format::Text {
        return Err(Failure::usage("--json and --format ask for different output"));
    }
    let mut history = read(&args)?;
    args.since.into_iter().for_each(|moment| history.keep_since(moment));
    if let Some(path) = &args.html {
        write_page(path, &history.html(&args.by))?;
        console.note(format!("Wrote {path}."));
    }
    let (grouped, sums_spend) = (!args.by.is_empty(), Dimension::sum_spend(&args.by));
    let sheet = if grouped { history.compare(&args.by) } else { history.list(args.all) };
    let (moves, warnings) = (history.moves(), history.warnings(sums_spend));
    if console.json {
        let listing = Listing {
            runs: (!grouped).then_some(&sheet),
            groups: grouped.then_some(&sheet),
            total: json!(sums_spend.then(|| history.compare(&[])))[0].clone(),
            moves: &moves,
            unauthenticated: history.doubts().collect(),
            warnings: warnings.iter().map(|warning| warning.as_str()).collect(),
            html: args.html,
        };
        console.emit("ok", listing, &[]);
        return Ok(0);
    }
    match args.format {
        _ if history.is_empty() => console.note(match (args.since, args.all) {
            (Some(_), _) => "There are no runs in that time.",
            (None, false) => "There are no runs here. `modelgov runs --all` looks everywhere.",
            (None, true) => "There are no runs.",
        }),
        _ if sheet.is_empty() => console.note("No run has a call to compare."),
        Format::Text => {
            // The page stands in for a list that may be very long.
            let lines = (grouped || args.html.is_none()).then(|| sheet.lines());
            let total = sums_spend.then(|| vec![history.total()]);
            lines.into_iter().flatten().chain(total).for_each(|line| print(console, &[line]));
        }
        Format::Csv => console.document(&sheet.csv()),
    }
    // As `Text`, a name with a line feed in it cannot pass for a line of ours.
    for warning in moves.iter().map(|moved| Tone::Warn.of(moved)).chain(warnings) {
        console.warn(warning.as_str());
    }
    Ok(0)
}

fn read(args: &Args) -> Result<History, Failure> {
    let (places, workdir) = (&args.places, args.places.workdir.resolve()?);
    let here = Arc::<str>::from(repository_name(&workdir));
    let named: Vec<_> =
        args.runs.iter().map(|name| places.named(name)).collect::<Result<_, _>>()?;
    let found = |run: &Located| {
        // A directory may have come from anywhere.
        let repository = if run.id().is_some() { here.clone() } else { "(unknown)".into() };
        (run.freshest().to_owned(), repository)
    };
    let found =
        if named.is_empty() { places.all(args.all)? } else { named.iter().map(found).collect() };
    let mut runs: Vec<_> =
        found.into_iter().map(|(path, name)| (RunSource::Directory(path), name)).collect();
    let git = (args.all && Repository::encloses(&workdir)).then(|| places.git()).transpose()?;
    if let Some(git) = &git {
        let stored = archive::stored_runs(git).map_err(Failure::invalid)?;
        runs.extend(stored.into_iter().map(|run| (RunSource::Stored(run), here.clone())));
    }
    archive::read_history(runs, git.as_ref(), &args.trust.keys()?).map_err(Failure::invalid)
}
