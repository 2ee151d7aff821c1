//! What sets apart a program's launch, which has only the wire to speak for it.

use std::collections::BTreeMap;

use super::{
    calls::{self, Closing, Coverage},
    event::ProgramLaunch,
    fault::Fault,
    identity::{self, Fit, Judge},
    launch::{Account, Holder, LaunchKind, OpenLaunch, OpenRequest},
};
use crate::{
    gate::Intent,
    model::{Cause, Name, Reason, Spend, Thread, Tokens, Verdict},
    plan::{Role, RunPolicy, WorkKind},
    vendors,
};

/// A program that may ask for any model could otherwise open accounts without end.
const MOST_ACCOUNTS: usize = 64;

#[derive(Clone, Debug)]
pub(super) struct ProgramWork {
    /// Its index among the policy's roles.
    pub role: usize,
    pub launch: ProgramLaunch,
    /// Whether any request has reached the witness.
    pub asked: bool,
    /// Whether a helper was given a request that may have been the work itself.
    pub helper_led: bool,
}

impl ProgramWork {
    /// The thread that decides whether a helper may take a request.
    pub fn helper_thread(&self, marked: Thread) -> Thread {
        match marked {
            Thread::Main if !self.launch.marks_side_calls => Thread::Unattributed,
            thread => thread,
        }
    }
}

/// Whether a request only asks if a model is there. Refusing one is no drift.
pub(super) fn is_probe(intent: &Intent) -> bool {
    intent.max_output_tokens == Some(1)
}

/// The account for `asked`, if `role` plans it but not as its first model. `fit` is how it stands
/// to that one.
pub(super) fn further_holder(
    policy: &RunPolicy,
    accounts: &BTreeMap<Holder, Account>,
    role: &Role,
    asked: &Name,
    fit: Fit,
) -> Option<Holder> {
    let covers = |planned| policy.declared(planned).covers(policy.declared(asked));
    let is_listed = fit != Fit::Planned && role.further_models.iter().any(covers);
    let holder =
        (role.takes_any_model() || is_listed).then(|| Holder::Further(asked.base().into()))?;
    let has_room = accounts.len() < MOST_ACCOUNTS || accounts.contains_key(&holder);
    Some(if has_room { holder } else { Holder::Further("(others)".into()) })
}

/// How a reply stands to the request for a further model, snapshot and all.
pub(super) fn answers<'a>(policy: &RunPolicy, asked: &'a Name, served: &Name) -> Fit<'a> {
    let (meant, served_model) = (policy.declared(asked), policy.declared(served));
    match identity::served_as_asked(policy, asked, served) {
        _ if meant.is_opaque() || vendors::leaves_choice_to_tool(asked) => Fit::Opaque,
        Fit::Helper(_) if !meant.covers(served_model) => Fit::Outside,
        fit => fit,
    }
}

/// Whether nobody has said which model the deployment in `intent` stands for, so that no reply to
/// it can be the wrong one, nor the right one.
pub(super) fn is_unexplained(policy: &RunPolicy, role: &Role, intent: &Intent) -> bool {
    intent.deployment && role.takes_any_model() && *policy.declared(&intent.model) == intent.model
}

/// A fault if nothing can put a price on a program's request. No report of its own will follow.
pub(super) fn unpriced(launch: &OpenLaunch, request: &OpenRequest) -> Option<Fault> {
    launch.program()?;
    let some = Tokens { input: 1, output: 1, ..Tokens::default() };
    request.tariff.reply(some.into()).amount.has_unknown_part().then(|| {
        let model = &request.intent.model;
        let detail = format!("no price is known for `{model}`, so a dollar cap cannot be kept");
        Fault::new(Reason::CostAnomaly, Cause::CostUnknown, detail)
    })
}

/// Closes a program's launch, which is one call however many models worked in it.
pub(super) fn close(policy: &RunPolicy, judge: &Judge, launch: OpenLaunch, id: String) -> Closing {
    let OpenLaunch { kind: LaunchKind::Program(work), ending: Some(ending), mut accounts, .. } =
        launch
    else {
        return Closing::default();
    };
    let role = &policy.roles[work.role];
    let mut own = gather_planned(&mut accounts, work.role);
    let mut faults = Vec::new();
    if work.helper_led && ending.finished {
        faults.extend(calls::only_helpers_answered(judge, role, &mut own, &accounts));
    }

    own.turned_away |= work.asked;
    let covered = calls::coverage(&own, ending, false, true);
    // `exec` does not say that its program needs a model: `--version` needs none.
    let is_exec = policy.work == WorkKind::Exec;
    if covered == Coverage::Bypassed && !is_exec {
        faults.push(calls::bypassed(&role.name));
    }
    let unseen = matches!(covered, Coverage::Bypassed | Coverage::Unclear)
        || work.launch.ignores_base_urls && !ending.never_started;

    let mut call = calls::metered(calls::judged(id, &role.name, Some(role), &own.seen), &own);
    // It has no report to fall short.
    call.underreported = false;
    calls::add_others(&mut call, &accounts);
    let helped = work.helper_led && accounts.values().any(|account| account.seen.answered());
    if unseen {
        call.spend += Spend::UNKNOWN;
        call.verdict = call.verdict.max(Some(Verdict::Unverified));
    } else if !own.seen.answered() && !helped {
        calls::reached_no_model(&mut call);
    }
    Closing {
        shown: vec![call.evidence.filter(|_| call.verdict == Some(Verdict::Match))],
        calls: vec![call],
        faults,
        finished: ending.finished,
        spares_caps: is_exec && !work.asked,
    }
}

/// The first model's account, with what the further ones have shown. If the first was never asked,
/// the one that used the most tokens takes its place.
fn gather_planned(accounts: &mut BTreeMap<Holder, Account>, role: usize) -> Account {
    let is_further = |(holder, _): &(&Holder, &Account)| matches!(holder, Holder::Further(_));
    let mut own = accounts.remove(&Holder::Role(role)).unwrap_or_default();
    let further = accounts.iter().filter(is_further);
    let busiest = further.max_by_key(|(_, account)| account.meter.spend().tokens.booked());
    let heir = busiest.filter(|_| own.meter.wire.requests == 0).map(|(holder, _)| holder.clone());
    if let Some(heir) = heir.and_then(|holder| accounts.remove(&holder)) {
        own.seen.absorb(&heir.seen);
        own.meter = heir.meter;
    }
    accounts.iter().filter(is_further).for_each(|(_, account)| own.seen.absorb(&account.seen));
    own
}
