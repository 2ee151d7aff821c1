//! What may be spent next, and the booking of what was.

use std::collections::BTreeMap;

use super::{
    Event, Fault, Governor, InconsistencyError, Launch, NO_LAUNCH, Totals,
    budget::{self, Unit},
    calls::{self, Closing},
    ensure, identity,
    launch::OpenLaunch,
    replies,
};
use crate::{
    gate::Tally,
    model::{Amount, Cause, Micros, Reason, ReservedCall, Spend, UsedCall, call_id_prefix},
};

impl Governor {
    /// What the run has used, counting a launch that is not yet booked at what is known of it.
    pub fn totals(&self) -> Totals {
        let Some(launch) =
            self.launch.as_ref().filter(|launch| !matches!(launch.launch, Launch::Command { .. }))
        else {
            return self.settled;
        };
        let known = launch.so_far().max(replies::admitted(&launch.unsettled));
        let worst = launch
            .reserved
            .as_ref()
            .map_or(Spend::UNKNOWN, |calls| calls.iter().map(replies::worst_case).sum());
        let open = |unit: Unit| Amount::between(unit.of(known).known, unit.of(worst).ceiling);
        let spend =
            self.settled.spend + Spend { tokens: open(Unit::Tokens), cost: open(Unit::Dollars) };
        Totals { spend, pending: true, ..self.settled }
    }

    /// The most that the facts allow the run to have used. A reader takes an earlier release's
    /// bookings as they are recorded, so this can be more than the totals say.
    pub fn proven_ceiling(&self) -> Spend {
        self.totals().spend
    }

    /// What is booked, leaving out a launch that is not.
    pub fn settled(&self) -> Totals {
        self.settled
    }

    /// What is left of the dollar cap.
    pub fn dollars_left(&self) -> Option<Micros> {
        self.left(Unit::Dollars).map(Micros)
    }

    /// The most that the next launch can spend: its reservation, or else all that the caps leave.
    pub fn next_worst_case(&self) -> Spend {
        match &self.reserved {
            Some(calls) => replies::maxima(self.policy(), calls),
            None => Spend {
                tokens: Amount::between(0, self.left(Unit::Tokens)),
                cost: Amount::between(0, self.left(Unit::Dollars)),
            },
        }
    }

    fn left(&self, unit: Unit) -> Option<u64> {
        let mut gauges = budget::gauges(&self.policy().limits, self.settled.spend);
        gauges.find(|gauge| gauge.unit() == unit).map(|gauge| gauge.left())
    }

    /// Whether an amount that nothing bounds is booked against a cap, which no resume can mend.
    pub fn cannot_keep_its_caps(&self) -> bool {
        let mut passed = budget::gauges(&self.policy().limits, self.settled.spend)
            .filter_map(|gauge| gauge.passed());
        passed.any(|fault| fault.cause == Some(Cause::CostUnknown))
    }

    /// Why `launch` must not start, if there is a reason.
    pub fn obstacle_to_launch(&self, launch: &Launch) -> Option<Fault> {
        if self.reserved.is_some() || matches!(launch, Launch::Command { .. }) {
            return None;
        }
        let (limits, cause) = (&self.policy().limits, Cause::ObservedAllowanceExhausted);
        budget::gauges(limits, self.settled.spend)
            .find_map(|gauge| gauge.reached(cause))
            .or_else(|| budget::too_many_calls(limits, self.settled.calls, 1, cause))
    }

    pub(super) fn on_reserved(
        &mut self,
        calls: &[ReservedCall],
        enforced: bool,
        malformed: Option<&str>,
    ) {
        let (policy, cause) = (self.policy(), Cause::ModelReservationMismatch);
        let listed = calls.iter().map(|call| (call.phase.as_str(), call.model.as_ref()));
        let left_out =
            policy.roles.iter().filter(|role| !calls.iter().any(|call| call.phase == role.name));
        let mut faults: Vec<_> = listed
            .chain(left_out.map(|role| (role.name.as_str(), None)))
            .flat_map(|(phase, model)| identity::adapter_drift(policy, cause, phase, model, true))
            .collect();
        let problem = malformed
            .map(Into::into)
            .or_else(|| replies::reservation_problem(policy, &self.prefix(), calls, enforced));
        faults.extend(match problem {
            Some(problem) => {
                let detail = format!("the reserve hook's reply is invalid: {problem}");
                Some(Fault::new(Reason::CostAnomaly, Cause::ReservationDenied, detail))
            }
            None => self.unaffordable(calls),
        });
        self.reserved = faults.is_empty().then(|| calls.to_vec());
        self.raise(faults);
    }

