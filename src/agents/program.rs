//! Finds where a program would send its requests, and points it at the witness instead.

use std::{collections::BTreeMap, ffi::OsString, fs, io};

use camino::Utf8Path;
use strum::VariantArray;

use super::{
    Host, StepError,
    drivers::{self, LaunchContext, LaunchRecipe, ProgramFacts, SetupError, attach},
    probe::Probe,
    settings::Surroundings,
};
use crate::{
    fs::open_regular,
    model::{Cause, Tool, WireFormat, text::without_secrets},
    plan::{Exec, Invocation, RunPolicy},
    vendors::{
        self, COPILOT_PROVIDER, CloudClient, LITELLM_GEMINI_URL, PREFERRED_BASE_URLS,
        PROGRAM_FORMATS,
    },
    workflow::check_upstream,
};

/// A base URL for each wire format.
pub type BaseUrls = BTreeMap<WireFormat, String>;

/// How to start an agent CLI behind the witness, as its user has set it up.
#[derive(Debug, Default)]
pub struct Attachment {
    /// All of its arguments: the user's own, and those that point it.
    pub arguments: Vec<String>,
    /// The changes to its environment.
    pub env: Vec<(OsString, Option<OsString>)>,
    /// What the user should know first.
    pub notices: Vec<String>,
    /// The proxies and certificates that its settings files name.
    pub network: BTreeMap<WireFormat, BTreeMap<OsString, OsString>>,
}

/// The upstreams of `policy`, and for the other wire formats those that `exec` would have used.
/// With no `exec`, those of any program.
pub fn upstreams(
    exec: Option<&Exec>,
    policy: &RunPolicy,
    host: &Host,
) -> Result<BaseUrls, StepError> {
    let mut found = match exec.and_then(|exec| Some((exec, exec.invocation.as_ref()?))) {
        Some((exec, invocation)) => {
            let program = host.supervisor.find(&exec.argv[0].to_string_lossy()).unwrap_or_default();
            let probe = Probe::new(host.supervisor);
            let place = (host, &policy.witness, host.scratch);
            let found = with_context(invocation, policy, place, |it| {
                attach::upstreams(it, &program, &probe)
            });
            for &format in found.keys().filter(|format| !policy.witness.contains_key(format)) {
                if invocation.tool == Tool::Gemini {
                    refuse_dotenv(host.place(), format, &[format.base_url_variable()])
                        .map_err(refusal)?;
                }
            }
            found
        }
        None => in_environment(host.place(), &policy.witness).map_err(refusal)?,
    };
    found.extend(policy.witness.clone());
    for (format, url) in &mut found {
        if let Err((fault, remedy)) = check_upstream(url, true) {
            let url = without_secrets(url);
            let why =
                format!("the witness cannot stand in for {format} at {url}: {fault}; {remedy}");
            return Err(refusal((Cause::WitnessUnavailable, why)));
        }
        url.truncate(url.trim_end_matches('/').len());
    }
    Ok(found)
}

/// Whether the program is known to call a host that no variable moves.
pub fn ignores_base_urls(name: &str, host: &Host) -> bool {
    vendors::ignores_base_urls(name, |variable| host.place().variable(variable).is_some())
}

/// The variables of the clients that read none of the SDKs' own, set to the witness's `endpoints`.
pub fn other_clients_variables(endpoints: &BaseUrls, host: &Host) -> Vec<(&'static str, String)> {
    let (gemini, suffix) = LITELLM_GEMINI_URL;
    let gemini = endpoints.get(&WireFormat::Gemini).map(|url| (gemini, format!("{url}{suffix}")));
    let copilot = copilot_format(host.place()).and_then(|format| endpoints.get(&format));
    gemini.into_iter().chain(copilot.map(|url| (COPILOT_PROVIDER.0, url.clone()))).collect()
}

impl Attachment {
    /// Points an agent CLI at `endpoints`, through files in `directory`. With no directory it is a
    /// rehearsal, and writes nothing.
    pub fn new(
        invocation: &Invocation,
        policy: &RunPolicy,
        host: &Host,
        (endpoints, directory): (&BaseUrls, Option<&Utf8Path>),
    ) -> Result<Self, StepError> {
        let place = (host, endpoints, directory.unwrap_or(host.scratch));
        let (recipe, network) = with_context(invocation, policy, place, |context| {
            let network = drivers::of(invocation.tool).network_settings(context.settings);
            (attach::recipe(context), network.into_iter().collect())
        });
        let LaunchRecipe { arguments, env, files, notices, .. } =
            recipe.map_err(outside_a_workflow)?;
        for (path, contents) in files.iter().filter(|_| directory.is_some()) {
            let unwritable = |error| (Cause::StartFailed, format!("cannot write {path}: {error}"));
            fs::write(path, contents).map_err(unwritable).map_err(refusal)?;
        }
        Ok(Self { arguments, env, notices, network })
    }
}

