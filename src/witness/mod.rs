//! A gateway on loopback that sees which model is asked for and which one answers.
//!
//! A [`Witness`] lasts for a run and opens a [`Listener`] for each launch. For every request it reads
//! an intent, waits for the [`Gate`] to admit it, forwards it unchanged, holds the reply until the
//! gate has accepted the model that the reply names, and says what was used. It judges nothing,
//! books nothing and stores nothing.
//!
//! Four things vary apart from each other: the `route` that a request takes, the way to the
//! `upstream` with its `tls` and `signing`, a reply's `coding` and `framing`, and the `formats`
//! of bodies.
//!
//! Under `full` isolation it also holds the providers' [`Keys`], and [`Egress`] is the only other
//! way out.

mod bedrock_headers;
mod body;
mod cloud_routes;
mod coding;
mod denial;
mod egress;
mod environment;
mod error;
mod exchange;
mod formats;
mod frames;
mod framing;
mod headers;
mod keys;
mod launch;
mod listener;
mod memory;
mod provenance;
mod reader;
mod relay;
mod route;
mod signing;
mod thread;
mod ticket;
mod tls;
mod upstream;

use std::{collections::BTreeMap, net::TcpListener, sync::Arc};

pub use body::{LARGEST_BODY, Unreadable};
pub use egress::{BlockLog, Egress, EgressError};
pub use environment::{Environment, Variables, preflight};
pub use error::Error;
pub use formats::Api;
pub use keys::Keys;
use keys::Tokens;
pub use launch::Refused;
pub use listener::Listener;
use memory::Memory;
pub use reader::ReplyReader;
use thread::AsyncThread;
use upstream::Upstreams;

use crate::{gate::Gate, model::WireFormat};

/// One run's witness: a thread, and the connections that its launches share.
pub struct Witness {
    thread: AsyncThread,
    declared: BTreeMap<WireFormat, String>,
    upstreams: Arc<Upstreams>,
    memory: Arc<Memory>,
    environment: Environment,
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
        Ok(Self {
            upstreams: Arc::new(upstream::prepare(upstreams, environment, settings)?),
            thread: AsyncThread::start("witness")?,
            declared: upstreams.clone(),
            memory: Arc::default(),
            environment: environment.clone(),
        })
    }

    /// Says how to get the AWS keys that are stored nowhere, such as a login's: `export` runs the
    /// AWS CLI with the given variables, and gives what it printed or why it failed.
    pub fn get_aws_keys_by(
        &self,
        export: impl Fn(&Environment) -> Result<Vec<u8>, String> + Send + Sync + 'static,
    ) {
        if let Some(signer) = self.upstreams.values().find_map(|it| it.signer.as_ref()) {
            _ = signer.export.set(Arc::new(export));
        }
    }

    /// Listens for one launch, and reports its requests through `gate`.
    pub fn open(&self, gate: Gate) -> Result<Listener, Error> {
        self.listen(gate, None)
    }

    /// The same, on a `socket` in the children's own network. They get tokens in place of `keys`.
    pub fn open_isolated(
        &self,
        gate: Gate,
        socket: TcpListener,
        keys: &Keys,
    ) -> Result<Listener, Error> {
        self.listen(gate, Some((socket, Tokens::issue(keys, &self.declared)?)))
    }

    fn listen(
        &self,
        gate: Gate,
        isolated: Option<(TcpListener, Tokens)>,
    ) -> Result<Listener, Error> {
        let _inside = self.thread.runtime.enter();
        Ok(Listener::open(gate, isolated, &self.upstreams, &self.memory, &self.environment)?)
    }
}
