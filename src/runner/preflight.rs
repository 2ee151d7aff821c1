//! Finds what is missing on this machine before anything is spent.

use std::time::Duration;

use super::{PreflightError, rules};
use crate::{
    agents::{self, Agents, Attachment, BaseUrls, Host},
    allowance::{Allowance, Location, Policy},
    model::{Cause, WireFormat},
    plan::{Action, CallScope, Command, Plan, Store, Work},
    process::{Flow, Job, Supervisor},
    witness::{self, Witness},
    workspace::Repository,
};

/// What a plan needs, found and ready.
pub struct Resources {
    pub(super) agents: Option<Agents>,
    pub(super) witness: Option<Witness>,
    pub(super) allowance: Option<Allowance>,
    /// Where the witness sends a program's requests, if the plan has no `witness`.
    pub(super) implied_upstreams: BaseUrls,
    notices: Vec<String>,
}

impl Resources {
    /// What a person should know before the run, such as which credential pays.
    pub fn notices(&self) -> &[String] {
        &self.notices
    }
}

/// Checks everything that `plan` needs, and reports all that is missing. Spends nothing.
///
/// `store_url` is the value of the variable that `call_scope.store_url_env` names.
pub(super) fn preflight(
    plan: &Plan,
    host: &Host<'_>,
    store_url: Option<&str>,
) -> Result<Resources, Vec<PreflightError>> {
    let mut obstacles = unrunnable_commands(plan, host.supervisor);
    if plan.reads("diff") && !Repository::encloses(host.workdir) {
        let message = "`{{ diff }}` needs a git repository; run `git init` in the workdir";
        obstacles.push(PreflightError::missing(Cause::WorkspaceUnreadable, message));
    }
    let prompts = plan.steps().iter().any(|step| matches!(step.action, Action::Prompt(_)));
    let agents = prompts.then(|| Agents::prepare(plan, host)).and_then(|prepared| {
        let each = |found: Vec<agents::StepError>| {
            found.into_iter().map(|one| PreflightError::missing(one.cause, one.message))
        };
        prepared.map_err(|found| obstacles.extend(each(found))).ok()
    });
    let mut notices = agents.as_ref().map_or(Vec::new(), |agents| agents.notices().to_vec());
    let started = witness(plan, host, agents.as_ref(), &mut notices);
    let (witness, implied_upstreams) =
        started.map_err(|found| obstacles.push(found)).unwrap_or_default();
    let breaches = rules::upstream_breaches(plan, host, agents.as_ref(), &implied_upstreams);
    let breaches = breaches.iter().map(|it| PreflightError::missing(Cause::RulesViolated, it));
    obstacles.splice(..0, breaches);
    let allowance = plan.call_scope.as_ref().map(|scope| allowance(scope, store_url));
    let allowance = allowance.and_then(|opened| opened.map_err(|found| obstacles.push(found)).ok());
    if obstacles.is_empty() {
        Ok(Resources { agents, witness, allowance, implied_upstreams, notices })
    } else {
        Err(obstacles)
    }
}

/// The witness, if any launch needs one, and its upstreams if the plan names none.
fn witness(
    plan: &Plan,
    host: &Host,
    agents: Option<&Agents>,
    notices: &mut Vec<String>,
) -> Result<(Option<Witness>, BaseUrls), PreflightError> {
    let (policy, environment) = (&plan.policy, host.supervisor.environment());
    let has_program = policy.roles.iter().any(|role| role.program);
    if policy.witness.is_empty() && !has_program {
        return Ok(Default::default());
    }
    let unfit = |error: agents::StepError| PreflightError::missing(error.cause, error);
    let unavailable = |error| PreflightError::missing(Cause::WitnessUnavailable, error);
    let implied = policy.witness.is_empty().then(|| agents::upstreams(None, policy, host));
    let implied = implied.transpose().map_err(unfit)?;
    let upstreams = implied.as_ref().unwrap_or(&policy.witness);
    let mut settings = agents.map(Agents::network_settings).unwrap_or_default();
    if let Some(exec) = plan.exec() {
        if let Some(invocation) = &exec.invocation {
            let rehearsal = Attachment::new(invocation, policy, host, (upstreams, None));
            let rehearsal = rehearsal.map_err(unfit)?;
            notices.extend(rehearsal.notices);
            settings = rehearsal.network;
        }
        if policy.limits.microusd.is_some() && agents::ignores_base_urls(exec.name(), host) {
            let remedy = match policy.rules.0.iter().any(|file| file.limits.microusd.is_some()) {
                true => "the rules require one, so use another program",
                false => "leave out --budget-usd",
            };
            let why = format!(
                "`{}` ignores base URLs, so the witness cannot hold it to a cap; {remedy}",
                exec.name()
            );
            return Err(PreflightError::missing(Cause::CostUnknown, why));
        }
    } else if has_program || matches!(plan.work, Work::Adapter(_)) {
        witness::preflight(upstreams, environment).map_err(unavailable)?;
    }
    let start = if policy.is_exec() { Witness::start_at_once } else { Witness::start_with };
    let witness = start(upstreams, environment, &settings).map_err(unavailable)?;
    if upstreams.contains_key(&WireFormat::Bedrock) {
        let supervisor = host.supervisor.clone();
        witness.get_aws_keys_by(move |variables| agents::aws_keys(&supervisor, variables));
    }
    Ok((Some(witness), implied.unwrap_or_default()))
}

