//! Shared allowances, on both stores, through the library, `modelgov budget` and `modelgov run`.

#[path = "../support/mod.rs"]
mod support;

mod cluster;
mod command;
mod crash;
mod loopexec;
mod postgres;
mod race;
mod rules;
mod runs;
