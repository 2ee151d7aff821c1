//! Gemini `generateContent`: <https://ai.google.dev/api/generate-content>.
//!
//! The model is in the request's path, and a request's keys may be in either of two cases.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};

use super::{
    Ask, Progress, RequestError, disjoint, effort,
    json::{self, Count, Found, Parts, Text},
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Request {
    contents: Parts<Part>,
    tools: Parts<Tool>,
    #[serde(alias = "generationConfig")]
    generation_config: Option<Config>,
    #[serde(alias = "cachedContent")]
    cached_content: Option<IgnoredAny>,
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
    parts: Parts<Part>,
    #[serde(alias = "functionResponse")]
    function_response: Parts<Part>,
    #[serde(alias = "inlineData")]
    inline_data: Option<IgnoredAny>,
    #[serde(alias = "fileData")]
    file_data: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tool {
    #[serde(alias = "functionDeclarations")]
    function_declarations: Parts<Function>,
    /// Every other key is a tool that runs on the provider's side.
    #[serde(flatten)]
    others: BTreeMap<String, Option<IgnoredAny>>,
}

#[derive(Deserialize)]
struct Function {
    name: Option<String>,
}

impl From<Part> for Found {
    fn from(part: Part) -> Self {
        let media = part.inline_data.or(part.file_data).is_some();
        Self::open_ended(media).and(part.parts.0).and(part.function_response.0)
    }
}

impl From<Tool> for Found {
    fn from(tool: Tool) -> Self {
        Self::open_ended(tool.others.values().any(Option::is_some))
            .and(tool.function_declarations.0)
    }
}

impl From<Function> for Found {
    fn from(function: Function) -> Self {
        Self { delegated: function.name.as_deref() == Some("complete_task"), ..Self::default() }
    }
}

pub fn ask(body: &[u8]) -> Result<Ask, RequestError> {
    let request: Request = json::request(body)?;
    let config = request.generation_config.unwrap_or_default();
    let thinking = config.thinking_config.unwrap_or_default();
    let level = thinking.thinking_level.map(|level| level.to_lowercase());
    let level = level.filter(|level| level != "thinking_level_unspecified");
    let found = request.contents.0.and(request.tools.0);
    Ok(Ask {
        model: None,
        effort: effort(level, thinking.thinking_budget.map(|tokens| ("thinkingBudget", tokens))),
        open_ended: found.open_ended || request.cached_content.is_some(),
        max_output: config.max_output_tokens.limit(),
        choices: config.candidate_count.map_or(Some(1), Count::limit),
        delegated: found.delegated,
    })
}

/// A chunk, or a whole response. A stream has no last event: it just ends.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event<'a> {
    #[serde(borrow)]
    model_version: Option<Text<'a>>,
    candidates: Option<Vec<Ending>>,
    prompt_feedback: Option<Ending>,
    usage_metadata: Option<Usage>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Ending {
    #[serde(rename = "finishReason", alias = "blockReason")]
    reason: Option<IgnoredAny>,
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
}

pub fn read(event: Event, progress: &mut Progress) {
    progress.name(event.model_version);
    let mut endings = event.candidates.iter().flatten().chain(&event.prompt_feedback);
    progress.stopped |= endings.any(|ending| ending.reason.is_some());
    if let Some(usage) = event.usage_metadata.filter(|usage| usage.prompt_token_count.0.is_some()) {
        let sum = |one: Count, other: Count| one.or_zero().saturating_add(other.or_zero());
        let prompt = sum(usage.prompt_token_count, usage.tool_use_prompt_token_count);
        let output = sum(usage.candidates_token_count, usage.thoughts_token_count);
        progress.tokens = disjoint(prompt, usage.cached_content_token_count.0, None, output);
        progress.counted = progress.stopped;
    }
    if event.error.is_some() {
        progress.fail();
    }
}
