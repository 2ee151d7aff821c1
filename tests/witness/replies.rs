//! Replies that change model, name none, break off or do not end.

use std::sync::{Mutex, mpsc};

use modelgov::{
    gate::Settlement,
    model::{Tokens, Usage},
    witness::Api,
};
use serde_json::json;

use crate::{
    harness::Harness,
    http::{self, Message, Server, hang_up},
    samples::{self, ANSWER, PLANNED, Sample, WRONG, event},
};

const UNKNOWN: Option<Settlement> = Some(Settlement::Partial(Usage::NONE));

fn streaming(events: Vec<String>) -> Harness {
    Harness::before(&Server::start(move |_, peer| peer.stream("", &events)))
}

/// What came before the witness's own error, with which the reply must end.
#[track_caller]
fn before_the_error(reply: &Message) -> String {
    let text = reply.text();
    assert!(reply.whole && text.contains("modelgov: that model is not planned"), "{text}");
    let starts = ["event: error", "data: {\"error", "{\"error"];
    text[..starts.iter().filter_map(|start| text.find(start)).min().unwrap()].into()
}

#[test]
fn a_stream_flows_as_soon_as_its_model_is_named() {
    for sample in samples::streams(PLANNED) {
        let (go_on, told) = mpsc::channel();
        let (events, told) = (sample.events.clone(), Mutex::new(told));
        let harness = Harness::before(&Server::start(move |_, peer| {
            peer.begin("")?;
            peer.chunk(&events[0])?;
            let () = told.lock().unwrap().recv().unwrap();
            peer.chunk(events[1..].concat())?;
            peer.chunk("")
        }));
        let url = harness.url(&sample.route);
        let mut socket = http::send("POST", &url, "", sample.request.as_bytes()).unwrap();
        let mut reply = Message::read_head(&mut socket);
        reply.read_chunk(&mut socket);
        assert_eq!(reply.text(), sample.events[0]);
        go_on.send(()).unwrap();
        reply.read_body(&mut socket).unwrap();
        assert_eq!(reply.text(), sample.reply());
    }
}

#[test]
fn a_model_that_takes_over_midway_is_cut_off_there() {
    let handover =
        json!({ "type": "fallback", "from": { "model": PLANNED }, "to": { "model": WRONG } });
    for (honest, swapped) in samples::streams(PLANNED).zip(samples::streams(WRONG)) {
        let mut events = vec![honest.events[0].clone()];
        match honest.api {
            Api::Messages => {
                events.push(event(
                    json!({ "type": "content_block_start", "content_block": handover }),
                ));
                events.extend_from_slice(&swapped.events[1..]);
            }
            _ => events.extend(swapped.events),
        }
        let harness = streaming(events);
        let reply = harness.ask(&honest);
        assert!(honest.events[0].starts_with(&before_the_error(&reply)), "{}", reply.text());
        let exchange = harness.only_exchange();
        assert_eq!(exchange.served, [PLANNED, WRONG]);
        assert!(matches!(exchange.settlement, Some(Settlement::Partial(_))));
    }
}

#[test]
fn a_model_that_is_named_after_the_last_event_is_still_judged() {
    for (honest, swapped) in samples::streams(PLANNED).zip(samples::streams(WRONG)) {
        let harness = streaming([honest.events.clone(), swapped.events].concat());
        let reply = harness.ask(&honest);
        assert!(honest.reply().starts_with(&before_the_error(&reply)), "{}", reply.text());
        assert_eq!(harness.only_exchange().served, [PLANNED, WRONG]);
    }
}

#[test]
fn output_that_comes_before_the_name_is_held_for_it() {
    let chunk =
        |model| event(json!({ "model": model, "choices": [{ "delta": { "content": "a" } }] }));
    let harness = streaming(vec![chunk(""), chunk(""), chunk(WRONG)]);
    harness.ask(&Sample::new(Api::Chat, true, PLANNED, PLANNED)).is_denial(400, "not planned");
}

#[test]
fn a_reroute_that_only_a_header_tells_of_is_cut_off() {
    let sample = Sample::new(Api::Responses, true, PLANNED, PLANNED);
    let (headers, events) = (format!("openai-model: {WRONG}\r\n"), sample.events.clone());
    let harness = Harness::before(&Server::start(move |_, peer| peer.stream(&headers, &events)));
    harness.ask(&sample).is_denial(400, "not planned");
    let exchange = harness.only_exchange();
    assert_eq!((exchange.served, exchange.settlement), (vec![WRONG.into()], UNKNOWN));
}

