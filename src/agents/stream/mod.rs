//! Reads an agent CLI's JSON lines as they come, in linear time and bounded memory.

mod claude;
mod codex;
mod gemini;
mod notes;
mod object;
mod opencode;
#[cfg(test)]
mod tests;

use std::fmt;

use jiff::Timestamp;

use crate::{
    gate::{Sighting, Tally},
    model::Tool,
};
use notes::Notes;
use object::Object;

/// The longest event, and the longest final message.
pub const MOST_EVENT_BYTES: usize = 64 << 20;

/// How much of the line buffer outlives a long event.
const KEPT_BUFFER: usize = 1 << 20;

/// Something that the run must hear of at once.
#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    /// A model, the first time that this thread and this evidence name it.
    Sighting(Sighting),
    /// The usage so far.
    Tally(Tally),
}

/// What a tool said, apart from its [findings](Finding).
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Transcript {
    /// The tool's version, if its output gives it.
    pub version: Option<String>,
    /// The final message.
    pub message: String,
    /// Why the tool failed, mostly in its own words.
    pub error: Option<String>,
    /// The account has no usage left for now.
    pub usage_limit: Option<UsageLimit>,
    /// The tool stopped because its own estimate reached the dollars that it was given.
    pub out_of_budget: bool,
    /// The tool's reason for switching models.
    pub fallback: Option<String>,
    /// The first 20 different things that it was not permitted to do.
    pub denials: Vec<String>,
}

/// A notice that the account has no usage left.
#[derive(Clone, Debug, PartialEq)]
pub struct UsageLimit {
    /// The tool's words, which often say when to resume.
    pub notice: String,
    /// When the limit lifts, if the tool gives that as a time.
    pub resumes: Option<Timestamp>,
}

impl fmt::Display for UsageLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.notice)?;
        self.resumes.map_or(Ok(()), |time| write!(f, "; resume after {time}"))
    }
}

/// A stream that is past a limit. What it holds might be drift, so it is never skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Overflow {
    /// See [`MOST_EVENT_BYTES`].
    #[error("it printed an event or a message of more than 64 MiB, which is the limit")]
    Event,
    /// No real agent comes near this.
    #[error("it named more than {} models, which is the limit", notes::MOST_MODELS)]
    Models,
}

/// One tool's events.
trait Dialect: Send {
    fn read(&mut self, event: &Object, notes: &mut Notes);

    /// Takes what the tool says only on stderr.
    fn read_stderr(&self, _stderr: &str, _notes: &mut Notes) {}
}

/// Reads one launch's stdout.
pub struct StreamReader {
    dialect: Box<dyn Dialect>,
    notes: Notes,
    /// The start of a line whose end has not come.
    partial: Vec<u8>,
}

impl StreamReader {
    /// A reader for `tool`'s events.
    pub fn new(tool: Tool) -> Self {
        let dialect: Box<dyn Dialect> = match tool {
            Tool::Claude => Box::<claude::Claude>::default(),
            Tool::Codex => Box::<codex::Codex>::default(),
            Tool::OpenCode => Box::<opencode::OpenCode>::default(),
            Tool::Gemini => Box::<gemini::Gemini>::default(),
        };
        Self { dialect, notes: Notes::default(), partial: Vec::new() }
    }

    /// Reads the next bytes, which may begin and end anywhere. A last line needs a `\n` after it.
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<Finding> {
        for piece in split_lines(bytes) {
            if self.partial.len() + piece.len() > MOST_EVENT_BYTES {
                self.notes.overflow = Some(Overflow::Event);
            }
            if self.notes.overflow.is_some() {
                break;
            }
            if !piece.ends_with(b"\n") {
                self.partial.extend_from_slice(piece);
            } else if self.partial.is_empty() {
                self.read_line(piece);
            } else {
                let mut line = std::mem::take(&mut self.partial);
                line.extend_from_slice(piece);
                self.read_line(&line);
                line.clear();
                line.shrink_to(KEPT_BUFFER);
                self.partial = line;
            }
        }
        self.notes.take_findings()
    }

    /// The limit that the stream passed, after which nothing more is read.
    pub fn overflow(&self) -> Option<Overflow> {
        self.notes.overflow
    }

    /// Whether the tool has given its result, and has no subagent at work.
    pub fn is_done(&self) -> bool {
        self.notes.done
    }

    /// Sums up. `failure` says how the process ended, if that was badly.
    pub fn finish(mut self, failure: Option<String>, stderr: &str) -> Transcript {
        self.dialect.read_stderr(stderr, &mut self.notes);
        self.notes.conclude(failure, stderr)
    }

    fn read_line(&mut self, line: &[u8]) {
        let line = String::from_utf8_lossy(line);
        let line = line.trim_start_matches('\u{feff}').trim_ascii();
        match line.starts_with('{').then(|| Object::parse(line)).flatten() {
            Some(event) => self.dialect.read(&event, &mut self.notes),
            None => self.notes.overhear(line),
        }
    }
}

/// `bytes`, cut after each line feed.
fn split_lines(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let end = memchr::memchr(b'\n', bytes).map_or(bytes.len(), |at| at + 1);
        bytes.split_off(..end).filter(|piece| !piece.is_empty())
    })
}
