//! Reads YAML into the tree, refusing the forms that silently lose part of what was typed.

use std::collections::{BTreeMap, BTreeSet};

use granit_parser::{ErrorKind, Event, Options, Parser, ScalarStyle, ScanError, Span};

use super::tree::{Entry, Kind, Malformed, Node, Size, Style, check_depth, pair_up};

/// A finished node, and what it would cost to use it again through an alias.
#[derive(Clone)]
struct Built {
    node: Node,
    size: Size,
    depth: usize,
}

/// A collection whose end has not come yet.
#[derive(Default)]
struct Open {
    line: usize,
    anchor: usize,
    children: Vec<Node>,
    size: Size,
    depth: usize,
}

struct Builder<'a> {
    text: &'a str,
    size: &'a mut Size,
    stream: Open,
    open: Vec<Open>,
    anchors: BTreeMap<usize, Built>,
}

pub fn parse_yaml(text: &str, size: &mut Size) -> Result<Node, Malformed> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    let mut builder =
        Builder { text, size, stream: Open::default(), open: Vec::new(), anchors: BTreeMap::new() };
    for parsed in Parser::new_from_str_with_options(text, options) {
        let (event, span) = parsed.map_err(|error| fault(&error))?;
        builder.take(event, span)?;
    }
    let mut documents = builder.stream.children.into_iter().filter(|node| !node.is_null());
    let root = documents.next().unwrap_or_else(|| Node::scalar(1, "", Style::Plain));
    match documents.next() {
        Some(next) => Err(Malformed::new(next.line, "a second YAML document; remove the `---`")),
        None => Ok(root),
    }
}

fn fault(error: &ScanError) -> Malformed {
    let (line, column) = (error.marker().line(), error.marker().col() + 1);
    let advice = match error.kind() {
        ErrorKind::RecursionLimitExceeded => return Malformed::too_deep(line),
        ErrorKind::TabNotAllowed
        | ErrorKind::TabInBlockIndentation
        | ErrorKind::TabInIndentation
        | ErrorKind::TabInPlainScalar => "indent with spaces",
        ErrorKind::UnknownQuotedScalarEscape => "use single quotes around a backslash",
        _ => "check the indentation, and quote text that holds `: ` or starts with punctuation",
    };
    Malformed::new(
        line,
        format_args!("not valid YAML: {} at column {column}; {advice}", error.info()),
    )
}

impl Builder<'_> {
    fn take(&mut self, event: Event<'_>, span: Span) -> Result<(), Malformed> {
        let line = span.start.line();
        // In `command: ! grep x`, the `!` is a tag, and would vanish.
        if event.tag().is_some_and(|tag| !tag.is_yaml_core_schema_tag("str")) {
            let message = "YAML reads a value that starts with `!` as a tag; put it in quotes";
            return Err(Malformed::new(line, message));
        }
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let plain = matches!(style, ScalarStyle::Plain { .. }) && tag.is_none();
                if plain && value.contains(' ') {
                    self.check_not_cut(span)?;
                }
                let omitted = matches!(style, ScalarStyle::Plain { implicit: true, .. });
                let value = if omitted { "" } else { &value };
                self.size.grow(Size::ONE_VALUE, line)?;
                let node =
                    Node::scalar(line, value, if plain { Style::Plain } else { Style::Quoted });
                let size = Size { values: 1, bytes: value.len() };
                self.finish(Built { node, size, depth: 0 }, anchor_id);
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                self.size.grow(Size::ONE_VALUE, line)?;
                self.open.push(Open {
                    line,
                    anchor: anchor_id,
                    size: Size::ONE_VALUE,
                    ..Open::default()
                });
                check_depth(self.open.len(), line)?;
            }
            Event::SequenceEnd { .. } => self.close(|nodes| Ok(Kind::List(nodes.into())))?,
            Event::MappingEnd { .. } => self.close(|nodes| pair_up(&nodes).map(merged))?,
            Event::Alias { anchor_id, .. } => {
                let inside_itself = || Malformed::new(line, "a YAML alias is used inside itself");
                let built = self.anchors.get(&anchor_id).ok_or_else(inside_itself)?.clone();
                self.size.grow(built.size, line)?;
                check_depth(self.open.len() + built.depth, line)?;
                self.finish(built, 0);
            }
            _ => {}
        }
        Ok(())
    }

    /// In `prompt: Fix issue #12`, the number is a comment.
    fn check_not_cut(&self, span: Span) -> Result<(), Malformed> {
        let after = span.end.byte_offset().and_then(|end| self.text.get(end..)).unwrap_or_default();
        if after
            .strip_prefix(" #")
            .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
        {
            let message = "YAML drops ` #` and what follows as a comment; \
                           put the text in quotes, or a space after the `#` if it is a comment";
            return Err(Malformed::new(span.end.line(), message));
        }
        Ok(())
    }

    fn close(&mut self, kind: fn(Vec<Node>) -> Result<Kind, Malformed>) -> Result<(), Malformed> {
        let open = self.open.pop().expect("the parser ends only what it started");
        let node = Node { line: open.line, kind: kind(open.children)? };
        self.finish(Built { node, size: open.size, depth: open.depth + 1 }, open.anchor);
        Ok(())
    }

    fn finish(&mut self, built: Built, anchor: usize) {
        if anchor != 0 {
            self.anchors.insert(anchor, built.clone());
        }
        let parent = self.open.last_mut().unwrap_or(&mut self.stream);
        parent.size.values += built.size.values;
        parent.size.bytes += built.size.bytes;
        parent.depth = parent.depth.max(built.depth);
        parent.children.push(built.node);
    }
}

/// Applies `<<: *anchor`. A mapping's own keys win, then earlier anchors.
fn merged(kind: Kind) -> Kind {
    let Kind::Map(entries) = &kind else { return kind };
    let Some(at) = entries.iter().position(|entry| &*entry.key == "<<") else { return kind };
    let sources = match &entries[at].value.kind {
        Kind::List(sources) => &sources[..],
        _ => std::slice::from_ref(&entries[at].value),
    };
    let mut all: Vec<Entry> = [&entries[..at], &entries[at + 1..]].concat();
    let mut taken: BTreeSet<_> = all.iter().map(|entry| entry.key.clone()).collect();
    for source in sources {
        let Kind::Map(more) = &source.kind else { return kind };
        all.extend(more.iter().filter(|entry| taken.insert(entry.key.clone())).cloned());
    }
    Kind::Map(all.into())
}
