//! What decides how a tool is started, and why it may not be.

use std::collections::BTreeMap;

use camino::Utf8Path;

use crate::{
    agents::settings::{Override, Settings},
    model::{Cause, Micros, Name, Price, WireFormat, text::without_secrets},
    plan::{Invocation, Mode, RunPolicy},
    vendors::{self, CloudClient, Lookup},
};

/// A failure code, and the cause and remedy in words.
pub(in crate::agents) type SetupError = (Cause, String);

/// What a program said about itself.
#[derive(Clone, Debug, Default)]
pub(in crate::agents) struct ProgramFacts {
    pub version: Option<String>,
    /// The base URL that its stored login is for, if it was asked.
    pub login_url: Option<&'static str>,
}

/// Everything that decides how a tool is started.
pub(in crate::agents) struct LaunchContext<'a> {
    pub invocation: &'a Invocation,
    pub policy: &'a RunPolicy,
    pub settings: &'a Settings<'a>,
    pub facts: ProgramFacts,
    /// Empty in the rehearsal.
    pub prompt: &'a str,
    /// Where the witness listens.
    pub endpoints: &'a BTreeMap<WireFormat, String>,
    pub dollars_left: Option<Micros>,
    /// Where [`LaunchRecipe::files`] go.
    pub scratch: &'a Utf8Path,
}

impl<'a> LaunchContext<'a> {
    /// The model to ask for. `inherit` is an agent's way of asking for none.
    pub fn model(&self) -> Option<&'a str> {
        let model = self.invocation.role.model.as_ref()?;
        Some(&*model.raw).filter(|&model| model != "inherit")
    }

    pub fn effort(&self) -> Option<&'a str> {
        self.invocation.role.effort.as_deref()
    }

    pub fn writes(&self) -> bool {
        self.invocation.role.writes
    }

    /// The model that subagents must use too, unless `helpers` lifts the pin.
    pub fn pin(&self) -> Option<&'a str> {
        let role = &self.invocation.role;
        self.model().filter(|_| role.claimed && !role.helpers.declared)
    }

    /// The commands that a writing step may run. Tools judge each part of a list by itself.
    pub fn commands(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.invocation.allow_commands.iter().flat_map(|script| simple_commands(script))
    }

    pub fn is_witnessed(&self) -> bool {
        !self.policy.witness.is_empty()
    }

    pub fn is_strict(&self) -> bool {
        self.policy.mode() == Some(Mode::Strict)
    }

    pub fn has_dollar_cap(&self) -> bool {
        self.policy.limits.microusd.or(self.invocation.role.usd).is_some()
    }

    /// The declared price of `model`, and its list price.
    pub fn prices(&self, model: &Name) -> impl Iterator<Item = Price> + use<> {
        let model = self.policy.declared(model);
        let listed = vendors::list_price(model).map(|listed| listed.price);
        self.policy.price(model).copied().into_iter().chain(listed)
    }

    /// Whether the step's `args` hold any of `flags`, with or without a value attached.
    pub fn passes_any(&self, flags: &[&str]) -> bool {
        let mut names = self.invocation.args.iter().filter_map(|it| it.split('=').next());
        names.any(|name| flags.contains(&name))
    }

    /// The witness's URL for `format`, with `suffix` added for a client that expects it in its base.
    ///
    /// `elsewhere` is wherever the tool is pointed already, which must be the declared upstream.
    pub fn endpoint(
        &self,
        format: WireFormat,
        suffix: &str,
        elsewhere: impl IntoIterator<Item = Override>,
    ) -> Result<String, SetupError> {
        let Some((upstream, endpoint)) =
            self.policy.witness.get(&format).zip(self.endpoints.get(&format))
        else {
            return Err(witness_cannot_serve(format!(
                "{} speaks the `{format}` wire format, and `witness` has no such upstream; \
                 declare `witness.{format}`",
                self.invocation.program
            )));
        };
        let expected = format!("{}{suffix}", upstream.trim_end_matches('/'));
        // The upstream of `exec` is the tool's own, or else the one that `--upstream` puts in its place.
        match elsewhere
            .into_iter()
            .filter(|_| !self.policy.is_exec())
            .find(|url| url.value.trim_end_matches('/') != expected)
        {
            Some(other) => {
                let (program, remedy) = (&self.invocation.program, other.remedy());
                let spelt = match suffix {
                    "" => String::new(),
                    _ => format!(", which for {program} is written {expected}"),
                };
                Err(witness_cannot_serve(format!(
                    "{other}, but `witness.{format}` is {upstream}{spelt}; make them agree, or {remedy}"
                )))
            }
            None => Ok(format!("{endpoint}{suffix}")),
        }
    }

    /// [`endpoint`](Self::endpoint) for a tool that `switch` makes a `client` of a cloud. `given` is
    /// the setting that gives it a base URL.
    pub fn cloud_endpoint(
        &self,
        (switch, client): (&Override, CloudClient),
        given: Option<Override>,
        lookup: Lookup,
    ) -> Result<String, SetupError> {
        let CloudClient { cloud, format, .. } = client;
        let Some(upstream) = self.policy.witness.get(&format) else {
            let url = client.upstream(lookup).map(|url| without_secrets(&url));
            let url = url.unwrap_or(format!("its base URL, such as {}", format.default_upstream()));
            let (lack, remedy) = match self.policy.is_exec() {
                true => ("nothing tells at which host".into(), format!("--upstream {format}")),
                false => (format!("`witness` has no `{format}`"), format!("`witness.{format}`")),
            };
            return Err(witness_cannot_serve(format!(
                "{switch}, which sends it to {cloud}, and {lack}: set {remedy} to {url}"
            )));
        };
        let elsewhere = given.filter(|_| client.is_given(upstream, lookup) == Some(false));
        self.endpoint(format, client.suffix(upstream, lookup), elsewhere)
    }

    /// Says that `found` gives way to the plan.
    pub fn overruled(&self, found: &Override) -> String {
        format!("{found}; {} will run the plan instead", self.invocation.program)
    }
}

