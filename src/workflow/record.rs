//! Mappings with fixed keys. One declaration gives the struct, its parser and its schema.

use serde_json::{Value, json};

use super::{
    Diagnostic, Field, Place, Reader,
    shape::{Definitions, Shape, defined, entries, repeated},
    tree::{Entry, Node},
};
use crate::model::text::nearest;

/// One key of a record.
pub struct Key {
    pub name: &'static str,
    pub about: &'static str,
    pub required: bool,
    pub schema: fn(&mut Definitions) -> Value,
}

/// Keys that are not ours, and what to use instead.
pub type Refusals = &'static [(&'static [&'static str], &'static str)];

/// What a record does with a key that it does not have.
pub enum Others {
    Refused(Refusals),
    Warned,
    Ignored,
}

/// What a mapping gives for one key.
#[derive(Clone, Copy)]
enum Slot<'a> {
    Empty,
    Given(&'a Entry),
    /// An unknown key was probably meant as this one, so it is not reported missing as well.
    Misspelt,
}

/// A mapping's entries, to be taken in the order of the record's keys.
pub struct Slots<'a> {
    place: &'a Place,
    refuses_blanks: bool,
    slots: std::iter::Zip<std::slice::Iter<'static, Key>, std::vec::IntoIter<Slot<'a>>>,
}

impl<'a> Slots<'a> {
    pub fn new(
        (keys, others): (&'static [Key], &Others),
        node: &'a Node,
        place: &'a Place,
        reader: &mut Reader,
    ) -> Option<Self> {
        let mut slots = vec![Slot::Empty; keys.len()];
        let position = |name: &str| keys.iter().position(|key| key.name.eq_ignore_ascii_case(name));
        for entry in entries(node, place, reader)? {
            match (position(&entry.key), others) {
                (Some(at), _) if matches!(slots[at], Slot::Given(_)) => {
                    reader.report(repeated(entry, place));
                }
                (Some(at), _) => slots[at] = Slot::Given(entry),
                (None, Others::Ignored) => {}
                (None, _) if reader.has_stopped() => return None,
                (None, Others::Warned) => reader.warn(unknown(entry, place, keys, &[])),
                (None, Others::Refused(refusals)) => {
                    let problem = unknown(entry, place, keys, refusals);
                    if let Some(at) = problem.nearest.as_deref().and_then(position)
                        && matches!(slots[at], Slot::Empty)
                    {
                        slots[at] = Slot::Misspelt;
                    }
                    reader.report(problem);
                }
            }
        }
        let refuses_blanks = matches!(others, Others::Refused(_));
        Some(Self { place, refuses_blanks, slots: keys.iter().zip(slots) })
    }

    pub fn take<T: Shape>(&mut self, reader: &mut Reader) -> Field<T> {
        let (key, slot) = self.slots.next().expect("a record has a key for each field");
        let line = match slot {
            Slot::Given(entry) if !entry.value.is_null() => {
                return Field::read(&entry.value, entry.place(self.place), reader);
            }
            // Left blank by mistake, `usd:` would lift the cap.
            Slot::Given(entry) if entry.value.unquoted() == Some("") && self.refuses_blanks => {
                let place = entry.place(self.place);
                reader.report(place.problem("has no value").remedy("give one, or remove the key"));
                return Field { place, value: None, given: true };
            }
            Slot::Given(entry) => Some(entry.line),
            Slot::Empty | Slot::Misspelt => None,
        };
        let given = matches!(slot, Slot::Misspelt);
        let field = Field { place: self.place.key(key.name, line), value: None, given };
        if key.required {
            let about = key.about.trim().trim_end_matches('.');
            let (first, rest) = about.split_at(1);
            field.require(reader, format_args!("give {}{rest}", first.to_lowercase()));
        }
        field
    }
}

fn unknown(entry: &Entry, parent: &Place, keys: &[Key], refusals: Refusals) -> Diagnostic {
    let (name, place) = (&*entry.key, entry.place(parent));
    let is_named = |names: &[&str]| names.iter().any(|known| known.eq_ignore_ascii_case(name));
    if let Some((_, instead)) = refusals.iter().find(|(names, _)| is_named(names)) {
        return place.problem(format_args!("`{name}` is not supported")).remedy(instead);
    }
    let (problem, names) = (place.problem("unknown key"), keys.iter().map(|key| key.name));
    if entry.value.is_null() && nearest(name, names.clone()).is_none() {
        return problem.remedy(
            "inside { }, a key needs `: ` after it and a comma ends a value: \
             quote text that holds one, and write decimals with a point",
        );
    }
    problem.among(name, names)
}

pub fn record_schema(
    (name, about): (&str, &str),
    (keys, others): (&[Key], &Others),
    definitions: &mut Definitions,
) -> Value {
    // The prefix only tells a record from the plan's type for the same thing.
    defined(name.trim_start_matches("Written"), definitions, |definitions| {
        let properties = keys.iter().map(|key| {
            let mut choices = vec![(key.schema)(definitions)];
            choices.extend((!key.required).then(|| json!({ "type": "null" })));
            (key.name.into(), json!({ "description": key.about.trim(), "anyOf": choices }))
        });
        let properties: Definitions = properties.collect();
        let required: Vec<_> = keys.iter().filter(|key| key.required).map(|key| key.name).collect();
        json!({
            "description": about.trim(),
            "type": "object",
            "properties": properties,
            "required": required,
            "additionalProperties": !matches!(others, Others::Refused(_)),
        })
    })
}

/// Declares records. A field's comment is its description in the schema, and in the message for a
/// missing one. `as "key"` gives a key that is not the field's name.
macro_rules! records {
    ($(
        $(#[doc = $about:literal])+
        struct $name:ident $(($others:expr))? {$(
            $(#[doc = $doc:literal])+
            $field:ident $(as $key:literal)?: $shape:ty $(= $required:ident)?,
        )+}
    )+) => {$(
        $(#[doc = $about])+
        #[allow(dead_code, reason = "some keys are only checked")]
        pub struct $name {
            $($(#[doc = $doc])+ pub $field: $crate::workflow::Field<$shape>,)+
        }

        const _: () = {
            use $crate::workflow::{
                Place, Reader,
                record::{Key, Others, Slots, record_schema},
                shape::{Definitions, Shape},
                tree::Node,
            };

            const KEYS: &[Key] = &[$(Key {
                name: [$($key,)? stringify!($field)][0],
                about: concat!($($doc),+),
                required: !concat!($(stringify!($required))?).is_empty(),
                schema: <$shape>::schema,
            }),+];
            const OTHERS: &Others = &[$($others,)? Others::Refused(&[])][0];

            impl Shape for $name {
                fn read(node: &Node, place: &Place, reader: &mut Reader) -> Option<Self> {
                    let mut slots = Slots::new((KEYS, OTHERS), node, place, reader)?;
                    Some(Self { $($field: slots.take(reader)),+ })
                }

                fn schema(definitions: &mut Definitions) -> serde_json::Value {
                    let about = concat!($($about),+);
                    record_schema((stringify!($name), about), (KEYS, OTHERS), definitions)
                }
            }
        };
    )+};
}

pub(super) use records;
