//! Holds a range of commits to the runs that made it: for each file that differs from the merge
//! base, a chain of runs must lead from its old content to its new.

mod chain;
mod claims;
mod commits;
mod coverage;
mod links;
mod sources;

pub use claims::{CoveredFile, RangeAudit, UsedRun};
pub use commits::{CommitRange, RangeError};
pub use sources::RunSource;
