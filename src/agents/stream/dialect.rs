//! What the reader needs of each tool.

use super::{Object, StreamNotes};

/// One tool's events.
pub(super) trait Dialect: Send {
    fn read(&mut self, event: &Object, notes: &mut StreamNotes);

    /// Takes a piece of stderr as it comes.
    fn overhear_stderr(&self, _piece: &str, _notes: &mut StreamNotes) {}

    /// Takes what the tool says only on stderr, once it has ended.
    fn read_stderr(&self, _stderr: &str, _notes: &mut StreamNotes) {}
}
