//! OpenAI Chat Completions: <https://developers.openai.com/api/reference/resources/chat>.

use serde::{Deserialize, de::IgnoredAny};

use super::{
    json::{Count, Length, Text},
    openai_usage::Usage,
    progress::{Output, Progress, Written, service},
    request::{self, Ask, CacheControl, Contents, Many, Reasoning, RequestError},
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Request {
    model: Option<String>,
    max_completion_tokens: Count,
    max_tokens: Count,
    n: Option<Count>,
    reasoning_effort: Option<String>,
    /// Where OpenRouter takes the effort.
    reasoning: Option<Reasoning>,
    service_tier: Option<String>,
    cache_control: Many<CacheControl>,
    messages: Many<Message>,
    tools: Many<Tool>,
    web_search_options: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    content: Many<Part>,
    /// An earlier spoken reply, by its id.
    audio: Option<IgnoredAny>,
    cache_control: Many<CacheControl>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Part {
    r#type: String,
    image_url: Length,
    input_audio: Length,
    video_url: Length,
    file: Length,
    cache_control: Many<CacheControl>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tool {
    r#type: String,
    cache_control: Many<CacheControl>,
}

impl From<Message> for Contents {
    fn from(message: Message) -> Self {
        let audio = message.audio.map(|_| Self::medium(Length(0))).unwrap_or_default();
        audio + message.content.0 + message.cache_control.0
    }
}

impl From<Part> for Contents {
    fn from(part: Part) -> Self {
        let own = match &*part.r#type {
            "text" | "refusal" => Self::default(),
            "image_url" => Self::medium(part.image_url),
            "input_audio" => Self::medium(part.input_audio),
            "video_url" => Self::medium(part.video_url),
            "file" => Self::medium(part.file),
            _ => Self::open_ended(true),
        };
        own + part.cache_control.0
    }
}

impl From<Tool> for Contents {
    fn from(tool: Tool) -> Self {
        Self::provider_tools(!matches!(&*tool.r#type, "function" | "custom")) + tool.cache_control.0
    }
}

pub fn ask(body: &[u8]) -> Result<Ask, RequestError> {
    let request: Request = request::parse(body)?;
    let mut reasoning = request.reasoning.unwrap_or_default();
    let level = request.reasoning_effort.or(reasoning.effort.take());
    Ok(Ask {
        model: request.model,
        effort: reasoning.effort_at(level),
        service: service(request.service_tier),
        contents: request.cache_control.0
            + request.messages.0
            + request.tools.0
            + Contents::provider_tools(request.web_search_options.is_some()),
        max_output: request.max_completion_tokens.limit().max(request.max_tokens.limit()),
        choices: request.n.map_or(Some(1), Count::limit),
    })
}

/// A chunk, or a whole completion.
#[derive(Deserialize)]
pub struct Event<'a> {
    #[serde(borrow)]
    model: Option<Text<'a>>,
    service_tier: Option<Text<'a>>,
    choices: Option<Vec<Choice>>,
    usage: Option<Box<Usage>>,
    x_groq: Option<Groq>,
    error: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Choice {
    finish_reason: Option<IgnoredAny>,
    delta: Written<Answer>,
    /// Only a whole completion has one.
    message: Option<Written<Answer>>,
    /// Where Moonshot puts a stream's usage.
    usage: Option<Box<Usage>>,
}

/// Where Groq puts a stream's usage.
#[derive(Deserialize)]
struct Groq {
    usage: Option<Box<Usage>>,
}

/// A message, a piece of one, or a tool call within it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    content: Length,
    refusal: Length,
    reasoning: Length,
    reasoning_content: Length,
    tool_calls: Written<Answer>,
    function: Written<Answer>,
    custom: Written<Answer>,
    arguments: Length,
    input: Length,
}

impl From<Answer> for Output {
    fn from(answer: Answer) -> Self {
        // Some servers give the same reasoning under both names.
        let reasoning = Length(answer.reasoning.0.max(answer.reasoning_content.0));
        Self::of([answer.content, answer.refusal, reasoning, answer.arguments, answer.input])
            + answer.tool_calls.0
            + answer.function.0
            + answer.custom.0
    }
}

pub fn read(event: Event, progress: &mut Progress) {
    progress.has_events = true;
    progress.name(event.model);
    progress.name_service(event.service_tier);
    let choices = event.choices.unwrap_or_default();
    let only_usage = choices.is_empty();
    let (mut usage, earlier) = (event.usage, progress.output);
    for choice in choices {
        progress.stopped |= choice.finish_reason.is_some() || choice.message.is_some();
        progress.output = progress.output + choice.delta.0 + choice.message.unwrap_or_default().0;
        usage = usage.or(choice.usage);
    }
    // A count that more output follows was not the last.
    progress.counted &= progress.output == earlier;
    if let Some(usage) = usage.or_else(|| event.x_groq?.usage) {
        // Some servers put a running count on every chunk.
        progress.counted = usage.read(progress) && (progress.stopped || only_usage);
    }
    if event.error.is_some() {
        progress.fail();
    }
}
