//! Gemini CLI's `--output-format stream-json`, which names the served models only at its end.

use super::{Dialect, Notes, Object, notes::usage};
use crate::model::{Evidence, Thread, Tokens, text::clip};

const MOST_TARGET: usize = 200;

#[derive(Default)]
pub(super) struct Gemini {
    /// The latest tool call: its id, and the command or path that it was for.
    call: (String, Option<String>),
}

impl Dialect for Gemini {
    fn read(&mut self, event: &Object, notes: &mut Notes) {
        match &*event.word("type") {
            "init" => {
                if let Some(model) = event.text("model") {
                    notes.see(&model, Evidence::Requested, Thread::Main);
                }
            }
            "message" if event.word("role") == "assistant" => {
                notes.say_more(&event.word("content"))
            }
            "tool_use" => {
                notes.transcript.message.clear();
                let input = event.object("parameters");
                let target = input.text("command").or_else(|| input.text("file_path"));
                let target = target.map(|target| clip(&target, MOST_TARGET));
                self.call = (event.word("tool_id").into(), target);
            }
            "tool_result" => self.tool_result(event, notes),
            "error" if event.word("severity") != "warning" => notes.fail(&event.word("message")),
            "result" => result(event, notes),
            _ => {}
        }
    }
}

impl Gemini {
    fn tool_result(&self, event: &Object, notes: &mut Notes) {
        // A tool that is denied outright is not even offered.
        let kind = event.object("error").word("type");
        if ["policy_violation", "tool_not_registered"].contains(&&*kind) {
            let id = event.word("tool_id");
            let target = self.call.1.as_deref().filter(|_| self.call.0 == id);
            notes.deny(id.split("__").next().unwrap_or_default(), target);
        }
    }
}

fn result(event: &Object, notes: &mut Notes) {
    notes.done = true;
    if event.word("status") == "error" {
        match event.object("error").text("message") {
            Some(error) => notes.fail(&error),
            None if notes.transcript.error.is_none() => notes.fail("error"),
            None => {}
        }
    }
    let Some(models) = event.object("stats").get::<Object>("models") else { return };
    notes
        .settle(models.children().map(|(model, counts)| usage(Some(model), tokens(&counts), None)));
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
    Tokens {
        cache_write_1h: 0,
        input: prompt.saturating_sub(cached_input),
        cached_input,
        cache_write: 0,
        output,
    }
}
