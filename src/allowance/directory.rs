//! A store in LoopExec's directory format, with modelgov's own records beside it.
//!
//! ```text
//! SCOPE/policy.json             the pinned call limits
//! SCOPE/calls/call-000001.json  one file for each slot, with no gaps
//! SCOPE/modelgov/tally.json     the totals, the pinned caps and the change under way
//! SCOPE/modelgov/ids/DIGEST     a link to the slot that has each call id
//! SCOPE/modelgov/claims/DIGEST  each claim's entry
//! ```
//!
//! A change is written to the tally before it is carried out, so after a crash whoever next takes
//! the lock finishes it. LoopExec takes no lock: it creates the next slot exclusively, as we do.

use std::{thread, time::Duration};

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    Call, Error, Policy,
    disk::{self, ScopeLock},
    policy::{CallLimits, check_call_id},
    rules::{Backend, Commit, Decide, Stored, Subject, Sums},
};
use crate::model::Digest;

const OURS: &str = "modelgov";
const TALLY: &str = "modelgov/tally.json";
const IDS: &str = "modelgov/ids";
const CLAIMS: &str = "modelgov/claims";
const CALLS: &str = "calls";
const POLICY: &str = "policy.json";

pub(super) struct Directory {
    root: Utf8PathBuf,
    policy_hash: Digest,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Slot {
    schema_version: u64,
    scope: String,
    policy_hash: Digest,
    call_id: String,
    phase: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Tally {
    pinned: Option<Policy>,
    totals: Sums,
    under_way: Option<Commit>,
}

impl Directory {
    pub fn new(store: &Utf8Path, policy: &Policy) -> Result<Self, Error> {
        // Making it would turn a typo or a missing mount into a fresh allowance.
        if !store.is_absolute() || !store.is_dir() {
            let fault = format!("{store} must be the absolute path of an existing directory");
            return Err(Error::InvalidStore(fault));
        }
        Ok(Self { root: store.join(&policy.scope), policy_hash: policy.hash() })
    }

    /// The scope, locked and up to date, unless nothing has been claimed from it yet.
    fn lock_if_used<'a>(&'a self, policy: &'a Policy) -> Result<Option<Locked<'a>>, Error> {
        disk::exists(&self.root)?.then(|| Locked::new(self, policy)).transpose()
    }

    fn slot_path(&self, number: u64) -> Utf8PathBuf {
        self.root.join(slot_name(number))
    }

    fn id_path(&self, call_id: &str) -> Utf8PathBuf {
        self.root.join(format!("{IDS}/{}", Digest::of(call_id)))
    }

    fn claim_path(&self, name: Digest) -> Utf8PathBuf {
        self.root.join(format!("{CLAIMS}/{name}"))
    }

    /// Reads the slot after those in `totals`, if there is one, and counts it.
    fn count_next(&self, policy: &Policy, totals: &mut Sums) -> Result<Option<Call>, Error> {
        let path = self.slot_path(totals.used + 1);
        let Some(slot) = read_shared::<Slot>(&path)? else { return Ok(None) };
        let call = Call { id: slot.call_id, phase: slot.phase };
        let belongs = slot.schema_version == 1
            && slot.scope == policy.scope
            && slot.policy_hash == self.policy_hash
            && policy.phase_limits.contains_key(&call.phase)
            && check_call_id(&call.id).is_ok();
        if !belongs {
            return Err(Error::damaged(path, "it is not a slot of this policy"));
        }
        if totals.check_room(policy, std::slice::from_ref(&call)).is_err() {
            return Err(Error::damaged(path, "it is past the policy's limits"));
        }
        totals.count(&call.phase);
        Ok(Some(call))
    }

    /// Fails unless `calls/` holds the first `counted` slots and nothing else.
    fn check_listing(&self, counted: u64) -> Result<(), Error> {
        let calls = self.root.join(CALLS);
        let listed = disk::count_entries(&calls)?;
        // LoopExec may have added slots since they were counted.
        if listed <= counted || disk::exists(&self.slot_path(counted + 1))? {
            return Ok(());
        }
        let what = format!("it holds {listed} files, but the slots end at number {counted}");
        Err(Error::damaged(calls, what))
    }
}

impl Backend for Directory {
    fn open(&self, policy: &Policy) -> Result<(), Error> {
        self.lock_if_used(policy).map(drop)
    }

    fn update(&self, policy: &Policy, subject: Subject, decide: Decide) -> Result<Sums, Error> {
        if !disk::exists(&self.root)? {
            // Only a change pins the policy, so nothing is made until there would be one.
            let unused = Stored { totals: Sums::default(), entry: None, call_id_is_taken: false };
            if decide(unused)?.is_none() {
                return Ok(Sums::default());
            }
            disk::make_directory(&self.root)?;
        }
        let mut locked = Locked::new(self, policy)?;
        let view = Stored {
            totals: locked.tally.totals.clone(),
            entry: disk::read(&self.claim_path(subject.name))?,
            call_id_is_taken: subject.call_id.map_or(Ok(false), |id| locked.is_taken(id))?,
        };
        if let Some(change) = decide(view)? {
            locked.commit(change)?;
        }
        Ok(locked.tally.totals)
    }

    fn audit(&self, policy: &Policy) -> Result<Sums, Error> {
        let Some(totals) = self.lock_if_used(policy)?.map(|locked| locked.tally.totals) else {
            return Ok(Sums::default());
        };
        // Slots never change, so nobody need wait while they are read.
        let mut recount = Sums::default();
        while recount.used < totals.used {
            if self.count_next(policy, &mut recount)?.is_none() {
                return Err(Error::damaged(self.slot_path(recount.used + 1), "it is missing"));
            }
        }
        if recount.phases != totals.phases {
            return Err(Error::damaged(self.root.join(TALLY), "it disagrees with the slots"));
        }
        self.check_listing(totals.used)?;
        Ok(totals)
    }

    fn slot_file(&self, number: u64) -> Option<Utf8PathBuf> {
        Some(self.slot_path(number))
    }
}

/// A scope that no other modelgov can change.
struct Locked<'a> {
    store: &'a Directory,
    policy: &'a Policy,
    lock: ScopeLock,
    tally: Tally,
}

impl<'a> Locked<'a> {
    fn new(store: &'a Directory, policy: &'a Policy) -> Result<Self, Error> {
        let root = &store.root;
        for directory in [CALLS, OURS, IDS, CLAIMS] {
            disk::make_directory(&root.join(directory))?;
        }
        let lock = ScopeLock::acquire(&root.join(OURS))?;
        let saved: Option<Tally> = disk::read(&root.join(TALLY))?;
        let is_new = saved.is_none();
        if is_new && disk::count_entries(&root.join(CLAIMS))? > 0 {
            return Err(Error::damaged(root.join(TALLY), "it is missing"));
        }
        let mut locked = Self { store, policy, lock, tally: saved.unwrap_or_default() };
        locked.check_pins()?;
        let counted = locked.tally.totals.used;
        locked.catch_up()?;
        if is_new {
            store.check_listing(locked.tally.totals.used)?;
        }
        if let Some(change) = locked.tally.under_way.take() {
            locked.recover(&change)?;
        } else if locked.tally.totals.used > counted {
            locked.save()?;
        }
        Ok(locked)
    }

