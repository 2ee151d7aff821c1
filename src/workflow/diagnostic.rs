//! What is wrong with a workflow or a flag, as data.

use std::fmt::{self, Display};

use serde::Serialize;

use crate::model::{Cause, Reason, text::printable};

/// One problem. Shows as `file:line: field: message; remedy`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Diagnostic {
    /// The file, relative to the workdir if it is inside it. Absent for a flag.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// The line, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    /// The field's path, such as `steps[2].model`, or the flag. Empty for a whole file.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub field: Box<str>,
    /// What is wrong.
    pub message: Box<str>,
    /// The valid name that was probably meant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nearest: Option<String>,
    /// What to do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<Box<str>>,
    /// The kind of refusal, where it has a name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// The halt that it amounts to.
    #[serde(skip)]
    pub reason: Reason,
}

impl Diagnostic {
    /// A problem with a command-line flag.
    pub fn flag(flag: impl Display, message: impl Display) -> Self {
        Self {
            file: None,
            line: None,
            field: flag.to_string().into(),
            message: message.to_string().into(),
            nearest: None,
            remedy: None,
            cause: None,
            reason: Reason::WorkspaceInvalid,
        }
    }

    pub(crate) fn remedy(self, remedy: impl Display) -> Self {
        Self { remedy: Some(remedy.to_string().into()), ..self }
    }

    pub(crate) fn cause(self, cause: Cause) -> Self {
        Self { cause: Some(cause), ..self }
    }

    /// Marks it as a limit that makes no sense.
    pub(crate) fn senseless(self) -> Self {
        Self { reason: Reason::InvariantFailed, ..self }
    }

    /// Points from `given` to the nearest of `valid`, or else lists the first few of them.
    pub(crate) fn among<'a>(self, given: &str, valid: impl IntoIterator<Item = &'a str>) -> Self {
        const MOST_COMPARED: usize = 256;
        const MOST_LISTED: usize = 26;
        let valid: Vec<&str> =
            valid.into_iter().filter(|name| name.len() <= 64).take(MOST_COMPARED).collect();
        if let Some(name) = crate::model::text::nearest(given, valid.iter().copied()) {
            return Self { nearest: Some(name.into()), ..self };
        }
        match valid.len() {
            0 => self,
            1 => self.remedy(format_args!("the only choice is {}", valid[0])),
            2..=MOST_LISTED => self.remedy(format_args!("choose from {}", valid.join(", "))),
            _ => self.remedy(format_args!("choose from {}, ...", valid[..MOST_LISTED].join(", "))),
        }
    }
}

impl Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{}:{line}: ", printable(file))?,
            (Some(file), None) => write!(f, "{}: ", printable(file))?,
            (None, _) => {}
        }
        if !self.field.is_empty() {
            write!(f, "{}: ", printable(&self.field))?;
        }
        f.write_str(&printable(&self.message))?;
        if let Some(cause) = self.cause {
            write!(f, " ({cause})")?;
        }
        if let Some(remedy) = &self.remedy {
            write!(f, "; {}", printable(remedy))?;
        }
        if let Some(nearest) = &self.nearest {
            write!(f, "; did you mean `{}`?", printable(nearest))?;
        }
        Ok(())
    }
}

/// Every problem that was found. There is at least one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    /// `value` if there are no problems.
    pub(crate) fn or<T>(problems: Vec<Diagnostic>, value: T) -> Result<T, Self> {
        if problems.is_empty() { Ok(value) } else { Err(Self(problems)) }
    }

    /// The problems, by file and line.
    pub fn problems(&self) -> &[Diagnostic] {
        &self.0
    }

    /// `invariant_failed` if only limits that make no sense are at fault, else `workspace_invalid`.
    pub fn reason(&self) -> Reason {
        if self.0.iter().all(|problem| problem.reason == Reason::InvariantFailed) {
            Reason::InvariantFailed
        } else {
            Reason::WorkspaceInvalid
        }
    }

    /// The first named kind of refusal.
    pub fn cause(&self) -> Option<Cause> {
        self.0.iter().find_map(|problem| problem.cause)
    }
}

impl From<Diagnostic> for Diagnostics {
    fn from(problem: Diagnostic) -> Self {
        Self(vec![problem])
    }
}

impl Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<String> = self.0.iter().map(Diagnostic::to_string).collect();
        f.write_str(&lines.join("\n"))
    }
}

impl std::error::Error for Diagnostics {}
