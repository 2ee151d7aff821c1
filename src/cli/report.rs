//! `modelgov report`.

use anstyle::Style;
use camino::{Utf8Path, Utf8PathBuf};
use modelgov::{
    ledger::{self, ReadError},
    model::Reason,
    report::{Detail, Line, RecordedRun, RunJson, Tone},
    verify::{Audit, Requirements, limits},
};
use serde::Serialize;

use super::{
    Console, Failure, Outcome,
    console::{BAD, BOLD, DIM, GOOD, PLAIN, WARN},
    files::Files,
    key::Trust,
    locate::RunPlaces,
};

/// Show what a run planned, what it got and spent, and why it stopped
#[derive(clap::Args)]
#[command(after_help = "Example:\n  modelgov report --html .modelgov/report.html")]
pub struct Args {
    /// The run's directory or id [default: the latest run in the workdir]
    #[arg(value_name = "RUN")]
    run: Option<Utf8PathBuf>,
    /// The same as giving RUN as an id
    #[arg(long, value_name = "ID", conflicts_with = "run")]
    run_id: Option<String>,
    /// How to print it
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Also write one self-contained page, with a timeline and charts
    #[arg(long, value_name = "FILE")]
    html: Option<Utf8PathBuf>,
    #[command(flatten)]
    trust: Trust,
    #[command(flatten)]
    places: RunPlaces,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Markdown,
}

impl Format {
    pub fn fits(self, console: &Console) -> Result<(), Failure> {
        if console.json && self != Self::Text {
            return Err(Failure::usage("--json and --format ask for different output"));
        }
        Ok(())
    }
}

#[derive(Serialize)]
struct Reported<'a> {
    #[serde(flatten)]
    run: RunJson<'a>,
    #[serde(flatten)]
    files: Files,
    directory: &'a Utf8Path,
    #[serde(skip_serializing_if = "Option::is_none")]
    html: Option<&'a Utf8Path>,
    report: serde_json::Value,
}

pub fn run(args: Args, console: &Console) -> Outcome {
    args.format.fits(console)?;
    let located = match &args.run {
        Some(name) => args.places.named(name)?,
        None => args.places.flagged(args.run_id.as_deref())?,
    };
    let (directory, html) = (located.freshest(), args.html.as_deref());
    let detail = if console.json || html.is_some() { Detail::Calls } else { Detail::Totals };
    let run = RecordedRun::read(directory, &args.trust.keys()?, detail).map_err(|error| {
        let message = Tone::Bad.of(format!("{}: {error}", directory.join(ledger::FILE_NAME)));
        match error {
            ReadError::Io(_) => Failure::invalid(message.as_str())
                .hint("give the id of a run that `modelgov runs` lists, or its directory"),
            ReadError::Damaged { .. } => {
                Failure::new(Reason::MetricIntegrityViolation, message.as_str())
            }
        }
    })?;
    if let Some(path) = html {
        let audit = Audit::of(&run, None, &Requirements::default());
        write_page(path, &run.html(&audit.table(|_| true), &limits(audit.isolated)))?;
        console.note(format!("Wrote {path}."));
        let binds_files = run.governor().halt().is_some_and(|halt| halt.tree.is_some());
        if binds_files && is_among_the_work(path, &args.places.workdir.resolve()?) {
            console.warn(format!(
                "a commit that holds {path} will fail `verify --commit`; git ignores a page in .modelgov/"
            ));
        }
    }
    let working = located.working();
    let files = Files::of(run.governor(), located.name(), working);
    if console.json {
        let workdir = working.map(|_| args.places.workdir.resolve()).transpose()?;
        let mut report = run.json();
        let paths = [
            ("workdir", &workdir),
            ("receipt", &files.receipt),
            ("best_candidate", &files.best_candidate),
        ];
        for (name, path) in paths {
            path.iter().for_each(|path| report[name] = path.as_str().into());
        }
        let directory = working.map_or(located.name(), |_| directory);
        let body = Reported { run: run.view().json(), files, directory, html, report };
        console.emit("ok", body, &[]);
    } else if args.format == Format::Markdown {
        console.document(run.markdown().as_bytes());
    } else {
        print(console, &run.text(|digest| working?.note_text(digest)));
        files.print_snapshots(console);
    }
    Ok(0)
}

fn is_among_the_work(page: &Utf8Path, workdir: &Utf8Path) -> bool {
    let inside = |page: Utf8PathBuf| {
        page.starts_with(workdir)
            && !page.starts_with(workdir.join(modelgov::workspace::OWN_DIRECTORY))
    };
    page.canonicalize_utf8().is_ok_and(inside)
}

pub fn write_page(path: &Utf8Path, page: &str) -> Result<(), Failure> {
    let refuse = |why: &dyn std::fmt::Display| Failure::invalid(format!("--html {path}: {why}"));
    // In `report --html RUN/receipt.json`, the run was meant and the page's name forgotten.
    if path.is_file() && !matches!(path.extension(), Some("html" | "htm")) {
        return Err(refuse(&"it would replace a file that is not a page")
            .hint("give --html a name that ends in .html"));
    }
    std::fs::write(path, page).map_err(|error| {
        refuse(&error).hint("give --html a file in a directory that you can write to")
    })
}

/// Prints a report's lines as the result.
pub fn print(console: &Console, lines: &[Line]) {
    for line in lines {
        let pieces: Vec<_> = line.iter().map(|text| (style(text.tone()), text.as_str())).collect();
        console.say_styled(&pieces);
    }
}

pub fn style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => PLAIN,
        Tone::Strong => BOLD,
        Tone::Quiet => DIM,
        Tone::Good => GOOD,
        Tone::Warn => WARN,
        Tone::Bad => BAD,
    }
}
