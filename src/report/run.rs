//! Reads a run back from its directory, and finds out whether its receipt vouches for it.

use std::io::{self, ErrorKind, Read, Seek};

use camino::Utf8Path;

use super::{Detail, Report, Text, Tone, View};
use crate::{
    fs::open_regular,
    governor::Governor,
    ledger::{self, ReadError},
    receipt::{
        self, AuthenticityError, EnvelopeError, Mismatch, PublicKey, Receipt, ReceiptError,
        authenticate_from,
    },
};

/// A run whose records follow from each other. Its signature says who, if anyone, vouches for them.
#[derive(Debug)]
pub struct RecordedRun {
    /// Its receipt, or why that does not vouch for it.
    pub receipt: Result<Receipt, AuthenticityError>,
    pub(crate) report: Report,
    pub(crate) governor: Governor,
}

/// What became of checking a run's receipt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum ReceiptStatus {
    /// A trusted key vouches for exactly these records.
    Signed,
    /// There is no receipt, or the run has gone on since its last one.
    Unsigned,
    /// No trusted key signed the receipt, so it was not read.
    Untrusted,
    /// The receipt or the ledger is not as it was signed.
    Invalid,
}

impl From<ReceiptStatus> for Tone {
    fn from(signature: ReceiptStatus) -> Self {
        match signature {
            ReceiptStatus::Signed => Self::Good,
            ReceiptStatus::Unsigned | ReceiptStatus::Untrusted => Self::Warn,
            ReceiptStatus::Invalid => Self::Bad,
        }
    }
}

impl RecordedRun {
    /// Reads a run that a `trusted` key has signed.
    pub fn authentic(
        directory: &Utf8Path,
        trusted: &[PublicKey],
        detail: Detail,
    ) -> Result<Self, AuthenticityError> {
        let [receipt, ledger] =
            [receipt::FILE_NAME, ledger::FILE_NAME].map(|name| open_regular(directory.join(name)));
        Self::authentic_from(receipt, ledger, trusted, detail)
    }

    /// The same, from its two files wherever they are.
    pub fn authentic_from(
        receipt: io::Result<impl Read>,
        ledger: io::Result<impl Read + Seek + Send>,
        trusted: &[PublicKey],
        detail: Detail,
    ) -> Result<Self, AuthenticityError> {
        let mut report = Report::new(detail);
        let run = authenticate_from(receipt, ledger, trusted, |record, state| {
            report.push(record, state)
        })?;
        Ok(Self { receipt: Ok(run.receipt), report, governor: run.governor })
    }

    /// Reads a run, signed or not. Fails only if the ledger makes no sense by itself.
    pub fn read(
        directory: &Utf8Path,
        trusted: &[PublicKey],
        detail: Detail,
    ) -> Result<Self, ReadError> {
        let [receipt, ledger] =
            [receipt::FILE_NAME, ledger::FILE_NAME].map(|name| open_regular(directory.join(name)));
        Self::read_from(receipt, ledger, trusted, detail)
    }

    /// The same, from its two files wherever they are.
    pub(crate) fn read_from(
        receipt: io::Result<impl Read>,
        ledger: io::Result<impl Read + Seek + Send>,
        trusted: &[PublicKey],
        detail: Detail,
    ) -> Result<Self, ReadError> {
        let mut file = ledger?;
        Self::authentic_from(receipt, Ok(&mut file), trusted, detail).or_else(|error| {
            let mut report = Report::new(detail);
            file.rewind()?;
            let folded = ledger::fold(file, |record, state| report.push(record, state))?;
            if report.records == 0 {
                return Err(io::Error::other("it holds no record").into());
            }
            Ok(Self { receipt: Err(error), report, governor: folded.governor })
        })
    }

    /// Its report.
    pub fn view(&self) -> View<'_> {
        self.report.view(&self.governor)
    }

    /// What its records add up to.
    pub fn governor(&self) -> &Governor {
        &self.governor
    }

    /// Whether anyone vouches for it.
    pub fn signature(&self) -> ReceiptStatus {
        match &self.receipt {
            Ok(_) => ReceiptStatus::Signed,
            Err(AuthenticityError::Receipt(ReceiptError::Io(error)))
                if error.kind() == ErrorKind::NotFound =>
            {
                ReceiptStatus::Unsigned
            }
            Err(AuthenticityError::Mismatch(Mismatch::Lengthened(_)))
                if self.governor.halt().is_none() =>
            {
                ReceiptStatus::Unsigned
            }
            Err(AuthenticityError::Receipt(ReceiptError::Envelope(EnvelopeError::Untrusted(
                _,
            )))) => ReceiptStatus::Untrusted,
            Err(_) => ReceiptStatus::Invalid,
        }
    }

    /// [`signature`](Self::signature), as a sentence.
    pub(super) fn vouching(&self) -> Text {
        let signature = self.signature();
        Tone::from(signature).of(match (&self.receipt, signature) {
            (Ok(receipt), _) => format!("Signed by `{}`.", receipt.signer.id()),
            (Err(_), ReceiptStatus::Unsigned) => {
                "Not signed: no receipt covers these records.".into()
            }
            (Err(error), ReceiptStatus::Untrusted) => {
                format!("Not verified. {error}. Give --trust the signer's public key.")
            }
            (Err(error), _) => format!("Not authentic, so believe none of this. {error}."),
        })
    }

    /// The verdict on it, as one sentence. It is good news only if someone vouches for it.
    pub(super) fn headline(&self) -> Text {
        let headline = self.view().headline();
        match (self.signature(), headline.tone()) {
            (ReceiptStatus::Invalid, _) => {
                Tone::Bad.of("The records of this run are not authentic.")
            }
            (ReceiptStatus::Unsigned | ReceiptStatus::Untrusted, Tone::Good) => {
                Tone::Warn.of(headline.as_str())
            }
            _ => headline,
        }
    }
}
