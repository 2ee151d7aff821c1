//! What each agent CLI must be told so that it runs the plan and nothing else.

pub(super) mod attach;
mod claude;
mod codex;
mod context;
mod driver;
mod gemini;
mod opencode;
mod recipe;
mod shell;

use crate::model::Tool;
pub(super) use context::{LaunchContext, ProgramFacts, SetupError};
use context::{host_of, tied_elsewhere, witness_cannot_serve};
pub(super) use driver::{Driver, NetworkSettings};
pub(super) use recipe::LaunchRecipe;

pub(super) fn of(tool: Tool) -> &'static dyn Driver {
    match tool {
        Tool::Claude => &claude::Claude,
        Tool::Codex => &codex::Codex,
        Tool::OpenCode => &opencode::OpenCode,
        Tool::Gemini => &gemini::Gemini,
    }
}
