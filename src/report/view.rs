//! What a report says, whatever the medium.

use super::{
    Report, Text,
    Tone::{self, Bad, Good, Plain, Quiet, Warn},
    advice::{
        Advice::{Other, Resume},
        meaning, next_step, vouching,
    },
    fold::RoleTotals,
    launches::TimedLaunch,
    words::{self, lines, list},
};
use crate::{
    governor::{Fault, Governor},
    model::{Cause, Digest, Evidence, FileNotes, Micros, Reason, Verdict},
    plan::WorkKind,
    vendors,
};

/// How many faults of one halt are spelt out.
const MOST_FAULTS: usize = 50;

/// A report, with the state of its run.
#[derive(Clone, Copy, Debug)]
pub struct View<'a> {
    pub(super) report: &'a Report,
    pub(super) governor: &'a Governor,
}

impl Report {
    /// The report, ready to show. `governor` has applied the same records.
    pub fn view<'a>(&'a self, governor: &'a Governor) -> View<'a> {
        View { report: self, governor }
    }
}

/// Something that went wrong, and the digest of what the state directory has on it.
pub(super) struct Problem {
    pub code: Text,
    pub detail: Text,
    pub note: Option<Digest>,
}

impl<'a> View<'a> {
    /// The verdict on the run, as one sentence.
    pub(super) fn headline(&self) -> Text {
        let conduct = self.governor.conduct();
        let Some(halt) = self.governor.halt() else {
            return Warn.of("The run has not halted: it is still going, or it crashed.");
        };
        if let Some(headline) = self.exec_headline(halt.reason) {
            return headline;
        }
        match halt.reason {
            Reason::SuccessConditionMet if conduct.verdict == Some(Verdict::Drift) => {
                Bad.of("The run succeeded, but it drifted from the plan on the way.")
            }
            Reason::SuccessConditionMet => match conduct.verdict {
                Some(Verdict::Match) if conduct.matched_on > Some(Evidence::Requested) => {
                    Good.of("The run succeeded, on the planned models.")
                }
                Some(Verdict::Unverified) => {
                    Warn.of("The run succeeded, but not every call shows which model answered.")
                }
                _ => Good.of("The run succeeded."),
            },
            reason => Bad.of(format!("{}.", meaning(reason))),
        }
    }

    pub(super) fn worst_verdict(&self) -> Option<Verdict> {
        self.governor.role_verdicts().filter_map(|(_, judged)| judged.verdict).max()
    }

    /// `(model_drift_detected in iteration 2)`.
    pub(crate) fn halt_code(&self) -> String {
        let state = self.governor.halt().map_or("last seen".into(), |halt| halt.reason.to_string());
        format!("({state} in iteration {})", self.governor.iteration())
    }

    pub(super) fn next_step(&self) -> String {
        if let Some(advice) = self.exec_advice() {
            return advice.into();
        }
        let advice = self.advice();
        let identity = self.governor.faults().iter().find_map(|fault| fault.identity.as_ref());
        match identity.filter(|_| self.governor.needs_acknowledgement()) {
            Some(identity) => format!("{advice} {}", vouching(identity)),
            None => advice.into(),
        }
    }

