//! What the rules say, in the form that a ledger records.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Digest, Evidence, Isolation, Micros, Name, is_default};

/// The rules files that apply. They all apply together, so none can loosen another.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rules(pub Vec<RulesFile>);

/// One rules file. A list that is empty was not given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RulesFile {
    /// Its path. A ledger holds only the file's name, unless it is in the workdir or in `/etc`.
    pub file: String,
    /// The digest of its text.
    pub sha256: Digest,
    /// The line of each key that it gives.
    pub lines: BTreeMap<RuleKey, usize>,
    /// The only models.
    #[serde(skip_serializing_if = "is_default")]
    pub models: Vec<Name>,
    /// The only efforts.
    #[serde(skip_serializing_if = "is_default")]
    pub efforts: Vec<String>,
    /// The only base URLs.
    #[serde(skip_serializing_if = "is_default")]
    pub upstreams: Vec<String>,
    /// The highest limits.
    #[serde(skip_serializing_if = "is_default")]
    pub limits: Ceilings,
    /// The least evidence.
    #[serde(skip_serializing_if = "is_default")]
    pub require_evidence: Option<Evidence>,
    /// The least isolation.
    #[serde(skip_serializing_if = "is_default")]
    pub isolation: Isolation,
    /// Whether the hosts and ports of `isolation` are the only ones.
    #[serde(skip_serializing_if = "is_default")]
    pub limits_openings: bool,
    /// Globs of files that must not change, from the repository's root.
    #[serde(skip_serializing_if = "is_default")]
    pub protected: Vec<String>,
    /// The labels that a run must have.
    #[serde(skip_serializing_if = "is_default")]
    pub labels: Vec<String>,
    /// What it set in the plan, such as `limits.usd: $20.00`.
    #[serde(skip_serializing_if = "is_default")]
    pub tightened: Vec<String>,
}

/// The highest limits that a run may have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Ceilings {
    /// Iterations.
    #[serde(skip_serializing_if = "is_default")]
    pub iterations: Option<u64>,
    /// Cost.
    #[serde(skip_serializing_if = "is_default")]
    pub microusd: Option<Micros>,
    /// The run's running time.
    #[serde(skip_serializing_if = "is_default")]
    pub timeout_ms: Option<u64>,
    /// Any one child's running time.
    #[serde(skip_serializing_if = "is_default")]
    pub command_timeout_ms: Option<u64>,
}

/// A key of a rules file.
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
    strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[expect(missing_docs, reason = "each variant is its key")]
pub enum RuleKey {
    Models,
    Efforts,
    Upstreams,
    Limits,
    RequireEvidence,
    Isolation,
    Protected,
    Labels,
}

impl RuleKey {
    /// The keys that judge what passes between a child and a provider.
    pub(crate) const OF_CALLS: [Self; 4] =
        [Self::Models, Self::Efforts, Self::Upstreams, Self::RequireEvidence];
}

impl Rules {
    /// Whether no file applies.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The files that give `key`.
    pub fn giving(&self, key: RuleKey) -> impl Iterator<Item = &RulesFile> {
        self.0.iter().filter(move |file| file.lines.contains_key(&key))
    }
}

impl RulesFile {
    /// Where `key` is, as `modelgov.rules.yaml:3`.
    pub fn place(&self, key: RuleKey) -> String {
        format!("{}:{}", self.file, self.lines.get(&key).unwrap_or(&1))
    }

    /// The last part of its path.
    pub fn name(&self) -> &str {
        self.file.rsplit('/').next().unwrap_or_default()
    }
}
