//! Judges and books a program's launch, which has only the wire to speak for it.

use super::{
    account::{Account, Holder},
    calls::{self, Closing, Coverage},
    identity::Judge,
    launch::{LaunchKind, OpenLaunch},
};
use crate::{
    model::{Spend, Verdict},
    plan::{RunPolicy, WorkKind},
};
use std::collections::BTreeMap;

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
        if !work.launch.calls_none_unseen {
            call.spend += Spend::UNKNOWN;
        }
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
