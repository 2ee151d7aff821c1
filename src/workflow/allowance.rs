//! An allowance's limits, in a workflow's `call_scope` and in the file that `modelgov budget` takes.

use camino::Utf8Path;

use super::{
    diagnostic::Diagnostics,
    reader::{Opened, Reader},
    record::records,
    scalars::{Slug, Text, Variable},
    shape::{Field, Map},
};
use crate::model::{AllowanceLimitError, AllowanceLimits, Micros};

/// Declares a record with its own keys and then those of an allowance's limits.
macro_rules! with_limits {
    ($(#[doc = $about:literal])+ struct $name:ident { $($own:tt)+ }) => {
        records! {
            $(#[doc = $about])+
            struct $name {
                $($own)+
                /// The allowance's name.
                scope: Slug = required,
                /// The most calls in all; 0 allows none.
                max_calls: u64,
                /// The most calls for each phase, role or step.
                phase_limits: Map<Slug, u64> = required,
                /// The most US dollars in all.
                max_usd: Micros,
                /// The most tokens in all.
                max_tokens: u64,
            }
        }

        impl $name {
            /// The limits. Those that do not fit together are reported.
            pub fn limits(&self, reader: &mut Reader) -> AllowanceLimits {
                let limits = AllowanceLimits {
                    scope: self.scope.text().unwrap_or_default().into(),
                    max_calls: self.max_calls.copied().unwrap_or_default(),
                    phase_limits: self.phase_limits.cloned().into_iter().collect(),
                    max_usd: self.max_usd.copied(),
                    max_tokens: self.max_tokens.copied(),
                };
                report_errors(&limits, &self.max_calls, &self.phase_limits, reader);
                limits
            }
        }
    };
}

with_limits! {
    /// An allowance that is shared between runs.
    struct WrittenCallScope {
        /// The absolute path of the directory that holds it.
        store_dir: Text,
        /// The variable that holds the URL of the PostgreSQL database that holds it.
        store_url_env: Variable,
    }
}

with_limits! {
    /// The limits of a shared allowance.
    struct AllowanceFile {
        /// 1.
        schema_version: u64 = required,
    }
}

fn report_errors(
    limits: &AllowanceLimits,
    max_calls: &Field<u64>,
    phases: &Field<Map<Slug, u64>>,
    reader: &mut Reader,
) {
    for error in limits.errors() {
        let place = match error {
            AllowanceLimitError::TooManyCalls => &max_calls.place,
            // A value that could not be read is reported already.
            AllowanceLimitError::NoPhase
                if phases.get().is_none() || phases.names().next().is_some() =>
            {
                continue;
            }
            AllowanceLimitError::NoPhase => &phases.place,
            AllowanceLimitError::PhaseAboveTotal { phase, .. } => {
                phases.entry(phase).map_or(&phases.place, |entry| &entry.place)
            }
        };
        reader.report(place.problem(error));
    }
}

/// Reads an allowance's limits from a file, as a workflow is read, and reports every problem.
pub fn read_allowance(path: &Utf8Path) -> Result<AllowanceLimits, Diagnostics> {
    let mut reader = Reader::new("".into());
    let written = match reader.open(path) {
        Opened::Found(document) => reader.parse::<AllowanceFile>(&document),
        Opened::Unreadable => None,
        Opened::Missing => reader.refuse(reader.place(path).problem("there is no such file")),
    };
    let limits = written.map(|written| {
        if written.schema_version.get().is_some_and(|&version| version != 1) {
            reader.report(written.schema_version.place.problem("must be 1"));
        }
        written.limits(&mut reader)
    });
    reader.finish().map(|_| limits.unwrap_or_default())
}
