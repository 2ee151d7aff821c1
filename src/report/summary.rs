//! What a report says, whatever the medium, and how it reads on a terminal.

use std::{borrow::Cow, fmt::Display};

use super::{
    Line, Report, Table, Text,
    Tone::{self, Bad, Good, Plain, Quiet, Strong, Warn},
    fold::Row,
    meaning, next_step, words,
};
use crate::{
    governor::{Fault, Governor, Span, StepOutcome},
    model::{Digest, Micros, Name, Reason, Spend, Verdict},
    plan::{Role, WorkKind},
};

/// How many faults of one halt are spelt out, and how many lines of each one's note.
const MOST_FAULTS: usize = 50;
const MOST_NOTE_LINES: usize = 20;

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

/// A row, and the role that the plan has for it.
pub(super) struct Entry<'a> {
    pub name: &'a str,
    pub role: Option<&'a Role>,
    pub row: Cow<'a, Row>,
}

/// Something that went wrong, and the digest of what the state directory has on it.
pub(super) struct Problem {
    pub code: Text,
    pub detail: Text,
    pub note: Option<Digest>,
}

impl<'a> View<'a> {
    /// The report for a terminal. `notes` gives the text that the ledger holds only as a digest.
    pub fn text(&self, notes: impl Fn(Digest) -> Option<String>) -> Vec<Line> {
        let mut lines = self.table().lines();
        lines.extend(self.remarks().into_iter().map(|remark| vec![remark]));
        lines.push(Line::new());
        lines.push(vec![self.headline(), Plain.of(format!("  {}", self.halt_code()))]);
        for problem in self.problems() {
            lines.push(vec![Plain.of("  "), problem.detail, Plain.of("  "), problem.code]);
            let note = problem.note.and_then(&notes).unwrap_or_default();
            let note: Vec<_> = note.trim().lines().collect();
            let tail = &note[note.len().saturating_sub(MOST_NOTE_LINES)..];
            let shown = |line: &&str| Plain.of(line.replace('\t', "    "));
            lines.extend(tail.iter().map(|line| vec![Quiet.of("    | "), shown(line)]));
        }
        lines.push(vec![Strong.of("Next: "), Plain.of(self.next_step())]);
        lines
    }

