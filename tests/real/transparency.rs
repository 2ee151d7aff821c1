//! What works without the witness works through it.

use std::{io, sync::Arc, thread, time::Duration};

use modelgov::{
    gate::{self, Gate, Refusal},
    model::WireFormat,
    witness::{Environment, Witness},
};
use rustls::{
    RootCertStore, ServerConfig, ServerConnection, StreamOwned, pki_types::PrivatePkcs8KeyDer,
    server::WebPkiClientVerifier,
};
use serde_json::json;

use crate::{
    http::{self, Message, Peer, Server},
    provider::Turn,
    rig::{Rig, TOOLS, offline},
    support::{Finish, PROJECT},
    witness::{is_honest, run_step},
};

/// Passes `request` to the provider at `url`, after `pings` quarters of a second of keep-alives.
fn forward(url: &str, pings: u32, request: &Message, peer: &mut Peer) -> io::Result<()> {
    let [method, path, _] = request.start.split(' ').collect::<Vec<_>>().try_into().unwrap();
    let agent = format!("user-agent: {}\r\n", request.header("user-agent").unwrap_or_default());
    let reply = http::call(method, &format!("{url}{path}"), &agent, &request.body);
    let kind = reply.header("content-type").unwrap_or_default();
    let headers = format!("content-type: {kind}\r\n");
    if !kind.contains("event-stream") {
        return peer.reply(reply.status(), &headers, &reply.body);
    }
    peer.begin(&headers)?;
    // Gemini CLI stops at a comment, with or without the witness.
    let ping = if path.contains("alt=sse") { "data: {}\n\n" } else { ": working\n\n" };
    for _ in 0..pings {
        peer.chunk(ping)?;
        thread::sleep(Duration::from_millis(250));
    }
    peer.chunk(&reply.body)?;
    peer.chunk("")
}

