//! Caps, and the cost-spike rule.

use std::collections::HashMap;

use super::Fault;
use crate::{
    model::{Amount, Cause, Micros, Reason, Spend},
    plan::Limits,
};

/// One of the two capped quantities, at some moment.
#[derive(Clone, Copy)]
pub(super) struct Gauge {
    unit: Unit,
    cap: u64,
    used: Amount,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unit {
    Dollars,
    Tokens,
}

impl Unit {
    pub fn of(self, spend: Spend) -> Amount {
        match self {
            Self::Dollars => spend.cost,
            Self::Tokens => spend.tokens,
        }
    }

    pub fn show(self, amount: u64) -> String {
        match self {
            Self::Dollars => Micros(amount).to_string(),
            Self::Tokens => format!("{amount} tokens"),
        }
    }
}

/// A gauge for each cap that `limits` sets.
pub(super) fn gauges(limits: &Limits, used: Spend) -> impl Iterator<Item = Gauge> + use<> {
    let caps = [(Unit::Dollars, limits.microusd.map(|cap| cap.0)), (Unit::Tokens, limits.tokens)];
    caps.into_iter()
        .filter_map(move |(unit, cap)| Some(Gauge { unit, cap: cap?, used: unit.of(used) }))
}

impl Gauge {
    pub fn unit(self) -> Unit {
        self.unit
    }

    /// What is left, counting an unknown amount at its worst case.
    pub fn left(self) -> u64 {
        self.used.ceiling.map_or(0, |worst| self.cap.saturating_sub(worst))
    }

    /// A fault if the spend has no worst case, or is known to be over the cap.
    pub fn passed(self) -> Option<Fault> {
        if self.used.known > self.cap {
            return Some(self.exceeded(Cause::UsageInvalidOrLimit, "is passed"));
        }
        self.used.ceiling.is_none().then(|| {
            let (known, cap) = (self.unit.show(self.used.known), self.unit.show(self.cap));
            let detail = format!("the run has used {known} and an amount that nothing bounds, so the cap of {cap} cannot be kept");
            Fault::new(Reason::CostAnomaly, Cause::CostUnknown, detail)
        })
    }

    /// A fault if nothing is left.
    pub fn reached(self, cause: Cause) -> Option<Fault> {
        match self.used.ceiling {
            None => self.passed(),
            Some(worst) => (worst >= self.cap).then(|| self.exceeded(cause, "is reached")),
        }
    }

    /// A fault unless `more` fits in what is left. An exact fit passes.
    pub fn lacks_room(self, more: u64) -> Option<Fault> {
        match self.used.ceiling {
            None => self.passed(),
            Some(worst) => (worst.saturating_add(more) > self.cap).then(|| {
                self.exceeded(
                    Cause::ReservationDenied,
                    &format!("leaves no room for {} more", self.unit.show(more)),
                )
            }),
        }
    }

    fn exceeded(self, cause: Cause, what: &str) -> Fault {
        let mut used = self.unit.show(self.used.known);
        if let Some(worst) = self.used.ceiling.filter(|&worst| worst > self.used.known) {
            used = format!("{used}, and at worst {}", self.unit.show(worst));
        }
        let detail =
            format!("the cap of {} {what}: the run has used {used}", self.unit.show(self.cap));
        Fault::new(Reason::BudgetExceeded, cause, detail)
    }
}

/// A fault unless `more` calls fit under the cap on calls.
pub(super) fn too_many_calls(limits: &Limits, made: u64, more: u64, cause: Cause) -> Option<Fault> {
    let cap = limits.calls.filter(|&cap| made.saturating_add(more) > cap)?;
    let detail = match more {
        0 => format!("the cap on calls is {cap}, and the run has made {made}"),
        _ => format!("the cap on calls is {cap}: the run has made {made} and needs {more} more"),
    };
    Some(Fault::new(Reason::BudgetExceeded, cause, detail))
}

/// Each role's cost per launch.
#[derive(Clone, Debug, Default)]
pub(super) struct Spikes(HashMap<String, Series>);

#[derive(Clone, Debug, Default)]
struct Series {
    points: Vec<u64>,
    least: u64,
    mean: f64,
    squares: f64,
}

impl Spikes {
    /// Adds a point, and gives a fault if it is a spike. Earlier points are never judged again.
    pub fn add(&mut self, role: &str, cost: u64, sigma: f64) -> Option<Fault> {
        let series = self.0.entry(role.to_owned()).or_default();
        let usual = series.dwarfed_median(cost, sigma);
        series.push(cost);
        usual.map(|usual| {
            let detail =
                format!("{role} cost {}, where it usually costs {}", Micros(cost), Micros(usual));
            Fault::new(Reason::CostAnomaly, Cause::UsageInvalidOrLimit, detail)
        })
    }
}

impl Series {
    /// The median, if `cost` passes both ten times that and mean + sigma x deviation.
    fn dwarfed_median(&mut self, cost: u64, sigma: f64) -> Option<u64> {
        let count = self.points.len();
        let unusual = || cost as f64 > self.mean + sigma * (self.squares / count as f64).sqrt();
        // The least point rules out most costs without a look at the rest.
        if count < 3 || cost <= self.least.saturating_mul(10) || !unusual() {
            return None;
        }
        let upper = *self.points.select_nth_unstable(count / 2).1;
        let median = upper.midpoint(*self.points.select_nth_unstable((count - 1) / 2).1);
        (cost > median.saturating_mul(10)).then_some(median)
    }

    fn push(&mut self, cost: u64) {
        self.least = if self.points.is_empty() { cost } else { self.least.min(cost) };
        self.points.push(cost);
        // Welford's update.
        let step = cost as f64 - self.mean;
        self.mean += step / self.points.len() as f64;
        self.squares += step * (cost as f64 - self.mean);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spikes(costs: &[u64]) -> Vec<usize> {
        let mut spikes = Spikes::default();
        (0..costs.len()).filter(|&at| spikes.add("builder", costs[at], 3.0).is_some()).collect()
    }

    #[test]
    fn only_a_cost_far_out_of_line_is_a_spike() {
        assert_eq!(spikes(&[300_000, 310_000, 300_000, 320_000]), [0; 0]);
        assert_eq!(spikes(&[100_000, 100_000, 100_000, 100_001]), [0; 0]);
        assert_eq!(spikes(&[300_000, 300_000, 30_000_000]), [0; 0]);
        assert_eq!(spikes(&[300_000, 300_000, 300_000, 30_000_000]), [3]);
    }

    #[test]
    fn an_old_spike_does_not_halt_again() {
        assert_eq!(spikes(&[300_000, 300_000, 300_000, 30_000_000, 300_000]), [3]);
    }
}