    /// The verdict on the run, as one sentence.
    pub fn headline(&self) -> Text {
        let governor = self.governor;
        let Some(halt) = governor.halt() else {
            return Warn.of("The run has not halted: it is still going, or it crashed.");
        };
        match halt.reason {
            Reason::SuccessConditionMet if governor.ever_drifted() => {
                Bad.of("The run succeeded, but it drifted from the plan on the way.")
            }
            Reason::SuccessConditionMet => match self.worst_verdict() {
                Some(Verdict::Match) if self.unclaimed_calls() == 0 => {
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
        self.governor.standings().filter_map(|(_, standing)| standing.verdict).max()
    }

    fn unclaimed_calls(&self) -> u64 {
        let unclaimed = self.governor.standings().filter(|(role, _)| !role.claimed);
        unclaimed.map(|(_, standing)| standing.calls).sum()
    }

    /// `(model_drift_detected in iteration 2)`.
    pub(super) fn halt_code(&self) -> String {
        let state = self.governor.halt().map_or("last seen".into(), |halt| halt.reason.to_string());
        format!("({state} in iteration {})", self.governor.iteration())
    }

    pub(super) fn next_step(&self) -> &'static str {
        let governor = self.governor;
        let Some(halt) = governor.halt() else {
            return "If nothing is running, `modelgov run --resume` goes on and repeats no finished work.";
        };
        match halt.reason {
            Reason::SuccessConditionMet if governor.ever_drifted() => {
                "`modelgov verify` exits 19 for this run. For a clean receipt, revert the work and start a new run."
            }
            Reason::SuccessConditionMet if self.worst_verdict() == Some(Verdict::Unverified) => {
                "Review the change. `modelgov verify` accepts this run only with --allow-unverified; a `witness` would show each model."
            }
            Reason::SuccessConditionMet if !governor.trusted().is_empty() => {
                "Review the change. After the crash, `modelgov verify` accepts this run only with --allow-recovered."
            }
            Reason::SuccessConditionMet if halt.tree.is_none() => {
                "`modelgov verify` checks the receipt. In a git repository it would also bind the files."
            }
            Reason::ModelDriftDetected | Reason::ComprehensionDebtExceeded
                if !governor.needs_acknowledgement() =>
            {
                "The halt is acknowledged. Go on with `modelgov run --resume`, or start a new run."
            }
            reason => next_step(reason, halt.cause),
        }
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
        if !self.governor.succeeded() {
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
    pub(super) fn first_drift(&self) -> Option<&'a Fault> {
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

    /// The rows in the order they first ran, then the roles that never did.
    pub(super) fn entries(&self) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        let (rows, charter) = (&self.report.rows, self.governor.charter());
        let ran = rows.iter().map(|(name, row)| Entry {
            name,
            role: charter.role(name),
            row: Cow::Borrowed(row),
        });
        let idle = charter.roles.iter().filter(|role| !rows.contains_key(&role.name));
        ran.chain(idle.map(|role| Entry {
            name: &role.name,
            role: Some(role),
            row: Cow::default(),
        }))
    }

    /// Each role or step, its helpers, the check and the total.
    pub(super) fn table(&self) -> Table {
        let (governor, none) = (self.governor, Text::default);
        let mut rows: Vec<_> = self.entries().flat_map(|entry| entry.rows()).collect();
        if let Some((_, check)) = governor.last_check() {
            let mut row: Cells = Default::default();
            row[NAME] = Plain.of("(check)");
            row[RESULT] = match check.exit {
                0 => Good.of("passed"),
                exit => Bad.of(format!("exit {exit}")),
            };
            row[TIME] = Plain.of(words::duration(self.report.checks.ms));
            rows.push(row);
        }
        let totals = governor.totals();
        let mut total = spending(Strong, "total", totals.spend);
        total[CALLS] = match governor.charter().metering {
            Some(_) => Strong.of(words::grouped(totals.calls)),
            None => none(),
        };
        total[TIME] = Strong.of(words::duration(governor.ms()));
        rows.push(total);
        let name = if governor.charter().work == WorkKind::Steps { "step" } else { "role" };
        let headings = [
            name, "planned", "served", "effort", "evidence", "verdict", "result", ">calls",
            ">tokens", ">cost", ">time",
        ];
        Table::new(headings, rows)
    }

    /// What a reader of the table should know.
    pub(super) fn remarks(&self) -> Vec<Text> {
        let (governor, start) = (self.governor, self.governor.start());
        let rows_that = |test: fn(&Row) -> bool| {
            let names = self.report.rows.iter().filter(|(_, row)| test(row));
            Some(list(names.map(|(name, _)| name))).filter(|names| !names.is_empty())
        };
        let timed = self.report.rows.values().filter(|row| row.ms.is_some()).count();
        let (cost, trusted) = (governor.totals().spend.cost, governor.trusted());
        let quiet = [
            start.charter.limits.microusd.map(|cap| format!("The cap is {cap}.")),
            cost.ceiling
                .filter(|&worst| worst > cost.known)
                .map(|worst| format!("At worst the run cost {}.", Micros(worst))),
            rows_that(|row| row.estimated)
                .map(|names| format!("The cost of {names} is the tool's own estimate.")),
            (start.charter.work == WorkKind::Adapter && timed > 1)
                .then(|| "Roles that share a launch each show all of its time.".into()),
            governor.best_score().map(|best| format!("The best score is {best}.")),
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
                format!("The wire showed more tokens than {names} reported; the larger is booked.")
            }),
            (!trusted.is_empty()).then(|| {
                format!(
                    "After a crash, {} of the ledger had to be read back on trust.",
                    lines(trusted)
                )
            }),
            start.workdir_ignored.then(|| {
                "git ignores the workdir, so the receipt's trees do not cover the work.".into()
            }),
        ];
        let quiet = quiet.into_iter().flatten().map(|text: String| Quiet.of(text));
        quiet.chain(warnings.into_iter().flatten().map(|text: String| Warn.of(text))).collect()
    }
}

type Cells = [Text; 11];
const NAME: usize = 0;
const PLANNED: usize = 1;
const SERVED: usize = 2;
const EFFORT: usize = 3;
const EVIDENCE: usize = 4;
const VERDICT: usize = 5;
const RESULT: usize = 6;
const CALLS: usize = 7;
const TOKENS: usize = 8;
const COST: usize = 9;
const TIME: usize = 10;

fn spending(tone: Tone, name: &str, spend: Spend) -> Cells {
    let mut cells: Cells = Default::default();
    cells[NAME] = tone.of(name);
    cells[TOKENS] = tone.of(words::count(spend.tokens));
    cells[COST] = tone.of(words::cost(spend.cost));
    cells
}

impl Entry<'_> {
    /// Its own row, and one for each other model that its figures include.
    fn rows(&self) -> Vec<Cells> {
        let helpers = self.row.helpers.iter().map(|(name, spend)| {
            let allowed = |role: &Role| {
                role.helpers
                    .models
                    .iter()
                    .any(|model| model.any_snapshot().covers(&Name::new(name)))
            };
            let kind = if self.role.is_some_and(allowed) { "helper" } else { "other" };
            let mut cells = spending(Quiet, &format!("  of which {kind}"), *spend);
            cells[SERVED] = Quiet.of(name);
            cells
        });
        std::iter::once(self.cells()).chain(helpers).collect()
    }

