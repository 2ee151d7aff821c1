//! The witness, between a client and an upstream that each test starts on loopback.
//!
//! Most modules test a door alone, with a gate that only takes notes. `run` tests it in the binary.

#[path = "../support/mod.rs"]
mod support;

mod harness;
mod http;
mod samples;

mod chunks;
mod formats;
mod intents;
mod network;
mod pressure;
mod replies;
mod routes;
mod run;
