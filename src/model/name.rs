//! The one function that reduces a model's many spellings to what identifies it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{is_default, text::clip};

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

/// A model's name, as written and as reduced.
///
/// Comparisons read only the reduced fields, and a ledger stores them, so a later change to
/// [`Name::new`] cannot change the verdict of an old run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Name {
    /// As written.
    pub raw: String,
    /// The words and numbers that identify the model. Absent for an ARN, a URL or a path.
    #[serde(default, skip_serializing_if = "is_default")]
    base: Option<String>,
    /// A date or revision suffix.
    #[serde(default, skip_serializing_if = "is_default")]
    snapshot: Option<String>,
    /// The family that the name is, or is a plain version of.
    #[serde(default, skip_serializing_if = "is_default")]
    family: Option<Family>,
}

/// The longest name that is kept; the rest is cut, and the name then identifies nothing known.
const LONGEST: usize = 512;

impl Name {
    /// Reduces `raw`.
    pub fn new(raw: &str) -> Self {
        let raw = clip(raw, LONGEST);
        let lower = raw.trim().to_lowercase();
        if is_opaque(&lower) {
            return Self { raw, base: None, snapshot: None, family: None };
        }
        let mut words = words(undecorated(&lower));
        let snapshot = take_snapshot(&mut words);
        drop_trailing_zeros(&mut words);
        let family = settle_family_word(&mut words);
        Self { base: Some(words.join("-")), snapshot, family, raw }
    }

    /// A name that is kept for show and never compared.
    pub fn verbatim(raw: &str) -> Self {
        Self { raw: raw.into(), base: None, snapshot: None, family: None }
    }

    /// Stands for a reply that names no model. Like an address, it can never be a match.
    pub fn unnamed() -> Self {
        Self::verbatim("")
    }

    /// Whether it is an ARN, a URL or a path, which says nothing about the model behind it.
    pub fn is_opaque(&self) -> bool {
        self.base.is_none()
    }

    /// Whether it names a family and no version, as `sonnet` does.
    pub fn is_bare_family(&self) -> bool {
        self.family.is_some_and(|family| self.base.as_deref() == Some(family.into()))
    }

    /// The reduced name without its snapshot, or the raw one if it is opaque.
    pub fn base(&self) -> &str {
        self.base.as_deref().unwrap_or(&self.raw)
    }

    /// Its date or revision suffix.
    pub fn snapshot(&self) -> Option<&str> {
        self.snapshot.as_deref()
    }

    /// The same model, whichever snapshot.
    pub fn any_snapshot(&self) -> Self {
        Self { snapshot: None, ..self.clone() }
    }

    /// Whether a plan that names `self` is kept by `served`.
    pub fn covers(&self, served: &Self) -> bool {
        if self.is_bare_family() {
            return self.family == served.family;
        }
        self.base() == served.base()
            && (self.snapshot.is_none() || self.snapshot == served.snapshot)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.raw)
    }
}

fn is_opaque(name: &str) -> bool {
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
fn undecorated(name: &str) -> &str {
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

fn is_number(word: &str) -> bool {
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

#[cfg(test)]
mod tests {
    use super::*;

    fn covers(planned: &str, served: &str) -> bool {
        Name::new(planned).covers(&Name::new(served))
    }

    #[test]
    fn spellings_of_one_model_match() {
        for (planned, served) in [
            ("claude-opus-4.8", "us.anthropic.claude-opus-4-8-v1:0"),
            ("claude-opus-4-6", "global.anthropic.claude-opus-4-6-v1"),
            ("claude-3-5-sonnet", "anthropic.claude-3-5-sonnet-20241022-v2:0"),
            ("anthropic/claude-sonnet-4-6", "anthropic/claude-4.6-sonnet-20260217"),
            ("gpt-5.2", "gpt-5.2-2025-12-11"),
            ("claude-opus-5[1m]", "claude-opus-5"),
            ("claude-opus-4-0", "claude-opus-4-20250514"),
            ("claude-opus-4-1-20250805", "claude-opus-4-1@2025-08-05"),
            ("claude-3-5-haiku-latest", "claude-3-5-haiku-20241022"),
            ("gemini-2.0-flash", "models/gemini-2-flash-001"),
            ("gpt-4", "gpt-4-0613"),
            ("sonnet", "claude-sonnet-5-6"),
            ("sonnet[1m]", "claude-3-7-sonnet-20250219"),
            ("pro", "gemini-2.5-pro-preview-06-05"),
            ("flash-lite", "gemini-2.5-flash-lite"),
        ] {
            assert!(covers(planned, served), "{planned} should cover {served}");
        }
    }

    #[test]
    fn any_other_difference_is_another_model() {
        for (planned, served) in [
            ("claude-opus-4", "claude-opus-4-1"),
            ("claude-opus-4-1", "claude-opus-1-4"),
            ("gpt-5.3-codex", "gpt-5.2-2025-12-11"),
            ("claude-opus-4", "claude-opus-4-20241022-v2:my-finetune"),
            ("gpt-5", "gpt-5-mini"),
            ("gpt-5.1", "gpt-5.10"),
            ("gpt-5.2-2025-12-11", "gpt-5.2"),
            ("gpt-4-0613", "gpt-4-0314"),
            ("deepseek-v2", "deepseek-v3"),
            ("mistral-large", "mistral-large-2411"),
            ("llama3:8b", "llama3:70b"),
            ("flash", "gemini-2.5-flash-lite"),
            ("flash", "gemini-2.5-flash-image"),
            ("pro", "gpt-5-pro"),
            ("opus", "claude-sonnet-5-6"),
            ("claude-sonnet-5-6", "sonnet"),
        ] {
            assert!(!covers(planned, served), "{planned} should not cover {served}");
        }
    }

    #[test]
    fn an_address_says_nothing_about_the_model_behind_it() {
        for raw in [
            "arn:aws:bedrock:us-east-1:1:application-inference-profile/claude-opus-4",
            "https://models.example/claude-opus-4",
            "/srv/models/claude-opus-4",
        ] {
            assert!(Name::new(raw).is_opaque(), "{raw}");
            assert!(!covers("claude-opus-4", raw), "{raw}");
        }
    }
}
