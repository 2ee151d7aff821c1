//! Gathers what a report shows from a run's records.

use std::collections::BTreeMap;

use indexmap::{IndexMap, IndexSet};

use super::{
    breakdown::Breakdown,
    launches::{Launches, MOST_NAMES, OTHERS, TimedLaunch, note_name},
    programs::Programs,
    steps::Steps,
    timeline::Timeline,
};
use crate::{
    gate::Effort,
    governor::{
        Acknowledgement, Call, Event, Fault, Governor, Launch, RoleVerdict, StepEnd, StepOutcome,
    },
    ledger::Record,
    model::{Blocked, Digest, Name, Spend, Verdict},
    plan::WorkKind,
};

/// Bounds on what is kept, since an adapter may name a new phase or model in every call.
const MOST_ROWS: usize = 1000;
const MOST_FAULTS: usize = 100;

/// How much a report keeps, least first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// One row for each role or step, in flat memory.
    #[default]
    Totals,
    /// Also the models and hosts that each row's spend went to.
    Spend,
    /// Also each pass of each step, which JSON output lists.
    Steps,
    /// Also each iteration and call, which a timeline shows.
    Calls,
}

/// What a run's records show, beyond the state that the governor keeps.
#[derive(Clone, Debug, Default)]
pub struct Report {
    detail: Detail,
    pub(crate) records: u64,
    pub(crate) rows: IndexMap<String, RoleTotals>,
    pub(crate) checks: Checks,
    /// The faults from before the run was last resumed, each with its iteration.
    pub(super) earlier_faults: Vec<(u64, Fault)>,
    faults: Vec<(u64, Fault)>,
    /// Whether the files changed between a halt and the resume after it.
    pub(crate) edited_while_halted: bool,
    /// The tree at the last halt, until the run is resumed.
    halted_tree: Option<String>,
    /// The trees before and after each stretch of work that no such edit interrupted.
    pub(crate) worked_between: Vec<(String, String)>,
    /// The tree that the current stretch began with.
    working_from: Option<String>,
    pub(super) acknowledgement: Option<Acknowledgement>,
    pub(super) last_failed_step: Option<StepEnd>,
    /// The steps whose tool explained a switch of model, each with the digest of its words.
    pub(super) fallbacks: IndexSet<(String, Digest)>,
    pub(super) steps: Steps,
    pub(super) timeline: Timeline,
    pub(super) launches: Launches,
    pub(crate) programs: Programs,
    /// The command steps that ran.
    pub(crate) commands: IndexSet<String>,
    /// The kinds of program that did the work, each of which can start others.
    pub(crate) ran_an_agent: bool,
    pub(crate) ran_an_adapter: bool,
    /// The hosts that agent CLIs called with no witness.
    pub(super) hosts: IndexSet<String>,
    /// The connections that `full` isolation blocked.
    pub(super) blocked: Vec<Blocked>,
    /// The running time that a continuation begins with.
    pub(super) first_ms: u64,
    last_ms: u64,
}

/// One role or step over the whole run.
#[derive(Clone, Debug, Default)]
pub(crate) struct RoleTotals {
    pub judged: RoleVerdict,
    pub served: IndexSet<String>,
    /// The first model that answered within the plan.
    pub first_served: Option<Name>,
    /// The versions that an adapter reported.
    pub versions: IndexSet<String>,
    /// Whether any call matched its planned model.
    pub has_matched: bool,
    pub efforts: IndexSet<String>,
    pub effort_verdict: Option<Verdict>,
    pub spend: Spend,
    /// Whether a format-1 call counts the tool's own figure as its cost.
    pub estimated: bool,
    pub underreported: bool,
    /// Whether its tool does not say which part of the work each model did.
    pub hides_threads: bool,
    pub helpers: BTreeMap<String, Spend>,
    pub breakdown: Breakdown,
    /// The time of the launches that it worked in. Absent if there was none.
    pub ms: Option<u64>,
    pub last_pass: Option<PassState>,
    timed_launch: u64,
}

/// How far one pass of a step has come.
#[derive(Clone, Copy, Debug)]
pub(crate) enum PassState {
    Begun,
    Ended(StepOutcome),
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Checks {
    pub count: u64,
    pub ms: u64,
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
        self.launches.push(record);
        self.programs.push(&record.event, governor);
        self.count(record, governor);
        self.follow_trees(&record.event);
        let launch = self.launches.latest();
        if self.detail >= Detail::Spend
            && let Event::CallEnded(call) = &record.event
        {
            let breakdown = &mut row(&mut self.rows, &call.role).breakdown;
            breakdown.add(call, launch);
            launch.iter().for_each(|launch| breakdown.note_hosts(launch, governor.policy()));
        }
        if self.detail >= Detail::Steps {
            self.steps.push(record, governor.iteration(), launch);
        }
        if self.detail >= Detail::Calls {
            self.timeline.push(record, governor, launch);
        }
        (self.records, self.last_ms) = (self.records + 1, record.ms);
    }

