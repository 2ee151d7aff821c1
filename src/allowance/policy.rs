//! The limits of an allowance, which its first claim pins.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Dimension, Error};
pub use crate::model::AllowanceLimits as Policy;
use crate::model::{AllowanceLimitError, Digest, Micros};

/// The part of a policy that LoopExec knows, in the order that it hashes it: `policy.json`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CallLimits {
    pub schema_version: u64,
    pub scope: String,
    pub max_calls: u64,
    pub phase_limits: BTreeMap<String, u64>,
}

pub(super) const LONGEST_CALL_ID: usize = 128;

impl Policy {
    /// LoopExec's `policy_hash`, which covers the call limits only.
    pub fn hash(&self) -> Digest {
        // Slugs hold no character that Go's encoder would write differently.
        Digest::of_json(&self.call_limits())
    }

    pub(super) fn call_limits(&self) -> CallLimits {
        let Self { scope, max_calls, phase_limits, .. } = self.clone();
        CallLimits { schema_version: 1, scope, max_calls, phase_limits }
    }

    pub(super) fn cap(&self, dimension: Dimension) -> Option<u64> {
        match dimension {
            Dimension::Dollars => self.max_usd.map(|cap| cap.0),
            Dimension::Tokens => self.max_tokens,
        }
    }

    /// Fails unless LoopExec would accept the call limits too.
    pub fn check(&self) -> Result<(), Error> {
        let mut names = std::iter::once(&self.scope).chain(self.phase_limits.keys());
        let fault = if let Some(name) = names.find(|name| !is_slug(name)) {
            format!(
                "{name:?} must be 1 to 64 lowercase letters, digits and hyphens, not starting with a hyphen"
            )
        } else if let Some(error) = self.errors().next() {
            match error {
                AllowanceLimitError::TooManyCalls => format!("max_calls: {error}"),
                AllowanceLimitError::NoPhase => format!("phase_limits: {error}"),
                AllowanceLimitError::PhaseAboveTotal { phase, .. } => {
                    format!("phase_limits.{phase}: {error}")
                }
            }
        } else {
            return Ok(());
        };
        Err(Error::InvalidPolicy(fault))
    }

    /// Fails, naming the first difference, unless this is the `pinned` policy.
    pub(super) fn check_pinned(&self, pinned: &Self) -> Result<(), Error> {
        match pinned.fields().into_iter().zip(self.fields()).find(|(was, now)| was != now) {
            None => Ok(()),
            Some(((field, was), (_, now))) => Err(Error::PolicyChanged {
                scope: self.scope.clone(),
                difference: format!("{field} {was}, not {now}"),
            }),
        }
    }

    fn fields(&self) -> [(&'static str, String); 5] {
        let or_unset = |cap: Option<String>| cap.unwrap_or_else(|| "unset".into());
        [
            ("scope", self.scope.clone()),
            ("max_calls", self.max_calls.to_string()),
            ("phase_limits", format!("{:?}", self.phase_limits)),
            ("max_usd", or_unset(self.max_usd.map(Micros::decimal))),
            ("max_tokens", or_unset(self.max_tokens.map(|cap| cap.to_string()))),
        ]
    }
}

fn is_slug(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && !name.starts_with('-')
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

pub(super) fn fits_call_id(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '/' | '-')
}

pub(super) fn check_call_id(id: &str) -> Result<(), Error> {
    let valid = id.len() <= LONGEST_CALL_ID
        && id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id.chars().all(fits_call_id);
    if valid { Ok(()) } else { Err(Error::InvalidCallId(id.into())) }
}
