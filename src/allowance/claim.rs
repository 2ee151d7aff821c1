//! What a launch asks of an allowance.

use serde::{Deserialize, Serialize};

/// A call that needs a slot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    /// Its id.
    pub id: String,
    /// The key of `phase_limits` that it counts against.
    pub phase: String,
}

/// The most that some work can use. `None` is no bound, which a cap refuses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WorstCase {
    /// Micro-dollars.
    pub microusd: Option<u64>,
    /// Tokens.
    pub tokens: Option<u64>,
}

/// What one launch asks for.
#[derive(Clone, Debug)]
pub struct Claim {
    /// Unique to one run in one workdir. A store sees only a digest.
    pub owner: String,
    /// Unique within the owner.
    pub key: String,
    /// Each takes one slot.
    pub calls: Vec<Call>,
    /// Held until the claim is settled.
    pub worst_case: WorstCase,
}
