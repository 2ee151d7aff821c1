//! The one place that books usage: per launch and model, the larger of the wire and the report.

use crate::{
    gate::Effort,
    model::{Amount, Evidence, Name, Price, Spend, Tokens, Verdict},
    plan::RunPolicy,
};

/// Everything that one launch has shown about one model.
#[derive(Clone, Debug, Default)]
pub(super) struct Account {
    pub wire: Wire,
    pub report: Option<Report>,
    pub seen: Seen,
}

/// What the witness counted.
#[derive(Clone, Debug, Default)]
pub(super) struct Wire {
    pub requests: u64,
    pub tokens: Tokens,
    /// The settled requests. Its cost leaves out those that have no price.
    pub spend: Spend,
    pub unpriced: bool,
}

/// What the adapter or the tool said.
#[derive(Clone, Debug, Default)]
pub(super) struct Report {
    pub spend: Spend,
    pub tokens: Option<Tokens>,
    pub estimated: bool,
}

/// What is known of who answered.
#[derive(Clone, Debug, Default)]
pub(super) struct Seen {
    /// The best evidence for a model that fits.
    pub fitting: Option<(Evidence, Name)>,
    /// The first model outside the plan.
    pub drift: Option<(Evidence, Name)>,
    /// A reply whose model cannot be told.
    pub opaque: Option<(Evidence, Name)>,
    /// The effort sent; one that cannot be compared outlasts one that can.
    pub effort: Option<Effort>,
    pub effort_drifted: bool,
}

impl Account {
    /// What to book.
    pub fn spend(&self) -> Spend {
        let report = self.report.as_ref().map(|report| report.spend);
        if self.wire.requests == 0 {
            return report.unwrap_or_default();
        }
        let (wire, report) = (self.wire.spend, report.unwrap_or(Spend::UNKNOWN));
        let cost = if !self.wire.unpriced {
            reconcile(wire.cost, report.cost)
        } else if self.underreported() || wire.tokens.exact().is_none() {
            // The report's cost is for fewer tokens than crossed the wire.
            Amount::at_least(wire.cost.known.max(report.cost.known))
        } else {
            wire.cost.max(report.cost)
        };
        Spend { tokens: reconcile(wire.tokens, report.tokens), cost }
    }

    /// What counts against a cap while the launch still runs, when a report cannot be final yet.
    pub fn so_far(&self) -> Spend {
        let report = self.report.as_ref().map(|report| report.spend).unwrap_or_default();
        Spend {
            tokens: reconcile(self.wire.spend.tokens, report.tokens),
            cost: reconcile(self.wire.spend.cost, report.cost),
        }
    }

    pub fn underreported(&self) -> bool {
        let reported = self.report.as_ref().map_or(Some(0), |report| report.spend.tokens.exact());
        reported.is_some_and(|reported| self.wire.spend.tokens.known > reported)
    }

    /// The tokens by kind, from whichever side counted more.
    pub fn tokens(&self) -> Option<Tokens> {
        let reported = self.report.as_ref().and_then(|report| report.tokens);
        let counted = (self.wire.requests > 0).then_some(self.wire.tokens);
        reported.into_iter().chain(counted).max_by_key(|tokens| tokens.total())
    }

    pub fn estimated(&self) -> bool {
        let report = self.report.as_ref();
        report.is_some_and(|report| {
            report.estimated && report.spend.cost.known >= self.wire.spend.cost.known
        })
    }
}

/// The wire can fill a gap in the report, but the report cannot fill one in the wire.
fn reconcile(wire: Amount, report: Amount) -> Amount {
    wire.max(Amount::exactly(report.known))
}

impl Seen {
    pub fn fits(&mut self, evidence: Evidence, name: &Name) {
        if self.fitting.as_ref().is_none_or(|(best, _)| evidence > *best) {
            self.fitting = Some((evidence, name.clone()));
        }
    }

    pub fn sent(&mut self, effort: &Effort) {
        if matches!(self.effort, None | Some(Effort::Level(_)))
            && self.effort.as_ref() != Some(effort)
        {
            self.effort = Some(effort.clone());
        }
    }

    /// Whether a reply, and not only a request, is known to have come from this model.
    pub fn answered(&self) -> bool {
        [&self.fitting, &self.opaque]
            .into_iter()
            .flatten()
            .any(|(evidence, _)| *evidence > Evidence::Requested)
    }

    /// The verdict, and the evidence and name that it rests on.
    pub fn verdict(&self) -> (Verdict, Option<&(Evidence, Name)>) {
        match (&self.drift, &self.opaque, &self.fitting) {
            (Some(drift), ..) => (Verdict::Drift, Some(drift)),
            (_, Some(opaque), _) => (Verdict::Unverified, Some(opaque)),
            (.., Some(fitting)) if fitting.0 > Evidence::Requested => {
                (Verdict::Match, Some(fitting))
            }
            (.., fitting) => (Verdict::Unverified, fitting.as_ref()),
        }
    }
}

/// The price of `seen`, which stands in for `planned`. The plan's own spelling comes first.
pub(super) fn price(
    policy: &RunPolicy,
    planned: Option<&Name>,
    seen: Option<&Name>,
) -> Option<Price> {
    let spelt = |name: &Name| {
        policy.prices.iter().find(|priced| priced.model.raw == name.raw && !name.is_bare_family())
    };
    let by_name = |name| policy.price(policy.declared(name));
    let price = planned.and_then(spelt).map(|priced| &priced.price);
    price.or_else(|| seen.and_then(by_name)).or_else(|| planned.and_then(by_name)).copied()
}

pub(super) fn cost(price: &Price, tokens: Tokens) -> Amount {
    let rates = price.rates;
    let written = tokens.cache_write.saturating_add(tokens.cache_write_1h);
    let cost = charge([
        (tokens.input, rates.input),
        (tokens.cached_input, rates.cached_input.unwrap_or(rates.input)),
        (written, rates.cache_write.unwrap_or(rates.input)),
        (tokens.output, rates.output),
    ]);
    match rates.cache_write {
        None if written > 0 => Amount::at_least(cost),
        _ => Amount::exactly(cost),
    }
}

pub(super) fn worst_case(price: &Price, input: u64, output: u64) -> u64 {
    let rates = price.rates;
    let dearest = rates.input.max(rates.cached_input.max(rates.cache_write).unwrap_or_default());
    charge([(input, dearest), (output, rates.output)])
}

fn charge<const N: usize>(lines: [(u64, crate::model::Micros); N]) -> u64 {
    let products = lines.map(|(count, rate)| u128::from(count) * u128::from(rate.0));
    let sum = products.into_iter().fold(0, u128::saturating_add);
    u64::try_from(sum.div_ceil(1_000_000)).unwrap_or(u64::MAX)
}
