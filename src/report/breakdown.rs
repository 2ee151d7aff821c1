//! Which models and hosts a role's spend went to.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::launches::{MOST_NAMES, OTHERS, TimedLaunch};
use crate::{
    governor::{Call, Launch},
    model::{Amount, Name, Verdict},
    plan::RunPolicy,
};

/// Stands for the model of a call that showed none.
pub(super) const NO_MODEL: &str = "(no model named)";

#[derive(Clone, Debug, Default)]
pub(crate) struct Breakdown {
    /// The cost of each model that answered, by its raw name.
    pub by_model: IndexMap<String, Amount>,
    pub hosts: BTreeSet<String>,
    /// What format 1 booked as counted, though it is a tool's own estimate.
    pub miscounted: u64,
}

impl Breakdown {
    pub(super) fn add(&mut self, call: &Call, launch: Option<&TimedLaunch>) {
        let named = || launch.iter().flat_map(|launch| &launch.named);
        // A helper is booked under its name in the plan, which may be a family's.
        let is_for = |key: &str, raw: &str| {
            let name = Name::new(raw);
            name.base() == key || Name::new(key).covers(&name)
        };
        let is_other = |raw: &str| call.helpers.keys().any(|key| is_for(key, raw));
        let served = call.served.as_ref().map(|name| &name.raw).filter(|raw| !raw.is_empty());
        // A step that drifted is named after the intruder, however little of it that model did.
        let own = match launch.and_then(TimedLaunch::step) {
            Some(_) if call.verdict == Some(Verdict::Drift) => {
                named().find(|name| !name.is_empty() && !is_other(name))
            }
            _ => served,
        };
        let others = call.helpers.values().map(|spend| spend.cost).sum();
        let own = (own.map_or(NO_MODEL, String::as_str), less(call.spend.cost, others));
        let others = call.helpers.iter().map(|(key, spend)| {
            let raw = named().find(|raw| is_for(key, raw));
            (raw.unwrap_or(key).as_str(), spend.cost)
        });
        for (name, cost) in others.chain([own]).filter(|(_, cost)| *cost != Amount::default()) {
            let has_room = self.by_model.len() < 2 * MOST_NAMES || self.by_model.contains_key(name);
            let total =
                self.by_model.entry(if has_room { name } else { OTHERS }.into()).or_default();
            *total = *total + if call.estimated { cost.as_estimate() } else { cost };
        }
        if call.estimated {
            self.miscounted = self.miscounted.saturating_add(call.spend.cost.known);
        }
    }

    /// Notes where `launch` sent its requests.
    pub(super) fn note_hosts(&mut self, launch: &TimedLaunch, policy: &RunPolicy) {
        let (own, unwitnessed) = match &launch.kind {
            Launch::Program(program) => (Some(&program.upstreams), None),
            Launch::Prompt(prompt) => (None, prompt.upstream.as_deref()),
            _ => (None, None),
        };
        let url = |format| policy.witness.get(format).or_else(|| own?.get(format));
        let hosts = launch.formats.iter().filter_map(|format| url(format)?.split('/').nth(2));
        let room = MOST_NAMES.saturating_sub(self.hosts.len());
        self.hosts.extend(hosts.chain(unwitnessed).take(room).map(str::to_lowercase));
    }

    /// `cost`, with what was miscounted as the estimate that it is.
    pub(super) fn corrected(cost: Amount, miscounted: u64) -> Amount {
        match Amount::exactly(miscounted.min(cost.known)) {
            none if none.known == 0 => cost,
            part => less(cost, part) + part.as_estimate(),
        }
    }
}

/// What is left of `whole` without `part`. It has an unknown part unless `part` explains that.
pub(super) fn less(whole: Amount, part: Amount) -> Amount {
    let known = whole.known.saturating_sub(part.known);
    let rest = match whole.estimated.saturating_sub(part.estimated) {
        0 => Amount::exactly(known),
        estimated => Amount::about(known, known.saturating_add(estimated), None),
    };
    if whole.has_unknown_part() && !part.has_unknown_part() { rest + Amount::UNKNOWN } else { rest }
}
