//! Asks a tool about itself, once for each question.

use std::{
    cell::{OnceCell, RefCell},
    collections::HashMap,
    ffi::OsString,
    path::Path,
    time::Duration,
};

use tempfile::TempDir;

use crate::{
    model::text::printable,
    process::{Flow, Job, Supervisor},
};

const PATIENCE: Duration = Duration::from_secs(60);
const LONGEST_ANSWER: usize = 16 << 20;

type Question = (Vec<OsString>, Vec<(OsString, Option<OsString>)>);

pub(super) struct Probe<'a> {
    supervisor: &'a Supervisor,
    answers: RefCell<HashMap<Question, Result<String, String>>>,
    scratch: OnceCell<Option<TempDir>>,
}

impl<'a> Probe<'a> {
    pub fn new(supervisor: &'a Supervisor) -> Self {
        Self { supervisor, answers: RefCell::default(), scratch: OnceCell::new() }
    }

    /// A directory for what a tool leaves behind. Under any isolation, `/tmp` can be written.
    pub fn scratch(&self) -> Option<&str> {
        self.scratch.get_or_init(|| tempfile::tempdir_in("/tmp").ok()).as_ref()?.path().to_str()
    }

    /// All that `program` prints, or a sentence about how it failed.
    pub fn ask(
        &self,
        program: &Path,
        arguments: &[&str],
        env: &[(OsString, Option<OsString>)],
    ) -> Result<String, String> {
        let argv = [program.into()].into_iter().chain(arguments.iter().map(Into::into)).collect();
        let mut answers = self.answers.borrow_mut();
        let answer = answers.entry((argv, env.to_vec())).or_insert_with_key(|question| {
            self.run(question)
                .map_err(|why| format!("`{} {}` {why}", program.display(), arguments.join(" ")))
        });
        answer.clone()
    }

    pub fn version(&self, program: &Path) -> Result<String, String> {
        let answer = self.ask(program, &["--version"], &[])?;
        first_version(&answer)
            .map(Into::into)
            .ok_or_else(|| format!("`{} --version` printed no version", program.display()))
    }

    fn run(&self, question: &Question) -> Result<String, String> {
        Ok(String::from_utf8_lossy(&self.streams(question)?.join(&b'\n')).into_owned())
    }

    /// Its stdout and its stderr, if it succeeds.
    pub fn streams(&self, (argv, env): &Question) -> Result<[Vec<u8>; 2], String> {
        let job =
            Job { argv: argv.clone(), env: env.clone(), timeout: Some(PATIENCE), ..Job::default() };
        let mut streams = [Vec::new(), Vec::new()];
        let exit = self.supervisor.run(&job, |stream, bytes| {
            let kept = &mut streams[stream as usize];
            kept.extend_from_slice(bytes);
            if kept.len() > LONGEST_ANSWER { Flow::Stop } else { Flow::Continue }
        });
        match (exit.start_error, exit.cause, exit.code) {
            (Some(error), ..) => Err(format!("did not start: {error}")),
            (_, Some(cause), _) => Err(format!("gave no answer ({cause})")),
            (.., 0) => Ok(streams),
            (.., code) => {
                let answer = String::from_utf8_lossy(&streams.join(&b'\n')).into_owned();
                let last = answer.trim_end().lines().last().unwrap_or_default();
                Err(format!("exited with {code}: {}", printable(last)))
            }
        }
    }
}

/// The first `N.N`, with whatever continues it: `2.0.24` in `opencode v2.0.24`.
fn first_version(text: &str) -> Option<&str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !".-+".contains(c));
    words.map(|word| word.trim_start_matches(|c: char| !c.is_ascii_digit())).find(|word| {
        word.split_once('.').is_some_and(|(major, rest)| {
            major.parse::<u32>().is_ok() && rest.starts_with(|c: char| c.is_ascii_digit())
        })
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn finds_the_version_however_a_tool_words_it() {
        for (printed, version) in [
            ("1.18.35\n", Some("1.18.35")),
            ("opencode v2.0.24", Some("2.0.24")),
            ("2.1.358 (Claude Code)", Some("2.1.358")),
            ("codex-cli 0.177.4-alpha.1", Some("0.177.4-alpha.1")),
            ("see config2.toml, 3 errors", None),
        ] {
            assert_eq!(super::first_version(printed), version);
        }
    }
}
