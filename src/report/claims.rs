//! Holds a run to what an auditor asks of it, one claim at a time.

use std::fmt::Display;

use serde::Serialize;

use super::{
    Line, NamedTree, Run, Table, Tone, meaning,
    summary::{lines, list},
    words,
};
use crate::{
    governor::{Standing, Tree},
    model::{Amount, Evidence, Micros, Reason, Verdict},
    plan::{Charter, Role},
    receipt::Flaw,
};

/// What no receipt can prove.
pub const LIMITS: [&str; 3] = [
    "that those who named the models and counted the tokens told the truth",
    "that no model was called outside the run, and no other run was left out",
    "that nobody else, such as the agent itself, could use the signing key",
];

const UNMET: Reason = Reason::MetricIntegrityViolation;
const DRIFTED: Reason = Reason::ModelDriftDetected;

/// What an auditor asks of a run, beyond a trusted signature and success on the planned models.
#[derive(Debug, Default)]
pub struct Demands {
    /// The policy that it must have run under.
    pub policy: Option<Policy>,
    /// The files that it must have started from.
    pub base: Option<NamedTree>,
    /// The files that it must have ended with.
    pub results: Vec<NamedTree>,
    /// The evidence that every call must match on.
    pub evidence: Option<Evidence>,
    /// Whether to let pass a call that does not show which model answered.
    pub allow_unverified: bool,
    /// Whether to let pass records that were read back on trust after a crash.
    pub allow_recovered: bool,
}

/// A workflow, resolved with no flags and nothing personal.
#[derive(Clone, Debug)]
pub struct Policy {
    /// What to call it.
    pub name: String,
    /// Its rules.
    pub charter: Charter,
}

/// What came of one claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    /// The receipt bears it out.
    #[strum(to_string = "proved")]
    Proved,
    /// The receipt contradicts it, or falls short of it.
    #[strum(to_string = "failed")]
    Failed,
    /// Nobody asked, or the run makes no such claim.
    #[strum(to_string = "not checked")]
    NotChecked,
}

impl From<Finding> for Tone {
    fn from(finding: Finding) -> Self {
        match finding {
            Finding::Proved => Self::Good,
            Finding::Failed => Self::Bad,
            Finding::NotChecked => Self::Quiet,
        }
    }
}

/// One thing that an auditor wants to know.
#[derive(Clone, Debug, Serialize)]
pub struct Claim {
    /// What it is about.
    pub claim: &'static str,
    /// What came of it.
    pub result: Finding,
    /// The particulars, which can quote the run's files.
    pub detail: String,
}

/// Every claim about one run.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Audit {
    /// The run's id, if its receipt is authentic.
    pub run_id: Option<String>,
    /// The fingerprint of the key that signed it.
    pub signer: Option<String>,
    /// What `verify` exits with.
    pub exit_code: u8,
    /// The claims.
    pub claims: Vec<Claim>,
}

/// The exit code of several audits: 13 if any gives it, else 19, else the first other failure.
pub fn worst_code(codes: impl IntoIterator<Item = u8>) -> u8 {
    let rank = |code: &u8| (*code != UNMET.exit_code(), *code != DRIFTED.exit_code(), *code == 0);
    codes.into_iter().min_by_key(rank).unwrap_or(0)
}

impl Audit {
    /// The audit of a run that is not authentic. Nothing that it says is repeated.
    pub fn of_flaw(flaw: &Flaw) -> Self {
        let mut audit = Self::default();
        let claim = if matches!(flaw, Flaw::Receipt(_)) { "signature" } else { "ledger" };
        audit.failed(claim, UNMET, flaw);
        audit.unchecked("all else", "a run that is not authentic proves nothing");
        audit
    }

    /// Holds `run` to `demands`.
    pub fn of(run: &Run, demands: &Demands) -> Self {
        let receipt = match &run.receipt {
            Ok(receipt) => receipt,
            Err(flaw) => return Self::of_flaw(flaw),
        };
        let (governor, signer) = (&run.governor, receipt.signer.id());
        let (start, halt) = (governor.start(), governor.halt().expect("a signed run has halted"));
        let mut audit = Self { run_id: Some(start.run_id.clone()), ..Self::default() };
        audit.proved("signature", format!("by {signer}"));
        audit.signer = Some(signer);
        let records = words::plural(receipt.seal.records, "record");
        audit
            .proved("ledger", format!("{records} as signed; verdicts and totals follow from them"));

        // The first failure decides the exit code, so these come in the order that counts.
        audit.drift(run);
        audit.models(run, demands);
        audit.evidence(run, demands.evidence);
        audit.recovery(run, demands.allow_recovered);
        audit.policy(governor.charter(), demands.policy.as_ref());
        audit.trees(run, "base", start.base.as_ref(), demands.base.as_slice());
        audit.pauses(run, demands.base.is_some());
        audit.trees(run, "result", halt.tree.as_ref(), &demands.results);
        let iteration = halt.iteration;
        match halt.reason {
            Reason::SuccessConditionMet => {
                audit.proved("outcome", format!("the run succeeded in iteration {iteration}"));
            }
            reason => {
                let meaning = meaning(reason);
                audit.failed("outcome", reason, format!("{meaning} {}", run.view().halt_code()));
            }
        }
        audit.budget(run);
        if let Some(parent) = &start.parent {
            let (id, digest) = (&parent.run_id, parent.receipt);
            let detail = format!("it continues run {id}, whose receipt has the SHA-256 {digest}");
            audit.unchecked("parent", detail);
        }
        audit
    }

