//! What the readers of all tools keep, each part with a bound.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    Finding, MOST_EVENT_BYTES, Overflow, Transcript, UsageLimit, findings::MOST_MODELS,
    usage_limit::is_usage_limit,
};
use crate::{
    agents::Activity,
    gate::{ModelUsage, Sighting, Tally},
    model::{Evidence, Micros, Name, Thread, Tokens, text::clip},
};

const MOST_DENIALS: usize = 20;
/// The most characters that are kept of an error or a reason.
const MOST_TEXT: usize = 2000;
const MOST_ACTION_TEXT: usize = 200;
const STDERR_LINES: usize = 12;

#[derive(Default)]
pub(super) struct StreamNotes {
    pub transcript: Transcript,
    /// A model has begun to answer, whether or not its usage has been told yet.
    pub begun: bool,
    /// The tool has given its result, and nothing of it is still at work.
    pub done: bool,
    /// The tool says that its usage limit is reached, and perhaps when that ends.
    pub limited: Option<Option<Timestamp>>,
    pub overflow: Option<Overflow>,
    pub activity: Activity,
    /// The last line that was no event.
    overheard: String,
    seen: Vec<Sighting>,
    tally: Tally,
    tally_is_new: bool,
    findings: Vec<Finding>,
}

impl StreamNotes {
    pub fn see(&mut self, model: &str, evidence: Evidence, thread: Thread) {
        self.sight(model, evidence, thread, false);
    }

    /// The tool says that it switched to `model`.
    pub fn reroute(&mut self, model: &str, thread: Thread, reason: &str) {
        self.explain_fallback(reason);
        self.sight(model, Evidence::Tool, thread, true);
    }

    /// Adds to what the tool has said about switching models.
    pub fn explain_fallback(&mut self, reason: &str) {
        let said = match self.transcript.fallback.take() {
            Some(earlier) if earlier.contains(reason) => earlier,
            Some(earlier) => format!("{earlier}\n{reason}"),
            None => reason.into(),
        };
        self.transcript.fallback = Some(clip(&said, MOST_TEXT));
    }

    /// The agent starts to use `tool` on `target`: a command or a path.
    pub fn start_using(&mut self, tool: &str, target: Option<&str>) {
        self.activity = Activity::Using(action(tool, target));
    }

    pub fn retry(&mut self, after: &str, delay: Option<Duration>) {
        self.activity = Activity::Retrying { after: clip(after, MOST_ACTION_TEXT), delay };
    }

    fn sight(&mut self, model: &str, evidence: Evidence, thread: Thread, rerouted: bool) {
        let is_same = |seen: &Sighting| {
            (seen.evidence, seen.thread, seen.rerouted) == (evidence, thread, rerouted)
                && seen.model.raw == model
        };
        if self.seen.iter().any(is_same) {
            return;
        }
        if self.seen.len() == MOST_MODELS {
            self.overflow = Some(Overflow::Models);
            return;
        }
        let sighting =
            Sighting { model: Name::new(model), evidence, thread, request: None, rerouted };
        self.seen.push(sighting.clone());
        // A sighting may halt the run, whose record should then hold the spend so far.
        self.flush_tally();
        self.findings.push(Finding::Sighting(sighting));
    }

    /// Whether a provider's reply has named any model.
    pub fn was_answered(&self) -> bool {
        self.seen.iter().any(|seen| seen.evidence == Evidence::Tool)
    }

    /// Adds to the usage, which makes it incomplete.
    pub fn spend(&mut self, model: Option<&str>, tokens: Tokens) -> Option<&mut ModelUsage> {
        self.set_complete(false);
        let models = &mut self.tally.models;
        let is_same = |usage: &ModelUsage| usage.model.as_ref().map(|name| &*name.raw) == model;
        let at = models.iter().position(is_same).unwrap_or(models.len());
        if at == MOST_MODELS {
            self.overflow = Some(Overflow::Models);
            return None;
        }
        if at == models.len() {
            models.push(usage(model, Tokens::default(), None));
        }
        models[at].tokens += tokens;
        Some(&mut models[at])
    }

