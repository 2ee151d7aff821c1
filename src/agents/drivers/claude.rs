//! Claude Code. Variables in a settings file beat both flags and the environment, and those given
//! with `--settings` beat every file but an administrator's, so that is where the plan goes.

use std::{collections::BTreeMap, path::Path};

use serde_json::{Value, json};

use super::{Case, Driver, Facts, Hindrance, Start, ignored_effort, tied_elsewhere};
use crate::{
    agents::{
        probe::Probe,
        settings::{Override, Place, Settings},
    },
    model::{Name, WireFormat},
    plan::{Agent, Source},
};

pub(super) struct Claude;

const BASE_URL: &str = "ANTHROPIC_BASE_URL";
const MODEL: &str = "ANTHROPIC_MODEL";
const EFFORT: &str = "CLAUDE_CODE_EFFORT_LEVEL";
const SUBAGENT_EFFORT: &str = "CLAUDE_CODE_SUBAGENT_EFFORT";
const SUBAGENT_MODELS: [&str; 2] =
    ["CLAUDE_CODE_SUBAGENT_MODEL", "CLAUDE_CODE_WORKFLOW_SUBAGENT_MODEL"];

/// Variables that say which model a family's name stands for.
const FAMILIES: [(&str, &str); 6] = [
    ("ANTHROPIC_DEFAULT_FABLE_MODEL", "fable"),
    ("ANTHROPIC_DEFAULT_OPUS_MODEL", "opus"),
    ("ANTHROPIC_DEFAULT_SONNET_MODEL", "sonnet"),
    ("ANTHROPIC_DEFAULT_HAIKU_MODEL", "haiku"),
    ("ANTHROPIC_SMALL_FAST_MODEL", "haiku"),
    ("CLAUDE_CODE_WEB_SEARCH_MODEL", "haiku"),
];

const CLOUDS: [(&str, &str); 6] = [
    ("CLAUDE_CODE_USE_BEDROCK", "Amazon Bedrock"),
    ("CLAUDE_CODE_USE_MANTLE", "Amazon Bedrock"),
    ("CLAUDE_CODE_USE_ANTHROPIC_AWS", "AWS"),
    ("CLAUDE_CODE_USE_VERTEX", "Vertex AI"),
    ("CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD", "Google Cloud"),
    ("CLAUDE_CODE_USE_FOUNDRY", "Microsoft Foundry"),
];

/// Each switches off one way in which it changes models by itself.
const NO_SUBSTITUTES: [&str; 4] = [
    "CLAUDE_CODE_NO_MODEL_FALLBACK",
    "CLAUDE_CODE_DISABLE_MODEL_ACCESS_FALLBACK",
    "CLAUDE_CODE_DISABLE_REFUSAL_FALLBACK",
    "CLAUDE_CODE_DISABLE_LEGACY_MODEL_REMAP",
];

const MANAGED_SETTINGS: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/ClaudeCode/managed-settings.json"
} else {
    "/etc/claude-code/managed-settings.json"
};

type Variables<'a> = BTreeMap<&'static str, &'a str>;

