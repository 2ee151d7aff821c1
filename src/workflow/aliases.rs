//! Aliases: names that stand for a model and an effort on each tool.

use camino::{Utf8Path, Utf8PathBuf};
use serde_json::{Value, json};

use super::{
    Field, List, Map, Place, Reader,
    reader::Opened,
    record::records,
    scalars::{AliasName, ModelName, Program, Token},
    shape::{Definitions, Shape, defined, entries},
    step::{ShortOr, field},
    tree::{Kind, Node},
};
use crate::model::Cause;
use crate::vendors::RESERVED_WORDS;

const TEAM_FILE: &str = "models/aliases.yaml";
/// These are aliases even where nothing defines them.
const ALWAYS: [&str; 2] = ["strong", "fast"];
/// Keys that mean something to teamai and nothing here.
const FOREIGN: [&str; 4] = ["gateways", "cursor", "copilot", "codebuddy"];

type AliasTable = Field<Map<AliasName, Alias>>;

records! {
    /// A file of aliases.
    struct AliasFile(Others::Ignored) {
        /// The aliases, by name.
        aliases: Map<AliasName, Alias>,
    }

    /// A model and an effort.
    struct ModelAndEffort(Others::Warned) {
        /// The model's name, as the tool takes it.
        model: ModelName = required,
        /// How hard it is asked to think.
        effort: Token,
    }
}

type AliasChoice = ShortOr<ModelName, ModelAndEffort>;

/// One alias: for each tool, its choices, of which the first is used. None stands for `~`.
pub struct Alias(Vec<(&'static str, Place, Option<Vec<AliasChoice>>)>);

impl Shape for Alias {
    fn read(node: &Node, place: &Place, reader: &mut Reader) -> Option<Self> {
        let mut tools: Vec<(&str, _, _)> = Vec::new();
        for entry in entries(node, place, reader)? {
            let (key, node, place) = (entry.key.to_lowercase(), &entry.value, entry.place(place));
            let Some(program) = Program::named(&key) else {
                if !FOREIGN.contains(&key.as_str()) {
                    reader.warn(
                        place.problem("is no tool of modelgov's").among(&key, Program::names()),
                    );
                }
                continue;
            };
            if tools.iter().any(|(name, ..)| *name == program.name) {
                reader.report(place.problem("this key is given twice").remedy("keep one"));
            }
            let choices = match &node.kind {
                _ if node.is_null() => None,
                Kind::List(items) if items.is_empty() => {
                    reader.refuse(place.problem("is empty"))?
                }
                Kind::List(_) => {
                    let List(items) = List::<AliasChoice>::read(node, &place, reader)?;
                    Some(items.into_iter().filter_map(|item| item.value).collect())
                }
                _ => Some(field(node, &place, reader).value.into_iter().collect()),
            };
            tools.push((program.name, place, choices));
        }
        Some(Self(tools))
    }

    fn schema(definitions: &mut Definitions) -> Value {
        defined("Alias", definitions, |definitions| {
            let list =
                json!({ "allOf": [List::<AliasChoice>::schema(definitions)], "minItems": 1 });
            let entry = defined(
                "AliasEntry",
                definitions,
                |definitions| json!({ "anyOf": [AliasChoice::schema(definitions), list] }),
            );
            let tools: Definitions =
                Program::names().into_iter().map(|name| (name.into(), entry.clone())).collect();
            json!({ "description": "A model for each tool.", "type": "object", "properties": tools })
        })
    }
}

/// What an alias gives for one tool.
pub struct Resolved {
    pub model: String,
    pub effort: Option<String>,
    /// The file that says so.
    pub file: String,
}

/// Why a value gives no model.
pub enum Unresolved {
    /// It is a model's own name.
    NotAnAlias,
    /// The team's aliases, in this file, have no entry for the tool.
    NoEntry(String),
    /// The user's own file, here, turns it off.
    TurnedOff(String),
    /// This file has errors, which are reported.
    Broken(String),
}

/// A file that is read when it is first needed, so that a broken one harms no plan that never
/// looks at it.
struct Lazy {
    path: Utf8PathBuf,
    table: Option<Result<Option<AliasTable>, ()>>,
}

impl Lazy {
    fn table(
        &mut self,
        reader: &mut Reader,
        check: impl FnOnce(&AliasTable, &mut Reader),
    ) -> Result<Option<&AliasTable>, Unresolved> {
        let path = &self.path;
        let loaded = self.table.get_or_insert_with(|| {
            let read = |reader: &mut Reader| {
                let table = read_file(path, reader)?;
                if let Some(table) = &table {
                    check(table, reader);
                }
                Some(table)
            };
            reader.all_or_nothing(Cause::ModelUnavailable, read).ok_or(())
        });
        let broken = |_| Unresolved::Broken(reader.place(path).file().into());
        loaded.as_ref().map(Option::as_ref).map_err(broken)
    }
}

/// A missing or empty file defines nothing.
fn read_file(path: &Utf8Path, reader: &mut Reader) -> Option<Option<AliasTable>> {
    let document = match reader.open(path) {
        Opened::Found(document) => document,
        Opened::Missing => return Some(None),
        Opened::Unreadable => return None,
    };
    let root = reader.tree(&document)?;
    match &root.kind {
        _ if root.is_null() => Some(None),
        Kind::Map(keys) if !keys.iter().any(|entry| entry.key.eq_ignore_ascii_case("aliases")) => {
            let problem = document.place.problem("has no top-level `aliases`");
            reader.refuse(problem.remedy("put the aliases under that key"))
        }
        _ => Some(Some(AliasFile::read(&root, &document.place, reader)?.aliases)),
    }
}

/// The workflow's own aliases, the team's file and the user's overrides.
pub struct Aliases<'a> {
    inline: &'a AliasTable,
    team: Lazy,
    member: Option<Lazy>,
}

impl<'a> Aliases<'a> {
    pub fn new(
        inline: &'a AliasTable,
        config_home: Option<&Utf8Path>,
        reader: &mut Reader,
    ) -> Self {
        check_shared(inline, reader);
        let mut lazy = |path: Utf8PathBuf| {
            reader.depend_on(&path);
            Lazy { path, table: None }
        };
        let member = config_home.map(|home| lazy(home.join("modelgov/aliases.yaml")));
        Self { inline, team: lazy(TEAM_FILE.into()), member }
    }

    /// The names that are aliases, as far as they have been read.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let team = self.team.table.iter().flatten().flatten().flat_map(AliasTable::names);
        self.inline.names().chain(team).filter(|name| !RESERVED_WORDS.contains(name)).chain(ALWAYS)
    }

    /// Looks `name` up in the user's file, then the team's. An entry wins whole.
    pub fn resolve(
        &mut self,
        name: &str,
        program: Program,
        reader: &mut Reader,
    ) -> Result<Resolved, Unresolved> {
        let inline = self.inline;
        let team = self.team.table(reader, |team, reader| {
            check_shared(team, reader);
            for (name, twin) in inline.fields().filter(|(name, _)| !team.lacks(name)) {
                let problem = twin.place.problem(format_args!("{TEAM_FILE} also defines `{name}`"));
                reader.report(problem.remedy("keep one of them"));
            }
        })?;
        let shared = inline.entry(name).or_else(|| team?.entry(name));
        if RESERVED_WORDS.contains(&name) || (shared.is_none() && !ALWAYS.contains(&name)) {
            return Err(Unresolved::NotAnAlias);
        }
        let member = self.member.as_mut().map(|file| file.table(reader, |_, _| {})).transpose()?;
        if let Some((place, choices)) =
            member.flatten().and_then(|own| entry(own.entry(name)?, program))
        {
            return match choices {
                Some([AliasChoice::Short(word)]) if &**word == "default" => None,
                choices => choices,
            }
            .ok_or_else(|| Unresolved::TurnedOff(place.file().into()))
            .and_then(|choices| first(choices, place, reader));
        }
        match shared.map(|alias| (alias, entry(alias, program))) {
            Some((_, Some((place, choices)))) => first(choices.unwrap_or_default(), place, reader),
            Some((alias, None)) if alias.get().is_none() => {
                Err(Unresolved::Broken(alias.place.file().into()))
            }
            Some((alias, None)) => Err(Unresolved::NoEntry(alias.place.file().into())),
            None if inline.is_given() => Err(Unresolved::NoEntry(inline.place.file().into())),
            None => Err(Unresolved::NoEntry(TEAM_FILE.into())),
        }
    }
}

