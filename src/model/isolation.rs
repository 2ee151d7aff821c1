//! How far a run's children are kept from the machine.

use std::{
    collections::BTreeSet,
    fmt::{self, Display},
    net::{IpAddr, Ipv4Addr},
    str::FromStr,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{EnumString, VariantArray, VariantNames};

use super::is_default;

/// A level of isolation. Each includes those before it.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    EnumString,
    VariantArray,
    VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum IsolationLevel {
    /// Children can do all that the user can.
    #[default]
    None,
    /// Children cannot reach the signing key, the state directory or the running binary.
    Basic,
    /// Children also have no network but the witness, and the listed hosts and ports.
    Full,
}

/// A level, and the ways out that `full` leaves open.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Isolation {
    /// The level.
    pub level: IsolationLevel,
    /// The hosts that children may reach through the proxy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hosts: BTreeSet<HostPattern>,
    /// The ports of the machine's loopback that children may reach.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ports: BTreeSet<u16>,
}

impl Isolation {
    /// Lowers this to what holds of both it and `other`.
    pub fn weaken(&mut self, other: &Self) {
        self.level = self.level.min(other.level);
        self.hosts.extend(other.hosts.iter().cloned());
        self.ports.extend(&other.ports);
    }

    /// The hosts and ports of this that `allowed` does not have, each as a person reads it.
    pub fn openings_beyond(&self, allowed: &Self) -> Vec<String> {
        let is_allowed = |host: &&HostPattern| allowed.hosts.iter().any(|it| it.covers(&host.0));
        let hosts = self.hosts.iter().filter(|host| !is_allowed(host)).map(HostPattern::to_string);
        let ports = self.ports.difference(&allowed.ports).map(|port| format!("port {port}"));
        hosts.chain(ports).collect()
    }
}

impl From<IsolationLevel> for Isolation {
    fn from(level: IsolationLevel) -> Self {
        Self { level, ..Self::default() }
    }
}

impl Display for Isolation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let open = self.openings_beyond(&Self::default());
        if self.level == IsolationLevel::Full && !open.is_empty() {
            write!(f, "full, open to {}", open.join(", "))
        } else {
            self.level.fmt(f)
        }
    }
}

/// A host's name or address, or `*.` and a name for every host below that name. In lower case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct HostPattern(String);

impl HostPattern {
    /// The pattern as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// For a wildcard, the name below which it covers every host.
    pub fn below(&self) -> Option<&str> {
        self.0.strip_prefix("*.")
    }

    /// Whether it covers `host`, which may be a pattern too, and is spelt as one.
    pub fn covers(&self, host: &str) -> bool {
        match self.0.strip_prefix('*') {
            Some(suffix) => host.ends_with(suffix),
            None => self.0 == host,
        }
    }

    /// Whether it is what a child's own loopback answers to.
    pub fn is_localhost(&self) -> bool {
        match self.0.parse::<IpAddr>() {
            Ok(IpAddr::V4(address)) => address == Ipv4Addr::LOCALHOST || address.is_unspecified(),
            Ok(address) => address.is_loopback() || address.is_unspecified(),
            Err(_) => self.0.rsplit('.').next() == Some("localhost"),
        }
    }

    /// It and `port`, as a URL has them.
    pub fn with_port(&self, port: u16) -> String {
        if self.0.contains(':') { format!("[{self}]:{port}") } else { format!("{self}:{port}") }
    }
}

