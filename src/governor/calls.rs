//! Turns a finished launch into judged, booked calls.

use std::collections::{BTreeMap, HashMap};

use super::{
    Call, Drift, Fault,
    account::Account,
    budget::Unit,
    identity::{self, Judge},
    launch::{Holder, OpenLaunch},
    replies,
};
use crate::{
    gate::Effort,
    model::{Amount, Cause, Evidence, Name, Reason, Spend, Thread, UsedCall, Verdict},
    plan::{Role, RunPolicy},
};

/// A launch's calls, and what is wrong with them.
#[derive(Default)]
pub(super) struct Closing {
    pub calls: Vec<Call>,
    pub faults: Vec<Fault>,
}

/// Closes a prompt step's launch. `troubled` says that the run already has a fault, which then
/// explains why the planned model did not answer.
pub(super) fn close_step(
    policy: &RunPolicy,
    judge: &Judge,
    mut launch: OpenLaunch,
    step: usize,
    id: String,
    troubled: bool,
) -> Closing {
    let role = &policy.roles[step];
    let witnessed = !policy.witness.is_empty();
    let finished = launch.ended == Some((0, None)) && !troubled;
    let unstarted = matches!(launch.ended, Some((_, Some(Cause::StartFailed))));
    let mut own = launch.accounts.remove(&Holder::Role(step)).unwrap_or_default();
    let mut faults = Vec::new();

    let helper = launch
        .accounts
        .values()
        .find_map(|account| account.seen.fitting.as_ref().filter(|_| account.seen.answered()));
    if let Some((evidence, helper)) =
        helper.filter(|_| finished && role.claimed && !own.seen.answered())
    {
        own.seen.drift.get_or_insert((*evidence, helper.clone()));
        let (planned, reported) = (judge.planned(role), Some(helper.raw.clone()));
        let drift = Drift {
            role: role.name.clone(),
            field: "model".into(),
            planned,
            reported,
            evidence: *evidence,
            thread: Thread::Main,
        };
        faults.push(Fault::drift(
            Cause::ModelUsageMismatch,
            "the only answers came from the helper",
            drift,
        ));
    }
    let unseen = |account: &Account| {
        account.wire.requests == 0 && (account.spend().tokens.known > 0 || account.seen.answered())
    };
    let bypassed = witnessed
        && (finished && own.wire.requests == 0
            || unseen(&own)
            || launch.accounts.values().any(unseen));
    if bypassed && own.seen.drift.is_none() {
        faults.push(bypass(&role.name));
    }

    let mut call = judged(id, &role.name, Some(role), &own);
    for (holder, account) in &launch.accounts {
        call.spend = call.spend + account.spend();
        call.requests += account.wire.requests;
        call.estimated |= account.estimated();
        if let Some(tokens) = account.tokens() {
            *call.tokens.get_or_insert_default() += tokens;
        }
        if let Holder::Other(name) = holder {
            call.helpers.insert(name.clone(), account.spend());
        }
    }
    // A provider that does not count makes its tool say 0, and no answer is free.
    let uncounted = (finished || own.seen.answered()) && call.spend.tokens.known == 0;
    if !(launch.tally_complete && !uncounted || unstarted || witnessed && !bypassed) {
        call.spend = call.spend + Spend::UNKNOWN;
    }
    let reached_no_model = !finished && call.spend == Spend::default() && !own.seen.answered();
    if reached_no_model && call.verdict == Some(Verdict::Unverified) {
        (call.verdict, call.effort_verdict) = (None, None);
    }
    Closing { calls: vec![call], faults }
}

