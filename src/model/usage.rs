//! What a model used: its tokens by kind, and what else a provider bills for.

use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;

/// Five disjoint token counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Tokens {
    /// Input that was neither read from a cache nor written to one.
    pub input: u64,
    /// Input read from a cache.
    #[serde(skip_serializing_if = "is_default")]
    pub cached_input: u64,
    /// Input written to a cache for the ordinary few minutes.
    #[serde(skip_serializing_if = "is_default")]
    pub cache_write: u64,
    /// Input written to a cache for an hour.
    #[serde(skip_serializing_if = "is_default")]
    pub cache_write_1h: u64,
    /// Output, reasoning included.
    pub output: u64,
}

impl Tokens {
    /// No provider caches a shorter prompt.
    pub const SHORTEST_CACHED: u64 = 1_024;

    /// The sum of the five counts.
    pub fn total(self) -> u64 {
        self.all_input().saturating_add(self.output)
    }

    /// The input of every kind.
    pub fn all_input(self) -> u64 {
        [self.cached_input, self.cache_write, self.cache_write_1h]
            .into_iter()
            .fold(self.input, u64::saturating_add)
    }

    /// Joins each count with the same count of `other`.
    pub fn combine(self, other: Self, join: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            input: join(self.input, other.input),
            cached_input: join(self.cached_input, other.cached_input),
            cache_write: join(self.cache_write, other.cache_write),
            cache_write_1h: join(self.cache_write_1h, other.cache_write_1h),
            output: join(self.output, other.output),
        }
    }
}

impl AddAssign for Tokens {
    fn add_assign(&mut self, other: Self) {
        *self = self.combine(other, u64::saturating_add);
    }
}

/// How quickly a request is served, which sets its rates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Service {
    /// The ordinary service, or none named.
    #[default]
    Standard,
    /// Anthropic's fast mode.
    Fast,
    /// A priority tier.
    Priority,
    /// A slower tier, such as flex or batch, that costs no more than the ordinary one.
    Discounted,
    /// A tier whose rates modelgov does not know.
    Other,
}

/// What one reply showed of what it used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    /// The tokens that it counted.
    #[serde(flatten)]
    pub tokens: Tokens,
    /// The service that it named.
    #[serde(default, skip_serializing_if = "is_default")]
    pub service: Service,
    /// The web searches that the provider ran.
    #[serde(default, skip_serializing_if = "is_default")]
    pub searches: u64,
    /// The length of the text, reasoning and tool arguments that it held, without their framing.
    /// Needed only where the reply does not count its output.
    #[serde(default, skip_serializing_if = "is_default")]
    pub output_bytes: u64,
}

impl Usage {
    /// A reply that showed nothing.
    pub const NONE: Self = Self {
        tokens: Tokens { input: 0, cached_input: 0, cache_write: 0, cache_write_1h: 0, output: 0 },
        service: Service::Standard,
        searches: 0,
        output_bytes: 0,
    };
}

impl From<Tokens> for Usage {
    fn from(tokens: Tokens) -> Self {
        Self { tokens, ..Self::default() }
    }
}
