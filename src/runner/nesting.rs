//! Lets a run inside another record that, so that sums over both count each request once.

use std::{
    ffi::{OsStr, OsString},
    net::SocketAddr,
};

use super::RunId;
use crate::{
    governor::{OuterRun, Start},
    process::Supervisor,
    witness::Listener,
};

/// Holds an [`OuterRun`] as JSON. That has no secret of the witness.
const VARIABLE: &str = "MODELGOV_OUTER_RUN";

impl OuterRun {
    /// The run that began with `start`, before it has a witness.
    pub(super) fn of(start: &Start) -> Self {
        Self { run_id: start.run_id.clone(), at: start.at, witness: String::new() }
    }

    /// What tells a child of `listener` whose witness that is.
    pub(super) fn variable(&self, listener: &Listener) -> (OsString, Option<OsString>) {
        let url = listener.endpoints().into_values().next().unwrap_or_default();
        let told =
            Self { witness: url.split('/').nth(2).unwrap_or_default().into(), ..self.clone() };
        (VARIABLE.into(), Some(serde_json::to_string(&told).expect("it is plain data").into()))
    }

    /// The run that this process is inside of.
    pub(super) fn around(supervisor: &Supervisor) -> Option<Self> {
        let text = supervisor.environment().get(OsStr::new(VARIABLE))?.to_str()?;
        let outer: Self = serde_json::from_str(text).ok()?;
        let is_local = outer.witness.parse().is_ok_and(|it: SocketAddr| it.ip().is_loopback());
        (is_local && outer.run_id.parse::<RunId>().is_ok()).then_some(outer)
    }
}
