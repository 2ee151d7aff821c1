//! Amazon Bedrock's own formats: Converse, and InvokeModel around a body that is not read.
//! <https://docs.aws.amazon.com/bedrock/latest/APIReference/API_runtime_Converse.html>
//!
//! The model is in the request's path, and a reply does not name it.

use serde::{Deserialize, de::IgnoredAny};

use super::{
    anthropic,
    json::{Count, Length, Text},
    progress::{Output, Progress, Written, service},
    request::{self, Ask, CacheControl, Contents, Many, Reasoning, RequestError, effort},
};
use crate::model::{Service, Tokens};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Request {
    system: Many<Block>,
    messages: Many<Block>,
    tool_config: Many<Block>,
    inference_config: Option<Inference>,
    output_config: Option<Reasoning>,
    additional_model_request_fields: Option<ModelFields>,
    /// They fill in a stored prompt.
    prompt_variables: Option<IgnoredAny>,
    service_tier: Option<Tier>,
    performance_config: Option<Performance>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Inference {
    max_tokens: Count,
}

/// What is passed to the model in its maker's words.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ModelFields {
    output_config: Option<Reasoning>,
    reasoning_effort: Option<String>,
    thinking: Option<serde_json::Value>,
    /// The tools that Anthropic defines have no place in `toolConfig`.
    tools: Many<anthropic::Tool>,
    fallbacks: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Tier {
    r#type: Option<String>,
}

#[derive(Deserialize)]
struct Performance {
    latency: Option<String>,
}

/// A message, a block of one, the list of tools, or a tool.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Block {
    content: Many<Block>,
    tool_result: Many<Block>,
    tools: Many<Block>,
    #[serde(alias = "document", alias = "video", alias = "audio")]
    image: Option<Length>,
    cache_point: Many<CacheControl>,
    system_tool: Option<IgnoredAny>,
}

impl From<Block> for Contents {
    fn from(block: Block) -> Self {
        block.image.map(Self::medium).unwrap_or_default()
            + block.content.0
            + block.tool_result.0
            + block.tools.0
            + block.cache_point.0
            + Self::provider_tools(block.system_tool.is_some())
    }
}

fn service_of(tier: Option<Tier>, performance: Option<Performance>) -> Service {
    match performance.and_then(|it| it.latency).as_deref() {
        None | Some("standard") => service(tier.and_then(|it| it.r#type)),
        Some(_) => Service::Other,
    }
}

pub fn ask(body: &[u8]) -> Result<Ask, RequestError> {
    let request: Request = request::parse(body)?;
    let fields = request.additional_model_request_fields.unwrap_or_default();
    if fields.fallbacks.is_some() {
        return Err(RequestError::UnseenFallback);
    }
    let level = |config: Option<Reasoning>| config?.effort;
    let level = level(request.output_config).or(level(fields.output_config));
    let budget = fields.thinking.and_then(|it| it["budget_tokens"].as_i64());
    let is_stored = request.prompt_variables.is_some();
    Ok(Ask {
        model: None,
        effort: effort(level.or(fields.reasoning_effort), budget.map(|it| ("budget_tokens", it))),
        service: service_of(request.service_tier, request.performance_config),
        contents: request.system.0
            + request.messages.0
            + request.tool_config.0
            + fields.tools.0
            + Contents::open_ended(is_stored),
        max_output: request.inference_config.unwrap_or_default().max_tokens.limit(),
        choices: Some(1),
    })
}

/// An event of Converse, or a whole reply. No two kinds of event share a key.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Event<'a> {
    output: Written<Answer>,
    delta: Written<Answer>,
    usage: Option<Usage>,
    #[serde(borrow)]
    trace: Option<Trace<'a>>,
    service_tier: Option<Tier>,
    performance_config: Option<Performance>,
    error: Option<IgnoredAny>,
}

/// A message, a block of one, or a piece of a block.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Answer {
    message: Written<Answer>,
    content: Written<Answer>,
    text: Length,
    tool_use: Length,
    reasoning_content: Length,
}

impl From<Answer> for Output {
    fn from(answer: Answer) -> Self {
        Self::of([answer.text, answer.tool_use, answer.reasoning_content])
            + answer.message.0
            + answer.content.0
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Trace<'a> {
    #[serde(borrow)]
    prompt_router: Option<Router<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Router<'a> {
    #[serde(borrow)]
    invoked_model_id: Option<Text<'a>>,
}

/// Its counts are disjoint. InvokeModel's have the longer names.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Usage {
    #[serde(alias = "inputTokenCount")]
    input_tokens: Count,
    #[serde(alias = "outputTokenCount")]
    output_tokens: Count,
    // Converse may give these under both names.
    cache_read_input_tokens: Count,
    cache_read_input_token_count: Count,
    cache_write_input_tokens: Count,
    cache_write_input_token_count: Count,
    cache_details: Option<Vec<CacheDetail>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CacheDetail {
    ttl: String,
    input_tokens: Count,
}

impl Usage {
    /// Usage comes last.
    fn read(self, progress: &mut Progress) {
        let either = |one: Count, other: Count| one.or_zero().max(other.or_zero());
        progress.tokens = Tokens {
            input: self.input_tokens.or_zero(),
            cached_input: either(self.cache_read_input_tokens, self.cache_read_input_token_count),
            cache_write: either(self.cache_write_input_tokens, self.cache_write_input_token_count),
            cache_write_1h: 0,
            output: self.output_tokens.or_zero(),
        };
        progress.written_for_an_hour = self.cache_details.map(|details| {
            let hourly = details.iter().filter(|detail| detail.ttl == "1h");
            hourly.fold(0, |sum: u64, detail| sum.saturating_add(detail.input_tokens.or_zero()))
        });
        (progress.counted, progress.ended) = (self.output_tokens.0.is_some(), true);
    }
}

pub fn read(event: Event, progress: &mut Progress) {
    if event.error.is_some() {
        return progress.fail();
    }
    progress.answers();
    progress.name(event.trace.and_then(|trace| trace.prompt_router?.invoked_model_id));
    progress.output = progress.output + event.output.0 + event.delta.0;
    if let Some(usage) = event.usage {
        progress.service = service_of(event.service_tier, event.performance_config);
        usage.read(progress);
    }
}

/// A request of InvokeModel in a format of the model's own, of which nothing is known.
pub fn ask_unread() -> Ask {
    Ask { contents: Contents::open_ended(true), choices: Some(1), ..Ask::default() }
}

/// What Bedrock adds to an event in any model's own format.
#[derive(Deserialize)]
pub struct Invoked {
    #[serde(rename = "amazon-bedrock-invocationMetrics")]
    metrics: Option<Usage>,
    error: Option<IgnoredAny>,
}

/// All `length` bytes of the event are taken for output, which only an estimate rests on.
pub fn read_invoked(event: Invoked, length: usize, progress: &mut Progress) {
    if event.error.is_some() {
        return progress.fail();
    }
    progress.answers();
    progress.output.bytes += length as u64;
    if let Some(metrics) = event.metrics {
        metrics.read(progress);
    }
}
