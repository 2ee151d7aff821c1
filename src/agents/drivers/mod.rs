//! What each agent CLI must be told so that it runs the plan and nothing else.

pub(super) mod attach;
mod claude;
mod codex;
mod gemini;
mod opencode;
mod shell;

use std::{collections::BTreeMap, ffi::OsString, path::Path};

use camino::{Utf8Path, Utf8PathBuf};

use super::{
    probe::Probe,
    settings::{Override, Settings, Surroundings},
};
use crate::{
    model::{Cause, Micros, Name, Price, Service, Tool, WireFormat, text::without_secrets},
    plan::{Agent, Invocation, Mode, RunPolicy},
    vendors::{self, CloudClient, Lookup},
};

/// A failure code, and the cause and remedy in words.
pub(super) type SetupError = (Cause, String);

/// The variables by which a tool's settings choose a proxy or a certificate, and its wire format.
pub(super) type NetworkSettings = (WireFormat, BTreeMap<OsString, OsString>);

/// One agent CLI.
pub(super) trait Driver: Sync {
    /// The settings that it would read.
    fn settings<'a>(&self, place: Surroundings<'a>) -> Settings<'a>;

    /// Those of them that choose a model, an effort or a host.
    fn overrides(&self, settings: &Settings) -> Vec<Override>;

    /// The credential that pays, by name.
    fn credential(&self, settings: &Settings) -> String;

    /// The variables that its settings name as holding a provider's key.
    fn key_variables(&self, _: &Settings) -> Vec<String> {
        Vec::new()
    }

    /// Where its requests go, if its settings tell and the witness could stand in for that.
    fn upstream(&self, settings: &Settings) -> Option<(WireFormat, String)>;

    /// The same for `model`, whose name may choose the provider.
    fn upstream_of(&self, settings: &Settings, _model: &str) -> Option<(WireFormat, String)> {
        self.upstream(settings)
    }

    /// The host that a step's requests go to with no witness, if its settings tell.
    fn host(&self, context: &LaunchContext) -> Option<String>;

    /// What its settings files, and not its environment, say about how to reach a provider.
    fn network_settings(&self, _settings: &Settings) -> Option<NetworkSettings> {
        None
    }

    /// Asks the program whatever [`recipe`](Self::recipe) depends on. Once for each run.
    fn probe_program(
        &self,
        _context: &LaunchContext,
        program: &Path,
        probe: &Probe,
    ) -> Result<ProgramFacts, SetupError> {
        Ok(ProgramFacts { version: probe.version(program).ok(), ..ProgramFacts::default() })
    }

    /// How to start it. Runs and writes nothing, so it also serves as the rehearsal.
    fn recipe(&self, context: &LaunchContext) -> Result<LaunchRecipe, SetupError>;
}

pub(super) fn of(tool: Tool) -> &'static dyn Driver {
    match tool {
        Tool::Claude => &claude::Claude,
        Tool::Codex => &codex::Codex,
        Tool::OpenCode => &opencode::OpenCode,
        Tool::Gemini => &gemini::Gemini,
    }
}

/// What a program said about itself.
#[derive(Clone, Debug, Default)]
pub(super) struct ProgramFacts {
    pub version: Option<String>,
    /// The base URL that its stored login is for, if it was asked.
    pub login_url: Option<&'static str>,
}

/// Everything that decides how a tool is started.
pub(super) struct LaunchContext<'a> {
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

    fn effort(&self) -> Option<&'a str> {
        self.invocation.role.effort.as_deref()
    }

    fn writes(&self) -> bool {
        self.invocation.role.writes
    }

    /// The model that subagents must use too, unless `helpers` lifts the pin.
    fn pin(&self) -> Option<&'a str> {
        let role = &self.invocation.role;
        self.model().filter(|_| role.claimed && !role.helpers.declared)
    }

    /// The commands that a writing step may run. Tools judge each part of a list by itself.
    fn commands(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.invocation.allow_commands.iter().flat_map(|script| simple_commands(script))
    }

    fn is_witnessed(&self) -> bool {
        !self.policy.witness.is_empty()
    }

    fn is_strict(&self) -> bool {
        self.policy.mode() == Some(Mode::Strict)
    }

    fn has_dollar_cap(&self) -> bool {
        self.policy.limits.microusd.or(self.invocation.role.usd).is_some()
    }

    /// The declared price of `model`, and its list price.
    fn prices(&self, model: &Name) -> impl Iterator<Item = Price> + use<> {
        let model = self.policy.declared(model);
        let listed = vendors::list_price(model).map(|listed| listed.price);
        self.policy.price(model).copied().into_iter().chain(listed)
    }

    /// Whether the step's `args` hold any of `flags`, with or without a value attached.
    fn passes_any(&self, flags: &[&str]) -> bool {
        let mut names = self.invocation.args.iter().filter_map(|it| it.split('=').next());
        names.any(|name| flags.contains(&name))
    }

    /// The witness's URL for `format`, with `suffix` added for a client that expects it in its base.
    ///
    /// `elsewhere` is wherever the tool is pointed already, which must be the declared upstream.
    fn endpoint(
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
            Some(other) => Err(witness_cannot_serve(format!(
                "{other}, but `witness.{format}` is {upstream}; make them agree, or {}",
                other.remedy()
            ))),
            None => Ok(format!("{endpoint}{suffix}")),
        }
    }

    /// [`endpoint`](Self::endpoint) for a tool that `switch` makes a `client` of a cloud. `given` is
    /// the setting that gives it a base URL.
    fn cloud_endpoint(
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
    fn overruled(&self, found: &Override) -> String {
        format!("{found}; {} will run the plan instead", self.invocation.program)
    }
}

