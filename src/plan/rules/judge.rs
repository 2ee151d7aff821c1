//! The one place that decides whether something keeps to the rules. A plan, a request on the wire
//! and a signed ledger are each put to it as facts.

use std::fmt::{self, Display};

use hyper::Uri;
use strum::VariantArray;

use super::file::{Ceilings, RuleKey, Rules, RulesFile};
use crate::{
    model::{Evidence, Isolation, IsolationLevel, Labels, Micros, Name},
    plan::{LimitKind, Limits, published_url},
};

/// How many entries of a list a message names.
const MOST_NAMED: usize = 12;

/// One thing that a run would do, or did.
#[derive(Clone, Copy, Debug)]
pub enum Fact<'a> {
    /// This model is asked for, or answers. No alias or `identities` stands between.
    Model(&'a Name),
    /// This effort is asked for: a level, or a setting such as `budget_tokens=1024`.
    Effort(&'a str),
    /// A request goes to this base URL.
    Upstream(&'a str),
    /// A tool calls this host with no witness, so no more of the URL is known.
    Host(&'a str),
    /// The run has these limits, of which this one is in question.
    Limit(LimitKind, Limits),
    /// Dollars are counted at less than the list price.
    Underpriced {
        /// The model.
        model: &'a Name,
        /// What the two rates are for.
        unit: &'static str,
        /// The rate that the run counts at.
        counted: Micros,
        /// The list's rate.
        listed: Micros,
    },
    /// Calls match on this evidence. `Requested` is no match.
    Evidence(Evidence),
    /// Children have this isolation.
    Isolation(&'a Isolation),
    /// The run has these labels.
    Labels(&'a Labels),
    /// Nothing shows whether the run keeps to this key, for this reason.
    Unshown(RuleKey, &'a str),
}

/// A fact that a rule does not allow. Shows as the fact, and then the rule with its place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Breach {
    /// The key of the rule.
    pub key: RuleKey,
    fact: String,
    rule: String,
}

impl Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, but {}", self.fact, self.rule)
    }
}

impl Rules {
    /// The first rule that `fact` breaks, if it breaks any.
    pub fn judge(&self, fact: Fact<'_>) -> Option<Breach> {
        let key = fact.key();
        let file = self.giving(key).find(|file| !file.allows(fact))?;
        let rule = match fact {
            Fact::Limit(kind, _) => format!("allows at most {}", file.limits.show(kind)?),
            Fact::Underpriced { .. } => {
                format!("allows at most {} at list prices", file.limits.microusd?)
            }
            _ => file.demand(key),
        };
        Some(Breach { key, fact: fact.to_string(), rule: format!("{} {rule}", file.place(key)) })
    }

    /// The hosts and ports of `isolation` that these rules do not vouch for. A file vouches for
    /// those that it lists, unless another leaves them out.
    pub fn unvouched(&self, isolation: &Isolation) -> Vec<String> {
        let lists = self.0.iter().filter(|file| file.limits_openings);
        let beyond: Vec<_> = lists.map(|file| isolation.openings_beyond(&file.isolation)).collect();
        let mut all = isolation.openings_beyond(&Isolation::default());
        all.retain(|open| beyond.is_empty() || beyond.iter().any(|it| it.contains(open)));
        all
    }
}

impl RulesFile {
    fn allows(&self, fact: Fact<'_>) -> bool {
        match fact {
            Fact::Model(name) => self.models.iter().any(|allowed| allowed.covers(name)),
            Fact::Effort(effort) => {
                let word = effort.split('=').next().unwrap_or_default();
                self.efforts.iter().any(|allowed| allowed.eq_ignore_ascii_case(word))
            }
            Fact::Upstream(url) => BaseUrl::of(url).is_some_and(|url| {
                self.base_urls().any(|allowed| {
                    (allowed.is_https, &allowed.host) == (url.is_https, &url.host)
                        && (allowed.path.is_empty() || allowed.path == url.path)
                })
            }),
            // A path that is not the same for everyone may lead to someone else's account.
            Fact::Host(host) => self.base_urls().any(|allowed| {
                allowed.host == without_usual_port(host, allowed.is_https) && !allowed.is_private()
            }),
            Fact::Limit(kind, limits) => {
                limits.looser_than(self.limits.into()).all(|looser| looser != kind)
            }
            Fact::Underpriced { .. } => self.limits.microusd.is_none(),
            Fact::Evidence(evidence) => {
                evidence > Evidence::Requested && Some(evidence) >= self.require_evidence
            }
            Fact::Isolation(isolation) => {
                isolation.level >= self.isolation.level
                    && (!self.limits_openings
                        || isolation.openings_beyond(&self.isolation).is_empty())
            }
            Fact::Labels(labels) => self.labels.iter().all(|key| labels.contains_key(key)),
            Fact::Unshown(..) => false,
        }
    }

    fn base_urls(&self) -> impl Iterator<Item = BaseUrl> {
        self.upstreams.iter().filter_map(|url| BaseUrl::of(url))
    }

    /// What `key` asks, in words that follow the file's name.
    pub fn demand(&self, key: RuleKey) -> String {
        match key {
            RuleKey::Models => format!("allows only the models {}", some_of(&self.models)),
            RuleKey::Efforts => format!("allows only the efforts {}", some_of(&self.efforts)),
            RuleKey::Upstreams => {
                let urls: Vec<_> = self.upstreams.iter().map(|url| published_url(url)).collect();
                format!("allows only the upstreams {}", some_of(&urls))
            }
            RuleKey::Limits => {
                let each = LimitKind::VARIANTS.iter().filter_map(|&kind| {
                    Some(format!("{} {}", kind.key(), self.limits.show(kind)?))
                });
                format!("allows at most {}", some_of(&Vec::from_iter(each)))
            }
            RuleKey::RequireEvidence => {
                format!("requires `{}` evidence", some_of(self.require_evidence.as_slice()))
            }
            RuleKey::Isolation => {
                let level = format!("requires at least `{}` isolation", self.isolation.level);
                match &self.isolation.openings_beyond(&Isolation::default())[..] {
                    _ if !self.limits_openings => level,
                    [] => format!("{level}, with no host or port"),
                    open => format!("{level}, open to no more than {}", some_of(open)),
                }
            }
            RuleKey::Protected => format!("protects {}", some_of(&self.protected)),
            RuleKey::Labels => {
                let flags = self.labels.iter().map(|key| format!("--label {key}=..."));
                format!("requires {}", some_of(&Vec::from_iter(flags)))
            }
        }
    }
}

impl Ceilings {
    fn show(self, kind: LimitKind) -> Option<String> {
        Limits::from(self).get(kind).filter(|&most| most < u64::MAX).map(|most| kind.show(most))
    }
}

impl From<Ceilings> for Limits {
    fn from(Ceilings { iterations, microusd, timeout_ms, command_timeout_ms }: Ceilings) -> Self {
        let iterations = iterations.unwrap_or(u64::MAX);
        Self { iterations, microusd, timeout_ms, command_timeout_ms, ..Self::default() }
    }
}

impl<'a> Fact<'a> {
    /// Where a tool with no witness sends its requests, as far as its settings tell.
    pub fn of_host(host: Option<&'a str>) -> Self {
        let why = "there is no witness, and nothing tells which host the tool calls";
        host.map_or(Self::Unshown(RuleKey::Upstreams, why), Self::Host)
    }

    /// The key that judges it.
    pub fn key(self) -> RuleKey {
        match self {
            Self::Model(_) => RuleKey::Models,
            Self::Effort(_) => RuleKey::Efforts,
            Self::Upstream(_) | Self::Host(_) => RuleKey::Upstreams,
            Self::Limit(..) | Self::Underpriced { .. } => RuleKey::Limits,
            Self::Evidence(_) => RuleKey::RequireEvidence,
            Self::Isolation(_) => RuleKey::Isolation,
            Self::Labels(_) => RuleKey::Labels,
            Self::Unshown(key, _) => key,
        }
    }
}

impl Display for Fact<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Model(name) if name.leaves_version_open() => {
                write!(f, "the model is `{name:.200}`, in any version")
            }
            Self::Model(name) => write!(f, "the model is `{name:.200}`"),
            Self::Effort(effort) => write!(f, "the effort is `{effort}`"),
            Self::Upstream(url) => write!(f, "the upstream is {}", published_url(url)),
            Self::Host(host) => write!(f, "the tool calls {host}"),
            Self::Limit(kind, limits) => match limits.get(kind) {
                Some(limit) => write!(f, "the limit on {} is {}", kind.noun(), kind.show(limit)),
                None => write!(f, "there is no limit on {}", kind.noun()),
            },
            Self::Underpriced { model, unit, counted, listed } => write!(
                f,
                "`{model:.200}` is counted at {counted} for {unit}, below the list's {listed}"
            ),
            Self::Evidence(Evidence::Requested) => {
                f.write_str("no evidence matches a planned model")
            }
            Self::Evidence(evidence) => write!(f, "the evidence is `{evidence}`"),
            Self::Isolation(isolation) if isolation.level == IsolationLevel::None => {
                f.write_str("there is no isolation")
            }
            Self::Isolation(isolation) => write!(f, "the isolation is {isolation}"),
            Self::Labels(labels) if labels.is_empty() => f.write_str("the run has no label"),
            Self::Labels(labels) => {
                write!(f, "the run's labels are {}", some_of(&Vec::from_iter(labels.keys())))
            }
            Self::Unshown(_, why) => f.write_str(why),
        }
    }
}

/// A base URL in its published form, spelt in one way.
struct BaseUrl {
    is_https: bool,
    /// With its port, unless that is the scheme's own.
    host: String,
    path: String,
}

impl BaseUrl {
    fn of(url: &str) -> Option<Self> {
        let uri: Uri = published_url(url.trim_end_matches('/')).parse().ok()?;
        let is_https = uri.scheme_str()?.eq_ignore_ascii_case("https");
        let host = without_usual_port(uri.authority()?.as_str(), is_https);
        Some(Self { is_https, host, path: uri.path().trim_end_matches('/').into() })
    }

    fn is_private(&self) -> bool {
        self.path.contains("sha256:")
    }
}

fn without_usual_port(host: &str, is_https: bool) -> String {
    host.strip_suffix(if is_https { ":443" } else { ":80" }).unwrap_or(host).to_ascii_lowercase()
}

fn some_of(all: &[impl Display]) -> String {
    let mut named: Vec<_> = all.iter().take(MOST_NAMED).map(ToString::to_string).collect();
    named.extend((all.len() > MOST_NAMED).then(|| format!("and {} more", all.len() - MOST_NAMED)));
    named.join(", ")
}
