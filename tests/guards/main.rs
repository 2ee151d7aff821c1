//! The quality guards, through the binary, on an adapter and on steps.

#[path = "../support/mod.rs"]
mod support;

mod candidate;
mod checked;
mod collectors;
mod continuation;
mod git;
mod protected;
mod prune;
mod rules;
mod score;

use support::project;
