//! Reads what a hook prints, as LoopExec does: keys match in any letter case, and only once.

use std::{collections::BTreeSet, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeOwned, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};

/// Reads a hook's JSON reply, or says why it is none.
pub fn reply<T: DeserializeOwned>(stdout: &[u8]) -> Result<T, String> {
    match stdout.trim_ascii_start().first() {
        None => return Err("it printed nothing on stdout".into()),
        Some(b'{') => {}
        Some(_) => return Err("stdout must hold one JSON object, with nothing before it".into()),
    }
    let brief = |error: &dyn fmt::Display| format!("{:.300}", error.to_string());
    let Lowercased(value) =
        serde_json::from_str(&String::from_utf8_lossy(stdout)).map_err(|error| brief(&error))?;
    serde_path_to_error::deserialize(value).map_err(|error| brief(&error))
}

/// Reads what a collector printed: one id a line, or `{"ids": [...]}`.
pub fn ids(stdout: &[u8]) -> Result<BTreeSet<String>, String> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Listed {
        ids: Option<Vec<String>>,
    }
    let listed = if stdout.trim_ascii_start().starts_with(b"{") {
        reply::<Listed>(stdout)?.ids.unwrap_or_default()
    } else {
        String::from_utf8_lossy(stdout).lines().map(Into::into).collect()
    };
    Ok(listed.iter().map(|id| id.trim()).filter(|id| !id.is_empty()).map(Into::into).collect())
}

/// JSON whose keys are in lower case and distinct.
struct Lowercased(Value);

impl<'de> Deserialize<'de> for Lowercased {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Lowercasing).map(Self)
    }
}

struct Lowercasing;

macro_rules! scalars {
    ($($visit:ident($scalar:ty)),*) => {
        $(fn $visit<E>(self, value: $scalar) -> Result<Value, E> {
            Ok(value.into())
        })*
    };
}

impl<'de> Visitor<'de> for Lowercasing {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let next = || items.next_element().transpose();
        std::iter::from_fn(next).map(|item| item.map(|Lowercased(value)| value)).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        while let Some((key, Lowercased(value))) = entries.next_entry::<String, _>()? {
            if object.insert(key.to_ascii_lowercase(), value).is_some() {
                return Err(de::Error::custom(format_args!("duplicate field `{key}`")));
            }
        }
        Ok(object.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_the_same_as_lines_or_as_json() {
        let expected = Ok(["a".into(), "b c".into()].into());
        assert_eq!(ids(b" b c\r\n\na\na"), expected);
        assert_eq!(ids(br#" {"IDs": ["a", " b c", ""]}"#), expected);
        assert!(ids(br#"{"id": []}"#).unwrap_err().contains("unknown field `id`"));
        assert!(ids(br#"{"ids": [], "IDS": []}"#).unwrap_err().contains("duplicate field `IDS`"));
    }
}
