//! Reads many runs into one [`History`].

use std::sync::Arc;

use super::{
    ArchiveError, RunSource,
    sources::{Part, read_each},
};
use crate::{
    receipt::PublicKey,
    report::{Detail, History, Overview, Pools, RecordedRun},
    workspace::Git,
};

/// The history of these runs, each given with the name of its repository. Stored runs need `git`.
pub fn read_history(
    runs: Vec<(RunSource, Arc<str>)>,
    git: Option<&Git>,
    trusted: &[PublicKey],
) -> Result<History, ArchiveError> {
    let (sources, pools): (Vec<_>, _) = (runs.iter().map(|run| &run.0).collect(), Pools::default());
    let read = read_each(git, &sources, [Part::Receipt, Part::Ledger], |at, [receipt, ledger]| {
        let (source, repository) = &runs[at];
        let run = RecordedRun::read_from(receipt, ledger, trusted, Detail::Spend);
        let is_stored = matches!(source, RunSource::Stored(_));
        match run {
            Ok(run) => Ok(Box::new(Overview::of(&run, source, is_stored, repository, &pools))),
            Err(error) => Err((source.to_string(), error.to_string())),
        }
    })?;
    Ok(History::of(read))
}
