//! The way to the upstream, and the variables that lead a child to the listener.

use std::{
    io::{self, Read},
    net::TcpStream,
    sync::Arc,
};

use modelgov::{
    gate::Settlement,
    model::WireFormat,
    witness::{Environment, Witness, preflight},
};
use pkcs8::{LineEnding, PrivateKeyInfoRef, pkcs5::pbes2};
use rustls::{
    RootCertStore, ServerConfig, ServerConnection, StreamOwned, pki_types::PrivatePkcs8KeyDer,
    server::WebPkiClientVerifier,
};

use crate::{
    harness::{Harness, environment, upstreams},
    http::{Message, Peer, Server, hang_up},
    samples::Sample,
    support::Sandbox,
};

/// A name that only the tests' proxies are asked for. Nothing ever looks it up.
const BEHIND_PROXY: &str = "provider.test";

/// A server's TLS settings for `name`, and the file that makes a client trust them.
fn certify(sandbox: &Sandbox, name: &str) -> (Arc<ServerConfig>, String) {
    let made = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    #[expect(deprecated, reason = "ring is the one provider built in")]
    let builder = ServerConfig::builder().with_no_client_auth();
    let config = builder.with_single_cert(vec![made.cert.der().clone()], key.into()).unwrap();
    (config.into(), sandbox.write(format!("{name}.pem"), made.cert.pem()).into())
}

fn honestly(_: &Message, peer: &mut Peer) -> io::Result<()> {
    peer.stream("", &Sample::honest().events)
}

fn secure_server(tls: Arc<ServerConfig>) -> Server {
    let wrap = move |socket: TcpStream| {
        StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), socket)
    };
    Server::wrapping(wrap, honestly)
}

#[track_caller]
fn exchanges_honestly(harness: &Harness) {
    let sample = Sample::honest();
    assert_eq!(harness.ask(&sample).text(), sample.reply());
}

#[test]
fn requests_go_through_tls_and_share_one_connection() {
    let sandbox = Sandbox::new();
    let (tls, roots) = certify(&sandbox, "127.0.0.1");
    let upstream = secure_server(tls);
    let url = format!("https://{}", upstream.address);
    let harness = Harness::new(&upstreams(&url), &environment([("SSL_CERT_FILE", &roots)]));
    (0..5).for_each(|_| exchanges_honestly(&harness));
    assert_eq!((upstream.requests().len(), upstream.connections().0), (5, 1));
}

#[test]
fn an_upstream_with_the_wrong_certificate_gets_no_request() {
    let sandbox = Sandbox::new();
    let ((ours, _), (others, roots)) =
        (certify(&sandbox, "127.0.0.1"), certify(&sandbox, "other.test"));
    // One is not trusted, and the other is for another host.
    for upstream in [ours, others].map(secure_server) {
        let url = format!("https://{}", upstream.address);
        let harness = Harness::new(&upstreams(&url), &environment([("SSL_CERT_FILE", &roots)]));
        harness.ask(&Sample::honest()).is_denial(502, "invalid peer certificate");
        assert_eq!(harness.only_exchange().settlement, Some(Settlement::Unsent));
        assert!(upstream.requests().is_empty());
    }
}

#[test]
fn a_companys_own_ca_is_trusted_beside_the_usual_roots() {
    let sandbox = Sandbox::new();
    let ((tls, company), (_, usual)) =
        (certify(&sandbox, "127.0.0.1"), certify(&sandbox, "a.test"));
    let declared = upstreams(&format!("https://{}", secure_server(tls).address));
    for variable in ["NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE", "REQUESTS_CA_BUNDLE"] {
        for (extra, roots) in [(&*company, &usual), (&usual, &company), ("missing.pem", &company)] {
            let variables = environment([(variable, extra), ("SSL_CERT_FILE", roots)]);
            exchanges_honestly(&Harness::new(&declared, &variables));
        }
    }
    let harness = Harness::new(&declared, &environment([("SSL_CERT_FILE", &usual)]));
    harness.ask(&Sample::honest()).is_denial(502, "NODE_EXTRA_CA_CERTS");
}

