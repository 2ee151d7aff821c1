//! Reads a ledger as a stream, in flat memory: one thread hashes while the caller's parses.

use std::{
    io::{self, Read},
    ops::Range,
    sync::mpsc,
    thread,
};

use super::{Chain, LONGEST_RECORD, Record, Seal, format1::CarryOver};
use crate::{
    governor::{Conventions, Event, Governor, InconsistencyError},
    model::Digest,
};

const BATCH: usize = 256 << 10;

/// A ledger that cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// The file itself.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// One of its lines.
    #[error("line {line}: {damage}")]
    Damaged {
        /// Counts from 1.
        line: u64,
        /// What is wrong with it.
        damage: LineError,
    },
}

/// What is wrong with a line.
#[derive(Debug, thiserror::Error)]
pub enum LineError {
    /// The file has been through a conversion of line ends.
    #[error(
        "it ends in CRLF, so something such as git's autocrlf has converted the file; mark ledgers `-text` in .gitattributes and fetch the original"
    )]
    Crlf,
    /// It is over [`LONGEST_RECORD`].
    #[error("it is longer than the 16 MiB that a record may have")]
    TooLong,
    /// Its `seq` is not the next one.
    #[error("it is record {0}, so lines were removed, added or reordered")]
    OutOfOrder(u64),
    /// Its `prev` is not the digest of the line before.
    #[error("it does not chain to line {0}: one of the two was edited")]
    Unchained(u64),
    /// It is not a record.
    #[error("it is not a record: {0}")]
    Unreadable(String),
    /// It is a later release's, and needs this.
    #[error("it needs {0}, which this release does not know; upgrade modelgov")]
    Unsupported(String),
    /// It does not follow from the records before it.
    #[error("{0}")]
    Inconsistent(InconsistencyError),
}

/// A ledger whose chain holds.
#[derive(Clone, Debug)]
pub struct Scan {
    pub(super) chain: Chain,
    /// The bytes after the last line feed, which are no part of the chain.
    pub torn: Vec<u8>,
}

impl Scan {
    /// The count, head and digest of its whole lines.
    pub fn seal(&self) -> Seal {
        self.chain.seal()
    }
}

/// A ledger whose chain holds and whose records follow from each other.
#[derive(Clone, Debug)]
pub struct Folded {
    /// What the records add up to.
    pub governor: Governor,
    /// The chain.
    pub scan: Scan,
}

/// Checks the chain, and nothing of what the records say.
pub fn scan(source: impl Read) -> Result<Scan, ReadError> {
    let mut batches = Batches::new(source);
    while batches.next()?.is_some() {}
    Ok(batches.finish())
}

/// Checks the chain and applies each record, showing it to `visit` with the state after it.
pub fn fold(
    source: impl Read + Send,
    mut visit: impl FnMut(&Record, &Governor),
) -> Result<Folded, ReadError> {
    let (mut governor, mut carry_over) = (Governor::default(), CarryOver::default());
    let mut apply = |batch: Batch| {
        batch.lines.iter().zip(batch.first..).try_for_each(|((range, prev), seq)| {
            let damaged = |damage| ReadError::Damaged { line: seq + 1, damage };
            let (ms, json) = split(&batch.bytes[range.clone()]).map_err(damaged)?;
            let format = match declared_conventions(json).map_err(damaged)? {
                Some(declared) => Some(declared.format),
                None => governor.conventions().map(|conventions| conventions.format),
            };
            let event: Result<Event, _> = match format {
                Some(1) => carry_over.event(json),
                _ => serde_json::from_str(json),
            };
            let event = event.map_err(|error| damaged(unreadable(&error)))?;
            let record = Record { seq, prev: *prev, ms, event };
            governor
                .apply(record.ms, &record.event)
                .map_err(|error| damaged(LineError::Inconsistent(error)))?;
            visit(&record, &governor);
            Ok::<_, ReadError>(())
        })
    };
    let mut batches = Batches::new(source);
    // Most ledgers are one batch, which is not worth a thread.
    batches.next()?.map_or(Ok(()), &mut apply)?;
    if !batches.ended {
        thread::scope(|scope| {
            let (sender, receiver) = mpsc::sync_channel(4);
            let batches = &mut batches;
            scope.spawn(move || {
                while let Some(batch) = batches.next().transpose() {
                    let failed = batch.is_err();
                    if sender.send(batch).is_err() || failed {
                        break;
                    }
                }
            });
            receiver.into_iter().try_for_each(|batch| apply(batch?))
        })?;
    }
    Ok(Folded { governor, scan: batches.finish() })
}

