//! The one tree that JSON and YAML are read into, and the limits on its size.

use std::{fmt, rc::Rc};

use serde::{Deserializer, de};
use serde_json::value::RawValue;

use super::excerpt;

const MOST_DEPTH: usize = 64;
const MOST_VALUES: usize = 100_000;
const MOST_BYTES: usize = 8 << 20;

/// A value and the line that it starts on. A clone shares its children.
#[derive(Clone)]
pub struct Node {
    pub line: usize,
    pub kind: Kind,
}

#[derive(Clone)]
pub enum Kind {
    Scalar(Rc<str>, Style),
    List(Rc<[Node]>),
    Map(Rc<[Entry]>),
}

/// A scalar keeps its text, and the field that reads it decides its type: `1.10` stays `1.10`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// A string for certain.
    Quoted,
    /// JSON's numbers, `true`, `false` and `null`.
    Bare,
    /// YAML without quotes, which may be anything.
    Plain,
}

#[derive(Clone)]
pub struct Entry {
    pub key: Rc<str>,
    pub line: usize,
    pub value: Node,
}

impl Node {
    pub fn scalar(line: usize, text: &str, style: Style) -> Self {
        Self { line, kind: Kind::Scalar(text.into(), style) }
    }

    /// A scalar's text, if it is not in quotes.
    pub fn unquoted(&self) -> Option<&str> {
        match &self.kind {
            Kind::Scalar(text, Style::Bare | Style::Plain) => Some(text),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.unquoted(), Some("" | "~" | "null" | "Null" | "NULL"))
    }

    /// Go reads JSON's `null` as zero or as the empty string, and LoopExec workflows rely on it.
    pub fn is_json_null(&self) -> bool {
        matches!(&self.kind, Kind::Scalar(text, Style::Bare) if &**text == "null")
    }
}

/// What a node is, for "expected ..., but found ...".
impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            _ if self.is_null() => f.write_str("no value"),
            Kind::Scalar(text, Style::Quoted) => write!(f, "the text \"{}\"", excerpt(text)),
            Kind::Scalar(text, _) => write!(f, "`{}`", excerpt(text)),
            Kind::List(_) => f.write_str("a list"),
            Kind::Map(_) => f.write_str("a mapping"),
        }
    }
}

/// Why a file gives no tree.
pub struct Malformed {
    pub line: usize,
    pub message: String,
}

impl Malformed {
    pub fn new(line: usize, message: impl fmt::Display) -> Self {
        Self { line, message: message.to_string() }
    }

    pub fn too_deep(line: usize) -> Self {
        Self::new(line, format_args!("values nest more than {MOST_DEPTH} deep, which is the limit"))
    }
}

pub fn check_depth(depth: usize, line: usize) -> Result<(), Malformed> {
    if depth > MOST_DEPTH { Err(Malformed::too_deep(line)) } else { Ok(()) }
}

/// How much one plan has read. Each use of a YAML alias or of a file counts again, so that nothing
/// small can expand into something huge.
#[derive(Clone, Copy, Default)]
pub struct Size {
    pub values: usize,
    pub bytes: usize,
}

impl Size {
    pub const ONE_VALUE: Self = Self { values: 1, bytes: 0 };

    pub fn is_past_limit(self) -> bool {
        self.values > MOST_VALUES || self.bytes > MOST_BYTES
    }

    pub fn grow(&mut self, by: Self, line: usize) -> Result<(), Malformed> {
        self.values += by.values;
        self.bytes += by.bytes;
        if self.is_past_limit() {
            let message = "the plan is past its limit of 100,000 values and 8 MiB of text, \
                           counting each use of a YAML alias or of a file";
            return Err(Malformed::new(line, message));
        }
        Ok(())
    }
}

pub fn parse_json(text: &str, size: &mut Size) -> Result<Node, Malformed> {
    // Only a full parse names faults such as a trailing comma.
    if let Err(error) = serde_json::from_str::<serde_json::Value>(text) {
        let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
        let rest = line.get(error.column().saturating_sub(1)..).unwrap_or_default();
        let advice = match rest.chars().next() {
            Some('/' | '#') => "; JSON has no comments, but YAML has",
            Some('\'' | '“' | '‘') => "; JSON takes only straight double quotes",
            Some(c) if c.is_alphabetic() => "; text needs double quotes, and a number digits",
            _ => "",
        };
        let fault = json_fault(&error);
        return Err(Malformed { message: fault.message + advice, ..fault });
    }
    Json { text, size, offset: 0, line: 1 }.node(text.trim(), 1)
}

fn json_fault(error: &serde_json::Error) -> Malformed {
    let full = error.to_string();
    match full.rsplit_once(" at line ").map_or(&*full, |(fault, _)| fault) {
        "recursion limit exceeded" => Malformed::too_deep(error.line()),
        fault => Malformed::new(
            error.line(),
            format_args!("not valid JSON: {fault} at column {}", error.column()),
        ),
    }
}

/// Walks valid JSON in order. Raw values are slices of the text, which is how lines are known.
struct Json<'a> {
    text: &'a str,
    size: &'a mut Size,
    offset: usize,
    line: usize,
}

impl Json<'_> {
    fn node(&mut self, raw: &str, depth: usize) -> Result<Node, Malformed> {
        let offset = raw.as_ptr().addr() - self.text.as_ptr().addr();
        self.line += self.text[self.offset..offset].matches('\n').count();
        self.offset = offset;
        let line = self.line;
        self.size.grow(Size::ONE_VALUE, line)?;
        let fault = |error| json_fault(&error);
        if raw.starts_with('"') {
            let text: String = serde_json::from_str(raw).map_err(fault)?;
            return Ok(Node::scalar(line, &text, Style::Quoted));
        }
        if !raw.starts_with(['[', '{']) {
            return Ok(Node::scalar(line, raw, Style::Bare));
        }
        check_depth(depth, line)?;
        let parts =
            serde_json::Deserializer::from_str(raw).deserialize_any(Parts).map_err(fault)?;
        let nodes = parts.iter().map(|part| self.node(part.get(), depth + 1));
        let nodes = nodes.collect::<Result<Vec<_>, _>>()?;
        let kind = if raw.starts_with('[') { Kind::List(nodes.into()) } else { pair_up(&nodes)? };
        Ok(Node { line, kind })
    }
}

/// A mapping, from its keys and values in turn.
pub fn pair_up(nodes: &[Node]) -> Result<Kind, Malformed> {
    let entries = nodes.chunks_exact(2).map(|pair| match &pair[0].kind {
        Kind::Scalar(key, _) => {
            Ok(Entry { key: key.clone(), line: pair[0].line, value: pair[1].clone() })
        }
        _ => Err(Malformed::new(
            pair[0].line,
            "YAML reads a value that starts with `{` or `[` as a collection; put it in quotes",
        )),
    });
    entries.collect::<Result<_, _>>().map(Kind::Map)
}

/// Splits an array into its items, or an object into its keys and values, duplicates included.
struct Parts;

impl<'de> de::Visitor<'de> for Parts {
    type Value = Vec<&'de RawValue>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array or an object")
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect()
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let mut parts = Vec::new();
        while let Some((key, value)) = entries.next_entry::<&RawValue, &RawValue>()? {
            parts.extend([key, value]);
        }
        Ok(parts)
    }
}
