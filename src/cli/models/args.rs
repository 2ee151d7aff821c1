//! The flags that shape a plan, shared by every command that makes one.

use std::{collections::BTreeMap, time::Duration};

use camino::Utf8PathBuf;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use modelgov::{
    model::{InvalidDollars, IsolationLevel, Micros, Reason},
    plan::{Diagnostics, Flags, Plan, Purpose, Request},
    workflow::{InvalidDuration, parse_duration},
};
use strum::VariantNames;

use crate::cli::{
    Console, Failure,
    places::{self, Workdir},
    rules::RulesArgs,
};

#[derive(clap::Args)]
pub struct PlanArgs {
    /// The workflow, relative to the workdir [default: modelgov.yaml, unless --check is given]
    #[arg(long, value_name = "FILE")]
    pub workflow: Option<Utf8PathBuf>,
    #[command(flatten)]
    pub workdir: Workdir,
    #[command(flatten)]
    rules: RulesArgs,
    /// The tool for a step, an agent or all the rest: default=claude,reviewer=codex
    #[arg(long, value_name = "NAME=TOOL", value_delimiter = ',', value_parser = assignment)]
    tools: Vec<(String, String)>,
    /// Require this isolation, at least the workflow's [default: basic, where the machine allows it]
    #[arg(long, value_name = "LEVEL", value_parser = isolation_level())]
    isolation: Option<IsolationLevel>,

    /// Stop after this many iterations [default: 10]
    #[arg(long, value_name = "N", allow_negative_numbers = true, help_heading = LIMITS)]
    max_iterations: Option<i64>,
    /// Stop after one iteration
    #[arg(long, help_heading = LIMITS)]
    once: bool,
    /// Spend at most this many US dollars
    #[arg(long, value_name = "USD", allow_hyphen_values = true, help_heading = LIMITS)]
    budget_usd: Option<String>,
    /// Run for at most this long, such as 90s or 1h30m
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, help_heading = LIMITS)]
    timeout: Option<String>,
    /// Let any one command or step run for at most this long
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, help_heading = LIMITS)]
    command_timeout: Option<String>,

    /// A shell command that lists what fails, one id a line
    #[arg(long, value_name = "COMMAND", help_heading = GUARDS)]
    failures_cmd: Option<String>,
    /// Halt after this many iterations with no fewer failures [default: 3]
    #[arg(long, value_name = "N", allow_negative_numbers = true, help_heading = GUARDS)]
    no_progress_k: Option<i64>,
    /// A shell command that lists ids which must never vanish, such as test names
    #[arg(long, value_name = "COMMAND", help_heading = GUARDS)]
    integrity_cmd: Option<String>,
    /// Halt for a person's review after this many iterations
    #[arg(long, value_name = "N", allow_negative_numbers = true, help_heading = GUARDS)]
    comprehension_every: Option<i64>,

    /// A shell command that does the work
    #[arg(long, value_name = "COMMAND", help_heading = NO_WORKFLOW)]
    exec: Option<String>,
    /// A shell command that exits 0 once the work is done
    #[arg(long, value_name = "COMMAND", help_heading = NO_WORKFLOW)]
    check: Option<String>,
}

const LIMITS: &str = "Limits (may tighten the workflow's, never loosen them)";
const GUARDS: &str = "Guards";
const NO_WORKFLOW: &str = "Without a workflow";

impl PlanArgs {
    /// What to plan, with this user's agent files and aliases.
    pub fn request(&self, purpose: Purpose) -> Result<Request, Failure> {
        let default = || self.check.is_none().then(|| "modelgov.yaml".into());
        let (flags, workdir) = (self.flags()?, self.workdir.resolve()?);
        Ok(Request {
            flags,
            rules: self.rules.paths(&workdir)?,
            workdir,
            workflow: self.workflow.clone().or_else(default),
            home: places::home(),
            config_home: places::config_home(),
            purpose,
        })
    }

    fn flags(&self) -> Result<Flags, Failure> {
        let time = |flag, text: &Option<String>| {
            text.as_deref().map(|text| duration_flag(flag, text)).transpose()
        };
        let count = |flag, count: Option<i64>| {
            let negative = |_| Failure::invalid(format!("{flag}: cannot be negative"));
            count.map(u64::try_from).transpose().map_err(negative)
        };
        Ok(Flags {
            exec: self.exec.clone(),
            check: self.check.clone(),
            failures_cmd: self.failures_cmd.clone(),
            integrity_cmd: self.integrity_cmd.clone(),
            max_iterations: self.iterations()?,
            budget_usd: self.budget_usd.as_deref().map(budget).transpose()?,
            timeout: time("--timeout", &self.timeout)?,
            command_timeout: time("--command-timeout", &self.command_timeout)?,
            no_progress_k: count("--no-progress-k", self.no_progress_k)?,
            comprehension_every: count("--comprehension-every", self.comprehension_every)?,
            isolation: self.isolation,
            tools: self.tools()?,
        })
    }

    fn iterations(&self) -> Result<Option<u64>, Failure> {
        match (self.once, self.max_iterations) {
            (true, None | Some(1)) => Ok(Some(1)),
            (true, Some(_)) => Err(Failure::invalid("--once and --max-iterations disagree")
                .hint("give only one of them")),
            // The plan refuses 0, and a negative count makes no more sense.
            (false, count) => Ok(count.map(|count| u64::try_from(count).unwrap_or(0))),
        }
    }

    fn tools(&self) -> Result<BTreeMap<String, String>, Failure> {
        let mut tools = BTreeMap::new();
        for (name, tool) in &self.tools {
            if tools.insert(name.clone(), tool.clone()).is_some() {
                return Err(Failure::invalid(format!("--tools: `{name}` is given twice")));
            }
        }
        Ok(tools)
    }
}

/// Makes the plan and shows its warnings.
pub fn load(request: &Request, console: &Console) -> Result<Plan, Diagnostics> {
    let plan = Plan::load(request)?;
    plan.warnings.iter().for_each(|warning| console.warn(warning));
    Ok(plan)
}

/// Parses `NAME=VALUE` for clap.
pub fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.trim().into(), value.into()))
}

/// Parses a level of isolation for clap.
pub fn isolation_level() -> impl TypedValueParser<Value = IsolationLevel> {
    PossibleValuesParser::new(IsolationLevel::VARIANTS).try_map(|name| name.parse())
}

/// Reads a flag's duration. Give the flag `allow_hyphen_values`, so that `-1s` gets here.
pub fn duration_flag(flag: &str, text: &str) -> Result<Duration, Failure> {
    parse_duration(text).map_err(|error| match error {
        InvalidDuration::Negative => Failure::invalid(format!("{flag} {text}: {error}")),
        _ => Failure::usage(format!("{flag} {text}: {error}")),
    })
}

/// Reads the value of `--budget-usd`.
pub fn budget(text: &str) -> Result<Micros, Failure> {
    text.parse().map_err(|error| {
        let message = format!("--budget-usd {text}: {error}");
        match (text.parse::<f64>(), error) {
            (Ok(usd), _) if usd < 0.0 || !usd.is_finite() => {
                Failure::new(Reason::InvariantFailed, message)
            }
            (_, InvalidDollars::NotANumber) => Failure::usage(message),
            _ => Failure::invalid(message),
        }
    })
}

impl From<Diagnostics> for Failure {
    fn from(diagnostics: Diagnostics) -> Self {
        Self::many(diagnostics.reason(), diagnostics.problems()).cause(diagnostics.cause())
    }
}
