//! Signed receipts: an in-toto Statement in a DSSE envelope, signed with Ed25519.

mod authentic;
mod envelope;
mod key;
mod keyfile;
mod statement;

pub use authentic::{Authentic, AuthenticityError, Mismatch, authenticate};
pub use envelope::{EnvelopeError, Verified};
pub use key::{PublicKey, SigningKey};
pub use keyfile::KeyError;
pub use statement::{
    Dollars, LedgerClaim, Outcome, PREDICATE_TYPE, Predicate, Receipt, ReceiptError, RoleClaim,
    TotalsClaim, issue,
};

use std::{
    fs::File,
    io::{self, Read},
    os::unix::fs::OpenOptionsExt,
};

use camino::Utf8Path;

/// The name of a receipt's file.
pub const FILE_NAME: &str = "receipt.json";

/// Opens a regular file. A FIFO or a device in a stranger's directory could block forever.
pub fn open_regular(path: &Utf8Path) -> io::Result<File> {
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    if file.metadata()?.is_file() {
        Ok(file)
    } else {
        Err(io::Error::other("it is not a regular file"))
    }
}

/// Reads at most one byte more than `limit`, which is enough to tell that there is too much.
fn read_up_to(source: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(4096);
    source.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Text as an editor or a shell's redirection saved it: UTF-8, or UTF-16 with a byte order mark.
fn decode_text(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}
