//! The end of what children printed.

use std::{collections::BTreeMap, fs};

use super::{Error, RunDir};
use crate::{
    fs::{At, make_private_directory},
    process::Exit,
};

/// The end of what a child printed.
pub(super) fn last_output(exit: &Exit) -> String {
    let streams = [&exit.stdout, &exit.stderr].map(|tail| String::from_utf8_lossy(tail));
    let streams: Vec<_> =
        streams.iter().map(|text| text.trim_end()).filter(|text| !text.is_empty()).collect();
    streams.join("\n")
}

/// The last output of each kind of child. It stays in memory until the halt, since a file for each
/// spawn would cost more than the spawn.
#[derive(Default)]
pub(super) struct Tails(BTreeMap<String, String>);

impl Tails {
    pub fn keep(&mut self, label: &str, exit: &Exit) {
        match last_output(exit) {
            output if output.is_empty() => self.0.remove(label),
            output => self.0.insert(label.into(), output),
        };
    }

    pub fn of(&self, label: &str) -> &str {
        self.0.get(label).map_or("", String::as_str)
    }

    pub fn save(&self, run: &RunDir) -> Result<(), Error> {
        let directory = &run.tails();
        self.0.iter().try_for_each(|(label, output)| {
            let path = directory.join(format!("{label:.200}.txt"));
            make_private_directory(directory)?;
            Ok(fs::write(&path, output).at(&path)?)
        })
    }
}
