//! `modelgov models plan`, and what other commands share with it.

mod args;

use std::fmt::Write as _;

pub use args::{PlanArgs, assignment, duration_flag, load};
use modelgov::plan::{Purpose, Selection};

use super::{Console, Outcome};

/// Show which model each role or step will use
#[derive(clap::Args)]
#[command(after_help = "Example:\n  modelgov models plan")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Validate the workflow and show its models, limits and evidence; runs and writes nothing
    #[command(
        after_help = "Example:\n  modelgov models plan --workflow review.yaml --budget-usd 5"
    )]
    Plan(PlanArgs),
}

pub fn run(Args { command: Command::Plan(args) }: Args, console: &Console) -> Outcome {
    let plan = load(&args.request(Purpose::Preview)?, console)?;
    if let Some(selection) = &plan.charter.model_selection {
        console.say(selection_block(selection));
    }
    Ok(0)
}

/// A model policy's assignments as lines of text, with no final newline.
pub fn selection_block(selection: &Selection) -> String {
    let Selection { task, mode, assurance, roles } = selection;
    let mut block = format!("model task: {task} ({mode}; {assurance})");
    for role in roles {
        let (name, profile, provider) = (&role.role, &role.profile, &role.provider);
        let _ = write!(block, "\n  {name}: profile={profile} model={provider}/{}", role.model_id);
        for (label, value) in [("version", &role.version), ("reasoning", &role.reasoning_effort)] {
            if let Some(value) = value {
                let _ = write!(block, " {label}={value}");
            }
        }
        let _ = write!(block, "\n    reason: {}", role.reason);
        if !role.requires.is_empty() {
            let _ = write!(block, "\n    requires (declared): {}", role.requires.join(", "));
        }
    }
    block
}
