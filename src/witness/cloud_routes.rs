//! The paths of the clouds, each reduced to the API behind it.

use super::formats::Api;
use crate::model::WireFormat::{
    self, Anthropic, Azure, Bedrock, CodeAssist, Gemini, OpenAi, Vertex,
};

pub(super) enum CloudRoute<'a> {
    /// It runs no model.
    Free,
    /// A route of a maker's own API, and the deployment that the path names.
    Makers(WireFormat, &'a str, Option<&'a str>),
    /// Work for the model that the path names, and whether its reply comes in binary frames.
    Addressed { api: Api, model: &'a str, framed: bool },
    /// An action of Code Assist, whose body names the model.
    Enveloped(&'a str),
}

/// What Gemini CLI asks of Code Assist about its account, its quota and its settings.
const CODE_ASSIST_HOUSEKEEPING: [&str; 9] = [
    "countTokens",
    "fetchAdminControls",
    "getCodeAssistGlobalUserSetting",
    "listExperiments",
    "loadCodeAssist",
    "onboardUser",
    "recordCodeAssistMetrics",
    "retrieveUserQuota",
    "setCodeAssistGlobalUserSetting",
];

impl<'a> CloudRoute<'a> {
    /// `path` has no slash at either end. `reads` says that the method is GET or HEAD.
    pub fn of(format: WireFormat, path: &'a str, reads: bool) -> Option<Self> {
        match format {
            Bedrock => Self::on_bedrock(path, reads),
            Vertex => Self::on_vertex(path, reads),
            Azure => Self::on_azure(path),
            CodeAssist => match path.strip_prefix("v1internal")?.strip_prefix(':') {
                Some(action) if CODE_ASSIST_HOUSEKEEPING.contains(&action) => Some(Self::Free),
                Some(action) => (!reads).then_some(Self::Enveloped(action)),
                // It polls the operation that sets up a new user.
                None => (reads && !path.contains(':')).then_some(Self::Free),
            },
            Anthropic | OpenAi | Gemini => None,
        }
    }

    fn on_bedrock(path: &'a str, reads: bool) -> Option<Self> {
        let first = path.split('/').next()?;
        if matches!(first, "inference-profiles" | "foundation-models") {
            return reads.then_some(Self::Free);
        }
        if let ["guardrail", _, "version", _, "apply"] | ["guardrail-checks", "invoke"] =
            Vec::from_iter(path.split('/'))[..]
        {
            return Some(Self::Free);
        }
        let Some(rest) = path.strip_prefix("model/") else { return Some(Self::compatible(path)) };
        let (model, operation) = rest.rsplit_once('/')?;
        // Only an ARN has a slash of its own.
        if reads || model.contains('/') && !model.starts_with("arn") {
            return None;
        }
        let invoked = match model {
            _ if model.contains("anthropic.") => Api::Messages,
            _ if model.contains("embed") => Api::UnnamedEmbeddings,
            _ => Api::Invoke,
        };
        let (api, framed) = match operation {
            "count-tokens" => return Some(Self::Free),
            "invoke" => (invoked, false),
            "invoke-with-response-stream" => (invoked, true),
            "converse" => (Api::Converse, false),
            "converse-stream" => (Api::Converse, true),
            _ => return None,
        };
        Some(Self::Addressed { api, model, framed })
    }

    fn on_vertex(path: &'a str, reads: bool) -> Option<Self> {
        let (_, resource) = vertex_location(path);
        if let Some(rest) = resource.strip_prefix("endpoints/openapi/") {
            return Some(Self::Makers(OpenAi, rest, None));
        }
        let Some(published) = resource.strip_prefix("publishers/") else {
            // Claude's own platform on Google Cloud.
            return Some(Self::Makers(Anthropic, path, None));
        };
        let (publisher, rest) = published.split_once('/')?;
        let call = rest.strip_prefix("models/").and_then(|call| call.split_once(':'));
        let on = |api, model| Some(Self::Addressed { api, model, framed: false });
        match (publisher, call.filter(|_| !reads)) {
            ("anthropic", Some(("count-tokens", "rawPredict"))) => Some(Self::Free),
            ("anthropic", Some((model, "rawPredict" | "streamRawPredict"))) => {
                on(Api::Messages, model)
            }
            ("google", Some((model, "predict"))) if model.contains("embedding") => {
                on(Api::UnnamedEmbeddings, model)
            }
            ("google", _) | (_, None) => Some(Self::Makers(Gemini, rest, None)),
            _ => None,
        }
    }

    fn on_azure(path: &'a str) -> Option<Self> {
        let Some(rest) = without(path, "openai").strip_prefix("deployments/") else {
            // Foundry has the models of other makers under `models`.
            let inference = path.strip_prefix("models/");
            let inference = inference.filter(|it| matches!(*it, "chat/completions" | "embeddings"));
            return Some(Self::compatible(inference.unwrap_or(path)));
        };
        let (deployment, route) = rest.split_once('/')?;
        Some(Self::Makers(OpenAi, route, Some(deployment)))
    }

    /// Anthropic's or OpenAI's own API, with or without the maker's name before it.
    fn compatible(path: &'a str) -> Self {
        let anthropic = without(path, "anthropic");
        if anthropic != path || without(path, "v1").starts_with("messages") {
            Self::Makers(Anthropic, anthropic, None)
        } else {
            Self::Makers(OpenAi, without(without(path, "openai"), "v1"), None)
        }
    }
}

/// The location that a path of Vertex AI names, if it does, and the resource within it.
pub(super) fn vertex_location(path: &str) -> (Option<&str>, &str) {
    let path = without(without(path.trim_matches('/'), "v1"), "v1beta1");
    match Vec::from_iter(path.splitn(5, '/'))[..] {
        ["projects", _, "locations", location, resource] => (Some(location), resource),
        _ => (None, path),
    }
}

/// `path` without its first segment, if that is `first`.
fn without<'a>(path: &'a str, first: &str) -> &'a str {
    match path.split_once('/').unwrap_or((path, "")) {
        (own, rest) if own == first => rest,
        _ => path,
    }
}
