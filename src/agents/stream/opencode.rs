//! OpenCode's `run --format json`, which never says which model answered.

use std::time::Duration;

use super::{Cutoff, Dialect, Object, StreamNotes, notes::usage};
use crate::{
    agents::Activity,
    model::{Evidence, Thread, Tokens},
};

#[derive(Default)]
pub(super) struct OpenCodeEvents {
    dollars: f64,
    /// A reply has begun and not ended.
    in_step: bool,
    /// Some usage is missing: a subagent's, or that of a reply which broke off or gave none.
    undercounted: bool,
}

impl Dialect for OpenCodeEvents {
    fn read(&mut self, event: &Object, notes: &mut StreamNotes) {
        let part = event.object("part");
        match &*event.word("type") {
            "step_start" => {
                (notes.begun, notes.done) = (true, false);
                self.undercounted |= std::mem::replace(&mut self.in_step, true);
                notes.activity = Activity::Unknown;
                notes.transcript.message.clear();
                notes.set_complete(false);
            }
            "text" => notes.say_more(&part.word("text")),
            "tool_use" => self.tool_use(&part, notes),
            "step_finish" | "step-finish" => self.step_finish(&part, notes),
            // These two come from modelgov's plugin.
            "modelgov_tool" => {
                notes.start_using(&event.word("tool"), event.text("target").as_deref())
            }
            "modelgov_retry" => {
                let delay = event.get("delay_ms").map(Duration::from_millis);
                notes.retry(&event.text("message").unwrap_or("a failed request".into()), delay);
            }
            "error" => {
                let error = event.object("error");
                let text = error.object("data").text("message").or_else(|| error.text("message"));
                let error = text.or_else(|| error.text("name")).unwrap_or("error".into());
                if notes.begun { notes.fail(&error) } else { notes.fail_unanswered(&error) }
            }
            _ => {}
        }
    }
}

impl OpenCodeEvents {
    fn step_finish(&mut self, part: &Object, notes: &mut StreamNotes) {
        // There is no closing event: a step that calls no tool is the last.
        notes.done = !["tool-calls", "unknown"].contains(&&*part.word("reason"));
        notes.transcript.cutoff = (part.word("reason") == "length").then_some(Cutoff::Output);
        self.in_step = false;
        match part.get("tokens") {
            Some(counts) => {
                self.dollars += part.get("cost").unwrap_or(0.0);
                if let Some(sum) = notes.spend(None, tokens(&counts)) {
                    *sum = usage(None, sum.tokens, Some(self.dollars));
                }
            }
            None => self.undercounted = true,
        }
        notes.set_complete(!self.undercounted);
    }

    fn tool_use(&mut self, part: &Object, notes: &mut StreamNotes) {
        notes.activity = Activity::Unknown;
        let (tool, state) = (part.word("tool"), part.object("state"));
        let (input, error) = (state.object("input"), state.word("error"));
        if ["a rule which prevents", "rejected permission"].iter().any(|why| error.contains(why)) {
            let target = input.text("command").or_else(|| input.text("filePath"));
            notes.deny(&tool, target.as_deref());
        } else if tool == "invalid" && input.word("error").contains("unavailable tool") {
            notes.deny(&input.word("tool"), None);
        } else if tool == "task" {
            self.undercounted = true;
            let model = state.object("metadata").object("model");
            if let Some(id) = model.text("modelID") {
                let name = format!("{}/{id}", model.word("providerID"));
                notes.see(name.trim_start_matches('/'), Evidence::Requested, Thread::Subagent);
            }
        }
    }
}

fn tokens(counts: &Object) -> Tokens {
    let cache = counts.object("cache");
    Tokens {
        cache_write_1h: 0,
        input: counts.count("input"),
        cached_input: cache.count("read"),
        cache_write: cache.count("write"),
        output: counts.count("output").saturating_add(counts.count("reasoning")),
    }
}
