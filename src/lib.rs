//! Runs AI agents under a written model policy, stops the moment another model does the work, and
//! leaves a signed receipt that anyone can check.
//!
//! ```text
//! file -> workflow -> plan -> runner <-> governor      the runner acts, the governor decides
//!                      |        |
//!               models plan   ledger -> receipt -> verify, report
//! ```
//!
//! The library never prints, exits or reads the user's configuration: its caller says where
//! everything is.

pub mod adapter;
pub mod agents;
pub mod allowance;
pub mod archive;
pub mod fs;
pub mod gate;
pub mod governor;
pub mod ledger;
pub mod model;
pub mod parallel;
pub mod plan;
pub mod process;
pub mod receipt;
pub mod report;
pub mod runner;
pub mod vendors;
pub mod verify;
pub mod witness;
pub mod workflow;
pub mod workspace;

/// This release's version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
