//! `run` and the commands that go back to a run, through the binary.

#[path = "../support/mod.rs"]
mod support;

mod ack;
mod circles;
mod design;
mod flags;
mod records;
mod replay;
mod terminal;
