//! Whole outputs, as a person sees them, kept in `tests/snapshots`. `MODELGOV_BLESS=1` rewrites
//! them, to be read as a diff.

use std::fs;

use camino::Utf8PathBuf;
use regex_lite::Regex;

use super::{Output, PROJECT, Sandbox};

/// Compares `found` with the file called `name`, or `name.txt` if it has no extension.
#[track_caller]
pub fn check(name: &str, found: &str) {
    let mut path = Utf8PathBuf::from(PROJECT).join("tests/snapshots").join(name);
    if path.extension().is_none() {
        path.set_extension("txt");
    }
    if std::env::var_os("MODELGOV_BLESS").is_some() {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, found).unwrap();
    }
    let kept = fs::read_to_string(&path).unwrap_or_default();
    let same = kept.lines().zip(found.lines()).take_while(|(kept, found)| kept == found).count();
    assert!(
        kept == found,
        "{name} differs from line {}; if that is meant, run with MODELGOV_BLESS=1.\n- {}\n+ {}\n\nIt is now:\n{found}",
        same + 1,
        kept.lines().nth(same).unwrap_or_default(),
        found.lines().nth(same).unwrap_or_default(),
    );
}

impl Sandbox {
    /// Runs the binary, and gives all that a person would see of it.
    pub fn transcript(&self, line: &str) -> String {
        self.shown(line, &self.modelgov(line))
    }

    /// `output` under its command `line`, with the sandbox's own path taken out.
    pub fn shown(&self, line: &str, output: &Output) -> String {
        let mut text = format!("$ modelgov {line}\n{}", output.stdout);
        text.extend(
            output.stderr.lines().map(|line| format!("! {line}").trim_end().to_owned() + "\n"),
        );
        if output.code != 0 {
            text += &format!("[exit {}]\n", output.code);
        }
        // The width of a column may follow from the path in it.
        let text = if text.contains(self.root.as_str()) { narrowed(&text) } else { text };
        text.replace(self.root.as_str(), "/ROOT").replace(modelgov::VERSION, "VERSION")
    }
}

/// `text` with each gap between columns as two spaces.
fn narrowed(text: &str) -> String {
    Regex::new(r"(\S) {2,}").unwrap().replace_all(text, "$1  ").into()
}

/// `text` without what differs from one real run to the next.
pub fn steady(text: &str) -> String {
    let changing = [
        (r"\d{8}-\d{6}-\d{6}", "RUN"),
        (r"\d{4}-\d\d-\d\d \d\d:\d\d UTC", "MOMENT"),
        (r"SHA256:[\w+/]{43}", "KEY"),
        (r"\b[0-9a-f]{12,64}\b", "HEX"),
        (r"127\.0\.0\.1:\d+", "127.0.0.1:PORT"),
        (r"\b(\d+ms|\d+\.\ds|\d+m \d\ds)\b", "TIME"),
    ];
    let replace = |text: String, (pattern, name)| {
        Regex::new(pattern).unwrap().replace_all(&text, name).into()
    };
    narrowed(&changing.into_iter().fold(text.into(), replace))
}
