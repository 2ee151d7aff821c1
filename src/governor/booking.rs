//! The one rule for what a model's part in a launch cost, whatever the kind of launch.
//!
//! Two parties may know: the witness, which sees each request, and the adapter or tool, which
//! reports totals. Tokens are the larger of the two accounts. Dollars come from the operator's
//! price, else the reporter's own figure, else the list.

use super::{
    estimate::History,
    tariff::{Cost, Ground, Tariff, scaled},
};
use crate::{
    gate::{Intent, ModelUsage, Settlement},
    model::{Amount, Service, Spend, Tokens, Usage},
};

/// What one launch has shown of what one model used.
#[derive(Clone, Debug, Default)]
pub(super) struct Meter {
    /// For the model as it was last named.
    pub tariff: Tariff,
    pub wire: Wire,
    pub report: Option<Report>,
}

/// What the witness saw.
#[derive(Clone, Debug, Default)]
pub(super) struct Wire {
    /// The requests that were admitted.
    pub requests: u64,
    /// Whether a model may have worked on one of them.
    pub worked: bool,
    pub history: History,
    counted: Tokens,
    /// Counted and estimated.
    booked: Tokens,
    spend: Spend,
    ground: Ground,
}

/// What the adapter or the tool said.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Report {
    /// What would be booked if there were no wire.
    pub spend: Spend,
    pub tokens: Option<Tokens>,
    source: CostSource,
}

/// Where a report's cost comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum CostSource {
    /// An adapter, which is taken at its word.
    #[default]
    Stated,
    /// A tool's own estimate.
    Figure,
    /// Its tokens and a price, or nothing.
    Tokens,
}

impl Meter {
    /// Enters a request that has ended, at the `tariff` of the model that served it.
    pub fn settle(&mut self, intent: &Intent, tariff: &Tariff, how: Settlement) {
        let wire = &mut self.wire;
        let (shown, tokens) = match how {
            Settlement::Rejected(_) | Settlement::Unsent => return,
            Settlement::Failed(usage) if usage.tokens == Tokens::default() => return,
            Settlement::Complete(usage) | Settlement::Failed(usage) => (usage, usage.tokens),
            Settlement::Partial(usage) => (usage, wire.history.unfinished(intent, usage)),
        };
        // A reply may break off before it names its service.
        let service = match (how, shown.service) {
            (Settlement::Partial(_), Service::Standard) => intent.service,
            (_, named) => named,
        };
        // The model and the service may be dearer than those that the request was admitted at.
        let worst = || worst_case(&Intent { service, ..intent.clone() }, tariff);
        let Cost { amount: mut cost, ground } = tariff.reply(Usage { tokens, service, ..shown });
        let mut count = Amount::exactly(tokens.total());
        if let Settlement::Partial(_) = how {
            count = Amount::about(shown.tokens.total(), tokens.total(), worst().tokens.ceiling);
            if !cost.has_unknown_part() {
                let counted = tariff.reply(shown).amount.known.min(cost.known);
                cost = Amount::about(counted, cost.booked(), None);
            }
        } else if let Settlement::Complete(_) = how {
            wire.history.learn(intent, tokens);
        }
        if cost.exact().is_none() {
            cost = bounded(cost, worst().cost.ceiling);
        }
        (wire.worked, wire.ground) = (true, wire.ground.max(ground));
        wire.counted += shown.tokens;
        wire.booked += tokens;
        wire.spend += Spend { tokens: count, cost };
    }

    /// Estimates at `tariff` what the wire has shown so far, if it had no price.
    pub fn price_late(&mut self, tariff: Tariff) {
        if self.tariff.has_price() || !tariff.has_price() {
            return;
        }
        self.tariff = tariff;
        let cost = &mut self.wire.spend.cost;
        if cost.has_unknown_part() {
            *cost = tariff.total(self.wire.booked.into()).amount.max(Amount::exactly(cost.known));
        }
    }

    /// Adds what an adapter says that a call used.
    pub fn report_call(&mut self, spend: Spend) {
        let source =
            if spend.cost.exact().is_some() { CostSource::Stated } else { CostSource::Tokens };
        self.add(Report { spend, tokens: None, source });
    }

