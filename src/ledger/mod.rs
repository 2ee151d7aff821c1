//! The hash-chained record of a run: one compact JSON object per line.

mod format1;
mod read;
mod write;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

pub use read::{Folded, LineError, ReadError, Scan, fold, scan};
pub use write::{Ledger, WriteError};

use crate::{governor::Event, model::Digest};

/// The name of a ledger's file.
pub const FILE_NAME: &str = "ledger.jsonl";

/// The most bytes that one record may have.
pub const LONGEST_RECORD: usize = 16 << 20;

/// One line of a ledger. Its keys come in this order, with no white space.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Record {
    /// Counts from 0.
    pub seq: u64,
    /// The SHA-256 of the line before, without its line feed; zeros on the first line.
    pub prev: Digest,
    /// The run's running time, in milliseconds.
    pub ms: u64,
    /// What happened.
    pub event: Event,
}

/// What a receipt signs of a ledger.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seal {
    /// How many records it has.
    pub records: u64,
    /// The digest of its last line.
    pub head: Digest,
    /// The digest of the whole file.
    pub sha256: Digest,
}

/// The end of a chain: all that is needed to check or write its next line.
#[derive(Clone, Debug, Default)]
struct Chain {
    records: u64,
    bytes: u64,
    head: Digest,
    whole: Sha256,
}

impl Chain {
    /// Appends to `line` how the next line must begin.
    fn begin(&self, line: &mut Vec<u8>) {
        line.extend_from_slice(b"{\"seq\":");
        line.extend_from_slice(itoa::Buffer::new().format(self.records).as_bytes());
        line.extend_from_slice(b",\"prev\":\"");
        line.extend_from_slice(&self.head.hex());
        line.push(b'"');
    }

    /// Takes the next line, without its line feed.
    fn link(&mut self, line: &[u8]) {
        self.head = Digest::of(line);
        self.records += 1;
    }

    /// Takes the bytes of lines that were linked.
    fn absorb(&mut self, lines: &[u8]) {
        self.whole.update(lines);
        self.bytes += lines.len() as u64;
    }

    fn seal(&self) -> Seal {
        Seal { records: self.records, head: self.head, sha256: self.whole.clone().into() }
    }
}
