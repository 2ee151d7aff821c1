//! The little that listing and comparing keep of one run.

use std::{
    collections::HashSet,
    fmt::Display,
    hash::{Hash, Hasher},
    sync::{Arc, Mutex, PoisonError},
};

use jiff::Timestamp;

use super::{
    ReceiptStatus, RecordedRun,
    breakdown::{Breakdown, NO_MODEL, less},
    rows::RoleRow,
    words::list,
};
use crate::{
    governor::OuterRun,
    model::{Amount, Labels, Name, Reason, Spend, Tool, Verdict},
    plan::{Mode, WorkKind},
};

/// One run, without what a continuation inherited, so that sums over runs count nothing twice.
#[derive(Clone, Debug)]
pub(crate) struct Overview {
    pub id: Box<str>,
    pub started: Timestamp,
    pub repository: Arc<str>,
    pub labels: Arc<Labels>,
    pub work: WorkKind,
    pub signature: ReceiptStatus,
    /// Where it is and what is wrong with its receipt, unless it is signed.
    pub flaw: Option<Box<(String, String)>>,
    /// Whether it came out of git, where anyone who can push may have put it.
    pub is_stored: bool,
    pub halt: Option<Reason>,
    /// Whether it succeeded, and neither it nor a run that it continues ever drifted.
    pub accepted: bool,
    pub drifted: bool,
    pub records: u64,
    pub verdict: Option<Verdict>,
    pub iterations: u64,
    pub calls: u64,
    pub spend: Spend,
    pub ms: u64,
    pub(super) parts: Box<[RoleUse]>,
    /// Its cost, by the model that answered.
    pub by_model: Box<[(Arc<String>, Amount)]>,
    /// The run whose witness all of its requests went to. In a history, only one that is counted
    /// there, and so bears this one's calls and cost.
    pub outer: Option<Box<OuterRun>>,
}

/// What one role or step did in one run.
#[derive(Clone, Debug)]
pub(super) struct RoleUse {
    pub assignment: Arc<Assignment>,
    pub verdict: Option<Verdict>,
    pub calls: u64,
    pub cost: Amount,
    pub ms: u64,
}

/// Who did a step's work, and through what.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Assignment {
    pub step: String,
    pub profile: Option<String>,
    pub tool: Option<Tool>,
    pub hosts: String,
    pub planned: Option<Name>,
    pub served: Option<Name>,
    pub effort: Option<String>,
}

impl Hash for Assignment {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let names = [&self.planned, &self.served].map(|name| name.as_ref().map(|name| &name.raw));
        (&self.step, &self.profile, &self.hosts, names, &self.effort).hash(state);
    }
}

/// One copy of each value that many runs have in common.
#[derive(Default)]
pub(crate) struct Pools {
    assignments: Mutex<HashSet<Arc<Assignment>>>,
    labels: Mutex<HashSet<Arc<Labels>>>,
    names: Mutex<HashSet<Arc<String>>>,
}

fn shared<T: Clone + Eq + Hash>(pool: &Mutex<HashSet<Arc<T>>>, value: &T) -> Arc<T> {
    let mut pool = pool.lock().unwrap_or_else(PoisonError::into_inner);
    pool.get(value).cloned().unwrap_or_else(|| {
        let value = Arc::new(value.clone());
        pool.insert(value.clone());
        value
    })
}

