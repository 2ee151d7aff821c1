//! The limits of an allowance that runs share.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Micros;

const MOST_CALLS: u64 = 1_000_000;

/// The limits of an allowance.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AllowanceLimits {
    /// Its name in the store.
    pub scope: String,
    /// Calls in all. 0 allows none.
    pub max_calls: u64,
    /// Calls for each phase, role or step. One that is not listed gets none.
    pub phase_limits: BTreeMap<String, u64>,
    /// Cost in all.
    #[serde(rename = "max_microusd")]
    pub max_usd: Option<Micros>,
    /// Tokens in all.
    pub max_tokens: Option<u64>,
}

/// A way in which an allowance's limits do not fit together. Shows without its key.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum AllowanceLimitError<'a> {
    /// About `max_calls`.
    #[error("is at most {MOST_CALLS}")]
    TooManyCalls,
    /// About `phase_limits`.
    #[error("is empty; list at least one phase")]
    NoPhase,
    /// About this entry of `phase_limits`.
    #[error("{limit} is more than max_calls, {max_calls}")]
    #[expect(missing_docs, reason = "the message says what each is")]
    PhaseAboveTotal { phase: &'a str, limit: u64, max_calls: u64 },
}

impl AllowanceLimits {
    /// Each thing in them that LoopExec would refuse too.
    pub fn errors(&self) -> impl Iterator<Item = AllowanceLimitError<'_>> {
        let max_calls = self.max_calls;
        let above = self.phase_limits.iter().filter(move |(_, limit)| **limit > max_calls);
        let above = above.map(move |(phase, &limit)| AllowanceLimitError::PhaseAboveTotal {
            phase,
            limit,
            max_calls,
        });
        let too_many = (max_calls > MOST_CALLS).then_some(AllowanceLimitError::TooManyCalls);
        let no_phase = self.phase_limits.is_empty().then_some(AllowanceLimitError::NoPhase);
        too_many.into_iter().chain(no_phase).chain(above)
    }
}
