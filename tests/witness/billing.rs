//! What a request and its reply are billed for, in the shapes that providers and gateways use.

use bytes::Bytes;
use modelgov::{
    gate::Settlement,
    model::{Service, Thread, Tokens, Usage},
    witness::{Api, ReplyReader},
};
use serde_json::{Value, json};

use crate::{
    formats::settled,
    harness::Harness,
    http::Server,
    intents::{CHAT, GEMINI, MESSAGES, RESPONSES, intent},
    samples::{self, ANSWER, PLANNED, event},
};

fn tokens([input, cached_input, cache_write, cache_write_1h, output]: [u64; 5]) -> Tokens {
    Tokens { input, cached_input, cache_write, cache_write_1h, output }
}

fn stream<const N: usize>(events: [Value; N]) -> String {
    events.map(event).concat()
}

#[track_caller]
fn complete(api: Api, reply: impl ToString) -> Usage {
    match settled(api, reply.to_string()) {
        Settlement::Complete(usage) => usage,
        other => panic!("{other:?} for {}", reply.to_string()),
    }
}

#[test]
fn media_is_counted_and_left_out_of_the_text() {
    let data = "A".repeat(50_000);
    let user = |part: Value| json!([{ "role": "user", "content": [part, part] }]);
    let image = json!({ "type": "image", "source": { "type": "base64", "data": data } });
    let inline = json!({ "inlineData": { "mimeType": "image/png", "data": data } });
    for (route, body) in [
        (
            MESSAGES,
            json!({ "messages": user(json!({ "type": "tool_result", "content": [image] })) }),
        ),
        (RESPONSES, json!({ "input": user(json!({ "type": "input_image", "image_url": data })) })),
        (RESPONSES, json!({ "input": user(json!({ "type": "input_file", "file_data": data })) })),
        (
            CHAT,
            json!({ "messages": user(json!({ "type": "image_url", "image_url": { "url": data } })) }),
        ),
        (GEMINI, json!({ "contents": [{ "parts": [inline, inline] }] })),
    ] {
        let intent = intent(route, "", body);
        assert_eq!((intent.media, intent.max_input_tokens), (2, None), "{route}");
        assert!((30..400).contains(&intent.text_bytes), "{route}: {}", intent.text_bytes);
    }
    let text = json!({ "type": "document", "source": { "type": "text", "data": data } });
    let intent = intent(MESSAGES, "", json!({ "messages": user(text) }));
    assert!(intent.media == 0 && intent.max_input_tokens > Some(intent.text_bytes), "{intent:?}");
    assert!(intent.text_bytes > 100_000);
}

#[test]
fn a_tool_that_the_client_runs_has_a_bound_and_one_that_the_provider_runs_has_none() {
    let tools = |tool: Value| json!({ "tools": [tool] });
    let typed = |kind: &str| tools(json!({ "type": kind }));
    let shell = |kind: &str| tools(json!({ "type": "shell", "environment": { "type": kind } }));
    for (route, body, providers) in [
        (MESSAGES, typed("bash_20250124"), false),
        (MESSAGES, typed("text_editor_20250728"), false),
        (MESSAGES, typed("memory_20250818"), false),
        (MESSAGES, typed("computer_toolset_20260801"), false),
        (MESSAGES, typed("web_search_20260318"), true),
        (MESSAGES, typed("code_execution_20260521"), true),
        (RESPONSES, json!({ "input": [{ "type": "compaction_trigger" }] }), false),
        (RESPONSES, shell("local"), false),
        (RESPONSES, shell("container_auto"), true),
        (RESPONSES, typed("web_search"), true),
        (CHAT, json!({ "web_search_options": {} }), true),
        (GEMINI, tools(json!({ "googleSearch": {} })), true),
    ] {
        let intent = intent(route, "", body.clone());
        assert_eq!(intent.provider_tools, providers, "{body}");
        // The provider writes the definition, so the bound is well above the body's own length.
        assert_eq!(
            intent.max_input_tokens.map(|most| most > 4096),
            (!providers).then_some(true),
            "{body}"
        );
    }
}

