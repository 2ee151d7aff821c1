//! How each role has fared over the whole run, which a receipt states.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Call, Drift};
use crate::model::{Evidence, Verdict};

/// The worst that one role's calls have shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Standing {
    /// How many calls it made.
    pub calls: u64,
    /// The worst verdict. Absent where the plan claims nothing, or no model was reached.
    pub verdict: Option<Verdict>,
    /// The weakest evidence among the calls with that verdict.
    pub evidence: Option<Evidence>,
}

impl Standing {
    /// Counts a call.
    pub fn add(&mut self, call: &Call) {
        self.calls += 1;
        self.weigh(call.verdict, call.evidence);
    }

    /// Counts drift, which a refused reservation shows without any call.
    pub fn drifted(&mut self, drift: &Drift) {
        self.weigh(Some(Verdict::Drift), Some(drift.evidence));
    }

    fn weigh(&mut self, verdict: Option<Verdict>, evidence: Option<Evidence>) {
        if verdict > self.verdict {
            (self.verdict, self.evidence) = (verdict, evidence);
        } else if verdict == self.verdict {
            self.evidence = self.evidence.into_iter().chain(evidence).min();
        }
    }
}
