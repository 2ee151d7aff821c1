//! What a request is for, by its method, path and headers. A route that is not listed is refused.

use hyper::{HeaderMap, Method, header::USER_AGENT};

use super::Api;
use crate::model::{Thread, WireFormat};

pub(super) enum Route<'a> {
    /// It spends nothing, and brings back nothing that a model wrote.
    Free,
    /// It asks a model for work.
    Work {
        api: Api,
        /// The model, where the path names it.
        model: Option<&'a str>,
        /// Absent where only the body can tell.
        thread: Option<Thread>,
    },
}

impl<'a> Route<'a> {
    /// `path` is what the client put after its base URL.
    pub fn of(
        format: WireFormat,
        method: &Method,
        path: &'a str,
        headers: &HeaderMap,
    ) -> Option<Self> {
        use WireFormat::{Anthropic, Gemini, OpenAi};

        if could_climb(path) {
            return None;
        }
        let path = path.trim_matches('/');
        let path = match (format, path.split_once('/')) {
            (Anthropic, Some(("v1", rest))) => rest,
            (Gemini, Some(("v1" | "v1beta" | "v1alpha", rest))) => rest,
            _ => path,
        };
        if matches!(*method, Method::GET | Method::HEAD) {
            let about_models = path == "models" || path.starts_with("models/");
            // In Google's APIs, what follows a colon is an action.
            let acts = format == Gemini && path.contains(':');
            // Claude Code greets its host, to warm the connection.
            let greets = matches!(path, "" | "api/hello");
            return (about_models && !acts || greets).then_some(Self::Free);
        }
        let work = |api, model, usual| {
            Some(Self::Work { api, model, thread: marked_thread(headers).or(Some(usual)) })
        };
        match (format, path) {
            _ if method != Method::POST => None,
            (Anthropic, "messages") => work(Api::Messages, None, Thread::Main),
            (OpenAi, "responses") => work(Api::Responses, None, Thread::Main),
            (OpenAi, "responses/compact") => {
                Some(Self::Work { api: Api::Compaction, model: None, thread: Some(Thread::Side) })
            }
            (OpenAi, "chat/completions") => work(Api::Chat, None, Thread::Main),
            (Anthropic, "messages/count_tokens") | (OpenAi, "responses/input_tokens") => {
                Some(Self::Free)
            }
            (Gemini, _) => match path.strip_prefix("models/")?.rsplit_once(':')? {
                (_, "countTokens") => Some(Self::Free),
                // Gemini CLI marks nothing, but streams every turn and none of its housekeeping.
                (model, "generateContent") if is_gemini_cli(headers) => {
                    work(Api::Gemini, Some(model), Thread::Side)
                }
                (model, "streamGenerateContent") if is_gemini_cli(headers) => {
                    Some(Self::Work { api: Api::Gemini, model: Some(model), thread: None })
                }
                (model, "generateContent" | "streamGenerateContent") => {
                    work(Api::Gemini, Some(model), Thread::Main)
                }
                _ => None,
            },
            _ => None,
        }
    }
}

/// Whether a server could resolve `path` to a route other than the one that it seems to be.
fn could_climb(path: &str) -> bool {
    // SDKs escape the slash in a model's name, and nothing else needs an escape.
    let mut escapes = path.split('%').skip(1).map(|rest| rest.get(..2).unwrap_or_default());
    path.contains("..")
        || path.contains(['\\', ';'])
        || escapes.any(|code| !code.eq_ignore_ascii_case("2f"))
}

fn is_gemini_cli(headers: &HeaderMap) -> bool {
    headers.get(USER_AGENT).is_some_and(|agent| agent.as_bytes().starts_with(b"GeminiCLI"))
}

/// The thread that an agent CLI's own headers name.
fn marked_thread(headers: &HeaderMap) -> Option<Thread> {
    let header = |name| headers.get(name).map(|value| value.as_bytes());
    match (header("x-claude-code-request-class"), header("x-openai-subagent")) {
        (Some(b"auxiliary" | b"compaction"), _)
        | (_, Some(b"compact" | b"guardian" | b"memory_consolidation")) => Some(Thread::Side),
        (Some(b"subagent" | b"workflow"), _) | (_, Some(_)) => Some(Thread::Subagent),
        _ => header("x-claude-code-agent-id")
            .or(header("x-parent-session-id"))
            .map(|_| Thread::Subagent),
    }
}
