//! The governor and its ledger, kept in step: nothing is decided without being written down.

use std::{
    collections::HashSet,
    fs::File,
    io,
    os::unix::fs::OpenOptionsExt,
    time::{Duration, Instant},
};

use jiff::Timestamp;

use super::{Error, RunDir, Store, store::Marker};
use crate::{
    agents::LiveActivity,
    fs::{self, At, sync_directory, write_durably},
    governor::{Conventions, Event, Fault, Governor, Resumption, Span, Start, Torn},
    ledger::{self, Folded, Ledger, Record, WriteError},
    model::{Digest, Name},
    process::Exit,
    receipt::{self, Mismatch, Receipt, SigningKey},
    vendors::{family_price, list_price},
};

/// Is shown a run as it happens.
pub trait Observer {
    /// A record from before the run was resumed, with the state after it.
    fn recalled(&mut self, _record: &Record, _governor: &Governor) {}
    /// A new record, with the state after it.
    fn recorded(&mut self, _record: &Record, _governor: &Governor) {}
    /// Something that a person should know and the ledger does not hold.
    fn notice(&mut self, _text: &str) {}
    /// The next launch is an agent CLI's, which tells `activity` what it is doing.
    fn agent_starting(&mut self, _activity: LiveActivity) {}
    /// A step is still at work or waiting, `ms` into the run. Comes a few times a second.
    fn tick(&mut self, _ms: u64, _governor: &Governor) {}
    /// The program of `exec` has ended in this way.
    fn program_ended(&mut self, _exit: &Exit) {}
}

impl Observer for () {}

pub(super) struct Journal<'a> {
    pub governor: Governor,
    pub ledger: Ledger,
    pub directory: RunDir,
    pub store: &'a Store,
    observer: &'a mut dyn Observer,
    /// The running time at some instant.
    clock: (u64, Instant),
    /// The models that the list of prices has been asked about.
    looked_up: HashSet<String>,
}

/// A ledger that has been read back and compared with its last receipt, and not yet touched.
pub(super) struct Recalled {
    pub folded: Folded,
    pub receipt: Option<Receipt>,
    file: File,
}

impl Recalled {
    pub fn read(
        store: &Store,
        run: &RunDir,
        key: &SigningKey,
        observer: &mut dyn Observer,
    ) -> Result<Self, Error> {
        let receipt = last_receipt(store, run, key)?;
        let signed = receipt.as_ref().map(|receipt| receipt.seal);
        let file = File::options().read(true).write(true).open(run.ledger());
        let file =
            file.map_err(|error| Error::unauthentic(&run.path, ledger::ReadError::Io(error)))?;
        let mut head_at_signing = None;
        let folded = ledger::fold(&file, |record, governor| {
            if signed.is_some_and(|signed| signed.records == record.seq) {
                head_at_signing = Some(record.prev);
            }
            observer.recalled(record, governor);
        });
        let folded = folded.map_err(|error| Error::unauthentic(&run.path, error))?;
        let found = folded.scan.seal();
        let mismatch = match signed {
            Some(signed) if found.records < signed.records => {
                Mismatch::Shortened(found.records + 1, signed.records)
            }
            Some(signed) if head_at_signing.unwrap_or(found.head) != signed.head => {
                Mismatch::Head(signed.records)
            }
            _ => return Ok(Self { folded, receipt, file }),
        };
        Err(Error::unauthentic(&run.path, mismatch))
    }

    /// Whether the receipt vouches for every byte.
    pub fn is_sealed(&self) -> bool {
        self.unsigned().is_none() && self.folded.scan.torn.is_empty()
    }

    fn unsigned(&self) -> Option<Span> {
        let first = self.receipt.as_ref().map_or(0, |receipt| receipt.seal.records);
        let last = self.folded.scan.seal().records.checked_sub(1)?;
        (first <= last).then_some(Span { first, last })
    }
}