/// Closes an adapter's launch with a usage reply that is valid.
pub(super) fn close_adapter(
    policy: &RunPolicy,
    mut launch: OpenLaunch,
    used: &[UsedCall],
    prefix: &str,
) -> Closing {
    let reserved = launch.reserved.take().unwrap_or_default();
    let reserved: HashMap<_, _> = reserved.iter().map(|call| (&call.id, call)).collect();
    let mut closing = Closing::default();
    // The first call on each account takes whatever the wire showed beyond the report.
    let mut first_calls = BTreeMap::new();

    for used in used.iter().filter(|used| used.executed()) {
        let index = policy.roles.iter().position(|role| role.name == used.phase);
        let holder = match index {
            Some(index) => launch.holder(policy, index),
            None if used.model.is_some() => Holder::Anyone,
            None => Holder::Tools,
        };
        let turned_away = launch.turned_away.contains(&holder);
        let account = launch.account(holder.clone());
        let spend = replies::spend(used, reserved.get(&used.id).copied());
        let report = account.report.get_or_insert_default();
        report.spend = report.spend + spend;

        let mut call = reported(policy, index.map(|index| &policy.roles[index]), used, account);
        call.spend = spend;
        if !policy.witness.is_empty()
            && holder != Holder::Tools
            && account.wire.requests == 0
            && call.verdict != Some(Verdict::Drift)
        {
            call.verdict = call.verdict.map(|_| Verdict::Unverified);
            // An adapter that notes a call before it makes it reports one that a cap refused.
            closing.faults.extend((!turned_away).then(|| bypass(&used.phase)));
        }
        first_calls.entry(holder).or_insert_with(Vec::new).push(closing.calls.len());
        closing.calls.push(call);
    }

    for (holder, account) in launch.accounts.iter().filter(|(_, account)| account.wire.requests > 0)
    {
        match first_calls.get(holder) {
            Some(indices) => spread(account, indices, &mut closing.calls),
            None => {
                let role =
                    if let Holder::Role(index) = holder { policy.roles.get(*index) } else { None };
                let name = role.map_or("unreported", |role| &role.name);
                closing.calls.push(judged(format!("{prefix}{name}/wire"), name, role, account));
            }
        }
    }
    let overruns = closing
        .calls
        .iter()
        .filter_map(|call| overrun(call, replies::maxima(policy, [*reserved.get(&call.id)?])));
    closing.faults.extend(overruns.collect::<Vec<_>>());
    closing
}

/// A call as the tool or the wire showed it.
fn judged(id: String, name: &str, role: Option<&Role>, account: &Account) -> Call {
    let role = role.filter(|role| role.claimed);
    let (verdict, basis) = account.seen.verdict();
    let effort = account.seen.effort.clone().unwrap_or_default();
    let effort_verdict = match effort {
        _ if account.seen.effort_drifted => Verdict::Drift,
        Effort::Level(_) => Verdict::Match,
        _ => Verdict::Unverified,
    };
    Call {
        id,
        role: name.into(),
        verdict: role.map(|_| verdict),
        evidence: basis.map(|(evidence, _)| *evidence).or(role.map(|_| Evidence::Requested)),
        // A request is no evidence of what answered.
        served: basis
            .filter(|(evidence, name)| {
                (*evidence > Evidence::Requested || verdict == Verdict::Drift)
                    && !name.raw.is_empty()
            })
            .map(|(_, name)| name.clone()),
        effort_verdict: role.and_then(|role| role.effort.as_ref()).map(|_| effort_verdict),
        effort,
        spend: account.spend(),
        tokens: account.tokens(),
        estimated: account.estimated(),
        underreported: account.underreported(),
        requests: account.wire.requests,
        ..Call::default()
    }
}

