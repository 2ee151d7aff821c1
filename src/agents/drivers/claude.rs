//! Claude Code. Variables in a settings file beat both flags and the environment, and those given
//! with `--settings` beat every file but an administrator's, so that is where the plan goes.

use std::{collections::BTreeMap, path::Path};

use camino::{Utf8Path, Utf8PathBuf};
use serde_json::{Value, json};

use super::{
    Driver, LaunchContext, LaunchRecipe, NetworkSettings, ProgramFacts, SetupError, host_of,
    shell::restoring_script, tied_elsewhere,
};
use crate::{
    agents::{
        probe::Probe,
        settings::{Override, Settings, Surroundings, merge},
    },
    model::{Cause, Name, Tool, WireFormat},
    plan::{Agent, Source},
    vendors::{
        self, CLOUD_CLIENTS, CloudClient, FOUNDRY_RESOURCE, aws,
        settings::claude::{
            AUTHORITIES, AWS_EXPORT, BASE_URL, EFFORT, EFFORT_CAP, EXTRA_BODY, FAMILIES,
            MANAGED_SETTINGS, MODEL, NETWORK, NO_SUBSTITUTES, SHELL_HOOK, SIDE_MODEL, SOCKET,
            SUBAGENT_EFFORT, SUBAGENT_MODELS,
        },
    },
};

pub(super) struct Claude;

type Variables<'a> = BTreeMap<&'static str, &'a str>;

/// The files that `--setting-sources` chooses among, weakest first, each with its name there.
pub(super) fn settings_files(
    place: Surroundings,
) -> impl Iterator<Item = (&'static str, camino::Utf8PathBuf)> {
    let user = user_directory(place).map(|it| ("user", it.join("settings.json")));
    let project = [("project", "settings.json"), ("local", "settings.local.json")];
    user.into_iter()
        .chain(project.map(|(source, name)| (source, place.workdir.join(".claude").join(name))))
}