fn allowance(scope: &CallScope, url: Option<&str>) -> Result<Allowance, PreflightError> {
    let CallScope { store, scope, max_calls, phase_limits, max_usd, max_tokens } = scope.clone();
    let location = match (store, url.filter(|url| !url.is_empty())) {
        (Store::Directory(path), _) => Location::Directory(path),
        (Store::UrlVariable(_), Some(url)) => Location::Url(url.into()),
        (Store::UrlVariable(name), None) => {
            let message = format!(
                "`store_url_env` names {name}, which is not set; set it to a PostgreSQL URL"
            );
            return Err(PreflightError::missing(Cause::SharedCallAllowanceInvalid, message));
        }
    };
    Allowance::open(&location, Policy { scope, max_calls, phase_limits, max_usd, max_tokens })
        .map_err(|error| PreflightError {
            reason: error.reason(),
            cause: error.cause(),
            message: error.to_string(),
        })
}

fn unrunnable_commands(plan: &Plan, supervisor: &Supervisor) -> Vec<PreflightError> {
    let hooks = &plan.hooks;
    let work = if let Work::Adapter(command) = &plan.work { Some(command) } else { None };
    let commands = [
        ("the reserve hook", hooks.reserve.as_ref(), Cause::StartFailed),
        ("the work command", work, Cause::StartFailed),
        ("the usage hook", hooks.usage.as_ref(), Cause::StartFailed),
        ("the check", hooks.check.as_ref(), Cause::CheckStartFailed),
        ("the score hook", hooks.score.as_ref(), Cause::StartFailed),
        ("--failures-cmd", hooks.failures.as_ref(), Cause::StartFailed),
    ];
    let obstacles = commands.into_iter().filter_map(|(name, command, cause)| {
        let problem = match command? {
            Command::Hook(argv) | Command::Exact(argv) => {
                let missing = supervisor.find(&argv[0]).is_none().then(|| no_program(&argv[0]));
                missing.or_else(|| missing_test_runner(argv, supervisor))
            }
            // It is the first thing to run, so it fails by itself before anything is spent.
            Command::Shell(_) if command == work => None,
            Command::Shell(script) => shell_problem(script, supervisor)
                .or_else(|| missing_test_runner(&shlex::split(script)?, supervisor)),
        };
        Some(PreflightError::missing(cause, format!("{name} cannot run: {}", problem?)))
    });
    obstacles.collect()
}

fn no_program(name: &str) -> String {
    let place = if name.contains('/') { "an executable file" } else { "a program on PATH" };
    format!("`{name}` is not {place}; correct it or, if the work makes it, put `env` before it")
}

/// Python exits 1 for a module that is not installed, just as it does for a failing test, so such a
/// check would be red through every paid iteration.
fn missing_test_runner(argv: &[String], supervisor: &Supervisor) -> Option<String> {
    const NOT_FOUND: i32 = 3;
    let [python, flag, module, ..] = argv else { return None };
    let is_python = python.rsplit('/').next().is_some_and(|name| name.starts_with("python"));
    if !is_python || flag != "-m" || !["pytest", "tox", "nox"].contains(&module.as_str()) {
        return None;
    }
    let script = format!(
        "import importlib.util as u, sys; sys.exit(0 if u.find_spec('{module}') else {NOT_FOUND})"
    );
    let job = Job { timeout: Some(Duration::from_secs(10)), ..Job::new([python, "-c", &script]) };
    (supervisor.run(&job, |_, _| Flow::Continue).code == NOT_FOUND).then(|| {
        format!(
            "`{python}` has no module `{module}`; install it with `{python} -m pip install {module}` \
             or, if the work installs it, put `env` before `{python}`"
        )
    })
}

/// Asks the shell whether it can parse `script`, and whether it knows its first word.
fn shell_problem(script: &str, supervisor: &Supervisor) -> Option<String> {
    let refuses = |argv: &[&str]| {
        let job = Job { timeout: Some(Duration::from_secs(10)), ..Job::new(argv) };
        Some(supervisor.run(&job, |_, _| Flow::Continue)).filter(|exit| exit.code > 0)
    };
    if let Some(exit) = refuses(&["sh", "-n", "-c", script]) {
        return Some(String::from_utf8_lossy(&exit.stderr).trim().into());
    }
    // Anything fancier may define the word, or be ready for it to be missing.
    let simple = !script.contains(['(', ';', '|', '\n']);
    let plain = |word: &&str| word.chars().all(|c| c.is_alphanumeric() || "._-/".contains(c));
    let word = script.split_whitespace().next().filter(|word| simple && plain(word))?;
    let unknown = supervisor.find(word).is_none()
        && (word.contains('/') || refuses(&["sh", "-c", "command -v -- \"$0\"", word]).is_some());
    unknown.then(|| no_program(word))
}
