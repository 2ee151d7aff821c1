//! One exchange in each API, whole and streamed, with the fields that its provider's reference has.

use std::io::Write;

use flate2::{
    Compression,
    write::{GzEncoder, ZlibEncoder},
};
use modelgov::{model::Tokens, witness::Api};
use serde_json::{Value, json};

pub const PLANNED: &str = "planned-1";
pub const WRONG: &str = "other-2";

/// What every sample asks and answers. The answer mimics framing and a field that names a model.
pub const PROMPT: &str = "the-private-prompt";
pub const ANSWER: &str = "the-private-answer é🙂\n\ndata: {\"model\":\"other-2\"}";

pub const APIS: [Api; 4] = [Api::Messages, Api::Responses, Api::Chat, Api::Gemini];
pub const ENCODINGS: [&str; 5] = ["identity", "gzip", "deflate", "br", "zstd"];

#[derive(Clone, Debug)]
pub struct Sample {
    pub api: Api,
    /// Below the listener's secret.
    pub route: String,
    /// It asks for high effort and at most 500 tokens.
    pub request: String,
    /// The reply's events, or its one document.
    pub events: Vec<String>,
    /// 1,050 in all.
    pub tokens: Tokens,
}

/// Every API, whole and streamed, asking for [`PLANNED`].
pub fn all(served: &str) -> impl Iterator<Item = Sample> {
    let both = move |api| [false, true].map(|streamed| Sample::new(api, streamed, PLANNED, served));
    APIS.into_iter().flat_map(both)
}

pub fn streams(served: &str) -> impl Iterator<Item = Sample> {
    all(served).filter(|sample| sample.events.len() > 1)
}

impl Sample {
    /// A streamed Messages exchange with the planned model.
    pub fn honest() -> Self {
        Self::new(Api::Messages, true, PLANNED, PLANNED)
    }

    pub fn new(api: Api, streamed: bool, asked: &str, served: &str) -> Self {
        let messages = json!([{ "role": "user", "content": PROMPT }]);
        let mut tokens = Tokens {
            cache_write_1h: 0,
            input: 700,
            cached_input: 200,
            cache_write: 100,
            output: 50,
        };
        let (route, request, (whole, events)) = match api {
            Api::Messages => (
                "anthropic/v1/messages?beta=true".into(),
                json!({
                    "model": asked, "stream": streamed, "messages": messages, "max_tokens": 500,
                    "output_config": { "effort": "high" },
                }),
                anthropic(served),
            ),
            Api::Responses | Api::Compaction | Api::Search => (
                "openai/responses".into(),
                json!({
                    "model": asked, "stream": streamed, "input": messages, "max_output_tokens": 500,
                    "reasoning": { "effort": "high" },
                }),
                responses(served),
            ),
            Api::Chat => (
                "openai/chat/completions".into(),
                json!({
                    "model": asked, "stream": streamed, "messages": messages,
                    "max_completion_tokens": 500, "reasoning_effort": "high",
                }),
                chat(served),
            ),
            Api::Gemini => {
                (tokens.input, tokens.cache_write) = (800, 0);
                let action =
                    if streamed { "streamGenerateContent?alt=sse" } else { "generateContent" };
                let config = json!({ "maxOutputTokens": 500, "thinkingConfig": { "thinkingLevel": "HIGH" } });
                let contents = json!([{ "role": "user", "parts": [{ "text": PROMPT }] }]);
                (
                    format!("gemini/v1beta/models/{asked}:{action}"),
                    json!({ "contents": contents, "generationConfig": config }),
                    gemini(served),
                )
            }
            other => panic!("{other:?} has no sample here"),
        };
        let events = if streamed { events } else { vec![format!("{whole:#}")] };
        Self { api, route, request: request.to_string(), events, tokens }
    }

    pub fn reply(&self) -> String {
        self.events.concat()
    }
}

pub fn event(data: Value) -> String {
    match data["type"].as_str() {
        Some(kind) => format!("event: {kind}\ndata: {data}\n\n"),
        None => format!("data: {data}\n\n"),
    }
}

