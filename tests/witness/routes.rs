//! What passes untouched, what is refused, and who may come in.

use modelgov::{
    gate::{Gate, Settlement},
    model::WireFormat,
    witness::{Environment, Witness},
};

use crate::{
    harness::{Harness, upstreams},
    http::{self, Server},
    samples::{self, PLANNED, Sample},
};

#[test]
fn a_providers_error_passes_untouched_and_costs_nothing() {
    const BODY: &str = r#"{"error":{"message":"slow down","model":"other-2"}}"#;
    for (sample, status) in samples::all(PLANNED).zip([400, 401, 403, 404, 429, 500, 503, 529]) {
        let headers = "retry-after: 7\r\nx-should-retry: true\r\n";
        let harness =
            Harness::before(&Server::start(move |_, peer| peer.reply(status, headers, BODY)));
        let reply = harness.ask(&sample);
        assert_eq!((reply.status(), &*reply.text()), (status, BODY));
        assert_eq!(reply.header("retry-after"), Some("7"));
        assert_eq!(reply.header("x-should-retry"), Some("true"));
        let exchange = harness.only_exchange();
        assert!(exchange.served.is_empty());
        assert_eq!(exchange.settlement, Some(Settlement::Rejected(status)));
    }
}

#[test]
fn a_route_that_spends_nothing_passes_untouched_and_unrecorded() {
    const BODY: &str = r#"{"model":"other-2"}"#;
    let upstream = Server::answering(BODY);
    let harness = Harness::before(&upstream);
    for (method, route, target) in [
        (
            "POST",
            "anthropic/v1/messages/count_tokens?beta=true",
            "/v1/messages/count_tokens?beta=true",
        ),
        ("GET", "anthropic/v1/models?limit=5", "/v1/models?limit=5"),
        ("POST", "openai/responses/input_tokens", "/v1/responses/input_tokens"),
        ("POST", "openai/alpha/notes/v2/read_file", "/v1/alpha/notes/v2/read_file"),
        ("GET", "openai/models/qwen%2Fqwen3:8b", "/v1/models/qwen%2Fqwen3:8b"),
        ("POST", "gemini/v1beta/models/other-2:countTokens", "/v1beta/models/other-2:countTokens"),
        ("GET", "gemini/v1beta/models?key=k", "/v1beta/models?key=k"),
    ] {
        let body = if method == "POST" { BODY } else { "" };
        assert_eq!(http::call(method, &harness.url(route), "", body).text(), BODY, "{route}");
        let received = upstream.requests().pop().unwrap();
        assert_eq!(
            (&*received.start, &*received.text()),
            (&*format!("{method} {target} HTTP/1.1"), body)
        );
    }
    assert!(harness.close().0.is_empty());
}

#[test]
fn a_route_that_could_spend_unseen_is_refused_and_named() {
    let upstream = Server::answering("");
    let harness = Harness::before(&upstream);
    let routes = [
        ("POST", "anthropic/v1/messages/batches"),
        ("POST", "anthropic/v1/complete"),
        ("PUT", "anthropic/v1/messages"),
        ("POST", "openai/batches"),
        ("POST", "openai/completions"),
        ("POST", "openai/images/generations"),
        ("GET", "openai/responses/resp_1"),
        ("GET", "openai/models/../responses/resp_1"),
        ("GET", "openai/models/%2e%2e/responses/resp_1"),
        ("POST", "gemini/v1beta/models/planned-1:predictLongRunning"),
        ("GET", "gemini/v1beta/models/planned-1:generateContent"),
        ("POST", "gemini/v1beta/interactions"),
    ];
    for (method, route) in routes {
        let url = harness.url(route) + "?key=a-secret";
        http::call(method, &url, "", Sample::honest().request).is_denial(400, "cannot tell what");
    }
    let named: Vec<_> = harness.close().1.into_iter().map(|refused| refused.route).collect();
    assert_eq!(named, routes.map(|(method, route)| format!("{method} /{route}")));
    assert_eq!(upstream.connections().0, 0);
}

#[test]
fn a_websocket_is_told_to_use_http() {
    let upstream = Server::answering("");
    let harness = Harness::before(&upstream);
    let upgrade = "connection: Upgrade\r\nupgrade: WebSocket\r\nsec-websocket-version: 13\r\n";
    for route in ["openai/responses", "openai/realtime", "openai/models"] {
        http::call("GET", &harness.url(route), upgrade, "").is_denial(426, "use HTTP");
    }
    assert_eq!(upstream.connections().0, 0);
}

