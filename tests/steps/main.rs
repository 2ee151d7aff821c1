//! Workflows with `steps`, through the binary, on fake agent CLIs.

#[path = "../support/mod.rs"]
mod support;

mod events;
mod fake;

mod choice;
mod drift;
mod flow;
mod launching;
mod manual;
mod money;
mod opencode;
mod records;
mod trouble;
mod witnessed;
