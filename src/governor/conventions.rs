//! What a reader must understand of a ledger, and how a release says so.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{model::is_default, plan::RunPolicy};

/// The version of the ledger format that this release writes.
pub const FORMAT: u32 = 2;

/// The version of this release's rules for booking and caps. Raise it whenever they change.
const BOOKING: u32 = 1;

/// Whether a run with some policy needs a feature.
type Applies = fn(&RunPolicy) -> bool;

/// Each feature that a reader cannot skip without misjudging a run.
const FEATURES: &[(&str, Applies)] = &[
    ("estimates", |_| true),
    ("list_prices", |_| true),
    ("waits", |policy| policy.limits.wait_ms > 0),
    ("programs", |policy| policy.roles.iter().any(|role| role.program)),
    ("rules", |policy| !policy.rules.is_empty()),
    ("step_caps", |policy| policy.roles.iter().any(|role| role.usd.is_some())),
];

/// How the records that follow are written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Conventions {
    /// The version of the ledger format.
    pub format: u32,
    /// The version of the rules for booking and caps. A reader with other rules takes the
    /// bookings as they are recorded.
    #[serde(default, skip_serializing_if = "is_default")]
    pub booking: u32,
    /// The features that a reader must understand. It refuses a ledger that lists any other.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs: Vec<String>,
}

impl Conventions {
    /// What this release writes for a run under `policy`.
    pub fn of(policy: &RunPolicy) -> Self {
        let needed = FEATURES.iter().filter(|(_, applies)| applies(policy));
        Self {
            format: FORMAT,
            booking: BOOKING,
            needs: needed.map(|&(name, _)| name.into()).collect(),
        }
    }

    /// The first thing in them that this release does not understand.
    pub fn unsupported(&self) -> Option<String> {
        if !(1..=FORMAT).contains(&self.format) {
            return Some(format!("format {}", self.format));
        }
        let unknown = self.needs.iter().find(|need| FEATURES.iter().all(|(name, _)| name != need));
        unknown.map(|need| format!("the feature `{need:.80}`"))
    }

    /// Whether this release would book the same facts in the same way.
    pub(super) fn book_as_we_do(&self) -> bool {
        self.booking == BOOKING
    }
}

impl Default for Conventions {
    fn default() -> Self {
        Self::of(&RunPolicy::default())
    }
}
