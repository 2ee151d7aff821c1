//! What a claim and a settlement do to an allowance, whichever store holds it. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8PathBuf;
use serde::{Deserialize, Serialize};

use super::{
    Call, Dimension, Error, Policy, WorstCase,
    policy::{LONGEST_CALL_ID, fits_call_id},
};
use crate::model::{Amount, Digest, Spend};

/// Makes decisions atomic and durable. Every method refuses a policy other than the pinned one.
pub(super) trait Backend: Send + Sync {
    /// Checks that the store can be used.
    fn open(&self, policy: &Policy) -> Result<(), Error>;

    /// Shows `decide` the current state, with everyone else shut out, and commits its change.
    /// `decide` may be asked more than once.
    fn update(&self, policy: &Policy, subject: Subject, decide: Decide) -> Result<Sums, Error>;

    /// The totals, checked against every slot.
    fn audit(&self, policy: &Policy) -> Result<Sums, Error>;

    /// The file that holds slot `number`, if the store has files.
    fn slot_file(&self, _number: u64) -> Option<Utf8PathBuf> {
        None
    }
}

pub(super) type Decide<'a> = &'a dyn Fn(Stored) -> Result<Option<Commit>, Error>;

/// What a decision needs looked up.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub name: Digest,
    pub call_id: Option<&'a str>,
}

/// What a store holds about a [`Subject`].
pub(super) struct Stored {
    pub totals: Sums,
    pub entry: Option<ClaimRecord>,
    pub call_id_is_taken: bool,
}

/// What a store commits, whole or not at all.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Commit {
    pub name: Digest,
    pub entry: ClaimRecord,
    pub new_slots: Vec<Call>,
    /// The new value of [`Sums::booked`].
    pub booked: Amounts,
}

/// Wide enough that no sum of reported amounts can overflow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Amounts {
    microusd: u128,
    tokens: u128,
}

impl Amounts {
    fn each(amount: impl Fn(Dimension) -> u128) -> Self {
        Self { microusd: amount(Dimension::Dollars), tokens: amount(Dimension::Tokens) }
    }

    pub fn of(self, dimension: Dimension) -> u128 {
        match dimension {
            Dimension::Dollars => self.microusd,
            Dimension::Tokens => self.tokens,
        }
    }

    fn replacing(self, old: Self, new: Self) -> Self {
        Self::each(|d| self.of(d).saturating_sub(old.of(d)).saturating_add(new.of(d)))
    }
}

/// The running sums, which make a claim's cost independent of how many came before it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Sums {
    pub used: u64,
    pub phases: BTreeMap<String, u64>,
    /// The slots whose dollars and tokens are in `booked`.
    pub metered: u64,
    pub booked: Amounts,
}

impl Sums {
    pub fn used_by(&self, phase: &str) -> u64 {
        self.phases.get(phase).copied().unwrap_or(0)
    }

    /// Counts one more slot.
    pub fn count(&mut self, phase: &str) {
        self.used += 1;
        *self.phases.entry(phase.into()).or_default() += 1;
    }

    /// Books a change whose slots have been counted.
    pub fn book(&mut self, change: &Commit) {
        self.metered += change.new_slots.len() as u64;
        self.booked = change.booked;
    }

    /// Fails unless each of `calls` can have a slot.
    pub fn check_room(&self, policy: &Policy, calls: &[Call]) -> Result<(), Error> {
        let check = |what: &str, limit: u64, used: u64, needed: usize| {
            let left = limit.saturating_sub(used);
            if needed as u64 <= left {
                return Ok(());
            }
            Err(exhausted(policy, format!("{left} of {limit} {what} left, {needed} needed")))
        };
        check("calls", policy.max_calls, self.used, calls.len())?;
        policy.phase_limits.iter().try_for_each(|(phase, &limit)| {
            let needed = calls.iter().filter(|call| call.phase == *phase).count();
            check(&format!("`{phase}` calls"), limit, self.used_by(phase), needed)
        })
    }
}

/// What a store remembers of one claim.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct ClaimRecord {
    /// How many earlier claims under this name were settled.
    generation: u64,
    slots: BTreeSet<String>,
    claimed: Amounts,
    /// Its share of [`Sums::booked`].
    booked: Amounts,
    /// Once it is settled: the most that its work was ever known to have used.
    known: Option<Amounts>,
}

/// How a call's id becomes its slot's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Naming {
    /// As it is; the scope must not have seen it.
    Verbatim,
    /// Behind a prefix of the claim's own, so that two workdirs can share a run id.
    Private,
}

pub(super) struct ClaimRequest<'a> {
    pub name: Digest,
    pub calls: &'a [Call],
    pub naming: Naming,
    pub worst_case: WorstCase,
}

