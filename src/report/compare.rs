//! Lists many runs, and compares the profiles, models or steps that they used.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
};

use indexmap::IndexSet;
use jiff::Timestamp;
use serde::Serialize;

use super::{ReceiptStatus, RecordedRun, Sheet, Tone, sheet::Cell, words};
use crate::{
    model::{Amount, Name, Reason, Spend, Tool, Verdict},
    plan::WorkKind,
};

/// What listing and comparing need of one run. It leaves out what a continuation inherited, so
/// that sums over runs count nothing twice.
#[derive(Clone, Debug)]
pub struct Overview {
    /// The run's id.
    pub id: String,
    /// When it started.
    pub started: Timestamp,
    /// Whether anyone vouches for it.
    pub signature: ReceiptStatus,
    /// Why it halted, if it has.
    pub halt: Option<Reason>,
    /// Whether it succeeded, and neither it nor a run that it continues ever drifted.
    accepted: bool,
    drifted: bool,
    records: u64,
    verdict: Option<Verdict>,
    iterations: u64,
    spend: Spend,
    ms: u64,
    /// An adapter's roles all work in the same launches.
    shares_time: bool,
    parts: Vec<RoleUse>,
}

/// What one role or step did in one run.
#[derive(Clone, Debug)]
struct RoleUse {
    step: String,
    profile: Option<String>,
    tool: Option<Tool>,
    planned: Option<Name>,
    served: Option<Name>,
    effort: Option<String>,
    calls: u64,
    cost: Amount,
    ms: u64,
}

/// What to compare runs by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Dimension {
    /// The profile or alias that gave the model.
    Profile,
    /// The model that answered, with the planned effort.
    Model,
    /// The role or step.
    Step,
}

impl From<&RecordedRun> for Overview {
    fn from(run: &RecordedRun) -> Self {
        let governor = &run.governor;
        // Any role may have worked in a launch that was never booked, at any cost.
        let pending = governor.totals().pending;
        let unbooked = if pending { Spend::UNKNOWN } else { Spend::default() };
        let called = (run.view().entries())
            .filter(|entry| entry.row.judged.calls > 0 || pending && entry.role.is_some());
        let booked: Spend = run.report.rows.values().map(|row| row.spend).sum();
        let parent = governor.start().parent.as_ref();
        let parts = called.map(|entry| RoleUse {
            step: entry.name.into(),
            profile: entry.role.and_then(|role| role.profile.clone().or(role.alias.clone())),
            tool: entry.role.and_then(|role| role.tool),
            planned: entry.role.and_then(|role| role.model.clone()),
            served: entry.row.first_served.clone(),
            effort: entry.role.and_then(|role| role.effort.clone()),
            calls: entry.row.judged.calls,
            cost: entry.row.spend.cost + unbooked.cost,
            ms: entry.row.ms.unwrap_or(0),
        });
        let worst = run.view().worst_verdict();
        Self {
            id: governor.start().run_id.clone(),
            started: governor.start().at,
            signature: run.signature(),
            halt: governor.halt().map(|halt| halt.reason),
            accepted: governor
                .halt()
                .is_some_and(|halt| halt.reason == Reason::SuccessConditionMet)
                && governor.conduct().verdict != Some(Verdict::Drift),
            drifted: governor.ever_drifted(),
            records: run.report.records,
            verdict: if governor.ever_drifted() { Some(Verdict::Drift) } else { worst },
            iterations: governor.iteration().saturating_sub(parent.map_or(0, |it| it.iterations)),
            spend: if parent.is_some() { booked + unbooked } else { governor.totals().spend },
            ms: governor.ms().saturating_sub(run.report.first_ms),
            shares_time: governor.policy().work == WorkKind::Adapter,
            parts: parts.collect(),
        }
    }
}

impl Overview {
    /// Whether a comparison counts it: it has halted, and nothing shows that it was tampered with.
    pub fn is_comparable(&self) -> bool {
        self.halt.is_some() && self.signature != ReceiptStatus::Invalid
    }
}

