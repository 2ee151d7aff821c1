//! Loads modelgov's plugin into OpenCode 1.

use serde_json::{Value, json};

use crate::{
    agents::drivers::{LaunchContext, LaunchRecipe},
    vendors::settings::opencode::CONTENT,
};

const PLUGIN: &str = include_str!("plugin.mjs");

/// With any plugin, OpenCode first waits for an npm install of its own, which it otherwise leaves
/// in the background. With no registry in reach, npm's retries would hold up each launch for minutes.
const QUICK_INSTALL: [(&str, &str); 2] =
    [("npm_config_fetch_retries", "0"), ("npm_config_fetch_timeout", "10000")];

/// Call this once every other variable but the settings themselves is set.
pub(super) fn add(context: &LaunchContext, start: &mut LaunchRecipe, config: &mut Value) {
    let place = context.settings.place;
    for (name, value) in QUICK_INSTALL {
        if place.variable(name).or(place.variable(&name.to_uppercase())).is_none() {
            start.set(name, value);
        }
    }
    let mut own = start.own_variables(|name| place.exact_variable(name));
    own.insert(CONTENT.into(), place.exact_variable(CONTENT));
    let path = context.scratch.join("modelgov.mjs");
    let in_url = |c: char| match c {
        '%' | '#' | '?' | ' ' | '{' | '\\' => format!("%{:02X}", u32::from(c)),
        _ => c.into(),
    };
    let mut plugins = config["plugin"].as_array().cloned().unwrap_or_default();
    plugins
        .push(json!(format!("file://{}", path.as_str().chars().map(in_url).collect::<String>())));
    config["plugin"] = plugins.into();
    start.files.push((path, format!("const OWN_VARIABLES = {};\n{PLUGIN}", json!(own))));
}
