//! Codex. Flags and `-c` beat every settings file.

use std::path::Path;

use super::{
    Driver, LaunchContext, LaunchRecipe, NetworkSettings, ProgramFacts, SetupError, host_of,
    tied_elsewhere, witness_cannot_serve,
};
use crate::{
    agents::{
        probe::Probe,
        settings::{Override, Settings, Surroundings},
    },
    model::{Service, WireFormat},
    vendors::{
        CHATGPT_UPSTREAM as CHATGPT, CloudClient, OPENAI_ON_AZURE, OPENAI_ON_BEDROCK,
        OPENAI_ON_MANTLE, aws, is_azure_host,
        settings::codex::{BASE_URL, BUILT_IN, KEY, ON_BEDROCK, ON_MANTLE},
    },
};

pub(super) struct Codex;

impl Driver for Codex {
    /// A project's file is left out, since Codex takes no provider from it.
    fn settings<'a>(&self, place: Surroundings<'a>) -> Settings<'a> {
        let user = place.directory("CODEX_HOME", ".codex").map(|it| it.join("config.toml"));
        Settings::read(place, ["/etc/codex/config.toml".into()].into_iter().chain(user))
    }

    fn overrides(&self, settings: &Settings) -> Vec<Override> {
        let others = [&["model_provider"][..], &["agents", "default_subagent_model"]];
        others
            .into_iter()
            .filter_map(|path| settings.get(path))
            .chain(base_urls(settings))
            .collect()
    }

    fn credential(&self, settings: &Settings) -> String {
        match provider(settings) {
            Some(id) if !uses_login(settings) => {
                settings.get(&["model_providers", &id.value, "env_key"]).map_or_else(
                    || format!("whatever provider `{}` is set up with", id.shown()),
                    |key| key.shown(),
                )
            }
            _ => match settings.variable(KEY) {
                Some(key) => {
                    format!("{KEY}, not with a subscription; to use your login, {}", key.remedy())
                }
                None => "its own login".into(),
            },
        }
    }

    fn key_variables(&self, settings: &Settings) -> Vec<String> {
        let named = |id: String| Some(settings.get(&["model_providers", &id, "env_key"])?.value);
        settings.keys(&["model_providers"]).into_iter().filter_map(named).collect()
    }

    fn upstream(&self, settings: &Settings) -> Option<(WireFormat, String)> {
        if let Some(client) = cloud(settings) {
            return Some((client.format, client.upstream(&lookup(settings, client))?));
        }
        // Only Codex itself knows whether its login is a key or a subscription.
        let has_key = provider(settings).is_none() && settings.variable(KEY).is_some();
        let named = base_urls(settings).into_iter().next().map(|url| url.value);
        let own = has_key.then(|| WireFormat::OpenAi.default_upstream().into());
        Some((WireFormat::OpenAi, named.or(own)?))
    }

    fn host(&self, context: &LaunchContext) -> Option<String> {
        // Only older releases read that variable.
        let by_variable = base_urls(context.settings).first().is_some_and(|it| it.name == BASE_URL);
        if by_variable || context.passes_any(&["--remote", "--cloud", "--ignore-user-config"]) {
            return None;
        }
        let named = self.upstream(context.settings).map(|(_, url)| url);
        host_of(named.as_deref().or(context.facts.login_url)?)
    }

    fn network_settings(&self, settings: &Settings) -> Option<NetworkSettings> {
        let profile = aws_setting(settings, "profile")?.value;
        Some((WireFormat::Bedrock, [(aws::PROFILE.into(), profile.into())].into()))
    }

    fn probe_program(
        &self,
        context: &LaunchContext,
        program: &Path,
        probe: &Probe,
    ) -> Result<ProgramFacts, SetupError> {
        let upstream = context.policy.witness.get(&WireFormat::OpenAi);
        let needs_key = upstream.filter(|url| url.trim_end_matches('/') != CHATGPT);
        let settings = context.settings;
        let login_decides = uses_login(settings)
            && settings.variable(KEY).is_none()
            && base_urls(settings).is_empty();
        let login_url = login_decides.then(|| login_url(program, probe)).flatten();
        if let Some(upstream) = needs_key.filter(|_| login_url == Some(CHATGPT)) {
            return Err(witness_cannot_serve(format!(
                "codex is logged in with ChatGPT, which is tied to {CHATGPT}, but `witness.openai` \
                 is {upstream}; make that the upstream, or set {KEY}"
            )));
        }
        Ok(ProgramFacts { version: probe.version(program).ok(), login_url })
    }

    fn recipe(&self, context: &LaunchContext) -> Result<LaunchRecipe, SetupError> {
        let mut start = LaunchRecipe::new(context, &["exec", "--json", "--skip-git-repo-check"]);
        let sandbox = if context.writes() { "workspace-write" } else { "read-only" };
        start.pass(&["--sandbox", sandbox, "-c", "approval_policy=never"]);
        if context.pin().is_some() {
            // A subagent can ask for any model, and nothing in the stream would say so.
            // The `multi_agent` feature does not switch them off on the newer models.
            start.pass(&["-c", "agents.enabled=false"]);
        }
        if context.invocation.role.claimed {
            // Memories are written by a model of its own choice.
            start.pass(&["-c", "features.memories=false"]);
        }
        if context.is_strict() {
            start.pass(&["-c", "web_search=disabled", "-c", "features.image_generation=false"]);
            start.note_unbounded(context, "web search and image generation");
        }
        start.service = service(context);
        if context.is_witnessed() {
            for setting in redirection(context)? {
                start.pass(&["-c", &setting]);
            }
        }
        if let Some(agent) = &context.invocation.agent {
            start.instruct(context, agent, &[]);
        }
        start.option("--model", context.model());
        let effort = context.effort().map(|effort| format!("model_reasoning_effort={effort}"));
        start.option("-c", effort.as_deref());
        Ok(start)
    }
}

