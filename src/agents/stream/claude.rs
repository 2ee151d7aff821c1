//! Claude Code's `--output-format stream-json`.

use std::{
    borrow::Cow,
    collections::{BTreeSet, VecDeque},
    time::Duration,
};

use jiff::Timestamp;

use super::{
    Cutoff, Dialect, Object, StreamNotes,
    findings::MOST_MODELS,
    notes::{total, usage},
    usage_limit::is_usage_limit,
};
use crate::{
    agents::Activity,
    gate::ModelUsage,
    model::{Evidence, Name, Service, Thread, Tokens, text::clip},
};

/// A message's events follow each other, but those of parallel subagents interleave.
const RECENT_MESSAGES: usize = 64;
const MOST_TASKS: usize = 1024;
const MOST_ID: usize = 200;

#[derive(Default)]
pub(super) struct ClaudeEvents {
    /// The latest messages' ids, and what is counted for each.
    recent: VecDeque<(String, Tokens)>,
    /// The subagents at work.
    tasks: BTreeSet<String>,
    /// What replies showed of each model's rates, which the totals may leave out.
    from_replies: Vec<ModelUsage>,
}

impl Dialect for ClaudeEvents {
    fn read(&mut self, event: &Object, notes: &mut StreamNotes) {
        match &*event.word("type") {
            "system" => self.system(event, notes),
            "assistant" => self.assistant(event, notes),
            "user" => {
                notes.activity = Activity::Unknown;
                withheld_tools(event, notes);
            }
            "rate_limit_event" => {
                let limit = event.object("rate_limit_info");
                let resumes = limit.get("resetsAt").and_then(|at| Timestamp::from_second(at).ok());
                let rejected = limit.word("status") == "rejected" && !limit.flag("isUsingOverage");
                notes.limited = rejected.then_some(resumes);
            }
            "result" => {
                result(event, notes);
                self.totals(event, notes);
                notes.done = self.tasks.is_empty();
            }
            _ => {}
        }
    }
}

impl ClaudeEvents {
    fn system(&mut self, event: &Object, notes: &mut StreamNotes) {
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
            "api_retry" => {
                let status = event.get::<u16>("error_status").map(|status| status.to_string());
                let delay = event.get("retry_delay_ms").map(|ms: f64| ms as u64);
                let after = status.unwrap_or("a failed request".into());
                notes.retry(&after, delay.map(Duration::from_millis));
            }
            // A server that the agent left running is no reason to wait.
            "task_started" if event.word("task_type") == "local_bash" => {}
            "task_started" if self.tasks.len() < MOST_TASKS => _ = self.tasks.insert(task()),
            "task_notification" => drop(self.tasks.remove(&task())),
            _ => {}
        }
    }

    fn assistant(&mut self, event: &Object, notes: &mut StreamNotes) {
        let (message, thread) = (event.object("message"), thread(event));
        let model = message.text("model");
        if model.as_deref() == Some("<synthetic>") {
            if thread == Thread::Main {
                let text = message.list("content").iter().find_map(|block| block.text("text"));
                notes.fail(&text.unwrap_or("an error that it did not describe".into()));
            }
            return;
        }
        (notes.begun, notes.done) = (true, false);
        if thread == Thread::Main {
            // It has gone on after whatever stopped it.
            (notes.transcript.error, notes.transcript.cutoff) = (None, None);
        }
        notes.activity = Activity::Unknown;
        for block in message.list("content") {
            match &*block.word("type") {
                "tool_use" => {
                    let input = block.object("input");
                    notes.start_using(&block.word("name"), target(&input).as_deref());
                }
                // A result that a limit brought on has no text of its own.
                "text" if thread == Thread::Main => {
                    notes.transcript.message = block.word("text").into();
                }
                _ => {}
            }
        }
        if let Some(counts) = message.get("usage") {
            let more = self.uncounted(&message.word("id"), tokens(&counts));
            if let Some(sum) = notes.spend(model.as_deref(), more) {
                sum.service = service(&counts).unwrap_or(sum.service);
                self.remember(sum);
            }
        }
        if let Some(model) = model {
            notes.see(&model, Evidence::Tool, thread);
        }
    }

    fn remember(&mut self, sum: &ModelUsage) {
        if sum.service != Service::Standard || sum.tokens.cache_write_1h > 0 {
            self.from_replies.retain(|earlier| earlier.model != sum.model);
            self.from_replies.truncate(MOST_MODELS);
            self.from_replies.push(sum.clone());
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
        let more = now.combine(*counted, u64::saturating_sub);
        *counted += more;
        more
    }

    /// `modelUsage` has the names that were asked for, so it can show drift and never a match.
    /// It is the only trace of a call that has no event, such as a hook's.
    fn totals(&self, event: &Object, notes: &mut StreamNotes) {
        let by_model = event.object("modelUsage");
        let models = by_model.children().map(|(model, counts)| self.model_total(model, &counts));
        let mut models: Vec<_> = models.collect();
        if total(&models) == 0 {
            let Some(counts) = event.get::<Object>("usage") else { return };
            models = vec![ModelUsage {
                searches: counts.object("server_tool_use").count("web_search_requests"),
                service: service(&counts).unwrap_or_default(),
                ..usage(None, tokens(&counts), event.get("total_cost_usd"))
            }];
        }
        // After a crash the totals are zeroed.
        if total(&models) > 0 || notes.tokens() == 0 {
            notes.settle(models.clone());
        }
        let used = models.into_iter().filter(|it| it.tokens.total() > 0);
        for model in used.filter_map(|it| it.model) {
            notes.see(&model.raw, Evidence::Requested, Thread::Unattributed);
        }
    }

    fn model_total(&self, model: &str, counts: &Object) -> ModelUsage {
        let asked = Name::new(model);
        let is_same = |sum: &&ModelUsage| sum.model.as_ref().is_some_and(|it| asked.covers(it));
        let replies = self.from_replies.iter().find(is_same).cloned().unwrap_or_default();
        let written = counts.count("cacheCreationInputTokens");
        // Older releases do not split the writes in their totals.
        let for_an_hour = counts.get("cacheCreationEphemeral1hInputTokens");
        let cache_write_1h = for_an_hour.unwrap_or(replies.tokens.cache_write_1h).min(written);
        let tokens = Tokens {
            input: counts.count("inputTokens"),
            cached_input: counts.count("cacheReadInputTokens"),
            cache_write: written - cache_write_1h,
            cache_write_1h,
            output: counts.count("outputTokens"),
        };
        ModelUsage {
            searches: counts.count("webSearchRequests"),
            service: replies.service,
            ..usage(Some(model), tokens, counts.get("costUSD"))
        }
    }
}