#[test]
fn a_request_names_its_service_and_how_long_it_caches() {
    for (route, body, service) in [
        (MESSAGES, json!({ "speed": "fast" }), Service::Fast),
        (MESSAGES, json!({ "service_tier": "auto" }), Service::Standard),
        (RESPONSES, json!({ "service_tier": "priority" }), Service::Priority),
        (RESPONSES, json!({ "service_tier": "ultrafast" }), Service::Other),
        (CHAT, json!({ "service_tier": "flex" }), Service::Discounted),
        (GEMINI, json!({ "serviceTier": "priority" }), Service::Priority),
    ] {
        assert_eq!(intent(route, "", body.clone()).service, service, "{body}");
    }
    for ttl in ["5m", "1h"] {
        let control = json!({ "type": "ephemeral", "ttl": ttl });
        let blocks = json!([{ "type": "text", "text": "a", "cache_control": control }]);
        for (route, body) in [
            (MESSAGES, json!({ "system": blocks })),
            (MESSAGES, json!({ "cache_control": control })),
            (MESSAGES, json!({ "tools": [{ "name": "a", "cache_control": control }] })),
            (CHAT, json!({ "messages": [{ "role": "user", "content": blocks }] })),
        ] {
            assert_eq!(intent(route, "", body.clone()).caches_for_an_hour, ttl == "1h", "{body}");
        }
    }
}

#[test]
fn anthropics_first_event_keeps_its_word_on_speed_and_on_one_hour_writes() {
    let opening = json!({
        "input_tokens": 5, "cache_creation_input_tokens": 100, "output_tokens": 1, "speed": "fast",
        "cache_creation": { "ephemeral_5m_input_tokens": 30, "ephemeral_1h_input_tokens": 70 },
    });
    let closing = json!({
        "cache_creation_input_tokens": 100, "output_tokens": 9, "service_tier": "standard",
        "server_tool_use": { "web_search_requests": 2 },
    });
    let reply = stream([
        json!({ "type": "message_start", "message": { "model": PLANNED, "usage": opening } }),
        json!({ "type": "message_delta", "usage": closing }),
        json!({ "type": "message_stop" }),
    ]);
    let expected =
        Usage { service: Service::Fast, searches: 2, ..tokens([5, 0, 30, 70, 9]).into() };
    assert_eq!(complete(Api::Messages, reply), expected);
}

#[test]
fn writes_last_as_long_as_was_asked_where_the_reply_does_not_say() {
    let usage =
        json!({ "input_tokens": 5, "cache_creation_input_tokens": 100, "output_tokens": 9 });
    let reply = json!({ "model": PLANNED, "usage": usage });
    let harness = Harness::before(&Server::answering(reply.to_string()));
    harness
        .post(MESSAGES, json!({ "model": PLANNED, "cache_control": { "ttl": "1h" } }).to_string());
    let expected = Settlement::Complete(tokens([5, 0, 0, 100, 9]).into());
    assert_eq!(harness.only_exchange().settlement, Some(expected));
}

#[test]
fn the_tier_that_served_and_the_searches_are_read_once_each() {
    let call = |action| json!({ "type": "web_search_call", "action": { "type": action } });
    let whole = json!({
        "model": PLANNED, "status": "completed", "service_tier": "priority",
        "output": [call("search"), call("open_page")],
        "usage": { "input_tokens": 9, "output_tokens": 2 },
    });
    let streamed = stream([
        json!({ "type": "response.created", "response": { "model": PLANNED, "service_tier": "auto" } }),
        json!({ "type": "response.output_item.added", "item": { "type": "web_search_call" } }),
        json!({ "type": "response.output_item.done", "item": call("search") }),
        json!({ "type": "response.output_item.done", "item": call("open_page") }),
        json!({ "type": "response.completed", "response": whole }),
    ]);
    let gemini = json!({
        "modelVersion": PLANNED,
        "candidates": [{ "finishReason": "STOP", "groundingMetadata": { "webSearchQueries": ["a"] } }],
        "usageMetadata": {
            "promptTokenCount": 9, "candidatesTokenCount": 2, "trafficType": "ON_DEMAND_PRIORITY",
        },
    });
    let expected =
        Usage { service: Service::Priority, searches: 1, ..tokens([9, 0, 0, 0, 2]).into() };
    assert_eq!(complete(Api::Responses, whole), expected);
    assert_eq!(complete(Api::Responses, streamed), expected);
    assert_eq!(complete(Api::Gemini, gemini), expected);
}

