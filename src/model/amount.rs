//! Counts and costs that may be counted, estimated, or not known at all.

use std::ops::{Add, AddAssign};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;

/// A number of tokens or micro-dollars. The default is exactly zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Amount {
    /// What was counted. Never holds an estimate.
    pub known: u64,
    /// What is estimated on top of that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub estimated: u64,
    /// The most it can be; `null` when nothing bounds it.
    pub ceiling: Option<u64>,
    /// Beside the estimate, there is a part that nothing could estimate. Without an estimate, a
    /// ceiling that is not `known` says the same.
    #[serde(default, skip_serializing_if = "is_default")]
    partly_unknown: bool,
}

impl Amount {
    /// Nothing is known and nothing bounds it.
    pub const UNKNOWN: Self = Self::at_least(0);

    /// Counted in full.
    pub const fn exactly(value: u64) -> Self {
        Self { known: value, estimated: 0, ceiling: Some(value), partly_unknown: false }
    }

    /// `known` plus something that nothing estimates or bounds.
    pub const fn at_least(known: u64) -> Self {
        Self { ceiling: None, ..Self::exactly(known) }
    }

    /// `known` plus something that nothing estimates, and that should stay under `worst_case`.
    pub fn between(known: u64, worst_case: Option<u64>) -> Self {
        Self { ceiling: worst_case.filter(|&worst| worst >= known), ..Self::exactly(known) }
    }

    /// An estimate of `total`, of which `known` was counted. It is cut to fit `ceiling`, unless
    /// the count has already passed that.
    pub fn about(known: u64, total: u64, ceiling: Option<u64>) -> Self {
        let ceiling = ceiling.filter(|&ceiling| ceiling >= known);
        // At least 1, or it would read as an amount that nothing could estimate.
        let total = total.max(known.saturating_add(1)).min(ceiling.unwrap_or(u64::MAX));
        Self { known, estimated: total - known, ceiling, partly_unknown: false }
    }

    /// What is counted and what is estimated, together.
    pub fn booked(self) -> u64 {
        self.known.saturating_add(self.estimated)
    }

    /// The value, if it is counted in full.
    pub fn exact(self) -> Option<u64> {
        self.ceiling.filter(|&ceiling| ceiling == self.known)
    }

    /// Whether a part of it is neither counted nor estimated, so that it is more than is booked.
    pub fn has_unknown_part(self) -> bool {
        self.partly_unknown || self.estimated == 0 && self.exact().is_none()
    }

    /// The same amount, as an estimate of which nothing was counted.
    pub fn as_estimate(self) -> Self {
        Self::of(0, self.booked(), self.ceiling, self.has_unknown_part())
    }

    /// The same amount under another ceiling, which holds only if what is booked fits under it.
    pub fn with_ceiling(self, ceiling: Option<u64>) -> Self {
        let ceiling = ceiling.filter(|&ceiling| ceiling >= self.booked());
        Self::of(self.known, self.booked(), ceiling, self.has_unknown_part())
    }

    /// The same amount with `change` made to its count, its total and its ceiling.
    pub fn map(self, change: impl Fn(u64) -> u64) -> Self {
        let ceiling = self.ceiling.map(&change);
        Self::of(change(self.known), change(self.booked()), ceiling, self.has_unknown_part())
    }

    /// The larger of two accounts of the same thing.
    pub fn max(self, other: Self) -> Self {
        self.join(other, u64::max)
    }

    fn join(self, other: Self, join: fn(u64, u64) -> u64) -> Self {
        Self::of(
            join(self.known, other.known),
            join(self.booked(), other.booked()),
            self.ceiling.zip(other.ceiling).map(|(ours, theirs)| join(ours, theirs)),
            self.has_unknown_part() || other.has_unknown_part(),
        )
    }

    fn of(known: u64, booked: u64, ceiling: Option<u64>, has_unknown_part: bool) -> Self {
        match booked - known {
            0 if booked == 0 && !has_unknown_part => Self::default(),
            0 if !has_unknown_part => Self::about(known, booked, ceiling),
            estimated => {
                let partly_unknown = has_unknown_part && estimated > 0;
                Self { known, estimated, ceiling, partly_unknown }
            }
        }
    }
}

impl Default for Amount {
    fn default() -> Self {
        Self::exactly(0)
    }
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.join(other, u64::saturating_add)
    }
}

impl std::iter::Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), Add::add)
    }
}

/// What some work used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Spend {
    /// Tokens of every kind.
    pub tokens: Amount,
    /// Micro-dollars.
    pub cost: Amount,
}

impl Spend {
    /// Nothing is known and nothing bounds it.
    pub const UNKNOWN: Self = Self { tokens: Amount::UNKNOWN, cost: Amount::UNKNOWN };

    /// The larger of two accounts of the same work.
    pub fn max(self, other: Self) -> Self {
        Self { tokens: self.tokens.max(other.tokens), cost: self.cost.max(other.cost) }
    }
}

impl Add for Spend {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { tokens: self.tokens + other.tokens, cost: self.cost + other.cost }
    }
}

impl AddAssign for Spend {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl std::iter::Sum for Spend {
    fn sum<I: Iterator<Item = Self>>(spends: I) -> Self {
        spends.fold(Self::default(), Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unbounded_part_leaves_the_sum_unbounded() {
        assert_eq!(Amount::exactly(2) + Amount::at_least(3), Amount::at_least(5));
        assert_eq!(Amount::between(7, Some(5)), Amount::at_least(7));
    }

    #[test]
    fn an_estimate_never_hides_a_part_that_is_unknown() {
        let estimate = Amount::about(2, 10, None);
        assert_eq!((estimate.known, estimate.estimated), (2, 8));
        assert!(!(estimate + Amount::exactly(1)).has_unknown_part());
        assert!((estimate + Amount::UNKNOWN).has_unknown_part());
        assert!(estimate.max(Amount::at_least(3)).has_unknown_part());
    }

    #[test]
    fn an_estimate_stays_one_and_stays_under_its_ceiling() {
        assert_eq!(Amount::about(5, 3, None).estimated, 1);
        assert_eq!(Amount::about(5, 30, Some(20)).booked(), 20);
        assert_eq!(Amount::about(5, 30, Some(5)), Amount::exactly(5));
        assert_eq!(Amount::exactly(5).as_estimate(), Amount::about(0, 5, Some(5)));
    }
}