fn thread(event: &Object) -> Thread {
    if event.text("parent_tool_use_id").is_some() { Thread::Subagent } else { Thread::Main }
}

/// A tool that is denied outright is not offered, so a call to it is missing from the denials.
fn withheld_tools(event: &Object, notes: &mut StreamNotes) {
    for block in event.object("message").list("content").iter().filter(|it| it.flag("is_error")) {
        if let Some((_, rest)) = block.word("content").split_once("No such tool available: ") {
            notes.deny(rest.split(['.', '<', ' ']).next().unwrap_or_default(), None);
        }
    }
}

fn result(event: &Object, notes: &mut StreamNotes) {
    let (text, subtype) = (event.word("result"), event.word("subtype"));
    notes.transcript.out_of_budget = subtype == "error_max_budget_usd";
    if subtype == "error_max_turns" {
        notes.transcript.cutoff = Some(Cutoff::Turns);
    }
    // It gives up on a 429 only after its retries, or when the wait would be long.
    if event.count("api_error_status") == 429 || event.word("api_error") == "usage_limit_reached" {
        notes.limited.get_or_insert(None);
    }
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
        notes.deny(&denial.word("tool_name"), target(&input).as_deref());
    }
}

fn target<'a>(input: &Object<'a>) -> Option<Cow<'a, str>> {
    ["command", "file_path", "url"].into_iter().find_map(|key| input.text(key))
}

fn tokens(counts: &Object) -> Tokens {
    let cache_write_1h = counts.object("cache_creation").count("ephemeral_1h_input_tokens");
    Tokens {
        input: counts.count("input_tokens"),
        cached_input: counts.count("cache_read_input_tokens"),
        cache_write: counts.count("cache_creation_input_tokens").saturating_sub(cache_write_1h),
        cache_write_1h,
        output: counts.count("output_tokens"),
    }
}

/// The service that a reply names, unless it is the standard one.
fn service(counts: &Object) -> Option<Service> {
    match (&*counts.word("speed"), &*counts.word("service_tier")) {
        ("fast", _) => Some(Service::Fast),
        ("" | "standard", "" | "standard") => None,
        ("" | "standard", "priority") => Some(Service::Priority),
        ("" | "standard", "batch") => Some(Service::Discounted),
        _ => Some(Service::Other),
    }
}
