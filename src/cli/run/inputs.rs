//! `--input` and `--input-file`.

use camino::Utf8Path;
use modelgov::{model::Cause, workflow::read_input_file};

use crate::cli::{Console, Failure, models::assignment};

#[derive(clap::Args)]
pub struct Inputs {
    /// A value for one of the workflow's inputs; repeatable
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    input: Vec<(String, String)>,
    /// The same, with the value read from a file or a pipe; repeatable
    #[arg(long, value_name = "NAME=PATH", value_parser = assignment)]
    input_file: Vec<(String, String)>,
}

impl Inputs {
    /// Each name and its value. A run keeps these, so `--resume` needs none of the files.
    pub fn read(&self, console: &Console) -> Result<Vec<(String, String)>, Failure> {
        for (name, value) in &self.input {
            // `@ann` is more likely a person than a file.
            let is_path =
                |path: &&str| Utf8Path::new(path).is_file() || path.starts_with(['/', '~', '.']);
            if let Some(path) = value.strip_prefix('@').filter(is_path) {
                let flag = shlex::try_quote(path).unwrap_or_default();
                console.note(format!(
                    "note: input `{name}` is the text `{value}`; for the file's contents, give \
                     --input-file {name}={flag}"
                ));
            }
        }
        let from_files = self.input_file.iter().map(|(name, path)| {
            let text = read_input_file(path.as_ref()).map_err(|error| {
                Failure::invalid(format!("--input-file {name}: {path} {error}"))
                    .cause(Cause::InvalidInputs)
            })?;
            Ok((name.clone(), text.trim_end_matches('\n').into()))
        });
        self.input.iter().cloned().map(Ok).chain(from_files).collect()
    }
}
