//! OpenAI Responses: <https://developers.openai.com/api/reference/resources/responses>.

use serde::{Deserialize, de::IgnoredAny};

use super::{
    Ask, Progress, RequestError,
    chat::{CacheDetails, tokens},
    effort,
    json::{self, Count, Found, Parts, Text, WithEffort},
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Request {
    model: Option<String>,
    max_output_tokens: Count,
    reasoning: Option<WithEffort>,
    background: Option<bool>,
    input: Parts<Item>,
    tools: Parts<Tool>,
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
    content: Parts<Item>,
    output: Parts<Item>,
    tools: Parts<Tool>,
    encrypted_content: Option<IgnoredAny>,
    reasoning: Option<WithEffort>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tool {
    r#type: String,
    execution: Option<String>,
}

impl From<Item> for Found {
    fn from(item: Item) -> Self {
        let carried = match item.r#type.as_deref() {
            // With no role either, it is a reference to a stored item.
            None => item.role.is_some(),
            Some("reasoning" | "compaction") => item.encrypted_content.is_some(),
            Some(kind) => {
                ["_text", "_call", "_output"].iter().any(|suffix| kind.ends_with(suffix))
                    && kind != "image_generation_call"
                    || matches!(
                        kind,
                        "message"
                            | "text"
                            | "refusal"
                            | "additional_tools"
                            | "configuration_update"
                    )
            }
        };
        let own = Self { effort: item.reasoning.unwrap_or_default().effort, ..<_>::default() };
        own.and(Self::open_ended(!carried)).and(item.content.0).and(item.output.0).and(item.tools.0)
    }
}

impl From<Tool> for Found {
    fn from(tool: Tool) -> Self {
        let run_by_client = tool.execution.is_some_and(|place| place == "client")
            || matches!(
                &*tool.r#type,
                "function" | "custom" | "namespace" | "local_shell" | "apply_patch"
            );
        Self::open_ended(!run_by_client)
    }
}

pub fn ask(body: &[u8]) -> Result<Ask, RequestError> {
    let request: Request = json::request(body)?;
    if request.background == Some(true) {
        return Err(RequestError::Background);
    }
    let found = request.input.0.and(request.tools.0);
    let stored = request.previous_response_id.or(request.conversation).or(request.prompt);
    Ok(Ask {
        model: request.model,
        effort: effort(found.effort.or(request.reasoning.unwrap_or_default().effort), None),
        open_ended: found.open_ended || stored.or(request.context_management).is_some(),
        max_output: request.max_output_tokens.limit(),
        choices: Some(1),
        ..Ask::default()
    })
}

/// An event, or a whole response.
#[derive(Deserialize)]
pub struct Event<'a> {
    #[serde(borrow)]
    r#type: Option<Text<'a>>,
    model: Option<Text<'a>>,
    status: Option<Text<'a>>,
    usage: Option<Usage>,
    response: Option<Box<Event<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Usage {
    input_tokens: Count,
    input_tokens_details: Option<CacheDetails>,
    output_tokens: Count,
    total_tokens: Count,
}

pub fn read(event: Event, progress: &mut Progress) {
    progress.name(event.model);
    if let Some(Usage { input_tokens, input_tokens_details, output_tokens, total_tokens }) =
        event.usage
    {
        progress.tokens = tokens(input_tokens, input_tokens_details, output_tokens, total_tokens);
        let status = event.status.as_ref().map(Text::as_ref);
        progress.counted = input_tokens.0.and(output_tokens.0).is_some()
            && !matches!(status, Some("queued" | "in_progress"));
    }
    if let Some(response) = event.response {
        read(*response, progress);
    }
    match event.r#type.as_ref().map(Text::as_ref) {
        Some("response.completed" | "response.incomplete" | "response.failed") => {
            progress.ended = true;
        }
        Some("error") => progress.fail(),
        _ => {}
    }
}
