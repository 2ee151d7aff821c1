//! `modelgov models plan`, and what other commands share with it.

mod args;
mod overview;
mod prices;
mod text;

pub use args::{PlanArgs, assignment, budget, duration_flag, isolation_level, load};
use modelgov::plan::Purpose;
use overview::PlanOverview;
pub use text::selection_block;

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
    let overview = PlanOverview::of(&plan);
    if console.json {
        console.emit("planned", overview, &[]);
    } else {
        console.say(text::render(&overview));
    }
    Ok(0)
}
