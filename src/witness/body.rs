//! The limits on a body, and why one may not be readable.

/// The most bytes in a request, in one event of a reply, or in a reply that has named no model.
/// It binds both before and after decompression.
pub const LARGEST_BODY: usize = 64 << 20;

/// The most that is buffered for one side of one connection; also the limit on a message's head.
pub(super) const BUFFER: usize = 64 << 10;

pub(super) type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why a body cannot be read, and so is not passed on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    /// The encoding is unknown.
    #[error("has a Content-Encoding other than gzip, deflate, br or zstd")]
    Encoding,
    /// It does not decompress.
    #[error("does not decompress")]
    Corrupt,
    /// A binary frame has a wrong checksum, or is not laid out as one.
    #[error("has a damaged frame")]
    Frame,
    /// More would have to be held than the limit allows.
    #[error("is over the limit of {} MiB", LARGEST_BODY >> 20)]
    TooLarge,
    /// It speaks of a model, but not so that every client would read the same one.
    #[error("names its model in a way that cannot be read")]
    Model,
}
