//! The HTTP proxy: `CONNECT`, and plain requests for a whole URL.

use std::{
    convert::Infallible,
    sync::{Arc, mpsc},
    time::Duration,
};

use bytes::Bytes;
use http_body_util::{Either, Full};
use hyper::{
    Method, Request, Response, StatusCode, Uri,
    body::Incoming,
    client,
    header::{CONTENT_TYPE, HOST, HeaderValue, PROXY_AUTHORIZATION},
    server,
    service::service_fn,
};
use hyper_rustls::HttpsConnector;
use hyper_util::{
    client::{
        legacy::connect::{HttpConnector, proxy::Tunnel},
        proxy::matcher::Intercept,
    },
    rt::TokioIo,
};
use tokio::net::TcpStream;
use tower_service::Service;

use super::{
    access::{Access, Refusal, destination},
    tunnel::{self, Stream},
};
use crate::{
    model::{HostPattern, WireFormat},
    witness::{
        body::{BUFFER, BoxError},
        headers::end_to_end,
        tls::Tls,
        upstream,
    },
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

type Reply = Response<Either<Incoming, Full<Bytes>>>;

/// Serves one child's connection, and the tunnel that it may become.
pub(super) async fn serve(child: TcpStream, access: Arc<Access>) {
    let (opened, tunnels) = mpsc::channel();
    let service = service_fn(|mut request: Request<Incoming>| {
        let (access, opened) = (access.clone(), opened.clone());
        async move {
            let reply = match destination(request.uri()) {
                Some((host, port)) if request.method() == Method::CONNECT => {
                    dial(&access, &host, port, true).await.map(|(server, _)| {
                        let _ = opened.send((hyper::upgrade::on(&mut request), server, port));
                        Response::new(Either::Right(Full::default()))
                    })
                }
                Some((host, port)) if request.uri().scheme_str() == Some("http") => {
                    forward(&access, request, &host, port).await
                }
                _ => Ok(answer(StatusCode::BAD_REQUEST, "give an http URL, or CONNECT HOST:PORT")),
            };
            Ok::<_, Infallible>(reply.unwrap_or_else(|refusal| match refusal {
                // Package managers retry a 5xx, but not this.
                Refusal::Blocked(blocked) => {
                    access.log.note(&blocked);
                    answer(StatusCode::FORBIDDEN, &blocked.to_string())
                }
                Refusal::Failed(why) => answer(StatusCode::BAD_GATEWAY, &why),
            }))
        }
    });
    let mut builder = server::conn::http1::Builder::new();
    builder.max_buf_size(BUFFER).auto_date_header(false);
    let _ = builder.serve_connection(TokioIo::new(child), service).with_upgrades().await;
    let opened = tunnels.try_recv();
    if let Ok((upgrade, server, port)) = opened
        && let Ok(child) = upgrade.await
    {
        let _ = tunnel::join(TokioIo::new(child), server, &access, port).await;
    }
}

fn answer(status: StatusCode, text: &str) -> Reply {
    let mut reply = Response::new(Either::Right(format!("modelgov: {text}\n").into()));
    *reply.status_mut() = status;
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
    reply
}

async fn forward(
    access: &Arc<Access>,
    request: Request<Incoming>,
    host: &HostPattern,
    port: u16,
) -> Result<Reply, Refusal> {
    let (server, proxy) = dial(access, host, port, false).await?;
    let (mut head, body) = request.into_parts();
    let authority = host.with_port(port);
    let authority = authority.strip_suffix(":80").unwrap_or(&authority);
    let path = head.uri.path_and_query().map_or("/", |it| it.as_str());
    let target = if proxy.is_some() { format!("http://{authority}{path}") } else { path.into() };
    head.uri = target.parse().map_err(failed)?;
    head.headers = end_to_end(head.headers);
    // The child's own could name another site on the same server.
    head.headers.insert(HOST, authority.parse().map_err(failed)?);
    if let Some(login) = proxy.as_ref().and_then(Intercept::basic_auth) {
        head.headers.insert(PROXY_AUTHORIZATION, login.clone());
    }
    let handshake = client::conn::http1::handshake(TokioIo::new(server));
    let (mut sender, connection) = handshake.await.map_err(failed)?;
    tokio::spawn(connection);
    let reply = sender.send_request(Request::from_parts(head, body)).await.map_err(failed)?;
    let (mut head, body) = reply.into_parts();
    head.headers = end_to_end(head.headers);
    Ok(Response::from_parts(head, Either::Left(body)))
}

/// A connection to an allowed host, or to the machine's own proxy, which is then given too.
async fn dial(
    access: &Arc<Access>,
    host: &HostPattern,
    port: u16,
    is_tunnel: bool,
) -> Result<(Box<dyn Stream>, Option<Intercept>), Refusal> {
    access.check_name(host, port)?;
    let scheme = if is_tunnel { "https" } else { "http" };
    let url: Uri = format!("{scheme}://{}", host.with_port(port)).parse().map_err(failed)?;
    let proxy = upstream::proxy(&url, &access.environment).map_err(failed)?;
    let connecting = async {
        let Some(proxy) = &proxy else {
            let (access, host) = (access.clone(), host.clone());
            let resolving = tokio::task::spawn_blocking(move || access.resolve(&host, port));
            // The addresses that were judged, since a second lookup could give others.
            let server = TcpStream::connect(&*resolving.await.map_err(failed)??).await?;
            server.set_nodelay(true)?;
            return Ok(Box::new(server) as Box<dyn Stream>);
        };
        let to = is_tunnel.then_some(url);
        through(proxy, to, access).await.map_err(|it| failed(format!("this machine's proxy: {it}")))
    };
    let server = tokio::time::timeout(CONNECT_TIMEOUT, connecting).await.map_err(failed)??;
    Ok((server, proxy))
}

/// A connection to the machine's own `proxy`, or a tunnel through it `to` a host.
async fn through(
    proxy: &Intercept,
    to: Option<Uri>,
    access: &Access,
) -> Result<Box<dyn Stream>, BoxError> {
    let tls = match proxy.uri().scheme_str() {
        // No client certificate goes with this wire format.
        Some("https") => Tls::default().client(WireFormat::OpenAi, &access.environment)?,
        _ => Tls::unused(),
    };
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let mut direct = HttpsConnector::from((tcp, tls));
    let Some(to) = to else {
        return Ok(Box::new(TokioIo::new(direct.call(proxy.uri().clone()).await?)));
    };
    let mut tunnel = Tunnel::new(proxy.uri().clone(), direct);
    if let Some(login) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(login.clone());
    }
    Ok(Box::new(TokioIo::new(tunnel.call(to).await?)))
}

fn failed(error: impl ToString) -> Refusal {
    Refusal::Failed(error.to_string())
}
