//! What happened when: the part of a report that grows with the run.

use super::{Tone, fold::Stopwatch};
use crate::{
    governor::{Attempt, Call, Event, Governor, Launch},
    ledger::Record,
    model::Spend,
    plan::WorkKind,
};

#[derive(Clone, Debug, Default)]
pub(super) struct Timeline {
    pub iterations: Vec<Iteration>,
    pub marks: Vec<Mark>,
    /// The run's total at each running time at which it changed.
    pub spend: Vec<(u64, Spend)>,
    /// The step that is running, if it is a command.
    command: Option<String>,
    last_ms: u64,
}

/// One attempt.
#[derive(Clone, Debug, Default)]
pub(super) struct Iteration {
    pub number: u64,
    pub started_ms: u64,
    pub ended_ms: u64,
    pub check_exit: Option<i32>,
    pub score: Option<f64>,
    /// Absent if a halt cut it short.
    pub attempt: Option<Attempt>,
    pub drifted: bool,
}

/// Something that took a stretch of running time.
#[derive(Clone, Debug)]
pub(super) struct Mark {
    pub iteration: u64,
    pub from_ms: u64,
    pub to_ms: u64,
    pub what: What,
}

#[derive(Clone, Debug)]
pub(super) enum What {
    Call(Box<Call>),
    /// A command step, the check, or an adapter that reports no calls.
    Command {
        name: String,
        exit: i32,
    },
    /// The moment at which a role's drift was seen.
    Drift {
        role: String,
        detail: String,
    },
}

impl Mark {
    /// The role, step or command that it belongs to.
    pub fn lane(&self) -> &str {
        match &self.what {
            What::Call(call) => &call.role,
            What::Command { name, .. } | What::Drift { role: name, .. } => name,
        }
    }

    /// A red check is a loop's daily bread, so only drift is `Bad`.
    pub fn tone(&self) -> Tone {
        match &self.what {
            What::Call(call) => call.verdict.map_or(Tone::Plain, Tone::from),
            What::Command { exit: 0, .. } => Tone::Strong,
            What::Command { .. } => Tone::Quiet,
            What::Drift { .. } => Tone::Bad,
        }
    }
}

impl Timeline {
    pub fn push(&mut self, record: &Record, governor: &Governor, launch: Stopwatch) {
        let (now, policy) = (record.ms, governor.policy());
        let launched = (launch.started_ms, launch.started_ms + launch.ms);
        let mut mark = |(from_ms, to_ms), what| {
            self.marks.push(Mark { iteration: governor.iteration(), from_ms, to_ms, what });
        };
        match &record.event {
            Event::LaunchStarted(Launch::Command { step }) => self.command = Some(step.clone()),
            &Event::LaunchEnded { exit, .. } => {
                let unmetered = policy.work == WorkKind::Adapter && policy.metering.is_none();
                if let Some(name) = self.command.take().or(unmetered.then(|| "(exec)".into())) {
                    mark(launched, What::Command { name, exit });
                }
            }
            Event::CallEnded(call) => mark(launched, What::Call(call.clone())),
            Event::Checked(check) => {
                mark(
                    (self.last_ms, now),
                    What::Command { name: "(check)".into(), exit: check.exit },
                );
            }
            Event::Fault(fault) => {
                if let Some(drift) = &fault.drift {
                    let (role, detail) = (drift.role.clone(), fault.detail.clone());
                    mark((now, now), What::Drift { role, detail });
                }
            }
            _ => {}
        }
        if matches!(record.event, Event::RunStarted(_) | Event::CallEnded(_) | Event::Halted(_)) {
            let total = governor.totals().spend;
            if self.spend.last().is_none_or(|(_, last)| *last != total) {
                self.spend.push((now, total));
            }
        }
        self.follow_iteration(record);
        self.last_ms = now;
    }

    fn follow_iteration(&mut self, record: &Record) {
        if let Event::IterationStarted { iteration: number, .. } = record.event {
            self.iterations.push(Iteration { number, started_ms: record.ms, ..Default::default() });
        }
        let Some(open) = self.iterations.last_mut().filter(|last| last.attempt.is_none()) else {
            return;
        };
        open.ended_ms = record.ms;
        match &record.event {
            Event::Checked(check) => open.check_exit = Some(check.exit),
            Event::Scored(score) => open.score = score.value,
            Event::IterationEnded(attempt) => open.attempt = Some(*attempt),
            Event::Fault(fault) => open.drifted |= fault.is_drift(),
            _ => {}
        }
    }
}
