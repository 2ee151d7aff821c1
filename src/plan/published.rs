//! The form of a policy that anyone may read.

use super::{Rules, RunPolicy};
use crate::{model::Digest, vendors};

const DIGEST: &str = "sha256:";

impl RunPolicy {
    /// The policy for the ledger. Only the plan itself keeps the upstreams' whole URLs.
    pub fn published(&self) -> Self {
        let witness = self.witness.iter().map(|(&format, url)| (format, published_url(url)));
        let mut rules = self.rules.without_secrets();
        for file in &mut rules.0 {
            let is_elsewhere = file.file.starts_with('/') || file.file.contains("../");
            if is_elsewhere && !file.file.starts_with("/etc/") {
                file.file = file.name().into();
            }
        }
        Self { witness: witness.collect(), rules, ..self.clone() }
    }
}

impl Rules {
    /// The same rules, with each upstream as [`published_url`] gives it.
    pub fn without_secrets(&self) -> Self {
        let mut rules = self.clone();
        let upstreams = rules.0.iter_mut().flat_map(|file| &mut file.upstreams);
        upstreams.for_each(|url| *url = published_url(url));
        rules
    }
}

/// `url` up to the first segment of its path that could be a token, and then a digest of it all.
///
/// A URL that is already in this form stays as it is.
pub fn published_url(url: &str) -> String {
    // The scheme, the gap between its slashes, and the host.
    const BEFORE_PATH: usize = 3;
    let segments: Vec<&str> = url.split('/').collect();
    let path = segments.iter().skip(BEFORE_PATH);
    let known = path.take_while(|segment| vendors::is_well_known_segment(segment)).count();
    let is_digest = |segment: &str| {
        segment.strip_prefix(DIGEST).is_some_and(|hex| hex.parse::<Digest>().is_ok())
    };
    match segments.split_at((BEFORE_PATH + known).min(segments.len())) {
        (_, []) => url.into(),
        (_, [last]) if is_digest(last) => url.into(),
        (shown, _) => format!("{}/{DIGEST}{}", shown.join("/"), Digest::of(url)),
    }
}
