//! Usage as OpenAI's APIs give it, with what the servers that imitate them add or rename.

use serde::Deserialize;

use super::{
    json::Count,
    progress::{Progress, disjoint},
};
use crate::model::{Service, Tokens};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Usage {
    // Chat Completions.
    prompt_tokens: Count,
    prompt_tokens_details: Option<CacheDetails>,
    completion_tokens: Count,
    // Responses.
    input_tokens: Count,
    input_tokens_details: Option<CacheDetails>,
    output_tokens: Count,
    total_tokens: Count,
    /// Mistral.
    num_cached_tokens: Count,
    /// DeepSeek.
    prompt_cache_hit_tokens: Count,
    /// Moonshot and Together.
    cached_tokens: Count,
    // Gateways in front of Claude.
    cache_read_input_tokens: Count,
    cache_creation_input_tokens: Count,
    server_tool_use: Option<ServerToolUse>,
}

/// The parts of the input's count that a cache took.
#[derive(Default, Deserialize)]
#[serde(default)]
struct CacheDetails {
    cached_tokens: Count,
    cache_write_tokens: Count,
    cache_write_tokens_details: Option<Lifetimes>,
    // LiteLLM.
    cache_creation_tokens: Count,
    cache_creation_token_details: Option<Lifetimes>,
    /// Alibaba Cloud.
    cache_creation_input_tokens: Count,
}

/// The cache writes that outlast the ordinary ones.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Lifetimes {
    pub ephemeral_1h_input_tokens: Count,
    ttl_12h_tokens: Count,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ServerToolUse {
    pub web_search_requests: Count,
}

impl Usage {
    /// Takes these counts for the reply's, and says whether they cover both input and output.
    pub fn read(self, progress: &mut Progress) -> bool {
        let details = self.prompt_tokens_details.or(self.input_tokens_details).unwrap_or_default();
        let (input, output) = (
            self.prompt_tokens.0.max(self.input_tokens.0),
            self.completion_tokens.0.max(self.output_tokens.0),
        );
        let cached = largest([
            details.cached_tokens,
            self.num_cached_tokens,
            self.prompt_cache_hit_tokens,
            self.cached_tokens,
            self.cache_read_input_tokens,
        ]);
        let written = largest([
            details.cache_write_tokens,
            details.cache_creation_tokens,
            details.cache_creation_input_tokens,
            self.cache_creation_input_tokens,
        ]);
        let as_given = Tokens {
            input: input.unwrap_or(0),
            cached_input: cached,
            cache_write: written,
            cache_write_1h: 0,
            output: output.unwrap_or(0),
        };
        progress.tokens = reconciled(as_given, self.total_tokens.or_zero());
        progress.searches = self.server_tool_use.unwrap_or_default().web_search_requests.or_zero();
        if let Some(split) =
            details.cache_creation_token_details.or(details.cache_write_tokens_details)
        {
            progress.written_for_an_hour = split.ephemeral_1h_input_tokens.0;
            // No price has a rate for these, and they must not pass for ordinary writes.
            if split.ttl_12h_tokens.or_zero() > 0 {
                progress.service = Service::Other;
            }
        }
        input.and(output).is_some()
    }
}

fn largest<const N: usize>(counts: [Count; N]) -> u64 {
    counts.into_iter().map(Count::or_zero).max().unwrap_or(0)
}

/// Disjoint counts that come to the server's own `total`.
fn reconciled(given: Tokens, total: u64) -> Tokens {
    // Some gateways leave the cache out of the input, as Anthropic does.
    if given.total() == total {
        return given;
    }
    // OpenAI counts reasoning as output. Some compatible servers put it in the total alone.
    let output = given.output.max(total.saturating_sub(given.input));
    disjoint(given.input, given.cached_input, given.cache_write, output)
}
