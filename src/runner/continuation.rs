//! Starts a run on what another run left of its budget.

use std::fs;

use camino::Utf8PathBuf;

use super::{Error, RunId, Store, rules, store::Marker};
use crate::{
    governor::{Governor, Parent},
    ledger,
    model::{Cause, Digest, Labels},
    plan::{Continuation, LimitKind, Plan, RunPolicy},
    receipt,
};

/// What a run may take over from the run that it continues.
pub struct Inheritance {
    parent: Parent,
    ms: u64,
    labels: Labels,
    store: Store,
    id: RunId,
    heir: String,
}

impl Inheritance {
    /// The labels of an heir that was `given` these.
    pub fn labels(&self, given: &Labels) -> Labels {
        self.labels.clone().into_iter().chain(given.clone()).collect()
    }

    /// Marks the parent as continued. Gives what is inherited, and the parent's running time.
    pub(super) fn take(self, own: &Store) -> Result<(Parent, u64), Error> {
        let elsewhere = self.store.workdir() != own.workdir();
        let _lock = elsewhere.then(|| self.store.lock(&self.heir)).transpose()?;
        // Only now can nobody else resume or continue it.
        self.ensure_free()?;
        self.store.mark(Marker::Continuing(&self.id), &self.heir)?;
        Ok((self.parent, self.ms))
    }

    fn ensure_free(&self) -> Result<(), Error> {
        let Self { store, id, heir, .. } = self;
        let length = |path: Utf8PathBuf| path.metadata().map(|it| it.len()).ok();
        let published = length(store.published(id).join(ledger::FILE_NAME));
        if length(store.run(id).ledger()).is_some_and(|working| Some(working) != published) {
            let why = "it has gone on since that receipt; resume it, and link to its new one";
            return Err(Error::Uncontinuable { id: id.to_string(), why: why.into() });
        }
        store.ensure_acknowledged()?;
        match store.marked::<String>(Marker::Continuing(id))? {
            Some(by) if by != *heir => Err(Error::Continued { id: id.clone(), by }),
            _ => Ok(()),
        }
    }
}

/// Checks the `link` of the run called `heir`, and changes nothing.
pub(super) fn inherit(
    plan: &Plan,
    own: &Store,
    heir: &RunId,
    link: &Continuation,
) -> Result<Inheritance, Error> {
    let refuse = |why: String| Error::Uncontinuable { id: link.run_id.clone(), why };
    let id: RunId = link.run_id.parse().map_err(|error| refuse(format!("{error}")))?;
    let workdir = own.workdir().join(&link.workdir);
    let workdir =
        workdir.canonicalize_utf8().map_err(|error| refuse(format!("{workdir}: {error}")))?;
    let store = own.beside(&workdir);
    let parent = read_parent(&store, &id, link).map_err(refuse)?;
    if parent.needs_acknowledgement() {
        return Err(Error::Unacknowledged(id));
    }
    rules::check_parent(&parent, &plan.policy.rules)?;
    if let Some(why) = unsettled(&parent).or_else(|| loosened(parent.policy(), &plan.policy)) {
        return Err(refuse(why));
    }
    let heir = format!("run {heir} in {}", own.workdir());
    let inherited = Parent {
        run_id: link.run_id.clone(),
        ledger: link.state_sha256,
        receipt: link.receipt_sha256,
        iterations: parent.next_iteration() - 1,
        totals: parent.totals(),
        proven_ceiling: Some(parent.proven_ceiling()).filter(|&it| it != parent.totals().spend),
        conduct: parent.conduct(),
        used: Some(parent.used().clone()),
        isolation: parent.isolation().clone(),
    };
    let labels = parent.start().labels.clone();
    let inheritance = Inheritance { parent: inherited, ms: parent.ms(), labels, store, id, heir };
    inheritance.ensure_free().map(|()| inheritance)
}

/// The workflow pins both files by digest, so whoever signed them does not matter.
fn read_parent(store: &Store, id: &RunId, link: &Continuation) -> Result<Governor, String> {
    let [ledger, receipt] =
        [ledger::FILE_NAME, receipt::FILE_NAME].map(|name| store.published(id).join(name));
    let file = crate::fs::open_regular(&ledger).map_err(|error| format!("{ledger}: {error}"))?;
    let folded = ledger::fold(file, |_, _| ()).map_err(|error| format!("{ledger}: {error}"))?;
    let signed = fs::read(&receipt).map_err(|error| format!("{receipt}: {error}"))?;
    for (key, path, pinned, found) in [
        ("state_sha256", &ledger, link.state_sha256, folded.scan.seal().sha256),
        ("receipt_sha256", &receipt, link.receipt_sha256, Digest::of(signed)),
    ] {
        if pinned != found {
            return Err(format!("`continuation.{key}` is {pinned}, but {path} has {found}"));
        }
    }
    Ok(folded.governor)
}

fn unsettled(parent: &Governor) -> Option<String> {
    let unrestored = |cause| {
        matches!(
            cause,
            Cause::RestorationFailed | Cause::BestSnapshotInvalid | Cause::CandidateSnapshotFailed
        )
    };
    let why = if parent.halt().is_none() {
        "it has not halted"
    } else if parent.pending().is_some() {
        "its last launch is not booked; `modelgov run --resume` settles it"
    } else if parent.totals().spend.tokens.has_unknown_part() {
        "the tokens that it used are not known"
    } else if parent.faults().iter().filter_map(|fault| fault.cause).any(unrestored) {
        "its candidate was not put back"
    } else {
        return None;
    };
    Some(why.into())
}

/// The first way in which `child` allows more than `parent` did.
fn loosened(parent: &RunPolicy, child: &RunPolicy) -> Option<String> {
    if parent.mode() != child.mode() {
        return Some("its metering mode was another".into());
    }
    if let Some(scope) =
        parent.call_scope.as_ref().filter(|_| parent.call_scope != child.call_scope)
    {
        return Some(format!("it drew on the shared allowance `{scope}`, and this run must too"));
    }
    let mut risen = child.limits.looser_than(parent.limits);
    let kind = risen.find(|&kind| kind != LimitKind::CommandTimeout)?;
    Some(format!("its cap on {} may not rise or be dropped", kind.noun()))
}
