//! One launch's listener, and the end of everything that came in through it.

use std::{
    collections::BTreeMap,
    fmt, io,
    net::Ipv4Addr,
    sync::{Arc, Mutex, mpsc},
    time::Duration,
};

use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    net::{TcpListener, TcpSocket},
    sync::oneshot,
    task::JoinSet,
};

use super::{Variables, Witness, denial::Denial, exchange, upstream::Upstreams};
use crate::{
    gate::Gate,
    model::{WireFormat, text::printable},
};

/// How many different refusals a launch keeps.
const MOST_REFUSALS: usize = 16;

/// The most that is buffered for one side of one connection; also the limit on a message's head.
pub(super) const BUFFER: usize = 128 * 1024;

/// A request that the witness itself turned away, or could not carry through.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refused {
    /// Its method, wire format and path, without the query: `POST /openai/embeddings`.
    pub route: String,
    /// Why, in words that hold nothing of the request's body or headers.
    pub reason: String,
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.route, self.reason)
    }
}

/// What the requests of one launch share.
pub(super) struct Launch {
    /// The first segment of every path.
    secret: String,
    pub gate: Gate,
    pub upstreams: Arc<Upstreams>,
    /// Bounded, and read only once the door has closed.
    refusals: mpsc::SyncSender<Refused>,
    noted: Mutex<Vec<Refused>>,
}

impl Launch {
    /// The wire format that `path` is for and the rest of it, if it starts with the secret.
    pub fn enter<'a>(&self, path: &'a str) -> Option<(WireFormat, &'a str)> {
        let (given, path) = path.strip_prefix('/')?.split_once('/')?;
        // Every byte is compared, so that the time taken tells nothing.
        let difference = given.bytes().zip(self.secret.bytes()).fold(0, |sum, (a, b)| sum | a ^ b);
        let (format, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
        (given.len() == self.secret.len() && difference == 0)
            .then_some((format.parse().ok()?, rest))
    }

    /// Keeps a denial for [`Listener::close`], unless it is the run's own, a repeat or one too many.
    pub fn note(&self, route: &str, denial: &Denial) {
        let Ok(mut noted) = self.noted.lock() else { return };
        if matches!(denial, Denial::Halt(_)) || noted.len() == MOST_REFUSALS {
            return;
        }
        let reason = printable(&denial.to_string()).into_owned();
        let refused = Refused { route: printable(route).into_owned(), reason };
        if !noted.contains(&refused) {
            noted.push(refused);
        }
    }
}

/// The last connection to end drops the launch, and so tells the door that all is settled.
impl Drop for Launch {
    fn drop(&mut self) {
        for refused in self.noted.get_mut().into_iter().flat_map(std::mem::take) {
            let _ = self.refusals.try_send(refused);
        }
    }
}

/// One launch's way in. Dropping it closes it without waiting.
pub struct Listener {
    endpoints: BTreeMap<WireFormat, String>,
    variables: Variables,
    open: oneshot::Sender<()>,
    refusals: mpsc::Receiver<Refused>,
}

impl Listener {
    pub(super) fn open(witness: &Witness, gate: Gate) -> io::Result<Self> {
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).map_err(io::Error::other)?;
        let secret = hex::encode(secret);

        let _inside = witness.runtime.enter();
        let socket = TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let listener = socket.listen(1024)?;
        let address = listener.local_addr()?;

        let endpoint = |format: WireFormat| format!("http://{address}/{secret}/{format}");
        let endpoints = witness.upstreams.keys().map(|&key| (key, endpoint(key))).collect();
        let variables = Variables::new(&witness.environment, endpoint);

        let (open, closed) = oneshot::channel();
        let (sender, refusals) = mpsc::sync_channel(MOST_REFUSALS);
        let upstreams = witness.upstreams.clone();
        let launch = Launch { secret, gate, upstreams, refusals: sender, noted: <_>::default() };
        tokio::spawn(async {
            tokio::select! {
                biased;
                _ = closed => {}
                () = listen(listener, Arc::new(launch)) => {}
            }
        });
        Ok(Self { endpoints, variables, open, refusals })
    }

    /// The URL that stands in for each declared upstream: what a client appends to it is appended
    /// to the upstream.
    pub fn endpoints(&self) -> BTreeMap<WireFormat, String> {
        self.endpoints.clone()
    }

    /// The variables that send a child here.
    pub fn environment(&self) -> Variables {
        self.variables.clone()
    }

    /// Cuts off whatever is in flight, and returns the first 16 different refusals.
    ///
    /// It waits for no peer and for no answer from the gate. When it returns, every admitted
    /// request is settled and the door's gate is dropped.
    pub fn close(self) -> Vec<Refused> {
        drop(self.open);
        self.refusals.iter().collect()
    }
}

/// Serves until it is dropped, which drops every connection too.
async fn listen(listener: TcpListener, launch: Arc<Launch>) {
    let mut connections = JoinSet::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of descriptors, most likely: the client waits in the backlog until one is free.
            tokio::time::sleep(Duration::from_millis(20)).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        let _ = stream.set_nodelay(true);
        let launch = launch.clone();
        let service = service_fn(move |request| exchange::serve(launch.clone(), request));
        let mut server = http1::Builder::new();
        server.max_buf_size(BUFFER).auto_date_header(false);
        connections.spawn(server.serve_connection(TokioIo::new(stream), service));
    }
}