#[test]
fn output_with_no_name_is_observed_as_unnamed() {
    let no_usage = event(json!({ "choices": [{ "delta": { "content": "a" } }] }));
    let then_an_error = no_usage.clone() + &event(json!({ "error": { "message": "overloaded" } }));
    let odd = [no_usage, then_an_error, "plain text".into()]
        .map(|reply| Sample { events: vec![reply], ..Sample::new(Api::Chat, true, PLANNED, "") });
    for sample in samples::all("").chain(odd) {
        let harness = streaming(sample.events.clone());
        assert_eq!(harness.ask(&sample).text(), sample.reply());
        assert_eq!(harness.only_exchange().served, [""], "{}", sample.reply());
    }
}

#[test]
fn an_error_in_place_of_output_is_no_sighting_and_has_failed() {
    let error = event(json!({ "type": "error", "error": { "type": "overloaded_error" } }));
    for sample in samples::streams(PLANNED) {
        let reply = format!(": a comment\n\n{error}");
        let harness = streaming(vec![reply.clone()]);
        assert_eq!(harness.ask(&sample).text(), reply);
        let exchange = harness.only_exchange();
        let failed = Some(Settlement::Failed(Usage::NONE));
        assert_eq!((exchange.served, exchange.settlement), (vec![], failed));
    }
}

#[test]
fn a_compaction_needs_no_name() {
    let usage = json!({ "input_tokens": 90, "output_tokens": 9, "total_tokens": 99 });
    let reply = json!({ "object": "response.compaction", "output": [], "usage": usage });
    let harness = streaming(vec![reply.to_string()]);
    harness.post("openai/responses/compact", json!({ "model": PLANNED }).to_string());
    let exchange = harness.only_exchange();
    let used = Settlement::Complete(Tokens { input: 90, output: 9, ..Tokens::default() }.into());
    assert_eq!((exchange.served, exchange.settlement), (vec![], Some(used)));
}

#[test]
fn a_reply_that_clients_could_read_differently_is_kept_back() {
    let twice = format!(r#"{{"model":"{WRONG}","model":"{PLANNED}"}}"#);
    for (headers, body, words) in [
        ("", twice.as_str(), "names its model in a way"),
        ("", r#"{"model":"other-2","score":NaN}"#, "names its model in a way"),
        ("content-encoding: gzip\r\n", "this is not gzip at all", "does not decompress"),
        ("content-encoding: compress\r\n", "{}", "has a Content-Encoding other than"),
    ] {
        let body = body.to_owned();
        let harness =
            Harness::before(&Server::start(move |_, peer| peer.reply(200, headers, &body)));
        harness.ask(&Sample::honest()).is_denial(400, words);
        assert_eq!(harness.only_exchange().settlement, UNKNOWN);
    }
}

#[test]
fn a_stream_that_breaks_off_is_what_is_known_and_more() {
    let sample = Sample::honest();
    let tokens = Tokens { output: 1, ..sample.tokens };
    let known =
        Some(Settlement::Partial(Usage { output_bytes: ANSWER.len() as u64, ..tokens.into() }));
    for ends_cleanly in [false, true] {
        let start = sample.events[..4].concat();
        let harness = Harness::before(&Server::start(move |_, peer| {
            peer.begin("")?;
            peer.chunk(&start)?;
            if ends_cleanly { peer.chunk("") } else { hang_up() }
        }));
        assert_eq!(harness.ask(&sample).whole, ends_cleanly);
        assert_eq!(harness.only_exchange().settlement, known);
    }
}

#[test]
fn a_request_that_got_no_answer_is_not_free_and_is_not_sent_again() {
    let upstream = Server::start(|_, _| hang_up());
    let harness = Harness::before(&upstream);
    harness.ask(&Sample::honest()).is_denial(502, "broke off");
    assert_eq!(harness.only_exchange().settlement, UNKNOWN);
    assert_eq!(upstream.requests().len(), 1);
}

#[test]
fn a_gateways_timeout_is_not_free() {
    let harness = Harness::before(&Server::start(|_, peer| peer.reply(504, "", "late")));
    assert_eq!(harness.ask(&Sample::honest()).text(), "late");
    assert_eq!(harness.only_exchange().settlement, UNKNOWN);
}

#[test]
fn a_reply_is_whole_at_its_last_event_whatever_its_connection_then_does() {
    for lingers in [false, true] {
        let harness = Harness::before(&Server::start(move |_, peer| {
            peer.begin("")?;
            peer.chunk(Sample::honest().reply())?;
            if lingers { peer.stall() } else { hang_up() }
        }));
        let sample = Sample::honest();
        let reply = harness.ask(&sample);
        assert_eq!((reply.whole, reply.text()), (true, sample.reply()));
        assert_eq!(
            harness.only_exchange().settlement,
            Some(Settlement::Complete(sample.tokens.into()))
        );
    }
}
