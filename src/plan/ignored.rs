//! Refuses a model, an effort or an agent that the step's tool would ignore on any machine.
//!
//! What depends on a tool's version or settings is left to its driver, before the first spend.

use super::Invocation;
use crate::{
    model::Cause,
    workflow::{Place, Reader},
};

impl Invocation {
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
        // A model's name is its tool's to judge, but the tool's error does not name this cause.
        let tool = self.tool;
        if let Some(model) =
            self.raw_model().filter(|it| tool.needs_provider() && !it.contains('/'))
        {
            let problem = place.problem(format_args!("{tool} needs a provider for `{model}`"));
            let remedy = format_args!("write PROVIDER/MODEL, as `{tool} models` lists it");
            reader.warn(problem.remedy(remedy));
        }
    }

    fn raw_model(&self) -> Option<&str> {
        Some(&self.role.model.as_ref()?.raw)
    }

    fn effort_in_name(&self) -> Option<(String, String)> {
        let (name, effort) = self.raw_model()?.split_once(self.tool.effort_separator()?)?;
        let remedy = format!("give it the model {name} and the effort {effort}");
        Some(("the plan cannot see an effort in a model's name".into(), remedy))
    }

    fn ignored_effort(&self) -> Option<(String, String)> {
        let (effort, model) = (self.role.effort.as_deref()?, self.role.model.as_ref());
        self.tool.efforts_instead_of(effort, model).map(|levels| self.lost_effort(levels))
    }

    fn disabled_agent(&self) -> Option<(String, String)> {
        let agent = self.agent.as_ref()?;
        let why = format!("{} would run without `{}`, which is disabled", self.tool, agent.name);
        (*agent.settings.get(self.tool.agent_off_switch()?)? == true)
            .then(|| (why, format!("enable it in {}", agent.path)))
    }
}