impl Driver for Claude {
    fn settings<'a>(&self, place: Surroundings<'a>) -> Settings<'a> {
        let files = settings_files(place).map(|(_, file)| file);
        Settings::read(place, files.chain([MANAGED_SETTINGS.into()]))
    }

    fn overrides(&self, settings: &Settings) -> Vec<Override> {
        let names = [MODEL, EFFORT, SUBAGENT_EFFORT, BASE_URL].into_iter().chain(SUBAGENT_MODELS);
        let names = names.chain(FAMILIES.map(|(name, _)| name));
        let names = names.chain(clouds().map(|(switch, _)| switch));
        let others = ["fallbackModel", "availableModels", "modelOverrides", EFFORT_CAP];
        let others = others.into_iter().filter_map(|name| settings.get(&[name]));
        names
            .filter_map(|name| variable(settings, name))
            .chain(others)
            .chain(extra_body(settings))
            .collect()
    }

    fn credential(&self, settings: &Settings) -> String {
        if let Some((_, switch)) = cloud(settings) {
            return format!("your {} credentials", switch.cloud);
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
        let own = WireFormat::Anthropic.default_upstream();
        let url = variable(settings, BASE_URL).map_or(own.into(), |it| it.value);
        match cloud(settings) {
            Some((_, client)) => Some((client.format, client.upstream(&lookup(settings))?)),
            None => Some((WireFormat::Anthropic, url)),
        }
    }

    fn host(&self, context: &LaunchContext) -> Option<String> {
        let settings = context.settings;
        if variable(settings, SOCKET).is_some() || context.passes_any(&["--setting-sources"]) {
            return None;
        }
        host_of(&self.upstream(settings)?.1)
    }

    fn network_settings(&self, settings: &Settings) -> Option<NetworkSettings> {
        let project = settings.place.workdir.join(".claude");
        let in_files = |name: &str| {
            let mut layers = settings.all(&["env", name]);
            // A repository must not choose whom the witness trusts, nor what the AWS CLI runs.
            let is_users =
                [AUTHORITIES, aws::CONFIG_FILE.0, aws::CREDENTIALS_FILE.0].contains(&name);
            layers.retain(|(file, _)| !is_users || !Path::new(file).starts_with(&project));
            Some((name.into(), layers.pop()?.1.as_str()?.into()))
        };
        let format = cloud(settings).map_or(WireFormat::Anthropic, |(_, client)| client.format);
        let keys = aws::KEY_VARIABLES.into_iter().chain(aws::PROFILE_VARIABLES);
        let keys = keys.filter(|_| format == WireFormat::Bedrock);
        Some((format, NETWORK.into_iter().chain(keys).filter_map(in_files).collect()))
    }

    /// Its first event has its version.
    fn probe_program(
        &self,
        _: &LaunchContext,
        _: &Path,
        _: &Probe,
    ) -> Result<ProgramFacts, SetupError> {
        Ok(ProgramFacts::default())
    }

    fn recipe(&self, context: &LaunchContext) -> Result<LaunchRecipe, SetupError> {
        check_effort_cap(context)?;
        let mut start =
            LaunchRecipe::new(context, &["-p", "--output-format", "stream-json", "--verbose"]);
        // Without this, a subagent that calls no tool never shows its model.
        start.pass(&["--forward-subagent-text"]);

        let mut variables = model_variables(context);
        for found in self.overrides(context.settings) {
            let planned = variables.get(found.name.trim_start_matches("env."));
            if planned.is_some_and(|planned| *planned != found.value) {
                start.notices.push(context.overruled(&found));
            }
        }
        let pointing = context.is_witnessed().then(|| pointing(context)).transpose()?;
        variables.extend(pointing.iter().flatten().map(|(name, value)| (*name, &**value)));
        variables.insert("CLAUDE_CODE_DISABLE_TERMINAL_TITLE", "1");
        if mentions_outside(context.prompt, context.settings.place.workdir) {
            variables.insert("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1");
        }
        let mut settings = permissions(context, &mut start);
        if context.is_strict() {
            bound_requests(context, &mut start, &mut variables, &mut settings);
        }
        set_variables(context, &mut start, variables, &mut settings);
        for (model, found) in substitutions(context) {
            start.notices.push(context.overruled(&found));
            settings["modelOverrides"][&model] = json!(model);
        }
        start.file("--settings", context.scratch.join("settings.json"), settings.to_string());

        // It takes no 0, and the run starts nothing once a cap is reached.
        let dollars = context.dollars_left.filter(|left| left.0 > 0).map(|left| left.decimal());
        start.option("--max-budget-usd", dollars.as_deref());
        let agent = context.invocation.agent.as_ref();
        if let Some(agent) = agent {
            if !finds_by_itself(agent, context.settings.place) {
                start.file(
                    "--agents",
                    context.scratch.join("agents.json"),
                    definition(agent).to_string(),
                );
            }
            start.run_as(agent);
        }
        // It reads an agent's model from the definition, but not its effort.
        let from_agent = context.invocation.role.source == Source::Agent;
        start.option("--model", context.model().filter(|_| !from_agent));
        start.option("--effort", context.effort());
        Ok(start)
    }
}

/// The variables that send it to the witness, with its requests marked.
pub(super) fn pointing(context: &LaunchContext) -> Result<Vec<(&'static str, String)>, SetupError> {
    let hints = ("CLAUDE_CODE_GATEWAY_HINT_HEADERS", "1".into());
    let address = match cloud(context.settings) {
        Some((switch, client)) => cloud_address(context, &switch, client)?,
        None => vec![(BASE_URL, endpoint(context)?)],
    };
    // No later change to a settings file may switch it to a host that is not watched.
    let is_on = |name| variable(context.settings, name).is_some_and(|it| it.is_on());
    let switches = clouds().map(|(name, _)| (name, if is_on(name) { "1" } else { "" }.into()));
    let unproxied = unproxied_hosts(context.settings);
    Ok(switches.chain(unproxied).chain(address).chain([hints]).collect())
}

