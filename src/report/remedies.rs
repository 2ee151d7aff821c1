//! For each thing that `exec` refused or withheld, the flag that would allow it.

use std::collections::HashMap;

use indexmap::IndexSet;

use super::launches::MOST_NAMES;
use crate::{
    gate::{Effort, Intent, RequestId, Sighting},
    governor::{Event, Fault, Governor},
    model::{Cause, Name, Reason, Thread},
    plan::{Fact, Role, RunPolicy},
    vendors,
};

#[derive(Clone, Debug, Default)]
pub(super) struct Remedies {
    /// What each request that has not ended asked for.
    open: HashMap<RequestId, Intent>,
    /// The request that the last fact was about, and whether that fact was its reply.
    latest: Option<(RequestId, bool)>,
    pub withheld_a_reply: bool,
    pub sentences: IndexSet<String>,
}

impl Remedies {
    pub fn push(&mut self, event: &Event, governor: &Governor) {
        let policy = governor.policy();
        if !policy.is_exec() {
            return;
        }
        let asked = self.latest.and_then(|(id, is_reply)| Some((self.open.get(&id)?, is_reply)));
        let remedy = match (event, asked) {
            (Event::Requested { request, intent, .. }, _) => {
                self.open.insert(*request, (**intent).clone());
                self.latest = Some((*request, false));
                None
            }
            (Event::Observed { sighting, .. }, _) => {
                self.latest = sighting.request.map(|request| (request, true));
                let intent = sighting.request.and_then(|request| self.open.get(&request));
                intent.and_then(|intent| for_an_address(policy, intent, sighting))
            }
            (Event::Settled { request, .. }, _) => self.open.remove(request).and(None),
            (Event::Fault(fault), Some((intent, true))) => {
                self.withheld_a_reply |= fault.drift.is_some();
                for_a_reply(policy, intent, fault)
            }
            (Event::Fault(fault), Some((intent, false))) => {
                self.latest = None;
                for_a_request(policy, intent, fault.cause)
            }
            // A probe is meant to be refused.
            (Event::Denied(denial), Some((intent, false))) => {
                let remedy = for_a_request(policy, intent, denial.cause);
                let remedy = remedy.filter(|_| !intent.is_probe());
                self.open.remove(&denial.request);
                remedy
            }
            _ => None,
        };
        let limit = match event {
            Event::Fault(fault) => {
                for_a_limit(policy, fault.cause, fault.reason == Reason::BudgetExceeded)
            }
            Event::Denied(denial) => for_a_limit(policy, denial.cause, false),
            _ => None,
        };
        self.sentences.extend(remedy.or(limit).filter(|_| self.sentences.len() < MOST_NAMES));
    }
}

/// `--name value`, as a shell takes it.
fn flag(name: &str, value: &str) -> String {
    let is_plain = value.chars().all(|c| c.is_ascii_alphanumeric() || "-_.,:/=@+".contains(c));
    let value = if is_plain { value.into() } else { format!("'{}'", value.replace('\'', r"'\''")) };
    format!("--{name}{}{value}", if value.starts_with('-') { '=' } else { ' ' })
}

