//! The result object that a gate, or a prompt with an `output`, must end with.

use serde::Deserialize;
use serde_json::Value;

use super::steps::Finished;
use crate::{model::Cause, workflow::ValueType};

/// Unknown keys are refused, so that a rejection in another shape cannot pass a gate.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Verdict {
    #[serde(default)]
    output: Value,
    failure: Option<Failure>,
}

#[derive(Deserialize)]
struct Failure {
    code: String,
    message: String,
}

/// What to add to a prompt so that the agent ends with the result object.
pub(super) fn request(output: Option<&ValueType>, gate: bool) -> String {
    let value = match output {
        Some(declared) => format!("a value that fits this JSON Schema: {}", declared.json_schema()),
        None => "a short summary, as a string".into(),
    };
    let when = if gate { "To reject the work" } else { "If you cannot do what is hook" };
    format!(
        "\n\nYour final message must be one JSON object and nothing else: {{\"output\": OUTPUT}}, \
         where OUTPUT is {value}. {when}, give \
         {{\"failure\": {{\"code\": \"a_short_code\", \"message\": \"why, and what to change\"}}}} instead."
    )
}

/// Ends a step by its final message.
pub(super) fn read(text: String, declared: Option<&ValueType>) -> Finished {
    // A summary was asked for, and `false` or an object in its place may be meant as a rejection.
    let declared = declared.or(Some(&ValueType::String));
    let (cause, why, output) = match parse(&text) {
        Ok(Verdict { output, failure: Some(Failure { code, message }) }) => {
            (Cause::Rejected, format!("{code}: {message}"), output)
        }
        Ok(Verdict { output, .. }) if !output.is_null() => {
            return Finished::with(text, output, declared);
        }
        Ok(_) => (
            Cause::InvalidOutput,
            unreadable("it has neither `output` nor `failure`", &text),
            Value::Null,
        ),
        Err(why) => (Cause::InvalidOutput, unreadable(&why, &text), Value::Null),
    };
    Finished::with(text, output, None).failing(cause, why)
}

fn unreadable(why: &str, text: &str) -> String {
    format!("{text:.2000}\nThat final message is not the result object: {why}.")
}

fn parse(text: &str) -> Result<Verdict, String> {
    let text = text.trim();
    // Models put JSON in a code fence however they are asked.
    let fenced = text.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    let json = fenced.map_or(text, |inner| inner.strip_prefix("json").unwrap_or(inner).trim());
    if !json.starts_with('{') {
        return Err("it is not a JSON object".into());
    }
    serde_json::from_str(json).map_err(|error| format!("{:.200}", error.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failure(text: &str) -> Option<Cause> {
        read(text.into(), None).failure
    }

    #[test]
    fn only_a_plain_approval_passes_a_gate() {
        assert_eq!(failure(r#"{"output": "fine"}"#), None);
        assert_eq!(failure("```json\n{\"output\": \"fine\", \"failure\": null}\n```\n"), None);
        let rejection = r#"{"output": "x", "failure": {"code": "bug", "message": "off by one"}}"#;
        assert_eq!(failure(rejection), Some(Cause::Rejected));
        for unreadable in [
            "Looks good!",
            "{}",
            r#"["fine", null]"#,
            r#"{"output": false}"#,
            r#"{"output": {"failure": {"code": "bug", "message": "off by one"}}}"#,
            r#"No. {"output": "fine"}"#,
            r#"{"output": "x", "failure": "bug"}"#,
            r#"{"output": "x", "rejected": true}"#,
            r#"{"output": "x", "failure": {"code": "a", "message": "b"}, "failure": null}"#,
        ] {
            assert_eq!(failure(unreadable), Some(Cause::InvalidOutput), "{unreadable}");
        }
    }
}
