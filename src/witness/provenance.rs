//! What a reply's headers say of the model that served it, and what its body's word is then worth.

use std::mem;

use hyper::{HeaderMap, header::HeaderName};

use crate::{
    model::{Evidence, Name},
    vendors::{self, GATEWAYS, Gateway, SERVED_MODEL_HEADERS},
};

/// One word on which model served a request.
pub(super) struct Served {
    pub model: Name,
    pub evidence: Evidence,
    /// A gateway says that it fell back to this model.
    pub rerouted: bool,
}

/// How to take the names in a reply's body.
pub(super) struct Provenance {
    /// `Gateway` behind one that writes its own names there.
    evidence: Evidence,
    /// Names that only repeat the request, where a header has said what served it.
    echoes: Vec<String>,
    /// Where a gateway that passes on the provider's name says that it sent the request. If the body
    /// agrees, that is the better evidence, and this is not reported.
    unconfirmed: Vec<Served>,
    /// A name that only repeats the request, where nothing has said what served it.
    bare_echo: Option<String>,
}

impl Provenance {
    /// Reads the head of the reply to a request for `asked`, and gives the models to report at once.
    pub fn read(headers: &HeaderMap, asked: &str) -> (Self, Vec<Served>) {
        let (echoes, unconfirmed, bare_echo) = Default::default();
        let mut this = Self { evidence: Evidence::Wire, echoes, unconfirmed, bare_echo };
        let mut served = Vec::new();
        let own_word =
            Vec::from_iter(SERVED_MODEL_HEADERS.iter().flat_map(|it| values(headers, it)));
        // What is said behind a gateway that relays headers: by the provider, or another gateway.
        let mut from_behind = Vec::new();
        for gateway in GATEWAYS.iter().filter(|gateway| is_in_the_way(gateway, headers)) {
            let mut models = values(headers, gateway.model);
            if let Some(renaming) = &gateway.renames {
                this.evidence = Evidence::Gateway;
                let (behind, word) = Self::read(&relayed(headers, renaming.provider_prefix), asked);
                this.echoes.extend(behind.echoes);
                from_behind.extend(word);
                if !models.is_empty() || !own_word.is_empty() || !from_behind.is_empty() {
                    this.echoes.extend(values(headers, renaming.group));
                    this.echoes.push(asked.into());
                }
            }
            let counts = gateway.fallbacks.map(|name| values(headers, name)).unwrap_or_default();
            let rerouted = counts.iter().any(|count| count.parse().is_ok_and(|n: u64| n > 0));
            if rerouted && models.is_empty() {
                models.push("an unnamed model".into());
            } else if !rerouted && (!own_word.is_empty() || !from_behind.is_empty()) {
                // The gateway may know only the name of a deployment.
                continue;
            }
            let evidence = Evidence::Gateway;
            let word =
                models.iter().map(|it| Served { model: vendors::name(it), evidence, rerouted });
            if rerouted || gateway.renames.is_some() {
                served.extend(word);
            } else {
                this.unconfirmed.extend(word);
            }
        }
        served.extend(from_behind.into_iter().map(|it| Served { evidence: this.evidence, ..it }));
        served.extend(own_word.iter().map(|model| this.sighting(Name::new(model))));
        if !own_word.is_empty() {
            this.echoes.push(asked.into());
        }
        (this, served)
    }

    /// Takes the names from here on for a host's word on where it sent the request.
    pub fn rests_on_address(&mut self) {
        self.evidence = Evidence::Gateway;
    }

    /// Says that the body repeats `asked`, whichever model is behind that name.
    pub fn repeats(&mut self, asked: &str) {
        self.bare_echo = Some(asked.into());
    }

    /// What to report when the body names `model`.
    pub fn of_body(&mut self, model: &str) -> Vec<Served> {
        let is_bare_echo = self.bare_echo.as_deref() == Some(model);
        let name = if is_bare_echo { Name::unnamed() } else { Name::new(model) };
        let mut served = mem::take(&mut self.unconfirmed);
        served.retain(|sent| !sent.model.covers(&name));
        if !self.echoes.iter().any(|echo| echo == model) {
            served.push(self.sighting(name));
        }
        served
    }

    /// What to report of output whose body names no model. `named` says that a header has.
    pub fn of_silence(&mut self, named: bool) -> Vec<Served> {
        if named || !self.unconfirmed.is_empty() {
            mem::take(&mut self.unconfirmed)
        } else {
            vec![self.sighting(Name::unnamed())]
        }
    }

    /// `model`, on the best evidence that this reply can give.
    fn sighting(&self, model: Name) -> Served {
        Served { model, evidence: self.evidence, rerouted: false }
    }
}

fn is_in_the_way(gateway: &Gateway, headers: &HeaderMap) -> bool {
    headers.keys().any(|name| name.as_str().starts_with(gateway.prefix))
}

/// The headers that a gateway passes on under `prefix`, by their own names.
fn relayed(headers: &HeaderMap, prefix: &str) -> HeaderMap {
    let own_name =
        |name: &HeaderName| HeaderName::try_from(name.as_str().strip_prefix(prefix)?).ok();
    headers.iter().filter_map(|(name, value)| Some((own_name(name)?, value.clone()))).collect()
}

/// Each value of a header that is not blank.
fn values(headers: &HeaderMap, name: &str) -> Vec<String> {
    let values = headers.get_all(name).iter().map(|value| value.as_bytes().trim_ascii());
    values.filter(|it| !it.is_empty()).map(|it| String::from_utf8_lossy(it).into()).collect()
}
