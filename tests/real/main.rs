//! The real agent CLIs, at pinned versions, against a scripted provider.
//!
//! `.ci/install/agents.sh` installs them. Every test runs inside [`rig::offline`].

#[path = "../support/mod.rs"]
mod support;

mod provider;
mod rig;

mod bad_day;
mod clients;
mod clouds;
mod confinement;
mod interactive;
mod litellm;
mod models;
mod network;
mod permissions;
mod scripted;
mod steps;
mod transparency;
mod walks;
mod witness;

use support::http;
