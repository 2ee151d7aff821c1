//! The result object that a gate, or a prompt with an `output`, must end with.

use serde::Deserialize;
use serde_json::Value;

use super::steps::Finished;
use crate::{model::Cause, workflow::ValueType};

/// Unknown keys are refused, so that a rejection in another shape cannot pass a gate.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ResultObject {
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
pub(super) fn read(text: String, declared: Option<&ValueType>, gate: bool) -> Finished {
    // A summary was asked for, and `false` or an object in its place may be meant as a rejection.
    let declared = declared.or(Some(&ValueType::String));
    let (prose, object) = split(&text);
    let (cause, why, output) = match parse(object) {
        Ok(ResultObject { output, failure: Some(Failure { code, message }) }) => {
            (Cause::Rejected, format!("{code}: {message}"), output)
        }
        Ok(_) if gate && sounds_like_rejection(prose) => (
            Cause::InvalidOutput,
            unreadable("its words reject the work, and its object has no `failure`", &text),
            Value::Null,
        ),
        Ok(ResultObject { output, .. }) if !output.is_null() => {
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

/// The prose that a message opens with, and the rest, which should be the result object.
///
/// Only the first thing that looks like a result object can be it, so a message with two has none.
/// It must start a line or follow a sentence: one within a sentence is being talked about.
fn split(text: &str) -> (&str, &str) {
    let opens_result = |&(at, _): &(usize, &str)| {
        let key = text[at + 1..].trim_start();
        key.starts_with("\"output\"") || key.starts_with("\"failure\"")
    };
    let Some((at, _)) = text.match_indices('{').find(opens_result) else { return ("", text) };
    let before = text[..at].trim_end();
    let fenced = before.strip_suffix("```json").or(before.strip_suffix("```"));
    let (prose, object) = text.split_at(fenced.map_or(at, str::len));
    let stands_alone = prose.trim_end_matches([' ', '\t']).ends_with(['\n', '.', '!']);
    // Prose that opens a bracket may be a larger value, of which this is only a part.
    if stands_alone && !prose.trim_start().starts_with(['{', '[']) {
        (prose, object)
    } else {
        ("", text)
    }
}

/// Whether `prose` gives a verdict against the work. A false alarm only has the gate asked again.
fn sounds_like_rejection(prose: &str) -> bool {
    const WHOLE: [&str; 6] = ["no", "nope", "nack", "fail", "failed", "denied"];
    const ANYWHERE: [&str; 17] = [
        " i reject ",
        " must reject ",
        " have to reject ",
        " not approv",
        " t approve ",
        " cannot approve ",
        " not accept",
        " t accept ",
        " cannot accept ",
        " unacceptable ",
        " not merge ",
        " t merge ",
        " not be merged ",
        " not ready ",
        " changes requested ",
        " request changes ",
        " requesting changes ",
    ];
    prose.to_lowercase().split(['.', '!', '?', ':', ';', ',', '\n']).any(|clause| {
        let words = Vec::from_iter(
            clause.split(|c: char| !c.is_alphanumeric()).filter(|it| !it.is_empty()),
        );
        let spaced = format!(" {} ", words.join(" "));
        let is_verdict = |word: &&str| ["reject", "rejected", "rejecting"].contains(word);
        WHOLE.contains(&spaced.trim())
            || words.first().into_iter().chain(words.last()).any(is_verdict)
            || ANYWHERE.iter().any(|phrase| spaced.contains(phrase))
    })
}

fn parse(text: &str) -> Result<ResultObject, String> {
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
        read(text.into(), None, true).failure
    }

    #[test]
    fn an_object_that_ends_a_message_is_read_after_prose() {
        for prose in
            ["Looks good.\n\n", "Looks good. ", "No issues in `fn f() { 1 }`; it rejects 0:\n"]
        {
            for object in ["{\"output\": \"fine\"}", "```json\n{\n  \"output\": \"fine\"\n}\n```"] {
                assert_eq!(failure(&format!("{prose}{object}")), None, "{prose}{object}");
            }
            let rejection = r#"{"failure": {"code": "bug", "message": "off by one"}}"#;
            assert_eq!(failure(&format!("{prose}{rejection}")), Some(Cause::Rejected));
        }
    }

    #[test]
    fn a_rejection_in_prose_never_passes_as_approval() {
        let approval = r#"{"output": "fine"}"#;
        for text in [
            format!("This has a bug. If it had none, I would say {approval}"),
            format!("{approval}\nOn second thought, this is wrong."),
            format!("{{\"failure\": {{\"code\": \"a\", \"message\": \"b\"}}}}\n{approval}"),
            format!("{{\"verdict\": \"bad\", \"example\":\n{approval}"),
            format!("**Verdict: REJECTED**\n{approval}"),
            format!("There is an off-by-one, so I can't approve this.\n{approval}"),
            format!("I reject this change.\n```json\n{approval}\n```"),
        ] {
            assert_eq!(failure(&text), Some(Cause::InvalidOutput), "{text}");
        }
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
