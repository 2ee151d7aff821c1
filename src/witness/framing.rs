//! Cutting a reply into the events that a client would see.

use std::borrow::Cow;

use bytes::Bytes;

use super::{
    body::{BUFFER, Unreadable},
    frames,
};

/// How a reply is laid out.
///
/// The first byte decides, since clients too go by what they expect and not by `Content-Type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Framing {
    /// Server-sent events.
    Events,
    /// One JSON document.
    Document,
    /// AWS's binary frames.
    Frames,
}

/// Holds a reply's bytes, reads its events where they lie, and gives back those that it has read.
#[derive(Default)]
pub(super) struct Framer {
    pub framing: Option<Framing>,
    /// Its client reads binary frames.
    pub expects_frames: bool,
    /// It has held a line that is no part of an event stream.
    pub has_stray_text: bool,
    buffer: Vec<u8>,
    /// Places in `buffer`, in order: the end of what has been given back, the end of the events
    /// that have been read, the start of the last line, and how far its end has been looked for.
    taken: usize,
    read: usize,
    line: usize,
    searched: usize,
    after_return: bool,
}

impl Framer {
    /// Takes more bytes, and gives `each` the data of every event that they complete.
    pub fn push(
        &mut self,
        bytes: &[u8],
        mut each: impl FnMut(&[u8]) -> Result<(), Unreadable>,
    ) -> Result<(), Unreadable> {
        self.buffer.extend_from_slice(bytes);
        if self.expects_frames && self.framing.is_none() {
            let is_frame = self.buffer.first().is_some_and(|&byte| frames::starts_a_frame(byte));
            self.framing = is_frame.then_some(Framing::Frames);
        }
        if self.framing == Some(Framing::Frames) {
            while let Some((length, event)) = frames::first(&self.buffer[self.read..])? {
                each(&event)?;
                self.read += length;
                (self.line, self.searched) = (self.read, self.read);
            }
        }
        if self.framing.is_none() {
            let is_lead = |byte: &&u8| byte.is_ascii_whitespace() || b"\xef\xbb\xbf".contains(byte);
            self.read += bytes.iter().take_while(is_lead).count();
            (self.line, self.searched) = (self.read, self.read);
            self.framing = self.buffer.get(self.read).map(|first| match first {
                b'{' | b'[' => Framing::Document,
                _ => Framing::Events,
            });
        }
        if self.framing != Some(Framing::Events) {
            return Ok(());
        }
        while let Some(distance) = memchr::memchr2(b'\n', b'\r', &self.buffer[self.searched..]) {
            let end = self.searched + distance;
            let is_blank = end == self.line;
            let completes_crlf = is_blank && self.after_return && self.buffer[end] == b'\n';
            if is_blank && (!completes_crlf || self.read == end) {
                self.read_event(end + 1, &mut each)?;
            }
            self.after_return = self.buffer[end] == b'\r';
            (self.line, self.searched) = (end + 1, end + 1);
        }
        self.searched = self.buffer.len();
        Ok(())
    }

    /// Ends the reply. Some clients take an event that lacks its blank line, so it is read too.
    pub fn finish(
        &mut self,
        mut each: impl FnMut(&[u8]) -> Result<(), Unreadable>,
    ) -> Result<(), Unreadable> {
        let end = self.buffer.len();
        match self.framing {
            Some(Framing::Document) => each(&self.buffer[self.read..])?,
            // No client reads a part of a frame.
            Some(Framing::Frames) => {}
            _ => self.read_event(end, &mut each)?,
        }
        (self.read, self.line, self.searched) = (end, end, end);
        Ok(())
    }

    /// How many bytes it keeps in memory.
    pub fn held(&self) -> usize {
        self.buffer.len()
    }

    /// The next bytes that belong to events which have been read. Once it gives no more, what it
    /// has given ends between two events.
    pub fn take(&mut self) -> Option<Bytes> {
        let end = self.read.min(self.taken + BUFFER);
        // A copy, so that a slow client keeps no large buffer alive.
        let chunk = Bytes::copy_from_slice(&self.buffer[self.taken..end]);
        self.taken = end;
        if end == self.read && end > 0 {
            self.buffer.drain(..end);
            self.buffer.shrink_to(BUFFER / 4);
            (self.taken, self.read) = (0, 0);
            (self.line, self.searched) = (self.line - end, self.searched - end);
        }
        Some(chunk).filter(|chunk| !chunk.is_empty())
    }

    fn read_event(
        &mut self,
        end: usize,
        each: &mut impl FnMut(&[u8]) -> Result<(), Unreadable>,
    ) -> Result<(), Unreadable> {
        const WITHOUT_DATA: [&[u8]; 4] = [b"event:", b":", b"id:", b"retry:"];
        let event = &self.buffer[self.read..end];
        let (mut data, mut start) = (None::<Cow<[u8]>>, 0);
        for end in memchr::memchr2_iter(b'\n', b'\r', event).chain([event.len()]) {
            let line = &event[start..end];
            start = end + 1;
            match (line.strip_prefix(b"data:"), &mut data) {
                (Some(first), None) => data = Some(first.into()),
                (Some(more), Some(data)) => data.to_mut().extend(b"\n".iter().chain(more)),
                (None, _) => {
                    let is_field = WITHOUT_DATA.iter().any(|field| line.starts_with(field));
                    self.has_stray_text |= !line.is_empty() && !is_field;
                }
            }
        }
        if let Some(data) = data {
            each(data.trim_ascii())?;
        }
        self.read = end;
        Ok(())
    }
}

/// A server-sent event, named by its `type` if it has one.
pub(super) fn event(data: &serde_json::Value) -> String {
    match data["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {data}\n\n"),
        None => format!("data: {data}\n\n"),
    }
}
