//! Claude Code's `--output-format stream-json`.

use std::collections::{BTreeSet, VecDeque};

use jiff::Timestamp;

use super::{
    Dialect, Notes, Object,
    notes::{is_usage_limit, total, usage},
};
use crate::model::{Evidence, Thread, Tokens, text::clip};

/// A message's events follow each other, but those of parallel subagents interleave.
const RECENT_MESSAGES: usize = 64;
const MOST_TASKS: usize = 1024;
const MOST_ID: usize = 200;

#[derive(Default)]
pub(super) struct Claude {
    /// The latest messages' ids, and what is counted for each.
    recent: VecDeque<(String, Tokens)>,
    /// The subagents at work.
    tasks: BTreeSet<String>,
}

impl Dialect for Claude {
    fn read(&mut self, event: &Object, notes: &mut Notes) {
        match &*event.word("type") {
            "system" => self.system(event, notes),
            "assistant" => self.assistant(event, notes),
            "user" => withheld_tools(event, notes),
            "rate_limit_event" => {
                let limit = event.object("rate_limit_info");
                let resumes = limit.get("resetsAt").and_then(|at| Timestamp::from_second(at).ok());
                let rejected = limit.word("status") == "rejected" && !limit.flag("isUsingOverage");
                notes.limited = rejected.then_some(resumes);
            }
            "result" => {
                result(event, notes);
                totals(event, notes);
                notes.done = self.tasks.is_empty();
            }
            _ => {}
        }
    }
}

impl Claude {
    fn system(&mut self, event: &Object, notes: &mut Notes) {
        let task = || clip(&event.word("task_id"), MOST_ID);
        match &*event.word("subtype") {
            "init" => {
                notes.done = false;
                let version = event.text("claude_code_version");
                notes.transcript.version = version.map(|version| clip(&version, MOST_ID));
                if let Some(model) = event.text("model") {
                    notes.see(&model, Evidence::Requested, thread(event));
                }
            }
            "model_fallback" | "model_refusal_fallback" => {
                let model = event.text("fallback_model").unwrap_or("an unnamed model".into());
                let reason = event.text("content").unwrap_or_else(|| event.word("subtype"));
                notes.reroute(&model, thread(event), &reason);
            }
            // A server that the agent left running is no reason to wait.
            "task_started" if event.word("task_type") == "local_bash" => {}
            "task_started" if self.tasks.len() < MOST_TASKS => _ = self.tasks.insert(task()),
            "task_notification" => drop(self.tasks.remove(&task())),
            _ => {}
        }
    }

    fn assistant(&mut self, event: &Object, notes: &mut Notes) {
        let (message, thread) = (event.object("message"), thread(event));
        let model = message.text("model");
        if model.as_deref() == Some("<synthetic>") {
            if thread == Thread::Main {
                let text = message.list("content").iter().find_map(|block| block.text("text"));
                notes.fail(&text.unwrap_or("an error that it did not describe".into()));
            }
            return;
        }
        notes.done = false;
        if thread == Thread::Main {
            notes.transcript.error = None;
        }
        if let Some(counts) = message.get("usage") {
            notes.spend(model.as_deref(), self.uncounted(&message.word("id"), tokens(&counts)));
        }
        if let Some(model) = model {
            notes.see(&model, Evidence::Tool, thread);
        }
    }

    /// Each block of a message is an event that repeats the message's usage so far.
    fn uncounted(&mut self, id: &str, now: Tokens) -> Tokens {
        let Some((_, counted)) = self.recent.iter_mut().find(|(seen, _)| seen == id) else {
            if (1..MOST_ID).contains(&id.len()) {
                self.recent.truncate(RECENT_MESSAGES - 1);
                self.recent.push_front((id.into(), now));
            }
            return now;
        };
        let more = Tokens {
            cache_write_1h: 0,
            input: now.input.saturating_sub(counted.input),
            cached_input: now.cached_input.saturating_sub(counted.cached_input),
            cache_write: now.cache_write.saturating_sub(counted.cache_write),
            output: now.output.saturating_sub(counted.output),
        };
        *counted += more;
        more
    }
}

fn thread(event: &Object) -> Thread {
    if event.text("parent_tool_use_id").is_some() { Thread::Subagent } else { Thread::Main }
}

/// A tool that is denied outright is not offered, so a call to it is missing from the denials.
fn withheld_tools(event: &Object, notes: &mut Notes) {
    for block in event.object("message").list("content").iter().filter(|it| it.flag("is_error")) {
        if let Some((_, rest)) = block.word("content").split_once("No such tool available: ") {
            notes.deny(rest.split(['.', '<', ' ']).next().unwrap_or_default(), None);
        }
    }
}

fn result(event: &Object, notes: &mut Notes) {
    let (text, subtype) = (event.word("result"), event.word("subtype"));
    notes.transcript.out_of_budget = subtype == "error_max_budget_usd";
    let failed = event.flag("is_error") || subtype.starts_with("error");
    if failed || (!notes.was_answered() && is_usage_limit(&text)) {
        let errors = event.get::<Vec<String>>("errors").unwrap_or_default().join("\n");
        match [&*text, &errors].into_iter().find(|text| !text.is_empty()) {
            Some(error) => notes.fail(error),
            None if notes.transcript.error.is_none() => notes.fail(&format!("error: {subtype}")),
            None => {}
        }
    } else {
        notes.transcript.message = text.into();
    }
    for denial in event.list("permission_denials") {
        let input = denial.object("tool_input");
        let target = ["command", "file_path", "url"].into_iter().find_map(|key| input.text(key));
        notes.deny(&denial.word("tool_name"), target.as_deref());
    }
}

/// `modelUsage` has the names that were asked for, so it can show drift and never a match.
/// It is the only trace of a call that has no event, such as a hook's.
fn totals(event: &Object, notes: &mut Notes) {
    let by_model = event.object("modelUsage");
    let models = by_model.children().map(|(model, counts)| {
        let tokens = Tokens {
            cache_write_1h: 0,
            input: counts.count("inputTokens"),
            cached_input: counts.count("cacheReadInputTokens"),
            cache_write: counts.count("cacheCreationInputTokens"),
            output: counts.count("outputTokens"),
        };
        usage(Some(model), tokens, counts.get("costUSD"))
    });
    let mut models: Vec<_> = models.collect();
    if total(&models) == 0 {
        let Some(counts) = event.get("usage") else { return };
        models = vec![usage(None, tokens(&counts), event.get("total_cost_usd"))];
    }
    // After a crash the totals are zeroed.
    if total(&models) > 0 || notes.tokens() == 0 {
        notes.settle(models.clone());
    }
    for model in models.into_iter().filter(|it| it.tokens.total() > 0).filter_map(|it| it.model) {
        notes.see(&model.raw, Evidence::Requested, Thread::Unattributed);
    }
}

fn tokens(counts: &Object) -> Tokens {
    Tokens {
        cache_write_1h: 0,
        input: counts.count("input_tokens"),
        cached_input: counts.count("cache_read_input_tokens"),
        cache_write: counts.count("cache_creation_input_tokens"),
        output: counts.count("output_tokens"),
    }
}
