//! The claims that follow from how far a run's children were kept from the machine.

use super::{Audit, Finding, Requirements, Topic, UsedRun, audit::UNMET};
use crate::{
    model::{Isolation, IsolationLevel},
    report::{
        RecordedRun,
        words::{list, list_some},
    },
};

/// How many hosts and ports, or runs, a claim names.
const MOST_NAMED: usize = 20;

const COMPLETE: &str = "no remote model was called but through the witness";

/// A child that was not isolated could have written those records, and any level into them.
pub(super) const ON_TRUST: &str = "that rests on records which were read back on trust";

impl Audit {
    pub(super) fn isolation(&mut self, run: &RecordedRun, required: Option<IsolationLevel>) {
        let (governor, level) = (&run.governor, run.governor.isolation().level);
        let when = match level < governor.start().isolation.level {
            true => ", after a resume or in a run that this one continues",
            false => "",
        };
        let detail = match level {
            IsolationLevel::None => {
                format!("none{when}: children could do all that the user could")
            }
            IsolationLevel::Basic => {
                format!("basic{when}: no child could read the signing key or change the records")
            }
            IsolationLevel::Full => {
                "full: no child could read the signing key, change the records \
                                     or use the machine's network"
                    .into()
            }
        };
        if let Some(required) = required.filter(|&required| level < required) {
            self.failed(
                Topic::Isolation,
                UNMET,
                format!("{required} is required, but it had {detail}"),
            );
        } else if level == IsolationLevel::None {
            self.unchecked(Topic::Isolation, detail);
        } else if governor.conduct().recovered {
            let detail = format!("{level}, but {ON_TRUST}");
            match required.filter(|&required| required > IsolationLevel::None) {
                Some(required) => self.failed(
                    Topic::Isolation,
                    UNMET,
                    format!(
                        "{required} is required; it had {detail}, so only a new run can show it"
                    ),
                ),
                None => self.unchecked(Topic::Isolation, detail),
            }
        } else {
            self.isolated = level;
            self.proved(Topic::Isolation, detail);
        }
    }

    /// Proves that the witness saw every call, or else names what could have gone around it.
    pub(super) fn complete(&mut self, run: &RecordedRun, required: &Requirements) {
        let isolation = run.governor.isolation();
        if isolation.level < IsolationLevel::Full {
            return self.unwatched(run);
        }
        let open = isolation.openings_beyond(&Isolation::default());
        let unvouched = required.rules.unvouched(isolation);
        if run.governor.conduct().recovered {
            self.unchecked(Topic::Complete, format!("isolation was full, but {ON_TRUST}"));
        } else if !unvouched.is_empty() {
            let detail = format!(
                "children could reach what may serve a model: {}; --rules FILE can vouch for that",
                list_some(&unvouched, MOST_NAMED)
            );
            self.unchecked(Topic::Complete, detail);
        } else if open.is_empty() {
            self.proved(Topic::Complete, COMPLETE);
        } else {
            let open = list_some(&open, MOST_NAMED);
            self.proved(Topic::Complete, format!("{COMPLETE}; the rules vouch for {open}"));
        }
    }

    /// Both claims for a range: each holds if it holds of every one of its `runs`.
    pub(super) fn isolation_of_all(&mut self, runs: &[UsedRun]) {
        let Some(level) = runs.iter().map(|run| run.audit.isolated).min() else { return };
        self.isolated = level;
        let claims = [
            (Topic::Isolation, format!("each of these runs had at least {level}")),
            (Topic::Complete, format!("in each of these runs, {COMPLETE}")),
        ];
        for (topic, detail) in claims {
            let is_proved = |run: &&UsedRun| {
                run.audit.claims.iter().any(|it| it.claim == topic && it.result == Finding::Proved)
            };
            let others = runs.iter().filter(|run| !is_proved(run));
            match &others.flat_map(|run| &run.audit.run_id).collect::<Vec<_>>()[..] {
                [] => self.proved(topic, detail),
                ids => {
                    self.unchecked(topic, format!("not shown of {}", list_some(ids, MOST_NAMED)))
                }
            }
        }
    }

    /// Names what could have called a model without modelgov seeing it.
    fn unwatched(&mut self, run: &RecordedRun) {
        let (report, governor) = (&run.report, &run.governor);
        let steps = if report.commands.len() == 1 { "command step" } else { "command steps" };
        let commands = format!("{steps} {}", list(&report.commands));
        let programs = [
            (report.ran_an_agent, "each agent's shell"),
            (report.ran_an_adapter, "whatever the work command started"),
            (
                report.programs.ran,
                "any part of a program that does not take its base URL from modelgov",
            ),
            (report.checks.count > 0, "the check"),
            (governor.policy().guards.score.is_some(), "the score command"),
            (!report.commands.is_empty(), &commands),
        ];
        let ran: Vec<_> = programs.iter().filter_map(|(ran, name)| ran.then_some(name)).collect();
        if governor.start().isolation.level == IsolationLevel::Full {
            let why =
                "isolation was below full after a resume, or in a run that this one continues";
            self.unchecked(Topic::Complete, why);
        } else if !ran.is_empty() {
            let detail = format!("ran unwatched, and could call any model: {}", list(ran));
            self.unchecked(Topic::Complete, detail);
        }
    }
}
