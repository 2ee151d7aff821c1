//! How each role has fared over the whole run, which a receipt states.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::fault::Drift;
use crate::model::{Evidence, Verdict};

/// The worst that one role's calls have shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RoleVerdict {
    /// How many calls it made.
    pub calls: u64,
    /// The worst verdict. Absent where the plan claims nothing, or no model was reached.
    pub verdict: Option<Verdict>,
    /// The weakest evidence among the calls with that verdict.
    pub evidence: Option<Evidence>,
}

impl RoleVerdict {
    /// Counts a call with this verdict and evidence.
    pub fn add(&mut self, verdict: Option<Verdict>, evidence: Option<Evidence>) {
        self.calls += 1;
        self.weigh(verdict, evidence);
    }

    /// Counts drift, which a refused reservation shows without any call.
    pub fn drifted(&mut self, drift: &Drift) {
        self.weigh(Some(Verdict::Drift), Some(drift.evidence));
    }

    /// The evidence on which all of its calls match, with `Requested` for none. `claimed` is the
    /// role's. `None` if no call reached a model.
    pub fn matched_on(self, claimed: bool) -> Option<Evidence> {
        match self.verdict {
            Some(Verdict::Match) => self.evidence,
            None if claimed || self.calls == 0 => None,
            _ => Some(Evidence::Requested),
        }
    }

    fn weigh(&mut self, verdict: Option<Verdict>, evidence: Option<Evidence>) {
        if verdict > self.verdict {
            (self.verdict, self.evidence) = (verdict, evidence);
        } else if verdict == self.verdict {
            self.evidence = self.evidence.into_iter().chain(evidence).min();
        }
    }
}

/// The worst that a run, and the runs that it continues, have shown. Work that is handed on must
/// not come out cleaner than it went in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RunVerdict {
    /// The worst verdict. Absent if there is none.
    pub verdict: Option<Verdict>,
    /// The evidence on which every call matches, with `requested` for none. Absent with no call.
    pub matched_on: Option<Evidence>,
    /// Whether records were read back on trust after a crash.
    pub recovered: bool,
}