/// The published receipt counts if it is the later one, so that removing or rolling back the
/// working copy's is not enough to roll back the run.
fn last_receipt(store: &Store, run: &RunDir, key: &SigningKey) -> Result<Option<Receipt>, Error> {
    let trusted = [key.public()];
    let working = run.receipt().exists().then(|| Receipt::read(&run.receipt(), &trusted));
    let working = working.transpose().map_err(|error| Error::unauthentic(&run.path, error))?;
    let published = Receipt::read(&store.published(&run.id).join(receipt::FILE_NAME), &trusted);
    Ok(published.into_iter().chain(working).max_by_key(|receipt| receipt.seal.records))
}

/// The record of a model's list price, the first time that it is asked for.
fn look_up(name: &Name, governor: &Governor, looked_up: &mut HashSet<String>) -> Option<Event> {
    // `exec` must work with no flags, so a version newer than the list takes its family's price.
    let of_family = || family_price(name).filter(|_| governor.policy().is_exec());
    let listed =
        looked_up.insert(name.raw.clone()).then(|| list_price(name).or_else(of_family))??;
    Some(Event::PriceListed { model: name.raw.clone(), listed: listed.into() })
}

impl<'a> Journal<'a> {
    /// Starts a ledger whose clock stands at `ms`.
    pub fn create(
        store: &'a Store,
        directory: RunDir,
        start: Start,
        ms: u64,
        observer: &'a mut dyn Observer,
    ) -> Result<Self, Error> {
        let path = directory.ledger();
        let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(&path);
        let ledger = file.and_then(Ledger::create).at(&path)?;
        let (governor, looked_up, clock) =
            (Governor::default(), HashSet::new(), (ms, Instant::now()));
        let mut journal = Self { governor, ledger, directory, store, observer, clock, looked_up };
        journal.record(Event::RunStarted(start.into()))?;
        journal.sync()?;
        sync_directory(&journal.directory.path)?;
        Ok(journal)
    }

    /// Goes on with a ledger, and gives the record that says how. A torn last line is set aside,
    /// and what a crash kept from being written after its fact is written now.
    pub fn reopen(
        store: &'a Store,
        directory: RunDir,
        recalled: Recalled,
        observer: &'a mut dyn Observer,
    ) -> Result<(Self, Resumption), Error> {
        let trusted = recalled.unsigned();
        let Recalled { folded: Folded { governor, scan }, receipt, file } = recalled;
        let torn = (!scan.torn.is_empty())
            .then(|| Torn { bytes: scan.torn.len() as u64, sha256: Digest::of(&scan.torn) });
        if let Some(Torn { bytes, sha256 }) = torn {
            let aside = directory.path.join(format!("torn-{sha256:.16}"));
            write_durably(&aside, &*scan.torn)?;
            observer.notice(&format!("an unfinished last line of {bytes} bytes is now in {aside}"));
        }
        let ledger = Ledger::reopen(file, scan).at(directory.ledger())?;
        let (looked_up, clock) = (HashSet::new(), (governor.ms(), Instant::now()));
        let mut journal = Self { governor, ledger, directory, store, observer, clock, looked_up };
        if journal.governor.owed().is_some() {
            journal.upgrade()?;
            journal.append_owed()?;
        }
        let (at, version) = (Timestamp::now(), crate::VERSION.into());
        let receipt = receipt.map(|receipt| receipt.digest);
        // Whoever goes on to start children puts in what those get.
        let isolation = journal.governor.isolation().clone();
        let resumption =
            Resumption { at, version, receipt, trusted, torn, isolation, ..Resumption::default() };
        Ok((journal, resumption))
    }

    /// The running time.
    pub fn ms(&self) -> u64 {
        let (base, since) = self.clock;
        base.saturating_add(since.elapsed().as_millis().try_into().unwrap_or(u64::MAX))
    }

    /// Does `wait`, whose time is not running time. It must record nothing.
    pub fn with_clock_stopped(&mut self, wait: impl FnOnce(&mut Self)) {
        let ms = self.ms();
        wait(self);
        self.clock = (ms, Instant::now());
    }

    /// What is left of the run's timeout, if that ends its children.
    pub fn time_left(&self) -> Option<Duration> {
        let policy = self.governor.policy();
        let timeout = policy.limits.timeout_ms.filter(|_| !policy.attended)?;
        Some(Duration::from_millis(timeout.saturating_sub(self.ms())))
    }

