//! Reading a few fields out of a large JSON body in one pass, and keeping none of its text.

use std::{borrow::Cow, fmt, marker::PhantomData, ops::Add};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor, value::MapAccessDeserializer},
};
use serde_json::value::RawValue;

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

/// How many bytes a string holds, or any other value takes. Nothing is copied to find out.
#[derive(Clone, Copy, Default)]
pub struct Length(pub u64);

impl<'de> Deserialize<'de> for Length {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let length = match <&RawValue>::deserialize(deserializer)?.get() {
            "null" | "{}" | "[]" => 0,
            quoted if quoted.starts_with('"') => unescaped_length(&quoted[1..quoted.len() - 1]),
            other => other.len(),
        };
        Ok(Self(length as u64))
    }
}

fn unescaped_length(mut text: &str) -> usize {
    let mut length = 0;
    while let Some((plain, escape)) = text.split_once('\\') {
        let code = escape.strip_prefix('u').and_then(|rest| rest.get(..4));
        let (written, meant) = match code.and_then(|code| u32::from_str_radix(code, 16).ok()) {
            // Each half of a surrogate pair stands for two of its four bytes.
            Some(code) => (5, char::from_u32(code).map_or(2, char::len_utf8)),
            None => (1, 1),
        };
        length += plain.len() + meant;
        text = escape.get(written..).unwrap_or_default();
    }
    length + text.len()
}

/// One `T` or a list of them, each added to a `Sum` as it is read. Any other value adds nothing.
pub struct Parts<T, Sum>(pub Sum, PhantomData<fn() -> T>);

impl<T, Sum: Default> Default for Parts<T, Sum> {
    fn default() -> Self {
        Self(Sum::default(), PhantomData)
    }
}

impl<'de, T, Sum> Deserialize<'de> for Parts<T, Sum>
where
    T: Deserialize<'de> + Into<Sum>,
    Sum: Default + Add<Output = Sum>,
{
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de, T, Sum> Visitor<'de> for Parts<T, Sum>
where
    T: Deserialize<'de> + Into<Sum>,
    Sum: Default + Add<Output = Sum>,
{
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("text, an object or a list")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Self, E> {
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
            self.0 = self.0 + part;
        }
        Ok(self)
    }
}
