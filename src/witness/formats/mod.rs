//! Where each API keeps its model, its effort and its usage.

mod anthropic;
mod chat;
mod gemini;
mod json;
mod responses;

use strum::VariantArray;

use crate::{
    gate::{Effort, Intent, Settlement},
    model::{Name, Thread, Tokens, WireFormat},
};

/// Tokens that a provider adds to a request's own: chat templates, and instructions on tool use.
const PREAMBLE: u64 = 1024;

/// An API whose requests and replies the witness can read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, VariantArray)]
pub enum Api {
    /// Anthropic Messages.
    Messages,
    /// OpenAI Responses.
    Responses,
    /// OpenAI's compaction of a Responses conversation. Its reply has no field for a model.
    Compaction,
    /// OpenAI Chat Completions.
    Chat,
    /// Gemini `generateContent`.
    Gemini,
}

/// What a request's body asks for.
#[derive(Default)]
struct Ask {
    model: Option<String>,
    effort: Effort,
    /// It can be billed for input that its size does not bound: stored or fetched content, media,
    /// or further turns on the provider's side.
    open_ended: bool,
    /// The output allowed to each choice.
    max_output: Option<u64>,
    /// Absent if it is not a count.
    choices: Option<u64>,
    /// It offers the tool with which a subagent of Gemini CLI reports back.
    delegated: bool,
}

/// Why a request is not passed on. It never quotes the request.
#[derive(Debug, thiserror::Error)]
pub(super) enum RequestError {
    #[error("the body is not a JSON object in UTF-8")]
    NotAnObject,
    #[error("the body has a {0}, and servers differ on which one counts")]
    Duplicate(String),
    #[error("the body is not a request of this API (line {0}, column {1})")]
    Malformed(usize, usize),
    #[error("the request names no model")]
    NoModel,
    #[error(
        "a background response is made after its request has ended, out of the witness's sight"
    )]
    Background,
    #[error("a tool in the request runs a second model, whose work could not be held back")]
    SecondModel,
}

/// What a reply has said so far.
#[derive(Debug, Default)]
pub(super) struct Progress {
    /// The different models that it has named, in order.
    pub models: Vec<String>,
    /// The client need read no further.
    pub ended: bool,
    /// How many events have come, leaving out the mark that ends a stream.
    pub events: u64,
    /// How many of them were errors.
    pub errors: u64,
    tokens: Tokens,
    /// The model has stopped writing.
    stopped: bool,
    /// `tokens` is the provider's final count.
    counted: bool,
}

impl Api {
    /// Reads a request. `addressed` is the model in its path, if the API puts it there.
    pub(super) fn intent(
        self,
        body: &[u8],
        addressed: Option<&str>,
        thread: Option<Thread>,
    ) -> Result<Intent, RequestError> {
        let (format, ask) = match self {
            Self::Messages => (WireFormat::Anthropic, anthropic::ask(body)?),
            Self::Responses | Self::Compaction => (WireFormat::OpenAi, responses::ask(body)?),
            Self::Chat => (WireFormat::OpenAi, chat::ask(body)?),
            Self::Gemini => (WireFormat::Gemini, gemini::ask(body)?),
        };
        let model = addressed.or(ask.model.as_deref()).filter(|model| !model.trim().is_empty());
        let max_output_tokens = ask.max_output.zip(ask.choices).map(|(a, b)| a.saturating_mul(b));
        // A price's `max_output_tokens` bounds one choice, so it cannot stand in for several.
        let bounded = !ask.open_ended && (max_output_tokens.is_some() || ask.choices == Some(1));
        Ok(Intent {
            text_bytes: 0,
            media: 0,
            service: Default::default(),
            provider_tools: false,
            caches_for_an_hour: false,
            format,
            model: Name::new(model.ok_or(RequestError::NoModel)?),
            effort: ask.effort,
            thread: thread.unwrap_or(if ask.delegated { Thread::Subagent } else { Thread::Main }),
            // No token is shorter than a byte.
            max_input_tokens: bounded.then_some(body.len() as u64 + PREAMBLE),
            max_output_tokens,
        })
    }

    /// Reads one event of a stream, or a whole reply.
    pub(super) fn read(self, event: &[u8], progress: &mut Progress) -> serde_json::Result<()> {
        if self == Self::Chat && event.starts_with(b"[DONE]") {
            progress.ended = true;
            return Ok(());
        }
        progress.events += 1;
        match self {
            Self::Messages => anthropic::read(serde_json::from_slice(event)?, progress),
            Self::Responses | Self::Compaction => {
                responses::read(serde_json::from_slice(event)?, progress)
            }
            Self::Chat => chat::read(serde_json::from_slice(event)?, progress),
            Self::Gemini => gemini::read(serde_json::from_slice(event)?, progress),
        }
        Ok(())
    }
}

impl Progress {
    /// How many different models one reply may name.
    pub const MOST_MODELS: usize = 8;

    pub fn name(&mut self, model: Option<impl AsRef<str>>) {
        // Azure's first chunk has an empty name.
        let Some(model) = model.as_ref().map(AsRef::as_ref).filter(|model| !model.is_empty())
        else {
            return;
        };
        if self.models.len() <= Self::MOST_MODELS && !self.models.iter().any(|seen| seen == model) {
            self.models.push(model.into());
        }
    }

    /// The reply is an error from here on, and no count will follow.
    fn fail(&mut self) {
        (self.ended, self.counted) = (true, false);
        self.errors += 1;
    }

    pub fn settlement(&self) -> Settlement {
        // A server that does not count says 0, and no answer is free.
        if self.ended && self.counted && self.tokens.total() > 0 {
            Settlement::Complete(self.tokens.into())
        } else {
            Settlement::Partial(self.tokens.into())
        }
    }
}

/// Counts in which `prompt` includes the tokens read from a cache and written to one.
fn disjoint(prompt: u64, cached: Option<u64>, written: Option<u64>, output: u64) -> Tokens {
    let (cached_input, cache_write) = (cached.unwrap_or(0), written.unwrap_or(0));
    let input = prompt.saturating_sub(cached_input).saturating_sub(cache_write);
    Tokens { cache_write_1h: 0, input, cached_input, cache_write, output }
}

/// A named effort, or else a budget of thinking tokens under the API's own `key` for it.
fn effort(level: Option<String>, budget: Option<(&str, i64)>) -> Effort {
    match (level, budget) {
        (Some(level), _) => Effort::Level(level.chars().take(64).collect()),
        (None, Some((key, tokens))) => Effort::Other(format!("{key}={tokens}")),
        (None, None) => Effort::Unset,
    }
}
