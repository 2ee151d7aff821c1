//! Refuses the values that teamai gives a step, which would be empty or literal here.

use super::Action;
use crate::workflow::{Place, Reader, Template};

const VARIABLES: [(&str, &str); 3] = [
    (
        "TEAMAI_RUN_DIR",
        "hand text on with {{ steps.ID.text }}, or name a directory that git ignores",
    ),
    ("TEAMAI_WORKFLOW_RESULT", "declare the step's `output`, and print the result as JSON"),
    ("TEAMAI_WORKFLOW_ATTEMPT", "pass a name of your own with --input"),
];

pub(super) fn refuse_values(action: &Action, place: &Place, reader: &mut Reader) {
    let mut templates = action.templates();
    let (mut script, mut own_variables) = (None, None);
    if let Action::Command { script: text, env } = action {
        script = Some(text.parse().unwrap_or_else(|_| Template::literal(text)));
        own_variables = Some(env);
    }
    templates.extend(&script);
    if templates.iter().any(|template| template.names_run_id()) {
        let problem = place.problem("teamai's `{{ run.id }}` is not supported");
        reader.report(problem.remedy(
            "give the id with both --run-id and --input, or write `\\{{` for plain braces",
        ));
    }
    let texts = || templates.iter().flat_map(|template| template.texts());
    for (name, remedy) in VARIABLES {
        let is_set = own_variables.is_some_and(|env| env.contains_key(name));
        if !is_set && texts().any(|text| expands(text, name)) {
            let problem = place.problem(format_args!("teamai's `${name}` is not set here"));
            reader.report(problem.remedy(remedy));
        }
    }
}

/// Whether a shell would put the variable's value in `text`, with no default for it.
fn expands(text: &str, name: &str) -> bool {
    text.match_indices(name).any(|(at, _)| {
        let (before, after) = (&text[..at], &text[at + name.len()..]);
        let goes_on = after.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
        (before.ends_with('$') && !goes_on) || (before.ends_with("${") && after.starts_with('}'))
    })
}
