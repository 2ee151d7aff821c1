//! `modelgov key`.

use super::{Console, Failure, Outcome};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, _: &Console) -> Outcome {
    Err(Failure::invalid("`key` is not built yet"))
}
