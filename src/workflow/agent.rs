//! Agent definitions: each tool's own files, and `agents/NAME.yaml`, which suits any tool.

use camino::{Utf8Path, Utf8PathBuf};
use serde_json::Value;

use super::{
    List, Map, Place, Reader,
    reader::{Document, Opened},
    record::records,
    scalars::{ModelName, Program, Prose, Text, Token},
    shape::{Definitions, Shape},
    step::{field, literal},
    tree::{Kind, Malformed, Node, Style},
};
use crate::model::{Digest, Tool};

/// An agent's definition, for one tool.
#[derive(Clone, Debug)]
pub struct Agent {
    /// Its name.
    pub name: String,
    /// The file that it came from.
    pub path: Utf8PathBuf,
    /// Whether the tool can load that file by itself, as it cannot `agents/NAME.yaml`.
    pub native: bool,
    /// What it is for.
    pub description: String,
    /// Its system prompt.
    pub instructions: String,
    /// Its model, with any alias resolved.
    pub model: Option<String>,
    /// Its effort, or OpenCode's variant.
    pub effort: Option<String>,
    /// Every other field, as the tool's own file would hold it: `tools`, `mode`, `permission`.
    pub settings: serde_json::Map<String, serde_json::Value>,
}

/// An agent as its file gives it.
pub struct Definition {
    pub agent: Agent,
    pub place: Place,
    pub digest: Digest,
    /// Whether `agent.model` may be an alias, which is yet to be resolved.
    pub may_be_alias: bool,
}

type Fields = serde_json::Map<String, Value>;

records! {
    /// An agent for any tool.
    struct AgentFile {
        /// The agent's name, which is that of its file.
        name: Token = required,
        /// A line on what the agent is for.
        description: Prose = required,
        /// The agent's system prompt.
        instructions: Prose = required,
        /// A model or an alias.
        model: ModelName,
        /// The Claude Code tools that it may use.
        tools: List<Prose>,
        /// The agent CLIs that it is meant for. The default is all.
        targets: List<Token>,
        /// Fields for one tool's own file, which beat the ones above.
        tool_extras: Map<Token, Map<Text, Value>>,
    }
}

/// The files that may define `name`, in the order they are tried.
pub fn paths(
    name: &str,
    tool: Tool,
    home: Option<&Utf8Path>,
    config_home: Option<&Utf8Path>,
) -> Vec<Utf8PathBuf> {
    let file = format!("agents/{name}.{}", if tool == Tool::Codex { "toml" } else { "md" });
    let in_project = Utf8PathBuf::from(format!(".{tool}/{file}"));
    let personal = match tool {
        Tool::OpenCode => config_home.map(|home| home.join("opencode").join(&file)),
        _ => home.map(|home| home.join(&in_project)),
    };
    [Some(in_project), personal, Some(format!("agents/{name}.yaml").into())]
        .into_iter()
        .flatten()
        .collect()
}

/// Reads the first of `paths` that exists. `Some(None)` means that none does.
pub fn find(
    name: &str,
    program: Program,
    paths: &[Utf8PathBuf],
    reader: &mut Reader,
) -> Option<Option<Definition>> {
    for path in paths {
        let document = match reader.open(path) {
            Opened::Found(document) => document,
            Opened::Missing => continue,
            Opened::Unreadable => return None,
        };
        let (fields, native, may_be_alias) = match path.extension() {
            Some("md") => (front_matter(&document, program.tool, reader)?, true, false),
            Some("toml") => (toml_table(&document, reader)?, true, false),
            _ => {
                let (fields, may_be_alias) = portable(&document, program, reader)?;
                (fields, false, may_be_alias)
            }
        };
        let path = reader.depend_on(path);
        let mut fields = Taker { fields, place: &document.place, reader };
        let agent = fields.agent(name, path, program.tool, native)?;
        // Of what it says, so that a comment or the layout of the file changes no plan.
        let Agent { description, instructions, model, effort, settings, .. } = &agent;
        let digest = Digest::of_json(&(native, description, instructions, model, effort, settings));
        return Some(Some(Definition { agent, place: document.place, digest, may_be_alias }));
    }
    Some(None)
}

fn instructions_key(tool: Tool) -> &'static str {
    if tool == Tool::Codex { "developer_instructions" } else { "instructions" }
}

fn effort_key(tool: Tool) -> &'static str {
    match tool {
        Tool::Claude | Tool::Gemini => "effort",
        Tool::Codex => "model_reasoning_effort",
        Tool::OpenCode => "variant",
    }
}

fn front_matter(document: &Document, tool: Tool, reader: &mut Reader) -> Option<Fields> {
    let is_fence = |line: &str| line.trim_end() == "---";
    let mut lines = document.text.split_inclusive('\n');
    let opening = lines.next().filter(|line| is_fence(line));
    let header: String =
        opening.into_iter().chain(lines.by_ref().take_while(|line| !is_fence(line))).collect();
    if opening.is_none() || header.len() == document.text.len() {
        let problem = document.place.problem("has no front matter");
        return reader
            .refuse(problem.remedy("start the file with its fields, between two `---` lines"));
    }
    let text = header.split_inclusive('\n').map(with_description_quoted).collect();
    let header = Document { place: document.place.clone(), text };
    let Map(fields, _) = reader.parse::<Map<Text, Value>>(&header)?;
    let fields =
        fields.into_iter().filter_map(|(key, field)| Some((key.to_string(), field.value?)));
    let body = (instructions_key(tool).into(), lines.collect::<String>().into());
    Some(fields.chain([body]).collect())
}