/// The base URL that its stored login is for.
pub(super) fn login_url(program: &Path, probe: &Probe) -> Option<&'static str> {
    let said = probe.ask(program, &["login", "status"], &[]).ok()?;
    let logins = [("ChatGPT", CHATGPT), ("an API key", WireFormat::OpenAi.default_upstream())];
    logins.into_iter().find_map(|(words, url)| said.contains(words).then_some(url))
}

/// The tier that the step's `args` or its settings ask for.
fn service(context: &LaunchContext) -> Service {
    let mut in_args =
        context.invocation.args.iter().filter_map(|it| it.split_once("service_tier="));
    let tier = in_args.next_back().map(|(_, tier)| tier.trim_matches(['"', '\'']).to_owned());
    let tier = tier.or_else(|| Some(context.settings.get(&["service_tier"])?.value));
    match tier.as_deref() {
        None | Some("auto" | "default") => Service::Standard,
        Some("fast" | "priority") => Service::Priority,
        Some("flex") => Service::Discounted,
        Some(_) => Service::Other,
    }
}

/// The provider that the user chose in place of OpenAI's own.
fn provider(settings: &Settings) -> Option<Override> {
    settings.get(&["model_provider"]).filter(|id| id.value != BUILT_IN)
}

fn uses_login(settings: &Settings) -> bool {
    provider(settings).is_none_or(|id| {
        let field = |name| settings.get(&["model_providers", &id.value, name]);
        field("env_key").is_none() && field("requires_openai_auth").is_some_and(|it| it.is_on())
    })
}

fn base_urls(settings: &Settings) -> Vec<Override> {
    match provider(settings) {
        Some(id) => Vec::from_iter(settings.get(&["model_providers", &id.value, "base_url"])),
        None => [settings.get(&["openai_base_url"]), settings.variable(BASE_URL)]
            .into_iter()
            .flatten()
            .collect(),
    }
}

/// The cloud that its provider is known to be.
fn cloud(settings: &Settings) -> Option<CloudClient> {
    match &*provider(settings)?.value {
        ON_MANTLE => Some(OPENAI_ON_MANTLE),
        ON_BEDROCK => Some(OPENAI_ON_BEDROCK),
        _ if aws_setting(settings, "region").is_some() => Some(OPENAI_ON_MANTLE),
        _ => is_azure_host(&host_of(&base_urls(settings).pop()?.value)?).then_some(OPENAI_ON_AZURE),
    }
}

