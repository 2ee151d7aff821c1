//! Codex. Flags and `-c` beat every settings file.

use std::path::Path;

use super::{Driver, Facts, LaunchContext, SetupError, Start, tied_elsewhere, unservable};
use crate::{
    agents::{
        probe::Probe,
        settings::{Override, Place, Settings},
    },
    model::WireFormat,
    plan::Mode,
};

pub(super) struct Codex;

/// The only host that takes a ChatGPT login.
const CHATGPT: &str = "https://chatgpt.com/backend-api/codex";
const BUILT_IN: &str = "openai";
const KEY: &str = "CODEX_API_KEY";

impl Driver for Codex {
    /// A project's file is left out, since Codex takes no provider from it.
    fn settings<'a>(&self, place: Place<'a>) -> Settings<'a> {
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

    fn upstream(&self, settings: &Settings) -> Option<(WireFormat, String)> {
        // Only Codex itself knows whether its login is a key or a subscription.
        let has_key = provider(settings).is_none() && settings.variable(KEY).is_some();
        let named = base_urls(settings).into_iter().next().map(|url| url.value);
        Some((
            WireFormat::OpenAi,
            named.or_else(|| has_key.then(|| "https://api.openai.com/v1".into()))?,
        ))
    }

    fn examine(
        &self,
        case: &LaunchContext,
        program: &Path,
        probe: &Probe,
    ) -> Result<Facts, SetupError> {
        let upstream = case.policy.witness.get(&WireFormat::OpenAi);
        let needs_key = upstream.filter(|url| url.trim_end_matches('/') != CHATGPT);
        let settings = case.settings;
        if let Some(upstream) = needs_key
            && uses_login(settings)
            && settings.variable(KEY).is_none()
            && base_urls(settings).is_empty()
            && probe
                .ask(program, &["login", "status"], &[])
                .is_ok_and(|said| said.contains("ChatGPT"))
        {
            return Err(unservable(format!(
                "codex is logged in with ChatGPT, which is tied to {CHATGPT}, but `witness.openai` \
                 is {upstream}; make that the upstream, or set {KEY}"
            )));
        }
        Ok(Facts { version: probe.version(program).ok() })
    }

    fn arrange(&self, case: &LaunchContext) -> Result<Start, SetupError> {
        let mut start = Start::new(case, &["exec", "--json", "--skip-git-repo-check"]);
        let sandbox = if case.writes() { "workspace-write" } else { "read-only" };
        start.pass(&["--sandbox", sandbox, "-c", "approval_policy=never"]);
        if case.pin().is_some() {
            // A subagent can ask for any model, and nothing in the stream would say so.
            // The `multi_agent` feature does not switch them off on the newer models.
            start.pass(&["-c", "agents.enabled=false"]);
        }
        if case.invocation.role.claimed {
            // Memories are written by a model of its own choice.
            start.pass(&["-c", "features.memories=false"]);
        }
        if case.policy.mode() == Some(Mode::Strict) {
            // A request that offers the provider's own search has no worst case to reserve.
            start.pass(&["-c", "web_search=disabled"]);
        }
        if case.is_witnessed() {
            for setting in redirection(case)? {
                start.pass(&["-c", &setting]);
            }
        }
        if let Some(agent) = &case.invocation.agent {
            start.instruct(case, agent, &[]);
        }
        start.option("--model", case.model());
        let effort = case.effort().map(|effort| format!("model_reasoning_effort={effort}"));
        start.option("-c", effort.as_deref());
        Ok(start)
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
        None => [settings.get(&["openai_base_url"]), settings.variable("OPENAI_BASE_URL")]
            .into_iter()
            .flatten()
            .collect(),
    }
}

/// The settings that send it to the witness, over HTTP and with the credential that it has.
fn redirection(case: &LaunchContext) -> Result<Vec<String>, SetupError> {
    let chosen = provider(case.settings);
    let urls = base_urls(case.settings);
    if let Some(id) = &chosen {
        let signs = case.settings.get(&["model_providers", &id.value, "aws"]).is_some();
        // `-c` has no way to quote a dot in a key.
        if urls.is_empty() || signs || id.value.contains('.') {
            return Err(tied_elsewhere(id, "a host of that provider's own"));
        }
    }
    let url = toml::Value::from(case.endpoint(WireFormat::OpenAi, "", urls)?);
    Ok(match chosen.map(|id| id.value) {
        Some(id) => vec![
            format!("model_provider={}", toml::Value::from(&*id)),
            format!("model_providers.{id}.base_url={url}"),
            format!("model_providers.{id}.supports_websockets=false"),
        ],
        // The built-in provider cannot be changed, so this is its twin.
        None => vec![
            "model_provider=modelgov".into(),
            format!(
                "model_providers.modelgov={{name=\"OpenAI\",base_url={url},wire_api=\"responses\",\
                 requires_openai_auth=true}}"
            ),
        ],
    })
}