fn entry(alias: &Field<Alias>, program: Program) -> Option<(&Place, Option<&[AliasChoice]>)> {
    let Alias(tools) = alias.get()?;
    let found = program.keys().into_iter().find_map(|key| tools.iter().find(|tool| tool.0 == key));
    found.map(|(_, place, choices)| (place, choices.as_deref()))
}

fn first(
    choices: &[AliasChoice],
    place: &Place,
    reader: &mut Reader,
) -> Result<Resolved, Unresolved> {
    if choices.len() > 1 {
        reader.warn(place.problem("only the first model is used: modelgov never falls back"));
    }
    let (model, effort) = match choices.first() {
        Some(AliasChoice::Short(model)) => (Some(&**model), None),
        Some(AliasChoice::Long(long)) => (long.model.text(), long.effort.text()),
        None => (None, None),
    };
    let file = String::from(place.file());
    let Some(model) = model else { return Err(Unresolved::Broken(file)) };
    Ok(Resolved { model: model.into(), effort: effort.map(String::from), file })
}

/// The rules that the user's own file is free of.
fn check_shared(table: &AliasTable, reader: &mut Reader) {
    for (name, Alias(tools), place) in table.entries() {
        if RESERVED_WORDS.contains(&name) {
            let dropped = format_args!("`{name}` is a model's name, so this alias is dropped");
            reader.warn(place.problem(dropped).remedy("give it another name"));
        }
        for (_, place, _) in tools.iter().filter(|(.., choices)| choices.is_none()) {
            reader.report(place.problem("has no model").remedy("name one, or remove the entry"));
        }
    }
}
