//! How the tools say that an account has no usage left.

use std::fmt;

use jiff::Timestamp;

/// A notice that the account has no usage left.
#[derive(Clone, Debug, PartialEq)]
pub struct UsageLimit {
    /// The tool's words, which often say when to resume.
    pub notice: String,
    /// When the limit lifts, if the tool gives that as a time.
    pub resumes: Option<Timestamp>,
}

impl UsageLimit {
    pub(super) fn new(notice: &str, resumes: Option<Timestamp>) -> Self {
        // Claude Code 1 wrote `notice|seconds`.
        let stamped = notice.rsplit_once('|').and_then(|(notice, seconds)| {
            Some((notice, Some(Timestamp::from_second(seconds.parse().ok()?).ok()?)))
        });
        let (notice, resumes) = stamped.unwrap_or((notice, resumes));
        Self { notice: notice.into(), resumes }
    }
}

impl fmt::Display for UsageLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.notice)?;
        self.resumes.map_or(Ok(()), |time| write!(f, "; resume after {time:.0}"))
    }
}

/// Each entry is a set of phrases that a notice holds together.
const NOTICES: [&[&str]; 16] = [
    &["hit your", "limit"],
    &["hit your", "spend cap"],
    &["limit reached", "reset"],
    &["usage limit"],
    &["credit limit"],
    &["usage credits"],
    &["out of extra usage"],
    &["out of credits"],
    &["credit balance is too low"],
    &["daily quota"],
    &["quota exceeded"],
    &["your current quota"],
    &["exhausted your capacity"],
    &["resource_exhausted"],
    &["resource has been exhausted"],
    &["last status: 429"],
];

/// Whether a tool's own words, never a model's, say that an account's allowance is used up.
pub(super) fn is_usage_limit(text: &str) -> bool {
    let text = text.to_lowercase();
    NOTICES.iter().any(|phrases| phrases.iter().all(|phrase| text.contains(phrase)))
}
