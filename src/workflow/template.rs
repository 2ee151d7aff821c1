//! Text with `{{ path }}` references. A reference is a plain path: there are no expressions.

use std::{fmt, mem, str::FromStr};

use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::model::text::clip;

/// Text with `{{ path }}` references.
///
/// It is rendered against a JSON object with the keys `inputs`, `with`, `steps`, `diff` and
/// `feedback`. Braces that begin with none of those are plain text, as are `${{` and `\{{`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct Template {
    pieces: Vec<Piece>,
    /// Whether its plain text has teamai's `{{ run.id }}`, with no escape before it.
    #[serde(skip)]
    names_run_id: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Piece {
    Text(String),
    Reference(Reference),
}

/// A path into the scope: `steps.plan.outputs.files[0]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// Its first word.
    pub root: String,
    /// The rest.
    pub segments: Vec<Segment>,
}

/// One move along a [`Reference`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Segment {
    /// `.name`
    Field(String),
    /// `[0]`
    Index(usize),
}

/// Braces that begin as a reference and are not one.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidTemplate {
    /// No closing braces.
    #[error("`{0}` is never closed; end it with `}}}}`, or write `\\{{{{` for plain braces")]
    Unclosed(String),
    /// An expression, or a mistyped path.
    #[error(
        "`{0}` is not a plain path such as `inputs.issue` or `steps.plan.outputs.files[0]`; \
         work out anything else in a command step"
    )]
    NotAPath(String),
}

impl Template {
    /// Text with no references, whatever braces it holds.
    pub fn literal(text: impl Into<String>) -> Self {
        Self { pieces: vec![Piece::Text(text.into())], ..Self::default() }
    }

    /// The text, with strings put in as they are, null as nothing and other values as JSON.
    pub fn render(&self, scope: &Value) -> String {
        let mut rendered = String::new();
        for piece in &self.pieces {
            match piece {
                Piece::Text(text) => rendered.push_str(text),
                Piece::Reference(reference) => match reference.find(scope) {
                    Value::Null => {}
                    Value::String(text) => rendered.push_str(text),
                    other => rendered.push_str(&other.to_string()),
                },
            }
        }
        rendered
    }

    /// Like [`Template::render`], but one whole reference keeps its JSON type.
    pub fn value(&self, scope: &Value) -> Value {
        match &self.pieces[..] {
            [Piece::Reference(reference)] => reference.find(scope).clone(),
            _ => self.render(scope).into(),
        }
    }

    /// Whether any reference begins with `root`.
    pub fn reads(&self, root: &str) -> bool {
        self.references().any(|reference| reference.root == root)
    }

    /// Its references, in order.
    pub fn references(&self) -> impl Iterator<Item = &Reference> {
        self.pieces.iter().filter_map(|piece| match piece {
            Piece::Reference(reference) => Some(reference),
            Piece::Text(_) => None,
        })
    }

    pub(crate) fn names_run_id(&self) -> bool {
        self.names_run_id
    }

    /// The plain text between its references.
    pub(crate) fn texts(&self) -> impl Iterator<Item = &str> {
        self.pieces.iter().filter_map(|piece| match piece {
            Piece::Text(text) => Some(text.as_str()),
            Piece::Reference(_) => None,
        })
    }

    /// The first path in braces whose root is one slip away from a known one, and that root.
    pub(crate) fn misspelt_reference(&self) -> Option<(Reference, &'static str)> {
        let mut insides = self.texts().flat_map(|text| text.split("{{").skip(1));
        insides.find_map(|inside| {
            let path = Reference::parse(inside.split_once("}}")?.0.trim())?;
            let roots: &[_] = if path.segments.is_empty() {
                &["diff", "feedback"]
            } else {
                &["inputs", "steps", "with"]
            };
            let typed = path.root.to_lowercase();
            let is_meant =
                |root: &&str| path.root != *root && strsim::osa_distance(&typed, root) <= 1;
            roots.iter().copied().find(is_meant).map(|root| (path, root))
        })
    }

    fn push_text(&mut self, text: String) {
        if !text.is_empty() {
            self.pieces.push(Piece::Text(text));
        }
    }
}

impl From<Reference> for Template {
    fn from(reference: Reference) -> Self {
        Self { pieces: vec![Piece::Reference(reference)], ..Self::default() }
    }
}

impl FromStr for Template {
    type Err = InvalidTemplate;

    fn from_str(mut rest: &str) -> Result<Self, InvalidTemplate> {
        let (mut template, mut text) = (Self::default(), String::new());
        while let Some(at) = rest.find("{{") {
            let (before, braces) = rest.split_at(at);
            let inside = &braces[2..];
            if before.ends_with(['\\', '$']) {
                text.extend([before.strip_suffix('\\').unwrap_or(before), "{{"]);
                rest = inside;
            } else if begins_reference(inside) {
                let unclosed = || InvalidTemplate::Unclosed(excerpt(braces));
                let (path, after) = inside.split_once("}}").ok_or_else(unclosed)?;
                template.push_text(mem::take(&mut text) + before);
                template.pieces.push(Piece::Reference(path.trim().parse()?));
                rest = after;
            } else {
                let after = inside.trim_start().strip_prefix("run.id");
                template.names_run_id |= after.is_some_and(|it| it.trim_start().starts_with("}}"));
                // One brace at a time, since the second may open a reference: `{{{ diff }}}`.
                text.extend([before, "{"]);
                rest = &braces[1..];
            }
        }
        template.push_text(text + rest);
        Ok(template)
    }
}

