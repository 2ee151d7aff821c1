//! Gemini `generateContent`: <https://ai.google.dev/api/generate-content>.
//!
//! The model is in the request's path, and a request's keys may be in either of two cases.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};

use super::{
    json::{Count, Length, Text},
    progress::{Output, Progress, Written, disjoint, service},
    request::{self, Ask, Contents, Many, RequestError, effort},
};
use crate::model::Tokens;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Request {
    contents: Many<Part>,
    tools: Many<Tool>,
    #[serde(alias = "generationConfig")]
    generation_config: Option<Config>,
    #[serde(alias = "cachedContent")]
    cached_content: Option<IgnoredAny>,
    #[serde(alias = "serviceTier")]
    service_tier: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    /// Thinking draws on it too.
    #[serde(alias = "maxOutputTokens")]
    max_output_tokens: Count,
    #[serde(alias = "candidateCount")]
    candidate_count: Option<Count>,
    #[serde(alias = "thinkingConfig")]
    thinking_config: Option<Thinking>,
}

#[derive(Default, Deserialize)]
struct Thinking {
    #[serde(alias = "thinkingLevel")]
    thinking_level: Option<String>,
    #[serde(alias = "thinkingBudget")]
    thinking_budget: Option<i64>,
}

/// A turn, a part of one, or a function's response.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Part {
    parts: Many<Part>,
    #[serde(alias = "functionResponse")]
    function_response: Many<Part>,
    #[serde(alias = "inlineData")]
    inline_data: Option<Length>,
    #[serde(alias = "fileData")]
    file_data: Option<Length>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tool {
    #[serde(alias = "functionDeclarations")]
    function_declarations: Many<Function>,
    /// Every other key is a tool that runs on the provider's side.
    #[serde(flatten)]
    others: BTreeMap<String, Option<IgnoredAny>>,
}

#[derive(Deserialize)]
struct Function {
    name: Option<String>,
}

impl From<Part> for Contents {
    fn from(part: Part) -> Self {
        let medium = part.inline_data.or(part.file_data).map(Self::medium);
        medium.unwrap_or_default() + part.parts.0 + part.function_response.0
    }
}

impl From<Tool> for Contents {
    fn from(tool: Tool) -> Self {
        Self::provider_tools(tool.others.values().any(Option::is_some))
            + tool.function_declarations.0
    }
}

impl From<Function> for Contents {
    fn from(function: Function) -> Self {
        Self { delegated: function.name.as_deref() == Some("complete_task"), ..Self::default() }
    }
}

pub fn ask(body: &[u8]) -> Result<Ask, RequestError> {
    request::parse(body).map(ask_of)
}

/// Code Assist's request: one of Gemini's, with the model beside it.
#[derive(Deserialize)]
struct Envelope {
    model: Option<String>,
    request: Request,
}

pub fn ask_enveloped(body: &[u8]) -> Result<Ask, RequestError> {
    let Envelope { model, request } = request::parse(body)?;
    Ok(Ask { model, ..ask_of(request) })
}

fn ask_of(request: Request) -> Ask {
    let config = request.generation_config.unwrap_or_default();
    let thinking = config.thinking_config.unwrap_or_default();
    let level = thinking.thinking_level.map(|level| level.to_lowercase());
    let level = level.filter(|level| level != "thinking_level_unspecified");
    Ask {
        model: None,
        effort: effort(level, thinking.thinking_budget.map(|tokens| ("thinkingBudget", tokens))),
        service: service(request.service_tier),
        contents: request.contents.0
            + request.tools.0
            + Contents::open_ended(request.cached_content.is_some()),
        max_output: config.max_output_tokens.limit(),
        choices: config.candidate_count.map_or(Some(1), Count::limit),
    }
}

/// A chunk, or a whole response. A stream has no last event: it just ends.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event<'a> {
    #[serde(borrow)]
    model_version: Option<Text<'a>>,
    candidates: Option<Vec<Candidate>>,
    prompt_feedback: Option<Candidate>,
    usage_metadata: Option<Usage>,
    error: Option<IgnoredAny>,
}

/// An answer, or the reason that the prompt gets none.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Candidate {
    #[serde(alias = "blockReason")]
    finish_reason: Option<IgnoredAny>,
    content: Written<Answer>,
    grounding_metadata: Option<Grounding>,
}

/// A candidate's content, or a part of it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Answer {
    parts: Written<Answer>,
    text: Length,
    function_call: Length,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Grounding {
    web_search_queries: Option<Vec<IgnoredAny>>,
}

impl From<Answer> for Output {
    fn from(answer: Answer) -> Self {
        Self::of([answer.text, answer.function_call]) + answer.parts.0
    }
}

/// The prompt's count includes the cache's. Thoughts and tools' prompts stand apart.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Usage {
    prompt_token_count: Count,
    cached_content_token_count: Count,
    tool_use_prompt_token_count: Count,
    candidates_token_count: Count,
    thoughts_token_count: Count,
    service_tier: Option<String>,
    /// Vertex AI's name for the tier.
    traffic_type: Option<String>,
}

pub fn read(event: Event, progress: &mut Progress) {
    progress.has_events = true;
    progress.name(event.model_version);
    for candidate in event.candidates.into_iter().flatten().chain(event.prompt_feedback) {
        progress.stopped |= candidate.finish_reason.is_some();
        progress.output = progress.output + candidate.content.0;
        let queries = candidate.grounding_metadata.and_then(|it| it.web_search_queries);
        progress.searches = progress.searches.max(queries.unwrap_or_default().len() as u64);
    }
    if let Some(usage) = event.usage_metadata.filter(|usage| usage.prompt_token_count.0.is_some()) {
        let sum = |one: Count, other: Count| one.or_zero().saturating_add(other.or_zero());
        let prompt = sum(usage.prompt_token_count, usage.tool_use_prompt_token_count);
        let output = sum(usage.candidates_token_count, usage.thoughts_token_count);
        let cached = usage.cached_content_token_count.or_zero();
        // An early chunk may not say how much of the prompt was cached, and so not what it costs.
        let is_unsplit = !progress.stopped && cached == 0 && prompt >= Tokens::SHORTEST_CACHED;
        progress.tokens = disjoint(if is_unsplit { 0 } else { prompt }, cached, 0, output);
        progress.name_service(usage.service_tier.or(usage.traffic_type));
        progress.counted = progress.stopped;
    }
    if event.error.is_some() {
        progress.fail();
    }
}

/// An event of Code Assist.
#[derive(Deserialize)]
pub struct Enveloped<'a> {
    #[serde(borrow)]
    response: Option<Event<'a>>,
    error: Option<IgnoredAny>,
}

pub fn read_enveloped(event: Enveloped, progress: &mut Progress) {
    if let Some(response) = event.response {
        read(response, progress);
    }
    if event.error.is_some() {
        progress.fail();
    }
}
