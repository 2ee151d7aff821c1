//! The claims about the files that a run started and ended with.

use super::{Audit, NamedTree, Topic, audit::UNMET};
use std::collections::HashSet;

use crate::{
    governor::Tree,
    model::{BesideTree, path_digest},
    report::{
        RecordedRun,
        words::{list_some, plural},
    },
    workspace::{self, Difference},
};

/// How many files that ride along are named.
const MOST_FILES: usize = 10;

/// The start or the end of a run, in the words of its claim.
struct RunEnd {
    topic: Topic,
    verb: &'static str,
    flags: &'static str,
}

const START: RunEnd = RunEnd { topic: Topic::Base, verb: "started from", flags: "--base REV" };
const END: RunEnd =
    RunEnd { topic: Topic::Result, verb: "ended with", flags: "--commit REV or --tree DIR" };

impl Audit {
    pub(super) fn base(&mut self, run: &RecordedRun, required: Option<&NamedTree>) {
        let (signed, beside) = (run.governor.start().base.as_ref(), &run.governor.change().base);
        self.trees(run, &START, signed, beside, required);
        // An edit during a pause rides along just as one before the start would.
        let detail = "the files were changed while the run was halted, before it was resumed";
        match (run.report.edited_while_halted, required) {
            (false, _) => {}
            (true, None) => self.unchecked(Topic::Base, detail),
            (true, Some(_)) => self.failed(Topic::Base, UNMET, detail),
        }
    }

    pub(super) fn result(&mut self, run: &RecordedRun, required: &[NamedTree]) {
        let signed = run.governor.halt().and_then(|halt| halt.tree.as_ref());
        let beside = &run.governor.change().result;
        self.trees(run, &END, signed, beside, required);
        self.untracked(run);
    }

    pub(super) fn untracked(&mut self, run: &RecordedRun) {
        let untracked = run.governor.change().result.untracked.len() as u64;
        if untracked > 0 {
            let seen = if run.report.checks.count > 0 { "the check" } else { "the run" };
            let files = plural(untracked, "untracked file");
            self.unchecked(
                Topic::Result,
                format!("{seen} could also see {files}, which a commit need not hold"),
            );
        }
    }

    /// Each tree may match with the user's untracked files, but a `base` without one and a commit
    /// with it differ by more than the run's work.
    pub(super) fn riders(&mut self, run: &RecordedRun, base: &NamedTree, results: &[NamedTree]) {
        let change = run.governor.change();
        let riders = |result: &NamedTree| -> Result<Vec<_>, workspace::Error> {
            let mut held = result.untracked_held(&change.result)?;
            if !held.is_empty() {
                let in_base = base.untracked_held(&change.base)?.into_iter();
                let made = change.files.iter().map(|file| (file.path, file.after.clone()));
                let known: HashSet<_> =
                    in_base.map(|it| (path_digest(&it.path), it.after)).chain(made).collect();
                held.retain(|file| !known.contains(&(path_digest(&file.path), file.after.clone())));
            }
            Ok(held.iter().map(Difference::name).collect())
        };
        for result in results.iter().filter(|result| !result.on_disk) {
            match riders(result) {
                Ok(names) if names.is_empty() => {}
                Ok(names) => {
                    let (name, names) = (&result.name, list_some(&names, MOST_FILES));
                    let detail = format!(
                        "{name} adds what was untracked before the run, and is not its work: {names}"
                    );
                    self.failed(Topic::Base, UNMET, detail);
                }
                Err(error) => self.failed(Topic::Base, UNMET, error),
            }
        }
    }

    /// Names the files that may have made a green check mean less.
    pub(super) fn noted_files(&mut self, run: &RecordedRun) {
        run.view().file_notes().for_each(|note| self.unchecked(Topic::Outcome, note));
    }

    fn trees<'a>(
        &mut self,
        run: &RecordedRun,
        &RunEnd { topic, verb, flags }: &RunEnd,
        signed: Option<&Tree>,
        beside: &BesideTree,
        required: impl IntoIterator<Item = &'a NamedTree>,
    ) {
        let mut required = required.into_iter().peekable();
        let Some(signed) = signed.filter(|_| !run.governor.start().workdir_ignored) else {
            let why = match signed {
                Some(_) => "git ignored the workdir, so the receipt does not cover its files",
                None => "the receipt binds no files; only a run in a git repository does",
            };
            return match required.peek() {
                None => self.unchecked(topic, why),
                Some(_) => self.failed(topic, UNMET, why),
            };
        };
        let tree = &signed.tree;
        if required.peek().is_none() {
            self.unchecked(topic, format!("the run {verb} tree {tree:.12}; give {flags}"));
        }
        for given @ NamedTree { name, id, .. } in required {
            match given.as_signed(beside) {
                Ok(same) if same == *tree => {
                    self.proved(topic, format!("the run {verb} exactly {name} (tree {id:.12})"));
                }
                Ok(other) => {
                    let detail = format!("{name} is tree {id:.12}, but the run {verb} {tree:.12}");
                    let files = given.files_unlike(&other, tree);
                    let files = files.map(|files| format!("; they differ in {files}"));
                    self.failed(topic, UNMET, detail + &files.unwrap_or_default());
                }
                Err(error) => {
                    self.failed(topic, UNMET, format!("{name} cannot be compared: {error}"))
                }
            }
        }
    }
}
