//! Shared allowances, on both stores, through the library and through `modelgov budget`.

#[path = "../support/mod.rs"]
mod support;

mod cluster;
mod command;
mod loopexec;
mod postgres;
mod race;
mod rules;
