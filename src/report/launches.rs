//! Follows the latest launch, for every part of a report that needs it.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexSet;

use crate::{
    gate::RequestId,
    governor::{Event, Launch, LaunchId},
    ledger::Record,
    model::WireFormat,
};

/// An adapter may name a new model in every call.
pub(super) const MOST_NAMES: usize = 8;

/// Stands for whatever is past a bound.
pub(super) const OTHERS: &str = "(others)";

/// A launch, with its times and what has passed through it.
#[derive(Clone, Debug)]
pub(super) struct TimedLaunch {
    /// Counts from 1.
    pub number: u64,
    pub kind: Launch,
    pub started_ms: u64,
    /// Absent while it runs.
    pub ended_ms: Option<u64>,
    /// The requests that reached the witness, and how many of them have ended.
    pub requests: u64,
    pub settled: u64,
    /// The models that were named in it.
    pub named: IndexSet<String>,
    /// The same, without those that an agent CLI only probed.
    pub served: IndexSet<String>,
    /// Its probes that have not ended.
    probes: BTreeSet<RequestId>,
    /// The wire formats of its requests.
    pub formats: BTreeSet<WireFormat>,
}

impl TimedLaunch {
    /// The step that it runs. An adapter's launch has none.
    pub fn step(&self) -> Option<&str> {
        match &self.kind {
            Launch::Adapter => None,
            Launch::Command { step } => Some(step),
            Launch::Prompt(prompt) => Some(&prompt.step),
            Launch::Program(program) => Some(&program.step),
        }
    }

    /// How long it took; 0 until it has ended.
    pub fn ms(&self) -> u64 {
        self.ended_ms.map_or(0, |ended| ended - self.started_ms)
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Launches {
    /// Those that run, and those that have ended since the last one started.
    recent: BTreeMap<LaunchId, TimedLaunch>,
    latest: LaunchId,
}

impl Launches {
    pub fn push(&mut self, record: &Record) {
        match &record.event {
            &Event::LaunchStarted { launch: number, ref kind } => {
                self.recent.retain(|_, launch| launch.ended_ms.is_none());
                let launch = TimedLaunch {
                    number,
                    kind: kind.clone(),
                    started_ms: record.ms,
                    ended_ms: None,
                    requests: 0,
                    settled: 0,
                    named: IndexSet::new(),
                    served: IndexSet::new(),
                    probes: BTreeSet::new(),
                    formats: BTreeSet::new(),
                };
                self.recent.insert(number, launch);
                self.latest = number;
            }
            Event::Requested { launch, request, intent, .. } => self.update(*launch, |it| {
                it.requests += 1;
                it.formats.insert(intent.format);
                // One token may be all the work that another program wants.
                if intent.is_probe()
                    && matches!(&it.kind, Launch::Program(program) if program.marks_side_calls)
                {
                    it.probes.insert(*request);
                }
            }),
            Event::Settled { launch, request, .. } => self.update(*launch, |it| {
                it.settled += 1;
                it.probes.remove(request);
            }),
            Event::Observed { launch, sighting } => self.update(*launch, |it| {
                note_name(&mut it.named, &sighting.model.raw);
                if !sighting.request.is_some_and(|request| it.probes.contains(&request)) {
                    note_name(&mut it.served, &sighting.model.raw);
                }
            }),
            Event::Denied(denial) => {
                self.recent.values_mut().for_each(|it| _ = it.probes.remove(&denial.request));
            }
            Event::LaunchEnded { launch, .. } => {
                self.update(*launch, |it| it.ended_ms = Some(record.ms))
            }
            Event::UsageReported { launch, .. } => self.latest = *launch,
            _ => {}
        }
    }

    fn update(&mut self, launch: LaunchId, change: impl FnOnce(&mut TimedLaunch)) {
        self.latest = launch;
        if let Some(launch) = self.recent.get_mut(&launch) {
            change(launch);
        }
    }

    /// The launch that the last record belongs to, if it belongs to one.
    pub fn latest(&self) -> Option<&TimedLaunch> {
        self.recent.get(&self.latest)
    }

    /// The launches that have not ended.
    pub fn running(&self) -> impl Iterator<Item = &TimedLaunch> {
        self.recent.values().filter(|launch| launch.ended_ms.is_none())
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
