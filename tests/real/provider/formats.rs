//! One reply in each provider's API, whole and as a stream's events.

use serde_json::{Value, json};

use super::{Request, Usage, meter::tokens};

pub enum Content {
    Text(String),
    /// A tool's name and arguments. OpenAI's may have a `namespace.` and free text for arguments.
    Call(String, Value),
}

impl Content {
    pub fn tokens(&self) -> u64 {
        match self {
            Self::Text(text) => tokens(text),
            Self::Call(name, arguments) => tokens(&format!("{name} {arguments}")),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Messages,
    Responses,
    Chat,
    Gemini,
}

/// A reply, before it is put into any format.
pub struct Draft<'a> {
    pub serial: usize,
    pub request: &'a Request,
    pub model: &'a str,
    pub content: Content,
    pub usage: Usage,
}

pub struct Reply {
    pub whole: Value,
    /// A stream's events up to the last of its text.
    pub output: Vec<Value>,
    /// Those that follow.
    pub closing: Vec<Value>,
}

impl Format {
    pub fn of(path: &str) -> Option<Self> {
        let action = path.strip_prefix("/v1beta/models/").and_then(|rest| rest.split_once(':'));
        match (path, action) {
            ("/v1/messages", _) => Some(Self::Messages),
            ("/v1/responses", _) => Some(Self::Responses),
            ("/v1/chat/completions", _) => Some(Self::Chat),
            (_, Some((_, "generateContent" | "streamGenerateContent"))) => Some(Self::Gemini),
            _ => None,
        }
    }

