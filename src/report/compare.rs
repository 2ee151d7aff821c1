//! Lists many runs, and sums or compares them in groups.

use std::{borrow::Cow, collections::BTreeMap, fmt, str::FromStr};

use indexmap::IndexSet;

use super::{
    History, Overview, Sheet, Text, Tone,
    names::Spellings,
    overview::RoleUse,
    sheet::Cell,
    words::{self, plural},
};
use crate::{
    model::{Amount, Label, Reason},
    plan::WorkKind,
};

/// The group of what has no such profile or label.
const NONE: &str = "(none)";

/// What to group runs by.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Dimension {
    /// The profile or alias that gave the model.
    Profile,
    /// The model that answered, with the planned effort.
    Model,
    /// The role or step.
    Step,
    /// The repository.
    Repository,
    /// The day on which the run started, in UTC.
    Day,
    /// The value of the label with this key.
    Label(String),
}

impl FromStr for Dimension {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(key) = text.strip_prefix("label:") {
            Label::check_key(key).map_err(|error| error.to_string())?;
            return Ok(Self::Label(key.into()));
        }
        let named = [Self::Repository, Self::Day, Self::Profile, Self::Model, Self::Step];
        let found = named.into_iter().find(|dimension| dimension.to_string() == text);
        found.ok_or_else(|| "expected repo, day, label:KEY, profile, model or step".into())
    }
}

impl fmt::Display for Dimension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Profile => "profile",
            Self::Model => "model",
            Self::Step => "step",
            Self::Repository => "repo",
            Self::Day => "day",
            Self::Label(key) => return write!(f, "label:{key}"),
        })
    }
}

impl Dimension {
    /// Whether all of a run falls into one group.
    fn holds_whole_runs(&self) -> bool {
        matches!(self, Self::Repository | Self::Day | Self::Label(_))
    }

    /// Whether groups `by` these say where all the money went, and so count unfinished runs too.
    pub fn sum_spend(by: &[Self]) -> bool {
        by.is_empty() || by.iter().any(Self::holds_whole_runs)
    }

    fn key(&self, run: &Overview, part: Option<&RoleUse>, spellings: &Spellings) -> String {
        match (self, part.map(|part| &*part.assignment)) {
            (Self::Repository, _) => run.repository.to_string(),
            (Self::Day, _) => run.started.strftime("%F").to_string(),
            (Self::Label(key), _) => run.labels.get(key).map_or(NONE, String::as_str).into(),
            (_, None) => NONE.into(),
            (Self::Step, Some(it)) => it.step.clone(),
            (Self::Profile, Some(it)) => it.profile.as_deref().unwrap_or(NONE).into(),
            (Self::Model, Some(it)) => {
                let model = it.served.as_ref().or(it.planned.as_ref());
                let model = model.map_or("(unknown)", |model| spellings.name(model));
                it.effort.as_ref().map_or(model.into(), |effort| format!("{model} ({effort})"))
            }
        }
    }
}

/// The sums over some runs, or over some parts of them.
#[derive(Clone, Debug, Default)]
pub(super) struct Group {
    pub runs: u64,
    pub drifted: u64,
    pub calls: u64,
    pub cost: Amount,
    /// The runs with a cost that is neither counted nor estimated in full.
    pub unpriced: u64,
    /// The runs that have a result to accept, and what those took.
    pub judged: u64,
    pub accepted: u64,
    judged_cost: Amount,
    judged_ms: u64,
}

impl Group {
    /// Adds these `parts` of `run`, or with none the whole of it.
    fn add(&mut self, run: &Overview, parts: &[&RoleUse]) {
        // An adapter's roles all work in the same launches.
        let together = if run.work == WorkKind::Adapter { u64::max } else { u64::saturating_add };
        let (calls, cost, ms) = match parts {
            [] => (run.calls, run.spend.cost, run.ms),
            _ => (
                parts.iter().map(|part| part.calls).sum(),
                parts.iter().map(|part| part.cost).sum(),
                parts.iter().map(|part| part.ms).fold(0, together),
            ),
        };
        self.runs += 1;
        self.drifted += u64::from(run.drifted);
        if run.outer.is_none() {
            self.calls += calls;
            self.cost = self.cost + cost;
            self.unpriced += u64::from(cost.has_unknown_part());
        }
        if run.has_result() {
            self.judged += 1;
            self.accepted += u64::from(run.accepted);
            self.judged_cost = self.judged_cost + cost;
            self.judged_ms = self.judged_ms.saturating_add(ms);
        }
    }

    /// What the other runs with a result cost is borne by the accepted ones.
    pub fn cost_per_accepted(&self) -> Option<Amount> {
        (self.accepted > 0).then(|| share(self.judged_cost, self.accepted))
    }