    fn cells(&self) -> Cells {
        let (row, standing) = (&*self.row, self.row.standing);
        let mut cells: Cells = Default::default();
        if standing.calls > 0 {
            cells = spending(Plain, "", row.spend);
            cells[CALLS] = Plain.of(words::grouped(standing.calls));
        }
        cells[NAME] = Plain.of(self.name);
        if let Some(role) = self.role {
            cells[PLANNED] =
                role.model.as_ref().map_or(Quiet.of("tool's default"), |model| Plain.of(model));
        }
        cells[SERVED] = match standing.verdict {
            _ if row.served.is_empty() && self.role.is_some() && standing.calls > 0 => {
                Quiet.of("unknown")
            }
            Some(Verdict::Drift) => Bad.of(list(&row.served)),
            _ => Plain.of(list(&row.served)),
        };
        cells[EFFORT] = self.effort();
        cells[EVIDENCE] = standing.evidence.map(|evidence| Plain.of(evidence)).unwrap_or_default();
        cells[VERDICT] = match (standing.verdict, self.role) {
            (Some(verdict), _) => Tone::from(verdict).of(verdict),
            (None, Some(role)) if !role.claimed => Quiet.of("no claim"),
            (None, Some(_)) if standing.calls == 0 => Quiet.of("no call"),
            (None, Some(_)) => Quiet.of("no answer"),
            (None, None) => Text::default(),
        };
        cells[RESULT] = match row.last_end {
            Some(Some(StepOutcome::Success)) => Good.of("passed"),
            Some(Some(StepOutcome::Failed)) => Bad.of("failed"),
            Some(Some(StepOutcome::Skipped)) => Quiet.of("skipped"),
            Some(None) => Warn.of("unfinished"),
            None => Text::default(),
        };
        cells[TIME] = row.ms.map(|ms| Plain.of(words::duration(ms))).unwrap_or_default();
        cells
    }

    fn effort(&self) -> Text {
        let sent = list(&self.row.efforts);
        match (self.role.and_then(|role| role.effort.as_ref()), self.row.effort_verdict) {
            (None, _) => Quiet.of(sent),
            (Some(planned), Some(Verdict::Drift)) if sent.is_empty() => {
                Bad.of(format!("{planned}, got none"))
            }
            (Some(planned), Some(Verdict::Drift)) => {
                let others = self.row.efforts.iter().filter(|effort| *effort != planned);
                Bad.of(format!("{planned}, got {}", list(others)))
            }
            (Some(planned), Some(Verdict::Unverified)) => {
                Plain.of(format!("{planned} (unverified)"))
            }
            (Some(planned), _) => Plain.of(planned),
        }
    }
}

/// Records as their file's lines: `lines 1-4, 9-12`.
pub(super) fn lines(spans: &[Span]) -> String {
    let line = |seq: u64| seq.saturating_add(1);
    format!(
        "lines {}",
        list(spans.iter().map(|span| format!("{}-{}", line(span.first), line(span.last))))
    )
}

/// `a, b, c`.
pub(super) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
