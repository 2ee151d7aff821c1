//! Which wire format each of OpenCode's providers speaks, and how it is sent to the witness.

use serde_json::{Value, json};

use crate::{
    agents::{
        drivers::{LaunchContext, SetupError, host_of, tied_elsewhere, witness_cannot_serve},
        settings::{Override, Settings, merge},
    },
    model::WireFormat,
    vendors::settings::opencode::{CLOUDS, VENDORS},
};

/// Points the providers of the step's model and of its helpers at the witness.
pub(super) fn redirect(context: &LaunchContext, config: &mut Value) -> Result<(), SetupError> {
    let model = full_model(context).ok_or_else(|| {
        witness_cannot_serve(
            "the witness must know opencode's provider; set `model` to PROVIDER/MODEL".into(),
        )
    })?;
    let helpers = context.invocation.role.helpers.models.iter().map(|helper| &*helper.raw);
    for (id, _) in [&*model].into_iter().chain(helpers).filter_map(|model| model.split_once('/')) {
        let url = endpoint(context, id)?;
        merge(config, &json!({ "provider": { id: { "options": { "baseURL": url } } } }));
    }
    Ok(())
}

/// The host of the provider of the step's model.
pub(super) fn host(context: &LaunchContext) -> Option<String> {
    let model = full_model(context)?;
    let provider = Provider { id: model.split_once('/')?.0, settings: context.settings };
    // A subscription's plugin sends requests where it likes.
    let (format, _) = provider.format().filter(|_| provider.subscription().is_none())?;
    match provider.base_url(format) {
        Some(url) => host_of(&url.value),
        None => host_of(format.default_upstream()).filter(|_| provider.is_vendor()),
    }
}

/// The entry of `witness` that would serve the provider of `model`.
pub(super) fn upstream(settings: &Settings, model: &str) -> Option<(WireFormat, String)> {
    let provider = Provider { id: model.split_once('/')?.0, settings };
    let (format, suffix) = provider.format().filter(|_| provider.subscription().is_none())?;
    let url = match provider.base_url(format) {
        Some(url) => url.value.trim_end_matches('/').strip_suffix(suffix)?.into(),
        None => provider.is_vendor().then(|| format.default_upstream().into())?,
    };
    Some((format, url))
}

/// The step's model as `PROVIDER/MODEL`.
fn full_model(context: &LaunchContext) -> Option<String> {
    let default = || context.settings.get(&["model"]).map(|model| model.value);
    context.model().map(String::from).or_else(default).filter(|model| model.contains('/'))
}

pub(super) fn endpoint(context: &LaunchContext, id: &str) -> Result<String, SetupError> {
    let provider = Provider { id, settings: context.settings };
    let (format, suffix) = provider.format().ok_or_else(|| {
        witness_cannot_serve(format!(
            "provider `{id}` is tied to its own host, and the witness cannot serve that; \
             choose another, or remove `witness`"
        ))
    })?;
    let url = provider.base_url(format);
    if url.is_none() && !provider.is_vendor() {
        // Its key would go to a host that it was not made for.
        return Err(witness_cannot_serve(format!(
            "opencode's settings do not say where provider `{id}` is; set \
             `provider.{id}.options.baseURL` there to the same URL as `witness.{format}`"
        )));
    }
    if let Some(login) = provider.subscription() {
        return Err(tied_elsewhere(&login, "a subscription's host"));
    }
    context.endpoint(format, suffix, url)
}

/// One provider, as OpenCode's settings describe it.
struct Provider<'a> {
    id: &'a str,
    settings: &'a Settings<'a>,
}

impl Provider<'_> {
    fn is_vendor(&self) -> bool {
        VENDORS.iter().any(|(id, _)| *id == self.id)
    }

    /// Its wire format, and what its client expects at the end of a base URL. A cloud has neither.
    fn format(&self) -> Option<(WireFormat, &'static str)> {
        let package = self.settings.get(&["provider", self.id, "npm"]);
        match package.as_ref().map_or(self.id, |it| it.value.trim_start_matches("@ai-sdk/")) {
            "anthropic" => Some((WireFormat::Anthropic, "/v1")),
            "google" => Some((WireFormat::Gemini, "/v1beta")),
            kind if CLOUDS.iter().any(|cloud| kind.contains(cloud)) => None,
            _ => Some((WireFormat::OpenAi, "")),
        }
    }

    fn base_url(&self, format: WireFormat) -> Option<Override> {
        let settings = self.settings;
        match settings.get(&["provider", self.id, "options", "baseURL"]) {
            Some(url) => {
                let name = url.value.strip_prefix("{env:").and_then(|rest| rest.strip_suffix('}'));
                name.and_then(|name| settings.variable(name)).or(Some(url))
            }
            // With no setting, the vendor's SDK reads its usual variable.
            None if self.is_vendor() && format != WireFormat::Gemini => {
                settings.variable(format.base_url_variable())
            }
            None => None,
        }
    }

    fn subscription(&self) -> Option<Override> {
        let place = self.settings.place;
        let data = place.directory("XDG_DATA_HOME", ".local/share");
        let logins = Settings::read(place, data.map(|it| it.join("opencode/auth.json")));
        logins.get(&[self.id, "type"]).filter(|login| login.value == "oauth")
    }
}
