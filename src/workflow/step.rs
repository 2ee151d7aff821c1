//! The keys of a step, and the shapes of the values that only steps have.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    Binding, Diagnostic, Field, List, Map, Place, Reader, Reference, Template, ValueType,
    choices::Access,
    excerpt,
    record::{Refusals, records},
    scalars::{
        AgentName, Id, Limit, ModelName, Program, Prose, Scalar, Text, Token, Variable, text,
        text_schema,
    },
    shape::{Definitions, Shape, defined, given},
    tree::{Kind, Node, Style},
};
use crate::model::Micros;

type Refusal = (&'static [&'static str], &'static str);

pub(super) const TEAM_ONLY: &str = "it needs teamai's team repository or services, so remove it";
pub(super) const LOOP: Refusal = (
    &["loop", "break"],
    "set `check` and limits.iterations: the steps repeat until the check passes",
);
pub(super) const ENDS: Refusal = (
    &["end", "ends"],
    "a run ends when every step and the check pass; `gate: true` lets a step reject",
);

const STEP: Refusals = &[
    LOOP,
    ENDS,
    (
        &["if"],
        "a step is skipped when one that it needs fails, so test the condition in a command step",
    ),
    (&["for_each"], "write a step for each item, or start a run for each with --input"),
    (
        &["continue_on_failure"],
        "end the command with `|| true`, or give later steps `needs` without it",
    ),
    (&["max_turns"], "pass the tool's own flag in `args`"),
    (
        &["budget", "on_limit"],
        "use limits.usd, on the step or at the top, or metering.max_tokens, which halt the run",
    ),
    (&["permissions"], "use `workspace: write` and `allow_commands`"),
    (&["session"], "each prompt starts afresh; pass text on with {{ steps.ID.text }}"),
    (&["approve", "choose", "interactive"], "use --comprehension-every to halt for a person"),
    (&["scorers"], "use `score` at the top of the file, or a step with `gate: true`"),
    (&["effort"], "write `model: { name: MODEL, effort: EFFORT }`, or set the effort in an alias"),
    (&["deliver", "role", "requires"], TEAM_ONLY),
];
const STEP_LIMITS: Refusals = &[
    (&["timeout"], "set `timeout` on the step itself"),
    (&["iterations", "command_timeout"], "set it in `limits` at the top of the file"),
];
const INLINE: Refusals = &[
    LOOP,
    ENDS,
    (&["defaults", "inputs"], "an inline workflow uses the enclosing one's; move it to workflows/"),
];

records! {
    /// One step: a prompt, a command or a sub-workflow.
    struct Step(Others::Refused(STEP)) {
        /// A name that is unique among its siblings.
        id: Id = required,
        /// The steps that must pass first. The default is the step before.
        needs: List<Id>,
        /// The prompt to send, as a template.
        prompt: Template,
        /// A file under prompts/ that holds the prompt.
        prompt_file: Prose,
        /// A shell command. It is never rendered; pass values in env.
        command: Prose,
        /// The name of a file in workflows/, or inline steps.
        workflow: Call,
        /// A named workflow's inputs, or a prompt's values for {{ with.x }}.
        with: Map<Id, Binding>,
        /// A command's extra variables, as templates.
        env: Map<Variable, Template>,
        /// The type of what the step gives.
        output: ValueType,
        /// Whether the prompt may reject the iteration.
        gate: bool,
        /// The agent to run the prompt as.
        agent: AgentName,
        /// A model or an alias. It beats the agent's model and defaults.model. A command that has one runs behind the witness.
        model: StepModel,
        /// The agent CLI. It beats the file's tool and --tools.
        tool: Program,
        /// The other models that subagents and side calls may use.
        helpers: List<ModelName>,
        /// The longest running time. The default is 1h, and it is never past command_timeout.
        timeout: Limit<Duration>,
        /// Where each launch of the step stops.
        limits: StepLimits,
        /// Whether the prompt may edit files. The default is read-only.
        workspace: Access,
        /// Shell commands that a writing prompt may run besides the check.
        allow_commands: List<Prose>,
        /// More flags for the tool, except ones that choose a model or an effort.
        args: List<Text>,
    }

    /// Where each launch of one prompt step stops.
    struct StepLimits(Others::Refused(STEP_LIMITS)) {
        /// The most US dollars, which is also what the step holds of a shared allowance.
        usd: Limit<Micros> = required,
    }

    /// Steps that run as one step of the enclosing workflow.
    struct InlineWorkflow(Others::Refused(INLINE)) {
        /// The steps.
        steps: List<Step> = required,
        /// What later steps read: a path into these steps for each name.
        outputs: Map<Id, Reference>,
    }

    /// A model that no alias stands between.
    struct ExactModel {
        /// The model's name, as the tool takes it.
        name: ModelName = required,
        /// How hard it is asked to think.
        effort: Token,
    }
}