    pub fn rate(&self) -> Option<f64> {
        (self.judged > 0).then(|| self.accepted as f64 / self.judged as f64)
    }

    const MEASURES: [&str; 8] = [
        "runs",
        "accepted",
        "rate",
        "drifted",
        "calls",
        "cost",
        "cost per accepted",
        "time per accepted",
    ];

    fn cells(&self) -> [Cell; 8] {
        [
            Cell::Count(self.runs),
            Cell::Count(self.accepted),
            self.rate().map_or(Cell::Blank, Cell::Rate),
            Cell::Count(self.drifted),
            Cell::Count(self.calls),
            Cell::Cost(Some(self.cost)),
            Cell::Cost(self.cost_per_accepted()),
            Cell::Milliseconds(self.judged_ms.checked_div(self.accepted)),
        ]
    }
}

impl History {
    /// One row for each run; `filed` adds its repository and labels.
    pub fn list(&self, filed: bool) -> Sheet<'_> {
        let row = move |at: usize| {
            let run = &*self.runs[at];
            let outcome = match run.halt {
                Some(Reason::SuccessConditionMet) => Cell::Text(Tone::Good, "success".into()),
                Some(reason) => Cell::Text(Tone::Bad, reason.to_string()),
                None => Cell::Text(Tone::Warn, "unfinished".into()),
            };
            let mut cells = vec![
                Cell::Text(Tone::Plain, run.id.to_string()),
                Cell::Moment(run.started),
                outcome,
                run.verdict.map_or(Cell::Blank, |it| Cell::Text(it.into(), it.to_string())),
                Cell::Text(run.signature.into(), run.signature.to_string()),
                Cell::Count(run.iterations),
                Cell::Tokens(run.spend.tokens),
                Cell::Cost(Some(run.spend.cost)),
                Cell::Milliseconds(Some(run.ms)),
            ];
            if filed {
                let repository = Cell::Text(Tone::Plain, run.repository.to_string());
                cells.extend([repository, Cell::Labels(run.labels.clone())]);
            }
            cells
        };
        let columns = "run started outcome verdict receipt iterations tokens cost time".split(' ');
        let columns = columns.chain(["repo", "labels"].into_iter().filter(|_| filed));
        Sheet::new(columns.map(Cow::from).collect(), self.runs.len(), row)
    }

    /// One row for each combination of `by` that a run used. With no `by`, one row for all.
    pub fn compare(&self, by: &[Dimension]) -> Sheet<'static> {
        let by: Vec<_> = by.iter().cloned().collect::<IndexSet<_>>().into_iter().collect();
        let groups: Vec<_> = self.groups(&by).into_iter().collect();
        let columns =
            by.iter().map(|it| it.to_string().into()).chain(Group::MEASURES.map(Cow::from));
        Sheet::new(columns.collect(), groups.len(), move |at| {
            let (key, group) = &groups[at];
            key.iter()
                .map(|name| Cell::Text(Tone::Plain, name.clone()))
                .chain(group.cells())
                .collect()
        })
    }

    pub(super) fn groups(&self, by: &[Dimension]) -> BTreeMap<Vec<String>, Group> {
        let (mut groups, spellings) = (BTreeMap::<_, Group>::new(), Spellings::of(self));
        for run in self.counted().filter(|run| run.halt.is_some() || Dimension::sum_spend(by)) {
            let key = |part| by.iter().map(|it| it.key(run, part, &spellings)).collect::<Vec<_>>();
            let is_whole = by.iter().all(Dimension::holds_whole_runs);
            if is_whole || run.parts.is_empty() && Dimension::sum_spend(by) {
                groups.entry(key(None)).or_default().add(run, &[]);
                continue;
            }
            let mut used = BTreeMap::<_, Vec<&RoleUse>>::new();
            run.parts.iter().for_each(|part| used.entry(key(Some(part))).or_default().push(part));
            for (key, parts) in used {
                groups.entry(key).or_default().add(run, &parts);
            }
        }
        groups
    }

    pub(super) fn whole(&self) -> Group {
        let mut whole = Group::default();
        self.counted().for_each(|run| whole.add(run, &[]));
        whole
    }

    /// What all the runs cost, as a sentence.
    pub fn total(&self) -> Text {
        let Group { runs, cost, unpriced, .. } = self.whole();
        let mut total = format!("Total for {}: {}", plural(runs, "run"), words::cost(cost));
        if cost.estimated > 0 {
            let [counted, estimated] = [cost.known, cost.estimated].map(words::dollars);
            total += &format!(" ({counted} counted, {estimated} estimated)");
        }
        if unpriced > 0 {
            total += &format!(". The cost of {} is not known in full", plural(unpriced, "run"));
        }
        Tone::Strong.of(total + ".")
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
