//! A report as lines for a terminal.

use super::{
    Line, RecordedRun,
    Tone::{Plain, Quiet, Strong},
    View, rows, words,
};
use crate::model::Digest;

/// How many lines of a fault's note are shown.
const MOST_NOTE_LINES: usize = 20;

impl View<'_> {
    /// The report for a terminal. `notes` gives the text that the ledger holds only as a digest.
    pub fn text(&self, notes: impl Fn(Digest) -> Option<String>) -> Vec<Line> {
        let mut lines = rows::table(self).lines();
        lines.extend(self.remarks().into_iter().map(|remark| vec![remark]));
        lines.push(Line::new());
        lines.push(vec![self.headline(), Plain.of(format!("  {}", self.halt_code()))]);
        for problem in self.problems() {
            lines.push(vec![Plain.of("  "), problem.detail, Plain.of("  "), problem.code]);
            let note = problem.note.and_then(&notes).unwrap_or_default();
            let note: Vec<_> = note.trim().lines().collect();
            let tail = &note[note.len().saturating_sub(MOST_NOTE_LINES)..];
            let shown = |line: &&str| Plain.of(line.replace('\t', "    "));
            lines.extend(tail.iter().map(|line| vec![Quiet.of("    | "), shown(line)]));
        }
        lines.push(vec![Strong.of("Next: "), Plain.of(self.next_step())]);
        lines
    }
}

impl RecordedRun {
    /// The report for a terminal. `notes` gives the text that the ledger holds only as a digest.
    pub fn text(&self, notes: impl Fn(Digest) -> Option<String>) -> Vec<Line> {
        let start = self.governor.start();
        let started = format!("  started {}", words::moment(start.at));
        let title = vec![Strong.of(format!("Run {}", start.run_id)), Quiet.of(started)];
        [vec![title, vec![self.vouching()], Line::new()], self.view().text(notes)].concat()
    }
}