/// What a step does.
#[derive(Clone, Copy)]
pub enum StepKind {
    Prompt,
    Command,
    Workflow,
}

impl Step {
    /// The kind of its one action. Keys that this kind does not take are reported.
    pub fn kind(&self, place: &Place, reader: &mut Reader) -> Option<StepKind> {
        const ACTIONS: &str = "a step has exactly one of prompt, prompt_file, command and workflow";
        let mut actions = given!(self: prompt prompt_file command workflow);
        match (actions.next(), actions.next()) {
            (Some(_), None) => {}
            (None, _) => return reader.refuse(place.problem("has no action").remedy(ACTIONS)),
            (_, Some(second)) => {
                return reader.refuse(second.problem("is a second action").remedy(ACTIONS));
            }
        }
        let mut refuse = |places: &mut dyn Iterator<Item = &Place>, why: &str| {
            places.for_each(|place| reader.report(place.problem(why)));
        };
        if !self.command.is_given() {
            refuse(&mut given!(self: env), "only command steps take it");
        }
        if self.prompt.is_given() || self.prompt_file.is_given() {
            return Some(StepKind::Prompt);
        }
        let mut for_prompts = given!(self: agent tool gate workspace allow_commands args);
        refuse(&mut for_prompts, "only prompt and prompt_file steps take it");
        if self.command.is_given() {
            refuse(&mut given!(self: with), "a command step takes its values in `env`");
            return Some(StepKind::Command);
        }
        refuse(&mut given!(self: model helpers limits), "only prompt and command steps take it");
        refuse(&mut given!(self: output), "a workflow step gives that workflow's `outputs`");
        refuse(
            &mut given!(self: timeout),
            "a workflow step has no time of its own: limit its steps",
        );
        Some(StepKind::Workflow)
    }
}

/// A value with a short form and a long one, which is a mapping.
pub enum ShortOr<S, L> {
    Short(S),
    Long(Box<L>),
}

pub type Call = ShortOr<Token, InlineWorkflow>;
pub type StepModel = ShortOr<ModelName, ExactModel>;

impl<S: Shape, L: Shape> Shape for ShortOr<S, L> {
    fn read(node: &Node, place: &Place, reader: &mut Reader) -> Option<Self> {
        match node.kind {
            Kind::Map(_) => L::read(node, place, reader).map(|long| Self::Long(long.into())),
            _ => S::read(node, place, reader).map(Self::Short),
        }
    }

    fn schema(definitions: &mut Definitions) -> Value {
        json!({ "anyOf": [S::schema(definitions), L::schema(definitions)] })
    }
}

impl Scalar for Template {
    fn parse(node: &Node, place: &Place) -> Result<Self, Diagnostic> {
        let text = match node.unquoted() {
            Some(text) if !node.is_null() => text,
            _ => text(node, place)?,
        };
        text.parse().map_err(|error: super::InvalidTemplate| place.problem(error))
    }

    fn describe() -> Value {
        text_schema()
    }
}

impl Scalar for Reference {
    fn parse(node: &Node, place: &Place) -> Result<Self, Diagnostic> {
        let path = text(node, place)?.trim();
        let braced = path.strip_prefix("{{").and_then(|path| path.strip_suffix("}}"));
        let parsed = braced.unwrap_or(path).trim().parse();
        parsed.map_err(|error: super::InvalidTemplate| place.problem(error))
    }

