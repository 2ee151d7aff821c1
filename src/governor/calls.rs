//! Turns a launch that has ended into judged, booked calls.

use std::collections::{BTreeMap, HashMap};

use super::{
    account::{Account, Holder},
    budget::Unit,
    estimate,
    event::Call,
    fault::{Drift, DriftField, Fault},
    identity::{self, Judge},
    launch::{Ending, LaunchKind, OpenLaunch},
    replies,
    sightings::Sightings,
};
use crate::{
    gate::Effort,
    model::{Amount, CallStatus, Cause, Evidence, Name, Reason, Spend, Thread, UsedCall, Verdict},
    plan::{Role, RunPolicy},
};

/// A launch's calls, and what is wrong with them.
#[derive(Default)]
pub(super) struct Closing {
    pub calls: Vec<Call>,
    pub faults: Vec<Fault>,
    /// Whether the launch did its work to the end.
    pub finished: bool,
    /// For each call that any evidence matches, the best of it, before the bypass rule.
    pub shown: Vec<Option<Evidence>>,
    /// Whether its unknown spend is no reason to halt, since it is the last launch and sent nothing.
    pub spares_caps: bool,
}

/// How far the witness can speak for what a model was said to have done.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Coverage {
    /// It saw the work, or there is no witness to ask.
    Covered,
    /// It saw some, and much more was reported.
    Partial,
    /// Nothing says that any model did any work.
    NoWork,
    /// A launch failed after a call that it may or may not have made.
    Unclear,
    /// Work was done that it did not see.
    Bypassed,
}

/// The one bypass rule. `claimed` says that the adapter or tool reports work by this model, and
/// `expected` that the launch cannot have finished without asking for it.
pub(super) fn coverage(
    account: &Account,
    ending: Ending,
    claimed: bool,
    expected: bool,
) -> Coverage {
    let wire = &account.meter.wire;
    let asked = wire.requests > 0 || account.turned_away;
    match (wire.worked || account.seen.drift.is_some(), claimed) {
        (true, _) if account.meter.mostly_unseen() => Coverage::Partial,
        (true, _) => Coverage::Covered,
        // An adapter that notes a call before it makes it also reports one that a cap refused.
        (false, true) if account.turned_away => Coverage::Unclear,
        (false, true) => Coverage::Bypassed,
        (false, false) if asked && ending.finished => Coverage::Covered,
        (false, false) if asked || !expected => Coverage::NoWork,
        (false, false) if ending.finished => Coverage::Bypassed,
        (false, false) if ending.unchanged || ending.never_started => Coverage::NoWork,
        (false, false) => Coverage::Unclear,
    }
}

pub(super) fn bypassed(role: &str) -> Fault {
    let detail = format!("{role}: a model was called, but the witness saw no answer from it");
    Fault::new(Reason::ModelDriftDetected, Cause::WitnessBypassed, detail)
}

