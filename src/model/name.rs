//! A model's name, and when two names are one model.

mod decoration;
mod spelling;

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use spelling::Family;

use super::{is_default, text::clip};

/// A model's name, as written and as reduced.
///
/// Comparisons read only the reduced fields, and a ledger stores them, so a later change to
/// [`Name::new`] cannot change the verdict of an old run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Name {
    /// As written.
    pub raw: String,
    /// The words and numbers that identify the model. Absent for an ARN, a URL or a path.
    #[serde(default, skip_serializing_if = "is_default")]
    base: Option<String>,
    /// A date or revision suffix.
    #[serde(default, skip_serializing_if = "is_default")]
    snapshot: Option<String>,
    /// The family that the name is, or is a plain version of.
    #[serde(default, skip_serializing_if = "is_default")]
    family: Option<Family>,
    /// The name without what only says how the model is reached, where that reduces differently.
    #[serde(default, skip_serializing_if = "is_default")]
    plain: Option<Box<Name>>,
    /// Whether it stands for the latest version of its line, whichever that is.
    #[serde(default, skip_serializing_if = "is_default")]
    latest: bool,
    /// The base of the model that the provider documents it as an alias of.
    #[serde(default, skip_serializing_if = "is_default")]
    alias_of: Option<String>,
}

/// The longest name that is kept; the rest is cut, and the name then identifies nothing known.
const LONGEST: usize = 512;

impl Name {
    /// Reduces `raw`. A name that a person plans with takes `vendors::name`, which also
    /// knows the providers' aliases.
    pub fn new(raw: &str) -> Self {
        let mut name = Self::spelt(&clip(raw, LONGEST));
        let lower = name.raw.trim().to_lowercase();
        if let Some(model) = decoration::model_in_arn(&lower) {
            name.plain = Some(Self::spelt(decoration::undecorated(model)).into());
            return name;
        }
        if name.is_opaque() && !decoration::is_router_alias(&lower) {
            return name;
        }
        if decoration::is_routed_arn(&lower) {
            name.plain = Some(Self::verbatim(&name.raw).into());
            return name;
        }
        let undecorated = decoration::undecorated(&lower);
        name.latest = decoration::leaves_version_open(undecorated);
        if undecorated != lower {
            let plain = Self::spelt(undecorated);
            let differs = (&plain.base, &plain.snapshot) != (&name.base, &name.snapshot);
            name.plain = (differs && !plain.is_opaque()).then(|| plain.into());
        }
        name
    }

    fn spelt(raw: &str) -> Self {
        let lower = raw.trim().to_lowercase();
        if spelling::is_opaque(&lower) {
            return Self::verbatim(raw);
        }
        let (base, snapshot, family) = spelling::reduce(&lower);
        Self { base: Some(base), snapshot, family, ..Self::verbatim(raw) }
    }

    /// A name that is kept for show and never compared.
    pub fn verbatim(raw: &str) -> Self {
        let (base, snapshot, family, plain, alias_of) = Default::default();
        Self { raw: raw.into(), base, snapshot, family, plain, latest: false, alias_of }
    }

    /// Stands for a reply that names no model. Like an address, it can never be a match.
    pub fn unnamed() -> Self {
        Self::verbatim("")
    }

    /// This name, as an alias that `model` may answer to.
    pub(crate) fn alias_of(self, model: &Self) -> Self {
        Self { alias_of: Some(model.base().into()), ..self }
    }

    /// What follows from its spelling alone, and not from what a release knows of providers.
    pub(crate) fn only_spelling(&self) -> Self {
        Self { plain: None, latest: false, alias_of: None, ..self.clone() }
    }

    fn plain(&self) -> &Self {
        self.plain.as_deref().unwrap_or(self)
    }

    /// Whether it is an ARN, a URL or a path, which says nothing about the model behind it.
    pub fn is_opaque(&self) -> bool {
        self.plain().base.is_none()
    }

    /// Whether it names a family and no version, as `sonnet` does.
    pub fn is_bare_family(&self) -> bool {
        let Self { family, base, .. } = self.plain();
        family.is_some_and(|family| base.as_deref() == Some(family.into()))
    }

    /// The bare family that it is a plain version of: `sonnet` for `claude-sonnet-5`.
    pub fn bare_family(&self) -> Option<Self> {
        self.plain().family.map(|family| Self::new(<&str>::from(family)))
    }

    /// Whether it stands for any version of a line: `sonnet`, or `gemini-flash-latest`.
    pub fn leaves_version_open(&self) -> bool {
        self.latest || self.is_bare_family()
    }

    /// Whether `seen`, which this name covers, says which model this name turned out to mean.
    pub fn is_narrowed_by(&self, seen: &Self) -> bool {
        let is_open = self.leaves_version_open() || self.alias_of.is_some();
        is_open && !seen.leaves_version_open() && seen.base() != self.base()
    }

    /// The reduced name without its snapshot, or the raw one if it is opaque.
    pub fn base(&self) -> &str {
        self.plain().spelt_base()
    }

    fn spelt_base(&self) -> &str {
        self.base.as_deref().unwrap_or(&self.raw)
    }

    /// Its date or revision suffix.
    pub fn snapshot(&self) -> Option<&str> {
        self.plain().snapshot.as_deref()
    }

    /// The same model, whichever snapshot.
    pub fn any_snapshot(&self) -> Self {
        let plain = self.plain.as_ref().map(|plain| plain.any_snapshot().into());
        Self { snapshot: None, plain, ..self.clone() }
    }

    /// Whether a plan that names `self` is kept by `served`.
    pub fn covers(&self, served: &Self) -> bool {
        let keeps_snapshot = self.snapshot().is_none() || self.snapshot() == served.snapshot();
        let is_meant = self.alias_of.as_deref() == Some(served.base())
            || (self.latest && decoration::is_of_line(served.base(), self.base()));
        self.covers_spelling(served)
            || self.plain().covers_spelling(served.plain())
            || (is_meant && keeps_snapshot && !served.is_opaque())
    }

    fn covers_spelling(&self, served: &Self) -> bool {
        if self.plain.is_none() && self.is_bare_family() {
            return self.family == served.family;
        }
        self.spelt_base() == served.spelt_base()
            && (self.snapshot.is_none() || self.snapshot == served.snapshot)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.raw)
    }
}
