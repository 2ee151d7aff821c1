//! OpenCode 1 and 2. `OPENCODE_CONFIG_CONTENT` beats every settings file, so the plan goes there.

pub(super) mod attach;
mod plugin;
mod providers;

use std::{collections::BTreeSet, path::Path};

use camino::Utf8PathBuf;
use providers::redirect;
use serde_json::{Value, json};

use super::{Driver, LaunchContext, LaunchRecipe, ProgramFacts, SetupError};
use crate::{
    agents::{
        probe::Probe,
        settings::{Override, Settings, Surroundings, merge},
    },
    model::{Cause, Tool, WireFormat},
    plan::Agent,
    vendors::settings::opencode::{BUILT_IN_AGENTS, CONTENT, NO_PROJECT, PERMISSION, VENDORS},
};

pub(super) struct OpenCode;

impl Driver for OpenCode {
    fn settings<'a>(&self, place: Surroundings<'a>) -> Settings<'a> {
        let both = |directory: Utf8PathBuf| {
            ["opencode.json", "opencode.jsonc"].map(|it| directory.join(it))
        };
        let named = place.variable("OPENCODE_CONFIG").map(|path| place.workdir.join(path));
        let mut directories = directories(place);
        let global = directories.next().into_iter().flat_map(both);
        let project = place.project().into_iter().map(Into::into).chain(directories).flat_map(both);
        let mut settings = Settings::read(place, global.chain(named).chain(project));
        settings.add(CONTENT, place.variable(CONTENT).unwrap_or_default());
        settings
    }

    fn overrides(&self, settings: &Settings) -> Vec<Override> {
        let agents = settings.keys(&["agent"]).into_iter();
        let models = agents.filter_map(|name| settings.get(&["agent", &name, "model"]));
        let providers = settings.keys(&["provider"]).into_iter();
        let urls =
            providers.filter_map(|id| settings.get(&["provider", &id, "options", "baseURL"]));
        settings.get(&["small_model"]).into_iter().chain(models).chain(urls).collect()
    }

    fn credential(&self, settings: &Settings) -> String {
        let keys = VENDORS.into_iter().filter_map(|(_, key)| Some(settings.variable(key)?.name));
        match keys.collect::<Vec<_>>().join(" or ") {
            keys if keys.is_empty() => "its own login".into(),
            keys => format!("its own login for the model's provider, else {keys}"),
        }
    }

    /// That depends on each step's model.
    fn upstream(&self, _: &Settings) -> Option<(WireFormat, String)> {
        None
    }

    fn upstream_of(&self, settings: &Settings, model: &str) -> Option<(WireFormat, String)> {
        providers::upstream(settings, model)
    }

    fn host(&self, context: &LaunchContext) -> Option<String> {
        providers::host(context)
    }

    fn probe_program(
        &self,
        context: &LaunchContext,
        program: &Path,
        probe: &Probe,
    ) -> Result<ProgramFacts, SetupError> {
        let version = probe.version(program);
        if let (Err(why), true) =
            (&version, context.effort().is_some() || context.invocation.agent.is_some())
        {
            let why = format!("{why}, and OpenCode 1 and 2 take different flags; mend the install");
            return Err((Cause::ToolUnavailable, why));
        }
        let facts = ProgramFacts { version: version.ok(), ..ProgramFacts::default() };
        if let (Some(model), Some(effort), true) =
            (context.model(), context.effort(), is_first(&facts))
        {
            let listed = variants(context, model, program, probe).map_err(|why| {
                let why = format!("cannot tell whether {model} takes effort `{effort}`: {why}");
                (Cause::ModelUnavailable, why)
            })?;
            let levels = Vec::from_iter(listed.iter().map(String::as_str));
            if !levels.contains(&effort) {
                let (why, remedy) = context.invocation.lost_effort(&levels);
                return Err((Cause::ModelUnavailable, format!("{why}; {remedy}")));
            }
        }
        Ok(facts)
    }

    fn recipe(&self, context: &LaunchContext) -> Result<LaunchRecipe, SetupError> {
        // A title of ours saves the call that would make one.
        let mut start =
            LaunchRecipe::new(context, &["run", "--format", "json", "--title", "modelgov"]);
        let mut config = if context.writes() {
            inherited(context)
        } else {
            without_project(context, &mut start)
        };
        start.effort = start.effort.filter(|_| context.model().is_some());
        if let Some(agent) = &context.invocation.agent {
            hand_over(context, agent, &mut start, &mut config)?;
        }
        match (context.model(), context.effort()) {
            (Some(model), Some(effort)) if is_first(&context.facts) => {
                start.pass(&["--model", model, "--variant", effort])
            }
            (Some(model), Some(effort)) => start.pass(&["--model", &format!("{model}#{effort}")]),
            (model, _) => start.option("--model", model),
        }

        restrict(context, &mut start, &mut config);
        context.pin().inspect(|model| pin_agents(context, model, &mut start, &mut config));
        if context.is_witnessed() {
            redirect(context, &mut config)?;
        }
        if is_first(&context.facts) {
            // With nobody to ask, it denies; without this, a denial would also end its work.
            merge(&mut config, &json!({ "experimental": { "continue_loop_on_deny": true } }));
            plugin::add(context, &mut start, &mut config);
        }
        let mut content = config.to_string();
        if let Some(agent) = &context.invocation.agent {
            // It would expand `{env:NAME}` and `{file:PATH}` in the instructions.
            let instructions = json!(agent.instructions).to_string();
            content = content.replace(&instructions, &instructions.replace('{', r"\u007b"));
        }
        start.set(CONTENT, &content);
        Ok(start)
    }
}

