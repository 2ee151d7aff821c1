//! The claims about which models did the work.

use super::{
    Audit, Requirements, Topic,
    audit::{DRIFTED, UNMET},
};
use crate::{
    governor::{Parent, RoleVerdict},
    model::{Evidence, Verdict},
    plan::{Declared, Role, published_url},
    report::{
        RecordedRun,
        words::{self, list},
    },
};

impl Audit {
    pub(super) fn drift(&mut self, run: &RecordedRun) {
        if !run.governor.ever_drifted() {
            return;
        }
        let first = run.view().first_drift();
        let what = first.map_or("the run drifted from its plan", |fault| &fault.detail);
        let since = if run.governor.needs_acknowledgement() { "" } else { " (acknowledged since)" };
        self.failed(Topic::NoDrift, DRIFTED, format!("{what}{since}"));
    }

    /// A continuation carries on its parent's work, so it answers for the parent's calls.
    pub(super) fn parent(&mut self, run: &RecordedRun, required: &Requirements) {
        let Some(Parent { run_id, receipt, conduct, .. }) = &run.governor.start().parent else {
            return;
        };
        let mut failed = |reason, what| {
            self.failed(
                Topic::Parent,
                reason,
                format!("it continues run {run_id}, in which {what}"),
            );
        };
        match conduct.verdict {
            Some(Verdict::Drift) => failed(DRIFTED, "the work drifted from the plan"),
            Some(Verdict::Unverified) if !required.allow_unverified => {
                failed(UNMET, "a call is unverified; --allow-unverified accepts that");
            }
            _ => {}
        }
        if conduct.recovered && !required.allow_recovered {
            failed(UNMET, "records were read back on trust; --allow-recovered accepts that");
        }
        let rest =
            format!("the policy and base of run {run_id}, whose receipt has the SHA-256 {receipt}");
        self.unchecked(Topic::Parent, rest);
    }

    pub(super) fn models(&mut self, run: &RecordedRun, required: &Requirements) {
        if run.governor.policy().roles.is_empty() {
            self.unchecked(Topic::Model, "the plan names no model");
        }
        for (role, judged) in run.governor.role_verdicts() {
            let (name, detail) = (&role.name, describe_calls(run, role, judged));
            match judged.verdict {
                Some(Verdict::Drift) => {
                    self.failed(Topic::Model, DRIFTED, format!("{name}: {detail}"))
                }
                Some(Verdict::Unverified) if !required.allow_unverified => {
                    let way_out = "--allow-unverified accepts that";
                    self.failed(Topic::Model, UNMET, format!("{name}: {detail}; {way_out}"));
                }
                Some(Verdict::Match) if !run.governor.totals().pending => {
                    self.proved(Topic::Model, format!("{name}: {detail}"));
                }
                _ => self.unchecked(Topic::Model, format!("{name}: {detail}")),
            }
        }
        // A workflow can be read and pinned. The flags of an `exec` show only here.
        let policy = run.governor.policy();
        for Declared { served, planned } in policy.identities.iter().filter(|_| policy.is_exec()) {
            self.unchecked(Topic::Model, format!("that {served} is {planned}, as --identity said"));
        }
    }

    /// A gateway can name any model, so the reader must see whose word it is.
    pub(super) fn upstreams(&mut self, run: &RecordedRun) {
        for host in run.view().gateways() {
            let detail = format!(
                "an agent called {host}, which is not its provider's own host, with no witness"
            );
            self.unchecked(Topic::Upstream, detail);
        }
        let implied = run.report.programs.upstreams.iter().map(|(format, url)| (format, url));
        for (format, upstream) in run.governor.policy().witness.iter().chain(implied) {
            let upstream = published_url(upstream);
            self.proved(
                Topic::Upstream,
                format!("the witness sent {format} requests only to {upstream}"),
            );
        }
    }

    pub(super) fn evidence(&mut self, run: &RecordedRun, level: Option<Evidence>) {
        let Some(level) = level else { return };
        let own = run.governor.role_verdicts();
        let own = own.map(|(role, judged)| (&*role.name, judged.matched_on(role.claimed)));
        let all = own.chain([("the parent run", run.governor.inherited_verdict().matched_on)]);
        let short: Vec<_> = all.filter_map(|(name, met)| (met? < level).then_some(name)).collect();
        let shortfall = if !short.is_empty() {
            format!("not every call of {} matches on {level} evidence or better", list(short))
        } else if run.governor.totals().pending {
            "the last launch was never booked, so nothing shows which model it used".into()
        } else if run.governor.conduct().matched_on.is_none() {
            format!("no call shows a planned model, on {level} evidence or any other")
        } else {
            return self.proved(
                Topic::Evidence,
                format!("every call that modelgov saw matches on {level} evidence or better"),
            );
        };
        self.failed(Topic::Evidence, UNMET, shortfall);
    }
}

/// What a role's calls showed of its model.
fn describe_calls(run: &RecordedRun, role: &Role, judged: RoleVerdict) -> String {
    let row = run.report.rows.get(&role.name);
    let served = row.map(|row| list(&row.served)).filter(|served| !served.is_empty());
    let served = served.unwrap_or_else(|| "no model that it names".into());
    let planned = match &role.model {
        Some(first) => list(std::iter::once(first).chain(&role.further_models)),
        None if role.takes_any_model() => "whichever model each request asked for".into(),
        None => "the tool's default".into(),
    };
    let calls = words::plural(judged.calls, "call");
    let evidence = judged.evidence.unwrap_or(Evidence::Requested);
    match judged.verdict {
        Some(Verdict::Drift) => format!("planned {planned}, but {evidence} evidence shows drift"),
        Some(Verdict::Unverified) => {
            format!("planned {planned}, but not every call shows which model answered")
        }
        _ if !role.claimed => "the plan only records its model, and binds none".into(),
        _ if run.governor.totals().pending => {
            format!("planned {planned}; the run's last launch was never booked")
        }
        None if judged.calls == 0 => format!("planned {planned}, and made no call"),
        None => format!("planned {planned}, and no model answered"),
        Some(Verdict::Match) => {
            let effort = match (&role.effort, row.and_then(|row| row.effort_verdict)) {
                (Some(effort), Some(Verdict::Match)) => format!(" at effort {effort}"),
                (Some(effort), _) => format!(" (effort {effort} unverified)"),
                (None, _) => String::new(),
            };
            let is_sole = !role.takes_any_model() && role.further_models.is_empty();
            let how = if is_sole { "helped by" } else { "and also" };
            let helpers = row.map(|row| list(row.helpers.keys())).filter(|it| !it.is_empty());
            let helpers = helpers.map_or(String::new(), |names| format!(", {how} {names}"));
            format!(
                "planned {planned}, served {served}{effort}{helpers}; {calls}, {evidence} evidence"
            )
        }
    }
}
