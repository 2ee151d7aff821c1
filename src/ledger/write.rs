//! Appends to a ledger, and remembers enough to tell its own bytes from anyone else's.

use std::{
    fs::{File, Metadata},
    io::{self, Seek, Write},
    os::unix::fs::{FileExt, MetadataExt},
};

use super::{Chain, LONGEST_RECORD, Scan, Seal};
use crate::{governor::Event, model::Digest};

/// A record could not be made durable. The ledger takes nothing more: a retried sync can report
/// success for data that is lost.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct WriteError(String);

/// A ledger that is open for appending.
#[derive(Debug)]
pub struct Ledger {
    file: File,
    chain: Chain,
    unwritten: Vec<u8>,
    unsynced: bool,
    stamp: Stamp,
    disturbed: bool,
    broken: Option<WriteError>,
}

/// What changes when anyone writes to, replaces or removes the file.
#[derive(Debug, PartialEq)]
struct Stamp {
    length: u64,
    links: u64,
    modified: (i64, i64),
}

impl From<Metadata> for Stamp {
    fn from(metadata: Metadata) -> Self {
        Self {
            length: metadata.len(),
            links: metadata.nlink().min(1),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
        }
    }
}

impl Ledger {
    /// Starts a ledger in an empty file that is open for reading and writing.
    pub fn create(file: File) -> io::Result<Self> {
        Self::at(file, Chain::default())
    }

    /// Goes on with the ledger that `scan` has read from `file`, cutting off its torn tail.
    pub fn reopen(file: File, scan: Scan) -> io::Result<Self> {
        if !scan.torn.is_empty() {
            file.set_len(scan.chain.bytes)?;
            file.sync_data()?;
        }
        Self::at(file, scan.chain)
    }

    fn at(file: File, chain: Chain) -> io::Result<Self> {
        let stamp = file.metadata()?.into();
        Ok(Self {
            file,
            chain,
            unwritten: Vec::new(),
            unsynced: false,
            stamp,
            disturbed: false,
            broken: None,
        })
    }

    /// The `seq` and `prev` of the next record.
    pub fn next_link(&self) -> (u64, Digest) {
        (self.chain.records, self.chain.head)
    }

    /// Adds a record in memory.
    pub fn append(&mut self, ms: u64, event: &Event) {
        let start = self.unwritten.len();
        self.chain.begin(&mut self.unwritten);
        write!(self.unwritten, ",\"ms\":{ms},\"event\":").expect("memory takes any write");
        serde_json::to_writer(&mut self.unwritten, event).expect("events are plain data");
        self.unwritten.push(b'}');
        if self.unwritten.len() - start > LONGEST_RECORD {
            self.broken = Some(WriteError("a record is longer than 16 MiB".into()));
        }
        self.chain.link(&self.unwritten[start..]);
        self.unwritten.push(b'\n');
    }

    /// Hands the records to the kernel, after which they outlive this process.
    pub fn flush(&mut self) -> Result<(), WriteError> {
        self.attempt(|ledger| {
            if ledger.unwritten.is_empty() {
                return Ok(());
            }
            let end = ledger.chain.bytes + ledger.unwritten.len() as u64;
            ledger.disturbed |= Stamp::from(ledger.file.metadata()?) != ledger.stamp;
            ledger.file.write_all_at(&ledger.unwritten, ledger.chain.bytes)?;
            if ledger.disturbed {
                ledger.file.set_len(end)?;
            }
            ledger.stamp = ledger.file.metadata()?.into();
            ledger.chain.absorb(&ledger.unwritten);
            ledger.unwritten.clear();
            ledger.unsynced = true;
            Ok(())
        })
    }

    /// Puts the records on disk, after which they outlive a loss of power.
    pub fn sync(&mut self) -> Result<(), WriteError> {
        self.flush()?;
        self.attempt(|ledger| {
            if std::mem::take(&mut ledger.unsynced) { ledger.file.sync_data() } else { Ok(()) }
        })
    }

    fn attempt(
        &mut self,
        write: impl FnOnce(&mut Self) -> io::Result<()>,
    ) -> Result<(), WriteError> {
        if self.broken.is_none() {
            self.broken = write(self).err().map(|error| WriteError(error.to_string()));
        }
        self.broken.clone().map_or(Ok(()), Err)
    }

    /// Whether a flush found that someone else had touched the file. Cheap, and not proof of the
    /// opposite: [`holds_its_bytes`](Self::holds_its_bytes) is.
    pub fn was_disturbed(&self) -> bool {
        self.disturbed
    }

    /// Reads the file again, and says whether it holds exactly what was written.
    pub fn holds_its_bytes(&self) -> io::Result<bool> {
        Ok(Digest::of_reader(self.contents()?)? == self.seal().sha256)
    }

    /// The file from its start, even if it has since been removed or replaced.
    pub fn contents(&self) -> io::Result<&File> {
        (&self.file).rewind()?;
        Ok(&self.file)
    }

    /// What to sign, from memory alone. Only meaningful after a flush.
    pub fn seal(&self) -> Seal {
        self.chain.seal()
    }
}
