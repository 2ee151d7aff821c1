//! Why an allowance said no.

use crate::model::{Cause, Micros, Reason};

/// An amount that a policy can cap besides calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dimension {
    /// Micro-dollars.
    Dollars,
    /// Tokens.
    Tokens,
}

impl Dimension {
    pub(super) const ALL: [Self; 2] = [Self::Dollars, Self::Tokens];

    pub(super) fn show(self, amount: u64) -> String {
        match self {
            Self::Dollars => Micros(amount).to_string(),
            Self::Tokens => format!("{amount} tokens"),
        }
    }

    fn advice(self) -> &'static str {
        match self {
            Self::Dollars => {
                "sets max_usd, but nothing bounds this work's cost: declare max_microusd for each \
                 reserved call, or `limits.usd` for steps"
            }
            Self::Tokens => {
                "sets max_tokens, but nothing bounds this work's tokens: declare max_tokens for \
                 each reserved call, or `metering.max_tokens` for steps"
            }
        }
    }
}

/// Why nothing was claimed. No message holds any part of a store's URL.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant and fields are")]
pub enum Error {
    #[error("the shared allowance `{scope}` is exhausted: {shortfall}")]
    Exhausted { scope: String, shortfall: String },
    #[error("the shared allowance `{scope}` {}", dimension.advice())]
    Unbounded { scope: String, dimension: Dimension },
    #[error("the shared allowance `{scope}` has no phase {phase:?}: its phase_limits list {known}")]
    UnknownPhase { scope: String, phase: String, known: String },
    #[error(
        "{0:?} is not a call id: use 1 to 128 letters, digits and `._/-`, starting with a letter or digit"
    )]
    InvalidCallId(String),
    #[error("the call id {0:?} already has a slot: give each call an id of its own")]
    Repeated(String),
    #[error("the shared allowance's policy is invalid: {0}")]
    InvalidPolicy(String),
    #[error(
        "the shared allowance `{scope}` was pinned with {difference}: restore that, or start a new scope"
    )]
    PolicyChanged { scope: String, difference: String },
    #[error("cannot use the shared allowance's store: {0}")]
    InvalidStore(String),
    #[error("cannot reach the shared allowance: {0}")]
    Unreachable(String),
    #[error("cannot use the shared allowance at {}: {}", .0.path.display(), .0.source)]
    Io(#[from] crate::fs::Error),
    #[error("the shared allowance is damaged at {place}: {what}; restore it, or start a new scope")]
    Damaged { place: String, what: String },
}

impl Error {
    /// Whether the store and the claim are sound, and too little is left.
    pub fn is_exhausted(&self) -> bool {
        matches!(self, Self::Exhausted { .. })
    }

    /// The halt that it brings on a run.
    pub fn reason(&self) -> Reason {
        if self.is_exhausted() { Reason::BudgetExceeded } else { Reason::CostAnomaly }
    }

    /// That halt's cause.
    pub fn cause(&self) -> Cause {
        if self.is_exhausted() {
            Cause::SharedCallAllowanceExhausted
        } else {
            Cause::SharedCallAllowanceInvalid
        }
    }

    pub(super) fn damaged(place: impl ToString, what: impl ToString) -> Self {
        Self::Damaged { place: place.to_string(), what: what.to_string() }
    }
}
