//! What happened when: the part of a report that grows with the run.

use super::{Tone, launches::TimedLaunch};
use crate::{
    governor::{Attempt, Call, Event, Governor, Launch},
    ledger::Record,
    model::Spend,
};

/// What the check is called among the steps.
pub(super) const CHECK: &str = "(check)";

#[derive(Clone, Debug, Default)]
pub(super) struct Timeline {
    pub iterations: Vec<TimedIteration>,
    pub stretches: Vec<Stretch>,
    /// The run's total at each running time at which it changed.
    pub spend: Vec<(u64, Spend)>,
    last_ms: u64,
}

/// One attempt.
#[derive(Clone, Debug, Default)]
pub(super) struct TimedIteration {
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
pub(super) struct Stretch {
    pub iteration: u64,
    pub from_ms: u64,
    pub to_ms: u64,
    pub what: Activity,
}

#[derive(Clone, Debug)]
pub(super) enum Activity {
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

impl Stretch {
    /// The role, step or command that it belongs to.
    pub fn lane(&self) -> &str {
        match &self.what {
            Activity::Call(call) => &call.role,
            Activity::Command { name, .. } | Activity::Drift { role: name, .. } => name,
        }
    }

    /// A red check is ordinary in a loop, so only drift is `Bad`.
    pub fn tone(&self) -> Tone {
        match &self.what {
            Activity::Call(call) => call.verdict.map_or(Tone::Plain, Tone::from),
            Activity::Command { exit: 0, .. } => Tone::Strong,
            Activity::Command { .. } => Tone::Quiet,
            Activity::Drift { .. } => Tone::Bad,
        }
    }
}

impl Timeline {
    pub fn push(&mut self, record: &Record, governor: &Governor, launch: Option<&TimedLaunch>) {
        let (now, policy) = (record.ms, governor.policy());
        let launched = launch.map_or((now, now), |it| (it.started_ms, it.started_ms + it.ms()));
        let mut stretch = |(from_ms, to_ms), what| {
            self.stretches.push(Stretch { iteration: governor.iteration(), from_ms, to_ms, what });
        };
        match &record.event {
            &Event::LaunchEnded { exit, .. } => {
                let name = match launch.map(|launch| &launch.kind) {
                    Some(Launch::Command { step }) => Some(step.clone()),
                    Some(Launch::Adapter) if policy.metering.is_none() => Some("(exec)".into()),
                    _ => None,
                };
                if let Some(name) = name {
                    stretch(launched, Activity::Command { name, exit });
                }
            }
            Event::CallEnded(call) => stretch(launched, Activity::Call(call.clone())),
            Event::Checked(check) => {
                stretch(
                    (self.last_ms, now),
                    Activity::Command { name: CHECK.into(), exit: check.exit },
                );
            }
            Event::Fault(fault) => {
                if let Some(drift) = &fault.drift {
                    let (role, detail) = (drift.role.clone(), fault.detail.clone());
                    stretch((now, now), Activity::Drift { role, detail });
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
            self.iterations.push(TimedIteration {
                number,
                started_ms: record.ms,
                ..Default::default()
            });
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
