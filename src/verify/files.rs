//! The claims about the files that a run started and ended with.

use super::{Audit, NamedTree, Topic, audit::UNMET};
use crate::{governor::Tree, report::RecordedRun};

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
        self.trees(run, &START, run.governor.start().base.as_ref(), required);
        // An edit during a pause rides along just as one before the start would.
        let detail = "the files were changed while the run was halted, before it was resumed";
        match (run.report.edited_while_halted, required) {
            (false, _) => {}
            (true, None) => self.unchecked(Topic::Base, detail),
            (true, Some(_)) => self.failed(Topic::Base, UNMET, detail),
        }
    }

    pub(super) fn result(&mut self, run: &RecordedRun, required: &[NamedTree]) {
        self.trees(run, &END, run.governor.halt().and_then(|halt| halt.tree.as_ref()), required);
    }

    fn trees<'a>(
        &mut self,
        run: &RecordedRun,
        &RunEnd { topic, verb, flags }: &RunEnd,
        signed: Option<&Tree>,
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
            if id == tree {
                self.proved(topic, format!("the run {verb} exactly {name} (tree {id:.12})"));
            } else {
                let detail = format!("{name} is tree {id:.12}, but the run {verb} {tree:.12}");
                let files =
                    given.files_unlike(tree).map(|files| format!("; they differ in {files}"));
                self.failed(topic, UNMET, detail + &files.unwrap_or_default());
            }
        }
    }
}
