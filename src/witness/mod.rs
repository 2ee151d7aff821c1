//! A gateway on loopback that sees which model is asked for and which one answers.
//!
//! A [`Witness`] lasts for a run and opens a [`Listener`] for each launch. For every request it reads
//! an intent, waits for the [`Gate`] to admit it, forwards it unchanged, holds the reply until the
//! gate has accepted the model that the reply names, and says what was used. It judges nothing,
//! books nothing and stores nothing.
//!
//! Four things vary apart from each other: the `route` that a request takes, the way to the
//! `upstream` and its `tls`, a reply's `coding` and `framing`, and the `formats` of bodies.

mod body;
mod coding;
mod denial;
mod environment;
mod error;
mod exchange;
mod formats;
mod framing;
mod headers;
mod launch;
mod listener;
mod memory;
mod provenance;
mod reader;
mod relay;
mod route;
mod ticket;
mod tls;
mod upstream;

use std::{collections::BTreeMap, sync::Arc, thread};

pub use body::{LARGEST_BODY, Unreadable};
pub use environment::{Environment, Variables, preflight};
pub use error::Error;
pub use formats::Api;
pub use launch::Refused;
pub use listener::Listener;
use memory::Memory;
pub use reader::ReplyReader;
use tokio::{runtime, sync::oneshot};
use upstream::Upstreams;

use crate::{gate::Gate, model::WireFormat};

/// One run's witness: a thread, and the connections that its launches share.
pub struct Witness {
    runtime: runtime::Handle,
    upstreams: Arc<Upstreams>,
    memory: Arc<Memory>,
    environment: Environment,
    /// Dropping this ends the thread.
    _running: oneshot::Sender<()>,
}

impl Witness {
    /// Gets ready to forward to `upstreams`, and connects to none yet.
    ///
    /// `environment` gives the variables that name a proxy and certificates.
    pub fn start(
        upstreams: &BTreeMap<WireFormat, String>,
        environment: &Environment,
    ) -> Result<Self, Error> {
        Self::start_with(upstreams, environment, &BTreeMap::new())
    }

    /// [`start`](Self::start), where a tool's own `settings` give such variables for the upstream
    /// of one wire format. They win over `environment`, as they do in the tool.
    pub fn start_with(
        upstreams: &BTreeMap<WireFormat, String>,
        environment: &Environment,
        settings: &BTreeMap<WireFormat, Environment>,
    ) -> Result<Self, Error> {
        let witness = Self::start_at_once(upstreams, environment, settings)?;
        witness.upstreams.values().try_for_each(upstream::Upstream::check)?;
        Ok(witness)
    }

    /// [`start_with`](Self::start_with), but no certificate is read until a request needs it. A
    /// fault in one is then that request's error.
    pub fn start_at_once(
        upstreams: &BTreeMap<WireFormat, String>,
        environment: &Environment,
        settings: &BTreeMap<WireFormat, Environment>,
    ) -> Result<Self, Error> {
        let upstreams = Arc::new(upstream::prepare(upstreams, environment, settings)?);
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        let (running, dropped) = oneshot::channel::<()>();
        thread::Builder::new().name("witness".into()).spawn(move || {
            let _ = runtime.block_on(dropped);
            // A name lookup cannot be interrupted, so it is not waited for.
            runtime.shutdown_background();
        })?;
        Ok(Self {
            runtime: handle,
            upstreams,
            memory: Arc::default(),
            environment: environment.clone(),
            _running: running,
        })
    }

    /// Listens for one launch, and reports its requests through `gate`.
    pub fn open(&self, gate: Gate) -> Result<Listener, Error> {
        let _inside = self.runtime.enter();
        Ok(Listener::open(gate, &self.upstreams, &self.memory, &self.environment)?)
    }
}
