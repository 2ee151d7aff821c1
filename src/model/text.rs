//! Making other people's text safe to show.

use std::{borrow::Cow, fmt::Write as _};

/// `text` on one line, with control and bidirectional characters written as escapes.
pub fn printable(text: &str) -> Cow<'_, str> {
    escape(text, is_hidden)
}

/// Like [`printable`], but keeps line feeds and tabs.
pub fn printable_lines(text: &str) -> Cow<'_, str> {
    escape(text, |c| is_hidden(c) && !matches!(c, '\n' | '\t'))
}

/// The first `most` characters of `text`, and an ellipsis if there were more.
pub fn clip(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

/// Whether a variable with this value is a switch that is on.
pub fn is_on(value: &str) -> bool {
    ["1", "true", "yes", "on"].contains(&&*value.to_lowercase())
}

/// Compact JSON with the escapes that Go adds for the sake of HTML, which LoopExec's hashes cover.
pub fn go_json(value: &impl serde::Serialize) -> String {
    let json = serde_json::to_string(value).expect("the value is plain data");
    ['<', '>', '&', '\u{2028}', '\u{2029}']
        .into_iter()
        .fold(json, |json, c| json.replace(c, &format!("\\u{:04x}", u32::from(c))))
}

/// Whether `c` can move the cursor or reorder the text around it.
pub fn is_hidden(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, needs_escape: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(&needs_escape) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if needs_escape(c) {
            let _ = write!(shown, "{}", c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown.into()
}

/// `url` without the parts in which people keep keys.
pub fn without_secrets(url: &str) -> String {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + 3));
    let (login, rest) = rest.rsplit_once('@').map_or(("", rest), |(_, rest)| ("…@", rest));
    let (place, query) = rest.split_once(['?', '#']).map_or((rest, ""), |(place, _)| (place, "?…"));
    printable(&format!("{scheme}{login}{place}{query}")).into_owned()
}

/// The candidate that `given` is most likely a slip for, if any is close.
pub fn nearest<'a>(given: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // Bounds the quadratic comparison; no valid name is this long.
    let given = Some(given).filter(|given| given.len() <= 256)?.to_lowercase();
    let distance = |name: &str| strsim::damerau_levenshtein(&given, &name.to_lowercase());
    let scored = candidates.into_iter().map(|name| (distance(name), name));
    let longer = |name: &str| name.chars().count().max(given.chars().count());
    let close = scored.filter(|(distance, name)| *distance <= longer(name).div_ceil(3));
    close.min_by_key(|(distance, _)| *distance).map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_in_another_script_is_near_nothing() {
        assert_eq!(nearest("ｅｘｐｌｉｃｉｔ", ["advisory", "explicit"]), None);
    }

    #[test]
    fn escapes_and_overrides_cannot_reach_a_terminal() {
        assert_eq!(printable("é\x1b[2J\u{202e}\n"), r"é\u{1b}[2J\u{202e}\n");
        assert_eq!(printable_lines("a\tb\n\r"), "a\tb\n\\r");
    }

    #[test]
    fn a_slip_finds_its_name_and_a_stranger_finds_none() {
        assert_eq!(nearest("Biulder", ["critic", "builder"]), Some("builder"));
        assert_eq!(nearest("planner", ["critic", "builder"]), None);
    }
}
