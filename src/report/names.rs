//! What many runs called their models, and when a family's name began to mean another.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
};

use jiff::Timestamp;
use serde::Serialize;

use super::{History, overview::Assignment, words};
use crate::model::{Name, Tool};

/// For each model's reduced name and snapshot, the shortest way in which any run spelt it.
pub(super) struct Spellings<'a>(HashMap<&'a str, BTreeMap<Option<&'a str>, &'a str>>);

impl<'a> Spellings<'a> {
    pub fn of(history: &'a History) -> Self {
        let parts = history.runs.iter().flat_map(|run| &run.parts).map(|part| &part.assignment);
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
    pub fn name(&self, name: &Name) -> &'a str {
        let all = &self.0[name.base()];
        let has_several = all.keys().flatten().count() > 1;
        let fitting = all.iter().filter(|(it, _)| !has_several || **it == name.snapshot());
        fitting.map(|(_, raw)| *raw).min_by_key(|raw| raw.len()).expect("every name is kept")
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

impl History {
    /// Each time that a family name moved.
    pub fn moves(&self) -> Vec<Move> {
        let (mut meanings, mut moves, spellings) =
            (HashMap::new(), Vec::new(), Spellings::of(self));
        for run in self.counted() {
            for Assignment { planned, served, tool, .. } in
                run.parts.iter().map(|it| &*it.assignment)
            {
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
                    let (run_id, at) = (run.id.to_string(), run.started);
                    moves.push(Move { family, tool: *tool, from, to, run_id, at });
                }
            }
        }
        moves
    }
}