/// Sets `variables` in its environment and in `settings`, and keeps them from its shell.
pub(super) fn set_variables(
    context: &LaunchContext,
    start: &mut LaunchRecipe,
    variables: Variables,
    settings: &mut Value,
) {
    let shell_script = context.scratch.join("shell.sh");
    let mut variables: Variables = variables;
    variables.insert(SHELL_HOOK, shell_script.as_str());
    for (name, value) in &variables {
        start.set(name, value);
    }
    let own = start.own_variables(|name| match context.settings.all(&["env", name]).pop() {
        Some((_, value)) => Some(value.as_str().map_or_else(|| value.to_string(), Into::into)),
        None => context.settings.place.exact_variable(name),
    });
    start.files.push((shell_script.clone(), restoring_script(&own, SHELL_HOOK)));
    merge(settings, &json!({ "env": variables }));
}

fn user_directory(place: Surroundings) -> Option<Utf8PathBuf> {
    place.directory("CLAUDE_CONFIG_DIR", ".claude")
}

/// Whether the planned definition is in a folder that it reads, which a variable can move.
fn finds_by_itself(agent: &Agent, place: Surroundings) -> bool {
    let mut folders = user_directory(place).into_iter().chain([place.workdir.join(".claude")]);
    agent.native && folders.any(|folder| agent.path.starts_with(folder))
}

/// The value that it would use.
fn variable(settings: &Settings, name: &str) -> Option<Override> {
    if settings.all(&["env", name]).is_empty() {
        settings.variable(name)
    } else {
        settings.get(&["env", name])
    }
}

fn lookup(settings: &Settings) -> impl Fn(&str) -> Option<String> {
    |name| settings.place.for_clouds(&|name| Some(variable(settings, name)?.value), name)
}

/// Each variable that sends it to a cloud, and the client that it then is.
fn clouds() -> impl Iterator<Item = (&'static str, CloudClient)> {
    CLOUD_CLIENTS.into_iter().filter_map(|client| match client.switch? {
        (Tool::Claude, switch) => Some((switch, client)),
        _ => None,
    })
}

fn clouds_in_use(settings: &Settings) -> impl Iterator<Item = (Override, CloudClient)> {
    clouds().filter_map(|(name, it)| Some((variable(settings, name).filter(Override::is_on)?, it)))
}

/// The cloud that it is switched to, and the setting that does so.
fn cloud(settings: &Settings) -> Option<(Override, CloudClient)> {
    clouds_in_use(settings).next()
}

/// The variables that put the witness in the place of its cloud.
fn cloud_address(
    context: &LaunchContext,
    switch: &Override,
    client: CloudClient,
) -> Result<Vec<(&'static str, String)>, SetupError> {
    let (settings, lookup) = (context.settings, &lookup(context.settings));
    if let Some((second, _)) = clouds_in_use(settings).nth(1) {
        return Err(tied_elsewhere(&second, &format!("a second host beside {}'s", switch.name)));
    }
    let signs = client.format == WireFormat::Bedrock && lookup(aws::BEARER_TOKEN).is_none();
    if let Some(export) = settings.get(&[AWS_EXPORT]).filter(|_| signs) {
        let export = Override { value: "set".into(), ..export };
        return Err(tied_elsewhere(&export, "credentials that only it can get"));
    }
    let given = client.given_by(lookup).and_then(|name| variable(settings, name));
    let url = context.cloud_endpoint((switch, client), given, lookup)?;
    let resource = lookup(FOUNDRY_RESOURCE).map(|_| (FOUNDRY_RESOURCE, String::new()));
    Ok([(client.url_variable, url)].into_iter().chain(resource).collect())
}

fn endpoint(context: &LaunchContext) -> Result<String, SetupError> {
    let socket = variable(context.settings, SOCKET);
    let urls =
        [context.settings.variable(BASE_URL), context.settings.get(&["env", BASE_URL]), socket];
    context.endpoint(WireFormat::Anthropic, "", urls.into_iter().flatten())
}

