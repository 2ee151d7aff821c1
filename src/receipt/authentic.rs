//! Whether a run directory holds exactly what a trusted key signed, and where it does not.

use std::{
    cmp::Ordering,
    io::{self, Read, Seek},
};

use camino::Utf8Path;
use encoding_rs::Encoding;

use super::{FILE_NAME, PublicKey, Receipt, ReceiptError};
use crate::{
    fs::{open_regular, read_up_to},
    governor::Governor,
    ledger::{self, Folded, LineError, ReadError, Record, Scan},
    model::Digest,
};

/// A run whose receipt and ledger are as they were signed, and agree with each other.
#[derive(Clone, Debug)]
pub struct Authentic {
    /// The receipt.
    pub receipt: Receipt,
    /// What the ledger's records add up to. It has halted.
    pub governor: Governor,
}

/// Why a run is not authentic. Its text can quote the files, so escape it before showing it.
#[derive(Debug, thiserror::Error)]
pub enum AuthenticityError {
    /// The receipt does not open.
    #[error("{FILE_NAME}: {0}")]
    Receipt(#[from] ReceiptError),
    /// The ledger cannot be read, or its chain is broken.
    #[error("{file}: {0}", file = ledger::FILE_NAME)]
    Ledger(#[from] ReadError),
    /// The chain holds, but it is not the one that was signed.
    #[error("{file}: {0}", file = ledger::FILE_NAME)]
    Mismatch(#[from] Mismatch),
    /// The ledger is as it was signed, but a record does not follow from the ones before it.
    #[error("{file} is as it was signed, but cannot be true: {0}", file = ledger::FILE_NAME)]
    Records(ReadError),
    /// The named field of the receipt does not follow from the ledger.
    #[error("{FILE_NAME} is as it was signed, but its `{0}` does not follow from the ledger")]
    Predicate(String),
}

/// How a ledger differs from the one that a receipt signs. Lines count from 1.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Mismatch {
    /// This line and any after it are gone.
    #[error("line {0} and any after it were removed; the receipt signs {1} lines")]
    Shortened(u64, u64),
    /// This line is the first that is not signed.
    #[error("line {0} and any after it were added after signing")]
    Lengthened(u64),
    /// This last line stops early.
    #[error("line {0} is cut short")]
    Torn(u64),
    /// This last line is whole but for its line feed.
    #[error("line {0} has lost its line feed, as happens in some editors and shells")]
    Unterminated(u64),
    /// This last line is not the signed one.
    #[error("line {0}, the last, was edited; or the chain was rebuilt, or is another run's")]
    Head(u64),
    /// It begins with the byte order mark of this encoding.
    #[error(
        "an editor or a shell has saved it again as {0} with a byte order mark; fetch the original"
    )]
    Reencoded(&'static str),
    /// The signer's digest of the file does not fit the signer's own head.
    #[error("its SHA-256 is not the one that the receipt signs")]
    Digest,
}

/// Checks the signature, the ledger's bytes, each record, and what the receipt says of them.
///
/// `visit` sees each record before the ledger is known to be authentic.
pub fn authenticate(
    directory: &Utf8Path,
    trusted: &[PublicKey],
    visit: impl FnMut(&Record, &Governor),
) -> Result<Authentic, AuthenticityError> {
    let [receipt, ledger] =
        [FILE_NAME, ledger::FILE_NAME].map(|name| open_regular(directory.join(name)));
    authenticate_from(receipt, ledger, trusted, visit)
}

/// [`authenticate`], from the run's two files wherever they are.
pub fn authenticate_from(
    receipt: io::Result<impl Read>,
    ledger: io::Result<impl Read + Seek + Send>,
    trusted: &[PublicKey],
    visit: impl FnMut(&Record, &Governor),
) -> Result<Authentic, AuthenticityError> {
    let receipt = Receipt::read_from(receipt.map_err(ReceiptError::Io)?, trusted)?;
    let mut ledger = ledger.map_err(ReadError::Io)?;
    let folded = ledger::fold(&mut ledger, visit);
    if let Err(ReadError::Damaged { line: 1, .. }) = folded
        && let Some((encoding, _)) =
            Encoding::for_bom(&read_up_to(rewound(&mut ledger)?, 3).map_err(ReadError::Io)?)
    {
        return Err(Mismatch::Reencoded(encoding.name()).into());
    }
    match folded {
        Ok(folded) => {
            receipt.vouches_for(&folded)?;
            Ok(Authentic { receipt, governor: folded.governor })
        }
        // An edit can spoil a record before the chain gives it away, and is the likelier cause.
        Err(
            error @ ReadError::Damaged {
                damage: LineError::Inconsistent(_) | LineError::Unreadable(_),
                ..
            },
        ) => {
            receipt.seals(&ledger::scan(rewound(&mut ledger)?)?)?;
            Err(AuthenticityError::Records(error))
        }
        Err(error) => Err(error.into()),
    }
}

fn rewound<R: Seek>(file: &mut R) -> Result<&mut R, ReadError> {
    file.rewind()?;
    Ok(file)
}

impl Receipt {
    /// Whether it signs exactly this ledger, and says only what follows from it.
    fn vouches_for(&self, folded: &Folded) -> Result<(), AuthenticityError> {
        self.seals(&folded.scan)?;
        self.unfounded_field(&folded.governor)
            .map_or(Ok(()), |field| Err(AuthenticityError::Predicate(field)))
    }

    fn seals(&self, scan: &Scan) -> Result<(), Mismatch> {
        let (signed, found) = (self.seal, scan.seal());
        let (next, torn) = (found.records + 1, !scan.torn.is_empty());
        Err(match found.records.cmp(&signed.records) {
            Ordering::Less if !torn => Mismatch::Shortened(next, signed.records),
            Ordering::Less if Digest::of(&scan.torn) == signed.head => Mismatch::Unterminated(next),
            Ordering::Less => Mismatch::Torn(next),
            Ordering::Greater => Mismatch::Lengthened(signed.records + 1),
            Ordering::Equal if found.head != signed.head => Mismatch::Head(found.records),
            Ordering::Equal if torn => Mismatch::Lengthened(next),
            Ordering::Equal if found.sha256 != signed.sha256 => Mismatch::Digest,
            Ordering::Equal => return Ok(()),
        })
    }
}
