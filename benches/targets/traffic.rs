//! A client and an upstream that exchange one agent's turn over and over, each on its own thread.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::thread;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::{BodyExt, Either, Full};
use hyper::body::{Body, Frame, Incoming};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, Uri};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;
use tokio::time::{Sleep, sleep};

pub const MODEL: &str = "claude-sonnet-5-6";

const REQUEST_BYTES: usize = 52_000;

/// The header that asks the upstream to pause after its first token.
const PAUSE: &str = "x-pause";

/// Shaped like an agent CLI's: a system prompt, tools with their schemas, and earlier turns.
fn request() -> Bytes {
    let prose = |lines| "Read the \"file\" before you change it, and say why.\n".repeat(lines);
    let field = json!({ "type": "string", "description": prose(2) });
    let schema = json!({ "type": "object", "properties": { "path": field, "text": field } });
    let tool = json!({ "name": "edit", "description": prose(20), "input_schema": schema });
    let turn = json!({ "role": "user", "content": [{ "type": "text", "text": prose(20) }] });
    let mut request = json!({
        "model": MODEL, "max_tokens": 32_000, "stream": true, "output_config": { "effort": "high" },
        "system": prose(150), "tools": vec![tool; 20], "messages": vec![turn; 10], "metadata": "",
    });
    request["metadata"] = "x".repeat(REQUEST_BYTES - request.to_string().len()).into();
    request.to_string().into()
}

fn reply() -> Bytes {
    let message =
        json!({ "model": MODEL, "usage": { "input_tokens": 13_000, "output_tokens": 1 } });
    let delta = json!({ "type": "text_delta", "text": "a few more words " });
    let mut events = vec![json!({ "type": "message_start", "message": message })];
    events.extend(vec![json!({ "type": "content_block_delta", "index": 0, "delta": delta }); 10]);
    events.push(json!({ "type": "message_delta", "usage": { "output_tokens": 40 } }));
    events.push(json!({ "type": "message_stop" }));
    let frame =
        |event: &Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap());
    events.iter().map(frame).collect::<String>().into()
}

/// Where the event with the first token ends.
fn first_token_end(reply: &[u8]) -> usize {
    memchr::memmem::find_iter(reply, "\n\n").nth(1).unwrap() + 2
}

/// A reply whose rest comes well after its first token, so that holding that token would show.
struct Paused {
    first: Option<Bytes>,
    pause: Pin<Box<Sleep>>,
    rest: Option<Bytes>,
}

impl Paused {
    fn new(mut reply: Bytes) -> Self {
        let first = Some(reply.split_to(first_token_end(&reply)));
        Self { first, pause: Box::pin(sleep(Duration::from_millis(2))), rest: Some(reply) }
    }
}

impl Body for Paused {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        if self.first.is_none() {
            ready!(self.pause.as_mut().poll(cx));
        }
        Poll::Ready(self.first.take().or_else(|| self.rest.take()).map(|it| Ok(Frame::data(it))))
    }
}

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

/// Starts the upstream, and gives its address.
pub fn upstream() -> String {
    let (runtime, reply) = (runtime(), reply());
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let service = service_fn(move |mut request: Request<Incoming>| {
        let (reply, pauses) = (reply.clone(), request.headers().contains_key(PAUSE));
        async move {
            while let Some(Ok(_)) = request.frame().await {}
            let body = if pauses {
                Either::Left(Paused::new(reply))
            } else {
                Either::Right(Full::new(reply))
            };
            Response::builder().header("content-type", "text/event-stream").body(body)
        }
    });
    thread::spawn(move || {
        runtime.block_on(async {
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).unwrap();
                tokio::spawn(
                    http1::Builder::new().serve_connection(TokioIo::new(socket), service.clone()),
                );
            }
        });
    });
    address
}

pub struct Client {
    runtime: Runtime,
    connections: Vec<SendRequest<Full<Bytes>>>,
    request: Request<Full<Bytes>>,
    reply: Bytes,
}

impl Client {
    pub fn connect(base_url: &str, connections: usize) -> Self {
        let url: Uri = format!("{base_url}/v1/messages").parse().unwrap();
        let (runtime, host) = (runtime(), url.authority().unwrap().as_str());
        let connect = || async {
            let socket = TcpStream::connect(host).await.unwrap();
            socket.set_nodelay(true).unwrap();
            let (connection, driver) = handshake(TokioIo::new(socket)).await.unwrap();
            tokio::spawn(driver);
            connection
        };
        let connections = (0..connections).map(|_| runtime.block_on(connect())).collect();
        let request = Request::post(url.path()).header("host", host).body(Full::new(request()));
        Self { runtime, connections, request: request.unwrap(), reply: reply() }
    }

    /// With one message of about `bytes` in place of the usual request.
    pub fn with_prompt_of(mut self, bytes: usize) -> Self {
        let line = "a".repeat(78) + "\n";
        let messages = json!([{ "role": "user", "content": line.repeat(bytes / 80) }]);
        let request = json!({ "model": MODEL, "max_tokens": 32_000, "messages": messages });
        *self.request.body_mut() = Full::new(request.to_string().into());
        self
    }

    pub fn with_key(mut self, key: &str) -> Self {
        self.request.headers_mut().insert("x-api-key", key.parse().unwrap());
        self
    }

    /// The time from sending one request to having its reply's first token.
    pub fn first_token(&mut self) -> Duration {
        let mut request = self.request.clone();
        request.headers_mut().insert(PAUSE, 1.into());
        let (connection, wanted) = (&mut self.connections[0], first_token_end(&self.reply));
        self.runtime.block_on(async {
            connection.ready().await.unwrap();
            let (started, mut received) = (Instant::now(), Vec::new());
            let mut reply = connection.send_request(request).await.unwrap();
            while received.len() < wanted {
                received
                    .extend_from_slice(reply.frame().await.unwrap().unwrap().data_ref().unwrap());
            }
            let elapsed = started.elapsed();
            received.extend(reply.collect().await.unwrap().to_bytes());
            assert_eq!(received, self.reply);
            elapsed
        })
    }

    /// The time to make `each` requests on every connection. Each reply must be the upstream's.
    pub fn time(&mut self, each: usize) -> Duration {
        let mut tasks = JoinSet::new();
        for mut connection in self.connections.drain(..) {
            let (request, expected) = (self.request.clone(), self.reply.clone());
            let exchanges = async move {
                for _ in 0..each {
                    connection.ready().await.unwrap();
                    let reply = connection.send_request(request.clone()).await.unwrap();
                    assert_eq!(reply.collect().await.unwrap().to_bytes(), expected);
                }
                connection
            };
            tasks.spawn_on(exchanges, self.runtime.handle());
        }
        let started = Instant::now();
        self.connections = self.runtime.block_on(tasks.join_all());
        started.elapsed()
    }
}
