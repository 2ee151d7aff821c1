//! Reads an agent CLI's JSON lines as they come, in linear time and bounded memory.

mod claude;
mod codex;
mod gemini;
mod notes;
mod object;
mod opencode;
#[cfg(test)]
mod tests;
mod usage_limit;

use jiff::Timestamp;

use super::Activity;
use crate::{
    gate::{Sighting, Tally},
    model::Tool,
};
use notes::StreamNotes;
use object::Object;
pub use usage_limit::UsageLimit;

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
    /// The limit of its own at which the tool stopped before it had finished.
    pub cutoff: Option<Cutoff>,
    /// What the tool said about switching models.
    pub fallback: Option<String>,
    /// The first 20 different things that it was not permitted to do.
    pub denials: Vec<String>,
}

/// A limit of a tool's own that ends its work early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cutoff {
    /// The number of turns that it may take.
    Turns,
    /// The length of one reply.
    Output,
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
    fn read(&mut self, event: &Object, notes: &mut StreamNotes);

    /// Takes a piece of stderr as it comes.
    fn overhear_stderr(&self, _piece: &str, _notes: &mut StreamNotes) {}

    /// Takes what the tool says only on stderr, once it has ended.
    fn read_stderr(&self, _stderr: &str, _notes: &mut StreamNotes) {}
}

/// Reads one launch's stdout.
pub struct StreamReader {
    dialect: Box<dyn Dialect>,
    notes: StreamNotes,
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
        Self { dialect, notes: StreamNotes::default(), partial: Vec::new() }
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

    /// Reads the next bytes of stderr, which only tell what the tool is doing.
    pub fn feed_stderr(&mut self, bytes: &[u8]) {
        self.dialect.overhear_stderr(&String::from_utf8_lossy(bytes), &mut self.notes);
    }

    /// What the tool last said that it is doing.
    pub fn activity(&self) -> &Activity {
        &self.notes.activity
    }

    /// Counts the tool's wait for a retry as a usage limit that lifts at `resumes`.
    pub fn give_up_retry(&mut self, resumes: Option<Timestamp>) {
        if let Activity::Retrying { after, .. } = self.notes.activity.clone() {
            self.notes.fail(&format!("the provider turned it away ({after})"));
            self.notes.limited = Some(resumes);
            if !self.notes.begun && self.notes.tokens() == 0 {
                self.notes.set_complete(true);
            }
        }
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
        let stderr = without_colours(stderr);
        self.dialect.read_stderr(&stderr, &mut self.notes);
        self.notes.conclude(failure, &stderr)
    }

    fn read_line(&mut self, line: &[u8]) {
        let line = String::from_utf8_lossy(line);
        let line = line.trim_start_matches('\u{feff}').trim_ascii();
        match line.starts_with('{').then(|| Object::parse(line)).flatten() {
            Some(event) => self.dialect.read(&event, &mut self.notes),
            None => self.notes.overhear(&without_colours(line)),
        }
    }
}

fn without_colours(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string()
}

/// `bytes`, cut after each line feed.
fn split_lines(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let end = memchr::memchr(b'\n', bytes).map_or(bytes.len(), |at| at + 1);
        bytes.split_off(..end).filter(|piece| !piece.is_empty())
    })
}
