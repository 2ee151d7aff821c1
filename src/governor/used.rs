//! Which models, efforts and upstreams a run has used, for any rules to judge.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    gate::{Effort, Intent, Sighting},
    model::{Evidence, Name, Thread, is_default},
    plan::{Fact, OwnPrice, RuleKey, RunPolicy},
    vendors,
};

/// How many of each kind are kept. An adapter may name a new model in every call.
const MOST: usize = 256;

/// What a run's calls have used, and what its records do not show of them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Used {
    /// The models that were sent a request or that answered.
    #[serde(skip_serializing_if = "is_default")]
    models: Vec<Name>,
    /// The efforts that were asked for, except in side calls.
    #[serde(skip_serializing_if = "is_default")]
    efforts: BTreeSet<String>,
    /// The base URLs that the witness sent requests to.
    #[serde(skip_serializing_if = "is_default")]
    upstreams: BTreeSet<String>,
    /// The hosts that tools called with no witness.
    #[serde(skip_serializing_if = "is_default")]
    hosts: BTreeSet<String>,
    /// The prices that were counted in place of the list's.
    #[serde(skip_serializing_if = "is_default")]
    prices: Vec<OwnPrice>,
    /// For each key of the rules that the records cannot settle, the first reason.
    #[serde(skip_serializing_if = "is_default")]
    unshown: BTreeMap<RuleKey, String>,
}

/// What a request would use if it were sent to `upstream`.
pub(super) fn request_facts<'a>(
    intent: &'a Intent,
    upstream: Option<&'a str>,
) -> impl Iterator<Item = Fact<'a>> {
    let effort = effort_fact(&intent.effort).filter(|_| intent.thread != Thread::Side);
    let unknown = Fact::Unshown(RuleKey::Upstreams, "a request's upstream is not recorded");
    [upstream.map_or(unknown, Fact::Upstream), Fact::Model(&intent.model)].into_iter().chain(effort)
}

/// The model that a sighting says is at work, if it names one.
pub(super) fn sighting_fact(Sighting { model, evidence, .. }: &Sighting) -> Option<Fact<'_>> {
    // What a tool was started with may stand for several, and its answer tells which.
    let is_open = model.leaves_version_open() || vendors::leaves_choice_to_tool(model);
    let names_none = model.raw.is_empty() || *evidence == Evidence::Requested && is_open;
    (!names_none).then_some(Fact::Model(model))
}

pub(super) fn effort_fact(effort: &Effort) -> Option<Fact<'_>> {
    match effort {
        Effort::Unset => None,
        Effort::Level(effort) | Effort::Other(effort) => Some(Fact::Effort(effort)),
    }
}

impl Used {
    /// What a run inherits from a parent whose calls it has no record of.
    pub(super) fn unknown_parent() -> Self {
        let mut used = Self::default();
        used.lacks(&RuleKey::OF_CALLS, "it continues a run whose calls it does not record");
        used
    }

    /// Each thing that was used, and then each gap.
    pub fn facts(&self) -> impl Iterator<Item = Fact<'_>> {
        (self.models.iter().map(Fact::Model))
            .chain(self.efforts.iter().map(|effort| Fact::Effort(effort)))
            .chain(self.upstreams.iter().map(|url| Fact::Upstream(url)))
            .chain(self.hosts.iter().map(|host| Fact::Host(host)))
            .chain(self.prices.iter().filter_map(OwnPrice::fact))
            .chain(self.unshown.iter().map(|(&key, why)| Fact::Unshown(key, why)))
    }

    /// The models whose declared price nothing can be compared with.
    pub(crate) fn unlisted(&self) -> impl Iterator<Item = &Name> {
        self.prices.iter().filter(|own| own.is_unlisted()).map(|own| &own.model)
    }

    /// Notes the price at which `policy` counts the work of `model`.
    pub(super) fn price(&mut self, policy: &RunPolicy, model: &Name) {
        match policy.own_price(model).filter(|own| !self.prices.contains(own)) {
            Some(own) if self.prices.len() < MOST => self.prices.push(own),
            Some(_) => self.lacks(&[RuleKey::Limits], "the run used more than 256 prices"),
            None => {}
        }
    }

    pub(super) fn has_model(&self, raw: &str) -> bool {
        self.models.iter().any(|known| known.raw == raw)
    }

    pub(super) fn add(&mut self, fact: Fact<'_>) {
        let note = |all: &mut BTreeSet<String>, text: &str| {
            all.contains(text) || all.len() < MOST && all.insert(text.into())
        };
        let is_kept = match fact {
            Fact::Model(name) if self.has_model(&name.raw) => true,
            Fact::Model(name) if self.models.len() < MOST => {
                self.models.push(name.clone());
                true
            }
            Fact::Effort(effort) => note(&mut self.efforts, effort),
            Fact::Upstream(url) => note(&mut self.upstreams, url),
            Fact::Host(host) => note(&mut self.hosts, host),
            Fact::Unshown(key, why) => return self.lacks(&[key], why),
            _ => false,
        };
        if !is_kept {
            self.lacks(&[fact.key()], "the run used more than 256 different ones");
        }
    }

    pub(super) fn lacks(&mut self, keys: &[RuleKey], why: &str) {
        keys.iter().for_each(|&key| _ = self.unshown.entry(key).or_insert_with(|| why.into()));
    }
}
