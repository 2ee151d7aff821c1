//! Runs AI agents under a written model policy, stops the moment another model does the work, and
//! leaves a signed receipt that anyone can check.
//!
//! | Job | Call |
//! |---|---|
//! | Load a plan | [`Project::open`] |
//! | Run it | [`Project::run`] |
//! | Verify a run | [`verify()`], or [`Project::verify`] |
//!
//! The library never prints, exits or reads the user's configuration: its caller says where
//! everything is.

mod project;

pub use model::Reason;
pub use project::{Error, Halted, Project, verify};
pub use receipt::{KeyError, PublicKey, SigningKey};
pub use verify::{Audit, Claim, Finding, Topic};

/// This release's version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

// The hidden modules are for the command and the tests, and change without notice.
#[doc(hidden)]
pub mod adapter;
#[doc(hidden)]
pub mod agents;
#[doc(hidden)]
pub mod allowance;
#[doc(hidden)]
pub mod archive;
#[doc(hidden)]
pub mod fs;
#[doc(hidden)]
pub mod gate;
#[doc(hidden)]
pub mod governor;
#[doc(hidden)]
pub mod ledger;
#[doc(hidden)]
pub mod model;
#[doc(hidden)]
pub mod parallel;
#[doc(hidden)]
pub mod plan;
#[doc(hidden)]
pub mod process;
#[doc(hidden)]
pub mod receipt;
#[doc(hidden)]
pub mod report;
#[doc(hidden)]
pub mod runner;
#[doc(hidden)]
pub mod vendors;
#[doc(hidden)]
pub mod verify;
#[doc(hidden)]
pub mod witness;
#[doc(hidden)]
pub mod workflow;
#[doc(hidden)]
pub mod workspace;
