//! What keeps the work honest: scores, candidates, protected files and the collectors.

use std::collections::BTreeSet;

use camino::{Utf8Path, Utf8PathBuf};

use super::{
    Candidate, Command, Continuation, Diagnostic, ScoreRule,
    globs::{LONGEST_PATH, check_glob},
    load::Planner,
    parts::{FAILURES, INTEGRITY},
};
use crate::workflow::{
    Field, List, Place,
    file::{Workflow, WrittenCandidate, WrittenContinuation, WrittenScore},
    scalars::Text,
};

const DEFAULT_NO_PROGRESS_K: u64 = 3;
/// Directories that a restore must never rewrite.
const RESERVED: [&str; 5] = [".git", ".small", ".loopexec", ".modelgov", ".env"];
const NEEDS_CHECK: &str = "without a check, the steps run once and this has no effect";

impl Planner<'_> {
    pub(super) fn guards(&mut self, file: &Workflow) {
        if file.runs_once() {
            file.score
                .forbid(&mut self.reader, "a score is judged together with a check: add `check`");
        }
        if let Some(score) = file.score.get() {
            self.plan.policy.guards.score = self.score(score);
        }
        if let Some(candidate) = file.candidate.get() {
            self.candidate(candidate);
            if file.runs_once() && self.plan.policy.guards.baseline {
                candidate.baseline.forbid(&mut self.reader, NEEDS_CHECK);
            }
        }
        self.plan.continuation = file.continuation.get().and_then(|link| self.continuation(link));
        for (glob, place) in file.protected.items() {
            self.reader.accept(check_glob(glob, place, "workdir"));
        }
        self.plan.protected = file.protected.strings();
        if !file.protected.is_empty() {
            self.part("protected", &file.protected.strings());
        }
    }

    fn score(&mut self, score: &WrittenScore) -> Option<ScoreRule> {
        if score.command.is_given() {
            self.require_command(&score.command, "give the hook that scores an attempt");
        }
        self.plan.hooks.score = self.argv("score.command", &score.command).map(Command::Hook);
        if !score.target.is_given() {
            self.reader.warn(score.target.place.problem("is not set, so it is 0"));
        }
        // A number that is left out is 0. One that is wrong is reported, and breaks no rule here.
        let number = |field: &Field<f64>| if field.is_given() { field.copied() } else { Some(0.0) };
        let [min, max, target, tolerance] =
            [&score.min, &score.max, &score.target, &score.tolerance].map(number);
        let (min_improvement, patience) = (score.min_improvement.copied(), score.patience.copied());
        let range = min.zip(max);
        let misses = |((min, max), target)| min < max && !(min..=max).contains(&target);
        let rules = [
            (range.is_some_and(|(min, max)| min >= max), &score.max.place, "must be above min"),
            (range.zip(target).is_some_and(misses), &score.target.place, "must be from min to max"),
            (tolerance.is_some_and(|it| it < 0.0), &score.tolerance.place, "cannot be negative"),
            (
                min_improvement.is_some_and(|it| it <= 0.0),
                &score.min_improvement.place,
                "must be above 0",
            ),
            (patience == Some(0), &score.patience.place, "must be at least 1"),
        ];
        for (_, place, rule) in rules.into_iter().filter(|(broken, ..)| *broken) {
            self.reader.report(place.problem(rule));
        }
        Some(ScoreRule {
            direction: score.direction.copied()?,
            min: min?,
            max: max?,
            target: target?,
            min_improvement: min_improvement?,
            tolerance: tolerance?,
            patience: patience?,
        })
    }

    fn candidate(&mut self, written: &WrittenCandidate) {
        let (reader, root) = (&mut self.reader, written.root.text());
        let lists = [&written.include, &written.exclude, &written.protected];
        for (path, place) in
            written.root.located().into_iter().chain(lists.into_iter().flat_map(Field::items))
        {
            reader.accept(check_literal_path(path, place));
        }
        if let Some(name) =
            root.and_then(|root| root.split('/').find(|name| RESERVED.contains(name)))
        {
            reader.report(written.root.place.problem(format_args!("cannot be or lie in `{name}`")));
        }
        if written.include.is_given() && written.include.is_empty() {
            reader
                .report(written.include.place.problem("is empty").remedy("list what to snapshot"));
        }
        let all: BTreeSet<&str> = written.include.items().map(|(path, _)| &**path).collect();
        let mut seen = BTreeSet::<&str>::new();
        for (path, place) in written.include.items().filter(|(path, _)| path.len() <= LONGEST_PATH)
        {
            let mut parents = path.match_indices('/').map(|(end, _)| &path[..end]);
            let repeated = (!seen.insert(path)).then_some(&**path);
            if let Some(other) = repeated.or_else(|| parents.find(|parent| all.contains(parent))) {
                reader.report(place.problem(format_args!("`{other}` already includes this")));
            }
        }
        for (path, place) in written.protected.items() {
            if root.is_some_and(|root| Utf8Path::new(&**path).starts_with(root)) {
                reader.report(place.problem("lies in root, which attempts are meant to change"));
            }
        }
        let paths =
            |list: &Field<List<Text>>| list.strings().into_iter().map(Utf8PathBuf::from).collect();
        let [include, exclude, protected] = lists.map(paths);
        let candidate =
            Candidate { root: root.unwrap_or_default().into(), include, exclude, protected };
        self.part("candidate", &candidate);
        self.plan.candidate = Some(candidate);
        self.plan.policy.guards.candidate = true;
        self.plan.policy.guards.baseline = written.baseline.copied().unwrap_or_default();
    }

    fn continuation(&mut self, link: &WrittenContinuation) -> Option<Continuation> {
        if link.workdir.text().is_some_and(|path| Utf8Path::new(path).is_absolute()) {
            self.reader.report(link.workdir.place.problem("must be relative to this workdir"));
        }
        if matches!(link.run_id.text(), Some("." | "..")) {
            self.reader.report(link.run_id.place.problem("is not a run's id"));
        }
        let link = Continuation {
            workdir: link.workdir.text()?.into(),
            run_id: link.run_id.text()?.into(),
            state_sha256: link.state_sha256.copied()?,
            receipt_sha256: link.receipt_sha256.copied()?,
        };
        self.part("continuation", &link);
        Some(link)
    }

    /// The guards that only flags set. One that would have no effect is an error.
    pub(super) fn guard_flags(&mut self, file: Option<&Workflow>) {
        let flags = &self.request.flags;
        self.plan.hooks.failures = self.shell(FAILURES, FAILURES, &flags.failures_cmd);
        self.plan.hooks.integrity = self.shell(INTEGRITY, INTEGRITY, &flags.integrity_cmd);
        let lists_failures = flags.failures_cmd.is_some();
        let guards = &mut self.plan.policy.guards;
        guards.no_progress_k =
            lists_failures.then(|| flags.no_progress_k.unwrap_or(DEFAULT_NO_PROGRESS_K));
        guards.comprehension_every = flags.comprehension_every.filter(|&every| every > 0);
        let once = file.is_some_and(Workflow::runs_once);
        let scored = file.is_some_and(|file| file.score.is_given());
        let rules = [
            (flags.no_progress_k == Some(0), "--no-progress-k", "must be at least 1"),
            (
                flags.no_progress_k.is_some() && !lists_failures,
                "--no-progress-k",
                "needs --failures-cmd",
            ),
            (lists_failures && scored, FAILURES, "has no effect where `score` judges progress"),
            (lists_failures && once, FAILURES, NEEDS_CHECK),
            (guards.comprehension_every.is_some() && once, "--comprehension-every", NEEDS_CHECK),
        ];
        for (_, flag, rule) in rules.into_iter().filter(|(broken, ..)| *broken) {
            self.reader.report(Diagnostic::flag(flag, rule));
        }
    }
}

fn check_literal_path(path: &str, place: &Place) -> Result<(), Diagnostic> {
    if path.len() > LONGEST_PATH || path.split('/').any(|name| matches!(name, "" | "." | "..")) {
        let remedy = "write it as src/lib.rs, with no `.`, `..`, or slash at either end";
        return Err(place
            .problem("is not a plain relative path of at most 4096 bytes")
            .remedy(remedy));
    }
    Ok(())
}