    fn follow_trees(&mut self, event: &Event) {
        match event {
            Event::RunStarted(start) => {
                self.working_from = start.base.as_ref().map(|it| it.tree.clone())
            }
            Event::Halted(halt) => {
                self.halted_tree = halt.tree.as_ref().map(|it| it.tree.clone());
                // After a resume that found the files as they were left, the stretch goes on.
                self.worked_between.pop_if(|(from, _)| Some(&*from) == self.working_from.as_ref());
                self.worked_between.extend(self.working_from.clone().zip(self.halted_tree.clone()));
            }
            Event::Resumed(resumption) => {
                let left = self.halted_tree.take();
                self.edited_while_halted |= resumption.untracked_changed;
                if left != resumption.tree {
                    (self.edited_while_halted, self.working_from) = (true, resumption.tree.clone());
                }
            }
            _ => {}
        }
    }

    fn count(&mut self, record: &Record, governor: &Governor) {
        let (rows, launch) = (&mut self.rows, self.launches.latest());
        match &record.event {
            Event::RunStarted(start) if start.policy.work == WorkKind::Adapter => {
                start.policy.roles.iter().for_each(|role| _ = row(rows, &role.name));
            }
            Event::Resumed(_) => {
                let room = MOST_FAULTS - self.earlier_faults.len();
                self.earlier_faults.extend(self.faults.drain(..).take(room));
            }
            Event::Acknowledged(word) => self.acknowledgement = Some((**word).clone()),
            Event::IterationStarted { .. } => self.last_failed_step = None,
            Event::LaunchStarted { kind: Launch::Adapter, .. } => self.ran_an_adapter = true,
            Event::LaunchStarted { kind: Launch::Command { step }, .. } => {
                row(rows, step).last_pass = Some(PassState::Begun);
                note_name(&mut self.commands, step);
            }
            Event::LaunchStarted { kind: Launch::Prompt(prompt), .. } => {
                row(rows, &prompt.step).last_pass = Some(PassState::Begun);
                row(rows, &prompt.step).hides_threads |= prompt.hides_threads;
                self.ran_an_agent = true;
                prompt.upstream.iter().for_each(|host| note_name(&mut self.hosts, host));
            }
            Event::LaunchStarted { kind: Launch::Program(program), .. } => {
                row(rows, &program.step).last_pass = Some(PassState::Begun);
            }
            Event::LaunchEnded { .. } => {
                if let Some(launch @ TimedLaunch { kind: Launch::Command { step }, .. }) = launch {
                    row(rows, step).add_time(launch);
                }
            }
            Event::CallEnded(call) => row(rows, &call.role).add(call, launch),
            Event::StepEnded(end) => {
                row(rows, &end.step).last_pass = Some(PassState::Ended(end.outcome));
                if end.failure.is_some() && self.last_failed_step.is_none() {
                    self.last_failed_step = Some((**end).clone());
                }
            }
            Event::FallbackExplained { step, note } if self.fallbacks.len() < MOST_FAULTS => {
                self.fallbacks.insert((step.clone(), *note));
            }
            Event::Blocked(blocked)
                if self.blocked.len() < MOST_FAULTS && !self.blocked.contains(blocked) =>
            {
                self.blocked.push((**blocked).clone());
            }
            Event::Checked(_) => {
                self.checks.count += 1;
                self.checks.ms += record.ms - self.last_ms;
            }
            Event::Fault(fault) => {
                if let Some(drift) = &fault.drift
                    && let Some(row) = rows.get_mut(&drift.role)
                {
                    row.judged.drifted(drift);
                }
                if self.faults.len() < MOST_FAULTS {
                    self.faults.push((governor.iteration(), (**fault).clone()));
                }
            }
            _ => {}
        }
    }
}

fn row<'a>(rows: &'a mut IndexMap<String, RoleTotals>, name: &str) -> &'a mut RoleTotals {
    let index = rows.get_index_of(name).unwrap_or_else(|| {
        let entry = rows.entry(if rows.len() < MOST_ROWS { name } else { OTHERS }.into());
        let index = entry.index();
        entry.or_default();
        index
    });
    &mut rows[index]
}

impl RoleTotals {
    fn add(&mut self, call: &Call, launch: Option<&TimedLaunch>) {
        self.judged.add(call.verdict, call.evidence);
        self.has_matched |= call.verdict == Some(Verdict::Match);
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
        self.spend += call.spend;
        self.estimated |= call.estimated;
        // A tool cannot report a reply that the witness kept from it.
        self.underreported |= call.underreported && call.verdict != Some(Verdict::Drift);
        for (name, spend) in &call.helpers {
            let known = self.helpers.len() < MOST_NAMES || self.helpers.contains_key(name);
            let total = self.helpers.entry(if known { name } else { OTHERS }.into()).or_default();
            *total += *spend;
        }
        if let Some(launch) = launch {
            self.add_time(launch);
        }
    }

    /// A launch with several calls counts once.
    fn add_time(&mut self, launch: &TimedLaunch) {
        if std::mem::replace(&mut self.timed_launch, launch.number) != launch.number {
            *self.ms.get_or_insert(0) += launch.ms();
        }
    }
}
