//! Reads the files of one plan, and gathers what is wrong with them.

use std::{fmt::Display, rc::Rc};

use camino::{Utf8Path, Utf8PathBuf};

use super::{
    Diagnostic, Diagnostics, excerpt,
    text::read_text,
    tree::{Malformed, Node, Size, parse_json},
    yaml::parse_yaml,
};
use crate::model::{Cause, text::nearest};

/// After this many problems, reading stops. Warnings past it are dropped.
const MOST_PROBLEMS: usize = 100;

/// A position in a file. Its path is spelt out only when there is something to say.
#[derive(Clone)]
pub struct Place(Rc<PlaceNode>);

struct PlaceNode {
    line: Option<usize>,
    part: PathPart,
}

enum PathPart {
    File(String),
    Key(Place, Rc<str>),
    Index(Place, usize),
}

impl Place {
    /// A key of this mapping. One that is missing has no line of its own.
    pub(super) fn key(&self, key: impl Into<Rc<str>>, line: Option<usize>) -> Self {
        Self(Rc::new(PlaceNode {
            line: line.or(self.0.line),
            part: PathPart::Key(self.clone(), key.into()),
        }))
    }

    pub(super) fn index(&self, index: usize, line: usize) -> Self {
        Self(Rc::new(PlaceNode { line: Some(line), part: PathPart::Index(self.clone(), index) }))
    }

    /// The file's name, as messages show it.
    pub fn file(&self) -> &str {
        match &self.0.part {
            PathPart::File(name) => name,
            PathPart::Key(parent, _) | PathPart::Index(parent, _) => parent.file(),
        }
    }

    /// The line, from 1.
    pub fn line(&self) -> Option<usize> {
        self.0.line
    }

    fn path(&self) -> String {
        match &self.0.part {
            PathPart::File(_) => String::new(),
            PathPart::Index(parent, index) => format!("{}[{index}]", parent.path()),
            PathPart::Key(parent, key) => match parent.path() {
                path if path.is_empty() => excerpt(key),
                path => format!("{path}.{}", excerpt(key)),
            },
        }
    }

    pub fn problem(&self, message: impl Display) -> Diagnostic {
        let (file, line) = (Some(self.file().into()), self.0.line);
        Diagnostic { file, line, ..Diagnostic::flag(self.path(), message) }
    }
}

/// A file that was read.
pub struct Document {
    pub place: Place,
    pub text: String,
}

impl Document {
    /// A fault of syntax. Parsers misname what pasting leaves behind, so that is looked for first.
    pub(super) fn malformed(&self, fault: Malformed) -> Diagnostic {
        let pasted = |(line, number): (&str, usize)| {
            let before_value =
                line.split_once([':', '=']).map_or(line.len(), |(key, _)| key.len() + 2);
            let odd_space =
                |(at, c): (usize, char)| at <= before_value && c.is_whitespace() && !c.is_ascii();
            if line.starts_with("```") {
                Some(Malformed::new(number, "this is a Markdown fence; remove it"))
            } else if line.char_indices().any(odd_space) {
                Some(Malformed::new(number, "this line has a no-break space; type a plain one"))
            } else {
                None
            }
        };
        let up_to_fault = self.text.lines().zip(1..=fault.line);
        let fault =
            up_to_fault.skip(fault.line.saturating_sub(2)).find_map(pasted).unwrap_or(fault);
        Diagnostic { line: Some(fault.line), ..self.place.problem(fault.message) }
    }
}

/// What looking for a file gave.
pub enum Opened {
    Found(Document),
    Missing,
    /// The problem is reported.
    Unreadable,
}

#[derive(Default)]
pub struct Reader {
    workdir: Utf8PathBuf,
    size: Size,
    problems: Vec<Diagnostic>,
    /// Repeats included.
    reported: usize,
    warnings: Vec<String>,
    sources: Vec<Utf8PathBuf>,
}

/// What reading leaves when nothing is wrong.
pub struct Findings {
    pub warnings: Vec<String>,
    pub sources: Vec<Utf8PathBuf>,
}

impl Reader {
    pub fn new(workdir: &Utf8Path) -> Self {
        Self { workdir: workdir.into(), ..Self::default() }
    }

    /// The place that is a whole file.
    pub fn place(&self, path: &Utf8Path) -> Place {
        let shown = path.strip_prefix(&self.workdir).unwrap_or(path);
        Place(Rc::new(PlaceNode { line: None, part: PathPart::File(shown.as_str().into()) }))
    }

    /// Notes that the plan depends on `path`, whether or not it exists, and makes it absolute.
    pub fn depend_on(&mut self, path: &Utf8Path) -> Utf8PathBuf {
        let absolute: Utf8PathBuf = self.workdir.join(path).components().collect();
        self.sources.push(absolute.clone());
        absolute
    }

