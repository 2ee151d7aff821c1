//! Which agent CLI runs a step.

use strum::VariantNames;

use super::{
    Action, Diagnostic, Sequence,
    load::Planner,
    order::Ordered,
    steps::{Inherited, Resolver},
};
use crate::{
    model::{Cause, Tool},
    vendors::Program,
};

const FLAG: &str = "--tools";

impl Planner<'_> {
    pub(super) fn refuse_tools(&mut self) {
        if !self.request.flags.tools.is_empty() {
            self.reader.report(Diagnostic::flag(FLAG, "applies only to a workflow with `steps`"));
        }
    }
}

impl Resolver<'_, '_> {
    /// The step's own tool; else that of `--tools` for the step, its agent or all; else the file's.
    pub(super) fn program(
        &mut self,
        entry: &Ordered,
        path: &str,
        inherited: Inherited,
    ) -> Option<Program> {
        if entry.step.tool.is_given() {
            return entry.step.tool.copied();
        }
        let names = [Some(path), Some(entry.id), entry.step.agent.text(), Some("default")];
        let chosen = &self.planner.request.flags.tools;
        if let Some((name, tool)) =
            names.into_iter().flatten().find_map(|name| chosen.get_key_value(name))
        {
            self.used_tools.insert(name.clone());
            return Program::named(tool);
        }
        if let Some(tool) = inherited.tool {
            return tool.copied();
        }
        let tools = Tool::VARIANTS.join(", ");
        let remedy = format!("set `tool` to one of {tools}, or give --tools default=TOOL");
        let problem = entry.place.problem(format_args!("step `{path}` has no tool")).remedy(remedy);
        self.reader().refuse(problem.cause(Cause::ToolUnconfigured))
    }

    pub(super) fn check_tools_flag(&mut self, sequence: &Sequence) {
        // A step with a problem is not in the sequence, though the flag may be meant for it.
        let complete = !self.reader().has_problems();
        let steps = sequence.flattened();
        let roles = steps.iter().filter_map(|step| match &step.action {
            Action::Prompt(prompt) => Some(&prompt.invocation.role),
            _ => None,
        });
        let names = roles.flat_map(|role| role.agent.iter().chain([&role.name]));
        let names: Vec<&str> = names.map(String::as_str).chain(["default"]).collect();
        for (name, tool) in &self.planner.request.flags.tools {
            let problem = |message| Diagnostic::flag(format_args!("{FLAG} {name}={tool}"), message);
            let problem = if Program::named(tool).is_none() {
                problem("there is no such tool")
                    .among(tool, Program::names())
                    .cause(Cause::ToolUnsupported)
            } else if !complete || self.used_tools.contains(name) {
                continue;
            } else if names.contains(&name.as_str()) {
                problem("changes no step").remedy("a step's own `tool` beats this flag")
            } else {
                problem("names no prompt step and no agent").among(name, names.iter().copied())
            };
            self.reader().report(problem);
        }
    }
}