    /// Replaces the usage with the tool's final totals.
    pub fn settle(&mut self, totals: impl IntoIterator<Item = ModelUsage>) {
        self.tally.models = totals.into_iter().take(MOST_MODELS + 1).collect();
        if self.tally.models.len() > MOST_MODELS {
            self.overflow = Some(Overflow::Models);
        }
        self.set_complete(self.overflow.is_none());
    }

    pub fn set_complete(&mut self, complete: bool) {
        self.tally.complete = complete;
        self.tally_is_new = true;
    }

    pub fn tokens(&self) -> u64 {
        total(&self.tally.models)
    }

    pub fn say_more(&mut self, text: &str) {
        if self.transcript.message.len() + text.len() > MOST_EVENT_BYTES {
            self.overflow = Some(Overflow::Event);
        } else {
            self.transcript.message.push_str(text);
        }
    }

    pub fn fail(&mut self, error: &str) {
        self.transcript.error = Some(clip(error, MOST_TEXT));
    }

    /// The tool failed before any model began to answer. If a usage limit refused it, that was free.
    pub fn fail_unanswered(&mut self, error: &str) {
        self.fail(error);
        if is_usage_limit(error) {
            self.set_complete(true);
        }
    }

    /// `tool` was not permitted to act on `target`: a command or a path.
    pub fn deny(&mut self, tool: &str, target: Option<&str>) {
        let denial = action(tool, target);
        let denials = &mut self.transcript.denials;
        if denials.len() < MOST_DENIALS && !denials.contains(&denial) {
            denials.push(denial);
        }
    }

    pub fn overhear(&mut self, line: &str) {
        if !line.is_empty() {
            self.overheard = clip(line, MOST_TEXT);
        }
    }

    fn flush_tally(&mut self) {
        if std::mem::take(&mut self.tally_is_new) {
            self.findings.push(Finding::Tally(self.tally.clone()));
        }
    }

    pub fn take_findings(&mut self) -> Vec<Finding> {
        self.flush_tally();
        std::mem::take(&mut self.findings)
    }

    pub fn conclude(self, failure: Option<String>, stderr: &str) -> Transcript {
        let mut transcript = self.transcript;
        if let Some(overflow) = self.overflow {
            transcript.error = Some(overflow.to_string());
            return transcript;
        }
        let failure = failure.or_else(|| (!self.done).then(|| "it ended without a result".into()));
        if let (None, Some(failure)) = (&transcript.error, failure) {
            let mut lines: Vec<_> = stderr.trim_end().lines().rev().take(STDERR_LINES).collect();
            lines.extend([&*self.overheard, &*failure]);
            let lines = lines.into_iter().rev().filter(|line| !line.is_empty());
            transcript.error =
                Some(lines.map(|line| clip(line, MOST_TEXT)).collect::<Vec<_>>().join("\n"));
        }
        if let Some(error) = &transcript.error {
            let notice = error.lines().find(|line| is_usage_limit(line));
            let notice = notice.or(self.limited.map(|_| error.as_str()));
            let resumes = self.limited.flatten();
            transcript.usage_limit = notice.map(|notice| UsageLimit::new(notice, resumes));
        }
        transcript
    }
}

pub(super) fn usage(model: Option<&str>, tokens: Tokens, dollars: Option<f64>) -> ModelUsage {
    // A tool that has no price for a model says 0.
    let dollars = dollars.filter(|&dollars| dollars > 0.0 || tokens.total() == 0);
    let estimate = dollars.and_then(Micros::from_estimate);
    ModelUsage { model: model.map(Name::new), tokens, estimate, ..ModelUsage::default() }
}

pub(super) fn total(models: &[ModelUsage]) -> u64 {
    models.iter().map(|usage| usage.tokens.total()).fold(0, u64::saturating_add)
}

fn action(tool: &str, target: Option<&str>) -> String {
    let target = target.map(|target| format!(": {}", clip(target, MOST_ACTION_TEXT)));
    clip(&format!("{tool}{}", target.unwrap_or_default()), MOST_ACTION_TEXT)
}
