//! Resolves steps and their sub-workflows into one bounded sequence.

use std::{collections::BTreeSet, time::Duration};

use camino::Utf8PathBuf;
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{
    Action, Binding, Command, Purpose, Sequence, Step, Work,
    load::Planner,
    order::{self, Ordered},
    scope::{Scope, View},
    teamai,
};
use crate::workflow::{
    Field, List, Map, Opened, Place, Reader, Reference, ValueType,
    aliases::Aliases,
    excerpt,
    file::Workflow,
    scalars::{Id, ModelName, Program},
    step::{self, Call, StepKind},
    stray_references,
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3600);
const MOST_STEPS: usize = 1000;
const MOST_NESTING: usize = 16;

pub(super) struct Resolver<'p, 'a> {
    pub planner: &'p mut Planner<'a>,
    /// The workflow that the run starts from.
    pub root: &'p Workflow,
    pub aliases: Aliases<'p>,
    /// The names in `--tools` that chose some step's tool.
    pub used_tools: BTreeSet<String>,
    /// The named workflows that enclose the current step.
    callers: Vec<String>,
    count: usize,
}

/// What a step takes from the workflows around it.
#[derive(Clone, Copy)]
pub(super) struct Inherited<'a> {
    /// The enclosing step's path, and how many steps enclose this one.
    pub parent: Option<&'a str>,
    depth: usize,
    pub tool: Option<&'a Field<Program>>,
    pub model: Option<&'a Field<ModelName>>,
    pub helpers: Option<&'a Field<List<ModelName>>>,
}

impl<'a> Inherited<'a> {
    const NOTHING: Self = Self { parent: None, depth: 0, tool: None, model: None, helpers: None };

    fn overridden_by(self, file: &'a Workflow) -> Self {
        let model = file.defaults.get().and_then(|defaults| defaults.model.given());
        Self {
            tool: file.tool.given().or(self.tool),
            model: model.or(self.model),
            helpers: file.helpers.given().or(self.helpers),
            ..self
        }
    }
}

impl Planner<'_> {
    pub(super) fn steps(&mut self, file: &Workflow) {
        self.refuse_exec(file, "the steps do the work");
        if file.check.is_given() {
            self.require_command(&file.check, "give a command, or leave `check` out");
        }
        for (argument, place) in file.check.items() {
            refuse_template(argument, place, &mut self.reader);
        }
        self.plan.hooks.check = self.argv("check", &file.check).map(Command::Exact);
        self.plan.inputs = file.inputs.cloned();
        if file.inputs.is_given() {
            self.part("inputs", &file.inputs.cloned());
        }
        let config_home = self.request.config_home.as_deref();
        let aliases = Aliases::new(&file.aliases, config_home, &mut self.reader);
        let (used_tools, callers) = Default::default();
        let mut resolver =
            Resolver { planner: self, root: file, aliases, used_tools, callers, count: 0 };
        let sequence = resolver.workflow(file, Inherited::NOTHING);
        resolver.check_unpaired_roles();
        resolver.check_tools_flag(&sequence);
        let order: Vec<_> = sequence.flattened().iter().map(|step| &step.path).collect();
        self.part("the order of steps", &order);
        if !sequence.outputs.is_empty() {
            self.part("outputs", &sequence.outputs);
        }
        self.plan.work = Work::Steps(sequence);
        if file.runs_once() && self.plan.reads("feedback") {
            let problem = file.steps.place.problem("`{{ feedback }}` will be empty");
            self.reader.warn(problem.remedy("add `check`, without which the steps run once"));
        }
    }
}

impl Resolver<'_, '_> {
    pub fn reader(&mut self) -> &mut Reader {
        &mut self.planner.reader
    }

    fn workflow(&mut self, file: &Workflow, inherited: Inherited) -> Sequence {
        self.sequence(
            (&file.steps, &file.outputs),
            &file.inputs,
            None,
            inherited.overridden_by(file),
        )
    }

