//! The table at the heart of a report: each role or step, planned against served.

use std::borrow::Cow;

use indexmap::IndexSet;

use super::{
    Table, Text,
    Tone::{self, Bad, Good, Plain, Quiet, Strong, Warn},
    View,
    fold::{PassState, RoleTotals},
    launches::TimedLaunch,
    timeline::CHECK,
    words::{self, list},
};
use crate::{
    governor::StepOutcome,
    model::{Name, Spend, Verdict},
    plan::{Role, WorkKind},
};

/// A row, and the role that the plan has for it.
pub(super) struct RoleRow<'a> {
    pub name: &'a str,
    pub role: Option<&'a Role>,
    pub row: Cow<'a, RoleTotals>,
    /// Its launch, if one is at work.
    pub running: Option<&'a TimedLaunch>,
}

impl<'a> View<'a> {
    /// The rows in the order they first ran, then the roles that never did.
    pub(super) fn entries(&self) -> impl Iterator<Item = RoleRow<'a>> + use<'a> {
        let (rows, policy) = (&self.report.rows, self.governor.policy());
        let view = *self;
        let ran = rows.iter().map(move |(name, row)| RoleRow {
            name,
            role: policy.role(name),
            row: Cow::Borrowed(row),
            running: view.running().find(|launch| launch.step() == Some(name)),
        });
        let idle = policy.roles.iter().filter(|role| !rows.contains_key(&role.name));
        ran.chain(idle.map(|role| RoleRow {
            name: &role.name,
            role: Some(role),
            row: Cow::default(),
            running: None,
        }))
    }
}

/// Each role or step, its helpers, the check and the total.
pub(super) fn table(view: &View) -> Table {
    let (governor, none) = (view.governor, Text::default);
    let mut rows: Vec<_> = view.entries().flat_map(|entry| entry.rows()).collect();
    if let Some((_, check)) = governor.last_check() {
        let mut row: Cells = Default::default();
        row[NAME] = Plain.of(CHECK);
        row[RESULT] = match check.exit {
            0 => Good.of("passed"),
            exit => Bad.of(format!("exit {exit}")),
        };
        row[TIME] = Plain.of(words::duration(view.report.checks.ms));
        rows.push(row);
    }
    let totals = governor.totals();
    let mut total = spending(Strong, "total", totals.spend);
    total[CALLS] = match governor.policy().metering {
        Some(_) => Strong.of(words::grouped(totals.calls)),
        None => none(),
    };
    total[TIME] = Strong.of(words::duration(governor.ms()));
    rows.push(total);
    let name = if matches!(governor.policy().work, WorkKind::Steps | WorkKind::Exec) {
        "step"
    } else {
        "role"
    };
    let headings = [
        name, "planned", "served", "effort", "evidence", "verdict", "result", ">calls", ">tokens",
        ">cost", ">time",
    ];
    Table::new(headings, rows)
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

impl RoleRow<'_> {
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
        let (row, judged) = (&*self.row, self.row.judged);
        let mut cells: Cells = Default::default();
        if judged.calls > 0 {
            cells = spending(Plain, "", row.spend);
            cells[CALLS] = Plain.of(words::grouped(judged.calls));
        }
        cells[NAME] = Plain.of(self.name);
        if let Some(role) = self.role {
            cells[PLANNED] = match &role.model {
                Some(first) => Plain.of(list(std::iter::once(first).chain(&role.further_models))),
                None if role.takes_any_model() => Quiet.of("any"),
                None => Quiet.of("tool's default"),
            };
        }
        let so_far = self.running.iter().flat_map(|launch| &launch.served);
        let served: IndexSet<_> = row.served.iter().chain(so_far).collect();
        cells[SERVED] = match judged.verdict {
            _ if served.is_empty() && self.role.is_some() && judged.calls > 0 => {
                Quiet.of("unknown")
            }
            Some(Verdict::Drift) => Bad.of(list(&served)),
            _ => Plain.of(list(&served)),
        };
        cells[EFFORT] = self.effort();
        cells[EVIDENCE] = judged.evidence.map(|evidence| Plain.of(evidence)).unwrap_or_default();
        cells[VERDICT] = match (judged.verdict, self.role) {
            (Some(verdict), _) => Tone::from(verdict).of(verdict),
            (None, Some(role)) if !role.claimed => Quiet.of("no claim"),
            (None, Some(_)) if self.running.is_some() => Quiet.of("not yet"),
            (None, Some(_)) if judged.calls == 0 => Quiet.of("no call"),
            (None, Some(_)) => Quiet.of("no answer"),
            (None, None) => Text::default(),
        };
        cells[RESULT] = match row.last_pass {
            Some(PassState::Ended(StepOutcome::Success)) => Good.of("passed"),
            Some(PassState::Ended(StepOutcome::Failed)) => Bad.of("failed"),
            Some(PassState::Ended(StepOutcome::Skipped)) => Quiet.of("skipped"),
            Some(PassState::Begun) => Warn.of("unfinished"),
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
