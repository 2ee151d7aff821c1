//! Anthropic Messages: <https://platform.claude.com/docs/en/api/messages>.

use serde::{Deserialize, de::IgnoredAny};

use super::{
    Ask, Progress, RequestError, effort,
    json::{self, Count, Found, Parts, Text, WithEffort},
};
use crate::model::Tokens;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Request {
    model: Option<String>,
    max_tokens: Count,
    output_config: Option<WithEffort>,
    thinking: Option<Thinking>,
    messages: Parts<Message>,
    tools: Parts<Tool>,
    thread: Parts<Setting>,
    context_management: Option<ContextManagement>,
    container: Option<IgnoredAny>,
    fallbacks: Option<IgnoredAny>,
    mcp_servers: Option<Vec<IgnoredAny>>,
}

#[derive(Deserialize)]
struct Thinking {
    budget_tokens: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    content: Parts<Block>,
    output_config: Option<WithEffort>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Block {
    r#type: String,
    content: Parts<Block>,
}

#[derive(Deserialize)]
struct Tool {
    r#type: Option<String>,
    model: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContextManagement {
    edits: Parts<Setting>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Setting {
    r#type: String,
}

impl From<Message> for Found {
    fn from(message: Message) -> Self {
        Self { effort: message.output_config.unwrap_or_default().effort, ..message.content.0 }
    }
}

impl From<Block> for Found {
    fn from(block: Block) -> Self {
        let textual = matches!(
            &*block.r#type,
            "text"
                | "thinking"
                | "redacted_thinking"
                | "tool_use"
                | "tool_result"
                | "tool_reference"
                | "search_result"
                | "compaction"
        );
        Self::open_ended(!textual).and(block.content.0)
    }
}

impl From<Tool> for Found {
    fn from(tool: Tool) -> Self {
        let providers_own = tool.r#type.is_some_and(|kind| kind != "custom");
        Self { tool_model: tool.model, ..Self::open_ended(providers_own) }
    }
}

impl From<Setting> for Found {
    fn from(setting: Setting) -> Self {
        // Starting a thread, and clearing old content, add nothing to the request.
        Self::open_ended(setting.r#type != "create" && !setting.r#type.starts_with("clear_"))
    }
}

pub fn ask(body: &[u8]) -> Result<Ask, RequestError> {
    let request: Request = json::request(body)?;
    let edits = request.context_management.unwrap_or_default().edits;
    let found = request.messages.0.and(request.tools.0).and(request.thread.0).and(edits.0);
    if found.tool_model.is_some() && found.tool_model != request.model {
        return Err(RequestError::SecondModel);
    }
    let level = found.effort.or(request.output_config.unwrap_or_default().effort);
    let budget = request.thinking.and_then(|thinking| thinking.budget_tokens);
    Ok(Ask {
        model: request.model,
        effort: effort(level, budget.map(|tokens| ("budget_tokens", tokens))),
        open_ended: found.open_ended
            || request.container.or(request.fallbacks).is_some()
            || request.mcp_servers.is_some_and(|servers| !servers.is_empty()),
        max_output: request.max_tokens.limit(),
        choices: Some(1),
        ..Ask::default()
    })
}

/// An event, or a whole message.
#[derive(Deserialize)]
pub struct Event<'a> {
    #[serde(borrow)]
    r#type: Option<Text<'a>>,
    model: Option<Text<'a>>,
    usage: Option<Usage>,
    message: Option<Box<Event<'a>>>,
    content_block: Option<Handover>,
}

/// A `fallback` block comes before the first word of the model that takes over.
#[derive(Deserialize)]
struct Handover {
    to: Option<Successor>,
}

#[derive(Deserialize)]
struct Successor {
    model: Option<String>,
}

/// Its counts are disjoint already, and cumulative over a stream.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Usage {
    input_tokens: Count,
    cache_read_input_tokens: Count,
    cache_creation_input_tokens: Count,
    output_tokens: Count,
    /// Each turn on the provider's side. The counts above leave some out, such as compaction.
    iterations: Option<Vec<Usage>>,
    model: Option<String>,
}

impl Usage {
    fn over(&self, earlier: Tokens) -> Tokens {
        Tokens {
            cache_write_1h: 0,
            input: self.input_tokens.limit().unwrap_or(earlier.input),
            cached_input: self.cache_read_input_tokens.limit().unwrap_or(earlier.cached_input),
            cache_write: self.cache_creation_input_tokens.limit().unwrap_or(earlier.cache_write),
            output: self.output_tokens.limit().unwrap_or(earlier.output),
        }
    }
}

pub fn read(event: Event, progress: &mut Progress) {
    progress.name(event.model);
    progress.name(event.content_block.and_then(|block| block.to?.model));
    if let Some(usage) = event.usage {
        progress.tokens = usage.over(progress.tokens);
        progress.counted = usage.output_tokens.0.is_some();
        let mut turns = Tokens::default();
        for turn in usage.iterations.iter().flatten() {
            progress.name(turn.model.as_ref());
            turns += turn.over(Tokens::default());
        }
        if turns.total() > progress.tokens.total() {
            progress.tokens = turns;
        }
    }
    if let Some(opening) = event.message {
        read(*opening, progress);
        progress.counted = false;
    }
    match event.r#type.as_ref().map(Text::as_ref) {
        Some("message_stop") => progress.ended = true,
        Some("error") => progress.fail(),
        _ => {}
    }
}