    fn unaffordable(&self, calls: &[ReservedCall]) -> Option<Fault> {
        let (limits, cause) = (&self.policy().limits, Cause::ReservationDenied);
        let maxima = replies::maxima(self.policy(), calls);
        let over = budget::gauges(limits, self.settled.spend).find_map(|gauge| {
            let more = gauge.unit().of(maxima);
            // Tokens that are all spent still leave room for calls that promise to use none.
            let needs_some = gauge.unit() == Unit::Dollars || more.exact().is_none();
            gauge.reached(cause).filter(|_| needs_some).or_else(|| gauge.lacks_room(more.known))
        });
        over.or_else(|| {
            budget::too_many_calls(limits, self.settled.calls, calls.len() as u64, cause)
        })
    }

    pub(super) fn on_launch_started(&mut self, launch: &Launch) -> Result<(), InconsistencyError> {
        let policy = self.policy();
        ensure(self.launch.is_none(), "a launch starts before the last one is booked")?;
        ensure(
            !self.is_halting() && self.obstacle_to_launch(launch).is_none(),
            "a launch starts although the run must halt",
        )?;
        let needs_reservation =
            *launch == Launch::Adapter && policy.metering.is_some_and(|metering| metering.reserves);
        ensure(
            needs_reservation == self.reserved.is_some(),
            "a launch does not fit its reservation",
        )?;
        let step =
            match launch {
                Launch::Prompt(prompt) => {
                    let index = policy.roles.iter().position(|role| role.name == prompt.step);
                    Some(index.ok_or(InconsistencyError(
                        "a step that the plan does not have is launched",
                    ))?)
                }
                Launch::Adapter | Launch::Command { .. } => None,
            };
        let writing = step.is_some_and(|step| policy.roles[step].writes);
        let iteration = self.open_iteration()?;
        (iteration.launched, iteration.writing) = (true, writing);
        self.launches += 1;
        self.launch =
            Some(OpenLaunch::new(self.launches, launch.clone(), step, self.reserved.take()));
        Ok(())
    }

    pub(super) fn on_tallied(&mut self, tally: &Tally) -> Result<(), InconsistencyError> {
        let launch = self.launch.as_mut().ok_or(NO_LAUNCH)?;
        let step = launch.step.ok_or(InconsistencyError("a tally comes from no prompt step"))?;
        launch.tally(&self.start.policy, &self.judge, step, tally);
        let used = self.settled.spend + launch.so_far();
        // Final totals are judged when they are booked; the tool is about to end by itself.
        if !tally.complete && !self.is_halting() {
            self.raise(
                budget::gauges(&self.policy().limits, used).find_map(|gauge| gauge.passed()),
            );
        }
        Ok(())
    }

    pub(super) fn on_launch_ended(
        &mut self,
        exit: i32,
        cause: Option<Cause>,
    ) -> Result<(), InconsistencyError> {
        let mut launch =
            self.launch.take().filter(|launch| launch.ended.is_none()).ok_or(NO_LAUNCH)?;
        launch.ended = Some((exit, cause));
        launch.cut_off();
        match (&launch.launch, launch.step) {
            (Launch::Prompt(prompt), Some(step)) => {
                let id = self.step_call_id(&prompt.step, launch.number);
                self.book(calls::close_step(
                    self.policy(),
                    &self.judge,
                    launch,
                    step,
                    id,
                    self.is_halting(),
                ));
            }
            (Launch::Adapter, _) if self.policy().metering.is_some() => self.launch = Some(launch),
            // Nothing meters a bare `--exec`, which is not to say that it was free.
            (Launch::Adapter, _) => self.settled.spend = self.settled.spend + Spend::UNKNOWN,
            _ => {}
        }
        Ok(())
    }

