//! `modelgov run`.

mod inputs;
mod pins;
mod progress;
mod status;

use std::time::Duration;

use camino::Utf8Path;
use inputs::Inputs;
use jiff::Timestamp;
use modelgov::{
    governor::Governor,
    model::{Reason, text::clip},
    plan::{Purpose, Request},
    process::{self, Interrupts, Role, Supervisor},
    report::{Detail, Report, RunJson},
    runner::{self, GRACE, RECOVERY, RunId, RunOptions, Setup, Store, store_url, withheld},
};
use pins::Pins;
use progress::Progress;

use super::{
    Console, Failure, Outcome,
    files::Files,
    isolation,
    key::Key,
    labels::LabelArgs,
    models::{self, PlanArgs, duration_flag},
    places::StateDir,
    show::FinalMessage,
};

/// How much of the last prompt step's message a run ends with.
const MESSAGE_LINES: usize = 12;
const MESSAGE_CHARACTERS: usize = 1200;

/// Run the workflow under its policy, and sign a receipt when it halts
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  modelgov run --budget-usd 5\n  modelgov run --resume")]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// Go on with a run that halted or crashed, under the same policy and limits
    #[arg(long)]
    resume: bool,
    /// The run's name [default: a new one, or with --resume the latest run's]
    #[arg(long, value_name = "ID")]
    run_id: Option<String>,
    #[command(flatten)]
    labels: LabelArgs,
    /// Exit 10 on success, as LoopExec does
    #[arg(long, env = "MODELGOV_DETAILED_EXITCODE", value_parser = clap::builder::FalseyValueParser::new())]
    detailed_exitcode: bool,
    /// How long a child has between TERM and KILL [default: 250ms]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    terminate_grace: Option<String>,
    /// How long putting a snapshot back may take [default: 2m]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    recovery_timeout: Option<String>,
    #[command(flatten)]
    key: Key,
    #[command(flatten)]
    state_dir: StateDir,
    #[command(flatten)]
    plan: PlanArgs,
    #[command(flatten)]
    pins: Pins,
}

pub fn run(args: Args, console: &Console) -> Outcome {
    let run_id = args.run_id.clone();
    guarded(|| governed(args, console)).map_err(|failure| Failure { run_id, ..failure })
}

/// Does `work` in a process whose children die with modelgov. Must come before any thread or lock.
pub fn guarded(work: impl FnOnce() -> Outcome) -> Outcome {
    guarded_by(process::guard(), work)
}

/// The same, after a `split` of the caller's choice.
pub fn guarded_by(split: std::io::Result<Role>, work: impl FnOnce() -> Outcome) -> Outcome {
    match split {
        Ok(Role::Worker) => work(),
        Ok(Role::Finished(code)) => Ok(code),
        Err(error) => {
            Err(Failure::new(Reason::InternalError, format!("cannot watch over children: {error}")))
        }
    }
}

fn governed(args: Args, console: &Console) -> Outcome {
    let time = |flag, given: &Option<String>, default| {
        let given = given.as_deref().map(|text| duration_flag(flag, text)).transpose()?;
        Ok::<_, Failure>(given.filter(|time| !time.is_zero()).unwrap_or(default))
    };
    let grace = time("--terminate-grace", &args.terminate_grace, GRACE)?;
    let recovery_timeout = time("--recovery-timeout", &args.recovery_timeout, RECOVERY)?;
    let mut request =
        args.plan.request(if args.resume { Purpose::Compare } else { Purpose::Run })?;
    let store = Store::new(&args.state_dir.resolve()?, &request.workdir);
    let (id, setup) = choose_run(&args, args.inputs.read(console)?, &store, &request)?;
    (request.workflow, request.flags) = (setup.workflow.clone(), setup.flags.clone());
    request.rules.named.clone_from(&setup.rules);
    let plan = models::load(&request, console)?;
    let recorded = args.pins.recorded(&plan, store.workdir())?;

    let withheld = withheld(&plan);
    let key = &args.key.load_or_create(console)?;
    let sandbox = isolation::for_plan(&plan, &store, &args.key, console)?;
    let supervisor = isolation::inside(sandbox, supervisor(store.workdir(), grace, &withheld)?);
    let options = RunOptions {
        plan: &plan,
        setup: &setup,
        store: &store,
        id,
        resume: args.resume,
        key,
        supervisor: &supervisor,
        withheld: &withheld,
        home: request.home,
        store_url: store_url(&plan),
        recovery_timeout,
        recorded,
    };
    let report = Report::new(if console.json { Detail::Steps } else { Detail::Totals });
    let mut progress = Progress::new(console, report);
    let governor = runner::run(&options, &mut progress)?;
    show(&governor, &progress.report, &options, console);
    if !console.json {
        match progress.last_end.message(&store.run(&options.id)) {
            Ok(message) => message.iter().for_each(|it| show_message(it, &options.id, console)),
            Err(error) => console.warn(error),
        }
    }
    Ok(match governor.halt().expect("a run ends in a halt").reason {
        Reason::SuccessConditionMet if args.detailed_exitcode => 10,
        reason => reason.exit_code(),
    })
}