/// The directories that hold settings and agents: the user's first.
fn directories(place: Surroundings) -> impl Iterator<Item = Utf8PathBuf> {
    let user = place.directory("XDG_CONFIG_HOME", ".config").map(|it| it.join("opencode"));
    let project = place.project().into_iter().chain(place.home).map(|it| it.join(".opencode"));
    let named = place.variable("OPENCODE_CONFIG_DIR").map(|path| place.workdir.join(path));
    user.into_iter().chain(project).chain(named)
}

fn is_first(facts: &ProgramFacts) -> bool {
    facts
        .version
        .as_ref()
        .is_none_or(|version| version.starts_with("0.") || version.starts_with("1."))
}

/// What `opencode models --verbose` lists as `model`'s variants.
fn variants(
    context: &LaunchContext,
    model: &str,
    program: &Path,
    probe: &Probe,
) -> Result<Vec<String>, String> {
    let mut start = LaunchRecipe::default();
    let config = without_project(context, &mut start);
    start.set(CONTENT, &config.to_string());
    // It exits in the middle of an npm install, and its lock would hold up the launch for a minute.
    probe.scratch().inspect(|directory| start.set("XDG_STATE_HOME", directory));
    let provider = model.split('/').next().unwrap_or_default();
    let listing =
        format!("\n{}", probe.ask(program, &["models", provider, "--verbose"], &start.env)?);
    let entry = listing.split_once(&format!("\n{model}\n")).and_then(|(_, rest)| {
        serde_json::Deserializer::from_str(rest).into_iter::<Value>().next()?.ok()
    });
    let entry = entry.ok_or("`opencode models` does not list it; correct its name")?;
    Ok(entry["variants"].as_object().into_iter().flat_map(|all| all.keys().cloned()).collect())
}

/// The user's own `OPENCODE_CONFIG_CONTENT`, which ours takes the place of.
fn inherited(context: &LaunchContext) -> Value {
    let own = context
        .settings
        .all(&[])
        .pop()
        .filter(|(origin, own)| *origin == CONTENT && own.is_object());
    own.map_or(json!({}), |(_, own)| own.clone())
}

/// Switches off the project's settings, whose plugins could write and which it rewrites itself,
/// and carries over the parts that say where requests go and what the agent may read.
fn without_project(context: &LaunchContext, start: &mut LaunchRecipe) -> Value {
    start.set(NO_PROJECT, "1");
    let project = context.settings.place.project();
    let mut config = json!({});
    for key in ["provider", "model", "permission", "enabled_providers", "disabled_providers"] {
        for (origin, value) in context.settings.all(&[key]) {
            if Path::new(origin).starts_with(project[0]) {
                merge(&mut config, &json!({ key: value }));
            }
        }
    }
    let guides = project.iter().map(|it| it.join("AGENTS.md")).filter(|it| it.is_file());
    config["instructions"] = guides.map(String::from).collect();
    merge(&mut config, &inherited(context));
    config
}

