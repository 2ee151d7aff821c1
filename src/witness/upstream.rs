//! The way to a declared upstream: its proxy, its TLS and its pool of connections.

use std::{
    collections::BTreeMap,
    future::poll_fn,
    net::IpAddr,
    sync::{Arc, Mutex, OnceLock, PoisonError},
    time::{Duration, Instant},
};

use bytes::Bytes;
use http_body_util::Full;
use hyper::{
    Request, Response, Uri,
    body::Incoming,
    client::conn::http1::{self, SendRequest},
    header::{HOST, HeaderValue, PROXY_AUTHORIZATION},
    rt::{Read, Write},
};
use hyper_rustls::HttpsConnector;
use hyper_util::client::{
    legacy::connect::{HttpConnector, proxy::Tunnel},
    proxy::matcher::{Intercept, Matcher},
};
use rustls::ClientConfig;
use tower_service::Service;

use super::{
    body::{BUFFER, BoxError},
    environment::{Environment, first},
    error::Error,
    signing::Signer,
    tls::Tls,
};
use crate::{model::WireFormat, vendors};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// A connection unused for longer may have been dropped, in silence, somewhere along the way.
const IDLE: Duration = Duration::from_secs(55);

pub(super) type Upstreams = BTreeMap<WireFormat, Upstream>;
pub(super) type Outgoing = Request<Full<Bytes>>;

pub(super) struct Upstream {
    url: Uri,
    host: HeaderValue,
    format: WireFormat,
    proxy: Option<Intercept>,
    /// Present if its clients may sign their requests.
    pub signer: Option<Signer>,
    /// Whether a request names a deployment, as on Azure, where others name a model.
    pub has_deployments: bool,
    /// What `way` is made from, once it is needed: the system's roots take milliseconds to read.
    trust: (Arc<Mutex<Tls>>, Environment),
    way: OnceLock<Way>,
    /// Busy and idle connections, each with the time of its last request.
    pool: Mutex<Vec<(Connection, Instant)>>,
}

enum Way {
    Direct(HttpsConnector<HttpConnector>),
    /// To an `https` upstream, through a proxy's `CONNECT`.
    Tunnel(HttpsConnector<Tunnel<HttpsConnector<HttpConnector>>>),
    /// To an `http` upstream, by giving a proxy the whole URL.
    Forward(HttpsConnector<HttpConnector>, Intercept),
}

pub(super) struct Connection(SendRequest<Full<Bytes>>);

/// Why no reply came.
pub(super) enum SendError {
    /// The connection had closed before a byte was written, and here is the request back.
    Stale(Box<Outgoing>),
    /// The upstream may have the request.
    Lost(hyper::Error),
}

/// `settings` are laid over `environment`, each for the upstream of its own wire format.
pub(super) fn prepare(
    declared: &BTreeMap<WireFormat, String>,
    environment: &Environment,
    settings: &BTreeMap<WireFormat, Environment>,
) -> Result<Upstreams, Error> {
    let (mut upstreams, tls) = (Upstreams::new(), Arc::default());
    for (&format, url) in declared {
        let mut environment = environment.clone();
        environment.extend(settings.get(&format).cloned().unwrap_or_default());
        let url: Uri = url.parse().map_err(|_| Error::Upstream(format))?;
        let host = url.authority().and_then(|host| host.as_str().parse().ok());
        let host = host.filter(|_| url.scheme().is_some()).ok_or(Error::Upstream(format))?;
        let proxy = proxy(&url, &environment)?;
        let signer = (format == WireFormat::Bedrock).then(|| Signer::new(environment.clone()));
        let has_deployments =
            format == WireFormat::Azure || url.host().is_some_and(vendors::is_azure_host);
        let (trust, way, pool) =
            ((Arc::clone(&tls), environment), OnceLock::new(), Mutex::default());
        upstreams.insert(
            format,
            Upstream { url, host, format, proxy, signer, has_deployments, trust, way, pool },
        );
    }
    Ok(upstreams)
}

impl Upstream {
    /// Reads the certificates now, so that a fault in them shows before any request.
    pub fn check(&self) -> Result<(), Error> {
        self.way().map(drop)
    }

    fn way(&self) -> Result<&Way, Error> {
        if let Some(way) = self.way.get() {
            return Ok(way);
        }
        let Self { url, proxy, trust: (tls, environment), .. } = self;
        let config = match is_https(url) || proxy.as_ref().is_some_and(|it| is_https(it.uri())) {
            true => tls
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .client(self.format, environment)?,
            false => Tls::unused(),
        };
        Ok(self.way.get_or_init(|| Way::new(url, proxy.clone(), &config.into())))
    }

    /// The declared URL, less any slash at its end.
    pub fn base_url(&self) -> String {
        self.url.to_string().trim_end_matches('/').into()
    }

    /// The region that it serves, if it is a cloud's own host.
    pub fn region(&self) -> Option<&str> {
        vendors::region_of(self.url.host()?)
    }

    /// The host that a request signed for AWS's `service` is meant for, if that is another.
    pub fn other_aws_host(&self, service: &str) -> Option<String> {
        vendors::other_aws_host(service, self.url.host()?)
    }

