//! Holds a run to what an auditor asks of it, one claim at a time.

use camino::Utf8Path;

use super::{Audit, Finding, RequiredWorkflow, Requirements, Topic, audit::UNMET};
use crate::{
    governor::Start,
    model::Reason,
    receipt::{PublicKey, Receipt},
    report::{
        Detail, RecordedRun, meaning,
        words::{self, lines},
    },
};

/// The exit codes of a run that ran out of iterations, of progress or of budget.
const STOPPED_SHORT: [u8; 3] = [12, 17, 18];

impl Audit {
    /// Authenticates the run that is published in `directory`, and audits it.
    pub fn of_published(
        directory: &Utf8Path,
        id: Option<&str>,
        trusted: &[PublicKey],
        required: &Requirements,
    ) -> Self {
        match RecordedRun::authentic(directory, trusted, Detail::Totals) {
            Ok(run) => Self::of(&run, id, required),
            Err(error) => Self::of_unauthentic(&error),
        }
    }

    /// Holds `run` to what is `required`, and to the `id` that it was asked for by.
    pub fn of(run: &RecordedRun, id: Option<&str>, required: &Requirements) -> Self {
        let receipt = match &run.receipt {
            Ok(receipt) => receipt,
            Err(error) => return Self::of_unauthentic(error),
        };
        let names_a_tree = required.base.is_some() || !required.results.is_empty();
        let mut audit = Self::of_work(run, receipt, id, required, names_a_tree);
        audit.protected_between(&required.rules, required.base.as_ref(), &required.results);
        audit.base(run, required.base.as_ref());
        required.base.iter().for_each(|base| audit.riders(run, base, &required.results));
        audit.result(run, &required.results);
        audit.ending(run);
        audit.complete(run, required);
        audit
    }

    /// Holds an authentic `run` to what a link of a chain must meet. The range stands in for its
    /// trees, and it may have stopped short, since a later run can finish its work.
    pub(super) fn of_link(run: &RecordedRun, required: &Requirements) -> Self {
        let receipt = run.receipt.as_ref().expect("a link is authentic");
        let mut audit = Self::of_work(run, receipt, None, required, true);
        audit.untracked(run);
        let (first, code) = (audit.claims.len(), audit.exit_code);
        audit.ending(run);
        if STOPPED_SHORT.contains(&receipt.predicate.outcome.halt_reason.exit_code()) {
            let failed = audit.claims[first..].iter_mut().filter(|it| it.result == Finding::Failed);
            failed.for_each(|claim| claim.result = Finding::NotChecked);
            audit.exit_code = code;
        }
        audit.complete(run, required);
        audit
    }

    /// The claims about who signed the run, and under what rules and on which models it worked.
    fn of_work(
        run: &RecordedRun,
        receipt: &Receipt,
        id: Option<&str>,
        required: &Requirements,
        in_this_repository: bool,
    ) -> Self {
        let (start, signer) = (run.governor.start(), receipt.signer.id());
        let mut audit = Self { run_id: Some(start.run_id.clone()), ..Self::default() };
        audit.proved(Topic::Signature, format!("by {signer}"));
        audit.signer = Some(signer);
        let records = words::plural(receipt.seal.records, "record");
        let follows = match run.governor.has_foreign_bookings() {
            true => {
                "matches follow from them, and another release's bookings and halts stand as recorded"
            }
            false => "verdicts and totals follow from them",
        };
        audit.proved(Topic::Ledger, format!("{records} as signed; {follows}"));

        // The first failure decides the exit code, so these come in the order that counts.
        if let Some(id) = id.filter(|id| *id != start.run_id) {
            audit.failed(
                Topic::Run,
                UNMET,
                format!("these are the files of run {}, not {id}", start.run_id),
            );
        }
        audit.drift(run);
        audit.parent(run, required);
        audit.models(run, required);
        audit.upstreams(run);
        audit.evidence(run, required.evidence);
        audit.recovery(run, required.allow_recovered);
        audit.isolation(run, required.isolation);
        audit.policy(start, required, in_this_repository);
        audit.rules(&run.governor, &required.rules);
        audit
    }

    fn ending(&mut self, run: &RecordedRun) {
        let halt = run.governor.halt().expect("a signed run has halted");
        match halt.reason {
            Reason::SuccessConditionMet => {
                self.proved(
                    Topic::Outcome,
                    format!("the run succeeded in iteration {}", halt.iteration),
                );
            }
            reason => {
                let detail = format!("{} {}", meaning(reason), run.view().halt_code());
                self.failed(Topic::Outcome, reason, detail);
            }
        }
        self.noted_files(run);
        self.budget(run);
    }

    fn recovery(&mut self, run: &RecordedRun, allowed: bool) {
        let trusted = run.governor.trusted();
        let detail = format!("{} were read back on trust after a crash", lines(trusted));
        match (trusted.is_empty(), allowed) {
            (true, _) => {}
            (false, true) => self.unchecked(Topic::Custody, detail),
            (false, false) => {
                self.failed(
                    Topic::Custody,
                    UNMET,
                    format!("{detail}; --allow-recovered accepts that"),
                );
            }
        }
    }

    fn policy(&mut self, start: &Start, required: &Requirements, same_repository: bool) {
        if start.policy.is_exec() {
            let why = "an `exec` has no workflow";
            // Where one is asked for, an `exec` passes only if rules bind it in its place.
            if required.policy.is_some() && (!required.allow_exec || required.rules.is_empty()) {
                let remedy = "in a range, --allow-exec with --rules FILE accepts that";
                return self.failed(Topic::Policy, UNMET, format!("{why}; {remedy}"));
            }
            return self.unchecked(Topic::Policy, format!("{why}; --rules FILE can judge it"));
        }
        let Some(RequiredWorkflow { name, policy, workdirs }) = &required.policy else {
            return self.unchecked(Topic::Policy, "give --workflow FILE");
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
                Topic::Policy,
                format!("the run kept to {name} and the files that it reads{place}"),
            );
        }
        differences.iter().for_each(|difference| self.failed(Topic::Policy, UNMET, difference));
        for flag in start.policy.added_commands() {
            self.unchecked(Topic::Policy, format!("{flag} ran a command that no workflow names"));
        }
    }
}
