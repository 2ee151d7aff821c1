//! Gemini CLI's `--output-format stream-json`, which names the served models only at its end.

use std::time::Duration;

use super::{Cutoff, Dialect, Object, StreamNotes, notes::usage};
use crate::{
    agents::Activity,
    model::{Evidence, Thread, Tokens, text::clip},
};

const MOST_TARGET: usize = 200;

#[derive(Default)]
pub(super) struct GeminiEvents {
    /// The latest tool call: its id, and the command or path that it was for.
    call: (String, Option<String>),
    searches: u64,
}

impl Dialect for GeminiEvents {
    fn read(&mut self, event: &Object, notes: &mut StreamNotes) {
        match &*event.word("type") {
            "init" => {
                if let Some(model) = event.text("model") {
                    notes.see(&model, Evidence::Requested, Thread::Main);
                }
            }
            "message" if event.word("role") == "assistant" => {
                (notes.begun, notes.activity) = (true, Activity::Unknown);
                notes.say_more(&event.word("content"));
            }
            "tool_use" => {
                notes.begun = true;
                notes.transcript.message.clear();
                let input = event.object("parameters");
                let target = input.text("command").or_else(|| input.text("file_path"));
                let target = target.map(|target| clip(&target, MOST_TARGET));
                notes.start_using(&event.word("tool_name"), target.as_deref());
                self.call = (event.word("tool_id").into(), target);
            }
            "tool_result" => self.tool_result(event, notes),
            "error" if event.word("severity") != "warning" => fail(&event.word("message"), notes),
            "result" => result(event, self.searches, notes),
            _ => {}
        }
    }

    /// Reads `Attempt 1 failed with status 429. Retrying with backoff...` and its kin.
    fn overhear_stderr(&self, piece: &str, notes: &mut StreamNotes) {
        let is_retry = |line: &&str| line.starts_with("Attempt ") && line.contains(" failed");
        let Some(line) = piece.lines().rfind(is_retry) else { return };
        let is_status = |word: &&str| word.parse().is_ok_and(|it: u16| (400..600).contains(&it));
        let status = line.split([' ', '.']).take(6).find(is_status);
        let delay = piece
            .rsplit_once("Retrying after ")
            .and_then(|(_, rest)| rest.split_once("ms")?.0.parse().ok().map(Duration::from_millis));
        notes.retry(status.unwrap_or("a failed request"), delay);
    }
}

impl GeminiEvents {
    fn tool_result(&mut self, event: &Object, notes: &mut StreamNotes) {
        notes.activity = Activity::Unknown;
        let is_search = event.word("tool_id").starts_with("google_web_search");
        self.searches += u64::from(is_search && event.word("status") == "success");
        // A tool that is denied outright is not even offered.
        let kind = event.object("error").word("type");
        if ["policy_violation", "tool_not_registered"].contains(&&*kind) {
            let id = event.word("tool_id");
            let target = self.call.1.as_deref().filter(|_| self.call.0 == id);
            notes.deny(id.split("__").next().unwrap_or_default(), target);
        }
    }
}

fn fail(error: &str, notes: &mut StreamNotes) {
    if error.contains("max session turns") || error.contains("Maximum session turns") {
        notes.transcript.cutoff = Some(Cutoff::Turns);
    }
    notes.fail(error);
}

fn result(event: &Object, searches: u64, notes: &mut StreamNotes) {
    notes.done = true;
    if event.word("status") == "error" {
        match event.object("error").text("message") {
            Some(error) => fail(&error, notes),
            None if notes.transcript.error.is_none() => notes.fail("error"),
            None => {}
        }
    }
    let Some(models) = event.object("stats").get::<Object>("models") else { return };
    let totals = models.children().map(|(model, counts)| usage(Some(model), tokens(&counts), None));
    let mut totals: Vec<_> = totals.collect();
    // A Flash model runs its searches.
    let flash = models.children().position(|(model, _)| model.contains("flash"));
    if let Some(searcher) = totals.get_mut(flash.unwrap_or(0)) {
        searcher.searches = searches;
    }
    notes.settle(totals);
    for (model, counts) in models.children() {
        // A request that failed is listed under the name that it asked for, with no tokens.
        if counts.get::<u64>("total_tokens") != Some(0) {
            notes.see(model, Evidence::Tool, Thread::Unattributed);
        }
    }
}

/// `input_tokens` includes the cache, and only the total includes thinking.
fn tokens(counts: &Object) -> Tokens {
    let (prompt, cached_input) = (counts.count("input_tokens"), counts.count("cached"));
    let output =
        counts.count("total_tokens").saturating_sub(prompt).max(counts.count("output_tokens"));
    Tokens { input: prompt.saturating_sub(cached_input), cached_input, output, ..Tokens::default() }
}
