//! Where a run's files are on this machine, for `run` and `report` to point to.

use camino::{Utf8Path, Utf8PathBuf};
use modelgov::{governor::Governor, receipt, runner::RunDir, workspace::Snapshots};
use serde::Serialize;

use super::Console;

#[derive(Serialize)]
pub struct Files {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub receipt: Option<Utf8PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub best_candidate: Option<Utf8PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    replaced_files: Option<Utf8PathBuf>,
}

impl Files {
    /// Only a `working` copy has snapshots.
    pub fn of(governor: &Governor, published: &Utf8Path, working: Option<&RunDir>) -> Self {
        let snapshot = |id| Some(Snapshots::path_in(&working?.snapshots(), id));
        Self {
            receipt: Some(published.join(receipt::FILE_NAME)).filter(|path| path.exists()),
            best_candidate: governor.best_candidate().and_then(snapshot),
            replaced_files: governor.replaced_candidate().and_then(snapshot),
        }
    }

    pub fn print_snapshots(&self, console: &Console) {
        if let Some(snapshot) = &self.best_candidate {
            console.say(format_args!("Best candidate: {snapshot}"));
        }
        if let Some(snapshot) = &self.replaced_files {
            console.say(format_args!("Files that the last restore replaced: {snapshot}"));
        }
    }
}
