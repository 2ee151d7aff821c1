//! Decides, for each file of a range, which chain covers it or why none does.

use std::collections::HashMap;

use super::{
    chain::{self, Hop},
    commits::{BaseChange, CommitRange, RangeError},
    links::{Links, SignedRun, hops_by_file},
};
use crate::{model::FileState, workspace::Difference};

/// The links of a file's chain, or why it has none.
pub(super) type Coverage = Result<Vec<usize>, String>;

/// Searches the links for each file's chain.
pub(super) struct Chains<'a> {
    range: &'a CommitRange,
    links: &'a Links,
    /// For each link, why it can be in no chain.
    refusals: Vec<Option<String>>,
    /// Whether a link's starting commit holds a commit of the base, as far as git has been asked.
    holds: HashMap<(&'a str, String), Option<bool>>,
    /// A run that is in no chain, and whose check of the head finishes the work of one that is.
    pub finisher: Option<usize>,
}

impl<'a> Chains<'a> {
    pub fn new(range: &'a CommitRange, links: &'a Links) -> Self {
        let refusals = links.all.iter().map(|link| link.refusal()).collect();
        Self { range, links, refusals, holds: HashMap::new(), finisher: None }
    }

    pub fn run(&self, link: usize) -> &'a SignedRun {
        self.links.all[link].signed.as_ref().expect("a link that is not refused is authentic")
    }

    pub fn checked_the_head(&self, link: usize) -> bool {
        self.run(link).checked_tree.as_ref() == Some(&self.range.head_tree)
    }

    pub fn cover(&mut self) -> Result<Vec<Coverage>, RangeError> {
        let range = self.range;
        let hops = hops_by_file(range, self.links.all.iter().map(|link| &link.edits[..]));
        let on_the_way = range.files.iter().zip(&hops).flat_map(|(file, hops)| {
            chain::leading_to(hops.iter().copied(), &file.before, &file.after)
        });
        let usable = on_the_way.filter(|hop| self.refusals[hop.run].is_none());
        let base_changes = match usable.map(|hop| self.run(hop.run).started).min() {
            Some(since) => range.base_changes(since)?,
            None => vec![Vec::new(); range.files.len()],
        };
        let files = range.files.iter().zip(hops).zip(&base_changes);
        let mut coverage: Vec<_> =
            files.map(|((file, hops), changes)| self.chain(file, &hops, changes)).collect();
        self.require_a_last_success(&mut coverage);
        Ok(coverage)
    }

    fn chain(&mut self, file: &Difference, hops: &[Hop], changes: &[BaseChange]) -> Coverage {
        let (old, new) = (&file.before, &file.after);
        let mut usable = hops.to_vec();
        usable.retain(|hop| self.objection(hop.run, changes).is_none());
        let succeeded = usable.iter().copied().filter(|hop| self.run(hop.run).succeeded());
        let found = chain::shortest(succeeded, old, new);
        if let Some(links) = found.or_else(|| chain::shortest(usable, old, new)) {
            return Ok(links);
        }
        let barred = chain::shortest(hops.iter().copied(), old, new).unwrap_or_default();
        let objection = barred.into_iter().find_map(|link| self.objection(link, changes));
        Err(objection.unwrap_or_else(|| self.gap(file, hops)))
    }

    /// Why `link` can be no part of the chain of a file that the base has made `changes` to.
    fn objection(&mut self, link: usize, changes: &[BaseChange]) -> Option<String> {
        if let Some(refusal) = &self.refusals[link] {
            return Some(refusal.clone());
        }
        let run = self.run(link);
        let started = run.started.as_second();
        let mut recent = changes.iter().take_while(|change| change.second >= started);
        // Clocks differ, and git keeps whole seconds. The commit that the run began on knows better.
        let BaseChange { commit, .. } = recent.find(|BaseChange { second, commit }| {
            let held = run.base_commit.as_deref().and_then(|began_on| {
                let known = self.holds.entry((began_on, commit.clone()));
                *known.or_insert_with(|| self.range.is_behind(commit, began_on))
            });
            held.map_or(*second > started, |held| !held)
        })?;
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
        let from_unknown = towards.iter().filter(|hop| *hop.before == FileState::Unknown);
        if let Some(id) = from_unknown.filter_map(id).next() {
            return format!(
                "it was untracked, and unreadable or over 16 MiB, when run {id} began; commit such a file between runs"
            );
        }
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
    fn require_a_last_success(&mut self, coverage: &mut [Coverage]) {
        // The links are newest first.
        let used = coverage.iter().flatten().flatten().copied();
        let success = used.clone().filter(|&link| self.run(link).succeeded()).min();
        let success = success.unwrap_or(usize::MAX);
        // The work may have been whole, so that the run which finished it changed nothing.
        let last_unfinished = used.filter(|&link| link < success).max();
        self.finisher = (0..last_unfinished.unwrap_or_default())
            .find(|&link| self.refusals[link].is_none() && self.checked_the_head(link));
        let last_success = self.finisher.unwrap_or(success);
        for file in coverage {
            if let Some(&link) = file.iter().flatten().find(|&&link| link < last_success) {
                let SignedRun { id, reason, .. } = self.run(link);
                *file = Err(format!(
                    "run {id} ended with {reason}, and no later run of the range succeeded; run again on the head"
                ));
            }
        }
    }
}