/// Its settings' lists of hosts that need no proxy, with the witness's added. They would otherwise
/// replace the environment's, and the witness's secret path would go to the proxy.
fn unproxied_hosts(settings: &Settings) -> Vec<(&'static str, String)> {
    let with_witness = |name| {
        let (_, hosts) = settings.all(&["env", name]).pop()?;
        Some(match hosts.as_str().unwrap_or_default().trim() {
            "*" => (name, "*".into()),
            "" => (name, "127.0.0.1".into()),
            hosts => (name, format!("{hosts},127.0.0.1")),
        })
    };
    ["NO_PROXY", "no_proxy"].into_iter().filter_map(with_witness).collect()
}

/// Takes away whatever would leave a request with no worst case.
fn bound_requests(
    context: &LaunchContext,
    start: &mut LaunchRecipe,
    variables: &mut Variables,
    settings: &mut Value,
) {
    variables.insert("CLAUDE_CODE_DISABLE_ADVISOR_TOOL", "1");
    // A read-only step has no such tool in any case.
    if context.writes() {
        settings["permissions"]["deny"] = json!(["WebSearch"]);
        start.note_unbounded(context, "web search");
    }
    let role = &context.invocation.role;
    let has_rate = |model| context.prices(model).any(|price| price.rates.cache_write_1h.is_some());
    let priced =
        role.model.is_some() && role.model.iter().chain(&role.helpers.models).all(has_rate);
    if context.has_dollar_cap() && !priced {
        variables.insert("FORCE_PROMPT_CACHING_5M", "1");
        start.notices.push(format!(
            "{} caches prompts for five minutes only; to allow an hour, give its models \
             `cache_write_1h` in `prices`",
            context.invocation.program
        ));
    }
}

/// What makes the planned model and effort the ones that run. An empty value unsets.
pub(super) fn model_variables<'a>(context: &LaunchContext<'a>) -> Variables<'a> {
    let role = &context.invocation.role;
    let mut variables = Variables::new();
    if let Some(effort) = context.effort() {
        variables.extend([(EFFORT, effort), (SUBAGENT_EFFORT, "")]);
    }
    let Some(planned) = role.model.as_ref().filter(|_| role.claimed) else { return variables };
    variables.insert(MODEL, "");
    variables.extend(extra_body(context.settings).map(|_| (EXTRA_BODY, "")));
    variables.extend(NO_SUBSTITUTES.map(|name| (name, "1")));
    variables.extend(SUBAGENT_MODELS.map(|name| (name, context.pin().unwrap_or_default())));
    variables
        .insert("CLAUDE_CODE_SUBAGENT_MODEL_FORCE", if context.pin().is_some() { "1" } else { "" });
    for (name, family) in FAMILIES {
        // Choosing a version of the family, or a cloud's address for it, overrides nothing.
        let is_harmless = |found: Override| {
            let (named, family) = (Name::new(&found.value), Name::new(family));
            let allowed = role.helpers.models.iter().chain([planned]);
            may_stand_for(context, &named, &family)
                || (family != *planned && allowed.into_iter().any(|model| model.covers(&named)))
        };
        // On a cloud it sets these itself, to the newest version that the account may use, and an
        // empty value in its settings would undo that.
        let is_on_a_cloud = cloud(context.settings).is_some();
        if !variable(context.settings, name).map_or(is_on_a_cloud, is_harmless) {
            variables.insert(name, "");
        }
    }
    // With no helper at all, side calls go to the step's model too. That takes a full name.
    if role.helpers.models.is_empty() && !planned.is_bare_family() {
        variables.insert(SIDE_MODEL, &planned.raw);
    }
    variables
}

/// Whether `named` is a spelling, a version, an address or a deployment of `model`.
fn may_stand_for(context: &LaunchContext, named: &Name, model: &Name) -> bool {
    let is_on_azure = cloud(context.settings).is_some_and(|it| it.1.format == WireFormat::Azure);
    let is_deployment = is_on_azure && !vendors::is_known_model(context.policy.declared(named));
    named.is_opaque() || is_deployment || model.covers(context.policy.declared(named))
}