/// The tools take, and write, a one-line description that holds `: ` and so is not YAML.
fn with_description_quoted(line: &str) -> String {
    match line.strip_prefix("description: ").map(str::trim) {
        Some(text) if text.contains(": ") && !text.starts_with(['"', '\'', '|', '>']) => {
            format!("description: {}\n", Value::from(text))
        }
        _ => line.into(),
    }
}

fn toml_table(document: &Document, reader: &mut Reader) -> Option<Fields> {
    let parsed = toml::from_str(&document.text).map_err(|error| {
        let before = error.span().and_then(|span| document.text.get(..span.start));
        let line = before.unwrap_or_default().matches('\n').count() + 1;
        document
            .malformed(Malformed::new(line, format_args!("not valid TOML: {}", error.message())))
    });
    reader.accept(parsed)
}

/// The fields that the tool's own file would hold, and whether their model may be an alias.
fn portable(document: &Document, program: Program, reader: &mut Reader) -> Option<(Fields, bool)> {
    let (file, tool, keys): (AgentFile, _, _) =
        (reader.parse(document)?, program.tool, program.keys());
    if file.targets.is_given() && !file.targets.strings().iter().any(|target| keys.contains(target))
    {
        let problem = file.targets.place.problem(format_args!("does not list {}", program.name));
        return reader.refuse(problem.remedy("add it, or run the step on another tool"));
    }
    let mut fields = Fields::from_iter([
        ("name".into(), file.name.text()?.into()),
        ("description".into(), file.description.text()?.into()),
        (instructions_key(tool).into(), file.instructions.text()?.into()),
        ("model".into(), file.model.text().into()),
    ]);
    if tool == Tool::OpenCode {
        fields.insert("mode".into(), "subagent".into());
    }
    if tool == Tool::Claude && !file.tools.is_empty() {
        fields.insert("tools".into(), file.tools.strings().into());
    } else if !file.tools.is_empty() {
        let unapplied = file.tools.place.problem(format_args!("does not restrict {tool}"));
        reader.warn(
            unapplied.remedy(format_args!("use that tool's own fields in tool_extras.{tool}")),
        );
    }
    let extras = keys.iter().find_map(|key| file.tool_extras.entry(key));
    fields.extend(extras.into_iter().flat_map(|extras| extras.cloned()));
    Some((fields, extras.is_none_or(|extras| extras.lacks("model"))))
}

/// Takes the fields that modelgov understands out of an agent's file.
struct Taker<'a> {
    fields: Fields,
    place: &'a Place,
    reader: &'a mut Reader,
}

impl Taker<'_> {
    fn agent(&mut self, name: &str, path: Utf8PathBuf, tool: Tool, native: bool) -> Option<Agent> {
        // Claude Code skips a file that does not name its agent.
        let native = native && (tool != Tool::Claude || self.fields.contains_key("name"));
        if let Some(other) = self.take::<Prose>("name").filter(|other| other != name) {
            let differs =
                format_args!("`{other}` is not the file's name, so `{name}` names no agent");
            self.reader
                .report(self.place.key("name", None).problem(differs).remedy("make them equal"));
        }
        let [description, instructions] = ["description", instructions_key(tool)].map(|key| {
            if self.fields.get(key).is_none_or(Value::is_null) {
                self.reader.report(self.place.key(key, None).problem("is missing"));
            }
            self.take::<Prose>(key)
        });
        let (model, effort) =
            (self.take::<ModelName>("model"), self.take::<Token>(effort_key(tool)));
        Some(Agent {
            name: name.into(),
            path,
            native,
            description: description?.trim().into(),
            instructions: instructions?.trim().into(),
            model,
            effort,
            settings: std::mem::take(&mut self.fields),
        })
    }

    fn take<T: Shape + std::ops::Deref<Target = str>>(&mut self, key: &str) -> Option<String> {
        if let Some(other) = self.fields.keys().find(|k| *k != key && k.eq_ignore_ascii_case(key)) {
            let problem =
                self.place.key(other.as_str(), None).problem("the tool reads only lower case");
            self.reader.report(problem.among(other, [key]));
        }
        let node = match self.fields.remove(key)? {
            Value::Null => return None,
            Value::String(text) => Node::scalar(1, &text, Style::Quoted),
            other => Node::scalar(1, &other.to_string(), Style::Bare),
        };
        T::read(&node, &self.place.key(key, None), self.reader).map(|text| String::from(&*text))
    }
}

/// Any value, for settings that belong to a tool.
impl Shape for Value {
    fn read(node: &Node, place: &Place, reader: &mut Reader) -> Option<Self> {
        Some(match &node.kind {
            Kind::Scalar(text, _) => literal(node).unwrap_or_else(|| (**text).into()),
            Kind::List(_) => field::<List<Self>>(node, place, reader)
                .items()
                .map(|(item, _)| item.clone())
                .collect(),
            Kind::Map(_) => {
                field::<Map<Text, Self>>(node, place, reader).cloned().into_iter().collect()
            }
        })
    }

    fn schema(_: &mut Definitions) -> Value {
        Value::Object(Fields::new())
    }
}