/// Puts `runs` oldest first, and keeps of several copies of one run the longest authentic one.
pub fn put_in_order(runs: &mut Vec<Overview>) {
    let merit = |run: &Overview| {
        (
            run.signature != ReceiptStatus::Invalid,
            run.records,
            run.signature == ReceiptStatus::Signed,
        )
    };
    runs.sort_by(|a, b| (a.started, &a.id, merit(b)).cmp(&(b.started, &b.id, merit(a))));
    runs.dedup_by(|a, b| (a.started, &a.id) == (b.started, &b.id));
}

/// For each model's reduced name and snapshot, the shortest way in which any run spelt it.
struct Spellings<'a>(HashMap<&'a str, BTreeMap<Option<&'a str>, &'a str>>);

impl<'a> Spellings<'a> {
    fn of(runs: &'a [Overview]) -> Self {
        let parts = runs.iter().flat_map(|run| &run.parts);
        let mut shortest = HashMap::<_, BTreeMap<_, &str>>::new();
        for name in parts.flat_map(|part| part.planned.iter().chain(&part.served)) {
            let kept = shortest
                .entry(name.base())
                .or_default()
                .entry(name.snapshot())
                .or_insert(&name.raw);
            *kept = std::cmp::min_by_key(*kept, &name.raw, |raw| raw.len());
        }
        Self(shortest)
    }

    /// Snapshots are told apart only where the runs used more than one.
    fn name(&self, name: &Name) -> &'a str {
        let all = &self.0[name.base()];
        let has_several = all.keys().flatten().count() > 1;
        let fitting = all.iter().filter(|(it, _)| !has_several || **it == name.snapshot());
        fitting.map(|(_, raw)| *raw).min_by_key(|raw| raw.len()).expect("every name is kept")
    }

    fn key(&self, part: &RoleUse, dimension: Dimension) -> String {
        match dimension {
            Dimension::Step => part.step.clone(),
            Dimension::Profile => part.profile.as_deref().unwrap_or("(none)").into(),
            Dimension::Model => {
                let model = part.served.as_ref().or(part.planned.as_ref());
                let model = model.map_or("(unknown)", |model| self.name(model));
                part.effort.as_ref().map_or(model.into(), |effort| format!("{model} ({effort})"))
            }
        }
    }
}

/// One row for each run.
pub fn list(runs: &[Overview]) -> Sheet {
    let row = |run: &Overview| {
        let outcome = match run.halt {
            Some(Reason::SuccessConditionMet) => Cell::Text(Tone::Good, "success".into()),
            Some(reason) => Cell::Text(Tone::Bad, reason.to_string()),
            None => Cell::Text(Tone::Warn, "unfinished".into()),
        };
        vec![
            Cell::Text(Tone::Plain, run.id.clone()),
            Cell::Moment(run.started),
            outcome,
            run.verdict.map_or(Cell::Blank, |it| Cell::Text(it.into(), it.to_string())),
            Cell::Text(run.signature.into(), run.signature.to_string()),
            Cell::Count(run.iterations),
            Cell::Tokens(run.spend.tokens),
            Cell::Cost(Some(run.spend.cost)),
            Cell::Milliseconds(Some(run.ms)),
        ]
    };
    let columns =
        ["run", "started", "outcome", "verdict", "receipt", "iterations", "tokens", "cost", "time"];
    Sheet { columns: columns.into(), rows: runs.iter().map(row).collect() }
}

#[derive(Default)]
struct Group {
    runs: u64,
    accepted: u64,
    drifted: u64,
    calls: u64,
    cost: Amount,
    ms: u64,
}

