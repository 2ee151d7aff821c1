//! OpenCode under `exec`, where a person can switch providers at any time.

use std::collections::BTreeMap;

use serde_json::json;

use super::{inherited, pin_agents, providers};
use crate::{
    agents::{
        drivers::{LaunchContext, LaunchRecipe, SetupError, attach::flag_values},
        settings::merge,
    },
    model::{Name, WireFormat},
    vendors::{
        self,
        settings::opencode::{CONTENT, VENDORS},
    },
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
    if let Some(model) = planned_start(context) {
        config["model"] = json!(model);
        if context.invocation.role.further_models.is_empty() && context.pin().is_some() {
            pin_agents(context, &model, start, &mut config);
        }
    }
    if let Some(effort) = context.effort() {
        // It asks for a title at the lowest effort, and does not mark that as a side call.
        merge(&mut config, &json!({ "agent": { "title": { "disable": true } } }));
        if let Some(model) = model_argument(context).filter(|_| context.model().is_none()) {
            let primary = json!({ "model": model, "variant": effort });
            merge(&mut config, &json!({ "agent": { "build": primary, "plan": primary } }));
        }
    }
    start.set(CONTENT, &config.to_string());
    Ok(())
}

fn model_argument<'a>(context: &LaunchContext<'a>) -> Option<&'a str> {
    flag_values(&context.invocation.args, &["-m", "--model"]).pop().map(|(.., model)| model)
}

/// The first planned model as OpenCode names one, `PROVIDER/MODEL`, unless it starts on another.
fn planned_start(context: &LaunchContext) -> Option<String> {
    let (planned, raw) = (context.invocation.role.model.as_ref()?, context.model()?);
    let is_planned = |model: &String| planned.covers(context.policy.declared(&Name::new(model)));
    if let Some(given) = model_argument(context) {
        return Some(given.into()).filter(is_planned);
    } else if raw.contains('/') {
        return Some(raw.into());
    }
    let configured = context.settings.get(&["model"]).map(|model| model.value.to_string());
    // It knows no family by name, and a model by the maker that serves it.
    let at_its_maker = || {
        let maker = vendors::list_price(planned).filter(|_| !planned.leaves_version_open())?.maker;
        VENDORS.iter().any(|(id, _)| *id == maker).then(|| format!("{maker}/{raw}"))
    };
    configured.filter(is_planned).or_else(at_its_maker)
}

/// The provider that it will start on, if anything says.
fn chosen(context: &LaunchContext) -> Option<String> {
    let configured = context.settings.get(&["model"]).map(|model| model.value);
    let planned = planned_start(context);
    let models = [model_argument(context), planned.as_deref(), configured.as_deref()];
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
