//! What a request is for, by its method, path and headers. A route that is not listed is refused.

use hyper::{HeaderMap, Method};

use super::{cloud_routes::CloudRoute, formats::Api};
use crate::{
    model::{Thread, WireFormat},
    vendors::{CODEX_MARK, GEMINI_CLI_MARK, THREAD_MARKS},
};

pub(super) enum Route<'a> {
    /// It runs no model.
    Free,
    /// It asks a model for work.
    /// Beside the work is the model, where the path names it.
    Work(Work, Option<&'a str>),
}

/// What the head of a request for a model's work says.
#[derive(Clone, Copy)]
pub(super) struct Work {
    pub api: Api,
    /// Absent where only the body can tell.
    pub thread: Option<Thread>,
    /// What this client skips in an event stream, and takes for a sign of life.
    pub keep_alive: &'static [u8],
    /// Whether its reply comes in binary frames.
    pub framed: bool,
}

impl<'a> Route<'a> {
    /// `path` is what the client put after its base URL.
    pub fn of(
        format: WireFormat,
        method: &Method,
        path: &'a str,
        headers: &HeaderMap,
    ) -> Option<Self> {
        let reads = matches!(*method, Method::GET | Method::HEAD);
        if could_climb(format, path) || !reads && method != Method::POST {
            return None;
        }
        if !format.is_cloud() {
            return Self::of_maker(format, reads, path, headers);
        }
        match CloudRoute::of(format, path.trim_matches('/'), reads)? {
            CloudRoute::Free => Some(Self::Free),
            CloudRoute::Makers(maker, path, deployment) => {
                Some(match Self::of_maker(maker, reads, path, headers)? {
                    Self::Work(work, model) => Self::Work(work, deployment.or(model)),
                    Self::Free => Self::Free,
                })
            }
            CloudRoute::Addressed { api, model, framed } => {
                let work = Work::marked(api, Thread::Main, headers);
                Some(Self::Work(Work { framed, ..work }, Some(model)))
            }
            CloudRoute::Enveloped(action) => {
                Some(Self::Work(Work::generating(Api::CodeAssist, action, headers)?, None))
            }
        }
    }

    /// A route of a maker's own API. `reads` says that the method is GET or HEAD, and not POST.
    fn of_maker(
        format: WireFormat,
        reads: bool,
        path: &'a str,
        headers: &HeaderMap,
    ) -> Option<Self> {
        use WireFormat::{Anthropic, Gemini, OpenAi};

        let path = unversioned(format, path);
        if reads {
            let about_models = path == "models" || path.starts_with("models/");
            // In Google's APIs, what follows a colon is an action.
            let acts = format == Gemini && path.contains(':');
            // Claude Code greets its host, to warm the connection.
            let greets = matches!(path, "" | "api/hello");
            return (about_models && !acts || greets).then_some(Self::Free);
        }
        let work = |api| Some(Self::Work(Work::marked(api, Thread::Main, headers), None));
        let aside = |api| Some(Self::Work(Work::on(api, Some(Thread::Side), headers), None));
        match (format, path) {
            (Anthropic, "messages") => work(Api::Messages),
            (OpenAi, "responses") => work(Api::Responses),
            (OpenAi, "responses/compact") => aside(Api::Compaction),
            (OpenAi, "alpha/search") => aside(Api::Search),
            (OpenAi, "chat/completions") => work(Api::Chat),
            (OpenAi, "embeddings") => work(Api::Embeddings),
            (Anthropic, "messages/count_tokens") | (OpenAi, "responses/input_tokens") => {
                Some(Self::Free)
            }
            // Codex stores and looks up its own notes and earlier turns there.
            (OpenAi, _)
                if path.starts_with("alpha/notes/") || path.starts_with("alpha/history/") =>
            {
                Some(Self::Free)
            }
            (Gemini, _) => match path.strip_prefix("models/")?.rsplit_once(':')? {
                (_, "countTokens") => Some(Self::Free),
                (model, "embedContent" | "batchEmbedContents") => {
                    let work = Work::marked(Api::UnnamedEmbeddings, Thread::Main, headers);
                    Some(Self::Work(work, Some(model)))
                }
                (model, action) => {
                    Some(Self::Work(Work::generating(Api::Gemini, action, headers)?, Some(model)))
                }
            },
            _ => None,
        }
    }
}

