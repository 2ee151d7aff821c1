//! The rules that an adapter's reserve and usage replies must keep.

use std::collections::{HashMap, HashSet};

use crate::{
    model::{Amount, CallStatus, ReservedCall, Spend, UsedCall},
    plan::{Mode, RunPolicy},
};

/// What is wrong with a reservation, if anything.
pub(super) fn reservation_problem(
    policy: &RunPolicy,
    prefix: &str,
    calls: &[ReservedCall],
    enforced: bool,
) -> Option<String> {
    let strict = policy.mode() == Some(Mode::Strict);
    if strict && !enforced {
        return Some("strict metering needs `\"enforced\": true`".into());
    }
    let mut ids = HashSet::new();
    calls.iter().find_map(|call| {
        let negative =
            [call.max_microusd, call.max_tokens].into_iter().flatten().any(i64::is_negative);
        let problem = label_problem(prefix, &call.id, &call.phase, &mut ids)
            .or_else(|| negative.then(|| "has a negative maximum".into()))?;
        Some(format!("call `{}` {problem}", call.id))
    })
}

/// What keeps a usage reply from being booked, if anything.
pub(super) fn usage_problem(
    policy: &RunPolicy,
    prefix: &str,
    reserved: Option<&[ReservedCall]>,
    calls: &[UsedCall],
) -> Option<String> {
    let phases: Option<HashMap<_, _>> =
        reserved.map(|calls| calls.iter().map(|call| (&call.id, &call.phase)).collect());
    let mut ids = HashSet::new();
    let of_a_call = calls.iter().find_map(|call| {
        let unreserved = || match phases.as_ref()?.get(&call.id) {
            None => Some("was not reserved".into()),
            Some(&phase) => (*phase != call.phase)
                .then(|| format!("was reserved in phase `{phase}`, not `{}`", call.phase)),
        };
        let problem = label_problem(prefix, &call.id, &call.phase, &mut ids)
            .or_else(|| status_problem(policy, call).map(Into::into))
            .or_else(unreserved)?;
        Some(format!("call `{}` {problem}", call.id))
    });
    let left_out = || {
        let call = reserved?.iter().find(|call| !ids.contains(call.id.as_str()))?;
        Some(format!(
            "reserved call `{}` is left out; report it as `skipped` if it did not run",
            call.id
        ))
    };
    of_a_call.or_else(left_out)
}

fn label_problem<'a>(
    prefix: &str,
    id: &'a str,
    phase: &str,
    ids: &mut HashSet<&'a str>,
) -> Option<String> {
    if !id.starts_with(prefix) {
        Some(format!("needs an id that starts with `{prefix}`"))
    } else if !ids.insert(id) {
        Some("is listed twice".into())
    } else {
        phase.is_empty().then(|| "has no `phase`".into())
    }
}

fn status_problem(policy: &RunPolicy, call: &UsedCall) -> Option<&'static str> {
    let amounts = [call.microusd, call.tokens].into_iter().flatten();
    Some(match call.status {
        _ if amounts.clone().any(i64::is_negative) => "has a negative amount",
        None => "has no `status`",
        Some(CallStatus::Skipped) => {
            return amounts
                .max()
                .filter(|&most| most > 0)
                .map(|_| "is `skipped` but has an amount");
        }
        Some(CallStatus::Actual) if call.microusd.is_none() => "is `actual` but has no `microusd`",
        Some(CallStatus::Unknown) if call.microusd.is_some() => "is `unknown` but has `microusd`",
        Some(CallStatus::Unknown) if policy.mode() == Some(Mode::Strict) => {
            "is `unknown`, which strict metering does not allow"
        }
        _ if call.tokens.is_none() && policy.limits.tokens.is_some() => {
            "has no `tokens`, which the cap on tokens needs"
        }
        _ => return None,
    })
}

/// How `calls` takes back something that an earlier, unsettled reply admitted to.
pub(super) fn conflict(
    prefix: &str,
    reserved: Option<&[ReservedCall]>,
    earlier: &[UsedCall],
    calls: &[UsedCall],
) -> Option<String> {
    let now: HashMap<_, _> = calls.iter().map(|call| (&call.id, call)).collect();
    let shrank = |before: &&UsedCall| {
        now.get(&before.id).is_none_or(|now| {
            now.phase != before.phase
                || !now.executed()
                || now.microusd < before.microusd
                || now.tokens < before.tokens
        })
    };
    // A call with a wrong id or phase must change to become valid, so only its amounts are held.
    let labels: Option<HashSet<_>> =
        reserved.map(|calls| calls.iter().map(|call| (&call.id, &call.phase)).collect());
    let binding = |call: &&UsedCall| {
        call.executed()
            && match &labels {
                Some(labels) => labels.contains(&(&call.id, &call.phase)),
                None => call.id.starts_with(prefix) && !call.phase.is_empty(),
            }
    };
    if let Some(call) = earlier.iter().filter(binding).find(shrank) {
        return Some(format!(
            "call `{}` is gone, changed or smaller than in the earlier reply",
            call.id
        ));
    }
    let (before, after) = (admitted(earlier), admitted(calls));
    (after.cost.known < before.cost.known || after.tokens.known < before.tokens.known)
        .then(|| "its total is smaller than the earlier reply's".into())
}

/// The least that `calls` say was spent.
pub(super) fn admitted(calls: &[UsedCall]) -> Spend {
    calls.iter().map(|call| spend(call, None)).sum()
}

/// What one call spent. An amount that is not given is bounded by the reservation.
pub(super) fn spend(call: &UsedCall, reserved: Option<&ReservedCall>) -> Spend {
    let worst = reserved.map_or(Spend::UNKNOWN, worst_case);
    let amount = |given: Option<i64>, worst| match given.and_then(|given| u64::try_from(given).ok())
    {
        Some(given) => Amount::exactly(given),
        None if call.executed() => worst,
        None => Amount::default(),
    };
    Spend { tokens: amount(call.tokens, worst.tokens), cost: amount(call.microusd, worst.cost) }
}

/// Nothing known, and at most what was reserved. Adapters write 0 for "no idea", so 0 bounds nothing.
pub(super) fn worst_case(call: &ReservedCall) -> Spend {
    let bound = |most: Option<i64>| {
        Amount::between(0, most.filter(|&most| most > 0).map(i64::unsigned_abs))
    };
    Spend { tokens: bound(call.max_tokens), cost: bound(call.max_microusd) }
}

/// The maxima that `calls` declare: `known` sums those given, and there is a ceiling if all are.
///
/// Under strict metering a call without `max_microusd` promises to be free.
pub(super) fn maxima<'a>(
    policy: &RunPolicy,
    calls: impl IntoIterator<Item = &'a ReservedCall>,
) -> Spend {
    let unstated = (policy.mode() == Some(Mode::Strict)).then_some(0);
    let most = |most: Option<i64>| {
        most.map_or(Amount::UNKNOWN, |most| Amount::exactly(most.unsigned_abs()))
    };
    calls
        .into_iter()
        .map(|call| Spend {
            tokens: most(call.max_tokens),
            cost: most(call.max_microusd.or(unstated)),
        })
        .sum()
}