impl ClaimRequest<'_> {
    /// The faults that need no store to find.
    pub fn check(&self, policy: &Policy) -> Result<(), Error> {
        let scope = policy.scope.clone();
        let mut ids = BTreeSet::new();
        for call in self.calls {
            if !policy.phase_limits.contains_key(&call.phase) {
                let known = Vec::from_iter(policy.phase_limits.keys().cloned()).join(", ");
                return Err(Error::UnknownPhase { scope, phase: call.phase.clone(), known });
            }
            if !ids.insert(&call.id) {
                return Err(Error::Repeated(call.id.clone()));
            }
        }
        let unbounded = |&d: &Dimension| policy.cap(d).is_some() && self.bound(d).is_none();
        match Dimension::ALL.into_iter().find(unbounded) {
            Some(dimension) => Err(Error::Unbounded { scope, dimension }),
            None => Ok(()),
        }
    }

    pub fn subject(&self) -> Subject<'_> {
        let call = self.calls.first().filter(|_| self.naming == Naming::Verbatim);
        Subject { name: self.name, call_id: call.map(|call| call.id.as_str()) }
    }

    pub fn decide(&self, policy: &Policy, view: Stored) -> Result<Option<Commit>, Error> {
        let mut entry = match view.entry.clone() {
            Some(open) if open.known.is_none() => open,
            Some(settled) => {
                ClaimRecord { generation: settled.generation + 1, ..ClaimRecord::default() }
            }
            None => ClaimRecord::default(),
        };
        let mut new_slots =
            Vec::from_iter(self.calls.iter().map(|call| self.slot(call, entry.generation)));
        new_slots.retain(|slot| entry.slots.insert(slot.id.clone()));
        let held = entry.booked;
        entry.claimed = Amounts::each(|d| self.bound(d).unwrap_or(0).into());
        entry.booked = entry.claimed;
        if view.entry.as_ref() == Some(&entry) {
            return Ok(None);
        }
        if let Some(slot) = new_slots.first().filter(|_| view.call_id_is_taken) {
            return Err(Error::Repeated(slot.id.clone()));
        }
        view.totals.check_room(policy, &new_slots)?;
        let booked = view.totals.booked.replacing(held, entry.booked);
        for dimension in Dimension::ALL {
            self.check_cap(policy, dimension, booked.of(dimension))?;
        }
        Ok(Some(Commit { name: self.name, entry, new_slots, booked }))
    }

    fn check_cap(&self, policy: &Policy, dimension: Dimension, total: u128) -> Result<(), Error> {
        let Some(cap) = policy.cap(dimension).filter(|&cap| total > cap.into()) else {
            return Ok(());
        };
        let needed = self.bound(dimension).unwrap_or(0);
        let others = u64::try_from(total - u128::from(needed)).unwrap_or(u64::MAX);
        let [left, cap, needed] =
            [cap.saturating_sub(others), cap, needed].map(|n| dimension.show(n));
        Err(exhausted(policy, format!("{left} of {cap} left, {needed} needed")))
    }

    fn bound(&self, dimension: Dimension) -> Option<u64> {
        match dimension {
            Dimension::Dollars => self.worst_case.microusd,
            Dimension::Tokens => self.worst_case.tokens,
        }
    }

    fn slot(&self, call: &Call, generation: u64) -> Call {
        if self.naming == Naming::Verbatim {
            return call.clone();
        }
        // The digest makes it unique. The rest is for people, cut to what LoopExec can read.
        let unique = Digest::of_json(&(self.name, generation, &call.id, &call.phase));
        let readable = format!("{unique:.24}/{}", call.id);
        let id = readable.chars().filter(|&c| fits_call_id(c)).take(LONGEST_CALL_ID).collect();
        Call { id, phase: call.phase.clone() }
    }
}

pub(super) fn settle(name: Digest, view: Stored, spend: Spend) -> Option<Commit> {
    let before = view.entry?;
    let used = |dimension| -> Amount {
        match dimension {
            Dimension::Dollars => spend.cost,
            Dimension::Tokens => spend.tokens,
        }
    };
    let known = Amounts::each(|d| before.known.unwrap_or_default().of(d).max(used(d).known.into()));
    let booked = Amounts::each(|d| {
        used(d).ceiling.map_or(before.claimed.of(d), u128::from).max(known.of(d))
    });
    let entry = ClaimRecord { booked, known: Some(known), ..before.clone() };
    let booked = view.totals.booked.replacing(before.booked, booked);
    (entry != before).then_some(Commit { name, entry, new_slots: Vec::new(), booked })
}

fn exhausted(policy: &Policy, shortfall: String) -> Error {
    Error::Exhausted { scope: policy.scope.clone(), shortfall }
}
