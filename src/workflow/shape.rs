//! The trait by which a type both reads itself and describes itself, so the two cannot disagree.

use std::{collections::BTreeSet, fmt::Display, marker::PhantomData, ops::Deref, rc::Rc};

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{
    Diagnostic, Place, Reader,
    reader::Document,
    tree::{Entry, Kind, Node, Style},
};

/// The named schemas that others refer to.
pub type Definitions = serde_json::Map<String, Value>;

pub trait Shape: Sized {
    /// The value, or nothing once the reason is reported.
    fn read(node: &Node, place: &Place, reader: &mut Reader) -> Option<Self>;

    /// The JSON Schema of what `read` accepts.
    fn schema(definitions: &mut Definitions) -> Value;
}

/// A reference to the schema called `name`, which `describe` gives on first use.
pub fn defined(
    name: &str,
    definitions: &mut Definitions,
    describe: impl FnOnce(&mut Definitions) -> Value,
) -> Value {
    if !definitions.contains_key(name) {
        // Present while it is being described, so that a recursive shape ends.
        definitions.insert(name.into(), Value::Null);
        let schema = describe(definitions);
        definitions[name] = schema;
    }
    json!({ "$ref": format!("#/definitions/{name}") })
}

/// The schema of a whole file that holds the record `T`, whose definition is called `name`.
pub fn file_schema<T: Shape>(name: &str, title: &str) -> Value {
    let mut definitions = Definitions::new();
    T::schema(&mut definitions);
    let mut root = definitions.remove(name).expect("a record defines itself");
    root["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    root["title"] = json!(title);
    root["definitions"] = definitions.into();
    root
}

pub fn expected(what: impl Display, node: &Node, place: &Place) -> Diagnostic {
    place.problem(format_args!("expected {what}, but found {node}"))
}

/// A mapping's entries, less any repeats, which are reported.
pub fn entries<'a>(node: &'a Node, place: &Place, reader: &mut Reader) -> Option<Vec<&'a Entry>> {
    let Kind::Map(entries) = &node.kind else {
        return reader.refuse(expected("a mapping of keys to values", node, place));
    };
    let mut seen = BTreeSet::new();
    let (first, repeats): (Vec<_>, Vec<_>) =
        entries.iter().partition(|entry| seen.insert(&entry.key));
    for repeat in repeats.into_iter().take(100) {
        reader.report(repeated(repeat, place));
    }
    Some(first)
}

pub fn repeated(entry: &Entry, parent: &Place) -> Diagnostic {
    entry.place(parent).problem("this key is given twice").remedy("keep one")
}

impl Entry {
    pub fn place(&self, parent: &Place) -> Place {
        parent.key(self.key.clone(), Some(self.line))
    }
}

/// A value that a file may give, and where it is or would be.
///
/// One that is given but wrong holds no value, and is not missing either: it causes one message.
pub struct Field<T> {
    pub place: Place,
    pub(super) value: Option<T>,
    pub(super) given: bool,
}

impl<T> Field<T> {
    pub(super) fn read(node: &Node, place: Place, reader: &mut Reader) -> Self
    where
        T: Shape,
    {
        let value = if reader.has_stopped() { None } else { T::read(node, &place, reader) };
        Self { place, value, given: true }
    }

    pub fn get(&self) -> Option<&T> {
        self.value.as_ref()
    }

    /// The value and its place.
    pub fn located(&self) -> Option<(&T, &Place)> {
        Some((self.get()?, &self.place))
    }

    pub fn copied(&self) -> Option<T>
    where
        T: Copy,
    {
        self.value
    }

    pub fn text(&self) -> Option<&str>
    where
        T: Deref<Target = str>,
    {
        self.value.as_deref()
    }

    pub fn is_given(&self) -> bool {
        self.given
    }

    /// The field, if the file has it, valid or not.
    pub fn given(&self) -> Option<&Self> {
        self.given.then_some(self)
    }

    /// The value, which `why` says must be there.
    pub fn require(&self, reader: &mut Reader, why: impl Display) -> Option<&T> {
        if !self.given {
            reader.report(self.place.problem("is missing").remedy(why));
        }
        self.get()
    }