    fn describe() -> Value {
        json!({ "type": "string" })
    }
}

/// The number, boolean or null that an unquoted scalar spells.
pub(super) fn literal(node: &Node) -> Option<Value> {
    if node.is_null() {
        return Some(Value::Null);
    }
    let parsed = serde_json::from_str(&node.unquoted()?.to_ascii_lowercase()).ok();
    parsed.filter(|value: &Value| value.is_number() || value.is_boolean())
}

/// Reads a `T` as a field, for that type's helpers.
pub(super) fn field<T: Shape>(node: &Node, place: &Place, reader: &mut Reader) -> Field<T> {
    Field::read(node, place.clone(), reader)
}

impl Shape for Binding {
    fn read(node: &Node, place: &Place, reader: &mut Reader) -> Option<Self> {
        match &node.kind {
            Kind::List(_) => {
                let items = field::<List<Self>>(node, place, reader);
                Some(Self::List(items.items().map(|(item, _)| item.clone()).collect()))
            }
            Kind::Map(_) => Some(Self::Map(field::<Map<Text, Self>>(node, place, reader).cloned())),
            Kind::Scalar(text, style) => match literal(node) {
                // `1.10` would reach a prompt as `1.1`.
                Some(Value::Number(number))
                    if *style == Style::Plain && number.to_string() != **text =>
                {
                    Some(Self::Template(Template::literal(&**text)))
                }
                Some(value) => Some(Self::Literal(value)),
                None => Template::read(node, place, reader).map(Self::Template),
            },
        }
    }

    fn schema(_: &mut Definitions) -> Value {
        json!({})
    }
}

impl Shape for ValueType {
    fn read(node: &Node, place: &Place, reader: &mut Reader) -> Option<Self> {
        let parsed = match &node.kind {
            Kind::List(items) if items.len() == 1 => {
                let each = Self::read(&items[0], &place.index(0, items[0].line), reader)?;
                Some(Self::List(each.into()))
            }
            Kind::Map(entries) if !entries.is_empty() => {
                let fields = field::<Map<Id, Self>>(node, place, reader);
                let whole = fields.fields().all(|(_, field)| field.get().is_some());
                return whole.then(|| Self::Map(fields.cloned()));
            }
            Kind::Scalar(text, _) => named_type(text, 8),
            _ => None,
        };
        parsed.or_else(|| {
            let given = node.unquoted().map_or_else(String::new, excerpt);
            let nearest =
                crate::model::text::nearest(&given, ["string", "number", "boolean", "json"]);
            let problem = place.problem(format_args!("{node} is not a type")).remedy(
                "use string, number, boolean, json, `a | b`, [type] or a mapping of names to types",
            );
            reader.refuse(Diagnostic { nearest: nearest.map(String::from), ..problem })
        })
    }

    fn schema(definitions: &mut Definitions) -> Value {
        defined("Type", definitions, |definitions| {
            json!({
                "description": "string, number, boolean, json, `a | b`, [type] or a mapping of types.",
                "anyOf": [
                    { "enum": ["string", "number", "boolean", "json"] },
                    { "type": "string", "pattern": "\\||^\\[.*\\]$" },
                    { "allOf": [List::<Self>::schema(definitions)], "minItems": 1, "maxItems": 1 },
                    { "allOf": [Map::<Id, Self>::schema(definitions)], "minProperties": 1 },
                ],
            })
        })
    }
}

fn named_type(text: &str, brackets: usize) -> Option<ValueType> {
    let text = text.trim();
    if let Some(each) = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')) {
        return Some(ValueType::List(named_type(each, brackets.checked_sub(1)?)?.into()));
    }
    match text {
        "string" => Some(ValueType::String),
        "number" => Some(ValueType::Number),
        "boolean" => Some(ValueType::Boolean),
        "json" => Some(ValueType::Json),
        _ => {
            let words: Vec<String> = text.split('|').map(|word| word.trim().into()).collect();
            let is_enum = words.len() > 1 && words.iter().all(|word| Token::SPELLING.allows(word));
            is_enum.then_some(ValueType::Enum(words))
        }
    }
}
