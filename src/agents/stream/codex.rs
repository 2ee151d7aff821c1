//! Codex's `exec --json`, which names a model only when it was rerouted.

use super::{Dialect, Object, StreamNotes};
use crate::{
    agents::Activity,
    model::{Thread, Tokens},
};

#[derive(Default)]
pub(super) struct CodexEvents {
    /// Some usage is missing from the totals: a subagent's, or that of a reply which broke off.
    undercounted: bool,
    /// A model has answered, or may have before its stream broke.
    begun: bool,
    /// The searches since the last totals.
    searches: u64,
}

impl Dialect for CodexEvents {
    fn read(&mut self, event: &Object, notes: &mut StreamNotes) {
        match &*event.word("type") {
            "turn.started" => notes.done = false,
            "item.started" => {
                let item = event.object("item");
                self.item(&item, notes);
                match (&*item.word("type"), item.text("tool")) {
                    ("command_execution", _) => {
                        notes.start_using("shell", item.text("command").as_deref());
                    }
                    (kind, tool) => notes.start_using(tool.as_deref().unwrap_or(kind), None),
                }
            }
            "item.completed" => {
                let item = event.object("item");
                self.item(&item, notes);
                // Opening a page that a search found is not billed.
                let is_search = ["", "search"].contains(&&*item.object("action").word("type"));
                self.searches += u64::from(item.word("type") == "web_search" && is_search);
                notes.activity = Activity::Unknown;
            }
            "turn.completed" => {
                (self.begun, notes.done) = (true, true);
                // Errors along the way were retried.
                notes.transcript.error = None;
                if let Some(counts) = event.get("usage") {
                    if let Some(sum) = notes.spend(None, tokens(&counts)) {
                        sum.searches += std::mem::take(&mut self.searches);
                    }
                    notes.set_complete(!self.undercounted);
                }
            }
            "turn.failed" => {
                notes.done = true;
                let error = event.object("error").text("message").unwrap_or("turn.failed".into());
                if self.begun { notes.fail(&error) } else { notes.fail_unanswered(&error) }
            }
            "error" => {
                let message = event.text("message").unwrap_or("error".into());
                if message.starts_with("Reconnecting") {
                    self.begun = true;
                    // A request that was answered with an error status used nothing.
                    self.undercounted |= !message.contains("status");
                    let why = message.split_once('(').map(|(_, why)| why.trim_end_matches(')'));
                    // No failure yet, so a 429 here must not be blamed for a later stop.
                    return notes.retry(why.unwrap_or("a failed request"), None);
                }
                reroute(&message, notes);
                notes.fail(&message);
            }
            _ => {}
        }
    }

    fn read_stderr(&self, stderr: &str, notes: &mut StreamNotes) {
        for (_, reason) in stderr.lines().filter_map(|line| line.split_once("patch rejected: ")) {
            notes.deny("apply_patch", Some(reason));
        }
    }
}

impl CodexEvents {
    fn item(&mut self, item: &Object, notes: &mut StreamNotes) {
        self.begun |= item.word("type") != "error";
        match (&*item.word("type"), &*item.word("status")) {
            ("agent_message", _) => notes.transcript.message = item.word("text").into(),
            ("error", _) => reroute(&item.word("message"), notes),
            ("command_execution", "declined") => notes.deny("shell", Some(&item.word("command"))),
            ("file_change", "failed" | "declined") => {
                let path = item.list("changes").iter().find_map(|change| change.text("path"));
                notes.deny("apply_patch", path.as_deref());
            }
            (kind, _) => {
                self.undercounted |= kind.starts_with("collab") || kind.starts_with("sub");
            }
        }
    }
}

/// Reads `model rerouted: A -> B (reason)`, and the warning that explains it.
fn reroute(message: &str, notes: &mut StreamNotes) {
    if let Some(route) = message.strip_prefix("model rerouted:") {
        let served = route.split_once("->").and_then(|(_, rest)| rest.split_whitespace().next());
        notes.reroute(served.unwrap_or("an unnamed model"), Thread::Main, message);
    } else if message.contains("was routed to") {
        // Its words are fixed, so the model that they name is no evidence.
        notes.explain_fallback(message);
    }
}

/// Codex counts the cache within `input_tokens`, and reasoning within `output_tokens`.
fn tokens(counts: &Object) -> Tokens {
    let cached_input = counts.count("cached_input_tokens");
    let cache_write = counts.count("cache_write_input_tokens");
    let input =
        counts.count("input_tokens").saturating_sub(cached_input).saturating_sub(cache_write);
    let output = counts.count("output_tokens");
    Tokens { input, cached_input, cache_write, output, ..Tokens::default() }
}