/// The running time and the event that follow a line's `seq` and `prev`, which the chain has
/// already compared as bytes.
fn split(rest: &[u8]) -> Result<(u64, &str), LineError> {
    let rest = str::from_utf8(rest).map_err(|error| unreadable(&error))?;
    let parts = || {
        let (ms, event) = rest.strip_prefix(",\"ms\":")?.split_once(',')?;
        Some((ms.parse().ok()?, event.strip_prefix("\"event\":")?.strip_suffix('}')?))
    };
    parts().ok_or_else(|| unreadable(&"expected `ms` and `event`"))
}

/// How the ledger is written from this event on, if it says. This is read first, since the rest of
/// a later release's event may make no sense to this one.
fn declared_conventions(json: &str) -> Result<Option<Conventions>, LineError> {
    #[derive(serde::Deserialize)]
    #[serde(rename_all = "snake_case")]
    enum Declaration {
        RunStarted(Conventions),
        Upgraded(Conventions),
    }
    if !json.starts_with("{\"run_started\"") && !json.starts_with("{\"upgraded\"") {
        return Ok(None);
    }
    let (Declaration::RunStarted(conventions) | Declaration::Upgraded(conventions)) =
        serde_json::from_str(json).map_err(|error| unreadable(&error))?;
    conventions.unsupported().map_or(Ok(Some(conventions)), |it| Err(LineError::Unsupported(it)))
}

fn unreadable(why: &dyn std::fmt::Display) -> LineError {
    LineError::Unreadable(format!("{:.200}", why.to_string()))
}

/// Whole lines whose chain holds.
struct Batch {
    first: u64,
    bytes: Vec<u8>,
    /// Each line's bytes after its `prev`, and that `prev`.
    lines: Vec<(Range<usize>, Digest)>,
}

struct Batches<R> {
    source: R,
    chain: Chain,
    unfinished: Vec<u8>,
    ended: bool,
}

impl<R: Read> Batches<R> {
    fn new(source: R) -> Self {
        Self { source, chain: Chain::default(), unfinished: Vec::new(), ended: false }
    }

    fn next(&mut self) -> Result<Option<Batch>, ReadError> {
        let Some(bytes) = self.whole_lines()? else { return Ok(None) };
        let mut batch = Batch {
            first: self.chain.records,
            lines: Vec::with_capacity(bytes.len() / 128),
            bytes,
        };
        let (mut start, mut expected) = (0, Vec::with_capacity(128));
        for end in memchr::memchr_iter(b'\n', &batch.bytes) {
            let line = &batch.bytes[start..end];
            expected.clear();
            self.chain.begin(&mut expected);
            if !line.starts_with(&expected) || line.ends_with(b"\r") || line.len() > LONGEST_RECORD
            {
                return Err(self.damaged(diagnose(line, self.chain.records)));
            }
            batch.lines.push((start + expected.len()..end, self.chain.head));
            self.chain.link(line);
            start = end + 1;
        }
        self.chain.absorb(&batch.bytes);
        Ok(Some(batch))
    }

    fn whole_lines(&mut self) -> Result<Option<Vec<u8>>, ReadError> {
        while !self.ended {
            let searched = self.unfinished.len();
            if searched > LONGEST_RECORD {
                return Err(self.damaged(LineError::TooLong));
            }
            self.unfinished.reserve(BATCH);
            self.ended =
                self.source.by_ref().take(BATCH as u64).read_to_end(&mut self.unfinished)? < BATCH;
            if let Some(last) = memchr::memrchr(b'\n', &self.unfinished[searched..]) {
                let rest = self.unfinished.split_off(searched + last + 1);
                return Ok(Some(std::mem::replace(&mut self.unfinished, rest)));
            }
        }
        Ok(None)
    }

    fn damaged(&self, damage: LineError) -> ReadError {
        ReadError::Damaged { line: self.chain.records + 1, damage }
    }

    fn finish(self) -> Scan {
        Scan { chain: self.chain, torn: self.unfinished }
    }
}

fn diagnose(line: &[u8], expected_seq: u64) -> LineError {
    #[derive(serde::Deserialize)]
    struct Link {
        seq: u64,
    }
    if line.ends_with(b"\r") {
        return LineError::Crlf;
    } else if line.len() > LONGEST_RECORD {
        return LineError::TooLong;
    }
    match serde_json::from_slice(line) {
        Ok(Link { seq }) if seq != expected_seq => LineError::OutOfOrder(seq),
        Ok(_)
            if expected_seq > 0
                && line.starts_with(format!("{{\"seq\":{expected_seq},\"prev\":\"").as_bytes()) =>
        {
            LineError::Unchained(expected_seq)
        }
        _ => LineError::Unreadable("it does not begin with the right `seq` and `prev`".into()),
    }
}
