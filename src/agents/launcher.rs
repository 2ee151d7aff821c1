//! One prompt step's tool: started, watched as it speaks, and summed up.

use std::{
    collections::BTreeMap,
    fs, io,
    path::PathBuf,
    time::{Duration, Instant},
};

use jiff::Timestamp;

use super::{
    Activity, Host, LiveActivity,
    drivers::{
        self, Driver, LaunchContext, LaunchRecipe, NetworkSettings, ProgramFacts, SetupError,
    },
    probe::Probe,
    stream::{Cutoff, Finding, StreamReader},
};
use crate::{
    gate::Gate,
    model::{Cause, Micros, Service, WireFormat},
    plan::{Invocation, RunPolicy},
    process::{Exit, Flow, Job, Stop, Stream},
};

/// How long a tool may live on after its result.
const LINGER: Duration = Duration::from_secs(3);

/// A wait for a retry that is shorter than this is never taken for a usage limit.
const LONG_RETRY: Duration = Duration::from_secs(60);

/// Starts one prompt step's tool, as often as the run needs.
pub struct Launcher {
    driver: &'static dyn Driver,
    invocation: Invocation,
    policy: RunPolicy,
    program: PathBuf,
    facts: ProgramFacts,
    described: Described,
    live: LiveActivity,
    pub(super) network: Option<NetworkSettings>,
}

/// What a launch asks of its tool.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Described {
    /// The model.
    pub model: Option<String>,
    /// The effort.
    pub effort: Option<String>,
    /// How the agent is handed over: `main` or `prompt`.
    pub applied: Option<String>,
    /// The tool's version, if it was asked. Claude Code gives its own in the [`LaunchOutcome`].
    pub version: Option<String>,
    /// The host that the tool calls with no witness. Absent if its settings do not tell.
    pub upstream: Option<String>,
}

/// The way in to the witness, for one launch.
#[derive(Clone, Debug, Default)]
pub struct WitnessEndpoints {
    /// The URL that stands in for each upstream.
    pub endpoints: BTreeMap<WireFormat, String>,
    /// What the child needs in order to reach them: `NO_PROXY`, or tokens in place of its keys.
    pub variables: Vec<(String, String)>,
}

/// One launch.
pub struct LaunchOptions<'a> {
    /// The rendered prompt.
    pub prompt: &'a str,
    /// How long it may take.
    pub timeout: Duration,
    /// What is left of the dollar cap.
    pub dollars_left: Option<Micros>,
    /// The witness, if the plan has one.
    pub listener: Option<WitnessEndpoints>,
    /// Hears of models and usage.
    pub gate: Gate,
    /// Ends the tool from outside.
    pub stop: Stop,
}

/// How a launch went.
#[derive(Debug, Default)]
pub struct LaunchOutcome {
    /// How the process ended. A tool that lingered after its result counts as having exited with 0.
    pub exit: Exit,
    /// The final message.
    pub text: String,
    /// Why the tool could not do the step, mostly in its own words. Being stopped is no failure.
    pub failure: Option<(Cause, String)>,
    /// When the usage limit that is its `failure` lifts, if the tool gives that as a time.
    pub resumes: Option<Timestamp>,
    /// The limit of its own that ended its work early, where that is no `failure`.
    pub cutoff: Option<Cutoff>,
    /// What it was not permitted to do.
    pub denials: Vec<String>,
    /// What it said about switching models.
    pub reroute: Option<String>,
    /// Its version.
    pub version: Option<String>,
}

