//! Which models, efforts and upstreams a run has used, for any rules to judge.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::event::{Call, Launch};
use crate::{
    gate::{Effort, Intent, Sighting},
    model::{Amount, Evidence, Name, Thread, Verdict, is_default},
    plan::{Fact, RuleKey, RunPolicy},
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

fn effort_fact(effort: &Effort) -> Option<Fact<'_>> {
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
            .chain(self.unshown.iter().map(|(&key, why)| Fact::Unshown(key, why)))
    }

    pub(super) fn add(&mut self, fact: Fact<'_>) {
        let note = |all: &mut BTreeSet<String>, text: &str| {
            all.contains(text) || all.len() < MOST && all.insert(text.into())
        };
        let is_kept = match fact {
            Fact::Model(name) if self.models.iter().any(|known| known.raw == name.raw) => true,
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

    fn lacks(&mut self, keys: &[RuleKey], why: &str) {
        keys.iter().for_each(|&key| _ = self.unshown.entry(key).or_insert_with(|| why.into()));
    }

    /// Notes what no later record of `launch` can show.
    pub(super) fn launch(&mut self, policy: &RunPolicy, launch: &Launch) {
        let witnessed = !policy.witness.is_empty();
        match launch {
            Launch::Adapter if policy.metering.is_none() => {
                self.lacks(&RuleKey::OF_CALLS, "nothing reported what the work command called");
            }
            Launch::Adapter => {
                if !witnessed {
                    self.lacks(&[RuleKey::Upstreams], "the work command ran with no witness");
                }
                if !policy.roles.iter().any(|role| role.claimed) {
                    self.lacks(&[RuleKey::RequireEvidence], "the plan binds no model");
                }
            }
            Launch::Prompt(prompt) if !witnessed => {
                let why = format!("step `{}` ran with no witness", prompt.step);
                self.lacks(&[RuleKey::Efforts], &why);
                prompt.effort.iter().for_each(|effort| self.add(Fact::Effort(effort)));
                self.add(Fact::of_host(prompt.upstream.as_deref()));
            }
            Launch::Program(program) if program.ignores_base_urls => {
                self.lacks(
                    &RuleKey::OF_CALLS,
                    "the program may call a provider around the witness",
                );
            }
            Launch::Command { .. } | Launch::Prompt(_) | Launch::Program(_) => {}
        }
    }

    /// Notes what an adapter reports of `call`, and whether anything names its model.
    pub(super) fn call(&mut self, policy: &RunPolicy, call: &Call) {
        if let (Some(served), Some(Evidence::Adapter)) = (&call.served, call.evidence) {
            self.add(Fact::Model(&Name::new(&served.raw)));
            effort_fact(&call.effort).into_iter().for_each(|effort| self.add(effort));
        }
        let is_named = match call.verdict {
            Some(verdict) => verdict != Verdict::Unverified,
            // Where the plan binds, a call with no verdict is a tool's, or reached no model.
            None if policy.role(&call.role).map_or_else(
                || policy.roles.iter().any(|role| role.claimed),
                |role| role.claimed,
            ) =>
            {
                return;
            }
            None => call.served.is_some() || call.spend.tokens == Amount::exactly(0),
        };
        if !is_named {
            let why = format!("a call of `{:.80}` does not show which model answered", call.role);
            self.lacks(&[RuleKey::Models], &why);
        }
        let is_witnessed =
            !policy.witness.is_empty() || policy.role(&call.role).is_some_and(|role| role.program);
        let was_seen = match call.evidence {
            Some(Evidence::Gateway | Evidence::Wire) => true,
            Some(Evidence::Adapter | Evidence::Tool) => false,
            Some(Evidence::Requested) | None => call.requests > 0,
        };
        let spent = call.spend.tokens != Amount::exactly(0);
        if is_witnessed && spent && !was_seen {
            let why = format!("the witness did not see all of a call of `{:.80}`", call.role);
            self.lacks(&[RuleKey::Efforts, RuleKey::Upstreams], &why);
        } else if !is_witnessed && !is_named {
            self.lacks(&[RuleKey::Efforts], "a call does not show its effort");
        }
    }
}
