//! What the gate is told about a request before it leaves.

use modelgov::{
    gate::{Effort, Intent},
    model::Thread,
};
use serde_json::{Value, json};

use crate::{
    harness::Harness,
    http::{self, Server},
    samples::{PLANNED, PROMPT},
};

pub const MESSAGES: &str = "anthropic/v1/messages";
pub const RESPONSES: &str = "openai/responses";
pub const CHAT: &str = "openai/chat/completions";
pub const GEMINI: &str = "gemini/v1beta/models/planned-1:generateContent";

pub fn intent(route: &str, headers: &str, mut body: Value) -> Intent {
    body["model"] = PLANNED.into();
    let harness = Harness::before(&Server::answering(""));
    let reply = http::call("POST", &harness.url(route), headers, body.to_string());
    assert_eq!(reply.status(), 200, "{body}: {}", reply.text());
    harness.only_exchange().intent
}

#[test]
fn an_effort_with_no_level_is_recorded_as_it_was_sent() {
    let other = |text: &str| Effort::Other(text.into());
    let budget = json!({ "generation_config": { "thinking_config": { "thinking_budget": -1 } } });
    for (route, body, effort) in [
        (MESSAGES, json!({ "thinking": { "budget_tokens": 16000 } }), other("budget_tokens=16000")),
        (MESSAGES, json!({ "thinking": { "type": "adaptive" } }), Effort::Unset),
        (RESPONSES, json!({ "reasoning": { "effort": null } }), Effort::Unset),
        (GEMINI, budget, other("thinkingBudget=-1")),
    ] {
        assert_eq!(intent(route, "", body).effort, effort);
    }
}

#[test]
fn an_effort_set_within_the_conversation_beats_the_requests_own() {
    let [low, high] = ["low", "high"].map(|level| json!({ "effort": level }));
    let message = json!({ "role": "system", "content": [], "output_config": low });
    let item = json!({ "type": "configuration_update", "reasoning": low });
    for (route, body) in [
        (MESSAGES, json!({ "output_config": high, "messages": [message] })),
        (RESPONSES, json!({ "reasoning": high, "input": [item] })),
    ] {
        assert_eq!(intent(route, "", body).effort, Effort::Level("low".into()));
    }
}

#[test]
fn an_effort_in_pro_mode_is_not_that_effort() {
    for (reasoning, effort) in [
        (json!({ "effort": "low", "mode": "standard" }), Effort::Level("low".into())),
        (json!({ "effort": "low", "mode": "pro" }), Effort::Level("low+pro".into())),
        (json!({ "mode": "pro" }), Effort::Other("mode=pro".into())),
    ] {
        for route in [RESPONSES, CHAT] {
            assert_eq!(intent(route, "", json!({ "reasoning": reasoning })).effort, effort);
        }
    }
}

#[test]
fn a_tools_own_headers_say_which_thread_asks() {
    for (route, header, thread) in [
        (MESSAGES, "x-claude-code-request-class: main", Thread::Main),
        (MESSAGES, "x-claude-code-request-class: subagent", Thread::Subagent),
        (MESSAGES, "x-claude-code-request-class: auxiliary", Thread::Side),
        (MESSAGES, "x-claude-code-request-class: compaction", Thread::Side),
        (MESSAGES, "x-claude-code-agent-id: a1", Thread::Subagent),
        (RESPONSES, "x-openai-subagent: collab_spawn", Thread::Subagent),
        (RESPONSES, "x-openai-subagent: guardian", Thread::Side),
        ("openai/responses/compact", "x-openai-subagent: collab_spawn", Thread::Side),
        (CHAT, "x-parent-session-id: s1", Thread::Subagent),
        (GEMINI, "user-agent: GeminiCLI/0.72.0", Thread::Side),
        (GEMINI, "user-agent: google-genai-sdk/1.0", Thread::Main),
    ] {
        assert_eq!(intent(route, &format!("{header}\r\n"), json!({})).thread, thread, "{header}");
    }
}

