//! Launches a command step or a prompt step, and tells a failed step from one that cannot run.

use std::{fs, time::Duration};

use indexmap::IndexMap;
use serde_json::Value;

use super::{
    Break, Error, Run, RunResult,
    attend::Line,
    children::{ending, last_output, never_ran},
    error::At,
    guards::some_of,
    result,
    steps::Finished,
    store::write_durably,
};
use crate::{
    adapter::Capture,
    agents::{self, Described, WitnessEndpoints},
    allowance,
    governor::{Event, Fault, Launch, PromptLaunch},
    model::{Cause, Digest, Reason},
    plan::{Prompt, Step, unfit_variable},
    process::{Exit, Flow, Job},
    workflow::Template,
    workspace::{self, Mark, Watch, if_present},
};

/// The most of a command's stdout that later steps can read whole.
const LONGEST_TEXT: usize = 4 << 20;

/// The file, in a run's directory, that holds the last read-only launch's [`Mark`].
const MARK: &str = "read-only.json";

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
        let line = self.open_unwitnessed_line()?;
        self.start_launch(Launch::Command { step: step.path.clone() }, |_| Vec::new())?;
        job.timeout = Some(self.time_for(step));
        let (supervisor, mut capture) = (self.options.supervisor, Capture::up_to(LONGEST_TEXT));
        let exit = self.attend(line, |_| {
            supervisor.run(&job, |stream, piece| {
                capture.push(stream, piece);
                Flow::Continue
            })
        })?;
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
        self.end_launch(step, &exit, None, &finished)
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
        let structured = prompt.gate || step.output.is_some();
        if structured {
            text += &result::request(step.output.as_ref(), prompt.gate);
        }
        let agents = self.resources.agents.as_ref().expect("preflight prepares each prompt step");
        let (host, launcher) = (self.host, agents.launcher(&step.path));
        let Described { model, effort, applied, version, upstream } = launcher.describe();
        let watch = Watch::start(self.repository.as_ref(), host.workdir);
        let watch =
            self.measured(watch, Cause::WorkspaceUnreadable, "the files cannot be listed")?;
        if !prompt.invocation.role.writes {
            self.save_mark(step, &watch)?;
        }
        let line = self.open_line()?;
        let launch = PromptLaunch {
            step: step.path.clone(),
            prompt: Digest::of(&text),
            model,
            effort,
            applied,
            upstream,
            prompt_bytes: text.len() as u64,
        };
        self.start_launch(Launch::Prompt(launch.into()), |run| {
            let id = run.governor().step_call_id(&step.path, run.governor().launches() + 1);
            vec![allowance::Call { id, phase: step.path.clone() }]
        })?;

        let (timeout, dollars_left) = (self.time_for(step), self.governor().dollars_left());
        let outcome = self.attend(line, |Line { gate, listener, stop }| {
            let (gate, stop) = (gate.clone(), stop.clone());
            let listener = listener.as_ref().map(|listener| WitnessEndpoints {
                endpoints: listener.endpoints(),
                variables: listener.environment().no_proxy,
            });
            launcher.launch(
                host,
                agents::LaunchOptions {
                    prompt: &text,
                    timeout,
                    dollars_left,
                    listener,
                    gate,
                    stop,
                },
            )
        })?;
        self.report_trouble(step, &outcome)?;
        let changed =
            match self.compare_files(&step.path, watch.changed(), prompt.invocation.role.writes) {
                Err(Break::Halting) => true,
                changed => changed?,
            };
        let finished = match structured {
            true => result::read(outcome.text, step.output.as_ref()),
            false => Finished::with(outcome.text, Value::Null, None),
        };
        let ended = self.end_launch(
            step,
            &outcome.exit,
            outcome.version.or(version),
            &Finished { changed, ..finished },
        );
        self.settle_share()?;
        // A paid step that has finished must outlive a loss of power during the check.
        self.journal.sync()?;
        ended.and_then(|()| self.check_not_halted())
    }

    fn time_for(&self, step: &Step) -> Duration {
        self.time_allowed().map_or(step.timeout, |allowed| allowed.min(step.timeout))
    }

    /// Why a step's child did not end by itself.
    fn cut_short(&self, exit: &Exit) -> Option<Cause> {
        let overtime = self.governor().overtime(self.journal.ms()).is_some();
        exit.cause.map(|cause| match cause {
            Cause::DeadlineExceeded if !overtime => Cause::Timeout,
            cause => cause,
        })
    }

    fn step_fault(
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

    /// Shows what the tool was denied, and halts the run if it could not do its job.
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
            self.journal.notice(&format!("step {}: the tool says: {reason}", step.path));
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
        let what = match cause {
            Cause::UsageLimited => "reached the provider's usage limit",
            Cause::ObservedAllowanceExhausted => "used up what was left of the dollar cap",
            _ => "failed in its agent CLI",
        };
        self.step_fault(step, *cause, what, words)
    }

    /// Keeps what the read-only check of the next launch needs, should this process not live to make it.
    fn save_mark(&self, step: &Step, watch: &Watch) -> Result<(), Error> {
        let saved = (self.governor().launches() + 1, &step.path, watch.mark());
        let saved = serde_json::to_vec(&saved).expect("a mark is plain data");
        write_durably(&self.journal.directory.path.join(MARK), &*saved)
    }

    /// Makes the read-only check of the launch that a crash interrupted, if it is owed one.
    pub(super) fn compare_files_after_crash(&mut self) -> Result<(), Error> {
        let path = self.journal.directory.path.join(MARK);
        let Some(saved) = if_present(fs::read(&path)).at(&path)? else { return Ok(()) };
        let (launch, step, mark): (u64, String, Mark) =
            serde_json::from_slice(&saved).map_err(|_| Error::NoteChanged(path))?;
        let owed = launch == self.governor().launches();
        match owed.then(|| self.compare_files(&step, mark.changed(), false)) {
            Some(Err(Break::Failed(error))) => Err(error),
            _ => Ok(()),
        }
    }

    /// Whether the step changed any file, which halts the run unless it `may_write`.
    fn compare_files(
        &mut self,
        step: &str,
        changed: Result<Vec<String>, workspace::Error>,
        may_write: bool,
    ) -> RunResult<bool> {
        let mut changed =
            self.measured(changed, Cause::WorkspaceUnreadable, "the files cannot be listed")?;
        changed.retain(|path| !self.host.workdir.join(path).starts_with(self.options.store.root()));
        if may_write || changed.is_empty() {
            return Ok(!changed.is_empty());
        }
        let detail = format!("step {step} is read-only, and changed {}", some_of(&changed));
        self.fail(Fault::new(Reason::MetricIntegrityViolation, Cause::ReadOnlyDirty, detail), "")
    }

    /// Books the launch. A step that a halt cut short gets no end, so it runs again on resume.
    fn end_launch(
        &mut self,
        step: &Step,
        exit: &Exit,
        tool_version: Option<String>,
        finished: &Finished,
    ) -> RunResult {
        self.tails.keep(&format!("step.{}", step.path), exit);
        let step = (!self.governor().is_halting()).then(|| self.end(step, finished)).transpose()?;
        let (exit, cause) = (exit.code, exit.cause);
        self.journal.record(Event::LaunchEnded { exit, cause, tool_version, step })?;
        self.check_not_halted()
    }
}
