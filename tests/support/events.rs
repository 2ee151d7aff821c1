//! What the agent CLIs print. Every reply uses 100 input and 20 output tokens.

use serde_json::{Value, json};

/// A shell command that prints `events`.
pub fn print(events: &[Value]) -> String {
    let lines: String = events.iter().map(|event| format!("{event}\n")).collect();
    format!("cat <<'END'\n{lines}END\n")
}

pub fn init(model: &str) -> Value {
    json!({ "type": "system", "subtype": "init", "model": model, "claude_code_version": "2.1.358" })
}

pub fn assistant(id: &str, model: &str, text: &str) -> Value {
    json!({ "type": "assistant", "parent_tool_use_id": null, "message": {
        "id": id, "model": model, "content": [{ "type": "text", "text": text }],
        "usage": { "input_tokens": 100, "output_tokens": 1 },
    }})
}

/// `costs` has each model's estimate, in dollars.
pub fn result(text: &str, costs: &[(&str, f64)]) -> Value {
    let usage = |cost| json!({ "inputTokens": 100, "outputTokens": 20, "costUSD": cost });
    let models = Value::from_iter(costs.iter().map(|&(model, cost)| (model, usage(cost))));
    json!({
        "type": "result", "subtype": "success", "is_error": false, "result": text,
        "modelUsage": models,
    })
}

pub fn claude(text: &str, model: &str) -> Vec<Value> {
    vec![init(model), assistant("m1", model, text), result(text, &[(model, 0.25)])]
}

/// How Claude Code reports an error of the provider's.
pub fn claude_error(text: &str) -> Vec<Value> {
    let mut result = result(text, &[]);
    result["is_error"] = true.into();
    vec![init("claude-opus-5"), assistant("m1", "<synthetic>", text), result]
}

pub fn codex(text: &str) -> Vec<Value> {
    vec![
        json!({ "type": "turn.started" }),
        json!({ "type": "item.completed", "item": { "type": "agent_message", "text": text } }),
        json!({ "type": "turn.completed", "usage": { "input_tokens": 100, "output_tokens": 20 } }),
    ]
}

pub fn opencode(text: &str) -> Vec<Value> {
    let end = json!({ "reason": "stop", "cost": 0.25, "tokens": { "input": 100, "output": 20 } });
    vec![
        json!({ "type": "step_start" }),
        json!({ "type": "text", "part": { "text": text } }),
        json!({ "type": "step_finish", "part": end }),
    ]
}

pub fn gemini(text: &str, asked: &str, served: &[&str]) -> Vec<Value> {
    let usage = json!({ "input_tokens": 100, "output_tokens": 20, "total_tokens": 120 });
    let models = Value::from_iter(served.iter().map(|&model| (model, usage.clone())));
    vec![
        json!({ "type": "init", "model": asked }),
        json!({ "type": "message", "role": "assistant", "content": text }),
        json!({ "type": "result", "status": "success", "stats": { "models": models } }),
    ]
}

/// A script that stands in for Claude Code. It takes its `$prompt`, answers as `model`, does `work`
/// and reports $0.25. The shell expands `model`.
pub fn fake_claude(model: &str, work: &str) -> String {
    let [init, said, result] = claude("Done.", "'\"$model\"'").try_into().unwrap();
    let [init, said, result] = [init, said, result].map(|it| it.to_string().replace("\\\"", "\""));
    format!(
        "[ \"$1\" = --version ] && exec echo '2.1.358 (Claude Code)'\n\
         prompt=$(cat) model={model}\necho '{init}'\necho '{said}'\n{work}\necho '{result}'"
    )
}
