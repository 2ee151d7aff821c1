//! The demo's model provider on loopback, and a client for it. Both speak Chat Completions.

use std::{io, sync::mpsc, thread};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::{
    client::legacy::Client,
    rt::{TokioExecutor, TokioIo},
};
use serde_json::{Value, json};
use tokio::{net::TcpListener, runtime};

/// Serves whichever model it is asked for, until the process ends.
pub struct Provider {
    pub url: String,
    asked: mpsc::Receiver<String>,
}

impl Provider {
    pub fn start() -> io::Result<Self> {
        let runtime = runtime::Builder::new_current_thread().enable_io().build()?;
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
        let url = format!("http://{}/v1", listener.local_addr()?);
        let (log, asked) = mpsc::channel();
        thread::spawn(move || {
            runtime.block_on(async {
                while let Ok((stream, _)) = listener.accept().await {
                    let log = log.clone();
                    let service = service_fn(move |request| answer(request, log.clone()));
                    tokio::spawn(
                        http1::Builder::new().serve_connection(TokioIo::new(stream), service),
                    );
                }
            });
        });
        Ok(Self { url, asked })
    }

    /// The model of each request that has reached it.
    pub fn asked(&self) -> Vec<String> {
        self.asked.try_iter().collect()
    }
}

async fn answer(
    request: Request<Incoming>,
    log: mpsc::Sender<String>,
) -> io::Result<Response<Full<Bytes>>> {
    let body = request.into_body().collect().await.map_err(io::Error::other)?.to_bytes();
    let model = serde_json::from_slice::<Value>(&body)?["model"].take();
    _ = log.send(model.as_str().unwrap_or_default().into());
    let reply = json!({
        "object": "chat.completion",
        "model": model,
        "choices": [{ "index": 0, "message": { "role": "assistant", "content": "A draft." }, "finish_reason": "stop" }],
        "usage": { "prompt_tokens": 4000, "completion_tokens": 1100 },
    });
    let response = Response::builder().header("content-type", "application/json");
    response.body(reply.to_string().into()).map_err(io::Error::other)
}

/// Sends one request for `model`, as an SDK would.
pub fn ask(base_url: &str, model: &str) -> io::Result<()> {
    let body = json!({ "model": model, "messages": [{ "role": "user", "content": "Write." }] });
    let request = Request::post(format!("{base_url}/chat/completions"))
        .header("content-type", "application/json");
    let request = request.body(Full::<Bytes>::from(body.to_string())).map_err(io::Error::other)?;
    runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let client = Client::builder(TokioExecutor::new()).build_http();
        let response = client.request(request).await.map_err(io::Error::other)?;
        response.into_body().collect().await.map(drop).map_err(io::Error::other)
    })
}