/// One row for each combination of `by` that a comparable run used.
///
/// A run is accepted if it succeeded and never drifted. What the other runs cost is borne by the
/// accepted ones.
pub fn compare(runs: &[Overview], by: &[Dimension]) -> Sheet {
    let by: IndexSet<_> = by.iter().copied().collect();
    let (mut groups, spellings) = (BTreeMap::<Vec<String>, Group>::new(), Spellings::of(runs));
    for run in runs.iter().filter(|run| run.is_comparable()) {
        let mut used = BTreeMap::<_, Vec<&RoleUse>>::new();
        for part in &run.parts {
            let key: Vec<_> = by.iter().map(|&dimension| spellings.key(part, dimension)).collect();
            used.entry(key).or_default().push(part);
        }
        for (key, parts) in used {
            groups.entry(key).or_default().add(run, &parts);
        }
    }
    let measures = [
        "runs",
        "accepted",
        "rate",
        "drifted",
        "calls",
        "cost",
        "cost per accepted",
        "time per accepted",
    ];
    let rows = groups.into_iter().map(|(key, group)| {
        key.into_iter().map(|name| Cell::Text(Tone::Plain, name)).chain(group.cells()).collect()
    });
    Sheet { columns: by.iter().map(Into::into).chain(measures).collect(), rows: rows.collect() }
}

impl Group {
    fn add(&mut self, run: &Overview, parts: &[&RoleUse]) {
        self.runs += 1;
        self.accepted += u64::from(run.accepted);
        self.drifted += u64::from(run.drifted);
        let together = if run.shares_time { u64::max } else { u64::saturating_add };
        self.ms = self.ms.saturating_add(parts.iter().map(|part| part.ms).fold(0, together));
        for part in parts {
            self.calls += part.calls;
            self.cost = self.cost + part.cost;
        }
    }

    fn cells(&self) -> [Cell; 8] {
        let accepted = Some(self.accepted).filter(|&accepted| accepted > 0);
        let share = |accepted| share(self.cost, accepted);
        [
            Cell::Count(self.runs),
            Cell::Count(self.accepted),
            Cell::Rate(self.accepted as f64 / self.runs as f64),
            Cell::Count(self.drifted),
            Cell::Count(self.calls),
            Cell::Cost(Some(self.cost)),
            Cell::Cost(accepted.map(share)),
            Cell::Milliseconds(accepted.map(|accepted| self.ms / accepted)),
        ]
    }
}

/// One of `parts` equal shares of `cost`, known as well as the whole is.
fn share(cost: Amount, parts: u64) -> Amount {
    let (counted, booked) = (cost.known / parts, cost.booked().div_ceil(parts));
    match (cost.estimated > 0, cost.has_unknown_part()) {
        (false, false) => Amount::exactly(booked),
        (false, true) => Amount::at_least(counted),
        (true, false) => Amount::about(counted, booked, None),
        (true, true) => Amount::about(counted, booked, None) + Amount::UNKNOWN,
    }
}

/// The first run in which a family name, such as `sonnet`, meant another model than before.
#[derive(Clone, Debug, Serialize)]
pub struct Move {
    family: String,
    tool: Option<Tool>,
    from: String,
    to: String,
    run_id: String,
    at: Timestamp,
}

impl fmt::Display for Move {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { family, from, to, run_id, at, .. } = self;
        let at = words::moment(*at);
        write!(f, "`{family}` began to mean {to} with run {run_id} ({at}); before, it was {from}.")
    }
}

/// Each time that a family name moved, in `runs`, which are oldest first.
pub fn moves(runs: &[Overview]) -> Vec<Move> {
    let (mut meanings, mut moves, spellings) = (HashMap::new(), Vec::new(), Spellings::of(runs));
    for run in runs.iter().filter(|run| run.signature != ReceiptStatus::Invalid) {
        for RoleUse { planned, served, tool, .. } in &run.parts {
            let family = planned.as_ref().filter(|planned| planned.is_bare_family());
            let served = served.as_ref().filter(|served| !served.is_opaque());
            let Some((family, now)) = family.map(Name::base).zip(served) else { continue };
            let meaning = meanings.entry((family, *tool)).or_insert(now);
            // A name with no snapshot says less than the last one, and nothing new.
            if now.covers(meaning) {
                continue;
            }
            let before: &Name = std::mem::replace(meaning, now);
            if !before.covers(now) {
                let names = [family, spellings.name(before), spellings.name(now)];
                let [family, from, to] = names.map(String::from);
                let (run_id, at) = (run.id.clone(), run.started);
                moves.push(Move { family, tool: *tool, from, to, run_id, at });
            }
        }
    }
    moves
}