    pub(super) fn on_usage(
        &mut self,
        calls: &[UsedCall],
        malformed: Option<&str>,
    ) -> Result<(), InconsistencyError> {
        let mut launch =
            self.launch.take().filter(|launch| launch.ended.is_some()).ok_or(NO_LAUNCH)?;
        let (policy, prefix) = (self.policy(), self.prefix());
        let drift: Vec<_> = calls
            .iter()
            .flat_map(|call| {
                identity::adapter_drift(
                    policy,
                    Cause::ModelUsageMismatch,
                    &call.phase,
                    call.model.as_ref(),
                    call.executed(),
                )
            })
            .collect();
        let conflict =
            replies::conflict(&prefix, launch.reserved.as_deref(), &launch.unsettled, calls);
        let invalid = || {
            malformed.map(Into::into).or_else(|| {
                replies::usage_problem(policy, &prefix, launch.reserved.as_deref(), calls)
            })
        };
        let (cause, problem) = match conflict {
            Some(conflict) => (Cause::UsageObservationConflict, conflict),
            None => match invalid() {
                Some(problem) => (Cause::UsageInvalidOrLimit, problem),
                None => {
                    let mut closing = calls::close_adapter(policy, launch, calls, &prefix);
                    closing.faults.splice(..0, drift);
                    self.book(closing);
                    return Ok(());
                }
            },
        };
        let (before, now) = (replies::admitted(&launch.unsettled), replies::admitted(calls));
        if cause == Cause::UsageInvalidOrLimit || now.cost.known > before.cost.known {
            launch.unsettled = calls.to_vec();
        }
        self.launch = Some(launch);
        self.raise(drift);
        self.raise([Fault::new(
            Reason::CostAnomaly,
            cause,
            format!("the usage hook's reply cannot be booked: {problem}"),
        )]);
        Ok(())
    }

    fn book(&mut self, Closing { calls, mut faults }: Closing) {
        let policy = &self.start.policy;
        // A run that is halting anyway has a better reason than the gaps that its halt left.
        let quiet = self.faults.is_empty();
        if quiet && faults.is_empty() {
            faults.extend(calls.iter().filter_map(|call| calls::missing_evidence(policy, call)));
        }
        let mut costs = BTreeMap::<&str, Amount>::new();
        for call in &calls {
            self.settled.calls = self.settled.calls.saturating_add(1);
            self.settled.spend = self.settled.spend + call.spend;
            if let Some(index) = policy.roles.iter().position(|role| role.name == call.role) {
                self.role_verdicts[index].add(call);
            }
            let cost = costs.entry(&call.role).or_default();
            *cost = *cost + call.spend.cost;
        }
        let said = |fault: &Fault| self.faults.iter().any(|earlier| earlier.reason == fault.reason);
        let over =
            budget::gauges(&policy.limits, self.settled.spend).filter_map(|gauge| gauge.passed());
        faults.extend(
            over.filter(|fault| quiet || fault.reason == Reason::BudgetExceeded && !said(fault)),
        );
        faults.extend(budget::too_many_calls(
            &policy.limits,
            self.settled.calls,
            0,
            Cause::UsageInvalidOrLimit,
        ));
        if let Some(sigma) = policy.metering.and_then(|metering| metering.sigma) {
            let known = costs.iter().filter_map(|(role, cost)| Some((role, cost.exact()?)));
            faults.extend(known.filter_map(|(role, cost)| self.spikes.add(role, cost, sigma)));
        }
        self.last_booked = calls.iter().map(|call| call.spend).sum();
        self.owed.extend(calls.into_iter().map(|call| Event::CallEnded(call.into())));
        self.raise(faults);
    }

    /// The id of the call that a prompt step makes in the launch with this `number`.
    pub fn step_call_id(&self, step: &str, number: u64) -> String {
        format!("{}/{:06}/{step}/{number}", self.start.run_id, self.iteration)
    }

    pub(super) fn prefix(&self) -> String {
        call_id_prefix(&self.start.run_id, self.iteration)
    }
}
