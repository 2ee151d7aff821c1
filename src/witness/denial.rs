//! The witness's own answers, in the shape of the provider's errors.

use hyper::{
    Response, StatusCode,
    header::{CONTENT_TYPE, HeaderValue},
};
use serde_json::{Value, json};

use super::{
    body::{BoxError, Unreadable},
    formats::{Api, RequestError},
    framing::event,
};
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
    Intent(#[from] RequestError),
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
    pub fn unreachable(error: BoxError) -> Self {
        let mut causes = causes(&*error);
        if causes.contains("UnknownIssuer") || causes.contains("BadSignature") {
            causes += "; name the issuer's certificate in NODE_EXTRA_CA_CERTS or SSL_CERT_FILE";
        }
        Self::Unreachable(causes)
    }

    pub fn broken(error: hyper::Error) -> Self {
        Self::Broken(causes(&error))
    }

    /// The whole reply, for a client that has seen nothing yet.
    pub fn response(&self, format: WireFormat) -> Response<String> {
        let mut response = Response::new(self.body(format).to_string());
        *response.status_mut() = self.status();
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if !self.status().is_server_error() {
            response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
        }
        response
    }

    /// The end of a stream whose head the client has seen, as `api` reports an error there.
    pub fn last_event(&self, api: Api) -> String {
        match api {
            Api::Messages => event(&self.body(WireFormat::Anthropic)),
            Api::Chat => event(&self.body(WireFormat::OpenAi)),
            // Google's SDKs look for an error outside any event.
            Api::Gemini => format!("{}\n", self.body(WireFormat::Gemini)),
            Api::Responses | Api::Compaction | Api::Search => {
                // OpenAI's SDKs raise on the first. Codex reads the second, and does not retry on this code.
                let error = json!({
                    "type": "invalid_request_error", "code": "invalid_prompt",
                    "message": self.message(), "param": null,
                });
                let mut first = error.clone();
                (first["type"], first["sequence_number"]) = ("error".into(), 0.into());
                first["error"] = error.clone();
                let response = json!({ "status": "failed", "error": error, "output": [] });
                let second = json!({ "type": "response.failed", "sequence_number": 1, "response": response });
                event(&first) + &event(&second)
            }
        }
    }

    fn status(&self) -> StatusCode {
        match self {
            Self::Unreachable(_) | Self::Broken(_) => StatusCode::BAD_GATEWAY,
            // The one status on which Codex turns to HTTP at once.
            Self::WebSocket => StatusCode::UPGRADE_REQUIRED,
            Self::Request(Unreadable::TooLarge) => StatusCode::PAYLOAD_TOO_LARGE,
            // Agent CLIs retry a 403, but give up on this.
            _ => StatusCode::BAD_REQUEST,
        }
    }

    fn message(&self) -> String {
        format!("modelgov: {self}")
    }

    fn body(&self, format: WireFormat) -> Value {
        let (status, message) = (self.status(), self.message());
        let kind = if status.is_server_error() { "api_error" } else { "invalid_request_error" };
        match format {
            WireFormat::Anthropic => {
                json!({ "type": "error", "error": { "type": kind, "message": message } })
            }
            WireFormat::OpenAi => {
                json!({ "error": { "type": kind, "message": message, "param": null, "code": null } })
            }
            WireFormat::Gemini => {
                let kind =
                    if status.is_server_error() { "UNAVAILABLE" } else { "FAILED_PRECONDITION" };
                json!({ "error": { "code": status.as_u16(), "status": kind, "message": message } })
            }
        }
    }
}

fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
