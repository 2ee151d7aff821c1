//! Codex's `exec --json`, which names a model only when it was rerouted.

use super::{Dialect, Notes, Object};
use crate::model::{Thread, Tokens};

#[derive(Default)]
pub(super) struct Codex {
    /// Subagents' usage is missing from the totals.
    delegated: bool,
    /// A model has answered, or may have before its stream broke.
    begun: bool,
}

impl Dialect for Codex {
    fn read(&mut self, event: &Object, notes: &mut Notes) {
        match &*event.word("type") {
            "turn.started" => notes.done = false,
            "item.started" | "item.completed" => self.item(&event.object("item"), notes),
            "turn.completed" => {
                (self.begun, notes.done) = (true, true);
                // Errors along the way were retried.
                notes.transcript.error = None;
                if let Some(counts) = event.get("usage") {
                    notes.spend(None, tokens(&counts));
                    notes.set_complete(!self.delegated);
                }
            }
            "turn.failed" => {
                notes.done = true;
                let error = event.object("error").text("message").unwrap_or("turn.failed".into());
                if self.begun { notes.fail(&error) } else { notes.fail_unanswered(&error) }
            }
            "error" => {
                let message = event.text("message").unwrap_or("error".into());
                self.begun |= message.starts_with("Reconnecting");
                reroute(&message, notes);
                notes.fail(&message);
            }
            _ => {}
        }
    }

    fn read_stderr(&self, stderr: &str, notes: &mut Notes) {
        for (_, reason) in stderr.lines().filter_map(|line| line.split_once("patch rejected: ")) {
            notes.deny("apply_patch", Some(reason));
        }
    }
}

impl Codex {
    fn item(&mut self, item: &Object, notes: &mut Notes) {
        self.begun |= item.word("type") != "error";
        match (&*item.word("type"), &*item.word("status")) {
            ("agent_message", _) => notes.transcript.message = item.word("text").into(),
            ("error", _) => reroute(&item.word("message"), notes),
            ("command_execution", "declined") => notes.deny("shell", Some(&item.word("command"))),
            ("file_change", "failed" | "declined") => {
                let path = item.list("changes").iter().find_map(|change| change.text("path"));
                notes.deny("apply_patch", path.as_deref());
            }
            (kind, _) => self.delegated |= kind.starts_with("collab") || kind.starts_with("sub"),
        }
    }
}

/// Reads `model rerouted: A -> B (reason)`.
fn reroute(message: &str, notes: &mut Notes) {
    if let Some(route) = message.strip_prefix("model rerouted:") {
        let served = route.split_once("->").and_then(|(_, rest)| rest.split_whitespace().next());
        notes.reroute(served.unwrap_or("an unnamed model"), Thread::Main, message);
    }
}

/// Codex counts the cache within `input_tokens`, and reasoning within `output_tokens`.
fn tokens(counts: &Object) -> Tokens {
    let cached_input = counts.count("cached_input_tokens");
    let cache_write = counts.count("cache_write_input_tokens");
    let input =
        counts.count("input_tokens").saturating_sub(cached_input).saturating_sub(cache_write);
    Tokens {
        cache_write_1h: 0,
        input,
        cached_input,
        cache_write,
        output: counts.count("output_tokens"),
    }
}
