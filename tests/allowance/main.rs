//! Shared allowances, on both stores, through the library, `modelgov budget` and `modelgov run`.

#[path = "../support/mod.rs"]
mod support;

#[path = "../adapter/rig.rs"]
#[expect(dead_code, reason = "the adapter tests use the rest")]
mod rig;

mod cluster;
mod command;
mod crash;
mod loopexec;
mod postgres;
mod race;
mod rules;
mod runs;
