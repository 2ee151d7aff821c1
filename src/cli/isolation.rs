//! Isolates a command's children as far as its plan asks and the machine allows.

use modelgov::{
    model::{Cause, IsolationLevel},
    plan::Plan,
    process::{Refusal, Sandbox, Supervisor},
    runner::{Enclosure, Store},
};

use super::{Console, Failure, key::Key, places};

/// The sandbox for `plan`, if it is to have one. Must come after the key is made, and before any
/// thread starts.
pub fn for_plan(
    plan: &Plan,
    store: &Store,
    key: &Key,
    console: &Console,
) -> Result<Option<Sandbox>, Failure> {
    let level = plan.isolation.wanted.level;
    if level == IsolationLevel::None {
        return Ok(None);
    }
    let (keys, home) = (&key.files(), places::home());
    let layout = Enclosure { plan, store, keys, home: home.as_deref() }.layout(level)?;
    match Sandbox::enter(level, &layout) {
        Ok(sandbox) => Ok(Some(sandbox)),
        Err(refusal) if plan.isolation.required => Err(unavailable(level, &refusal)),
        Err(refusal) => {
            console.note(format_args!(
                "Children run with no isolation here: {refusal}. `modelgov doctor` has the remedy."
            ));
            Ok(None)
        }
    }
}

/// The refusal of a required `level`.
pub fn unavailable(level: IsolationLevel, refusal: &Refusal) -> Failure {
    Failure::invalid(format!("this machine cannot give `isolation: {level}`: {refusal}"))
        .cause(Cause::IsolationUnavailable)
        .hint(refusal.remedy())
}

/// `supervisor`, with its children in the `sandbox` if there is one.
pub fn inside(sandbox: Option<Sandbox>, supervisor: Supervisor) -> Supervisor {
    sandbox.into_iter().fold(supervisor, Supervisor::inside)
}