fn with_context<T>(
    invocation: &Invocation,
    policy: &RunPolicy,
    (host, endpoints, scratch): (&Host, &BaseUrls, &Utf8Path),
    work: impl FnOnce(&LaunchContext) -> T,
) -> T {
    work(&LaunchContext {
        invocation,
        policy,
        settings: &attach::settings(invocation, host.place()),
        facts: ProgramFacts::default(),
        prompt: "",
        endpoints,
        dollars_left: None,
        scratch,
    })
}

/// A driver's refusal. Its remedy names keys of a workflow, which `exec` does not read.
fn outside_a_workflow((cause, message): SetupError) -> StepError {
    let Some((why, _)) = message.split_once("; ") else { return refusal((cause, message)) };
    refusal((cause, format!("{why}; change that in its settings or its environment")))
}

fn refusal((cause, message): SetupError) -> StepError {
    StepError { step: None, cause, message }
}

/// Each SDK's base URL, but for the wire formats that are `given`.
fn in_environment(place: Surroundings, given: &BaseUrls) -> Result<BaseUrls, SetupError> {
    let mut found = BaseUrls::new();
    for format in PROGRAM_FORMATS.into_iter().filter(|format| !given.contains_key(format)) {
        let preferred = PREFERRED_BASE_URLS.into_iter().filter(|(own, _)| *own == format);
        let names = preferred.map(|(_, name)| (name, "")).chain([(format.base_url_variable(), "")]);
        let names =
            names.chain(Some(LITELLM_GEMINI_URL).filter(|_| format == WireFormat::Gemini)).chain(
                Some((COPILOT_PROVIDER.0, "")).filter(|_| copilot_format(place) == Some(format)),
            );
        refuse_dotenv(place, format, &Vec::from_iter(names.clone().map(|(name, _)| name)))?;
        let mut urls = names.filter_map(|(name, suffix)| {
            let url = place.variable(name)?.trim_end_matches('/');
            Some((name, url.strip_suffix(suffix).unwrap_or(url)))
        });
        let (name, url) = urls.next().unwrap_or(("", format.default_upstream()));
        // Either may be the one that the program reads, and its key must not go to the other.
        if let Some((other, _)) = urls.find(|(_, other)| *other != url) {
            let why = format!(
                "{name} and {other} name different base URLs, and the witness has one upstream \
                 for {format}; unset the one that the program does not read"
            );
            return Err((Cause::WitnessUnavailable, why));
        }
        found.insert(format, url.into());
    }
    for &format in WireFormat::VARIANTS.iter().filter(|it| it.is_cloud() && !given.contains_key(it))
    {
        found.extend(cloud_upstream(place, format).map(|url| (format, url)));
    }
    Ok(found)
}

/// Where the clients of one cloud would go, if the environment tells. One that is switched on comes
/// first, and then one that is given a base URL.
fn cloud_upstream(place: Surroundings, format: WireFormat) -> Option<String> {
    let lookup = &|name: &str| place.for_clouds(&|name| place.variable(name).map(Into::into), name);
    let clients = vendors::cloud_clients(format);
    let is_on = |client: &CloudClient| client.switched_on(lookup).is_some();
    let given = clients.clone().filter(|client| client.given_by(lookup).is_some());
    // A region or a location alone is a sign of its use. Code Assist has neither, and one client.
    let usual = clients.clone().filter(|_| format != WireFormat::CodeAssist);
    clients.filter(is_on).chain(given).chain(usual).find_map(|client| client.upstream(lookup))
}

/// Refuses a base URL that only a project's `.env` gives. Nothing tells whether the program reads
/// that file, and either guess could send a key to a host that it is not for.
fn refuse_dotenv(
    place: Surroundings,
    format: WireFormat,
    names: &[&str],
) -> Result<(), SetupError> {
    if names.iter().any(|name| place.variable(name).is_some()) {
        return Ok(());
    }
    let directories = place.project().into_iter().filter(|it| Some(*it) != place.home);
    for file in directories.flat_map(|it| [".env", ".gemini/.env"].map(|name| it.join(name))) {
        let text = open_regular(&file).and_then(io::read_to_string).unwrap_or_default();
        let set = text.lines().filter_map(|line| line.split_once('='));
        let set = set.filter(|(_, value)| value.contains("://"));
        let mut set = set.map(|(name, _)| name.trim().trim_start_matches("export "));
        if let Some(name) = set.find(|name| names.contains(name)) {
            let why = format!(
                "{file} sets {name}, and the program may or may not read it; export {name} with \
                 the URL that is meant for {format}"
            );
            return Err((Cause::WitnessUnavailable, why));
        }
    }
    Ok(())
}

/// The wire format of Copilot CLI's provider, if the user has given it one.
fn copilot_format(place: Surroundings) -> Option<WireFormat> {
    let (url, kind) = COPILOT_PROVIDER;
    place.variable(url)?;
    Some(match place.variable(kind) {
        Some("anthropic") => WireFormat::Anthropic,
        _ => WireFormat::OpenAi,
    })
}
