//! `modelgov push` and `modelgov fetch`.

use modelgov::{
    archive::{self, PublishedRun, Remote},
    parallel,
    report::{Tone, words::plural},
};
use serde_json::json;

use super::{
    Console, Failure, Outcome,
    key::Trust,
    locate::{git_around, published_in},
    places::Workdir,
};

/// Store the workdir's published runs under refs/modelgov/, and send them to a remote
#[derive(clap::Args)]
#[command(after_help = "Example:\n  git push && modelgov push")]
pub struct PushArgs {
    #[command(flatten)]
    ends: Ends,
    #[command(flatten)]
    trust: Trust,
}

/// Get the runs that were pushed to a remote, for `verify --range`
#[derive(clap::Args)]
#[command(after_help = "Example:\n  modelgov fetch origin")]
pub struct FetchArgs {
    #[command(flatten)]
    ends: Ends,
}

#[derive(clap::Args)]
struct Ends {
    /// The name or URL of a git remote
    #[arg(default_value = "origin", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    remote: String,
    #[command(flatten)]
    workdir: Workdir,
}

pub fn push(PushArgs { ends, trust }: PushArgs, console: &Console) -> Outcome {
    let workdir = ends.workdir.resolve()?;
    let (git, trusted) = (git_around(&workdir)?, trust.keys()?);
    let (mut runs, mut left_out) = (Vec::new(), Vec::new());
    let read = parallel::map(published_in(&workdir)?, 16, |path| {
        PublishedRun::read(&path, &trusted).map_err(|why| format!("{path} is left out: {why}"))
    });
    for run in read {
        match run {
            Ok(run) => runs.push(run),
            Err(warning) => left_out.push(warning),
        }
    }
    if !console.json {
        left_out.iter().for_each(|warning| console.warn(Tone::Warn.of(warning).as_str()));
    }
    let stored = archive::store(&git, &runs).map_err(Failure::invalid)?;
    let remote = Remote::new(&git, &ends.remote);
    let (pushed, remote) = (remote.push(&stored).map_err(Failure::invalid)?, remote.name());
    if console.json {
        let body = json!({ "remote": remote, "sent": pushed.sent, "total": pushed.total, "warnings": left_out });
        console.emit("ok", body, &[]);
    } else if stored.is_empty() {
        console.say(format!("Sent nothing: {workdir} has no published run."));
    } else {
        let [sent, total] = [pushed.sent, pushed.total].map(|count| plural(count as u64, "run"));
        console.say(format!("Sent {sent} to {remote}, which now holds {total}."));
    }
    Ok(0)
}

pub fn fetch(FetchArgs { ends }: FetchArgs, console: &Console) -> Outcome {
    let git = git_around(&ends.workdir.resolve()?)?;
    let remote = Remote::new(&git, &ends.remote);
    let (fetched, remote) = (remote.fetch().map_err(Failure::invalid)?, remote.name());
    if console.json {
        console.emit(
            "ok",
            json!({ "remote": remote, "new": fetched.new, "total": fetched.total }),
            &[],
        );
    } else {
        let (new, total) =
            (plural(fetched.new as u64, "new run"), plural(fetched.total as u64, "run"));
        console.say(format!("Got {new} from {remote}, which holds {total}."));
    }
    Ok(0)
}
