//! OpenAI Responses: <https://developers.openai.com/api/reference/resources/responses>.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use super::{
    json::{Count, Length, Text},
    openai_usage::Usage,
    progress::{Output, Progress, Written, service},
    request::{self, Ask, Contents, Many, Reasoning, RequestError},
};
use crate::vendors::SERVED_MODEL_HEADERS;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Request {
    model: Option<String>,
    max_output_tokens: Count,
    reasoning: Option<Reasoning>,
    service_tier: Option<String>,
    background: Option<bool>,
    input: Many<Item>,
    tools: Many<Tool>,
    previous_response_id: Option<IgnoredAny>,
    conversation: Option<IgnoredAny>,
    prompt: Option<IgnoredAny>,
    context_management: Option<IgnoredAny>,
}

/// An input item, or a part of one.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Item {
    r#type: Option<String>,
    role: Option<IgnoredAny>,
    content: Many<Item>,
    output: Many<Item>,
    tools: Many<Tool>,
    encrypted_content: Option<IgnoredAny>,
    reasoning: Option<Reasoning>,
    image_url: Length,
    file_data: Length,
    input_audio: Length,
    result: Length,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tool {
    r#type: String,
    execution: Option<String>,
    environment: Many<ShellEnvironment>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ShellEnvironment {
    r#type: String,
}

impl From<Item> for Contents {
    fn from(item: Item) -> Self {
        let own = match item.r#type.as_deref() {
            // With no role either, it is a reference to a stored item.
            None => Self::open_ended(item.role.is_none()),
            Some("input_image" | "computer_screenshot") => Self::medium(item.image_url),
            Some("input_file") => Self::medium(item.file_data),
            Some("input_audio") => Self::medium(item.input_audio),
            Some("image_generation_call") => Self::medium(item.result),
            Some("reasoning" | "compaction" | "context_compaction" | "encrypted_content") => {
                Self::open_ended(item.encrypted_content.is_none())
            }
            // The provider writes the instructions to summarise.
            Some("compaction_trigger") => Self::predefined_tool(),
            Some(
                "message"
                | "agent_message"
                | "text"
                | "refusal"
                | "additional_tools"
                | "configuration_update",
            ) => Self::default(),
            Some(kind) => Self::open_ended(
                !["_text", "_call", "_output"].iter().any(|suffix| kind.ends_with(suffix)),
            ),
        };
        let effort = item.reasoning.unwrap_or_default().effort;
        Self { effort, ..own } + item.content.0 + item.output.0 + item.tools.0
    }
}

impl From<Tool> for Contents {
    fn from(tool: Tool) -> Self {
        match &*tool.r#type {
            "function" | "custom" | "namespace" => Self::default(),
            "local_shell" | "apply_patch" | "computer" | "computer_use_preview" => {
                Self::predefined_tool()
            }
            "shell" => Self::predefined_tool() + tool.environment.0,
            _ => Self::provider_tools(tool.execution.as_deref() != Some("client")),
        }
    }
}

impl From<ShellEnvironment> for Contents {
    fn from(environment: ShellEnvironment) -> Self {
        Self::provider_tools(environment.r#type != "local")
    }
}

pub fn ask(body: &[u8]) -> Result<Ask, RequestError> {
    let request: Request = request::parse(body)?;
    if request.background == Some(true) {
        return Err(RequestError::Background);
    }
    let stored = request.previous_response_id.or(request.conversation).or(request.prompt);
    let mut contents = request.input.0
        + request.tools.0
        + Contents::open_ended(stored.or(request.context_management).is_some());
    let mut reasoning = request.reasoning.unwrap_or_default();
    let level = contents.effort.take().or(reasoning.effort.take());
    Ok(Ask {
        model: request.model,
        effort: reasoning.effort_at(level),
        service: service(request.service_tier),
        contents,
        max_output: request.max_output_tokens.limit(),
        choices: Some(1),
    })
}

/// An event, or a whole response.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Event<'a> {
    #[serde(borrow)]
    r#type: Option<Text<'a>>,
    model: Option<Text<'a>>,
    status: Option<Text<'a>>,
    service_tier: Option<Text<'a>>,
    usage: Option<Box<Usage>>,
    response: Option<Box<Event<'a>>>,
    /// OpenAI can tell of a reroute here, in a copy of a header.
    headers: Option<Value>,
    delta: Length,
    item: Written<OutputItem<'a>>,
    output: Written<OutputItem<'a>>,
    error: Option<IgnoredAny>,
}

/// An item of a response, or a part of one.
#[derive(Default, Deserialize)]
#[serde(default)]
struct OutputItem<'a> {
    #[serde(borrow)]
    r#type: Option<Text<'a>>,
    text: Length,
    arguments: Length,
    input: Length,
    content: Written<OutputItem<'a>>,
    summary: Written<OutputItem<'a>>,
    action: Written<Action<'a>>,
}

/// What a `web_search_call` did. Opening a page, or looking in one, is not billed as a search.
#[derive(Deserialize)]
struct Action<'a> {
    #[serde(borrow)]
    r#type: Option<Text<'a>>,
}

impl From<OutputItem<'_>> for Output {
    fn from(item: OutputItem) -> Self {
        let kind = item.r#type.as_ref().map_or("", Text::as_ref);
        let only_browses = item.action.0.unmeasured;
        let own = Self {
            searches: (kind == "web_search_call" && !only_browses).into(),
            unmeasured: kind == "reasoning" || kind.ends_with("_call"),
            ..Self::of([item.text, item.arguments, item.input])
        };
        own + item.content.0 + item.summary.0
    }
}

impl From<Action<'_>> for Output {
    fn from(action: Action) -> Self {
        let unmeasured = action.r#type.is_some_and(|kind| kind.as_ref() != "search");
        Self { unmeasured, ..Self::default() }
    }
}

pub fn read(event: Event, progress: &mut Progress) {
    let [kind, status] = [&event.r#type, &event.status].map(|it| it.as_ref().map(Text::as_ref));
    progress.has_events |= kind != Some("keepalive");
    progress.name(event.model);
    for (name, value) in event.headers.iter().filter_map(Value::as_object).flatten() {
        if SERVED_MODEL_HEADERS.iter().any(|known| known.eq_ignore_ascii_case(name)) {
            progress.name(value.as_str().or(value[0].as_str()));
        }
    }
    progress.name_service(event.service_tier);
    // An item repeats its deltas, and a whole response its items.
    let item = event.item.0;
    let searches = if kind == Some("response.output_item.done") { item.searches } else { 0 };
    let streamed = progress.output + Output { searches, ..Output::of([event.delta]) };
    progress.output = streamed.max(Output { searches, ..item }).max(event.output.0);
    if let Some(usage) = event.usage {
        progress.counted =
            usage.read(progress) && !matches!(status, Some("queued" | "in_progress"));
    }
    if let Some(response) = event.response {
        read(*response, progress);
    }
    match kind {
        Some("response.completed" | "response.incomplete") => progress.ended = true,
        Some("response.failed" | "error") => progress.fail(),
        None if event.error.is_some() => progress.fail(),
        _ => {}
    }
}
