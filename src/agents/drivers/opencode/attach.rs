//! OpenCode under `exec`, where a person can switch providers at any time.

use std::collections::BTreeMap;

use serde_json::json;

use super::{inherited, pin_agents, providers};
use crate::{
    agents::{
        drivers::{LaunchContext, LaunchRecipe, SetupError, attach::flag_values},
        settings::merge,
    },
    model::WireFormat,
    vendors::settings::opencode::{CONTENT, VENDORS},
};

/// The base URL of the first provider of each wire format.
pub fn upstreams(context: &LaunchContext) -> BTreeMap<WireFormat, String> {
    let all = candidates(context).into_iter().rev();
    all.filter_map(|id| upstream(context, &id)).collect()
}

/// Sends every provider that the witness can serve to it, and switches off the rest.
pub fn point(context: &LaunchContext, start: &mut LaunchRecipe) -> Result<(), SetupError> {
    let (mut config, upstreams, chosen) = (inherited(context), upstreams(context), chosen(context));
    let mut served = Vec::new();
    for id in candidates(context) {
        let upstream = upstream(context, &id);
        let is_served = upstream.is_some_and(|(format, url)| upstreams.get(&format) == Some(&url));
        if is_served || chosen.as_ref() == Some(&id) {
            let url = providers::endpoint(context, &id)?;
            merge(&mut config, &json!({ "provider": { &id: { "options": { "baseURL": url } } } }));
            served.push(id);
        }
    }
    if chosen.is_none() {
        start.notices.push(format!(
            "opencode can use only the providers behind the witness: {}",
            served.join(", ")
        ));
    }
    config["enabled_providers"] = json!(served);
    if let Some(model) = context.model().filter(|model| model.contains('/')) {
        config["model"] = json!(model);
        if context.invocation.role.further_models.is_empty() && !names_model(context) {
            pin_agents(context, start, &mut config);
        }
    }
    start.set(CONTENT, &config.to_string());
    Ok(())
}

fn model_argument<'a>(context: &LaunchContext<'a>) -> Option<&'a str> {
    flag_values(&context.invocation.args, &["-m", "--model"]).pop().map(|(.., model)| model)
}

/// Whether its arguments name another model than the plan's.
fn names_model(context: &LaunchContext) -> bool {
    model_argument(context).is_some_and(|model| Some(model) != context.model())
}

/// The provider that it will start on, if anything says.
fn chosen(context: &LaunchContext) -> Option<String> {
    let configured = context.settings.get(&["model"]).map(|model| model.value);
    let models = [model_argument(context), context.model(), configured.as_deref()];
    models.into_iter().flatten().find_map(|model| Some(model.split_once('/')?.0.into()))
}

/// The providers that the user has not switched off, the likeliest first.
fn candidates(context: &LaunchContext) -> Vec<String> {
    let configured = context.settings.keys(&["provider"]);
    let all = chosen(context).into_iter().chain(configured).chain(VENDORS.map(|(id, _)| id.into()));
    let enabled = context.settings.all(&["enabled_providers"]).pop();
    let enabled = enabled.and_then(|(_, ids)| ids.as_array());
    let all = all.filter(|id: &String| enabled.is_none_or(|ids| ids.contains(&json!(id))));
    all.collect::<indexmap::IndexSet<_>>().into_iter().collect()
}

fn upstream(context: &LaunchContext, provider: &str) -> Option<(WireFormat, String)> {
    providers::upstream(context.settings, &format!("{provider}/"))
}
