//! Gemini CLI. It takes settings only from files that belong to the user or to root, so the plan
//! goes in flags, variables and a policy file.

use serde_json::{Value, json};

use super::{Driver, LaunchContext, LaunchRecipe, SetupError, host_of, shell::restoring_script};
use crate::{
    agents::settings::{Override, Settings, Surroundings},
    model::WireFormat,
    vendors::{
        CODE_ASSIST, CloudClient, GEMINI_ON_VERTEX,
        settings::gemini::{API_KEY_LOGIN, BASE_URL, IN_SHELL, LOGIN, SHELL_HOOK, SYSTEM_SETTINGS},
    },
};

pub(super) struct Gemini;

impl Driver for Gemini {
    fn settings<'a>(&self, place: Surroundings<'a>) -> Settings<'a> {
        let roots =
            place.directory("GEMINI_CLI_HOME", "").into_iter().chain([place.workdir.into()]);
        let system = place.variable("GEMINI_CLI_SYSTEM_SETTINGS_PATH").unwrap_or(SYSTEM_SETTINGS);
        Settings::read(
            place,
            roots.map(|it| it.join(".gemini/settings.json")).chain([system.into()]),
        )
    }

    fn overrides(&self, settings: &Settings) -> Vec<Override> {
        let variables = ["GEMINI_MODEL", BASE_URL].map(|name| settings.variable(name));
        let remapped =
            settings.get(&["modelConfigs"]).map(|it| Override { value: "set".into(), ..it });
        variables
            .into_iter()
            .chain([remapped, other_login(settings).map(|it| it.0)])
            .flatten()
            .collect()
    }

    fn credential(&self, settings: &Settings) -> String {
        match (other_login(settings), settings.variable("GEMINI_API_KEY")) {
            (Some((_, switch)), _) => format!("your {} login", switch.cloud),
            (_, Some(key)) => key.name,
            _ => "its own stored key".into(),
        }
    }

    fn upstream(&self, settings: &Settings) -> Option<(WireFormat, String)> {
        let own = WireFormat::Gemini.default_upstream();
        let url = variable(settings, BASE_URL).map_or(own.into(), |it| it.value);
        match other_login(settings) {
            Some((_, client)) => Some((client.format, client.upstream(&lookup(settings))?)),
            None => Some((WireFormat::Gemini, url)),
        }
    }

    fn host(&self, context: &LaunchContext) -> Option<String> {
        host_of(&self.upstream(context.settings)?.1)
    }

    fn recipe(&self, context: &LaunchContext) -> Result<LaunchRecipe, SetupError> {
        let mut start = LaunchRecipe::new(context, &["--output-format", "stream-json"]);
        // It does no unattended work in a folder that it does not trust.
        start.set("GEMINI_CLI_TRUST_WORKSPACE", "true");
        if context.is_witnessed() {
            redirect(context, &mut start)?;
        }
        if context.is_strict() {
            start.note_unbounded(context, "web search and web fetch");
        }
        let policy =
            toml::to_string(&json!({ "rule": rules(context) })).expect("rules are plain tables");
        start.file("--policy", context.scratch.join("policy.toml"), policy);
        // `--policy` takes the place of the user's own policies, so they are named again.
        let own = context
            .settings
            .place
            .directory("GEMINI_CLI_HOME", "")
            .map(|it| it.join(".gemini/policies"));
        start.option("--policy", own.as_ref().filter(|it| it.is_dir()).map(|it| it.as_str()));
        for (_, paths) in context.settings.all(&["policyPaths"]) {
            for path in paths.as_array().into_iter().flatten() {
                start.option("--policy", path.as_str());
            }
        }
        start.pass(&["--approval-mode", if context.writes() { "auto_edit" } else { "default" }]);
        if let Some(agent) = &context.invocation.agent {
            start.instruct(context, agent, &["kind"]);
        }
        start.option("--model", context.model());
        Ok(start)
    }
}

/// Sends it to the witness.
pub(super) fn redirect(
    context: &LaunchContext,
    start: &mut LaunchRecipe,
) -> Result<(), SetupError> {
    if let Some((login, client)) = other_login(context.settings) {
        let given = variable(context.settings, client.url_variable);
        let url = context.cloud_endpoint((&login, client), given, &lookup(context.settings))?;
        start.set(client.url_variable, &url);
        restore_shell(context, start);
        return Ok(());
    }
    let urls = context
        .settings
        .variable(BASE_URL)
        .into_iter()
        .chain(in_dotenv(context.settings, BASE_URL));
    start.set(BASE_URL, &context.endpoint(WireFormat::Gemini, "", urls)?);
    // With a base URL and no chosen login, it would not use its key.
    start.set("GEMINI_CLI_AUTH_OVERRIDE", API_KEY_LOGIN);
    restore_shell(context, start);
    Ok(())
}