/// The entries of `modelOverrides` that put another model in the place of the planned one.
fn substitutions(context: &LaunchContext) -> Vec<(String, Override)> {
    let role = &context.invocation.role;
    let substitution = |model: String| {
        let found = context.settings.get(&["modelOverrides", &model])?;
        let planned =
            role.model.as_ref().filter(|it| role.claimed && it.covers(&Name::new(&model)))?;
        (!may_stand_for(context, &Name::new(&found.value), planned)).then_some((model, found))
    };
    context.settings.keys(&["modelOverrides"]).into_iter().filter_map(substitution).collect()
}

/// Fields that it would lay over every request, if they include the model or the effort.
fn extra_body(settings: &Settings) -> Option<Override> {
    let found = variable(settings, EXTRA_BODY)?;
    let body: Value = serde_json::from_str(&found.value).ok()?;
    let chooses = body.get("model").or(body.pointer("/output_config/effort")).is_some();
    chooses.then(|| Override { value: "set".into(), ..found })
}

fn check_effort_cap(context: &LaunchContext) -> Result<(), SetupError> {
    let Some(effort) = context.effort() else { return Ok(()) };
    // The lowest cap in any file binds, and nothing lifts it.
    let rank =
        |level: Option<&str>| vendors::EFFORTS.iter().position(|&known| Some(known) == level);
    for (file, cap) in context.settings.all(&[EFFORT_CAP]) {
        if rank(cap.as_str()).is_some_and(|cap| Some(cap) < rank(Some(effort))) {
            let why = format!(
                "{EFFORT_CAP} is {cap} in {file}, so claude would lower effort `{effort}`; \
                 plan a lower one, or remove that setting"
            );
            return Err((Cause::ModelUnavailable, why));
        }
    }
    Ok(())
}

/// Passes the flags that say what it may do, and gives the settings that go with them.
fn permissions(context: &LaunchContext, start: &mut LaunchRecipe) -> Value {
    if context.writes() {
        start.pass(&["--permission-mode", "acceptEdits"]);
        let rules = |command: &str| {
            let command = command.replace('\\', "\\\\").replace('(', "\\(").replace(')', "\\)");
            [format!("Bash({command})"), format!("Bash({command} *)")]
        };
        return json!({ "permissions": { "allow": Vec::from_iter(context.commands().flat_map(rules)) } });
    }
    // Its shell then runs only commands that read, unless a rule of the user's allows others.
    // Those rules cannot be taken back without dropping the rest of the user's settings too.
    let allowed = context.settings.all(&["permissions", "allow"]);
    let mut rules = allowed.iter().filter_map(|(_, rules)| rules.as_array()).flatten();
    let shell_can_write =
        rules.any(|rule| rule.as_str().is_some_and(|rule| rule.starts_with("Bash")));
    let tools = if shell_can_write { "Read,Grep,Glob,Agent" } else { "Read,Grep,Glob,Agent,Bash" };
    start.pass(&["--tools", tools, "--permission-mode", "dontAsk", "--strict-mcp-config"]);
    let denied =
        ["Edit", "Write", "NotebookEdit"].into_iter().chain(shell_can_write.then_some("Bash"));
    json!({
        "disableAllHooks": true,
        "permissions": { "deny": Vec::from_iter(denied) },
        "sandbox": { "autoAllowBashIfSandboxed": false },
    })
}

/// Whether an `@path` in `prompt` may lead out of `workdir`. It would attach that file without
/// asking for permission, and the words may come from a diff or an issue.
fn mentions_outside(prompt: &str, workdir: &Utf8Path) -> bool {
    let leaves = |path: &str| {
        let file = path.split('#').next().unwrap_or_default();
        let file = workdir.join(file.trim_end_matches(|c: char| !c.is_ascii_alphanumeric()));
        path.starts_with(['/', '~', '"'])
            || path.contains("..")
            || file.canonicalize().is_ok_and(|file| !file.starts_with(workdir))
    };
    let words = prompt.split(|c: char| c.is_whitespace() || "\u{feff}。、？！".contains(c));
    words.filter_map(|word| word.strip_prefix('@')).any(leaves)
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
