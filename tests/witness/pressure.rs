//! Large bodies, slow readers and stalled peers.

use std::{
    io::Write,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
    time::Duration,
};

use modelgov::{
    gate::{Gate, Settlement},
    model::WireFormat,
    witness::{Environment, LARGEST_BODY, Witness},
};

use crate::{
    harness::{Harness, upstreams},
    http::{self, Message, Peer, Server},
    samples::{Sample, encode},
    support::wait_until,
};

const MEBIBYTE: usize = 1 << 20;

#[test]
fn a_request_at_the_limit_goes_through() {
    let (upstream, sample) = (Server::answering(""), Sample::honest());
    let mut body = vec![b' '; LARGEST_BODY];
    body[..sample.request.len()].copy_from_slice(sample.request.as_bytes());
    assert_eq!(Harness::before(&upstream).post(&sample.route, &body).status(), 200);
    assert!(upstream.requests()[0].body == body);
}

#[test]
fn a_request_over_the_limit_is_refused_without_waiting_for_its_end() {
    let upstream = Server::answering("");
    let harness = Harness::before(&upstream);
    let url = harness.url("openai/responses");

    let announced = format!("content-length: {}\r\n", LARGEST_BODY + 1);
    let mut socket = http::begin("POST", &url, &announced).unwrap();
    Message::read(&mut socket).is_denial(413, "over the limit of 64 MiB");

    let mut socket = http::begin("POST", &url, "transfer-encoding: chunked\r\n").unwrap();
    let parts = vec![vec![b' '; MEBIBYTE]; LARGEST_BODY / MEBIBYTE + 1];
    parts.iter().for_each(|part| Peer(socket.get_mut()).chunk(part).unwrap());
    Message::read(&mut socket).is_denial(413, "over the limit");

    let compressed = encode("zstd", &parts);
    http::call("POST", &url, "content-encoding: zstd\r\n", compressed)
        .is_denial(413, "over the limit");
    assert_eq!(upstream.connections().0, 0);
}

#[test]
fn a_reply_that_never_names_its_model_is_held_only_up_to_the_limit() {
    let harness = Harness::before(&Server::start(|_, peer| {
        peer.begin("")?;
        peer.chunk("{")?;
        loop {
            peer.chunk(vec![b' '; MEBIBYTE])?;
        }
    }));
    harness.ask(&Sample::honest()).is_withheld("the reply is over the limit");
    assert!(harness.close().1[0].reason.contains("the reply is over the limit"));
}

#[test]
fn a_client_that_does_not_read_stops_the_upstream_and_does_not_hold_up_a_halt() {
    let (written, sample) = (Arc::new(AtomicUsize::new(0)), Sample::honest());
    let (count, opening) = (written.clone(), sample.events[0].clone());
    let upstream = Server::start(move |_, peer| {
        let comment = format!(":{}\n\n", "a".repeat(64 * 1024));
        peer.begin("")?;
        peer.chunk(&opening)?;
        while count.fetch_add(comment.len(), Ordering::SeqCst) < 256 * MEBIBYTE {
            peer.chunk(&comment)?;
        }
        peer.stall()
    });
    let harness = Harness::before(&upstream);
    let url = harness.url(&sample.route);
    let mut socket = http::send("POST", &url, "", sample.request.as_bytes()).unwrap();
    assert_eq!(Message::read_head(&mut socket).status(), 200);

    let mut before = 0;
    wait_until("the upstream can write no more", || {
        thread::sleep(Duration::from_millis(400));
        let now = written.load(Ordering::SeqCst);
        now == std::mem::replace(&mut before, now)
    });
    // What it did write lies in the kernel's buffers for four sockets.
    assert!(before < 48 * MEBIBYTE, "{before} bytes were taken");
    assert!(matches!(harness.only_exchange().settlement, Some(Settlement::Partial(_))));
    wait_until("the upstream is cut off", || upstream.connections() == (1, 1));
}

#[test]
fn a_stalled_upstream_holds_up_neither_a_halt_nor_a_client_that_leaves() {
    for (begins, client_leaves) in [(false, false), (false, true), (true, false), (true, true)] {
        let upstream = Server::start(move |_, peer| {
            if begins {
                peer.begin("")?;
                peer.chunk(&Sample::honest().events[0])?;
            }
            peer.stall()
        });
        let (harness, sample) = (Harness::before(&upstream), Sample::honest());
        let url = harness.url(&sample.route);
        let mut socket = http::send("POST", &url, "", sample.request.as_bytes()).unwrap();
        wait_until("the request has arrived", || !upstream.requests().is_empty());
        if begins {
            assert_eq!(Message::read_head(&mut socket).status(), 200);
        }
        let cut_off = || wait_until("the upstream is cut off", || upstream.connections() == (1, 1));
        if client_leaves {
            drop(socket);
            cut_off();
        }
        assert!(matches!(harness.only_exchange().settlement, Some(Settlement::Partial(_))));
        cut_off();
    }
}

#[test]
fn a_listener_closes_on_a_request_that_is_half_sent_or_not_yet_admitted() {
    let (upstream, sample) = (Server::answering(""), Sample::honest());
    let witness = Witness::start(&upstreams(&upstream.url()), &Environment::new()).unwrap();
    let (gate, queue) = Gate::open();
    let listener = witness.open(gate).unwrap();
    let url = listener.endpoints()[&WireFormat::Anthropic].clone() + "/v1/messages";
    let mut half = http::begin("POST", &url, "content-length: 100\r\n").unwrap();
    half.get_mut().write_all(b"{").unwrap();
    let mut waiting = http::send("POST", &url, "", sample.request.as_bytes()).unwrap();

    let _unanswered = queue.recv().unwrap();
    listener.close();
    assert!(queue.recv().is_err(), "the gate is dropped, with nothing to settle");
    assert_eq!(Message::read(&mut waiting).status(), 0);
    assert_eq!(upstream.connections().0, 0);
}
