//! The operator's hooks: how one is started, and how its reply is read.

mod capture;
pub mod protocol;
mod reply;

use std::io;

use camino::{Utf8Path, Utf8PathBuf};

pub use capture::Capture;
use protocol::Request;
pub use reply::{ids, reply};

use crate::{fs::Draft, plan::Command, process::Job};

/// The most bytes in a hook's reply.
pub const LONGEST_REPLY: usize = 1 << 20;

/// Where a command that runs exactly as written finds its request.
pub const REQUEST_VARIABLE: &str = "MODELGOV_REQUEST";

/// The job that runs `command`. `request` is called only if the command takes one, for its path.
pub fn job<E>(
    command: &Command,
    request: impl FnOnce() -> Result<Utf8PathBuf, E>,
) -> Result<Job, E> {
    Ok(match command {
        Command::Shell(script) => Job::shell(script),
        Command::Hook(argv) => {
            let mut job = Job::new(argv);
            job.argv.push(request()?.into());
            job
        }
        Command::Exact(argv) => {
            let mut job = Job::new(argv);
            job.env.push((REQUEST_VARIABLE.into(), Some(request()?.into())));
            job
        }
    })
}

impl Request<'_> {
    /// Writes it into `directory`, whole or not at all and for its owner alone, and gives its path.
    pub fn write(&self, directory: &Utf8Path, label: &str) -> io::Result<Utf8PathBuf> {
        let path = directory.join(format!("request-{:06}-{label}.json", self.iteration));
        let mut text = serde_json::to_vec_pretty(self)?;
        text.push(b'\n');
        Draft::beside(&path, &*text)?.replace(&path)?;
        Ok(path)
    }
}
