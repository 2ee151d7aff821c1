//! One launch, from its start until it is booked: its requests, sightings and tallies.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Drift, Fault, Launch,
    account::{self, Account, Report},
    identity::{self, Fit, Judge},
};
use crate::{
    gate::{Effort, Intent, RequestId, Settlement, Sighting, Tally},
    model::{Amount, Cause, Evidence, Name, Price, ReservedCall, Spend, Thread, Tokens, UsedCall},
    plan::{Role, RunPolicy},
};

/// Whose usage an account holds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Holder {
    /// A planned model, by the index of the first role that has it.
    Role(usize),
    /// Any model, for an adapter whose plan claims nothing.
    Anyone,
    /// A helper, or a model outside the plan, by its reduced name.
    Other(String),
    /// An adapter's calls that use no model.
    Tools,
}

#[derive(Clone, Debug)]
pub(super) struct OpenLaunch {
    pub number: u64,
    pub launch: Launch,
    /// A prompt step's index among the policy's roles.
    pub step: Option<usize>,
    pub reserved: Option<Vec<ReservedCall>>,
    /// The last usage reply that could not be booked.
    pub unsettled: Vec<UsedCall>,
    pub ended: Option<(i32, Option<Cause>)>,
    pub tally_complete: bool,
    pub accounts: BTreeMap<Holder, Account>,
    pub in_flight: BTreeMap<RequestId, Request>,
    /// Those whose request fitted the plan but was not let through.
    pub turned_away: BTreeSet<Holder>,
}

/// A request that fits the plan.
#[derive(Clone, Debug)]
pub(super) struct Request {
    role: Option<usize>,
    pub holder: Holder,
    asked: Name,
    /// Whether a reply without a model's name leaves the call unverified.
    awaits_name: bool,
    pub price: Option<Price>,
    max_input: Option<u64>,
    max_output: Option<u64>,
}

impl Request {
    /// Nothing known, and at most what the request allows.
    pub fn worst_case(&self) -> Spend {
        let max_output = self.max_output.or(self.price.and_then(|price| price.max_output_tokens));
        let bounds = self.max_input.zip(max_output);
        let cost = bounds
            .zip(self.price)
            .map(|((input, output), price)| account::worst_case(&price, input, output));
        let tokens = bounds.map(|(input, output)| input.saturating_add(output));
        Spend { tokens: Amount::between(0, tokens), cost: Amount::between(0, cost) }
    }
}

impl OpenLaunch {
    pub fn new(
        number: u64,
        launch: Launch,
        step: Option<usize>,
        reserved: Option<Vec<ReservedCall>>,
    ) -> Self {
        let (accounts, in_flight, unsettled, turned_away) = Default::default();
        Self {
            number,
            launch,
            step,
            reserved,
            unsettled,
            ended: None,
            tally_complete: false,
            accounts,
            in_flight,
            turned_away,
        }
    }

    /// The account of the role at `index`. An adapter's roles share one if they share a model.
    pub fn holder(&self, policy: &RunPolicy, index: usize) -> Holder {
        let base = |role: &'_ Role| role.model.as_ref().map(|model| model.base().to_owned());
        let role = &policy.roles[index];
        match self.step {
            Some(step) => Holder::Role(step),
            None if !role.claimed => Holder::Anyone,
            None => Holder::Role(
                policy.roles.iter().position(|other| base(other) == base(role)).unwrap_or(index),
            ),
        }
    }

    pub fn account(&mut self, holder: Holder) -> &mut Account {
        self.accounts.entry(holder).or_default()
    }

