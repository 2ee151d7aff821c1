//! The fields at the top of an agent's Markdown file, read as leniently as the tools read them.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    model::Tool,
    workflow::{
        tree::{Kind, Size},
        yaml::parse_yaml,
    },
};

const FENCE: &str = "---";

/// The front matter, with its opening line so that lines keep their numbers, and the body.
pub(super) fn split(text: &str, tool: Tool) -> Option<(&str, &str)> {
    let (opening, rest) = text.split_once('\n').filter(|(line, _)| line.trim_end() == FENCE)?;
    let end = opening.len()
        + match tool.agent_files().ends_at_any_dashes {
            true => rest.find(FENCE)? + 1,
            false => text[opening.len()..].find("\n---")? + 1,
        };
    Some((&text[..end], text[end..].trim_start_matches('-')))
}

/// `header` as valid YAML, as far as the tools would mend it. Every line keeps its number.
///
/// They take a value that is not YAML as plain text, and the last of two values for one key.
pub(super) fn mended(header: &str) -> String {
    let header: String = header.split_inclusive('\n').map(with_description_quoted).collect();
    if is_mapping(&header) {
        return header;
    }
    let mut seen = BTreeSet::new();
    let last_first = entries(&header).into_iter().rev().map(|entry| match key_and_value(&entry) {
        Some((key, _)) if !seen.insert(key.to_owned()) => line_ends(&entry),
        Some((key, value)) if !is_mapping(&entry) && is_text(key, value) => {
            format!("{key}: {}{}", Value::from(value.trim()), line_ends(&entry))
        }
        _ => entry,
    });
    let mut entries: Vec<String> = last_first.collect();
    entries.reverse();
    entries.concat()
}

/// The `name` in `header`, however broken the rest is.
pub(super) fn name(header: &str) -> Option<String> {
    let line = header.lines().rfind(|line| key_and_value(line).is_some_and(|it| it.0 == "name"))?;
    let Kind::Map(entries) = parse_yaml(&mended(line), &mut Size::default()).ok()?.kind else {
        return None;
    };
    match &entries.first()?.value {
        node if node.is_null() => None,
        node => match &node.kind {
            Kind::Scalar(name, _) => Some(name.trim().into()),
            _ => None,
        },
    }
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

/// Whether `text` is YAML for a mapping that has no key twice.
fn is_mapping(text: &str) -> bool {
    let mut keys = BTreeSet::new();
    match parse_yaml(text, &mut Size::default()).map(|node| node.kind) {
        Ok(Kind::Map(entries)) => entries.iter().all(|entry| keys.insert(entry.key.clone())),
        _ => false,
    }
}

/// Each key's line with the lines that continue it, indented with spaces.
fn entries(header: &str) -> Vec<String> {
    let mut entries: Vec<String> = Vec::new();
    for line in header.split_inclusive('\n') {
        let untabbed = line.trim_start_matches('\t');
        let indented = "  ".repeat(line.len() - untabbed.len()) + untabbed;
        match entries.last_mut() {
            Some(entry) if key_and_value(line).is_none() => entry.push_str(&indented),
            _ => entries.push(indented),
        }
    }
    entries
}

fn key_and_value(entry: &str) -> Option<(&str, &str)> {
    let (key, value) = entry.split_once(':')?;
    let is_key = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    let is_entry = !key.is_empty() && key.chars().all(is_key);
    (is_entry && value.chars().next().is_none_or(char::is_whitespace)).then_some((key, value))
}

/// Whether a value that is not YAML can be taken as text. A broken list or table cannot.
fn is_text(key: &str, value: &str) -> bool {
    let mut lines = value.lines().map(str::trim);
    let starts_on_its_line = lines.next().is_some_and(|first| !first.is_empty());
    let is_indented = |line: &str| line.is_empty() || line.starts_with(' ');
    starts_on_its_line
        && (lines.all(str::is_empty) || key == "description" && value.lines().all(is_indented))
}

fn line_ends(text: &str) -> String {
    text.matches('\n').collect()
}