impl Work {
    fn on(api: Api, thread: Option<Thread>, headers: &HeaderMap) -> Self {
        Self { api, thread, keep_alive: keep_alive(api, headers), framed: false }
    }

    /// On the thread that the headers name, or else on the `usual` one.
    fn marked(api: Api, usual: Thread, headers: &HeaderMap) -> Self {
        Self::on(api, marked_thread(headers).or(Some(usual)), headers)
    }

    /// One of Google's two actions that generate content.
    fn generating(api: Api, action: &str, headers: &HeaderMap) -> Option<Self> {
        Some(match (action, has_mark(headers, GEMINI_CLI_MARK)) {
            // Gemini CLI marks nothing, but streams every turn and none of its housekeeping.
            ("generateContent", true) => Self::marked(api, Thread::Side, headers),
            ("streamGenerateContent", true) => Self::on(api, None, headers),
            ("generateContent" | "streamGenerateContent", _) => {
                Self::marked(api, Thread::Main, headers)
            }
            _ => return None,
        })
    }
}

/// The API's versions that a path may start with, the usual one first. OpenAI's is in its base URL,
/// and a cloud's clients get no help.
fn versions(format: WireFormat) -> &'static [&'static str] {
    match format {
        WireFormat::Anthropic => &["v1"],
        WireFormat::Gemini => &["v1beta", "v1", "v1alpha"],
        _ => &[],
    }
}

fn unversioned(format: WireFormat, path: &str) -> &str {
    let path = path.trim_matches('/');
    path.split_once('/')
        .filter(|(first, _)| versions(format).contains(first))
        .map_or(path, |it| it.1)
}

/// The path at the upstream for what a client put after its base URL.
///
/// Some clients, such as Vercel's SDK, expect the version to be in their base URL. They add it only
/// to the provider's own, so the witness adds it for them.
pub(super) fn upstream_path(format: WireFormat, base: &str, path: &str) -> String {
    let (base, path) = (base.trim_end_matches('/'), path.trim_start_matches('/'));
    let base_has_version =
        base.rsplit('/').next().is_some_and(|last| versions(format).contains(&last));
    let starts_at_resource = matches!(path.split('/').next(), Some("messages" | "models"));
    match versions(format).first() {
        Some(version) if starts_at_resource && !base_has_version => [base, version, path].join("/"),
        _ => [base, path].join("/"),
    }
}

fn keep_alive(api: Api, headers: &HeaderMap) -> &'static [u8] {
    match api {
        Api::Messages => b"event: ping\ndata: {\"type\":\"ping\"}\n\n",
        // Codex's idle timer counts only events, while OpenAI's SDKs take none before the first.
        Api::Responses if has_mark(headers, CODEX_MARK) => {
            b"event: keepalive\ndata: {\"type\":\"keepalive\"}\n\n"
        }
        // Google's SDKs do not skip a comment.
        Api::Gemini | Api::CodeAssist => b"\n\n",
        _ => b": keep-alive\n\n",
    }
}

/// Whether a server could resolve `path` to a route other than the one that it seems to be.
fn could_climb(format: WireFormat, path: &str) -> bool {
    // SDKs escape the slash in a model's name, and a cloud's names have one more sign to escape.
    let own = match format {
        WireFormat::Bedrock => "3a",
        WireFormat::Vertex => "40",
        _ => "2f",
    };
    let mut escapes = path.split('%').skip(1).map(|rest| rest.get(..2).unwrap_or_default());
    path.contains("..")
        || path.contains(['\\', ';'])
        || escapes.any(|code| !code.eq_ignore_ascii_case("2f") && !code.eq_ignore_ascii_case(own))
}

fn has_mark(headers: &HeaderMap, (name, start): (&str, &str)) -> bool {
    headers.get(name).is_some_and(|value| value.as_bytes().starts_with(start.as_bytes()))
}

/// The thread that an agent CLI's own headers name.
fn marked_thread(headers: &HeaderMap) -> Option<Thread> {
    THREAD_MARKS.into_iter().find_map(|(name, values, thread)| {
        let given = headers.get(name)?;
        (values.is_empty() || values.iter().any(|value| given == value)).then_some(thread)
    })
}
