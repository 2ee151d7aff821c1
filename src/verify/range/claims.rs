//! The claims about a range.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{
    commits::{CommitRange, RangeError},
    coverage::{Chains, Coverage},
    links::{Link, Links, SignedRun},
    sources::RunSource,
};
use crate::{
    model::Reason,
    receipt::PublicKey,
    report::words::{self, list_some, plural},
    verify::{
        audit::{Audit, Claim, Finding, Topic, UNMET},
        requirements::Requirements,
    },
    workspace::Difference,
};

/// How many files that no chain covers get a claim each, and how many runs a claim names.
const MOST_FILES: usize = 100;
const MOST_RUNS: usize = 5;

/// Every claim about a range of commits.
#[derive(Debug)]
pub struct RangeAudit {
    /// The range, as it was given.
    pub name: String,
    /// The commit at its start.
    pub base: String,
    /// The commit at its end.
    pub head: String,
    /// The commit that the head's files are compared with.
    pub merge_base: String,
    /// The claims about the range itself, and the exit code.
    pub audit: Audit,
    /// Each file that differs.
    pub files: Vec<CoveredFile>,
    /// The runs that the chains are made of, and any that finished their work, oldest first.
    pub runs: Vec<UsedRun>,
}

/// One file of a range, and what covers it.
#[derive(Debug, Serialize)]
pub struct CoveredFile {
    /// From the top of the repository.
    pub path: String,
    /// The ids of the runs that lead from its old content to its new, in order.
    pub runs: Vec<String>,
    /// Why there are none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uncovered: Option<String>,
}

/// A run that is a link of a chain.
#[derive(Debug, Serialize)]
pub struct UsedRun {
    /// Where it was found.
    pub source: String,
    /// How many of the range's files it helps to cover.
    pub files: u64,
    /// Why it halted.
    pub halt_reason: Reason,
    /// Its own claims.
    #[serde(flatten)]
    pub audit: Audit,
}

impl RangeAudit {
    /// Holds `range` to the runs in `sources`, and each run that it uses to what is `required`.
    pub fn of(
        range: &CommitRange,
        sources: &[RunSource],
        trusted: &[PublicKey],
        required: &Requirements,
    ) -> Result<Self, RangeError> {
        let links = Links::find(range, sources, trusted, required)?;
        let mut chains = Chains::new(range, &links);
        let coverage = chains.cover()?;
        let mut used = BTreeMap::<usize, u64>::new();
        for chain in coverage.iter().flatten() {
            let distinct: BTreeSet<_> = chain.iter().collect();
            distinct.into_iter().for_each(|link| *used.entry(*link).or_default() += 1);
        }
        used.extend(chains.finisher.map(|link| (link, 0)));
        let file = |(file, coverage): (&Difference, Coverage)| CoveredFile {
            path: String::from_utf8_lossy(&file.path).into(),
            runs: coverage.iter().flatten().map(|&link| chains.run(link).id.clone()).collect(),
            uncovered: coverage.err(),
        };
        let run = |(&link, &files): (&usize, &u64)| UsedRun {
            source: links.all[link].source.to_string(),
            files,
            halt_reason: chains.run(link).reason,
            audit: chains.run(link).audit.clone(),
        };
        let mut whole = Self {
            name: range.name.clone(),
            base: range.base.clone(),
            head: range.head.clone(),
            merge_base: range.merge_base.clone(),
            audit: Audit::default(),
            files: range.files.iter().zip(coverage).map(file).collect(),
            runs: used.iter().rev().map(run).collect(),
        };
        whole.changes(range, required.allow_uncovered);
        if whole.files.iter().any(|file| file.uncovered.is_some()) {
            whole.unused(sources.len(), &links.unread);
        }
        whole.rules(&links, required);
        whole.audit.protected(&required.rules, &range.files);
        let checker = used.keys().find(|&&link| chains.checked_the_head(link));
        whole.result(range, checker.map(|&link| chains.run(link)));
        whole.audit.isolation_of_all(&whole.runs);
        Ok(whole)
    }

    fn changes(&mut self, range: &CommitRange, allow_uncovered: bool) {
        let since = format!("since the merge base {:.12}", range.merge_base);
        let uncovered = self.files.iter().filter_map(|it| Some((&it.path, it.uncovered.as_ref()?)));
        let (all, missing) = (self.files.len(), uncovered.clone().count());
        let ids: Vec<_> = self
            .runs
            .iter()
            .filter(|run| run.files > 0)
            .flat_map(|run| &run.audit.run_id)
            .collect();
        let runs = format!("{} ({})", plural(ids.len() as u64, "run"), list_some(&ids, MOST_RUNS));
        let files = plural(all as u64, "file");
        match (all - missing, missing) {
            (0, 0) => self.audit.proved(Topic::Changes, format!("no file has changed {since}")),
            (_, 0) => {
                let detail = format!("all that changed {since}, in {files}, did so during {runs}");
                self.audit.proved(Topic::Changes, detail);
            }
            (0, _) => {}
            (covered, _) => {
                let covered = words::grouped(covered as u64);
                let detail =
                    format!("of {files} changed {since}, only {covered} did so during {runs}");
                self.audit.unchecked(Topic::Changes, detail);
            }
        }
        let named = uncovered.take(MOST_FILES).map(|(path, why)| format!("{path}: {why}"));
        let rest = missing.checked_sub(MOST_FILES).filter(|&rest| rest > 0);
        let rest =
            rest.map(|rest| format!("and {}; --json lists them", plural(rest as u64, "more file")));
        for detail in named.chain(rest) {
            if allow_uncovered {
                self.audit.unchecked(Topic::Changes, detail);
            } else {
                self.audit.failed(Topic::Changes, UNMET, detail);
            }
        }
    }

    /// Names each rule that kept a run from covering a file. The runs that were used broke none.
    fn rules(&mut self, links: &Links, required: &Requirements) {
        let is_missed =
            |link: &&Link| link.edits.iter().any(|edit| self.files[edit.file].uncovered.is_some());
        let runs = links.all.iter().filter(is_missed).filter_map(|link| link.signed.as_ref().ok());
        for run in runs.take(MOST_RUNS) {
            let is_breach = |it: &&Claim| (it.claim, it.result) == (Topic::Rules, Finding::Failed);
            for claim in run.audit.claims.iter().filter(is_breach) {
                let detail = format!("run {}: {}", run.id, claim.detail);
                if required.allow_uncovered {
                    self.audit.unchecked(Topic::Rules, detail);
                } else {
                    self.audit.failed(Topic::Rules, UNMET, detail);
                }
            }
        }
    }

    /// Says where a missing link may be.
    fn unused(&mut self, found: usize, unread: &[String]) {
        let found = plural(found as u64, "run");
        let detail = format!(
            "{found} found; `modelgov fetch` gets those that others sent with `modelgov push`"
        );
        self.audit.unchecked(Topic::Run, detail);
        if !unread.is_empty() {
            self.audit
                .unchecked(Topic::Run, format!("of no use: {}", list_some(unread, MOST_RUNS)));
        }
    }

    fn result(&mut self, range: &CommitRange, checker: Option<&SignedRun>) {
        let tree = format!("{:.12}", range.head_tree);
        match checker {
            Some(SignedRun { id, .. }) => {
                let detail =
                    format!("the check of run {id} passed on the head's exact tree {tree}");
                self.audit.proved(Topic::Result, detail);
            }
            None => {
                let detail =
                    format!("no receipt shows that a check saw the head's exact tree {tree}");
                self.audit.unchecked(Topic::Result, detail);
            }
        }
    }
}
