//! The witness's own answers, in the shape of the provider's errors.

use hyper::{
    Response, StatusCode,
    header::{CONTENT_TYPE, HeaderValue},
};
use serde_json::json;

use super::{Unreadable, formats::RequestError, upstream::Fault};
use crate::{gate::Refusal, model::WireFormat};

/// Why a client does not get the provider's answer.
#[derive(Debug, thiserror::Error)]
pub(super) enum Denial {
    #[error(transparent)]
    Halt(#[from] Refusal),
    #[error("`witness` has no `{0}` upstream; declare one in the workflow")]
    Undeclared(WireFormat),
    #[error("the witness cannot tell what this route spends, or on which model")]
    Route,
    #[error("the witness cannot read a WebSocket; use HTTP")]
    WebSocket,
    #[error(transparent)]
    RequestError(#[from] RequestError),
    #[error("the request {0}")]
    Request(Unreadable),
    #[error("the request's body broke off")]
    Incomplete,
    #[error("the reply {0}")]
    Reply(Unreadable),
    #[error("the upstream redirects ({0}); put its final URL in `witness`")]
    Redirect(u16),
    #[error("cannot reach the upstream: {0}")]
    Unreachable(String),
    #[error("the upstream's reply broke off: {0}")]
    Broken(String),
}

impl Denial {
    pub fn unreachable(error: Fault) -> Self {
        Self::Unreachable(causes(&*error))
    }

    pub fn broken(error: hyper::Error) -> Self {
        Self::Broken(causes(&error))
    }

    pub fn response(&self, format: WireFormat) -> Response<String> {
        let status = match self {
            Self::Unreachable(_) | Self::Broken(_) => StatusCode::BAD_GATEWAY,
            // The one status on which Codex turns to HTTP at once.
            Self::WebSocket => StatusCode::UPGRADE_REQUIRED,
            Self::Request(Unreadable::TooLarge) => StatusCode::PAYLOAD_TOO_LARGE,
            // Agent CLIs retry a 403, but give up on this.
            _ => StatusCode::BAD_REQUEST,
        };
        let passing = status.is_server_error();
        let message = format!("modelgov: {self}");
        let kind = if passing { "api_error" } else { "invalid_request_error" };
        let body = match format {
            WireFormat::Anthropic => {
                json!({ "type": "error", "error": { "type": kind, "message": message } })
            }
            WireFormat::OpenAi => {
                json!({ "error": { "type": kind, "message": message, "param": null, "code": null } })
            }
            WireFormat::Gemini => {
                let kind = if passing { "UNAVAILABLE" } else { "FAILED_PRECONDITION" };
                json!({ "error": { "code": status.as_u16(), "status": kind, "message": message } })
            }
        };
        let mut response = Response::new(body.to_string());
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if !passing {
            response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
        }
        response
    }
}

fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
