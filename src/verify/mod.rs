//! Holds signed runs to what an auditor asks of them: the claims, and the exit code that follows.

mod audit;
mod budget;
mod claims;
mod files;
mod models;
mod requirements;
mod trees;

pub use audit::{Audit, Claim, Finding, LIMITS, Topic, worst_code};
pub use requirements::{RequiredWorkflow, Requirements};
pub use trees::{NamedTree, TreeError};
