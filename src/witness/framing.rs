//! Cutting a reply into the events that a client would see.

use super::Unreadable;

/// Server-sent events, or one JSON document.
///
/// The first byte decides, since clients too go by what they expect and not by `Content-Type`.
#[derive(Default)]
pub(super) struct Framer {
    is_stream: Option<bool>,
    /// The line being received.
    line: Vec<u8>,
    /// The data of the event being received, or the document so far.
    data: Vec<u8>,
    after_return: bool,
    /// How many bytes have come.
    pub received: u64,
    /// How many of them belong to events that have been read.
    pub read: u64,
}

impl Framer {
    /// Takes more bytes, and gives `each` the data of every event that they complete.
    pub fn push(
        &mut self,
        mut bytes: &[u8],
        mut each: impl FnMut(&[u8]) -> Result<(), Unreadable>,
    ) -> Result<(), Unreadable> {
        self.received += bytes.len() as u64;
        if self.is_stream.is_none() {
            let is_lead = |byte: &&u8| byte.is_ascii_whitespace() || b"\xef\xbb\xbf".contains(byte);
            bytes = &bytes[bytes.iter().take_while(is_lead).count()..];
            self.is_stream = bytes.first().map(|first| !matches!(first, b'{' | b'['));
        }
        if self.is_stream != Some(true) {
            self.data.extend_from_slice(bytes);
            return Ok(());
        }
        while let Some(end) = memchr::memchr2(b'\n', b'\r', bytes) {
            let completes_crlf = self.after_return && end == 0 && bytes[0] == b'\n';
            self.after_return = bytes[end] == b'\r';
            if !completes_crlf {
                self.end_line(&bytes[..end], &mut each)?;
            }
            bytes = &bytes[end + 1..];
            if self.data.is_empty() {
                self.read = self.received - bytes.len() as u64;
            }
        }
        self.after_return &= bytes.is_empty();
        self.line.extend_from_slice(bytes);
        Ok(())
    }

    /// Ends the reply. Some clients take an event that lacks its blank line, so it is read too.
    pub fn finish(
        &mut self,
        mut each: impl FnMut(&[u8]) -> Result<(), Unreadable>,
    ) -> Result<(), Unreadable> {
        self.end_line(b"", &mut each)?;
        self.end_line(b"", &mut each)?;
        self.read = self.received;
        Ok(())
    }

    fn end_line(
        &mut self,
        rest: &[u8],
        each: &mut impl FnMut(&[u8]) -> Result<(), Unreadable>,
    ) -> Result<(), Unreadable> {
        let line = if self.line.is_empty() {
            rest
        } else {
            self.line.extend_from_slice(rest);
            &self.line
        };
        if let Some(data) = line.strip_prefix(b"data:") {
            self.data.extend_from_slice(data);
            self.data.push(b'\n');
        } else if line.is_empty() && !self.data.is_empty() {
            each(self.data.trim_ascii())?;
            self.data.clear();
        }
        self.line.clear();
        Ok(())
    }
}
