//! One level of a JSON object, with its values left unparsed.
//!
//! Events carry whole files that nobody here needs, and their shapes change between releases. This
//! copies nothing that is not asked for, and a field of a surprising type cannot hide its siblings.

use std::{borrow::Cow, fmt};

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

/// A missing field, or one of another type, reads as absent, empty, zero or false.
#[derive(Default)]
pub(super) struct Object<'a>(Vec<(Text<'a>, &'a RawValue)>);

impl<'a> Object<'a> {
    pub fn parse(json: &'a str) -> Option<Self> {
        serde_json::from_str(json).ok()
    }

    pub fn get<T: Deserialize<'a>>(&self, key: &str) -> Option<T> {
        let (_, value) = self.0.iter().rfind(|(name, _)| name.0 == key)?;
        serde_json::from_str(value.get()).ok()
    }

    /// A string that is not empty.
    pub fn text(&self, key: &str) -> Option<Cow<'a, str>> {
        self.get::<Text>(key).map(|text| text.0).filter(|text| !text.is_empty())
    }

    pub fn word(&self, key: &str) -> Cow<'a, str> {
        self.text(key).unwrap_or_default()
    }

    pub fn count(&self, key: &str) -> u64 {
        self.get(key).unwrap_or(0)
    }

    pub fn flag(&self, key: &str) -> bool {
        self.get(key).unwrap_or(false)
    }

    pub fn object(&self, key: &str) -> Self {
        self.get(key).unwrap_or_default()
    }

    pub fn list(&self, key: &str) -> Vec<Self> {
        self.get(key).unwrap_or_default()
    }

    /// The fields that are objects themselves.
    pub fn children(&self) -> impl Iterator<Item = (&str, Self)> {
        self.0.iter().filter_map(|(name, value)| Some((&*name.0, Self::parse(value.get())?)))
    }
}

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Object<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        self.0.reserve(8);
        while let Some(field) = fields.next_entry()? {
            self.0.push(field);
        }
        Ok(self)
    }
}

/// Read as bytes, because JavaScript writes half a surrogate pair where it cut a string short.
struct Text<'a>(Cow<'a, str>);

impl<'de> Deserialize<'de> for Text<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_bytes(Self("".into()))
    }
}

impl<'de> Visitor<'de> for Text<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_borrowed_bytes<E>(self, bytes: &'de [u8]) -> Result<Self, E> {
        Ok(Self(String::from_utf8_lossy(bytes)))
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self, E> {
        Ok(Self(String::from_utf8_lossy(bytes).into_owned().into()))
    }
}