fn slow_to_start(rig: &Rig, pings: u32) -> Server {
    let url = rig.provider.url.clone();
    Server::start(move |request, peer| forward(&url, pings, request, peer))
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn each_cli_skips_the_keep_alives_and_codexs_idle_timer_counts_them() {
    offline(|| {
        for (tool, model, _) in TOOLS {
            let mut rig = Rig::new();
            let upstream = slow_to_start(&rig, if tool == "codex" { 32 } else { 6 });
            rig.reach_provider_at(&upstream.url());
            let settings = rig.home.join(".codex/config.toml");
            rig.write(&settings, rig.read(&settings) + "stream_idle_timeout_ms = 5000\n");
            is_honest(&rig, run_step(&rig, tool, model, ""));
            assert_eq!(rig.provider.requests().len(), 1, "{tool} tried again");
        }
    });
}

/// A run would stop the client before it heard of the refusal, so this has a witness of its own.
#[test]
#[ignore = "needs the Python SDKs and Codex; .ci/run runs it"]
fn a_refusal_after_the_head_reaches_each_client_in_its_own_words() {
    offline(|| {
        for client in ["anthropic", "openai", "chat", "codex"] {
            let rig = Rig::new();
            let url = slow_to_start(&rig, 6).url();
            let upstreams =
                [(WireFormat::OpenAi, format!("{url}/v1")), (WireFormat::Anthropic, url)];
            let witness = Witness::start(&upstreams.into(), &Environment::new()).unwrap();
            let (gate, queue) = Gate::open();
            let listener = witness.open(gate).unwrap();
            thread::spawn(|| queue.into_iter().for_each(refuse_every_reply));

            rig.write("adapter.py", include_str!("witness_adapter.py"));
            rig.write("request.json", "{}");
            let mut command =
                rig.connect(rig.program(&format!("{PROJECT}/.tools/sdks/bin/python")));
            command.args(["adapter.py", "work", client, "gpt-5.5", "high", "request.json"]);
            let output = command.envs(listener.environment().base_urls).finish();
            output.expect(1).says(["modelgov: that model is not planned"]);
            assert_eq!((rig.read("answers"), rig.provider.requests().len()), (String::new(), 1));
        }
    });
}

fn refuse_every_reply(message: gate::Message) {
    match message {
        gate::Message::Admit(_, answer) => drop(answer.send(Ok(1))),
        gate::Message::Observe(_, answer) => {
            drop(answer.send(Err(Refusal("that model is not planned".into()))));
        }
        _ => {}
    }
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn codex_searches_through_the_witness() {
    offline(|| {
        let mut rig = Rig::new();
        let url = rig.provider.url.clone();
        let upstream =
            Server::start(move |request, peer| match request.start.contains("/v1/alpha/search") {
                true => peer.reply(
                    200,
                    "",
                    r#"{"encrypted_output":"a","output":"the-page-that-was-found"}"#,
                ),
                false => forward(&url, 0, request, peer),
            });
        rig.reach_provider_at(&upstream.url());
        // Codex offers the search only where it takes the provider for OpenAI.
        let settings = rig.home.join(".codex/config.toml");
        rig.write(&settings, rig.read(&settings).replace("name = 'scripted'", "name = 'OpenAI'"));
        rig.provider
            .script([Turn::Call("web.run".into(), json!({ "search_query": [{ "q": "a" }] }))]);

        let result = run_step(&rig, "codex", "gpt-5.6-luna", "limits: { usd: 5 }").expect(0).json();
        let role = &result["roles"][0];
        assert_eq!([&role["verdict"], &role["evidence"]], ["match", "wire"], "{role:#}");
        assert!(rig.provider.requests()[1].mentions("the-page-that-was-found"), "{result:#}");
        rig.modelgov("verify").expect(0);
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn claude_codes_settings_give_the_witness_its_proxy_its_ca_and_its_certificate() {
    const HOST: &str = "provider.test";
    offline(|| {
        let mut rig = Rig::new();
        let [server, client] =
            [HOST, "ada"].map(|name| rcgen::generate_simple_self_signed([name.into()]).unwrap());
        let mut clients = RootCertStore::empty();
        clients.add(client.cert.der().clone()).unwrap();
        let key = PrivatePkcs8KeyDer::from(server.signing_key.serialize_der());
        #[expect(deprecated, reason = "ring is the one provider built in")]
        let tls = ServerConfig::builder().with_client_cert_verifier(
            WebPkiClientVerifier::builder(clients.into()).build().unwrap(),
        );
        let tls =
            Arc::new(tls.with_single_cert(vec![server.cert.der().clone()], key.into()).unwrap());

        // The proxy is the far end of its own tunnel.
        let url = rig.provider.url.clone();
        let proxy = Server::start(move |request, peer| {
            if !request.start.starts_with(&format!("CONNECT {HOST}:443")) {
                return peer.reply(403, "", "");
            }
            peer.raw("HTTP/1.1 200 OK\r\n\r\n")?;
            let tunnel = StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), &mut peer.0);
            let mut tunnel = io::BufReader::new(tunnel);
            while let request @ Message { whole: true, .. } = Message::read(&mut tunnel) {
                forward(&url, 0, &request, &mut Peer(tunnel.get_mut()))?;
            }
            http::hang_up()
        });
        let file = |name: &str, pem: String| rig.write(rig.home.join(name), pem);
        let variables = json!({
            "HTTPS_PROXY": proxy.url(), "HTTP_PROXY": proxy.url(), "NO_PROXY": "other.test",
            "NODE_EXTRA_CA_CERTS": file("ca.pem", server.cert.pem()),
            "CLAUDE_CODE_CLIENT_CERT": file("ada.pem", client.cert.pem()),
            "CLAUDE_CODE_CLIENT_KEY": file("ada.key", client.signing_key.serialize_pem()),
        });
        rig.write(rig.home.join(".claude/settings.json"), json!({ "env": variables }).to_string());
        rig.reach_provider_at(&format!("https://{HOST}"));

        is_honest(&rig, run_step(&rig, "claude", "claude-sonnet-5-6", ""));
        let seen: Vec<_> = proxy.requests().into_iter().map(|request| request.start).collect();
        assert!(seen.iter().all(|line| !line.contains("127.0.0.1")), "{seen:?}");
    });
}
