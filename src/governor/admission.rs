//! Whether a request that fits the plan may be sent.

use super::{
    budget::{Gauge, Unit},
    fault::Fault,
    launch::{OpenLaunch, OpenRequest},
    replies,
};
use crate::{
    model::{Cause, Reason, Tokens},
    plan::{Mode, RunPolicy},
};

pub(super) enum Admission {
    Admit,
    /// It would fit if the requests in flight turn out cheaper than what they hold.
    Wait,
    Refuse(Box<Fault>),
}

/// Decides on a request. Each gauge comes with what other requests in flight hold of it.
pub(super) fn decide<'a>(
    policy: &RunPolicy,
    gauges: impl Iterator<Item = (Gauge<'a>, u64)>,
    launch: &OpenLaunch,
    request: &OpenRequest,
) -> Admission {
    if let Some(fault) = overdrawn(policy, launch, request) {
        return Admission::Refuse(fault.into());
    }
    let mut admission = Admission::Admit;
    for (gauge, in_flight) in gauges {
        let (unit, own) = (gauge.unit, request.held.get(gauge.unit).unwrap_or(0));
        // An adapter with no prices keeps to the dollars that it reserved by its own word.
        let on_its_word =
            unit == Unit::Dollars && !request.tariff.is_declared() && launch.reserved().is_some();
        let refusal = if policy.mode() != Some(Mode::Strict) || on_its_word {
            gauge.reached(Cause::ObservedAllowanceExhausted)
        } else if unit.of(request.worst_case).ceiling.is_some() {
            gauge.lacks_room(own)
        } else {
            Some(no_worst_case(request))
        };
        let lacks_price = || unpriced(launch, request).filter(|_| unit == Unit::Dollars);
        if let Some(fault) = refusal.or_else(lacks_price) {
            return Admission::Refuse(fault.into());
        }
        if in_flight > 0 && !gauge.has_room(in_flight.saturating_add(own)) {
            admission = Admission::Wait;
        }
    }
    admission
}

/// A fault if an adapter asks for more after using all that it reserved.
fn overdrawn(policy: &RunPolicy, launch: &OpenLaunch, request: &OpenRequest) -> Option<Fault> {
    let (maxima, so_far) = (replies::maxima(policy, launch.reserved()?), launch.so_far());
    // The adapter's own figure will replace what the list says.
    let dollars = request.tariff.is_declared().then_some(Unit::Dollars);
    dollars.into_iter().chain([Unit::Tokens]).find_map(|unit| {
        let used = unit.of(so_far).known;
        let most = unit.of(maxima).ceiling.filter(|&most| used > most)?;
        let (most, used) = (unit.show(most), unit.show(used));
        let detail = format!("the adapter reserved {most}, has used {used} and asks for more");
        Some(Fault::new(Reason::CostAnomaly, Cause::UsageInvalidOrLimit, detail))
    })
}

fn no_worst_case(OpenRequest { intent, tariff, .. }: &OpenRequest) -> Fault {
    let model = &intent.model;
    let why = if intent.provider_tools {
        "it offers a tool that the provider runs".into()
    } else if intent.max_input_tokens.or(tariff.context_window()).is_none() {
        format!(
            "it has media or stored content, and the price of `{model}` has no `context_window`"
        )
    } else if intent.max_output_tokens.or(tariff.max_output()).is_none() {
        format!(
            "it does not limit its output, and the price of `{model}` has no `max_output_tokens`"
        )
    } else if !tariff.is_firm() {
        format!("`prices` has no entry for `{model}`")
    } else {
        format!(
            "it asks for a faster service or a one-hour cache, and the price of `{model}` has no rate for that"
        )
    };
    let detail = format!("strict metering refused a request with no worst case: {why}");
    Fault::new(Reason::CostAnomaly, Cause::CostUnknown, detail)
}

/// A fault if nothing can put a price on a program's request. No report of its own will follow.
fn unpriced(launch: &OpenLaunch, request: &OpenRequest) -> Option<Fault> {
    launch.program()?;
    let some = Tokens { input: 1, output: 1, ..Tokens::default() };
    request.tariff.reply(some.into()).amount.has_unknown_part().then(|| {
        let model = &request.intent.model;
        let detail = format!("no price is known for `{model}`, so a dollar cap cannot be kept");
        Fault::new(Reason::CostAnomaly, Cause::CostUnknown, detail)
    })
}