/// Closes a prompt step's launch, which is one call however many models worked in it.
pub(super) fn close_prompt(
    policy: &RunPolicy,
    judge: &Judge,
    mut launch: OpenLaunch,
    id: String,
) -> Closing {
    let (LaunchKind::Prompt(prompt), Some(ending)) = (&launch.kind, launch.ending) else {
        return Closing::default();
    };
    let (role, witnessed) = (&policy.roles[prompt.role], !policy.witness.is_empty());
    let mut own = launch.accounts.remove(&Holder::Role(prompt.role)).unwrap_or_default();
    let helpers = &launch.accounts;
    let mut faults = Vec::new();

    if ending.finished && role.claimed {
        faults.extend(only_helpers_answered(judge, role, &mut own, helpers));
    }

    let used = |account: &Account| account.meter.report.is_some_and(|it| it.spend.tokens.known > 0);
    let cover = |account: &Account, expected| match witnessed {
        true => coverage(account, ending, used(account) || account.seen.answered(), expected),
        false => Coverage::Covered,
    };
    let covered = cover(&own, true);
    let went_around = covered == Coverage::Bypassed
        || helpers.values().any(|account| cover(account, false) == Coverage::Bypassed);
    if went_around && own.seen.drift.is_none() {
        faults.push(bypassed(&role.name));
    }

    // A provider that does not count makes its tool say 0, and no answer is free.
    let worked = ending.finished || own.seen.answered();
    let all_told = prompt.tally_is_final && (!worked || used(&own) || helpers.values().any(used));
    if !(all_told || ending.never_started || witnessed && !went_around) {
        own.meter.report_unseen(estimate::unseen_request(prompt.last_request, prompt.prompt_bytes));
    }

    let shown = own.seen.answer().filter(|_| own.seen.verdict().0 == Verdict::Match);
    let shown = vec![shown.map(|(evidence, _)| *evidence)];
    if covered == Coverage::Partial {
        own.seen = own.seen.without_witness();
    }
    // On the tool's word alone, the helper may have done any part of the step's own work.
    let on_tools_word = own.seen.answer().filter(|(evidence, _)| *evidence == Evidence::Tool);
    let helped = helpers.values().any(|account| account.seen.answer().is_some());
    if let Some(answer) = on_tools_word.filter(|_| prompt.hides_threads && helped) {
        own.seen.opaque = Some(answer.clone());
    }
    let mut call = metered(judged(id, &role.name, Some(role), &own.seen), &own);
    add_others(&mut call, helpers);
    let harmless = ending.unchanged || witnessed && !went_around || call.spend == Spend::default();
    if !worked && harmless {
        reached_no_model(&mut call);
    }
    Closing { calls: vec![call], faults, finished: ending.finished, shown, spares_caps: false }
}

/// Drift, if a helper has answered and the role's `own` model has not.
pub(super) fn only_helpers_answered(
    judge: &Judge,
    role: &Role,
    own: &mut Account,
    helpers: &BTreeMap<Holder, Account>,
) -> Option<Fault> {
    let helper = helpers.values().find_map(|account| account.seen.answer());
    let helper = helper.filter(|_| !own.seen.answered())?;
    own.seen.drift.get_or_insert(helper.clone());
    let drift = Drift {
        role: role.name.clone(),
        field: DriftField::Model,
        planned: judge.planned(role),
        reported: Some(helper.1.raw.clone()),
        evidence: helper.0,
        thread: Thread::Main,
    };
    Some(Fault::drift(Cause::ModelUsageMismatch, "the only answers came from the helper", drift))
}

/// Books on `call` what the other models of its launch have used.
pub(super) fn add_others(call: &mut Call, others: &BTreeMap<Holder, Account>) {
    for (holder, account) in others {
        let spend = account.meter.spend();
        call.spend += spend;
        call.requests += account.meter.wire.requests;
        if let Some(tokens) = account.meter.tokens() {
            *call.tokens.get_or_insert_default() += tokens;
        }
        if let Holder::Other(name) | Holder::Further(name) = holder {
            *call.helpers.entry(name.clone()).or_default() += spend;
        }
    }
}

