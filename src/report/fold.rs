//! Gathers what a report shows from a run's records.

use std::collections::BTreeMap;

use indexmap::{IndexMap, IndexSet};

use super::{steps::Steps, timeline::Timeline};
use crate::{
    gate::Effort,
    governor::{
        Acknowledgement, Call, Event, Fault, Governor, Launch, RoleVerdict, StepEnd, StepOutcome,
    },
    ledger::Record,
    model::{Name, Spend, Verdict},
    plan::WorkKind,
};

/// Bounds on what is kept, since an adapter may name a new phase or model in every call.
const MOST_ROWS: usize = 1000;
const MOST_NAMES: usize = 8;
const MOST_FAULTS: usize = 100;

/// Stands for whatever is past a bound.
pub(super) const OTHERS: &str = "(others)";

/// How much a report keeps, least first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// One row for each role or step, in flat memory.
    #[default]
    Totals,
    /// Also each pass of each step, which JSON output lists.
    Steps,
    /// Also each iteration and call, which a timeline shows.
    Calls,
}

/// What a run's records show, beyond the state that the governor keeps.
#[derive(Clone, Debug, Default)]
pub struct Report {
    detail: Detail,
    pub(super) records: u64,
    pub(super) rows: IndexMap<String, Row>,
    pub(super) checks: Checks,
    /// The faults from before the run was last resumed, each with its iteration.
    pub(super) earlier_faults: Vec<(u64, Fault)>,
    faults: Vec<(u64, Fault)>,
    /// Whether the files changed between a halt and the resume after it.
    pub(super) edited_while_halted: bool,
    /// The tree at the last halt, until the run is resumed.
    halted_tree: Option<String>,
    pub(super) acknowledgement: Option<Acknowledgement>,
    pub(super) last_failed_step: Option<StepEnd>,
    pub(super) steps: Steps,
    pub(super) timeline: Timeline,
    launch: Stopwatch,
    /// The command step that is running.
    command: Option<String>,
    /// The running time that a continuation begins with.
    pub(super) first_ms: u64,
    last_ms: u64,
}

/// One role or step over the whole run.
#[derive(Clone, Debug, Default)]
pub(super) struct Row {
    pub standing: RoleVerdict,
    pub served: IndexSet<String>,
    /// The first model that answered within the plan.
    pub first_served: Option<Name>,
    /// The versions that an adapter reported.
    pub versions: IndexSet<String>,
    pub efforts: IndexSet<String>,
    pub effort_verdict: Option<Verdict>,
    pub spend: Spend,
    pub estimated: bool,
    pub underreported: bool,
    pub helpers: BTreeMap<String, Spend>,
    /// The time of the launches that it worked in. Absent if there was none.
    pub ms: Option<u64>,
    /// How its last pass ended; `Some(None)` if that pass has begun and not ended.
    pub last_end: Option<Option<StepOutcome>>,
    timed_launch: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Checks {
    pub count: u64,
    pub ms: u64,
}

/// Times the latest launch.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Stopwatch {
    /// Counts launches from 1.
    pub number: u64,
    pub started_ms: u64,
    pub ms: u64,
}

impl Stopwatch {
    pub fn push(&mut self, record: &Record) {
        match record.event {
            Event::LaunchStarted(_) => {
                *self = Self { number: self.number + 1, started_ms: record.ms, ms: 0 };
            }
            Event::LaunchEnded { .. } => self.ms = record.ms - self.started_ms,
            _ => {}
        }
    }
}

impl Report {
    /// A report that has seen no record.
    pub fn new(detail: Detail) -> Self {
        Self { detail, ..Self::default() }
    }

    /// Takes the next record, which `governor` has already applied.
    pub fn push(&mut self, record: &Record, governor: &Governor) {
        if self.records == 0 {
            self.first_ms = record.ms;
        }
        self.launch.push(record);
        self.count(record, governor);
        if self.detail >= Detail::Steps {
            self.steps.push(record, governor.iteration());
        }
        if self.detail >= Detail::Calls {
            self.timeline.push(record, governor, self.launch);
        }
        (self.records, self.last_ms) = (self.records + 1, record.ms);
    }