    /// The path of the declared URL.
    pub fn base_path(&self) -> &str {
        self.url.path()
    }

    /// Addresses `request` to the path `target` at the declared host.
    pub fn address(
        &self,
        request: &mut Outgoing,
        mut target: String,
        query: Option<&str>,
    ) -> Result<(), BoxError> {
        if let Some(query) = query {
            target.extend(["?", query]);
        }
        if let Some(proxy) = self.proxy.as_ref().filter(|_| !is_https(&self.url)) {
            target = format!("http://{}{target}", self.host.to_str()?);
            if let Some(login) = proxy.basic_auth() {
                request.headers_mut().insert(PROXY_AUTHORIZATION, login.clone());
            }
        }
        *request.uri_mut() = target.try_into()?;
        request.headers_mut().insert(HOST, self.host.clone());
        Ok(())
    }

    /// An idle connection, or else a new one.
    pub async fn connection(&self) -> Result<Connection, BoxError> {
        if let Some(idle) = self.idle() {
            return Ok(idle);
        }
        let connecting = async {
            match self.way()? {
                Way::Direct(connector) => connect(connector.clone(), &self.url).await,
                Way::Tunnel(connector) => connect(connector.clone(), &self.url).await,
                Way::Forward(connector, proxy) => connect(connector.clone(), proxy.uri()).await,
            }
        };
        // Boxed, so that a TLS handshake's state does not sit in the future of every request.
        Box::pin(tokio::time::timeout(CONNECT_TIMEOUT, connecting)).await?
    }

    /// Sends `request` once, and gives the reply's head.
    pub async fn send(
        &self,
        mut connection: Connection,
        request: Outgoing,
    ) -> Result<Response<Incoming>, SendError> {
        let reply = connection.0.try_send_request(request).await;
        if let Ok(mut pool) = self.pool.lock() {
            pool.push((connection, Instant::now()));
        }
        reply.map_err(|mut error| match error.take_message() {
            Some(request) => SendError::Stale(Box::new(request)),
            None => SendError::Lost(error.into_error()),
        })
    }

    fn idle(&self) -> Option<Connection> {
        let mut pool = self.pool.lock().ok()?;
        let now = Instant::now();
        // A busy connection that is dropped here still finishes its reply.
        pool.retain(|(connection, used)| !connection.0.is_closed() && now - *used < IDLE);
        let latest = pool.iter().rposition(|(connection, _)| connection.0.is_ready())?;
        Some(pool.remove(latest).0)
    }
}

impl Way {
    fn new(url: &Uri, proxy: Option<Intercept>, tls: &Arc<ClientConfig>) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        // A model can think for minutes without sending a byte.
        tcp.set_keepalive(Some(Duration::from_secs(30)));
        let direct = HttpsConnector::from((tcp, tls.clone()));
        match proxy {
            None => Self::Direct(direct),
            Some(proxy) if is_https(url) => {
                let mut tunnel = Tunnel::new(proxy.uri().clone(), direct);
                if let Some(login) = proxy.basic_auth() {
                    tunnel = tunnel.with_auth(login.clone());
                }
                Self::Tunnel(HttpsConnector::from((tunnel, tls.clone())))
            }
            Some(proxy) => Self::Forward(direct, proxy),
        }
    }
}

async fn connect<C>(mut connector: C, to: &Uri) -> Result<Connection, BoxError>
where
    C: Service<Uri, Error = BoxError, Response: Read + Write + Unpin + Send + 'static>,
{
    poll_fn(|cx| connector.poll_ready(cx)).await?;
    let stream = connector.call(to.clone()).await?;
    let (sender, driver) = http1::Builder::new().max_buf_size(BUFFER).handshake(stream).await?;
    tokio::spawn(driver);
    Ok(Connection(sender))
}

fn is_https(url: &Uri) -> bool {
    url.scheme_str() == Some("https")
}

fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// The proxy for `url`. Loopback never has one: it would mean the proxy's own machine.
pub(super) fn proxy(url: &Uri, environment: &Environment) -> Result<Option<Intercept>, Error> {
    let own =
        if is_https(url) { ["https_proxy", "HTTPS_PROXY"] } else { ["http_proxy", "HTTP_PROXY"] };
    let chosen = first(environment, own.into_iter().chain(["all_proxy", "ALL_PROXY"]));
    let Some((variable, address)) = chosen.filter(|_| !is_loopback(url)) else { return Ok(None) };
    let exempt = first(environment, ["no_proxy", "NO_PROXY"]).unwrap_or_default().1;
    // Claude Code takes spaces between hosts too.
    let exempt = exempt.split([' ', ',']).filter(|it| !it.is_empty()).collect::<Vec<_>>().join(",");
    let matcher = Matcher::builder().all(address).no(exempt).build_strict();
    match matcher.map_err(|_| Error::Proxy(variable))?.intercept(url) {
        Some(proxy) if !matches!(proxy.uri().scheme_str(), Some("http" | "https")) => {
            Err(Error::Proxy(variable))
        }
        proxy => Ok(proxy),
    }
}