impl Launcher {
    /// The launcher and its notices, after a rehearsal in which nothing is started but probes.
    pub(super) fn prepare(
        invocation: &Invocation,
        policy: &RunPolicy,
        host: &Host,
        probe: &Probe,
    ) -> Result<(Self, Vec<String>), SetupError> {
        let name = &invocation.program;
        let program = host.supervisor.find(name).ok_or_else(|| {
            let why =
                format!("`{name}` is not on PATH; install it, or choose another with `--tools`");
            (Cause::ToolUnavailable, why)
        })?;
        let driver = drivers::of(invocation.tool);
        let settings = driver.settings(host.place());
        let mut context = LaunchContext {
            invocation,
            policy,
            settings: &settings,
            facts: ProgramFacts::default(),
            prompt: "",
            endpoints: &policy.witness,
            dollars_left: None,
            scratch: host.scratch,
        };
        context.facts = driver.probe_program(&context, &program, probe)?;
        let start = driver.recipe(&context)?;
        let described = Described {
            upstream: None,
            model: context.model().map(Into::into),
            effort: start.effort,
            applied: start.applied.map(Into::into),
            version: context.facts.version.clone(),
        };
        let mut notices = vec![format!("{name} pays with {}", driver.credential(&settings))];
        notices.extend(start.notices);
        let (invocation, policy) = (invocation.clone(), policy.clone());
        let (live, network) = (LiveActivity::default(), driver.network_settings(&settings));
        let facts = context.facts;
        Ok((Self { driver, invocation, policy, program, facts, described, live, network }, notices))
    }

    /// What the next launch asks for, and where. An earlier step may have changed the tool's settings.
    pub fn describe(&self, host: &Host) -> Described {
        let settings = self.driver.settings(host.place());
        let context = LaunchContext {
            invocation: &self.invocation,
            policy: &self.policy,
            settings: &settings,
            facts: self.facts.clone(),
            prompt: "",
            endpoints: &self.policy.witness,
            dollars_left: None,
            scratch: host.scratch,
        };
        let upstream = self.driver.host(&context).filter(|_| self.policy.witness.is_empty());
        Described { upstream, ..self.described.clone() }
    }

    /// What the tool is doing, whenever this launcher runs it.
    pub fn live_activity(&self) -> LiveActivity {
        self.live.clone()
    }

    /// Runs the tool to its end, or until the gate refuses what it reports.
    pub fn launch(&self, host: &Host, options: LaunchOptions) -> LaunchOutcome {
        // An earlier step may have changed the tool's settings, so they are read again.
        let settings = self.driver.settings(host.place());
        let listener = options.listener.clone().unwrap_or_default();
        let job = tempfile::tempdir_in(host.scratch).map_err(unwritable).and_then(|directory| {
            let name = directory.path().file_name().unwrap_or_default().to_string_lossy();
            let start = self.driver.recipe(&LaunchContext {
                invocation: &self.invocation,
                policy: &self.policy,
                settings: &settings,
                facts: self.facts.clone(),
                prompt: options.prompt,
                endpoints: &listener.endpoints,
                dollars_left: options.dollars_left,
                scratch: &host.scratch.join(&*name),
            })?;
            let service = start.service;
            Ok((self.job(start, &listener, &options).map_err(unwritable)?, service, directory))
        });
        match job {
            Ok((job, service, _directory)) => self.watch(host, &job, service, &options),
            Err(error) => LaunchOutcome::unstarted(error),
        }
    }

    fn job(
        &self,
        start: LaunchRecipe,
        listener: &WitnessEndpoints,
        options: &LaunchOptions,
    ) -> io::Result<Job> {
        for (path, contents) in &start.files {
            fs::write(path, contents)?;
        }
        let arguments = start.arguments.iter().chain(&self.invocation.args).map(Into::into);
        let reach =
            listener.variables.iter().map(|(name, value)| (name.into(), Some(value.into())));
        let prompt = match start.preamble {
            Some(instructions) => format!("{}\n\n{}", instructions.trim_end(), options.prompt),
            None => options.prompt.into(),
        };
        Ok(Job {
            argv: [self.program.clone().into()].into_iter().chain(arguments).collect(),
            env: reach.chain(start.env).collect(),
            // No limit on its length, and not in the process list.
            stdin: Some(prompt.into_bytes()),
            timeout: Some(options.timeout),
            stop: Some(options.stop.clone()),
            leaves_nothing: true,
            ..Job::default()
        })
    }

