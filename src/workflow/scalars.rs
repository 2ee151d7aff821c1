//! The shapes of single values: text, names, numbers, dollars and durations.

use std::{fmt::Display, ops::Deref, time::Duration};

use serde_json::{Value, json};
use strum::VariantNames;

use super::{
    Diagnostic, InvalidDuration, Place, Reader,
    choices::{Access, Direction, Mode, PolicyMode},
    duration::UNITS,
    excerpt, parse_duration,
    shape::{Definitions, Shape, expected},
    tree::{Kind, Node, Style},
};
use crate::model::{Digest, Evidence, InvalidDollars, IsolationLevel, Micros, text::is_hidden};
pub use crate::vendors::Program;

/// A shape that is one value, with one thing at most wrong with it.
pub trait Scalar: Sized {
    fn parse(node: &Node, place: &Place) -> Result<Self, Diagnostic>;
    fn describe() -> Value;
}

impl<T: Scalar> Shape for T {
    fn read(node: &Node, place: &Place, reader: &mut Reader) -> Option<Self> {
        reader.accept(Self::parse(node, place))
    }

    fn schema(_: &mut Definitions) -> Value {
        Self::describe()
    }
}

/// A scalar as it was typed, so that YAML's `1.10` and `no` are the words that they look like.
pub fn text<'a>(node: &'a Node, place: &Place) -> Result<&'a str, Diagnostic> {
    let wrong = || expected("text", node, place);
    match &node.kind {
        Kind::Scalar(text, _) if text.contains('\0') => Err(place.problem("holds a NUL character")),
        Kind::Scalar(text, Style::Quoted) => Ok(text),
        Kind::Scalar(text, Style::Plain) if !node.is_null() => Ok(text),
        Kind::Scalar(text, _) if text.is_empty() => Err(wrong()),
        Kind::Scalar(text, _) => Err(wrong().remedy(format_args!("write \"{}\"", excerpt(text)))),
        Kind::Map(entries) if entries.len() == 1 && entries[0].value.is_null() => {
            let quoted = format!("\"{{{}}}\"", excerpt(&entries[0].key));
            Err(wrong().remedy(format_args!("YAML reads braces as a mapping, so write {quoted}")))
        }
        _ => Err(wrong().remedy("put text that holds `: ` or starts with a bracket in quotes")),
    }
}

pub fn text_schema() -> Value {
    json!({ "type": ["string", "number", "boolean"] })
}

fn number<'a>(what: &str, node: &'a Node, place: &Place) -> Result<&'a str, Diagnostic> {
    node.unquoted().ok_or_else(|| match &node.kind {
        Kind::Scalar(text, _) if text.parse::<f64>().is_ok() || text.parse::<bool>().is_ok() => {
            expected(what, node, place).remedy("write it without quotes")
        }
        _ => expected(what, node, place),
    })
}

