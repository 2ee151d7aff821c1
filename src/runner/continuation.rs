//! Starts a run on what another run left of its budget.

use std::fs;

use super::{Error, RunId, RunOptions, Store, store::Marker};
use crate::{
    governor::{Governor, Parent},
    ledger,
    model::{Cause, Digest},
    plan::{Continuation, RunPolicy},
    receipt,
};

/// Checks the link, and marks the parent as continued. Gives what is inherited, and the parent's
/// running time.
pub(super) fn take_over(
    options: &RunOptions<'_>,
    link: &Continuation,
) -> Result<(Parent, u64), Error> {
    let refuse = |why: String| Error::Uncontinuable { id: link.run_id.clone(), why };
    let id: RunId = link.run_id.parse().map_err(|error| refuse(format!("{error}")))?;
    let workdir = options.store.workdir().join(&link.workdir);
    let workdir =
        workdir.canonicalize_utf8().map_err(|error| refuse(format!("{workdir}: {error}")))?;
    let store = options.store.beside(&workdir);
    let elsewhere = workdir != options.store.workdir();
    let _lock = elsewhere.then(|| store.lock(&format!("run {}", options.id))).transpose()?;

    let parent = read_parent(&store, &id, link).map_err(refuse)?;
    if parent.needs_acknowledgement() {
        return Err(Error::Unacknowledged(id));
    }
    if let Some(waiting) = store.unacknowledged()? {
        return Err(Error::Unacknowledged(waiting));
    }
    if let Some(why) =
        unsettled(&parent).or_else(|| loosened(parent.policy(), &options.plan.policy))
    {
        return Err(refuse(why));
    }
    let heir = format!("run {} in {}", options.id, options.store.workdir());
    match store.marked::<String>(Marker::Continuing(&id))? {
        Some(by) if by != heir => return Err(Error::Continued { id, by }),
        _ => store.mark(Marker::Continuing(&id), &heir)?,
    }
    let inherited = Parent {
        run_id: link.run_id.clone(),
        ledger: link.state_sha256,
        receipt: link.receipt_sha256,
        iterations: parent.next_iteration() - 1,
        totals: parent.totals(),
        conduct: parent.conduct(),
    };
    Ok((inherited, parent.ms()))
}

/// The workflow pins both files by digest, so whoever signed them does not matter.
fn read_parent(store: &Store, id: &RunId, link: &Continuation) -> Result<Governor, String> {
    let [ledger, receipt] =
        [ledger::FILE_NAME, receipt::FILE_NAME].map(|name| store.published(id).join(name));
    let file = receipt::open_regular(&ledger).map_err(|error| format!("{ledger}: {error}"))?;
    let length = file.metadata().map_err(|error| format!("{ledger}: {error}"))?.len();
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
    if store.run(id).ledger().metadata().is_ok_and(|working| working.len() != length) {
        return Err("it has gone on since that receipt; resume it, and link to its new one".into());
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
    } else if parent.totals().spend.tokens.exact().is_none() {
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
    let caps = |RunPolicy { limits, .. }: &RunPolicy| {
        let dollars = limits.microusd.map(|cap| cap.0);
        [Some(limits.iterations), limits.calls, limits.tokens, dollars, limits.timeout_ms]
    };
    let names = ["iterations", "calls", "tokens", "dollars", "time"];
    let rises = |(before, now): (Option<u64>, Option<u64>)| {
        before.is_some_and(|before| now.is_none_or(|now| now > before))
    };
    let risen = caps(parent).into_iter().zip(caps(child)).position(rises)?;
    Some(format!("its cap on {} may not rise or be dropped", names[risen]))
}