impl Overview {
    pub fn of(
        run: &RecordedRun,
        place: &dyn Display,
        is_stored: bool,
        repository: &Arc<str>,
        pools: &Pools,
    ) -> Self {
        let (governor, rows) = (&run.governor, || run.report.rows.values());
        let (start, totals) = (governor.start(), governor.totals());
        // Any role may have worked in a launch that was never booked, at any cost.
        let unbooked = if totals.pending { Spend::UNKNOWN } else { Spend::default() };
        let own =
            if start.parent.is_some() { rows().map(|row| row.spend).sum() } else { totals.spend };
        let mut spend = own + unbooked;
        if matches!(start.policy.mode(), None | Some(Mode::Unmetered)) && start.parent.is_some() {
            spend.cost = spend.cost + Amount::UNKNOWN;
        }
        let miscounted = rows().map(|row| row.breakdown.miscounted).fold(0, u64::saturating_add);
        spend.cost = Breakdown::corrected(spend.cost, miscounted);

        let costs = rows().flat_map(|row| &row.breakdown.by_model);
        let mut by_model: Vec<_> =
            costs.map(|(name, cost)| (shared(&pools.names, name), *cost)).collect();
        let rest = less(spend.cost, by_model.iter().map(|(_, cost)| *cost).sum());
        if rest != Amount::default() {
            by_model.push((shared(&pools.names, &NO_MODEL.into()), rest));
        }
        let called = (run.view().entries())
            .filter(|entry| entry.row.judged.calls > 0 || totals.pending && entry.role.is_some());
        let parts = called.flat_map(|entry| uses(&entry, start.policy.work, unbooked.cost, pools));
        let (halt, drifted) = (governor.halt().map(|halt| halt.reason), governor.ever_drifted());
        let inherited = start.parent.as_ref().map_or(0, |parent| parent.iterations);
        let outer = start.outer.as_ref().filter(|outer| {
            let mut working = rows().filter(|row| row.spend != Spend::default()).peekable();
            working.peek().is_some()
                && working.all(|row| row.breakdown.hosts.iter().eq([&outer.witness]))
        });
        Self {
            outer: outer.cloned().map(Box::new),
            id: start.run_id.as_str().into(),
            started: start.at,
            repository: repository.clone(),
            labels: shared(&pools.labels, &start.labels),
            work: start.policy.work,
            signature: run.signature(),
            flaw: run.receipt.as_ref().err().map(|why| (place.to_string(), why.to_string()).into()),
            is_stored,
            halt,
            accepted: halt == Some(Reason::SuccessConditionMet)
                && governor.conduct().verdict != Some(Verdict::Drift),
            drifted,
            records: run.report.records,
            verdict: if drifted { Some(Verdict::Drift) } else { run.view().worst_verdict() },
            iterations: governor.iteration().saturating_sub(inherited),
            calls: rows().map(|row| row.judged.calls).sum(),
            spend,
            ms: governor.ms().saturating_sub(run.report.first_ms),
            parts: parts.collect(),
            by_model: by_model.into(),
        }
    }

    /// Whether it can have been accepted or not. Nothing judges what an `exec` made.
    pub fn has_result(&self) -> bool {
        self.halt.is_some() && self.work != WorkKind::Exec
    }
}

/// A role's use. In an `exec` no model serves another, so each has a use of its own.
fn uses(entry: &RoleRow, work: WorkKind, unbooked: Amount, pools: &Pools) -> Vec<RoleUse> {
    let (role, row) = (entry.role, &*entry.row);
    let first = Assignment {
        step: entry.name.into(),
        profile: role.and_then(|role| role.profile.clone().or(role.alias.clone())),
        tool: role.and_then(|role| role.tool),
        hosts: list(&row.breakdown.hosts),
        planned: role.and_then(|role| role.model.clone()),
        served: row.first_served.clone(),
        effort: role.and_then(|role| role.effort.clone()),
    };
    let part = |assignment: &Assignment, calls, cost, ms| RoleUse {
        assignment: shared(&pools.assignments, assignment),
        verdict: row.judged.verdict,
        calls,
        cost,
        ms,
    };
    let (mut parts, mut cost) =
        (Vec::new(), Breakdown::corrected(row.spend.cost, row.breakdown.miscounted));
    for (name, &paid) in row.breakdown.by_model.iter().filter(|_| work == WorkKind::Exec) {
        let name = Name::new(name);
        if name.raw != NO_MODEL && first.served.as_ref().is_none_or(|it| it.base() != name.base()) {
            let further = Assignment { planned: None, served: Some(name), ..first.clone() };
            parts.push(part(&further, 0, paid, 0));
            cost = less(cost, paid);
        }
    }
    let own = part(&first, row.judged.calls, cost + unbooked, row.ms.unwrap_or(0));
    match parts.first_mut() {
        // A call that drifted names no model, and what it cost is all in the other parts.
        Some(other) if first.served.is_none() && own.cost == Amount::default() => {
            (other.calls, other.ms) = (own.calls, own.ms);
        }
        _ => parts.push(own),
    }
    parts
}
