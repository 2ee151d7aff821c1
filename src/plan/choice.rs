//! A prompt step's model: its role's profile; or else its own `model`, its agent's,
//! `defaults.model` or its tool's default. Nothing falls back from one that cannot be honoured.

use super::{
    Diagnostic, Helpers, Role, Source,
    order::Ordered,
    steps::{Inherited, Resolver},
};
use crate::{
    model::{Cause, Digest, Name},
    vendors::{self, CLAUDE_FAMILIES, Program, leaves_choice_to_tool},
    workflow::{
        Field, List, Place,
        agent::Definition,
        aliases::{Resolved, Unresolved},
        scalars::ModelName,
        step::StepModel,
    },
};

/// A model and an effort, as the matching fields of a role, and why.
pub(super) struct ModelChoice {
    pub role: Role,
    pub reason: String,
}

impl ModelChoice {
    fn new(
        source: Source,
        model: Option<&str>,
        effort: Option<&str>,
        reason: impl Into<String>,
    ) -> Self {
        // `inherit` asks for no flag at all.
        let model = model.filter(|name| *name != "inherit").map(vendors::name);
        let claimed = model.as_ref().is_some_and(|name| !leaves_choice_to_tool(name));
        let role =
            Role { model, effort: effort.map(String::from), claimed, source, ..Role::default() };
        Self { role, reason: reason.into() }
    }

    fn through_alias(source: Source, alias: &str, entry: &Resolved, said_by: &str) -> Self {
        let Resolved { model, effort, file } = entry;
        let reason = format!("{said_by} names the alias `{alias}`, as {file} defines it");
        let mut choice = Self::new(source, Some(model), effort.as_deref(), reason);
        choice.role.alias = Some(alias.into());
        choice.role.alias_digest = Some(Digest::of_json(&(model, effort)));
        choice
    }
}

impl Resolver<'_, '_> {
    pub(super) fn choose(
        &mut self,
        entry: &Ordered,
        path: &str,
        program: Program,
        definition: Option<&mut Definition>,
        inherited: Inherited,
    ) -> Option<ModelChoice> {
        let replaced = self.root.is_explicit() || entry.step.model.is_given();
        let (agents, agent_effort) = match definition {
            Some(definition) => (
                self.agents_model(definition, program, replaced),
                definition.agent.effort.as_deref(),
            ),
            None => (None, None),
        };
        if self.root.is_explicit() {
            return self.profiles_model(entry, program, inherited);
        }
        if let Some(field) = entry.step.model.given() {
            return match field.get()? {
                StepModel::Short(name) => {
                    self.named(name, &field.place, Source::Step, path, program)
                }
                StepModel::Long(exact) => {
                    let (name, effort) = (exact.name.text()?, exact.effort.text());
                    Some(ModelChoice::new(Source::Step, Some(name), effort, "the step names it"))
                }
            };
        }
        match (agents, inherited.model) {
            (Some(choice), _) => Some(choice),
            (None, Some(field)) => {
                self.named(field.text()?, &field.place, Source::Defaults, path, program)
            }
            (None, None) => {
                let effort = agent_effort.filter(|_| program.tool.effort_separator().is_none());
                let reason = format!("nothing names a model, so {} chooses", program.name);
                Some(ModelChoice::new(Source::ToolDefault, None, effort, reason))
            }
        }
    }