/// The host of `url`, with its port, and without any login.
fn host_of(url: &str) -> Option<String> {
    let authority = url.split_once("://")?.1.split(['/', '?', '#']).next()?;
    let host = authority.rsplit('@').next()?.to_ascii_lowercase();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._:[]".contains(c);
    Some(host).filter(|host| (1..=255).contains(&host.len()) && host.chars().all(is_plain))
}

fn witness_cannot_serve(why: String) -> SetupError {
    (Cause::WitnessUnavailable, why)
}

/// Refuses a switch that sends the tool to a host which takes only requests signed for itself.
fn tied_elsewhere(switch: &Override, host: &str) -> SetupError {
    witness_cannot_serve(format!(
        "{switch}, which ties it to {host}, and the witness cannot serve that; {}, or remove `witness`",
        switch.remedy()
    ))
}

/// How to start a tool. The prompt goes to its stdin.
#[derive(Debug, Default)]
pub(super) struct LaunchRecipe {
    pub arguments: Vec<String>,
    pub env: Vec<(OsString, Option<OsString>)>,
    pub files: Vec<(Utf8PathBuf, String)>,
    /// Instructions to put before the prompt.
    pub preamble: Option<String>,
    pub effort: Option<String>,
    pub applied: Option<&'static str>,
    /// The service that its settings ask for, where its output does not tell.
    pub service: Service,
    pub notices: Vec<String>,
}

impl LaunchRecipe {
    fn new(context: &LaunchContext, arguments: &[&str]) -> Self {
        let mut start = Self { effort: context.effort().map(Into::into), ..Self::default() };
        start.pass(arguments);
        start
    }

    fn pass(&mut self, arguments: &[&str]) {
        self.arguments.extend(arguments.iter().map(|&argument| argument.into()));
    }

    fn option(&mut self, flag: &str, value: Option<&str>) {
        if let Some(value) = value {
            self.pass(&[flag, value]);
        }
    }

    /// Passes `flag` with the path of a file that holds `contents`.
    fn file(&mut self, flag: &str, path: Utf8PathBuf, contents: String) {
        self.pass(&[flag, path.as_str()]);
        self.files.push((path, contents));
    }

    fn set(&mut self, variable: &str, value: &str) {
        self.env.push((variable.into(), Some(value.into())));
    }

    /// Says that strict metering takes away `tools`, which the provider runs.
    fn note_unbounded(&mut self, context: &LaunchContext, tools: &str) {
        self.notices.push(format!(
            "{} runs without {tools}, since strict metering needs a worst case for each request",
            context.invocation.program
        ));
    }

    fn run_as(&mut self, agent: &Agent) {
        self.pass(&["--agent", &agent.name]);
        self.applied = Some("main");
    }

    /// Hands over an agent that the tool cannot run as. Only its instructions survive that.
    fn instruct(&mut self, context: &LaunchContext, agent: &Agent, harmless: &[&str]) {
        self.preamble = Some(agent.instructions.clone());
        self.applied = Some("prompt");
        let lost = agent.settings.keys().map(String::as_str).filter(|key| !harmless.contains(key));
        for setting in lost {
            self.lose(context, agent, setting, "its instructions go in the prompt");
        }
    }

    fn lose(&mut self, context: &LaunchContext, agent: &Agent, setting: &str, why: &str) {
        let (name, tool) = (&agent.name, &context.invocation.program);
        self.notices.push(format!("agent `{name}` loses `{setting}` on {tool}: {why}"));
    }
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
