//! OpenCode 1 and 2. `OPENCODE_CONFIG_CONTENT` beats every settings file, so the plan goes there.

mod plugin;
mod providers;

use std::{collections::BTreeSet, path::Path};

use camino::Utf8PathBuf;
use providers::{VENDORS, redirect};
use serde_json::{Value, json};

use super::{Driver, Facts, LaunchContext, SetupError, Start};
use crate::{
    agents::{
        probe::Probe,
        settings::{Override, Place, Settings, merge},
    },
    model::{Cause, Tool, WireFormat},
    plan::Agent,
};

pub(super) struct OpenCode;

const CONTENT: &str = "OPENCODE_CONFIG_CONTENT";
const PERMISSION: &str = "OPENCODE_PERMISSION";
const NO_PROJECT: &str = "OPENCODE_DISABLE_PROJECT_CONFIG";
const BUILT_IN_AGENTS: [&str; 7] =
    ["build", "plan", "general", "explore", "compaction", "title", "summary"];

impl Driver for OpenCode {
    fn settings<'a>(&self, place: Place<'a>) -> Settings<'a> {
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

    fn host(&self, case: &LaunchContext) -> Option<String> {
        providers::host(case)
    }

    fn examine(
        &self,
        case: &LaunchContext,
        program: &Path,
        probe: &Probe,
    ) -> Result<Facts, SetupError> {
        let version = probe.version(program);
        if let (Err(why), true) =
            (&version, case.effort().is_some() || case.invocation.agent.is_some())
        {
            let why = format!("{why}, and OpenCode 1 and 2 take different flags; mend the install");
            return Err((Cause::ToolUnavailable, why));
        }
        let facts = Facts { version: version.ok(), ..Facts::default() };
        if let (Some(model), Some(effort), true) = (case.model(), case.effort(), is_first(&facts)) {
            let listed = variants(case, model, program, probe).map_err(|why| {
                let why = format!("cannot tell whether {model} takes effort `{effort}`: {why}");
                (Cause::ModelUnavailable, why)
            })?;
            let levels = Vec::from_iter(listed.iter().map(String::as_str));
            if !levels.contains(&effort) {
                let (why, remedy) = case.invocation.lost_effort(&levels);
                return Err((Cause::ModelUnavailable, format!("{why}; {remedy}")));
            }
        }
        Ok(facts)
    }

    fn arrange(&self, case: &LaunchContext) -> Result<Start, SetupError> {
        // A title of ours saves the call that would make one.
        let mut start = Start::new(case, &["run", "--format", "json", "--title", "modelgov"]);
        let mut config =
            if case.writes() { inherited(case) } else { without_project(case, &mut start) };
        start.effort = start.effort.filter(|_| case.model().is_some());
        if let Some(agent) = &case.invocation.agent {
            hand_over(case, agent, &mut start, &mut config)?;
        }
        match (case.model(), case.effort()) {
            (Some(model), Some(effort)) if is_first(&case.facts) => {
                start.pass(&["--model", model, "--variant", effort])
            }
            (Some(model), Some(effort)) => start.pass(&["--model", &format!("{model}#{effort}")]),
            (model, _) => start.option("--model", model),
        }

        restrict(case, &mut start, &mut config);
        pin_agents(case, &mut start, &mut config);
        if case.is_witnessed() {
            redirect(case, &mut config)?;
        }
        if is_first(&case.facts) {
            // With nobody to ask, it denies; without this, a denial would also end its work.
            merge(&mut config, &json!({ "experimental": { "continue_loop_on_deny": true } }));
            plugin::add(case, &mut start, &mut config);
        }
        let mut content = config.to_string();
        if let Some(agent) = &case.invocation.agent {
            // It would expand `{env:NAME}` and `{file:PATH}` in the instructions.
            let instructions = json!(agent.instructions).to_string();
            content = content.replace(&instructions, &instructions.replace('{', r"\u007b"));
        }
        start.set(CONTENT, &content);
        Ok(start)
    }
}

/// The directories that hold settings and agents: the user's first.
fn directories(place: Place) -> impl Iterator<Item = Utf8PathBuf> {
    let user = place.directory("XDG_CONFIG_HOME", ".config").map(|it| it.join("opencode"));
    let project = place.project().into_iter().chain(place.home).map(|it| it.join(".opencode"));
    let named = place.variable("OPENCODE_CONFIG_DIR").map(|path| place.workdir.join(path));
    user.into_iter().chain(project).chain(named)
}

fn is_first(facts: &Facts) -> bool {
    facts
        .version
        .as_ref()
        .is_none_or(|version| version.starts_with("0.") || version.starts_with("1."))
}