    /// The agent's own model, which also replaces any alias in its definition.
    fn agents_model(
        &mut self,
        definition: &mut Definition,
        program: Program,
        replaced: bool,
    ) -> Option<ModelChoice> {
        let Definition { agent, place, may_be_alias, .. } = definition;
        let (name, file) = (agent.model.take()?, place.file());
        let resolved = match may_be_alias {
            true => self.aliases.resolve(&name, program, &mut self.planner.reader),
            false => Err(Unresolved::NotAnAlias),
        };
        match resolved {
            Ok(mut entry) => {
                entry.effort = agent.effort.take().or(entry.effort);
                (agent.model, agent.effort) = (Some(entry.model.clone()), entry.effort.clone());
                Some(ModelChoice::through_alias(Source::Agent, &name, &entry, file))
            }
            Err(Unresolved::NotAnAlias) => {
                if *may_be_alias && !replaced {
                    self.check_spelling(&name, place).ok()?;
                }
                let reason = match name.as_str() {
                    "inherit" => format!("{file} says `inherit`, which keeps defaults.model out"),
                    _ => format!("{file} names it"),
                };
                let name = agent.model.insert(name);
                Some(ModelChoice::new(Source::Agent, Some(name), agent.effort.as_deref(), reason))
            }
            Err(_) if replaced => None,
            Err(_) => {
                let (tool, instead) =
                    (program.name, "so defaults.model or the tool's default applies");
                let unmapped =
                    format_args!("its alias `{name}` gives no model for {tool}, {instead}");
                self.reader().warn(place.problem(unmapped));
                None
            }
        }
    }

    fn profiles_model(
        &mut self,
        entry: &Ordered,
        program: Program,
        inherited: Inherited,
    ) -> Option<ModelChoice> {
        const WHY: &str = "under an explicit model policy, the role's profile gives the model";
        let (id, reader) = (entry.id, &mut self.planner.reader);
        entry.step.model.forbid(reader, WHY);
        inherited.model.inspect(|model| model.forbid(reader, WHY));
        if inherited.parent.is_some() {
            let problem = entry.place.problem("a nested prompt step cannot pair with a role");
            return reader.refuse(problem.remedy("move it to the top level of `steps`"));
        }
        let policy = self.root.model_policy.get()?;
        let roles = &policy.chosen_task()?.roles;
        if roles.lacks(id) {
            let problem = entry.step.id.place.problem(format_args!("the task has no role `{id}`"));
            return reader.refuse(problem.among(id, roles.names()));
        }
        let selection = self.planner.plan.policy.model_selection.as_ref()?;
        let role = selection.roles.iter().find(|role| role.role == id)?;
        let profile = policy.profiles.entry(&role.profile)?.get()?;
        if role.version.is_some() {
            let problem = profile.version.place.problem("an agent CLI cannot be held to a version");
            reader.report(problem.remedy("name the snapshot in model_id"));
        }
        let model = if program.tool.needs_provider() {
            format!("{}/{}", role.provider, role.model_id)
        } else {
            role.model_id.clone()
        };
        let effort = role.reasoning_effort.as_deref();
        let mut choice = ModelChoice::new(Source::Profile, Some(&model), effort, &role.reason);
        if !choice.role.claimed {
            let problem = profile.model_id.place.problem("leaves the choice to the tool");
            reader.report(problem.remedy("an explicit policy names a model"));
        }
        choice.role.profile = Some(role.profile.clone());
        Some(choice)
    }

    /// Reports the roles of an explicit policy that no prompt step has.
    pub(super) fn check_unpaired_roles(&mut self) {
        let policy = self.root.model_policy.get().filter(|_| self.root.is_explicit());
        let Some(task) = policy.and_then(|policy| policy.chosen_task()) else { return };
        let steps = self.root.steps.items().map(|(step, _)| step);
        let prompts = steps.filter(|step| step.prompt.is_given() || step.prompt_file.is_given());
        let ids: Vec<&str> = prompts.filter_map(|step| step.id.text()).collect();
        for (name, role) in task.roles.fields().take(16).filter(|(name, _)| !ids.contains(name)) {
            let problem = role.place.problem("no prompt step has this role's name as its id");
            self.reader().report(problem.among(name, ids.iter().copied()));
        }
    }

