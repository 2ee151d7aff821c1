//! The cost-spike rule.

use std::collections::HashMap;

use super::fault::Fault;
use crate::model::{Cause, Micros, Reason};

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