    fn sequence(
        &mut self,
        (steps, outputs): (&Field<List<step::Step>>, &Field<Map<Id, Reference>>),
        inputs: &Field<Map<Id, ValueType>>,
        outer: Option<&View>,
        inherited: Inherited,
    ) -> Sequence {
        let mut sequence = Sequence::default();
        if steps.is_given() && steps.is_empty() {
            self.reader().report(steps.place.problem("is empty").remedy("add a step"));
        }
        let before = self.count;
        self.count += steps.items().count();
        if self.count > MOST_STEPS {
            if before <= MOST_STEPS {
                let limit = "the plan has more than 1,000 steps, counting each call of a workflow";
                self.reader().report(steps.place.problem(limit));
            }
            return sequence;
        }
        let siblings = &order::sorted(steps.items(), self.reader());
        let mut scope = Scope { inputs, siblings, exports: Default::default(), outer };
        for entry in siblings.values() {
            let step = self.step(entry, &View { scope: &scope, step: Some(entry) }, inherited);
            if let Some(Step { action: Action::Workflow { sequence, .. }, .. }) = &step {
                let fields = sequence.outputs.keys().map(|name| (name.clone(), ValueType::Json));
                scope.exports.insert(entry.id, ValueType::Map(fields.collect()));
            }
            sequence.steps.extend(step);
        }
        let view = View { scope: &scope, step: None };
        for (name, reference, place) in outputs.entries() {
            view.check_reference(reference, None, place, self.reader());
            sequence.outputs.insert(name.into(), reference.clone().into());
        }
        sequence
    }

    fn step(&mut self, entry: &Ordered, view: &View, inherited: Inherited) -> Option<Step> {
        let Ordered { id, step, place, needs, .. } = entry;
        let path =
            inherited.parent.map_or_else(|| String::from(*id), |parent| format!("{parent}.{id}"));
        let action = match step.kind(place, self.reader())? {
            StepKind::Prompt => Action::Prompt(self.prompt(entry, &path, view, inherited)?.into()),
            StepKind::Command => {
                self.program_role(step, &path, inherited);
                self.command(step, view)?
            }
            StepKind::Workflow => {
                let inherited =
                    Inherited { parent: Some(&path), depth: inherited.depth + 1, ..inherited };
                self.call(step, view, inherited)?
            }
        };
        if self.planner.request.purpose != Purpose::Compare {
            teamai::refuse_values(&action, place, self.reader());
        }
        let (timeout, output) =
            (step.timeout.get().map(|limit| limit.0), step.output.get().cloned());
        let content = json!([needs, timeout, output, content(&action, step)]);
        self.planner.part(format!("step {path}"), &content);
        let most = self.planner.plan.policy.limits.command_timeout_ms.map(Duration::from_millis);
        let timeout = timeout.unwrap_or(DEFAULT_TIMEOUT).min(most.unwrap_or(Duration::MAX));
        let needs = needs.iter().copied().map(String::from).collect();
        Some(Step { id: String::from(*id), path, needs, timeout, output, action })
    }

    fn command(&mut self, step: &step::Step, view: &View) -> Option<Action> {
        for (name, template, place) in step.env.entries() {
            view.check_template(template, None, place, self.reader());
            if let Some(why) = unfit_variable(name, &template.render(&Value::Null)) {
                self.reader().report(place.problem(why));
            }
        }
        let script = step.command.text()?;
        refuse_template(script, &step.command.place, self.reader());
        Some(Action::Command { script: script.into(), env: step.env.cloned() })
    }

    fn call(&mut self, step: &step::Step, view: &View, inherited: Inherited) -> Option<Action> {
        let (call, place) = step.workflow.located()?;
        if inherited.depth > MOST_NESTING {
            return self.reader().refuse(place.problem("workflows nest more than 16 deep"));
        }
        let name: &str = match call {
            Call::Short(name) => name,
            Call::Long(inline) => {
                step.with.forbid(
                    self.reader(),
                    "an inline workflow sees the enclosing inputs and steps",
                );
                let body = (&inline.steps, &inline.outputs);
                let sequence = self.sequence(body, view.scope.inputs, Some(view), inherited);
                return Some(Action::Workflow { sequence, inputs: None });
            }
        };
        view.check_bindings(&step.with, self.reader());
        if let Some(start) = self.callers.iter().position(|caller| caller == name) {
            let cycle = format!("a cycle: {} calls {name}", self.callers[start..].join(" calls "));
            return self.reader().refuse(place.problem(cycle));
        }
        let file = self.named_workflow(name, place)?;
        let inputs = Some(bind(&file.inputs, &step.with, self.reader()));
        self.callers.push(name.into());
        let sequence = self.workflow(&file, inherited);
        self.callers.pop();
        Some(Action::Workflow { sequence, inputs })
    }

