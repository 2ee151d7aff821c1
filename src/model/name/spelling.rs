//! Reduces a name's spelling: where it is served, how its version is written, and its date.
//!
//! `plan_hash` covers the result, so these rules are fixed. A new one goes in `decoration`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A line of models whose bare name means "any version".
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[expect(missing_docs, reason = "each variant is its own name")]
pub enum Family {
    Opus,
    Sonnet,
    Haiku,
    Fable,
    Pro,
    Flash,
    FlashLite,
}

impl Family {
    fn vendor(self) -> &'static str {
        match self {
            Self::Opus | Self::Sonnet | Self::Haiku | Self::Fable => "claude",
            Self::Pro | Self::Flash | Self::FlashLite => "gemini",
        }
    }
}

/// The base, the snapshot and the family of a name in lower case.
pub(super) fn reduce(name: &str) -> (String, Option<String>, Option<Family>) {
    let mut words = words(without_host(name));
    let snapshot = take_snapshot(&mut words);
    drop_trailing_zeros(&mut words);
    let family = settle_family_word(&mut words);
    (words.join("-"), snapshot, family)
}

pub(super) fn is_opaque(name: &str) -> bool {
    // OpenCode puts its provider before whatever the name is.
    let unprefixed = name.split_once('/').map_or(name, |(_, rest)| rest);
    [name, unprefixed].iter().any(|name| name.starts_with("arn:") || name.starts_with('/'))
        || name.is_empty()
        || name.starts_with(['.', '~'])
        || name.contains('\\')
        || name.contains("/endpoints/")
        || name.ends_with(".gguf")
}

/// Strips what says where a model is served, not which one it is.
fn without_host(name: &str) -> &str {
    const REGIONS: [&str; 8] = ["us", "us-gov", "eu", "apac", "ap", "au", "jp", "global"];
    const VENDORS: [&str; 8] =
        ["anthropic", "openai", "google", "meta", "mistral", "amazon", "cohere", "qwen"];
    fn after<'a>(name: &'a str, prefixes: &[&str]) -> &'a str {
        name.split_once('.')
            .filter(|(head, _)| prefixes.contains(head))
            .map_or(name, |(_, rest)| rest)
    }
    let name = name.rsplit('/').next().unwrap_or(name);
    let name = name.strip_suffix("[1m]").unwrap_or(name);
    let unprefixed = after(after(name, &REGIONS), &VENDORS);
    let name = match unprefixed.rsplit_once("-v") {
        Some((model, "1:0")) => model,
        Some((model, "1")) if unprefixed != name => model,
        // After a date, `-v2:0` adds nothing: the date already tells the revisions apart.
        Some((model, revision))
            if is_revision(revision) && model.rsplit('-').next().is_some_and(is_date) =>
        {
            model
        }
        _ => unprefixed,
    };
    ["-latest", "@latest", ":latest"]
        .iter()
        .find_map(|suffix| name.strip_suffix(suffix))
        .unwrap_or(name)
}

/// Bedrock's `2:0`, or `1:0:200k` with a context size.
fn is_revision(text: &str) -> bool {
    text.contains(':') && text.split(':').all(|part| is_number(part.trim_end_matches('k')))
}

fn words(name: &str) -> Vec<&str> {
    name.split(['-', '.', '@']).collect()
}

pub(super) fn is_number(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_month_and_day(digits: &str) -> bool {
    let within = |range: std::ops::Range<usize>, most| {
        digits[range].parse().is_ok_and(|n: u8| (1..=most).contains(&n))
    };
    digits.len() == 4 && is_number(digits) && within(0..2, 12) && within(2..4, 31)
}

fn is_date(digits: &str) -> bool {
    digits.len() == 8
        && is_number(digits)
        && digits.starts_with("20")
        && is_month_and_day(&digits[4..])
}

fn take_snapshot(words: &mut Vec<&str>) -> Option<String> {
    let length = match words[..] {
        [_, .., year, month, day]
            if year.len() == 4 && month.len() == 2 && is_date(&[year, month, day].concat()) =>
        {
            3
        }
        [.., "preview" | "exp", month, day]
            if month.len() == 2 && is_month_and_day(&[month, day].concat()) =>
        {
            2
        }
        [_, .., last] if is_date(last) || is_month_and_day(last) => 1,
        [_, .., last] if last.len() == 3 && last.starts_with("00") && is_number(last) => 1,
        _ => return None,
    };
    Some(words.split_off(words.len() - length).concat())
}

/// `4.0` is `4`, wherever the version stands.
fn drop_trailing_zeros(words: &mut Vec<&str>) {
    for at in (1..words.len()).rev() {
        let ends_version = words.get(at + 1).is_none_or(|next| !is_number(next));
        if words[at] == "0" && ends_version && is_number(words[at - 1]) {
            words.remove(at);
        }
    }
}

/// Moves the family word behind the vendor's, and says which family the name is a plain version of.
fn settle_family_word(words: &mut Vec<&str>) -> Option<Family> {
    if let Some(at) = words.windows(2).position(|pair| pair == ["flash", "lite"]) {
        words.splice(at..at + 2, ["flash-lite"]);
    }
    let (at, family) =
        words.iter().enumerate().find_map(|(at, word)| Some((at, word.parse::<Family>().ok()?)))?;
    let word = words.remove(at);
    words.insert(words.len().min(1), word);
    let plain = match words[..] {
        [_] => true,
        [vendor, _, ref version @ ..] => {
            vendor == family.vendor()
                && version.iter().all(|word| is_number(word) || matches!(*word, "preview" | "exp"))
        }
        [] => false,
    };
    plain.then_some(family)
}