    pub fn reply(self, draft: &Draft) -> Reply {
        match self {
            Self::Messages => messages(draft),
            Self::Responses => responses(draft),
            Self::Chat => chat(draft),
            Self::Gemini => gemini(draft),
        }
    }
}

pub fn frame(event: &Value) -> String {
    match (event.as_str(), event["type"].as_str()) {
        (Some(word), _) => format!("data: {word}\n\n"),
        (None, Some(name)) => format!("event: {name}\ndata: {event}\n\n"),
        (None, None) => format!("data: {event}\n\n"),
    }
}

/// Text as a stream brings it, a few words at a time.
fn pieces(text: &str) -> Vec<String> {
    Vec::from_iter(text.split_inclusive(' ')).chunks(3).map(<[_]>::concat).collect()
}

/// `base` with `fields` laid over it.
fn with(base: &Value, fields: Value) -> Value {
    let mut object = base.as_object().unwrap().clone();
    object.extend(fields.as_object().unwrap().clone());
    object.into()
}

fn messages(Draft { serial, model, content, usage, .. }: &Draft) -> Reply {
    let (block, emptied, deltas, stop) = match content {
        Content::Text(text) => (
            json!({ "type": "text", "text": text }),
            json!({ "text": "" }),
            pieces(text).iter().map(|it| json!({ "type": "text_delta", "text": it })).collect(),
            "end_turn",
        ),
        Content::Call(name, input) => (
            json!({ "type": "tool_use", "id": format!("toolu_{serial}"), "name": name, "input": input }),
            json!({ "input": {} }),
            vec![json!({ "type": "input_json_delta", "partial_json": input.to_string() })],
            "tool_use",
        ),
    };
    let counts = json!({
        "input_tokens": usage.input, "cache_read_input_tokens": usage.cached,
        "cache_creation_input_tokens": usage.written + usage.written_for_an_hour,
        "output_tokens": usage.output,
    });
    // Only the start of a stream says how long the cache's new part is kept.
    let writes = json!({
        "ephemeral_5m_input_tokens": usage.written,
        "ephemeral_1h_input_tokens": usage.written_for_an_hour,
    });
    let detailed = with(&counts, json!({ "cache_creation": writes, "service_tier": "standard" }));
    let start = json!({
        "id": format!("msg_{serial}"), "type": "message", "role": "assistant", "model": model,
        "content": [], "stop_reason": null, "usage": with(&detailed, json!({ "output_tokens": 1 })),
    });
    let mut output = vec![
        json!({ "type": "message_start", "message": start }),
        json!({ "type": "content_block_start", "index": 0, "content_block": with(&block, emptied) }),
        json!({ "type": "ping" }),
    ];
    let event = |delta| json!({ "type": "content_block_delta", "index": 0, "delta": delta });
    output.extend(deltas.into_iter().map(event));
    let closing = vec![
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": stop }, "usage": counts }),
        json!({ "type": "message_stop" }),
    ];
    let whole = with(&start, json!({ "content": [block], "stop_reason": stop, "usage": detailed }));
    Reply { whole, output, closing }
}

fn responses(Draft { serial, model, content, usage, .. }: &Draft) -> Reply {
    let id = format!("item_{serial}");
    let item = match content {
        Content::Text(text) => json!({
            "type": "message", "role": "assistant",
            "content": [{ "type": "output_text", "text": text, "annotations": [] }],
        }),
        Content::Call(name, Value::String(input)) => {
            json!({ "type": "custom_tool_call", "call_id": id, "name": name, "input": input })
        }
        Content::Call(name, arguments) => {
            let call = json!({
                "type": "function_call", "call_id": id, "name": name,
                "arguments": arguments.to_string(),
            });
            match name.split_once('.') {
                Some((space, name)) => with(&call, json!({ "namespace": space, "name": name })),
                None => call,
            }
        }
    };
    let item = with(&item, json!({ "id": id, "status": "completed" }));
    let start = json!({
        "id": format!("resp_{serial}"), "object": "response", "created_at": 1, "model": model,
        "status": "in_progress", "output": [], "usage": null,
    });
    let usage = json!({
        "input_tokens": usage.prompt(), "input_tokens_details": { "cached_tokens": usage.cached },
        "output_tokens": usage.output, "output_tokens_details": { "reasoning_tokens": 0 },
        "total_tokens": usage.total(),
    });
    let whole = with(&start, json!({ "status": "completed", "output": [item], "usage": usage }));
    let (emptied, deltas) = match content {
        Content::Text(text) => (json!({ "status": "in_progress", "content": [] }), pieces(text)),
        Content::Call(..) => (json!({}), Vec::new()),
    };
    let added = with(&item, emptied);
    let mut output = vec![
        json!({ "type": "response.created", "response": start }),
        json!({ "type": "response.output_item.added", "output_index": 0, "item": added }),
    ];
    output.extend(deltas.iter().map(|delta| {
        json!({
            "type": "response.output_text.delta", "item_id": id, "output_index": 0,
            "content_index": 0, "delta": delta,
        })
    }));
    let closing = vec![
        json!({ "type": "response.output_item.done", "output_index": 0, "item": item }),
        json!({ "type": "response.completed", "response": whole }),
    ];
    Reply { whole, output, closing }
}

fn chat(Draft { serial, request, model, content, usage }: &Draft) -> Reply {
    let (message, finish) = match content {
        Content::Text(text) => (json!({ "role": "assistant", "content": text }), "stop"),
        Content::Call(name, arguments) => {
            let call = json!({
                "index": 0, "id": format!("call_{serial}"), "type": "function",
                "function": { "name": name, "arguments": arguments.to_string() },
            });
            (json!({ "role": "assistant", "tool_calls": [call] }), "tool_calls")
        }
    };
    let chunk = json!({
        "id": format!("chat_{serial}"), "object": "chat.completion.chunk", "created": 1,
        "model": model,
    });
    let usage = json!({
        "prompt_tokens": usage.prompt(), "prompt_tokens_details": { "cached_tokens": usage.cached },
        "completion_tokens": usage.output, "total_tokens": usage.total(),
    });
    let deltas = match content {
        Content::Text(text) => {
            pieces(text).into_iter().map(|it| with(&message, json!({ "content": it }))).collect()
        }
        Content::Call(..) => vec![message.clone()],
    };
    let event = |delta, finish: Option<&str>| {
        let choice = json!({ "index": 0, "delta": delta, "finish_reason": finish });
        with(&chunk, json!({ "choices": [choice] }))
    };
    let output = deltas.into_iter().map(|delta| event(delta, None)).collect();
    let mut closing = vec![event(json!({}), Some(finish))];
    if request.body["stream_options"]["include_usage"] == true {
        closing.push(with(&chunk, json!({ "choices": [], "usage": usage })));
    }
    closing.push("[DONE]".into());
    let choice = json!({ "index": 0, "message": message, "finish_reason": finish });
    let whole = json!({ "object": "chat.completion", "choices": [choice], "usage": usage });
    Reply { whole: with(&chunk, whole), output, closing }
}

fn gemini(Draft { model, content, usage, .. }: &Draft) -> Reply {
    let chunk = |part: Value, finish: Value, counts: &Value| {
        let candidate = json!({ "index": 0, "content": { "role": "model", "parts": [part] } });
        json!({
            "candidates": [with(&candidate, finish)], "modelVersion": model, "usageMetadata": counts,
        })
    };
    // Until the last chunk, only the prompt is counted, and none of it as cached.
    let early = json!({ "promptTokenCount": usage.prompt(), "totalTokenCount": usage.prompt() });
    let mut counts = with(
        &early,
        json!({ "candidatesTokenCount": usage.output, "totalTokenCount": usage.total() }),
    );
    if usage.cached > 0 {
        counts["cachedContentTokenCount"] = usage.cached.into();
    }
    let last = |part| chunk(part, json!({ "finishReason": "STOP" }), &counts);
    match content {
        Content::Text(text) => {
            let piece = |text| chunk(json!({ "text": text }), json!({}), &early);
            Reply {
                whole: last(json!({ "text": text })),
                output: pieces(text).into_iter().map(piece).collect(),
                closing: vec![last(json!({ "text": "" }))],
            }
        }
        Content::Call(name, args) => {
            let whole = last(json!({ "functionCall": { "name": name, "args": args } }));
            Reply { closing: vec![whole.clone()], output: Vec::new(), whole }
        }
    }
}