    /// The claims that `keep` selects, as lines for a terminal.
    pub fn lines(&self, keep: impl Fn(&Claim) -> bool) -> Vec<Line> {
        self.table(keep).lines().split_off(1)
    }

    pub(super) fn table(&self, keep: impl Fn(&Claim) -> bool) -> Table {
        let row = |Claim { claim, result, detail }: &Claim| {
            let tone = if *result == Finding::NotChecked { Tone::Quiet } else { Tone::Plain };
            [Tone::from(*result).of(result), tone.of(claim), tone.of(detail)]
        };
        Table::new(["result", "claim", "detail"], self.claims.iter().filter(|c| keep(c)).map(row))
    }

    fn drift(&mut self, run: &Run) {
        if !run.governor.ever_drifted() {
            return;
        }
        let first = run.view().first_drift();
        let what = first.map_or("the run drifted from its plan", |fault| &fault.detail);
        let since = if run.governor.needs_acknowledgement() { "" } else { " (acknowledged since)" };
        self.failed("no drift", DRIFTED, format!("{what}{since}"));
    }

    fn models(&mut self, run: &Run, demands: &Demands) {
        if run.governor.charter().roles.is_empty() {
            self.unchecked("model", "the plan names no model");
        }
        for (role, standing) in run.governor.standings() {
            let (name, detail) = (&role.name, showing(run, role, standing));
            match standing.verdict {
                Some(Verdict::Drift) => self.failed("model", DRIFTED, format!("{name}: {detail}")),
                Some(Verdict::Unverified) if !demands.allow_unverified => {
                    let way_out = "--allow-unverified accepts that";
                    self.failed("model", UNMET, format!("{name}: {detail}; {way_out}"));
                }
                Some(Verdict::Match) if !run.governor.totals().pending => {
                    self.proved("model", format!("{name}: {detail}"));
                }
                _ => self.unchecked("model", format!("{name}: {detail}")),
            }
        }
        // A gateway can name any model, so the reader must see whose word it is.
        for (format, upstream) in &run.governor.charter().witness {
            self.proved("upstream", format!("the witness sent {format} requests to {upstream}"));
        }
    }

    fn evidence(&mut self, run: &Run, level: Option<Evidence>) {
        let Some(level) = level else { return };
        let short = |(role, standing): &(&Role, Standing)| match standing.verdict {
            Some(verdict) => verdict != Verdict::Match || standing.evidence < Some(level),
            None => !role.claimed && standing.calls > 0,
        };
        let short: Vec<_> = run.governor.standings().filter(short).map(|(r, _)| &r.name).collect();
        let shortfall = if !short.is_empty() {
            format!("not every call of {} matches on {level} evidence or better", list(short))
        } else if run.governor.totals().pending {
            "the last launch was never booked, so nothing shows which model it used".into()
        } else if run.governor.standings().all(|(_, standing)| standing.verdict.is_none()) {
            format!("no call shows a planned model, on {level} evidence or any other")
        } else {
            return self
                .proved("evidence", format!("every call matches on {level} evidence or better"));
        };
        self.failed("evidence", UNMET, shortfall);
    }

    fn recovery(&mut self, run: &Run, allowed: bool) {
        let trusted = run.governor.trusted();
        let detail = format!("{} were read back on trust after a crash", lines(trusted));
        match (trusted.is_empty(), allowed) {
            (true, _) => {}
            (false, true) => self.unchecked("custody", detail),
            (false, false) => {
                self.failed("custody", UNMET, format!("{detail}; --allow-recovered accepts that"));
            }
        }
    }

    fn policy(&mut self, charter: &Charter, policy: Option<&Policy>) {
        let Some(Policy { name, charter: from_file }) = policy else {
            return self.unchecked("policy", "give --workflow FILE");
        };
        let differences = charter.differences(from_file);
        if differences.is_empty() {
            self.proved("policy", format!("the run kept to {name} and the files that it reads"));
        }
        differences.iter().for_each(|difference| self.failed("policy", UNMET, difference));
    }