    /// Adds what a tool says that the model used.
    pub fn report_usage(&mut self, used: &ModelUsage) {
        let &ModelUsage { tokens, searches, service, estimate, .. } = used;
        let usage = Usage { tokens, searches, service, output_bytes: 0 };
        let Cost { amount: priced, ground } = self.tariff.total(usage);
        // A tool that has no price for a model estimates 0.
        let (cost, source) = match estimate.map(|figure| figure.0).filter(|&figure| figure > 0) {
            Some(figure) if !self.tariff.is_declared() => {
                let ceiling = self.tariff.ceiling(usage).map(|ceiling| ceiling.max(figure));
                (Amount::about(0, figure, ceiling), CostSource::Figure)
            }
            Some(figure) if ground == Ground::Usual => {
                (Amount::about(priced.known, figure, None), CostSource::Figure)
            }
            _ => (priced, CostSource::Tokens),
        };
        let spend = Spend { tokens: Amount::exactly(tokens.total()), cost };
        self.add(Report { spend, tokens: Some(tokens), source });
    }

    /// Adds the estimate of a request that neither the witness nor the tool has told of.
    pub fn report_unseen(&mut self, tokens: Tokens) {
        let cost = self.cost_of(tokens).with_ceiling(None);
        let spend = Spend { tokens: Amount::about(0, tokens.total(), None), cost };
        let source = self.report.map_or(CostSource::Tokens, |report| report.source);
        self.add(Report { spend, tokens: None, source });
    }

    fn add(&mut self, more: Report) {
        let report = self.report.get_or_insert_default();
        report.spend += more.spend;
        report.source = report.source.max(more.source);
        if let Some(tokens) = more.tokens {
            *report.tokens.get_or_insert_default() += tokens;
        }
    }

    /// What to book.
    pub fn spend(&self) -> Spend {
        match &self.report {
            None => self.wire.spend,
            Some(report) if self.wire.requests == 0 => report.spend,
            Some(report) => {
                let (wire, reported) =
                    (self.wire.spend.tokens, Amount::exactly(report.spend.tokens.known));
                // A tool's totals hold its own guess at a reply that broke off.
                let is_guess = report.tokens.is_some() && wire.exact().is_none();
                let reported = if is_guess { reported.as_estimate() } else { reported };
                Spend { tokens: wire.max(reported), cost: self.cost(report) }
            }
        }
    }

    fn cost(&self, report: &Report) -> Amount {
        let (wire, reported) = (self.wire.spend.cost, report.spend.cost);
        let wire_decides = match report.source {
            CostSource::Stated => self.tariff.is_declared(),
            CostSource::Figure => self.tariff.is_firm(),
            CostSource::Tokens => true,
        };
        if !wire_decides {
            return reported + self.unreported_cost(report);
        }
        let cost = wire + self.excess_cost(report);
        match report.source {
            // The figure knows of rates that the price lacks, and of changes since the list was made.
            CostSource::Figure
                if !self.tariff.is_declared() || self.wire.ground == Ground::Usual =>
            {
                cost.max(Amount::exactly(reported.booked()).as_estimate())
            }
            CostSource::Figure => cost,
            _ if report.tokens.is_some() => cost,
            _ => {
                let cost = cost.max(Amount::exactly(reported.known));
                // With no price, what an adapter reserved is all that a cap can hold.
                let reserved = reported.ceiling.filter(|_| reported.exact().is_none());
                if cost.has_unknown_part() { cost.with_ceiling(reserved) } else { cost }
            }
        }
    }

    /// What the report counts beyond the wire. The wire never makes that exact.
    pub fn excess_cost(&self, report: &Report) -> Amount {
        let excess = report.spend.tokens.known.saturating_sub(self.wire.booked.total());
        let none = Tokens::default();
        match report.tokens {
            _ if excess == 0 => Amount::default(),
            Some(tokens) => self.cost_of(tokens.combine(self.wire.booked, u64::saturating_sub)),
            None => {
                let as_input = self.cost_of(Tokens { input: excess, ..none });
                let as_output = self.cost_of(Tokens { output: excess, ..none });
                as_input.with_ceiling(as_input.max(as_output).ceiling)
            }
        }
    }

