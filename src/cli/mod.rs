//! The command line: the only code that prints, reads the user's configuration or exits.

mod ack;
mod attest;
mod budget;
mod completions;
mod console;
mod demo;
mod doctor;
mod exec;
mod failure;
mod files;
mod init;
mod isolation;
mod key;
mod labels;
mod locate;
mod models;
mod places;
mod prune;
mod replay;
mod report;
mod rules;
mod run;
mod runs;
mod schema;
mod show;
mod transfer;
mod verify;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use modelgov::model::Reason;

use console::Console;
use failure::{Failure, Outcome};

/// Runs AI agents under a written model policy, stops the moment another model does the work, and
/// leaves a signed receipt that anyone can check.
#[derive(Parser)]
#[command(name = "modelgov", version, after_help = "Example:\n  modelgov demo")]
struct Cli {
    /// Print exactly one JSON object on stdout, errors included
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

// Setting up every command's flags would take longer than `models plan` does.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    Init(init::Args),
    Models(models::Args),
    Doctor(doctor::Args),
    Run(Box<run::Args>),
    Exec(Box<exec::Args>),
    Show(show::Args),
    Report(report::Args),
    Runs(runs::Args),
    Verify(verify::Args),
    Push(transfer::PushArgs),
    Fetch(transfer::FetchArgs),
    Attest(attest::Args),
    Replay(replay::Args),
    Ack(ack::Args),
    Prune(prune::Args),
    Budget(budget::Args),
    Key(key::Args),
    Demo(demo::Args),
    Schema(schema::Args),
    Completions(completions::Args),
}

pub fn main() -> ExitCode {
    let cli = match Cli::try_parse().or_else(|_| parse_in_full()) {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() && std::env::args_os().any(|arg| arg == "--json") => {
            return Failure::usage(error.render()).show(&Console::new(true)).into();
        }
        Err(error) => error.exit(),
    };
    let console = &Console::new(cli.json);
    let outcome = match cli.command {
        Command::Init(args) => init::run(args, console),
        Command::Models(args) => models::run(args, console),
        Command::Doctor(args) => doctor::run(args, console),
        Command::Run(args) => run::run(*args, console),
        Command::Exec(args) => exec::run(*args, console),
        Command::Show(args) => show::run(args, console),
        Command::Report(args) => report::run(args, console),
        Command::Runs(args) => runs::run(args, console),
        Command::Verify(args) => verify::run(args, console),
        Command::Push(args) => transfer::push(args, console),
        Command::Fetch(args) => transfer::fetch(args, console),
        Command::Attest(args) => attest::run(args, console),
        Command::Replay(args) => replay::run(args, console),
        Command::Ack(args) => ack::run(args, console),
        Command::Prune(args) => prune::run(args, console),
        Command::Budget(args) => budget::run(args, console),
        Command::Key(args) => key::run(args, console),
        Command::Demo(args) => demo::run(args, console),
        Command::Schema(args) => schema::run(args, console),
        Command::Completions(args) => completions::run(args, Cli::command(), console),
    };
    let lost =
        |error| Failure::new(Reason::InternalError, format!("cannot write to stdout: {error}"));
    let delivered = outcome.and_then(|code| console.finish().map(|()| code).map_err(lost));
    delivered.unwrap_or_else(|failure| failure.show(console)).into()
}

/// Parses with every command set up, as the help needs in order to describe them.
fn parse_in_full() -> Result<Cli, clap::Error> {
    let mut command = Cli::command();
    command.build();
    Cli::from_arg_matches(&command.try_get_matches()?)
}
