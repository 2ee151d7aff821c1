//! Which wire format each of OpenCode's providers speaks, and how it is sent to the witness.

use serde_json::{Value, json};

use crate::{
    agents::{
        drivers::{LaunchContext, SetupError, tied_elsewhere, unservable},
        settings::{Settings, merge},
    },
    model::WireFormat,
};

/// The providers that it knows without being told, and their keys.
pub(super) const VENDORS: [(&str, &str); 3] = [
    ("anthropic", "ANTHROPIC_API_KEY"),
    ("openai", "OPENAI_API_KEY"),
    ("google", "GOOGLE_GENERATIVE_AI_API_KEY"),
];

/// Points the providers of the step's model and of its helpers at the witness.
pub(super) fn redirect(case: &LaunchContext, config: &mut Value) -> Result<(), SetupError> {
    let default = case.settings.get(&["model"]).map(|model| model.value);
    let model = case
        .model()
        .or(default.as_deref())
        .filter(|model| model.contains('/'))
        .ok_or_else(|| {
            unservable(
                "the witness must know opencode's provider; set `model` to PROVIDER/MODEL".into(),
            )
        })?;
    let helpers = case.invocation.role.helpers.models.iter().map(|helper| &*helper.raw);
    for (id, _) in [model].into_iter().chain(helpers).filter_map(|model| model.split_once('/')) {
        let url = endpoint(case, id)?;
        merge(config, &json!({ "provider": { id: { "options": { "baseURL": url } } } }));
    }
    Ok(())
}

fn endpoint(case: &LaunchContext, provider: &str) -> Result<String, SetupError> {
    let settings = case.settings;
    let is_vendor = VENDORS.iter().any(|(id, _)| *id == provider);
    let url = settings.get(&["provider", provider, "options", "baseURL"]).map(|url| {
        let name = url.value.strip_prefix("{env:").and_then(|rest| rest.strip_suffix('}'));
        name.and_then(|name| settings.variable(name)).unwrap_or(url)
    });
    let package = settings.get(&["provider", provider, "npm"]);
    let kind = package.as_ref().map_or(provider, |it| it.value.trim_start_matches("@ai-sdk/"));
    let (format, suffix) = match kind {
        "anthropic" => (WireFormat::Anthropic, "/v1"),
        "google" => (WireFormat::Gemini, "/v1beta"),
        _ if ["bedrock", "vertex", "azure", "copilot"].iter().any(|cloud| kind.contains(cloud)) => {
            return Err(unservable(format!(
                "provider `{provider}` is tied to its own host, and the witness cannot serve that; \
                 choose another, or remove `witness`"
            )));
        }
        _ => (WireFormat::OpenAi, ""),
    };
    if url.is_none() && !is_vendor {
        // Its key would go to a host that it was not made for.
        return Err(unservable(format!(
            "opencode's settings do not say where provider `{provider}` is; set \
             `provider.{provider}.options.baseURL` there to the same URL as `witness.{format}`"
        )));
    }
    let data = settings.place.directory("XDG_DATA_HOME", ".local/share");
    let logins = Settings::read(settings.place, data.map(|it| it.join("opencode/auth.json")));
    if let Some(login) = logins.get(&[provider, "type"]).filter(|login| login.value == "oauth") {
        return Err(tied_elsewhere(&login, "a subscription's host"));
    }
    // With no setting, the vendor's SDK reads its usual variable.
    let variable =
        settings.variable(format.base_url_variable()).filter(|_| format != WireFormat::Gemini);
    case.endpoint(format, suffix, url.or(variable))
}
