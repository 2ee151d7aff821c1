//! Published runs, stored in git so that they travel with their commits.
//!
//! | Ref | Holds |
//! |---|---|
//! | `refs/modelgov/runs` | Here, the runs that this clone has stored. On a remote, everyone's |
//! | `refs/modelgov/remotes/NAME` | What that remote held when it was last asked |
//!
//! Each is a commit whose tree has a directory for each run. Anyone who can push can write
//! anything there, so all of it is read within bounds, and none of it is ever checked out.

mod blobs;
mod error;
mod extract;
mod history;
mod listing;
mod remote;
mod sources;
mod write;

pub use blobs::{Blob, LARGEST_BLOB, read_blobs};
pub use error::ArchiveError;
pub use extract::Extracted;
pub use history::read_history;
pub use listing::{StoredRun, stored_runs};
pub use remote::{Fetched, Pushed, Remote};
pub use sources::RunSource;
pub(crate) use sources::{Part, read_each};
pub use write::{PublishedRun, store};
