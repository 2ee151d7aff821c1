//! The sum of what a run has booked.

use std::collections::BTreeMap;

use super::{
    budget::{self, Gauge, Held},
    event::{Call, Totals},
    fault::Fault,
    launch::Terms,
    spikes::Spikes,
};
use crate::{
    model::{Amount, Name, Spend, Tokens},
    plan::{Mode, RunPolicy},
};

#[derive(Clone, Debug, Default)]
pub(super) struct Books {
    pub totals: Totals,
    /// What this release's rule makes of the same facts, where another rule booked them.
    pub derived: Spend,
    pub last_launch: LastLaunch,
    held: Held,
    /// One for each model.
    unpriced: Vec<Unpriced>,
    spikes: Spikes,
}

/// The booking of the last launch that could spend.
#[derive(Clone, Debug, Default)]
pub(super) struct LastLaunch {
    pub spend: Spend,
    held: Held,
    unpriced: Option<Unpriced>,
}

impl LastLaunch {
    /// What it holds of a cap.
    pub fn held(&self, terms: Terms) -> Held {
        self.unpriced.iter().fold(self.held, |held, unpriced| held + unpriced.held(terms))
    }
}

/// What an earlier release booked at an unknown cost, for a list price to estimate.
#[derive(Clone, Debug)]
struct Unpriced {
    model: Name,
    tokens: Tokens,
    /// The part of the cost that it knew.
    known: u64,
}

impl Unpriced {
    fn held(&self, terms: Terms) -> Held {
        let tariff = terms.list.tariff(terms.policy, None, Some(&self.model), None);
        let cost = tariff.total(self.tokens.into()).amount.max(Amount::exactly(self.known));
        Held::of(Spend { cost, ..Spend::default() }, None)
    }
}

impl Books {
    /// Adds spend that is no call's: a parent's, or that of work that nothing meters.
    pub fn add_spend(&mut self, spend: Spend, mode: Option<Mode>) {
        self.totals.spend += spend;
        self.derived += spend;
        self.held = self.held + Held::of(spend, mode);
    }

    pub fn add_call(&mut self, call: &Call, mode: Option<Mode>) {
        self.add(call.spend, call.spend, Held::of(call.spend, mode));
    }

    /// Adds a call as another release `recorded` it. What that release left unknown is held at
    /// what this one has `derived`, so that the run can go on.
    pub fn add_recorded(&mut self, policy: &RunPolicy, recorded: &Call, derived: &Call) {
        let filled = |recorded: Amount, derived: Amount| match recorded.has_unknown_part()
            && !derived.has_unknown_part()
        {
            true => derived.max(Amount::exactly(recorded.known)),
            false => recorded,
        };
        let (was, now) = (recorded.spend, derived.spend);
        let spend =
            Spend { tokens: filled(was.tokens, now.tokens), cost: filled(was.cost, now.cost) };
        let mut held = Held::of(spend, policy.mode());
        let step = policy.role(&recorded.role).filter(|role| role.tool.is_some());
        let model = step.and_then(|step| derived.served.as_ref().or(step.model.as_ref()));
        if let Some(model) = model.filter(|_| held.dollars.is_none() && held.tokens.is_some()) {
            let mut tokens = derived.tokens.unwrap_or_default();
            tokens.input = tokens.input.saturating_add(now.tokens.estimated);
            self.add_unpriced(Unpriced { model: model.clone(), tokens, known: was.cost.known });
            held.dollars = Some(0);
        }
        self.add(was, now, held);
    }

    fn add_unpriced(&mut self, more: Unpriced) {
        match self.unpriced.iter_mut().find(|sum| sum.model.raw == more.model.raw) {
            Some(sum) => {
                sum.tokens += more.tokens;
                sum.known = sum.known.saturating_add(more.known);
            }
            None => self.unpriced.push(more.clone()),
        }
        self.last_launch.unpriced = Some(more);
    }

    fn add(&mut self, spend: Spend, derived: Spend, held: Held) {
        self.totals.calls = self.totals.calls.saturating_add(1);
        self.totals.spend += spend;
        self.derived += derived;
        self.held = self.held + held;
        self.last_launch.spend += spend;
        self.last_launch.held = self.last_launch.held + held;
    }

    /// The models whose list prices would let [`held`](Self::held) make an estimate.
    pub fn unpriced_models(&self) -> impl Iterator<Item = &Name> {
        self.unpriced.iter().map(|unpriced| &unpriced.model)
    }

    /// What is held against the run's caps.
    pub fn held(&self, terms: Terms) -> Held {
        self.unpriced.iter().fold(self.held, |held, unpriced| held + unpriced.held(terms))
    }

    /// The run's caps, with `more` on top of what is booked.
    pub fn gauges<'a>(
        &self,
        terms: Terms,
        (more, held): (Spend, Held),
    ) -> impl Iterator<Item = Gauge<'a>> + use<'a> {
        budget::gauges(&terms.policy.limits, self.totals.spend + more, self.held(terms) + held)
    }

    /// A fault for each role whose cost in this launch is a spike.
    pub fn spikes(&mut self, calls: &[Call], sigma: f64) -> Vec<Fault> {
        let mut costs = BTreeMap::<&str, Amount>::new();
        for call in calls {
            let cost = costs.entry(&call.role).or_default();
            *cost = *cost + call.spend.cost;
        }
        let costs = costs.into_iter().filter(|(_, cost)| !cost.has_unknown_part());
        costs.filter_map(|(role, cost)| self.spikes.add(role, cost.booked(), sigma)).collect()
    }
}