/// The run's id and setup. A resumed run has its own, less whatever this command line gives again.
fn choose_run(
    args: &Args,
    inputs: Vec<(String, String)>,
    store: &Store,
    request: &Request,
) -> Result<(RunId, Setup), Failure> {
    let id = args.run_id.as_deref().map(super::places::run_id).transpose()?;
    let (workflow, flags) = (request.workflow.clone(), request.flags.clone());
    let rules = request.rules.named.clone();
    let given = Setup { workflow, flags, rules, inputs, labels: args.labels.gather()? };
    if !args.resume {
        return Ok((id.unwrap_or_else(|| RunId::fresh(Timestamp::now())), given));
    }
    let run = store.find(id.as_ref())?;
    let setup = match Setup::of(&run)? {
        Some(saved) => saved.overlaid(Setup { workflow: args.plan.workflow.clone(), ..given }),
        None => given,
    };
    Ok((run.id, setup))
}

/// A supervisor whose children stop on Ctrl-C.
pub fn supervisor(
    workdir: &Utf8Path,
    grace: Duration,
    withheld: &[String],
) -> Result<Supervisor, Failure> {
    let interrupts = Interrupts::watch().map_err(|error| {
        Failure::new(Reason::InternalError, format!("cannot listen for Ctrl-C: {error}"))
    })?;
    Ok(Supervisor::new(workdir, grace, withheld, interrupts))
}

#[derive(serde::Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    run: &'a RunJson<'a>,
    #[serde(flatten)]
    files: Files,
}

fn show(governor: &Governor, report: &Report, options: &RunOptions<'_>, console: &Console) {
    let (view, directory) = (report.view(governor), options.store.run(&options.id));
    let files = Files::of(governor, &options.store.published(&options.id), Some(&directory));
    if console.json {
        // The result holds nothing that the ledger keeps out, such as a tool's own error.
        view.notes()
            .filter_map(|note| directory.note_text(note))
            .for_each(|note| console.note(note));
        let run = &view.json();
        return console.emit(run.status, Json { run, files }, &run.errors);
    }
    console.note("");
    super::report::print(console, &view.text(|digest| directory.note_text(digest)));
    files.print_snapshots(console);
    files.receipt.iter().for_each(|receipt| console.say(format_args!("Receipt: {receipt}")));
}

fn show_message(message: &FinalMessage, run: &RunId, console: &Console) {
    let text = message.said.text.trim();
    if text.is_empty() {
        return;
    }
    let clipped = clip(text, MESSAGE_CHARACTERS);
    console.say(format_args!("\nStep {} said:", message.step));
    // The bar keeps a model's words apart from modelgov's own.
    for line in clipped.lines().take(MESSAGE_LINES) {
        console.say(format!("  | {line}").trim_end());
    }
    if clipped != text || clipped.lines().count() > MESSAGE_LINES {
        console.say(format_args!("`modelgov show {run}` prints all of it."));
    }
}
