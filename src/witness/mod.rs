//! A gateway on loopback that sees which model is asked for and which one answers.
//!
//! A [`Witness`] lasts for a run and opens a [`Listener`] for each launch. For every request it reads
//! an intent, waits for the [`Gate`] to admit it, forwards it unchanged, holds the reply until the
//! gate has accepted the model that the reply names, and says what was used. It judges nothing,
//! books nothing and stores nothing.

mod coding;
mod denial;
mod environment;
mod exchange;
mod formats;
mod framing;
mod listener;
mod reader;
mod relay;
mod route;
mod upstream;

use std::{collections::BTreeMap, io, sync::Arc, thread};

pub use environment::{Environment, Variables, preflight};
pub use formats::Api;
pub use listener::{Listener, Refused};
pub use reader::{ReplyReader, Unreadable};
use tokio::{runtime, sync::oneshot};
use upstream::Upstreams;

use crate::{gate::Gate, model::WireFormat};

/// The most bytes in a request, in one event of a reply, or in a reply that has named no model.
/// It binds both before and after decompression.
pub const LARGEST_BODY: usize = 64 << 20;

/// Why the witness cannot serve a launch.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The environment already points a client somewhere else.
    #[error(
        "{variable} is {found}, but `witness.{format}` is {declared}; \
         make them agree, or list {variable} in `unset_env`"
    )]
    OtherBaseUrl {
        /// The variable.
        variable: &'static str,
        /// Its value, without any password or query.
        found: String,
        /// The wire format that it is for.
        format: WireFormat,
        /// The declared upstream.
        declared: String,
    },
    /// The environment points at a wire format that has no upstream.
    #[error(
        "{variable} is {found}, but `witness` has no `{format}` upstream; \
         declare one, or list {variable} in `unset_env`"
    )]
    Undeclared {
        /// The variable.
        variable: &'static str,
        /// Its value, without any password or query.
        found: String,
        /// The wire format that it is for.
        format: WireFormat,
    },
    /// The environment sends clients to a cloud whose requests are signed for its own host.
    #[error(
        "{variable} sends requests to {cloud}, which the witness cannot serve; \
         list {variable} in `unset_env`, or remove `witness`"
    )]
    Cloud {
        /// The variable.
        variable: &'static str,
        /// The cloud's name.
        cloud: &'static str,
    },
    /// An upstream is not a URL.
    #[error("`witness.{0}` is not an http or https URL")]
    Upstream(WireFormat),
    /// A proxy variable cannot be followed.
    #[error(
        "{0} is not an http or https proxy; correct it, or list the upstream's host in NO_PROXY"
    )]
    Proxy(&'static str),
    /// There is nothing to check an upstream's certificate against.
    #[error("no trusted certificates in {0}; point SSL_CERT_FILE at a PEM bundle")]
    Roots(String),
    /// The system gave no thread, socket or randomness.
    #[error("the witness cannot listen on loopback: {0}")]
    Listen(#[from] io::Error),
}

/// One run's witness: a thread, and the connections that its launches share.
pub struct Witness {
    runtime: runtime::Handle,
    upstreams: Arc<Upstreams>,
    environment: Environment,
    /// Dropping this ends the thread.
    _running: oneshot::Sender<()>,
}

impl Witness {
    /// Gets ready to forward to `upstreams`, and connects to none yet.
    ///
    /// `environment` gives the proxy variables, `SSL_CERT_FILE` and `SSL_CERT_DIR`.
    pub fn start(
        upstreams: &BTreeMap<WireFormat, String>,
        environment: &Environment,
    ) -> Result<Self, Error> {
        let upstreams = Arc::new(upstream::prepare(upstreams, environment)?);
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        let (running, dropped) = oneshot::channel::<()>();
        thread::Builder::new().name("witness".into()).spawn(move || {
            let _ = runtime.block_on(dropped);
            // A name lookup cannot be interrupted, so it is not waited for.
            runtime.shutdown_background();
        })?;
        Ok(Self { runtime: handle, upstreams, environment: environment.clone(), _running: running })
    }

    /// Listens for one launch, and reports its requests through `gate`.
    pub fn open(&self, gate: Gate) -> Result<Listener, Error> {
        Ok(Listener::open(self, gate)?)
    }
}