#[test]
fn compatible_servers_counts_come_to_their_own_total() {
    let details = |details: Value| json!({ "prompt_tokens_details": details });
    let for_an_hour = json!({ "ephemeral_1h_input_tokens": 60 });
    let litellm =
        json!({ "cache_creation_tokens": 100, "cache_creation_token_details": for_an_hour });
    for (mut usage, expected) in [
        (
            details(json!({ "cached_tokens": 2161, "cache_write_tokens": 2161 })),
            [7, 0, 2161, 0, 10],
        ),
        (details(json!({ "cached_tokens": 3000 })), [0, 2168, 0, 0, 10]),
        (details(litellm), [2068, 0, 40, 60, 10]),
        (json!({ "num_cached_tokens": 2000 }), [168, 2000, 0, 0, 10]),
        (json!({ "prompt_cache_hit_tokens": 2000 }), [168, 2000, 0, 0, 10]),
        (json!({ "cached_tokens": 2000 }), [168, 2000, 0, 0, 10]),
        (json!({ "cache_read_input_tokens": 5000 }), [2168, 5000, 0, 0, 10]),
    ] {
        let expected = tokens(expected);
        (usage["prompt_tokens"], usage["completion_tokens"]) = (2168.into(), 10.into());
        usage["total_tokens"] = expected.total().into();
        let last = json!({ "delta": {}, "finish_reason": "stop" });
        for mut chunk in [
            json!({ "choices": [last], "usage": usage }),
            json!({ "choices": [last], "x_groq": { "usage": usage } }),
            json!({ "choices": [{ "finish_reason": "stop", "usage": usage }] }),
        ] {
            chunk["model"] = PLANNED.into();
            let reply = event(chunk) + "data: [DONE]\n\n";
            assert_eq!(complete(Api::Chat, &reply).tokens, expected, "{reply}");
        }
    }
}

#[test]
fn an_error_has_failed_only_if_it_comes_before_any_output() {
    let usage = json!({ "input_tokens": 9, "output_tokens": 1 });
    let start = json!({ "type": "message_start", "message": { "model": PLANNED, "usage": usage } });
    let overloaded = json!({ "type": "error", "error": { "type": "overloaded_error" } });
    let created = json!({ "type": "response.created", "response": { "model": PLANNED } });
    let failed =
        json!({ "type": "response.failed", "response": { "status": "failed", "usage": null } });
    let text = json!({ "type": "content_block_delta", "delta": { "text": "abc" } });
    let thought = json!({ "type": "response.output_item.added", "item": { "type": "reasoning" } });
    let opening = Usage::from(tokens([9, 0, 0, 0, 1]));
    let (ping, partial) = (json!({ "type": "ping" }), Usage { output_bytes: 3, ..opening });
    for (api, events, expected) in [
        (Api::Messages, [&start, &ping, &overloaded], Settlement::Failed(opening)),
        (Api::Messages, [&start, &text, &overloaded], Settlement::Partial(partial)),
        (Api::Responses, [&created, &created, &failed], Settlement::Failed(Usage::NONE)),
        (Api::Responses, [&created, &thought, &failed], Settlement::Partial(Usage::NONE)),
    ] {
        assert_eq!(settled(api, stream(events.map(Value::clone))), expected, "{events:?}");
    }
}

#[test]
fn a_stream_that_is_cut_shows_the_length_of_its_output_without_framing_or_escapes() {
    for sample in samples::streams(PLANNED) {
        let mut reader = ReplyReader::new(sample.api, b"").unwrap();
        let answer = sample.events.iter().position(|event| event.contains("private-answer"));
        let start = sample.events[..=answer.unwrap()].concat();
        reader
            .feed(Bytes::from(start.replace('é', "\\u00e9").replace('🙂', "\\ud83d\\ude42")))
            .unwrap();
        let Settlement::Partial(usage) = reader.settlement() else { panic!("{}", sample.route) };
        assert_eq!(usage.output_bytes, ANSWER.len() as u64, "{}", sample.route);
    }
}

#[test]
fn codexs_search_is_a_side_call_that_counts_one_search_and_no_tokens() {
    let upstream = Server::answering(r#"{"encrypted_output":"a","output":"found"}"#);
    let harness = Harness::before(&upstream);
    let body = json!({ "model": PLANNED, "commands": { "search_query": [{ "q": "a" }] } });
    assert!(harness.post("openai/alpha/search", body.to_string()).text().contains("found"));
    assert_eq!(upstream.requests()[0].start, "POST /v1/alpha/search HTTP/1.1");
    let exchange = harness.only_exchange();
    assert_eq!((exchange.intent.thread, exchange.intent.provider_tools), (Thread::Side, true));
    let used = Settlement::Partial(Usage { searches: 1, ..Usage::NONE });
    assert_eq!((exchange.served, exchange.settlement), (vec![], Some(used)));
}

#[test]
fn a_count_that_more_output_follows_is_not_final() {
    let usage = json!({ "prompt_tokens": 9, "completion_tokens": 0 });
    let reply = stream([
        json!({ "model": PLANNED, "choices": [], "usage": usage }),
        json!({ "choices": [{ "delta": { "content": "abc" } }] }),
        json!({ "error": { "message": "overloaded" } }),
    ]);
    let known = Usage { output_bytes: 3, ..tokens([9, 0, 0, 0, 0]).into() };
    assert_eq!(settled(Api::Chat, reply), Settlement::Partial(known));
}
