//! The order in which steps run: the first that is ready, in file order.

use std::{cmp::Reverse, collections::BinaryHeap};

use indexmap::IndexMap;

use crate::workflow::{Place, Reader, step::Step};

/// Sibling steps by their ids.
pub(super) type Siblings<'a> = IndexMap<&'a str, Ordered<'a>>;

/// A step, and those that must pass before it.
pub(super) struct Ordered<'a> {
    pub id: &'a str,
    pub step: &'a Step,
    pub place: &'a Place,
    pub needs: Vec<&'a str>,
    /// Where it stands in the file, among its siblings.
    position: usize,
    /// When it runs. `None` in or behind a cycle.
    turn: Option<usize>,
    /// A bit for the position of each sibling that it needs, directly or not.
    earlier: Vec<u64>,
}

impl Ordered<'_> {
    /// Whether `sibling` has always run before this step does.
    pub fn comes_after(&self, sibling: &Ordered) -> bool {
        // A cycle is reported once, and not again for each path that its steps read.
        self.turn.is_none()
            || self.earlier[sibling.position / 64] >> (sibling.position % 64) & 1 == 1
    }
}

/// Sorts sibling steps. Those in or behind a cycle come last, once the cycle is reported.
pub(super) fn sorted<'a>(
    steps: impl Iterator<Item = (&'a Step, &'a Place)>,
    reader: &mut Reader,
) -> Siblings<'a> {
    let mut siblings = Siblings::new();
    for (step, place) in steps {
        let Some(id) = step.id.text() else { continue };
        if siblings.contains_key(id) {
            reader.report(
                step.id.place.problem(format_args!("another step is already called `{id}`")),
            );
            continue;
        }
        let needs = if step.needs.is_given() {
            step.needs.items().map(|(need, _)| &**need).collect()
        } else {
            Vec::from_iter(siblings.keys().last().copied())
        };
        let (position, turn, earlier) = (siblings.len(), None, Vec::new());
        siblings.insert(id, Ordered { id, step, place, needs, position, turn, earlier });
    }
    for (need, place) in siblings.values().flat_map(|entry| entry.step.needs.items()) {
        let need: &str = need;
        if !siblings.contains_key(need) && !reader.has_stopped() {
            let problem = place.problem(format_args!("there is no step `{need}` beside this one"));
            reader.report(problem.among(need, siblings.keys().copied()));
        }
    }
    give_turns(&mut siblings);
    report_cycle(&siblings, reader);
    siblings.sort_by_key(|_, entry| entry.turn.unwrap_or(usize::MAX));
    siblings
}

/// Kahn's algorithm, which also hands each step's `earlier` on to those that need it.
fn give_turns(siblings: &mut Siblings) {
    let count = siblings.len();
    let (mut needed_by, mut waits_for) = (vec![Vec::new(); count], vec![0; count]);
    for (at, entry) in siblings.values().enumerate() {
        for need in entry.needs.iter().filter_map(|need| siblings.get_index_of(need)) {
            needed_by[need].push(at);
            waits_for[at] += 1;
        }
    }
    siblings.values_mut().for_each(|entry| entry.earlier = vec![0; count.div_ceil(64)]);
    let mut ready: BinaryHeap<_> =
        (0..count).filter(|&at| waits_for[at] == 0).map(Reverse).collect();
    for turn in 0.. {
        let Some(Reverse(at)) = ready.pop() else { return };
        siblings[at].turn = Some(turn);
        let mut done = siblings[at].earlier.clone();
        done[at / 64] |= 1 << (at % 64);
        for &next in &needed_by[at] {
            siblings[next].earlier.iter_mut().zip(&done).for_each(|(bits, more)| *bits |= more);
            waits_for[next] -= 1;
            if waits_for[next] == 0 {
                ready.push(Reverse(next));
            }
        }
    }
}

/// Every step with no turn needs another such step, so following them must come round.
fn report_cycle(siblings: &Siblings, reader: &mut Reader) {
    let is_stuck = |entry: &&Ordered| entry.turn.is_none();
    let blocker = |entry: &&Ordered| {
        entry.needs.iter().rev().filter_map(|need| siblings.get(*need)).find(is_stuck)
    };
    let mut trail = Vec::new();
    for entry in std::iter::successors(siblings.values().find(is_stuck), blocker) {
        if let Some(start) = trail.iter().position(|id| *id == entry.id) {
            let cycle = format!("{} needs {}", trail[start..].join(" needs "), entry.id);
            let problem = entry.step.needs.place.problem(format_args!("a cycle: {cycle}"));
            return reader.report(problem.remedy("a step without `needs` needs the one before it"));
        }
        trail.push(entry.id);
    }
}
