//! The vocabulary that every other module shares: identities, names, evidence, money and halts.

mod allowance;
mod amount;
mod call;
mod change;
mod digest;
mod halt;
mod identity;
mod isolation;
mod label;
mod money;
mod name;
mod price;
pub mod text;
mod tool;
mod usage;

pub use allowance::{AllowanceLimitError, AllowanceLimits};
pub use amount::{Amount, Spend};
pub use call::{CallStatus, ReservedCall, Score, UsedCall, call_id_prefix};
pub use change::{
    BesideTree, Change, ChangePart, FileChange, FileNotes, FileState, InvalidFileState,
    UntrackedFile, is_object_id, path_digest,
};
pub use digest::{Digest, InvalidDigest};
pub use halt::{Cause, Reason};
pub use identity::{Evidence, Identity, Thread, Verdict};
pub use isolation::{Blocked, HostPattern, InvalidHost, Isolation, IsolationLevel};
pub use label::{InvalidLabel, Label, Labels};
pub use money::{InvalidDollars, Micros};
pub use name::{Family, Name};
pub use price::{ListPrice, LongContext, Price, Rates};
pub use tool::{Tool, WireFormat};
pub use usage::{Service, Tokens, Usage};

/// For `skip_serializing_if`: whether `value` is empty, zero, false or absent.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
