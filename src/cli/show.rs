//! `modelgov show`.

use camino::Utf8PathBuf;
use modelgov::{
    fs::open_regular,
    governor::{Event, Governor, StepEnd, StepOutcome},
    ledger::{self, ReadError, Record},
    model::{Reason, text::nearest},
    runner::{self, RunDir},
};
use serde::{Deserialize, Serialize};

use super::{Console, Failure, Outcome, locate::RunPlaces};

/// Print a step's final message
#[derive(clap::Args)]
#[command(after_help = "Example:\n  modelgov show --step review")]
pub struct Args {
    /// The run's id [default: the latest run in the workdir]
    #[arg(value_name = "RUN")]
    run: Option<Utf8PathBuf>,
    /// The step, by its path; a command step gives its stdout [default: the last prompt step]
    #[arg(long, value_name = "ID")]
    step: Option<String>,
    #[command(flatten)]
    places: RunPlaces,
}

/// Follows a run's records, and keeps the last end of one step, or of any prompt step.
#[derive(Default)]
pub struct LastEnd {
    wanted: Option<String>,
    /// The end, and its iteration.
    found: Option<(StepEnd, u64)>,
}

/// What a step said at its end.
#[derive(Serialize)]
pub struct FinalMessage {
    pub step: String,
    pub iteration: u64,
    outcome: StepOutcome,
    #[serde(flatten)]
    pub said: Said,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Said {
    pub text: String,
    outputs: serde_json::Value,
}

impl LastEnd {
    pub fn push(&mut self, record: &Record, governor: &Governor) {
        let Event::StepEnded(end) = &record.event else { return };
        let is_wanted = match &self.wanted {
            Some(step) => *step == end.step,
            None => governor.policy().role(&end.step).is_some(),
        };
        if is_wanted && end.outcome != StepOutcome::Skipped {
            self.found = Some(((**end).clone(), governor.iteration()));
        }
    }

    /// The message, which the state directory keeps. `None` if no such step has run to its end.
    pub fn message(&self, run: &RunDir) -> Result<Option<FinalMessage>, runner::Error> {
        let Some((end, iteration)) = &self.found else { return Ok(None) };
        let said = end.note.map(|note| run.note(note)).transpose()?.unwrap_or_default();
        let (step, outcome) = (end.step.clone(), end.outcome);
        Ok(Some(FinalMessage { step, iteration: *iteration, outcome, said }))
    }
}

pub fn run(args: Args, console: &Console) -> Outcome {
    let located = match &args.run {
        Some(name) => args.places.named(name)?,
        None => args.places.flagged(None)?,
    };
    let Some(working) = located.working() else {
        let message = "a published run holds only digests of what its steps said";
        return Err(Failure::invalid(message)
            .hint("give the run's id, with the user, workdir and --state-dir that made the run"));
    };
    let (mut last, mut ended) = (LastEnd { wanted: args.step.clone(), found: None }, Vec::new());
    let path = working.ledger();
    let folded = open_regular(&path).map_err(ReadError::from).and_then(|file| {
        ledger::fold(file, |record, governor| {
            last.push(record, governor);
            if let Event::StepEnded(end) = &record.event
                && end.outcome != StepOutcome::Skipped
                && !ended.contains(&end.step)
            {
                ended.push(end.step.clone());
            }
        })
    });
    let folded = folded.map_err(|error| match error {
        ReadError::Io(_) => Failure::invalid(format!("{path}: {error}")),
        _ => Failure::new(Reason::MetricIntegrityViolation, format!("{path}: {error}")),
    })?;
    let message = last.message(working)?;
    let message = message.ok_or_else(|| no_message(working, args.step.as_deref(), &ended))?;
    if console.json {
        #[derive(Serialize)]
        struct Shown<'a> {
            run_id: &'a str,
            #[serde(flatten)]
            message: FinalMessage,
        }
        console.emit("ok", Shown { run_id: working.id.as_str(), message }, &[]);
        return Ok(0);
    }
    let FinalMessage { step, iteration, said, .. } = message;
    if iteration < folded.governor.iteration() {
        console
            .note(format!("This is from iteration {iteration}; step {step} has not ended since."));
    }
    match said.text.trim_end() {
        "" => console.note(format!("Step {step} said nothing.")),
        text => console.say(text),
    }
    Ok(0)
}

fn no_message(run: &RunDir, wanted: Option<&str>, ended: &[String]) -> Failure {
    let what = wanted.map_or("no prompt step".into(), |step| format!("no step `{step}`"));
    let failure = Failure::invalid(format!("{what} of run {} has run to its end", run.id));
    let near = wanted.and_then(|step| nearest(step, ended.iter().map(String::as_str)));
    match near.or(ended.last().map(String::as_str)) {
        Some(step) => failure.hint(format!("try --step {step}")),
        None => failure.hint("`modelgov report` shows how far it came"),
    }
}