fn anthropic(model: &str) -> (Value, Vec<String>) {
    let message = |content: Value, output: u64| {
        let usage = json!({
            "input_tokens": 700, "cache_read_input_tokens": 200, "cache_creation_input_tokens": 100,
            "cache_creation": { "ephemeral_5m_input_tokens": 100, "ephemeral_1h_input_tokens": 0 },
            "output_tokens": output, "service_tier": "standard",
        });
        json!({ "type": "message", "model": model, "content": content, "usage": usage })
    };
    let events = [
        json!({ "type": "message_start", "message": message(json!([]), 1) }),
        json!({ "type": "content_block_start", "content_block": { "type": "text", "text": "" } }),
        json!({ "type": "ping" }),
        json!({ "type": "content_block_delta", "delta": { "type": "text_delta", "text": ANSWER } }),
        json!({
            "type": "message_delta", "delta": { "stop_reason": "end_turn" },
            "usage": { "input_tokens": null, "output_tokens": 50 },
        }),
        json!({ "type": "message_stop" }),
    ];
    (message(json!([{ "type": "text", "text": ANSWER }]), 50), events.map(event).into())
}

fn responses(model: &str) -> (Value, Vec<String>) {
    let whole = json!({
        "object": "response", "model": model, "status": "completed", "error": null,
        "output": [{ "type": "message", "content": [{ "type": "output_text", "text": ANSWER }] }],
        "usage": {
            "input_tokens": 1000, "output_tokens": 50, "total_tokens": 1050,
            "input_tokens_details": { "cached_tokens": 200, "cache_write_tokens": 100 },
            "output_tokens_details": { "reasoning_tokens": 30 },
        },
    });
    let opening = json!({ "model": model, "status": "in_progress", "output": [], "usage": null });
    let events = [
        json!({ "type": "response.created", "response": opening }),
        json!({ "type": "response.output_text.delta", "delta": ANSWER }),
        json!({ "type": "response.completed", "response": whole }),
    ];
    (whole, events.map(event).into())
}

fn chat(model: &str) -> (Value, Vec<String>) {
    let usage = json!({
        "prompt_tokens": 1000, "completion_tokens": 50, "total_tokens": 1050,
        "prompt_tokens_details": { "cached_tokens": 200, "cache_write_tokens": 100 },
        "completion_tokens_details": { "reasoning_tokens": 30 },
    });
    let chunk = |choices, usage| json!({ "model": model, "choices": choices, "usage": usage });
    let text = json!({ "role": "assistant", "content": ANSWER });
    let events = vec![
        event(chunk(json!([{ "delta": text, "finish_reason": null }]), Value::Null)),
        ": a gateway's comment\n\n".into(),
        event(chunk(json!([{ "delta": {}, "finish_reason": "stop" }]), Value::Null)),
        event(chunk(json!([]), usage.clone())),
        "data: [DONE]\n\n".into(),
    ];
    (chunk(json!([{ "message": text, "finish_reason": "stop" }]), usage), events)
}

fn gemini(model: &str) -> (Value, Vec<String>) {
    let content = json!({ "role": "model", "parts": [{ "text": ANSWER }] });
    let first = json!({
        "candidates": [{ "content": content }], "modelVersion": model,
        "usageMetadata": { "promptTokenCount": 990, "totalTokenCount": 990 },
    });
    let whole = json!({
        "candidates": [{ "content": content, "finishReason": "STOP" }], "modelVersion": model,
        "usageMetadata": {
            "promptTokenCount": 990, "cachedContentTokenCount": 200, "toolUsePromptTokenCount": 10,
            "candidatesTokenCount": 20, "thoughtsTokenCount": 30, "totalTokenCount": 1050,
        },
    });
    let events = [&first, &whole].map(|data| format!("data: {data}\r\n\r\n"));
    (whole, events.into())
}

/// Compresses `parts` as a streaming server does, with a flush after each.
pub fn encode(encoding: &str, parts: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut encoder: Box<dyn Write> = match encoding {
        "identity" => Box::new(&mut bytes),
        "gzip" => Box::new(GzEncoder::new(&mut bytes, Compression::fast())),
        "deflate" => Box::new(ZlibEncoder::new(&mut bytes, Compression::fast())),
        "zstd" => Box::new(zstd::Encoder::new(&mut bytes, 1).unwrap().auto_finish()),
        "br" => return stored_brotli(parts),
        other => panic!("no encoder for {other}"),
    };
    for part in parts {
        encoder.write_all(part.as_ref()).unwrap();
        encoder.flush().unwrap();
    }
    drop(encoder);
    bytes
}

/// A Brotli stream with an uncompressed meta-block for each part (RFC 7932, section 9.2).
fn stored_brotli(parts: &[impl AsRef<[u8]>]) -> Vec<u8> {
    // The window's size, and an empty block of metadata that pads to a byte.
    let mut bytes = vec![0x0c];
    for part in parts.iter().map(AsRef::as_ref) {
        let header = (u32::from(u16::try_from(part.len() - 1).unwrap()) << 3) | (1 << 19);
        bytes.extend(header.to_le_bytes()[..3].iter().chain(part));
    }
    bytes.push(0x03);
    bytes
}
