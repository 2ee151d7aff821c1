//! Which of its tool's flags a step may not pass.

use crate::{
    model::Tool,
    vendors::ArgumentEffect,
    workflow::{Field, List, Reader, excerpt, scalars::Text},
};

/// What a step is held to, and so what its arguments could undo.
#[derive(Clone, Copy)]
pub(super) struct Guarded {
    pub witnessed: bool,
    pub capped: bool,
}

/// Refuses arguments that would undo the plan, or blind the run to what the tool does.
pub(super) fn check(args: &Field<List<Text>>, tool: Tool, guarded: Guarded, reader: &mut Reader) {
    let mut previous = "";
    for (argument, place) in args.items() {
        if let Some((why, remedy)) = objection(previous, argument, tool, guarded) {
            let problem = place.problem(format_args!("`{}` {why}", excerpt(argument)));
            reader.report(problem.remedy(remedy));
        }
        previous = argument;
    }
}

fn objection(
    previous: &str,
    argument: &str,
    tool: Tool,
    guarded: Guarded,
) -> Option<(&'static str, &'static str)> {
    Some(match tool.effect_of(previous, argument)? {
        ArgumentEffect::ChoosesModel => {
            ("could change the model or the effort", "set them with `model`, `agent` or an alias")
        }
        ArgumentEffect::ChangesStream => {
            ("would change the stream that shows model and cost", "remove it")
        }
        ArgumentEffect::Continues => (
            "would book an earlier conversation's cost again",
            "hand on what it needs with `{{ steps.ID.text }}`",
        ),
        ArgumentEffect::ChoosesProvider if guarded.witnessed => {
            ("may choose another provider", "remove it, or remove `witness`")
        }
        ArgumentEffect::SetsCap if guarded.capped => {
            ("would replace what is left of the run's dollar cap", "remove it")
        }
        ArgumentEffect::ChoosesProvider | ArgumentEffect::SetsCap => return None,
    })
}
