//! What a model costs: the operator's own price, or its maker's published one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Micros, is_default};

/// Dollars per million tokens of each kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Rates {
    /// Plain input.
    pub input: Micros,
    /// Input read from a cache.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cached_input: Option<Micros>,
    /// Input written to a cache for the ordinary few minutes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cache_write: Option<Micros>,
    /// Input written to a cache for an hour.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cache_write_1h: Option<Micros>,
    /// Output.
    pub output: Micros,
}

/// A model's rates, and the bounds of one request to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Price {
    /// The ordinary rates.
    #[serde(flatten)]
    pub rates: Rates,
    /// The rates for a request with a great deal of input.
    #[serde(default, skip_serializing_if = "is_default")]
    pub long_context: Option<LongContext>,
    /// The rates in fast mode.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fast: Option<Rates>,
    /// The rates in the priority tier.
    #[serde(default, skip_serializing_if = "is_default")]
    pub priority: Option<Rates>,
    /// Dollars per thousand web searches.
    #[serde(default, skip_serializing_if = "is_default")]
    pub search: Option<Micros>,
    /// The most the model can write in one reply: the bound for a request that sets none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_output_tokens: Option<u64>,
    /// The most tokens that one request can hold: the bound for media and stored content.
    #[serde(default, skip_serializing_if = "is_default")]
    pub context_window: Option<u64>,
}

/// The rates for the whole of a request whose input passes a threshold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LongContext {
    /// The threshold, in input tokens of every kind.
    pub above: u64,
    /// The rates.
    #[serde(flatten)]
    pub rates: Rates,
}

/// A maker's published price for one of its models.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ListPrice {
    /// The model's name in the list.
    pub model: String,
    /// Who makes the model.
    pub maker: String,
    /// The maker's own hosts, where this is what is billed.
    pub hosts: Vec<String>,
    /// The date of the list, as `2026-12-31`.
    pub date: String,
    /// Whether this is the very model that was asked about, and not the newest of its family.
    pub exact: bool,
    /// The price.
    pub price: Price,
}

impl ListPrice {
    /// Whether `upstream`, a URL or a host, bills this price, so that amounts at it are counts.
    pub fn is_billed_at(&self, upstream: &str) -> bool {
        let rest = upstream.strip_prefix("https://").unwrap_or(upstream);
        let host = rest.split('/').next().unwrap_or(rest);
        let host = host.strip_suffix(":443").unwrap_or(host);
        self.exact && self.hosts.iter().any(|own| own.eq_ignore_ascii_case(host))
    }
}
