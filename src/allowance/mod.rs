//! A budget of calls, dollars and tokens that many runs draw on at once.
//!
//! `rules` decides, and a store makes each decision atomic and durable: a directory in LoopExec's
//! format, or PostgreSQL.

mod claim;
mod directory;
mod disk;
mod error;
mod policy;
mod postgres;
mod rules;
#[cfg(test)]
mod tests;
mod url;

use std::{
    collections::BTreeMap,
    fmt,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use camino::Utf8PathBuf;
use serde::Serialize;

pub use claim::{Call, Claim, WorstCase};
pub use error::{Dimension, Error};
pub use policy::Policy;

use crate::model::{Digest, Spend};
use directory::Directory;
use postgres::Postgres;
use rules::{Backend, Decide, Naming, Subject, Sums};

/// Where an allowance is kept.
#[derive(Clone)]
pub enum Location {
    /// An existing directory, by its absolute path.
    Directory(Utf8PathBuf),
    /// A PostgreSQL URL. It holds a password, so nothing ever shows it.
    Url(String),
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Directory(path) => f.debug_tuple("Directory").field(path).finish(),
            Self::Url(_) => f.debug_tuple("Url").finish_non_exhaustive(),
        }
    }
}

/// How much of an allowance is left: `budget_scope` in JSON output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Status {
    /// The allowance's name.
    pub scope: String,
    /// Slots in all.
    pub max_calls: u64,
    /// Slots taken.
    pub used: u64,
    /// Slots left.
    pub remaining: u64,
    /// Slots left under each phase's own limit.
    pub phase_remaining: BTreeMap<String, u64>,
    /// Micro-dollars, if they are capped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub microusd: Option<Balance>,
    /// Tokens, if they are capped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<Balance>,
    /// Slots that LoopExec took. It records no dollars or tokens, so the balances leave them out.
    #[serde(skip_serializing_if = "crate::model::is_default")]
    pub unmetered_calls: u64,
    /// The file of the slot that was just taken in a directory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reservation: Option<Utf8PathBuf>,
}

/// One capped amount.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Balance {
    /// The cap.
    pub max: u64,
    /// Spent, or held by claims that are not settled. An overrun can take it past the cap.
    pub used: u64,
    /// What can still be claimed.
    pub remaining: u64,
}

/// One scope in one store. It holds no lock or connection between calls.
pub struct Allowance {
    policy: Policy,
    store: Box<dyn Backend>,
    /// The most slots that the store has been seen to hold.
    seen: AtomicU64,
}

impl Allowance {
    /// Checks that the store answers and that it has pinned no other policy. The first claim pins
    /// this one.
    pub fn open(location: &Location, policy: Policy) -> Result<Self, Error> {
        policy.check()?;
        let store: Box<dyn Backend> = match location {
            Location::Directory(path) => Box::new(Directory::new(path, &policy)?),
            Location::Url(url) => Box::new(Postgres::new(url)?),
        };
        store.open(&policy)?;
        Ok(Self { policy, store, seen: AtomicU64::new(0) })
    }

    /// Takes every slot and holds the worst case, or takes nothing.
    ///
    /// Until it is settled, repeating a claim takes no slot twice and replaces what it holds. Once
    /// it is settled, the same key makes a new claim.
    pub fn claim(&self, claim: &Claim) -> Result<Status, Error> {
        let name = entry_name(&claim.owner, &claim.key);
        self.take(name, &claim.calls, Naming::Private, claim.worst_case)
    }

    /// Takes one slot under an id that the scope has never seen, and books the worst case for good.
    pub fn reserve(&self, call: &Call, worst_case: WorstCase) -> Result<Status, Error> {
        policy::check_call_id(&call.id)?;
        // A name of its own tells a retry after a lost connection from a second use of the id.
        let mut nonce = [0; 16];
        getrandom::fill(&mut nonce).map_err(|error| Error::Unreachable(error.to_string()))?;
        self.take(Digest::of(nonce), std::slice::from_ref(call), Naming::Verbatim, worst_case)
    }

    /// Replaces what a claim holds with what its work used. Slots are never given back.
    ///
    /// An amount that is not known in full counts at its ceiling, or else at what was claimed.
    /// Settling again is safe, and never books less than was known before. A claim that was never
    /// made is left alone.
    pub fn settle(&self, owner: &str, key: &str, spend: Spend) -> Result<(), Error> {
        let name = entry_name(owner, key);
        let subject = Subject { name, call_id: None };
        self.update(subject, &|view| Ok(rules::settle(name, view, spend)))?;
        Ok(())
    }

    /// What is left. Unlike a claim, this checks every slot in the store.
    pub fn status(&self) -> Result<Status, Error> {
        Ok(self.describe(&self.store.audit(&self.policy)?))
    }

    fn take(
        &self,
        name: Digest,
        calls: &[Call],
        naming: Naming,
        worst_case: WorstCase,
    ) -> Result<Status, Error> {
        let request = rules::ClaimRequest { name, calls, naming, worst_case };
        request.check(&self.policy)?;
        let decide = |view| request.decide(&self.policy, view);
        let totals = self.update(request.subject(), &decide)?;
        let reservation = self.store.slot_file(totals.used).filter(|_| naming == Naming::Verbatim);
        Ok(Status { reservation, ..self.describe(&totals) })
    }

    /// Slots are never given back, so a store that has lost some was unmounted, emptied or rolled
    /// back, and must not pass for a fresh allowance.
    fn update(&self, subject: Subject, decide: Decide) -> Result<Sums, Error> {
        let seen = self.seen.load(Relaxed);
        let totals = self.store.update(&self.policy, subject, &|view| match view.totals.used {
            used if used < seen => {
                let what = format!("its count of slots fell from {seen} to {used}");
                Err(Error::damaged(format!("scope `{}`", self.policy.scope), what))
            }
            _ => decide(view),
        })?;
        self.seen.fetch_max(totals.used, Relaxed);
        Ok(totals)
    }

    fn describe(&self, totals: &Sums) -> Status {
        let policy = &self.policy;
        let balance = |dimension| {
            let used = u64::try_from(totals.booked.of(dimension)).unwrap_or(u64::MAX);
            policy.cap(dimension).map(|max| Balance {
                max,
                used,
                remaining: max.saturating_sub(used),
            })
        };
        let (microusd, tokens) = (balance(Dimension::Dollars), balance(Dimension::Tokens));
        let phases = policy.phase_limits.iter();
        Status {
            scope: policy.scope.clone(),
            max_calls: policy.max_calls,
            used: totals.used,
            remaining: policy.max_calls.saturating_sub(totals.used),
            phase_remaining: phases
                .map(|(phase, limit)| (phase.clone(), limit.saturating_sub(totals.used_by(phase))))
                .collect(),
            microusd,
            tokens,
            unmetered_calls: microusd
                .or(tokens)
                .map_or(0, |_| totals.used.saturating_sub(totals.metered)),
            reservation: None,
        }
    }
}

fn entry_name(owner: &str, key: &str) -> Digest {
    Digest::of_json(&(owner, key))
}
