//! `modelgov exec` and command steps with a `model`: shell scripts, in front of a provider on loopback.

#[path = "../support/mod.rs"]
mod support;

mod desk;

mod attended;
mod models;
mod money;
mod records;
mod remedies;
mod rules;
mod steps;
mod tools;
mod wrapping;

use support::http;
