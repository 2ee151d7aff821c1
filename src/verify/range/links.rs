//! The runs that bear on a range, and whether each may be a link of a chain.

use std::collections::{BTreeSet, HashSet};

use jiff::Timestamp;

use super::{
    chain::{Hop, leading_to},
    commits::{CommitRange, RangeError},
    sources::{self, Edit, FileIndex, Preview, RunSource},
};
use crate::{
    model::{Reason, path_digest},
    receipt::{AuthenticityError, PublicKey},
    report::RecordedRun,
    verify::{Audit, Finding, Requirements, Topic},
};

/// A run that changed a file of the range or ended on its head, or says that it did.
#[derive(Debug)]
pub(super) struct Link {
    pub source: RunSource,
    pub edits: Vec<Edit>,
    /// What it signed, or why it is not authentic.
    pub signed: Result<SignedRun, AuthenticityError>,
}

/// What a range needs of an authentic run.
#[derive(Debug)]
pub(super) struct SignedRun {
    pub id: String,
    pub started: Timestamp,
    pub halted: Timestamp,
    pub reason: Reason,
    /// `HEAD` when it started.
    pub base_commit: Option<String>,
    /// The tree that its check passed on.
    pub checked_tree: Option<String>,
    pub audit: Audit,
    has_matched_call: bool,
    made_a_forbidden_edit: bool,
    /// Whether it is an `exec`, and those are not allowed.
    is_barred_exec: bool,
    records: u64,
}

/// The links, newest first, and the runs that could not be looked into.
#[derive(Debug, Default)]
pub(super) struct Links {
    pub all: Vec<Link>,
    /// Each with the reason.
    pub unread: Vec<String>,
}

impl Link {
    /// Why it can be no link of any chain.
    pub fn refusal(&self) -> Option<String> {
        let run = match &self.signed {
            Ok(run) => run,
            Err(error) => return Some(format!("{} is not authentic: {error}", self.source)),
        };
        let id = &run.id;
        let failed = run.audit.claims.iter().find(|claim| claim.result == Finding::Failed);
        // No flag makes up for this, so it comes before any failure that names one.
        if !run.has_matched_call && failed.is_none_or(|claim| claim.claim != Topic::NoDrift) {
            return Some(format!("no call of run {id} shows a planned model"));
        }
        if run.made_a_forbidden_edit {
            return Some(format!(
                "run {id} once halted for a forbidden edit, which its change may hold"
            ));
        }
        match failed {
            Some(failed) => Some(format!("run {id} fails `{}`: {}", failed.claim, failed.detail)),
            None => run
                .is_barred_exec
                .then(|| format!("run {id} is an `exec`; --allow-exec accepts that")),
        }
    }
}

impl Links {
    /// Reads in full those of `sources` that could be part of a chain.
    pub fn find(
        range: &CommitRange,
        sources: &[RunSource],
        trusted: &[PublicKey],
        required: &Requirements,
    ) -> Result<Self, RangeError> {
        let (git, index) = (&range.git, FileIndex::of(range));
        let mut previews = sources::previews(range, sources, &index)?;
        let trees = sources::trees_at_hand(git, &previews)?;
        let mut links = Self::default();
        let (at_once, unread) = triage(&previews, &trees);
        for at in unread {
            let why = previews[at].error.as_ref().map_or(LACKS_TREES.into(), ToString::to_string);
            links.unread.push(format!("{} ({why})", sources[at]));
        }
        let mut read = |chosen: BTreeSet<usize>, previews: &mut [Preview]| {
            let picked: Vec<_> = chosen.iter().map(|&at| &sources[at]).collect();
            let judged = sources::authenticate(git, &picked, trusted, |run| {
                run.map(|run| (edits_of(&run, range, &index), SignedRun::of(&run, required)))
            })?;
            for (at, judged) in chosen.into_iter().zip(judged) {
                let (edits, signed) = match judged {
                    Ok((edits, run)) => (edits?, Ok(run)),
                    Err(error) if previews[at].edits.is_empty() => {
                        links.unread.push(format!("{} ({error})", sources[at]));
                        continue;
                    }
                    // What it claims is kept only to say why the file is not covered.
                    Err(error) => (previews[at].edits.clone(), Err(error)),
                };
                previews[at].edits.clone_from(&edits);
                links.all.push(Link { source: sources[at].clone(), edits, signed });
            }
            Ok::<_, RangeError>(())
        };
        // No preview shows all that these changed, and git is not given a stranger's trees.
        read(at_once.clone(), &mut previews)?;
        let hops = hops_by_file(range, previews.iter().map(|preview| &preview.edits[..]));
        let mut near: BTreeSet<_> =
            (0..previews.len()).filter(|&at| previews[at].names_head).collect();
        for (file, hops) in range.files.iter().zip(hops) {
            // An edit from the old content is on no chain unless it leads on, but it explains a gap.
            near.extend(hops.iter().filter(|hop| *hop.before == file.before).map(|hop| hop.run));
            near.extend(leading_to(hops, &file.before, &file.after).iter().map(|hop| hop.run));
        }
        read(&near - &at_once, &mut previews)?;
        links.keep_last_receipts();
        Ok(links)
    }