#[test]
fn a_redirect_is_neither_followed_nor_passed_on() {
    let elsewhere = Server::answering(Sample::honest().reply());
    for status in [301, 302, 303, 307, 308] {
        let location = format!("location: {}/v1/messages\r\n", elsewhere.url());
        let harness =
            Harness::before(&Server::start(move |_, peer| peer.reply(status, &location, "")));
        let list = http::call("GET", &harness.url("openai/models"), "", "");
        for reply in [harness.ask(&Sample::honest()), list] {
            reply.is_denial(400, &format!("redirects ({status})"));
            assert_eq!(reply.header("location"), None);
        }
    }
    assert_eq!(elsewhere.connections().0, 0);
}

#[test]
fn a_request_goes_below_the_declared_url_without_its_connections_headers() {
    let (upstream, sample) = (Server::answering(""), Sample::honest());
    let declared = [(WireFormat::Anthropic, upstream.url() + "/team/a/")];
    let harness = Harness::new(&declared.into(), &Environment::new());
    let headers =
        "connection: x-hop\r\nx-hop: 1\r\nproxy-authorization: p\r\nanthropic-beta: b\r\n";
    http::call("POST", &harness.url(&sample.route), headers, &sample.request);

    let [mut received] = upstream.requests().try_into().unwrap();
    assert_eq!(received.start, "POST /team/a/v1/messages?beta=true HTTP/1.1");
    received.headers.sort();
    let expected = [
        ("anthropic-beta", "b".into()),
        ("content-length", sample.request.len().to_string()),
        ("host", upstream.address.to_string()),
    ];
    assert_eq!(received.headers, expected.map(|(name, value)| (name.to_owned(), value)));
    harness.post("openai/responses", "{}").is_denial(400, "has no `openai` upstream");
}

#[test]
fn a_listener_is_on_loopback_behind_a_secret_that_lasts_for_one_launch() {
    let upstream = Server::answering("");
    let witness = Witness::start(&upstreams(&upstream.url()), &Environment::new()).unwrap();
    let [first, second] = [(); 2].map(|()| witness.open(Gate::open().0).unwrap());
    let [ours, theirs] =
        [&first, &second].map(|listener| listener.endpoints()[&WireFormat::OpenAi].clone());
    let [secret, other] = [&ours, &theirs].map(|url| url.split('/').nth(3).unwrap());
    assert!(ours.starts_with("http://127.0.0.1:") && secret.len() == 32, "{ours}");

    let status = |url: &str| http::call("GET", &format!("{url}/models"), "", "").status();
    for guess in [other, "", &secret[..31], &format!("{secret}0")] {
        assert_eq!(status(&ours.replace(secret, guess)), 404, "{guess}");
    }
    assert_eq!(upstream.connections().0, 0);
    let mut kept = http::send("GET", &format!("{ours}/models"), "", b"").unwrap();
    assert_eq!(http::Message::read(&mut kept).status(), 200);
    first.close();
    assert_eq!(std::io::Read::read(&mut kept, &mut [0]).unwrap(), 0, "the connection is closed");
    assert_eq!(status(&theirs), 200);
}

#[test]
fn a_client_that_leaves_out_the_version_reaches_the_api_all_the_same() {
    let upstream = Server::answering("");
    for (base, route, target) in [
        ("", "anthropic/messages?beta=true", "/v1/messages?beta=true"),
        ("", "anthropic/messages/count_tokens", "/v1/messages/count_tokens"),
        ("/v1", "anthropic/messages", "/v1/messages"),
        ("", "gemini/models/planned-1:generateContent", "/v1beta/models/planned-1:generateContent"),
        ("", "gemini/v1/models/planned-1:generateContent", "/v1/models/planned-1:generateContent"),
    ] {
        let harness = Harness::new(&upstreams(&(upstream.url() + base)), &Environment::new());
        assert_eq!(harness.post(route, Sample::honest().request).status(), 200);
        assert_eq!(upstream.requests().pop().unwrap().start, format!("POST {target} HTTP/1.1"));
    }
}
