//! One reply in each provider's API, whole and as a stream's events.

use serde_json::{Value, json};

pub enum Content {
    Text(String),
    /// A tool's name and arguments. OpenAI's may have a `namespace.` and free text for arguments.
    Call(String, Value),
}

#[derive(Clone, Copy)]
pub enum Format {
    Messages,
    Responses,
    Chat,
    Gemini,
}

type Reply = (Value, Vec<Value>);

impl Format {
    pub fn of(path: &str) -> Option<Self> {
        let routes = [
            ("/messages", Self::Messages),
            ("/responses", Self::Responses),
            ("/chat/completions", Self::Chat),
            ("enerateContent", Self::Gemini),
        ];
        routes.into_iter().find(|(end, _)| path.ends_with(end)).map(|(_, format)| format)
    }

    pub fn reply(self, serial: usize, model: &str, content: &Content) -> Reply {
        match self {
            Self::Messages => messages(serial, model, content),
            Self::Responses => responses(serial, model, content),
            Self::Chat => chat(serial, model, content),
            Self::Gemini => gemini(model, content),
        }
    }
}

/// `base` with `fields` laid over it.
fn with(base: &Value, fields: Value) -> Value {
    let mut object = base.as_object().unwrap().clone();
    object.extend(fields.as_object().unwrap().clone());
    object.into()
}

fn messages(serial: usize, model: &str, content: &Content) -> Reply {
    let (block, emptied, delta, stop) = match content {
        Content::Text(text) => (
            json!({ "type": "text", "text": text }),
            json!({ "text": "" }),
            json!({ "type": "text_delta", "text": text }),
            "end_turn",
        ),
        Content::Call(name, input) => (
            json!({ "type": "tool_use", "id": format!("toolu_{serial}"), "name": name, "input": input }),
            json!({ "input": {} }),
            json!({ "type": "input_json_delta", "partial_json": input.to_string() }),
            "tool_use",
        ),
    };
    let start = json!({
        "id": format!("msg_{serial}"), "type": "message", "role": "assistant", "model": model,
        "content": [], "stop_reason": null, "usage": { "input_tokens": 100, "output_tokens": 1 },
    });
    let usage = json!({ "input_tokens": 100, "output_tokens": 20 });
    let events = vec![
        json!({ "type": "message_start", "message": start }),
        json!({ "type": "content_block_start", "index": 0, "content_block": with(&block, emptied) }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": stop }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ];
    (with(&start, json!({ "content": [block], "stop_reason": stop, "usage": usage })), events)
}

fn responses(serial: usize, model: &str, content: &Content) -> Reply {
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
        "status": "in_progress", "output": [],
    });
    let usage = json!({
        "input_tokens": 100, "input_tokens_details": { "cached_tokens": 0 }, "output_tokens": 20,
        "output_tokens_details": { "reasoning_tokens": 0 }, "total_tokens": 120,
    });
    let whole = with(&start, json!({ "status": "completed", "output": [item], "usage": usage }));
    let mut events = vec![
        json!({ "type": "response.created", "response": start }),
        json!({ "type": "response.output_item.added", "output_index": 0, "item": item }),
    ];
    if let Content::Text(text) = content {
        events.push(json!({
            "type": "response.output_text.delta", "item_id": id, "output_index": 0,
            "content_index": 0, "delta": text,
        }));
    }
    events.push(json!({ "type": "response.output_item.done", "output_index": 0, "item": item }));
    events.push(json!({ "type": "response.completed", "response": whole }));
    (whole, events)
}

fn chat(serial: usize, model: &str, content: &Content) -> Reply {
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
    let usage = json!({ "prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120 });
    let last = json!({ "index": 0, "delta": {}, "finish_reason": finish });
    let events = vec![
        with(&chunk, json!({ "choices": [{ "index": 0, "delta": message }] })),
        with(&chunk, json!({ "choices": [last], "usage": usage })),
        "[DONE]".into(),
    ];
    let choice = json!({ "index": 0, "message": message, "finish_reason": finish });
    let whole = json!({ "object": "chat.completion", "choices": [choice], "usage": usage });
    (with(&chunk, whole), events)
}

fn gemini(model: &str, content: &Content) -> Reply {
    let part = match content {
        Content::Text(text) => json!({ "text": text }),
        Content::Call(name, args) => json!({ "functionCall": { "name": name, "args": args } }),
    };
    let whole = json!({
        "candidates": [
            { "index": 0, "content": { "role": "model", "parts": [part] }, "finishReason": "STOP" },
        ],
        "modelVersion": model,
        "usageMetadata":
            { "promptTokenCount": 100, "candidatesTokenCount": 20, "totalTokenCount": 120 },
    });
    (whole.clone(), vec![whole])
}
