//! Counts tokens as a provider does: from the words of a request, with its own kind of caching.

use std::{
    collections::HashSet,
    hash::{DefaultHasher, Hash, Hasher},
};

use serde_json::Value;

use super::{Request, formats::Format};

/// No provider caches a shorter prompt.
const SHORTEST_CACHED: u64 = 1024;

/// Tokens by kind. No token is of two kinds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub input: u64,
    pub cached: u64,
    pub written: u64,
    pub written_for_an_hour: u64,
    pub output: u64,
}

impl Usage {
    pub fn prompt(&self) -> u64 {
        self.input + self.cached + self.written + self.written_for_an_hour
    }

    pub fn total(&self) -> u64 {
        self.prompt() + self.output
    }
}

/// A token for each short word, each piece of a long one, and each pair of other marks. So the
/// count is no fixed share of the bytes, which an estimate might be.
pub fn tokens(text: &str) -> u64 {
    let is_alike = |a: &u8, b: &u8| a.is_ascii_alphabetic() == b.is_ascii_alphabetic();
    let runs = text.split(' ').flat_map(|word| word.as_bytes().chunk_by(is_alike));
    runs.map(|run| run.len().div_ceil(if run[0].is_ascii_alphabetic() { 7 } else { 2 }) as u64)
        .sum()
}

/// A prompt up to the end of one of its blocks.
struct Prefix<'a> {
    key: u64,
    tokens: u64,
    /// Anthropic's `cache_control`, or null.
    mark: &'a Value,
}

/// The prompts that the provider has cached.
#[derive(Default)]
pub struct Cache(HashSet<u64>);

impl Cache {
    /// What the request's prompt counts as. Caches it.
    pub fn read(&mut self, format: Format, request: &Request) -> Usage {
        let prefixes = prefixes(request);
        let whole = prefixes.last().map_or(0, |prefix| prefix.tokens);
        let is_marked = |prefix: &&Prefix| format != Format::Messages || !prefix.mark.is_null();
        let kept: Vec<_> =
            prefixes.iter().filter(is_marked).filter(|it| it.tokens >= SHORTEST_CACHED).collect();
        let reach = kept.last().map_or(0, |prefix| prefix.tokens);
        let hit = prefixes.iter().rfind(|it| it.tokens <= reach && self.0.contains(&it.key));
        let mut usage = Usage { cached: hit.map_or(0, |it| it.tokens), ..Usage::default() };
        if format == Format::Messages {
            let lasting = kept.iter().rfind(|prefix| prefix.mark["ttl"] == "1h");
            usage.written_for_an_hour =
                lasting.map_or(0, |prefix| prefix.tokens).saturating_sub(usage.cached);
            usage.written = reach - usage.prompt();
        } else {
            usage.cached -= usage.cached % 128;
        }
        usage.input = whole - usage.prompt();
        self.0.extend(kept.iter().map(|prefix| prefix.key));
        usage
    }
}

pub fn prompt_tokens(request: &Request) -> u64 {
    prefixes(request).last().map_or(0, |prefix| prefix.tokens)
}

fn prefixes(request: &Request) -> Vec<Prefix<'_>> {
    fn items(value: &Value) -> &[Value] {
        value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
    }
    let parts =
        ["tools", "system", "instructions", "systemInstruction", "messages", "input", "contents"];
    let entries = parts.iter().filter_map(|part| request.body.get(part)).flat_map(items);
    let blocks = entries.flat_map(|entry| items(entry.get("content").unwrap_or(entry)));
    let (mut hasher, mut sum) = (DefaultHasher::new(), 0);
    request.model().hash(&mut hasher);
    let prefix = |block| {
        let mut text = String::new();
        spell(block, &mut text);
        text.hash(&mut hasher);
        sum += tokens(&text) + 3;
        Prefix { key: hasher.finish(), tokens: sum, mark: &block["cache_control"] }
    };
    blocks.map(prefix).collect()
}

/// The words that a model reads in `value`.
fn spell(value: &Value, text: &mut String) {
    match value {
        Value::Object(block) if block.get("type").is_some_and(|kind| kind == "text") => {
            spell(&value["text"], text);
        }
        Value::Object(fields) => {
            for (key, value) in fields.iter().filter(|(key, _)| *key != "cache_control") {
                text.extend([key, ": "]);
                spell(value, text);
            }
        }
        Value::Array(items) => items.iter().for_each(|item| spell(item, text)),
        Value::String(words) => text.extend([words, " "]),
        other => text.push_str(&format!("{other} ")),
    }
}
