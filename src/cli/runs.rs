//! `modelgov runs`.

use camino::Utf8PathBuf;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use modelgov::{
    ledger, parallel,
    report::{self, Detail, Dimension, Overview, ReceiptStatus, RecordedRun, Tone, words::plural},
};
use serde::Serialize;

use super::{Console, Failure, Outcome, key::Trust, locate::RunPlaces, report::print};

/// List runs, or compare the profiles, models or steps that they used
#[derive(clap::Args)]
#[command(after_help = "\
A run is accepted if it succeeded and never drifted. The accepted runs bear the cost of the others.

Example:
  modelgov runs --by step,profile")]
pub struct Args {
    /// The directory or id of each run [default: every run in the workdir]
    #[arg(value_name = "RUN")]
    runs: Vec<Utf8PathBuf>,
    /// Compare acceptance, cost and time by these
    #[arg(long, value_name = "WHAT", value_delimiter = ',', value_parser = dimension())]
    by: Vec<Dimension>,
    /// How to print the table
    #[arg(long, value_enum, default_value_t)]
    format: Format,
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

fn dimension() -> impl TypedValueParser<Value = Dimension> {
    PossibleValuesParser::new(["profile", "model", "step"]).try_map(|by| by.parse::<Dimension>())
}

#[derive(Serialize)]
struct Listing<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    runs: Option<&'a report::Sheet>,
    #[serde(skip_serializing_if = "Option::is_none")]
    groups: Option<&'a report::Sheet>,
    moves: &'a [report::Move],
    warnings: &'a [String],
}

pub fn run(args: Args, console: &Console) -> Outcome {
    if console.json && args.format != Format::Text {
        return Err(Failure::usage("--json and --format ask for different output"));
    }
    let (runs, mut warnings) = read(&args)?;
    let compared = !args.by.is_empty();
    let sheet = if compared { report::compare(&runs, &args.by) } else { report::list(&runs) };
    if compared {
        warnings.extend(caveats(&runs));
    }
    let moves = report::moves(&runs);
    if console.json {
        let (runs, groups) = if compared { (None, Some(&sheet)) } else { (Some(&sheet), None) };
        console.emit("ok", Listing { runs, groups, moves: &moves, warnings: &warnings }, &[]);
        return Ok(0);
    }
    match args.format {
        _ if runs.is_empty() => console.note("There are no runs."),
        _ if sheet.is_empty() => console.note("No run has a call to compare."),
        Format::Text => print(console, &sheet.table().lines()),
        Format::Csv => console.document(&sheet.csv()),
    }
    // As `Text`, a name with a line feed in it cannot pass for a line of ours.
    for warning in moves.iter().map(ToString::to_string).chain(warnings) {
        console.warn(Tone::Warn.of(warning).as_str());
    }
    Ok(0)
}

/// The runs, oldest first, and why any could not be read.
fn read(args: &Args) -> Result<(Vec<Overview>, Vec<String>), Failure> {
    let named: Vec<_> =
        args.runs.iter().map(|name| args.places.named(name)).collect::<Result<_, _>>()?;
    let directories = match &named[..] {
        [] => args.places.all()?,
        named => named.iter().map(|run| run.freshest().to_owned()).collect(),
    };
    let trusted = args.trust.keys()?;
    let read = parallel::map(&directories, 1, |directory| {
        let run = RecordedRun::read(directory, &trusted, Detail::Totals);
        run.map(|run| Overview::from(&run))
            .map_err(|error| format!("{} is left out: {error}", directory.join(ledger::FILE_NAME)))
    });
    let (mut runs, mut unreadable) = (Vec::new(), Vec::new());
    for run in read {
        match run {
            Ok(run) => runs.push(run),
            Err(why) => unreadable.push(why),
        }
    }
    report::put_in_order(&mut runs);
    Ok((runs, unreadable))
}

/// What a comparison leaves out, and what it takes on trust.
fn caveats(runs: &[Overview]) -> impl Iterator<Item = String> {
    let count = |test: fn(&Overview) -> bool| runs.iter().filter(|run| test(run)).count() as u64;
    let caveats = [
        (count(|run| !run.is_comparable()), "left out, as unfinished or not authentic"),
        (
            count(|run| run.is_comparable() && run.signature != ReceiptStatus::Signed),
            "counted without a trusted signature; give --trust the signer's key",
        ),
    ];
    let applying = caveats.into_iter().filter(|(count, _)| *count > 0);
    applying.map(|(count, what)| format!("{} {what}", plural(count, "run")))
}
