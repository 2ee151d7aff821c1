//! `modelgov exec`.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    io::{self, IsTerminal},
};

use jiff::Timestamp;
use modelgov::{
    agents::{self, Host},
    governor::Governor,
    ledger::Record,
    model::{Cause, IsolationLevel, Reason, WireFormat},
    plan::{ExecRequest, Plan},
    process::{self, Exit},
    report::Report,
    runner::{self, GRACE, Observer, RECOVERY, RunId, RunOptions, Setup, Store, withheld},
};
use strum::VariantNames;

use super::{
    Console, Failure, Outcome,
    console::{DIM, PLAIN},
    isolation,
    key::Key,
    labels::LabelArgs,
    models::{assignment, budget, duration_flag, isolation_level},
    places::{self, StateDir, Workdir},
    rules::RulesArgs,
    run,
};

const PREFIX: &str = "modelgov: ";

/// What a shell exits with for a program that it cannot find.
const NOT_FOUND: u8 = 127;

/// The same for one that it finds and cannot start.
const NOT_STARTED: u8 = 126;

/// Run any program behind the witness, and sign a receipt when it ends
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  modelgov exec -- claude\n  \
    modelgov exec --model sonnet --helper haiku --budget-usd 5 -- aider --message 'Fix it'")]
pub struct Args {
    /// A model that may do the work; repeatable [default: any, but each reply must come from the
    /// one asked for]
    #[arg(long, value_name = "MODEL")]
    model: Vec<String>,
    /// A model that side calls and subagents may use too; repeatable
    #[arg(long, value_name = "MODEL")]
    helper: Vec<String>,
    /// The effort that requests must ask for, such as high
    #[arg(long, value_name = "LEVEL")]
    effort: Option<String>,
    /// Send no more requests once this many US dollars are spent
    #[arg(long, value_name = "USD", allow_hyphen_values = true)]
    budget_usd: Option<String>,
    /// Send no more requests after this long, such as 90s or 1h30m
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    timeout: Option<String>,
    /// Where requests of one wire format go; repeatable [default: where the program would have
    /// sent them]
    #[arg(long, value_name = "FORMAT=URL", value_parser = assignment)]
    upstream: Vec<(String, String)>,
    /// The model that a gateway's alias, a deployment or an ARN stands for; repeatable
    #[arg(long, value_name = "NAME=MODEL")]
    identity: Vec<String>,
    /// A model's dollars per million tokens; rates for reading and writing a cache may follow;
    /// repeatable [default: its list price]
    #[arg(long, value_name = "MODEL=INPUT,OUTPUT")]
    price: Vec<String>,
    /// Require this isolation of the program [default: none]
    #[arg(long, value_name = "LEVEL", value_parser = isolation_level())]
    isolation: Option<IsolationLevel>,
    /// The run's name [default: a new one]
    #[arg(long, value_name = "ID")]
    run_id: Option<String>,
    #[command(flatten)]
    rules: RulesArgs,
    #[command(flatten)]
    labels: LabelArgs,
    #[command(flatten)]
    workdir: Workdir,
    #[command(flatten)]
    key: Key,
    #[command(flatten)]
    state_dir: StateDir,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn run(args: Args, console: &Console) -> Outcome {
    if console.json {
        let failure = Failure::usage("`exec` takes no --json, since stdout is the program's")
            .hint("afterwards, `modelgov report --json` gives the result");
        return Ok(failure.show(&Console::new(false)));
    }
    run::guarded_by(process::guard_attached(), || governed(&args, console))
}

fn governed(args: &Args, console: &Console) -> Outcome {
    let request = args.request()?;
    let plan = Plan::for_exec(&request).map_err(Failure::invalid)?;
    let setup = Setup { labels: args.labels.gather()?, ..Setup::default() };
    let store = Store::new(&args.state_dir.resolve()?, &args.workdir.resolve()?);
    let rules = args.rules.paths(store.workdir())?;
    let mut plan = plan.under_rules(&request, store.workdir(), &rules)?;
    let id = args.run_id.as_deref().map(places::run_id).transpose()?;
    let withheld = withheld(&plan);
    let key = &args.key.load_or_create(console)?;
    let sandbox = isolation::for_plan(&plan, &store, &args.key, console)?;
    let supervisor =
        &isolation::inside(sandbox, run::supervisor(store.workdir(), GRACE, &withheld)?);
    if let Some(name) = args.command[0].to_str().filter(|name| supervisor.find(name).is_none()) {
        let place = if name.contains('/') { "an executable file" } else { "a program on PATH" };
        Failure::invalid(format!("`{name:.200}` is not {place}")).show(console);
        return Ok(NOT_FOUND);
    }
    let home = places::home();
    let (workdir, scratch) = (store.workdir(), store.root());
    let host = Host { supervisor, workdir, home: home.as_deref(), scratch };
    let host = Host { supervisor: &runner::probing_supervisor(&host), ..host };
    plan.policy.witness = agents::upstreams(plan.exec(), &plan.policy, &host)
        .map_err(|error| Failure::invalid(&error).cause(error.cause))?;

    let options = RunOptions {
        plan: &plan,
        setup: &setup,
        store: &store,
        id: id.unwrap_or_else(|| RunId::fresh(Timestamp::now())),
        resume: false,
        key,
        supervisor,
        withheld: &withheld,
        home,
        store_url: None,
        recovery_timeout: RECOVERY,
        recorded: BTreeMap::new(),
    };
    let mut audience = Audience { console, report: Report::default(), status: None };
    let governor = runner::run(&options, &mut audience).map_err(failure)?;
    for line in audience.report.view(&governor).exec_summary() {
        console.note_styled(&[(DIM, PREFIX), (super::report::style(line.tone()), line.as_str())]);
    }
    let id = &options.id;
    audience.notice(&format!("Signed as {id}; `modelgov report {id}` has more."));
    Ok(exit_code(&governor, audience.status))
}

impl Args {
    fn request(&self) -> Result<ExecRequest, Failure> {
        let mut upstreams = BTreeMap::new();
        for (name, url) in &self.upstream {
            let format: WireFormat = name.parse().map_err(|_| {
                Failure::invalid(format!("--upstream: `{name:.40}` is no wire format"))
                    .hint(format!("give one of {}", WireFormat::VARIANTS.join(", ")))
            })?;
            if upstreams.insert(format, url.clone()).is_some() {
                return Err(Failure::invalid(format!("--upstream: `{format}` is given twice")));
            }
        }
        Ok(ExecRequest {
            argv: self.command.clone(),
            models: self.model.clone(),
            helpers: self.helper.clone(),
            effort: self.effort.clone(),
            budget_usd: self.budget_usd.as_deref().map(budget).transpose()?,
            timeout: self
                .timeout
                .as_deref()
                .map(|it| duration_flag("--timeout", it))
                .transpose()?,
            upstreams,
            identities: self.identity.clone(),
            prices: self.price.clone(),
            isolation: self.isolation,
            attended: io::stdin().is_terminal() || io::stdout().is_terminal(),
        })
    }
}

/// The same refusal as `run`'s, with a remedy that needs no resume.
fn failure(error: runner::Error) -> Failure {
    let hint = match error {
        runner::Error::Exists(_) => "give another --run-id",
        runner::Error::Io(_) => "make it writable, with free space, or give another --state-dir",
        _ => return error.into(),
    };
    Failure::from(error).hint(hint)
}

/// How the program ended: its exit code, and the signal if one ended it.
type Status = (i32, Option<i32>);

/// The program's own status, unless modelgov halted it or saw drift.
fn exit_code(governor: &Governor, status: Option<Status>) -> u8 {
    let halt = governor.halt().expect("a run ends in a halt");
    let is_the_programs = match (halt.reason, halt.cause) {
        (_, Some(Cause::StartFailed)) => return NOT_STARTED,
        (Reason::SuccessConditionMet | Reason::StepFailed, _) => true,
        // The program may remove its own repository. The receipt then binds no result.
        (_, Some(Cause::WorkspaceUnreadable)) => true,
        (Reason::BudgetExceeded, _) | (_, Some(Cause::CostUnknown)) => governor.policy().attended,
        _ => false,
    };
    match status.filter(|_| is_the_programs) {
        Some((_, Some(signal))) => process::die_by(signal),
        Some((code, None)) => code as u8,
        None => halt.reason.exit_code(),
    }
}

/// Follows the run in silence, since the screen is the program's.
struct Audience<'a> {
    console: &'a Console,
    report: Report,
    status: Option<Status>,
}

impl Observer for Audience<'_> {
    fn recorded(&mut self, record: &Record, governor: &Governor) {
        self.report.push(record, governor);
    }

    fn notice(&mut self, text: &str) {
        self.console.note_styled(&[(DIM, PREFIX), (PLAIN, text)]);
    }

    fn program_ended(&mut self, exit: &Exit) {
        self.status = Some((exit.code, exit.signal));
        let is_missing = |error: &io::Error| error.kind() == io::ErrorKind::NotFound;
        if exit.start_error.as_ref().is_some_and(is_missing) {
            self.notice("The program is there. If it is a script, check the path after its `#!`.");
        }
    }
}
