//! The witness's own answers, in the shape of the provider's errors.

use hyper::{
    Response, StatusCode,
    header::{CONTENT_TYPE, HeaderValue},
};
use serde_json::{Value, json};

use super::{
    body::{BoxError, Unreadable},
    formats::{Api, RequestError},
    frames,
    framing::event,
    signing::SigningError,
};
use crate::{gate::Refusal, model::WireFormat};

/// Why a client does not get the provider's answer.
#[derive(Debug, thiserror::Error)]
pub(super) enum Denial {
    #[error(transparent)]
    Halt(#[from] Refusal),
    #[error(
        "`witness` has no `{0}` upstream; declare one in the workflow, or give `exec` one, as in \
         --upstream {0}={example}",
        example = .0.default_upstream()
    )]
    Undeclared(WireFormat),
    #[error(
        "this client is set to another host than the witness's one `{0}` upstream; \
         give every client of that cloud the same host"
    )]
    OtherHost(WireFormat),
    #[error(
        "the request is for the region {asked:.40}, and the `{format}` upstream is in {served}; \
         name that region's host in `witness`, or with --upstream {format}=URL"
    )]
    OtherRegion { format: WireFormat, asked: String, served: String },
    #[error(
        "the request is signed for another of AWS's services than the `bedrock` upstream; \
         name https://{0} in `witness`, or give --upstream bedrock=https://{0}"
    )]
    OtherService(String),
    #[error(transparent)]
    Signing(#[from] SigningError),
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

/// Whose errors a client can read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ErrorShape {
    Anthropic,
    OpenAi,
    Google,
    Aws,
}

/// The resources of Bedrock's own API, whose clients show no error of another shape.
const AWS_PATHS: [&str; 3] = ["/model/", "/guardrail/", "/async-invoke"];

impl ErrorShape {
    /// For a request to `path`, which need not be a known route.
    pub fn of(format: WireFormat, path: &str) -> Self {
        match format {
            WireFormat::Anthropic => Self::Anthropic,
            WireFormat::OpenAi => Self::OpenAi,
            WireFormat::Gemini | WireFormat::CodeAssist => Self::Google,
            WireFormat::Bedrock if AWS_PATHS.iter().any(|it| path.contains(it)) => Self::Aws,
            _ if path.contains("/anthropic/") || path.contains("/messages") => Self::Anthropic,
            WireFormat::Vertex => Self::Google,
            WireFormat::Bedrock | WireFormat::Azure => Self::OpenAi,
        }
    }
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
    pub fn response(&self, shape: ErrorShape) -> Response<String> {
        let mut response = Response::new(self.body(shape).to_string());
        *response.status_mut() = self.status();
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if !self.status().is_server_error() {
            response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
        }
        if shape == ErrorShape::Aws {
            let is_outage = self.status().is_server_error();
            let kind =
                if is_outage { "ServiceUnavailableException" } else { "ValidationException" };
            response.headers_mut().insert("x-amzn-errortype", HeaderValue::from_static(kind));
        }
        response
    }

    /// The end of a stream whose head the client has seen, as `api` reports an error there.
    pub fn last_event(&self, api: Api) -> String {
        match api {
            Api::Messages => event(&self.body(ErrorShape::Anthropic)),
            Api::Chat | Api::Embeddings => event(&self.body(ErrorShape::OpenAi)),
            Api::Converse | Api::Invoke => event(&self.body(ErrorShape::Aws)),
            // Google's SDKs look for an error outside any event.
            Api::Gemini | Api::CodeAssist | Api::UnnamedEmbeddings => {
                format!("{}\n", self.body(ErrorShape::Google))
            }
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

    /// The same for a stream of binary frames.
    pub fn last_frame(&self) -> Vec<u8> {
        frames::exception("validationException", &self.body(ErrorShape::Aws).to_string())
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

    fn body(&self, shape: ErrorShape) -> Value {
        let (status, message) = (self.status(), self.message());
        let kind = if status.is_server_error() { "api_error" } else { "invalid_request_error" };
        match shape {
            ErrorShape::Aws => json!({ "message": message }),
            ErrorShape::Anthropic => {
                json!({ "type": "error", "error": { "type": kind, "message": message } })
            }
            ErrorShape::OpenAi => {
                json!({ "error": { "type": kind, "message": message, "param": null, "code": null } })
            }
            ErrorShape::Google => {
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
