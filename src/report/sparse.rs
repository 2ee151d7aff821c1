//! JSON that leaves out what was not observed.

use serde_json::Value;

/// Leaves out nulls, and objects that hold nothing else.
pub(super) fn without_nulls(value: Value) -> Value {
    let Value::Object(fields) = value else { return value };
    let fields = fields.into_iter().map(|(name, value)| (name, without_nulls(value)));
    let fields: serde_json::Map<_, _> = fields.filter(|(_, value)| !value.is_null()).collect();
    if fields.is_empty() { Value::Null } else { fields.into() }
}
