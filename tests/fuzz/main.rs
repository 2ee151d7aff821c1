//! Feeds each parser that the project wrote with mutations of valid input.
//!
//! `cargo test` runs a few hundred cases from a fixed seed. `FUZZ_SECONDS=120 cargo test --test fuzz
//! -- --test-threads 1` gives each target that long on fresh seeds, and shrinks what it finds.

#[allow(dead_code, reason = "only the samples are needed here")]
#[path = "../witness/cloud_samples.rs"]
mod cloud_samples;
#[allow(dead_code, reason = "only the samples are needed here")]
#[path = "../support/events.rs"]
mod events;
#[allow(dead_code, reason = "only the samples are needed here")]
#[path = "../witness/samples.rs"]
mod samples;

mod mutate;
mod records;
mod rules;
mod streams;
mod workflows;
