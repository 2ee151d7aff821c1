//! Reading a reply as it comes, and holding back each byte until it is known whose it is.

use std::collections::VecDeque;

use bytes::Bytes;
use serde_json::value::RawValue;

use super::{Api, LARGEST_BODY, coding::Decoder, formats::Progress, framing::Framer};
use crate::gate::Settlement;

/// Why a body cannot be read, and so is not passed on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    /// The encoding is unknown.
    #[error("has a Content-Encoding other than gzip, deflate, br or zstd")]
    Encoding,
    /// It does not decompress.
    #[error("does not decompress")]
    Corrupt,
    /// More would have to be held than the limit allows.
    #[error("is over the limit of {} MiB", LARGEST_BODY >> 20)]
    TooLarge,
    /// It speaks of a model, but not so that every client would read the same one.
    #[error("names its model in a way that cannot be read")]
    Model,
}

/// Reads one successful reply. It does no I/O, so a test or a fuzzer can feed it.
///
/// After each [`feed`](Self::feed), and after [`finish`](Self::finish), take every
/// [`new_model`](Self::new_model) and have it accepted; only then [`release`](Self::release).
/// After an error, release nothing more.
pub struct ReplyReader {
    api: Api,
    decoder: Decoder,
    framer: Framer,
    progress: Progress,
    /// How many of the models named have been taken.
    reported: usize,
    finished: bool,
    /// Chunks as they came, each with the decoded length of the reply up to its end.
    held: VecDeque<(Bytes, u64)>,
    held_bytes: usize,
}

impl ReplyReader {
    /// For a reply of `api` with this `Content-Encoding`, which is empty if it has none.
    pub fn new(api: Api, encoding: &[u8]) -> Result<Self, Unreadable> {
        Ok(Self {
            api,
            decoder: Decoder::new(encoding)?,
            framer: Framer::default(),
            progress: Progress::default(),
            reported: 0,
            finished: false,
            held: VecDeque::new(),
            held_bytes: 0,
        })
    }

    /// Takes the next bytes of the body.
    pub fn feed(&mut self, chunk: Bytes) -> Result<(), Unreadable> {
        if chunk.is_empty() {
            return Ok(());
        }
        let decoded = self.decoder.decode(&chunk)?;
        self.framer.push(decoded, |event| read(self.api, event, &mut self.progress))?;
        self.held_bytes += chunk.len();
        self.held.push_back((chunk, self.framer.received));
        let unread = self.framer.received - self.framer.read;
        if self.held_bytes > LARGEST_BODY || unread > LARGEST_BODY as u64 {
            return Err(Unreadable::TooLarge);
        }
        Ok(())
    }

    /// Says that the body ended as its sender meant it to.
    pub fn finish(&mut self) -> Result<(), Unreadable> {
        self.framer.finish(|event| read(self.api, event, &mut self.progress))?;
        (self.progress.ended, self.finished) = (true, true);
        Ok(())
    }

    /// A model that the reply has named, and that has not been taken yet.
    pub fn new_model(&mut self) -> Option<&str> {
        let model = self.progress.models.get(self.reported)?;
        self.reported += 1;
        Some(model)
    }

    /// The next chunk, unchanged, if it holds only events that have been read.
    ///
    /// A reply that names no model is held to its end, so naming one late lets nothing through.
    /// So is the last event, so that all is known of a reply before the client acts on it.
    pub fn release(&mut self) -> Option<Bytes> {
        let &(_, end) = self.held.front()?;
        let under_way = !self.progress.models.is_empty() && !self.progress.ended;
        if !(under_way || self.finished) || end > self.framer.read {
            return None;
        }
        let (chunk, _) = self.held.pop_front()?;
        self.held_bytes -= chunk.len();
        Some(chunk)
    }

    /// Whether a client could take what has come for the whole reply.
    pub fn has_ended(&self) -> bool {
        self.progress.ended
    }

    /// Whether the body has ended, holds anything but errors, and names no model where it could.
    pub fn is_anonymous(&self) -> bool {
        let Progress { models, events, errors, .. } = &self.progress;
        let only_errors = *errors > 0 && errors >= events;
        let has_output = self.framer.received > 0 && !only_errors;
        self.finished && has_output && models.is_empty() && self.api != Api::Compaction
    }

    /// What the request used, if the reply went no further.
    pub fn settlement(&self) -> Settlement {
        self.progress.settlement()
    }
}

fn read(api: Api, event: &[u8], progress: &mut Progress) -> Result<(), Unreadable> {
    // Without `alt=sse`, Gemini streams one JSON array.
    let outcome = if api == Api::Gemini && event.starts_with(b"[") {
        serde_json::from_slice::<Vec<&RawValue>>(event).and_then(|events| {
            events.iter().try_for_each(|event| api.read(event.get().as_bytes(), progress))
        })
    } else {
        api.read(event, progress)
    };
    // A more forgiving client might find a name in an event that does not parse.
    let hides_a_name = outcome.is_err() && memchr::memmem::find(event, b"\"model").is_some();
    if hides_a_name || progress.models.len() > Progress::MOST_MODELS {
        return Err(Unreadable::Model);
    }
    Ok(())
}