/// A call as the adapter reported it, unless the wire knows better.
fn reported(policy: &RunPolicy, role: Option<&Role>, used: &UsedCall, account: &Account) -> Call {
    let identity = used.model.as_ref();
    let drift =
        identity::adapter_drift(policy, Cause::ModelUsageMismatch, &used.phase, identity, true);
    let claimed = role.filter(|role| role.claimed);
    let effort_drifted =
        drift.iter().flat_map(|fault| &fault.drift).any(|drift| drift.field == "reasoning_effort");
    let mut call = Call {
        id: used.id.clone(),
        role: used.phase.clone(),
        verdict: if drift.is_empty() {
            claimed.map(|_| Verdict::Match)
        } else {
            Some(Verdict::Drift)
        },
        evidence: identity.map(|_| Evidence::Adapter),
        // The adapter's word is compared byte for byte, so its name is never reduced.
        served: identity.map(|identity| Name::verbatim(&identity.model_id)),
        version: identity.and_then(|identity| identity.version.clone()),
        effort: identity
            .and_then(|identity| identity.reasoning_effort.clone())
            .map_or(Effort::Unset, Effort::Level),
        effort_verdict: claimed
            .and_then(|role| role.effort.as_ref())
            .map(|_| if effort_drifted { Verdict::Drift } else { Verdict::Match }),
        ..Call::default()
    };
    if drift.is_empty() && (account.seen.answered() || account.seen.drift.is_some()) {
        let wire = judged(String::new(), "", role, account);
        (call.verdict, call.evidence, call.served) = (wire.verdict, wire.evidence, wire.served);
        call.effort_verdict = wire.effort_verdict;
        // Roles that share a model share an account, whose level may be another role's.
        if wire.effort_verdict != Some(Verdict::Match) {
            call.effort = wire.effort;
        }
    }
    call
}

/// Makes the calls at `indices` add up to what their account books.
fn spread(account: &Account, indices: &[usize], calls: &mut [Call]) {
    let mut others = Spend::default();
    for &index in &indices[1..] {
        let Spend { tokens, cost } = calls[index].spend;
        calls[index].spend =
            Spend { tokens: Amount::exactly(tokens.known), cost: Amount::exactly(cost.known) };
        others = others + calls[index].spend;
    }
    let less = |all: Amount, part: Amount| {
        Amount::between(
            all.known.saturating_sub(part.known),
            all.ceiling.map(|ceiling| ceiling.saturating_sub(part.known)),
        )
    };
    let (all, first) = (account.spend(), &mut calls[indices[0]]);
    let cost = match less(all.cost, others.cost) {
        // Without a price, what the adapter reserved is the only bound there is.
        Amount { known, ceiling: None, .. } if account.wire.unpriced => {
            Amount::between(known, first.spend.cost.ceiling.filter(|&worst| worst > known))
        }
        cost => cost,
    };
    first.spend = Spend { tokens: less(all.tokens, others.tokens), cost };
    (first.requests, first.underreported) = (account.wire.requests, account.underreported());
    first.tokens = account.tokens().filter(|_| indices.len() == 1);
}

fn overrun(call: &Call, maxima: Spend) -> Option<Fault> {
    [(Unit::Dollars, "max_microusd"), (Unit::Tokens, "max_tokens")].into_iter().find_map(
        |(unit, key)| {
            let used = unit.of(call.spend).known;
            let most = unit.of(maxima).ceiling.filter(|&most| used > most)?;
            let detail = format!(
                "call `{}` used {}, but its `{key}` reserved {}",
                call.id,
                unit.show(used),
                unit.show(most)
            );
            Some(Fault::new(Reason::CostAnomaly, Cause::UsageInvalidOrLimit, detail))
        },
    )
}

fn bypass(role: &str) -> Fault {
    let detail = format!("{role}: a model was called, but the witness saw no request for it");
    Fault::new(Reason::ModelDriftDetected, Cause::WitnessBypassed, detail)
}

/// A fault if `call` lacks the evidence that the plan requires.
pub(super) fn missing_evidence(policy: &RunPolicy, call: &Call) -> Option<Fault> {
    let required = policy.require_evidence?;
    let shown = match (call.verdict?, call.evidence) {
        (Verdict::Drift, _) => return None,
        (Verdict::Match, Some(evidence)) if evidence >= required => return None,
        (Verdict::Match, Some(evidence)) => format!("only `{evidence}` evidence names the model"),
        _ => "nothing shows which model answered".into(),
    };
    let detail = format!("{}: `{required}` evidence is required, but {shown}", call.role);
    Some(Fault::new(Reason::ModelDriftDetected, Cause::EvidenceMissing, detail))
}
