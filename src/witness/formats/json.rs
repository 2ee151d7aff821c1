//! Reading a few fields out of a large JSON body in one pass, and keeping none of its text.

use std::{borrow::Cow, fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, MapAccess, SeqAccess, Visitor, value::MapAccessDeserializer},
};
use serde_json::value::RawValue;

use super::RequestError;

/// Parses a request's body.
pub fn request<T: DeserializeOwned>(body: &[u8]) -> Result<T, RequestError> {
    let text = str::from_utf8(body).ok().filter(|text| text.trim_start().starts_with('{'));
    let text = text.ok_or(RequestError::NotAnObject)?;
    // JavaScript can cut an emoji in half. That is for the provider to accept or refuse.
    let without_surrogates = || text.replace("\\ud", "\\u0").replace("\\uD", "\\u0");
    let parsed = serde_json::from_str(text).or_else(|error| {
        if error.is_syntax() { serde_json::from_str(&without_surrogates()) } else { Err(error) }
    });
    // The parser's other messages quote the body.
    parsed.map_err(|error| match error.to_string().split_once(" at line") {
        Some((what, _)) if what.starts_with("duplicate field") => {
            RequestError::Duplicate(what.into())
        }
        _ => RequestError::Malformed(error.line(), error.column()),
    })
}

/// A string that is borrowed where it can be, even inside an `Option`.
#[derive(Deserialize)]
pub struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl AsRef<str> for Text<'_> {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

/// A count, in any way that a server takes one: `5`, `5.0` or `"5"`. Anything else is no count.
#[derive(Clone, Copy, Default)]
pub struct Count(pub Option<u64>);

impl Count {
    /// As a limit, for which 0 and -1 can mean that there is none.
    pub fn limit(self) -> Option<u64> {
        self.0.filter(|&limit| limit > 0)
    }

    pub fn or_zero(self) -> u64 {
        self.0.unwrap_or(0)
    }
}

impl<'de> Deserialize<'de> for Count {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = <&RawValue>::deserialize(deserializer)?.get().trim_matches('"');
        Ok(Self(text.strip_suffix(".0").unwrap_or(text).parse().ok()))
    }
}

/// What the parts of a request say that bears on its intent.
#[derive(Default)]
pub struct Found {
    /// See [`super::Ask::open_ended`].
    pub open_ended: bool,
    /// The latest effort set within the conversation, which beats the request's own.
    pub effort: Option<String>,
    /// The model that a tool runs.
    pub tool_model: Option<String>,
    /// See [`super::Ask::delegated`].
    pub delegated: bool,
}

impl Found {
    pub fn open_ended(open_ended: bool) -> Self {
        Self { open_ended, ..Self::default() }
    }

    pub fn and(self, later: Self) -> Self {
        Self {
            open_ended: self.open_ended || later.open_ended,
            effort: later.effort.or(self.effort),
            tool_model: later.tool_model.or(self.tool_model),
            delegated: self.delegated || later.delegated,
        }
    }
}

/// Plain text, one `T` or a list of them, folded as it is read.
pub struct Parts<T>(pub Found, PhantomData<fn() -> T>);

impl<T> Default for Parts<T> {
    fn default() -> Self {
        Self(Found::default(), PhantomData)
    }
}

impl<'de, T: Deserialize<'de> + Into<Found>> Deserialize<'de> for Parts<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de, T: Deserialize<'de> + Into<Found>> Visitor<'de> for Parts<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("text, an object or a list")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E>(self, _: &str) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self, A::Error> {
        Ok(Self(T::deserialize(MapAccessDeserializer::new(map))?.into(), PhantomData))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(Self(part, _)) = list.next_element()? {
            self.0 = self.0.and(part);
        }
        Ok(self)
    }
}

/// An object that may set an effort.
#[derive(Default, Deserialize)]
pub struct WithEffort {
    pub effort: Option<String>,
}
