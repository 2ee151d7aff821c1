//! Agent definitions: each tool's own files, and `agents/NAME.yaml`, which suits any tool.

mod front_matter;
mod locate;

use camino::{Utf8Path, Utf8PathBuf};
pub use locate::Folders;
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

impl Agent {
    /// The names by which `tool` knows the agents in its settings folder `root`.
    pub fn names_under(root: &Utf8Path, tool: Tool) -> impl Iterator<Item = String> + use<> {
        locate::agents_under(root, tool).map(|(name, _)| name)
    }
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

/// Reads the definition of `name`. `Some(None)` means that there is none.
pub fn find(
    name: &str,
    program: Program,
    folders: &Folders,
    reader: &mut Reader,
) -> Option<Option<Definition>> {
    let files = folders.files_of(name);
    // A file that appeared at one of these would take the place of the one that was found.
    for earlier in folders.usual_paths(name).iter().take_while(|it| files.first() != Some(it)) {
        reader.depend_on(earlier);
    }
    let Some(path) = files.first() else { return Some(None) };
    if let Some(twin) = files.get(1) {
        let clash = format!("defines `{name}`, and so does {}", reader.place(twin).file());
        let problem = reader.place(path).problem(clash);
        return reader.refuse(problem.remedy("the tool could run either, so rename one"));
    }
    let document = match reader.open(path) {
        Opened::Found(document) => document,
        Opened::Missing => return Some(None),
        Opened::Unreadable => return None,
    };
    let (fields, native, may_be_alias) = match path.extension() {
        Some("md") => (markdown(&document, program.tool, reader)?, true, false),
        Some("toml") => (toml_table(&document, reader)?, true, false),
        _ => {
            let (fields, may_be_alias) = portable(&document, program, reader)?;
            (fields, false, may_be_alias)
        }
    };
    let path = reader.depend_on(path);
    let mut fields = KnownFields { fields, place: &document.place, reader };
    let agent = fields.agent(name, path, program.tool, native)?;
    // Of what it says, so that a comment or the layout of the file changes no plan.
    let Agent { description, instructions, model, effort, settings, .. } = &agent;
    let digest = Digest::of_json(&(native, description, instructions, model, effort, settings));
    Some(Some(Definition { agent, place: document.place, digest, may_be_alias }))
}

fn markdown(document: &Document, tool: Tool, reader: &mut Reader) -> Option<Fields> {
    let (header, body) = match front_matter::split(&document.text, tool) {
        Some(parts) => parts,
        None if tool.agent_files().fields_optional && !document.text.starts_with("---") => {
            ("", &*document.text)
        }
        None => {
            let problem = document.place.problem("has no front matter");
            return reader
                .refuse(problem.remedy("start the file with its fields, between two `---` lines"));
        }
    };
    let mut fields = Fields::new();
    if header.lines().skip(1).any(|line| !line.trim().is_empty()) {
        if !header.ends_with('\n') {
            let cut = document.place.problem("its fields end at a `---` in the middle of a line");
            reader
                .warn(cut.remedy("remove those dashes, or the tool ignores the fields after them"));
        }
        let header = Document { place: document.place.clone(), text: front_matter::mended(header) };
        let Map(given, _) = reader.parse::<Map<Text, Value>>(&header)?;
        fields.extend(given.into_iter().filter_map(|(key, it)| Some((key.to_string(), it.value?))));
    }
    fields.insert(tool.agent_files().instructions_key.into(), body.into());
    Some(fields)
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
        (tool.agent_files().instructions_key.into(), file.instructions.text()?.into()),
        ("model".into(), file.model.text().into()),
    ]);
    fields.extend(tool.agent_files().portable_mode.map(|mode| ("mode".into(), mode.into())));
    if tool.agent_files().reads_tools && !file.tools.is_empty() {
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
struct KnownFields<'a> {
    fields: Fields,
    place: &'a Place,
    reader: &'a mut Reader,
}

impl KnownFields<'_> {
    fn agent(&mut self, name: &str, path: Utf8PathBuf, tool: Tool, native: bool) -> Option<Agent> {
        let rules = tool.agent_files();
        let native = native && (!rules.needs_name || self.fields.contains_key("name"));
        if let Some(other) = self.take::<Prose>("name").filter(|other| other.trim() != name) {
            let differs =
                format_args!("`{other}` is not the file's name, so `{name}` names no agent");
            self.reader
                .report(self.place.key("name", None).problem(differs).remedy("make them equal"));
        }
        let description = self.prose("description", native && rules.fields_optional);
        let instructions = self.prose(rules.instructions_key, native && rules.runs_as_agent);
        let (model, effort) =
            (self.take::<ModelName>("model"), self.take::<Token>(rules.effort_key));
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

    fn prose(&mut self, key: &str, optional: bool) -> Option<String> {
        let is_blank = |value: &Value| value.as_str().is_some_and(|text| text.trim().is_empty());
        let given = self.fields.get(key).filter(|value| !value.is_null());
        if optional && given.is_none_or(is_blank) {
            self.fields.remove(key);
            return Some(String::new());
        }
        if given.is_none() {
            self.reader.report(self.place.key(key, None).problem("is missing"));
        }
        self.take::<Prose>(key)
    }

    fn take<T: Shape + std::ops::Deref<Target = str>>(&mut self, key: &str) -> Option<String> {
        if let Some(other) = self.fields.keys().find(|k| *k != key && k.eq_ignore_ascii_case(key)) {
            let problem = self.place.key(other.as_str(), None).problem("the tool ignores this key");
            self.reader.warn(problem.remedy(format_args!("write `{key}`, in lower case")));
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
