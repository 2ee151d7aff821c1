//! The variables that point a child at the witness, and those that would lead it elsewhere.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
};

use super::error::Error;
use crate::{
    model::{WireFormat, text::without_secrets},
    vendors::{
        CLOUD_CLIENTS, CloudClient, FOUNDRY_RESOURCE, Lookup, PREFERRED_BASE_URLS, PROGRAM_FORMATS,
        cloud_clients,
    },
};

/// The variables of a process.
pub type Environment = BTreeMap<OsString, OsString>;

/// What to lay over the variables that a child inherits.
#[derive(Clone, Debug)]
pub struct Variables {
    /// For every child that is sent to the witness: loopback is reached without a proxy.
    pub no_proxy: Vec<(&'static str, String)>,
    /// For an adapter: the base URL of every SDK. One whose wire format has no upstream is sent to
    /// a refusal that says so, and not left to find its provider unseen.
    pub base_urls: Vec<(&'static str, String)>,
    /// For an adapter: the same for the clients of each cloud that has an upstream. `None` unsets.
    pub clouds: Vec<(&'static str, Option<String>)>,
    /// For a program: those of the other clouds, which lead to a refusal.
    pub other_clouds: Vec<(&'static str, Option<String>)>,
}

/// What follows the witness's address for a client whose own host is not the upstream.
pub(super) const OTHER_HOST: &str = "/other-host";

/// Refuses to redirect an adapter whose `environment` already sends it somewhere else.
pub fn preflight(
    upstreams: &BTreeMap<WireFormat, String>,
    environment: &Environment,
) -> Result<(), Error> {
    let lookup = &|name: &str| value(environment, name);
    for client @ CloudClient { cloud, format, url_variable, .. } in CLOUD_CLIENTS {
        match (upstreams.get(&format), client.switched_on(lookup), client.given_url(lookup)) {
            (None, Some(variable), _) => return Err(Error::Cloud { variable, cloud, format }),
            (Some(declared), _, Some(url)) if !is_given_to_any(format, declared, lookup) => {
                let variable = client.given_by(lookup).unwrap_or(url_variable);
                let (found, declared) = (without_secrets(&url), declared.clone());
                return Err(Error::OtherBaseUrl { variable, found, format, declared });
            }
            _ => {}
        }
    }
    for (format, variable) in base_url_variables(environment) {
        let Some(url) = value(environment, variable) else { continue };
        let found = without_secrets(&url);
        match upstreams.get(&format).cloned() {
            Some(declared) if declared.trim_end_matches('/') == url.trim_end_matches('/') => {}
            Some(declared) => {
                return Err(Error::OtherBaseUrl { variable, found, format, declared });
            }
            None => return Err(Error::Undeclared { variable, found, format }),
        }
    }
    Ok(())
}

impl Variables {
    pub(super) fn new(
        environment: &Environment,
        upstream: impl Fn(WireFormat) -> Option<String>,
        endpoint: impl Fn(WireFormat) -> String,
    ) -> Self {
        // Programs differ on which spelling they read, so one that is unset takes the other's list.
        let no_proxy = [["NO_PROXY", "no_proxy"], ["no_proxy", "NO_PROXY"]].map(|names| {
            let hosts = match first(environment, names) {
                Some((_, hosts)) if hosts == "*" => hosts,
                Some((_, hosts)) => format!("{hosts},127.0.0.1"),
                None => "127.0.0.1".into(),
            };
            (names[0], hosts)
        });
        let base_urls =
            base_url_variables(environment).map(|(format, variable)| (variable, endpoint(format)));
        let lookup = &|name: &str| value(environment, name);
        let (mut clouds, mut other_clouds) = (Vec::new(), Vec::new());
        for client in CLOUD_CLIENTS {
            let upstream = upstream(client.format);
            let Some(suffix) = cloud_suffix(client, upstream.as_deref(), lookup) else { continue };
            let variables = if upstream.is_some() { &mut clouds } else { &mut other_clouds };
            variables.push((client.url_variable, Some(endpoint(client.format) + suffix)));
            if client.format == WireFormat::Azure && client.switch.is_some() {
                variables.push((FOUNDRY_RESOURCE, None));
            }
        }
        Self { no_proxy: no_proxy.into(), base_urls: base_urls.collect(), clouds, other_clouds }
    }
}

/// What to add to the witness's address for `client`. `None` leaves its variable alone.
fn cloud_suffix(
    client: CloudClient,
    upstream: Option<&str>,
    lookup: Lookup,
) -> Option<&'static str> {
    // Programs take one of Azure's variables, once it is set, for the choice of Azure.
    let is_unused = client.format == WireFormat::Azure && client.given_url(lookup).is_none();
    let Some(upstream) = upstream else { return (!is_unused).then_some(client.path) };
    let is_anothers = is_given_to_any(client.format, upstream, lookup);
    match client.is_given(upstream, lookup) {
        // Its key must not go to a host that it is not for.
        Some(false) if is_anothers => Some(OTHER_HOST),
        _ if is_unused && is_anothers => None,
        _ => Some(client.suffix(upstream, lookup)),
    }
}

fn is_given_to_any(format: WireFormat, upstream: &str, lookup: Lookup) -> bool {
    cloud_clients(format).any(|client| client.is_given(upstream, lookup) == Some(true))
}

/// The SDKs' own variables, and those that LiteLLM and LangChain prefer to them when they are set.
fn base_url_variables(
    environment: &Environment,
) -> impl Iterator<Item = (WireFormat, &'static str)> {
    let official = PROGRAM_FORMATS.into_iter().map(|format| (format, format.base_url_variable()));
    official.chain(
        PREFERRED_BASE_URLS.into_iter().filter(|(_, name)| value(environment, name).is_some()),
    )
}

/// The value of `name`, unless it is unset or blank.
pub(super) fn value(environment: &Environment, name: &str) -> Option<String> {
    let value = environment.get(OsStr::new(name))?.to_string_lossy().trim().to_owned();
    Some(value).filter(|value| !value.is_empty())
}

/// The first of `names` that has a value.
pub(super) fn first(
    environment: &Environment,
    names: impl IntoIterator<Item = &'static str>,
) -> Option<(&'static str, String)> {
    names.into_iter().find_map(|name| Some((name, value(environment, name)?)))
}
