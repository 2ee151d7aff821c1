//! Anthropic Messages: <https://platform.claude.com/docs/en/api/messages>.

use serde::{Deserialize, de::IgnoredAny};

use super::{
    json::{Count, Length, Text},
    openai_usage::{Lifetimes, ServerToolUse},
    progress::{Output, Progress, Written, service},
    request::{self, Ask, CacheControl, Contents, Many, Reasoning, RequestError, effort},
};
use crate::model::{Service, Tokens};

/// The most tokens in the definitions of a set of tools, such as the browser's.
const TOOLSET_TOKENS: u64 = 16_384;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Request {
    model: Option<String>,
    max_tokens: Count,
    output_config: Option<Reasoning>,
    thinking: Option<Thinking>,
    speed: Option<String>,
    cache_control: Many<CacheControl>,
    system: Many<Block>,
    messages: Many<Message>,
    tools: Many<Tool>,
    thread: Many<Setting>,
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
    content: Many<Block>,
    output_config: Option<Reasoning>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Block {
    r#type: String,
    content: Many<Block>,
    source: Many<Source>,
    cache_control: Many<CacheControl>,
}

/// Where an image or a document comes from.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Source {
    r#type: String,
    data: Length,
    content: Many<Block>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Tool {
    r#type: Option<String>,
    model: Option<String>,
    cache_control: Many<CacheControl>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContextManagement {
    edits: Many<Setting>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Setting {
    r#type: String,
}

impl From<Message> for Contents {
    fn from(message: Message) -> Self {
        Self { effort: message.output_config.unwrap_or_default().effort, ..message.content.0 }
    }
}

impl From<Block> for Contents {
    fn from(block: Block) -> Self {
        let known = matches!(
            &*block.r#type,
            "text"
                | "image"
                | "document"
                | "thinking"
                | "redacted_thinking"
                | "tool_use"
                | "tool_result"
                | "tool_reference"
                | "search_result"
                | "compaction"
        );
        Self::open_ended(!known) + block.content.0 + block.source.0 + block.cache_control.0
    }
}

impl From<Source> for Contents {
    fn from(source: Source) -> Self {
        match &*source.r#type {
            "text" | "content" => source.content.0,
            _ => Self::medium(source.data),
        }
    }
}

impl From<Tool> for Contents {
    fn from(tool: Tool) -> Self {
        let kind = tool.r#type.as_deref().unwrap_or("custom");
        let own = match kind.trim_end_matches(|it: char| it.is_ascii_digit() || it == '_') {
            "custom" => Self::default(),
            "bash" | "text_editor" | "computer" | "memory" | "wait" => Self::predefined_tool(),
            "computer_toolset" | "browser_toolset" => {
                Self { implied_tokens: TOOLSET_TOKENS, ..Self::default() }
            }
            _ => Self::provider_tools(true),
        };
        Self { tool_models: Vec::from_iter(tool.model), ..own + tool.cache_control.0 }
    }
}

impl From<Setting> for Contents {
    fn from(setting: Setting) -> Self {
        // Starting a thread, and clearing old content, add nothing to the request.
        Self::open_ended(setting.r#type != "create" && !setting.r#type.starts_with("clear_"))
    }
}

pub fn ask(body: &[u8]) -> Result<Ask, RequestError> {
    let request: Request = request::parse(body)?;
    let mut contents = request.cache_control.0
        + request.system.0
        + request.messages.0
        + request.tools.0
        + request.thread.0
        + request.context_management.unwrap_or_default().edits.0
        + Contents::open_ended(request.container.or(request.fallbacks).is_some())
        + Contents::provider_tools(request.mcp_servers.is_some_and(|all| !all.is_empty()));
    let level = contents.effort.take().or(request.output_config.unwrap_or_default().effort);
    let budget = request.thinking.and_then(|thinking| thinking.budget_tokens);
    Ok(Ask {
        model: request.model,
        effort: effort(level, budget.map(|tokens| ("budget_tokens", tokens))),
        service: speed(request.speed.as_deref()).unwrap_or_default(),
        contents,
        max_output: request.max_tokens.limit(),
        choices: Some(1),
    })
}

/// The service that a `speed` stands for, unless it is the ordinary one.
fn speed(name: Option<&str>) -> Option<Service> {
    match name? {
        "standard" => None,
        "fast" => Some(Service::Fast),
        _ => Some(Service::Other),
    }
}

/// An event, or a whole message.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Event<'a> {
    #[serde(borrow)]
    r#type: Option<Text<'a>>,
    model: Option<Text<'a>>,
    usage: Option<Box<Usage>>,
    message: Option<Box<Event<'a>>>,
    content: Written<ReplyBlock<'a>>,
    content_block: Option<ReplyBlock<'a>>,
    delta: Written<ReplyBlock<'a>>,
    error: Option<IgnoredAny>,
}

/// A block of a reply, or a piece of one.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ReplyBlock<'a> {
    #[serde(borrow)]
    r#type: Option<Text<'a>>,
    name: Option<Text<'a>>,
    text: Length,
    thinking: Length,
    input: Length,
    partial_json: Length,
    /// A `fallback` block comes before the first word of the model that takes over.
    to: Option<Successor>,
}

#[derive(Deserialize)]
struct Successor {
    model: Option<String>,
}

impl From<ReplyBlock<'_>> for Output {
    fn from(block: ReplyBlock) -> Self {
        let [kind, name] = [&block.r#type, &block.name].map(|it| it.as_ref().map(Text::as_ref));
        Self {
            searches: ((kind, name) == (Some("server_tool_use"), Some("web_search"))).into(),
            unmeasured: matches!(kind, Some("thinking" | "redacted_thinking" | "tool_use")),
            ..Self::of([block.text, block.thinking, block.input, block.partial_json])
        }
    }
}

/// Its counts are disjoint already, and cumulative over a stream.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Usage {
    input_tokens: Count,
    cache_read_input_tokens: Count,
    cache_creation_input_tokens: Count,
    /// A stream gives this in its first event only.
    cache_creation: Option<Lifetimes>,
    output_tokens: Count,
    server_tool_use: Option<ServerToolUse>,
    service_tier: Option<String>,
    speed: Option<String>,
    /// Each turn on the provider's side. The counts above leave some out, such as compaction.
    iterations: Option<Vec<Usage>>,
    model: Option<String>,
}

