//! Records a person's word that work may go on after a halt with 19.

use std::fs::File;

use camino::Utf8PathBuf;
use jiff::Timestamp;

use super::{
    Error, RunDir, RunId, Store,
    journal::{Journal, Recalled},
    store::Marker,
};
use crate::{
    fs::{At, write_durably},
    governor::{Acknowledgement, Event, Fault},
    ledger,
    model::{Cause, Digest, Reason},
    receipt::{self, AuthenticityError, SigningKey},
};

/// Where an acknowledgement was recorded.
#[derive(Debug)]
pub enum Acknowledged {
    /// In the run's ledger, under a new receipt in this directory.
    Signed(Utf8PathBuf),
    /// In this file, because the run's ledger cannot be vouched for.
    Beside(Utf8PathBuf, Box<Error>),
}

/// Acknowledges the run called `id`, or else the one that the workdir waits on.
pub fn acknowledge(
    store: &Store,
    id: Option<&RunId>,
    reason: &str,
    key: &SigningKey,
) -> Result<(RunId, Acknowledged), Error> {
    let _lock = store.lock("modelgov ack")?;
    let waiting = store.unacknowledged()?;
    let run = match waiting.as_ref().filter(|waiting| id.is_none_or(|id| id == *waiting)) {
        Some(waiting) => store.run(waiting),
        None => store.find(id)?,
    };
    let blocks = waiting.as_ref() == Some(&run.id);
    adopt_published(store, &run)?;
    let acknowledged = match Recalled::read(store, &run, key, &mut ()) {
        Ok(recalled) if blocks || recalled.folded.governor.needs_acknowledgement() => {
            Acknowledged::Signed(append(store, &run, recalled, reason, key)?)
        }
        Ok(_) => return Err(Error::NothingToAcknowledge(run.id)),
        // A ledger that is beyond repair must not close the workdir for good. A wrong key is not that.
        Err(error @ Error::Unauthentic { .. }) if blocks && !is_about_receipt(&error) => {
            let path = run.path.join("acknowledgement.json");
            let word = serde_json::json!({ "at": Timestamp::now(), "reason": reason });
            write_durably(&path, word.to_string().as_bytes())?;
            Acknowledged::Beside(path, error.into())
        }
        Err(error) => return Err(error),
    };
    if blocks {
        store.unmark(Marker::Unacknowledged)?;
    }
    Ok((run.id, acknowledged))
}

fn is_about_receipt(error: &Error) -> bool {
    matches!(error, Error::Unauthentic { flaw, .. } if matches!(**flaw, AuthenticityError::Receipt(_)))
}

/// A workdir that came from another machine has only the published copy.
fn adopt_published(store: &Store, run: &RunDir) -> Result<(), Error> {
    let files = [receipt::FILE_NAME, ledger::FILE_NAME];
    let published = store.published(&run.id);
    if run.ledger().exists() || !files.iter().all(|name| published.join(name).is_file()) {
        return Ok(());
    }
    for name in files {
        let source = published.join(name);
        write_durably(run.path.join(name), File::open(&source).at(&source)?)?;
    }
    Ok(())
}

fn append(
    store: &Store,
    run: &RunDir,
    recalled: Recalled,
    reason: &str,
    key: &SigningKey,
) -> Result<Utf8PathBuf, Error> {
    let (sealed, unobserved) = (recalled.is_sealed(), &mut ());
    let (mut journal, resumption) = Journal::reopen(store, run.clone(), recalled, unobserved)?;
    let mut receipt = resumption.receipt.unwrap_or_default();
    if !sealed {
        // The run crashed before its receipt, and only a halt can be acknowledged.
        let tree = journal.governor.halt().and_then(|halt| halt.tree.clone());
        let recorded = journal.governor.needs_acknowledgement() || journal.governor.ever_drifted();
        journal.record(Event::Resumed(resumption.into()))?;
        if !journal.governor.is_halting() {
            journal.fault(match recorded {
                true => Fault::new(Reason::ExecutionFailure, Cause::Interrupted, "the run crashed"),
                false => {
                    let detail =
                        "the run was halting with 19 when it crashed, and the reason is lost";
                    Fault::new(Reason::ModelDriftDetected, Cause::DriftUnacknowledged, detail)
                }
            })?;
        }
        journal.halt(tree)?;
        journal.sign_and_publish(key)?;
        receipt = Digest::of(std::fs::read(run.receipt()).at(run.receipt())?);
    }
    let word = Acknowledgement { at: Timestamp::now(), reason: reason.into(), receipt };
    journal.record(Event::Acknowledged(word.into()))?;
    journal.sign_and_publish(key)
}
