//! What a run is filed under, such as a team or a ticket. Labels are recorded, and bind nothing.

use std::{collections::BTreeMap, str::FromStr};

use super::text::is_hidden;

const LONGEST_KEY: usize = 63;
const LONGEST_VALUE: usize = 200;

/// A run's labels, by key.
pub type Labels = BTreeMap<String, String>;

/// One `KEY=VALUE`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    key: String,
    value: String,
}

/// Why a text is no label.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum InvalidLabel {
    #[error("give KEY=VALUE, such as team=payments")]
    NoValue,
    #[error(
        "a label's key has 1 to {LONGEST_KEY} letters, digits and `._/-`, and starts with a letter or digit"
    )]
    Key,
    #[error("a label's value is one line of at most {LONGEST_VALUE} characters")]
    Value,
    #[error("the label `{0}` is given twice, with different values")]
    Twice(String),
    #[error("a run takes at most {} labels", Label::MOST)]
    TooMany,
}

impl Label {
    /// How many labels one command line may give.
    pub const MOST: usize = 32;

    /// Whether `key` can name a label.
    pub fn check_key(key: &str) -> Result<(), InvalidLabel> {
        let is_valid = key.len() <= LONGEST_KEY
            && key.starts_with(|c: char| c.is_ascii_alphanumeric())
            && key.chars().all(|c| c.is_ascii_alphanumeric() || "._/-".contains(c));
        is_valid.then_some(()).ok_or(InvalidLabel::Key)
    }

    /// The labels of one run.
    pub fn gather(given: &[Self]) -> Result<Labels, InvalidLabel> {
        let mut labels = Labels::new();
        for Self { key, value } in given {
            if labels.insert(key.clone(), value.clone()).is_some_and(|earlier| earlier != *value) {
                return Err(InvalidLabel::Twice(key.clone()));
            }
        }
        if labels.len() > Self::MOST { Err(InvalidLabel::TooMany) } else { Ok(labels) }
    }
}

impl FromStr for Label {
    type Err = InvalidLabel;

    fn from_str(text: &str) -> Result<Self, InvalidLabel> {
        let (key, value) = text.split_once('=').ok_or(InvalidLabel::NoValue)?;
        Self::check_key(key)?;
        match value.trim() {
            // An unset variable must not file a run under nothing.
            "" => Err(InvalidLabel::NoValue),
            value if value.chars().count() > LONGEST_VALUE || value.contains(is_hidden) => {
                Err(InvalidLabel::Value)
            }
            value => Ok(Self { key: key.into(), value: value.into() }),
        }
    }
}
