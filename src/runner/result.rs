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
    let when = if gate { "To reject the work" } else { "If you cannot do what is asked" };
    format!(
        "\n\nYour final message must be one JSON object and nothing else: {{\"output\": OUTPUT}}, \
         where OUTPUT is {value}. {when}, give \
         {{\"failure\": {{\"code\": \"a_short_code\", \"message\": \"why, and what to change\"}}}} instead."
    )
}

/// Ends a step by its final message.
pub(super) fn read(text: String, declared: Option<&ValueType>, gate: bool) -> Finished {
    let wants_summary = declared.is_none();
    // A summary was asked for, and `false` or an object in its place may be meant as a rejection.
    let declared = declared.or(Some(&ValueType::String));
    let (prose, object) = split(&text);
    let words_reject = |output: &Value| {
        sounds_like_rejection(prose)
            || wants_summary && output.as_str().is_some_and(opens_with_rejection)
    };
    let (cause, why, output) = match parse(object) {
        Ok(ResultObject { output, failure: Some(Failure { code, message }) }) => {
            (Cause::Rejected, format!("{code}: {message}"), output)
        }
        Ok(ResultObject { output, .. }) if gate && words_reject(&output) => (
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
    // A fence that nothing closes is the end of a block of code in the prose.
    let fenced = fenced.filter(|_| text.trim_end().ends_with("```"));
    let (prose, object) = text.split_at(fenced.map_or(at, str::len));
    let stands_alone = prose.trim_end_matches([' ', '\t']).ends_with(['\n', '.', '!']);
    // Prose that opens an object may be a larger value, of which this is only a part.
    let opens_object = prose.trim_start_matches(['[', ' ', '\t', '\r', '\n']).starts_with('{');
    if stands_alone && !opens_object { (prose, object) } else { ("", text) }
}

/// Whether a summary's first clause is a verdict against the work. The rest may count failures.
fn opens_with_rejection(summary: &str) -> bool {
    let opening = summary.trim_start().split(['.', '!', ',', ';', '\n']).next().unwrap_or_default();
    // Here a "no" says what was not found.
    !opening.to_lowercase().split(' ').next().is_some_and(|word| matches!(word, "no" | "nope"))
        && sounds_like_rejection(opening)
}

/// Whether `prose` gives a verdict against the work. Reviews also say what the code rejects, and a
/// false alarm costs an iteration, so the words must be about the work itself.
fn sounds_like_rejection(prose: &str) -> bool {
    const WHOLE: [&str; 6] = ["nack", "fail", "failed", "denied", "not ready", "not accepted"];
    const ANYWHERE: [&str; 24] = [
        " i reject ",
        " i must reject ",
        " i have to reject ",
        " not approv",
        " t approve ",
        " cannot approve ",
        " not acceptable ",
        " i do not accept ",
        " i don t accept ",
        " i can t accept ",
        " i cannot accept ",
        " unacceptable ",
        " do not merge ",
        " don t merge ",
        " would not merge ",
        " wouldn t merge ",
        " not be merged ",
        " this is not ready ",
        " not ready to merge ",
        " not ready for merg",
        " not ready to ship ",
        " changes requested ",
        " request changes ",
        " requesting changes ",
    ];
    let prose = prose.to_lowercase().replace(" - ", ",").replace("no changes requested", "");
    let clauses = prose.split(['.', '!', '?', ':', ';', ',', '(', '—', '–', '\n']);
    clauses.enumerate().any(|(place, clause)| {
        let words = Vec::from_iter(
            clause.split(|c: char| !c.is_alphanumeric()).filter(|it| !it.is_empty()),
        );
        let spaced = format!(" {} ", words.join(" "));
        // Further on, a "no" answers some other question.
        (place == 0 && matches!(words[..], ["no" | "nope"]))
            || WHOLE.contains(&spaced.trim())
            || rejects_the_work(&words)
            || ANYWHERE.iter().any(|phrase| spaced.contains(phrase))
    })
}

/// Whether a clause has a form of "reject" that is said of the work, or of nothing else.
fn rejects_the_work(words: &[&str]) -> bool {
    const OF_THE_WORK: &str = "i m am we so therefore my final verdict status this the change \
        changes patch diff pr work is are must should be";
    const BEFORE_A_REASON: &str = "because due since until pending for as";
    let is_in = |list: &str, word: &str| list.split(' ').any(|it| it == word);
    let all_of_the_work = |words: &[&str]| words.iter().all(|word| is_in(OF_THE_WORK, word));
    words.iter().position(|word| is_in("reject rejected rejecting", word)).is_some_and(|at| {
        let mut after = words[at + 1..].split(|word| is_in(BEFORE_A_REASON, word));
        all_of_the_work(&words[..at]) && after.next().is_none_or(all_of_the_work)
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
        for prose in [
            "Looks good.\n\n",
            "Looks good. ",
            "No issues in `fn f() { 1 }`; it rejects 0:\n",
            "Invalid tokens are now rejected. LGTM.\n",
            "Checked:\n- Rejected inputs return 400\n- Regressions: no\n",
            "| bad token | rejected |\n",
            "No changes requested.\n",
            "The parser does not accept tabs, and does not merge keys that are not ready.\n",
            "This is right:\n```rust\nfn f() {}\n```\n",
            "[lib.rs](src/lib.rs) is fine.\n",
        ] {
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
            format!("Rejected - there are no tests.\n{approval}"),
            format!("Rejecting this change because it leaks.\n{approval}"),
            format!("It leaks, so the patch is rejected.\n{approval}"),
            format!("This is not ready. Do not merge.\n{approval}"),
            format!("[{{\"verdict\": \"bad\"}},\n{approval}"),
            format!("There is an off-by-one, so I can't approve this.\n{approval}"),
            format!("I reject this change.\n```json\n{approval}\n```"),
        ] {
            assert_eq!(failure(&text), Some(Cause::InvalidOutput), "{text}");
        }
    }

    #[test]
    fn a_prompt_says_when_to_give_a_failure() {
        assert!(request(None, true).contains("To reject the work, give {\"failure\""));
        assert!(request(None, false).contains("If you cannot do what is asked, give {\"failure\""));
    }

    #[test]
    fn a_summary_that_opens_with_a_rejection_is_no_approval() {
        let object = |summary| serde_json::json!({ "output": summary }).to_string();
        for summary in ["REJECTED: off by one", "Verdict: FAIL", "I can't approve this. It leaks."]
        {
            assert_eq!(failure(&object(summary)), Some(Cause::InvalidOutput), "{summary}");
            // A declared output is the workflow's to judge.
            assert_eq!(read(object(summary), Some(&ValueType::String), true).failure, None);
            assert_eq!(read(object(summary), None, false).failure, None);
        }
        for summary in [
            "No, there are no bugs.",
            "No unacceptable risks",
            "Passed: 12, failed: 0",
            "Invalid tokens are now rejected.",
            "Rejects empty input, as it should.",
        ] {
            assert_eq!(failure(&object(summary)), None, "{summary}");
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