    fn count(&mut self, record: &Record, governor: &Governor) {
        let launch = self.launch;
        match &record.event {
            Event::RunStarted(start) if start.policy.work == WorkKind::Adapter => {
                start.policy.roles.iter().for_each(|role| _ = self.row(&role.name));
            }
            Event::Halted(halt) => self.halted_tree = halt.tree.as_ref().map(|it| it.tree.clone()),
            Event::Resumed(resumption) => {
                self.edited_while_halted |= self.halted_tree.take() != resumption.tree;
                let room = MOST_FAULTS - self.earlier_faults.len();
                self.earlier_faults.extend(self.faults.drain(..).take(room));
            }
            Event::Acknowledged(word) => self.acknowledgement = Some((**word).clone()),
            Event::IterationStarted { .. } => self.last_failed_step = None,
            Event::LaunchStarted(Launch::Command { step }) => {
                self.row(step).last_end = Some(None);
                self.command = Some(step.clone());
            }
            Event::LaunchEnded { .. } => {
                if let Some(step) = self.command.take() {
                    *self.row(&step).ms.get_or_insert(0) += launch.ms;
                }
            }
            Event::LaunchStarted(Launch::Prompt(prompt)) => {
                self.row(&prompt.step).last_end = Some(None)
            }
            Event::CallEnded(call) => self.row(&call.role).add(call, launch),
            Event::StepEnded(end) => {
                self.row(&end.step).last_end = Some(Some(end.outcome));
                if end.failure.is_some() && self.last_failed_step.is_none() {
                    self.last_failed_step = Some((**end).clone());
                }
            }
            Event::Checked(_) => {
                self.checks.count += 1;
                self.checks.ms += record.ms - self.last_ms;
            }
            Event::Fault(fault) => {
                if let Some(drift) = &fault.drift
                    && let Some(row) = self.rows.get_mut(&drift.role)
                {
                    row.standing.drifted(drift);
                }
                if self.faults.len() < MOST_FAULTS {
                    self.faults.push((governor.iteration(), (**fault).clone()));
                }
            }
            _ => {}
        }
    }

    fn row(&mut self, name: &str) -> &mut Row {
        let index = self.rows.get_index_of(name).unwrap_or_else(|| {
            let name = if self.rows.len() < MOST_ROWS { name } else { OTHERS };
            let entry = self.rows.entry(name.into());
            let index = entry.index();
            entry.or_default();
            index
        });
        &mut self.rows[index]
    }
}

impl Row {
    fn add(&mut self, call: &Call, launch: Stopwatch) {
        self.standing.add(call);
        if let Some(served) = call.served.as_ref().filter(|served| !served.raw.is_empty()) {
            note_name(&mut self.served, &served.raw);
            if self.first_served.is_none() && call.verdict != Some(Verdict::Drift) {
                self.first_served = Some(served.clone());
            }
        }
        if let Some(version) =
            call.version.as_ref().filter(|_| call.verdict != Some(Verdict::Drift))
        {
            note_name(&mut self.versions, version);
        }
        if let Effort::Level(effort) | Effort::Other(effort) = &call.effort {
            note_name(&mut self.efforts, effort);
        }
        self.effort_verdict = self.effort_verdict.max(call.effort_verdict);
        self.spend = self.spend + call.spend;
        self.estimated |= call.estimated;
        // A tool cannot report a reply that the witness kept from it.
        self.underreported |= call.underreported && call.verdict != Some(Verdict::Drift);
        for (name, spend) in &call.helpers {
            let known = self.helpers.len() < MOST_NAMES || self.helpers.contains_key(name);
            let total = self.helpers.entry(if known { name } else { OTHERS }.into()).or_default();
            *total = *total + *spend;
        }
        if std::mem::replace(&mut self.timed_launch, launch.number) != launch.number {
            *self.ms.get_or_insert(0) += launch.ms;
        }
    }
}

/// Adds a name to a bounded set. The latest always has a place, since drift comes last.
pub(super) fn note_name(names: &mut IndexSet<String>, name: &str) {
    if !names.contains(name) {
        if names.len() >= MOST_NAMES {
            names.pop();
            names.insert(OTHERS.into());
        }
        names.insert(name.into());
    }
}
