//! Points an agent CLI at the witness for `exec`. Its permissions, its login and its arguments stay
//! the user's. It starts on the first planned model, unless those arguments name another.

use std::{collections::BTreeMap, fs, path::Path};

use serde_json::{Value, json};

use super::{LaunchContext, LaunchRecipe, SetupError, claude, codex, gemini, opencode};
use crate::{
    agents::{
        probe::Probe,
        settings::{Settings, Surroundings},
    },
    model::{Tool, WireFormat},
    plan::{Invocation, RuleKey},
    vendors::settings::claude::MODEL,
};

/// The origins of settings that came from the command line. Their ends say how they are written.
const CLAUDE_FLAG: &str = "--settings";
const CODEX_FLAG: &str = "--config.toml";
const CODEX_FLAGS: &[&str] = &["-c", "--config"];

/// The tool's settings, with those that its arguments give.
pub fn settings<'a>(invocation: &Invocation, place: Surroundings<'a>) -> Settings<'a> {
    let mut settings = super::of(invocation.tool).settings(place);
    match invocation.tool {
        Tool::Claude => {
            if let Some((.., sources)) = flag_values(&invocation.args, &["--setting-sources"]).pop()
            {
                let unread = claude::settings_files(place)
                    .filter(|(source, _)| sources.split(',').all(|it| it.trim() != *source));
                unread.for_each(|(_, file)| settings.skip(&file));
            }
            if let Some((.., value)) = flag_values(&invocation.args, &[CLAUDE_FLAG]).pop() {
                let file = fs::read_to_string(place.workdir.join(value));
                settings.add(CLAUDE_FLAG, file.as_deref().unwrap_or(value));
            }
        }
        Tool::Codex => {
            let given = flag_values(&invocation.args, CODEX_FLAGS).into_iter();
            for (key, value) in given.filter_map(|(.., setting)| setting.split_once('=')) {
                // A value that is not TOML is taken as text.
                let value = value.trim().parse().unwrap_or_else(|_| toml::Value::from(value));
                settings.add(CODEX_FLAG, &format!("{key} = {value}"));
            }
        }
        Tool::OpenCode | Tool::Gemini => {}
    }
    settings
}

/// Where the tool's requests would go.
pub fn upstreams(
    context: &LaunchContext,
    program: &Path,
    probe: &Probe,
) -> BTreeMap<WireFormat, String> {
    let (tool, openai) = (context.invocation.tool, WireFormat::OpenAi);
    match (tool, super::of(tool).upstream(context.settings)) {
        (Tool::OpenCode, _) => opencode::attach::upstreams(context),
        (Tool::Codex, None) if !context.policy.witness.contains_key(&openai) => {
            let url = codex::login_url(program, probe).unwrap_or(openai.default_upstream());
            [(openai, url.into())].into()
        }
        (_, upstream) => upstream.into_iter().collect(),
    }
}

/// How to start the tool. The recipe's arguments include the user's.
pub fn recipe(context: &LaunchContext) -> Result<LaunchRecipe, SetupError> {
    let mut start = LaunchRecipe::default();
    let mut arguments = context.invocation.args.clone();
    let mut ours_at = 0;
    let allowed = allowed_default(context);
    start.notices.extend(allowed.iter().map(|model| {
        format!("nothing names a model, so it starts on `{model}`, which the rules allow")
    }));
    let model = context.model().or(allowed.as_deref());
    match context.invocation.tool {
        Tool::Claude => point_claude(context, model, &mut start, &mut arguments)?,
        Tool::Codex => {
            let given = flag_values(&arguments, CODEX_FLAGS);
            let is_given = |key| given.iter().any(|(.., it)| it.split('=').next() == Some(key));
            let planned = [("model", model), ("model_reasoning_effort", context.effort())];
            let planned = planned.into_iter().filter(|(key, _)| !is_given(key));
            let planned = planned
                .filter_map(|(key, value)| Some(format!("{key}={}", toml::Value::from(value?))));
            for setting in planned.chain(codex::redirection_in_place(context)?) {
                start.pass(&["-c", &setting]);
            }
            // After the user's own: the last wins, and a subcommand's can replace all before it.
            ours_at = given.last().map_or(0, |(_, end, _)| *end);
        }
        Tool::Gemini => {
            gemini::redirect(context, &mut start)?;
            model.inspect(|model| start.set("GEMINI_MODEL", model));
        }
        Tool::OpenCode => opencode::attach::point(context, &mut start)?,
    }
    arguments.splice(ours_at..ours_at, start.arguments);
    Ok(LaunchRecipe { arguments, ..start })
}

/// A model that the rules allow, if they list any and the user has left the choice to the tool,
/// whose own default they might refuse.
fn allowed_default(context: &LaunchContext) -> Option<String> {
    let LaunchContext { invocation, policy, settings, .. } = context;
    policy.rules.giving(RuleKey::Models).next().filter(|_| context.model().is_none())?;
    let (flags, keys, variable): (&[&str], &[&[&str]], _) = match invocation.tool {
        Tool::Claude => {
            (&["--model", "--agent"], &[&["model"], &["agent"], &["env", MODEL]], Some(MODEL))
        }
        Tool::Codex => (&["-m", "--model", "-p", "--profile"], &[&["model"], &["profile"]], None),
        Tool::Gemini => (&["-m", "--model"], &[&["model", "name"]], Some("GEMINI_MODEL")),
        Tool::OpenCode => return None,
    };
    let is_chosen = !flag_values(&invocation.args, flags).is_empty()
        || keys.iter().any(|key| settings.get(key).is_some())
        || variable.is_some_and(|name| settings.variable(name).is_some());
    policy.rules.first_model(invocation.tool).filter(|_| !is_chosen)
}

fn point_claude(
    context: &LaunchContext,
    model: Option<&str>,
    start: &mut LaunchRecipe,
    arguments: &mut Vec<String>,
) -> Result<(), SetupError> {
    // It reads only the last `--settings`, so ours carries the user's.
    let layers = context.settings.all(&[]);
    let own = layers.into_iter().find(|(origin, own)| *origin == CLAUDE_FLAG && own.is_object());
    let mut settings: Value = own.map_or(json!({}), |(_, own)| own.clone());
    if own.is_some() {
        let given = flag_values(&context.invocation.args, &[CLAUDE_FLAG]);
        given.iter().rev().for_each(|(from, to, _)| drop(arguments.drain(*from..*to)));
    }
    let (mut variables, pointing) = (claude::model_variables(context), claude::pointing(context)?);
    variables.extend(pointing.iter().map(|(name, value)| (*name, &**value)));
    variables.extend(model.map(|model| (MODEL, model)));
    claude::set_variables(context, start, variables, &mut settings);
    start.file(CLAUDE_FLAG, context.scratch.join("settings.json"), settings.to_string());
    Ok(())
}

/// Each value of one of `flags` before any `--`, after the range of the arguments that give it.
pub(super) fn flag_values<'a>(
    arguments: &'a [String],
    flags: &[&str],
) -> Vec<(usize, usize, &'a str)> {
    let options = arguments.iter().take_while(|argument| *argument != "--").enumerate();
    let values = options.filter_map(|(at, argument)| match argument.split_once('=') {
        Some((flag, value)) => flags.contains(&flag).then_some((at, at + 1, value)),
        None if flags.contains(&&**argument) => Some((at, at + 2, &**arguments.get(at + 1)?)),
        None => None,
    });
    values.collect()
}