/// Whether the text after `{{` is meant for us, as a path or as an expression over one.
fn begins_reference(mut inside: &str) -> bool {
    loop {
        inside = inside.trim_start_matches(|c: char| c.is_whitespace() || matches!(c, '!' | '('));
        let (word, after) = split_word(inside);
        match word {
            "inputs" | "with" | "steps" => return after.starts_with('.'),
            "diff" | "feedback" => return true,
            "length" | "any" | "all" | "filter" if after.starts_with('(') => inside = after,
            _ => return false,
        }
    }
}

/// The start of each `{{ ... }}` in plain `text` that looks like one of our references.
pub(crate) fn stray_references(text: &str) -> impl Iterator<Item = &str> {
    text.split("{{")
        .skip(1)
        .filter(|inside| begins_reference(inside))
        .map(|inside| inside.split_once("}}").map_or(inside, |(path, _)| path).trim())
}

fn split_word(text: &str) -> (&str, &str) {
    let ends_word = |c: char| !c.is_alphanumeric() && !matches!(c, '_' | '-');
    text.split_at(text.find(ends_word).unwrap_or(text.len()))
}

/// The start of `text`, short enough for a message.
pub(crate) fn excerpt(text: &str) -> String {
    clip(text, 80)
}

impl Reference {
    /// What it points to; null if that is missing.
    fn find<'a>(&self, scope: &'a Value) -> &'a Value {
        self.segments.iter().fold(&scope[&self.root], |value, segment| match segment {
            Segment::Field(name) => &value[name],
            Segment::Index(index) => &value[index],
        })
    }

    fn parse(path: &str) -> Option<Self> {
        let word = |text| Some(split_word(text)).filter(|(word, _)| !word.is_empty());
        let (root, mut rest) = word(path)?;
        let mut segments = Vec::new();
        while !rest.is_empty() {
            if let Some(after) = rest.strip_prefix('.') {
                let (name, after) = word(after)?;
                segments.push(Segment::Field(name.into()));
                rest = after;
            } else {
                let (index, after) = rest.strip_prefix('[')?.split_once(']')?;
                segments.push(Segment::Index(index.parse().ok()?));
                rest = after;
            }
        }
        Some(Self { root: root.into(), segments })
    }
}

impl FromStr for Reference {
    type Err = InvalidTemplate;

    fn from_str(path: &str) -> Result<Self, InvalidTemplate> {
        Self::parse(path).ok_or_else(|| InvalidTemplate::NotAPath(excerpt(path)))
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.root)?;
        self.segments.iter().try_for_each(|segment| segment.fmt(f))
    }
}

impl fmt::Display for Segment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Field(name) => write!(f, ".{name}"),
            Self::Index(index) => write!(f, "[{index}]"),
        }
    }
}

impl Serialize for Reference {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn scope() -> Value {
        json!({
            "inputs": { "name": "{{ diff }}", "count": 2 },
            "steps": { "a": { "outputs": { "files": ["x", "y"] } } },
            "diff": "+1",
        })
    }

    fn parse(text: &str) -> Template {
        text.parse().unwrap()
    }

    #[test]
    fn values_go_in_once_and_by_their_type() {
        let text = "{{inputs.name}} {{ inputs.count }} {{ steps.a.outputs.files }} \
                    {{ steps.a.outputs.files[1] }}|{{ feedback }}|{{{ diff }}}";
        assert_eq!(parse(text).render(&scope()), r#"{{ diff }} 2 ["x","y"] y||{+1}"#);
    }

    #[test]
    fn other_braces_are_text() {
        for text in ["${{ inputs.name }}", "{{.Name}} {{ item }} {{ different }} {{", "}} {{{{"] {
            assert_eq!(parse(text).render(&scope()), text);
        }
        assert_eq!(parse(r"\{{ diff }}").render(&scope()), "{{ diff }}");
    }

    #[test]
    fn one_whole_reference_keeps_its_type() {
        assert_eq!(parse("{{ inputs.count }}").value(&scope()), json!(2));
        assert_eq!(parse("{{ inputs.count }} ").value(&scope()), json!("2 "));
        assert_eq!(parse("{{ steps.b.outputs[3].x }}").value(&scope()), Value::Null);
    }

    #[test]
    fn expressions_and_open_braces_are_refused() {
        for text in ["{{ !inputs.a }}", "{{ length(steps.a.outputs) }}", "{{ diff | trim }}"] {
            assert!(
                matches!(text.parse::<Template>(), Err(InvalidTemplate::NotAPath(_))),
                "{text}"
            );
        }
        assert!(matches!("{{ inputs.a }".parse::<Template>(), Err(InvalidTemplate::Unclosed(_))));
    }
}