    fn trees(&mut self, run: &Run, claim: &'static str, signed: Option<&Tree>, all: &[NamedTree]) {
        let (flags, moment) = match claim {
            "base" => ("--base REV", "started from"),
            _ => ("--commit REV or --tree DIR", "ended with"),
        };
        let Some(signed) = signed.filter(|_| !run.governor.start().workdir_ignored) else {
            let why = match signed {
                Some(_) => "git ignored the workdir, so the receipt does not cover its files",
                None => "the receipt binds no files; only a run in a git repository does",
            };
            return if all.is_empty() {
                self.unchecked(claim, why)
            } else {
                self.failed(claim, UNMET, why)
            };
        };
        let tree = &signed.tree;
        if all.is_empty() {
            self.unchecked(claim, format!("the run {moment} tree {tree:.12}; give {flags}"));
        }
        for given @ NamedTree { name, id, .. } in all {
            if id == tree {
                self.proved(claim, format!("the run {moment} exactly {name} (tree {id:.12})"));
            } else {
                let detail = format!("{name} is tree {id:.12}, but the run {moment} {tree:.12}");
                let files =
                    given.files_unlike(tree).map(|files| format!("; they differ in {files}"));
                self.failed(claim, UNMET, detail + &files.unwrap_or_default());
            }
        }
    }

    /// An edit during a pause rides along just as one before the start would.
    fn pauses(&mut self, run: &Run, base_is_required: bool) {
        let detail = "the files were changed while the run was halted, before it was resumed";
        match (run.report.edited_while_halted, base_is_required) {
            (false, _) => {}
            (true, false) => self.unchecked("base", detail),
            (true, true) => self.failed("base", UNMET, detail),
        }
    }

    fn budget(&mut self, run: &Run) {
        let (totals, limits) = (run.governor.totals(), run.governor.charter().limits);
        let (cost, tokens) = (totals.spend.cost, totals.spend.tokens);
        let calls = Amount::exactly(totals.calls);
        let dollars: fn(u64) -> String = |micros| Micros(micros).to_string();
        let caps = [
            ("cost", words::exact_cost(cost), cost, limits.microusd.map(|cap| cap.0), dollars),
            ("tokens", words::count(tokens), tokens, limits.tokens, words::grouped),
            ("calls", words::count(calls), calls, limits.calls, words::grouped),
        ];
        if caps.iter().all(|(.., cap, _)| cap.is_none()) {
            self.unchecked("budget", format!("cost: {}, with no cap", words::exact_cost(cost)));
        }
        for (unit, shown, used, cap, show) in caps {
            let Some(cap) = cap else { continue };
            let detail = |how| format!("{unit}: {shown}, {how} the cap of {}", show(cap));
            if used.known > cap {
                self.failed("budget", Reason::BudgetExceeded, detail("over"));
            } else if used.ceiling.is_some_and(|worst| worst <= cap) {
                self.proved("budget", detail("within"));
            } else {
                self.unchecked("budget", detail("and at worst over"));
            }
        }
    }

    fn proved(&mut self, claim: &'static str, detail: impl Display) {
        self.claims.push(Claim { claim, result: Finding::Proved, detail: detail.to_string() });
    }

    fn unchecked(&mut self, claim: &'static str, detail: impl Display) {
        self.claims.push(Claim { claim, result: Finding::NotChecked, detail: detail.to_string() });
    }

    fn failed(&mut self, claim: &'static str, reason: Reason, detail: impl Display) {
        self.claims.push(Claim { claim, result: Finding::Failed, detail: detail.to_string() });
        if self.exit_code == 0 {
            self.exit_code = reason.exit_code();
        }
    }
}

/// What a role's calls showed of its model.
fn showing(run: &Run, role: &Role, standing: Standing) -> String {
    let row = run.report.rows.get(&role.name);
    let served = row.map(|row| list(&row.served)).filter(|served| !served.is_empty());
    let served = served.unwrap_or_else(|| "no model that it names".into());
    let planned = role.model.as_ref().map_or("the tool's default", |model| &model.raw);
    let calls = words::plural(standing.calls, "call");
    let evidence = standing.evidence.unwrap_or(Evidence::Requested);
    match standing.verdict {
        Some(Verdict::Drift) => format!("planned {planned}, but {evidence} evidence shows drift"),
        Some(Verdict::Unverified) => {
            format!("planned {planned}, but not every call shows which model answered")
        }
        _ if !role.claimed => "the plan only records its model, and binds none".into(),
        _ if run.governor.totals().pending => {
            format!("planned {planned}; the run's last launch was never booked")
        }
        None if standing.calls == 0 => format!("planned {planned}, and made no call"),
        None => format!("planned {planned}, and no model answered"),
        Some(Verdict::Match) => {
            let effort = match (&role.effort, row.and_then(|row| row.effort_verdict)) {
                (Some(effort), Some(Verdict::Match)) => format!(" at effort {effort}"),
                (Some(effort), _) => format!(" (effort {effort} unverified)"),
                (None, _) => String::new(),
            };
            format!("planned {planned}, served {served}{effort}; {calls}, {evidence} evidence")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::worst_code;

    #[test]
    fn of_many_codes_13_wins_then_19_then_the_first_failure() {
        assert_eq!(worst_code([0, 19, 40, 13]), 13);
        assert_eq!(worst_code([0, 40, 19]), 19);
        assert_eq!(worst_code([0, 40, 12]), 40);
        assert_eq!(worst_code([0, 0]), 0);
    }
}