    /// What the wire showed beyond a report that gives its own cost.
    fn unreported_cost(&self, report: &Report) -> Amount {
        let Wire { counted, booked, spend, .. } = self.wire;
        // An adapter that gives no tokens answers for the replies that gave theirs.
        let reported = report.spend.tokens.exact().unwrap_or(counted.total());
        let missing = booked.total().saturating_sub(reported);
        match report.tokens {
            _ if missing == 0 => Amount::default(),
            Some(tokens) => self.cost_of(booked.combine(tokens, u64::saturating_sub)),
            // No reply gave usage, so the adapter's cost can only be for these.
            None if reported == 0 && report.spend.tokens.exact().is_none() => {
                Amount::about(0, spend.cost.booked().saturating_sub(report.spend.cost.known), None)
            }
            None if spend.cost.has_unknown_part() => {
                let paid_for = report.spend.tokens.exact().unwrap_or(booked.total());
                match report.spend.cost.exact() {
                    // The model is free, by the adapter's word.
                    Some(0) if paid_for > 0 => Amount::about(0, 0, None),
                    _ => at_own_rate(report, paid_for, missing),
                }
            }
            None => Amount::about(0, scaled(spend.cost.booked(), missing, booked.total()), None),
        }
    }

    /// An estimate for `tokens`: at the model's price, else at the report's own average.
    fn cost_of(&self, tokens: Tokens) -> Amount {
        let priced = self.tariff.total(tokens.into()).amount;
        match self.report.filter(|_| priced.has_unknown_part()) {
            Some(report) => at_own_rate(&report, report.spend.tokens.known, tokens.total()),
            None => priced.as_estimate(),
        }
    }

    /// Whether the wire counted more tokens than were reported.
    pub fn underreported(&self) -> bool {
        let reported = self.report.map_or(Some(0), |report| report.spend.tokens.exact());
        reported.is_some_and(|reported| self.wire.counted.total() > reported)
    }

    /// Whether most of the reported tokens did not cross the wire, so that the wire cannot speak
    /// for the work. The slack is for reporters that count in another way.
    pub fn mostly_unseen(&self) -> bool {
        let slack = self.wire.booked.total().saturating_mul(2).saturating_add(1000);
        self.report.is_some_and(|report| report.spend.tokens.known > slack)
    }

    /// The counted tokens by kind, from whichever side counted more.
    pub fn tokens(&self) -> Option<Tokens> {
        let counted = (self.wire.requests > 0).then_some(self.wire.counted);
        let reported = self.report.and_then(|report| report.tokens);
        reported.into_iter().chain(counted).max_by_key(|tokens| tokens.total())
    }
}

/// Nothing known, and at most what a request allows.
pub(super) fn worst_case(intent: &Intent, tariff: &Tariff) -> Spend {
    // What a provider's own tools read is billed as input, again at each of their turns.
    let input = intent.max_input_tokens.or(tariff.context_window());
    let input = input.filter(|_| !intent.provider_tools);
    let bounds = input.zip(intent.max_output_tokens.or(tariff.max_output()));
    Spend {
        tokens: Amount::between(0, bounds.map(|(input, output)| input.saturating_add(output))),
        cost: Amount::between(0, bounds.and_then(|(i, o)| tariff.worst_case(intent, i, o))),
    }
}

/// `cost` under a request's worst case. A model that is free leaves nothing to estimate.
fn bounded(cost: Amount, worst: Option<u64>) -> Amount {
    match worst {
        Some(0) if cost.booked() <= 1 && cost.known == 0 => Amount::default(),
        _ => cost.with_ceiling(worst),
    }
}

fn at_own_rate(report: &Report, reported_tokens: u64, tokens: u64) -> Amount {
    let cost = report.spend.cost;
    if cost.has_unknown_part() || cost.booked() == 0 || reported_tokens == 0 {
        return Amount::UNKNOWN;
    }
    Amount::about(0, scaled(cost.booked(), tokens, reported_tokens), None)
}