    /// Reads a file. A relative path is in the workdir.
    pub fn open(&mut self, path: &Utf8Path) -> Opened {
        if self.has_stopped() {
            return Opened::Unreadable;
        }
        let place = self.place(path);
        let problem = match read_text(&self.depend_on(path)) {
            Err(error) if error.is_missing() => return Opened::Missing,
            Err(error) => place.problem(format_args!("the file {error}")),
            Ok(text) => match self.size.grow(Size { values: 1, bytes: text.len() }, 1) {
                // With or without a final newline, a file means the same.
                Ok(()) if text.ends_with('\n') => return Opened::Found(Document { place, text }),
                Ok(()) => return Opened::Found(Document { place, text: text + "\n" }),
                Err(fault) => place.problem(fault.message),
            },
        };
        self.report(problem);
        Opened::Unreadable
    }

    /// The file beside `path` whose name is nearest to that of `path`, which is missing.
    pub fn similar_file(&self, path: &Utf8Path) -> Option<String> {
        let siblings = self.workdir.join(path).parent()?.read_dir_utf8().ok()?.take(1000).flatten();
        let mut names: Vec<String> = siblings.map(|entry| entry.file_name().into()).collect();
        names.sort();
        let missing = path.file_name()?;
        let others = names.iter().map(String::as_str).filter(|name| *name != missing);
        nearest(missing, others).map(|name| path.with_file_name(name).into())
    }

    /// The problem that `path`, which is named at `place`, does not exist.
    pub fn missing(&self, path: &Utf8Path, place: &Place) -> Diagnostic {
        let problem = place.problem(format_args!("there is no file {}", excerpt(path.as_str())));
        Diagnostic { nearest: self.similar_file(path), ..problem }
    }

    /// Parses a file as YAML if its name says so, and otherwise as JSON, as LoopExec does.
    pub(super) fn tree(&mut self, document: &Document) -> Option<Node> {
        let extension = Utf8Path::new(document.place.file()).extension().unwrap_or_default();
        let parsed = match extension.to_ascii_lowercase().as_str() {
            "yaml" | "yml" | "md" => parse_yaml(&document.text, &mut self.size),
            "json" => parse_json(&document.text, &mut self.size),
            _ => parse_json(&document.text, &mut self.size).map_err(|fault| Malformed {
                message: fault.message + "; if it is YAML, end its name in .yaml",
                ..fault
            }),
        };
        self.accept(parsed.map_err(|fault| document.malformed(fault)))
    }

    pub fn report(&mut self, problem: Diagnostic) {
        self.reported += 1;
        // A sub-workflow that is called twice has each of its problems twice.
        let is_same = |known: &Diagnostic| {
            (&known.file, &known.field, &known.message)
                == (&problem.file, &problem.field, &problem.message)
        };
        if self.problems.len() < MOST_PROBLEMS && !self.problems.iter().any(is_same) {
            self.problems.push(problem);
        }
    }

    /// Reports `problem` in place of a value.
    pub fn refuse<T>(&mut self, problem: Diagnostic) -> Option<T> {
        self.report(problem);
        None
    }

    /// The value, or nothing once its problem is reported.
    pub fn accept<T>(&mut self, result: Result<T, Diagnostic>) -> Option<T> {
        result.map_err(|problem| self.report(problem)).ok()
    }

    pub fn warn(&mut self, warning: Diagnostic) {
        let warning = warning.to_string();
        if self.warnings.len() < MOST_PROBLEMS && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// What `read` gives if it finds no problem. Those that it finds get `cause`.
    pub fn all_or_nothing<T>(
        &mut self,
        cause: Cause,
        read: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Option<T> {
        let (known, reported) = (self.problems.len(), self.reported);
        let value = read(self);
        self.problems[known..].iter_mut().for_each(|problem| problem.cause = Some(cause));
        value.filter(|_| self.reported == reported)
    }

    pub fn has_problems(&self) -> bool {
        self.reported > 0
    }

    /// Whether there is so much, or so much wrong, that it is time to stop.
    pub fn has_stopped(&self) -> bool {
        self.reported >= MOST_PROBLEMS || self.size.is_past_limit()
    }

    pub fn finish(mut self) -> Result<Findings, Diagnostics> {
        let files: Vec<_> = self.problems.iter().map(|problem| problem.file.clone()).collect();
        let rank = |file| files.iter().position(|known| *known == file);
        self.problems.sort_by_cached_key(|problem| (rank(problem.file.clone()), problem.line));
        if self.reported >= MOST_PROBLEMS {
            let more = format_args!("reading stopped after {MOST_PROBLEMS} problems");
            self.problems.push(Diagnostic::flag("", more).remedy("mend these to see the rest"));
        }
        self.sources.sort();
        self.sources.dedup();
        Diagnostics::or(self.problems, Findings { warnings: self.warnings, sources: self.sources })
    }
}