/// The host of `url`, with its port, and without any login.
pub(super) fn host_of(url: &str) -> Option<String> {
    let authority = url.split_once("://")?.1.split(['/', '?', '#']).next()?;
    let host = authority.rsplit('@').next()?.to_ascii_lowercase();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._:[]".contains(c);
    Some(host).filter(|host| (1..=255).contains(&host.len()) && host.chars().all(is_plain))
}

pub(super) fn witness_cannot_serve(why: String) -> SetupError {
    (Cause::WitnessUnavailable, why)
}

/// Refuses a switch that sends the tool to a host which takes only requests signed for itself.
pub(super) fn tied_elsewhere(switch: &Override, host: &str) -> SetupError {
    witness_cannot_serve(format!(
        "{switch}, which ties it to {host}, and the witness cannot serve that; {}, or remove `witness`",
        switch.remedy()
    ))
}

/// `script`, cut at each `;`, `|`, `&&` and line end that is outside quotes.
fn simple_commands(script: &str) -> Vec<&str> {
    let (mut parts, mut from, mut quote, mut escaped) = (Vec::new(), 0, None, false);
    for (at, c) in script.char_indices() {
        match (c, quote) {
            _ if std::mem::take(&mut escaped) => {}
            ('\\', None | Some('"')) => escaped = true,
            ('\'' | '"', None) => quote = Some(c),
            (_, Some(open)) if c == open => quote = None,
            ('&', None) if script[..at].ends_with(['>', '<']) => {}
            (';' | '|' | '&' | '\n', None) => {
                parts.push(&script[from..at]);
                from = at + 1;
            }
            _ => {}
        }
    }
    parts.push(&script[from..]);
    parts.into_iter().map(str::trim).filter(|part| !part.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_host_holds_no_secret() {
        for (url, host) in [
            ("https://API.example.com/key/v1?k=1", Some("api.example.com")),
            ("http://user:secret@[::1]:4000", Some("[::1]:4000")),
            ("https://{env:HOST}/v1", None),
            ("example.com", None),
        ] {
            assert_eq!(super::host_of(url).as_deref(), host);
        }
    }

    #[test]
    fn a_list_of_commands_is_cut_only_outside_quotes() {
        assert_eq!(
            super::simple_commands("make 2>&1 && sh -c 'a; b' | grep \"x|\\\"y\"; echo a\\;b\n"),
            ["make 2>&1", "sh -c 'a; b'", "grep \"x|\\\"y\"", "echo a\\;b"]
        );
    }
}
