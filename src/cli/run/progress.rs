//! Shows a run as it goes: plain lines, and on a terminal a live one for the step at work.

use std::{
    fmt::Write as _,
    time::{Duration, Instant},
};

use anstyle::Style;
use modelgov::{
    agents::LiveActivity,
    gate::Settlement,
    governor::{Call, Event, Governor, Launch, StepEnd, StepOutcome},
    ledger::Record,
    model::{Spend, Verdict, text::printable},
    report::{Report, words},
    runner::Observer,
};

use super::status::Status;
use crate::cli::{
    Console,
    console::{BAD, BOLD, DIM, GOOD, PLAIN, WARN},
    models::selection_block,
    show::LastEnd,
};

/// The least time between two live lines, however many requests there are.
const REFRESH: Duration = Duration::from_millis(100);

pub struct Progress<'a> {
    console: &'a Console,
    pub report: Report,
    pub last_end: LastEnd,
    working: Option<Status>,
    /// What the agent CLI of the next launch will be doing.
    next_tool: LiveActivity,
    refreshed: Option<Instant>,
}

impl Observer for Progress<'_> {
    fn recalled(&mut self, record: &Record, governor: &Governor) {
        self.report.push(record, governor);
        self.last_end.push(record, governor);
    }

    fn recorded(&mut self, record: &Record, governor: &Governor) {
        self.recalled(record, governor);
        let run_id = &governor.start().run_id;
        match &record.event {
            Event::RunStarted(_) => self.console.note_styled(&[(BOLD, "run "), (PLAIN, run_id)]),
            Event::Resumed(_) => self.console.note_styled(&[(BOLD, "resuming "), (PLAIN, run_id)]),
            &Event::IterationStarted { iteration, .. } => self.iteration(iteration, governor),
            Event::LaunchStarted { kind, .. } => self.launch(kind, governor),
            Event::Requested { .. } | Event::Observed { .. } => self.traffic(None, governor),
            Event::Settled { settlement, .. } => self.traffic(Some(settlement), governor),
            Event::Tallied { .. } => self.refresh(governor),
            Event::LaunchEnded { .. } | Event::WaitEnded { .. } => self.working = None,
            Event::Blocked(blocked) if !blocked.routine => self.notice(&blocked.to_string()),
            Event::CallEnded(call) => self.call(call),
            Event::StepEnded(end) => self.step(end),
            Event::Checked(check) if check.exit == 0 => self.line("check", GOOD, "passed", ""),
            Event::Checked(check) => {
                self.line("check", WARN, "red", &format!("exit {}", check.exit))
            }
            Event::Scored(score) => {
                let value = score.value.map_or("none".into(), |value| value.to_string());
                self.line("score", PLAIN, &value, if score.veto { "vetoed" } else { "" });
            }
            _ => {}
        }
    }

    fn notice(&mut self, text: &str) {
        self.console.note_styled(&[(BOLD, "note: "), (PLAIN, text)]);
    }

    fn agent_starting(&mut self, activity: LiveActivity) {
        self.next_tool = activity;
    }

    fn tick(&mut self, _ms: u64, governor: &Governor) {
        // A wait is announced when it takes effect, which may be after a resume.
        if let Some(wait) = governor.wait().filter(|_| self.working.is_none()) {
            let until = format!("until {}", words::moment(wait.until));
            self.line(&wait.step, WARN, "waiting for the usage limit", &until);
            let what = format!("{}  waiting {until}", wait.step);
            self.working = Some(Status::new(what, false, Instant::now()));
        }
        self.refresh(governor);
    }
}

impl<'a> Progress<'a> {
    pub fn new(console: &'a Console, report: Report) -> Self {
        Self {
            console,
            report,
            last_end: LastEnd::default(),
            working: None,
            next_tool: LiveActivity::default(),
            refreshed: None,
        }
    }

    fn traffic(&mut self, settlement: Option<&Settlement>, governor: &Governor) {
        if let Some(status) = &mut self.working {
            status.saw_traffic(settlement, Instant::now());
        }
        self.refresh(governor);
    }

    fn refresh(&mut self, governor: &Governor) {
        let now = Instant::now();
        let is_fresh = self.refreshed.is_some_and(|refreshed| now - refreshed < REFRESH);
        let Some(status) = self.working.as_mut().filter(|_| !is_fresh) else { return };
        self.refreshed = Some(now);
        let cap = governor.policy().limits.microusd;
        let spend = || governor.totals().spend;
        if !self.console.status(|| status.line(spend(), cap, now)) && status.is_due_in_log(now) {
            self.console.note(printable(&status.log_line(spend(), cap, now)));
        }
    }

    fn line(&self, name: &str, style: Style, state: &str, detail: &str) {
        let detail =
            if detail.is_empty() { String::new() } else { format!(" ({})", printable(detail)) };
        let name = printable(name);
        self.console.note_styled(&[
            (PLAIN, &format!("  {name}: ")),
            (style, state),
            (DIM, &detail),
        ]);
    }

    fn iteration(&self, number: u64, governor: &Governor) {
        let policy = governor.policy();
        if number == 0 {
            return self.console.note_styled(&[(BOLD, "before the first iteration")]);
        }
        let heading = format!("iteration {number} of {}", policy.limits.iterations);
        self.console.note_styled(&[(BOLD, &heading)]);
        if let Some(selection) = policy.model_selection.as_ref().filter(|_| !self.console.json) {
            self.console.note(selection_block(selection));
        }
    }

    fn launch(&mut self, launch: &Launch, governor: &Governor) {
        let what = match launch {
            Launch::Adapter => "the adapter".into(),
            Launch::Command { step } => step.clone(),
            Launch::Program(program) => program.step.clone(),
            Launch::Prompt(prompt) => {
                let tool = governor.policy().role(&prompt.step).and_then(|role| role.tool);
                let mut model = prompt.model.clone().unwrap_or("the default model".into());
                let what = format!("{}  {model}", prompt.step);
                prompt.effort.iter().for_each(|effort| _ = write!(model, " at {effort}"));
                tool.iter().for_each(|tool| _ = write!(model, ", on {tool}"));
                self.line(&prompt.step, PLAIN, "started", &model);
                what
            }
        };
        let calls_models = !matches!(launch, Launch::Command { .. });
        let mut status = Status::new(what, calls_models, Instant::now());
        status.tool = std::mem::take(&mut self.next_tool);
        self.working = Some(status);
    }

    fn call(&self, call: &Call) {
        let (style, verdict) = match call.verdict {
            Some(Verdict::Match) => (GOOD, "match"),
            Some(Verdict::Unverified) => (WARN, "unverified"),
            Some(Verdict::Drift) => (BAD, "drift"),
            None => (PLAIN, "booked"),
        };
        let Spend { tokens, cost } = call.spend;
        let served = call.served.as_ref().map_or(String::new(), |name| format!("{}, ", name.raw));
        let detail = format!("{served}{} tokens, cost {}", words::count(tokens), words::cost(cost));
        self.line(&call.role, style, verdict, &detail);
    }

    fn step(&self, end: &StepEnd) {
        let (style, outcome) = match end.outcome {
            StepOutcome::Success => (GOOD, "passed"),
            StepOutcome::Failed => (WARN, "failed"),
            StepOutcome::Skipped => (DIM, "skipped"),
        };
        self.line(
            &end.step,
            style,
            outcome,
            &end.failure.map_or(String::new(), |cause| cause.to_string()),
        );
    }
}
