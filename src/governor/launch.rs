//! One launch, from its start until it is booked: its requests, sightings and reports.

use std::collections::BTreeMap;

use super::{
    account::{Account, Holder},
    booking::{self},
    budget::Held,
    fault::{Drift, DriftField, Fault},
    identity::{self, Fit, Judge},
    program::{self, ProgramWork},
    replies,
    sightings::Named,
    tariff::{ListPrices, Tariff},
};
use crate::{
    gate::{Effort, Intent, RequestId, Settlement, Sighting, Tally},
    model::{
        Amount, Cause, Evidence, Name, ReservedCall, Spend, Thread, Tokens, Tool, Usage, UsedCall,
    },
    plan::{Role, RunPolicy},
};

/// What every launch of a run is held to and priced by.
#[derive(Clone, Copy)]
pub(super) struct Terms<'a> {
    pub policy: &'a RunPolicy,
    pub list: &'a ListPrices,
}

#[derive(Clone, Debug)]
pub(super) struct OpenLaunch {
    pub kind: LaunchKind,
    pub ending: Option<Ending>,
    pub accounts: BTreeMap<Holder, Account>,
    in_flight: BTreeMap<RequestId, OpenRequest>,
    /// The sum of what the requests in flight hold of the caps.
    pub held_in_flight: Held,
}

#[derive(Clone, Debug)]
pub(super) enum LaunchKind {
    Adapter(AdapterWork),
    Prompt(PromptWork),
    Program(ProgramWork),
    /// A command step, which is given no way to a model.
    Command,
}

#[derive(Clone, Debug, Default)]
pub(super) struct AdapterWork {
    pub reserved: Option<Vec<ReservedCall>>,
    /// The last usage reply that could not be booked.
    pub unbooked: Vec<UsedCall>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct PromptWork {
    /// The step's index among the policy's roles.
    pub role: usize,
    pub prompt_bytes: u64,
    pub hides_threads: bool,
    /// The host that the tool calls, with or without the witness between them.
    pub upstream: Option<String>,
    pub tally_is_final: bool,
    /// By how much the step's own model's tally last grew.
    pub last_request: Option<Tokens>,
}

/// How a launch's child ended.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ending {
    /// It did its work to the end: nothing failed, and nothing stopped it.
    pub finished: bool,
    pub never_started: bool,
    /// It is known to have changed no file.
    pub unchanged: bool,
}

/// A request that fits the plan.
#[derive(Clone, Debug)]
pub(super) struct OpenRequest {
    pub intent: Intent,
    pub tariff: Tariff,
    /// Nothing known, and at most what the request allows.
    pub worst_case: Spend,
    /// What it holds of the caps while it is in flight.
    pub held: Held,
    role: Option<usize>,
    holder: Holder,
    /// Whether a reply without a model's name leaves the call unverified.
    awaits_name: bool,
    /// The best that fits of what its reply has named: a gateway may speak before the model does.
    named: Option<Named>,
}

impl OpenLaunch {
    pub fn new(kind: LaunchKind, terms: Terms) -> Self {
        let (accounts, in_flight, held_in_flight) = Default::default();
        let mut launch = Self { kind, ending: None, accounts, in_flight, held_in_flight };
        if let Some(index) = launch.step() {
            let tariff = launch.tool_tariff(terms, terms.policy.roles[index].model.as_ref(), None);
            launch.account(Holder::Role(index)).meter.tariff = tariff;
        } else if launch.adapter().is_some() && !terms.policy.witness.is_empty() {
            // For tokens that the adapter reports, should the witness see no request.
            for (index, role) in launch.roles(terms.policy) {
                let tariff = terms.list.tariff(terms.policy, role.model.as_ref(), None, None);
                launch.account(launch.holder(terms.policy, index)).meter.tariff = tariff;
            }
        }
        launch
    }

    /// A prompt step's or a program's index among the policy's roles.
    pub fn step(&self) -> Option<usize> {
        match &self.kind {
            LaunchKind::Prompt(prompt) => Some(prompt.role),
            _ => self.program().map(|program| program.role),
        }
    }

    pub fn program(&self) -> Option<&ProgramWork> {
        if let LaunchKind::Program(program) = &self.kind { Some(program) } else { None }
    }

