//! A run's name, which is also a directory's.

use std::{fmt, str::FromStr};

use camino::Utf8Path;
use jiff::Timestamp;

/// 1 to 64 letters, digits, dots, underscores and hyphens, and neither `.` nor `..`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RunId(String);

/// Text that cannot name a run.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "a run id is 1 to 64 letters, digits, dots, underscores and hyphens, and neither `.` nor `..`"
)]
pub struct InvalidRunId;

impl RunId {
    /// A new id that sorts by `now`.
    pub fn fresh(now: Timestamp) -> Self {
        Self(format!("{}-{:06}", now.strftime("%Y%m%d-%H%M%S"), now.subsec_microsecond()))
    }

    /// As text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for RunId {
    type Err = InvalidRunId;

    fn from_str(text: &str) -> Result<Self, InvalidRunId> {
        let plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        let valid = plain && text.len() <= 64 && !matches!(text, "" | "." | "..");
        valid.then(|| Self(text.into())).ok_or(InvalidRunId)
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl AsRef<Utf8Path> for RunId {
    fn as_ref(&self) -> &Utf8Path {
        Utf8Path::new(&self.0)
    }
}