#[test]
fn a_subagent_of_gemini_cli_is_known_by_its_tools() {
    for (agent, tool, thread) in [
        ("GeminiCLI/0.72.0", "complete_task", Thread::Subagent),
        ("GeminiCLI/0.72.0", "write_file", Thread::Main),
        ("google-genai-sdk/1.0", "complete_task", Thread::Main),
    ] {
        let body = json!({ "tools": [{ "functionDeclarations": [{ "name": tool }] }] });
        let route = GEMINI.replace(":generate", ":streamGenerate");
        let intent = intent(&route, &format!("user-agent: {agent}\r\n"), body);
        assert_eq!((intent.thread, intent.max_input_tokens.is_some()), (thread, true));
    }
}

#[test]
fn a_request_that_does_not_carry_all_of_its_input_has_no_bound() {
    let user = |part: Value| json!([{ "role": "user", "content": [part] }]);
    let image = json!({ "type": "image", "source": { "type": "url", "url": "a" } });
    let result = json!({ "type": "tool_result", "content": [image] });
    for (route, body) in [
        (MESSAGES, json!({ "messages": user(result) })),
        (MESSAGES, json!({ "tools": [{ "type": "web_search_20250305" }] })),
        (MESSAGES, json!({ "thread": { "type": "continue", "previous_message_id": "m" } })),
        (RESPONSES, json!({ "previous_response_id": "r" })),
        (RESPONSES, json!({ "input": [{ "type": "item_reference", "id": "i" }] })),
        (RESPONSES, json!({ "input": user(json!({ "type": "input_file", "file_id": "f" })) })),
        (CHAT, json!({ "messages": user(json!({ "type": "image_url" })) })),
        (CHAT, json!({ "n": 3 })),
        (GEMINI, json!({ "cachedContent": "cachedContents/c" })),
        (GEMINI, json!({ "tools": [{ "googleSearch": {} }] })),
    ] {
        assert_eq!(intent(route, "", body.clone()).max_input_tokens, None, "{body}");
    }
}

#[test]
fn every_choice_counts_towards_the_most_output() {
    let config = json!({ "generationConfig": { "maxOutputTokens": "100", "candidateCount": 3 } });
    for (route, body, most) in [
        (CHAT, json!({ "max_tokens": 100.0, "n": 3 }), Some(300)),
        (GEMINI, config, Some(300)),
        (CHAT, json!({ "max_tokens": -1 }), None),
    ] {
        assert_eq!(intent(route, "", body).max_output_tokens, most);
    }
}

#[test]
fn half_an_emoji_is_left_to_the_provider() {
    let upstream = Server::answering("");
    let body = r#"{"model":"planned-1","messages":[{"role":"user","content":"cut \ud83d, \uD83D, \\ud"}]}"#;
    assert_eq!(Harness::before(&upstream).post(MESSAGES, body).status(), 200);
    assert_eq!(upstream.requests()[0].text(), body);
}

#[test]
fn a_body_that_cannot_be_read_stays_here_and_is_not_quoted() {
    let upstream = Server::answering("");
    let harness = Harness::before(&upstream);
    let advisor =
        r#"{"model":"planned-1","tools":[{"type":"advisor_20260301","model":"other-2"}]}"#;
    for (route, body, words) in [
        (MESSAGES, PROMPT, "not a JSON object"),
        (MESSAGES, r#"{"messages":[]}"#, "names no model"),
        (MESSAGES, r#"{"model":"other-2","model":"planned-1"}"#, "duplicate field `model`"),
        (MESSAGES, r#"{"model":"a","thinking":"the-private-prompt"}"#, "line 1, column 44"),
        (MESSAGES, advisor, "second model"),
        (RESPONSES, r#"{"model":"planned-1","background":true}"#, "background"),
    ] {
        let reply = harness.post(route, body);
        reply.is_denial(400, words);
        assert!(!reply.text().contains(PROMPT));
    }
    assert!(harness.close().0.is_empty());
    assert_eq!(upstream.connections().0, 0);
}
