//! Every launch of a run: whether it may start, what it may send, and its booking.

use std::collections::BTreeMap;

use super::{
    admission::{self, Admission},
    books::Books,
    budget::{self, Gauge, Held, Unit},
    calls::{self, Closing},
    error::{Checked, InconsistencyError, ensure},
    event::{Call, Launch, LaunchId, Totals},
    fault::{DriftField, Fault},
    identity::{self, Judge},
    launch::{AdapterWork, LaunchKind, OpenLaunch, OpenRequest, PromptWork, Terms},
    program::ProgramWork,
    program_call, replies, rules,
    tariff::ListPrices,
    used::{self, Used},
};
use crate::{
    gate::{Intent, RequestId, Settlement, Sighting, Tally},
    model::{Amount, Cause, Reason, ReservedCall, Spend, Thread, Tool, UsedCall},
    plan::{Mode, RunPolicy},
};

const NO_LAUNCH: InconsistencyError = InconsistencyError("it belongs to no open launch");

#[derive(Clone, Debug, Default)]
pub(super) struct Spending {
    /// The launches that are not yet booked.
    pub open: BTreeMap<LaunchId, OpenLaunch>,
    pub launches: u64,
    pub requests: u64,
    /// The calls that are granted for the next launch.
    pub reserved: Option<Vec<ReservedCall>>,
    pub list: ListPrices,
    pub books: Books,
    pub used: Used,
    judge: Judge,
}

/// What became of a request.
pub(super) enum Placed {
    Fits(Box<OpenRequest>),
    /// It does not fit the plan.
    Outside(Box<Fault>),
    /// It fits the plan, and breaks the rules.
    Forbidden(Box<Fault>),
}

impl Spending {
    pub fn terms<'a>(&'a self, policy: &'a RunPolicy) -> Terms<'a> {
        Terms { policy, list: &self.list }
    }

    /// What the run has used, counting a launch that is not yet booked at what is known of it.
    pub fn totals(&self) -> Totals {
        let spenders = self.open.values().filter(|it| !matches!(it.kind, LaunchKind::Command));
        spenders.fold(self.books.totals, |totals, launch| Totals {
            spend: totals.spend + launch.pending_spend(),
            pending: true,
            ..totals
        })
    }