impl Driver for Claude {
    fn settings<'a>(&self, place: Place<'a>) -> Settings<'a> {
        let user =
            place.directory("CLAUDE_CONFIG_DIR", ".claude").map(|it| it.join("settings.json"));
        let project = ["settings.json", "settings.local.json"];
        let project = project.map(|name| place.workdir.join(".claude").join(name));
        Settings::read(place, user.into_iter().chain(project).chain([MANAGED_SETTINGS.into()]))
    }

    fn overrides(&self, settings: &Settings) -> Vec<Override> {
        let names = [MODEL, EFFORT, SUBAGENT_EFFORT, BASE_URL].into_iter().chain(SUBAGENT_MODELS);
        let names = names.chain(FAMILIES.into_iter().chain(CLOUDS).map(|(name, _)| name));
        let fallback = settings.get(&["fallbackModel"]);
        names.filter_map(|name| variable(settings, name)).chain(fallback).collect()
    }

    fn credential(&self, settings: &Settings) -> String {
        if let Some((_, cloud)) = cloud(settings) {
            return format!("your {cloud} credentials");
        }
        let key = ["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"].into_iter();
        let key = key
            .filter_map(|name| variable(settings, name))
            .chain(settings.get(&["apiKeyHelper"]))
            .next();
        match key {
            Some(key) => format!(
                "{} from {}, not with a subscription; to use your login, {}",
                key.name,
                key.origin,
                key.remedy()
            ),
            None => variable(settings, "CLAUDE_CODE_OAUTH_TOKEN")
                .map_or("its own login".into(), |token| token.name),
        }
    }

    fn upstream(&self, settings: &Settings) -> Option<(WireFormat, String)> {
        let url =
            variable(settings, BASE_URL).map_or("https://api.anthropic.com".into(), |it| it.value);
        cloud(settings).is_none().then_some((WireFormat::Anthropic, url))
    }

    /// Its first event has its version.
    fn examine(&self, _: &Case, _: &Path, _: &Probe) -> Result<Facts, Hindrance> {
        Ok(Facts::default())
    }

    fn arrange(&self, case: &Case) -> Result<Start, Hindrance> {
        let levels = effort_levels(case.invocation.role.model.as_ref());
        if case.effort().is_some_and(|effort| !levels.contains(&effort)) {
            return Err(ignored_effort(case, levels));
        }
        let mut start = Start::new(case, &["-p", "--output-format", "stream-json", "--verbose"]);
        // Without this, a subagent that calls no tool never shows its model.
        start.pass(&["--forward-subagent-text"]);

        let mut variables = model_variables(case);
        let differs = |found: &Override, name: &str| found.value != variables[name];
        for name in variables
            .keys()
            .filter(|name| !name.ends_with("_FORCE") && !NO_SUBSTITUTES.contains(name))
        {
            let found = variable(case.settings, name).filter(|found| differs(found, name));
            start.notices.extend(found.map(|found| case.overruled(&found)));
        }
        let endpoint = case.is_witnessed().then(|| endpoint(case)).transpose()?;
        if let Some(endpoint) = &endpoint {
            variables.extend(CLOUDS.map(|(name, _)| (name, "")));
            variables.extend([(BASE_URL, &**endpoint), ("CLAUDE_CODE_GATEWAY_HINT_HEADERS", "1")]);
        }
        variables.insert("CLAUDE_CODE_DISABLE_TERMINAL_TITLE", "1");
        for (name, value) in &variables {
            start.set(name, value);
        }
        let mut settings = permissions(case, &mut start);
        settings["env"] = json!(variables);
        start.file("--settings", case.scratch.join("settings.json"), settings.to_string());

        // It takes no 0, and the run starts nothing once a cap is reached.
        let dollars = case.dollars_left.filter(|left| left.0 > 0).map(|left| left.decimal());
        start.option("--max-budget-usd", dollars.as_deref());
        let agent = case.invocation.agent.as_ref();
        if let Some(agent) = agent {
            if !agent.native {
                start.file(
                    "--agents",
                    case.scratch.join("agents.json"),
                    definition(agent).to_string(),
                );
            }
            start.run_as(agent);
        }
        // It reads an agent's model from the definition, but not its effort.
        let from_agent = case.invocation.role.source == Source::Agent;
        start.option("--model", case.model().filter(|_| !from_agent));
        start.option("--effort", case.effort());
        Ok(start)
    }
}

/// The value that it would use.
fn variable(settings: &Settings, name: &str) -> Option<Override> {
    if settings.all(&["env", name]).is_empty() {
        settings.variable(name)
    } else {
        settings.get(&["env", name])
    }
}

fn cloud(settings: &Settings) -> Option<(Override, &'static str)> {
    let switch = |name| variable(settings, name).filter(Override::is_on);
    CLOUDS.into_iter().find_map(|(name, cloud)| Some((switch(name)?, cloud)))
}

fn endpoint(case: &Case) -> Result<String, Hindrance> {
    if let Some((switch, cloud)) = cloud(case.settings) {
        return Err(tied_elsewhere(&switch, cloud));
    }
    let socket = variable(case.settings, "ANTHROPIC_UNIX_SOCKET");
    let urls = [case.settings.variable(BASE_URL), case.settings.get(&["env", BASE_URL]), socket];
    case.endpoint(WireFormat::Anthropic, "", urls.into_iter().flatten())
}