    /// The roles that this launch works for.
    fn roles<'a>(
        &self,
        policy: &'a RunPolicy,
    ) -> impl Iterator<Item = (usize, &'a Role)> + use<'a> {
        let step = self.step;
        policy
            .roles
            .iter()
            .enumerate()
            .filter(move |(index, role)| step.map_or(role.claimed, |step| step == *index))
    }

    /// Finds the role that a request fits, or says how it differs from the nearest one.
    pub fn place(
        &self,
        policy: &RunPolicy,
        judge: &Judge,
        intent: &Intent,
    ) -> Result<Request, Box<Drift>> {
        let Intent { model, effort, thread, .. } = intent;
        let request = |role, holder, planned| Request {
            role,
            holder,
            asked: model.clone(),
            // Some housekeeping routes, such as compaction, never name a model.
            awaits_name: *thread != Thread::Side,
            price: account::price(policy, planned, Some(model)),
            max_input: intent.max_input_tokens,
            max_output: intent.max_output_tokens,
        };
        let drift = |role: String, field: &str, planned, reported: &str| {
            let (field, reported) = (field.into(), Some(reported.into()));
            Box::new(Drift {
                role,
                field,
                planned,
                reported,
                evidence: Evidence::Wire,
                thread: *thread,
            })
        };
        let mut wrong_effort = None;
        for (index, role) in self.roles(policy) {
            let planned = role.model.as_ref().filter(|_| role.claimed);
            match judge.fit(policy, role, model, *thread) {
                Fit::Helper(helper) => {
                    return Ok(request(
                        Some(index),
                        Holder::Other(helper.base().into()),
                        Some(helper),
                    ));
                }
                Fit::Outside => {}
                // An address that the plan does not name could lead to any model.
                Fit::Opaque if planned.is_none_or(|planned| planned.raw != model.raw) => {}
                _ if identity::effort_differs(role, effort, *thread) => wrong_effort = Some(role),
                _ => return Ok(request(Some(index), self.holder(policy, index), planned)),
            }
        }
        if let (Some(role), Effort::Level(level)) = (wrong_effort, effort) {
            return Err(drift(role.name.clone(), "effort", role.effort.clone(), level));
        }
        let (names, models): (Vec<_>, Vec<_>) = self
            .roles(policy)
            .map(|(_, role)| (role.name.as_str(), judge.planned(role).unwrap_or_default()))
            .unzip();
        if names.is_empty() {
            return Ok(request(None, Holder::Anyone, None));
        }
        Err(drift(names.join(" or "), "model", Some(models.join(" or ")), &model.raw))
    }

    pub fn admit(
        &mut self,
        policy: &RunPolicy,
        judge: &mut Judge,
        id: RequestId,
        request: Request,
        intent: &Intent,
    ) {
        let account = self.account(request.holder.clone());
        account.wire.requests += 1;
        if intent.thread != Thread::Side {
            account.seen.sent(&intent.effort);
        }
        if let (Some(index), Holder::Role(_)) = (request.role, &request.holder) {
            judge.pin(policy, &policy.roles[index], &intent.model, intent.thread);
        }
        self.in_flight.insert(id, request);
    }

    /// Lays a refused request to the roles that it could have been meant for: those that have had
    /// no answer yet, or else all.
    pub fn refuse(&mut self, policy: &RunPolicy, intent: &Intent, drift: &Drift) {
        let meant = |role: &Role| drift.field == "model" || role.name == drift.role;
        let holders = self.roles(policy).filter(|(_, role)| meant(role));
        let (answered, unanswered): (Vec<_>, Vec<_>) = holders
            .map(|(index, _)| self.holder(policy, index))
            .partition(|holder| self.accounts.get(holder).is_some_and(|its| its.seen.answered()));
        for holder in if unanswered.is_empty() { answered } else { unanswered } {
            let seen = &mut self.account(holder).seen;
            // The refused model served nothing, so only the fault names it.
            let served = seen.fitting.clone().filter(|_| seen.answered());
            let served = served.map_or_else(Name::unnamed, |(_, name)| name);
            seen.drift.get_or_insert((Evidence::Wire, served));
            if drift.field == "effort" {
                (seen.effort, seen.effort_drifted) = (Some(intent.effort.clone()), true);
            }
        }
    }

    pub fn observe(
        &mut self,
        policy: &RunPolicy,
        judge: &mut Judge,
        sighting: &Sighting,
    ) -> Option<Fault> {
        let Sighting { model, evidence, thread, .. } = sighting;
        let mut request = sighting.request.and_then(|id| self.in_flight.get_mut(&id));
        if let Some(request) = &mut request {
            request.awaits_name = false;
        }
        let Some(index) = request.as_ref().map_or(self.step, |request| request.role) else {
            self.account(Holder::Anyone).seen.fits(*evidence, model);
            return None;
        };
        let role = &policy.roles[index];
        let helper = request.as_ref().filter(|request| matches!(request.holder, Holder::Other(_)));
        let (asked, helper) =
            helper.map(|request| (request.asked.clone(), request.holder.clone())).unzip();
        let fit = match &asked {
            _ if sighting.rerouted && role.claimed => Fit::Outside,
            Some(asked) => served_as_asked(policy, asked, model),
            // A reply to a request for the planned model cannot pass as a helper's.
            None if request.is_some() => judge.fit(policy, role, model, Thread::Main),
            None => judge.fit(policy, role, model, *thread),
        };
        if let (Some(request), Fit::Outside) = (request, fit) {
            request.price = account::price(policy, None, Some(model)).or(request.price);
        }
        let own = self.holder(policy, index);
        match fit {
            Fit::Planned => {
                judge.pin(policy, role, model, *thread);
                self.account(own).seen.fits(*evidence, model);
            }
            Fit::Helper(name) => {
                self.account(helper.unwrap_or(Holder::Other(name.base().into())))
                    .seen
                    .fits(*evidence, model);
            }
            Fit::Opaque if *evidence == Evidence::Requested => {}
            Fit::Opaque => {
                _ = self.account(own).seen.opaque.get_or_insert((*evidence, model.clone()))
            }
            Fit::Outside => {
                self.account(own).seen.drift.get_or_insert((*evidence, model.clone()));
                let planned = asked.map(|asked| asked.raw).or_else(|| judge.planned(role));
                return Some(served_drift(role, planned, sighting));
            }
        }
        None
    }

    /// Books a request. Gives `false` if it is not in flight.
    pub fn settle(&mut self, id: RequestId, settlement: Settlement) -> bool {
        let Some(request) = self.in_flight.remove(&id) else { return false };
        let (tokens, complete) = match settlement {
            Settlement::Complete(usage) | Settlement::Failed(usage) => (usage.tokens, true),
            Settlement::Partial(usage) => (usage.tokens, false),
            Settlement::Rejected(_) | Settlement::Unsent => return true,
        };
        let worst = request.worst_case();
        let bounded = |amount: Amount, worst: Amount| match amount.exact() {
            Some(_) if complete => amount,
            _ => Amount::between(amount.known, worst.ceiling),
        };
        let account = self.account(request.holder);
        account.wire.tokens += tokens;
        account.wire.unpriced |= request.price.is_none();
        account.wire.spend = account.wire.spend
            + Spend {
                tokens: bounded(Amount::exactly(tokens.total()), worst.tokens),
                cost: request
                    .price
                    .map(|price| bounded(account::cost(&price, tokens), worst.cost))
                    .unwrap_or_default(),
            };
        if complete && request.awaits_name {
            account.seen.opaque.get_or_insert((Evidence::Wire, Name::unnamed()));
        }
        true
    }

    /// Books whatever is still in flight as broken off.
    pub fn cut_off(&mut self) {
        while let Some(&id) = self.in_flight.keys().next() {
            self.settle(id, Settlement::Partial(Tokens::default().into()));
        }
    }

    /// Replaces what the tool has reported so far.
    pub fn tally(&mut self, policy: &RunPolicy, judge: &Judge, step: usize, tally: &Tally) {
        let role = &policy.roles[step];
        self.tally_complete = tally.complete;
        self.accounts.values_mut().for_each(|account| account.report = None);
        for usage in &tally.models {
            let name = usage.model.as_ref();
            let fit = name
                .map_or(Fit::Planned, |name| judge.fit(policy, role, name, Thread::Unattributed));
            let (holder, planned) = match (fit, name) {
                (Fit::Helper(helper), _) => (Holder::Other(helper.base().into()), Some(helper)),
                (Fit::Outside, Some(name)) => (Holder::Other(name.base().into()), None),
                _ => (Holder::Role(step), role.model.as_ref().filter(|_| role.claimed)),
            };
            let priced = account::price(policy, planned, name)
                .map(|price| account::cost(&price, usage.tokens));
            let (cost, estimated) = match (priced, usage.estimate) {
                (Some(priced), _) if priced.exact().is_some() => (priced, false),
                _ if usage.tokens.total() == 0 && usage.estimate.is_none() => {
                    (Amount::default(), false)
                }
                // A tool that has no price for a model estimates 0.
                (priced, Some(estimate)) if estimate.0 > 0 || usage.tokens.total() == 0 => {
                    (Amount::exactly(estimate.0.max(priced.unwrap_or_default().known)), true)
                }
                (priced, _) => (priced.unwrap_or(Amount::UNKNOWN), false),
            };
            let report: &mut Report = self.account(holder).report.get_or_insert_default();
            let mut spend = Spend { tokens: Amount::exactly(usage.tokens.total()), cost };
            if !tally.complete {
                spend = spend + Spend::UNKNOWN;
            }
            report.spend = report.spend + spend;
            report.estimated |= estimated;
            *report.tokens.get_or_insert_default() += usage.tokens;
        }
    }

    /// What counts against a cap while the launch still runs, leaving out requests in flight.
    pub fn so_far(&self) -> Spend {
        self.accounts.values().map(Account::so_far).sum()
    }
}

/// A helper must be served by the model that it asked for.
fn served_as_asked<'a>(policy: &RunPolicy, asked: &'a Name, served: &Name) -> Fit<'a> {
    let served = policy.declared(served);
    if served.is_opaque() {
        Fit::Opaque
    } else if policy.declared(asked).any_snapshot().covers(served) {
        Fit::Helper(asked)
    } else {
        Fit::Outside
    }
}

fn served_drift(role: &Role, planned: Option<String>, sighting: &Sighting) -> Fault {
    let how = match sighting.evidence {
        _ if sighting.rerouted => "the tool switched to",
        Evidence::Requested if sighting.thread == Thread::Unattributed => "the tool also called",
        Evidence::Requested => "the tool started",
        Evidence::Adapter | Evidence::Tool => "the tool reported",
        Evidence::Gateway => "the gateway sent it to",
        Evidence::Wire => "the provider served",
    };
    let drift = Drift {
        role: role.name.clone(),
        field: "model".into(),
        planned,
        reported: Some(sighting.model.raw.clone()),
        evidence: sighting.evidence,
        thread: sighting.thread,
    };
    Fault::drift(Cause::ModelUsageMismatch, how, drift)
}
