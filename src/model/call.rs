//! What an operator's hooks say about calls and results, before anything has judged it.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Identity, is_default};

/// What every call id of an iteration must start with.
pub fn call_id_prefix(run_id: &str, iteration: u64) -> String {
    format!("{run_id}/{iteration:06}/exec/")
}

/// A call that an adapter is about to make.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReservedCall {
    /// Starts with `RUN/NNNNNN/exec/`.
    #[serde(deserialize_with = "null_as_default")]
    pub id: String,
    /// The role that makes the call, or a tool's name.
    #[serde(deserialize_with = "null_as_default")]
    pub phase: String,
    /// The most it will cost.
    #[serde(skip_serializing_if = "is_default")]
    pub max_microusd: Option<i64>,
    /// The most tokens it will use.
    #[serde(skip_serializing_if = "is_default")]
    pub max_tokens: Option<i64>,
    /// The model that it will use.
    #[serde(skip_serializing_if = "is_default")]
    pub model: Option<Identity>,
}

/// A call that an adapter has made or skipped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UsedCall {
    /// The id that it was reserved under.
    #[serde(default, deserialize_with = "null_as_default")]
    pub id: String,
    /// The role that made the call, or a tool's name.
    #[serde(default, deserialize_with = "null_as_default")]
    pub phase: String,
    /// Whether it ran, and whether its cost is known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub status: Option<CallStatus>,
    /// What it cost.
    #[serde(default, skip_serializing_if = "is_default")]
    pub microusd: Option<i64>,
    /// The tokens that it used.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tokens: Option<i64>,
    /// The model that answered.
    #[serde(default, skip_serializing_if = "is_default")]
    pub model: Option<Identity>,
}

impl UsedCall {
    /// Whether it counts as a call.
    pub fn executed(&self) -> bool {
        self.status != Some(CallStatus::Skipped)
    }
}

/// Whether a call ran, and whether its cost is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CallStatus {
    /// It ran, and `microusd` is its cost.
    Actual,
    /// It ran, at an unknown cost.
    Unknown,
    /// It did not run.
    Skipped,
}

/// A score hook's judgement of one attempt.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Score {
    /// Whether the attempt was reviewed.
    pub reviewed: bool,
    /// Whether it works well enough to be reviewed.
    pub technical: bool,
    /// Its score.
    #[serde(default, skip_serializing_if = "is_default")]
    pub value: Option<f64>,
    /// Whether it is rejected whatever its score.
    #[serde(default, skip_serializing_if = "is_default")]
    pub veto: bool,
}

fn null_as_default<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}
