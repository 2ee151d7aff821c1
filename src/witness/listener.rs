//! One launch's listener, and the end of everything that came in through it.

use std::{
    collections::BTreeMap,
    io,
    net::{self, Ipv4Addr},
    sync::{Arc, mpsc},
    time::Duration,
};

use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    net::{TcpListener, TcpSocket},
    sync::{Semaphore, oneshot},
    task::JoinSet,
};

use super::{
    body::BUFFER,
    environment::{Environment, Variables},
    exchange,
    keys::Tokens,
    launch::{Launch, Refused},
    memory::Memory,
    upstream::Upstreams,
};
use crate::{gate::Gate, model::WireFormat};

/// How many clients are served at once. The rest wait in the kernel's backlog.
const MOST_CLIENTS: u64 = 1024;

/// The open files that are left for the rest of the run.
const SPARE_FILES: u64 = 128;

/// One launch's way in. Dropping it closes it without waiting.
pub struct Listener {
    endpoints: BTreeMap<WireFormat, String>,
    variables: Variables,
    /// The variables that hold the tokens, if the launch is isolated.
    tokens: Option<Vec<(String, String)>>,
    open: oneshot::Sender<()>,
    refusals: mpsc::Receiver<Refused>,
}

impl Listener {
    /// Must be called inside the witness's runtime. Children that are `isolated` are served on
    /// that socket, and hold those tokens.
    pub(super) fn open(
        gate: Gate,
        isolated: Option<(net::TcpListener, Tokens)>,
        upstreams: &Arc<Upstreams>,
        memory: &Arc<Memory>,
        environment: &Environment,
    ) -> io::Result<Self> {
        let (socket, tokens) = isolated.unzip();
        let listener = match socket {
            Some(socket) => socket.set_nonblocking(true).and(TcpListener::from_std(socket))?,
            None => {
                let socket = TcpSocket::new_v4()?;
                socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
                socket.listen(4096)?
            }
        };
        let held = tokens.as_ref().map(|tokens| tokens.variables().collect());
        let (launch, refusals) =
            Launch::new(gate, tokens.unwrap_or_default(), upstreams.clone(), memory.clone())?;
        let address = listener.local_addr()?;

        let endpoint = |format: WireFormat| format!("http://{address}/{}/{format}", launch.secret);
        let endpoints = upstreams.keys().map(|&key| (key, endpoint(key))).collect();
        let upstream = |format| Some(upstreams.get(&format)?.base_url());
        let variables = Variables::new(environment, upstream, endpoint);

        let (open, closed) = oneshot::channel();
        tokio::spawn(async {
            tokio::select! {
                biased;
                _ = closed => {}
                () = listen(listener, Arc::new(launch)) => {}
            }
        });
        Ok(Self { endpoints, variables, tokens: held, open, refusals })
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

    /// What any child needs besides a URL: a way past its proxy or, if it is isolated and so has
    /// one already, its tokens.
    pub fn access(&self) -> Vec<(String, String)> {
        let no_proxy = self.variables.no_proxy.iter();
        let no_proxy = || no_proxy.map(|(name, hosts)| (name.to_string(), hosts.clone())).collect();
        self.tokens.clone().unwrap_or_else(no_proxy)
    }

    /// Cuts off whatever is in flight, and returns the first 16 different refusals.
    ///
    /// It waits for no peer and for no answer from the gate. When it returns, every admitted
    /// request is settled and the listener's gate is dropped.
    pub fn close(self) -> Vec<Refused> {
        drop(self.open);
        self.refusals.iter().collect()
    }
}

/// Serves until it is dropped, which drops every connection too.
async fn listen(listener: TcpListener, launch: Arc<Launch>) {
    let mut files = getrlimit(Resource::Nofile);
    // Half of the places are never kept by an idle client, so that those who wait get their turn.
    let lasting = Arc::new(Semaphore::new(most_clients(files.maximum) / 2));
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        if connections.len() >= most_clients(files.current) {
            files = with_more_files(files);
        }
        if connections.len() >= most_clients(files.current) {
            connections.join_next().await;
        }
        let Ok((stream, _)) = listener.accept().await else {
            // Out of descriptors, most likely: the client waits in the backlog until one is free.
            tokio::time::sleep(Duration::from_millis(20)).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let (launch, place) = (launch.clone(), lasting.clone().try_acquire_owned());
        let service = service_fn(move |request| exchange::serve(launch.clone(), request));
        let mut server = http1::Builder::new();
        server.max_buf_size(BUFFER).auto_date_header(false).keep_alive(place.is_ok());
        let serving = server.serve_connection(TokioIo::new(stream), service);
        connections.spawn(async move { (serving.await.is_ok(), drop(place)) });
    }
}

/// How many clients fit in a limit on open files. Each takes two: its own, and one to the upstream.
fn most_clients(files: Option<u64>) -> usize {
    (files.unwrap_or(u64::MAX).saturating_sub(SPARE_FILES) / 2).clamp(2, MOST_CLIENTS) as usize
}

/// Raises the soft limit as far as is of use. Later children inherit it, so it is done only at need.
fn with_more_files(files: Rlimit) -> Rlimit {
    let wanted = (2 * MOST_CLIENTS + SPARE_FILES).min(files.maximum.unwrap_or(u64::MAX));
    let raised = Rlimit { current: Some(wanted), ..files };
    let is_too_low = files.current.is_some_and(|current| current < wanted);
    if is_too_low && setrlimit(Resource::Nofile, raised).is_ok() { raised } else { files }
}