    /// A run that was resumed has signed more than once, and only its last receipt tells all of it.
    fn keep_last_receipts(&mut self) {
        let order = |link: &Link| link.signed.as_ref().ok().map(|run| (run.halted, run.records));
        self.all.sort_by_key(|link| std::cmp::Reverse(order(link)));
        let mut seen = HashSet::new();
        self.all.retain(|link| {
            link.signed.as_ref().map_or(true, |run| seen.insert((run.id.clone(), run.started)))
        });
    }
}

const LACKS_TREES: &str = "it records only its trees, and this repository lacks them";

/// The runs to read in full whatever their previews show, and the runs that cannot be looked into.
fn triage(previews: &[Preview], at_hand: &HashSet<String>) -> (BTreeSet<usize>, Vec<usize>) {
    let (mut at_once, mut unread) = (BTreeSet::new(), Vec::new());
    for (at, preview) in previews.iter().enumerate() {
        if preview.is_partial
            || preview.trees.iter().filter(|tree| at_hand.contains(*tree)).count() >= 2
        {
            at_once.insert(at);
        } else if preview.error.is_some() || !preview.trees.is_empty() {
            unread.push(at);
        }
    }
    (at_once, unread)
}

/// For each file of the range, the edits that `runs` made to it.
pub(super) fn hops_by_file<'a>(
    range: &CommitRange,
    runs: impl Iterator<Item = &'a [Edit]>,
) -> Vec<Vec<Hop<'a>>> {
    let mut hops = vec![Vec::new(); range.files.len()];
    for (run, edits) in runs.enumerate() {
        for Edit { file, before, after } in edits {
            hops[*file].push(Hop { run, before, after });
        }
    }
    hops
}

/// What `run` did to the range's files: as it recorded, and in format 1 as its trees differ.
fn edits_of(
    run: &RecordedRun,
    range: &CommitRange,
    index: &FileIndex,
) -> Result<Vec<Edit>, RangeError> {
    let (start, recorded) = (run.governor.start(), run.governor.change().files.iter());
    let mut edits: Vec<_> =
        recorded.filter_map(|it| index.edit(it.path, &it.before, &it.after)).collect();
    // Later trees leave out untracked files, so one that was only added to git would look new.
    if start.conventions.format != 1 {
        return Ok(edits);
    }
    let workdir =
        if start.workdir.is_empty() { String::new() } else { format!("{}/", start.workdir) };
    let has_tree = |id: &str| {
        let exists = range.git.local(["cat-file", "-e", "--end-of-options", id]).finish();
        exists.map(|(_, exit)| exit.code == 0)
    };
    for (from, to) in &run.report.worked_between {
        if has_tree(from)? && has_tree(to)? {
            let files = range.git.differences(from, to)?;
            let own = files.iter().filter(|file| file.path.starts_with(workdir.as_bytes()));
            edits.extend(
                own.filter_map(|it| index.edit(path_digest(&it.path), &it.before, &it.after)),
            );
        }
    }
    Ok(edits)
}

impl SignedRun {
    fn of(run: &RecordedRun, required: &Requirements) -> Self {
        let governor = &run.governor;
        let (start, halt) = (governor.start(), governor.halt().expect("a signed run has halted"));
        let passed = halt.reason == Reason::SuccessConditionMet
            && governor.last_check().is_some()
            && !start.workdir_ignored
            && !governor.change().moved_since_check
            && governor.change().notes.unchecked.is_empty();
        Self {
            id: start.run_id.clone(),
            started: start.at,
            halted: halt.at,
            reason: halt.reason,
            base_commit: start.base.as_ref().and_then(|base| base.commit.clone()),
            checked_tree: halt.tree.as_ref().filter(|_| passed).map(|tree| tree.tree.clone()),
            audit: Audit::of_link(run, required),
            has_matched_call: run.report.rows.values().any(|row| row.has_matched),
            made_a_forbidden_edit: governor.ever_made_a_forbidden_edit(),
            is_barred_exec: governor.policy().is_exec() && !required.allow_exec,
            records: run.report.records,
        }
    }

    pub fn succeeded(&self) -> bool {
        self.reason == Reason::SuccessConditionMet
    }
}
