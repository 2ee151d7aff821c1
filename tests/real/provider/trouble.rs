//! What goes wrong with a provider on a bad day, in each API's own words.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    formats::{Format, frame},
    response::{Ending, Response},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    /// An error status, before any work.
    Status(u16),
    /// Some text, and then an error event.
    ErrorInStream,
    /// Some text, and then the connection closes.
    Dropped,
    /// Some text, and then silence until the client gives up or this time has passed.
    Stalled(Duration),
}

/// What the model has said when its reply breaks off.
pub fn last_words() -> String {
    // No two sentences are alike, or Gemini CLI would take the reply for a loop.
    let words = ["test", "shell", "operator", "argument", "result", "script", "sign"];
    let sentence = |n: usize| {
        format!("Could the {} explain the {}, as in case {n}? ", words[n % 7], words[n / 7 % 7])
    };
    (0..49).map(sentence).collect()
}

impl Trouble {
    /// The response, given the `frames` that were sent before the trouble. A client that did not ask
    /// for a stream has seen none.
    pub(super) fn response(self, format: Format, frames: Option<Vec<String>>) -> Response {
        let cut = |frames: Option<_>, silence| match frames {
            Some(frames) => Response::Stream(frames, Ending::Cut(silence)),
            None => Response::Nothing(Ending::Cut(silence)),
        };
        match (self, frames) {
            (Self::Status(status), _) => {
                let wait = if status == 429 { "retry-after: 1\r\n" } else { "" };
                Response::Whole(status, wait, error(format, status).to_string())
            }
            (Self::ErrorInStream, None) => Self::Status(500).response(format, None),
            (Self::ErrorInStream, Some(mut frames)) => {
                frames.push(error_frame(format));
                Response::Stream(frames, Ending::Proper)
            }
            (Self::Dropped, frames) => cut(frames, Duration::from_millis(50)),
            (Self::Stalled(silence), frames) => cut(frames, silence),
        }
    }
}

pub(super) fn error(format: Format, status: u16) -> Value {
    let [message, anthropic, openai, google] = match status {
        404 => ["Not found", "not_found_error", "unknown_url", "NOT_FOUND"],
        429 => ["Slow down", "rate_limit_error", "rate_limit_exceeded", "RESOURCE_EXHAUSTED"],
        500 => ["Internal server error", "api_error", "server_error", "INTERNAL"],
        _ => ["Overloaded", "overloaded_error", "server_error", "UNAVAILABLE"],
    };
    match format {
        Format::Messages => {
            json!({ "type": "error", "error": { "type": anthropic, "message": message } })
        }
        Format::Responses | Format::Chat => {
            json!({ "error": { "type": openai, "code": openai, "message": message, "param": null } })
        }
        Format::Gemini => {
            json!({ "error": { "code": status, "status": google, "message": message } })
        }
    }
}

fn error_frame(format: Format) -> String {
    match format {
        Format::Messages | Format::Chat => frame(&error(format, 529)),
        Format::Responses => {
            let error = &error(format, 429)["error"];
            let response = json!({ "status": "failed", "error": error, "usage": null });
            frame(&json!({ "type": "response.failed", "response": response }))
        }
        // Google ends the stream with bare JSON, which is no event.
        Format::Gemini => format!("{:#}\n", error(format, 503)),
    }
}
