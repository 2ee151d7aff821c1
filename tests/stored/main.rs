//! What earlier releases left on users' disks, which every later release must still open.
//!
//! Never remake what a release stored. `store.rs` says how to store a new format's.

#[path = "../support/mod.rs"]
mod support;

mod cases;
mod estimates;
mod image;
mod machine;
mod resumes;
mod store;
mod verdicts;

const FORMATS: [u32; 2] = [1, 2];
