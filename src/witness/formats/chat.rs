//! OpenAI Chat Completions: <https://developers.openai.com/api/reference/resources/chat>.

use serde::{Deserialize, de::IgnoredAny};

use super::{
    Ask, Progress, RequestError, disjoint, effort,
    json::{self, Count, Found, Parts, Text, WithEffort},
};
use crate::model::Tokens;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Request {
    model: Option<String>,
    max_completion_tokens: Count,
    max_tokens: Count,
    n: Option<Count>,
    reasoning_effort: Option<String>,
    /// Where OpenRouter takes the effort.
    reasoning: Option<WithEffort>,
    messages: Parts<Message>,
    tools: Parts<Typed>,
    web_search_options: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    content: Parts<Typed>,
    audio: Option<IgnoredAny>,
}

/// A tool, or a part of a message.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Typed {
    r#type: String,
}

impl From<Message> for Found {
    fn from(message: Message) -> Self {
        Self::open_ended(message.audio.is_some()).and(message.content.0)
    }
}

impl From<Typed> for Found {
    fn from(part: Typed) -> Self {
        Self::open_ended(!matches!(&*part.r#type, "text" | "refusal" | "function" | "custom"))
    }
}

pub fn ask(body: &[u8]) -> Result<Ask, RequestError> {
    let request: Request = json::request(body)?;
    let level = request.reasoning_effort.or(request.reasoning.unwrap_or_default().effort);
    Ok(Ask {
        model: request.model,
        effort: effort(level, None),
        open_ended: request.messages.0.and(request.tools.0).open_ended
            || request.web_search_options.is_some(),
        max_output: request.max_completion_tokens.limit().max(request.max_tokens.limit()),
        choices: request.n.map_or(Some(1), Count::limit),
        ..Ask::default()
    })
}

/// A chunk, or a whole completion.
#[derive(Deserialize)]
pub struct Event<'a> {
    #[serde(borrow)]
    model: Option<Text<'a>>,
    choices: Option<Vec<Choice>>,
    usage: Option<Usage>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Choice {
    finish_reason: Option<IgnoredAny>,
    /// Only a whole completion has one.
    message: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Usage {
    prompt_tokens: Count,
    prompt_tokens_details: Option<CacheDetails>,
    completion_tokens: Count,
    total_tokens: Count,
}

/// The parts of the input's count that a cache took.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CacheDetails {
    cached_tokens: Count,
    cache_write_tokens: Count,
}

/// Usage as both of OpenAI's APIs give it.
pub fn tokens(input: Count, cache: Option<CacheDetails>, output: Count, total: Count) -> Tokens {
    let cache = cache.unwrap_or_default();
    // OpenAI counts reasoning as output. Some compatible servers put it in the total alone.
    let output = output.or_zero().max(total.or_zero().saturating_sub(input.or_zero()));
    disjoint(input.or_zero(), cache.cached_tokens.0, cache.cache_write_tokens.0, output)
}

pub fn read(event: Event, progress: &mut Progress) {
    progress.name(event.model);
    let choices = event.choices.unwrap_or_default();
    progress.stopped |=
        choices.iter().any(|choice| choice.finish_reason.or(choice.message).is_some());
    if let Some(usage) = event.usage {
        let Usage { prompt_tokens: input, completion_tokens: output, .. } = usage;
        progress.tokens = tokens(input, usage.prompt_tokens_details, output, usage.total_tokens);
        // Some servers put a running count on every chunk.
        progress.counted =
            input.0.and(output.0).is_some() && (progress.stopped || choices.is_empty());
    }
    if event.error.is_some() {
        progress.fail();
    }
}
