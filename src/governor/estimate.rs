//! How many tokens a request used, where nobody counted them.

use super::tariff::scaled;
use crate::{
    gate::Intent,
    model::{Tokens, Usage},
};

/// Prose has about four bytes to a token and code about three. An estimate should err upwards.
const BYTES_PER_TOKEN: u64 = 3;
/// About what providers charge for a large image.
const TOKENS_PER_MEDIUM: u64 = 1_600;
/// The instructions and tool definitions that an agent CLI sends with every prompt.
const TOOL_PREAMBLE_BYTES: u64 = 45_000;
/// An ordinary answer of an agent, for a request of which nothing was seen.
const USUAL_OUTPUT: u64 = 500;
/// The output that is expected of a request in flight that sets no limit.
const LONG_OUTPUT: u64 = 16_384;
const SHORT_OUTPUT: u64 = 4_096;

/// What the finished replies to one model have shown.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct History {
    /// The last request's size in tokens as it would be guessed, and what it turned out to use.
    last: Option<(u64, Tokens)>,
    /// Whether the last request could have been read from a cache, as a first one cannot.
    cache_was_warm: bool,
    longest_output: u64,
}

impl History {
    pub fn learn(&mut self, intent: &Intent, counted: Tokens) {
        self.cache_was_warm =
            self.last.is_some_and(|(_, last)| last.all_input() >= Tokens::SHORTEST_CACHED);
        self.last = Some((size(intent), counted));
        self.longest_output = self.longest_output.max(counted.output);
    }

    /// All that a reply used which broke off, or gave no usage, after showing `shown`.
    pub fn unfinished(&self, intent: &Intent, shown: Usage) -> Tokens {
        let input = if shown.tokens.all_input() > 0 { shown.tokens } else { self.input(intent) };
        let seen = shown.output_bytes.div_ceil(BYTES_PER_TOKEN);
        let seen = seen.min(intent.max_output_tokens.unwrap_or(u64::MAX));
        Tokens { output: seen.max(shown.tokens.output), ..input }
    }

    /// What a request in flight may come to. This only makes others wait, so it is generous.
    pub fn expected(&self, intent: &Intent) -> Tokens {
        let output = match (self.last, intent.max_output_tokens) {
            (None, limit) => limit.unwrap_or(LONG_OUTPUT),
            (Some(_), limit) => {
                let usual = self.longest_output.saturating_mul(4).max(SHORT_OUTPUT);
                limit.map_or(usual, |limit| limit.min(usual))
            }
        };
        Tokens { output, ..self.input(intent) }
    }

    fn input(&self, intent: &Intent) -> Tokens {
        let size = size(intent);
        let Some((last_size, last)) = self.last else {
            return Tokens { input: size, ..Tokens::default() };
        };
        let last = Tokens { output: 0, ..last };
        let Some(added) = size.checked_sub(last_size) else {
            // A shorter request is another conversation, such as a subagent's.
            return last.combine(last, |count, _| scaled(count, size, last_size));
        };
        let mut tokens = Tokens::default();
        let new = match last {
            Tokens { cache_write_1h: 1.., .. } => &mut tokens.cache_write_1h,
            Tokens { cache_write: 1.., .. } => &mut tokens.cache_write,
            _ => &mut tokens.input,
        };
        *new = added;
        tokens += match last.all_input() - last.input {
            0 if self.cache_was_warm || last.input < Tokens::SHORTEST_CACHED => last,
            // A provider that caches unasked has had no chance to show it. A read costs about a
            // tenth, so this share errs as little as it can either way.
            0 => {
                let cached_input = last.input / 4 * 3;
                Tokens { input: last.input - cached_input, cached_input, ..Tokens::default() }
            }
            _ => Tokens { cached_input: last.all_input(), ..Tokens::default() },
        };
        tokens
    }
}

fn size(intent: &Intent) -> u64 {
    // The bound on input is the body's length, for a request that recorded no other.
    let bytes = Some(intent.text_bytes).filter(|&bytes| bytes > 0).or(intent.max_input_tokens);
    let text = bytes.unwrap_or(0).div_ceil(BYTES_PER_TOKEN);
    text.saturating_add(intent.media.saturating_mul(TOKENS_PER_MEDIUM))
}

/// The request that a tool may have had under way when it was cut short, with no witness to see
/// it: one like its `last`, or else like its prompt.
pub(super) fn unseen_request(last: Option<Tokens>, prompt_bytes: u64) -> Tokens {
    let input = prompt_bytes.saturating_add(TOOL_PREAMBLE_BYTES).div_ceil(BYTES_PER_TOKEN);
    let like = last.unwrap_or(Tokens { input, ..Tokens::default() });
    Tokens { output: like.output.max(USUAL_OUTPUT), ..like }
}