/// Declares a checked string from its schema and a function of the node and its place.
macro_rules! strings {
    ($($(#[$doc:meta])* $name:ident, $schema:expr, $check:expr;)+) => {$(
        $(#[$doc])*
        #[derive(Clone)]
        pub struct $name(String);

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Scalar for $name {
            fn parse(node: &Node, place: &Place) -> Result<Self, Diagnostic> {
                let check: for<'a> fn(&'a Node, &Place) -> Result<&'a str, Diagnostic> = $check;
                check(node, place).map(|text| Self(text.into()))
            }

            fn describe() -> Value {
                $schema
            }
        }
    )+};
}

/// Declares a name by the characters that it may start with and hold, and its greatest length.
macro_rules! words {
    ($($(#[$doc:meta])* $name:ident = $first:literal $rest:literal $most:literal;)+) => {$(
        impl $name {
            pub const SPELLING: Spelling = Spelling { first: $first, rest: $rest, most: $most };
        }
        strings! {
            $(#[$doc])* $name, Self::SPELLING.schema(),
            |node, place| Self::SPELLING.check(text(node, place)?, place);
        }
    )+};
}

/// Character classes as a regular expression writes them.
pub struct Spelling {
    first: &'static str,
    rest: &'static str,
    most: usize,
}

impl Spelling {
    pub fn allows(&self, word: &str) -> bool {
        fn holds(class: &[u8], byte: u8) -> bool {
            match class {
                [from, b'-', to, rest @ ..] => (*from..=*to).contains(&byte) || holds(rest, byte),
                [one, rest @ ..] => *one == byte || holds(rest, byte),
                [] => false,
            }
        }
        let [first, rest @ ..] = word.as_bytes() else { return false };
        word.len() <= self.most
            && holds(self.first.as_bytes(), *first)
            && rest.iter().all(|&byte| holds(self.rest.as_bytes(), byte))
    }

    pub fn check<'a>(&self, word: &'a str, place: &Place) -> Result<&'a str, Diagnostic> {
        if self.allows(word) {
            return Ok(word);
        }
        let Self { first, rest, most } = self;
        Err(place.problem(format_args!("`{}` is not a valid name", excerpt(word))).remedy(
            format_args!("use at most {most} characters from [{rest}], the first from [{first}]"),
        ))
    }

    fn schema(&self) -> Value {
        let mut schema = text_schema();
        schema["pattern"] =
            format!("^[{}][{}]{{0,{}}}$", self.first, self.rest, self.most - 1).into();
        schema
    }
}

words! {
    /// A task, a profile, a role, a capability or an effort in a model policy.
    PolicyName = "a-z" "a-z0-9_-" 64;
    /// A provider, a model or a version in a profile.
    Ident = "A-Za-z0-9" "A-Za-z0-9._:/@+-" 200;
    /// A shared allowance, or an adapter's phase in one.
    Slug = "a-z0-9" "a-z0-9-" 64;
    /// A workflow, a portable agent or an effort.
    Token = "A-Za-z0-9" "A-Za-z0-9._-" 64;
    /// A step, an input or an output.
    Id = "A-Za-z0-9" "A-Za-z0-9_-" 64;
    /// An environment variable.
    Variable = "A-Za-z_" "A-Za-z0-9_" 256;
    /// An alias.
    AliasName = "a-z" "a-z0-9-" 64;
    /// A run.
    RunId = "A-Za-z0-9._-" "A-Za-z0-9._-" 64;
}

strings! {
    /// Any text.
    Text, text_schema(), text;
    /// Text that is not blank.
    Prose, text_schema(), |node, place| match text(node, place)? {
        text if text.trim().is_empty() => Err(place.problem("is blank")),
        text => Ok(text),
    };
    /// One argument of a command.
    Argument, json!({ "type": ["string", "number", "boolean", "null"] }),
    |node, place| if node.is_json_null() { Ok("") } else { text(node, place) };
    /// An agent, by the name that its tool knows it by.
    AgentName, text_schema(), agent_name;
    /// A model or an alias.
    ModelName, json!({ "type": "string", "pattern": "^[^\\s-]\\S*$", "maxLength": LONGEST_MODEL }),
    model_name;
}

fn agent_name<'a>(node: &'a Node, place: &Place) -> Result<&'a str, Diagnostic> {
    let name = text(node, place)?;
    let is_part = |part: &str| part.starts_with(char::is_alphanumeric) && part.trim_end() == part;
    if name.len() <= 200 && name.split('/').all(is_part) && !name.contains(is_hidden) {
        return Ok(name);
    }
    let problem = place.problem(format_args!("`{}` is not an agent's name", excerpt(name)));
    Err(problem.remedy("give the `name` in its file, which starts with a letter or a digit"))
}

const LONGEST_MODEL: usize = 512;

fn model_name<'a>(node: &'a Node, place: &Place) -> Result<&'a str, Diagnostic> {
    let name = text(node, place)?;
    let is_typed = |text: &str| serde_json::from_str::<Value>(text).is_ok();
    let fault = if name.contains("{{") {
        "a model is fixed in the plan, so it cannot be a template"
    } else if name.is_empty() || node.unquoted().is_some_and(is_typed) {
        "expected a model's name or an alias"
    } else if name.contains(|c: char| c.is_whitespace() || is_hidden(c)) {
        "a model's name has no spaces or control characters"
    } else if !name.is_ascii() && !name.contains('/') {
        "a model's name is ASCII, unless it is a path"
    } else if name.starts_with('-') {
        "a tool would read a name that starts with `-` as a flag"
    } else if name.chars().count() > LONGEST_MODEL {
        "a model's name has at most 512 characters"
    } else {
        return Ok(name);
    };
    Err(place.problem(format_args!("`{}` is not a model: {fault}", excerpt(name))))
}

/// An optional string of a profile, where an empty one counts as unset.
pub struct OrEmpty<T>(Option<T>);

impl<T: Deref<Target = str>> Deref for OrEmpty<T> {
    type Target = str;

    fn deref(&self) -> &str {
        self.0.as_deref().unwrap_or_default()
    }
}

impl<T: Scalar> Scalar for OrEmpty<T> {
    fn parse(node: &Node, place: &Place) -> Result<Self, Diagnostic> {
        (!text(node, place)?.is_empty()).then(|| T::parse(node, place)).transpose().map(Self)
    }

    fn describe() -> Value {
        json!({ "anyOf": [T::describe(), { "const": "" }] })
    }
}

