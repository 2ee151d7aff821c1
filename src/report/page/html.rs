//! The pieces that a page is built from.

use std::fmt::Display;

use crate::report::{
    Table, Text,
    Tone::{self, Plain},
};

/// What a page has of its own. All of it is HTML.
pub(super) struct Page<'a> {
    pub title: &'a str,
    pub subject: &'a str,
    pub when: &'a str,
    pub more_style: &'a str,
    pub parts: &'a [String],
    pub caveat: &'a str,
}

pub(super) fn document(page: &Page) -> String {
    let Page { title, subject, when, more_style, parts, caveat } = page;
    format!(
        r#"<!doctype html>
<html lang=en>
<meta charset=utf-8>
<meta name=viewport content="width=device-width, initial-scale=1">
<meta http-equiv=Content-Security-Policy content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<link rel=icon href="data:,">
<title>modelgov {title}</title>
<style>
{style}{more_style}</style>
<header><b>modelgov</b><span>{subject}</span><span>{when}</span></header>
<main>
{parts}
</main>
<footer>{caveat} Written by modelgov {version}.</footer>
</html>
"#,
        style = include_str!("style.css"),
        parts = parts.join("\n"),
        version = crate::VERSION,
    )
}

pub(super) fn section(title: &str, body: Option<String>) -> String {
    body.map(|body| format!("<section><h2>{title}</h2><div class=card>{body}</div></section>"))
        .unwrap_or_default()
}

pub(super) fn table(class: &str, table: &Table) -> String {
    let kind = |at: usize| match &table.columns[at] {
        column if column.numeric => "number",
        column => &*column.heading,
    };
    let headings = table.columns.iter().enumerate();
    let headings = headings
        .map(|(at, column)| format!("<th class='{}'>{}", kind(at), escape(&column.heading)));
    let cell = |(at, text): (usize, &Text)| match escape(text.as_str()) {
        shown if shown.is_empty() => "<td>".into(),
        shown if table.columns[at].numeric => {
            format!("<td class=number><span class={}>{}</span>", text.tone(), compact(&shown))
        }
        shown => format!("<td class='{}'><span class={}>{shown}</span>", kind(at), text.tone()),
    };
    let row =
        |row: &Vec<Text>| format!("<tr>{}\n", row.iter().enumerate().map(cell).collect::<String>());
    format!(
        "<div class=scroll><table class={class}><thead><tr>{}<tbody>{}</table></div>",
        headings.collect::<String>(),
        table.rows.iter().map(row).collect::<String>(),
    )
}

pub(super) fn emblem(tone: Tone) -> String {
    let path = match tone {
        Tone::Good => "M6 12.5l4 4 8-9",
        Tone::Bad => "M7.5 7.5l9 9m0-9l-9 9",
        _ => "M12 6.5v7m0 4v.01",
    };
    format!("<svg viewBox='0 0 24 24' aria-hidden=true><path d='{path}'/></svg>")
}

/// `text`, safe between tags and in a quoted attribute.
pub(super) fn escape(text: impl Display) -> String {
    html_escape::encode_quoted_attribute(Plain.of(text).as_str()).into()
}

/// A sentence, in which what stands between backticks is code.
pub(super) fn prose(text: &Text) -> String {
    let escaped = escape(text.as_str());
    if escaped.matches('`').count() % 2 == 1 {
        return escaped;
    }
    let shown =
        |(at, part)| if at % 2 == 1 { format!("<code>{part}</code>") } else { String::from(part) };
    escaped.split('`').enumerate().map(shown).collect()
}

/// A figure, short enough for a tile or a column.
pub(super) fn compact(figure: &str) -> String {
    figure
        .replace("at least ", "<abbr title='at least; the rest is unknown'>≥</abbr>&#8239;")
        .replace("about ", "<abbr title='an estimate'>≈</abbr>&#8239;")
        .replace(" or more", "<abbr title='or more; the rest is unknown'>+</abbr>")
}

/// From 0 to 100.
pub(super) fn percent(part: u64, whole: u64) -> f64 {
    (100.0 * part as f64 / whole.max(1) as f64).min(100.0)
}

pub(super) fn axis(start: &str, middle: &str, end: &str) -> String {
    format!("<div class=axis><span>{start}</span><span>{middle}</span><span>{end}</span></div>")
}
