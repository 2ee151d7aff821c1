//! `modelgov init`.

mod draft;
mod project;
mod start;

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
};

use camino::Utf8Path;
use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use draft::{Draft, SCHEMA};
use modelgov::{
    agents::{self, Host},
    model::{Cause, Tool},
    plan::{Plan, Request, RulePaths, Rules},
    process::{Interrupts, Supervisor},
    runner::{GRACE, SECRET_VARIABLES},
    workflow, workspace,
};
use serde_json::json;
use strum::{VariantArray, VariantNames};

use super::{
    Console, Failure, Outcome,
    places::{self, Workdir},
    rules::RulesArgs,
};

const FILE_NAME: &str = "modelgov.yaml";
const NAMES: &[&str] = <Tool as VariantNames>::VARIANTS;

/// Write a first modelgov.yaml for this project and the agent CLI that is installed
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  modelgov init\n  modelgov init --tool claude --model opus --check 'make test'"
)]
pub struct Args {
    /// The agent CLI [default: the first of these that is on PATH]
    #[arg(long, value_parser = PossibleValuesParser::new(NAMES).try_map(|name| name.parse::<Tool>()))]
    tool: Option<Tool>,
    /// The model that is to do the work [default: sonnet, gpt-5.5 or pro, by tool, or one that the rules allow]
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    model: Option<String>,
    /// A shell command that exits 0 once the work is done [default: the project's tests]
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    #[command(flatten)]
    rules: RulesArgs,
    #[command(flatten)]
    workdir: Workdir,
}

pub fn run(args: Args, console: &Console) -> Outcome {
    let workdir = &args.workdir.resolve()?;
    let path = &workdir.join(FILE_NAME);
    if path.symlink_metadata().is_ok() {
        return Err(unwritten(path, &ErrorKind::AlreadyExists.into()));
    }
    let withheld = SECRET_VARIABLES.map(String::from);
    let supervisor = &Supervisor::new(workdir, GRACE, &withheld, Interrupts::none());
    let (home, scratch) = (places::home(), places::Scratch::new()?);
    let host = Host { supervisor, workdir, home: home.as_deref(), scratch: &scratch.path };

    let installed = installed_tools(supervisor);
    let rule_paths = &args.rules.paths(workdir)?;
    let rules = Rules::load(workdir, rule_paths)?;
    let has_model = |tool: &Tool| args.model.is_some() || start::model(*tool, &rules).is_ok();
    let usable = installed.iter().copied().find(has_model).or(installed.first().copied());
    let tool = args.tool.or(usable).ok_or_else(|| {
        Failure::invalid("no agent CLI is on PATH")
            .hint(format!("install one of {}, or name one with --tool", NAMES.join(", ")))
    })?;
    let tests = project::tests(&host, &withheld, args.check.as_deref())?;
    let model = args.model.map_or_else(|| start::model(tool, &rules), Ok)?;
    let mut draft = Draft {
        tool,
        upstream: agents::upstream(tool, &model, &host),
        model,
        check: tests.check,
        protected: tests.protected,
        limits: start::limits(&rules),
        rules,
    };
    let mut warnings = tests.warnings;
    if let Err(refusal) = save(workdir, path, &draft, rule_paths) {
        if refusal.cause == Some(Cause::RulesViolated) {
            return Err(refusal.hint(
                "nothing was written; give a --model, and point the tool at a base URL, that the rules allow",
            ));
        }
        // The upstream is our own finding, and no flag could mend it.
        draft.upstream = None;
        save(workdir, path, &draft, rule_paths)?;
        warnings.push(format!("left the witness out: {}", refusal.messages.join("; ")));
    }
    if !installed.contains(&tool) {
        warnings.push(format!("`{tool}` is not on PATH; install it before you run"));
    }
    warnings.iter().for_each(|warning| console.warn(warning));
    if console.json {
        let Draft { model, check, protected, upstream, .. } = &draft;
        let witness = upstream.as_ref().map(|(format, url)| json!({ format.to_string(): url }));
        let body = json!({
            "workflow": path, "agent_cli": tool, "installed": installed, "model": model,
            "check": check, "protected": protected, "witness": witness, "warnings": warnings,
        });
        console.emit("created", body, &[]);
    } else {
        console.say(format_args!("Wrote {path}\n{}", draft.summary(&installed)));
    }
    Ok(0)
}

/// The agent CLIs on `PATH`. None of them is started.
pub fn installed_tools(supervisor: &Supervisor) -> Vec<Tool> {
    let tools = <Tool as VariantArray>::VARIANTS.iter().copied();
    tools.filter(|tool| supervisor.find(&tool.to_string()).is_some()).collect()
}

/// Writes the workflow and its schema. A workflow that does not plan is taken away again.
fn save(
    workdir: &Utf8Path,
    path: &Utf8Path,
    draft: &Draft,
    rules: &RulePaths,
) -> Result<(), Failure> {
    create(path, &draft.to_string()).map_err(|error| unwritten(path, &error))?;
    let request = Request {
        workdir: workdir.into(),
        workflow: Some(FILE_NAME.into()),
        home: places::home(),
        config_home: places::config_home(),
        rules: rules.clone(),
        ..Request::default()
    };
    let planned = Plan::load(&request).map_err(|problems| {
        Failure::from(problems).hint("nothing was written; mend that, or give other flags")
    });
    planned.and_then(|_| save_schema(workdir)).inspect_err(|_| _ = fs::remove_file(path))
}

fn save_schema(workdir: &Utf8Path) -> Result<(), Failure> {
    let path = workdir.join(SCHEMA);
    let schema = format!("{:#}\n", workflow::schema());
    workspace::own_directory(workdir, "").map_err(|error| unwritten(&path, &error))?;
    match create(&path, &schema) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(unwritten(&path, &error)),
        _ => Ok(()),
    }
}

/// Makes a new file with all of `text`, or no file.
fn create(path: &Utf8Path, text: &str) -> io::Result<()> {
    File::create_new(path)?.write_all(text.as_bytes()).inspect_err(|_| _ = fs::remove_file(path))
}

fn unwritten(path: &Utf8Path, error: &io::Error) -> Failure {
    if error.kind() == ErrorKind::AlreadyExists {
        Failure::invalid(format!("{path} already exists, and `init` overwrites nothing"))
            .hint("check it with `modelgov doctor`, or move it away to start again")
    } else {
        Failure::invalid(format!("cannot write {path}: {error}"))
            .hint("give --workdir a directory that you can write to")
    }
}
