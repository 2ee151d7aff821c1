//! Who did the work, who says so, and whether that fits the plan.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use super::is_default;

/// A model as a profile assigns it and an adapter reports it. Compared byte for byte.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Identity {
    /// Who serves the model.
    #[serde(default)]
    pub provider: String,
    /// The provider's name for it.
    #[serde(default)]
    pub model_id: String,
    /// A pinned version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<String>,
    /// How hard it is asked to think.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reasoning_effort: Option<String>,
}

/// Who named the model, weakest first.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    EnumString,
    VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Evidence {
    /// Our own command line, or the tool's record of it. Can show drift, never a match.
    Requested,
    /// The operator's usage hook.
    Adapter,
    /// The agent CLI, passing on the provider's reply.
    Tool,
    /// A gateway's word on where it sent the request, read by the witness.
    Gateway,
    /// The provider's reply, read by the witness.
    Wire,
}

/// Whether the planned model did the work, best first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    /// Evidence names the planned model, and none names another.
    Match,
    /// Nothing shows which model answered.
    Unverified,
    /// Evidence names a model or an effort outside the plan.
    Drift,
}

/// The part of an agent that used a model.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display,
)]
#[serde(rename_all = "snake_case")]
pub enum Thread {
    /// The conversation that does the work.
    #[default]
    #[strum(to_string = "main thread")]
    Main,
    /// An agent that the main thread started.
    #[strum(to_string = "subagent")]
    Subagent,
    /// The tool's housekeeping: titles, summaries, loop checks.
    #[strum(to_string = "side call")]
    Side,
    /// Totals that do not say which thread used the model.
    #[strum(to_string = "totals")]
    Unattributed,
}
