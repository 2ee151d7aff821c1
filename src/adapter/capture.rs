//! A child's stdout, kept whole up to a limit.

use crate::process::Stream;

/// All of a child's stdout, unless there is too much.
#[derive(Debug)]
pub struct Capture {
    limit: usize,
    bytes: Option<Vec<u8>>,
}

impl Capture {
    /// Keeps at most `limit` bytes.
    pub fn up_to(limit: usize) -> Self {
        Self { limit, bytes: Some(Vec::new()) }
    }

    /// Takes the next piece of a child's output.
    pub fn push(&mut self, stream: Stream, piece: &[u8]) {
        if stream == Stream::Stdout {
            self.bytes.take_if(|bytes| bytes.len() + piece.len() > self.limit);
            self.bytes.iter_mut().for_each(|bytes| bytes.extend_from_slice(piece));
        }
    }

    /// All of it, or `None` once it has passed the limit.
    pub fn whole(&self) -> Option<&[u8]> {
        self.bytes.as_deref()
    }
}
