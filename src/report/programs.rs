//! What the records show of programs behind the witness.

use super::{launches::MOST_NAMES, remedies::Remedies};
use crate::{
    governor::{Event, Governor, Launch},
    model::{Cause, WireFormat},
};
use indexmap::IndexMap;
use std::collections::BTreeSet;

/// What the records show of programs' launches, and of the requests that any launch was denied.
#[derive(Clone, Debug, Default)]
pub(crate) struct Programs {
    pub ran: bool,
    /// The upstreams that no `witness` of the plan names.
    pub upstreams: BTreeSet<(WireFormat, String)>,
    pub(super) ignores_base_urls: bool,
    pub(super) calls_none_unseen: bool,
    /// How often each reason was given. Past a bound, only its cause is kept.
    pub(super) denials: IndexMap<String, u64>,
    /// Whether the latest request only asked if a model is there.
    probing: bool,
    /// How many of those were refused. Claude Code tries every version that it knows.
    pub(super) refused_probes: u64,
    pub(super) exit: Option<i32>,
    /// The requests that were sent on.
    pub(super) sent: u64,
    pub(super) remedies: Remedies,
}

impl Programs {
    pub fn push(&mut self, event: &Event, governor: &Governor) {
        self.remedies.push(event, governor);
        let is_unplanned = |cause| cause == Some(Cause::ModelRequestMismatch);
        if self.probing && matches!(event, Event::Denied(denial) if is_unplanned(denial.cause)) {
            self.refused_probes += 1;
            return;
        }
        match event {
            Event::LaunchStarted { kind: Launch::Program(program), .. } => {
                self.ran = true;
                self.upstreams.extend(program.upstreams.clone());
                self.ignores_base_urls |= program.ignores_base_urls;
                self.calls_none_unseen = program.calls_none_unseen;
            }
            Event::CallEnded(call) => self.sent += call.requests,
            &Event::LaunchEnded { exit, .. } => self.exit = Some(exit),
            Event::Requested { intent, .. } => self.probing = intent.is_probe(),
            // A reply that was withheld is shown as the drift that it is.
            Event::Denied(denial) if denial.cause != Some(Cause::ModelUsageMismatch) => {
                let has_room =
                    self.denials.len() < MOST_NAMES || self.denials.contains_key(&denial.detail);
                let why = if has_room { &denial.detail } else { "for other reasons" };
                *self.denials.entry(why.into()).or_default() += 1;
            }
            _ => {}
        }
    }
}
