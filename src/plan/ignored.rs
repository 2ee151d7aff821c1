//! Refuses a model, an effort or an agent that the step's tool would ignore on any machine.
//!
//! What depends on a tool's version or settings is left to its driver, before the first spend.

use super::Invocation;
use crate::{
    model::{Cause, Name, Tool},
    workflow::{Place, Reader},
};

impl Invocation {
    /// Every effort level that Claude Code and Codex know, lowest first.
    pub(crate) const EFFORTS: [&str; 5] = ["low", "medium", "high", "xhigh", "max"];

    /// Why the effort is lost on a tool that takes only `levels` for this model, and the remedy.
    pub(crate) fn lost_effort(&self, levels: &[&str]) -> (String, String) {
        let effort = self.role.effort.as_deref().unwrap_or_default();
        let model = self.role.model.as_ref().map_or("its default model", |model| &model.raw);
        let remedy = match levels {
            [] => "it takes none there, so remove the effort".into(),
            _ => format!("use one of {}", levels.join(", ")),
        };
        (format!("{} would ignore effort `{effort}` on {model}", self.program), remedy)
    }

    pub(super) fn refuse_what_is_ignored(&self, place: &Place, reader: &mut Reader) {
        let problems = [
            (Cause::ModelUnavailable, self.effort_in_name()),
            (Cause::ModelUnavailable, self.ignored_effort()),
            (Cause::AgentUnavailable, self.disabled_agent()),
        ];
        for (cause, problem) in problems {
            let Some((why, remedy)) = problem else { continue };
            let problem = place.problem(format_args!("step `{}`: {why}", self.role.name));
            reader.report(problem.remedy(remedy).cause(cause));
        }
        // A model's name is its tool's to judge, but OpenCode's error does not name this cause.
        if let Some(model) = self.opencode_model().filter(|model| !model.contains('/')) {
            let problem = place.problem(format_args!("opencode needs a provider for `{model}`"));
            reader.warn(problem.remedy("write PROVIDER/MODEL, as `opencode models` lists it"));
        }
    }

    fn opencode_model(&self) -> Option<&str> {
        Some(&self.role.model.as_ref().filter(|_| self.tool == Tool::OpenCode)?.raw)
    }

    fn effort_in_name(&self) -> Option<(String, String)> {
        let (name, effort) = self.opencode_model()?.split_once('#')?;
        let remedy = format!("give it the model {name} and the effort {effort}");
        Some(("the plan cannot see an effort in a model's name".into(), remedy))
    }

    fn ignored_effort(&self) -> Option<(String, String)> {
        let effort = self.role.effort.as_deref()?;
        let levels: &[&str] = match self.tool {
            Tool::Claude => claude_efforts(self.role.model.as_ref()),
            // These two are modes of its own, in which it sends another effort.
            Tool::Codex if matches!(effort, "ultra" | "persistent") => &Self::EFFORTS,
            Tool::Codex | Tool::OpenCode => return None,
            Tool::Gemini => &[],
        };
        (!levels.contains(&effort)).then(|| self.lost_effort(levels))
    }

    fn disabled_agent(&self) -> Option<(String, String)> {
        let agent = self.agent.as_ref().filter(|_| self.tool == Tool::OpenCode)?;
        let why = format!("opencode would run without `{}`, which is disabled", agent.name);
        (*agent.settings.get("disable")? == true)
            .then(|| (why, format!("enable it in {}", agent.path)))
    }
}

/// The levels that Claude Code sends for `model` as they are. Any other it drops or lowers.
fn claude_efforts(model: Option<&Name>) -> &'static [&'static str] {
    let base = model.map_or("", Name::base);
    let version = base.strip_prefix("claude-").and_then(|rest| rest.split_once('-'));
    match version.unwrap_or_default() {
        (_, "3" | "3-5" | "3-7" | "4" | "4-1") | ("haiku" | "sonnet", "4-5") => &[],
        ("opus", "4-5") => &["low", "medium", "high"],
        (_, "4-6") => &["low", "medium", "high", "max"],
        _ => &Invocation::EFFORTS,
    }
}
