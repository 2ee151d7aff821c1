//! Reads an agent CLI's JSON lines as they come, in linear time and bounded memory.

mod claude;
mod codex;
mod dialect;
mod findings;
mod gemini;
mod notes;
mod object;
mod opencode;
#[cfg(test)]
mod tests;
mod usage_limit;

use jiff::Timestamp;

use super::Activity;
use crate::model::Tool;
use dialect::Dialect;
pub use findings::{Cutoff, Finding, MOST_EVENT_BYTES, Overflow, Transcript};
use notes::StreamNotes;
use object::Object;
pub use usage_limit::UsageLimit;

/// How much of the line buffer outlives a long event.
const KEPT_BUFFER: usize = 1 << 20;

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
            Tool::Claude => Box::<claude::ClaudeEvents>::default(),
            Tool::Codex => Box::<codex::CodexEvents>::default(),
            Tool::OpenCode => Box::<opencode::OpenCodeEvents>::default(),
            Tool::Gemini => Box::<gemini::GeminiEvents>::default(),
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
