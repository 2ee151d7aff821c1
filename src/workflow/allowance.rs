//! The file that gives `modelgov budget` an allowance's limits.

use std::collections::BTreeMap;

use camino::Utf8Path;

use super::{Diagnostics, Map, Opened, Reader, record::records, scalars::Slug};
use crate::model::Micros;

records! {
    /// The limits of a shared allowance.
    struct Written {
        /// 1.
        schema_version: u64 = required,
        /// The allowance's name.
        scope: Slug = required,
        /// The most calls in all; 0 allows none.
        max_calls: u64,
        /// The most calls for each phase.
        phase_limits: Map<Slug, u64> = required,
        /// The most US dollars in all.
        max_usd: Micros,
        /// The most tokens in all.
        max_tokens: u64,
    }
}

/// What such a file says. Whether the limits fit together is for the allowance to judge.
#[derive(Clone, Debug, Default)]
#[expect(missing_docs, reason = "each field is the file's key")]
pub struct AllowanceFile {
    pub scope: String,
    pub max_calls: u64,
    pub phase_limits: BTreeMap<String, u64>,
    pub max_usd: Option<Micros>,
    pub max_tokens: Option<u64>,
}

impl AllowanceFile {
    /// Reads it as a workflow is read, and reports every problem.
    pub fn read(path: &Utf8Path) -> Result<Self, Diagnostics> {
        let mut reader = Reader::new("".into());
        let written = match reader.open(path) {
            Opened::Found(document) => reader.parse::<Written>(&document),
            Opened::Unreadable => None,
            Opened::Missing => reader.refuse(reader.place(path).problem("there is no such file")),
        };
        let file = written.map(|written| {
            if written.schema_version.get().is_some_and(|&version| version != 1) {
                reader.report(written.schema_version.place.problem("must be 1"));
            }
            Self {
                scope: written.scope.text().unwrap_or_default().into(),
                max_calls: written.max_calls.copied().unwrap_or_default(),
                phase_limits: written.phase_limits.cloned().into_iter().collect(),
                max_usd: written.max_usd.copied(),
                max_tokens: written.max_tokens.copied(),
            }
        });
        reader.finish().map(|_| file.unwrap_or_default())
    }
}