#[test]
fn claude_codes_client_certificate_is_shown_to_its_upstream_alone() {
    let sandbox = Sandbox::new();
    let [server, client] =
        ["127.0.0.1", "ada"].map(|name| rcgen::generate_simple_self_signed([name.into()]).unwrap());
    let mut clients = RootCertStore::empty();
    clients.add(client.cert.der().clone()).unwrap();
    #[expect(deprecated, reason = "ring is the one provider built in")]
    let verifier = WebPkiClientVerifier::builder(clients.into()).build().unwrap();
    let key = PrivatePkcs8KeyDer::from(server.signing_key.serialize_der());
    #[expect(deprecated, reason = "ring is the one provider built in")]
    let tls = ServerConfig::builder().with_client_cert_verifier(verifier);
    let tls = tls.with_single_cert(vec![server.cert.der().clone()], key.into()).unwrap();
    let upstream = secure_server(tls.into());

    let cipher =
        pbes2::Parameters::generate_pbkdf2_sha256_aes256cbc(16, b"some-salt", [7; 16]).unwrap();
    let plain = client.signing_key.serialize_der();
    let locked = PrivateKeyInfoRef::try_from(&*plain).unwrap().encrypt_with_params(cipher, "open");
    let locked = locked.unwrap().to_pem("ENCRYPTED PRIVATE KEY", LineEnding::LF).unwrap();
    let start = |key: &str, passphrase| {
        let variables = environment([
            ("SSL_CERT_FILE", sandbox.write("roots.pem", server.cert.pem()).as_str()),
            ("CLAUDE_CODE_CLIENT_CERT", sandbox.write("ada.pem", client.cert.pem()).as_str()),
            ("CLAUDE_CODE_CLIENT_KEY", sandbox.write("ada.key", key).as_str()),
            ("CLAUDE_CODE_CLIENT_KEY_PASSPHRASE", passphrase),
        ]);
        Witness::start(&upstreams(&format!("https://{}", upstream.address)), &variables)
    };
    for key in [&client.signing_key.serialize_pem(), &*locked] {
        let harness = Harness::of(start(key, "open").unwrap());
        exchanges_honestly(&harness);
        assert_eq!(harness.post("openai/responses", Sample::honest().request).status(), 502);
    }
    assert_eq!(upstream.requests().len(), 2);
    for (key, words) in [(&**locked, "does not open it"), ("text", "holds no private key")] {
        let error = start(key, "the-wrong-words").err().unwrap().to_string();
        assert!(error.contains("ada.key") && error.contains(words), "{error}");
        assert!(!error.contains("the-wrong-words"), "{error}");
    }
}

#[test]
fn a_tools_own_proxy_wins_for_its_upstream_alone() {
    let [shells, tools] = [(); 2].map(|()| Server::start(honestly));
    let variables = |proxy: &Server| -> Environment { environment([("HTTP_PROXY", &proxy.url())]) };
    let settings = [(WireFormat::Anthropic, variables(&tools))].into();
    let declared = upstreams(&format!("http://{BEHIND_PROXY}"));
    let harness =
        Harness::of(Witness::start_with(&declared, &variables(&shells), &settings).unwrap());
    exchanges_honestly(&harness);
    harness.post("openai/responses", Sample::honest().request);
    let [[ours], [theirs]] = [tools, shells].map(|it| <[_; 1]>::try_from(it.requests()).unwrap());
    assert!(ours.start.contains("/messages") && theirs.start.contains("/responses"));
}

#[test]
fn a_connection_that_the_upstream_has_closed_is_replaced() {
    let upstream = Server::start(|request, peer| honestly(request, peer).and(hang_up()));
    let harness = Harness::before(&upstream);
    for count in 1..=3 {
        exchanges_honestly(&harness);
        crate::support::wait_until("it has closed", || upstream.connections() == (count, count));
    }
}

#[test]
fn https_goes_through_the_proxys_tunnel() {
    let sandbox = Sandbox::new();
    let (tls, roots) = certify(&sandbox, BEHIND_PROXY);
    // The proxy is the far end of its own tunnel.
    let proxy = Server::start(move |_, peer| {
        peer.raw("HTTP/1.1 200 OK\r\n\r\n")?;
        let tunnel = StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), &mut peer.0);
        let mut tunnel = io::BufReader::new(tunnel);
        let request = Message::read(&mut tunnel);
        assert_eq!(request.header("host"), Some(BEHIND_PROXY));
        assert_eq!(request.header("proxy-authorization"), None);
        honestly(&request, &mut Peer(tunnel.get_mut()))?;
        tunnel.read(&mut [0]).and(hang_up())
    });
    let address = format!("http://ada:pass@{}", proxy.address);
    for variable in ["HTTPS_PROXY", "https_proxy", "ALL_PROXY"] {
        let variables = environment([(variable, &address), ("SSL_CERT_FILE", &roots)]);
        exchanges_honestly(&Harness::new(
            &upstreams(&format!("https://{BEHIND_PROXY}")),
            &variables,
        ));
        let received = proxy.requests().pop().unwrap();
        assert_eq!(received.start, "CONNECT provider.test:443 HTTP/1.1");
        assert_eq!(received.header("proxy-authorization"), Some("Basic YWRhOnBhc3M="));
    }
}

