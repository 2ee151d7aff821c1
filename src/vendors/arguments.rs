//! The flags of each tool that bear on a plan.

use crate::model::Tool;

/// What an argument does that a plan may not leave to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArgumentEffect {
    /// It could choose the model, the effort or the agent.
    ChoosesModel,
    /// It changes the format of the tool's output.
    ChangesStream,
    /// It continues a conversation, whose usage the tool then counts from its start.
    Continues,
    /// It may choose another provider.
    ChoosesProvider,
    /// It sets the tool's own dollar cap.
    SetsCap,
}

impl Tool {
    /// What `argument` does when it follows `previous`.
    pub fn effect_of(self, previous: &str, argument: &str) -> Option<ArgumentEffect> {
        use ArgumentEffect::{ChangesStream, ChoosesModel, ChoosesProvider, Continues, SetsCap};
        // After `--`, the plan's own flags would be read as text.
        const OF_ANY: [(ArgumentEffect, &str); 2] = [
            (ChoosesModel, "-- --model --effort --variant --agent -m"),
            (SetsCap, "--max-budget-usd"),
        ];
        let own: &[_] = match self {
            Self::Claude => &[
                (ChoosesModel, "--fallback-model --agents --settings --advisor"),
                (ChangesStream, "--output-format --input-format"),
                (Continues, "--continue -c --resume -r --from-pr --teleport"),
            ],
            Self::Codex if codex_setting(previous, argument).is_some_and(is_model_setting) => {
                return Some(ChoosesModel);
            }
            Self::Codex if matches!(argument, "resume" | "fork") => return Some(Continues),
            Self::Codex => &[
                (ChoosesModel, "--profile -p --oss --local-provider"),
                (ChoosesProvider, "--remote --cloud --ignore-user-config"),
            ],
            Self::OpenCode => &[(ChoosesModel, "--attach --command"), (ChangesStream, "--format")],
            Self::Gemini => &[(ChangesStream, "--output-format -o")],
        };
        let is_among = |flags: &str| flags.split(' ').any(|flag| gives(argument, flag));
        OF_ANY.iter().chain(own).find_map(|&(effect, flags)| is_among(flags).then_some(effect))
    }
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
