//! Which destinations children may reach, and a note of those that they may not.

use std::{
    collections::BTreeMap,
    io,
    net::{IpAddr, SocketAddr, ToSocketAddrs, UdpSocket},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use hyper::Uri;

use crate::{
    model::{Blocked, HostPattern, Isolation, Tool, WireFormat},
    vendors,
    witness::{Environment, upstream},
};

/// How many different destinations a run notes.
const MOST_NOTED: usize = 64;

pub(super) struct Access {
    open: Isolation,
    /// The upstreams, and the machine's own proxy, which would lead to them.
    barred: Vec<Barred>,
    pub environment: Environment,
    pub log: BlockLog,
}

struct Barred {
    host: HostPattern,
    port: u16,
    what: String,
}

/// Why a connection is not made.
pub(super) enum Refusal {
    Blocked(Blocked),
    Failed(String),
}

impl From<Blocked> for Refusal {
    fn from(blocked: Blocked) -> Self {
        Self::Blocked(blocked)
    }
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl Access {
    pub fn new(
        open: &Isolation,
        upstreams: &BTreeMap<WireFormat, String>,
        environment: &Environment,
    ) -> Self {
        let upstreams = upstreams.iter().filter_map(|(format, url)| {
            Some((url.parse::<Uri>().ok()?, format!("the upstream for {format}")))
        });
        let proxies = ["http://any.invalid", "https://any.invalid"].into_iter().filter_map(|url| {
            let proxy = upstream::proxy(&Uri::from_static(url), environment).ok()??;
            Some((proxy.uri().clone(), "this machine's proxy".into()))
        });
        let barred = upstreams.chain(proxies).filter_map(|(url, what)| {
            let (host, port) = destination(&url)?;
            Some(Barred { host, port, what })
        });
        let (open, environment) = (open.clone(), environment.clone());
        Self { open, barred: barred.collect(), environment, log: BlockLog::default() }
    }

    /// What is barred on this `port` of the machine's loopback. It may look up a name.
    pub fn barred_on_this_machine(&self, port: u16) -> Option<String> {
        self.barred_at(&[([127, 0, 0, 1], port).into()]).map(|barred| barred.what.clone())
    }

    /// Judges a destination by its name.
    pub fn check_name(&self, host: &HostPattern, port: u16) -> Result<(), Blocked> {
        let is_local = host.is_localhost();
        let serves_models = vendors::provider_covered_by(host).is_some()
            || self.barred.iter().any(|barred| match is_local {
                true => barred.host.is_localhost() && barred.port == port,
                false => barred.host == *host,
            });
        let is_open = if is_local { self.open.ports.contains(&port) } else { self.lists(host) };
        if is_open && !serves_models {
            return Ok(());
        }
        Err(Blocked { host: host.clone(), port, serves_models, routine: false })
    }

    /// The addresses of a host whose name has passed, once they have passed too. It blocks.
    pub fn resolve(&self, host: &HostPattern, port: u16) -> Result<Vec<SocketAddr>, Refusal> {
        let addresses = addresses(host, port)?;
        if self.barred_at(&addresses).is_some() {
            return Err(
                Blocked { host: host.clone(), port, serves_models: true, routine: false }.into()
            );
        }
        // Whoever controls a listed name could otherwise point it at any port of this machine.
        for address in addresses.iter().map(SocketAddr::ip) {
            let is_bridged = is_loopback(address) && self.open.ports.contains(&port);
            if (is_loopback(address) || is_link_local(address)) && !is_bridged {
                self.check_name(&address.into(), port)?;
            }
        }
        Ok(addresses)
    }

    fn lists(&self, host: &HostPattern) -> bool {
        self.open.hosts.iter().any(|pattern| pattern.covers(host.as_str()))
    }

    /// What is barred at any of `targets`, which share a port, under whatever name.
    fn barred_at(&self, targets: &[SocketAddr]) -> Option<&Barred> {
        let port = targets.first()?.port();
        let is_web = |port| matches!(port, 80 | 443);
        let mut on_the_port =
            self.barred.iter().filter(|it| it.port == port || is_web(it.port) && is_web(port));
        on_the_port.find(|barred| {
            addresses(&barred.host, port).into_iter().flatten().any(|own| {
                // A server on this machine may listen on each of its addresses.
                targets.iter().any(|target| own == *target || is_ours(own) && is_ours(*target))
            })
        })
    }
}

/// The host and the port of `url`, or of the target of a `CONNECT`.
pub(super) fn destination(url: &Uri) -> Option<(HostPattern, u16)> {
    let host = url.host()?.parse::<HostPattern>().ok().filter(|host| host.below().is_none())?;
    let usual = match url.scheme_str() {
        Some("http") => Some(80),
        Some("https") => Some(443),
        _ => None,
    };
    Some((host, url.port_u16().or(usual)?))
}

fn addresses(host: &HostPattern, port: u16) -> io::Result<Vec<SocketAddr>> {
    let found = (host.as_str(), port).to_socket_addrs()?;
    Ok(found.map(|it| (it.ip().to_canonical(), port).into()).collect())
}

fn is_loopback(address: IpAddr) -> bool {
    address.is_loopback() || address.is_unspecified()
}

fn is_link_local(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

/// Only an address of this machine can be bound.
fn is_ours(address: SocketAddr) -> bool {
    is_loopback(address.ip()) || UdpSocket::bind((address.ip(), 0)).is_ok()
}

/// The first different destinations that were blocked.
#[derive(Clone, Default)]
pub struct BlockLog(Arc<Mutex<Noted>>);

#[derive(Default)]
struct Noted {
    all: Vec<Blocked>,
    taken: usize,
    tool: Option<Tool>,
}

impl BlockLog {
    /// Says which agent CLI is at work from now on, if any.
    pub fn set_tool(&self, tool: Option<Tool>) {
        self.lock().tool = tool;
    }

    /// Notes `blocked`, unless it is a repeat or one too many.
    pub(super) fn note(&self, blocked: &Blocked) {
        let Noted { all, tool, .. } = &mut *self.lock();
        let routine = tool.is_some_and(|tool| tool.calls_unasked(&blocked.host));
        let blocked = Blocked { routine, ..blocked.clone() };
        if all.len() < MOST_NOTED && !all.contains(&blocked) {
            all.push(blocked);
        }
    }

    /// Those that were noted since the last call.
    pub fn take(&self) -> Vec<Blocked> {
        let Noted { all, taken, .. } = &mut *self.lock();
        all[std::mem::replace(taken, all.len())..].to_vec()
    }

    fn lock(&self) -> MutexGuard<'_, Noted> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