/// What `opencode models --verbose` lists as `model`'s variants.
fn variants(
    case: &LaunchContext,
    model: &str,
    program: &Path,
    probe: &Probe,
) -> Result<Vec<String>, String> {
    let mut start = Start::default();
    let config = without_project(case, &mut start);
    start.set(CONTENT, &config.to_string());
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
fn inherited(case: &LaunchContext) -> Value {
    let own =
        case.settings.all(&[]).pop().filter(|(origin, own)| *origin == CONTENT && own.is_object());
    own.map_or(json!({}), |(_, own)| own.clone())
}

/// Switches off the project's settings, whose plugins could write and which it rewrites itself,
/// and carries over the parts that say where requests go and what the agent may read.
fn without_project(case: &LaunchContext, start: &mut Start) -> Value {
    start.set(NO_PROJECT, "1");
    let project = case.settings.place.project();
    let mut config = json!({});
    for key in ["provider", "model", "permission", "enabled_providers", "disabled_providers"] {
        for (origin, value) in case.settings.all(&[key]) {
            if Path::new(origin).starts_with(project[0]) {
                merge(&mut config, &json!({ key: value }));
            }
        }
    }
    let guides = project.iter().map(|it| it.join("AGENTS.md")).filter(|it| it.is_file());
    config["instructions"] = guides.map(String::from).collect();
    merge(&mut config, &inherited(case));
    config
}

fn hand_over(
    case: &LaunchContext,
    agent: &Agent,
    start: &mut Start,
    config: &mut Value,
) -> Result<(), SetupError> {
    let is_first = is_first(&case.facts);
    let mode = agent.settings.get("mode").and_then(Value::as_str);
    // OpenCode 1 will not run as a subagent.
    let by_prompt = is_first && mode == Some("subagent");
    if let (Some(_), None, true) = (&agent.effort, case.model(), by_prompt || !is_first) {
        start.lose(case, agent, "variant", "it has no model to go with it");
    }
    if by_prompt {
        start.instruct(case, agent, &["mode"]);
        return Ok(());
    }
    let (name, same_model) =
        (&agent.name, case.model().filter(|&it| agent.model.as_deref() == Some(it)));
    if let (Some(variant), Some(model), None) = (&agent.effort, same_model, case.effort())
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
    if !agent.native || !case.writes() {
        let mut fields = Value::from(agent.settings.clone());
        fields["description"] = json!(agent.description);
        fields["prompt"] = json!(agent.instructions);
        fields["mode"] = json!(mode.unwrap_or("all"));
        merge(config, &json!({ "agent": { name: fields } }));
    }
    start.run_as(agent);
    Ok(())
}

fn pin_agents(case: &LaunchContext, start: &mut Start, config: &mut Value) {
    let Some(model) = case.pin() else { return };
    config["small_model"] = json!(model);
    let pinned = json!({ "model": model, "variant": case.effort().unwrap_or("default") });
    for name in agent_names(case) {
        let other = case.settings.get(&["agent", &name, "model"]).filter(|it| it.value != model);
        start.notices.extend(other.map(|other| case.overruled(&other)));
        merge(config, &json!({ "agent": { name: pinned } }));
    }
}

fn restrict(case: &LaunchContext, start: &mut Start, config: &mut Value) {
    let mut permission = permission(case);
    if cannot_count_subagents(case) {
        permission["task"] = json!("deny");
    }
    let own = case.settings.place.variable(PERMISSION).map(serde_json::from_str);
    let mut rules: Value = own.and_then(Result::ok).unwrap_or_default();
    merge(&mut rules, &permission);
    start.set(PERMISSION, &rules.to_string());
    // An agent's own permissions beat the general ones.
    if !case.writes() {
        for name in agent_names(case) {
            merge(config, &json!({ "agent": { name: { "permission": permission } } }));
        }
    }
}

/// Whether a subagent, which its totals leave out, would put a cap past keeping.
fn cannot_count_subagents(case: &LaunchContext) -> bool {
    let (policy, role) = (case.policy, &case.invocation.role);
    let is_priced = role.model.as_ref().is_some_and(|model| case.prices(model).next().is_some());
    let uncounted = policy.limits.tokens.is_some() && !case.is_witnessed()
        || case.has_dollar_cap() && !(case.is_witnessed() && is_priced);
    uncounted && !role.helpers.declared
}

fn permission(case: &LaunchContext) -> Value {
    if !case.writes() {
        // The last rule that matches wins, and a key that the user has set keeps its place, which
        // may be before a `*`. A key of our own comes after them all.
        return json!({ "edit": "deny", "bash": "deny", "edit*": "deny", "bash*": "deny" });
    }
    // The last rule that matches wins. Keys are sorted, and `*` comes before any command.
    let allowed = case.commands().flat_map(|command| [command.into(), format!("{command} *")]);
    let rules = [("*".into(), "deny")].into_iter().chain(allowed.map(|pattern| (pattern, "allow")));
    let mut permission = json!({ "bash": Value::from_iter(rules) });
    // Rules that keep it from some paths stand.
    if !case.settings.all(&["permission", "edit"]).iter().any(|(_, rules)| rules.is_object()) {
        permission["edit"] = json!("allow");
    }
    permission
}

/// Every agent that the step could start.
fn agent_names(case: &LaunchContext) -> BTreeSet<String> {
    let mut names = case.settings.keys(&["agent"]);
    names.extend(BUILT_IN_AGENTS.map(Into::into));
    let runs_as = case
        .invocation
        .agent
        .as_ref()
        .filter(|it| it.settings.get("mode") != Some(&json!("subagent")));
    names.extend(runs_as.map(|agent| agent.name.clone()));
    let folders = directories(case.settings.place);
    names.extend(folders.flat_map(|folder| Agent::names_under(&folder, Tool::OpenCode)));
    names
}