impl Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Why some text is no [`HostPattern`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant is")]
pub enum InvalidHost {
    #[error("write only the host, with no scheme, port or path")]
    Url,
    #[error("a wildcard is `*.` before a name of two or more parts, such as \"*.example.org\"")]
    Wildcard,
    #[error("write an IP address, or a name of ASCII letters, digits, `-` and `_` between dots")]
    Spelling,
}

impl FromStr for HostPattern {
    type Err = InvalidHost;

    fn from_str(text: &str) -> Result<Self, InvalidHost> {
        let bare = text.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(text);
        if let Ok(address) = bare.parse::<IpAddr>() {
            return Ok(address.into());
        }
        let text = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        let name = text.strip_prefix("*.").filter(|it| it.contains('.')).unwrap_or(&text);
        let is_label = |label: &str| {
            (1..=63).contains(&label.len())
                && label.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_".contains(&c))
        };
        // A resolver reads `127.1` and `0x7f000001` as addresses.
        let last = name.rsplit('.').next().unwrap_or_default();
        let is_number = last.starts_with("0x") || last.bytes().all(|c| c.is_ascii_digit());
        if name.contains(['/', ':', '@']) {
            Err(InvalidHost::Url)
        } else if name.contains('*') {
            Err(InvalidHost::Wildcard)
        } else if name.len() > 253 || is_number || !name.split('.').all(is_label) {
            Err(InvalidHost::Spelling)
        } else {
            Ok(Self(text))
        }
    }
}

impl TryFrom<String> for HostPattern {
    type Error = InvalidHost;

    fn try_from(text: String) -> Result<Self, InvalidHost> {
        text.parse()
    }
}

impl From<IpAddr> for HostPattern {
    fn from(address: IpAddr) -> Self {
        Self(address.to_canonical().to_string())
    }
}

/// A connection that `full` isolation did not let through its proxy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Blocked {
    /// The host that a child asked for.
    pub host: HostPattern,
    /// The port.
    pub port: u16,
    /// Whether it leads to an upstream or a known provider, so that nothing can allow it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub serves_models: bool,
    /// Whether the agent CLI that was at work calls this host by itself, as for telemetry.
    #[serde(default, skip_serializing_if = "is_default")]
    pub routine: bool,
}

impl Display for Blocked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port, serves_models, .. } = self;
        write!(f, "isolation blocked {}", host.with_port(*port))?;
        let entry = match host.as_str() {
            _ if *serves_models => return f.write_str("; only the witness may reach models"),
            _ if host.is_localhost() => format!("ports: [{port}]"),
            name if name.starts_with(char::is_alphabetic) && name.contains('.') => {
                format!("hosts: [{name}]")
            }
            other => format!("hosts: [\"{other}\"]"),
        };
        write!(f, "; a workflow allows it with `isolation: {{ level: full, {entry} }}`")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(text: &str) -> HostPattern {
        text.parse().unwrap()
    }

    #[test]
    fn a_host_has_one_spelling() {
        assert_eq!(host("Packages.Example.COM.").as_str(), "packages.example.com");
        assert_eq!(host("[::ffff:192.0.2.1]").as_str(), "192.0.2.1");
        for (text, why) in [
            ("https://example.com", InvalidHost::Url),
            ("example.com:443", InvalidHost::Url),
            ("*", InvalidHost::Wildcard),
            ("*.com", InvalidHost::Wildcard),
            ("a*.example.com", InvalidHost::Wildcard),
            ("*.0.0.1", InvalidHost::Spelling),
            ("127.1", InvalidHost::Spelling),
            ("0x7f000001", InvalidHost::Spelling),
            ("a..b", InvalidHost::Spelling),
            ("bücher.example", InvalidHost::Spelling),
            ("", InvalidHost::Spelling),
        ] {
            assert_eq!(text.parse::<HostPattern>(), Err(why), "{text}");
        }
    }

    #[test]
    fn a_wildcard_covers_only_what_is_below_its_name() {
        let pattern = host("*.example.org");
        for covered in ["a.example.org", "a.b.example.org", "*.a.example.org", "*.example.org"] {
            assert!(pattern.covers(covered), "{covered}");
        }
        for other in ["example.org", "badexample.org", "a.example.org.example.net"] {
            assert!(!pattern.covers(other), "{other}");
        }
        assert!(!host("a.example.org").covers("*.example.org"));
    }
}