impl Usage {
    fn over(&self, earlier: Tokens) -> Tokens {
        Tokens {
            input: self.input_tokens.limit().unwrap_or(earlier.input),
            cached_input: self.cache_read_input_tokens.limit().unwrap_or(earlier.cached_input),
            cache_write: self.cache_creation_input_tokens.limit().unwrap_or(earlier.cache_write),
            cache_write_1h: 0,
            output: self.output_tokens.limit().unwrap_or(earlier.output),
        }
    }

    fn written_for_an_hour(&self) -> Option<u64> {
        self.cache_creation.as_ref()?.ephemeral_1h_input_tokens.0
    }

    fn read(&self, progress: &mut Progress) {
        progress.tokens = self.over(progress.tokens);
        progress.counted = self.output_tokens.0.is_some();
        let (mut turns, mut for_an_hour) = (Tokens::default(), None);
        for turn in self.iterations.iter().flatten() {
            progress.name(turn.model.as_ref());
            turns += turn.over(Tokens::default());
            if let Some(written) = turn.written_for_an_hour() {
                for_an_hour = Some(written.saturating_add(for_an_hour.unwrap_or(0)));
            }
        }
        if turns.total() > progress.tokens.total() {
            progress.tokens = turns;
        }
        progress.written_for_an_hour =
            progress.written_for_an_hour.max(self.written_for_an_hour()).max(for_an_hour);
        if let Some(tools) = &self.server_tool_use {
            progress.searches = tools.web_search_requests.or_zero();
        }
        match speed(self.speed.as_deref()) {
            Some(speed) => progress.service = speed,
            // A later event may repeat the tier and not the speed.
            None if progress.service == Service::Standard => {
                progress.service = service(self.service_tier.as_ref());
            }
            None => {}
        }
    }
}

pub fn read(event: Event, progress: &mut Progress) {
    let kind = event.r#type.as_ref().map(Text::as_ref);
    progress.has_events |= kind != Some("ping");
    progress.name(event.model);
    progress.output = progress.output + event.content.0 + event.delta.0;
    if let Some(mut block) = event.content_block {
        progress.name(block.to.take().and_then(|successor| successor.model));
        progress.output = progress.output + block.into();
    }
    if let Some(usage) = event.usage {
        usage.read(progress);
    }
    if let Some(opening) = event.message {
        read(*opening, progress);
        progress.counted = false;
    }
    progress.ended |= kind == Some("message_stop");
    if kind == Some("error") || event.error.is_some() {
        progress.fail();
    }
}
