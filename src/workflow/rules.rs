//! The keys of a rules file.

use std::time::Duration;

use serde_json::Value;

use super::{
    List, Place, Reader,
    isolation::IsolationKey,
    record::{Refusals, records},
    scalars::{Ident, Limit, ModelName, Prose, Text},
    shape::{Definitions, Shape, file_schema},
    tree::{Kind, Node},
    upstream::UpstreamUrl,
};
use crate::model::{Evidence, Micros};

const OF_A_WORKFLOW: Refusals = &[
    (&["steps", "check", "tool", "defaults", "exec"], "it belongs in a workflow"),
    (&["witness"], "list the base URLs under `upstreams`"),
    (&["helpers", "identities", "aliases"], "list each name under `models`"),
];

records! {
    /// An organisation's rules, which every run must keep to.
    struct WrittenRules(Others::Refused(OF_A_WORKFLOW)) {
        /// The only models that any role, step, helper or request may use.
        models: List<ModelName>,
        /// The only efforts that a request may ask for.
        efforts: List<Ident>,
        /// The only base URLs that requests may go to.
        upstreams: List<UpstreamUrl>,
        /// The highest limits that a run may have. One that sets none gets these.
        limits: WrittenCeilings,
        /// The least evidence on which every call must match.
        require_evidence: Evidence,
        /// The least isolation; as a mapping, also the most hosts and ports.
        isolation: LeastIsolation,
        /// Globs of files that must not change, from the repository's root.
        protected: List<Prose>,
        /// The keys that each run must give with --label.
        labels: List<Text>,
        /// Where an editor finds this schema.
        editor_schema as "$schema": Text,
    }

    /// The highest limits that a run may have.
    struct WrittenCeilings {
        /// The most iterations.
        iterations: Limit<u64>,
        /// The most US dollars.
        usd: Limit<Micros>,
        /// The longest running time of the whole run, such as 4h.
        timeout: Limit<Duration>,
        /// The longest running time of any one command or step.
        command_timeout: Limit<Duration>,
    }
}

/// The key `isolation`, where a level alone says nothing about hosts and ports.
pub struct LeastIsolation {
    pub key: IsolationKey,
    pub is_mapping: bool,
}

impl Shape for LeastIsolation {
    fn read(node: &Node, place: &Place, reader: &mut Reader) -> Option<Self> {
        let key = IsolationKey::read(node, place, reader)?;
        key.0.write.forbid(reader, "only a workflow says what children may write");
        Some(Self { key, is_mapping: matches!(node.kind, Kind::Map(_)) })
    }

    fn schema(definitions: &mut Definitions) -> Value {
        let schema = IsolationKey::schema(definitions);
        definitions["Isolation"]["properties"].as_object_mut().map(|keys| keys.remove("write"));
        schema
    }
}

/// The JSON Schema of a rules file, for editors.
pub fn schema() -> Value {
    file_schema::<WrittenRules>("Rules", "modelgov rules")
}
