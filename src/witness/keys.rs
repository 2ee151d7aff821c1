//! Keeps providers' keys from children. Each launch holds tokens, which the witness swaps for them.

use std::{collections::BTreeMap, io, sync::Arc};

use hyper::{Uri, header::HeaderValue, http::request::Parts};

use super::environment::{Environment, value};
use crate::{
    model::WireFormat,
    vendors::{
        GATEWAY_TOKEN, GOOGLE_KEY, KEY_HEADERS, MAKERS_KEY_VARIABLES, OAUTH_PREFIX,
        OTHER_KEY_VARIABLES, aws,
    },
};

/// A shorter value, such as `none`, is no secret that another variable could be a copy of.
const SHORTEST_SECRET: usize = 16;

/// The providers' keys in an environment.
#[derive(Clone, Default)]
pub struct Keys(Vec<Arc<Key>>);

struct Key {
    variable: String,
    secret: String,
    recipient: Recipient,
}

/// Which upstreams may be sent a key. Another could quote it in an error.
#[derive(Clone, Copy)]
enum Recipient {
    /// Those at the host of this maker's upstream.
    Maker(WireFormat),
    /// The same, and a cloud if that maker has no upstream: a tool is set to send it there.
    MakerOrCloud(WireFormat),
    Any,
    /// The witness signs with it instead.
    Nobody,
}

impl Keys {
    /// Those in the known variables and in those that tools' settings have `named`, and every copy
    /// of one under another name. AWS's count only if the witness `signs` with them, since they
    /// may be for something else, such as a listed host.
    pub fn find(environment: &Environment, named: &[String], signs: bool) -> Self {
        let others = OTHER_KEY_VARIABLES.split(' ').chain(named.iter().map(String::as_str));
        let makers = MAKERS_KEY_VARIABLES.map(|(name, maker)| {
            let is_for_clouds = name == GATEWAY_TOKEN || named.iter().any(|it| it == name);
            (name, if is_for_clouds { Recipient::MakerOrCloud } else { Recipient::Maker }(maker))
        });
        let signing = [aws::SECRET_KEY, aws::SESSION_TOKEN].map(|name| (name, Recipient::Nobody));
        let signing = signing.into_iter().filter(|_| signs);
        let mut found = BTreeMap::new();
        for (name, to) in others.map(|name| (name, Recipient::Any)).chain(makers).chain(signing) {
            found.extend(value(environment, name).map(|secret| (name, (secret, to))));
        }
        for name in environment.keys().filter_map(|name| name.to_str()) {
            let held = value(environment, name).filter(|it| it.len() >= SHORTEST_SECRET);
            if let Some(original) = found.values().find(|it| Some(&it.0) == held.as_ref()) {
                let copy = original.clone();
                found.entry(name).or_insert(copy);
            }
        }
        let key = |(name, (secret, recipient)): (&str, _)| Key {
            variable: name.into(),
            secret,
            recipient,
        };
        Self(found.into_iter().map(key).map(Arc::new).collect())
    }

    /// The variables that hold them.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|key| key.variable.as_str())
    }
}

/// One launch's stand-ins for the keys. They mean nothing to a provider or to another launch.
#[derive(Default)]
pub(super) struct Tokens(Vec<Token>);

struct Token {
    text: String,
    key: Arc<Key>,
    /// The upstreams that may be sent the key.
    formats: Vec<WireFormat>,
}

impl Tokens {
    pub fn issue(keys: &Keys, upstreams: &BTreeMap<WireFormat, String>) -> io::Result<Self> {
        let host = |url: &str| url.parse::<Uri>().ok()?.into_parts().authority;
        let token = |key: &Arc<Key>| {
            let mut random = [0; 16];
            getrandom::fill(&mut random).map_err(io::Error::other)?;
            let prefix = if key.secret.starts_with(OAUTH_PREFIX) { OAUTH_PREFIX } else { "" };
            let takes_it = |format: WireFormat, url: &str| match key.recipient {
                Recipient::MakerOrCloud(maker)
                    if format.is_cloud() && !upstreams.contains_key(&maker) =>
                {
                    true
                }
                // One host may speak several wire formats, and take the same key for each.
                Recipient::Maker(maker) | Recipient::MakerOrCloud(maker) => {
                    host(url)
                        == host(upstreams.get(&maker).map_or(maker.default_upstream(), |it| it))
                }
                Recipient::Any => true,
                Recipient::Nobody => false,
            };
            let formats = upstreams.iter().filter(|&(&format, url)| takes_it(format, url));
            Ok(Token {
                text: format!("{prefix}modelgov-{}", hex::encode(random)),
                key: key.clone(),
                formats: formats.map(|(&format, _)| format).collect(),
            })
        };
        keys.0.iter().map(token).collect::<io::Result<_>>().map(Self)
    }

    /// Each key's variable, set to its token.
    pub fn variables(&self) -> impl Iterator<Item = (String, String)> {
        self.0.iter().map(|token| (token.key.variable.clone(), token.text.clone()))
    }

    /// Puts the key in the place of its token, only where a request carries its credential. An
    /// upstream may quote any other header, or the URL, back to the client.
    pub fn swap(&self, format: WireFormat, head: &mut Parts) {
        if self.0.is_empty() {
            return;
        }
        let secret = |given: &str| {
            let token = self.0.iter().find(|it| it.text == given && it.formats.contains(&format));
            token.map(|token| token.key.secret.as_str())
        };
        for name in KEY_HEADERS {
            let Some(given) = head.headers.get(name).and_then(|it| it.to_str().ok()) else {
                continue;
            };
            let scheme = given.get(..7).filter(|it| it.eq_ignore_ascii_case("bearer "));
            let (scheme, token) = given.split_at(scheme.map_or(0, str::len));
            let swapped = secret(token).map(|secret| format!("{scheme}{secret}"));
            if let Some(swapped) = swapped.and_then(|it| HeaderValue::try_from(it).ok()) {
                head.headers.insert(name, swapped);
            }
        }
        let (parameter, header) = GOOGLE_KEY;
        let in_pair = |pair: &str| secret(pair.strip_prefix(parameter)?.strip_prefix('=')?);
        let pairs = head.uri.query().into_iter().flat_map(|query| query.split('&'));
        if let Some(key) = pairs.clone().find_map(in_pair).and_then(|it| it.parse().ok()) {
            let rest = Vec::from_iter(pairs.filter(|pair| in_pair(pair).is_none())).join("&");
            let target = format!("{}?{rest}", head.uri.path());
            if let Ok(uri) = target.trim_end_matches('?').parse() {
                head.uri = uri;
                head.headers.insert(header, key);
            }
        }
    }
}
