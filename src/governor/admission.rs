//! Whether a request that the witness holds may be sent.

use super::{
    Fault, Governor, InconsistencyError, NO_LAUNCH,
    budget::{self, Unit},
    ensure,
    launch::{OpenLaunch, Request},
    replies,
};
use crate::{
    gate::{Intent, RequestId},
    model::{Cause, Reason, Spend},
    plan::Mode,
};

/// What to do with a request that fits the plan.
enum Admission {
    Admit,
    /// It would fit if the requests in flight turn out cheaper than their worst case.
    Wait,
    Refuse(Box<Fault>),
}

impl Governor {
    /// How many requests have been admitted and not yet settled.
    pub fn requests_in_flight(&self) -> usize {
        self.launch.as_ref().map_or(0, |launch| launch.in_flight.len())
    }

    /// Whether a request has to wait until others have settled.
    pub fn must_wait(&self, intent: &Intent) -> bool {
        let waits = |launch: &OpenLaunch| {
            let request = launch.place(self.policy(), &self.judge, intent);
            request.is_ok_and(|request| {
                matches!(self.admission(launch, &request, intent), Admission::Wait)
            })
        };
        self.policy().mode() == Some(Mode::Strict)
            && !self.is_halting()
            && self.launch.as_ref().is_some_and(waits)
    }

    fn admission(&self, launch: &OpenLaunch, request: &Request, intent: &Intent) -> Admission {
        let policy = self.policy();
        let so_far = launch.so_far();
        if let Some(fault) = launch
            .reserved
            .as_ref()
            .and_then(|calls| overdrawn(so_far, replies::maxima(policy, calls)))
        {
            return Admission::Refuse(fault.into());
        }
        let mut admission = Admission::Admit;
        for gauge in budget::gauges(&policy.limits, self.settled.spend + so_far) {
            let unit = gauge.unit();
            // A strict adapter with no prices keeps to the dollars that it reserved by its own word.
            let on_its_word =
                unit == Unit::Dollars && request.price.is_none() && launch.reserved.is_some();
            let refusal = if policy.mode() != Some(Mode::Strict) || on_its_word {
                gauge.reached(Cause::ObservedAllowanceExhausted)
            } else if let Some(worst) = unit.of(request.worst_case()).ceiling {
                let held = launch
                    .in_flight
                    .values()
                    .filter_map(|other| unit.of(other.worst_case()).ceiling);
                if gauge.lacks_room(held.fold(worst, u64::saturating_add)).is_some() {
                    admission = Admission::Wait;
                }
                gauge.lacks_room(worst)
            } else {
                Some(unbounded(request, intent, unit))
            };
            if let Some(fault) = refusal {
                return Admission::Refuse(fault.into());
            }
        }
        admission
    }

    pub(super) fn on_requested(
        &mut self,
        id: RequestId,
        intent: &Intent,
    ) -> Result<(), InconsistencyError> {
        ensure(id == self.next_request(), "a request is out of order")?;
        self.requests = id;
        let policy = &self.start.policy;
        let launch = self.launch.as_ref().ok_or(NO_LAUNCH)?;
        let request = match launch.place(policy, &self.judge, intent) {
            Ok(request) => request,
            Err(drift) => {
                self.launch.as_mut().ok_or(NO_LAUNCH)?.refuse(policy, intent, &drift);
                self.raise([Fault::drift(
                    Cause::ModelRequestMismatch,
                    "the witness refused a request for",
                    *drift,
                )]);
                return Ok(());
            }
        };
        let fault = match self.admission(launch, &request, intent) {
            _ if self.is_halting() => None,
            Admission::Admit => {
                let launch = self.launch.as_mut().ok_or(NO_LAUNCH)?;
                launch.admit(policy, &mut self.judge, id, request, intent);
                return Ok(());
            }
            Admission::Wait => {
                return Err(InconsistencyError(
                    "a request is admitted although its worst case does not fit",
                ));
            }
            Admission::Refuse(fault) => Some(*fault),
        };
        self.launch.as_mut().ok_or(NO_LAUNCH)?.turned_away.insert(request.holder);
        self.raise(fault);
        Ok(())
    }
}

fn overdrawn(used: Spend, maxima: Spend) -> Option<Fault> {
    [Unit::Dollars, Unit::Tokens].into_iter().find_map(|unit| {
        let used = unit.of(used).known;
        let most = unit.of(maxima).ceiling.filter(|&most| used > most)?;
        let detail = format!(
            "the adapter reserved {}, has used {} and asks for more",
            unit.show(most),
            unit.show(used)
        );
        Some(Fault::new(Reason::CostAnomaly, Cause::UsageInvalidOrLimit, detail))
    })
}

fn unbounded(request: &Request, intent: &Intent, unit: Unit) -> Fault {
    let model = &intent.model;
    let why = if intent.max_input_tokens.is_none() {
        "it has media, stored content, or a tool that the provider runs".into()
    } else if unit == Unit::Dollars && request.price.is_none() {
        format!("`prices` has no entry for `{model}`")
    } else {
        format!(
            "it does not limit its output, and the price of `{model}` has no `max_output_tokens`"
        )
    };
    Fault::new(
        Reason::CostAnomaly,
        Cause::CostUnknown,
        format!("strict metering refused a request with no worst case: {why}"),
    )
}
