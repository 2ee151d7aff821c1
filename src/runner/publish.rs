//! Ends a run: records the halt, signs the receipt and publishes both files.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    os::unix::fs::MetadataExt,
};

use camino::Utf8PathBuf;
use jiff::Timestamp;

use super::{Error, Run, RunDir, Store, journal::Journal};
use crate::{
    fs::{At, write_durably},
    governor::{Event, Fault, Governor, Tree},
    ledger,
    model::{Cause, Reason},
    receipt::{self, Authentic, Receipt, SigningKey},
};

pub(super) fn ledger_changed() -> Fault {
    let detail = "something else wrote to, replaced or removed the working ledger";
    Fault::new(Reason::MetricIntegrityViolation, Cause::LedgerChanged, detail)
}

impl Run<'_> {
    pub(super) fn finish(mut self) -> Result<Governor, Error> {
        if self.governor().halt().is_none() {
            let tree = self.record_final_files()?;
            self.journal.record_blocked(self.network)?;
            self.journal.halt(tree)?;
        }
        let (options, journal) = (self.options, &mut self.journal);
        let is_exec = journal.governor.policy().is_exec();
        let wiped = !is_exec && !options.store.published_root().exists();
        match journal.sign_and_publish(options.key) {
            // A program may be run where nothing can be written.
            Err(error) if is_exec && journal.directory.receipt().exists() => {
                let kept = &journal.directory.path;
                journal.notice(&format!("the receipt is only in {kept}: {error}"));
            }
            published => drop(published?),
        }
        if wiped {
            republish_others(options.store, &journal.directory, options.key)?;
        }
        if let Err(error) = self.tails.save(&journal.directory) {
            journal.notice(&format!("the children's last output is not kept: {error}"));
        }
        Ok(self.journal.governor)
    }
}

impl Journal<'_> {
    /// Records how the run has stopped, once the file is known to be as it was written.
    pub(super) fn halt(&mut self, tree: Option<Tree>) -> Result<(), Error> {
        self.flush()?;
        let path = self.directory.ledger();
        let intact = !self.ledger.was_disturbed()
            && self.is_in_place()
            && self.ledger.holds_its_bytes().at(&path)?;
        let known = self.governor.has_fault(Cause::LedgerChanged);
        if !intact && !known {
            self.fault(ledger_changed())?;
        }
        let halt = self.governor.conclusion(Timestamp::now(), tree);
        self.record(Event::Halted(halt.expect("the work stops only on success or a fault").into()))
    }

    /// Signs what this process wrote, never what the file holds, and publishes both files.
    pub(super) fn sign_and_publish(&mut self, key: &SigningKey) -> Result<Utf8PathBuf, Error> {
        self.sync()?;
        let path = self.directory.ledger();
        if !self.is_in_place() {
            write_durably(&path, self.ledger.contents().at(&path)?)?;
        }
        let signed = receipt::issue(&self.governor, &self.ledger.seal(), key);
        write_durably(self.directory.receipt(), &*signed)?;
        publish(self.store, &self.directory, self.ledger.contents().at(&path)?)
    }

    /// Whether the ledger's path still leads to the file that is open.
    fn is_in_place(&self) -> bool {
        let open = self.ledger.contents().and_then(File::metadata);
        let identities = [open, self.directory.ledger().metadata()]
            .map(|metadata| metadata.ok().map(|metadata| (metadata.dev(), metadata.ino())));
        identities[0].is_some() && identities[0] == identities[1]
    }
}

fn publish(store: &Store, run: &RunDir, ledger: impl Read) -> Result<Utf8PathBuf, Error> {
    let directory = store.in_workdir(&format!("runs/{}", run.id))?;
    write_durably(directory.join(ledger::FILE_NAME), ledger)?;
    let signed = File::open(run.receipt()).at(run.receipt())?;
    write_durably(directory.join(receipt::FILE_NAME), signed)?;
    Ok(directory)
}

/// After `git clean`: puts back each earlier run, as far as its last receipt goes.
fn republish_others(store: &Store, this: &RunDir, key: &SigningKey) -> Result<(), Error> {
    let sealed =
        |run: &&RunDir| run.id != this.id && run.receipt().exists() && run.ledger().exists();
    for run in store.runs()?.iter().filter(sealed) {
        let path = run.ledger();
        let signed = Receipt::read(&run.receipt(), &[key.public()]);
        let records = signed.map_or(u64::MAX, |receipt| receipt.seal.records);
        let length = File::open(&path).and_then(|file| length_of_lines(file, records)).at(&path)?;
        publish(store, run, File::open(&path).at(&path)?.take(length))?;
    }
    Ok(())
}

fn length_of_lines(file: File, lines: u64) -> io::Result<u64> {
    let (mut reader, mut length) = (BufReader::new(file), 0);
    for _ in 0..lines {
        match reader.skip_until(b'\n')? {
            0 => break,
            line => length += line as u64,
        }
    }
    Ok(length)
}

/// The working copy of a run, if `key` has signed exactly that.
pub(super) fn vouched(run: &RunDir, key: &SigningKey) -> Result<Authentic, Error> {
    receipt::authenticate(&run.path, &[key.public()], |_, _| ())
        .map_err(|flaw| Error::unauthentic(&run.path, flaw))
}

/// Checks a run's working copy against its receipt, and publishes it again. Signs nothing new.
pub fn attest(store: &Store, run: &RunDir, key: &SigningKey) -> Result<Receipt, Error> {
    let _lock = store.lock("modelgov attest")?;
    let receipt = vouched(run, key)?.receipt;
    let published = store.published(&run.id).join(receipt::FILE_NAME);
    if let Ok(later) = Receipt::read(&published, &[key.public()])
        && later.seal.records > receipt.seal.records
    {
        let rolled_back =
            receipt::Mismatch::Shortened(receipt.seal.records + 1, later.seal.records);
        return Err(Error::unauthentic(&run.path, rolled_back));
    }
    publish(store, run, File::open(run.ledger()).at(run.ledger())?)?;
    Ok(receipt)
}
