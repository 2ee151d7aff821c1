//! Holds signed runs to what an auditor asks of them: the claims, and the exit code that follows.

mod audit;
mod budget;
mod claims;
mod files;
mod isolation;
mod models;
mod range;
mod requirements;
mod rules;
mod trees;

pub use audit::{Audit, Claim, Finding, RANGE_LIMIT, Topic, limits, worst_code};
pub use range::{CommitRange, CoveredFile, RangeAudit, RangeError, RunSource, UsedRun};
pub use requirements::{RequiredWorkflow, Requirements};
pub use trees::{NamedTree, TreeError};
