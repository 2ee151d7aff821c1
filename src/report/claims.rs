//! Holds a run to what an auditor asks of it, one claim at a time.

use super::{
    Audit, Demands, NamedTree, Policy, Run,
    audit::{DRIFTED, UNMET},
    meaning,
    words::{self, lines, list},
};
use crate::{
    governor::{Parent, RoleVerdict, Start, Tree},
    model::{Amount, Evidence, Micros, Reason, Verdict},
    plan::Role,
};

impl Audit {
    /// Holds `run` to `demands`, and to the `id` that it was asked for by.
    pub fn of(run: &Run, id: Option<&str>, demands: &Demands) -> Self {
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
        if let Some(id) = id.filter(|id| *id != start.run_id) {
            audit.failed(
                "run",
                UNMET,
                format!("these are the files of run {}, not {id}", start.run_id),
            );
        }
        audit.drift(run);
        audit.parent(run, demands);
        audit.models(run, demands);
        audit.evidence(run, demands.evidence);
        audit.recovery(run, demands.allow_recovered);
        let names_a_tree = demands.base.is_some() || !demands.results.is_empty();
        audit.policy(start, demands.policy.as_ref(), names_a_tree);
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
        audit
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

    /// A continuation carries on its parent's work, so it answers for the parent's calls.
    fn parent(&mut self, run: &Run, demands: &Demands) {
        let Some(Parent { run_id, receipt, conduct, .. }) = &run.governor.start().parent else {
            return;
        };
        let mut failed = |reason, what| {
            self.failed("parent", reason, format!("it continues run {run_id}, in which {what}"));
        };
        match conduct.verdict {
            Some(Verdict::Drift) => failed(DRIFTED, "the work drifted from the plan"),
            Some(Verdict::Unverified) if !demands.allow_unverified => {
                failed(UNMET, "a call is unverified; --allow-unverified accepts that");
            }
            _ => {}
        }
        if conduct.recovered && !demands.allow_recovered {
            failed(UNMET, "records were read back on trust; --allow-recovered accepts that");
        }
        let rest =
            format!("the policy and base of run {run_id}, whose receipt has the SHA-256 {receipt}");
        self.unchecked("parent", rest);
    }

    fn models(&mut self, run: &Run, demands: &Demands) {
        if run.governor.policy().roles.is_empty() {
            self.unchecked("model", "the plan names no model");
        }
        for (role, standing) in run.governor.role_verdicts() {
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
        for (format, upstream) in &run.governor.policy().witness {
            self.proved(
                "upstream",
                format!("the witness sent {format} requests only to {upstream}"),
            );
        }
    }

    fn evidence(&mut self, run: &Run, level: Option<Evidence>) {
        let Some(level) = level else { return };
        let own = run.governor.role_verdicts();
        let own = own.map(|(role, standing)| (&*role.name, standing.matched_on(role.claimed)));
        let all = own.chain([("the parent run", run.governor.inherited_verdict().matched_on)]);
        let short: Vec<_> = all.filter_map(|(name, met)| (met? < level).then_some(name)).collect();
        let shortfall = if !short.is_empty() {
            format!("not every call of {} matches on {level} evidence or better", list(short))
        } else if run.governor.totals().pending {
            "the last launch was never booked, so nothing shows which model it used".into()
        } else if run.governor.conduct().matched_on.is_none() {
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

    fn policy(&mut self, start: &Start, policy: Option<&Policy>, same_repository: bool) {
        let Some(Policy { name, policy, workdirs }) = policy else {
            return self.unchecked("policy", "give --workflow FILE");
        };
        let mut differences = start.policy.differences(policy);
        // In another directory, the same words name another check and protect other files.
        let is_known = same_repository && start.base.is_some() && !workdirs.is_empty();
        if is_known && !workdirs.iter().any(|workdir| *workdir == start.workdir) {
            differences.push(format!(
                "the run's workdir was ./{} in the repository; if the workflow is meant for that, give --workdir",
                start.workdir
            ));
        }
        if differences.is_empty() {
            let place = Some(&start.workdir).filter(|workdir| !workdir.is_empty());
            let place = place.map_or(String::new(), |workdir| format!(", in ./{workdir}"));
            self.proved(
                "policy",
                format!("the run kept to {name} and the files that it reads{place}"),
            );
        }
        differences.iter().for_each(|difference| self.failed("policy", UNMET, difference));
        for flag in start.policy.added_commands() {
            self.unchecked("policy", format!("{flag} ran a command that no workflow names"));
        }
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
        let (totals, limits) = (run.governor.totals(), run.governor.policy().limits);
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
}

/// What a role's calls showed of its model.
fn showing(run: &Run, role: &Role, standing: RoleVerdict) -> String {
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
            let helpers = row.map(|row| list(row.helpers.keys())).filter(|it| !it.is_empty());
            let helpers = helpers.map_or(String::new(), |names| format!(", helped by {names}"));
            format!(
                "planned {planned}, served {served}{effort}{helpers}; {calls}, {evidence} evidence"
            )
        }
    }
}