/// What makes the planned model and effort the ones that run. An empty value unsets.
fn model_variables<'a>(case: &Case<'a>) -> Variables<'a> {
    let role = &case.invocation.role;
    let mut variables = Variables::new();
    if let Some(effort) = case.effort() {
        variables.extend([(EFFORT, effort), (SUBAGENT_EFFORT, "")]);
    }
    let Some(planned) = role.model.as_ref().filter(|_| role.claimed) else { return variables };
    variables.insert(MODEL, "");
    variables.extend(NO_SUBSTITUTES.map(|name| (name, "1")));
    variables.extend(SUBAGENT_MODELS.map(|name| (name, case.pin().unwrap_or_default())));
    variables
        .insert("CLAUDE_CODE_SUBAGENT_MODEL_FORCE", if case.pin().is_some() { "1" } else { "" });
    for (name, family) in FAMILIES {
        // Choosing a version of the family, or a cloud's address for it, overrides nothing.
        let is_harmless = |found: Override| {
            let (named, family) = (Name::new(&found.value), Name::new(family));
            let allowed = role.helpers.models.iter().chain([planned]);
            named.is_opaque()
                || family.covers(&named)
                || case.charter.identities.iter().any(|identity| identity.served == named.raw)
                || (family != *planned && allowed.into_iter().any(|model| model.covers(&named)))
        };
        if !variable(case.settings, name).is_some_and(is_harmless) {
            variables.insert(name, "");
        }
    }
    variables
}

/// The levels that it sends for `model` as they are. Any other it drops or lowers, in silence.
fn effort_levels(model: Option<&Name>) -> &'static [&'static str] {
    let base = model.map_or("", Name::base);
    let version = base.strip_prefix("claude-").and_then(|rest| rest.split_once('-'));
    match version.unwrap_or_default() {
        (_, "3" | "3-5" | "3-7" | "4" | "4-1") | ("haiku" | "sonnet", "4-5") => &[],
        ("opus", "4-5") => &["low", "medium", "high"],
        (_, "4-6") => &["low", "medium", "high", "max"],
        _ => &["low", "medium", "high", "xhigh", "max"],
    }
}

/// Passes the flags that say what it may do, and gives the settings that go with them.
fn permissions(case: &Case, start: &mut Start) -> Value {
    if case.writes() {
        start.pass(&["--permission-mode", "acceptEdits"]);
        let rules = |command: &str| {
            let command = command.replace('\\', "\\\\").replace('(', "\\(").replace(')', "\\)");
            [format!("Bash({command})"), format!("Bash({command} *)")]
        };
        return json!({ "permissions": { "allow": Vec::from_iter(case.commands().flat_map(rules)) } });
    }
    // Its shell then runs only commands that read, unless a rule of the user's allows others.
    // Those rules cannot be taken back without dropping the rest of the user's settings too.
    let allowed = case.settings.all(&["permissions", "allow"]);
    let mut rules = allowed.iter().filter_map(|(_, rules)| rules.as_array()).flatten();
    let shell_can_write =
        rules.any(|rule| rule.as_str().is_some_and(|rule| rule.starts_with("Bash")));
    let tools = if shell_can_write { "Read,Grep,Glob,Agent" } else { "Read,Grep,Glob,Agent,Bash" };
    start.pass(&["--tools", tools, "--permission-mode", "dontAsk", "--strict-mcp-config"]);
    json!({
        "disableAllHooks": true,
        "permissions": { "deny": ["Edit", "Write", "NotebookEdit"] },
        "sandbox": { "autoAllowBashIfSandboxed": false },
    })
}

fn definition(agent: &Agent) -> Value {
    let mut fields = Value::from(agent.settings.clone());
    // A file may list these in one string, which `--agents` does not take.
    for key in ["tools", "disallowedTools"] {
        if let Some(list) = agent.settings.get(key).and_then(Value::as_str) {
            fields[key] = list.split(',').map(str::trim).collect();
        }
    }
    fields["description"] = json!(agent.description);
    fields["prompt"] = json!(agent.instructions);
    if let Some(model) = &agent.model {
        fields["model"] = json!(model);
    }
    json!({ &agent.name: fields })
}
