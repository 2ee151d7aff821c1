//! `modelgov report`.

use anstyle::Style;
use modelgov::report::{Line, Tone};

use super::{
    Console, Failure, Outcome,
    console::{BAD, BOLD, DIM, GOOD, PLAIN, WARN},
};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, _: &Console) -> Outcome {
    Err(Failure::invalid("`report` is not built yet"))
}

/// Prints a report's lines as the result.
pub fn print(console: &Console, lines: &[Line]) {
    for line in lines {
        let pieces: Vec<_> = line.iter().map(|text| (style(text.tone()), text.as_str())).collect();
        console.say_styled(&pieces);
    }
}

fn style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => PLAIN,
        Tone::Strong => BOLD,
        Tone::Quiet => DIM,
        Tone::Good => GOOD,
        Tone::Warn => WARN,
        Tone::Bad => BAD,
    }
}