fn hand_over(
    context: &LaunchContext,
    agent: &Agent,
    start: &mut LaunchRecipe,
    config: &mut Value,
) -> Result<(), SetupError> {
    let is_first = is_first(&context.facts);
    let mode = agent.settings.get("mode").and_then(Value::as_str);
    // OpenCode 1 will not run as a subagent.
    let by_prompt = is_first && mode == Some("subagent");
    if let (Some(_), None, true) = (&agent.effort, context.model(), by_prompt || !is_first) {
        start.lose(context, agent, "variant", "it has no model to go with it");
    }
    if by_prompt {
        start.instruct(context, agent, &["mode"]);
        return Ok(());
    }
    let (name, same_model) =
        (&agent.name, context.model().filter(|&it| agent.model.as_deref() == Some(it)));
    if let (Some(variant), Some(model), None) = (&agent.effort, same_model, context.effort())
        && is_first
        && agent.native
    {
        return Err((
            Cause::ModelUnavailable,
            format!(
                "OpenCode 1 would bring back variant `{variant}` of agent `{name}`, whose model is \
                 also {model}; drop the step's `model`, or use an alias with an effort"
            ),
        ));
    }
    // With the project's settings off, it cannot find the project's agents.
    if !agent.native || !context.writes() {
        let mut fields = Value::from(agent.settings.clone());
        fields["description"] = json!(agent.description);
        fields["prompt"] = json!(agent.instructions);
        fields["mode"] = json!(mode.unwrap_or("all"));
        merge(config, &json!({ "agent": { name: fields } }));
    }
    start.run_as(agent);
    Ok(())
}

fn pin_agents(context: &LaunchContext, model: &str, start: &mut LaunchRecipe, config: &mut Value) {
    config["small_model"] = json!(model);
    let pinned = json!({ "model": model, "variant": context.effort().unwrap_or("default") });
    for name in agent_names(context) {
        let other = context.settings.get(&["agent", &name, "model"]).filter(|it| it.value != model);
        start.notices.extend(other.map(|other| context.overruled(&other)));
        merge(config, &json!({ "agent": { name: pinned } }));
    }
}

fn restrict(context: &LaunchContext, start: &mut LaunchRecipe, config: &mut Value) {
    let mut permission = permission(context);
    if cannot_count_subagents(context) {
        permission["task"] = json!("deny");
    }
    let own = context.settings.place.variable(PERMISSION).map(serde_json::from_str);
    let mut rules: Value = own.and_then(Result::ok).unwrap_or_default();
    merge(&mut rules, &permission);
    start.set(PERMISSION, &rules.to_string());
    // An agent's own permissions beat the general ones.
    if !context.writes() {
        for name in agent_names(context) {
            merge(config, &json!({ "agent": { name: { "permission": permission } } }));
        }
    }
}

/// Whether a subagent, which its totals leave out, would put a cap past keeping.
fn cannot_count_subagents(context: &LaunchContext) -> bool {
    let (policy, role) = (context.policy, &context.invocation.role);
    let is_priced = role.model.as_ref().is_some_and(|model| context.prices(model).next().is_some());
    let uncounted = policy.limits.tokens.is_some() && !context.is_witnessed()
        || context.has_dollar_cap() && !(context.is_witnessed() && is_priced);
    uncounted && !role.helpers.declared
}

fn permission(context: &LaunchContext) -> Value {
    if !context.writes() {
        // The last rule that matches wins, and a key that the user has set keeps its place, which
        // may be before a `*`. A key of our own comes after them all.
        return json!({ "edit": "deny", "bash": "deny", "edit*": "deny", "bash*": "deny" });
    }
    // The last rule that matches wins. Keys are sorted, and `*` comes before any command.
    let allowed = context.commands().flat_map(|command| [command.into(), format!("{command} *")]);
    let rules = [("*".into(), "deny")].into_iter().chain(allowed.map(|pattern| (pattern, "allow")));
    let mut permission = json!({ "bash": Value::from_iter(rules) });
    // Rules that keep it from some paths stand.
    if !context.settings.all(&["permission", "edit"]).iter().any(|(_, rules)| rules.is_object()) {
        permission["edit"] = json!("allow");
    }
    permission
}

/// Every agent that the step could start.
fn agent_names(context: &LaunchContext) -> BTreeSet<String> {
    let mut names = context.settings.keys(&["agent"]);
    names.extend(BUILT_IN_AGENTS.map(Into::into));
    let runs_as = context
        .invocation
        .agent
        .as_ref()
        .filter(|it| it.settings.get("mode") != Some(&json!("subagent")));
    names.extend(runs_as.map(|agent| agent.name.clone()));
    let folders = directories(context.settings.place);
    names.extend(folders.flat_map(|folder| Agent::names_under(&folder, Tool::OpenCode)));
    names
}
