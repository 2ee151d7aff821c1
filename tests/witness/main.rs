//! The witness, between a client and an upstream that each test starts on loopback.
//!
//! Most modules test a listener alone, with a gate that only takes notes. `run` tests it in the binary.

#[path = "../support/mod.rs"]
mod support;

mod cloud_samples;
mod harness;
mod samples;

mod billing;
mod chunks;
mod clouds;
mod egress;
mod formats;
mod gateways;
mod intents;
mod keep_alive;
mod network;
mod pressure;
mod replies;
mod routes;
mod run;

use support::http;
