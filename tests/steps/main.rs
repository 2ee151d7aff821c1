//! Workflows with `steps`, through the binary, on fake agent CLIs.

#[path = "../support/mod.rs"]
mod support;

mod fake;

mod agent_files;
mod answers;
mod choice;
mod cutoffs;
mod drift;
mod flow;
mod launching;
mod manual;
mod money;
mod opencode;
mod records;
mod surroundings;
mod trouble;
mod usage_limits;
mod witnessed;

use support::events;
