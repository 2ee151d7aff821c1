//! Decides, for each file of a range, which chain covers it or why none does.

use std::{cmp::Ordering, collections::HashMap};

use super::{
    chain::{self, Hop},
    commits::{CommitRange, LastChange, RangeError},
    links::{Links, SignedRun, hops_by_file},
};
use crate::workspace::Difference;

/// The links of a file's chain, or why it has none.
pub(super) type Coverage = Result<Vec<usize>, String>;

/// Searches the links for each file's chain.
pub(super) struct Chains<'a> {
    range: &'a CommitRange,
    links: &'a Links,
    /// For each link, why it can be in no chain.
    refusals: Vec<Option<String>>,
    /// Whether a link's starting commit lacks a commit of the base, as far as git has been asked.
    lacks: HashMap<(&'a str, String), bool>,
}

impl<'a> Chains<'a> {
    pub fn new(range: &'a CommitRange, links: &'a Links) -> Self {
        let refusals = links.all.iter().map(|link| link.refusal()).collect();
        Self { range, links, refusals, lacks: HashMap::new() }
    }

    pub fn run(&self, link: usize) -> &'a SignedRun {
        self.links.all[link].signed.as_ref().expect("a link that is not refused is authentic")
    }

    pub fn cover(&mut self) -> Result<Vec<Coverage>, RangeError> {
        let range = self.range;
        let hops = hops_by_file(range, self.links.all.iter().map(|link| &link.edits[..]));
        let on_the_way = range.files.iter().zip(&hops).flat_map(|(file, hops)| {
            chain::leading_to(hops.iter().copied(), &file.before, &file.after)
        });
        let usable = on_the_way.filter(|hop| self.refusals[hop.run].is_none());
        let last_changes = match usable.map(|hop| self.run(hop.run).started).min() {
            Some(since) => range.last_changes(since)?,
            None => vec![LastChange::default(); range.files.len()],
        };
        let files = range.files.iter().zip(hops).zip(&last_changes);
        let mut coverage: Vec<_> =
            files.map(|((file, hops), last)| self.chain(file, &hops, last)).collect();
        self.require_a_last_success(&mut coverage);
        Ok(coverage)
    }

    fn chain(&mut self, file: &Difference, hops: &[Hop], last_change: &LastChange) -> Coverage {
        let (old, new) = (&file.before, &file.after);
        let mut usable = hops.to_vec();
        usable.retain(|hop| self.objection(hop.run, last_change).is_none());
        let succeeded = usable.iter().copied().filter(|hop| self.run(hop.run).succeeded());
        let found = chain::shortest(succeeded, old, new);
        if let Some(links) = found.or_else(|| chain::shortest(usable, old, new)) {
            return Ok(links);
        }
        let barred = chain::shortest(hops.iter().copied(), old, new).unwrap_or_default();
        let objection = barred.into_iter().find_map(|link| self.objection(link, last_change));
        Err(objection.unwrap_or_else(|| self.gap(file, hops)))
    }

    /// Why `link` can be no part of the chain of a file that the base last changed in `last_change`.
    fn objection(&mut self, link: usize, last_change: &LastChange) -> Option<String> {
        if let Some(refusal) = &self.refusals[link] {
            return Some(refusal.clone());
        }
        let (run, LastChange { second, commits }) = (self.run(link), last_change);
        let commit = match (run.started.as_second().cmp(second), &run.base_commit) {
            (Ordering::Less, _) => commits.first()?,
            // Git keeps whole seconds, so within one only the commit that the run began on can tell.
            (Ordering::Equal, Some(began_on)) => commits.iter().find(|&commit| {
                let known = self.lacks.entry((began_on, commit.clone()));
                *known.or_insert_with(|| self.range.is_missing_from(commit, began_on))
            })?,
            _ => return None,
        };
        Some(format!(
            "run {} started before the base last changed it, in commit {commit:.12}; run again on the new base",
            run.id
        ))
    }

    /// Where the chain breaks, when no run is to blame.
    fn gap(&self, file: &Difference, hops: &[Hop]) -> String {
        let id = |hop: &Hop| Some(&self.links.all[hop.run].signed.as_ref().ok()?.id);
        let towards = chain::leading_to(hops.iter().copied(), &file.before, &file.after);
        let from_old = hops.iter().filter(|hop| *hop.before == file.before).find_map(id);
        match (towards.iter().rev().find_map(id), from_old) {
            _ if file.is_submodule() => {
                "the submodule's two commits are not both here; run `git submodule update --init`, and fetch in it".into()
            }
            (Some(id), _) => format!("it changed outside the runs, before run {id}"),
            (None, Some(id)) => format!("it changed outside the runs, after run {id}"),
            (None, None) => "no run made this change".into(),
        }
    }

    /// A run that did not succeed counts only if a later one of the range did.
    fn require_a_last_success(&self, coverage: &mut [Coverage]) {
        // The links are newest first.
        let used = coverage.iter().flatten().flatten().copied();
        let last_success =
            used.filter(|&link| self.run(link).succeeded()).min().unwrap_or(usize::MAX);
        for file in coverage {
            if let Some(&link) = file.iter().flatten().find(|&&link| link < last_success) {
                let SignedRun { id, reason, .. } = self.run(link);
                *file = Err(format!(
                    "run {id} ended with {reason}, and no later run of the range succeeded"
                ));
            }
        }
    }
}
