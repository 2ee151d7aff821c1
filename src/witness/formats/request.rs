//! What a request's body asks for, whatever its API.

use std::ops::Add;

use serde::{Deserialize, de::DeserializeOwned};

use super::json::{Length, Parts};
use crate::{gate::Effort, model::Service};

/// Why a request is not passed on. It never quotes the request.
#[derive(Debug, thiserror::Error)]
pub enum RequestError {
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
    #[error("`fallbacks` lets another model answer, and a reply of Converse would not say so")]
    UnseenFallback,
}

/// What a request's body asks for.
#[derive(Default)]
pub struct Ask {
    pub model: Option<String>,
    pub effort: Effort,
    pub service: Service,
    pub contents: Contents,
    /// The output allowed to each choice.
    pub max_output: Option<u64>,
    /// Absent if it is not a count.
    pub choices: Option<u64>,
}

/// What a request's messages and tools hold, or some part of them does.
#[derive(Default)]
pub struct Contents {
    /// It can be billed for input that it does not carry: stored content, or further turns on the
    /// provider's side. A part of an unknown kind is taken to be such.
    pub open_ended: bool,
    pub media: u64,
    /// The length of the media that is inline.
    pub media_bytes: u64,
    pub provider_tools: bool,
    /// The most tokens in the definitions that the provider writes for tools that are only named.
    pub implied_tokens: u64,
    pub caches_for_an_hour: bool,
    /// The latest effort set within the conversation, which beats the request's own.
    pub effort: Option<String>,
    /// The models that its tools run. Two different ones are enough to tell that one is a second.
    pub tool_models: Vec<String>,
    /// It offers the tool with which a subagent of Gemini CLI reports back.
    pub delegated: bool,
}

/// A field that holds text, one `T` or a list of them.
pub type Many<T> = Parts<T, Contents>;

impl Contents {
    pub fn open_ended(open_ended: bool) -> Self {
        Self { open_ended, ..Self::default() }
    }

    pub fn provider_tools(provider_tools: bool) -> Self {
        Self { provider_tools, ..Self::default() }
    }

    /// One image, document or recording, of which `inline` bytes are in the request.
    pub fn medium(inline: Length) -> Self {
        Self { media: 1, media_bytes: inline.0, ..Self::default() }
    }

    /// A tool that the client runs and the provider defines. The longest definition of a single
    /// tool, with its instructions, is under half of this.
    pub fn predefined_tool() -> Self {
        Self { implied_tokens: 4096, ..Self::default() }
    }

    /// Whether the request's length bounds its input.
    pub fn is_bounded(&self) -> bool {
        !self.open_ended && !self.provider_tools && self.media == 0
    }
}

impl Add for Contents {
    type Output = Self;

    fn add(self, later: Self) -> Self {
        let mut tool_models = self.tool_models;
        tool_models.extend(later.tool_models);
        tool_models.dedup();
        tool_models.truncate(2);
        Self {
            open_ended: self.open_ended || later.open_ended,
            media: self.media + later.media,
            media_bytes: self.media_bytes + later.media_bytes,
            provider_tools: self.provider_tools || later.provider_tools,
            implied_tokens: self.implied_tokens + later.implied_tokens,
            caches_for_an_hour: self.caches_for_an_hour || later.caches_for_an_hour,
            effort: later.effort.or(self.effort),
            tool_models,
            delegated: self.delegated || later.delegated,
        }
    }
}

/// Anthropic's `cache_control`, which gateways take in OpenAI's formats too.
#[derive(Deserialize)]
pub struct CacheControl {
    ttl: Option<String>,
}

impl From<CacheControl> for Contents {
    fn from(control: CacheControl) -> Self {
        Self { caches_for_an_hour: control.ttl.as_deref() == Some("1h"), ..Self::default() }
    }
}

/// An object that may set an effort.
#[derive(Default, Deserialize)]
pub struct Reasoning {
    pub effort: Option<String>,
    mode: Option<String>,
}

impl Reasoning {
    /// The effort that `level` comes to in this mode. OpenAI's `pro` mode does several times the
    /// work at any level, so `low` in that mode is a level of its own: `low+pro`.
    pub fn effort_at(&self, level: Option<String>) -> Effort {
        match (level, self.mode.as_deref().filter(|&mode| mode != "standard")) {
            (level, None) => effort(level, None),
            (Some(level), Some(mode)) => effort(Some(format!("{level}+{mode}")), None),
            (None, Some(mode)) => Effort::Other(format!("mode={mode:.64}")),
        }
    }
}

/// A named effort, or else a budget of thinking tokens under the API's own `key` for it.
pub fn effort(level: Option<String>, budget: Option<(&str, i64)>) -> Effort {
    match (level, budget) {
        (Some(level), _) => Effort::Level(level.chars().take(64).collect()),
        (None, Some((key, tokens))) => Effort::Other(format!("{key}={tokens}")),
        (None, None) => Effort::Unset,
    }
}

pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, RequestError> {
    let text = str::from_utf8(body).ok().filter(|text| text.trim_start().starts_with('{'));
    let parsed = serde_json::from_str(text.ok_or(RequestError::NotAnObject)?);
    // The parser's other messages quote the body.
    parsed.map_err(|error| match error.to_string().split_once(" at line") {
        Some((what, _)) if what.starts_with("duplicate field") => {
            RequestError::Duplicate(what.into())
        }
        _ => RequestError::Malformed(error.line(), error.column()),
    })
}

/// Has `read` see `body` with each `\udXXX` turned into another escape for the while. A copy would
/// take as much memory again.
pub fn without_surrogates<T>(body: &mut [u8], read: impl FnOnce(&[u8]) -> T) -> T {
    // As `0` and `1`, so that each letter's case is kept too.
    const LETTERS: [u8; 2] = *b"dD";
    let mut changed = Vec::new();
    for end in 2..body.len() {
        if let [b'\\', b'u', letter @ (b'd' | b'D')] = body[end - 2..=end] {
            body[end] = b'0' + u8::from(letter == LETTERS[1]);
            changed.push(end as u32);
        }
    }
    let parsed = read(body);
    for place in changed {
        body[place as usize] = LETTERS[usize::from(body[place as usize] - b'0')];
    }
    parsed
}
