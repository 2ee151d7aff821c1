//! Signed receipts: an in-toto Statement in a DSSE envelope, signed with Ed25519.

mod authentic;
mod envelope;
mod key;
mod keyfile;
mod statement;

pub use authentic::{Authentic, AuthenticityError, Mismatch, authenticate, authenticate_from};
pub use envelope::{EnvelopeError, Verified};
pub use key::{PublicKey, SigningKey};
pub use keyfile::KeyError;
pub use statement::{
    Dollars, LedgerClaim, Outcome, PREDICATE_TYPE, Predicate, Receipt, ReceiptError, RoleClaim,
    TotalsClaim, issue,
};

/// The name of a receipt's file.
pub const FILE_NAME: &str = "receipt.json";

/// Text as an editor or a shell's redirection saved it: UTF-8, or UTF-16 with a byte order mark.
fn decode_text(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}
