//! Tokens, prices, and amounts that may be only partly known.

use std::ops::{Add, AddAssign};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Micros, is_default};

/// Four disjoint token counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Tokens {
    /// Input that was neither read from a cache nor written to one.
    pub input: u64,
    /// Input read from a cache.
    #[serde(skip_serializing_if = "is_default")]
    pub cached_input: u64,
    /// Input written to a cache.
    #[serde(skip_serializing_if = "is_default")]
    pub cache_write: u64,
    /// Output, reasoning included.
    pub output: u64,
}

impl Tokens {
    /// The sum of the four counts.
    pub fn total(self) -> u64 {
        [self.cached_input, self.cache_write, self.output]
            .into_iter()
            .fold(self.input, u64::saturating_add)
    }
}

impl AddAssign for Tokens {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.cached_input = self.cached_input.saturating_add(other.cached_input);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
        self.output = self.output.saturating_add(other.output);
    }
}

/// A count or a cost of which only a part may be known. The default is exactly zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Amount {
    /// The least it can be.
    pub known: u64,
    /// The most it can be; `null` when nothing bounds it.
    pub ceiling: Option<u64>,
}

impl Amount {
    /// Nothing is known and nothing bounds it.
    pub const UNKNOWN: Self = Self::at_least(0);

    /// Known in full.
    pub const fn exactly(value: u64) -> Self {
        Self { known: value, ceiling: Some(value) }
    }

    /// `known` plus something that nothing bounds.
    pub const fn at_least(known: u64) -> Self {
        Self { known, ceiling: None }
    }

    /// `known` plus something that should stay under `worst_case`.
    pub fn between(known: u64, worst_case: Option<u64>) -> Self {
        Self { known, ceiling: worst_case.filter(|&worst| worst >= known) }
    }

    /// The value, if it is known in full.
    pub fn exact(self) -> Option<u64> {
        self.ceiling.filter(|&ceiling| ceiling == self.known)
    }

    /// The larger of two accounts of the same thing.
    pub fn max(self, other: Self) -> Self {
        let ceiling = self.ceiling.zip(other.ceiling).map(|(ours, theirs)| ours.max(theirs));
        Self { known: self.known.max(other.known), ceiling }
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
        let ceiling = self.ceiling.zip(other.ceiling).map(|(a, b)| a.saturating_add(b));
        Self { known: self.known.saturating_add(other.known), ceiling }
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

impl std::iter::Sum for Spend {
    fn sum<I: Iterator<Item = Self>>(spends: I) -> Self {
        spends.fold(Self::default(), Add::add)
    }
}

/// The operator's price for a model, per million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Price {
    /// Plain input.
    pub input: Micros,
    /// Input read from a cache. Without it, a read costs as much as plain input.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cached_input: Option<Micros>,
    /// Input written to a cache. Without it, a write costs an unknown amount more than plain input.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cache_write: Option<Micros>,
    /// Output.
    pub output: Micros,
    /// The most the model can write in one reply: the bound for a request that sets none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_output_tokens: Option<u64>,
}

impl Price {
    /// What `tokens` cost in micro-dollars, rounded up.
    pub fn cost(&self, tokens: Tokens) -> Amount {
        let cost = charge([
            (tokens.input, self.input),
            (tokens.cached_input, self.cached_input.unwrap_or(self.input)),
            (tokens.cache_write, self.cache_write.unwrap_or(self.input)),
            (tokens.output, self.output),
        ]);
        match self.cache_write {
            None if tokens.cache_write > 0 => Amount::at_least(cost),
            _ => Amount::exactly(cost),
        }
    }

    /// The most that `input` and `output` tokens can cost, whatever the cache does.
    pub fn worst_case(&self, input: u64, output: u64) -> u64 {
        let dearest = self.input.max(self.cached_input.max(self.cache_write).unwrap_or_default());
        charge([(input, dearest), (output, self.output)])
    }
}

fn charge<const N: usize>(lines: [(u64, Micros); N]) -> u64 {
    let products = lines.map(|(count, rate)| u128::from(count) * u128::from(rate.0));
    let sum = products.into_iter().fold(0, u128::saturating_add);
    u64::try_from(sum.div_ceil(1_000_000)).unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    const HAIKU: Price = Price {
        input: Micros(1_000_000),
        cached_input: Some(Micros(100_000)),
        cache_write: Some(Micros(1_250_000)),
        output: Micros(5_000_000),
        max_output_tokens: None,
    };
    const USED: Tokens = Tokens { input: 1000, cached_input: 2001, cache_write: 400, output: 100 };

    #[test]
    fn each_kind_of_token_has_its_own_rate_and_the_sum_rounds_up() {
        assert_eq!(HAIKU.cost(USED), Amount::exactly(1000 + 201 + 500 + 500));
        assert_eq!(HAIKU.worst_case(1000, 100), 1250 + 500);
    }

    #[test]
    fn a_cache_write_without_a_price_is_not_known_in_full() {
        let price = Price { cache_write: None, ..HAIKU };
        assert_eq!(price.cost(USED), Amount::at_least(1000 + 201 + 400 + 500));
    }

    #[test]
    fn an_unbounded_part_leaves_the_sum_unbounded() {
        assert_eq!(Amount::exactly(2) + Amount::at_least(3), Amount::at_least(5));
        assert_eq!(Amount::between(7, Some(5)), Amount::at_least(7));
    }
}
