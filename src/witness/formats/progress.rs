//! What a reply has said so far, whatever its API.

use std::ops::Add;

use super::json::{Length, Parts};
use crate::{
    gate::Settlement,
    model::{Service, Tokens, Usage},
};

/// What a reply has said so far.
#[derive(Debug, Default)]
pub struct Progress {
    /// The different models that it has named, in order.
    pub models: Vec<String>,
    /// The client need read no further.
    pub ended: bool,
    /// It has held more than keep-alives.
    pub has_events: bool,
    /// It has held an error.
    pub failed: bool,
    pub output: Output,
    /// The request asked for cache entries that last an hour.
    pub caches_for_an_hour: bool,
    /// The model that the request was sent to, where the reply will not name it.
    pub addressee: Option<String>,
    /// With every cache write in `cache_write`, however long it lasts.
    pub(super) tokens: Tokens,
    /// How many of the writes last an hour, if the reply has said.
    pub(super) written_for_an_hour: Option<u64>,
    pub(super) service: Service,
    /// The provider's own count of searches.
    pub(super) searches: u64,
    /// The model has stopped writing.
    pub(super) stopped: bool,
    /// `tokens` is the provider's final count.
    pub(super) counted: bool,
}

/// What a model has been seen to do.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Output {
    /// Text, reasoning and tool arguments.
    pub bytes: u64,
    pub searches: u64,
    /// Work whose length does not show, such as hidden reasoning.
    pub unmeasured: bool,
}

/// A field that holds one `T` or a list of them.
pub type Written<T> = Parts<T, Output>;

impl Output {
    pub(super) fn of<const N: usize>(texts: [Length; N]) -> Self {
        Self { bytes: texts.iter().map(|text| text.0).sum(), ..Self::default() }
    }

    /// The larger of two accounts of the same output.
    pub(super) fn max(self, other: Self) -> Self {
        Self {
            bytes: self.bytes.max(other.bytes),
            searches: self.searches.max(other.searches),
            unmeasured: self.unmeasured || other.unmeasured,
        }
    }
}

impl Add for Output {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            bytes: self.bytes + other.bytes,
            searches: self.searches + other.searches,
            unmeasured: self.unmeasured || other.unmeasured,
        }
    }
}

impl Progress {
    /// How many different models one reply may name.
    pub const MOST_MODELS: usize = 8;

    pub(super) fn name(&mut self, model: Option<impl AsRef<str>>) {
        // Azure's first chunk has an empty name.
        let Some(model) = model.as_ref().map(AsRef::as_ref).filter(|model| !model.is_empty())
        else {
            return;
        };
        if self.models.len() <= Self::MOST_MODELS && !self.models.iter().any(|seen| seen == model) {
            self.models.push(model.into());
        }
    }

    /// An event is the model's work, and no error.
    pub(super) fn answers(&mut self) {
        self.has_events = true;
        let addressee = self.addressee.take();
        self.name(addressee);
    }

    /// Starts from what is known before the body.
    pub fn told(&mut self, tokens: Option<Tokens>, service: Service) {
        (self.tokens, self.counted) = (tokens.unwrap_or_default(), tokens.is_some());
        self.service = service;
    }

    /// A later event's word on the service replaces an earlier one's.
    pub(super) fn name_service(&mut self, name: Option<impl AsRef<str>>) {
        if name.is_some() {
            self.service = service(name);
        }
    }

    /// The reply is an error from here on.
    pub(super) fn fail(&mut self) {
        (self.ended, self.failed) = (true, true);
    }

    /// Whether it is an error that came before any output.
    pub fn failed_at_once(&self) -> bool {
        self.failed && self.output == Output::default()
    }

    pub fn settlement(&self) -> Settlement {
        let mut tokens = self.tokens;
        // A gateway may drop the split between the two lifetimes, and then the request decides.
        let as_asked = if self.caches_for_an_hour { tokens.cache_write } else { 0 };
        tokens.cache_write_1h = self.written_for_an_hour.unwrap_or(as_asked);
        tokens.cache_write = tokens.cache_write.saturating_sub(tokens.cache_write_1h);
        let searches = if self.searches > 0 { self.searches } else { self.output.searches };
        let usage = Usage { tokens, service: self.service, searches, output_bytes: 0 };
        // A server that does not count says 0, for its input at least, and no prompt is free.
        if self.ended && self.counted && tokens.all_input() > 0 {
            Settlement::Complete(usage)
        } else if self.failed_at_once() {
            Settlement::Failed(usage)
        } else {
            Settlement::Partial(Usage { output_bytes: self.output.bytes, ..usage })
        }
    }
}

/// The service that a request or a reply names, in any provider's word for it.
pub fn service(name: Option<impl AsRef<str>>) -> Service {
    let Some(name) = name else { return Service::Standard };
    let is_one_of = |words: &[&str]| words.iter().any(|it| it.eq_ignore_ascii_case(name.as_ref()));
    if is_one_of(&["standard", "default", "auto", "standard_only", "on_demand", "unspecified", ""])
    {
        Service::Standard
    } else if is_one_of(&["priority", "fast", "on_demand_priority"]) {
        // `fast` is OpenAI's newer name for its priority tier. Anthropic's is a `speed`.
        Service::Priority
    } else if is_one_of(&["flex", "batch", "on_demand_flex"]) {
        Service::Discounted
    } else {
        Service::Other
    }
}

/// Counts in which `prompt` includes the tokens read from a cache and written to one.
pub fn disjoint(prompt: u64, cached: u64, written: u64, output: u64) -> Tokens {
    let cache_write = written.min(prompt);
    // OpenRouter's Gemini gives what it has just written as read too. The write is the dearer.
    let overlaps = cached.saturating_add(written) > prompt;
    let cached = if overlaps { cached.saturating_sub(written) } else { cached };
    let cached_input = cached.min(prompt - cache_write);
    let input = prompt - cache_write - cached_input;
    Tokens { input, cached_input, cache_write, cache_write_1h: 0, output }
}
