//! The hook protocol, through the binary, as an operator's adapter meets it.

#[path = "../support/mod.rs"]
mod support;

mod halts;
mod identity;
mod manual;
mod metering;
mod replies;
mod requests;
mod reserve;
mod score;
mod usage;