    /// Records a fact and all that follows from it. They reach the file at the next flush.
    pub fn record(&mut self, fact: Event) -> Result<(), Error> {
        if matches!(fact, Event::Resumed(_) | Event::Acknowledged(_)) {
            self.upgrade()?;
        }
        let unlisted = self.governor.unlisted_models(&fact).into_iter();
        let prices = Vec::from_iter(
            unlisted.filter_map(|name| look_up(name, &self.governor, &mut self.looked_up)),
        );
        // A halted run takes nothing before its resumption.
        let (before, after) = match fact {
            Event::Resumed(_) => (Vec::new(), prices),
            _ => (prices, Vec::new()),
        };
        before.into_iter().chain([fact]).chain(after).try_for_each(|fact| {
            let decided = self.governor.decide(self.ms(), fact)?;
            self.append(decided)
        })
    }

    /// Records the list price of `model`, if there is one that the ledger lacks.
    pub fn record_list_price(&mut self, model: &Name) -> Result<(), Error> {
        let price = self
            .governor
            .unlisted(model)
            .and_then(|it| look_up(it, &self.governor, &mut self.looked_up));
        price.map_or(Ok(()), |price| self.record(price))
    }

    /// Says that what follows is this release's, if another one wrote the records so far.
    fn upgrade(&mut self) -> Result<(), Error> {
        let ours = Conventions::of(self.governor.policy());
        if self.governor.conventions() == Some(&ours) {
            return Ok(());
        }
        let event = Event::Upgraded(ours.into());
        self.governor.apply(self.governor.ms(), &event)?;
        self.append([event])
    }

    fn append_owed(&mut self) -> Result<(), Error> {
        while let Some(owed) = self.governor.owed().cloned() {
            self.governor.apply(self.governor.ms(), &owed)?;
            self.append([owed])?;
        }
        Ok(())
    }

    pub fn fault(&mut self, fault: Fault) -> Result<(), Error> {
        self.record(Event::Fault(fault.into()))
    }

    /// Records a fault, and keeps `note` in the state directory.
    pub fn fault_with(&mut self, fault: Fault, note: &str) -> Result<(), Error> {
        let symptom = crate::process::symptom(self.governor.isolation().level, note);
        let note = symptom.map_or_else(|| note.into(), |symptom| format!("{note}\n{symptom}"));
        let note = (!note.trim().is_empty()).then(|| self.directory.keep(&note)).transpose();
        self.fault(Fault { note: note.as_ref().map_or(None, |note| *note), ..fault })?;
        note.map(drop)
    }

    /// Adds events that the governor has applied.
    fn append(&mut self, events: impl IntoIterator<Item = Event>) -> Result<(), Error> {
        let (ms, mut blocks) = (self.governor.ms(), false);
        for event in events {
            blocks |= matches!(&event, Event::Fault(fault) if fault.needs_acknowledgement());
            let (seq, prev) = self.ledger.next_link();
            self.ledger.append(ms, &event);
            self.observer.recorded(&Record { seq, prev, ms, event }, &self.governor);
        }
        // Before the fault can reach the file, so that no crash leaves a drift without its marker.
        if blocks && !self.governor.policy().is_exec() {
            self.store.mark(Marker::Unacknowledged, self.directory.id.as_str())
        } else {
            Ok(())
        }
    }

    /// After this, the records outlive this process.
    pub fn flush(&mut self) -> Result<(), Error> {
        self.ledger.flush().map_err(|error| self.unwritable(error))
    }

    /// After this, they outlive a loss of power. Comes before anything that can spend.
    pub fn sync(&mut self) -> Result<(), Error> {
        self.ledger.sync().map_err(|error| self.unwritable(error))
    }

    fn unwritable(&self, error: WriteError) -> Error {
        fs::Error { path: self.directory.ledger().into(), source: io::Error::other(error) }.into()
    }

    pub fn notice(&mut self, text: &str) {
        self.observer.notice(text);
    }

    pub fn agent_starting(&mut self, activity: LiveActivity) {
        self.observer.agent_starting(activity);
    }

    pub fn program_ended(&mut self, exit: &Exit) {
        self.observer.program_ended(exit);
    }

    pub fn tick(&mut self) {
        self.observer.tick(self.ms(), &self.governor);
    }
}