    /// Reports the field if it is there.
    pub fn forbid(&self, reader: &mut Reader, why: impl Display) {
        if self.given {
            reader.report(self.place.problem(why));
        }
    }
}

pub struct List<T>(pub Vec<Field<T>>);

impl<T> Field<List<T>> {
    /// The items that are valid.
    pub fn items(&self) -> impl Iterator<Item = (&T, &Place)> {
        self.get().into_iter().flat_map(|list| &list.0).filter_map(Field::located)
    }

    pub fn strings(&self) -> Vec<String>
    where
        T: Deref<Target = str>,
    {
        self.items().map(|(item, _)| String::from(&**item)).collect()
    }

    /// Whether it is absent or `[]`, as opposed to wrong.
    pub fn is_empty(&self) -> bool {
        !self.given || self.get().is_some_and(|list| list.0.is_empty())
    }
}

impl<T: Shape> Shape for List<T> {
    fn read(node: &Node, place: &Place, reader: &mut Reader) -> Option<Self> {
        let Kind::List(items) = &node.kind else {
            let problem = expected("a list", node, place);
            return reader.refuse(match &node.kind {
                Kind::Scalar(..) => problem.remedy("write it as [first, second]"),
                _ => problem.remedy("start each item with `- `"),
            });
        };
        let items = items.iter().enumerate();
        Some(Self(
            items.map(|(at, item)| Field::read(item, place.index(at, item.line), reader)).collect(),
        ))
    }

    fn schema(definitions: &mut Definitions) -> Value {
        json!({ "type": "array", "items": T::schema(definitions) })
    }
}

/// A mapping whose keys are the user's own, each spelt as a `K`.
pub struct Map<K, T>(pub IndexMap<Rc<str>, Field<T>>, pub(super) PhantomData<K>);

impl<K, T> Field<Map<K, T>> {
    /// The entries whose values are valid.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &T, &Place)> {
        self.fields().filter_map(|(name, field)| Some((name, field.get()?, &field.place)))
    }

    /// All entries.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &Field<T>)> {
        self.get().into_iter().flat_map(|map| &map.0).map(|(name, field)| (&**name, field))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.fields().map(|(name, _)| name)
    }

    pub fn entry(&self, name: &str) -> Option<&Field<T>> {
        self.get()?.0.get(name)
    }

    /// Whether `name` is surely not there. Of a mapping that could not be read, nothing is sure.
    pub fn lacks(&self, name: &str) -> bool {
        !self.given || self.get().is_some_and(|map| !map.0.contains_key(name))
    }

    pub fn cloned(&self) -> IndexMap<String, T>
    where
        T: Clone,
    {
        self.entries().map(|(name, value, _)| (name.into(), value.clone())).collect()
    }
}

impl<K: Shape, T: Shape> Shape for Map<K, T> {
    fn read(node: &Node, place: &Place, reader: &mut Reader) -> Option<Self> {
        let fields = entries(node, place, reader)?.into_iter().map(|entry| {
            let key = Node::scalar(entry.line, &entry.key, Style::Quoted);
            let place = Field::<K>::read(&key, entry.place(place), reader).place;
            (entry.key.clone(), Field::read(&entry.value, place, reader))
        });
        Some(Self(fields.collect(), PhantomData))
    }

    fn schema(definitions: &mut Definitions) -> Value {
        json!({
            "type": "object",
            "propertyNames": K::schema(definitions),
            "additionalProperties": T::schema(definitions),
        })
    }
}

/// The places of those of a record's keys that are given.
macro_rules! given {
    ($record:ident: $($key:ident)+) => {
        [$($record.$key.given().map(|field| &field.place)),+].into_iter().flatten()
    };
}

pub(super) use given;

impl Reader {
    /// Reads a whole file as a `T`.
    pub fn parse<T: Shape>(&mut self, document: &Document) -> Option<T> {
        if document.text.trim().is_empty() {
            return self.refuse(document.place.problem("the file is empty"));
        }
        T::read(&self.tree(document)?, &document.place, self)
    }
}