#[test]
fn plain_http_gives_the_proxy_the_whole_url() {
    let proxy = Server::start(honestly);
    let variables = environment([("HTTP_PROXY", &proxy.url()), ("NO_PROXY", "other.test")]);
    exchanges_honestly(&Harness::new(&upstreams(&format!("http://{BEHIND_PROXY}")), &variables));
    assert_eq!(
        proxy.requests()[0].start,
        "POST http://provider.test/v1/messages?beta=true HTTP/1.1"
    );
}

#[test]
fn loopback_is_reached_without_the_proxy() {
    let (proxy, upstream) = (Server::answering(""), Server::start(honestly));
    let variables = environment([("ALL_PROXY", &proxy.url())]);
    exchanges_honestly(&Harness::new(&upstreams(&upstream.url()), &variables));
    assert_eq!(proxy.connections().0, 0);
}

#[test]
fn a_proxy_or_roots_that_cannot_be_used_are_refused_by_name() {
    let start = |scheme: &str, variables| {
        let started = Witness::start(&upstreams(&format!("{scheme}://{BEHIND_PROXY}")), &variables);
        started.err().map(|error| error.to_string())
    };
    let socks = ("ALL_PROXY", "socks5://ada:pass@proxy.test");
    let error = start("http", environment([socks])).unwrap();
    assert!(error.starts_with("ALL_PROXY is not an http") && !error.contains("pass"), "{error}");
    assert_eq!(
        start("http", environment([socks, ("NO_PROXY", "a.test, b.test provider.test")])),
        None
    );
    let error = start("https", environment([("SSL_CERT_FILE", "missing.pem")])).unwrap();
    assert!(error.contains("SSL_CERT_FILE (missing.pem)"), "{error}");
}

#[test]
fn a_child_is_sent_to_the_listener_and_past_any_proxy() {
    let upstream = Server::answering("");
    let declared = [(WireFormat::OpenAi, upstream.url())];
    let inherited = environment([("no_proxy", "a.test"), ("OPENAI_API_BASE", &upstream.url())]);
    let harness = Harness::new(&declared.into(), &inherited);
    let variables = harness.listener.environment();
    let exempt = ["NO_PROXY", "no_proxy"].map(|name| (name, "a.test,127.0.0.1".to_owned()));
    assert_eq!(variables.no_proxy, exempt);
    let expected = [
        ("ANTHROPIC_BASE_URL", "anthropic"),
        ("OPENAI_BASE_URL", "openai"),
        ("GOOGLE_GEMINI_BASE_URL", "gemini"),
        ("OPENAI_API_BASE", "openai"),
    ];
    assert_eq!(variables.base_urls, expected.map(|(name, format)| (name, harness.url(format))));
}

#[test]
fn an_environment_that_leads_elsewhere_is_refused_without_its_secrets() {
    let declared = [(WireFormat::OpenAi, "https://a.test/v1".to_owned())].into();
    let check = |name, value| preflight(&declared, &environment([(name, value)]));
    check("OPENAI_BASE_URL", "https://a.test/v1/").unwrap();
    check("CLAUDE_CODE_USE_BEDROCK", "0").unwrap();
    for (name, value, words) in [
        (
            "OPENAI_BASE_URL",
            "https://u:pw@b.test/v1?k=pw",
            "https://…@b.test/v1?…, but `witness.openai` is https://a.test/v1",
        ),
        ("ANTHROPIC_BASE_URL", "https://b.test", "no `anthropic` upstream"),
        ("CLAUDE_CODE_USE_BEDROCK", "1", "Amazon Bedrock"),
        ("GOOGLE_GENAI_USE_VERTEXAI", "True", "Vertex AI"),
    ] {
        let error = check(name, value).unwrap_err().to_string();
        assert!(
            error.starts_with(name) && error.contains(words) && !error.contains("pw"),
            "{error}"
        );
    }
}