    fn check_pins(&self) -> Result<(), Error> {
        let path = self.store.root.join(POLICY);
        // Looked at first: whoever takes a slot has already pinned the policy.
        let has_slots = disk::exists(&self.store.slot_path(1))?;
        match read_shared::<CallLimits>(&path)? {
            Some(CallLimits { schema_version: 1, scope, max_calls, phase_limits }) => {
                let pinned = Policy { scope, max_calls, phase_limits, ..self.policy.clone() };
                self.policy.check_pinned(&pinned)?;
            }
            Some(_) => return Err(Error::damaged(path, "its schema_version is not 1")),
            None if has_slots => return Err(Error::damaged(path, "it is missing")),
            None => {}
        }
        self.tally.pinned.as_ref().map_or(Ok(()), |pinned| self.policy.check_pinned(pinned))
    }

    /// Counts and indexes the slots that the tally does not have yet.
    fn catch_up(&mut self) -> Result<(), Error> {
        let (store, totals) = (self.store, &mut self.tally.totals);
        let counted = totals.used;
        if counted > 0 && !disk::exists(&store.slot_path(counted))? {
            return Err(Error::damaged(store.slot_path(counted), "it is missing"));
        }
        while let Some(call) = store.count_next(self.policy, totals)? {
            let target = Utf8Path::new("../..").join(slot_name(totals.used));
            if !disk::point(&store.id_path(&call.id), &target)? {
                let what = format!("an earlier slot has the call id {:?}", call.id);
                return Err(Error::damaged(store.slot_path(totals.used), what));
            }
        }
        if totals.used > counted { disk::sync(&store.root.join(IDS)) } else { Ok(()) }
    }

