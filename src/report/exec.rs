//! What a report says of a program behind the witness, and the few lines that `exec` ends with.

use std::{borrow::Cow, collections::BTreeSet};

use indexmap::IndexMap;

use super::{
    Text,
    Tone::{Bad, Good, Plain, Warn},
    View,
    launches::MOST_NAMES,
    remedies::Remedies,
    words::{self, list},
};
use crate::{
    governor::{Event, Governor, Launch},
    model::{Cause, Reason, Verdict, WireFormat},
};

/// What the records show of programs' launches, and of the requests that any launch was denied.
#[derive(Clone, Debug, Default)]
pub(crate) struct Programs {
    pub ran: bool,
    /// The upstreams that no `witness` of the plan names.
    pub upstreams: BTreeSet<(WireFormat, String)>,
    ignores_base_urls: bool,
    /// How often each reason was given. Past a bound, only its cause is kept.
    denials: IndexMap<String, u64>,
    /// Whether the latest request only asked if a model is there.
    probing: bool,
    /// How many of those were refused. Claude Code tries every version that it knows.
    refused_probes: u64,
    exit: Option<i32>,
    /// The requests that were sent on.
    sent: u64,
    remedies: Remedies,
}

impl Programs {
    pub fn push(&mut self, event: &Event, governor: &Governor) {
        let is_unplanned = |cause| cause == Some(Cause::ModelRequestMismatch);
        if self.probing && matches!(event, Event::Denied(denial) if is_unplanned(denial.cause)) {
            self.refused_probes += 1;
            return;
        }
        self.remedies.push(event, governor);
        match event {
            Event::LaunchStarted { kind: Launch::Program(program), .. } => {
                self.ran = true;
                self.upstreams.extend(program.upstreams.clone());
                self.ignores_base_urls |= program.ignores_base_urls;
            }
            Event::CallEnded(call) => self.sent += call.requests,
            &Event::LaunchEnded { exit, .. } => self.exit = Some(exit),
            Event::Requested { intent, .. } => self.probing = intent.max_output_tokens == Some(1),
            // A reply that was withheld is shown as the drift that it is.
            Event::Denied(denial) if denial.cause != Some(Cause::ModelUsageMismatch) => {
                let has_room =
                    self.denials.len() < MOST_NAMES || self.denials.contains_key(&denial.detail);
                let why = if has_room { &denial.detail } else { "for other reasons" };
                *self.denials.entry(why.into()).or_default() += 1;
            }
            _ => {}
        }
    }
}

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
        if programs.ignores_base_urls {
            remarks.push(
                "The program is known to ignore base URLs, so nothing shows which models it used or what they cost.".into(),
            );
        } else if launch.is_some_and(|launch| launch.ended_ms.is_some() && launch.requests == 0) {
            remarks.push(
                "The program made no request through the witness, so nothing shows whether it used a model.".into(),
            );
        }
        remarks
    }
}
