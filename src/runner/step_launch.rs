//! Launches a command step or a prompt step, and tells a failed step from one that cannot run.

use indexmap::IndexMap;
use serde_json::Value;

use super::{
    Error, Run, RunResult,
    children::{ending, never_ran},
    guards::some_of,
    launch::{Ended, Granted},
    program, result,
    steps::Finished,
    tails::last_output,
};
use crate::{
    adapter::Capture,
    agents::{self, Cutoff, Described, Host, LaunchOptions, WitnessEndpoints},
    governor::{Event, Fault, Launch, OuterRun, PromptLaunch},
    model::{Cause, Digest, Reason},
    plan::{Pricing, Prompt, Step, unfit_variable},
    process::{Exit, Flow, Job},
    vendors,
    workflow::Template,
};

/// The most of a command's stdout that later steps can read whole.
const LONGEST_TEXT: usize = 4 << 20;

impl Run<'_> {
    pub(super) fn run_command(
        &mut self,
        step: &Step,
        script: &str,
        env: &IndexMap<String, Template>,
        scope: &Value,
    ) -> RunResult {
        let mut job = Job::shell(script);
        for (name, template) in env {
            let value = template.render(scope);
            if let Some(why) = unfit_variable(name, &value) {
                let what = format!("cannot start: `env.{name}` {why}");
                self.step_fault(step, Cause::StartFailed, &what, "")?;
                return self.check_not_halted();
            }
            job.env.push((name.into(), Some(value.into())));
        }
        let (host, supervisor) = (self.host, self.options.supervisor);
        let role = self.options.plan.policy.role(&step.path);
        let this_run = OuterRun::of(self.governor().start());
        let work = |Granted { channel, timeout, .. }: Granted| {
            if let Some((role, channel)) = role.zip(channel) {
                job.env.extend(program::variables(&this_run, role, channel, host));
                (job.stop, job.leaves_nothing) = (Some(channel.stop.clone()), true);
            }
            let mut capture = Capture::up_to(LONGEST_TEXT);
            let exit = supervisor.run(&Job { timeout, ..job }, |stream, piece| {
                capture.push(stream, piece);
                Flow::Continue
            });
            (exit, capture)
        };
        let kind = match role {
            Some(role) => self.program_launch(role, script.split_whitespace().next().unwrap_or("")),
            None => Launch::Command { step: step.path.clone() },
        };
        self.launch(kind, Some(step), work, |run, (exit, capture)| {
            run.command_ended(step, exit, &capture)
        })
    }

    fn command_ended(
        &mut self,
        step: &Step,
        exit: Exit,
        capture: &Capture,
    ) -> Result<Ended, Error> {
        // A loop would pay for the other steps again and again, and never get past a typo.
        let mistyped = never_ran(&exit) && self.options.plan.policy.checked;
        if let Some(cause) = self.cut_short(&exit).or(mistyped.then_some(Cause::StartFailed)) {
            self.step_fault(step, cause, &ending(&exit), &last_output(&exit))?;
        }
        let text = match capture.whole() {
            Some(stdout) => String::from_utf8_lossy(stdout).into_owned(),
            None => format!(
                "[more than 4 MiB; this is the end]\n{}",
                String::from_utf8_lossy(&exit.stdout)
            ),
        };
        let outputs = serde_json::from_str(&text).unwrap_or_default();
        let mut finished = Finished::with(text, outputs, step.output.as_ref());
        if exit.code != 0 {
            let message = format!("It {}.\n{}", ending(&exit), last_output(&exit));
            finished = finished.failing(Cause::CommandFailed, message);
        }
        Ok(Ended { exit, tool_version: None, finished: Some(finished) })
    }

    pub(super) fn run_prompt(
        &mut self,
        step: &Step,
        prompt: &Prompt,
        scope: &mut Value,
    ) -> RunResult {
        let with = prompt.with.iter().map(|(name, binding)| (name.clone(), binding.value(scope)));
        scope["with"] = Value::Object(with.collect());
        let mut text = prompt.template.render(scope);
        if prompt.gate || step.output.is_some() {
            text += &result::request(step.output.as_ref(), prompt.gate);
        }
        self.record_stand_in_price(step)?;
        let agents = self.resources.agents.as_ref().expect("preflight prepares each prompt step");
        let supervisor =
            if prompt.invocation.role.writes { self.host.supervisor } else { self.reader };
        let (host, launcher) = (&Host { supervisor, ..*self.host }, agents.launcher(&step.path));
        let Described { model, effort, applied, version, upstream } = launcher.describe(host);
        self.journal.agent_starting(launcher.live_activity());
        let launch = PromptLaunch {
            step: step.path.clone(),
            prompt: Digest::of(&text),
            model,
            effort,
            applied,
            upstream,
            prompt_bytes: text.len() as u64,
            hides_threads: prompt.invocation.tool.hides_threads(),
        };
        let work = |Granted { channel, timeout, dollars_left }: Granted| {
            let channel = channel.expect("a step has a channel");
            let listener = channel.listener.as_ref().map(|listener| WitnessEndpoints {
                endpoints: listener.endpoints(),
                variables: listener.access(),
            });
            let (gate, stop) = (channel.gate.clone(), channel.stop.clone());
            let timeout = timeout.unwrap_or(step.timeout);
            launcher.launch(
                host,
                LaunchOptions { prompt: &text, timeout, dollars_left, listener, gate, stop },
            )
        };
        self.launch(Launch::Prompt(launch.into()), Some(step), work, |run, outcome| {
            run.report_trouble(step, &outcome)?;
            let finished = run.read_answer(step, prompt, outcome.text, outcome.cutoff);
            let finished = Some(finished).filter(|_| run.governor().wait().is_none());
            let tool_version = outcome.version.or(version);
            Ok(Ended { exit: outcome.exit, tool_version, finished })
        })
    }

    /// A tool gives its figure only at the end. So that a launch which is cut short has an
    /// estimate, a version that is newer than the list takes its family's price.
    fn record_stand_in_price(&mut self, step: &Step) -> Result<(), Error> {
        let policy = self.governor().policy();
        let price = policy.role(&step.path).and_then(|role| {
            let tool = role.tool.filter(|tool| tool.prices_every_model())?;
            let model = role.model.as_ref()?;
            let is_unpriced = matches!(policy.pricing(model, Some(tool)), Pricing::Unknown);
            let model = Some(policy.declared(model)).filter(|_| is_unpriced)?;
            let listed = vendors::family_price(model)?.into();
            Some(Event::PriceListed { model: model.raw.clone(), listed })
        });
        price.map_or(Ok(()), |price| self.journal.record(price))
    }

    /// Ends a prompt step by its final message, and by the `cutoff` that its tool stopped at.
    fn read_answer(
        &mut self,
        step: &Step,
        prompt: &Prompt,
        text: String,
        cutoff: Option<Cutoff>,
    ) -> Finished {
        let structured = prompt.gate || step.output.is_some();
        // What a model said before its last turn is no verdict.
        let (what, has_no_answer) = match cutoff {
            None => ("", false),
            Some(Cutoff::Turns) => ("stopped at its tool's turn limit", structured),
            Some(Cutoff::Output) => {
                ("was cut off at the model's output limit", text.trim().is_empty())
            }
        };
        if has_no_answer {
            let why = format!("It {what} before it gave an answer.");
            return Finished::with(text, Value::Null, None).failing(Cause::InvalidOutput, why);
        }
        if cutoff.is_some() {
            self.journal
                .notice(&format!("step {} {what}, so its work may be unfinished", step.path));
        }
        match structured {
            true => result::read(text, step.output.as_ref(), prompt.gate),
            false => Finished::with(text, Value::Null, None),
        }
    }

    /// Why a step's child did not end by itself.
    pub(super) fn cut_short(&self, exit: &Exit) -> Option<Cause> {
        let overtime = self.governor().overtime(self.journal.ms()).is_some();
        exit.cause.map(|cause| match cause {
            Cause::DeadlineExceeded if !overtime => Cause::Timeout,
            cause => cause,
        })
    }

    pub(super) fn step_fault(
        &mut self,
        step: &Step,
        cause: Cause,
        what: &str,
        note: &str,
    ) -> Result<(), Error> {
        let reason = match cause {
            Cause::UsageLimited | Cause::ObservedAllowanceExhausted => Reason::BudgetExceeded,
            _ => Reason::ExecutionFailure,
        };
        self.journal
            .fault_with(Fault::new(reason, cause, format!("step {} {what}", step.path)), note)
    }

    /// Shows what the tool was denied, and halts the run if it could not do its job and may not wait.
    fn report_trouble(
        &mut self,
        step: &Step,
        outcome: &agents::LaunchOutcome,
    ) -> Result<(), Error> {
        let agents::LaunchOutcome { exit, failure, denials, reroute, .. } = outcome;
        if !denials.is_empty() {
            self.journal.notice(&format!("step {} was denied: {}", step.path, some_of(denials)));
        }
        if let Some(reason) = reroute {
            let note = self.journal.directory.keep(reason)?;
            self.journal.record(Event::FallbackExplained { step: step.path.clone(), note })?;
        }
        // A tool that the run itself stopped has not failed.
        if self.governor().is_halting() {
            return Ok(());
        }
        let Some((cause, words)) = failure else {
            let cut_short = self.cut_short(exit);
            return cut_short
                .map_or(Ok(()), |cause| self.step_fault(step, cause, &ending(exit), ""));
        };
        if *cause == Cause::UsageLimited && self.start_wait(&step.path, outcome.resumes)? {
            self.journal.notice(&format!("step {}: {words}", step.path));
            return Ok(());
        }
        let may_wait = self.governor().policy().limits.wait_ms > 0;
        let what = match cause {
            Cause::UsageLimited if may_wait => {
                "reached the provider's usage limit, and too little of `limits.wait` is left"
            }
            Cause::UsageLimited => "reached the provider's usage limit",
            Cause::ObservedAllowanceExhausted => "used up what was left of the dollar cap",
            _ => "failed in its agent CLI",
        };
        self.step_fault(step, *cause, what, words)
    }
}
