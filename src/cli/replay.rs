//! `modelgov replay`.

use modelgov::{
    agents::Host,
    model::Reason,
    runner::{GRACE, Replay, Replayed},
};
use serde_json::json;

use super::{Console, Outcome, isolation, key::Key, locate::Which, places, run};

/// Run a finished run's check again, and see whether it gives the same verdict
#[derive(clap::Args)]
#[command(after_help = "Example:\n  modelgov replay --run-id nightly")]
pub struct Args {
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    key: Key,
}

pub fn run(args: Args, console: &Console) -> Outcome {
    run::guarded(|| replay(&args, console))
}

fn replay(args: &Args, console: &Console) -> Outcome {
    let store = args.which.store()?;
    let directory = store.find(args.which.id()?.as_ref())?;
    let replay = Replay::prepare(&store, &directory, &args.key.load()?)?;
    let sandbox = isolation::for_plan(replay.plan(), &store, &args.key, console)?;
    let supervisor = run::supervisor(store.workdir(), GRACE, replay.withheld())?;
    let (supervisor, home) = (&isolation::inside(sandbox, supervisor), places::home());
    let (workdir, scratch) = (store.workdir(), store.root());
    let replayed =
        replay.run(&store, &Host { supervisor, workdir, home: home.as_deref(), scratch })?;
    let Replayed { iteration, recorded_exit, exit, same_output, ref output } = replayed;
    let verdict = |exit| if exit == 0 { "passed".into() } else { format!("was red (exit {exit})") };
    let summary = format!(
        "The check {} in iteration {iteration} of run {}, and {} just now.",
        verdict(recorded_exit),
        directory.id,
        verdict(exit)
    );
    let reason = (!replayed.agrees()).then_some(Reason::ObjectiveUnverified);
    if reason.is_some() && !output.is_empty() {
        console.note(output);
    }
    if console.json {
        let mut body = json!({
            "run_id": directory.id.as_str(),
            "iteration": iteration,
            "verified": reason.is_none(),
            "check_exit": exit,
            "recorded_check_exit": recorded_exit,
            "same_output": same_output,
        });
        reason.iter().for_each(|reason| body["halt_reason"] = json!(reason));
        let errors = Vec::from_iter(reason.map(|_| summary));
        console.emit(if reason.is_some() { "error" } else { "verified" }, body, &errors);
    } else {
        console.say(summary);
        if !same_output {
            console.say("Its output differs, which does not decide the verdict.");
        }
    }
    Ok(reason.map_or(0, Reason::exit_code))
}