    fn watch(
        &self,
        host: &Host,
        job: &Job,
        service: Service,
        options: &LaunchOptions,
    ) -> LaunchOutcome {
        let (mut reader, started) = (StreamReader::new(self.invocation.tool), Instant::now());
        let (mut refused, mut gave_up) = (false, false);
        let mut hear = |stream, bytes: &[u8]| {
            let before = reader.activity().clone();
            let findings = match stream {
                Stream::Stdout => reader.feed(bytes),
                Stream::Stderr => {
                    reader.feed_stderr(bytes);
                    Vec::new()
                }
            };
            self.live.set(Some(reader.activity()));
            for finding in findings {
                refused |= !report(finding, service, &options.gate);
            }
            // The step would time out before the tool tried again.
            if let &Activity::Retrying { delay: Some(delay), .. } = reader.activity()
                && before != *reader.activity()
                && delay >= options.timeout.saturating_sub(started.elapsed()).max(LONG_RETRY)
                && !std::mem::replace(&mut gave_up, true)
            {
                reader.give_up_retry(Timestamp::now().checked_add(delay).ok());
            }
            if refused || gave_up || reader.overflow().is_some() {
                Flow::Stop
            } else if reader.is_done() {
                Flow::FinishWithin(LINGER)
            } else {
                Flow::Continue
            }
        };
        self.live.set(Some(&Activity::Unknown));
        let exit = host.supervisor.run(job, &mut hear);
        hear(Stream::Stdout, b"\n");
        self.live.set(None);
        self.conclude(reader, exit, refused || options.stop.is_stopped(), options)
    }

    fn conclude(
        &self,
        reader: StreamReader,
        mut exit: Exit,
        halted: bool,
        options: &LaunchOptions,
    ) -> LaunchOutcome {
        let lingered = exit.stopped || exit.cause == Some(Cause::PipeTimeout);
        if lingered && !halted && reader.is_done() && reader.overflow().is_none() {
            let code = if exit.stopped { 0 } else { exit.code };
            exit = Exit { code, cause: None, stopped: false, ..exit };
        }
        let ending = match (&exit.start_error, exit.code) {
            (Some(error), _) => Some(format!("it did not start: {error}")),
            (_, 0) => None,
            (_, -1) => Some("a signal ended it".into()),
            (_, code) => Some(format!("it exited with {code}")),
        };
        let said = reader.finish(ending, &String::from_utf8_lossy(&exit.stderr));
        let resumes = said.usage_limit.as_ref().and_then(|limit| limit.resumes);
        let failure = match (said.usage_limit, said.error) {
            _ if halted || exit.cause == Some(Cause::Cancelled) => None,
            (Some(limit), _) => Some((Cause::UsageLimited, limit.to_string())),
            _ if exit.cause == Some(Cause::DeadlineExceeded) => None,
            // The work may be complete, and the check can tell.
            _ if said.cutoff == Some(Cutoff::Turns) && self.policy.checked => None,
            (_, Some(error)) if said.out_of_budget && options.dollars_left.is_some() => {
                Some((Cause::ObservedAllowanceExhausted, error))
            }
            (_, error) => error.map(|error| (Cause::ToolFailed, error)),
        };
        LaunchOutcome {
            exit,
            text: said.message,
            cutoff: said.cutoff.filter(|_| failure.is_none()),
            failure,
            resumes,
            denials: said.denials,
            reroute: said.fallback,
            version: said.version.or_else(|| self.facts.version.clone()),
        }
    }
}

/// Passes on a finding, and says whether the tool may go on. `service` is the one that it asks for.
fn report(finding: Finding, service: Service, gate: &Gate) -> bool {
    match finding {
        Finding::Sighting(seen) => gate.observe_blocking(seen).is_ok(),
        Finding::Tally(mut tally) => {
            for usage in tally.models.iter_mut().filter(|it| it.service == Service::Standard) {
                usage.service = service;
            }
            gate.tally(tally);
            true
        }
    }
}

impl LaunchOutcome {
    fn unstarted(error: SetupError) -> Self {
        let exit = Exit {
            code: -1,
            cause: Some(Cause::StartFailed),
            start_error: Some(io::Error::other(error.1.clone())),
            ..Exit::default()
        };
        Self { exit, failure: Some(error), ..Self::default() }
    }
}

fn unwritable(error: io::Error) -> SetupError {
    (Cause::StateWriteFailed, format!("cannot write its settings in the state directory: {error}"))
}