    /// What a step's `model` or `defaults.model` stands for on the step's tool.
    fn named(
        &mut self,
        name: &str,
        place: &Place,
        source: Source,
        path: &str,
        program: Program,
    ) -> Option<ModelChoice> {
        let (said_by, or_else) = match source {
            Source::Defaults => ("defaults.model", "set `model` on the step"),
            _ => ("the step", "remove `model` from the step"),
        };
        match self.look_up(name, place, path, program, or_else).ok()? {
            Some(entry) => Some(ModelChoice::through_alias(source, name, &entry, said_by)),
            None => Some(ModelChoice::new(source, Some(name), None, format!("{said_by} names it"))),
        }
    }

    /// An alias's entry, or `None` for a model's own name. A failure is reported.
    fn look_up(
        &mut self,
        name: &str,
        place: &Place,
        path: &str,
        program: Program,
        or_else: &str,
    ) -> Result<Option<Resolved>, ()> {
        let tool = program.name;
        let (fault, remedy) = match self.aliases.resolve(name, program, &mut self.planner.reader) {
            Ok(entry) => match slip_for(&entry.model, CLAUDE_FAMILIES) {
                None => return Ok(Some(entry)),
                Some(meant) => (
                    format!("`{}` in {} looks like a slip for `{meant}`", entry.model, entry.file),
                    "correct it",
                ),
            },
            Err(Unresolved::NotAnAlias) => return self.check_spelling(name, place).map(|()| None),
            Err(Unresolved::NoEntry(file)) => {
                (format!("the alias has no entry for {tool} in {file}"), "add an entry")
            }
            Err(Unresolved::TurnedOff(file)) => {
                (format!("{file} turns the alias off"), "delete that entry")
            }
            Err(Unresolved::Broken(file)) => {
                (format!("the aliases in {file} cannot be loaded"), "mend them")
            }
        };
        let problem =
            place.problem(format_args!("step `{path}` cannot use `{name}` on {tool}: {fault}"));
        let problem = problem.remedy(format_args!("{remedy}, or {or_else}"));
        self.reader().report(problem.cause(Cause::ModelUnavailable));
        Err(())
    }

    /// A slip in an alias would pass as a model's name, and fail only once earlier steps had spent.
    pub(super) fn check_spelling(&mut self, name: &str, place: &Place) -> Result<(), ()> {
        let known = self.aliases.names().take(256).chain(CLAUDE_FAMILIES);
        let Some(meant) = slip_for(name, known) else { return Ok(()) };
        let problem = place.problem(format_args!("`{name}` is no alias, and looks like a slip"));
        let problem = problem
            .remedy(format_args!("if it is a model, give a step `model: {{ name: {name} }}`"));
        self.reader()
            .report(Diagnostic { nearest: Some(meant), ..problem.cause(Cause::ModelUnavailable) });
        Err(())
    }

    pub(super) fn helpers(
        &mut self,
        listed: Option<&Field<List<ModelName>>>,
        path: &str,
        program: Program,
    ) -> Helpers {
        const MOST: usize = 16;
        let Some(listed) = listed else {
            return Helpers::usual_for(program.tool);
        };
        if listed.items().nth(MOST).is_some() {
            self.reader().report(listed.place.problem("lists more than 16 models"));
        }
        let mut models = Vec::new();
        for (name, place) in listed.items().take(MOST) {
            if let Ok(entry) = self.look_up(name, place, path, program, "remove it from `helpers`")
            {
                models.push(vendors::name(entry.as_ref().map_or(name, |entry| &entry.model)));
            }
        }
        // An empty list allows no other model, so it leaves subagents pinned.
        Helpers { declared: !models.is_empty(), models }
    }
}

/// The one of `known` that `name` is a single slip away from, unless it reads as a model's name.
fn slip_for<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    if name.contains(|c: char| c.is_ascii_digit()) || Name::new(name).is_bare_family() {
        return None;
    }
    let typed = name.to_lowercase();
    let is_near = |known: &&str| {
        known.len().abs_diff(typed.len()) <= 1 && strsim::osa_distance(&typed, known) <= 1
    };
    known.into_iter().find(is_near).map(String::from)
}
