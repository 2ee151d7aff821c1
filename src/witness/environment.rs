//! The variables that point a child at the witness, and those that would lead it elsewhere.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
};

use strum::VariantArray;

use super::error::Error;
use crate::{
    model::{
        WireFormat,
        text::{is_on, without_secrets},
    },
    vendors::{CLOUD_SWITCHES, PREFERRED_BASE_URLS},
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
}

/// Refuses to redirect an adapter whose `environment` already sends it somewhere else.
pub fn preflight(
    upstreams: &BTreeMap<WireFormat, String>,
    environment: &Environment,
) -> Result<(), Error> {
    let is_set = |variable| value(environment, variable).is_some_and(|value| is_on(&value));
    if let Some(switch) = CLOUD_SWITCHES.into_iter().find(|switch| is_set(switch.variable)) {
        return Err(Error::Cloud { variable: switch.variable, cloud: switch.cloud });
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
    pub(super) fn new(environment: &Environment, endpoint: impl Fn(WireFormat) -> String) -> Self {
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
        Self { no_proxy: no_proxy.into(), base_urls: base_urls.collect() }
    }
}

/// The SDKs' own variables, and those that LiteLLM and LangChain prefer to them when they are set.
fn base_url_variables(
    environment: &Environment,
) -> impl Iterator<Item = (WireFormat, &'static str)> {
    let official = WireFormat::VARIANTS.iter().map(|&format| (format, format.base_url_variable()));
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