    fn named_workflow(&mut self, name: &str, place: &Place) -> Option<Workflow> {
        let (path, reader) = (Utf8PathBuf::from(format!("workflows/{name}.yaml")), self.reader());
        let file: Workflow = match reader.open(&path) {
            Opened::Found(document) => reader.parse(&document)?,
            Opened::Unreadable => return None,
            Opened::Missing => return reader.refuse(reader.missing(&path, place)),
        };
        file.steps.require(reader, "a workflow that is called has steps");
        for place in file.run_keys() {
            let problem = place.problem("governs a whole run, so a called workflow cannot set it");
            reader.report(problem.remedy("move it to the workflow that the run starts from"));
        }
        if file.name.text().is_some_and(|own| own != name) {
            reader.report(
                file.name.place.problem(format_args!("must be `{name}`, as the file is called")),
            );
        }
        self.planner.versions(&file);
        Some(file)
    }
}

/// Pairs a named workflow's inputs with the calling step's `with`.
fn bind(
    inputs: &Field<Map<Id, ValueType>>,
    with: &Field<Map<Id, Binding>>,
    reader: &mut Reader,
) -> IndexMap<String, (ValueType, Binding)> {
    let mut meant = BTreeSet::new();
    for (name, field) in with.fields().filter(|(name, _)| inputs.lacks(name)).take(100) {
        let problem =
            field.place.problem("the workflow has no such input").among(name, inputs.names());
        meant.extend(problem.nearest.clone());
        reader.report(problem);
    }
    let mut bound = IndexMap::new();
    for (name, declared, _) in inputs.entries() {
        if with.lacks(name) && !meant.contains(name) {
            reader.report(with.place.problem(format_args!("does not give the input `{name}`")));
        }
        let Some((binding, place)) = with.entry(name).and_then(Field::located) else { continue };
        let is_fixed =
            binding.templates().iter().all(|template| template.references().next().is_none());
        if is_fixed && let Err(mismatch) = declared.check(&binding.value(&Value::Null)) {
            reader.report(place.problem(mismatch));
        }
        bound.insert(name.into(), (declared.clone(), binding.clone()));
    }
    bound
}

/// What the policy's digest of a step covers, besides what its role shows in the open.
fn content(action: &Action, step: &step::Step) -> Value {
    match action {
        Action::Command { script, env } => json!({ "command": script, "env": env }),
        Action::Exec(_) => Value::Null,
        Action::Workflow { sequence, inputs } => {
            json!({ "outputs": sequence.outputs, "with": inputs })
        }
        Action::Prompt(prompt) => json!({
            "prompt": prompt.template,
            "with": prompt.with,
            "gate": prompt.gate,
            "program": prompt.invocation.program,
            "allow_commands": step.allow_commands.strings(),
            "args": prompt.invocation.args,
        }),
    }
}

/// Why no environment can hold this variable, and what to do instead.
pub(crate) fn unfit_variable(name: &str, value: &str) -> Option<String> {
    /// Linux's limit on `NAME=VALUE` and its closing NUL.
    const LONGEST: usize = 128 << 10;
    let why = if value.contains('\0') {
        "holds a NUL character, which no variable can".into()
    } else if name.len() + value.len() + 2 > LONGEST {
        format!("is {} bytes long, and a variable holds at most 128 KiB", value.len())
    } else {
        return None;
    };
    Some(format!("{why}; hand it over in a file, or have the command work it out"))
}

/// A value that was rendered into a command could become code.
fn refuse_template(command: &str, place: &Place, reader: &mut Reader) {
    let Some(path) = stray_references(command).next().map(excerpt) else { return };
    let problem =
        place.problem(format_args!("a command is never rendered, so it cannot read `{path}`"));
    reader
        .report(problem.remedy("put the value in a command step's `env`, and read that variable"));
}
