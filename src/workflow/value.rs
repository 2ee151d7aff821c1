//! The values that pass between steps: their declared types, and what `with` binds.

use std::fmt;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{Template, template::excerpt};

/// The declared shape of an input or an output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ValueType {
    /// Text.
    String,
    /// A number.
    Number,
    /// `true` or `false`.
    Boolean,
    /// Any value.
    Json,
    /// One of these words.
    Enum(Vec<String>),
    /// A list of one type.
    List(Box<ValueType>),
    /// An object with at least these fields.
    Map(IndexMap<String, ValueType>),
}

/// A value that is not of its declared type.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub struct Mismatch {
    /// The path to the part that is wrong, such as `files[2].name`. Empty for the whole value.
    pub field: String,
    /// The type that it should have.
    pub expected: String,
    /// What is there.
    pub found: String,
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.field.as_str() {
            "" => f.write_str("the value")?,
            field => write!(f, "`{field}`")?,
        }
        write!(f, " must be `{}`, but is {}", self.expected, self.found)
    }
}

impl ValueType {
    /// Whether `value` has this type. An object may have more fields than are declared.
    pub fn check(&self, value: &Value) -> Result<(), Mismatch> {
        self.check_part(Some(value))
    }

    fn check_part(&self, value: Option<&Value>) -> Result<(), Mismatch> {
        let within = |parent: &dyn fmt::Display, mismatch: Mismatch| {
            let dot =
                if matches!(mismatch.field.chars().next(), None | Some('[')) { "" } else { "." };
            Mismatch { field: format!("{parent}{dot}{}", mismatch.field), ..mismatch }
        };
        match (self, value) {
            (Self::Json, Some(_))
            | (Self::String, Some(Value::String(_)))
            | (Self::Number, Some(Value::Number(_)))
            | (Self::Boolean, Some(Value::Bool(_))) => Ok(()),
            (Self::Enum(words), Some(Value::String(word))) if words.contains(word) => Ok(()),
            (Self::List(each), Some(Value::Array(items))) => {
                items.iter().enumerate().try_for_each(|(index, item)| {
                    each.check(item).map_err(|wrong| within(&format_args!("[{index}]"), wrong))
                })
            }
            (Self::Map(fields), Some(Value::Object(object))) => {
                fields.iter().try_for_each(|(name, field)| {
                    field.check_part(object.get(name)).map_err(|wrong| within(name, wrong))
                })
            }
            _ => Err(Mismatch {
                field: String::new(),
                expected: self.to_string(),
                found: match value {
                    None => "missing".into(),
                    Some(Value::Array(_)) => "a list".into(),
                    Some(Value::Object(_)) => "an object".into(),
                    Some(scalar) => excerpt(&scalar.to_string()),
                },
            }),
        }
    }

    /// The type as JSON Schema.
    pub fn json_schema(&self) -> Value {
        match self {
            Self::String | Self::Number | Self::Boolean => json!({ "type": self.to_string() }),
            Self::Json => json!({}),
            Self::Enum(words) => json!({ "type": "string", "enum": words }),
            Self::List(each) => json!({ "type": "array", "items": each.json_schema() }),
            Self::Map(fields) => {
                let properties: Map<_, _> = fields
                    .iter()
                    .map(|(name, field)| (name.clone(), field.json_schema()))
                    .collect();
                let required: Vec<_> = fields.keys().collect();
                json!({ "type": "object", "properties": properties, "required": required })
            }
        }
    }
}

impl fmt::Display for ValueType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::String => f.write_str("string"),
            Self::Number => f.write_str("number"),
            Self::Boolean => f.write_str("boolean"),
            Self::Json => f.write_str("json"),
            Self::Enum(words) => f.write_str(&words.join(" | ")),
            Self::List(each) => write!(f, "[{each}]"),
            Self::Map(fields) => {
                let fields: Vec<_> =
                    fields.iter().map(|(name, field)| format!("{name}: {field}")).collect();
                write!(f, "{{{}}}", fields.join(", "))
            }
        }
    }
}

/// A `with` value.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Binding {
    /// Text; one whole reference keeps its JSON type.
    Template(Template),
    /// A number, a boolean or null.
    Literal(Value),
    /// A list of values.
    List(Vec<Binding>),
    /// A map of values.
    Map(IndexMap<String, Binding>),
}

impl Binding {
    /// The value, with its templates rendered against `scope`.
    pub fn value(&self, scope: &Value) -> Value {
        match self {
            Self::Template(template) => template.value(scope),
            Self::Literal(value) => value.clone(),
            Self::List(items) => items.iter().map(|item| item.value(scope)).collect(),
            Self::Map(fields) => {
                fields.iter().map(|(name, field)| (name.clone(), field.value(scope))).collect()
            }
        }
    }

    /// Every template in it.
    pub fn templates(&self) -> Vec<&Template> {
        match self {
            Self::Template(template) => vec![template],
            Self::Literal(_) => Vec::new(),
            Self::List(items) => items.iter().flat_map(Self::templates).collect(),
            Self::Map(fields) => fields.values().flat_map(Self::templates).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mismatch_names_its_field() {
        let verdict = ValueType::Enum(vec!["pass".into(), "fail".into()]);
        let file = ValueType::Map([("verdict".into(), verdict)].into());
        let review = ValueType::Map([("files".into(), ValueType::List(Box::new(file)))].into());
        let complaint = |value| review.check(&value).unwrap_err().to_string();
        assert_eq!(review.check(&json!({ "files": [{ "verdict": "pass" }], "more": 1 })), Ok(()));
        assert_eq!(
            complaint(json!({ "files": [{ "verdict": "pass" }, { "verdict": "ok" }] })),
            r#"`files[1].verdict` must be `pass | fail`, but is "ok""#
        );
        assert_eq!(
            complaint(json!({})),
            "`files` must be `[{verdict: pass | fail}]`, but is missing"
        );
    }
}