    pub fn adapter(&self) -> Option<&AdapterWork> {
        if let LaunchKind::Adapter(adapter) = &self.kind { Some(adapter) } else { None }
    }

    pub fn reserved(&self) -> Option<&[ReservedCall]> {
        self.adapter()?.reserved.as_deref()
    }

    pub fn requests_in_flight(&self) -> usize {
        self.in_flight.len()
    }

    pub fn is_in_flight(&self, id: RequestId) -> bool {
        self.in_flight.contains_key(&id)
    }

    pub fn is_probing(&self, id: RequestId) -> bool {
        self.in_flight.get(&id).is_some_and(|request| request.intent.is_probe())
    }

    /// The account of the role at `index`. An adapter's roles share one if they share a model.
    pub fn holder(&self, policy: &RunPolicy, index: usize) -> Holder {
        fn base(role: &Role) -> Option<&str> {
            role.model.as_ref().map(Name::base)
        }
        let role = &policy.roles[index];
        match self.step() {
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
        let step = self.step();
        let roles = policy.roles.iter().enumerate();
        roles.filter(move |(index, role)| step.map_or(role.claimed, |step| step == *index))
    }

    /// The planned model of its roles, unless they have several.
    pub fn only_model<'a>(&self, policy: &'a RunPolicy) -> Option<&'a Name> {
        let mut models = self.roles(policy).filter_map(|(_, role)| role.model.as_ref());
        models.next().filter(|first| models.all(|other| other.raw == first.raw))
    }

    fn tool_tariff(&self, terms: Terms, planned: Option<&Name>, seen: Option<&Name>) -> Tariff {
        let LaunchKind::Prompt(prompt) = &self.kind else { return Tariff::default() };
        terms.list.tariff(terms.policy, planned, seen, prompt.upstream.as_deref())
    }

    /// Gives the list's prices to a step that an earlier release began without them.
    pub fn price_late(&mut self, Terms { policy, list }: Terms) {
        let Some(role) = self.step().map(|step| &policy.roles[step]) else { return };
        let listed = |holder: &Holder| {
            let planned = match holder {
                Holder::Role(_) => role.model.as_ref().filter(|_| role.claimed),
                Holder::Other(name) => role.helpers.models.iter().find(|it| it.base() == name),
                Holder::Anyone | Holder::Further(_) => None,
            };
            list.tariff(policy, planned, None, None)
        };
        for (holder, account) in &mut self.accounts {
            account.meter.price_late(listed(holder));
        }
        for request in self.in_flight.values_mut() {
            request.tariff = request.tariff.or(listed(&request.holder));
        }
    }

    /// Finds the role that a request fits, or says how it differs from the nearest one.
    pub fn place(
        &self,
        terms: Terms,
        judge: &Judge,
        intent: &Intent,
    ) -> Result<OpenRequest, Box<Drift>> {
        let (policy, Intent { model, effort, thread, .. }) = (terms.policy, intent);
        let request =
            |role, holder, planned| Ok(self.request(terms, intent, role, holder, planned));
        let drift = |role, field, planned, reported: &str| {
            let (reported, evidence, thread) = (Some(reported.into()), Evidence::Wire, *thread);
            Err(Box::new(Drift { role, field, planned, reported, evidence, thread }))
        };
        let mut wrong_effort = None;
        for (index, role) in self.roles(policy) {
            let planned = role.model.as_ref().filter(|_| role.claimed);
            let for_helpers = self.program().map_or(*thread, |it| it.helper_thread(*thread));
            let fit = judge.fit(policy, role, model, for_helpers);
            let further = program::further_holder(policy, &self.accounts, role, model, fit);
            // A probe does no work, so it neither pins a family nor answers for the plan.
            let has_helpers = self.program().is_some() && role.helpers.declared;
            let is_probe = (role.tool == Some(Tool::Claude) || has_helpers) && intent.is_probe();
            if is_probe {
                let priced_as = match judge.fit(policy, role, model, Thread::Side) {
                    _ if further.is_some() => Some(None),
                    Fit::Planned => Some(planned),
                    Fit::Helper(helper) => Some(Some(helper)),
                    Fit::Opaque | Fit::Outside => None,
                };
                if let Some(priced_as) = priced_as {
                    return request(Some(index), Holder::Other(model.base().into()), priced_as);
                }
            }
            if let Some(holder) = further {
                if !identity::effort_differs(role, effort, *thread) {
                    return request(Some(index), holder, None);
                }
                wrong_effort = Some(role);
                continue;
            }
            match fit {
                Fit::Helper(helper) => {
                    return request(Some(index), Holder::Other(helper.base().into()), Some(helper));
                }
                Fit::Outside => {}
                // An address that the plan does not name could lead to any model.
                Fit::Opaque if planned.is_none_or(|planned| planned.raw != model.raw) => {}
                _ if identity::effort_differs(role, effort, *thread) => wrong_effort = Some(role),
                _ => return request(Some(index), self.holder(policy, index), planned),
            }
        }
        if let (Some(role), Effort::Level(level)) = (wrong_effort, effort) {
            return drift(role.name.clone(), DriftField::Effort, role.effort.clone(), level);
        }
        let (names, models): (Vec<_>, Vec<_>) = self
            .roles(policy)
            .map(|(_, role)| (role.name.as_str(), judge.planned(role).unwrap_or_default()))
            .unzip();
        if names.is_empty() {
            return request(None, Holder::Anyone, None);
        }
        drift(names.join(" or "), DriftField::Model, Some(models.join(" or ")), &model.raw)
    }

    fn request(
        &self,
        terms: Terms,
        intent: &Intent,
        role: Option<usize>,
        holder: Holder,
        planned: Option<&Name>,
    ) -> OpenRequest {
        let tariff = wire_tariff(terms, &self.kind, intent, planned, &intent.model);
        let worst_case = booking::worst_case(intent, &tariff);
        let history = self.accounts.get(&holder).map(|account| account.meter.wire.history);
        let tokens = history.unwrap_or_default().expected(intent);
        let cost = tariff.reply(Usage { service: intent.service, ..tokens.into() }).amount.booked();
        let expected = Held::of_counts(cost, tokens.total());
        OpenRequest {
            intent: intent.clone(),
            tariff,
            worst_case,
            held: expected.in_flight(worst_case, terms.policy.mode()),
            role,
            holder,
            named: None,
            // Some housekeeping routes, such as compaction, never name a model.
            awaits_name: intent.thread != Thread::Side,
        }
    }

    pub fn admit(&mut self, policy: &RunPolicy, judge: &mut Judge, id: RequestId, it: OpenRequest) {
        let (account, intent) = (self.account(it.holder.clone()), &it.intent);
        account.meter.wire.requests += 1;
        account.meter.tariff = it.tariff;
        if intent.thread != Thread::Side {
            account.seen.sent(&intent.effort);
        }
        if let (Some(index), Holder::Role(_)) = (it.role, &it.holder) {
            judge.pin(policy, &policy.roles[index], &intent.model, intent.thread);
        }
        if let (LaunchKind::Program(program), Holder::Other(_)) = (&mut self.kind, &it.holder) {
            program.helper_led |= intent.thread == Thread::Main && !intent.is_probe();
        }
        self.held_in_flight = self.held_in_flight + it.held;
        self.in_flight.insert(id, it);
    }

    /// Notes a request that fitted the plan and was not sent.
    pub fn turn_away(&mut self, request: OpenRequest) {
        self.account(request.holder).turned_away = true;
    }

    /// Marks as drifted the roles that a request outside the plan could have been for: those that
    /// have had no answer yet, or else all.
    pub fn refuse(&mut self, policy: &RunPolicy, intent: &Intent, drift: &Drift) {
        let meant = |role: &Role| drift.field == DriftField::Model || role.name == drift.role;
        let holders = self.roles(policy).filter(|(_, role)| meant(role));
        let (answered, unanswered): (Vec<_>, Vec<_>) = holders
            .map(|(index, _)| self.holder(policy, index))
            .partition(|holder| self.has_answered(holder));
        for holder in if unanswered.is_empty() { answered } else { unanswered } {
            let seen = &mut self.account(holder).seen;
            // The refused model served nothing, so only the fault names it.
            let served = seen.answer().map_or_else(Name::unnamed, |(_, name)| name.clone());
            seen.drift.get_or_insert((Evidence::Wire, served));
            if drift.field == DriftField::Effort {
                (seen.effort, seen.effort_drifted) = (Some(intent.effort.clone()), true);
            }
        }
    }

    /// Whether a reply has come for `holder`, be it still in flight.
    fn has_answered(&self, holder: &Holder) -> bool {
        self.accounts.get(holder).is_some_and(|account| account.seen.answered())
            || self.in_flight.values().any(|it| it.holder == *holder && it.named.is_some())
    }

    pub fn observe(&mut self, terms: Terms, judge: &mut Judge, it: &Sighting) -> Option<Fault> {
        let (policy, Sighting { model, evidence, thread, .. }) = (terms.policy, it);
        let step = self.step();
        let mut request = it.request.and_then(|id| self.in_flight.get_mut(&id));
        if let Some(request) = &mut request {
            request.awaits_name = false;
        }
        let Some(index) = request.as_ref().map_or(step, |request| request.role) else {
            self.note_fit(Holder::Anyone, it);
            return None;
        };
        let role = &policy.roles[index];
        let helper = request
            .as_ref()
            .filter(|it| matches!(it.holder, Holder::Other(_) | Holder::Further(_)));
        let (asked, helper) =
            helper.map(|request| (request.intent.model.clone(), request.holder.clone())).unzip();
        let is_unexplained =
            request.as_ref().is_some_and(|it| program::is_unexplained(policy, role, &it.intent));
        let fit = match &asked {
            _ if it.rerouted && role.claimed => Fit::Outside,
            Some(asked) if matches!(helper, Some(Holder::Further(_))) => {
                match program::answers(policy, asked, model) {
                    Fit::Outside if is_unexplained => Fit::Opaque,
                    fit => fit,
                }
            }
            Some(asked) => identity::served_as_asked(policy, asked, model),
            // A reply to a request for the planned model cannot pass as a helper's.
            None if request.is_some() => judge.fit(policy, role, model, Thread::Main),
            None => judge.fit(policy, role, model, *thread),
        };
        if let Some(request) =
            request.filter(|_| fit == Fit::Outside || !role.claimed || is_unexplained)
        {
            let served = wire_tariff(terms, &self.kind, &request.intent, None, model);
            request.tariff = served.or(request.tariff);
        }
        let own = self.holder(policy, index);
        match fit {
            Fit::Planned => {
                judge.pin(policy, role, model, *thread);
                let tariff = self.tool_tariff(
                    terms,
                    role.model.as_ref().filter(|_| role.claimed),
                    Some(model),
                );
                let meter = &mut self.account(own.clone()).meter;
                if meter.wire.requests == 0 {
                    meter.tariff = tariff;
                }
                self.note_fit(own, it);
            }
            Fit::Helper(name) => {
                self.note_fit(helper.unwrap_or(Holder::Other(name.base().into())), it)
            }
            Fit::Opaque if *evidence == Evidence::Requested => {}
            Fit::Opaque => {
                self.account(own).seen.opaque.get_or_insert((*evidence, model.clone()));
            }
            Fit::Outside => {
                self.account(own).seen.drift.get_or_insert((*evidence, model.clone()));
                let planned = asked.as_ref().map(Name::to_string).or_else(|| judge.planned(role));
                // A fallback is drift whatever its name.
                let meant = asked.as_ref().or(role.model.as_ref()).filter(|_| !it.rerouted);
                return Some(
                    identity::served_drift(role, planned, it).about_name(policy, model, meant),
                );
            }
        }
        None
    }

    fn note_fit(&mut self, holder: Holder, Sighting { model, evidence, request, .. }: &Sighting) {
        match request.and_then(|id| self.in_flight.get_mut(&id)) {
            Some(OpenRequest { named: Some((best, _)), .. }) if *best >= *evidence => {}
            Some(request) => request.named = Some((*evidence, model.clone())),
            None => self.account(holder).seen.fits(*evidence, model),
        }
    }

    /// Books a request that is in flight. Gives the role that its reply matched, and on what.
    pub fn settle(&mut self, id: RequestId, settlement: Settlement) -> Option<(usize, Evidence)> {
        let request = self.in_flight.remove(&id)?;
        let is_planned = matches!(request.holder, Holder::Role(_));
        self.held_in_flight = self.held_in_flight.less(request.held);
        let account = self.account(request.holder);
        account.meter.settle(&request.intent, &request.tariff, settlement);
        if matches!(settlement, Settlement::Complete(_)) && request.awaits_name {
            account.seen.opaque.get_or_insert((Evidence::Wire, Name::unnamed()));
        }
        let (evidence, name) = request.named?;
        account.seen.fits(evidence, &name);
        Some((request.role.filter(|_| is_planned)?, evidence))
    }

    /// Notes how the child ended, and books whatever is still in flight as broken off.
    pub fn end(&mut self, finished: bool, cause: Option<Cause>, unchanged: bool) {
        let never_started = cause == Some(Cause::StartFailed);
        self.ending = Some(Ending { finished, never_started, unchanged });
        while let Some(&id) = self.in_flight.keys().next() {
            self.settle(id, Settlement::Partial(Usage::NONE));
        }
    }

    /// Replaces what the tool has reported so far. Gives `false` if this is no prompt step.
    pub fn tally(&mut self, terms: Terms, judge: &Judge, tally: &Tally) -> bool {
        let Some(step) = self.step().filter(|_| self.program().is_none()) else { return false };
        let role = &terms.policy.roles[step];
        let own_tokens = |launch: &mut Self| {
            let report = launch.account(Holder::Role(step)).meter.report;
            report.and_then(|report| report.tokens).unwrap_or_default()
        };
        let before = own_tokens(self);
        self.accounts.values_mut().for_each(|account| account.meter.report = None);
        for usage in &tally.models {
            let name = usage.model.as_ref();
            let fit = |name| judge.fit(terms.policy, role, name, Thread::Unattributed);
            let (holder, planned) = match (name.map(fit), name) {
                (Some(Fit::Helper(helper)), _) => {
                    (Holder::Other(helper.base().into()), Some(helper))
                }
                (Some(Fit::Outside), Some(name)) => (Holder::Other(name.base().into()), None),
                _ => (Holder::Role(step), role.model.as_ref().filter(|_| role.claimed)),
            };
            let tariff = name.map(|_| self.tool_tariff(terms, planned, name));
            let meter = &mut self.account(holder).meter;
            meter.tariff = tariff.filter(|_| meter.wire.requests == 0).unwrap_or(meter.tariff);
            meter.report_usage(usage);
        }
        let grown = own_tokens(self).combine(before, u64::saturating_sub);
        if let LaunchKind::Prompt(prompt) = &mut self.kind {
            prompt.tally_is_final = tally.complete;
            prompt.last_request = (grown.all_input() > 0).then_some(grown).or(prompt.last_request);
        }
        true
    }

    /// What is booked so far, leaving out requests in flight.
    pub fn so_far(&self) -> Spend {
        self.accounts.values().map(|account| account.meter.spend()).sum()
    }

    /// What the run's totals count for it until it is booked.
    pub fn pending_spend(&self) -> Spend {
        let so_far = self.so_far();
        let open = |amount: Amount| match amount.booked() {
            0 => Amount::UNKNOWN,
            _ => amount.with_ceiling(None),
        };
        let Some(adapter) = self.adapter() else {
            return Spend { tokens: open(so_far.tokens), cost: open(so_far.cost) };
        };
        let least = so_far.max(replies::admitted(&adapter.unbooked)) + Spend::UNKNOWN;
        let worst = adapter.reserved.as_ref();
        let worst = worst.map_or(Spend::UNKNOWN, |it| it.iter().map(replies::worst_case).sum());
        Spend {
            tokens: least.tokens.with_ceiling(worst.tokens.ceiling),
            cost: least.cost.with_ceiling(worst.cost.ceiling),
        }
    }
}

fn wire_tariff(
    terms: Terms,
    kind: &LaunchKind,
    intent: &Intent,
    planned: Option<&Name>,
    seen: &Name,
) -> Tariff {
    terms.list.tariff(terms.policy, planned, Some(seen), kind.upstream(terms.policy, intent))
}

impl LaunchKind {
    /// The base URL that the witness sends a request to.
    pub fn upstream<'a>(&'a self, policy: &'a RunPolicy, intent: &Intent) -> Option<&'a str> {
        let upstreams = match self {
            Self::Program(it) if policy.witness.is_empty() => &it.launch.upstreams,
            _ => &policy.witness,
        };
        upstreams.get(&intent.format).map(String::as_str)
    }
}
