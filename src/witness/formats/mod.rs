//! Body formats: where each API keeps its model, its effort and its usage.
//!
//! Nothing here knows a host, a path, a header or how a stream is framed.

mod anthropic;
mod bedrock;
mod chat;
mod embeddings;
mod gemini;
mod json;
mod openai_usage;
mod progress;
mod request;
mod responses;

pub(super) use progress::{Progress, service};
pub(super) use request::{RequestError, without_surrogates};
use strum::VariantArray;

use crate::{
    gate::Intent,
    model::{Thread, WireFormat},
    vendors,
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
    /// The web search that Codex asks OpenAI for. Its reply has neither a model nor usage.
    Search,
    /// OpenAI Chat Completions.
    Chat,
    /// Gemini `generateContent`.
    Gemini,
    /// The same, in Code Assist's envelope.
    CodeAssist,
    /// Bedrock's Converse.
    Converse,
    /// Bedrock's InvokeModel, around a format of the model's own.
    Invoke,
    /// OpenAI's embeddings.
    Embeddings,
    /// The embeddings of Gemini, Vertex AI and Bedrock, whose replies have no field for a model.
    UnnamedEmbeddings,
}

impl Api {
    /// Reads a request. `addressed` is the model in its path, if the API puts it there.
    pub(super) fn intent(
        self,
        format: WireFormat,
        body: &[u8],
        addressed: Option<&str>,
        thread: Option<Thread>,
    ) -> Result<Intent, RequestError> {
        let length = body.len() as u64;
        let mut ask = match self {
            Self::Messages => anthropic::ask(body)?,
            Self::Responses | Self::Compaction | Self::Search => responses::ask(body)?,
            Self::Chat => chat::ask(body)?,
            Self::Gemini => gemini::ask(body)?,
            Self::CodeAssist => gemini::ask_enveloped(body)?,
            Self::Converse => bedrock::ask(body)?,
            Self::Invoke => bedrock::ask_unread(),
            Self::Embeddings | Self::UnnamedEmbeddings => embeddings::ask(body)?,
        };
        ask.contents.provider_tools |= self == Self::Search;
        let contents = ask.contents;
        let model = addressed.or(ask.model.as_deref()).filter(|model| !model.trim().is_empty());
        if contents.tool_models.iter().any(|its_own| Some(&**its_own) != model) {
            return Err(RequestError::SecondModel);
        }
        let max_output_tokens = ask.max_output.zip(ask.choices).map(|(a, b)| a.saturating_mul(b));
        // A price's `max_output_tokens` bounds one choice, so it cannot stand in for several.
        let bounded =
            contents.is_bounded() && (max_output_tokens.is_some() || ask.choices == Some(1));
        let usual_thread = if contents.delegated { Thread::Subagent } else { Thread::Main };
        Ok(Intent {
            effort: ask.effort,
            thread: thread.unwrap_or(usual_thread),
            // No token is shorter than a byte.
            max_input_tokens: bounded.then_some(length + PREAMBLE + contents.implied_tokens),
            max_output_tokens,
            text_bytes: length.saturating_sub(contents.media_bytes),
            media: contents.media,
            service: ask.service,
            provider_tools: contents.provider_tools,
            caches_for_an_hour: contents.caches_for_an_hour,
            ..Intent::new(format, vendors::name(model.ok_or(RequestError::NoModel)?))
        })
    }

    /// Whether its replies have a field for the model.
    pub(super) fn names_its_model(self) -> bool {
        !matches!(self, Self::Compaction | Self::Search)
    }

    /// Whether only a request's path names the model, and its reply does not.
    pub(super) fn is_named_by_path(self) -> bool {
        matches!(self, Self::Converse | Self::Invoke | Self::UnnamedEmbeddings)
    }

    /// The API that a request with this body speaks. An ARN does not say whose model it leads to.
    pub(super) fn with_body(self, body: &[u8]) -> Self {
        let is_claudes = || memchr::memmem::find(body, b"\"anthropic_version\"").is_some();
        if self == Self::Invoke && is_claudes() { Self::Messages } else { self }
    }

    /// Reads one event of a stream, or a whole reply.
    pub(super) fn read(self, event: &[u8], progress: &mut Progress) -> serde_json::Result<()> {
        match self {
            // Gateways end a Responses stream with this mark too.
            _ if event.starts_with(b"[DONE]") => progress.ended = true,
            Self::Messages => anthropic::read(serde_json::from_slice(event)?, progress),
            Self::Responses | Self::Compaction => {
                responses::read(serde_json::from_slice(event)?, progress)
            }
            Self::Search => {
                responses::read(serde_json::from_slice(event)?, progress);
                progress.searches = (!progress.failed).into();
            }
            Self::Chat => chat::read(serde_json::from_slice(event)?, progress),
            Self::Gemini => gemini::read(serde_json::from_slice(event)?, progress),
            Self::CodeAssist => gemini::read_enveloped(serde_json::from_slice(event)?, progress),
            Self::Converse => bedrock::read(serde_json::from_slice(event)?, progress),
            Self::Invoke => {
                bedrock::read_invoked(serde_json::from_slice(event)?, event.len(), progress)
            }
            Self::Embeddings | Self::UnnamedEmbeddings => {
                embeddings::read(serde_json::from_slice(event)?, progress)
            }
        }
        Ok(())
    }
}