/// `remedy`, and what the rules would say to it, if its flag names something that they refuse.
fn under_rules(policy: &RunPolicy, remedy: String, named: &[Fact<'_>]) -> String {
    match named.iter().find_map(|fact| policy.rules.judge(*fact)) {
        Some(breach) => format!("{remedy} The rules must change first: {breach}."),
        None => remedy,
    }
}

fn is_listed(policy: &RunPolicy, name: &Name) -> bool {
    let name = policy.declared(name);
    // A version that is newer than the list is estimated at its family's price.
    name.bare_family().is_some() || vendors::list_price(name).is_some()
}

fn planned(role: &Role) -> impl Iterator<Item = &Name> {
    role.model.iter().chain(&role.further_models)
}

fn for_a_limit(policy: &RunPolicy, cause: Option<Cause>, is_a_cap: bool) -> Option<String> {
    let remedy = match cause {
        Some(Cause::DeadlineExceeded) => "To work for longer, raise --timeout",
        _ if is_a_cap || cause == Some(Cause::ObservedAllowanceExhausted) => {
            "To spend more, raise --budget-usd"
        }
        _ => return None,
    };
    Some(format!("{remedy}{}.", if policy.rules.is_empty() { "" } else { ", if the rules allow" }))
}

fn for_a_request(policy: &RunPolicy, intent: &Intent, cause: Option<Cause>) -> Option<String> {
    let (role, model) = (policy.roles.first()?, &intent.model);
    let alias = |of: &str| flag("identity", &format!("{}={of}", model.raw));
    match cause? {
        Cause::CostUnknown => Some(format!(
            "To cap `{model}`, add `{}`, in dollars per million tokens. If it is another name for a listed model, add `{}`.",
            flag("price", &format!("{}=INPUT,OUTPUT", policy.declared(model).raw)),
            alias("MODEL"),
        )),
        Cause::ModelRequestMismatch => {
            let covers = |it: &Name| policy.declared(it).covers(policy.declared(model));
            if let (Some(effort), Effort::Level(level)) = (&role.effort, &intent.effort)
                && !effort.eq_ignore_ascii_case(level)
                && (role.takes_any_model() || planned(role).any(covers))
            {
                let other = flag("effort", level);
                let remedy =
                    format!("To allow that effort, give `{other}`, or leave out --effort.");
                return Some(under_rules(policy, remedy, &[Fact::Effort(level)]));
            }
            let first = role.model.as_ref()?;
            let allowing = if intent.thread == Thread::Main || intent.thread == Thread::Unattributed
            {
                flag("model", &model.raw)
            } else {
                // A list of helpers takes the place of the tool's usual ones.
                let usual = role.helpers.models.iter().filter(|_| !role.helpers.declared);
                let helpers = usual.filter(|it| !it.covers(model)).chain([model]);
                helpers.map(|it| flag("helper", &it.raw)).collect::<Vec<_>>().join(" ")
            };
            let remedy = match is_listed(policy, model) {
                true => format!("To allow `{model}`, add `{allowing}`."),
                false => format!(
                    "To allow `{model}`, add `{allowing}`. If it is another name for `{first}`, add `{}`.",
                    alias(&first.raw)
                ),
            };
            Some(under_rules(policy, remedy, &[Fact::Model(model)]))
        }
        _ => None,
    }
}

fn for_a_reply(policy: &RunPolicy, intent: &Intent, fault: &Fault) -> Option<String> {
    let (role, asked, identity) = (policy.roles.first()?, &intent.model, fault.identity.as_ref()?);
    let served = Name::new(&identity.served);
    // The name that the price list knows goes on the right, so that it sets the price. A family
    // in the plan would not cover what the name that was asked for becomes.
    let is_alias = (is_listed(policy, &served) || !is_listed(policy, asked))
        && (role.takes_any_model()
            || planned(role).chain(&role.helpers.models).any(|it| it.raw == asked.raw));
    let (name, model) = match is_alias {
        true => (asked, &served),
        false => (&served, &identity.planned),
    };
    let named = [name, model].map(Fact::Model);
    let (name, model) = (&name.raw, &model.raw);
    let flag = flag("identity", &format!("{name}={model}"));
    let remedy = format!("If you know `{name}` to be a name for `{model}`, add `{flag}`.");
    Some(under_rules(policy, remedy, &named))
}

/// A deployment, an ARN, a URL or a path names no model, which leaves the reply unverified.
fn for_an_address(policy: &RunPolicy, intent: &Intent, sighting: &Sighting) -> Option<String> {
    let is_address = |name: &Name| !name.raw.trim().is_empty() && policy.declared(name).is_opaque();
    let (asked, served) = (&intent.model, &sighting.model);
    let is_deployment = intent.deployment
        && policy.declared(asked) == asked
        && policy.roles.first()?.takes_any_model();
    let (address, other) = match is_deployment || is_address(asked) {
        true => (asked, served),
        false => is_address(served).then_some((served, asked))?,
    };
    let model = Some(policy.declared(other)).filter(|other| !other.is_opaque());
    let flag =
        flag("identity", &format!("{}={}", address.raw, model.map_or("MODEL", |it| &it.raw)));
    let remedy = format!("`{address}` does not say which model it is. If you know, add `{flag}`.");
    Some(under_rules(policy, remedy, &[Fact::Model(address)]))
}
