//! Reading a reply as it comes, and holding back each byte until it is known whose it is.

use bytes::Bytes;
use serde_json::value::RawValue;

use super::{
    body::{LARGEST_BODY, Unreadable},
    coding::Decoder,
    formats::{Api, Progress},
    framing::{Framer, Framing},
};
use crate::{
    gate::Settlement,
    model::{Service, Tokens},
};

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
        })
    }

    /// Says whether the request asked for cache entries that last an hour.
    pub(super) fn caching_for_an_hour(mut self, asked: bool) -> Self {
        self.progress.caches_for_an_hour = asked;
        self
    }

    /// Says that the client reads AWS's binary frames.
    pub fn in_frames(mut self) -> Self {
        self.framer.expects_frames = true;
        self
    }

    /// Says which model the request was sent to, for an API whose replies name none.
    pub fn addressed_to(mut self, model: &str) -> Self {
        self.progress.addressee = Some(model.into());
        self
    }

    /// Takes what the reply's headers say was used. What its body says replaces that.
    pub(super) fn told(&mut self, tokens: Option<Tokens>, service: Option<Service>) {
        self.progress.told(tokens, service.unwrap_or_default());
    }

    /// Takes the next bytes of the body.
    pub fn feed(&mut self, chunk: Bytes) -> Result<(), Unreadable> {
        if chunk.is_empty() {
            return Ok(());
        }
        let decoded = self.decoder.decode(&chunk)?;
        if self.framer.held() + decoded.len() > LARGEST_BODY {
            return Err(Unreadable::TooLarge);
        }
        self.framer.push(&decoded, |event| read(self.api, event, &mut self.progress))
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

    /// The next bytes, decompressed, of events that have been read.
    ///
    /// A reply that names no model is held to its end, so naming one late lets nothing through.
    /// So is the last event, so that all is known of a reply before the client acts on it.
    pub fn release(&mut self) -> Option<Bytes> {
        let under_way = !self.progress.models.is_empty() && !self.progress.ended;
        (under_way || self.finished).then(|| self.framer.take())?
    }

    /// Whether a client could take what has come for the whole reply.
    pub fn has_ended(&self) -> bool {
        self.progress.ended
    }

    /// Whether the body has ended, holds more than keep-alives and errors, and names no model
    /// where it could.
    pub fn is_anonymous(&self) -> bool {
        let has_output = self.progress.has_events || self.framer.has_stray_text;
        let has_no_name = self.progress.models.is_empty() && self.api.names_its_model();
        self.finished && has_no_name && has_output && !self.progress.failed_at_once()
    }

    /// What the request used, if the reply went no further.
    pub fn settlement(&self) -> Settlement {
        self.progress.settlement()
    }

    /// Absent until a byte that tells has come.
    pub(super) fn framing(&self) -> Option<Framing> {
        self.framer.framing
    }

    /// How many bytes it keeps in memory.
    pub(super) fn held(&self) -> usize {
        self.framer.held()
    }
}

fn read(api: Api, event: &[u8], progress: &mut Progress) -> Result<(), Unreadable> {
    // Without `alt=sse`, Gemini streams one JSON array.
    let outcome = if matches!(api, Api::Gemini | Api::CodeAssist) && event.starts_with(b"[") {
        serde_json::from_slice::<Vec<&RawValue>>(event).and_then(|events| {
            events.iter().try_for_each(|event| api.read(event.get().as_bytes(), progress))
        })
    } else {
        api.read(event, progress)
    };
    // A more forgiving client might find output, or a name, in an event that does not parse.
    if outcome.is_err() && !event.is_empty() {
        (progress.has_events, progress.output.unmeasured) = (true, true);
    }
    let hides_a_name = outcome.is_err() && memchr::memmem::find(event, b"\"model").is_some();
    if hides_a_name || progress.models.len() > Progress::MOST_MODELS {
        return Err(Unreadable::Model);
    }
    Ok(())
}