fn one_of(names: &[&str], node: &Node, place: &Place) -> Result<usize, Diagnostic> {
    let given = text(node, place)?;
    names.iter().position(|name| *name == given).ok_or_else(|| {
        let problem = place.problem(format_args!("`{}` is not a choice here", excerpt(given)));
        problem.among(given, names.iter().copied())
    })
}

macro_rules! choices {
    ($($name:ty),+) => {$(
        impl Scalar for $name {
            fn parse(node: &Node, place: &Place) -> Result<Self, Diagnostic> {
                let name = Self::VARIANTS[one_of(Self::VARIANTS, node, place)?];
                Ok(name.parse().expect("each variant parses from its name"))
            }

            fn describe() -> Value {
                json!({ "enum": Self::VARIANTS })
            }
        }
    )+};
}

choices!(Access, Direction, Evidence, IsolationLevel, Mode, PolicyMode);

impl Scalar for Program {
    fn parse(node: &Node, place: &Place) -> Result<Self, Diagnostic> {
        let found = one_of(&Self::names(), node, place);
        Ok(Self::ALL[found.map_err(|p| p.cause(crate::model::Cause::ToolUnsupported))?])
    }

    fn describe() -> Value {
        json!({ "enum": Self::names() })
    }
}

impl Scalar for bool {
    fn parse(node: &Node, place: &Place) -> Result<Self, Diagnostic> {
        match number("true or false", node, place)?.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" => Ok(false),
            _ => Err(expected("true or false", node, place)),
        }
    }

    fn describe() -> Value {
        json!({ "type": "boolean" })
    }
}

impl Scalar for u64 {
    fn parse(node: &Node, place: &Place) -> Result<Self, Diagnostic> {
        const WHAT: &str = "a whole number from 0 up, in digits alone";
        let digits = if node.is_json_null() { "0" } else { number(WHAT, node, place)? };
        let count = digits.parse::<i64>().ok().and_then(|count| count.try_into().ok());
        count.ok_or_else(|| expected(WHAT, node, place))
    }

    fn describe() -> Value {
        json!({ "type": "integer", "minimum": 0 })
    }
}

impl Scalar for f64 {
    fn parse(node: &Node, place: &Place) -> Result<Self, Diagnostic> {
        const WHAT: &str = "a number, such as 2.5";
        let parsed =
            number(WHAT, node, place)?.parse().ok().filter(|value: &f64| value.is_finite());
        parsed.ok_or_else(|| expected(WHAT, node, place))
    }

    fn describe() -> Value {
        json!({ "type": "number" })
    }
}

fn unfit(node: &Node, place: &Place, why: impl Display) -> Diagnostic {
    place.problem(format_args!("{why}, but found {node}"))
}

impl Scalar for Micros {
    fn parse(node: &Node, place: &Place) -> Result<Self, Diagnostic> {
        let digits = number("US dollars as a number", node, place)?;
        digits.parse().map_err(|error: InvalidDollars| unfit(node, place, error))
    }

    fn describe() -> Value {
        json!({ "type": "number", "minimum": 0 })
    }
}

/// A limit, which makes sense only above zero.
#[derive(Clone, Copy)]
pub struct Limit<T>(pub T);

impl<T: Scalar + Default + PartialEq> Scalar for Limit<T> {
    fn parse(node: &Node, place: &Place) -> Result<Self, Diagnostic> {
        let is_negative = |text: &str| text.parse().is_ok_and(|number: f64| number < 0.0);
        if !node.unquoted().is_some_and(is_negative) {
            let limit = T::parse(node, place)?;
            if limit != T::default() {
                return Ok(Self(limit));
            }
        }
        Err(place.problem("must be above 0").remedy("raise it, or leave it out").senseless())
    }

    fn describe() -> Value {
        json!({ "allOf": [T::describe(), { "not": { "enum": [0, "0"] } }] })
    }
}

impl Scalar for Duration {
    fn parse(node: &Node, place: &Place) -> Result<Self, Diagnostic> {
        let text = node.unquoted().map_or_else(|| text(node, place), Ok)?;
        parse_duration(text).map_err(|error: InvalidDuration| unfit(node, place, error))
    }

    fn describe() -> Value {
        let units = UNITS.map(|(unit, _)| unit).join("|");
        json!({ "type": "string", "pattern": format!("^\\+?(([0-9]+\\.?[0-9]*|\\.[0-9]+)({units}))+$") })
    }
}

impl Scalar for Digest {
    fn parse(node: &Node, place: &Place) -> Result<Self, Diagnostic> {
        text(node, place)?
            .parse()
            .map_err(|error: crate::model::InvalidDigest| unfit(node, place, error))
    }

    fn describe() -> Value {
        json!({ "type": "string", "pattern": "^[0-9a-f]{64}$" })
    }
}
