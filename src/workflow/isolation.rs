//! The key `isolation`: a level, or a level and what it leaves open.

use serde_json::{Value, json};

use super::{
    Diagnostic, Field, List, Place, Reader, excerpt,
    record::records,
    scalars::{Prose, Scalar, text},
    shape::{Definitions, Shape, expected},
    tree::{Kind, Node},
};
use crate::{
    model::{HostPattern, Isolation, IsolationLevel},
    vendors,
};

/// The most hosts, and the most ports.
const MOST_OPENINGS: usize = 256;

records! {
    /// A level of isolation, and what `full` leaves open.
    struct WrittenIsolation {
        /// The level: none, basic or full.
        level: IsolationLevel = required,
        /// The hosts that children may reach, such as `example.com` or `*.example.org`.
        hosts: List<HostPattern>,
        /// The ports of this machine's loopback that children may reach.
        ports: List<Port>,
        /// What children may write besides the workdir, such as `~/.cache`.
        write: List<Prose>,
    }
}

/// Either form of the key. A level alone reads as a mapping that lists nothing.
pub struct IsolationKey(pub WrittenIsolation);

impl IsolationKey {
    /// The level, the hosts and the ports, as far as they are valid.
    pub fn isolation(&self) -> Isolation {
        Isolation {
            level: self.0.level.copied().unwrap_or_default(),
            hosts: self.0.hosts.items().map(|(host, _)| host.clone()).collect(),
            ports: self.0.ports.items().map(|(port, _)| port.0).collect(),
        }
    }
}

impl Shape for IsolationKey {
    fn read(node: &Node, place: &Place, reader: &mut Reader) -> Option<Self> {
        let Kind::Map(_) = node.kind else {
            return Some(Self(WrittenIsolation {
                level: Field::read(node, place.clone(), reader),
                hosts: absent(place),
                ports: absent(place),
                write: absent(place),
            }));
        };
        let written = WrittenIsolation::read(node, place, reader)?;
        let WrittenIsolation { hosts, ports, .. } = &written;
        for (count, place) in
            [(hosts.items().count(), &hosts.place), (ports.items().count(), &ports.place)]
        {
            if count > MOST_OPENINGS {
                let problem = format_args!("has {count} entries, and the limit is {MOST_OPENINGS}");
                return reader.refuse(place.problem(problem));
            }
        }
        Some(Self(written))
    }

    fn schema(definitions: &mut Definitions) -> Value {
        json!({ "anyOf": [IsolationLevel::describe(), WrittenIsolation::schema(definitions)] })
    }
}

fn absent<T>(place: &Place) -> Field<T> {
    Field { place: place.clone(), value: None, given: false }
}

impl Scalar for HostPattern {
    fn parse(node: &Node, place: &Place) -> Result<Self, Diagnostic> {
        let written = text(node, place)?;
        let host: Self = written.parse().map_err(|why| {
            // A URL may hold a password.
            let shown = written.rsplit('@').next().unwrap_or_default();
            place.problem(format_args!("`{}` is not a host", excerpt(shown))).remedy(why)
        })?;
        if host.is_localhost() {
            let problem = place.problem(format_args!("`{host}` is the children's own loopback"));
            return Err(problem.remedy("list a port of this machine under `ports`"));
        }
        let Some(provider) = vendors::provider_covered_by(&host) else { return Ok(host) };
        Err(match host.below() {
            Some(_) => place
                .problem(format_args!("`{host}` covers {provider}, which serves models"))
                .remedy("name each host that is needed"),
            None => place
                .problem(format_args!("`{host}` serves models"))
                .remedy("remove it, and name its URL under `witness`"),
        })
    }

    fn describe() -> Value {
        json!({ "type": "string", "maxLength": 256 })
    }
}

/// A TCP port.
pub struct Port(pub u16);

impl Scalar for Port {
    fn parse(node: &Node, place: &Place) -> Result<Self, Diagnostic> {
        let port = node.unquoted().and_then(|it| it.parse().ok()).filter(|&port| port > 0);
        port.map(Self).ok_or_else(|| expected("a port, from 1 to 65535", node, place))
    }

    fn describe() -> Value {
        json!({ "type": "integer", "minimum": 1, "maximum": 65535 })
    }
}
