//! Bedrock's replies, with the fields of its service model, in frames that are written here.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

/// A frame with these headers, each a string.
pub fn frame(headers: &[(&str, &str)], payload: &[u8]) -> Vec<u8> {
    let mut head = Vec::new();
    for (name, value) in headers {
        head.extend([name.len() as u8].into_iter().chain(name.bytes()));
        head.extend([7, 0, value.len() as u8].into_iter().chain(value.bytes()));
    }
    sealed(head.len(), &[&head, payload].concat())
}

/// `contents` with the lengths and checksums that make it a frame.
pub fn sealed(of_headers: usize, contents: &[u8]) -> Vec<u8> {
    let summed = |bytes: Vec<u8>| [&bytes[..], &crc32fast::hash(&bytes).to_be_bytes()].concat();
    let lengths = [contents.len() + 16, of_headers].map(|it| (it as u32).to_be_bytes());
    summed([&summed(lengths.concat()), contents].concat())
}

pub fn event(kind: &str, payload: Value) -> Vec<u8> {
    frame(&[(":event-type", kind), (":message-type", "event")], payload.to_string().as_bytes())
}

pub fn exception(kind: &str) -> Vec<u8> {
    frame(
        &[(":exception-type", kind), (":message-type", "exception")],
        br#"{"message":"Slow down"}"#,
    )
}

/// An event of the model's own API, as InvokeModel wraps it.
pub fn chunk(data: &str) -> Vec<u8> {
    event("chunk", json!({ "bytes": STANDARD.encode(data), "p": "abc" }))
}

/// Server-sent `events` as InvokeModel's frames.
pub fn chunks(events: &[String]) -> Vec<Vec<u8>> {
    let lines = events.iter().flat_map(|event| event.lines());
    lines.filter_map(|line| line.strip_prefix("data:")).map(chunk).collect()
}

/// A stream of Converse that uses 100 + 600 + 200 + 100 tokens of input, and 50 of output.
pub fn converse_stream() -> Vec<Vec<u8>> {
    let usage = json!({
        "inputTokens": 100, "outputTokens": 50, "totalTokens": 1050,
        "cacheReadInputTokens": 600, "cacheReadInputTokenCount": 600, "cacheWriteInputTokens": 300,
        "cacheDetails": [{ "ttl": "1h", "inputTokens": 100 }, { "ttl": "5m", "inputTokens": 200 }],
    });
    vec![
        event("messageStart", json!({ "role": "assistant", "p": "ab" })),
        event("contentBlockDelta", json!({ "delta": { "text": "the-private-answer" } })),
        event("messageStop", json!({ "stopReason": "end_turn" })),
        event("metadata", json!({ "usage": usage, "metrics": { "latencyMs": 9 } })),
    ]
}