    fn is_taken(&self, call_id: &str) -> Result<bool, Error> {
        disk::exists(&self.store.id_path(call_id))
    }

    fn commit(&mut self, change: Commit) -> Result<(), Error> {
        if self.tally.pinned.is_none() {
            self.lock.create(&self.store.root.join(POLICY), &self.policy.call_limits())?;
            self.check_pins()?;
            self.tally.pinned = Some(self.policy.clone());
        }
        self.tally.under_way = Some(change.clone());
        self.save()?;
        self.tally.under_way = None;
        self.carry_out(&change, &change.new_slots)
    }

    /// Finishes the change of a process that died.
    fn recover(&mut self, change: &Commit) -> Result<(), Error> {
        let mut taken = 0;
        while taken < change.new_slots.len() && self.is_taken(&change.new_slots[taken].id)? {
            taken += 1;
        }
        match self.carry_out(change, &change.new_slots[taken..]) {
            Err(error) if lost_to_loopexec(&error) => Ok(()),
            outcome => outcome,
        }
    }

    fn carry_out(&mut self, change: &Commit, missing_slots: &[Call]) -> Result<(), Error> {
        match self.take_slots(missing_slots) {
            Ok(()) => {
                self.lock.replace(&self.store.claim_path(change.name), &change.entry)?;
                self.tally.totals.book(change);
                self.save()
            }
            Err(error) if lost_to_loopexec(&error) => self.save().and(Err(error)),
            Err(error) => Err(error),
        }
    }

    fn take_slots(&mut self, mut calls: &[Call]) -> Result<(), Error> {
        while let Some((call, rest)) = calls.split_first() {
            if self.is_taken(&call.id)? {
                return Err(Error::Repeated(call.id.clone()));
            }
            self.tally.totals.check_room(self.policy, calls)?;
            let slot = Slot {
                schema_version: 1,
                scope: self.policy.scope.clone(),
                policy_hash: self.store.policy_hash,
                call_id: call.id.clone(),
                phase: call.phase.clone(),
            };
            if self.lock.create(&self.store.slot_path(self.tally.totals.used + 1), &slot)? {
                calls = rest;
            }
            self.catch_up()?;
        }
        Ok(())
    }

    fn save(&self) -> Result<(), Error> {
        self.lock.replace(&self.store.root.join(TALLY), &self.tally)
    }
}

/// Whether a change that was sound when it was decided no longer is, so that it must be dropped.
fn lost_to_loopexec(error: &Error) -> bool {
    matches!(error, Error::Exhausted { .. } | Error::Repeated(_))
}

fn slot_name(number: u64) -> String {
    format!("{CALLS}/call-{number:06}.json")
}

/// Reads a file that LoopExec may have created and not yet filled.
fn read_shared<T: DeserializeOwned>(path: &Utf8Path) -> Result<Option<T>, Error> {
    for _ in 0..50 {
        if !path.metadata().is_ok_and(|metadata| metadata.len() == 0) {
            break;
        }
        thread::sleep(Duration::from_millis(10));
    }
    disk::read(path)
}
