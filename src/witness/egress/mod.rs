//! The other ways out of `full` isolation: a proxy to the listed hosts, and the listed ports.
//!
//! Both listen on the children's loopback and connect from the machine's network. They have a thread
//! of their own, so that no download holds up a model's reply.

mod access;
mod proxy;
mod tunnel;

use std::{
    collections::BTreeMap,
    io,
    net::{self, IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use access::Access;
pub use access::BlockLog;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Semaphore,
};

use super::{Environment, thread::AsyncThread};
use crate::model::{Isolation, WireFormat};

/// The proxy's port, unless `ports` has it. It is below those that the kernel gives out.
const PROXY_PORT: u16 = 28128;

/// How many connections one listener serves at once. The rest wait in the kernel's backlog.
const MOST_CONNECTIONS: usize = 256;

const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// The usual variables for a proxy. Programs differ on which case they read.
const PROXY_VARIABLES: [&str; 4] = ["http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY"];
const NO_PROXY_VARIABLES: [&str; 2] = ["no_proxy", "NO_PROXY"];

/// The hosts by which a child reaches a server of its own. Many servers print the last in their URL.
const OWN_LOOPBACK: &str = "localhost,127.0.0.1,::1,0.0.0.0";

/// Variables that some programs prefer to those, and that would name a proxy out of their reach.
const RIVAL_VARIABLES: &str = "all_proxy ALL_PROXY npm_config_proxy npm_config_https_proxy \
    npm_config_noproxy NPM_CONFIG_PROXY NPM_CONFIG_HTTPS_PROXY NPM_CONFIG_NOPROXY PIP_PROXY \
    CARGO_HTTP_PROXY";

/// The proxy and the bridged ports of one run. Dropping it closes them.
pub struct Egress {
    log: BlockLog,
    _thread: AsyncThread,
}

/// Why the ways out cannot be opened.
#[derive(Debug, thiserror::Error)]
pub enum EgressError {
    /// A listed port is that of an upstream, or of the machine's own proxy.
    #[error("port {port} leads to {to}, around the witness; remove it from `isolation.ports`")]
    AroundWitness {
        /// The port.
        port: u16,
        /// What listens there.
        to: String,
    },
    /// The system gave no thread or socket.
    #[error("cannot listen on the children's loopback: {0}")]
    Listen(#[from] io::Error),
}

impl Egress {
    /// The changes to a child's environment that send it through the proxy. `None` removes one.
    pub fn variables(open: &Isolation) -> impl Iterator<Item = (&'static str, Option<String>)> {
        let proxy = format!("http://127.0.0.1:{}", proxy_port(open));
        let proxies = PROXY_VARIABLES.map(|name| (name, Some(proxy.clone())));
        let direct = NO_PROXY_VARIABLES.map(|name| (name, Some(OWN_LOOPBACK.into())));
        proxies.into_iter().chain(direct).chain(RIVAL_VARIABLES.split(' ').map(|name| (name, None)))
    }

    /// Refuses a port of `open` that leads to one of `upstreams`, or to the machine's own proxy.
    pub fn check(
        open: &Isolation,
        upstreams: &BTreeMap<WireFormat, String>,
        environment: &Environment,
    ) -> Result<(), EgressError> {
        let access = Access::new(open, upstreams, environment);
        open.ports.iter().try_for_each(|&port| match access.barred_on_this_machine(port) {
            Some(to) => Err(EgressError::AroundWitness { port, to }),
            None => Ok(()),
        })
    }

    /// Opens the hosts and ports of `open`, and never a way to `upstreams`. `listen` binds an address
    /// on the children's loopback, and `environment` may name a proxy that the machine must use.
    pub fn start(
        open: &Isolation,
        upstreams: &BTreeMap<WireFormat, String>,
        environment: &Environment,
        listen: impl Fn(SocketAddr) -> io::Result<net::TcpListener>,
    ) -> Result<Self, EgressError> {
        Self::check(open, upstreams, environment)?;
        let thread = AsyncThread::start("egress")?;
        let _inside = thread.runtime.enter();
        let access = Arc::new(Access::new(open, upstreams, environment));
        let listen = |address: IpAddr, port| {
            let listener = listen((address, port).into())?;
            listener.set_nonblocking(true)?;
            TcpListener::from_std(listener)
        };
        for &port in &open.ports {
            // The kernel may have no IPv6.
            let listeners = [Some(listen(LOOPBACK[0], port)?), listen(LOOPBACK[1], port).ok()];
            for listener in listeners.into_iter().flatten() {
                tokio::spawn(accept(listener, move |child| bridge(child, port)));
            }
        }
        let (log, listener) = (access.log.clone(), listen(LOOPBACK[0], proxy_port(open))?);
        tokio::spawn(accept(listener, move |child| proxy::serve(child, access.clone())));
        Ok(Self { log, _thread: thread })
    }

    /// Where the connections that the proxy blocks are noted.
    pub fn log(&self) -> BlockLog {
        self.log.clone()
    }
}

fn proxy_port(open: &Isolation) -> u16 {
    (PROXY_PORT..u16::MAX).find(|port| !open.ports.contains(port)).unwrap_or(PROXY_PORT)
}

async fn accept<F: Future<Output = ()> + Send + 'static>(
    listener: TcpListener,
    serve: impl Fn(TcpStream) -> F,
) {
    let places = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((child, _)) = listener.accept().await else {
            // Out of descriptors, most likely.
            tokio::time::sleep(Duration::from_millis(20)).await;
            continue;
        };
        let _ = child.set_nodelay(true);
        let serving = serve(child);
        tokio::spawn(async move { (serving.await, drop(place)) });
    }
}

/// Joins a child to the same port of the machine's loopback.
async fn bridge(mut child: TcpStream, port: u16) {
    let addresses = LOOPBACK.map(|address| SocketAddr::from((address, port)));
    if let Ok(mut server) = TcpStream::connect(&addresses[..]).await {
        let _ = server.set_nodelay(true);
        let _ = tokio::io::copy_bidirectional(&mut child, &mut server).await;
    }
}
