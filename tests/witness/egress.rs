//! The network of `full` isolation by itself: the proxy, the bridged ports and the tokens.

use std::{
    collections::BTreeMap,
    io::{BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    time::Duration,
};

use modelgov::{
    gate::Gate,
    model::{Isolation, IsolationLevel, WireFormat},
    witness::{Egress, EgressError, Environment, Keys, Listener, Witness},
};
use rustls::{ClientConfig, ClientConnection, RootCertStore};

use crate::{
    harness::environment,
    http::{Message, Server, call},
};

/// An `Egress` whose children's loopback is some free ports of the machine's.
struct Fence {
    egress: Egress,
    /// Where each port that it asked for really is. The proxy's is the last.
    listeners: Vec<SocketAddr>,
}

impl Fence {
    fn open(
        (hosts, ports): (&[&str], &[u16]),
        upstream: &str,
        environment: &Environment,
    ) -> Result<Self, EgressError> {
        let hosts = hosts.iter().map(|host| host.parse().unwrap()).collect();
        let ports = ports.iter().copied().collect();
        let open = Isolation { level: IsolationLevel::Full, hosts, ports };
        let (upstreams, listeners) = ([(WireFormat::OpenAi, upstream.into())], Mutex::new(vec![]));
        let egress = Egress::start(&open, &upstreams.into(), environment, |_| {
            let listener = TcpListener::bind("127.0.0.1:0")?;
            listeners.lock().unwrap().push(listener.local_addr()?);
            Ok(listener)
        })?;
        Ok(Self { egress, listeners: listeners.into_inner().unwrap() })
    }

    /// Sends the proxy a request with no body, and reads the head of its reply.
    fn ask(&self, start: &str) -> (Message, BufReader<TcpStream>) {
        let mut socket = TcpStream::connect(self.listeners.last().unwrap()).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        write!(socket, "{start} HTTP/1.1\r\nhost: another.test\r\n\r\n").unwrap();
        let mut socket = BufReader::new(socket);
        (Message::read_head(&mut socket), socket)
    }

    fn get(&self, url: &str) -> Message {
        let (mut reply, mut socket) = self.ask(&format!("GET {url}"));
        reply.read_body(&mut socket).unwrap();
        reply
    }

    fn blocked(&self) -> Vec<String> {
        self.egress.log().take().iter().map(ToString::to_string).collect()
    }
}

/// Stands for a company's proxy, which answers for every name. Nothing ever looks one up.
fn company() -> (Server, Environment) {
    let proxy = Server::start(|request, peer| match request.start.starts_with("CONNECT") {
        true => peer.raw("HTTP/1.1 200 OK\r\n\r\n"),
        false => peer.reply(200, "", "a package"),
    });
    let url = format!("http://ada:pw@{}", proxy.address);
    (proxy, environment([("http_proxy", &url), ("HTTPS_PROXY", &url)]))
}

#[test]
fn only_a_listed_host_is_passed_on_to_the_machines_own_proxy() {
    let (proxy, variables) = company();
    let open = (&["*.packages.test"][..], &[][..]);
    let fence = Fence::open(open, "https://llm.packages.test", &variables).unwrap();
    assert_eq!(fence.get("http://A.packages.test/x?y").text(), "a package");
    assert_eq!(fence.ask("CONNECT a.packages.test:443").0.status(), 200);
    for _ in 0..2 {
        let refused = fence.get("http://other.test/");
        assert_eq!(refused.status(), 403);
        assert!(refused.text().contains("hosts: [other.test]"), "{}", refused.text());
    }
    assert_eq!(fence.ask("CONNECT llm.packages.test:8443").0.status(), 403);
    assert_eq!(fence.ask("GET /relative").0.status(), 400);

    let seen = proxy.requests();
    let starts: Vec<_> = seen.iter().map(|it| it.start.trim_end_matches(" HTTP/1.1")).collect();
    assert_eq!(starts, ["GET http://a.packages.test/x?y", "CONNECT a.packages.test:443"]);
    assert_eq!(seen[0].header("host"), Some("a.packages.test"));
    assert!(seen.iter().all(|it| it.header("proxy-authorization") == Some("Basic YWRhOnB3")));
    assert_eq!(
        fence.blocked(),
        [
            "isolation blocked other.test:80; a workflow allows it with `isolation: { level: full, hosts: [other.test] }`",
            "isolation blocked llm.packages.test:8443; only the witness may reach models",
        ]
    );
    (0..100).for_each(|at| _ = fence.get(&format!("http://host{at}.test/")));
    assert_eq!(fence.blocked().len(), 62);
}

#[test]
fn a_tunnel_ends_when_its_tls_greeting_names_another_host() {
    let (_proxy, variables) = company();
    let fence = Fence::open((&["packages.test"], &[]), "https://llm.test", &variables).unwrap();
    #[expect(deprecated, reason = "ring is the one provider built in")]
    let trusting = ClientConfig::builder().with_root_certificates(RootCertStore::empty());
    let name = "llm.test".try_into().unwrap();
    let mut tls = ClientConnection::new(Arc::new(trusting.with_no_client_auth()), name).unwrap();
    let (_, mut tunnel) = fence.ask("CONNECT packages.test:443");
    tls.write_tls(tunnel.get_mut()).unwrap();
    assert_eq!(tunnel.read(&mut [0]).unwrap(), 0);
    assert_eq!(
        fence.blocked(),
        ["isolation blocked llm.test:443; only the witness may reach models"]
    );
}

#[test]
fn a_listed_port_is_bridged_unless_it_leads_around_the_witness() {
    let (service, upstream, (proxy, variables)) =
        (Server::answering("rows"), Server::answering("a model"), company());
    let url = format!("http://localhost:{}", upstream.address.port());
    let open = |server: &Server| Fence::open((&[], &[server.address.port()]), &url, &variables);
    let fence = open(&service).unwrap();
    assert_eq!(call("GET", &format!("http://{}/", fence.listeners[0]), "", "").text(), "rows");
    assert_eq!(fence.get(&service.url()).text(), "rows");
    assert_eq!(fence.get(&upstream.url()).status(), 403);
    for (server, what) in [(&upstream, "the upstream for openai"), (&proxy, "machine's proxy")] {
        assert!(open(server).err().unwrap().to_string().contains(what));
        assert_eq!(server.connections().0, 0);
    }
}

#[test]
fn a_token_stands_for_its_key_in_one_launch_and_only_as_a_credential() {
    const KEY: &str = "dummy-key-of-some-length";
    let (own, other) = (Server::answering("{}"), Server::answering("{}"));
    let upstreams = BTreeMap::from([
        (WireFormat::Anthropic, own.url()),
        (WireFormat::Gemini, own.url()),
        (WireFormat::OpenAi, other.url()),
    ]);
    let variables = environment([("ANTHROPIC_API_KEY", KEY), ("COPY", KEY), ("OTHER", "text")]);
    let (witness, keys) =
        (Witness::start(&upstreams, &variables).unwrap(), Keys::find(&variables, &[], false));
    assert_eq!(Vec::from_iter(keys.variables()), ["ANTHROPIC_API_KEY", "COPY"]);
    let launch = || {
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        witness.open_isolated(Gate::open().0, socket, &keys).unwrap()
    };
    let (first, second) = (launch(), launch());
    let token = &first.access()[0].1;
    let send = |launch: &Listener, format, query: &str, headers: &str| {
        let url = format!("{}/models{query}", launch.endpoints()[&format]);
        assert_eq!(call("GET", &url, headers, "").status(), 200);
        (if format == WireFormat::OpenAi { &other } else { &own }).requests().pop().unwrap()
    };
    let headers =
        format!("x-api-key: {token}\r\nauthorization: Bearer {token}\r\nx-note: {token}\r\n");

    let sent = send(&first, WireFormat::Anthropic, "", &headers);
    assert_eq!(sent.header("x-api-key"), Some(KEY));
    assert_eq!(sent.header("authorization"), Some(&*format!("Bearer {KEY}")));
    assert_eq!(sent.header("x-note"), Some(&**token));
    let sent = send(&first, WireFormat::Gemini, &format!("?key={token}&alt=sse"), "");
    assert_eq!(sent.header("x-goog-api-key"), Some(KEY));
    assert_eq!(sent.start, "GET /v1beta/models?alt=sse HTTP/1.1");
    for (launch, format) in [(&second, WireFormat::Anthropic), (&first, WireFormat::OpenAi)] {
        assert_eq!(send(launch, format, "", &headers).header("x-api-key"), Some(&**token));
    }
}
