//! What a report says of a program behind the witness, and the few lines that `exec` ends with.

use std::borrow::Cow;

use super::{
    Text,
    Tone::{Bad, Good, Plain, Warn},
    View,
    words::{self, list},
};
use crate::model::{Reason, Verdict};

/// `detail` without the name of an `exec`'s one step.
fn without_step(detail: &str) -> &str {
    ["exec: ", "exec, "].iter().find_map(|step| detail.strip_prefix(step)).unwrap_or(detail)
}

impl View<'_> {
    /// The lines that `exec` ends with: who answered, what it cost, and whatever went wrong.
    pub fn exec_summary(&self) -> Vec<Text> {
        let (spend, conduct) = (self.governor.totals().spend, self.governor.conduct());
        let mut lines = Vec::new();
        if let Some(launch) = self.report.launches.latest().filter(|it| it.requests > 0) {
            let served: Vec<_> = launch.served.iter().filter(|name| !name.is_empty()).collect();
            let (models, requests) =
                (list(&served), words::plural(self.report.programs.sent, "request"));
            lines.push(match (conduct.verdict, conduct.matched_on) {
                (Some(Verdict::Match), Some(evidence)) => Good.of(format!(
                    "Answered by {models}, as {}, on {evidence} evidence.",
                    if self.governor.policy().roles[0].model.is_some() {
                        "planned"
                    } else {
                        "asked"
                    }
                )),
                (Some(Verdict::Unverified), _) if served.is_empty() => {
                    Warn.of("No reply shows which model answered.")
                }
                (Some(Verdict::Unverified), _) => {
                    Warn.of(format!("Answered by {models}, but that is unverified."))
                }
                _ if served.is_empty() => Plain.of("No model answered."),
                _ if self.report.programs.remedies.withheld_a_reply => Plain.of(format!(
                    "Answered by {models}. What the wrong model said was kept from the program."
                )),
                _ => Plain.of(format!("Answered by {models}.")),
            });
            let (tokens, cost) = (words::count(spend.tokens), words::cost(spend.cost));
            lines.push(Plain.of(format!("{requests} sent; tokens: {tokens}; cost: {cost}.")));
        }
        lines.extend(
            self.program_remarks().into_iter().chain(self.blocked()).map(|text| Warn.of(text)),
        );
        let faults = self.governor.faults().iter().filter(|it| it.reason != Reason::StepFailed);
        let details: indexmap::IndexSet<_> = faults.map(|fault| &fault.detail).collect();
        lines.extend(details.into_iter().map(|detail| Bad.of(without_step(detail))));
        lines.extend(self.exec_remedies().map(|remedy| Plain.of(remedy)));
        lines
    }

    /// The flags that would have let the program do what it was stopped from.
    fn exec_remedies(&self) -> impl Iterator<Item = &str> {
        self.report.programs.remedies.sentences.iter().map(String::as_str)
    }

    /// The verdict on an `exec` that did not halt for a fault of modelgov's finding.
    pub(super) fn exec_headline(&self, reason: Reason) -> Option<Text> {
        let policy = self.governor.policy();
        let any_model = policy.roles.iter().any(|role| role.takes_any_model());
        match (reason, self.governor.conduct().verdict, self.report.programs.exit) {
            _ if !policy.is_exec() => None,
            (Reason::StepFailed, _, Some(-1)) => Some(Bad.of("A signal ended the program.")),
            (Reason::StepFailed, _, Some(code)) => {
                Some(Bad.of(format!("The program exited with {code}.")))
            }
            (Reason::SuccessConditionMet, Some(Verdict::Match), _) if any_model => Some(
                Good.of("The program succeeded, and each reply came from the model asked for."),
            ),
            (Reason::ModelDriftDetected, ..) if any_model && policy.roles[0].effort.is_none() => {
                Some(Bad.of("A reply did not come from the model asked for."))
            }
            _ => None,
        }
    }

    /// What to do after an `exec`, which nothing resumes and nothing waits for.
    pub(super) fn exec_advice(&self) -> Option<Cow<'static, str>> {
        let reason = self.governor.halt().map(|halt| halt.reason);
        let remedies: Vec<_> = self.exec_remedies().collect();
        let advice = match (reason, self.governor.conduct().verdict) {
            _ if !self.governor.policy().is_exec() => return None,
            (None, _) => {
                "If nothing is running, the next `modelgov exec` in this workdir settles it."
            }
            (_, Some(Verdict::Drift)) if self.report.programs.remedies.withheld_a_reply => {
                "The program did not get that answer. Look at its settings and at any gateway."
            }
            (Some(Reason::SuccessConditionMet), Some(Verdict::Unverified))
                if remedies.is_empty() =>
            {
                "`modelgov verify` accepts this run only with --allow-unverified. If the program called a model, make it take its base URL from the environment."
            }
            (Some(Reason::SuccessConditionMet), Some(Verdict::Unverified)) => {
                "`modelgov verify` accepts this run only with --allow-unverified."
            }
            (Some(Reason::SuccessConditionMet), _) => "`modelgov verify` checks the receipt.",
            _ if remedies.is_empty() => "Mend what is named above, and start the program again.",
            _ => return Some(remedies.join(" ").into()),
        };
        Some([&[advice], &*remedies].concat().join(" ").into())
    }

    /// What a reader should know of denied requests, and of programs that the witness did not see.
    pub(super) fn program_remarks(&self) -> Vec<String> {
        let programs = &self.report.programs;
        let denials = programs.denials.iter();
        let mut remarks: Vec<_> = denials
            .map(|(why, &count)| {
                format!("Refused {}: {}.", words::plural(count, "request"), without_step(why))
            })
            .collect();
        if programs.refused_probes > 0 {
            let probes = words::plural(programs.refused_probes, "one-token probe");
            remarks.push(format!("Refused {probes} outside the plan, which is no drift."));
        }
        let launch = self.report.launches.latest().filter(|_| self.governor.policy().is_exec());
        let was_silent = launch.is_some_and(|it| it.ended_ms.is_some() && it.requests == 0);
        if was_silent && programs.calls_none_unseen {
            remarks.push("The program made no request, so it cost nothing.".into());
        } else if programs.ignores_base_urls {
            remarks.push(
                "The program is known to ignore base URLs, so nothing shows which models it used or what they cost.".into(),
            );
        } else if was_silent {
            remarks.push(
                "The program made no request through the witness, so nothing shows whether it used a model.".into(),
            );
        }
        remarks
    }
}