/// Keeps the witness's address from the commands that the agent runs.
fn restore_shell(context: &LaunchContext, start: &mut LaunchRecipe) {
    let path = context.scratch.join("shell.sh");
    start.set(SHELL_HOOK, path.as_str());
    let own = start.own_variables(|name| context.settings.place.exact_variable(name));
    // `gemini` may itself be a bash script, as version managers make it, and must keep the address.
    start.env.push((IN_SHELL.into(), None));
    let script = restoring_script(&own, SHELL_HOOK);
    start.files.push((path, format!("if [ -n \"${{{IN_SHELL}-}}\" ]; then\n{script}fi\n")));
}

fn rules(context: &LaunchContext) -> Vec<Value> {
    let rule = |decision, priority, tools: &[&str]| json!({ "toolName": tools, "decision": decision, "priority": priority });
    // Plan mode changes models, and leaving it grants writes.
    let mut rules = vec![rule("deny", 999, &["enter_plan_mode", "exit_plan_mode"])];
    if context.writes() {
        // The lowest priority, so that the user's own refusals stand.
        rules.extend(context.commands().map(|command| {
            json!({
                "toolName": "run_shell_command", "commandPrefix": command,
                "decision": "allow", "priority": 0,
            })
        }));
    } else {
        rules.push(rule("deny", 999, &["write_file", "replace", "run_shell_command"]));
    }
    // Flash runs these, and the provider's own search has no worst case to reserve.
    let role = &context.invocation.role;
    let allows_flash = role
        .helpers
        .models
        .iter()
        .any(|helper| helper.base().contains("flash") && !helper.base().contains("lite"));
    if role.claimed && !allows_flash || context.is_strict() {
        rules.push(rule("deny", 999, &["google_web_search", "web_fetch"]));
    }
    if context.pin().is_some() {
        // Only the generalist inherits the model, and the others' cannot be set from here.
        let mut others = rule("deny", 998, &["invoke_agent"]);
        // A refusal with no pattern would hide the tool altogether.
        others["argsPattern"] = json!("agent_name");
        rules.push(others);
        rules.push(rule("allow", 999, &["generalist"]));
    }
    rules
}

/// A login that only one of Google's other hosts takes.
fn other_login(settings: &Settings) -> Option<(Override, CloudClient)> {
    let switched = |client: CloudClient| {
        Some((variable(settings, client.switch?.1).filter(Override::is_on)?, client))
    };
    match settings.get(&LOGIN) {
        Some(login) if [API_KEY_LOGIN, "gateway"].contains(&&*login.value) => None,
        Some(login) if login.value == "vertex-ai" => Some((login, GEMINI_ON_VERTEX)),
        Some(login) => Some((login, CODE_ASSIST)),
        None => switched(CODE_ASSIST).or_else(|| switched(GEMINI_ON_VERTEX)),
    }
}

/// The value that it would use.
fn variable(settings: &Settings, name: &str) -> Option<Override> {
    settings.variable(name).or_else(|| in_dotenv(settings, name))
}

fn lookup(settings: &Settings) -> impl Fn(&str) -> Option<String> {
    |name| Some(variable(settings, name)?.value)
}

/// A variable of the one `.env` file that it loads: the nearest above the workdir, else the home's.
fn in_dotenv(settings: &Settings, name: &str) -> Option<Override> {
    let directories = settings.place.workdir.ancestors().chain(settings.place.home);
    let mut files = directories.flat_map(|it| [it.join(".gemini/.env"), it.join(".env")]);
    let file = files.find(|file| file.is_file())?;
    let text = std::fs::read_to_string(&file).ok()?;
    let value = text.lines().rev().find_map(|line| {
        let line = line.trim_start_matches('\u{feff}').trim_start().trim_start_matches("export ");
        shlex::split(line.strip_prefix(name)?.trim_start().strip_prefix('=')?.trim())?.pop()
    })?;
    Some(Override { name: name.into(), value, origin: file.into() })
}
