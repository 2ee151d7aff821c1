//! The plan of `modelgov exec`: one program, run once, with no workflow.

use std::{collections::BTreeMap, ffi::OsString, path::Path, time::Duration};

use super::{
    Action, Helpers, Invocation, Limits, Metering, Mode, Plan, PlannedIsolation, Role, RunPolicy,
    Sequence, Source, Step, Work, WorkKind, declarations::Declarations,
};
use crate::{
    model::{IsolationLevel, Micros, Name, WireFormat, text::is_hidden},
    vendors::{self, Program},
    workflow::{check_upstream, millis},
};

/// The name of the one step.
const STEP: &str = "exec";
const MOST_MODELS: usize = 16;
const LONGEST_NAME: usize = 200;

/// What `modelgov exec` is asked to do.
#[derive(Clone, Debug, Default)]
pub struct ExecRequest {
    /// The program and its arguments.
    pub argv: Vec<OsString>,
    /// The models that may do the work. With none, any may.
    pub models: Vec<String>,
    /// The models that side calls and subagents may use too.
    pub helpers: Vec<String>,
    /// The effort that requests must ask for.
    pub effort: Option<String>,
    /// The dollar cap; 0 means none.
    pub budget_usd: Option<Micros>,
    /// The limit on time; 0 means none.
    pub timeout: Option<Duration>,
    /// Base URLs that take the place of the program's own.
    pub upstreams: BTreeMap<WireFormat, String>,
    /// The level of isolation that is required.
    pub isolation: Option<IsolationLevel>,
    /// Each `NAME=MODEL`: an alias, a deployment or an address, and the model that it stands for.
    pub identities: Vec<String>,
    /// Each `MODEL=INPUT,OUTPUT[,CACHED_INPUT[,CACHE_WRITE]]`, in dollars per million tokens.
    pub prices: Vec<String>,
    /// Whether a person is at a terminal.
    pub attended: bool,
}

/// The program of `modelgov exec`.
#[derive(Clone, Debug)]
pub struct Exec {
    /// The program and its arguments. It is never empty.
    pub argv: Vec<OsString>,
    /// How its driver sees it, if it is an agent CLI that has one.
    pub invocation: Option<Invocation>,
}

impl Exec {
    /// The program's file name.
    pub fn name(&self) -> &str {
        file_name(&self.argv[0])
    }
}

/// A flag of `exec` that cannot be used, and the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidExec(String);

impl Plan {
    /// The plan for one program. Its `witness` holds only the upstreams that were given.
    pub fn for_exec(request: &ExecRequest) -> Result<Self, InvalidExec> {
        let ExecRequest { argv, .. } = request;
        let program = argv.first().ok_or_else(|| InvalidExec("there is no command".into()))?;
        let known = Program::named(file_name(program));
        let role = role(request, known)?;
        let invocation = known.map(|known| Invocation {
            tool: known.tool,
            program: known.name.into(),
            role: role.clone(),
            reason: String::new(),
            agent: None,
            allow_commands: Vec::new(),
            args: argv[1..].iter().map(|it| it.to_string_lossy().into()).collect(),
        });
        let step = Step {
            id: STEP.into(),
            path: STEP.into(),
            needs: Vec::new(),
            timeout: Duration::MAX,
            output: None,
            action: Action::Exec(Exec { argv: argv.clone(), invocation }.into()),
        };
        let declared =
            Declarations::read(&request.identities, &request.prices).map_err(InvalidExec)?;
        let policy = RunPolicy {
            identities: declared.identities,
            prices: declared.prices,
            work: WorkKind::Exec,
            attended: request.attended,
            roles: vec![role],
            limits: Limits {
                iterations: 1,
                microusd: request.budget_usd.filter(|cap| cap.0 > 0),
                timeout_ms: request.timeout.filter(|time| !time.is_zero()).map(millis),
                ..Limits::default()
            },
            metering: Some(Metering { mode: Mode::Observed, reserves: false, sigma: None }),
            witness: request.upstreams.iter().map(upstream).collect::<Result<_, _>>()?,
            ..RunPolicy::default()
        };
        let work = Work::Steps(Sequence { steps: vec![step], ..Sequence::default() });
        let isolation = PlannedIsolation::new(request.isolation, IsolationLevel::None);
        Ok(Self { policy, work, isolation, ..Self::default() })
    }

    /// The program, if this is the plan of `exec`.
    pub fn exec(&self) -> Option<&Exec> {
        let Work::Steps(sequence) = &self.work else { return None };
        if let Action::Exec(exec) = &sequence.steps.first()?.action { Some(exec) } else { None }
    }
}

fn file_name(program: &OsString) -> &str {
    Path::new(program).file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn role(request: &ExecRequest, known: Option<Program>) -> Result<Role, InvalidExec> {
    let mut models = names("--model", &request.models)?.into_iter();
    let (model, listed) = (models.next(), names("--helper", &request.helpers)?);
    if model.is_none() && !listed.is_empty() {
        let why = "--helper: with no --model any model is allowed; add --model, or leave this out";
        return Err(InvalidExec(why.into()));
    }
    if let Some(effort) = &request.effort
        && (effort.is_empty() || !effort.chars().all(|c| c.is_ascii_alphanumeric() || c == '+'))
    {
        return Err(InvalidExec(format!("--effort {effort:.80}: give one word, such as high")));
    }
    let helpers = match known.filter(|_| model.is_some() && listed.is_empty()) {
        Some(known) => Helpers::usual_for(known.tool),
        None => Helpers { declared: !listed.is_empty(), models: listed },
    };
    Ok(Role {
        name: STEP.into(),
        source: if model.is_some() { Source::Step } else { Source::ToolDefault },
        model,
        further_models: models.collect(),
        effort: request.effort.clone(),
        helpers,
        tool: known.map(|known| known.tool),
        ..Role::of_program()
    })
}

fn names(flag: &str, given: &[String]) -> Result<Vec<Name>, InvalidExec> {
    if given.len() > MOST_MODELS {
        return Err(InvalidExec(format!("{flag}: is given more than {MOST_MODELS} times")));
    }
    let read = |text: &String| {
        let name = vendors::name(text);
        let why = if text.is_empty() || text.contains(|c: char| c.is_whitespace() || is_hidden(c)) {
            "is no model's name; give one, such as sonnet or gpt-5.5"
        } else if text.len() > LONGEST_NAME {
            "is longer than the 200 bytes that a model's name may have"
        } else if text.contains(',') {
            "names more than one model; repeat the flag for each"
        } else if vendors::leaves_choice_to_tool(&name) {
            "leaves the choice to the tool; name each model that it may choose"
        } else {
            return Ok(name);
        };
        Err(InvalidExec(format!("{flag} `{text:.80}` {why}")))
    };
    given.iter().map(read).collect()
}

fn upstream((&format, url): (&WireFormat, &String)) -> Result<(WireFormat, String), InvalidExec> {
    // Whoever types `http://` has chosen it, as they would have in the program's own variable.
    match check_upstream(url, true) {
        Ok(()) => Ok((format, url.trim_end_matches('/').into())),
        Err((fault, remedy)) => Err(InvalidExec(format!("--upstream {format}: {fault}; {remedy}"))),
    }
}
