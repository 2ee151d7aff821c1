//! Which of its tool's flags a step may not pass.

use super::RunPolicy;
use crate::{
    model::Tool,
    workflow::{Field, List, Reader, excerpt, scalars::Text},
};

/// Refuses arguments that would undo the plan, or blind the run to what the tool does.
pub(super) fn check(args: &Field<List<Text>>, tool: Tool, policy: &RunPolicy, reader: &mut Reader) {
    let mut previous = "";
    for (argument, place) in args.items() {
        if let Some((why, remedy)) = objection(previous, argument, tool, policy) {
            let problem = place.problem(format_args!("`{}` {why}", excerpt(argument)));
            reader.report(problem.remedy(remedy));
        }
        previous = argument;
    }
}

fn objection(
    previous: &str,
    argument: &str,
    tool: Tool,
    policy: &RunPolicy,
) -> Option<(&'static str, &'static str)> {
    let is_among = |flags: &[&str]| flags.iter().any(|flag| gives(argument, flag));
    // After `--`, the plan's own flags would be read as text.
    let chooses_model = is_among(&["--", "--model", "--effort", "--variant", "--agent", "-m"])
        || match tool {
            Tool::Claude => is_among(&["--fallback-model", "--agents", "--settings", "--advisor"]),
            Tool::Codex => {
                is_among(&["--profile", "-p", "--oss", "--local-provider"])
                    || codex_setting(previous, argument).is_some_and(is_model_setting)
            }
            Tool::OpenCode => is_among(&["--attach", "--command"]),
            Tool::Gemini => false,
        };
    let changes_stream = match tool {
        Tool::Claude => is_among(&["--output-format", "--input-format"]),
        Tool::Codex => false,
        Tool::OpenCode => is_among(&["--format"]),
        Tool::Gemini => is_among(&["--output-format", "-o"]),
    };
    // These two count a conversation's usage from its start.
    let continues = match tool {
        Tool::Claude => {
            is_among(&["--continue", "-c", "--resume", "-r", "--from-pr", "--teleport"])
        }
        Tool::Codex => matches!(argument, "resume" | "fork"),
        Tool::OpenCode | Tool::Gemini => false,
    };
    let leaves_witness = tool == Tool::Codex
        && !policy.witness.is_empty()
        && is_among(&["--remote", "--cloud", "--ignore-user-config"]);
    let lifts_cap = policy.limits.microusd.is_some() && is_among(&["--max-budget-usd"]);
    let objections = [
        (
            chooses_model,
            "could change the model or the effort",
            "set them with `model`, `agent` or an alias",
        ),
        (changes_stream, "would change the stream that shows model and cost", "remove it"),
        (
            continues,
            "would book an earlier conversation's cost again",
            "hand on what it needs with `{{ steps.ID.text }}`",
        ),
        (leaves_witness, "may choose another provider", "remove it, or remove `witness`"),
        (lifts_cap, "would replace what is left of the run's dollar cap", "remove it"),
    ];
    objections.into_iter().find_map(|(holds, why, remedy)| holds.then_some((why, remedy)))
}

/// Whether `argument` is `flag`, with or without a value attached.
fn gives(argument: &str, flag: &str) -> bool {
    let name = argument.split_once('=').map_or(argument, |(name, _)| name);
    name == flag || (!flag.starts_with("--") && name.starts_with(flag))
}

/// The `KEY=VALUE` that `argument` gives to Codex's `-c`.
fn codex_setting<'a>(previous: &str, argument: &'a str) -> Option<&'a str> {
    if matches!(previous, "-c" | "--config") {
        return Some(argument);
    }
    ["--config=", "-c=", "-c"].iter().find_map(|flag| argument.strip_prefix(flag))
}

fn is_model_setting(setting: &str) -> bool {
    let key = setting.split(['=', '.']).next().unwrap_or_default().trim_matches([' ', '"', '\'']);
    let endings = ["model", "_provider", "_providers", "_effort", "base_url"];
    matches!(key, "profile" | "profiles" | "agents") || endings.iter().any(|end| key.ends_with(end))
}