fn aws_setting(settings: &Settings, name: &str) -> Option<Override> {
    settings.get(&["model_providers", &provider(settings)?.value, "aws", name])
}

/// Its provider's settings, under the names of the variables that `client`'s SDK would read.
fn lookup(settings: &Settings, client: CloudClient) -> impl Fn(&str) -> Option<String> {
    let own = move |name: &str| match name {
        _ if name == client.url_variable => base_urls(settings).pop(),
        aws::REGION => aws_setting(settings, "region").or(settings.variable(name)),
        aws::PROFILE => aws_setting(settings, "profile").or(settings.variable(name)),
        _ => settings.variable(name),
    };
    move |name| settings.place.for_clouds(&|name| Some(own(name)?.value), name)
}

/// The witness's URL for the provider `id`.
fn provider_endpoint(context: &LaunchContext, id: &Override) -> Result<String, SetupError> {
    let settings = context.settings;
    let declares = |format| context.policy.witness.contains_key(&format);
    let given = base_urls(settings).pop();
    let client = match cloud(settings) {
        // Azure's `/openai/v1` is OpenAI's own API, so either key of `witness` can name it.
        Some(client) if client.format == WireFormat::Bedrock => Some(client),
        _ if !declares(WireFormat::Azure) && declares(WireFormat::OpenAi) => None,
        Some(client) => Some(client),
        None => Some(OPENAI_ON_AZURE).filter(|&client| {
            let upstream = context.policy.witness.get(&client.format);
            upstream.and_then(|it| client.is_given(it, &lookup(settings, client))) == Some(true)
        }),
    };
    if let Some(export) = aws_setting(settings, "credential_export") {
        let export = Override { value: "set".into(), ..export };
        return Err(tied_elsewhere(&export, "credentials that only it can get"));
    }
    let signs = settings.get(&["model_providers", &id.value, "aws"]).is_some();
    match client {
        // `-c` has no way to quote a dot in a key.
        _ if id.value.contains('.') => Err(tied_elsewhere(id, "a provider that no flag can name")),
        Some(client) => context.cloud_endpoint((id, client), given, &lookup(settings, client)),
        None if given.is_none() || signs => {
            Err(tied_elsewhere(id, "a host of that provider's own"))
        }
        None => context.endpoint(WireFormat::OpenAi, "", given),
    }
}

/// As [`redirection`], but the provider keeps its name: `codex resume` lists only the sessions of
/// the present one. The built-in provider then tries a WebSocket first, which the witness declines.
pub(super) fn redirection_in_place(context: &LaunchContext) -> Result<Vec<String>, SetupError> {
    if provider(context.settings).is_some() {
        return redirection(context);
    }
    let url = context.endpoint(WireFormat::OpenAi, "", base_urls(context.settings))?;
    Ok(vec![format!("openai_base_url={}", toml::Value::from(url))])
}

/// The settings that send it to the witness, over HTTP and with the credential that it has.
pub(super) fn redirection(context: &LaunchContext) -> Result<Vec<String>, SetupError> {
    let Some(chosen) = provider(context.settings) else {
        let url = context.endpoint(WireFormat::OpenAi, "", base_urls(context.settings))?;
        // The built-in provider cannot be changed, so this is its twin.
        return Ok(vec![
            "model_provider=modelgov".into(),
            format!(
                "model_providers.modelgov={{name=\"OpenAI\",base_url={},wire_api=\"responses\",\
                 requires_openai_auth=true}}",
                toml::Value::from(url)
            ),
        ]);
    };
    let (id, url) = (&*chosen.value, toml::Value::from(provider_endpoint(context, &chosen)?));
    let mut settings = vec![
        format!("model_provider={}", toml::Value::from(id)),
        format!("model_providers.{id}.base_url={url}"),
    ];
    // Those for Bedrock use no WebSocket, and refuse the setting.
    if ![ON_MANTLE, ON_BEDROCK].contains(&id) {
        settings.push(format!("model_providers.{id}.supports_websockets=false"));
    }
    Ok(settings)
}
