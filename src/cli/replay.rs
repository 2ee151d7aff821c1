//! `modelgov replay`.

use super::{Console, Failure, Outcome};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, _: &Console) -> Outcome {
    Err(Failure::invalid("`replay` is not built yet"))
}
