//! A client stays connected while output is held, and still sees none of it.
//!
//! Each upstream waits to be told that the client has heard something, so nothing here is timed.

use std::{
    io::BufReader,
    net::TcpStream,
    sync::{Mutex, mpsc},
    thread,
};

use modelgov::witness::Api;
use serde_json::{Value, json};

use crate::{
    harness::Harness,
    http::{self, Message, Server},
    samples::{self, ANSWER, PLANNED, Sample, WRONG, encode, event},
};

/// A reply of which the upstream has sent a first part, and the client has had the head.
struct Held {
    harness: Harness,
    reply: Message,
    socket: BufReader<TcpStream>,
    more: mpsc::Sender<Vec<u8>>,
}

impl Held {
    fn new(sample: &Sample, request_headers: &str, encoding: &str, first: Vec<u8>) -> Self {
        let (more, parts) = mpsc::channel::<Vec<u8>>();
        more.send(first).unwrap();
        let (parts, headers) = (Mutex::new(parts), format!("content-encoding: {encoding}\r\n"));
        let harness = Harness::before(&Server::start(move |_, peer| {
            peer.begin(&headers)?;
            parts.lock().unwrap().iter().try_for_each(|part| peer.chunk(part))?;
            peer.chunk("")
        }));
        let url = harness.url(&sample.route);
        let mut socket =
            http::send("POST", &url, request_headers, sample.request.as_bytes()).unwrap();
        let reply = Message::read_head(&mut socket);
        assert_eq!(reply.status(), 200);
        Self { harness, reply, socket, more }
    }

    /// The next chunk that the client gets.
    fn hear(&mut self) -> String {
        self.reply.read_chunk(&mut self.socket).unwrap();
        String::from_utf8(std::mem::take(&mut self.reply.body)).unwrap()
    }

    /// Ends the upstream's reply with `last`, and gives the rest of the client's if it is whole.
    fn end(mut self, last: impl Into<Vec<u8>>) -> Option<String> {
        self.more.send(last.into()).unwrap();
        drop(self.more);
        let whole = self.reply.read_body(&mut self.socket);
        self.harness.only_exchange();
        whole.map(|()| self.reply.text())
    }
}

/// Runs the cases at once, since each waits for the witness's timer.
fn each<T: Send>(cases: impl IntoIterator<Item = T>, test: impl Fn(T) + Sync) {
    thread::scope(|scope| cases.into_iter().for_each(|case| drop(scope.spawn(|| test(case)))));
}

/// Output that names no model, as llama.cpp's Responses stream has until its last event.
fn unnamed_output() -> String {
    event(json!({ "type": "response.output_text.delta", "delta": ANSWER }))
}

#[test]
fn each_client_hears_what_it_skips_for_as_long_as_the_upstream_speaks() {
    let cases = [
        (Api::Messages, "", "event: ping\ndata: {\"type\":\"ping\"}\n\n"),
        (Api::Responses, "", ": keep-alive\n\n"),
        (
            Api::Responses,
            "originator: codex_exec\r\n",
            "event: keepalive\ndata: {\"type\":\"keepalive\"}\n\n",
        ),
        (Api::Chat, "", ": keep-alive\n\n"),
        (Api::Gemini, "", "\n\n"),
    ];
    each(cases, |(api, headers, keep_alive)| {
        let sample = Sample::new(api, true, PLANNED, PLANNED);
        let mut held = Held::new(&sample, headers, "identity", ": working\n\n".into());
        assert_eq!(held.hear(), keep_alive);
        held.more.send(unnamed_output().into()).unwrap();
        assert_eq!(held.hear(), keep_alive);
        let all = format!(": working\n\n{}{}", unnamed_output(), sample.reply());
        assert_eq!(held.end(sample.reply()).unwrap().trim_start_matches(keep_alive), all);
    });
}

#[test]
fn a_refusal_after_the_head_is_the_apis_own_error_event() {
    let cases = samples::streams(WRONG).flat_map(|it| [(it.clone(), "identity"), (it, "gzip")]);
    each(cases, |(sample, encoding)| {
        let mut first = encode(encoding, &[unnamed_output(), sample.reply()]);
        // A gzip stream's flush, which ends the first part.
        let flush = memchr::memmem::find(&first, &[0, 0, 0xff, 0xff]).map(|at| at + 4);
        let last = first.split_off(flush.unwrap_or(unnamed_output().len()));
        let mut held = Held::new(&sample, "", encoding, first);
        assert!(!held.hear().contains("answer"));
        let rest = held.end(last).unwrap();
        assert!(!rest.contains("answer"), "{rest}");

        let (framing, pointer) = match sample.api {
            Api::Messages => ("event: error\ndata: ", "/error/message"),
            Api::Responses => ("event: response.failed\ndata: ", "/response/error/message"),
            Api::Chat => ("data: ", "/error/message"),
            _ => ("", "/error/message"),
        };
        let last = rest.trim_end().rsplit("\n\n").next().unwrap().strip_prefix(framing).unwrap();
        let error: Value = serde_json::from_str(last).unwrap();
        assert_eq!(error.pointer(pointer).unwrap(), "modelgov: that model is not planned");
    });
}

#[test]
fn a_document_that_is_padded_while_it_is_made_is_whole_only_if_it_is_accepted() {
    each([PLANNED, WRONG], |served| {
        let sample = Sample::new(Api::Chat, false, PLANNED, served);
        let mut held = Held::new(&sample, "", "identity", " ".into());
        assert_eq!(held.hear(), "\n");
        let rest = held.end(sample.reply()).map(|text| text.trim_start().to_owned());
        assert_eq!(rest, (served == PLANNED).then(|| sample.reply()));
    });
}
