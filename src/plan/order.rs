//! The order in which steps run: the first that is ready, in file order.

use indexmap::IndexMap;

use crate::workflow::{Place, Reader, step::Step};

/// A step, and those that must pass before it.
pub(super) struct Ordered<'a> {
    pub id: &'a str,
    pub step: &'a Step,
    pub place: &'a Place,
    pub needs: Vec<&'a str>,
}

/// Sorts sibling steps. Those in or behind a cycle come last, once the cycle is reported.
pub(super) fn sorted<'a>(
    steps: impl Iterator<Item = (&'a Step, &'a Place)>,
    reader: &mut Reader,
) -> Vec<Ordered<'a>> {
    let mut waiting = IndexMap::<&str, Ordered>::new();
    for (step, place) in steps {
        let Some(id) = step.id.text() else { continue };
        if waiting.contains_key(id) {
            reader.report(
                step.id.place.problem(format_args!("another step is already called `{id}`")),
            );
            continue;
        }
        let needs = if step.needs.is_given() {
            step.needs.items().map(|(need, _)| &**need).collect()
        } else {
            Vec::from_iter(waiting.keys().last().copied())
        };
        waiting.insert(id, Ordered { id, step, place, needs });
    }
    for (need, place) in waiting.values().flat_map(|entry| entry.step.needs.items()) {
        let need: &str = need;
        if !waiting.contains_key(need) && !reader.has_stopped() {
            let problem = place.problem(format_args!("there is no step `{need}` beside this one"));
            reader.report(problem.among(need, waiting.keys().copied()));
        }
    }
    let mut order = Vec::new();
    while let Some(at) = waiting.values().position(|entry| blocker(entry, &waiting).is_none()) {
        order.extend(waiting.shift_remove_index(at).map(|(_, entry)| entry));
    }
    report_cycle(&waiting, reader);
    order.extend(waiting.into_values());
    order
}

fn blocker<'w, 'a>(
    entry: &Ordered<'a>,
    waiting: &'w IndexMap<&str, Ordered<'a>>,
) -> Option<&'w Ordered<'a>> {
    entry.needs.iter().rev().find_map(|need| waiting.get(need))
}

/// Every waiting step has a blocker, so following blockers must come round.
fn report_cycle(waiting: &IndexMap<&str, Ordered>, reader: &mut Reader) {
    let mut trail = Vec::new();
    for entry in std::iter::successors(waiting.values().next(), |entry| blocker(entry, waiting)) {
        if let Some(start) = trail.iter().position(|id| *id == entry.id) {
            let cycle = format!("{} needs {}", trail[start..].join(" needs "), entry.id);
            let problem = entry.step.needs.place.problem(format_args!("a cycle: {cycle}"));
            return reader.report(problem.remedy("a step without `needs` needs the one before it"));
        }
        trail.push(entry.id);
    }
}
