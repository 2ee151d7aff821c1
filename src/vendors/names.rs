//! The names that tools and providers give a meaning of their own.

use crate::model::Name;

/// The families that Claude Code takes in place of a model's name.
pub const CLAUDE_FAMILIES: [&str; 4] = ["opus", "sonnet", "haiku", "fable"];

/// A name that its provider documents as an alias, and the model that answers to it.
///
/// A retired model whose name is redirected is not one: another model then does the work.
const ALIASES: [(&str, &str); 3] = [
    ("gpt-5-6", "gpt-5-6-sol"),
    // The one model, without thinking and with it.
    ("deepseek-chat", "deepseek-v4-flash"),
    ("deepseek-reasoner", "deepseek-v4-flash"),
];

/// A name that a model is asked for by: [`Name::new`], with what its provider says that it means.
pub fn name(raw: &str) -> Name {
    let name = Name::new(raw);
    match ALIASES.iter().find(|(alias, _)| *alias == name.base()) {
        Some((_, model)) => name.alias_of(&Name::new(model)),
        None => name,
    }
}

/// Whether `name` is known to be a model's, and so not one that a deployment's owner made up.
pub fn is_known_model(name: &Name) -> bool {
    name.bare_family().is_some() || super::prices::list_price(name).is_some()
}

/// Whether `name` tells a tool to pick the model itself.
pub fn leaves_choice_to_tool(name: &Name) -> bool {
    let name = name.base();
    matches!(name, "inherit" | "default" | "auto" | "opusplan" | "best")
        || name.starts_with("auto-gemini")
}

/// The tools' own words for models, which no alias of a workflow may take.
pub const RESERVED_WORDS: [&str; 8] =
    ["opus", "sonnet", "haiku", "fable", "inherit", "default", "auto", "lite"];
