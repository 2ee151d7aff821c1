//! Each API, whole and streamed, in each encoding.

use modelgov::{
    gate::{Effort, Settlement},
    model::{Evidence, Tokens, Usage},
    witness::Api,
};
use serde_json::json;

use crate::{
    harness::Harness,
    http::{self, Server},
    samples::{self, ENCODINGS, PLANNED, Sample, WRONG, encode, event},
};

/// Serves the sample's reply, a stream in small chunks and a document with its length.
fn serving(sample: &Sample, encoding: &str) -> Server {
    let (body, streamed) = (encode(encoding, &sample.events), sample.events.len() > 1);
    let headers = format!("content-encoding: {encoding}\r\nx-id: 7\r\n");
    Server::start(move |_, peer| match streamed {
        true => peer.stream(&headers, &body.chunks(61).collect::<Vec<_>>()),
        false => peer.reply(200, &headers, &body),
    })
}

#[test]
fn both_bodies_cross_unchanged_and_the_gate_learns_model_effort_and_usage() {
    for sample in samples::all(PLANNED) {
        for encoding in ENCODINGS {
            let case = format!("{} in {encoding}", sample.route);
            let upstream = serving(&sample, encoding);
            let harness = Harness::before(&upstream);
            let request = encode(encoding, &[&sample.request]);
            let headers = format!("content-encoding: {encoding}\r\nauthorization: Bearer k\r\n");
            let reply = http::call("POST", &harness.url(&sample.route), &headers, &request);

            assert_eq!((reply.status(), reply.whole), (200, true), "{case}: {}", reply.text());
            assert_eq!(reply.text(), sample.reply(), "{case}");
            assert_eq!(reply.header("content-encoding"), None);
            assert_eq!(reply.header("x-id"), Some("7"));
            let [received] = upstream.requests().try_into().unwrap();
            assert_eq!(received.body, request, "{case}");
            assert_eq!(received.header("authorization"), Some("Bearer k"));

            let exchange = harness.only_exchange();
            assert_eq!(exchange.intent.model.raw, PLANNED, "{case}");
            assert_eq!(exchange.intent.effort, Effort::Level("high".into()), "{case}");
            assert_eq!(exchange.intent.max_output_tokens, Some(500), "{case}");
            assert!(exchange.intent.max_input_tokens.unwrap() > sample.request.len() as u64);
            assert_eq!(exchange.served, [PLANNED], "{case}");
            assert_eq!(exchange.sightings[0].evidence, Evidence::Wire, "{case}");
            assert_eq!(
                exchange.settlement,
                Some(Settlement::Complete(sample.tokens.into())),
                "{case}"
            );
        }
    }
}

#[test]
fn nothing_of_a_wrong_models_reply_reaches_the_client() {
    for sample in samples::all(WRONG) {
        for encoding in ENCODINGS {
            let harness = Harness::before(&serving(&sample, encoding));
            let reply = harness.ask(&sample);
            reply.is_denial(400, "that model is not planned");
            assert_eq!(reply.header("x-id"), None);
            assert_eq!(reply.header("x-should-retry"), Some("false"));
            assert_eq!(harness.only_exchange().served, [WRONG]);
        }
    }
}

#[test]
fn a_refused_request_opens_no_connection() {
    let upstream = Server::answering("");
    let harness = Harness::before(&upstream);
    for api in samples::APIS {
        harness.ask(&Sample::new(api, true, WRONG, WRONG)).is_denial(400, "not planned");
    }
    assert!(harness.close().0.iter().all(|exchange| exchange.settlement.is_none()));
    assert_eq!(upstream.connections().0, 0);
}

/// How `reply` to a request of `api` is settled.
pub fn settled(api: Api, reply: String) -> Settlement {
    let harness = Harness::before(&Server::answering(reply.clone()));
    assert_eq!(harness.ask(&Sample::new(api, true, PLANNED, PLANNED)).text(), reply);
    harness.only_exchange().settlement.unwrap()
}

fn tokens(input: u64, output: u64) -> Tokens {
    Tokens { input, output, ..Tokens::default() }
}

#[test]
fn gemini_can_stream_one_array() {
    let sample = Sample::new(Api::Gemini, true, PLANNED, PLANNED);
    let chunks: Vec<_> = sample.events.iter().map(|event| &event["data: ".len()..]).collect();
    let reply = format!("[{}]", chunks.join(","));
    assert_eq!(settled(Api::Gemini, reply), Settlement::Complete(sample.tokens.into()));
}

#[test]
fn turns_on_anthropics_side_are_added_up() {
    let turn = |kind, input, output| json!({ "type": kind, "input_tokens": input, "output_tokens": output });
    let mut usage = turn("", 20, 5);
    usage["iterations"] = json!([turn("compaction", 9000, 300), turn("message", 20, 5)]);
    let reply = json!({ "type": "message", "model": PLANNED, "usage": usage });
    assert_eq!(
        settled(Api::Messages, reply.to_string()),
        Settlement::Complete(tokens(9020, 305).into())
    );
}

#[test]
fn reasoning_that_is_only_in_the_total_is_output() {
    let usage = json!({ "prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 95 });
    let reply = json!({ "model": PLANNED, "choices": [{ "message": {} }], "usage": usage });
    assert_eq!(settled(Api::Chat, reply.to_string()), Settlement::Complete(tokens(10, 85).into()));
}

#[test]
fn a_reply_that_counts_nothing_is_not_free() {
    let zero = json!({ "prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0 });
    for usage in [json!(null), json!({}), zero] {
        let choices = json!([{ "delta": { "content": "a" }, "finish_reason": "stop" }]);
        let chunk = event(json!({ "model": PLANNED, "choices": choices, "usage": usage }));
        let settlement = settled(Api::Chat, chunk + "data: [DONE]\n\n");
        assert_eq!(settlement, Settlement::Partial(Usage { output_bytes: 1, ..Usage::NONE }));
    }
}

#[test]
fn a_reply_that_counts_only_its_output_is_not_counted_in_full() {
    let usage = json!({ "prompt_tokens": 0, "completion_tokens": 7 });
    let reply = json!({ "model": PLANNED, "choices": [{ "message": {} }], "usage": usage });
    assert_eq!(settled(Api::Chat, reply.to_string()), Settlement::Partial(tokens(0, 7).into()));
}

#[test]
fn a_response_that_fails_after_an_error_event_keeps_its_usage() {
    let usage = json!({ "input_tokens": 9, "output_tokens": 2, "total_tokens": 11 });
    let events = [
        json!({ "type": "error", "code": "server_error", "message": "try again" }),
        json!({
            "type": "response.failed",
            "response": { "model": PLANNED, "status": "failed", "usage": usage },
        }),
    ];
    let settlement = settled(Api::Responses, events.map(event).concat());
    assert_eq!(settlement, Settlement::Complete(tokens(9, 2).into()));
}