    /// The caps that the next launch is under, before it has used anything.
    pub fn gauges_for<'a>(
        &self,
        policy: &'a RunPolicy,
        step: Option<&str>,
    ) -> impl Iterator<Item = Gauge<'a>> + use<'a> {
        let role = step.and_then(|step| policy.role(step));
        let own = role.and_then(|role| budget::step_gauge(role, Spend::default(), Held::default()));
        self.books.gauges(self.terms(policy), Default::default()).chain(own)
    }

    /// The caps that `launch` is under now, each with what the requests in flight hold of it.
    fn live_gauges<'a>(
        &self,
        policy: &'a RunPolicy,
        launch: &OpenLaunch,
    ) -> impl Iterator<Item = (Gauge<'a>, u64)> + use<'a> {
        let with_held = |spend| (spend, Held::so_far(spend, policy.mode()));
        let all = with_held(self.open.values().map(OpenLaunch::so_far).sum());
        let in_flight = self.open.values().fold(Held::default(), |sum, it| sum + it.held_in_flight);
        let role = launch.step().map(|step| &policy.roles[step]).filter(|role| role.usd.is_some());
        let own = role.and_then(|role| {
            let (used, held) = with_held(launch.so_far());
            Some((budget::step_gauge(role, used, held)?, launch.held_in_flight.dollars?))
        });
        let of_run = self.books.gauges(self.terms(policy), all);
        of_run.map(move |it| (it, in_flight.get(it.unit).unwrap_or(0))).chain(own)
    }

    /// Why `launch` must not start, if there is a reason.
    pub fn obstacle(&self, policy: &RunPolicy, launch: &Launch) -> Option<Fault> {
        if self.reserved.is_some() || matches!(launch, Launch::Command { .. }) {
            return None;
        }
        let cause = Cause::ObservedAllowanceExhausted;
        let reached = self.gauges_for(policy, None).find_map(|gauge| gauge.reached(cause));
        reached
            .or_else(|| rules::obstacle(policy, launch))
            .or_else(|| budget::too_many_calls(&policy.limits, self.books.totals.calls, 1, cause))
    }

    /// What is wrong with the reserve hook's reply.
    pub fn judge_reservation(
        &self,
        policy: &RunPolicy,
        calls: &[ReservedCall],
        problem: Option<String>,
    ) -> Vec<Fault> {
        let cause = Cause::ModelReservationMismatch;
        let listed = calls.iter().map(|call| (call.phase.as_str(), call.model.as_ref()));
        let left_out =
            policy.roles.iter().filter(|role| !calls.iter().any(|call| call.phase == role.name));
        let drift = listed
            .chain(left_out.map(|role| (role.name.as_str(), None)))
            .flat_map(|(phase, model)| identity::adapter_drift(policy, cause, phase, model, true));
        let denied = match problem {
            Some(problem) => {
                let detail = format!("the reserve hook's reply is invalid: {problem}");
                Some(Fault::new(Reason::CostAnomaly, Cause::ReservationDenied, detail))
            }
            None => self.unaffordable(policy, calls),
        };
        drift.chain(denied).collect()
    }

    fn unaffordable(&self, policy: &RunPolicy, calls: &[ReservedCall]) -> Option<Fault> {
        let (maxima, cause) = (replies::maxima(policy, calls), Cause::ReservationDenied);
        let over = self.gauges_for(policy, None).find_map(|gauge| {
            let more = gauge.unit.of(maxima);
            // Tokens that are all spent still leave room for calls that promise to use none.
            let needs_some = gauge.unit == Unit::Dollars || more.exact().is_none();
            gauge.reached(cause).filter(|_| needs_some).or_else(|| gauge.lacks_room(more.known))
        });
        let made = self.books.totals.calls;
        over.or_else(|| budget::too_many_calls(&policy.limits, made, calls.len() as u64, cause))
    }

    pub fn start(&mut self, policy: &RunPolicy, id: LaunchId, launch: &Launch) -> Checked {
        ensure(id == self.launches + 1, "a launch is out of order")?;
        let unbooked = self.open.values().any(|launch| launch.ending.is_some());
        ensure(!unbooked, "a launch starts before the last one is booked")?;
        let needs_reservation =
            *launch == Launch::Adapter && policy.metering.is_some_and(|it| it.reserves);
        let fits = needs_reservation == self.reserved.is_some();
        ensure(fits, "a launch does not fit its reservation")?;
        let role = |step: &str| {
            let role = policy.roles.iter().position(|role| role.name == step);
            let is_program = matches!(launch, Launch::Program(_));
            role.filter(|&role| policy.roles[role].program == is_program)
                .ok_or(InconsistencyError("a step that the plan does not have is launched"))
        };
        let kind = match launch {
            Launch::Adapter => LaunchKind::Adapter(AdapterWork {
                reserved: self.reserved.take(),
                unbooked: vec![],
            }),
            Launch::Command { step } => {
                ensure(
                    policy.role(step).is_none(),
                    "a step with a model is launched with no witness",
                )?;
                LaunchKind::Command
            }
            Launch::Program(launch) => LaunchKind::Program(ProgramWork {
                role: role(&launch.step)?,
                launch: (**launch).clone(),
                asked: false,
                helper_led: false,
            }),
            Launch::Prompt(prompt) => {
                LaunchKind::Prompt(PromptWork {
                    role: role(&prompt.step)?,
                    prompt_bytes: prompt.prompt_bytes,
                    hides_threads: prompt.hides_threads,
                    // Behind the witness, each request is priced at its own upstream.
                    upstream: prompt.upstream.clone().filter(|_| policy.witness.is_empty()),
                    ..PromptWork::default()
                })
            }
        };
        self.launches = id;
        self.used.launch(policy, launch);
        self.open.insert(id, OpenLaunch::new(kind, self.terms(policy)));
        Ok(())
    }

    /// Whether a request has to wait until others have settled.
    pub fn must_wait(&self, policy: &RunPolicy, id: LaunchId, intent: &Intent) -> bool {
        let busy = self.open.values().any(|launch| launch.requests_in_flight() > 0);
        let capped = self.gauges_for(policy, None).next().is_some()
            || policy.roles.iter().any(|role| role.usd.is_some());
        let Some(launch) = self.open.get(&id).filter(|_| busy && capped) else {
            return false;
        };
        let request = launch.place(self.terms(policy), &self.judge, intent);
        request.is_ok_and(|it| matches!(self.admission(policy, id, &it), Admission::Wait))
    }

    /// Numbers a request, and finds the role that it is for. One that is `excused` marks no role
    /// as drifted.
    pub fn place(
        &mut self,
        policy: &RunPolicy,
        id: LaunchId,
        request: RequestId,
        intent: &Intent,
        excused: bool,
    ) -> Checked<Placed> {
        ensure(request == self.requests + 1, "a request is out of order")?;
        self.requests = request;
        let launch = self.open.get_mut(&id).ok_or(NO_LAUNCH)?;
        if let LaunchKind::Program(program) = &mut launch.kind {
            // A probe does no work, so it does not show that the work would pass the witness.
            program.asked |= !intent.is_probe();
        }
        Ok(match launch.place(Terms { policy, list: &self.list }, &self.judge, intent) {
            Ok(request) => {
                match rules::refusal(policy, &request, launch.kind.upstream(policy, intent)) {
                    None => Placed::Fits(request.into()),
                    Some(fault) => {
                        // A program's launch has noted above that it asked, and a side call that is
                        // refused must not show as a helper's work.
                        if launch.program().is_none() && intent.thread != Thread::Side {
                            launch.turn_away(request);
                        }
                        Placed::Forbidden(fault.into())
                    }
                }
            }
            Err(drift) => {
                if !excused {
                    launch.refuse(policy, intent, &drift);
                }
                let how = "the witness refused a request for";
                let meant = launch.only_model(policy).filter(|_| drift.field == DriftField::Model);
                let fault = Fault::drift(Cause::ModelRequestMismatch, how, *drift);
                Placed::Outside(fault.about_name(policy, &intent.model, meant).into())
            }
        })
    }

    pub fn admission(&self, policy: &RunPolicy, id: LaunchId, request: &OpenRequest) -> Admission {
        let launch = &self.open[&id];
        admission::decide(policy, self.live_gauges(policy, launch), launch, request)
    }

    /// Puts a request that has been placed in flight, or notes that it was turned away.
    pub fn let_through(
        &mut self,
        policy: &RunPolicy,
        (id, number, request): (LaunchId, RequestId, OpenRequest),
        admitted: bool,
    ) {
        match self.open.get_mut(&id) {
            Some(launch) if admitted => {
                let upstream = launch.kind.upstream(policy, &request.intent);
                used::request_facts(&request.intent, upstream).for_each(|it| self.used.add(it));
                if !request.intent.is_probe() {
                    self.used.price(policy, &request.intent.model);
                }
                launch.admit(policy, &mut self.judge, number, request);
            }
            Some(launch) => launch.turn_away(request),
            None => {}
        }
    }

    pub fn observe(
        &mut self,
        policy: &RunPolicy,
        id: LaunchId,
        it: &Sighting,
    ) -> Checked<Option<Fault>> {
        let launch = self.open.get_mut(&id).ok_or(NO_LAUNCH)?;
        let expected = it.request.is_none_or(|request| launch.is_in_flight(request));
        ensure(expected, "it answers a request that is not in flight")?;
        used::sighting_fact(it).into_iter().for_each(|fact| self.used.add(fact));
        if !it.request.is_some_and(|request| launch.is_probing(request)) {
            self.used.price(policy, &it.model);
        }
        let drift = launch.observe(Terms { policy, list: &self.list }, &mut self.judge, it);
        let role = launch.step().map_or("the adapter", |step| &policy.roles[step].name);
        Ok(drift.or_else(|| rules::sighted(policy, role, it)))
    }

    pub fn settle(
        &mut self,
        policy: &RunPolicy,
        id: LaunchId,
        request: RequestId,
        settlement: Settlement,
    ) -> Checked<Option<Fault>> {
        let launch = self.open.get_mut(&id).ok_or(NO_LAUNCH)?;
        ensure(launch.is_in_flight(request), "it settles a request that is not in flight")?;
        let matched = launch.settle(request, settlement);
        Ok(matched
            .and_then(|(role, on)| identity::too_weak_a_witness(policy, &policy.roles[role], on)))
    }

    /// Takes a tool's tally, and gives a fault if it has passed a cap and is still at work.
    pub fn tally(
        &mut self,
        policy: &RunPolicy,
        id: LaunchId,
        tally: &Tally,
    ) -> Checked<Option<Fault>> {
        let launch = self.open.get_mut(&id).ok_or(NO_LAUNCH)?;
        let taken = launch.tally(Terms { policy, list: &self.list }, &self.judge, tally);
        ensure(taken, "a tally comes from no prompt step")?;
        if let LaunchKind::Prompt(prompt) = &mut launch.kind
            && policy.roles[prompt.role].tool.is_some_and(Tool::counts_whole_turns)
        {
            // Taken for one request, the sum would double the launch's cost.
            prompt.last_request = None;
        }
        // Final totals are judged when they are booked; the tool is about to end by itself.
        let mut gauges = self.live_gauges(policy, &self.open[&id]).filter(|_| !tally.complete);
        Ok(gauges.find_map(|(gauge, _)| gauge.passed()))
    }

    /// The launch whose child is ending.
    pub fn ending(&mut self, id: LaunchId) -> Checked<&mut OpenLaunch> {
        self.open.get_mut(&id).filter(|launch| launch.ending.is_none()).ok_or(NO_LAUNCH)
    }

    /// Closes a launch whose child has ended, unless its usage hook is yet to reply.
    pub fn close(
        &mut self,
        policy: &RunPolicy,
        id: LaunchId,
        call_id: impl FnOnce(&str) -> String,
    ) -> Option<Closing> {
        if self.open.get(&id)?.adapter().is_some() && policy.metering.is_some() {
            return None;
        }
        let launch = self.open.remove(&id)?;
        match &launch.kind {
            LaunchKind::Prompt(prompt) => {
                let call_id = call_id(&policy.roles[prompt.role].name);
                return Some(calls::close_prompt(policy, &self.judge, launch, call_id));
            }
            LaunchKind::Program(work) => {
                let call_id = call_id(&work.launch.step);
                return Some(program_call::close(policy, &self.judge, launch, call_id));
            }
            // Nothing meters a bare `--exec`, which is not to say that it was free.
            LaunchKind::Adapter(_) => self.books.add_spend(Spend::UNKNOWN, None),
            LaunchKind::Command => {}
        }
        None
    }

    /// Closes an adapter's launch with its usage hook's reply, or gives the faults that keep it open.
    pub fn report_usage(
        &mut self,
        policy: &RunPolicy,
        id: LaunchId,
        prefix: &str,
        calls: &[UsedCall],
        malformed: Option<&str>,
    ) -> Checked<Result<Closing, Vec<Fault>>> {
        let launch = self.open.get_mut(&id).filter(|launch| launch.ending.is_some());
        let Some(LaunchKind::Adapter(adapter)) = launch.map(|launch| &mut launch.kind) else {
            return Err(NO_LAUNCH);
        };
        let drift = calls.iter().flat_map(|call| {
            let (cause, model) = (Cause::ModelUsageMismatch, call.model.as_ref());
            identity::adapter_drift(policy, cause, &call.phase, model, call.executed())
        });
        let reserved = adapter.reserved.as_deref();
        let conflict = replies::conflict(prefix, reserved, &adapter.unbooked, calls);
        let problem = conflict.map(|it| (Cause::UsageObservationConflict, it)).or_else(|| {
            let invalid = || replies::usage_problem(policy, prefix, reserved, calls);
            Some((Cause::UsageInvalidOrLimit, malformed.map(Into::into).or_else(invalid)?))
        });
        let Some((cause, problem)) = problem else {
            let launch = self.open.remove(&id).ok_or(NO_LAUNCH)?;
            let mut closing = calls::close_adapter(policy, launch, calls, prefix);
            closing.faults.splice(..0, drift);
            return Ok(Ok(closing));
        };
        let (before, now) = (replies::admitted(&adapter.unbooked), replies::admitted(calls));
        if cause == Cause::UsageInvalidOrLimit || now.cost.known > before.cost.known {
            adapter.unbooked = calls.to_vec();
        }
        let detail = format!("the usage hook's reply cannot be booked: {problem}");
        Ok(Err(drift.chain([Fault::new(Reason::CostAnomaly, cause, detail)]).collect()))
    }

    /// Adds the faults that booking `closing` will bring. `earlier` are those that stand already.
    pub fn judge_closing(&mut self, policy: &RunPolicy, closing: &mut Closing, earlier: &[Fault]) {
        let Closing { calls, faults, finished, spares_caps, .. } = closing;
        // A run that is halting anyway has a better reason than the gaps that its halt left.
        let quiet = earlier.is_empty();
        if quiet && *finished && !*spares_caps && faults.is_empty() {
            faults.extend(
                calls.iter().filter_map(|call| identity::call_without_evidence(policy, call)),
            );
        }
        let spend: Spend = calls.iter().map(|call| call.spend).sum();
        let held = |sum, call: &Call| sum + Held::of(call.spend, policy.mode());
        let held = calls.iter().fold(Held::default(), held);
        let step = calls.first().and_then(|call| policy.role(&call.role));
        let own = step.and_then(|role| budget::step_gauge(role, spend, held));
        let gauges = self.books.gauges(self.terms(policy), (spend, held));
        let is_news = |fault: &Fault| {
            let said = earlier.iter().any(|earlier| earlier.reason == fault.reason);
            !*spares_caps && (quiet || fault.reason == Reason::BudgetExceeded && !said)
        };
        faults.extend(gauges.chain(own).filter_map(Gauge::passed).filter(is_news));
        let made = self.books.totals.calls.saturating_add(calls.len() as u64);
        faults.extend(budget::too_many_calls(&policy.limits, made, 0, Cause::UsageInvalidOrLimit));
        if let Some(sigma) = policy.metering.and_then(|metering| metering.sigma) {
            faults.extend(self.books.spikes(calls, sigma));
        }
        self.books.last_launch = Default::default();
    }

    /// The most that the facts allow the run to have used.
    pub fn proven_ceiling(&self, policy: &RunPolicy, totals: Totals) -> Spend {
        // Only under strict metering has an adapter promised to keep to what it reserved.
        let promised = policy.mode() == Some(Mode::Strict);
        let derived = self.books.derived + self.open.values().map(OpenLaunch::so_far).sum();
        let bound = |booked: Amount, derived: Amount| {
            let unbounded = !promised && (totals.pending || derived.has_unknown_part());
            booked.max(derived).with_ceiling(booked.max(derived).ceiling.filter(|_| !unbounded))
        };
        Spend {
            tokens: bound(totals.spend.tokens, derived.tokens),
            cost: bound(totals.spend.cost, derived.cost),
        }
    }
}
