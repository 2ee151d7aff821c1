//! AWS's binary event stream: <https://smithy.io/2.0/aws/amazon-eventstream.html>.
//!
//! A frame is its length, the length of its headers, a checksum of those two, the headers, the
//! payload, and a checksum of it all.

use std::borrow::Cow;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Deserialize;

use super::body::{LARGEST_BODY, Unreadable};

const PRELUDE: usize = 12;
const CHECKSUM: usize = 4;
const STRING: u8 = 7;

/// What an exception is to the reader of any body format.
const ERROR: &[u8] = br#"{"error":{}}"#;

/// An event in a body format's own JSON.
type Event<'a> = Cow<'a, [u8]>;

/// How InvokeModel wraps an event of the model's own API.
#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    bytes: Cow<'a, str>,
}

/// Whether a reply that starts with `byte` is in frames. No text starts as a frame's length does.
pub(super) fn starts_a_frame(byte: u8) -> bool {
    usize::from(byte) << 24 <= LARGEST_BODY
}

/// The length of the first frame of `bytes`, and its event. `None` until all of it has come.
pub(super) fn first(bytes: &[u8]) -> Result<Option<(usize, Event<'_>)>, Unreadable> {
    let Some(prelude) = bytes.get(..PRELUDE) else { return Ok(None) };
    let (length, of_headers) = checked(prelude)?.split_at(4);
    let length = number(length);
    if length > LARGEST_BODY {
        return Err(Unreadable::TooLarge);
    }
    let Some(frame) = bytes.get(..length) else { return Ok(None) };
    let contents = checked(frame)?.get(PRELUDE..);
    let parts = contents.and_then(|contents| contents.split_at_checked(number(of_headers)));
    let event = parts.and_then(|(headers, payload)| event(headers, payload));
    Ok(Some((length, event.ok_or(Unreadable::Frame)?)))
}

/// `bytes` without the checksum at their end, which must be right.
fn checked(bytes: &[u8]) -> Result<&[u8], Unreadable> {
    let (covered, sum) = bytes.split_last_chunk::<CHECKSUM>().ok_or(Unreadable::Frame)?;
    (crc32fast::hash(covered).to_be_bytes() == *sum).then_some(covered).ok_or(Unreadable::Frame)
}

fn number(bytes: &[u8]) -> usize {
    bytes.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte))
}

fn event<'a>(mut headers: &'a [u8], payload: &'a [u8]) -> Option<Event<'a>> {
    let (mut message_type, mut event_type) = (&b""[..], &b""[..]);
    let mut take = |count| headers.split_off(..count);
    while let Some(length) = take(1) {
        let name = take(number(length))?;
        let length = match take(1)?[0] {
            0 | 1 => 0,
            2 => 1,
            3 => 2,
            4 => 4,
            5 | 8 => 8,
            6 | STRING => number(take(2)?),
            9 => 16,
            _ => return None,
        };
        match (name, take(length)?) {
            (b":message-type", value) => message_type = value,
            (b":event-type", value) => event_type = value,
            _ => {}
        }
    }
    Some(match (message_type, event_type) {
        (b"exception" | b"error", _) => ERROR.into(),
        (b"event", name) if name.ends_with(b"Exception") => ERROR.into(),
        (b"event", b"chunk") => {
            let Chunk { bytes } = serde_json::from_slice(payload).ok()?;
            STANDARD.decode(&*bytes).ok()?.into()
        }
        (b"event", _) => payload.into(),
        _ => return None,
    })
}

/// The frame that ends a stream with the exception `kind`.
pub(super) fn exception(kind: &str, payload: &str) -> Vec<u8> {
    let mut headers = Vec::new();
    for (name, value) in [
        (":exception-type", kind),
        (":content-type", "application/json"),
        (":message-type", "exception"),
    ] {
        let (of_name, of_value) = ([name.len() as u8], (value.len() as u16).to_be_bytes());
        headers
            .extend([&of_name, name.as_bytes(), &[STRING], &of_value, value.as_bytes()].concat());
    }
    let lengths = [PRELUDE + headers.len() + payload.len() + CHECKSUM, headers.len()];
    let mut frame = lengths.map(|length| (length as u32).to_be_bytes()).concat();
    frame.extend(crc32fast::hash(&frame).to_be_bytes());
    frame.extend(headers.iter().chain(payload.as_bytes()));
    frame.extend(crc32fast::hash(&frame).to_be_bytes());
    frame
}