    fn advice(&self) -> &'static str {
        let (governor, conduct) = (self.governor, self.governor.conduct());
        let Some(halt) = governor.halt() else {
            return "If nothing is running, `modelgov run --resume` goes on and repeats no finished work.";
        };
        let advice = match halt.reason {
            Reason::SuccessConditionMet if conduct.verdict == Some(Verdict::Drift) => Other(
                "`modelgov verify` exits 19 for this run. For a clean receipt, revert the work and start a new run.",
            ),
            Reason::SuccessConditionMet if conduct.verdict == Some(Verdict::Unverified) => Other(
                "Review the change. `modelgov verify` accepts this run only with --allow-unverified; a `witness` would show each model.",
            ),
            Reason::SuccessConditionMet if conduct.recovered => Other(
                "Review the change. After the crash, `modelgov verify` accepts this run only with --allow-recovered.",
            ),
            Reason::SuccessConditionMet if halt.tree.is_none() => Other(
                "`modelgov verify` checks the receipt. In a git repository it would also bind the files.",
            ),
            Reason::ModelDriftDetected | Reason::ComprehensionDebtExceeded
                if !governor.needs_acknowledgement() =>
            {
                Resume(
                    "The halt is acknowledged. Go on with `modelgov run --resume`, or start a new run.",
                )
            }
            reason
                if (reason == Reason::ExecutionFailure
                    || halt.cause == Some(Cause::UsageLimited))
                    && governor.cannot_keep_its_caps() =>
            {
                Other(
                    "What was cut short cost an unknown amount, so `--resume` could not keep this run's cap. Start a new run; the files are as this one left them.",
                )
            }
            reason => next_step(reason, halt.cause),
        };
        match advice {
            Resume(_) if governor.is_used_up() && !governor.needs_acknowledgement() => {
                "No iteration is left for a resume. Mend what is named above, and start a new run."
            }
            Resume(text) | Other(text) => text,
        }
    }

    /// The hosts other than a provider's own that agent CLIs called with no witness.
    pub(crate) fn gateways(&self) -> impl Iterator<Item = &'a String> + use<'a> {
        self.report.hosts.iter().filter(|host| !vendors::is_makers_host(host))
    }

    /// A sentence for each kind of file that a person should look at before trusting the check.
    pub(crate) fn file_notes(&self) -> impl Iterator<Item = String> + use<'a> {
        let FileNotes { steering, ignored, unchecked } = &self.governor.change().notes;
        let kinds = [
            ("Files that steer the check were changed", steering),
            ("Files were put where git ignores them, so no commit holds them", ignored),
            ("Files kept changing, so the last check did not see them as they ended", unchecked),
        ];
        let found = kinds.into_iter().filter(|(_, names)| !names.is_empty());
        found.map(|(kind, names)| format!("{kind}: {}", list(names)))
    }

    /// A sentence for each connection that was blocked, other than a tool's routine ones.
    pub(super) fn blocked(&self) -> impl Iterator<Item = String> + use<'a> {
        let blocked = self.report.blocked.iter().filter(|blocked| !blocked.routine);
        blocked.map(|blocked| format!("The {blocked}."))
    }

    fn isolation(&self) -> String {
        let routine = self.report.blocked.iter().filter(|blocked| blocked.routine);
        let hosts = list(routine.map(|blocked| &blocked.host));
        let level = format!("The isolation was {}.", self.governor.isolation());
        if hosts.is_empty() {
            return level;
        }
        format!("{level} It blocked hosts that an agent CLI also calls by itself: {hosts}.")
    }

    /// The launches that are at work, or were when the run crashed.
    pub(super) fn running(&self) -> impl Iterator<Item = &'a TimedLaunch> + use<'a> {
        let halted = self.governor.halt().is_some();
        self.report.launches.running().filter(move |_| !halted)
    }

    /// The digests of the text that the state directory has on what went wrong.
    pub fn notes(&self) -> impl Iterator<Item = Digest> + use<> {
        self.problems().into_iter().filter_map(|problem| problem.note)
    }

    /// Every recorded fault, the current ones first, and the step that last failed.
    pub(super) fn problems(&self) -> Vec<Problem> {
        let problem = |tone: Tone, prefix: &str, fault: &Fault| Problem {
            code: Quiet.of(match fault.cause {
                Some(cause) => format!("[{cause}]"),
                None => format!("[{}]", fault.reason),
            }),
            detail: tone.of(format!("{prefix}{fault}")),
            note: fault.note,
        };
        let faults = self.governor.faults();
        let mut problems: Vec<_> =
            faults.iter().take(MOST_FAULTS).map(|fault| problem(Plain, "", fault)).collect();
        if faults.len() > MOST_FAULTS {
            let detail = Plain.of(format!("and {} more", faults.len() - MOST_FAULTS));
            problems.push(Problem { code: Quiet.of("[--json lists them]"), detail, note: None });
        }
        problems.extend(self.report.fallbacks.iter().map(|(step, note)| Problem {
            code: Quiet.of("[fallback]"),
            detail: Plain.of(format!("{step}: the tool said that it switched models")),
            note: Some(*note),
        }));
        if !self.governor.succeeded() && !self.governor.policy().is_exec() {
            problems.extend(self.why_red());
        }
        let earlier =
            self.report.earlier_faults.iter().filter(|(_, fault)| !faults.contains(fault));
        problems.extend(earlier.map(|(iteration, fault)| {
            problem(Quiet, &format!("earlier, in iteration {iteration}: "), fault)
        }));
        problems
    }

    /// The first fault that was drift, even if it has been acknowledged since.
    pub(crate) fn first_drift(&self) -> Option<&'a Fault> {
        let earlier = self.report.earlier_faults.iter().map(|(_, fault)| fault);
        earlier.chain(self.governor.faults()).find(|fault| fault.is_drift())
    }

    fn why_red(&self) -> Option<Problem> {
        if let Some(end) = &self.report.last_failed_step {
            let code = Quiet.of(format!("[{}]", end.failure?));
            let detail = Plain.of(format!("the last iteration was red at step {}", end.step));
            return Some(Problem { code, detail, note: end.note });
        }
        let (_, check) = self.governor.last_check().filter(|(iteration, check)| {
            *iteration == self.governor.iteration() && check.exit != 0
        })?;
        let code = Quiet.of(format!("[exit {}]", check.exit));
        Some(Problem { code, detail: Plain.of("the last check was red"), note: check.note })
    }

    /// What a reader of the table should know.
    pub(super) fn remarks(&self) -> Vec<Text> {
        let (governor, start) = (self.governor, self.governor.start());
        let rows_that = |test: fn(&RoleTotals) -> bool| {
            let names = self.report.rows.iter().filter(|(_, row)| test(row));
            Some(list(names.map(|(name, _)| name))).filter(|names| !names.is_empty())
        };
        let timed = self.report.rows.values().filter(|row| row.ms.is_some()).count();
        let (cost, trusted) = (governor.totals().spend.cost, governor.trusted());
        let quiet = [
            (!start.labels.is_empty()).then(|| format!("Labels: {}", words::labels(&start.labels))),
            Some(self.isolation()),
            start.policy.limits.microusd.map(|cap| format!("The cap is {cap}.")),
            (cost.estimated > 0).then(|| match cost.known {
                0 => "The cost is an estimate: none of it was counted.".into(),
                known => format!("The cost is partly an estimate: {} was counted.", Micros(known)),
            }),
            (governor.proven_ceiling().cost.ceiling)
                .filter(|&worst| worst > cost.known)
                .map(|worst| format!("At worst the run cost {}.", Micros(worst))),
            rows_that(|row| row.estimated)
                .map(|names| format!("The cost of {names} is the tool's own estimate.")),
            (start.policy.work == WorkKind::Adapter && timed > 1)
                .then(|| "Roles that share a launch each show all of its time.".into()),
            Some(governor.waited_ms()).filter(|&ms| ms > 0).map(|ms| {
                format!(
                    "Waits for usage limits came to {}, which is not running time.",
                    words::duration(ms)
                )
            }),
            governor.scores().best.map(|best| format!("The best score is {best}.")),
            start.parent.as_ref().map(|parent| {
                format!("The total includes run {}, which this one continues.", parent.run_id)
            }),
            self.report
                .acknowledgement
                .as_ref()
                .map(|word| format!("Acknowledged on {}: {}", words::moment(word.at), word.reason)),
        ];
        let warnings = [
            governor.totals().pending.then(|| "The last launch is not yet booked.".into()),
            rows_that(|row| row.underreported).map(|names| {
                format!("{names} used more tokens on the wire than in the usage report; the larger figure is booked.")
            }),
            governor.wait().map(|wait| {
                format!("{} waits for a usage limit until {}.", wait.step, words::moment(wait.until))
            }),
            rows_that(|row| {
                let is_unverified = row.judged.verdict == Some(Verdict::Unverified);
                is_unverified && row.hides_threads && !row.helpers.is_empty()
            })
            .map(|names| {
                format!("In {names} a helper answered too, and the tool does not say which model did what. A `witness` would show that.")
            }),
            (!trusted.is_empty()).then(|| {
                format!(
                    "After a crash, {} of the ledger had to be read back on trust.",
                    lines(trusted)
                )
            }),
            self.report.edited_while_halted.then(|| {
                "The files were changed while the run was halted, so not all of the change is its work.".into()
            }),
            start.workdir_ignored.then(|| {
                "git ignores the workdir, so the receipt's trees do not cover the work.".into()
            }),
        ];
        let quiet = quiet.into_iter().flatten().map(|text: String| Quiet.of(text));
        let gateways = self.gateways().map(|host| {
            format!(
                "An agent called {host}, which is not its provider's own host, with no witness."
            )
        });
        let unpinned = self.report.rows.iter().filter(|(_, row)| row.versions.len() > 1);
        let unpinned = unpinned.map(|(name, row)| {
            let versions = list(&row.versions);
            format!("More than one version served {name}: {versions}. Pin `version` in its profile to halt on that.")
        });
        let warnings =
            warnings.into_iter().flatten().chain(self.file_notes()).chain(gateways).chain(unpinned);
        let warnings = warnings.chain(self.program_remarks()).chain(self.blocked());
        let progress = self.running().filter_map(requests_so_far);
        progress.chain(quiet).chain(warnings.map(|text| Warn.of(text))).collect()
    }
}

fn requests_so_far(launch: &TimedLaunch) -> Option<Text> {
    let requests = words::plural(Some(launch.requests).filter(|&count| count > 0)?, "request");
    let (name, ended) = (launch.step().unwrap_or("The adapter"), words::grouped(launch.settled));
    Some(Plain.of(format!("{name} has made {requests} so far, of which {ended} ended.")))
}
