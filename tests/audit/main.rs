//! What an auditor does with a run: `verify`, `report`, `runs`, `push`, `fetch` and `key`.

#[path = "../support/mod.rs"]
mod support;

mod amounts;
mod claims;
mod gates;
mod isolation;
mod keys;
mod lineage;
mod outside;
mod page;
mod project;
mod ranges;
mod reports;
mod requirements;
mod rules;
mod runs;
mod samples;
mod scribe;
mod spend;
mod stored;
mod tampering;
mod team;
mod transfer;
