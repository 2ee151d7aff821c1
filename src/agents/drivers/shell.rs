//! Gives an agent's shell the user's own variables back, in place of those that steer the tool.
//! A test that the agent runs then calls its provider as it would from the user's shell.

use std::{collections::BTreeMap, fmt::Write as _};

use super::LaunchRecipe;

/// What each variable that a launch changes is for the user. `None` means unset.
pub(super) type OwnVariables = BTreeMap<String, Option<String>>;

impl LaunchRecipe {
    /// The user's value, as `lookup` gives it, of each variable that is set so far.
    pub(super) fn own_variables(&self, lookup: impl Fn(&str) -> Option<String>) -> OwnVariables {
        let names = self.env.iter().filter_map(|(name, _)| name.to_str());
        names.map(|name| (name.into(), lookup(name))).collect()
    }
}

/// A script that restores `variables`, and then reads the user's own script, if `hook` names one.
pub(super) fn restoring_script(variables: &OwnVariables, hook: &str) -> String {
    let mut script = String::new();
    for (name, value) in variables {
        _ = match value.as_deref().map(shlex::try_quote) {
            Some(Ok(value)) => writeln!(script, "export {name}={value}"),
            _ => writeln!(script, "unset {name}"),
        };
    }
    script + &format!("if [ -f \"${{{hook}-}}\" ]; then . \"${hook}\"; fi\n")
}
