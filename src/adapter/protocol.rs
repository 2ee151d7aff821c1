//! The request files that hooks read and the replies that they print.
//!
//! Adapters parse requests strictly, so a request never gains a field.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    model::{Digest, Identity, ReservedCall, Score, UsedCall},
    plan::Selection,
};

/// The version of requests and replies.
pub const SCHEMA_VERSION: i64 = 1;

/// The file whose path a hook is given.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Request<'a> {
    /// The model policy's assignments, if there is a policy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_selection: Option<&'a Selection>,
    /// Always 1.
    pub schema_version: i64,
    /// The run's id.
    pub run_id: &'a str,
    /// Counts from 1; a baseline is 0.
    pub iteration: u64,
    /// What the hook is asked about.
    pub phase: Phase,
    /// The digest of the workflow.
    pub config_hash: Digest,
    /// What is being judged, for the check and the score.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub candidate_id: Option<String>,
    /// The granted calls, for the work and the usage hook.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub reservations: Vec<Reservation<'a>>,
}

/// What a hook is asked about. Reserve, work and usage all have `exec`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Phase {
    /// The work.
    Exec,
    /// The check.
    Check,
    /// The score.
    Score,
}

/// A granted call, as a request repeats it.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Reservation<'a> {
    /// The model that was reserved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<&'a Identity>,
    /// The call's id.
    pub id: &'a str,
    /// The role that makes it, or a tool's name.
    pub phase: &'a str,
    /// Its most micro-dollars; 0 if none was given.
    pub max_microusd: i64,
    /// Its most tokens; 0 if none was given.
    pub max_tokens: i64,
}

impl<'a> From<&'a ReservedCall> for Reservation<'a> {
    fn from(call: &'a ReservedCall) -> Self {
        Self {
            model: call.model.as_ref(),
            id: &call.id,
            phase: &call.phase,
            max_microusd: call.max_microusd.unwrap_or(0),
            max_tokens: call.max_tokens.unwrap_or(0),
        }
    }
}

/// What the reserve hook prints.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReserveReply {
    /// Must be 1.
    pub schema_version: Option<i64>,
    /// Must be the request's.
    pub run_id: Option<String>,
    /// Must be the request's.
    pub iteration: Option<i64>,
    /// Must be `exec`.
    pub phase: Option<String>,
    /// Whether the adapter keeps each call within its maxima. Strict metering needs it.
    pub enforced: Option<bool>,
    /// The calls that it is about to make. Required, and may be empty.
    pub calls: Option<Vec<ReservedCall>>,
}

/// What the usage hook prints.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UsageReply {
    /// Must be 1.
    pub schema_version: Option<i64>,
    /// Must be the request's.
    pub run_id: Option<String>,
    /// Must be the request's.
    pub iteration: Option<i64>,
    /// Must be `exec`.
    pub phase: Option<String>,
    /// The calls that the adapter made or skipped. Required, and may be empty.
    pub calls: Option<Vec<UsedCall>>,
}

/// What the score hook prints.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScoreReply {
    /// Must be 1.
    pub schema_version: i64,
    /// Must be the request's.
    pub run_id: String,
    /// Must be the request's.
    pub iteration: i64,
    /// Must be the request's.
    pub candidate_id: String,
    /// Whether the attempt was reviewed.
    pub reviewed: bool,
    /// Whether it works well enough to be reviewed.
    pub technical: bool,
    /// Its score.
    pub value: Option<f64>,
    /// Whether it is rejected whatever its score.
    pub veto: Option<bool>,
}

impl Request<'_> {
    /// The first of a reply's echoed fields that differs from this request.
    fn misquoted(
        &self,
        version: Option<i64>,
        run_id: Option<&str>,
        iteration: Option<i64>,
        last: Echo<'_>,
    ) -> Option<String> {
        let number = |number: Option<i64>| number.map(|number| Cow::from(number.to_string()));
        let fields = [
            ("schema_version", number(version), SCHEMA_VERSION.to_string()),
            ("run_id", run_id.map(Cow::from), self.run_id.into()),
            ("iteration", number(iteration.or(Some(0))), self.iteration.to_string()),
            match last {
                Echo::Phase(phase) => {
                    ("phase", phase.map(Cow::from), <&str>::from(self.phase).into())
                }
                Echo::Candidate(id) => {
                    ("candidate_id", Some(id.into()), self.candidate_id.clone().unwrap_or_default())
                }
            },
        ];
        let (key, given, expected) =
            fields.into_iter().find(|(_, given, expected)| given.as_deref() != Some(expected))?;
        Some(match given {
            Some(given) => format!("`{key}` is `{given:.200}`, where the request has `{expected}`"),
            None => format!("`{key}` is missing; the request has `{expected}`"),
        })
    }
}

enum Echo<'a> {
    Phase(Option<&'a str>),
    Candidate(&'a str),
}

fn no_calls<T>(calls: &Option<T>) -> Option<String> {
    calls.is_none().then(|| "`calls` is missing; give `[]` for none".into())
}

impl ReserveReply {
    /// What is wrong with the reply around its calls.
    pub fn malformed(&self, request: &Request<'_>) -> Option<String> {
        let phase = Echo::Phase(self.phase.as_deref());
        request
            .misquoted(self.schema_version, self.run_id.as_deref(), self.iteration, phase)
            .or_else(|| no_calls(&self.calls))
    }
}

impl UsageReply {
    /// What is wrong with the reply around its calls.
    pub fn malformed(&self, request: &Request<'_>) -> Option<String> {
        let phase = Echo::Phase(self.phase.as_deref());
        request
            .misquoted(self.schema_version, self.run_id.as_deref(), self.iteration, phase)
            .or_else(|| no_calls(&self.calls))
    }
}

impl ScoreReply {
    /// The score, if the reply is about the attempt that `request` names.
    pub fn score(&self, request: &Request<'_>) -> Result<Score, String> {
        let candidate = Echo::Candidate(&self.candidate_id);
        let Self { reviewed, technical, value, .. } = *self;
        request
            .misquoted(
                Some(self.schema_version),
                Some(&self.run_id),
                Some(self.iteration),
                candidate,
            )
            .map_or(Ok(Score { reviewed, technical, value, veto: self.veto == Some(true) }), Err)
    }
}
