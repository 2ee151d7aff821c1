//! A prompt step: its text, its agent and what its tool is allowed.

use camino::{Utf8Component, Utf8Path};

use super::{
    Diagnostic, Invocation, Prompt, Role, Source, args,
    order::Ordered,
    scope::View,
    steps::{Inherited, Resolver},
};
use crate::{
    model::{Cause, text::nearest},
    workflow::{
        InvalidTemplate, Opened, Place, Template,
        agent::{self, Definition},
        choices::Access,
        scalars::Program,
        step::Step,
    },
};

impl Resolver<'_, '_> {
    pub(super) fn prompt(
        &mut self,
        entry: &Ordered,
        path: &str,
        view: &View,
        inherited: Inherited,
    ) -> Option<Prompt> {
        let step = entry.step;
        view.check_bindings(&step.with, self.reader());
        let template = self.template(step).map(|(template, place)| {
            view.check_template(&template, Some(&step.with), place, self.reader());
            if template.references().next().is_none()
                && template.texts().all(|it| it.trim().is_empty())
            {
                self.reader().report(place.problem("the prompt is blank"));
            }
            template
        });
        let invocation = self.invocation(entry, path, inherited);
        Some(Prompt {
            template: template?,
            with: step.with.cloned(),
            gate: step.gate.copied().unwrap_or_default(),
            invocation: invocation?,
        })
    }

    fn template<'s>(&mut self, step: &'s Step) -> Option<(Template, &'s Place)> {
        let Some((name, place)) = step.prompt_file.located() else {
            return step.prompt.located().map(|(template, place)| (template.clone(), place));
        };
        let (name, reader) = (Utf8Path::new(name.trim_start_matches("./")), self.reader());
        if !name.starts_with("prompts")
            || name.components().any(|it| it == Utf8Component::ParentDir)
        {
            let problem = place.problem("must lie under prompts/ in the workdir");
            return reader.refuse(problem.remedy("write it as prompts/NAME.md, with no `..`"));
        }
        let document = match reader.open(name) {
            Opened::Found(document) => document,
            Opened::Missing => return reader.refuse(reader.missing(name, place)),
            Opened::Unreadable => return None,
        };
        let located = |error: InvalidTemplate| {
            let line = document.text.lines().position(|line| line.parse::<Template>().is_err());
            Diagnostic { line: line.map(|at| at + 1), ..document.place.problem(error) }
        };
        let template =
            reader.accept(document.text.trim_end_matches('\n').parse().map_err(located))?;
        Some((template, place))
    }

    fn invocation(
        &mut self,
        entry: &Ordered,
        path: &str,
        inherited: Inherited,
    ) -> Option<Invocation> {
        let step = entry.step;
        let allow_commands = self.allowed_commands(step);
        let program = self.program(entry, path, inherited)?;
        let usd = self.planner.step_cap(step);
        let policy = &self.planner.plan.policy;
        let guarded = args::Guarded {
            witnessed: !policy.witness.is_empty(),
            capped: policy.limits.microusd.or(usd).is_some(),
        };
        args::check(&step.args, program.tool, guarded, &mut self.planner.reader);
        let mut definition = match step.agent.located() {
            Some((name, place)) => Some(self.agent(name, place, program)?),
            None if step.agent.is_given() => return None,
            None => None,
        };
        let helpers = self.helpers(step.helpers.given().or(inherited.helpers), path, program);
        let choice = self.choose(entry, path, program, definition.as_mut(), inherited)?;
        let role = Role {
            name: path.into(),
            helpers,
            tool: Some(program.tool),
            agent: definition.as_ref().map(|definition| definition.agent.name.clone()),
            agent_digest: definition.as_ref().map(|definition| definition.digest),
            writes: step.workspace.copied() == Some(Access::Write),
            usd,
            ..choice.role
        };
        let named_at = step.model.given().map(|model| &model.place);
        let by_default = inherited.model.filter(|_| role.source == Source::Defaults);
        let named_at = named_at.or(by_default.map(|model| &model.place)).unwrap_or(entry.place);
        self.planner.hold_role(&role, named_at, step.helpers.given().or(inherited.helpers));
        self.planner.check_witnessed(&role, entry.place);
        self.planner.check_priced(self.root, &role, entry.place);
        self.planner.plan.policy.roles.push(role.clone());
        let invocation = Invocation {
            tool: program.tool,
            program: program.name.into(),
            role,
            reason: choice.reason,
            agent: definition.map(|definition| definition.agent),
            allow_commands,
            args: step.args.strings(),
        };
        invocation.refuse_what_is_ignored(entry.place, self.reader());
        Some(invocation)
    }

    fn allowed_commands(&mut self, step: &Step) -> Vec<String> {
        if step.workspace.copied() != Some(Access::Write) {
            if step.workspace.get().is_some() || !step.workspace.is_given() {
                step.allow_commands
                    .forbid(self.reader(), "only a step with `workspace: write` takes it");
            }
            return Vec::new();
        }
        let check = shlex::try_join(self.root.check.items().map(|(argument, _)| &**argument));
        let check = check.ok().filter(|line| !line.is_empty());
        check.into_iter().chain(step.allow_commands.strings()).collect()
    }

    fn agent(&mut self, name: &str, place: &Place, program: Program) -> Option<Definition> {
        let request = self.planner.request;
        let folders = agent::Folders {
            tool: program.tool,
            workdir: &request.workdir,
            home: request.home.as_deref(),
            config_home: request.config_home.as_deref(),
        };
        self.reader().all_or_nothing(Cause::AgentUnavailable, |reader| {
            agent::find(name, program, &folders, reader)?.or_else(|| {
                let (paths, known) = (folders.usual_paths(name), folders.names());
                let files: Vec<_> = paths.iter().map(|path| path.as_str()).collect();
                let problem =
                    place.problem(format_args!("there is no agent `{name}` for {}", program.name));
                let problem = problem.remedy(format_args!("define it in {}", files.join(" or ")));
                let in_its_file = folders.name_in_usual_file(name);
                let nearest = in_its_file
                    .or_else(|| nearest(name, known.iter().map(String::as_str)).map(Into::into))
                    .or_else(|| paths.iter().find_map(|path| reader.similar_file(path)));
                reader.refuse(Diagnostic { nearest, ..problem })
            })
        })
    }
}
