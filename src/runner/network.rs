//! What `full` isolation changes for children: no provider's key, and only the planned ways out.

use std::net::Ipv4Addr;

use super::{Error, PreflightError, Site, journal::Journal};
use crate::{
    agents::{self, BaseUrls, Host},
    gate::Gate,
    governor::Event,
    model::{Cause, IsolationLevel, Reason, Tool, WireFormat},
    process::{Sandbox, Supervisor},
    witness::{self, Egress, Keys, Listener, Witness},
};

/// The network of a run under `full`.
pub(super) struct Network {
    /// The run's supervisor, with the proxy and without the keys in its children's environment.
    pub supervisor: Supervisor,
    egress: Egress,
    keys: Keys,
    sandbox: Sandbox,
}

/// The supervisor of `host`, for asking a tool about itself. Under `full` each key is a dummy there,
/// since a tool lists only the providers that it has a key for.
pub fn probing_supervisor(host: &Host) -> Supervisor {
    let supervisor = host.supervisor.clone();
    if supervisor.isolation() < IsolationLevel::Full {
        return supervisor;
    }
    let dummy = |name: &str| (name.into(), Some("modelgov-dummy".into()));
    supervisor.with_variables(keys(host, true).variables().map(dummy).collect())
}

fn keys(host: &Host, signs: bool) -> Keys {
    Keys::find(host.supervisor.environment(), &agents::key_variables(host), signs)
}

impl Site<'_> {
    /// Refuses a host or a port of the plan that leads around the witness on this machine.
    pub fn check_openings(&self) -> Result<(), Error> {
        let isolation = &self.plan.isolation;
        if isolation.wanted.level < IsolationLevel::Full {
            return Ok(());
        }
        let (upstreams, environment) = (self.upstreams(), self.host.supervisor.environment());
        match upstreams.iter().find_map(|(&format, url)| isolation.way_around(format, url)) {
            Some(way) => Err(unavailable(format!("{way}; remove it from `isolation`"))),
            None => Egress::check(&isolation.wanted, &upstreams, environment).map_err(unavailable),
        }
    }

    /// Opens the plan's hosts and ports, if children have a network of their own.
    pub(super) fn open_network(&self) -> Result<Option<Network>, Error> {
        let (supervisor, open) = (self.host.supervisor, &self.plan.isolation.wanted);
        let sandbox = supervisor.sandbox().filter(|it| it.level() == IsolationLevel::Full);
        let Some(sandbox) = sandbox.cloned() else { return Ok(None) };
        self.check_openings()?;
        let (upstreams, environment) = (self.upstreams(), supervisor.environment());
        let egress = Egress::start(open, &upstreams, environment, |at| sandbox.listen(at))
            .map_err(unavailable)?;
        let keys = keys(self.host, upstreams.contains_key(&WireFormat::Bedrock));
        let proxy = Egress::variables(open).map(|(name, url)| (name.into(), url.map(Into::into)));
        let changes = proxy.chain(keys.variables().map(|name| (name.into(), None))).collect();
        let supervisor = supervisor.clone().with_variables(changes);
        Ok(Some(Network { supervisor, egress, keys, sandbox }))
    }

    /// Where the witness will send requests. If that cannot be told, the preflight says why.
    fn upstreams(&self) -> BaseUrls {
        let policy = &self.plan.policy;
        if policy.witness.is_empty() && policy.roles.iter().any(|role| role.program) {
            agents::upstreams(None, policy, self.host).unwrap_or_default()
        } else {
            policy.witness.clone()
        }
    }
}

fn unavailable(message: impl ToString) -> Error {
    let message = message.to_string();
    let (reason, cause) = (Reason::WorkspaceInvalid, Cause::IsolationUnavailable);
    Error::Preflight(vec![PreflightError { reason, cause, message }])
}

impl Network {
    /// Says which agent CLI is at work from now on, if any.
    pub fn set_tool(&self, tool: Option<Tool>) {
        self.egress.log().set_tool(tool);
    }

    /// Has `witness` listen for one launch on the children's loopback.
    pub fn listen(&self, witness: &Witness, gate: Gate) -> Result<Listener, witness::Error> {
        let socket = self.sandbox.listen((Ipv4Addr::LOCALHOST, 0).into())?;
        witness.open_isolated(gate, socket, &self.keys)
    }
}

impl Journal<'_> {
    /// Records the connections that `network` has blocked since the last call.
    pub(super) fn record_blocked(&mut self, network: Option<&Network>) -> Result<(), Error> {
        let mut blocked = network.into_iter().flat_map(|it| it.egress.log().take());
        blocked.try_for_each(|blocked| self.record(Event::Blocked(blocked.into())))
    }
}