/// Closes an adapter's launch with a usage reply that is valid.
pub(super) fn close_adapter(
    policy: &RunPolicy,
    mut launch: OpenLaunch,
    used: &[UsedCall],
    prefix: &str,
) -> Closing {
    let (LaunchKind::Adapter(adapter), Some(ending)) = (&mut launch.kind, launch.ending) else {
        return Closing::default();
    };
    let reserved = adapter.reserved.take().unwrap_or_default();
    let reserved: HashMap<_, _> = reserved.iter().map(|call| (&call.id, call)).collect();
    let used: Vec<_> = used.iter().filter(|used| used.executed()).collect();
    let role_of = |used: &UsedCall| policy.roles.iter().position(|role| role.name == used.phase);

    let mut closing = Closing { finished: ending.finished, ..Closing::default() };
    for used in &used {
        let mut call = reported(policy, role_of(used).map(|index| &policy.roles[index]), used);
        call.spend = replies::spend(used, reserved.get(&used.id).copied());
        closing.shown.push(call.evidence.filter(|_| call.verdict == Some(Verdict::Match)));
        closing.calls.push(call);
    }
    if !policy.witness.is_empty() {
        let mut by_holder = BTreeMap::<_, Vec<usize>>::new();
        for (at, used) in used.iter().enumerate() {
            let holder = match role_of(used) {
                Some(index) => launch.holder(policy, index),
                None if used.model.is_some() => Holder::Anyone,
                None => continue,
            };
            launch.account(holder.clone()).meter.report_call(closing.calls[at].spend);
            by_holder.entry(holder).or_default().push(at);
        }
        for (holder, account) in &launch.accounts {
            let role =
                if let Holder::Role(index) = holder { policy.roles.get(*index) } else { None };
            match by_holder.get(holder) {
                Some(calls) => closing.reconcile(policy, account, ending, calls, &used),
                None if account.meter.wire.requests > 0 => {
                    closing.add_unreported(account, role, prefix)
                }
                None => {}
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

impl Closing {
    /// Holds the calls at `indices`, which an adapter reported for one model, to the wire.
    fn reconcile(
        &mut self,
        policy: &RunPolicy,
        account: &Account,
        ending: Ending,
        indices: &[usize],
        used: &[&UsedCall],
    ) {
        // After a failure, an `unknown` call may be one that was noted and never made.
        let claims_work = |used: &UsedCall| {
            (ending.finished || used.status == Some(CallStatus::Actual))
                && used.tokens.max(used.microusd) > Some(0)
        };
        let covered =
            coverage(account, ending, indices.iter().any(|&at| claims_work(used[at])), true);
        for &at in indices {
            let call = &mut self.calls[at];
            if call.verdict == Some(Verdict::Drift) {
                continue;
            }
            if account.seen.answered() || account.seen.drift.is_some() {
                let wire = judged(String::new(), "", policy.role(&call.role), &account.seen);
                self.shown[at] = wire.evidence.filter(|_| wire.verdict == Some(Verdict::Match));
                if covered == Coverage::Covered || self.shown[at].is_none() {
                    overrule(call, wire);
                }
            }
            if !matches!(covered, Coverage::Covered | Coverage::Partial) {
                call.verdict = call.verdict.map(|_| Verdict::Unverified);
            }
            match covered {
                Coverage::NoWork => reached_no_model(call),
                Coverage::Bypassed => self.faults.push(bypassed(&call.role)),
                _ => {}
            }
        }
        if account.meter.wire.requests > 0 {
            self.share_out(account.meter.spend(), indices);
            let first = &mut self.calls[indices[0]];
            first.requests = account.meter.wire.requests;
            first.underreported = account.meter.underreported();
            first.tokens = account.meter.tokens().filter(|_| indices.len() == 1);
        } else if covered == Coverage::NoWork {
            let stated = indices.iter().map(|&at| self.calls[at].spend).sum::<Spend>();
            // An open amount is of a call that was never made, but reported tokens are not free.
            let cost = account.meter.report.map(|report| account.meter.excess_cost(&report));
            let cost = cost.filter(|cost| !cost.has_unknown_part()).unwrap_or(stated.cost);
            self.share_out(Spend { tokens: Amount::exactly(stated.tokens.known), cost }, indices);
        }
    }

    /// Makes the calls at `indices` add up to `all`. Each keeps what it stated; the rest goes to
    /// those that stated nothing, in equal parts, or else to the first.
    fn share_out(&mut self, all: Spend, indices: &[usize]) {
        for unit in [Unit::Dollars, Unit::Tokens] {
            let stated = |at: usize| unit.of(self.calls[at].spend).exact();
            let (mut takers, keepers): (Vec<_>, Vec<_>) =
                indices.iter().partition(|&&at| stated(at).is_none());
            let skip = usize::from(takers.is_empty());
            takers.extend(keepers.iter().take(skip));
            let kept =
                keepers[skip..].iter().filter_map(|&at| stated(at)).fold(0, u64::saturating_add);
            let mut rest = unit.of(all).map(|part| part.saturating_sub(kept));
            for (&at, left) in takers.iter().zip((1..=takers.len() as u64).rev()) {
                *unit.of_mut(&mut self.calls[at].spend) = rest.map(|part| part.div_ceil(left));
                rest = rest.map(|part| part - part.div_ceil(left));
            }
        }
    }

    /// Books requests that the adapter's reply does not mention.
    fn add_unreported(&mut self, account: &Account, role: Option<&Role>, prefix: &str) {
        let name = role.map_or("unreported", |role| &role.name);
        let call = judged(format!("{prefix}{name}/wire"), name, role, &account.seen);
        let mut call = metered(call, account);
        if !account.seen.answered() {
            reached_no_model(&mut call);
        }
        self.shown.push(call.evidence.filter(|_| call.verdict == Some(Verdict::Match)));
        self.calls.push(call);
    }
}

/// A call that no model answered is no claim about any model.
pub(super) fn reached_no_model(call: &mut Call) {
    if call.verdict == Some(Verdict::Unverified) {
        (call.verdict, call.effort_verdict, call.served) = (None, None, None);
    }
}

/// A call as the tool or the wire showed it, with nothing booked.
pub(super) fn judged(id: String, name: &str, role: Option<&Role>, seen: &Sightings) -> Call {
    let role = role.filter(|role| role.claimed);
    let (verdict, basis) = seen.verdict();
    let effort = seen.effort.clone().unwrap_or_default();
    let effort_verdict = match effort {
        _ if seen.effort_drifted => Verdict::Drift,
        Effort::Level(_) => Verdict::Match,
        _ => Verdict::Unverified,
    };
    // A request is no evidence of what answered.
    let served = basis.filter(|(evidence, name)| {
        (*evidence > Evidence::Requested || verdict == Verdict::Drift) && !name.raw.is_empty()
    });
    Call {
        id,
        role: name.into(),
        verdict: role.map(|_| verdict),
        evidence: basis.map(|(evidence, _)| *evidence).or(role.map(|_| Evidence::Requested)),
        served: served.map(|(_, name)| name.clone()),
        effort_verdict: role.and_then(|role| role.effort.as_ref()).map(|_| effort_verdict),
        effort,
        ..Call::default()
    }
}

pub(super) fn metered(call: Call, Account { meter, .. }: &Account) -> Call {
    Call {
        spend: meter.spend(),
        tokens: meter.tokens(),
        underreported: meter.underreported(),
        requests: meter.wire.requests,
        ..call
    }
}

/// A call as the adapter reported it, with nothing booked.
fn reported(policy: &RunPolicy, role: Option<&Role>, used: &UsedCall) -> Call {
    let identity = used.model.as_ref();
    let drift =
        identity::adapter_drift(policy, Cause::ModelUsageMismatch, &used.phase, identity, true);
    let claimed = role.filter(|role| role.claimed);
    let mut fields = drift.iter().flat_map(|fault| &fault.drift).map(|drift| drift.field);
    let effort_drifted = fields.any(|field| field == DriftField::ReasoningEffort);
    Call {
        id: used.id.clone(),
        role: used.phase.clone(),
        verdict: match drift.is_empty() {
            true => claimed.map(|_| Verdict::Match),
            false => Some(Verdict::Drift),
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
    }
}

/// Replaces an adapter's word on a call with what the wire showed.
fn overrule(call: &mut Call, wire: Call) {
    (call.verdict, call.evidence, call.served) = (wire.verdict, wire.evidence, wire.served);
    call.effort_verdict = wire.effort_verdict;
    // Roles that share a model share an account, whose level may be another role's.
    if wire.effort_verdict != Some(Verdict::Match) {
        call.effort = wire.effort;
    }
}

fn overrun(call: &Call, maxima: Spend) -> Option<Fault> {
    [(Unit::Dollars, "max_microusd"), (Unit::Tokens, "max_tokens")].into_iter().find_map(
        |(unit, key)| {
            let used = unit.of(call.spend).known;
            let most = unit.of(maxima).ceiling.filter(|&most| used > most)?;
            let (id, used, most) = (&call.id, unit.show(used), unit.show(most));
            let detail = format!("call `{id}` used {used}, but its `{key}` reserved {most}");
            Some(Fault::new(Reason::CostAnomaly, Cause::UsageInvalidOrLimit, detail))
        },
    )
}
